"""Which routes a command runs."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches

from graphrift.errors import HarnessError, UsageError
from graphrift.extensions.loading import Extensions, all_routes, pass_routes, plugin_routes
from graphrift.routes.route import Route


def require_device(routes: Sequence[Route], extensions: Extensions) -> None:
    """Raises `UsageError` if a GPU was asked for, and none of the routes can use it."""
    if extensions.device and all(route.missing() for route in routes):
        for route in sorted(routes, key=lambda route: (not route.placement, not route.versions()))[:1]:
            raise UsageError(f"the route {route.name} {route.missing()}")


def choose_routes(
    names: Sequence[str], extensions: Extensions, unfit: Callable[[Route], str | None] = lambda route: None
) -> tuple[list[Route], dict[str, str]]:
    """The routes to run, and those skipped for want of a package, with how to get it.

    `unfit` says why a route cannot take the command's cases. Without names, a user's own passes and
    plugins are all that runs; without those either, every route that is installed.
    """
    routes = all_routes(extensions)
    for name in names:
        if name not in routes:
            near = get_close_matches(name, routes, 1)
            hint = f"did you mean {near[0]}?" if near else f"choose from {', '.join(routes)}"
            raise UsageError(f"there is no route {name!r}; {hint}")
    passes = [route.name for route in pass_routes(extensions)]
    if wanted := [*names, *passes] or [route.name for route in plugin_routes(extensions)]:
        for name in wanted:
            if reason := routes[name].missing() or unfit(routes[name]):
                raise UsageError(f"the route {name} {reason}")
        return [routes[name] for name in dict.fromkeys(wanted)], {}

    fitting = [route for route in routes.values() if not unfit(route)]
    skipped = {route.name: reason for route in fitting if (reason := route.missing())}
    chosen = [route for route in fitting if route.name not in skipped]
    if not chosen:
        require_device(fitting, extensions)
        hint = next((f"; {name} {reason}" for name, reason in skipped.items()), "")
        raise HarnessError(f"nothing was tested, since no route that takes these cases is installed{hint}")
    return chosen, skipped
