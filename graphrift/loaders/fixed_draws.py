"""A graph's random numbers, drawn once and handed in. No seed would make an exported model draw eager's."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from graphrift.cases.eager import kinds
from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.graph import ITEM, Names, Node
from graphrift.cases.eager.rebuild import FedGraph
from graphrift.fxtext.graph import Ref
from graphrift.ir.types import Array, Invalid
from graphrift.reduction import removal

_DROPOUT_PLACE = 4
"""Of `dropout_p`, among the arguments of attention."""


def with_fixed_draws(case: EagerCase) -> EagerCase | None:
    """None if it draws none. A dropout becomes a product with its mask, and any other draw an input."""
    fixed = case
    with suppress(Invalid):
        if any(_is_dropout(node) or _drops_attention(node) for node in case.graph.nodes):
            fixed = _with_masks(case)
        drawing = [node for node in fixed.whole.nodes if kinds.is_random(fixed.graph.nodes[node.place].op)]
        if drawing and (cut := removal.removed(fixed, drawing, expose=False, fold=False)):
            fixed = fixed.rebuilt(cut)
    return None if fixed is case else fixed


def _is_dropout(node: Node) -> bool:
    """One in training mode."""
    flags = [*node.args[2:3], *(node.kwargs[key] for key in ("train", "training") if key in node.kwargs)]
    return "dropout" in kinds.base(node.op) and "backward" not in node.op and False not in flags


def _drops_attention(node: Node) -> bool:
    chance = node.kwargs.get("dropout_p", next(iter(node.args[_DROPOUT_PLACE:]), 0))
    return kinds.base(node.op) == "scaled_dot_product_attention" and bool(chance)


def _with_masks(case: EagerCase) -> EagerCase:
    graph, feeds = case.graph, [dict(feed) for feed in case.feeds]
    fresh = Names([*graph.inputs, *graph.constants, *(node.name for node in graph.nodes)]).fresh
    inputs, nodes = dict(graph.inputs), []
    pairs = {node.name: node for node in graph.nodes if kinds.base(node.op) == "native_dropout"}

    def given(name: str, arrays: Sequence[Any]) -> Ref:
        if not all(isinstance(array, np.ndarray) for array in arrays):
            raise Invalid("a dropout's result was not recorded")
        name = fresh(f"{name}_mask")
        inputs[name] = [
            axis for axis, sizes in enumerate(zip(*(x.shape for x in arrays))) if len(set(sizes)) > 1
        ]
        for feed, array in zip(feeds, arrays):
            feed[name] = array
        return Ref(name)

    for node in graph.nodes:
        dropout = pairs.get(node.reads[0]) if node.op == ITEM else node if _is_dropout(node) else None
        if _drops_attention(node):
            args = tuple(0.0 if place == _DROPOUT_PLACE else arg for place, arg in enumerate(node.args))
            node = replace(node, args=args, kwargs={k: v for k, v in node.kwargs.items() if k != "dropout_p"})
        elif dropout and node.op == ITEM and node.args[1] == 1:
            node = Node(node.name, "torch.clone", (given(node.name, case.recorded(node.name)),))
        elif dropout and node.name not in pairs:
            masks = list(map(_mask, case.recorded(dropout.reads[0]), case.recorded(node.name)))
            node = Node(node.name, "torch.mul", (Ref(dropout.reads[0]), given(node.name, masks)))
        nodes.append(node)
    return case.edited(FedGraph(replace(graph, inputs=inputs, nodes=nodes), feeds))


def _mask(before: Array | None, after: Array | None) -> Array | None:
    if before is None or after is None:
        return None
    kept = (after != 0) & (before != 0) & np.isfinite(before)
    scale = np.median(after[kept].astype(np.float64) / before[kept].astype(np.float64)) if kept.any() else 1
    return np.asarray(np.where(kept | (before == 0), scale, 0), after.dtype)
