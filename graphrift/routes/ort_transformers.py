"""The fusions that ONNX Runtime's transformer optimizer makes in Python, before a model is deployed."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from graphrift.routes import ort, trackers
from graphrift.routes.promises import OPTIMIZER
from graphrift.routes.route import OFF, Options, Stage, option
from graphrift.routes.stages import stage, switched

if TYPE_CHECKING:
    from unittest.mock import patch

    import onnx
    from onnxruntime.transformers import optimizer

SYSTEM = "onnxruntime.transformers"
PROMISES = {SYSTEM: OPTIMIZER}
TRACKERS = {
    SYSTEM: replace(
        trackers.TRACKERS["onnxruntime"],
        name="ONNX Runtime's transformer optimizer",
        wording={"model_type=(.*)": r"with the model type \1"},
        opt_in=("use_multi_head_attention",),
        ordinary=(),
    )
}

# One model type for each optimizer class that needs to be told nothing about the model.
OPTIONS = {
    "model_type": ("bert", "bert", "bert", "bert", "bert", "clip", "gpt2", "mmdit", "sam2", "t5", "unet"),
    "use_multi_head_attention": (False, False, False, True),
}

_fusing = functools.partial(stage, "optimize", SYSTEM)


@_fusing()
def _choose(*, model_type: str, multi_head: bool) -> None:
    fusions = optimizer.FusionOptions(model_type)
    "The other formats presume that padding is on the right, or absent."
    fusions.use_raw_attention_mask()
    if multi_head:
        fusions.use_multi_head_attention = True
    if model_type == "gpt2":
        "That fusion has to be told the number of heads."
        fusions.enable_attention = False


@contextlib.contextmanager
def each_step(model_type: str, around: Callable[[str, Callable[[], Any], Any], Any]) -> Iterator[None]:
    """`FusionOptions` switches only groups of fusions, and none of the steps between them."""

    def step(self: Any, name: str, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        name = type(self).__name__ if name == "apply" else name
        graph = (self if isinstance(self, optimizer.OnnxModel) else self.model).graph()
        return around(name, lambda: call(self, *args, **kwargs), graph)

    owners = {
        sys.modules["fusion_base"].Fusion: "apply",
        sys.modules["fusion_utils"].FusionUtils: "remove_identity_nodes remove_useless_cast_nodes "
        "remove_useless_reshape_nodes",
        optimizer.MODEL_TYPES[model_type][0]: "preprocess postprocess prune_graph merge_adjacent_transpose",
    }
    with contextlib.ExitStack() as stack:
        for owner, names in owners.items():
            for name in filter(functools.partial(hasattr, owner), names.split()):
                wrapped = functools.partialmethod(step, name, getattr(owner, name))
                stack.enter_context(patch.object(owner, name, wrapped))
        yield


@_fusing()
def _switch_off(*, off: list[str]) -> None:
    def around(name: str, call: Callable[[], Any], graph: onnx.GraphProto) -> Any:
        return None if name in off else call()


@_fusing(bookkeeping=True)
def _watch() -> None:
    fired = []

    def around(name: str, call: Callable[[], Any], graph: onnx.GraphProto) -> None:
        before = [node.SerializeToString() for node in graph.node]
        call()
        if [node.SerializeToString() for node in graph.node] != before:
            fired.append(name)


@_fusing(bookkeeping=True)
def _list(*, model_types: list[str]) -> None:
    """Asked of a trivial model, since the case may crash the optimizer.

    Blame prefers later names. Pruning comes first, because most fusions end with it.
    """
    fired = ["prune_graph"]
    trivial = '<ir_version: 8, opset_import: ["" : 18]> g (float[1] x) => (float[1] y) { y = Neg(x) }'
    for model_type in model_types:
        with each_step(model_type, lambda name, call, graph: (fired.append(name), call())):  # type: ignore[func-returns-value]
            optimizer.optimize_by_fusion(onnx.parser.parse_model(trivial), model_type)
    fired = list(dict.fromkeys(fired))


# The rest of that message names whichever node read the lost value.
@_fusing(headlines=(r"^(RuntimeError: Graph is not a DAG)",))
def _fuse(model: onnx.ModelProto, fusions: Any, around: Any, *, model_type: str, patched: bool) -> None:
    with each_step(model_type, around) if patched else contextlib.nullcontext():
        model = optimizer.optimize_by_fusion(model, model_type, optimization_options=fusions).model


def _optimization(options: Options, *patches: Stage) -> tuple[Stage, ...]:
    model_type, multi_head = (option(options, OPTIONS, name) for name in OPTIONS)
    choice = _choose(model_type=model_type, multi_head=multi_head)
    return choice, *patches, _fuse(model_type=model_type, patched=bool(patches))


# These speak of the fusion's own mistake, and not of a bystander, so each is one bug for each fusion.
_CAUSES = (
    r"does not exist in the graph|is not (?:a graph input|output of any previous node)",
    r"Type Error: Type(?= ')",
    r"running \w*(?:Attention|Embedding|LayerNormalization|Gelu) node[^\n]*",
)

_REFUSALS = (
    # The optimizer serves GPUs too, so it does not answer for a kernel that only the CPU lacks.
    r"NOT_IMPLEMENTED",
    # In a transformer, positions and tokens count from zero.
    r"position_ids value -\d+ |EmbedLayerNormalization node.*input index out of range",
    # The tables that the rotary fusion makes end there on purpose, as its source says, to save memory.
    r"position_ids value \d+ .*out of range \[0, 131072\)",
)

# ONNX's checker is not asked, since it knows none of the fused operators.
_RUN = tuple(replace(step, refusals=_REFUSALS, cause="|".join(_CAUSES)) for step in ort.UNOPTIMIZED)


def _stages(options: Options) -> tuple[Stage, ...]:
    patches = [_switch_off(off=switched(options))] if OFF in options else []
    return *_optimization(options, *patches), ort.feed_remaining(), *_RUN


ROUTES = (
    ort.onnx_route(
        "ort-transformers",
        SYSTEM,
        "The fusions of ONNX Runtime's transformer optimizer",
        _stages,
        ("sympy",),
        extra="ort-transformers",
        optional=True,
        options=OPTIONS,
        passes=lambda options: _optimization(options, _watch()),
        switches=lambda options: (_list(model_types=[option(options, OPTIONS, "model_type")]),),
        catalogue=lambda options: (_list(model_types=list(dict.fromkeys(OPTIONS["model_type"]))),),
        themes={"transformers": 25, "normalization": 5, "activations": 5},
        cost=0.03,
    ),
)
