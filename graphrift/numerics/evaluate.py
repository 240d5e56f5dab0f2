"""One node's results with their open elements, exactly or under noise."""

from collections.abc import MutableMapping, Sequence
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from graphrift.numerics import masks, regrouping
from graphrift.numerics.noise import ULPS, Noise
from graphrift.numerics.standard import LENIENT, STRICT, Standard
from graphrift.numerics.traits import ACCUMULATING, ERRORLESS, Traits
from graphrift.numerics.values import FORMATS, UNKNOWN, Array, Format, Operator, Value, fits, format_of

WEIGHT_ELEMENTS = 4096
"""An exact operand larger than this is left alone if noise on another one does the same for the sum."""

_APPROXIMATING = frozenset(("function", "approximates", "normalizes"))
_NEGLIGIBLE = 1e-6
_LEVELS = 256
_SMALLEST_NORMAL_HALF = 2.0**-14
_MARGIN = 1.001
"""Attention masks are the largest float, and adding a score to one is no overflow."""


@np.errstate(all="ignore")
def apply(
    op: Operator, operands: Sequence[Value], standard: Standard = STRICT, noise: Noise | None = None
) -> Sequence[Value] | None:
    """None if not even the results' shapes are determined. What the kernel raises is passed on."""
    traits = op.traits
    if UNKNOWN in operands:
        return None
    if standard.precision:
        operands = [_coarsened(value, standard) for value in operands]
    doubts = masks.doubts(traits, operands, standard)
    if masks.steers(traits, operands, doubts):
        return None
    data = [operands[index] for index in masks.read(traits, operands)]
    results = op.kernel(_shaken(op, operands, standard, noise) if noise else [v.data for v in operands])
    inherited = masks.inherited(op, operands, doubts, len(results))
    settled = all(value.exact for value in data)
    values = []
    for index, result in enumerate(results):
        rounds = _rounds(traits, data, result, standard)
        exact = settled and not rounds
        if not result.is_tensor:
            unknown = result.data is not None and np.any(inherited[index])
            values.append(UNKNOWN if unknown else replace(result, exact=exact))
            continue
        open_ = [
            inherited[index],
            *op.open[index : index + 1],
            *masks.arising(op, operands, result, standard),
        ]
        if "ties" in traits and index == len(results) - 1 and result.is_integer:
            open_.append(masks.tied(op, operands, noise.sample if noise else 0))
        if noise and "calibrates" in traits and index == 0:
            # The zero point is rounded by itself, so even the ends of the range move when it is near a tie.
            open_.append(op.kernel(_shaken(op, operands, standard, noise))[-1].data != results[-1].data)
        array, high = result.data, None
        if noise and result.float_type:
            format_ = format_of(result.float_type, standard.precision)
            high = regrouping.bound(op, operands, result, format_)
            regrouped = rounds and bool(traits & ACCUMULATING or not settled)
            if regrouped and high is not None:
                open_.append(high / (1 if "averages" in traits else _MARGIN) > format_.largest)
                open_.append(_absorbed(traits, operands, result, high, format_))
            if rounds:
                array = _rounded(op, operands, index, result, high, standard, noise)
            if (regrouped or not _keeps_sign_of_zero(traits, standard)) and not array.all():
                array = np.where(array == 0, noise.zero, array).astype(array.dtype)
            elif {"sum", "elementwise"} <= traits and data[0].is_tensor and not array.all():
                # Terms that cancel give +0 in this order, and -0 if a later factor is applied to each.
                array = np.where((array == 0) & (data[0].data != 0), noise.zero, array).astype(array.dtype)
        mask = masks.union(open_, array.shape)
        cancelled = bool(result.float_type) and "sum" in traits and exact and not array.all()
        values.append(Value(array, mask, exact, result.nominal, high, result.source, cancelled))
    return values


def _absorbed(traits: Traits, operands: Sequence[Value], result: Value, high: Any, format_: Format) -> Any:
    """What is left of large terms that cancel: in another order it may be anything, zero included."""
    each_known = all(value.high is None or np.shape(value.high) == result.data.shape for value in operands)
    if not ({"sum", "elementwise"} <= traits and each_known):
        return None
    return (high > format_.ordinary) & (np.abs(result.data) < high * (ULPS * format_.eps))


