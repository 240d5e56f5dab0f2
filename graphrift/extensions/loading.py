"""Gathering the routes of users' passes and plugins with the built-in ones."""

import importlib.metadata
import linecache
import sys
from dataclasses import dataclass, field, replace
from functools import cache, partial
from types import ModuleType

from graphrift.errors import UsageError
from graphrift.extensions.command import Command, command_route
from graphrift.extensions.devices import placed
from graphrift.extensions.fx_pass import fx_pass_route
from graphrift.extensions.passes import onnx_pass_route, user_routes
from graphrift.extensions.torch_backend import backend_route
from graphrift.extensions.user_file import UserFile
from graphrift.routes import BUILT_IN
from graphrift.routes.environment import OWN, Environment
from graphrift.routes.profile import Profile
from graphrift.routes.promises import strictly
from graphrift.routes.route import Route, Stage
from graphrift.runner import telemetry

ENTRY_POINTS = "graphrift.routes"


@dataclass(frozen=True)
class Extensions:
    onnx_passes: tuple[UserFile, ...] = ()
    fx_passes: tuple[UserFile, ...] = ()
    plugins: tuple[UserFile, ...] = ()
    environment: Environment = field(default=OWN, repr=False)
    torch_backends: tuple[UserFile | str, ...] = ()
    commands: tuple[Command, ...] = ()
    profile: Profile | None = None
    """For every route of the run."""
    strict_values: bool = False
    against: Environment | None = field(default=None, repr=False)
    device: str = field(default="", repr=False)


@cache
def all_routes(extensions: Extensions) -> dict[str, Route]:
    routes = dict(BUILT_IN)
    for route in (*_installed_routes(), *plugin_routes(extensions), *pass_routes(extensions)):
        if routes.setdefault(route.name, route) is not route:
            raise UsageError(f"there are two routes named {route.name}")
    if profile := extensions.profile:
        routes = {name: _claiming(route, profile) for name, route in routes.items()}
    if extensions.strict_values:
        routes = {name: strictly(route) for name, route in routes.items()}
    if extensions.against or extensions.environment != OWN:
        routes = {
            name: replace(route, environment=extensions.environment, against=extensions.against)
            for name, route in routes.items()
        }
    return {name: placed(route, extensions.device) for name, route in routes.items()}


def _claiming(route: Route, profile: Profile) -> Route:
    @cache
    def refusing(step: Stage) -> Stage:
        if step.bookkeeping:
            return step
        otherwise = step.otherwise and refusing(step.otherwise)
        return replace(step, refusals=(*step.refusals, *profile.unsupported), otherwise=otherwise)

    return replace(
        route,
        stages=lambda options: tuple(map(refusing, route.stages(options))),
        opsets=profile.opsets or route.opsets,
        profile=route.profile.under(profile),
    )


@cache
def pass_routes(extensions: Extensions) -> list[Route]:
    return [
        *user_routes(onnx_pass_route, extensions.onnx_passes),
        *user_routes(fx_pass_route, extensions.fx_passes),
        *user_routes(backend_route, extensions.torch_backends),
        *user_routes(partial(command_route, environment=extensions.environment), extensions.commands),
    ]


@cache
def plugin_routes(extensions: Extensions) -> list[Route]:
    telemetry.switch_off()
    routes: list[Route] = []
    for file in extensions.plugins:
        name = f"graphrift_plugin_{len(routes)}"
        module = sys.modules[name] = ModuleType(name)
        # `inspect` must find this text, even on a machine that does not have the file.
        linecache.cache[file.path] = (0, None, file.text.splitlines(keepends=True), file.path)
        module.__file__ = file.path
        try:
            exec(compile(file.text, file.path, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            raise UsageError(
                f"the plugin {file.path} failed to load: {type(error).__name__}: {error}"
            ) from error
        routes += _routes_of(module, file.path)
    return routes


def _installed_routes() -> list[Route]:
    telemetry.switch_off()
    routes = []
    for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
        try:
            module = entry.load()
        except (Exception, SystemExit) as error:
            raise UsageError(
                f"the plugin {entry.name} failed to load: {type(error).__name__}: {error}"
            ) from error
        routes += _routes_of(module, entry.name)
    return routes


def _routes_of(module: object, name: str) -> list[Route]:
    routes = getattr(module, "ROUTES", None)
    if not isinstance(routes, list | tuple) or not routes or not all(isinstance(r, Route) for r in routes):
        raise UsageError(f"the plugin {name} must define ROUTES, a list of routes")
    return [replace(route, external=True) for route in routes]
