"""The route of `--fx-pass`: a user's function from a GraphModule to a GraphModule."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from graphrift.extensions.lines import measured
from graphrift.extensions.passes import function_obstacle
from graphrift.extensions.user_file import UserFile
from graphrift.routes.pytorch import BASELINE, RESET, call
from graphrift.routes.route import Route
from graphrift.routes.stages import stage
from graphrift.routes.torch_devices import ON_EAGER_KERNELS
from graphrift.routes.torch_fx import constants_kept, trace

if TYPE_CHECKING:
    import torch


def snapshot(module: torch.fx.GraphModule) -> tuple[Any, ...]:
    """The text of a GraphModule has its submodules and its code, but not the weights that a pass may fold."""
    weights = {name: repr(value.tolist()) for name, value in module.state_dict().items()}
    return repr(module), str(module.graph), weights


@stage("optimize", "", bookkeeping=True)
def _remember(traced: torch.fx.GraphModule) -> None:
    before = snapshot(traced)


@stage("optimize", "")
def _apply(user_pass: Callable[..., Any], traced: torch.fx.GraphModule) -> None:
    traced = user_pass(traced)


@stage("optimize", "", symptom="invalid-output")
def _check(traced: Any) -> None:
    if not isinstance(traced, torch.fx.GraphModule):
        raise TypeError(f"the pass returned {type(traced).__name__}, not a GraphModule")
    traced.graph.lint()
    traced.recompile()


@stage("optimize", "", bookkeeping=True)
def _compare(traced: torch.fx.GraphModule, before: tuple[Any, ...], *, name: str) -> None:
    fired = [name] if snapshot(traced) != before else []


def fx_pass_route(file: UserFile) -> Route:
    system, run = file.system, call("traced", symptom="invalid-output")
    own = *file.stages(), _remember(), _apply(), _check(), _compare(name=file.function), run
    stages = RESET, trace(), *(replace(step, system=system) for step in own), constants_kept()
    return Route(
        "fx-pass",
        "torch",
        system,
        f"your FX pass {system}",
        lambda options: stages,
        BASELINE,
        ("torch",),
        extra="torch",
        builds_on="fx",
        obstacle=partial(function_obstacle, file),
        external=True,
        placement=ON_EAGER_KERNELS,
        measured=measured(file, "traced", RESET, trace()),
    )
