"""Variants with other elements or dtypes in their inputs and constants."""

from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np

from graphrift.cases.generated import GraphCase
from graphrift.ir.types import Array, dtype_of, is_float
from graphrift.numerics.traits import traits_of
from graphrift.reduction.cut import Cut, Dataflow
from graphrift.reduction.operands import data_of, first_operands
from graphrift.reduction.tensors import cast
from graphrift.triage.triggers.variant import Variant, broadcasts, varied

SMALL_FLOAT = 0.05
SMALL_INTEGER = 11
"""Its square fits in every integer type."""
WIDEST = 64


def of_data(case: Dataflow, is_faint: bool) -> Iterator[Variant]:
    """For a wrong result that needs no hard value. A later variant with the same key has the last word."""
    whole, data = case.whole, data_of(case.whole)
    # A faint error hides below the tolerance under most other values, whatever their signs.
    if not is_faint and (negative := [name for name, x in data.items() if _has_negatives(x)]):
        shift = 2 * max(float(np.abs(data[name]).max()) for name in negative)
        # Bounds must keep their order.
        raised = whole.mapped(lambda _, x: np.asarray(x + shift).astype(x.dtype), negative)
        # The second is for two swapped elements, which the first may have made equal.
        for change in (_positive, _positive_and_apart):
            other = varied(case, whole.mapped(change, negative), raised)
            yield Variant("negative", "with negative values", "without negative values", other)
    floats = {name: x for name, x in data.items() if is_float(x.dtype)}
    # An unsigned 0 is the least of its type.
    numbers = {name: x for name, x in data.items() if name in floats or x.dtype.kind == "u"}
    if zeros := [name for name in numbers.keys() - settings_of(whole) if not numbers[name].all()]:
        yield Variant("zero", "for zeros", "without zeros", varied(case, whole.mapped(without_zeros, zeros)))
    sizes = {name: float(np.abs(x).max(initial=0)) for name, x in floats.items()}
    if small := {name: size for name, size in sizes.items() if 0 < size < SMALL_FLOAT}:
        scaled = varied(case, whole.mapped(lambda name, x: np.asarray(x / small[name]), small))
        words = f"for values as small as {min(small.values()):.1g}"
        yield Variant("small", words, "for values near 1", scaled)
    elif all("elementwise" in traits_of(node.op) for node in whole.nodes):  # Then each element stands alone.
        least = {name: float(np.abs(x[x != 0]).min(initial=1)) for name, x in floats.items()}
        if small := {name: size for name, size in least.items() if size < SMALL_FLOAT}:
            words = f"for values as small as {min(small.values()):.1g}"
            raised = whole.mapped(_without_small, small)
            yield Variant("small", words, "for values near 1", varied(case, raised))
    # Ordinary values overflow only the narrowest types, or else the bits of an exponent or a shift.
    integers = {name: int(x.max(initial=0)) for name, x in data.items() if x.dtype.kind in "iu"}
    integers = {name: n for name, n in integers.items() if data[name].itemsize == 1 or n >= WIDEST}
    if (greatest := max(integers.values(), default=0)) > SMALL_INTEGER:
        clipped = varied(case, whole.mapped(lambda _, x: np.asarray(np.minimum(x, SMALL_INTEGER)), integers))
        yield Variant("integer", f"with a value of {greatest}", f"for values up to {SMALL_INTEGER}", clipped)


def of_quotients(case: Dataflow) -> Iterator[Variant]:
    """If a change in an operand's last digits cures a floor or a remainder, it sits at a jump."""
    data = {name: x for name, x in data_of(case.whole).items() if x.dtype.kind == "f"}
    for node in case.whole.nodes:
        names = [name for name in node.reads if name in data and "quotient" in traits_of(node.op)][-1:]
        for digits in (16, -16) if names else ():
            moved = varied(case, case.whole.mapped(partial(_nudged, digits), names))
            yield Variant("quotient", "when the quotient is nearly whole", "when it is not", moved)


def of_stray_indices(case: Dataflow) -> Iterator[Variant]:
    """Some operators clip or drop an index that fits no axis."""
    whole, indices = case.whole, indices_of(case.whole)
    for node in (node for node in whole.nodes if "indexes" in traits_of(node.op)):
        shape = np.shape(case.recorded(node.reads[0])[0]) or (1,)
        inside = range(-max(shape), max(shape))
        if stray := [k for k in indices.keys() & node.reads[1:2] if not np.isin(indices[k], inside).all()]:
            other = varied(case, whole.mapped(partial(_modulo, max(1, min(shape))), stray))
            yield Variant("index", "with an index out of range", "when all are in range", other)


def of_indices(case: Dataflow) -> Iterator[Variant]:
    whole, indices = case.whole, indices_of(case.whole)
    if negative := [name for name, x in indices.items() if _has_negatives(x)]:
        ways = [whole.mapped(change, negative) for change in (_positive, lambda _, x: np.asarray(x.clip(0)))]
        words, right = "with a negative index or axis", "when no index or axis is negative"
        yield Variant("index", words, right, varied(case, *ways))
    if ways := _without_repeats(whole):
        yield Variant("index twice", "with a repeated index", "when no index repeats", varied(case, *ways))


def of_narrow_indices(case: Dataflow) -> Iterator[Variant]:
    """A converter may hand them on to an operator that takes only int64."""
    if narrow := [name for name, x in places_of(case.whole).items() if x.dtype == np.int32]:
        wide = varied(case, case.whole.mapped(partial(cast, "int64"), narrow))
        yield Variant("index dtype", "with int32 indices", "with int64 indices", wide)


