"""Rounding-sized perturbations. What they can change in a result, a compiler may change too."""

from copy import copy
from math import sqrt
from typing import Any

import numpy as np

from graphrift.numerics.values import Array, Format

ULPS = 4


class Noise:
    """One sample. Every fourth rounds to a coarser grid instead of adding random errors.

    Random errors never make two close numbers equal, or their difference zero. Rounding does. And a real
    kernel gets many elements exactly right beside some that it does not, so every eighth spares half of them.
    """

    def __init__(self, sample: int) -> None:
        self.sample = sample
        self.flushes = sample % 4 == 1
        """Subnormal operands count as zero."""
        self.zero = -0.0 if sample % 2 else 0.0
        """What a zero of either sign comes out as."""
        self._rng = np.random.default_rng(sample)
        self._snaps = sample % 4 == 3
        self._spares = sample % 8 == 6
        self._grid = 2.0 ** (sample // 4 % 4)
        self._offset = self._rng.uniform(0, 1) if sample // 16 % 2 else 0.0
        self._scale = 1.0

    def scaled(self, factor: float) -> "Noise":
        """It goes on with the same random numbers, and makes errors of another size."""
        other = copy(self)
        other._scale, other._grid = self._scale * factor, self._grid * factor
        return other

    def relative(self, x: Array, format_: Format, terms: int = 1) -> Array:
        """`x` after rounding errors. `terms` is the length of the sum that it takes part in."""
        if self._snaps:
            mantissa, exponent = np.frexp(x)
            step = format_.eps * self._grid / 2
            moved = np.ldexp((np.round(mantissa / step + self._offset) - self._offset) * step, exponent)
        else:
            moved = x + (
                np.abs(x) * (format_.eps * max(1.0, sqrt(terms) / ULPS)) + format_.tiny
            ) * self._draw(x)
        return _finite(x, np.where(x == 0, x, moved))

    def absolute(self, x: Array, unit: Any) -> Array:
        """`x` after an error of a few units, however small it is itself."""
        if self._snaps:
            return _finite(x, np.round(x / (unit * self._grid)) * (unit * self._grid))
        return _finite(x, np.where(unit == 0, x, x + unit / 2 * self._draw(x)))

    def _draw(self, like: Array) -> Array:
        errors = self._rng.uniform(-ULPS * self._scale, ULPS * self._scale, np.shape(like))
        return errors * (self._rng.random(np.shape(like)) < 0.5) if self._spares else errors


def _finite(x: Array, moved: Array) -> Array:
    """In the type of `x`. Noise alone makes no infinity, and removes none."""
    moved = np.asarray(moved).astype(x.dtype, copy=False)
    return moved if (finite := np.isfinite(moved)).all() else np.where(finite, moved, x)
