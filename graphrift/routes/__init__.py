"""The ways through the compilers. A module here registers its `ROUTES`, `PROMISES` and `TRACKERS`.

Routes are source text, so nothing in this package imports a framework.
"""

import importlib
import pkgutil
import re
from dataclasses import replace
from typing import Any

from graphrift.routes.promises import ONNX
from graphrift.routes.route import Route
from graphrift.routes.tracker import Tracker

_MODULES = [
    importlib.import_module(f"{__name__}.{name}")
    for name in sorted(info.name for info in pkgutil.iter_modules(__path__))
]


def _gathered(table: str) -> dict[str, Any]:
    return {key: value for module in _MODULES for key, value in getattr(module, table, {}).items()}


def _with_promise(route: Route) -> Route:
    """A project that says nothing of its own is held to what ONNX specifies."""
    promise = route.profile.promise or _PROMISES.get(route.name) or _PROMISES.get(route.system, ONNX)
    return replace(route, profile=replace(route.profile, promise=promise))


_PROMISES = _gathered("PROMISES")
TRACKERS: dict[str, Tracker] = _gathered("TRACKERS")
BUILT_IN: dict[str, Route] = {
    route.name: _with_promise(route) for module in _MODULES for route in getattr(module, "ROUTES", ())
}


def tracker_of(system: str, route: str = "", traceback: str = "") -> Tracker:
    """A user's own system gets the plain form."""
    # The first traceback of a chain is that of the cause.
    cause = re.split(r"\n\n(?:The above exception|During handling)", traceback)[0]
    for file in re.findall(r'^  File "([^"\n]+)"', cause, re.MULTILINE)[-1:]:
        for tracker in TRACKERS.values():
            if tracker.raised_in and re.search(tracker.raised_in, file):
                return tracker
    return TRACKERS.get(f"{system} on {route}") or TRACKERS.get(system, Tracker())
