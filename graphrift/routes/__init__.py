"""The ways through the compilers. A module here that defines `ROUTES` adds them to the registry.

Routes are source text, so nothing in this package imports a framework.
"""

import importlib
import pkgutil
from dataclasses import replace

from graphrift.routes.promises import promise_of
from graphrift.routes.route import Route


def _with_promise(route: Route) -> Route:
    promise = route.profile.promise or promise_of(route.name, route.system)
    return replace(route, profile=replace(route.profile, promise=promise))


BUILT_IN: dict[str, Route] = {
    route.name: _with_promise(route)
    for name in sorted(info.name for info in pkgutil.iter_modules(__path__))
    for route in getattr(importlib.import_module(f"{__name__}.{name}"), "ROUTES", ())
}
