"""Shapes and elements for the inputs that graphrift makes, whatever the format."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Literal, TypeAlias, get_args

import numpy as np

from graphrift.ir.types import Array, TensorType

Shapes: TypeAlias = dict[str, tuple[int, ...]]

# Ever more cautious. The first that gives defined and finite outputs is used.
Style: TypeAlias = Literal["signed", "positive", "unit", "zero"]
STYLES: tuple[Style, ...] = get_args(Style)

# Sizes for a leading dimension and for the others. First all symbols differ, which shows a mix-up; then
# they are equal, for a model that needs that without saying so; then they are large enough for an image.
_DISTINCT = ((2, 5), (1, 8), (3, 17))
_EQUAL = ((3, 3), (1, 1), (8, 8), (1, 32), (2, 64), (1, 224))


def shape_plans(types: Mapping[str, TensorType], given: Mapping[str, Sequence[int]]) -> Iterator[Shapes]:
    """Different shapes for the inputs, the most telling first. An unnamed size goes by its axis."""
    symbols: dict[object, int] = {}
    fixed: dict[object, int] = {}
    for name, type_ in types.items():
        for axis, dim in enumerate(type_.shape):
            if not isinstance(dim, int):
                symbols.setdefault(dim or axis, axis)
                if name in given:
                    fixed[dim or axis] = given[name][axis]
    seen = []
    for step, plans in ((1, _DISTINCT), (0, _EQUAL)):
        for leading, other in plans:
            chosen, counts = {}, [0, 0]
            for symbol, axis in symbols.items():
                chosen[symbol] = fixed.get(symbol, (other if axis else leading) + step * counts[bool(axis)])
                counts[bool(axis)] += 1
            shapes = {
                name: tuple(given[name])
                if name in given
                else tuple(
                    d if isinstance(d, int) else chosen[d or axis] for axis, d in enumerate(type_.shape)
                )
                for name, type_ in types.items()
            }
            if shapes not in seen:
                seen.append(shapes)
                yield shapes


def elements(
    name: str,
    dtype: np.dtype,
    shape: tuple[int, ...],
    bound: int | None,
    style: Style,
    rng: np.random.Generator,
) -> Array:
    """Only the last style has a zero outside masks and indices, so that any input can be a divisor."""
    if "mask" in name.lower() and shape and bound is None and style == "signed":
        # Padding is at the end, and never all of a row.
        lengths = rng.integers((shape[-1] + 1) // 2, shape[-1] + 1, (*shape[:-1], 1))
        return np.asarray(np.arange(shape[-1]) < lengths)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5) if style in STYLES[:2] else np.full(shape, style == "unit")
    if dtype.kind in "iu" and style == "zero":
        return np.zeros(shape)
    if bound is not None:
        bound = min(bound, np.iinfo(dtype).max) if dtype.kind in "iu" else bound
        distinct = prod(shape) <= bound
        return np.asarray(rng.choice(bound, shape, replace=not distinct))
    signs = rng.choice(np.array([-1, 1], np.int8), shape) if style == "signed" and dtype.kind != "u" else 1
    if dtype.kind in "iu":
        return np.ones(shape) if style == "unit" else signs * rng.integers(1, 8, shape, np.int8)
    low, high = {"signed": (10, 2000), "positive": (1100, 3000), "unit": (100, 900), "zero": (1, 50)}[style]
    return np.asarray(signs * rng.integers(low, high, shape, np.int16) / dtype.type(1000))


def summands(total: int, count: int, rng: np.random.Generator) -> Array:
    """None is zero unless one must be."""
    least = int(total >= count)
    return np.asarray(least + rng.multinomial(total - least * count, [1 / count] * count))


def factors(total: int, count: int, rng: np.random.Generator) -> list[int]:
    found, prime = [1] * count, 2
    while prime * prime <= total:
        if total % prime:
            prime += 1
        else:
            found[rng.integers(count)] *= prime
            total //= prime
    found[rng.integers(count)] *= total
    return found


def as_pairs(array: Array) -> Array:
    """Complex numbers enter and leave a graph as pairs of real ones, which every route can exchange."""
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array
