"""The classes of hard value, and which of them a case holds."""

from collections.abc import Mapping
from math import ceil, floor, log10
from typing import NamedTuple

import numpy as np

from graphrift.ir.types import Array, is_float
from graphrift.reduction.cut import Dataflow

# The ordinary floats lie between these, and zero is one. `exp` overflows no float32 there.
TINY, LARGE = 1e-4, 64.0
VALUE = "value="
"""Ahead of a class, among the needs of a failure."""


class Hard(NamedTuple):
    key: str
    """One of `nan`, `inf`, `-0`, `large`, `tiny` and `int-limit`."""
    words: str
    """For a title, such as "for NaN" or "above 1e19"."""


def ordinary_limit(dtype: np.dtype[np.generic]) -> float:
    """The largest magnitude that is not hard. Two ordinary integers add up without wrapping."""
    return LARGE if is_float(dtype) else min(np.iinfo(dtype.name).max // 2, 1 << 15)


def masks(array: Array) -> Mapping[str, Array]:
    """For each class that the array holds, its elements."""
    if array.dtype.kind in "iu":
        found = {"int-limit": np.abs(array.astype(np.float64)) > ordinary_limit(array.dtype)}
    elif is_float(array.dtype):
        size = np.abs(array)
        found = {
            "nan": np.isnan(array),
            "inf": np.isinf(array),
            "-0": (size == 0) & np.signbit(array),
            "large": np.isfinite(array) & (size > LARGE),
            "tiny": (size > 0) & (size < np.array(TINY, array.dtype)),
        }
    else:
        found = {}
    return {key: np.asarray(mask) for key, mask in found.items() if mask.any()}


def is_hard(array: Array) -> Array:
    return np.asarray(sum(masks(array).values(), np.zeros(array.shape, bool)))


def magnitudes(case: Dataflow) -> dict[str, tuple[float, float]]:
    """The least and the greatest of each class among the inputs and constants."""
    found: dict[str, list[float]] = {}
    for arrays in case.whole.leaves.values():
        for array in arrays:
            for key, mask in masks(array).items():
                sizes = np.abs(array[mask].astype(np.float64))
                found.setdefault(key, []).extend([float(sizes.min()), float(sizes.max())])
    return {key: (min(found[key]), max(found[key])) for key in sorted(found)}


def hard_values(case: object) -> tuple[Hard, ...]:
    """Sorted by key. In a reduced case these are the classes without which the failure goes away, and a
    bound is the last power of ten at which it does. A kind whose values are not reduced has none."""
    found = magnitudes(case) if isinstance(case, Dataflow) else {}
    return tuple(Hard(key, _words(key, *found[key])) for key in found)


def _words(key: str, least: float, greatest: float) -> str:
    if key == "tiny":
        return f"below 1e{floor(round(log10(least), 2)) + 1}"
    if key in ("large", "int-limit"):
        power = ceil(round(log10(greatest), 2)) - 1
        if key == "int-limit":
            return f"for integers above 1e{power}" if power > 4 else "for integers near their limit"
        return f"above 1e{power}" if power > 1 else f"above {LARGE:g}"
    return {"nan": "for NaN", "inf": "for infinity", "-0": "for -0.0"}[key]
