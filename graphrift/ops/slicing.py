"""Operators that take a part of a tensor, or move its elements along an axis."""

from collections.abc import Sequence

import numpy as np

from graphrift.ir.types import Array, Dim, TensorType, require, size_of
from graphrift.ops.layout import moves
from graphrift.ops.phrases import onnx_size
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal, some_axes, sometimes, unless_default
from graphrift.ops.record import Alias
from graphrift.ops.rules import (
    axes_in,
    axis_in,
    ranks_from,
    without_dim,
)
from graphrift.ops.site import Site
from graphrift.ops.subscripts import only, subscript

LAST, FIRST = 2**63 - 1, -(2**63)
_FAR = 2**31 - 1
Ints = Sequence[int]
BY_HALVES = 2
"""The ONNX spelling of `slice` that computes its bound."""


def clamped(index: int) -> int:
    """No framework takes an index beyond int64, and the nearest one within means the same."""
    return max(FIRST, min(index, LAST))


def _slices(rank: int, starts: Ints, ends: Ints, axes: Ints | None, steps: Ints | None) -> dict[int, slice]:
    """Python's slice for each axis. A bound that lies beyond any size is left open."""
    axes = range(len(starts)) if axes is None else axes
    steps = [1] * len(starts) if steps is None else steps
    require(0 < len(starts) == len(ends) == len(axes) == len(steps), "the bounds do not match")
    require(all(0 < abs(step) < _FAR for step in steps), "a step is zero or huge")
    require(all(FIRST <= bound <= LAST for bound in (*starts, *ends)), "a bound is no int64")
    slices = {}
    for axis, start, end, step in zip(axes_in(axes, rank), starts, ends, steps):
        start, end = (max(-_FAR, min(bound, _FAR)) for bound in (start, end))
        near, far = ((0, -_FAR), _FAR) if step > 0 else ((-1, _FAR), -_FAR)
        slices[axis] = slice(None if start in near else start, None if end == far else end, step)
    return slices


def _length(dim: Dim, part: slice) -> Dim:
    if isinstance(dim, int):
        return len(range(dim)[part])
    return dim if part.start is None and part.stop is None and abs(part.step) == 1 else None


def _infer_slice(
    x: TensorType, starts: Ints, ends: Ints, axes: Ints | None, steps: Ints | None
) -> TensorType:
    slices = _slices(x.rank, starts, ends, axes, steps)
    return x.shaped(
        [_length(dim, slices[axis]) if axis in slices else dim for axis, dim in enumerate(x.shape)]
    )


def _slice(x: Array, **bounds: Ints) -> Array:
    slices = _slices(x.ndim, **bounds)
    return x[tuple(slices.get(axis, slice(None)) for axis in range(x.ndim))]


def _slice_is_defined(x: Array, **bounds: Ints) -> bool:
    """Going backwards from before the first element, ONNX takes that element and Python does not."""
    parts = _slices(x.ndim, **bounds).items()
    return all(
        part.step > 0 or (-1 if part.start is None else part.start) >= -x.shape[axis] for axis, part in parts
    )


def _bounds(g: Proposer, size: int) -> tuple[int, int, int]:
    step = g.draw.weighted((1, 2, -1, 3, -2), (60, 14, 14, 6, 6))
    if size == 0 or g.draw.chance(0.12):
        return g.draw.integer(-size - 2, size + 2), g.draw.integer(-size - 2, size + 2), step
    low = g.draw.integer(0, size - 1) if g.draw.chance(0.6) else 0
    high = g.draw.integer(low + 1, size) if g.draw.chance(0.6) else size
    start, end = (low, high) if step > 0 else (high - 1, low - 1)
    if end == -1:
        end = g.draw.choice((FIRST, -size - 1, -_FAR - 1))
    elif end == size:
        end = g.draw.choice((LAST, size, _FAR, size + 3))
    elif g.draw.chance(0.3):
        end -= size
    if start == (0 if step > 0 else size - 1) and g.draw.chance(0.15):
        return g.draw.choice((-size - 2, FIRST) if step > 0 else (size + 2, LAST)), end, step
    return start - size * g.draw.chance(0.3), end, step


