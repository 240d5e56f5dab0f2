"""Mutations of constants, inputs and dtypes."""

import numpy as np

from graphrift.generators import data
from graphrift.generators.near_misses.spot import Spot, mutation
from graphrift.ir.types import FLOATS, INDICES, NUMBERS, Array, require


@mutation(3)
def constant_to_input(spot: Spot) -> None:
    spot.draft.as_input(spot.constant())


@mutation(2)
def input_to_constant(spot: Spot) -> None:
    spot.draft.as_constant(spot.operand(spot.draft.inputs.__contains__))


@mutation(3)
def special_constant(spot: Spot) -> None:
    name = spot.constant()
    dtype = spot.draft.types[name].dtype
    value = spot.draw.choice(data.SPECIAL_FLOATS if dtype in FLOATS else data.SPECIAL_INTEGERS)
    require(value >= 0 or dtype not in ("uint8", "bool"), "the dtype has no sign")
    spot.draft.map_leaf(name, lambda array: np.full_like(array, value))


@mutation(4)
def nearly_special_constant(spot: Spot) -> None:
    """Close enough for a sloppy matcher, in every element or in all but one."""
    name = spot.constant()
    array, dtype = spot.draft.constants[name], spot.draft.types[name].dtype
    require(array.size and dtype in NUMBERS, "there is no number to move")
    wide = array.astype(np.float64)
    if dtype not in FLOATS or (array.size > 1 and spot.draw.chance(0.4)):
        wide.flat[spot.draw.choice((-1, 0))] += 1
    elif np.abs(wide).max() < 1e-2:
        wide[...] = spot.draw.choice((1e-6, 1e-7, 1e-9, 1e-12))
    else:
        # No nearer: matchers deliberately allow for constants that were written with few digits.
        wide *= spot.draw.choice((1.002, 0.99, -1))
    spot.draft.set_constant(name, wide.astype(array.dtype))


@mutation(1.5)
def one_signed_inputs(spot: Spot) -> None:
    """Hides nothing behind a zero that a rewrite or a kernel starts from, or pads with."""
    sign = spot.draw.choice((-1, 1))

    def one_signed(array: Array) -> Array:
        magnitudes: Array = np.abs(array) + (array == 0)
        return (magnitudes if sign > 0 or array.dtype == np.uint8 else np.negative(magnitudes)).astype(
            array.dtype
        )

    for name in spot.draft.inputs:
        if spot.draft.types[name].dtype in NUMBERS:
            spot.draft.map_leaf(name, one_signed)


@mutation(1)
def huge_integers(spot: Spot) -> None:
    types = spot.draft.types
    name = spot.operand(lambda name: name in spot.draft.leaves and types[name].dtype in INDICES)
    edge = 2**31 - (0 if types[name].dtype == "int64" else 100)
    offset = spot.draw.choice((edge, -edge, 2**24 + 1))
    spot.draft.map_leaf(name, lambda array: (array.astype(np.int64) + offset).astype(array.dtype))


@mutation(6)
def another_dtype(spot: Spot) -> None:
    draft = spot.draft
    old = draft.types[spot.operand()].dtype
    new = spot.draw.choice(
        ("float64", "float16", "int32", "int64", "float64", "int32", "uint8", "int8", "float32")
    )
    require(old in NUMBERS and old != new, "nothing changes")
    for name in draft.leaves:
        if draft.types[name].dtype == old and old in FLOATS and new not in FLOATS:
            # Away from zero, so that divisors stay divisors.
            draft.map_leaf(name, lambda array: np.sign(array) * np.ceil(np.abs(array)))
        if draft.types[name].dtype == old and new == "uint8":
            draft.map_leaf(name, np.abs)
    draft.retype(old, new)
