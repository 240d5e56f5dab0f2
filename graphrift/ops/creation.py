"""Shapes as values, and tensors that are made from shapes."""

from collections import Counter
from functools import partial
from math import prod

import numpy as np

from graphrift.ir.types import ALL, FLOATS, INDICES, NUMPY, Array, TensorType, require, size_of
from graphrift.ops.gathers import in_range, index_shape
from graphrift.ops.layout import factors, moves, wider
from graphrift.ops.proposer import Proposal, Proposer, Value, number, proposal, sometimes
from graphrift.ops.record import Alias, define
from graphrift.ops.rules import axis_in, product, ranks_from, same_dtype, with_new_dim
from graphrift.ops.site import Site
from graphrift.ops.subscripts import listed, only

makes = partial(moves, family="creation", alias=Alias.NEVER)

# A size that is a value is known only once the operator runs, so this keeps the reference small.
_MOST_ELEMENTS = 2**16


def _infer_shape(x: TensorType, start: int, end: int | None) -> TensorType:
    return TensorType("int64", (len(x.shape[start:end]),))


def _propose_shape(g: Proposer, x: Value) -> Proposal:
    start, end = (sometimes(g, g.draw.integer(-x.rank - 1, x.rank + 1), 0.3) for _ in range(2))
    return proposal(x, start=start, end=end)


def _onnx_shape(n: Site) -> str:
    if n.opset >= 15 or not n.given:
        return n.expand("Shape")
    end = n.types[0].rank if n.end is None else n.end
    return n.call("Slice", n.let(n.call("Shape", n.x)), n.literal([n.start]), n.literal([end]))


def _torch_shape(n: Site) -> str:
    axes = range(n.types[0].rank)[n.start : n.end]
    return f"torch.tensor({listed(f'{n.x}.shape[{axis}]' for axis in axes)}, dtype=torch.int64)"


makes(
    "shape",
    infer=_infer_shape,
    reference=lambda x, start, end: np.array(x.shape[start:end], np.int64),
    propose=_propose_shape,
    defaults={"start": 0, "end": None},
    onnx=_onnx_shape,
    torch=_torch_shape,
    tf=lambda n: n.expand("tf.shape({x}, tf.int64)" + ("[{start}:{end}]" if n.given else "")),
)


def _infer_size(x: TensorType) -> TensorType:
    return TensorType("int64", ())


makes(
    "size",
    infer=_infer_size,
    reference=lambda x: np.array(x.size, np.int64),
    onnx="Size",
    torch="torch.full((), {x}.numel(), dtype=torch.int64)",
    tf="tf.size({x}, tf.int64)",
)


def _rank_of(shape: TensorType) -> int:
    require(shape.dtype in INDICES and shape.rank == 1, "a shape is a vector of integers")
    require(size_of(shape.shape[0]) > 0, "the shape is empty")
    return size_of(shape.shape[0])


def _makeable(shape: Array) -> bool:
    return bool((shape >= 0).all()) and prod(max(1, size) for size in shape.tolist()) <= _MOST_ELEMENTS


def _infer_reshape_to(x: TensorType, shape: TensorType) -> TensorType:
    return x.shaped([None] * _rank_of(shape))


def _propose_reshape_to(g: Proposer, x: Value) -> Proposal:
    """Exporters keep some sizes, which they read from the tensor, and append the others."""
    kept = g.draw.integer(0, x.rank)
    rest = factors(g, prod(dim for dim in x.shape[kept:] if isinstance(dim, int)), g.draw.integer(1, 2))
    if not x.type.static or g.draw.chance(0.5):
        rest[g.draw.integer(0, len(rest) - 1)] = -1
    if not kept:
        return proposal(x, g.holding(rest, "int64"))
    return proposal(x, g.apply("concat", g.apply("shape", x, end=kept), g.constant(rest, "int64"), axis=0))


