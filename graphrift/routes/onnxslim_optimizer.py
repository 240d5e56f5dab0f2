"""OnnxSlim: constant folding, fusion patterns and elimination steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from graphrift.routes import ort
from graphrift.routes.route import OFF, Options, Stage
from graphrift.routes.stages import stage, switched

if TYPE_CHECKING:
    from unittest.mock import patch

    import onnx
    import onnxslim
    import onnxslim.core

# OnnxSlim imports these when it is first called, which would be once in every worker.
_PRELOAD = Stage(
    "optimize", "onnxslim", "", ("import onnxslim.core", "import onnxslim.utils"), bookkeeping=True
)


@stage("optimize", "onnxslim", headlines=ort.HEADLINES)
def _slim(model: onnx.ModelProto, *, off: list[str], switchable: bool) -> None:
    model = onnxslim.slim(
        model,
        skip_optimizations=off,
        skip_fusion_patterns=off,
        no_shape_infer="shape_infer" in off if switchable else None,
    )


@stage("optimize", "onnxslim", bookkeeping=True)
def _watch(model: onnx.ModelProto) -> None:
    """A pattern announces its match in the log. A step does not, so the graph is compared around it."""
    fired: list[str] = []

    def note(message: str) -> None:
        if message.startswith("matched pattern "):
            fired.extend(["graph_fusion", message.removeprefix("matched pattern ")])

    def wiring(graph: Any) -> list[Any]:
        return [(node.op, [(type(x), x.name) for x in node.inputs]) for node in graph.nodes]

    def watched(name: str, step: Callable[..., Any]) -> Callable[..., Any]:
        def run(graph: Any, *args: Any, **kwargs: Any) -> Any:
            before = wiring(graph)
            result = step(graph, *args, **kwargs)
            if wiring(graph) != before:
                fired.append(name)
            return result

        return run

    steps, Graph = onnxslim.core.optimization, onnxslim.core.gs.Graph
    with (
        patch.multiple(steps.logger, debug=note),
        patch.multiple(Graph, fold_constants=watched("constant_folding", Graph.fold_constants)),
        patch.multiple(
            steps,
            dead_node_elimination=watched("dead_node_elimination", steps.dead_node_elimination),
            subexpression_elimination=watched("subexpression_elimination", steps.subexpression_elimination),
            tie_weights=watched("weight_tying", steps.tie_weights),
        ),
    ):
        onnxslim.slim(model)


@stage("optimize", "onnxslim", bookkeeping=True)
def _names(*, first: list[str]) -> None:
    """In the order in which they run, with each pattern after the step that applies it."""
    steps = onnxslim.core.OptimizationSettings.keys()
    cut = steps.index("graph_fusion") + 1
    fired = [*first, *steps[:cut], *onnxslim.core.optimization.get_fusion_patterns(), *steps[cut:]]


def _stages(options: Options) -> tuple[Stage, ...]:
    slim = _slim(off=switched(options), switchable=OFF in options)
    return _PRELOAD, slim, ort.checked("onnxslim"), ort.feed_remaining(), *ort.UNOPTIMIZED


ROUTES = (
    ort.onnx_route(
        "onnxslim",
        "onnxslim",
        "OnnxSlim's folding, fusion patterns and eliminations",
        _stages,
        ("onnxslim",),
        passes=lambda options: (_PRELOAD, _watch()),
        switches=lambda options: (_PRELOAD, _names(first=["shape_infer"])),
        catalogue=lambda options: (_PRELOAD, _names(first=[])),
        cost=0.025,
    ),
)
