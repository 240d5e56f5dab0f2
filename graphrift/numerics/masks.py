"""The elements that a standard leaves open, and how far that spreads."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from math import inf, log, prod, sqrt
from typing import Any

import numpy as np

from graphrift.numerics.standard import Standard
from graphrift.numerics.traits import ACCUMULATING, ERRORLESS, UNLISTED, Traits
from graphrift.numerics.values import FORMATS, Array, Operator, Value, float_name, format_of

_NEAR_ZERO = 1e-5
_PIVOT_ULPS = 16
_PAST_THE_LARGEST = 1.1
"""Noise alone takes an attention mask, which is the largest float, a little beyond it."""


def read(traits: Traits, operands: Sequence[Value]) -> range:
    """The operands whose elements matter."""
    indices = range("shape" in traits, len(operands))
    return indices[:1] if "casts" in traits else indices


def doubts(traits: Traits, operands: Sequence[Value], standard: Standard) -> list[Array | None]:
    """For each operand: the elements that are open, or that the operator may make anything of."""
    masks: list[Array | None] = [None] * len(operands)
    for index in read(traits, operands):
        value = operands[index]
        own = _unanswered(traits, value, standard) if value.float_type and "moves" not in traits else ()
        if "scores" in traits and index < 2 and value.float_type:
            own = (*own, np.isinf(value.data))
        masks[index] = union([value.open, *own], np.shape(value.data) if value.is_tensor else ())
    return masks


def union(masks: Sequence[Any], shape: Sequence[int]) -> Array | None:
    """None if nothing is open. A mask that does not broadcast to the shape opens everything."""
    found = [mask for mask in masks if mask is not None and np.any(mask)]
    if not found or 0 in shape:
        return None
    try:
        return np.broadcast_to(reduce(np.logical_or, found), shape).copy()
    except ValueError:
        return np.ones(shape, bool)


def _unanswered(traits: Traits, value: Value, standard: Standard) -> Iterator[Array]:
    x, promises = value.data, standard.promises
    if not value.peak < inf:
        # A kernel may skip its padding and its zero weights, or multiply by them.
        opaque = traits & ACCUMULATING and traits.isdisjoint(("elementwise", "traced"))
        spills = opaque and "orders" not in traits
        if not _keeps_nan(traits, standard) and traits >= {"accumulates", "product", "joins"}:
            yield np.ones(x.shape, bool)  # It may read past the end of a row, and multiply that by zero.
        elif spills or not _keeps_nan(traits, standard):
            yield ~np.isfinite(x)
        if "ranks" in traits or ("orders" in traits and (opaque or "nan-order" not in promises)):
            yield np.isnan(x)
        if "gated" in traits:
            yield np.isinf(x)  # The formula has infinity times zero, and the function has a limit.
        if "variance" in traits:
            yield np.isinf(x)  # A running mean makes NaN of it, and a sum does not.
    beyond = FORMATS[value.float_type].largest * _PAST_THE_LARGEST
    if not value.exact and traits.isdisjoint(ERRORLESS) and not value.peak <= beyond:
        # It has overflowed or, in a wider type, has not. A later rewrite may make NaN of the infinity.
        yield np.isfinite(x) & (np.abs(x) > np.float64(beyond))
    if value.high is not None and traits & {"squares", "variance"}:
        yield value.high > sqrt(FORMATS[value.float_type].largest)  # Each factor may be squared by itself.
    if traits.isdisjoint(ERRORLESS) and not value.peak <= (limit := _largest(traits, value, standard)):
        yield np.isfinite(x) & (np.abs(x) > np.float64(limit))


def _keeps_nan(traits: Traits, standard: Standard) -> bool:
    return "nan" in standard.promises or "specified" in traits & standard.promises


def _largest(traits: Traits, value: Value, standard: Standard) -> float:
    """The magnitude beyond which something inside the operator may overflow."""
    own = format_of(value.float_type, standard.precision)
    if "large" not in standard.promises or own != FORMATS[value.float_type]:
        exponential = "orders" in traits or not traits.isdisjoint(("function", "approximates"))
        return log(min(own.largest, 1e38)) / 2 if exponential else own.ordinary
    if "composed" in traits:
        return own.ordinary
    if "normalizes" in traits and "orders" not in traits:
        # Our own kernel squares it. Nobody has documented the range of an operator that is not listed.
        squarable = sqrt(FORMATS[float_name(value.data)].largest) / 100
        # Any kernel may add up its elements, and multiply by the reciprocal, which must not be flushed.
        summable = own.largest / (4 if value.float_type == "float16" else 1000)
        if np.abs(value.data[np.isfinite(value.data)]).sum(dtype=np.float64) > own.largest:
            summable = min(summable, own.largest / value.data.size)
        return own.ordinary if "ranks" in traits else min(squarable, summable)
    return inf


def steers(traits: Traits, operands: Sequence[Value], masks: Sequence[Array | None]) -> bool:
    """Whether an index or a size is open, so that the node cannot even be run."""
    return any(
        mask is not None and is_steering(traits, index, bool(value.float_type))
        for index, (value, mask) in enumerate(zip(operands, masks))
    )


def is_steering(traits: Traits, index: int, floating: bool) -> bool:
    """Whether an operand in this place may be an index or a size."""
    if "elementwise" in traits or "joins" in traits:
        return False
    if floating:
        return "sized" in traits or (index > 0 and "scaled" in traits)
    return index > 0 or "sized" in traits or "indexes" in traits


def traps(traits: Traits, operands: Sequence[Value]) -> bool:
    """Whether the processor may stop at an integer division."""
    if "divides" not in traits or len(operands) != 2 or not all(value.is_integer for value in operands):
        return False
    x, y = operands
    lowest = True if x.open is not None else x.data == np.iinfo(x.data.dtype).min
    # A kernel may check its whole divisor first, even if the dividend is empty.
    return y.open is not None or bool((y.data == 0).any() or ((y.data == -1) & lowest).any())


def inherited(
    op: Operator, operands: Sequence[Value], masks: Sequence[Array | None], count: int
) -> Sequence[Any]:
    """For each result, the elements that depend on an open one. Where that is not known, all do."""
    if all(mask is None for mask in masks):
        return [None] * count
    if "elementwise" in op.traits and "moves" not in op.traits:
        return [reduce(np.logical_or, (mask for mask in masks if mask is not None))] * count
    if op.traits.isdisjoint(("elementwise", "traced")):
        return [True] * count

    def tried(rest: float, there: Any) -> list[Any]:
        arrays = [value.data for value in operands]
        for index, (value, mask) in enumerate(zip(operands, masks)):
            if mask is not None or (value.float_type and "moves" not in op.traits):
                filler = (
                    there(value.data)
                    if callable(there)
                    else there
                    if value.float_type or there == there
                    else 2
                )
                chosen = np.zeros(value.data.shape, bool) if mask is None else mask
                arrays[index] = np.where(chosen, filler, rest).astype(value.data.dtype)
        return [result.data for result in op.kernel(arrays)]

    # A NaN goes wherever its element does, unless the kernel only compares. An open condition selects alike
    # between equal elements, though a compiler need not have those equal.
    if "elementwise" in op.traits and any(
        m is not None and v.data.dtype == bool for v, m in zip(operands, masks)
    ):
        return [reduce(np.logical_or, (mask for mask in masks if mask is not None))] * count
    pairs: list[tuple[float, Any]] = (
        [(1, 0)] if "moves" in op.traits else [(1, np.nan), (1, 0), (1, 3), (0, 1)]
    )
    if "moves" not in op.traits:  # Open elements may differ from each other too.
        pairs += [(0, _ramp), (0, lambda x: -_ramp(x))]
    try:
        plain = {rest: tried(rest, rest) for rest in {rest for rest, _ in pairs}}
        changes = [list(map(_differ, plain[rest], tried(rest, there))) for rest, there in pairs]
    except Exception:  # The kernel does not take such data.
        return [True] * count
    return [reduce(np.logical_or, each) for each in zip(*changes)]


def _ramp(x: Array) -> Array:
    return np.arange(1, x.size + 1).reshape(x.shape)


def _differ(a: Any, b: Any) -> Any:
    return (a != b) & ((a == a) | (b == b))


def arising(op: Operator, operands: Sequence[Value], result: Value, standard: Standard) -> Iterator[Any]:
    """The elements of a result that are open although the operands are not."""
    traits, data = op.traits, [operands[index] for index in read(op.traits, operands)]
    if "sloped" in traits and len(data) > 1 and data[1].float_type:
        yield ~np.isfinite(data[1].data)
    if "eliminates" in traits and data and data[0].float_type and not data[0].exact:
        yield _is_nearly_singular(data[0], standard)
    if "arbitrary" in traits:
        yield True
    elif result.is_integer and "moves" not in traits and data:
        yield from _integers(op, operands, data, result.data, standard)
    elif result.float_type:
        own = format_of(result.float_type, standard.precision)
        beyond = own.largest * _PAST_THE_LARGEST
        if "moves" not in traits and not _keeps_nan(traits, standard) and not result.peak <= beyond:
            yield np.isfinite(result.data) & (np.abs(result.data) > np.float64(beyond))  # It may saturate.
        if own.largest < FORMATS[result.float_type].largest and not result.peak <= own.largest:
            yield np.isfinite(result.data) & (np.abs(result.data) > own.largest)
        if "saturates" in traits:
            yield np.isinf(result.data)
        if "variance" in traits and not result.peak <= own.largest:
            yield np.abs(result.data) > own.largest  # In one pass, two sums overflow and leave NaN.
        if "remainder" in traits and data and not result.peak < inf:
            # Their quotient overflowed, or a promoted integer did. One of the two may be a Python number.
            x, y = data[0].data, data[-1].data
            yield np.isfinite(x) & np.isfinite(y) & (y != 0) & ~np.isfinite(result.data)
        if "quotient" in traits - standard.promises and "remainder" not in traits and len(data) == 2:
            x, y = data[0].data, data[1].data
            underflows = np.isfinite(y) & (np.abs(x) < np.abs(y) * np.float64(own.tiny))
            yield underflows & (result.data == -1)  # The floor of the zero that is left is 0.
        if "moves" not in traits and not result.peak < inf:
            yield from _non_finite(
                traits, [value for value in data if value.float_type], result.data, standard
            )
    if "large" not in standard.promises and "moves" not in traits:
        # Some kernels go through float32, even those that only compare, and so do their partial sums.
        peaks = [float(value.peak) for value in data if value.is_integer]
        term = prod(peaks) if {"accumulates", "product"} <= traits else max(peaks, default=0)
        yield bool(peaks) and max(*peaks, term * (op.terms if result.is_integer else 1)) > 2**24
        if result.float_type and "function" in traits:
            yield np.isfinite(result.data) & (np.abs(result.data) > FORMATS[result.float_type].ordinary)
        if result.is_integer and data and "casts" not in traits:
            yield np.abs(result.data.astype(np.float64)) > 2**24
    if "bounds" in traits and len(data) == 3 and data[1].is_tensor and data[2].is_tensor:
        yield data[1].data > data[2].data


def _is_nearly_singular(matrices: Value, standard: Standard) -> bool:
    """Then rounding decides whether a pivot is exactly zero, which random noise almost never makes it."""
    x, eps = matrices.data.astype(np.float64), format_of(matrices.float_type, standard.precision).eps
    if x.ndim < 2 or not x.size or not np.isfinite(x).all():
        return False
    return bool((np.linalg.matrix_rank(x, tol=_PIVOT_ULPS * eps * np.abs(x).max()) < min(x.shape[-2:])).any())


def _non_finite(traits: Traits, floats: Sequence[Value], result: Array, standard: Standard) -> Iterator[Any]:
    if not _keeps_nan(traits, standard):
        yield ~np.isfinite(result)
    if {"partial", "elementwise"} <= traits and floats and not floats[0].exact:
        # Rounding decides which side of the domain's edge it is on.
        yield ~np.isfinite(result) & (np.abs(floats[0].data) < _NEAR_ZERO) & (floats[0].data != 0)
    if {"normalizes", "orders"} <= traits and any(np.isposinf(value.data).any() for value in floats):
        yield np.isnan(result)  # A softmax has a limit there, which some formulas reach.
    if "product" in traits and "times-zero" not in standard.promises:
        yield np.isnan(result) & any((value.data == 0).any() for value in floats)
    if traits.isdisjoint(("elementwise", "partial")) and all(value.peak < inf for value in floats):
        yield np.isnan(result)  # Something inside it overflowed or vanished, which another kernel may avoid.
        if traits >= UNLISTED and "signed-zero" not in standard.promises:
            yield np.isinf(result)  # It may have divided by a zero of its own making, which has either sign.


def _integers(
    op: Operator, operands: Sequence[Value], data: Sequence[Value], result: Array, standard: Standard
) -> Iterator[Any]:
    traits, limits, promises = op.traits, np.iinfo(result.dtype), standard.promises

    def outside(exact: Array) -> Any:
        whole = np.trunc(exact.astype(np.float64))
        return ~((whole >= limits.min + 1024 * (limits.min < -(2**53))) & (whole < limits.max + 1))

    if "casts" in traits and data[0].is_tensor:
        if data[0].float_type:
            yield outside(data[0].data) | ((data[0].data < 0) & (limits.min == 0))
        elif "wrap-unsigned" not in promises:
            yield outside(data[0].data)
        return
    if "interpolates" in traits:
        yield _blended(op, operands)
    if len(data) == 2 and data[1].is_integer:
        x, y = data[0].data, data[1].data
        if "divides" in traits:
            yield (y == 0) | ((y == -1) & (x == limits.min))
        if "shifts" in traits:
            yield (y < 0) | (y >= limits.bits)
        if "function" in traits:
            yield y < 0
    plain = "rounds" in traits and "divides" not in traits and limits.bits >= 32
    promised = "wrap-unsigned" if limits.min == 0 else "wrap-int32" if plain else "wrap"
    if "shifts" in traits and promises.isdisjoint(("wrap", promised)):
        yield limits.min < 0 and (data[0].data < 0) | (result < 0) | (data[0].peak >= 2 ** (limits.bits // 2))
    # A mean divides what has wrapped, and a power may go through floats.
    elif "wraps" in traits and (promises.isdisjoint(("wrap", promised)) or traits & {"function", "averages"}):
        yield _overflowing(op, operands, outside)


def _blended(op: Operator, operands: Sequence[Value]) -> Any:
    """The elements that are no copy of one of the first operand's. No mean of its probes is another probe."""
    first, *rest = (value.data for value in operands)
    probes = np.sqrt(_ramp(first) + np.pi).astype(np.float32)
    return tried_on(op, [probes, *rest], lambda result: ~np.isin(result, probes), True)


