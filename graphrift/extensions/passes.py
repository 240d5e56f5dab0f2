"""Routes for the functions that `--onnx-pass` and `--fx-pass` name. A user's code runs only in workers."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

from graphrift.emit.program import Program
from graphrift.extensions.lines import measured
from graphrift.extensions.user_file import UserFile
from graphrift.routes.environment import Environment
from graphrift.routes.onnx_pass import pass_route
from graphrift.routes.route import Route, Stage
from graphrift.routes.stages import stage
from graphrift.runner.messages import Task
from graphrift.runner.workers import Workers

if TYPE_CHECKING:
    import onnx

LOAD_SECONDS = 120.0

Given = TypeVar("Given")


@stage("optimize", "")
def _apply(user_pass: Callable[..., Any], model: onnx.ModelProto) -> None:
    result = user_pass(model)
    model = model if result is None else result
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"the pass must return a ModelProto or None, not {type(model).__name__}")


@stage("optimize", "")
def _takes(user_pass: Callable[..., Any], *, arguments: tuple[str, ...]) -> None:
    try:
        inspect.signature(user_pass).bind(*arguments)
    except ValueError:
        pass  # An extension module's function need not have a signature.
    except TypeError as error:
        count = "one argument" if len(arguments) == 1 else "two arguments"
        raise TypeError(f"it must be a function of {count}, {' and '.join(arguments)} ({error})") from None


def onnx_pass_route(file: UserFile) -> Route:
    call = replace(_apply(), system=file.system)
    route = pass_route("onnx-pass", file.system, f"your pass {file.system}", *file.stages(), call)
    return replace(route, obstacle=partial(function_obstacle, file), measured=measured(file, "model"))


def user_routes(make: Callable[[Given], Route], given: Sequence[Given]) -> list[Route]:
    """One route a function. Several are numbered in the order in which they were given."""
    distinct = list(dict.fromkeys(given))
    routes = []
    for number, route in enumerate(map(make, distinct), 1):
        name = route.name if len(distinct) == 1 else f"{route.name}-{number}"
        # A worker of its own, since two passes may import different siblings of one name.
        routes.append(replace(route, name=name, worker=name, external=True))
    return routes


def load_error(stages: Sequence[Stage], environment: Environment) -> str | None:
    with Workers(environment=environment) as workers:
        failure = workers.run("load", Task(Program((), "", "None"), stages, ()), LOAD_SECONDS).failure
    return failure.error if failure else None


@cache
def function_obstacle(
    file: UserFile, environment: Environment, arguments: tuple[str, ...] = ("the model",)
) -> str | None:
    """Why the function cannot be called, as a worker finds it."""
    error = load_error((*file.stages(), _takes(arguments=arguments)), environment)
    if error is None:
        return None
    if re.match(rf"AttributeError: module 'user_pass_\w+' has no attribute '{file.function}'", error):
        return f"needs a function {file.function}, which {file.path} does not define"
    return f"cannot load {file.function} from {file.path}: {error}"
