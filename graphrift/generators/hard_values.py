"""The numbers on which kernels and rewrites go wrong, and the places in a tensor where they do.

A theme is a class of number or a pattern among elements. None is written for an operator: the edges are
those of the dtype, of the elementary functions, and of the thresholds that the graph itself mentions.
"""

from collections.abc import Callable, Sequence
from functools import cache
from math import log, log10, pi, sqrt
from typing import NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from graphrift.ir.types import NUMPY, Array, is_float

Rng: TypeAlias = np.random.Generator


class _Range(NamedTuple):
    largest: float
    smallest: float
    """Normal: subnormals are never compared."""
    eps: float


@cache
def _range(dtype: np.dtype) -> _Range:
    info = ml_dtypes.finfo(dtype)
    return _Range(float(info.max), float(info.smallest_normal), float(info.eps))


def _pick(rng: Rng, numbers: Sequence[float] | Array, count: int) -> Array:
    return np.asarray(numbers)[(rng.random(count) * len(numbers)).astype(np.intp)]


def _signed(rng: Rng, numbers: Array) -> Array:
    return np.where(rng.random(len(numbers)) < 0.4, -numbers, numbers)


def _between(rng: Rng, low: float, high: float, count: int) -> Array:
    """Evenly over the orders of magnitude."""
    return _signed(rng, 10 ** (log10(low) + (log10(high) - log10(low)) * rng.random(count)))


# Each class of number, in float64. `marks` are the graph's own thresholds.


def _nan(rng: Rng, count: int, limits: _Range, marks: Sequence[float]) -> Array:
    return np.full(count, np.nan)


def _infinite(rng: Rng, count: int, limits: _Range, marks: Sequence[float]) -> Array:
    return _pick(rng, (np.inf, -np.inf), count)


def _zero(rng: Rng, count: int, limits: _Range, marks: Sequence[float]) -> Array:
    return _pick(rng, (0.0, -0.0), count)


def _large(rng: Rng, count: int, limits: _Range, marks: Sequence[float]) -> Array:
    return _between(rng, 1e2, limits.largest * 0.99, count)


def _moderate(rng: Rng, count: int, limits: _Range, marks: Sequence[float]) -> Array:
    """Where activations saturate and `exp` leaves the range."""
    return _between(rng, 3, 4 * log(limits.largest), count)


def _overflowing(rng: Rng, count: int, limits: _Range, marks: Sequence[float]) -> Array:
    """Around where an exponential, a square or a sum overflows, and where integers lose their place."""
    top = limits.largest
    edges = [log(top), log(top) / 2, sqrt(top), top / 2, top, 0.5 / limits.eps, 1 / limits.eps]
    edges += [edge for edge in (2.0**7, 2.0**8, 2.0**15, 2.0**16, 2.0**31, 2.0**63) if edge < top]
    return _signed(rng, np.minimum(_pick(rng, edges, count) * _pick(rng, (1, 0.98, 1.02, 1.5), count), top))


def _tiny(rng: Rng, count: int, limits: _Range, marks: Sequence[float]) -> Array:
    # Half lie around the dtype's precision and its square, where cancellation and small offsets show.
    low = limits.smallest * 2 if rng.random() < 0.5 else max(limits.smallest * 2, limits.eps**2 / 100)
    return _between(rng, low, 1e-3, count)


def _boundary(rng: Rng, count: int, limits: _Range, marks: Sequence[float]) -> Array:
    """On or next to an integer, a half, a pole or a threshold."""
    steps = np.floor(rng.random(count) * 13)
    points = _signed(rng, steps * _pick(rng, (1, 0.5, 0.5, pi / 2), count))
    points = np.where(rng.random(count) < 0.5, _signed(rng, _pick(rng, [1.0, *marks], count)), points)
    return points * (1 + limits.eps * _pick(rng, (0, 0, 1, -1, -0.5, 8, -8, 1024, -1024), count))


def _decimal(rng: Rng, count: int, limits: _Range, marks: Sequence[float]) -> Array:
    """What people type. Their quotients and sums fall just beside whole numbers."""
    units = [0.1, 0.1, 0.01, 0.2, 0.3, 1.0, *marks]
    return _signed(rng, np.ceil(rng.random(count) * 10) * _pick(rng, units, count))


_Numbers: TypeAlias = Callable[[Rng, int, _Range, Sequence[float]], Array]
NUMBERS: dict[str, _Numbers] = {
    "nan": _nan,
    "inf": _infinite,
    "zero": _zero,
    "large": _large,
    "moderate": _moderate,
    "overflowing": _overflowing,
    "tiny": _tiny,
    "boundary": _boundary,
    "decimal": _decimal,
}


def _mixed(rng: Rng, count: int, limits: _Range, marks: Sequence[float]) -> Array:
    """Operators of two operands go wrong on pairs of classes."""
    classes = (_nan, _infinite, _infinite, _zero, _large, _tiny, _boundary)
    drawn = np.stack([numbers(rng, count, limits, marks) for numbers in classes])
    return drawn[_pick(rng, np.arange(len(classes)), count), np.arange(count)]