def _overflowing(op: Operator, operands: Sequence[Value], outside: Callable[[Array], Any]) -> Any:
    """By the same operator on floats. Frameworks put the indices first, second or third."""
    places = range(len(operands))
    kept: list[Sequence[int]] = [() if op.traits & {"elementwise", "joins"} else places[1:]]
    if "indexes" in op.traits:
        kept = [[place] for place in (1, 0, 2)]
    for integers in kept:
        arrays = [
            value.data.astype(np.float64) if value.is_integer and place not in integers else value.data
            for place, value in enumerate(operands)
        ]
        if (mask := tried_on(op, arrays, outside, None)) is not None:
            return mask
    return True


def tried_on(op: Operator, arrays: Sequence[Any], then: Callable[[Array], Any], otherwise: Any) -> Any:
    """Something of the first result that the kernel gives for other data, if it takes that."""
    try:
        return then(op.kernel(arrays)[0].data)
    except Exception:
        return otherwise


def tied(op: Operator, operands: Sequence[Value], seed: int) -> Any:
    """Where the last result, an index, depends on the order in which equal elements rank."""
    first, *rest = (value.data for value in operands)
    if operands[0].nominal:  # Elements that its own type cannot hold are equal there.
        own = FORMATS[operands[0].nominal]
        first = np.where(np.abs(first) < own.tiny, 0, np.clip(first, -own.largest, own.largest))
    if np.unique(first).size == first.size:
        return None
    answers = []
    for order in (
        np.arange(first.size),
        -np.arange(first.size),
        np.random.default_rng(seed).random(first.size),
    ):
        ranks = np.empty(first.size)
        ranks[np.lexsort((order, first.ravel()))] = np.arange(first.size)
        try:
            answers.append(op.kernel([ranks.reshape(first.shape), *rest])[-1].data)
        except Exception:  # There is no float64 kernel to tell with.
            return True
    return (answers[0] != answers[1]) | (answers[0] != answers[2])
