"""How far samples of noise lie from the expected values."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import TypeAlias

import numpy as np

from graphrift.numerics.noise import Noise
from graphrift.numerics.values import Array, float_name

Row: TypeAlias = Sequence[Array | None]

# For each tensor of a row: how far each element lies from the expected one. Infinite for an element that is
# open, and None where the shape is.
Spread: TypeAlias = Sequence[Array | None]

OTHER_ZERO = 2.0**-1022
"""The gap between the two zeros."""

WORK = 20_000_000
"""Elements that the noise of one feed may touch: about half a second."""
PLENTY = 192
FEWEST = 4
FEWEST_WITH_JUMPS = 24
"""A sample shows a smooth error, but may well miss a jump."""


@np.errstate(all="ignore")
def gaps(expected: Array, other: Array) -> Array:
    """In float64. Zero between two NaNs or equal infinities, and infinite between either and anything else,
    as between different integers: one that noise changes comes after a jump, which can be of any size."""
    a, b = np.ma.getdata(expected), np.ma.getdata(other)
    if not float_name(a):
        gap = np.where((a == b) | ((a != a) & (b != b)), 0, np.inf)
    else:
        narrow = b.astype(a.dtype).astype(np.float64)
        a, b = a.astype(np.float64), np.where(np.isinf(narrow), narrow, b.astype(np.float64))
        gap = np.abs(a - b)
        gap = np.where(a == b, (np.signbit(a) != np.signbit(b)) * OTHER_ZERO, gap)
        gap = np.where(np.isnan(gap), np.where(np.isnan(a) & np.isnan(b), 0, np.inf), gap)
    return np.where(other.mask, np.inf, gap) if isinstance(other, np.ma.MaskedArray) else gap


def between(expected: Row, sample: Row) -> Spread:
    return [
        None if wanted is None or got is None or got.shape != wanted.shape else gaps(wanted, got)
        for wanted, got in zip(expected, sample, strict=True)
    ]


def wider(a: Spread, b: Spread) -> Spread:
    return [None if x is None or y is None else np.maximum(x, y) for x, y in zip(a, b, strict=True)]


def sampled(
    expected: Row, sample: Callable[[Noise], Row], work: int = 0, jumps: bool = True
) -> Iterator[Spread]:
    """One spread a sample, without end. If a sample takes much `work`, a few in one, and then the
    rest that it gets in another."""
    spreads = (between(expected, sample(Noise(index))) for index in count())
    if work * PLENTY <= WORK:
        yield from spreads
    else:
        most = max(FEWEST_WITH_JUMPS if jumps else FEWEST, min(32, WORK // work))
        widest: Spread = ()
        for more in filter(None, (FEWEST, most - FEWEST)):
            widest = wider(widest, folded(spreads, more)) if widest else folded(spreads, more)
            yield [None if each is None else evened(each) for each in widest]


def folded(spreads: Iterable[Spread], most: int) -> Spread:
    widest: Spread = ()
    for _, spread in zip(range(most), spreads):
        widest = wider(widest, spread) if widest else spread
    return widest


def evened(spread: Array) -> Array:
    """Among many elements some barely move in a few samples, by chance. They get the typical gap."""
    finite = spread[np.isfinite(spread)]
    return np.asarray(np.maximum(spread, np.median(finite) if finite.size else 0.0))
