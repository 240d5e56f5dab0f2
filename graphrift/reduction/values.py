"""The passes that move inputs and constants toward ordinary numbers."""

from collections.abc import Collection
from functools import partial
from math import ceil, floor, log10

import numpy as np

from graphrift.ir.types import Array, is_float
from graphrift.reduction.cut import Cut, Dataflow, attempt
from graphrift.reduction.hard_values import TINY, is_hard, magnitudes, masks, ordinary_limit
from graphrift.reduction.search import Search, all_then_each, fewest

_GRADUAL = ("large", "tiny", "int-limit")


def _tamed(array: Array, mask: Array) -> Array:
    """Small whole numbers that keep their signs and differ from their neighbours. A zero stays one."""
    if not mask.any():
        return array
    plain = (np.arange(array.size).reshape(array.shape) % 3 + 1) * np.where(array < 0, -1, array != 0)
    return np.where(mask, plain.astype(array.dtype), array)


def _without(cut: Cut, keys: Collection[str]) -> Cut:
    def change(_: str, array: Array) -> Array:
        hard = [mask for key, mask in masks(array).items() if key in keys]
        return _tamed(array, np.any(hard, axis=0))

    return cut.mapped(change)


def _bounded(cut: Cut, key: str, bound: float | None) -> Cut:
    """With no value of the class beyond this magnitude, or else beyond the ordinary ones."""

    def change(_: str, array: Array) -> Array:
        if (mask := masks(array).get(key)) is None:
            return array
        size = np.abs(array.astype(np.float64))
        limit = bound or (TINY if key == "tiny" else ordinary_limit(array.dtype))
        beyond = mask & (size < limit if key == "tiny" else size > limit)
        return np.where(
            beyond, np.where(beyond, np.where(array < 0, -limit, limit), 0).astype(array.dtype), array
        )

    return cut.mapped(change)


def _infinities_as(cut: Cut, usual: str) -> Cut:
    def change(_: str, array: Array) -> Array:
        mask = masks(array).get("inf")
        return array if mask is None else np.where(mask, np.array(float(usual), array.dtype), array)

    return cut.mapped(change)


def ordinary_values(search: Search) -> None:
    """Without any hard value, and else without each class. NaN is the usual value that is not finite."""
    whole, keys = search.case.whole, tuple(magnitudes(search.case))
    names = frozenset(name for name, arrays in whole.leaves.items() if any(map(masks, arrays)))
    for some in all_then_each(keys):
        if attempt(search, [_without(whole, some)], ("without", some, names)):
            return
    # A factor of zero hides every wrong number but NaN.
    zeros = [name for name, x in whole.constants.items() if is_float(x.dtype) and x.size and not x.any()]
    if zeros and "nan" in keys:
        lit = _without(whole, keys).mapped(lambda _, x: np.ones_like(x), zeros)
        if attempt(search, [lit], ("without zeros", names)):
            return
    for key in keys:
        if key in _GRADUAL and attempt(search, [_bounded(whole, key, None)], ("barely", key, names)):
            return
    for usual in ("nan", "inf") if "inf" in keys else ():
        if attempt(search, [_infinities_as(whole, usual)], ("infinities as", usual)):
            return


def single_hard_elements(search: Search) -> None:
    """The first of them that suffice, and of those the last."""
    for last in (False, True):
        total = sum(
            int(is_hard(array).sum()) for arrays in search.case.whole.leaves.values() for array in arrays
        )
        fewest(total, partial(_elements_suffice, search, search.case, total, last), likely_few=last)


def _elements_suffice(search: Search, case: Dataflow, total: int, last: bool, count: int) -> bool:
    first, seen = total - count if last else 0, 0

    def change(_: str, array: Array) -> Array:
        nonlocal seen
        hard = is_hard(array)
        place = seen + np.cumsum(hard).reshape(array.shape) - 1
        seen += int(hard.sum())
        return _tamed(array, hard & ((place < first) | (place >= first + count)))

    return attempt(search, [case.whole.mapped(change)], ("elements", total, last, count), case)


def mildest_magnitudes(search: Search) -> None:
    """The power of ten, nearest to the ordinary numbers, at which it still fails."""
    for key, (least, greatest) in magnitudes(search.case).items():
        if key == "tiny":
            powers = range(round(log10(TINY)) - 1, floor(round(log10(least), 2)), -1)
        elif key in _GRADUAL:
            powers = range(2 if key == "large" else 5, ceil(round(log10(greatest), 2)))
        else:
            continue
        fewest(len(powers) + 1, partial(_power_suffices, search, key, powers))


def _power_suffices(search: Search, key: str, powers: range, count: int) -> bool:
    power = powers[count - 1]
    return attempt(search, [_bounded(search.case.whole, key, 10.0**power)], (key, power))


def whole_numbers(search: Search) -> None:
    """Which a reader can check by eye."""
    whole = search.case.whole
    names = [
        name
        for name, arrays in whole.leaves.items()
        if any(
            is_float(array.dtype) and _rounded(name, array).tobytes() != array.tobytes() for array in arrays
        )
    ]
    for some in all_then_each(names):
        if attempt(search, [whole.mapped(_rounded, some)], ("whole", some)):
            return


def _rounded(_: str, array: Array) -> Array:
    wide = array.astype(np.float64)
    return np.where(is_hard(array), array, np.copysign(np.ceil(np.abs(wide)), wide).astype(array.dtype))