def _propose_slice(g: Proposer, x: Value) -> Proposal:
    axes = some_axes(g, x.rank)
    starts, ends, steps = map(list, zip(*(_bounds(g, x.least(axis)) for axis in axes)))
    count = len(axes)
    return proposal(
        x,
        starts=starts,
        ends=ends,
        axes=unless_default(g, axes, list(range(count))),
        steps=unless_default(g, steps, [1] * count),
    )


def slices_of(n: Site) -> dict[int, slice]:
    return _slices(n.types[0].rank, n.starts, n.ends, n.axes, n.steps)


def python_slice(n: Site) -> str:
    def text(part: slice) -> str:
        bounds = (part.start, part.stop) if part.step == 1 else (part.start, part.stop, part.step)
        return ":".join("" if bound is None else str(bound) for bound in bounds)

    return n.x + subscript(n.types[0].rank, {axis: text(part) for axis, part in slices_of(n).items()})


def _windows(n: Site) -> dict[int, range]:
    require(all(part.step == 1 for part in slices_of(n).values()), "a window has no step")
    return {axis: range(size_of(n.types[0].shape[axis]))[part] for axis, part in slices_of(n).items()}


def _torch_narrow(n: Site) -> str:
    return n.x + "".join(
        f".narrow({axis}, {window.start}, {len(window)})" for axis, window in _windows(n).items()
    )


def _tf_slice(n: Site) -> str:
    windows, axes = _windows(n), range(n.types[0].rank)
    begin = [windows[axis].start if axis in windows else 0 for axis in axes]
    return f"tf.slice({n.x}, {begin}, {[len(windows[axis]) if axis in windows else -1 for axis in axes]})"


def _onnx_axes(n: Site) -> Ints:
    axes: Ints = n.axes if n.opset >= 11 else axes_in(n.axes, n.out[0].rank)
    return axes


def _onnx_slice(n: Site, dtype: str) -> str:
    lists = (n.starts, n.ends, n.axes and _onnx_axes(n), n.steps)
    require(dtype == "int64" or all(-_FAR - 1 <= bound <= _FAR for bound in (*n.starts, *n.ends)), "no int32")
    return n.call("Slice", n.x, *("" if values is None else n.literal(values, dtype) for values in lists))


def _onnx_slice_by_halves(n: Site) -> str:
    (axis, *others), bounds = slices_of(n), (n.starts[0], n.ends[0])
    half = size_of(n.types[0].shape[axis]) // 2
    require(not others and half and half in bounds, "no bound is half of the size")
    start, end = (onnx_size(n, n.x, axis, 2) if bound == half else n.literal([bound]) for bound in bounds)
    return n.call("Slice", n.x, start, end, n.literal([axis]), n.literal(n.steps) if n.steps else "")


moves(
    "slice",
    infer=_infer_slice,
    reference=_slice,
    defined=_slice_is_defined,
    propose=_propose_slice,
    defaults={"axes": None, "steps": None},
    ranks=ranks_from(1),
    alias=Alias.VIEW,
    onnx=[lambda n: _onnx_slice(n, "int64"), lambda n: _onnx_slice(n, "int32"), _onnx_slice_by_halves],
    torch=[only(lambda n: min(n.steps or [1]) > 0, python_slice), _torch_narrow],
    tf=[python_slice, _tf_slice],
)


def infer_select(x: TensorType, axis: int, index: int) -> TensorType:
    dim = x.shape[axis_in(axis, x.rank)]
    require(not isinstance(dim, int) or -dim <= index < dim, "the index is out of range")
    return x.shaped(without_dim(x.shape, axis))


def select(x: Array, axis: int, index: int | slice) -> Array:
    # The ellipsis keeps a result of rank 0 a view.
    return x[(*[slice(None)] * (axis % x.ndim), index, ...)]


def propose_select(g: Proposer, x: Value) -> Proposal:
    axis = g.axis(x.rank)
    return proposal(
        x, axis=unless_default(g, axis, 0), index=g.draw.integer(-x.least(axis), x.least(axis) - 1)
    )


def python_select(n: Site) -> str:
    return n.x + subscript(n.types[0].rank, {n.axis: str(n.index)})