def of_mixed_dtypes(case: Dataflow) -> Iterator[Variant]:
    """Then float32 for them all may cure it only because they are alike."""
    data = data_of(case.whole)
    dtypes = sorted(
        set(map(dtype_of, data.values())), key=lambda name: ("float" not in name, name == "float32", name)
    )
    may_be_mask = "bool" in dtypes and len(case.whole.nodes) > 1
    if len(dtypes) == 2 and not may_be_mask and dtypes[0] != "float32":
        alike = varied(case, case.whole.mapped(partial(cast, dtypes[0]), data))
        words, right = f"for a mix of {' and '.join(dtypes)}", f"when all operands are {dtypes[0]}"
        yield Variant("dtype", words, right, alike, fragile=False)


def of_integer_scalars(case: Dataflow) -> Iterator[Variant]:
    """Such as the value to fill floats with. If it is an index or a size, a float in its place is invalid."""
    whole = case.whole
    if set(map(dtype_of, first_operands(whole).values())) != {"float32"}:
        return
    for name in sorted(settings_of(whole)):
        if (scalar := whole.leaves[name][0]).dtype.kind in "iu":
            alike = varied(case, whole.mapped(partial(cast, "float32"), [name]))
            words = f"for float32 with a scalar of {dtype_of(scalar)}"
            yield Variant("dtype", words, "when the scalar is float32 too", alike)


def of_another_width(case: Dataflow, words: str) -> Iterator[Variant]:
    """For an operator that takes no floats."""
    data = data_of(case.whole)
    if names := [name for name, x in data.items() if dtype_of(x) == "int64"]:
        other = varied(case, case.whole.mapped(partial(cast, "int32"), names))
        yield Variant("dtype", words, "in int32", other, fragile=False)


def of_gradients(case: Dataflow) -> Iterator[Variant]:
    """They are generated in float64 alone. For an error, which needs no reference."""
    if isinstance(case, GraphCase) and any(node.op == "gradient" for node in case.graph.walk()):
        yield Variant("dtype", "for float64", "in float32", case.narrowed(), fragile=False)


def shrunk(whole: Cut) -> Cut:
    floats = [name for name, x in whole.feeds[0].items() if is_float(x.dtype)]
    return whole.mapped(lambda _, x: np.asarray(x / 64, x.dtype), floats)


def indices_of(whole: Cut) -> dict[str, Array]:
    data = data_of(whole)
    return {name: arrays[0] for name, arrays in whole.leaves.items() if name not in data}


def indexed(whole: Cut) -> set[str]:
    return {name for node in whole.nodes if "indexes" in traits_of(node.op) for name in node.reads}


def places_of(whole: Cut) -> dict[str, Array]:
    """The indices proper, without axes and shapes."""
    read = indexed(whole)
    return {name: x for name, x in indices_of(whole).items() if name in read}


def settings_of(whole: Cut) -> set[str]:
    """The scalars that are no data of their operator, such as the value to pad with."""
    later = {name for node in whole.nodes if not (broadcasts(node) or node.inner) for name in node.reads[1:]}
    return {name for name, arrays in whole.leaves.items() if name in later and arrays[0].ndim == 0}


def _without_repeats(whole: Cut) -> list[Cut]:
    """The ways to try, or none if no index repeats."""
    places = places_of(whole)
    if repeated := [name for name, x in places.items() if _repeats_a_row(x)]:
        return [whole.mapped(change, repeated) for change in (_counting_down, _other_places)]
    if batches := [x.shape[:-1] for x in places.values() if _repeats_across(x)]:
        # There may be fewer places than indices, so only the first batch stays, with its updates.
        along = [name for name, (x, *_) in whole.leaves.items() if x.shape[: len(batches[0])] == batches[0]]
        return [whole.mapped(lambda _, x: x[:1], along)]
    return []


def _nudged(last_places: int, _: str, array: Array) -> Array:
    return np.asarray(array + last_places * np.spacing(array))


def _modulo(size: int, _: str, array: Array) -> Array:
    return np.asarray(array % size)


def _counting_down(_: str, array: Array) -> Array:
    """Backward, since a compiler may take 0, 1, 2 for a slice."""
    return np.indices(array.shape, array.dtype)[0][::-1].copy()


def _other_places(name: str, array: Array) -> Array:
    """Rows of coordinates, each different, and no greater than those that are there."""
    sizes = np.ravel(array.max(0)).clip(0).astype(object) + 1
    if array.ndim != 2 or not len(array) <= prod(sizes) <= np.iinfo(np.intp).max:
        return _counting_down(name, array)
    return np.stack(np.unravel_index(np.arange(len(array))[::-1], tuple(sizes)), 1).astype(array.dtype)


def _repeats_a_row(array: Array) -> bool:
    return bool(array.ndim and array.size) and len(np.unique(array, axis=0)) < len(array)


def _repeats_across(array: Array) -> bool:
    """Whether rows of coordinates repeat from one batch to another, but not within the first."""
    if array.ndim <= 2 or not array.size:
        return False
    every, first = (x.reshape(-1, x.shape[-1]) for x in (array, array[0]))
    return _repeats_a_row(every) and not _repeats_a_row(first)


def _has_negatives(array: Array) -> bool:
    return array.dtype.kind in "if" and bool((array < 0).any())


def without_zeros(_: str, array: Array) -> Array:
    return np.where(array == 0, np.array(0.75 if is_float(array.dtype) else 1, array.dtype), array)


def _without_small(_: str, array: Array) -> Array:
    return np.where(np.abs(array) < 2 * SMALL_FLOAT, np.sign(array) * 0.75, array).astype(array.dtype)


def _positive(_: str, array: Array) -> Array:
    return np.asarray(np.abs(array))


def _positive_and_apart(_: str, array: Array) -> Array:
    return np.where(array < 0, np.abs(array) + np.abs(array).max(), array).astype(array.dtype)
