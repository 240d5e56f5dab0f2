"""The route of `--torch-backend`: a backend of torch.compile, by its registered name or as a function."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from graphrift.emit.specialize import Variable
from graphrift.errors import UsageError
from graphrift.extensions.passes import function_obstacle, load_error
from graphrift.extensions.user_file import UserFile
from graphrift.routes import dynamo
from graphrift.routes.environment import Environment
from graphrift.routes.pytorch import BASELINE, RESET
from graphrift.routes.route import Options, Route, Stage
from graphrift.routes.stages import stage
from graphrift.routes.torch_devices import ON_OWN_KERNELS

if TYPE_CHECKING:
    import torch._dynamo


def read_backend(spec: str) -> UserFile | str:
    if ":" in spec or spec.endswith(".py"):
        return UserFile.read_function(spec)
    if not re.fullmatch(r"[\w.+-]+", spec):
        raise UsageError(f"{spec!r} does not name a backend: write NAME or FILE.py:FUNCTION")
    return spec


def backend_route(backend: UserFile | str) -> Route:
    system = backend if isinstance(backend, str) else backend.system
    load = () if isinstance(backend, str) else [replace(step, name="compile") for step in backend.stages()]

    def stages(options: Options) -> Sequence[Stage]:
        given = backend if isinstance(backend, str) else Variable("user_pass")
        return (
            RESET,
            dynamo.watched(caches=dynamo.repeats(options), reported=False),
            *load,
            *dynamo.compile_and_call(options, given, system=system),
            dynamo.require_compiled(through_aot=False),
        )

    return Route(
        "torch-backend",
        "torch",
        system,
        f"your torch.compile backend {system}",
        stages,
        BASELINE,
        ("torch",),
        extra="torch",
        options=dynamo.OPTIONS,
        builds_on="aot-eager",
        backward=True,
        cost=0.25,
        timeout=180,
        placement=ON_OWN_KERNELS,
        obstacle=partial(_unregistered, backend)
        if isinstance(backend, str)
        else partial(function_obstacle, backend, arguments=("the graph", "its example inputs")),
    )


@stage("compile", "")
def _look_up(*, name: str) -> None:
    if name not in torch._dynamo.list_backends(()):
        names = ", ".join(torch._dynamo.list_backends())
        raise LookupError(f"choose from {names}, or write FILE.py:FUNCTION")
    torch._dynamo.lookup_backend(name)


@cache
def _unregistered(name: str, environment: Environment) -> str | None:
    if error := load_error((_look_up(name=name),), environment):
        return f"needs a backend {name}, which torch cannot load: {error.removeprefix('LookupError: ')}"
    return None
