"""A reduced case with one thing about its operands or results made usual, and the words for that thing."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from graphrift.ir.types import INDICES, Array, dtype_of, is_float
from graphrift.numerics.traits import traits_of
from graphrift.ops import REGISTRY
from graphrift.reduction.cut import Cut, Dataflow, Node

Shape: TypeAlias = tuple[int, ...]

INNER_AXIS = ("inner axis", "when it reduces another axis than the last", "over the last axis")
FIRST_OUTPUT = "for its first output"
SMALL_FLOAT = 0.05
SMALL_INTEGER = 11
"""Its square fits in every integer type."""


class Variant(NamedTuple):
    key: str
    words: str
    """The condition that the case meets."""
    right: str
    """What holds in the variant."""
    ways: Sequence[Cut]
    """The first that builds is judged."""


def first_operands(whole: Cut) -> dict[str, Array]:
    first = {name for node in whole.nodes for name in node.reads[:1]}
    return {name: arrays[0] for name, arrays in whole.leaves.items() if name in first}


def data_of(whole: Cut) -> dict[str, Array]:
    """The inputs and constants that are no index, axis or shape."""
    # The first operand of a scatter into zeros is its index.
    first = first_operands(whole).keys() - {n.reads[0] for n in whole.nodes if n.op == "scatter_nd_zeros"}
    data_types = {whole.leaves[name][0].dtype for name in first}
    leaves = {name: arrays[0] for name, arrays in whole.leaves.items()}
    return {name: x for name, x in leaves.items() if dtype_of(x) not in INDICES or x.dtype in data_types}


def of_values(whole: Cut, is_faint: bool) -> Iterator[Variant]:
    """For a wrong result that needs no hard value. A later variant with the same key has the last word."""
    data = data_of(whole)
    # A faint error hides below the tolerance under most other values, whatever their signs.
    if not is_faint and (negative := [name for name, x in data.items() if _has_negatives(x)]):
        # The second is for two swapped elements, which the first may have made equal.
        for change in (_positive, _positive_and_apart):
            ways = [whole.mapped(change, negative)]
            yield Variant("negative", "with negative values", "without negative values", ways)
    floats = {name: x for name, x in data.items() if is_float(x.dtype)}
    if zeros := [name for name in floats.keys() - _settings(whole) if not floats[name].all()]:
        yield Variant("zero", "for zeros", "without zeros", [whole.mapped(_without_zeros, zeros)])
    sizes = {name: float(np.abs(x).max(initial=0)) for name, x in floats.items()}
    if small := {name: size for name, size in sizes.items() if 0 < size < SMALL_FLOAT}:
        scaled = whole.mapped(lambda name, x: np.asarray(x / small[name]), small)
        yield Variant(
            "small", f"for values as small as {min(small.values()):.1g}", "for values near 1", [scaled]
        )
    # Ordinary values overflow only the narrowest types.
    integers = {name: int(x.max(initial=0)) for name, x in data.items() if dtype_of(x) in ("int8", "uint8")}
    if (greatest := max(integers.values(), default=0)) > SMALL_INTEGER:
        clipped = whole.mapped(lambda _, x: np.asarray(np.minimum(x, SMALL_INTEGER)), integers)
        yield Variant(
            "integer", f"with a value of {greatest}", f"for values up to {SMALL_INTEGER}", [clipped]
        )


def of_settings(whole: Cut) -> Iterator[Variant]:
    """The operands that steer an operator."""
    data = data_of(whole)
    indices = {name: arrays[0] for name, arrays in whole.leaves.items() if name not in data}
    if negative := [name for name, x in indices.items() if _has_negatives(x)]:
        ways = [whole.mapped(change, negative) for change in (_positive, lambda _, x: np.asarray(x.clip(0)))]
        yield Variant("index", "with a negative index or axis", "when no index or axis is negative", ways)
    indexed = {name for node in whole.nodes if "indexes" in traits_of(node.op) for name in node.reads}
    if repeated := [name for name in indexed & indices.keys() if _repeats_a_row(indices[name])]:
        apart = whole.mapped(lambda _, x: np.indices(x.shape, x.dtype)[0], repeated)
        yield Variant("index twice", "with a repeated index", "when no index repeats", [apart])
    lists = {name for name, x in indices.items() if x.ndim or name in indexed}
    for what, names in (("a shape, axis or index", lists), ("a scalar operand", _settings(whole) - lists)):
        if len(whole.feeds) == 1 and (fed := whole.feeds[0].keys() & names):
            yield Variant(
                f"given {what}", f"when {what} is an input", "when that is a constant", [_fixed(whole, fed)]
            )


def of_operands(case: Dataflow) -> Iterator[Variant]:
    whole, data = case.whole, data_of(case.whole)
    if scalars := [name for name, x in first_operands(whole).items() if x.ndim == 0]:
        raised = whole.mapped(lambda _, x: x.reshape(1), scalars)
        yield Variant("scalar", "on a scalar", "on a tensor of rank 1", [raised])
    if ranks := _raising_ranks(case):
        lower = whole.mapped(lambda name, x: x.reshape(x.shape[x.ndim - ranks[name] :]), ranks)
        yield Variant("rank", "when broadcasting raises the rank", "when the rank stays", [lower])
    elif shapes := _widening(case):
        narrow = whole.mapped(lambda name, x: np.array(x[tuple(map(slice, shapes[name]))]), shapes)
        yield Variant("rank kept", "when broadcasting widens the result", "when the shape stays", [narrow])
    if len(whole.nodes) > 1 and (axes := _inner_axes(case)):
        yield Variant(*INNER_AXIS, [whole.mapped(lambda _, x: np.full(1, -1, x.dtype), axes)])
    if len(whole.nodes) == 1 and _broadcasts(whole.nodes[0]) and len({x.shape for x in data.values()}) > 1:
        shape = np.shape(case.recorded(whole.nodes[0].results[0])[0])
        alike = whole.mapped(lambda _, x: np.resize(x, shape), data)
        yield Variant("rank apart", "when an operand is broadcast", "for operands of one shape", [alike])
    for node in whole.nodes:
        if node.op in ("add", "mul") and [name in whole.constants for name in node.reads] == [True, False]:
            swapped = whole.changed(node, operands=slice(None, None, -1))
            yield Variant(
                "order", "when a constant is the first operand", "with those two swapped", [swapped]
            )
    right_factors = {node.reads[-1] for node in whole.nodes if node.op == "matmul"}
    if vectors := [name for name in right_factors & data.keys() if data[name].ndim == 1]:
        columns = whole.mapped(lambda _, x: x.reshape(-1, 1), vectors)
        yield Variant("rank 1", "with a vector as a factor", "with a matrix in its place", [columns])
    if constants := whole.constants.keys() & data:
        words = "with a constant operand" if whole.feeds[0] else "on constants"
        yield Variant(
            "constant", words, "with inputs in the place of its constants", [_fed(whole, constants)]
        )


def of_results(case: Dataflow) -> Iterator[Variant]:
    whole = case.whole
    for node in whole.nodes:
        if len(whole.outputs) == 1 and whole.outputs[0] in node.results[1:]:
            words = output_words(whole.outputs[0] == node.results[1])
            yield Variant("result", words, FIRST_OUTPUT, [replace(whole, outputs=node.results[:1])])
    values = (case.recorded(name)[0] for node in whole.nodes for name in node.results)
    is_given = any(not arrays[0].size for arrays in whole.leaves.values())
    if not is_given and any(isinstance(x, np.ndarray) and not x.size for x in values):
        full = whole.mapped(lambda _, x: np.where(x, x, np.ones_like(x)), data_of(whole))
        yield Variant("selection", "when a result is empty", "when no result is empty", [full])


def output_words(is_second: bool) -> str:
    return f"for {'its second' if is_second else 'a later'} output"


def zero_constants(whole: Cut) -> Iterator[Variant]:
    """Only these can matter to a failure before anything has run."""
    data = data_of(whole)
    zeros = [
        name
        for name, x in whole.constants.items()
        if name in data and is_float(x.dtype) and x.size and not x.any()
    ]
    if zeros:
        yield Variant("zero", "for a constant of zero", "for another", [whole.mapped(_without_zeros, zeros)])


def _broadcast_leaves(case: Dataflow) -> Iterator[tuple[str, Shape, Shape]]:
    """Each leaf that meets a computed value, with its own shape and that value's."""
    leaves = case.whole.leaves
    for node in filter(_broadcasts, case.whole.nodes):
        computed = [case.recorded(name)[0] for name in node.reads if name not in leaves]
        if shapes := [x.shape for x in computed if isinstance(x, np.ndarray)]:
            other = np.broadcast_shapes(*shapes)
            yield from ((name, leaves[name][0].shape, other) for name in node.reads if name in leaves)


