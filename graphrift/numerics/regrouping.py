"""Overflow and underflow that only another order of sums and products would bring.

No order makes an intermediate larger than the one that multiplies all the large factors first. A value
carries that bound as `high`, from the first operand that is not ordinary.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from graphrift.numerics.masks import tried_on
from graphrift.numerics.traits import ERRORLESS
from graphrift.numerics.values import Format, Operator, Value

_BY_A_DEVIATION = 1e3
"""What a division by a small one may add. The bound itself takes every operand as 1 at least."""


def bound(op: Operator, operands: Sequence[Value], result: Value, format_: Format) -> Any:
    traits, floats = op.traits, [value for value in operands if value.float_type]
    highs = [value.high for value in floats if value.high is not None]
    if not traits.isdisjoint(ERRORLESS):
        if not highs or "shape" in traits:
            return None
        same = "elementwise" in traits and all(np.shape(high) == result.data.shape for high in highs)
        return reduce(np.maximum, highs if same else map(np.max, highs))
    if traits.isdisjoint(("sum", "product")) or not result.data.size:
        return None
    divisor = operands[-1] if "divides" in traits and operands and operands[-1].float_type else None
    steep = divisor is not None and (np.abs(divisor.data) < 1 / format_.ordinary).any()
    if not (highs or steep) and all(value.peak <= format_.ordinary for value in floats):
        return _of_ordinary_factors(op, operands, format_) if "compounds" in traits else None

    def factor(place: int, value: Value) -> Any:
        size = np.abs(value.data.astype(np.float64))
        divides = value is divisor and place == len(operands) - 1  # It may be the dividend too.
        if divides:
            size = np.fmax(1 / size, size if value.high is not None else 0)
        elif "sum" in traits:
            size = np.where(np.isinf(size), 1, size)  # An infinity is the same in any order of a sum.
        if value.is_mask and not divides:
            # Attention's times one huge number stays as it is. Elsewhere a zero may be applied last.
            is_attention = all(other is value or other.data.size == 1 for other in floats)
            return size if is_attention else np.fmax(size, 1)
        if value.high is not None:
            return np.fmax(np.fmax(size, 1), value.high)
        # Ordinary factors that made it small may be applied last.
        return np.fmax(size, 1) * (1 if value.exact or "sum" in traits else min(format_.ordinary, 1e4))

    if "elementwise" in traits:
        try:
            factors = (factor(place, value) for place, value in enumerate(operands) if value.float_type)
            high = reduce(np.multiply if "product" in traits else np.add, factors)
            high = np.broadcast_to(high, result.data.shape)
        except ValueError:
            high = np.inf
    else:
        arrays = [factor(place, v) if v.float_type else v.data for place, v in enumerate(operands)]
        high = tried_on(op, arrays, np.abs, np.inf)
        if "traced" not in traits:
            high = np.full(np.shape(high), np.max(high))  # A weight that overflows meets the padding too.
        high = high * (op.terms if "averages" in traits else 1)
        high = high * (_BY_A_DEVIATION if "normalizes" in traits else 1)
    return np.fmax(
        np.where(np.isnan(high), np.inf, high), np.where(np.isinf(result.data), 1, abs(result.data))
    )


def _of_ordinary_factors(op: Operator, operands: Sequence[Value], format_: Format) -> Any:
    """One lane of a vector may get all the large ones."""
    arrays = [np.fmax(np.abs(v.data.astype(np.float64)), 1) if v.float_type else v.data for v in operands]
    high = tried_on(op, arrays, np.abs, None)
    return high if high is not None and (high > format_.ordinary).any() else None
