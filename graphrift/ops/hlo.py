"""XLA's own primitives, which are wider than any other framework's: JAX writes them directly.

Indices out of bounds are defined here, and so are padding between elements and windows over any axis.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graphrift.ir.types import FLOATS, INTS, NUMBERS, NUMPY, Array, TensorType, require, size_of
from graphrift.ops.elementwise import unary
from graphrift.ops.gathers import index_dtype, index_shape, indexes, require_indices
from graphrift.ops.layout import moves
from graphrift.ops.proposer import Proposal, Proposer, Value, number, proposal, sometimes, unless_default
from graphrift.ops.record import Alias, define
from graphrift.ops.rules import axis_in, ranks_from, same_dtype, same_shape, with_dim

Ints = Sequence[int]


def _bits(count: Callable[[int, int], int]) -> Callable[..., Array]:
    def reference(x: Array, dtype: str) -> Array:
        width = 8 * NUMPY[dtype].itemsize
        return np.array([count(int(v) % 2**width, width) for v in x.flat], np.int64).reshape(x.shape)

    return reference


unary("cube_root", np.cbrt, FLOATS)
unary("population_count", _bits(lambda v, width: v.bit_count()), INTS, family="bitwise", typed=True)
unary("leading_zeros", _bits(lambda v, width: width - v.bit_length()), INTS, family="bitwise", typed=True)


# Blocks at a place that is a value


def _check_block(x: TensorType, starts: TensorType, sizes: Ints) -> None:
    require_indices(starts)
    require(starts.shape == (x.rank,) == (len(sizes),), "each axis needs a start and a size")
    require(all(0 < size <= full for size, full in zip(sizes, x.sizes)), "the block does not fit")


def _block(x: Array, starts: Array, sizes: Ints) -> tuple[slice, ...]:
    """A negative start counts from the end. Then the block is pushed back inside."""
    firsts = np.clip(np.where(starts < 0, starts + x.shape, starts), 0, np.subtract(x.shape, sizes))
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes))


def _propose_block(g: Proposer, x: Value) -> tuple[Value, list[int]]:
    sizes = [g.draw.integer(1, max(1, full)) if g.draw.chance(0.6) else full for full in x.type.sizes]
    beyond = g.draw.chance(0.4)
    starts = [
        g.draw.integer(-full - 1, full + 1) if beyond else g.draw.integer(0, max(0, full - size))
        for size, full in zip(sizes, x.type.sizes)
    ]
    return g.holding(starts, index_dtype(g)), sizes


def _infer_dynamic_slice(x: TensorType, starts: TensorType, sizes: Ints) -> TensorType:
    _check_block(x, starts, sizes)
    return x.shaped(sizes)


def _propose_dynamic_slice(g: Proposer, x: Value) -> Proposal:
    starts, sizes = _propose_block(g, x)
    return proposal(x, starts, sizes=sizes)


def _infer_dynamic_update(x: TensorType, starts: TensorType, part: TensorType) -> TensorType:
    same_dtype(x, part)
    _check_block(x, starts, part.sizes)
    return x


def _dynamic_update(x: Array, starts: Array, part: Array) -> Array:
    result = np.array(x)
    result[_block(x, starts, part.shape)] = part
    return result


def _propose_dynamic_update(g: Proposer, x: Value) -> Proposal:
    starts, sizes = _propose_block(g, x)
    return proposal(x, starts, g.operand(x.dtype, sizes))


indexes(
    "dynamic_slice",
    infer=_infer_dynamic_slice,
    reference=lambda x, starts, sizes: x[_block(x, starts, sizes)],
    propose=_propose_dynamic_slice,
)
indexes(
    "dynamic_update_slice",
    infer=_infer_dynamic_update,
    reference=_dynamic_update,
    propose=_propose_dynamic_update,
)


# Indices that may lie outside


def _wrapped(indices: Array, size: int) -> tuple[Array, Array]:
    """The places that are nearest, and which indices name a place. A negative one counts from the end."""
    places = np.where(indices < 0, indices.astype(np.int64) + size, indices)
    return places.clip(0, size - 1), (places >= 0) & (places < size)


def _stray_indices(g: Proposer, x: Value, axis: int, shape: Ints) -> Value:
    return g.indices(shape, x.least(axis) + 2, index_dtype(g), negative=g.draw.chance(0.5))


def _infer_gather_or_fill(x: TensorType, indices: TensorType, axis: int, clip: int) -> TensorType:
    require_indices(indices)
    axis = axis_in(axis, x.rank)
    require(size_of(x.shape[axis]) and clip in (0, 1), "the axis is empty, or a flag is not 0 or 1")
    return x.shaped((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _gather_or_fill(x: Array, indices: Array, axis: int, clip: int) -> Array:
    """An index outside gives 0 or, with `clip`, the nearest element."""
    places, inside = _wrapped(indices, x.shape[axis])
    longer = np.concatenate([x, np.zeros_like(x.take([0], axis))], axis)
    return np.take(longer, places if clip else np.where(inside, places, -1), axis)


def _propose_gather_or_fill(g: Proposer, x: Value) -> Proposal:
    axis = g.axis(x.rank)
    indices = _stray_indices(g, x, axis, index_shape(g))
    return proposal(x, indices, axis=unless_default(g, axis, 0), clip=sometimes(g, 1))


def _infer_add_or_drop(x: TensorType, indices: TensorType, updates: TensorType, axis: int) -> TensorType:
    require_indices(indices)
    require(indices.rank == 1 and x.size, "the indices are a vector, into a tensor with elements")
    same_dtype(x, updates)
    same_shape(updates.sizes, with_dim(x.shape, axis, indices.shape[0]))
    return x


def _add_or_drop(x: Array, indices: Array, updates: Array, axis: int) -> Array:
    places, inside = _wrapped(indices, x.shape[axis])
    result = np.array(x)
    np.add.at(np.moveaxis(result, axis, 0), places[inside], np.moveaxis(updates, axis, 0)[inside])
    return result


def _propose_add_or_drop(g: Proposer, x: Value) -> Proposal:
    axis, count = g.axis(x.rank), g.size()
    updates = g.operand(x.dtype, with_dim(x.shape, axis, count))
    return proposal(x, _stray_indices(g, x, axis, [count]), updates, axis=unless_default(g, axis, 0))


indexes(
    "gather_or_fill",
    infer=_infer_gather_or_fill,
    reference=_gather_or_fill,
    propose=_propose_gather_or_fill,
    defaults={"axis": 0, "clip": 0},
)
indexes(
    "index_add_or_drop",
    dtypes=NUMBERS,
    infer=_infer_add_or_drop,
    reference=_add_or_drop,
    propose=_propose_add_or_drop,
    defaults={"axis": 0},
    special_values=False,
)


# Padding between elements, and windows over it


def _spread_sizes(sizes: Ints, pads: Ints, gaps: Ints) -> list[int]:
    """`pads` has all the beginnings first, and a negative one crops."""
    require(
        len(pads) == 2 * len(gaps) == 2 * len(sizes) and min(*gaps, 0) == 0, "each axis needs its amounts"
    )
    spread = [size + (size - 1) * gap for size, gap in zip(sizes, gaps)]
    ends = list(zip(pads, pads[len(sizes) :]))
    require(all(size + min(a, 0) + min(b, 0) > 0 for size, (a, b) in zip(spread, ends)), "nothing is left")
    return [size + a + b for size, (a, b) in zip(spread, ends)]


def _spread(x: Array, value: Any, pads: Ints, gaps: Ints) -> Array:
    result = np.full(_spread_sizes(x.shape, pads, gaps), value, x.dtype)
    places = [before + np.arange(size) * (gap + 1) for size, before, gap in zip(x.shape, pads, gaps)]
    kept = [(line >= 0) & (line < size) for line, size in zip(places, result.shape)]
    result[np.ix_(*(line[inside] for line, inside in zip(places, kept)))] = x[np.ix_(*kept)]
    return result


def _amounts(g: Proposer, count: int, usual: int, others: Ints) -> list[int]:
    return [g.draw.choice(others) if g.draw.chance(0.35) else usual for _ in range(count)]


def _infer_pad_between(x: TensorType, value: TensorType, pads: Ints, gaps: Ints) -> TensorType:
    require(value == x.shaped(()), "the value is a scalar")
    return x.shaped(_spread_sizes(x.sizes, pads, gaps))


def _propose_pad_between(g: Proposer, x: Value) -> Proposal:
    pads, gaps = _amounts(g, 2 * x.rank, 0, (1, 2, -1, -2)), _amounts(g, x.rank, 0, (1, 2))
    return proposal(x, g.holding(number(g, x.dtype), x.dtype), pads=pads, gaps=gaps)


moves(
    "pad_between",
    infer=_infer_pad_between,
    reference=_spread,
    propose=_propose_pad_between,
    ranks=ranks_from(1),
    alias=Alias.NEVER,
)


def _geometry(rank: int, kernel: Ints, strides: Any, dilations: Any, pads: Any, gaps: Any) -> list[Ints]:
    """The span of the kernel, and the other attributes with their defaults."""
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    fits = len(kernel) == len(strides) == len(dilations) == rank
    require(fits and min(*kernel, *strides, *dilations) > 0, "each axis needs a window")
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations)]
    return [spans, strides, dilations, pads or [0] * 2 * rank, gaps or [0] * rank]


def _infer_windows(x: TensorType, **attrs: Any) -> TensorType:
    spans, strides, _, pads, gaps = _geometry(x.rank, **attrs)
    rooms = np.subtract(_spread_sizes(x.sizes, pads, gaps), spans)
    require(rooms.min() >= 0, "the kernel is larger than the input")
    return x.shaped((rooms // strides + 1).tolist())


def _windows(x: Array, identity: Any, **attrs: Any) -> Array:
    """Each window's elements, along a last axis."""
    spans, strides, dilations, pads, gaps = _geometry(x.ndim, **attrs)
    every = sliding_window_view(_spread(x, identity, pads, gaps), tuple(spans))
    taken: Array = every[tuple(slice(None, None, step) for step in (*strides, *dilations))]
    return taken.reshape(*taken.shape[: x.ndim], -1)