def _keeps_sign_of_zero(traits: Traits, standard: Standard) -> bool:
    promised = "signed-zero" in standard.promises or "specified" in traits & standard.promises
    return "moves" in traits or (
        promised and traits.isdisjoint(("orders", "ranks", "approximates", "quotient"))
    )


def as_meant(constant: Value, noise: Noise) -> Value:
    """A wide scalar with just float16's digits, such as 1.4140625, was rounded from another number. Fusions
    deliberately take it for that one."""
    x, half = constant.data, FORMATS["float16"]
    if x.size != 1 or constant.float_type not in ("float32", "float64") or not np.isfinite(x).all():
        return constant
    is_round = not (np.frexp(x)[0] * 128 % 1).any() or not (x * 4 % 1).any()
    if is_round or not fits(x, half):
        return constant
    return replace(constant, data=noise.scaled(0.5 / ULPS).relative(x, half), exact=False)


def can_jump(traits: Traits, operands: Sequence[Value], results: Sequence[Value]) -> bool:
    """Whether a rounding error can make a difference of any size here."""
    jumps = "jumps" in traits or ("casts" in traits and not results[0].float_type)
    return jumps and any(v.float_type and not (v.exact and traits & ERRORLESS) for v in operands)


def _coarsened(value: Value, standard: Standard) -> Value:
    if (
        not value.float_type
        or (format_ := format_of(value.float_type, standard.precision)) is FORMATS[value.float_type]
    ):
        return value
    beyond = np.isfinite(value.data) & (np.abs(value.data) > format_.largest)
    open_ = masks.union([value.open, beyond], value.data.shape)
    return replace(value, open=open_, exact=value.exact and fits(value.data, format_))


def _rounds(traits: Traits, data: Sequence[Value], result: Value, standard: Standard) -> bool:
    """Whether the node adds an error of its own to this result."""
    if "casts" in traits:
        source = data[0] if data and data[0].is_tensor and result.float_type else None
        return source is not None and not fits(source.data, format_of(result.float_type, standard.precision))
    if not traits.isdisjoint(ERRORLESS):
        return False
    if not result.float_type:
        return any(value.float_type for value in data)
    if traits >= {"accumulates", "sized"}:
        return bool((result.data % 1).any()) or not fits(
            result.data, format_of(result.float_type, standard.precision)
        )
    return not (_on_masks(traits, data) and result.is_mask)


def _on_masks(traits: Traits, operands: Sequence[Value]) -> bool:
    return "rounds" in traits and "partial" not in traits and all(value.is_mask for value in operands)


def _shaken(op: Operator, operands: Sequence[Value], standard: Standard, noise: Noise) -> list[Any]:
    """Each use gets an error of its own: a value may be fused into one user and rounded for another."""
    traits, arrays = op.traits, [value.data for value in operands]
    if "moves" in traits:
        return arrays
    floats = [index for index in masks.read(traits, operands) if operands[index].float_type]
    chosen = {index for index in floats if not operands[index].exact}
    if "scaled" in traits:
        chosen = set(floats[:1])
    elif "sized" in traits or _on_masks(traits, operands):
        pass
    elif traits & ACCUMULATING or "sum" in traits:
        # A sum's error follows its terms and not its result.
        weights = [i for i in floats if operands[i].exact and arrays[i].size > WEIGHT_ELEMENTS]
        if floats and set(floats[:2]) <= set(weights):
            weights.remove(min(floats[:2], key=lambda index: arrays[index].size))
        chosen.update(set(floats).difference(weights))
    elif traits & _APPROXIMATING or ("quotient" in traits and "quotient" not in standard.promises):
        # An approximation rescales its argument. An exponent or other parameter is taken as it is.
        chosen.update(floats[:1])
    for index in floats:
        x, format_ = arrays[index], format_of(operands[index].float_type, standard.precision)
        if index in chosen:
            x = noise.relative(x, format_, op.terms)
        if index == 0 and (unit := _range_error(traits, operands)):
            x = noise.absolute(x, unit)
        if index == 1 and "locates" in traits:
            x = noise.absolute(x, format_.eps)
        if noise.flushes and (index in chosen or x.size <= WEIGHT_ELEMENTS):
            x = _flushed(x, format_, standard)
        if noise.flushes and index == 0 and "squares" in traits:
            x = np.where(np.abs(x) < _NEGLIGIBLE, x * 0, x)
        arrays[index] = x
    return arrays