makes(
    "reshape_to",
    infer=_infer_reshape_to,
    reference=lambda x, shape: x.reshape(shape.tolist()),
    # ONNX reads 0 as "the same size", and TensorFlow as 0.
    defined=lambda x, shape: x.size > 0 and shape.all() and shape.min() >= -1,
    propose=_propose_reshape_to,
    alias=Alias.MAYBE,
    onnx="Reshape",
    tf="tf.reshape({x}, {y})",
)


def _infer_expand_to(x: TensorType, shape: TensorType) -> TensorType:
    rank = max(x.rank, _rank_of(shape))
    return x.shaped(
        [dim if isinstance(dim, int) and dim > 1 else None for dim in (*[1] * (rank - x.rank), *x.shape)]
    )


def _propose_expand_to(g: Proposer, x: Value) -> Proposal:
    if g.draw.chance(0.4):
        return proposal(x, g.holding(wider(g, x), "int64"))
    return proposal(x, g.apply("concat", g.constant([g.size()], "int64"), g.apply("shape", x), axis=0))


makes(
    "expand_to",
    infer=_infer_expand_to,
    reference=lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    defined=lambda x, shape: _makeable(shape),
    propose=_propose_expand_to,
    alias=Alias.MAYBE,
    onnx="Expand",
    tf=lambda n: (
        f"tf.broadcast_to({n.x}, tf.broadcast_dynamic_shape(tf.shape({n.x}, {n.dtype(n.types[1].dtype)}), {n.y}))"
    ),
)


def _infer_fill(shape: TensorType, value: TensorType) -> TensorType:
    require(value.rank == 0, "the value is a scalar")
    return value.shaped([None] * _rank_of(shape))


def _propose_fill(g: Proposer, x: Value) -> Proposal:
    if x.rank == 0:
        return proposal(g.holding([g.size() for _ in range(g.draw.integer(1, 3))], "int64"), x)
    return proposal(g.apply("shape", x), g.holding(number(g, x.dtype), x.dtype))


def _constant_of_shape(n: Site, shape: str, value: object) -> str:
    dtype = n.out[0].dtype
    require(value is not None and (dtype != "bfloat16" or n.opset >= 20), "the value cannot be an attribute")
    element = np.full(1, value, NUMPY[dtype])
    return n.call(
        "ConstantOfShape",
        shape,
        value=None if dtype == "float32" and element.tobytes() == bytes(4) else element,
    )


makes(
    "fill",
    infer=_infer_fill,
    reference=lambda shape, value: np.full(shape.tolist(), value),
    defined=lambda shape, value: _makeable(shape),
    propose=_propose_fill,
    anchor=1,
    onnx=[lambda n: _constant_of_shape(n, n.x, n.value(1)), lambda n: n.call("Expand", n.y, n.x)],
    tf="tf.fill({x}, {y})",
)


def _infer_reshape_like(x: TensorType, like: TensorType) -> TensorType:
    def content(type_: TensorType) -> object:
        return Counter(dim for dim in type_.shape if not isinstance(dim, int)), product(
            [dim for dim in type_.shape if isinstance(dim, int)]
        )

    require(
        None not in x.shape and 0 not in x.shape and content(x) == content(like),
        "the numbers of elements may differ",
    )
    return x.shaped(like.shape)


def _propose_reshape_like(g: Proposer, x: Value) -> Proposal:
    sizes = factors(g, prod(dim for dim in x.shape if isinstance(dim, int)), g.draw.integer(1, 3))
    return proposal(
        x,
        g.operand(x.dtype, g.draw.shuffled([*sizes, *(dim for dim in x.shape if not isinstance(dim, int))])),
    )


makes(
    "reshape_like",
    infer=_infer_reshape_like,
    reference=lambda x, like: x.reshape(like.shape),
    defined=lambda x, like: x.size > 0,
    propose=_propose_reshape_like,
    alias=Alias.MAYBE,
    onnx=lambda n: n.call("Reshape", n.x, n.let(n.call("Shape", n.y))),
    torch=["{x}.reshape_as({y})", "{x}.reshape({y}.shape)"],
    tf="tf.reshape({x}, tf.shape({y}))",
)