NUMBERS["mixed"] = _mixed


@cache
def _integer_edges(dtype: np.dtype) -> Array:
    """The limits of this dtype and of each narrower one, of exact floats, and of squares."""
    info = np.iinfo(dtype)
    powers = [2**bits for bits in (7, 8, 11, 15, 16, 24, 31, 32, 53, info.bits // 2, info.bits - 2)]
    near = {sign * power + step for power in powers for sign in (1, -1) for step in (-1, 0, 1)}
    edges = sorted(edge for edge in near if info.min <= edge <= info.max)
    limits = [info.min, info.min + 1, info.max - 1, info.max]
    return np.array([*edges, *limits * max(1, len(edges) // 6), 0, 1, max(-1, info.min)], dtype)


def _places(rng: Rng, shape: tuple[int, ...]) -> Array:
    """One element, the ends of rows (a vector's first lane and its tail), one whole row, some, or all."""
    places, way = np.zeros(shape, bool), rng.random()
    if way < 0.25 or not shape:
        return ~places
    if way < 0.55:
        places = rng.random(shape) < 0.35
    elif way < 0.7:
        places[..., -1 if rng.random() < 0.6 else 0] = True
    elif way < 0.8:
        places[_row(rng, shape)] = True
    places.flat[int(rng.random() * places.size)] |= not places.any()
    return places


def _row(rng: Rng, shape: tuple[int, ...]) -> tuple[int | slice, ...]:
    """Along the last axis as a rule, where softmax and the norms work."""
    axis = len(shape) - 1 if rng.random() < 0.7 else int(rng.random() * len(shape))
    return tuple(slice(None) if at == axis else int(rng.random() * size) for at, size in enumerate(shape))


# Patterns among the elements, which change `x` in place.


def _ties(rng: Rng, x: Array, limits: _Range) -> None:
    x[...] = _pick(rng, (-1.0, 0.0, 1.0, 2.0)[int(rng.random() * 3) :], x.size).reshape(x.shape)


def _rows(rng: Rng, x: Array, limits: _Range) -> None:
    """Constant, or masked out as attention does it."""
    where = _row(rng, x.shape) if x.ndim and rng.random() < 0.7 else ...
    x[where] = _pick(rng, (0.0, x.flat[0], -np.inf, -limits.largest, -min(1e9, limits.largest / 6)), 1)[0]


def _scaled(rng: Rng, x: Array, limits: _Range) -> None:
    """All elements alike, as after a wrong unit: a norm's epsilon matters, or its squares leave the range."""
    reach = 6 if rng.random() < 0.5 else log10(limits.largest) - 1
    x *= 10 ** round(min(reach, log10(limits.largest) - 1) * (2 * rng.random() - 1))


def _offset(rng: Rng, x: Array, limits: _Range) -> None:
    """A variance that is tiny beside the mean."""
    x *= _pick(rng, (1, 1e-2, 1e-3), 1)[0]
    x += _pick(rng, (1, -1, 100, -100, 1e4), 1)[0]


PATTERNS = {"ties": _ties, "rows": _rows, "scaled": _scaled, "offset": _offset}

THEMES = ("mixed", "mixed", "nan", "inf", "scaled", "large", "tiny", *NUMBERS, *PATTERNS)
"""A repeated one is likelier."""


def hard_array(rng: Rng, like: Array, theme: str | None = None, marks: Sequence[float] = ()) -> Array:
    """`like`, with some or all elements made hard. For integers all themes but ties mean their limits."""
    theme = theme or THEMES[int(rng.random() * len(THEMES))]
    if not like.size or like.dtype.kind == "c":
        return like
    if like.dtype.kind == "b":
        return np.full_like(like, rng.random() < 0.5) if theme in PATTERNS else np.asarray(~like)
    if not is_float(like.dtype):
        array, places = np.array(like), _places(rng, like.shape)
        numbers = np.arange(3, dtype=like.dtype) if theme == "ties" else _integer_edges(like.dtype)
        array[places] = _pick(rng, numbers, int(places.sum()))
        return array
    wide, limits = np.array(like, np.float64), _range(like.dtype)
    with np.errstate(all="ignore"):
        if theme in PATTERNS:
            PATTERNS[theme](rng, wide, limits)
        else:
            places = _places(rng, like.shape)
            wide[places] = NUMBERS[theme](rng, int(places.sum()), limits, marks)
        wide[np.abs(wide) < limits.smallest] *= 0
        return wide.astype(like.dtype)


def hard_scalar(rng: Rng, dtype: str, marks: Sequence[float] = ()) -> bool | int | float:
    """A Python number that the dtype can hold."""
    theme = list(NUMBERS)[int(rng.random() * len(NUMBERS))]
    number: bool | int | float = hard_array(rng, np.ones((), NUMPY[dtype]), theme, marks).item()
    return number