def _is_half(format_: Format) -> bool:
    return format_.digits == FORMATS["float16"].digits


def _flushes_halves(format_: Format, standard: Standard) -> bool:
    """The subnormals of float16 are sizeable numbers, which whoever promises tiny results keeps."""
    return _is_half(format_) and "tiny" not in standard.promises


def _flushed(x: Array, format_: Format, standard: Standard) -> Array:
    if _is_half(format_) and not _flushes_halves(format_, standard):
        return x
    least = _SMALLEST_NORMAL_HALF if _is_half(format_) else format_.tiny
    return np.where(np.abs(x) < least, x * 0, x).astype(x.dtype, copy=False)


def _range_error(traits: Traits, operands: Sequence[Value]) -> float:
    """Of a quantization that is computed from the ends of its range, as a FakeQuantize is."""
    if "quantizes" not in traits or len(operands) < 2 or not operands[1].float_type:
        return 0.0
    return FORMATS["float32"].eps * _LEVELS * _finite_peak(operands[1].data) / 2


def _rounded(
    op: Operator,
    operands: Sequence[Value],
    index: int,
    result: Value,
    high: Any,
    standard: Standard,
    noise: Noise,
) -> Array:
    traits, x = op.traits, _unflushed(op.traits, operands, _saturated(op.traits, operands, result))
    format_ = format_of(result.float_type, standard.precision)
    if traits & _APPROXIMATING:
        format_ = format_._replace(eps=max(format_.eps, FORMATS["float32"].eps))
    unit = _absolute_error(op, operands, index, x, format_, standard)
    if high is not None and "product" in traits:
        unit = unit + np.where(x == 0, 0, 2 * format_.tiny * np.minimum(high, format_.largest))
    if np.shape(unit) not in ((), x.shape):  # A bound of another result, as for a norm's statistics.
        unit = np.max(unit, initial=0)
    x = noise.absolute(x, unit) if np.any(unit) else x
    if noise.flushes and "remainder" in traits and "quotient" not in standard.promises:
        # Below its dividend's rounding error it may well be zero, which random errors never make it.
        x = np.where(np.abs(x) < np.abs(operands[0].data) * (ULPS * format_.eps), x * 0, x)
    is_worth_it = x.size <= WEIGHT_ELEMENTS or format_.digits <= FORMATS["float16"].digits
    if noise.flushes and traits & {"sum", *ACCUMULATING} and is_worth_it:
        x = _cancelled(op, operands, index, x)
    if noise.flushes and _is_half(format_):  # The tolerance covers wider types.
        # A function that sets the bits of its exponent, as XNNPACK's exp does, has no subnormal results.
        x = _flushed(x, format_, LENIENT if "function" in traits else standard)
    return noise.relative(x, format_, 1 if "normalizes" in traits else op.terms)


def _cancelled(op: Operator, operands: Sequence[Value], index: int, shaken: Array) -> Array:
    """A sum that noise moves by half its size may be exactly zero, which random errors never make it."""
    plain = op.kernel([value.data for value in operands])[index].data
    is_lost = np.isfinite(shaken) & (2 * np.abs(shaken - plain) > np.abs(plain))
    return np.where(is_lost, shaken * 0, shaken).astype(shaken.dtype)


def _absolute_error(
    op: Operator, operands: Sequence[Value], index: int, x: Array, format_: Format, standard: Standard
) -> Any:
    """What the result `x` may be off by, however small it is."""
    traits = op.traits
    unit: Any = 0.0
    if traits & _APPROXIMATING and ("function" not in traits or "tiny" not in standard.promises):
        unit = format_.eps
        if "gated" in traits and np.shape(operands[0].data) == x.shape:
            unit = unit * np.maximum(1, np.abs(operands[0].data.astype(np.float64)))
        if "ranks" in traits:
            unit = unit * max(1.0, _finite_peak(x))  # As in a Fourier transform, even where it gives 0.
        if "variance" in traits:
            unit = unit + _cancellation(op, operands, index, x, format_)
    if "quotient" in traits and operands[0].is_tensor:
        # As a - floor(a / b) * b, a remainder cancels. That counts only beyond the usual absolute tolerance.
        unit = unit + min(format_.eps * _finite_peak(operands[0].data), _NEGLIGIBLE)
    if op.error:
        unit = unit + op.error * (1 + np.abs(x)) / 4
    if {"sum", "elementwise"} <= traits and any(value.cancelled for value in operands):
        unit = unit + format_.eps  # In another order, the ones cancel last.
    if traits & ACCUMULATING and _flushes_halves(format_, standard):
        unit = unit + _SMALLEST_NORMAL_HALF  # Each term and each partial sum may be flushed.
    if {"accumulates", "sized"} <= traits:
        unit = unit + format_.eps * _finite_peak(x)  # Each element is a start plus steps, which cancel.
    if {"jumps", "divides"} <= traits:
        unit = np.where(x == 0, 0, unit)  # A quotient that is rounded down to zero may be a divisor next.
    return unit + _range_error(traits, operands)


