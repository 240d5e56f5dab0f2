"""Variants with other shapes in their inputs and constants."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from graphrift.ir.types import Array, dtype_of, is_float
from graphrift.reduction.cut import Cut, Dataflow, Node
from graphrift.reduction.operands import data_of, first_operands
from graphrift.reduction.search import Search
from graphrift.reduction.tensors import resized
from graphrift.triage.triggers.variant import Variant, broadcasts, place_of, varied

Shape = tuple[int, ...]

LEAST_TELLING_SIZE = 5
# The first of the operands that broadcast, where not all do.
_BROADCAST_FROM = {"layer_norm": 1, "rms_norm": 1, "gemm": 2, "quantize": 1, "dequantize": 1}


def of_ranks(case: Dataflow) -> Iterator[Variant]:
    whole, data = case.whole, data_of(case.whole)
    if shapes := _raising_ranks(case):
        words, right = "when broadcasting raises the rank", "when the rank stays"
        yield Variant("rank", words, right, resized_leaves(case, shapes), fragile=False)
    elif shapes := _widening(case):
        narrow = whole.mapped(lambda name, x: np.array(x[tuple(map(slice, shapes[name]))]), shapes)
        words, right = "when broadcasting widens the result", "when the shape stays"
        yield Variant("rank kept", words, right, varied(case, narrow), fragile=False)
    if scalars := {name: (1,) for name, x in first_operands(whole).items() if x.ndim == 0}:
        yield Variant("scalar", "on a scalar", "on a tensor of rank 1", resized_leaves(case, scalars))
    factors = {node.reads[-1] for node in whole.nodes if node.op == "matmul"} & data.keys()
    if columns := {name: (data[name].size, 1) for name in factors if data[name].ndim == 1}:
        words, right = "with a vector as a factor", "with a matrix in its place"
        yield Variant("rank 1", words, right, resized_leaves(case, columns), fragile=False)


def of_broadcasts(case: Dataflow) -> Iterator[Variant]:
    """An operand with another shape than the usual one of a bias: one element for each channel."""
    data = data_of(case.whole)
    for node in reversed(case.whole.nodes):
        target, where = shape_of(case, node.results[0]), place_of(case, node)
        for name in _stretched(node):
            own = shape_of(case, name)
            if name in data and own != target[-1:] and (own != target or name in case.whole.constants):
                what = f"an operand{where} of shape {list(own)}" if own else f"a scalar as an operand{where}"
                for new in (new for new in dict.fromkeys((target[-1:], target)) if new != own):
                    other = resized_leaves(case, {name: new})
                    yield Variant("rank apart", f"with {what}", f"with the shape {list(new)} there", other)
            elif (weight := _weight_behind(case.whole, name)) and own[-1:] != target[-1:]:
                other = resized_leaves(case, {weight: (*shape_of(case, weight)[:-1], *target[-1:])})
                words = "when the result of a matrix product is broadcast"
                yield Variant("rank apart", words, "when it has the full width", other)


def of_biases(case: Dataflow) -> Iterator[Variant]:
    """Even the usual shape of a bias is broadcast, which a rewrite may overlook."""
    data = data_of(case.whole)
    for node in reversed(case.whole.nodes):
        target = shape_of(case, node.results[0])
        if biases := {
            k: target for k in _stretched(node) if k in data and data[k].shape == target[-1:] != target
        }:
            words = f"when an operand{place_of(case, node)} is broadcast"
            yield Variant("rank apart", words, "when it has the full shape", resized_leaves(case, biases))


def of_a_lone_node(case: Dataflow) -> Iterator[Variant]:
    """The shapes that the reducer has left may be all that is unusual."""
    shapes = {name: x.shape for name, x in data_of(case.whole).items()}
    rank = max(map(len, shapes.values()), default=0)
    if lower := {name: (1,) * (rank - len(own)) + own for name, own in shapes.items() if 0 < len(own) < rank}:
        yield Variant(
            "rank", "with operands of different ranks", "when they are equal", resized_leaves(case, lower)
        )
    if len(shapes) == 1 and rank > 1:
        ((name, own),) = shapes.items()
        for new in range(rank - 1, 0, -1):
            other = resized_leaves(case, {name: (*own[: new - 1], prod(own[new - 1 :]))})
            words = f"on a tensor of rank {new + 1}" + f" to {rank}" * (new + 1 < rank)
            yield Variant("rank", words, f"for rank {new}", other)
            if other is None:
                break
    yield from of_unequal_operands(case)


def of_unequal_operands(case: Dataflow) -> Iterator[Variant]:
    """Those of a lone node, both with the larger size on each axis."""
    every = {arrays[0].shape for arrays in case.whole.leaves.values()}
    if len(every) == len(case.whole.leaves) == 2 and len(case.whole.computing()) <= 1:
        rank = max(map(len, every))
        full = tuple(map(max, *((1,) * (rank - len(own)) + own for own in every)))
        alike = resized_leaves(case, dict.fromkeys(case.whole.leaves, full))
        yield Variant("rank", "with operands of different shapes", "when they are equal", alike)


def of_long_constants(case: Dataflow, is_trusted: bool) -> Iterator[Variant]:
    """A pass may take for granted that a factor is a single number."""
    for node in case.whole.nodes:
        if many := [name for name in _stretched(node) if np.ndim(case.whole.constants.get(name, 0))]:
            words = f"when a constant{place_of(case, node)} is no scalar"
            other = resized_leaves(case, dict.fromkeys(many, ()))
            yield Variant("rank apart", words, "when it is one", other, fragile=not is_trusted)


def of_channel_scales(case: Dataflow) -> Iterator[Variant]:
    constants = case.whole.constants
    settings = (name for node in case.whole.nodes if node.op.endswith("quantize") for name in node.reads[1:])
    if many := [name for name in settings if name in constants and constants[name].size > 1]:
        other = resized_leaves(case, dict.fromkeys(many, ()))
        yield Variant("rank of scale", "with a scale for each channel", "with a single scale", other)


def of_batches(case: Dataflow) -> Iterator[Variant]:
    shapes = {name: x.shape for name, x in case.whole.feeds[0].items() if x.ndim > 1}
    batch = max((own[0] for own in shapes.values()), default=1)
    if single := {name: (batch, *own[1:]) for name, own in shapes.items() if own[0] == 1 < batch}:
        words, right = "when an input is broadcast along the batch", "when it has a row for each"
        yield Variant("rank apart", words, right, resized_leaves(case, single))


def of_largest_size(case: Dataflow, change: Callable[[int], int]) -> Iterator[Variant]:
    whole, data = case.whole, data_of(case.whole)
    size = max((size for x in data.values() for size in x.shape), default=0)
    if size >= LEAST_TELLING_SIZE:
        new = change(size)
        grown = whole.mapped(lambda _, x: np.resize(x, [new if n == size else n for n in x.shape]), data)
        ways = resized(Search(case, bool), {size: new}) if new < size else [grown]
        right = f"with {new} in the place of that size"
        other = varied(case, *ways)
        # A shape of that length would be cut short too.
        if other and _ranks(other) == _ranks(case):
            yield Variant("size", f"with a size of {size}", right, other)


def without_empty_results(case: Dataflow) -> Iterator[Variant]:
    whole = case.whole
    if not is_given_empty(whole) and _has_empty_result(case):
        full = varied(case, _selecting_all(whole))
        yield Variant("selection", "when a result is empty", "when no result is empty", full, fragile=False)


def without_single_axes(case: Dataflow) -> Iterator[Variant]:
    """A pass may drop an operator that has only one element to work on."""
    data = data_of(case.whole)
    if len(data) == 1 and 1 in (own := next(iter(data.values())).shape):
        other = resized_leaves(case, dict.fromkeys(data, tuple(3 if size == 1 else size for size in own)))
        yield Variant("size 1", "with an axis of size 1", "when that is longer", other, fragile=False)


def without_empty_calls(case: Dataflow) -> Iterator[Variant]:
    """A dynamic size may be 0 in only some of the calls."""
    feeds = [feed for feed in case.whole.feeds if all(x.size for x in feed.values())]
    if 0 < len(feeds) < len(case.whole.feeds):
        other = varied(case, replace(case.whole, feeds=feeds))
        yield Variant("empty", "with an empty tensor", "when no tensor is empty", other, fragile=False)


def larger(whole: Cut) -> Cut:
    """A result may be empty only because the reducer has made its operands small."""

    def grown(_: str, array: Array) -> Array:
        return np.resize(array, [max(size, 3) for size in array.shape]) if is_float(array.dtype) else array

    return whole.mapped(grown)


def filled(case: Dataflow) -> Any:
    """For a case with an empty result, the same with a mask that selects, or else with larger operands."""
    has_mask = any(dtype_of(x) in ("bool", "uint8") for x, *_ in case.whole.leaves.values())
    full = varied(case, _selecting_all(case.whole)) if has_mask else None
    return full if full and not _has_empty_result(full) else varied(case, larger(case.whole)) or full


def _has_empty_result(case: Dataflow) -> bool:
    values = (case.recorded(name)[0] for node in case.whole.nodes for name in node.results)
    return any(isinstance(x, np.ndarray) and not x.size for x in values)


def _selecting_all(whole: Cut) -> Cut:
    return whole.mapped(lambda _, x: np.where(x, x, np.ones_like(x)), data_of(whole))


def is_given_empty(whole: Cut) -> bool:
    return any(not arrays[0].size for arrays in whole.leaves.values())


def resized_leaves(case: Dataflow, shapes: Mapping[str, Shape]) -> Any:
    return varied(case, with_shapes(case.whole, shapes))


def with_shapes(whole: Cut, shapes: Mapping[str, Shape]) -> Cut:
    return whole.mapped(lambda name, x: np.resize(x, shapes[name]), shapes)


def shape_of(case: Dataflow, name: str) -> Shape:
    value = case.recorded(name)[0]
    return value.shape if isinstance(value, np.ndarray) else ()


def _ranks(case: Dataflow) -> list[int]:
    return [len(shape_of(case, name)) for name in case.whole.outputs]


def _stretched(node: Node) -> list[str]:
    return list(node.reads[_BROADCAST_FROM.get(node.op, 0 if broadcasts(node) else len(node.reads)) :])


def _weight_behind(whole: Cut, name: str) -> str | None:
    products = (node for node in whole.nodes if node.op == "matmul" and node.results == (name,))
    return next((node.reads[-1] for node in products if node.reads[-1] in whole.constants), None)


def _broadcast_leaves(case: Dataflow) -> Iterator[tuple[str, Shape, Shape]]:
    """Each leaf that meets a computed value, or constant that meets an input, with both shapes."""
    whole = case.whole
    for node in filter(broadcasts, whole.nodes):
        is_computed = not whole.leaves.keys() >= set(node.reads)
        leaves = whole.leaves.keys() if is_computed else whole.constants.keys()
        if shapes := [shape_of(case, name) for name in node.reads if name not in leaves]:
            other = np.broadcast_shapes(*shapes)
            yield from ((name, shape_of(case, name), other) for name in node.reads if name in leaves)


def _raising_ranks(case: Dataflow) -> dict[str, Shape]:
    """Those whose leading axes of size 1 add to the other value's, each without them."""
    return {
        name: own[len(own) - len(other) :]
        for name, own, other in _broadcast_leaves(case)
        if set(own[: max(0, len(own) - len(other))]) == {1}
    }


def _widening(case: Dataflow) -> dict[str, Shape]:
    """The constants that stretch an axis of the other value, each with the shape that does not."""
    narrowed = (
        (name, own, tuple(map(min, own, other[len(other) - len(own) :])))
        for name, own, other in _broadcast_leaves(case)
        if name in case.whole.constants and len(own) <= len(other)
    )
    return {name: narrow for name, own, narrow in narrowed if narrow != own}