def _raising_ranks(case: Dataflow) -> dict[str, int]:
    """Those whose leading axes of size 1 add to the computed value's, each with that value's rank."""
    pairs = _broadcast_leaves(case)
    return {
        name: len(other) for name, own, other in pairs if set(own[: max(0, len(own) - len(other))]) == {1}
    }


def _widening(case: Dataflow) -> dict[str, Shape]:
    """The constants that stretch an axis of the computed value, each with the shape that does not."""
    narrowed = (
        (name, own, tuple(map(min, own, other[len(other) - len(own) :])))
        for name, own, other in _broadcast_leaves(case)
        if name in case.whole.constants and len(own) <= len(other)
    )
    return {name: narrow for name, own, narrow in narrowed if narrow != own}


def _inner_axes(case: Dataflow) -> list[str]:
    """The constants that are a reduction's axes, unless they name the last one alone."""
    constants = case.whole.constants
    reads = (
        node.reads for node in case.whole.nodes if node.op.startswith("reduce_") and len(node.reads) == 2
    )
    return [
        axes
        for x, axes in reads
        if axes in constants
        and (rank := np.ndim(case.recorded(x)[0])) > 1
        and constants[axes].tolist() not in ([-1], [rank - 1])
    ]


def _settings(whole: Cut) -> set[str]:
    """The scalars that are no data of their operator, such as the value to pad with."""
    later = {name for node in whole.nodes if not _broadcasts(node) for name in node.reads[1:]}
    return {name for name, arrays in whole.leaves.items() if name in later and arrays[0].ndim == 0}


