"""Operators that give a tensor with some elements replaced or combined with others."""

from collections.abc import Sequence
from functools import partial
from math import inf, prod
from typing import Any

import numpy as np

from graphrift.ir.types import FLOATS, NUMBERS, Array, Shape, TensorType, require, size_of
from graphrift.ops import gathers
from graphrift.ops.gathers import (
    element_positions,
    in_range,
    index_dtype,
    index_rows,
    indexes,
    row_positions,
    torch_columns,
)
from graphrift.ops.phrases import invoke
from graphrift.ops.proposer import Proposal, Proposer, Value, number, proposal, sometimes, unless_default
from graphrift.ops.rules import (
    axis_in,
    require_may_stretch,
    require_surely_stretches,
    same_dtype,
    same_shape,
    with_dim,
)
from graphrift.ops.site import Site, Spelling
from graphrift.ops.slicing import LAST, clamped, infer_select, propose_select, select
from graphrift.ops.subscripts import listed, natural, only

combines = partial(indexes, special_values=False)

_COMBINE: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
_FIRST_OPSET = {"none": 9, "add": 16, "mul": 16, "max": 18, "min": 18}
_TORCH_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def scatter(x: Array, positions: tuple[Any, ...], updates: Array, reduction: str) -> Array:
    result = np.array(x)
    if reduction == "none":
        result[positions] = updates
    else:
        _COMBINE[reduction].at(result, positions, updates)
    return result


def _scatter_elements(
    x: Array, indices: Array, updates: Array, axis: int, reduction: str, include_self: int
) -> Array:
    positions, start = element_positions(indices, axis), np.array(x)
    if not include_self:
        # One of its own updates is neutral for an element's extreme.
        start[positions] = {"add": 0, "mean": 0, "mul": 1}.get(reduction, updates)
    if reduction != "mean":
        return scatter(start, positions, updates, reduction)
    counts = scatter(np.full(x.shape, include_self), positions, np.ones(indices.shape, int), "add")
    return np.asarray(scatter(start, positions, updates, "add") / np.maximum(counts, 1))


def order_is_harmless(x: Array, positions: tuple[Any, ...], updates: Array, reduction: str) -> bool:
    """No element is overwritten twice, and no partial product overflows, even in float16."""
    if reduction == "none":
        return bool((scatter(np.zeros(x.shape), positions, np.ones(updates.shape), "add") <= 1).all())
    if reduction != "mul":
        return True
    grown = scatter(np.maximum(np.abs(x), 1.0), positions, np.maximum(np.abs(updates), 1.0), "mul")
    return bool((grown <= (6e4 if x.dtype.kind == "f" else 2.0**62)).all())


def _check_updates(x: TensorType, updates: TensorType, wanted: TensorType, reduction: str) -> TensorType:
    same_dtype(x, updates)
    same_shape(wanted.shape, updates.shape)
    require(
        reduction == "none" or (reduction in _COMBINE and x.dtype != "bool"), "there is no such reduction"
    )
    return x


def _reduction(g: Proposer, x: Value) -> str:
    return "none" if x.dtype == "bool" else g.draw.weighted(list(_FIRST_OPSET), (40, 30, 10, 10, 10))


def _onnx(name: str) -> Spelling:
    def spell(n: Site) -> str:
        require(n.opset >= _FIRST_OPSET.get(n.reduction, inf), "this opset lacks the reduction")
        require(n.given.get("include_self", 1), "the element itself always counts")
        attrs = {
            "axis": n.given.get("axis"),
            "reduction": n.given.get("reduction") if n.opset >= 16 else None,
        }
        if name == "ScatterElements" and n.opset < 11:
            n.require_natural(1)
            return n.call("Scatter", *n.args, **attrs)
        return n.call(name, *n.args, **attrs)

    return spell


def infer_scatter_nd(x: TensorType, indices: TensorType, updates: TensorType, reduction: str) -> TensorType:
    wanted = gathers.infer_gather_nd(x, indices)
    if _stretched(updates.shape, wanted.shape):
        require_surely_stretches(updates.shape, wanted.shape)
        updates = updates.shaped(wanted.shape)
    return _check_updates(x, updates, wanted, reduction)


def _stretched(shape: Shape, wanted: Shape) -> bool:
    return len(shape) < len(wanted) or any(dim == 1 != full for dim, full in zip(shape, wanted))


def _whole(n: Site) -> bool:
    """Only torch broadcasts the updates."""
    return not _stretched(n.types[2].shape, gathers.infer_gather_nd(n.types[0], n.types[1]).shape)


