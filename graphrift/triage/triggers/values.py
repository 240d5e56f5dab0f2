"""Variants with other elements or dtypes in their inputs and constants."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from graphrift.ir.types import Array, dtype_of, is_float
from graphrift.numerics.traits import traits_of
from graphrift.reduction.cut import Cut, Dataflow
from graphrift.reduction.tensors import cast
from graphrift.triage.triggers.variant import Variant, broadcasts, data_of, place_of, varied

SMALL_FLOAT = 0.05
SMALL_INTEGER = 11
"""Its square fits in every integer type."""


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
        yield Variant("zero", "for zeros", "without zeros", varied(case, whole.mapped(_without_zeros, zeros)))
    sizes = {name: float(np.abs(x).max(initial=0)) for name, x in floats.items()}
    if small := {name: size for name, size in sizes.items() if 0 < size < SMALL_FLOAT}:
        scaled = varied(case, whole.mapped(lambda name, x: np.asarray(x / small[name]), small))
        words = f"for values as small as {min(small.values()):.1g}"
        yield Variant("small", words, "for values near 1", scaled)
    # Ordinary values overflow only the narrowest types.
    integers = {name: int(x.max(initial=0)) for name, x in data.items() if dtype_of(x) in ("int8", "uint8")}
    if (greatest := max(integers.values(), default=0)) > SMALL_INTEGER:
        clipped = varied(case, whole.mapped(lambda _, x: np.asarray(np.minimum(x, SMALL_INTEGER)), integers))
        yield Variant("integer", f"with a value of {greatest}", f"for values up to {SMALL_INTEGER}", clipped)


def of_indices(case: Dataflow) -> Iterator[Variant]:
    whole, indices = case.whole, indices_of(case.whole)
    if negative := [name for name, x in indices.items() if _has_negatives(x)]:
        ways = [whole.mapped(change, negative) for change in (_positive, lambda _, x: np.asarray(x.clip(0)))]
        words, right = "with a negative index or axis", "when no index or axis is negative"
        yield Variant("index", words, right, varied(case, *ways))
    if repeated := [name for name in indexed(whole) & indices.keys() if _repeats_a_row(indices[name])]:
        apart = whole.mapped(lambda _, x: np.indices(x.shape, x.dtype)[0], repeated)
        yield Variant("index twice", "with a repeated index", "when no index repeats", varied(case, apart))


def zero_constants(case: Dataflow) -> Iterator[Variant]:
    floats = {name: x for name, x in _data_constants(case.whole).items() if is_float(x.dtype)}
    if zeros := [name for name, x in floats.items() if x.size and not x.any()]:
        other = varied(case, case.whole.mapped(_without_zeros, zeros))
        yield Variant("zero", "for a constant of zero", "for another", other)


def of_single_constants(case: Dataflow) -> Iterator[Variant]:
    """A rewrite may be right for only some of the numbers that it takes, such as a slope below 1."""
    constants = _data_constants(case.whole)
    for node in case.whole.nodes:
        for name in (name for name in node.reads if name in constants and constants[name].size == 1):
            old = constants[name].item()
            if is_float(constants[name].dtype):
                new = 2 if 0 < old < 1 else 0.5
                other = varied(case, case.whole.mapped(partial(_filled, new), [name]))
                words = f"with {old:g} as an operand{place_of(case, node)}"
                yield Variant("number", words, f"with {new} in its place", other)


def of_idle_loops(case: Dataflow) -> Iterator[Variant]:
    """Each with a constant that lets it make a trip."""
    constants = case.whole.constants
    for node in case.whole.nodes:
        limits = [name for name in node.reads[:2] if node.op == "loop" and name in constants]
        if idle := [
            name for name in limits if constants[name].dtype.kind in "bi" and not constants[name].any()
        ]:
            other = varied(case, case.whole.mapped(partial(_filled, 1), idle))
            yield Variant(
                "body idle", "when the loop makes no trip", "when it makes one", other, fragile=False
            )


def of_scales(case: Dataflow) -> Iterator[Variant]:
    """A fusion of attention may take the usual scale for granted."""
    whole = case.whole
    products = {node.results[0]: node for node in whole.nodes if node.op == "matmul"}
    for node in whole.nodes:
        scores, scales = products.keys() & set(node.reads), whole.constants.keys() & set(node.reads)
        if node.op in ("mul", "div") and scores and scales:
            size = np.shape(case.recorded(products[scores.pop()].reads[0])[0])[-1]
            usual = whole.mapped(partial(_filled, size ** (0.5 if node.op == "div" else -0.5)), scales)
            words = "when the scale is not that of the head size"
            yield Variant("number", words, "with the usual scale", varied(case, usual))


def of_mixed_dtypes(case: Dataflow) -> Iterator[Variant]:
    """Then float32 for them all may cure it only because they are alike."""
    data = data_of(case.whole)
    dtypes = sorted(
        set(map(dtype_of, data.values())), key=lambda name: ("float" not in name, name == "float32", name)
    )
    if len(dtypes) == 2 and "bool" not in dtypes and dtypes[0] != "float32":
        alike = varied(case, case.whole.mapped(partial(cast, dtypes[0]), data))
        words, right = f"for a mix of {' and '.join(dtypes)}", f"when all operands are {dtypes[0]}"
        yield Variant("dtype", words, right, alike, fragile=False)


def of_another_width(case: Dataflow, words: str) -> Iterator[Variant]:
    """For an operator that takes no floats."""
    data = data_of(case.whole)
    if names := [name for name, x in data.items() if dtype_of(x) == "int64"]:
        other = varied(case, case.whole.mapped(partial(cast, "int32"), names))
        yield Variant("dtype", words, "in int32", other, fragile=False)


def indices_of(whole: Cut) -> dict[str, Array]:
    data = data_of(whole)
    return {name: arrays[0] for name, arrays in whole.leaves.items() if name not in data}


def indexed(whole: Cut) -> set[str]:
    return {name for node in whole.nodes if "indexes" in traits_of(node.op) for name in node.reads}


def settings_of(whole: Cut) -> set[str]:
    """The scalars that are no data of their operator, such as the value to pad with."""
    later = {name for node in whole.nodes if not (broadcasts(node) or node.inner) for name in node.reads[1:]}
    return {name for name, arrays in whole.leaves.items() if name in later and arrays[0].ndim == 0}


def _data_constants(whole: Cut) -> dict[str, Array]:
    return {name: x for name, x in data_of(whole).items() if name in whole.constants}


def _filled(value: float, _: str, array: Array) -> Array:
    return np.full_like(array, value)


def _repeats_a_row(array: Array) -> bool:
    return bool(array.ndim and array.size) and len(np.unique(array, axis=0)) < len(array)


def _has_negatives(array: Array) -> bool:
    return array.dtype.kind in "if" and bool((array < 0).any())


def _without_zeros(_: str, array: Array) -> Array:
    return np.where(array == 0, np.array(0.75 if is_float(array.dtype) else 1, array.dtype), array)


def _positive(_: str, array: Array) -> Array:
    return np.asarray(np.abs(array))


def _positive_and_apart(_: str, array: Array) -> Array:
    return np.where(array < 0, np.abs(array) + np.abs(array).max(), array).astype(array.dtype)