def _infer_full_like(x: TensorType, value: float = 0) -> TensorType:
    low, high = (0, 1) if x.dtype == "bool" else (0 if x.dtype == "uint8" else -127, 127)
    require(
        low <= value <= high and float(NUMPY[x.dtype].type(value)) == value,
        "the dtype does not hold the value",
    )
    return x


def _onnx_filled(value: float, n: Site) -> str:
    return _constant_of_shape(n, n.let(n.call("Shape", n.x)), value)


for _name, _value in (("zeros", 0), ("ones", 1)):
    makes(
        f"{_name}_like",
        infer=_infer_full_like,
        reference=partial(np.full_like, fill_value=_value),
        onnx=partial(_onnx_filled, _value),
        torch=[f"torch.{_name}_like({{x}})", f"{{x}}.new_{_name}({{x}}.shape)"],
        tf=f"tf.{_name}_like({{x}})",
    )

makes(
    "full_like",
    infer=_infer_full_like,
    reference=lambda x, value: np.full_like(x, value),
    propose=lambda g, x: proposal(x, value=number(g, x.dtype)),
    onnx=lambda n: _onnx_filled(n.given["value"], n),
    torch="torch.full_like({x}, {value})",
    tf=lambda n: f"tf.fill(tf.shape({n.x}), {n.literal(n.given['value'], n.out[0].dtype)})",
)


def _infer_range(start: TensorType, limit: TensorType, delta: TensorType) -> TensorType:
    require(start.rank == limit.rank == delta.rank == 0, "the bounds are scalars")
    return TensorType(same_dtype(start, limit, delta), (None,))


def _range_is_defined(start: Array, limit: Array, delta: Array) -> bool:
    """Eighths make the count and every element exact."""
    exact = all(abs(bound) < 2**20 and bound * 8 % 1 == 0 for bound in (start, limit, delta))
    return bool(exact and delta != 0 and (limit - start) / delta <= _MOST_ELEMENTS)


def _runs_forward(n: Site) -> bool:
    """Only ONNX lets a range run the wrong way."""
    bounds = [np.array(n.values(index), np.float64) for index in range(3)]
    return not all(map(len, bounds)) or bool(((bounds[1] - bounds[0]) * bounds[2] >= 0).all())


def _propose_range(g: Proposer, x: Value) -> Proposal:
    """Up to, or down from, a scalar or one of a tensor's sizes."""
    far = g.apply("select", g.apply("shape", x), index=g.axis(x.rank)) if x.rank else x
    far = far if far.dtype == x.dtype else g.apply("cast", far, to=x.dtype)
    near = g.holding(g.draw.choice((0, 0, 1, -2)), x.dtype)
    step = g.draw.choice((1, 1, 2, -1, 3, -2, *((0.5,) if x.dtype in FLOATS else ())))
    return proposal(*((near, far) if step > 0 else (far, near)), g.holding(step, x.dtype))


define(
    "range",
    ("int64", "int32", "float32", "float64"),
    family="creation",
    infer=_infer_range,
    reference=lambda start, limit, delta: np.arange(start, limit, delta),
    defined=_range_is_defined,
    propose=_propose_range,
    onnx="Range",
    tf=only(_runs_forward, "tf.range({args})"),
)


def _infer_positions(x: TensorType, axis: int) -> TensorType:
    return TensorType("int64", (x.shape[axis_in(axis, x.rank)],))


def _onnx_positions(n: Site) -> str:
    size = n.let(n.call("Gather", n.let(n.call("Shape", n.x)), n.literal(n.axis)))
    return n.call("Range", n.literal(0), size, n.literal(1))