def scatter_nd(x: Array, indices: Array, updates: Array, reduction: str) -> Array:
    return scatter(x, row_positions(indices), updates, reduction)


def scatter_nd_is_defined(x: Array, indices: Array, updates: Array, reduction: str) -> bool:
    wanted = indices.shape[:-1] + x.shape[indices.shape[-1] :]
    fits = np.broadcast_shapes(updates.shape, wanted) == wanted
    return (
        fits
        and gathers.rows_exist(x, indices)
        and order_is_harmless(x, row_positions(indices), updates, reduction)
    )


def rows_and_updates(g: Proposer, x: Value, reduction: str) -> tuple[Value, Value]:
    depth = g.draw.integer(1, x.rank)
    sizes, shape = [x.least(axis) for axis in range(depth)], gathers.index_shape(g)
    if reduction == "none" and prod(shape) > prod(sizes):
        shape = [prod(sizes)]
    if depth == 1 and g.draw.chance(0.2):
        shape = sizes
        indices = g.holding(np.arange(sizes[0])[:, None], "int64")
    else:
        indices = index_rows(
            g, sizes, shape, distinct=reduction == "none", repeated=reduction != "none" and g.draw.chance(0.6)
        )
    dims = [*shape, *x.shape[depth:]]
    if dims and g.draw.chance(0.1):
        dims = [1 if g.draw.chance(0.4) else dim for dim in dims[g.draw.integer(0, len(dims)) :]]
    return indices, g.operand(x.dtype, dims)


def _propose_scatter_nd(g: Proposer, x: Value) -> Proposal:
    reduction = _reduction(g, x)
    return proposal(x, *rows_and_updates(g, x, reduction), reduction=unless_default(g, reduction, "none"))


def torch_index_put(n: Site, method: str = "index_put") -> str:
    require(n.reduction in ("none", "add"), "index_put replaces or adds")
    return (
        f"{n.x}.{method}({torch_columns(n, 1)}, {n.z}{', accumulate=True' if n.reduction == 'add' else ''})"
    )


def _tf_scatter_nd(n: Site) -> str:
    require(
        n.reduction != "mul" and n.types[1].rank > 1, "TensorFlow takes a list of rows, and has no product"
    )
    return f"tf.tensor_scatter_nd_{'update' if n.reduction == 'none' else n.reduction}({n.x}, {n.y}, {n.z})"


combines(
    "scatter_nd",
    infer=infer_scatter_nd,
    reference=scatter_nd,
    defined=scatter_nd_is_defined,
    propose=_propose_scatter_nd,
    defaults={"reduction": "none"},
    onnx=only(_whole, _onnx("ScatterND")),
    torch=torch_index_put,
    tf=only(_whole, natural(1, _tf_scatter_nd)),
)


def _infer_scatter_nd_zeros(indices: TensorType, updates: TensorType, shape: Sequence[int]) -> TensorType:
    require(min(shape, default=0) > 0 and indices.rank > 1, "a list of rows goes into a tensor with elements")
    zeros = updates.shaped(shape)
    return _check_updates(zeros, updates, gathers.infer_gather_nd(zeros, indices), "add")


def _propose_scatter_nd_zeros(g: Proposer, x: Value) -> Proposal:
    lead = g.draw.integer(1, min(2, x.rank))
    sizes = [g.size() for _ in range(g.draw.integer(1, 2))]
    indices = index_rows(g, sizes, x.type.sizes[:lead], repeated=g.draw.chance(0.5))
    return proposal(indices, x, shape=[*sizes, *x.type.sizes[lead:]])


def _onnx_scatter_nd_zeros(n: Site) -> str:
    return n.call("ScatterND", n.literal(np.zeros(n.shape), n.out[0].dtype), n.x, n.y, reduction="add")


combines(
    "scatter_nd_zeros",
    dtypes=NUMBERS,
    infer=_infer_scatter_nd_zeros,
    reference=lambda indices, updates, shape: scatter_nd(
        np.zeros(shape, updates.dtype), indices, updates, "add"
    ),
    defined=lambda indices, updates, shape: scatter_nd_is_defined(np.zeros(shape), indices, updates, "add"),
    propose=_propose_scatter_nd_zeros,
    anchor=1,
    onnx=_onnx_scatter_nd_zeros,
    torch=lambda n: f"{n.y}.new_zeros({n.shape}).index_put({torch_columns(n, 0)}, {n.y}, accumulate=True)",
    tf=natural(0, "tf.scatter_nd({x}, {y}, {shape})"),
)


