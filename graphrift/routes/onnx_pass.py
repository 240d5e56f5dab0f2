"""Routes whose compiler is one Python function from ModelProto to ModelProto, and `fuse-conv`, our own."""

from __future__ import annotations

import functools
from importlib.resources import files
from typing import TYPE_CHECKING

from graphrift.routes import ort
from graphrift.routes.route import Route, Stage
from graphrift.routes.stages import stage

if TYPE_CHECKING:
    import onnx


def contents(model: onnx.ModelProto) -> set[tuple[str, int]]:
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    weights = [("initializer", hash(tensor.SerializeToString())) for tensor in model.graph.initializer]
    return {*((node.op_type, hash(node.SerializeToString())) for node in nodes), *weights}


@stage("optimize", "graphrift", bookkeeping=True)
def _remember(model: onnx.ModelProto) -> None:
    before = contents(model)


@stage("optimize", "graphrift", bookkeeping=True)
def _compare(model: onnx.ModelProto, before: set[tuple[str, int]]) -> None:
    after = contents(model)
    fired = sorted({op for op, _ in before - after or after - before})


def pass_route(name: str, system: str, summary: str, *stages: Stage) -> Route:
    """The stages replace `model`. What fired is the operators that they rewrote, or else those they added."""

    @functools.cache
    def everything() -> tuple[Stage, ...]:
        return _remember(), *stages, _compare(), ort.checked(system), ort.feed_remaining(), *ort.UNOPTIMIZED

    return ort.onnx_route(name, system, summary, lambda options: everything(), opsets=ort.OPSETS)


LINEAR_TO_CONV = (files("graphrift.routes.rewrites") / "linear_to_conv.py").read_text(encoding="utf-8")

ROUTES = (
    pass_route(
        "fuse-conv",
        "fuse-conv",
        "graphrift's own rewrite of linear layers as 1x1 convolutions",
        Stage("optimize", "fuse-conv", "model = fuse_conv(model)", definitions=LINEAR_TO_CONV),
    ),
)