def _window_max(x: Array, dtype: str, **attrs: Any) -> Any:
    return _windows(x, -np.inf if x.dtype.kind == "f" else np.iinfo(dtype).min, **attrs).max(-1)


def _propose_windows(g: Proposer, x: Value) -> Proposal:
    kernel = [g.draw.choice((1, 1, 2, 3, size)) for size in x.type.sizes]
    # A whole axis behind nearly as much padding is how JAX writes a running sum.
    befores = [g.draw.choice((0, 0, size - 1, size // 2)) for size in kernel]
    return proposal(
        x,
        kernel=kernel,
        pads=[*befores, *_amounts(g, x.rank, 0, (1, 1, 2, -1))] if g.draw.chance(0.7) else None,
        strides=sometimes(g, _amounts(g, x.rank, 1, (2, 3))),
        dilations=sometimes(g, _amounts(g, x.rank, 1, (2,)), 0.25),
        gaps=sometimes(g, _amounts(g, x.rank, 0, (1, 2)), 0.25),
    )


_windowed = partial(
    define,
    dtypes=NUMBERS,
    family="reduce",
    infer=_infer_windows,
    propose=_propose_windows,
    defaults=dict.fromkeys(("strides", "dilations", "pads", "gaps")),
    ranks=(1, 2, 3, 4),
)
_windowed("window_sum", reference=lambda x, **attrs: _windows(x, 0, **attrs).sum(-1))
_windowed("window_max", reference=_window_max, typed=True)


def _infer_running(x: TensorType, axis: int, reverse: int) -> TensorType:
    axis_in(axis, x.rank)
    require(reverse in (0, 1), "a flag is 0 or 1")
    return x


def _running(ufunc: np.ufunc, x: Array, axis: int, reverse: int) -> Array:
    flip = partial(np.flip, axis=axis if reverse else ())
    return np.asarray(flip(ufunc.accumulate(flip(x), axis)))


for _name, _ufunc in (("running_max", np.maximum), ("running_min", np.minimum)):
    define(
        _name,
        NUMBERS,
        family="reduce",
        infer=_infer_running,
        reference=partial(_running, _ufunc),
        propose=lambda g, x: proposal(x, axis=g.axis(x.rank), reverse=sometimes(g, 1, 0.3)),
        defaults={"axis": 0, "reverse": 0},
        ranks=(1, 2, 3, 4),
    )