def _infer_scatter_elements(
    x: TensorType, indices: TensorType, updates: TensorType, axis: int, reduction: str, include_self: int
) -> TensorType:
    require(
        include_self == 1 or (include_self == 0 and reduction != "none"), "include_self is for reductions"
    )
    averaged = reduction == "mean" and x.dtype in FLOATS
    return _check_updates(
        x, updates, gathers.infer_elements(x, indices, axis), "add" if averaged else reduction
    )


def _scatter_elements_is_defined(
    x: Array, indices: Array, updates: Array, axis: int, reduction: str, **attrs: Any
) -> bool:
    fits = indices.shape == updates.shape and gathers.elements_exist(x, indices, axis)
    return fits and order_is_harmless(x, element_positions(indices, axis), updates, reduction)


def _propose_scatter_elements(g: Proposer, x: Value) -> Proposal:
    axis, sizes, reduction = g.axis(x.rank), gathers.element_sizes(g, x), _reduction(g, x)
    size = x.least(axis)
    reduction = "mean" if x.dtype in FLOATS and g.draw.chance(0.1) else reduction
    sizes[axis] = g.draw.integer(1, size) if reduction == "none" else g.size()
    if reduction == "none":
        # Each line along the axis takes the same distinct places, rotated by its own amount.
        grid = np.indices(sizes)
        places = np.array(g.draw.sample(range(size), sizes[axis]))[grid[axis]] + grid.sum(0) - grid[axis]
        indices = g.holding(places % size - size * g.draw.chance(0.2), index_dtype(g))
    else:
        indices = g.indices(sizes, size, index_dtype(g), negative=g.draw.chance(0.2))
    return proposal(
        x,
        indices,
        g.operand(x.dtype, sizes),
        axis=unless_default(g, axis, 0),
        reduction=unless_default(g, reduction, "none"),
        include_self=0 if reduction != "none" and g.draw.chance(0.25) else None,
    )


def _torch_scatter(n: Site) -> str:
    require(n.types[1].dtype == "int64", "torch wants int64 indices")
    if n.reduction == "none":
        return f"{n.x}.scatter({n.axis}, {n.y}, {n.z})"
    reduction, own = repr(_TORCH_REDUCTIONS[n.reduction]), None if n.include_self else False
    return invoke(f"{n.x}.scatter_reduce", n.axis, n.y, n.z, reduction, include_self=own)


combines(
    "scatter_elements",
    infer=_infer_scatter_elements,
    reference=_scatter_elements,
    defined=_scatter_elements_is_defined,
    propose=_propose_scatter_elements,
    defaults={"axis": 0, "reduction": "none", "include_self": 1},
    onnx=_onnx("ScatterElements"),
    torch=[
        natural(1, _torch_scatter),
        natural(
            1,
            only(
                lambda n: n.reduction == "add" and n.include_self and n.types[1].dtype == "int64",
                "{x}.scatter_add({axis}, {y}, {z})",
            ),
        ),
    ],
)


def _infer_index_add(x: TensorType, indices: TensorType, updates: TensorType, axis: int) -> TensorType:
    gathers.require_indices(indices)
    require(indices.rank == 1, "the indices are a vector")
    return _check_updates(x, updates, x.shaped(with_dim(x.shape, axis, indices.shape[0])), "add")


def _index_add(x: Array, indices: Array, updates: Array, axis: int) -> Array:
    return scatter(x, (*[slice(None)] * (axis % x.ndim), indices), updates, "add")


def _index_add_is_defined(x: Array, indices: Array, updates: Array, axis: int) -> bool:
    fits = updates.shape == with_dim(x.shape, axis, len(indices))
    return fits and x.size > 0 and in_range(indices, x.shape[axis], negative=False)


def _propose_index_add(g: Proposer, x: Value) -> Proposal:
    axis, count = g.axis(x.rank), g.size()
    indices = g.indices([count], x.least(axis), index_dtype(g))
    return proposal(
        x, indices, g.operand(x.dtype, with_dim(x.shape, axis, count)), axis=unless_default(g, axis, 0)
    )


combines(
    "index_add",
    dtypes=NUMBERS,
    infer=_infer_index_add,
    reference=_index_add,
    defined=_index_add_is_defined,
    propose=_propose_index_add,
    defaults={"axis": 0},
    torch="{x}.index_add({axis}, {y}, {z})",
    tf=only(lambda n: n.axis % n.out[0].rank == 0, "tf.tensor_scatter_nd_add({x}, {y}[:, None], {z})"),
)


def _infer_segment_sum(x: TensorType, ids: TensorType, segments: int) -> TensorType:
    require(segments > 0, "there are no segments")
    return _infer_index_add(x.shaped(with_dim(x.shape, 0, segments)), ids, x, 0)


