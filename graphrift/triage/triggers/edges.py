"""Variants of a case that is at the edge of what an operator allows, each with the usual form instead."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from graphrift.cases.generated import GraphCase
from graphrift.ir.types import Array
from graphrift.oracles.compare import Mismatch
from graphrift.reduction.cut import Dataflow, Node
from graphrift.triage.triggers.attributes import OPEN_END, integers_of, list_of
from graphrift.triage.triggers.shapes import resized_leaves, shape_of, with_shapes
from graphrift.triage.triggers.variant import Variant, edited, varied

OVERHANG = "index bound"
_SLICE_OPERANDS = ("data", "starts", "ends", "axes", "steps")


def of_overhangs(case: Dataflow) -> Iterator[Variant]:
    """A Slice clamps its bounds to the axis, and a Shape to the rank. A rewrite may forget to."""
    whole = case.whole
    for node in whole.nodes:
        sizes = {np.shape(x) for x in case.recorded(node.reads[0])} if node.reads else set()
        if node.op == "shape":
            names, limits, what = ("start", "end"), np.array(len(sizes.pop())), "the rank"
        elif node.op == "slice" and len(sizes) == 1 and (_setting(case, node, "steps") > 0).all():
            axes, count = _setting(case, node, "axes"), _setting(case, node, "starts").size
            names, what = ("starts", "ends"), "the axis"
            limits = np.array(sizes.pop())[axes if axes.size else np.arange(count)]
        else:
            continue
        given = {
            name: np.clip(bounds, -limits, limits).tolist()
            for name in names
            if (bounds := _setting(case, node, name)).size == limits.size
            and ((np.abs(bounds) > limits) & (np.abs(bounds) < OPEN_END)).any()
        }
        if given:
            which = " and ".join(name.removesuffix("s") for name in given)
            other = varied(case, whole.changed(node, given=given))
            words = f"when the {which} {'lie' if len(given) > 1 else 'lies'} beyond {what}"
            yield Variant(OVERHANG, words, f"within {what}", other, equal=True)


def of_uneven_parts(case: Dataflow) -> Iterator[Variant]:
    """Asked only for a number of parts, a Split makes the last one smaller."""
    for node in case.whole.nodes:
        if node.op == "split" and len(node.reads) == 1 and node.reads[0] in case.whole.leaves:
            own, first, last = (
                shape_of(case, name) for name in (*node.reads, node.results[0], node.results[-1])
            )
            if first != last:
                count = len(node.results)
                axis = next(axis for axis, size in enumerate(first) if size != last[axis])
                part = max(first[axis], last[axis])
                even = (*own[:axis], part * count, *own[axis + 1 :])
                cut = with_shapes(case.whole, {node.reads[0]: even})
                if integers_of(case, node, "split").size:
                    cut = cut.changed(node, given={"split": [part] * count})
                yield Variant(
                    "rank of parts", "when the parts are uneven", "when they are even", varied(case, cut)
                )


def of_expansions(case: Dataflow) -> Iterator[Variant]:
    """A rewrite that leaves an Expand to broadcasting may lose the axes that it adds."""
    for node in case.whole.nodes:
        if node.op == "expand" and len(case.whole.nodes) > 1 and node.reads[0] in case.whole.leaves:
            own, rank = shape_of(case, node.reads[0]), len(shape_of(case, node.results[0]))
            if len(own) < rank:
                other = resized_leaves(case, {node.reads[0]: (1,) * (rank - len(own)) + own})
                yield Variant("rank", "when broadcasting raises the rank", "when the rank stays", other)


def of_wide_pads(case: Dataflow) -> Iterator[Variant]:
    """An operator that a Pad is folded into may take only narrow ones."""
    for node in (node for node in case.whole.nodes if node.op == "pad"):
        if (widest := (pads := list_of(case, node)).max(initial=0)) > 1:
            narrow = varied(case, case.whole.changed(node, given={"pads": np.minimum(pads, 1).tolist()}))
            yield Variant("attribute pads", f"with a pad of {widest}", "with pads of at most 1", narrow)


def of_index_shapes(case: Dataflow) -> Iterator[Variant]:
    """Most Gathers have a scalar or a vector, and most GatherElements an index for each row."""
    for node in case.whole.nodes:
        if node.op not in ("gather", "gather_elements") or node.reads[-1] not in case.whole.leaves:
            continue
        data, own = (shape_of(case, name) for name in (node.reads[0], node.reads[-1]))
        if node.op == "gather" and len(own) > 1:
            other = resized_leaves(case, {node.reads[-1]: (int(np.prod(own)),)})
            yield Variant("index rank", f"with indices of rank {len(own)}", "with a vector of them", other)
        elif node.op == "gather_elements" and own:
            axis = int(_setting(case, node, "axis").sum()) % len(own)
            if own != (full := (*data[:axis], own[axis], *data[axis + 1 :])):
                words = "when the indices are smaller than the data on another axis"
                other = resized_leaves(case, {node.reads[-1]: full})
                yield Variant("index axis", words, "when they are as large", other)


def of_last_shape(case: Dataflow, mismatch: Mismatch | None) -> Iterator[Variant]:
    """A fusion may take for granted what the Reshape that ends its pattern asks for."""
    last = next((node for node in case.whole.nodes[:-3:-1] if node.op == "reshape"), None)
    if last and mismatch and mismatch.symptom == "wrong-shape":
        asked, made = (list(np.asarray(x).shape) for x in (mismatch.expected, mismatch.actual))
        other = varied(case, case.whole.changed(last, given={"shape": made}))
        yield Variant("attribute list", f"when it ends with the shape {asked}", f"with {made} there", other)


def of_new_axes(case: Dataflow) -> Iterator[Variant]:
    """Or where its Unsqueezes put their axes. Those that agree move together."""
    places: dict[tuple[int, int], list[int]] = {}
    for place, node in enumerate(case.whole.nodes):
        rank = len(shape_of(case, node.results[0])) if node.op == "unsqueeze" else 0
        if rank > 2 and (axes := _setting(case, node, "axes")).size == 1:
            places.setdefault((rank, axes.item() % rank), []).append(place)
    for (rank, axis), moved in places.items():
        for new in (new for new in (axis - 1, axis + 1) if 0 <= new < rank):
            cut = case.whole
            for place in moved:
                cut = cut.changed(cut.nodes[place], given={"axes": [new]})
            words, right = f"when it unsqueezes axis {axis}", f"with axis {new} in its place"
            yield Variant("inner axis", words, right, varied(case, cut))


def of_exchanges(case: Any) -> Iterator[Variant]:
    """A loop that hands one carried value on as another may overwrite it first."""
    for node in case.graph.nodes if isinstance(case, GraphCase) else ():
        for key, body in node.bodies().items() if node.op == "loop" else ():
            carried = body.inputs[1:]
            kept = tuple(own if name in carried else name for own, name in zip(carried, body.outputs))
            if (outputs := kept + body.outputs[len(kept) :]) != body.outputs:
                attrs = {**node.attrs, key: replace(body, outputs=outputs)}
                other = edited(case, case.editor().change(node, attrs=attrs))
                words = "when its body returns one carried value in the place of another"
                yield Variant("body exchanges", words, "when each keeps its place", other, fragile=False)


def _setting(case: Dataflow, node: Node, name: str) -> Array:
    """An attribute, or the constant operand that stands for it in a model. Empty if it is neither."""
    stated = integers_of(case, node, name)
    place = _SLICE_OPERANDS.index(name) if node.op == "slice" else 1 if name == "axes" else len(node.reads)
    operands = [case.whole.constants.get(each, stated) for each in node.reads[place : place + 1]]
    return np.asarray(operands[0] if operands else stated, np.int64)