moves(
    "select",
    infer=infer_select,
    reference=select,
    propose=propose_select,
    defaults={"axis": 0},
    ranks=ranks_from(1),
    alias=Alias.VIEW,
    onnx=only(
        lambda n: n.opset >= 11 or n.index >= 0,
        lambda n: n.call("Gather", n.x, n.literal(n.index), axis=n.given.get("axis")),
    ),
    torch=[python_select, "{x}.select({axis}, {index})"],
    tf=python_select,
)


def _infer_flip(x: TensorType, axes: Ints) -> TensorType:
    require(axes_in(axes, x.rank), "no axis is given")
    return x


def _onnx_flip(n: Site) -> str:
    require(0 not in n.out[0].shape, "an empty axis has no last element to start from")
    count = len(n.axes)
    return n.call("Slice", n.x, *map(n.literal, ([-1] * count, [FIRST] * count, _onnx_axes(n), [-1] * count)))


moves(
    "flip",
    infer=_infer_flip,
    reference=lambda x, axes: np.flip(x, tuple(axes)),
    propose=lambda g, x: proposal(x, axes=some_axes(g, x.rank)),
    ranks=ranks_from(1),
    alias=Alias.NEVER,
    onnx=_onnx_flip,
    torch="torch.flip({x}, {axes})",
    tf="tf.reverse({x}, {axes})",
)


def _infer_roll(x: TensorType, shifts: Ints, axes: Ints) -> TensorType:
    require(
        len(shifts) == len(axes) and all(abs(shift) < _FAR for shift in shifts), "each axis needs a shift"
    )
    return _infer_flip(x, axes)


def _propose_roll(g: Proposer, x: Value) -> Proposal:
    axes = some_axes(g, x.rank)
    return proposal(
        x, shifts=[g.draw.integer(-x.least(axis) - 1, x.least(axis) + 1) for axis in axes], axes=axes
    )


def _onnx_roll(n: Site) -> str:
    size = size_of(n.out[0].shape[n.axes[0]])
    require(len(n.axes) == 1 and size, "one axis is cut and joined")
    cut = -n.shifts[0] % size
    halves = (
        n.let(n.call("Slice", n.x, *map(n.literal, ([start], [end], _onnx_axes(n)))))
        for start, end in ((cut, LAST), (0, cut))
    )
    return n.call("Concat", *halves, axis=n.axes[0])


moves(
    "roll",
    infer=_infer_roll,
    reference=lambda x, shifts, axes: np.roll(x, shifts, axes),
    propose=_propose_roll,
    ranks=ranks_from(1),
    alias=Alias.NEVER,
    onnx=_onnx_roll,
    torch="torch.roll({x}, {shifts}, {axes})",
    tf="tf.roll({x}, {shifts}, {axes})",
)


def _infer_diagonal(x: TensorType, offset: int, axis1: int, axis2: int) -> TensorType:
    axes = axes_in((axis1, axis2), x.rank)
    rows, columns = (size_of(x.shape[axis]) for axis in axes)
    length = max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
    return x.shaped([*(dim for axis, dim in enumerate(x.shape) if axis not in axes), length])


def _diagonal(x: Array, offset: int, axis1: int, axis2: int) -> Array:
    view = x.diagonal(offset, axis1, axis2)
    view.flags.writeable = x.flags.writeable
    return view


def _propose_diagonal(g: Proposer, x: Value) -> Proposal:
    axis1, axis2 = g.draw.sample(range(x.rank), 2) if g.draw.chance(0.5) else (None, None)
    return proposal(x, offset=sometimes(g, g.draw.integer(-2, 2)), axis1=axis1, axis2=axis2)


def _of_matrices(n: Site) -> bool:
    rank = n.types[0].rank
    return axes_in((n.axis1, n.axis2), rank) == [rank - 2, rank - 1] and n.out[0].shape[-1] != 0


moves(
    "diagonal",
    infer=_infer_diagonal,
    reference=_diagonal,
    propose=_propose_diagonal,
    defaults={"offset": 0, "axis1": -2, "axis2": -1},
    ranks=ranks_from(2),
    alias=Alias.VIEW,
    torch="torch.diagonal({x}, {offset}, {axis1}, {axis2})",
    tf=only(
        _of_matrices,
        lambda n: f"tf.linalg.diag_part({n.x}, k={n.offset}, padding_value={n.literal(0, n.out[0].dtype)})",
    ),
)