def _finite_peak(x: Array) -> float:
    return float(np.abs(x[np.isfinite(x)]).max(initial=0))


def _cancellation(op: Operator, operands: Sequence[Value], index: int, shaken: Array, format_: Format) -> Any:
    """Where the mean is k deviations large, noise on the operand moves the result by k units, and the
    variance in one pass by k squared. Where that leaves nothing of the variance, the result is open."""
    plain = op.kernel([value.data for value in operands])[index].data.astype(np.float64)
    moved, peak = np.nan_to_num(np.abs(shaken - plain)), _finite_peak(plain)
    x = operands[0].data.astype(np.float64)
    size = np.clip(peak, format_.eps, 1 if plain.shape == x.shape else inf)  # A norm's bias is no deviation.
    error = moved * (moved / (format_.eps * max(1, op.terms / 16) * size))
    if peak and (error > 4 * peak).any():  # A NaN then reaches even the elements that a scale of 0 hides.
        return format_.largest
    if x.size > 1 and plain.shape == x.shape:  # Two elements are normalized to -1 and 1 under any noise.
        axis = -1 if x.shape[-1] == 2 else None
        width, offset = np.ptp(x, axis, keepdims=True), np.abs(x).min(axis, keepdims=True)
        error = np.fmax(error, np.where(width > 0, peak * format_.eps * (2 * offset / width) ** 2, 0))
    return np.where((peak > 0) & (error > 4 * peak), format_.largest, error)


def _saturated(traits: Traits, operands: Sequence[Value], result: Value) -> Array:
    """An overflow becomes the largest number. What a wider type would give lies between that and infinity."""
    x: Array = result.data
    if result.peak < inf or "partial" in traits:
        return x
    floats = [value.data for value in operands if value.float_type]
    if "elementwise" in traits:
        rightly = masks.union([~np.isfinite(y) | (y == 0) for y in floats], x.shape)
    else:
        rightly = masks.union([not np.isfinite(y).all() for y in floats], x.shape)
    overflowed = np.isinf(x) if rightly is None else np.isinf(x) & ~rightly
    return np.where(overflowed, np.nan_to_num(x), x)


def _unflushed(traits: Traits, operands: Sequence[Value], x: Array) -> Array:
    """An underflow becomes the smallest number, since a compiler may cancel it, as in log(exp(x))."""
    vanishes = traits & {"function", "product"} and traits.isdisjoint(("partial", "orders", "accumulates"))
    if not vanishes or "elementwise" not in traits or x.all():
        return x
    rightly = masks.union([~np.isfinite(v.data) | (v.data == 0) for v in operands if v.is_tensor], x.shape)
    underflowed = x == 0 if rightly is None else (x == 0) & ~rightly
    return np.where(underflowed, np.nextafter(x, np.copysign(1, x).astype(x.dtype)), x)


def after_write(scope: MutableMapping[Any, Value], target: Array, written: Value) -> None:
    """Passes on what is known of `written`, which `target` now holds, to the values that share its memory."""
    for name, value in list(scope.items()):
        if not value.is_tensor or not np.may_share_memory(value.data, target):
            continue
        open_ = value.open
        if open_ is not None or written.open is not None:
            kept, seen = target.copy(), []
            for marks in (0, 1, 0 if written.open is None else written.open):
                target[...] = marks
                seen.append(value.data != 0)
            target[...] = kept
            before = False if open_ is None else open_
            open_ = masks.union([np.where(seen[0] != seen[1], seen[2], before)], value.data.shape)
        highs = [np.max(each.high, initial=0) for each in (value, written) if each.high is not None]
        exact = value.exact and written.exact
        scope[name] = replace(value, open=open_, exact=exact, high=max(highs, default=None))
