"""Operators that read elements at indices."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from graphrift.ir.types import FLOATS, INDICES, Array, TensorType, require, size_of
from graphrift.ops.layout import moves
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal, unless_default
from graphrift.ops.record import Alias
from graphrift.ops.rules import axis_in, ranks_from, same_shape, unify, without_dim
from graphrift.ops.site import Site
from graphrift.ops.subscripts import listed, natural, only, subscript

indexes = partial(moves, family="indexing", alias=Alias.NEVER, ranks=ranks_from(1))


def require_indices(indices: TensorType) -> None:
    require(indices.dtype in INDICES, "indices are int32 or int64")


def in_range(indices: Array, size: int | Sequence[int], *, negative: bool = True) -> bool:
    sizes = np.asarray(size)
    return bool((sizes > 0).all() and ((indices >= -sizes * negative) & (indices < sizes)).all())


def index_dtype(g: Proposer) -> str:
    return "int32" if g.draw.chance(0.25) else "int64"


def index_shape(g: Proposer) -> list[int]:
    rank = g.draw.weighted((1, 2, 0), (60, 25, 15))
    return [0 if g.draw.chance(0.02) else g.size() for _ in range(rank)]


def _infer_gather(x: TensorType, indices: TensorType, axis: int) -> TensorType:
    require_indices(indices)
    axis = axis_in(axis, x.rank)
    return x.shaped((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _propose_gather(g: Proposer, x: Value) -> Proposal:
    axis = g.axis(x.rank)
    if g.draw.chance(0.15):
        start = g.draw.integer(0, x.least(axis) - 1)
        indices = g.holding(range(start, g.draw.integer(start + 1, x.least(axis))), index_dtype(g))
    else:
        indices = g.indices(index_shape(g), x.least(axis), index_dtype(g), negative=g.draw.chance(0.3))
    return proposal(x, indices, axis=unless_default(g, axis, 0))


def _onnx_gather(n: Site) -> str:
    if n.opset < 11:
        n.require_natural(1)
    return n.expand("Gather")


def _torch_index_select(n: Site) -> str:
    require(n.types[1].rank <= 1, "index_select takes a vector")
    if n.types[1].rank:
        return f"torch.index_select({n.x}, {n.axis}, {n.y})"
    return f"torch.index_select({n.x}, {n.axis}, {n.y}.reshape(1)).squeeze({n.axis})"


indexes(
    "gather",
    infer=_infer_gather,
    reference=lambda x, indices, axis: np.take(x, indices, axis),
    defined=lambda x, indices, axis: in_range(indices, x.shape[axis]),
    propose=_propose_gather,
    defaults={"axis": 0},
    onnx=_onnx_gather,
    # A subscript of rank 0 is read as a Python number, and gives a view.
    torch=[
        only(lambda n: n.types[1].rank, lambda n: n.x + subscript(n.types[0].rank, {n.axis: n.y})),
        natural(1, _torch_index_select),
    ],
    tf=natural(1, "tf.gather({x}, {y}, axis={axis})"),
)


def _infer_embedding(table: TensorType, indices: TensorType) -> TensorType:
    return _infer_gather(table, indices, 0)


indexes(
    "embedding",
    dtypes=FLOATS,
    infer=_infer_embedding,
    reference=lambda table, indices: np.take(table, indices, 0),
    defined=lambda table, indices: in_range(indices, len(table), negative=False),
    propose=lambda g, x: proposal(x, g.indices(index_shape(g), x.least(0), index_dtype(g))),
    ranks=(2,),
    torch="torch.nn.functional.embedding({y}, {x})",
    tf="tf.nn.embedding_lookup({x}, {y})",
)


def infer_elements(x: TensorType, indices: TensorType, axis: int) -> TensorType:
    require_indices(indices)
    require(indices.rank == x.rank, "the indices need the data's rank")
    for dim, full in zip(without_dim(indices.shape, axis), without_dim(x.shape, axis)):
        if not isinstance(dim, int):
            unify(dim, full)
        elif isinstance(full, int):
            require(dim <= full, "the indices are wider than the data")
    return x.shaped(indices.shape)


def elements_exist(x: Array, indices: Array, axis: int) -> bool:
    narrower = all(np.delete(indices.shape, axis) <= np.delete(x.shape, axis))
    return narrower and in_range(indices, x.shape[axis])


def element_positions(indices: Array, axis: int) -> tuple[Array, ...]:
    positions: list[Any] = list(np.indices(indices.shape))
    positions[axis] = indices
    return tuple(positions)


def element_sizes(g: Proposer, x: Value) -> list[int]:
    """The shape of indices that cover the data, or sometimes a corner of it."""
    corner = g.draw.chance(0.2)
    return [g.draw.integer(1, x.least(axis)) if corner else x.least(axis) for axis in range(x.rank)]


def _propose_gather_elements(g: Proposer, x: Value) -> Proposal:
    axis, sizes = g.axis(x.rank), element_sizes(g, x)
    sizes[axis] = g.size()
    indices = g.indices(sizes, x.least(axis), index_dtype(g), negative=g.draw.chance(0.25))
    return proposal(x, indices, axis=unless_default(g, axis, 0))


def _covers(n: Site) -> bool:
    others = without_dim(n.types[0].shape, n.axis)
    return None not in others and others == without_dim(n.types[1].shape, n.axis)


def _lines_up(n: Site) -> bool:
    """take_along_dim broadcasts its operands, and tracing it fixes a symbolic size."""
    return _covers(n) and n.types[0].static and n.types[1].static


def _tf_gather_elements(n: Site) -> str:
    last = n.out[0].rank - 1
    require(_covers(n) and n.axis in (-1, last), "only the last axis follows batch axes")
    return f"tf.gather({n.x}, {n.y}, axis={last}, batch_dims={last})"


indexes(
    "gather_elements",
    infer=infer_elements,
    reference=lambda x, indices, axis: x[element_positions(indices, axis)],
    defined=elements_exist,
    propose=_propose_gather_elements,
    defaults={"axis": 0},
    onnx="GatherElements",
    torch=[
        natural(1, only(lambda n: n.types[1].dtype == "int64", "torch.gather({x}, {axis}, {y})")),
        natural(
            1,
            only(
                lambda n: n.types[1].dtype == "int64" and _lines_up(n),
                "torch.take_along_dim({x}, {y}, {axis})",
            ),
        ),
    ],
    tf=natural(1, _tf_gather_elements),
)


def infer_gather_nd(x: TensorType, indices: TensorType, batch_dims: int = 0) -> TensorType:
    require_indices(indices)
    require(0 <= batch_dims < min(x.rank, indices.rank), "there are too many batch axes")
    depth = size_of(indices.shape[-1])
    require(1 <= depth <= x.rank - batch_dims, "a row of indices is empty or too long")
    batch = same_shape(x.shape[:batch_dims], indices.shape[:batch_dims])
    return x.shaped((*batch, *indices.shape[batch_dims:-1], *x.shape[batch_dims + depth :]))


def row_positions(indices: Array, batch_dims: int = 0) -> tuple[Array, ...]:
    return (*np.indices(indices.shape[:-1])[:batch_dims], *np.moveaxis(indices, -1, 0))


def rows_exist(x: Array, indices: Array, batch_dims: int = 0) -> bool:
    """TensorFlow refuses to index an empty tensor."""
    sizes = x.shape[batch_dims : batch_dims + indices.shape[-1]]
    return x.size > 0 and x.shape[:batch_dims] == indices.shape[:batch_dims] and in_range(indices, sizes)


def index_rows(
    g: Proposer, sizes: Sequence[int], shape: Sequence[int], *, distinct: bool = False, repeated: bool = False
) -> Value:
    """Indices of `shape`, with a last axis that holds a position among `sizes`."""
    places, count = range(prod(sizes)), prod(shape)
    require(places and count <= 64, "there are no positions, or too many are wanted")
    flat = g.draw.sample(places, count) if distinct else [g.draw.choice(places) for _ in range(count)]
    if repeated and flat:
        flat[-1] = flat[0]
    rows = np.stack(np.unravel_index(np.array(flat, np.int64), sizes), -1)
    if g.draw.chance(0.2):
        rows[::2] -= sizes
    return g.holding(rows.reshape(*shape, len(sizes)), index_dtype(g))


def _propose_gather_nd(g: Proposer, x: Value) -> Proposal:
    batch = int(x.rank > 1 and g.draw.chance(0.25))
    sizes = [x.least(axis) for axis in range(batch, g.draw.integer(batch + 1, x.rank))]
    indices = index_rows(g, sizes, [*map(size_of, x.shape[:batch]), *index_shape(g)])
    return proposal(x, indices, batch_dims=unless_default(g, batch, 0))


def torch_columns(n: Site, index: int) -> str:
    """Rows of indices as torch takes them: a tensor for each axis."""
    require(n.types[index].rank > 1, "an index of rank 0 is read as a Python number")
    return listed(f"{n.arg(index)}[..., {column}]" for column in range(size_of(n.types[index].shape[-1])))


indexes(
    "gather_nd",
    infer=infer_gather_nd,
    reference=lambda x, indices, batch_dims: x[row_positions(indices, batch_dims)],
    defined=rows_exist,
    propose=_propose_gather_nd,
    defaults={"batch_dims": 0},
    onnx="GatherND",
    torch=only(lambda n: not n.batch_dims, lambda n: n.x + torch_columns(n, 1)),
    tf=natural(1, "tf.gather_nd({x}, {y}, batch_dims={batch_dims})"),
)