# The range over an axis, whose length the type rule knows.
makes(
    "positions",
    infer=_infer_positions,
    reference=lambda x, axis: np.arange(x.shape[axis]),
    propose=lambda g, x: proposal(x, axis=g.axis(x.rank)),
    ranks=ranks_from(1),
    onnx=_onnx_positions,
    torch="torch.arange({x}.shape[{axis}])",
    tf=lambda n: f"tf.range({n.size_of(0, n.axis)}, dtype=tf.int64)",
)


def _infer_eye_like(x: TensorType, k: int) -> TensorType:
    return x


makes(
    "eye_like",
    infer=_infer_eye_like,
    reference=lambda x, k: np.eye(x.shape[0], x.shape[1], k, x.dtype),
    propose=lambda g, x: proposal(x, k=sometimes(g, g.draw.choice((0, 1, -1, 2, -7)))),
    defaults={"k": 0},
    ranks=(2,),
    onnx="EyeLike",
    torch=only(lambda n: n.k == 0, "torch.eye({x}.shape[0], {x}.shape[1], dtype={dtype})"),
    tf=only(
        lambda n: n.k == 0,
        lambda n: f"tf.eye({n.size_of(0, 0)}, {n.size_of(0, 1)}, dtype={n.dtype(n.out[0].dtype)})",
    ),
)


def _infer_one_hot(indices: TensorType, depth: int, axis: int, to: str) -> TensorType:
    require(depth > 0 and to in ALL, "a depth and a dtype are needed")
    return TensorType(to, with_new_dim(indices.shape, axis, depth))


def _one_hot(indices: Array, depth: int, axis: int, to: str) -> Array:
    """An index beyond the depth gives no one. Only ONNX counts a negative one from the end."""
    places = np.where(indices < 0, indices + depth, indices)
    return np.moveaxis(places[..., None] == np.arange(depth), -1, axis)


def _onnx_one_hot(n: Site) -> str:
    if n.opset < 11:
        n.require_natural(0)
    return n.call("OneHot", n.x, n.literal(n.depth), n.literal([0, 1], n.to), axis=n.given.get("axis"))


def _tf_one_hot(n: Site) -> str:
    require(n.to != "bool", "it needs on and off values for booleans")
    n.require_natural(0)
    axis = n.axis if n.axis >= -1 else n.axis % n.out[0].rank
    return f"tf.one_hot({n.x}, {n.depth}, axis={axis}, dtype={n.dtype(n.to)})"


def _propose_one_hot(g: Proposer, x: Value) -> Proposal:
    depth = g.size()
    elements = np.concatenate([array.ravel() for array in x.data])
    if elements.size and in_range(elements, 16, negative=False):
        depth = int(elements.max()) + g.draw.integer(1, 2)
    else:
        beyond = g.draw.chance(0.25)
        x = g.indices(index_shape(g), depth + beyond, x.dtype, negative=beyond and g.draw.chance(0.5))
    axis = g.axis(x.rank + 1) if g.draw.chance(0.4) else None
    return proposal(
        x, depth=depth, axis=axis, to=sometimes(g, g.draw.choice(("int64", "int32", "float32")), 0.4)
    )


def _torch_one_hot(n: Site) -> str:
    require(n.types[0].dtype == "int64", "torch wants int64 indices")
    require(all(in_range(x, n.depth, negative=False) for x in n.values(0)), "torch raises beyond the depth")
    moved = "" if n.axis in (-1, n.types[0].rank) else ".movedim(-1, {axis})"
    return n.expand(
        "torch.nn.functional.one_hot({x}, {depth})" + moved + ("" if n.to == "int64" else ".to({dtype})")
    )


makes(
    "one_hot",
    dtypes=INDICES,
    infer=_infer_one_hot,
    reference=_one_hot,
    propose=_propose_one_hot,
    defaults={"axis": -1, "to": "float32"},
    ranks=ranks_from(1),
    onnx=_onnx_one_hot,
    torch=_torch_one_hot,
    tf=_tf_one_hot,
)