def _broadcasts(node: Node) -> bool:
    return node.op in REGISTRY and REGISTRY[node.op].broadcasts


def _fed(whole: Cut, names: Collection[str]) -> Cut:
    moved = {name: x for name, x in whole.constants.items() if name in names}
    kept = {name: x for name, x in whole.constants.items() if name not in names}
    return replace(whole, constants=kept, feeds=[{**feed, **moved} for feed in whole.feeds])


def _fixed(whole: Cut, names: Collection[str]) -> Cut:
    moved = {name: x for name, x in whole.feeds[0].items() if name in names}
    kept = {name: x for name, x in whole.feeds[0].items() if name not in names}
    return replace(whole, constants={**whole.constants, **moved}, feeds=[kept])


def _repeats_a_row(array: Array) -> bool:
    return bool(array.ndim and array.size) and len(np.unique(array, axis=0)) < len(array)


def _has_negatives(array: Array) -> bool:
    return array.dtype.kind in "if" and bool((array < 0).any())


def _without_zeros(_: str, array: Array) -> Array:
    return np.where(array == 0, np.array(0.75, array.dtype), array)


def _positive(_: str, array: Array) -> Array:
    return np.asarray(np.abs(array))


def _positive_and_apart(_: str, array: Array) -> Array:
    return np.where(array < 0, np.abs(array) + np.abs(array).max(), array).astype(array.dtype)