def _propose_segment_sum(g: Proposer, x: Value) -> Proposal:
    segments = g.size()
    return proposal(x, g.indices([size_of(x.shape[0])], segments, index_dtype(g)), segments=segments)


def _torch_segment_sum(n: Site) -> str:
    shape = listed([n.segments, *(n.size_of(0, axis) for axis in range(1, n.out[0].rank))])
    return f"{n.x}.new_zeros({shape}).index_add(0, {n.y}, {n.x})"


combines(
    "segment_sum",
    dtypes=NUMBERS,
    infer=_infer_segment_sum,
    reference=lambda x, ids, segments: _index_add(np.zeros((segments, *x.shape[1:]), x.dtype), ids, x, 0),
    defined=lambda x, ids, segments: len(x) == len(ids) and in_range(ids, segments, negative=False),
    propose=_propose_segment_sum,
    torch=_torch_segment_sum,
    tf="tf.math.unsorted_segment_sum({x}, {y}, {segments})",
)


def _replaced(x: Array, part: Array, axis: int, index: int | slice) -> Array:
    result = np.array(x)
    view = select(result, axis, index)
    require(view.shape == part.shape, "the part does not fit")
    view[...] = part
    return result


def _infer_slice_scatter(
    x: TensorType, part: TensorType, axis: int, start: int | None, end: int | None, step: int
) -> TensorType:
    require(step > 0, "the step must be positive")
    length = len(range(size_of(x.shape[axis_in(axis, x.rank)]))[start:end:step])
    return _check_updates(x, part, x.shaped(with_dim(x.shape, axis, length)), "none")


def _propose_slice_scatter(g: Proposer, x: Value) -> Proposal:
    axis, step = g.axis(x.rank), g.draw.choice((1, 1, 2, 3))
    size = size_of(x.shape[axis])
    start, end = (
        sometimes(g, g.draw.integer(-size - 1, size - 1)),
        sometimes(g, g.draw.choice((-1, size + 2, LAST, size // 2 + 1))),
    )
    part = g.operand(x.dtype, with_dim(x.shape, axis, len(range(size)[start:end:step])))
    return proposal(
        x, part, axis=unless_default(g, axis, 0), start=start, end=end, step=unless_default(g, step, 1)
    )


def _torch_slice_scatter(n: Site) -> str:
    start, end = (bound and clamped(bound) for bound in (n.start, n.end))
    return f"torch.slice_scatter({n.x}, {n.y}, {n.axis}, {start}, {end}, {n.step})"


indexes(
    "slice_scatter",
    infer=_infer_slice_scatter,
    reference=lambda x, part, axis, start, end, step: _replaced(x, part, axis, slice(start, end, step)),
    propose=_propose_slice_scatter,
    defaults={"axis": 0, "start": None, "end": None, "step": 1},
    torch=_torch_slice_scatter,
)


def _infer_select_scatter(x: TensorType, part: TensorType, axis: int, index: int) -> TensorType:
    return _check_updates(x, part, infer_select(x, axis, index), "none")


def _propose_select_scatter(g: Proposer, x: Value) -> Proposal:
    attrs = propose_select(g, x).attrs
    return proposal(x, g.operand(x.dtype, infer_select(x.type, **{"axis": 0, **attrs}).shape), **attrs)


indexes(
    "select_scatter",
    infer=_infer_select_scatter,
    reference=_replaced,
    propose=_propose_select_scatter,
    defaults={"axis": 0},
    torch="torch.select_scatter({x}, {y}, {axis}, {index})",
)


def infer_masked_fill(x: TensorType, mask: TensorType, value: TensorType) -> TensorType:
    same_dtype(x, value)
    require(mask.dtype == "bool" and value.rank == 0, "a boolean mask and a scalar are needed")
    require_may_stretch(mask.shape, x.shape)
    return x


def masked_fill(x: Array, mask: Array, value: Array) -> Array:
    return np.where(np.broadcast_to(mask, x.shape), value, x)


def propose_masked_fill(g: Proposer, x: Value) -> Proposal:
    return proposal(x, g.partner(x, "bool"), g.holding(number(g, x.dtype), x.dtype))


indexes(
    "masked_fill",
    infer=infer_masked_fill,
    reference=masked_fill,
    propose=propose_masked_fill,
    ranks=None,
    broadcasts=True,
    onnx=lambda n: n.call("Where", n.y, n.z, n.x),
    torch=["{x}.masked_fill({y}, {zs})", "{x}.masked_fill({y}, {z})"],
    tf="tf.where({y}, {z}, {x})",
)
