"""Operators that arrange the same elements anew, or repeat them."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from graphrift.ir.types import ALL, Array, Dim, TensorType, require, size_of
from graphrift.ops.phrases import onnx_size
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal, signed, sometimes, unless_default
from graphrift.ops.record import Alias, define
from graphrift.ops.rules import axes_in, axis_in, broadcast, product, ranks_from, times, with_dim
from graphrift.ops.site import Site, Spelling
from graphrift.ops.subscripts import listed, only

moves = partial(define, dtypes=ALL, family="shape", special_values=True)


def _infer_reshape(x: TensorType, shape: Sequence[int], allowzero: int) -> TensorType:
    require(allowzero in (0, 1) and min(shape, default=0) >= -1 and shape.count(-1) <= 1, "not a shape")
    copied = [axis for axis, size in enumerate(shape) if size == 0 and not allowzero]
    require(max(copied, default=-1) < x.rank, "there is no size to copy")
    dims = [x.shape[axis] if axis in copied else size for axis, size in enumerate(shape)]
    rest = [dim for axis, dim in enumerate(x.shape) if axis not in copied]
    have = prod(dim for dim in rest if isinstance(dim, int))
    want = prod(size for axis, size in enumerate(shape) if axis not in copied and size != -1)
    if -1 not in shape:
        require(product(rest) == want, "the number of elements changes")
        return x.shaped(dims)
    require(0 not in dims and have % want == 0, "no size fits for -1")
    dims[shape.index(-1)] = product([have // want, *(dim for dim in rest if not isinstance(dim, int))])
    return x.shaped(dims)


def _reshape(x: Array, shape: Sequence[int], allowzero: int) -> Array:
    return x.reshape(
        [x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(shape)]
    )


def factors(g: Proposer, size: int, count: int) -> list[int]:
    """`count` sizes whose product is `size`."""
    sizes = []
    for _ in range(count - 1):
        sizes.append(g.draw.choice([d for d in range(2, size) if size % d == 0] or [1, size or 2]))
        size //= sizes[-1]
    return g.draw.shuffled([*sizes, size])


def _propose_reshape(g: Proposer, x: Value) -> Proposal:
    if x.type.static and x.type.size == 1 and g.draw.chance(0.4):
        return proposal(x, shape=[])
    kept = g.draw.integer(0, x.rank) if g.draw.chance(0.6) else 0
    shape = [dim if isinstance(dim, int) and g.draw.chance(0.6) else 0 for dim in x.shape[:kept]]
    rest = x.shape[kept:]
    shape += factors(g, prod(dim for dim in rest if isinstance(dim, int)), g.draw.integer(1, 3))
    if 0 in rest:
        return proposal(x, shape=shape, allowzero=1)
    if not x.type.shaped(rest).static or g.draw.chance(0.4):
        shape[g.draw.integer(kept, len(shape) - 1)] = -1
    return proposal(x, shape=shape, allowzero=sometimes(g, int(0 not in shape), 0.1))


def reshaped_sizes(n: Site) -> str:
    return listed(
        n.size_of(0, axis) if size == 0 and not n.allowzero else size for axis, size in enumerate(n.shape)
    )


def _onnx_reshape(n: Site) -> str:
    allowzero = n.given.get("allowzero") if n.opset > 13 or n.allowzero else None
    return n.call("Reshape", n.x, n.literal(n.shape), allowzero=allowzero)


def _onnx_traced_reshape(n: Site) -> str:
    require(0 in n.shape and not n.allowzero, "no size is read from the tensor")
    sizes = (n.literal([size]) if size else onnx_size(n, n.x, axis) for axis, size in enumerate(n.shape))
    return n.call("Reshape", n.x, n.let(n.call("Concat", *sizes, axis=0)))


moves(
    "reshape",
    infer=_infer_reshape,
    reference=_reshape,
    propose=_propose_reshape,
    defaults={"allowzero": 0},
    onnx=[_onnx_reshape, _onnx_traced_reshape],
    torch=[
        lambda n: f"{n.x}.reshape({reshaped_sizes(n)})",
        lambda n: f"{n.x}.contiguous().view({reshaped_sizes(n)})",
    ],
    tf=lambda n: f"tf.reshape({n.x}, {reshaped_sizes(n)})",
)


def _infer_flatten(x: TensorType, axis: int) -> TensorType:
    require(-x.rank <= axis <= x.rank, "the axis is out of range")
    return x.shaped((product(x.shape[:axis]), product(x.shape[axis:])))


def flattened_sizes(n: Site) -> str:
    axes = range(n.types[0].rank)
    halves = zip(n.out[0].shape, (axes[: n.axis], axes[n.axis :]))
    return listed(
        dim if isinstance(dim, int) else " * ".join(n.size_of(0, axis) for axis in half)
        for dim, half in halves
    )


moves(
    "flatten",
    infer=_infer_flatten,
    reference=lambda x, axis: x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:])),
    propose=lambda g, x: proposal(x, axis=sometimes(g, g.draw.integer(-x.rank, x.rank), 0.7)),
    defaults={"axis": 1},
    ranks=ranks_from(1),
    onnx="Flatten",
    torch=[
        lambda n: f"{n.x}.reshape({flattened_sizes(n)})",
        only(lambda n: n.axis == 1 < n.types[0].rank, "torch.flatten({x}, 1)"),
    ],
    tf=lambda n: f"tf.reshape({n.x}, {flattened_sizes(n)})",
)


def _infer_transpose(x: TensorType, perm: Sequence[int] | None) -> TensorType:
    require(perm is None or sorted(perm) == list(range(x.rank)), "not a permutation")
    return x.shaped(x.shape[::-1] if perm is None else [x.shape[axis] for axis in perm])


def _propose_transpose(g: Proposer, x: Value) -> Proposal:
    perm = list(range(x.rank))
    if x.rank > 1 and g.draw.chance(0.5):
        a, b = (-2, -1) if g.draw.chance(0.5) else g.draw.sample(perm, 2)
        perm[a], perm[b] = perm[b], perm[a]
        return proposal(x, perm=perm)
    return proposal(x, perm=sometimes(g, g.draw.shuffled(perm), 0.75))


def _perm(n: Site) -> list[int]:
    return list(range(n.types[0].rank)[::-1] if n.perm is None else n.perm)


def _moved(n: Site) -> list[int]:
    return [axis for axis, source in enumerate(_perm(n)) if axis != source]


moves(
    "transpose",
    infer=_infer_transpose,
    reference=lambda x, perm: x.transpose(perm),
    propose=_propose_transpose,
    defaults={"perm": None},
    ranks=ranks_from(1),
    alias=Alias.VIEW,
    onnx="Transpose",
    torch=[
        lambda n: f"{n.x}.permute({_perm(n)})",
        only(lambda n: len(_moved(n)) == 2, lambda n: "{}.transpose({}, {})".format(n.x, *_moved(n))),
        only(lambda n: _perm(n) == [1, 0], "{x}.t()"),
    ],
    tf="tf.transpose({x}, {perm})",
)


def _infer_squeeze(x: TensorType, axes: Sequence[int] | None) -> TensorType:
    if axes is None:
        return x.shaped([size for size in x.sizes if size != 1])
    gone = axes_in(axes, x.rank)
    require(gone and all(x.shape[axis] == 1 for axis in gone), "only an axis of size 1 can go")
    return x.shaped([dim for axis, dim in enumerate(x.shape) if axis not in gone])


def _propose_squeeze(g: Proposer, x: Value) -> Proposal:
    if 1 not in x.shape and g.draw.chance(0.8):
        x = g.apply("unsqueeze", x, axes=[g.axis(x.rank + 1)])
    ones = [axis for axis, dim in enumerate(x.shape) if dim == 1]
    if not ones or g.draw.chance(0.25):
        return proposal(x)
    return proposal(x, axes=signed(g, g.draw.sample(ones, g.draw.integer(1, len(ones))), x.rank))


def _torch_squeeze(n: Site) -> str:
    return f"{n.x}.squeeze({'' if n.axes is None else n.axes[0] if len(n.axes) == 1 else n.axes})"


moves(
    "squeeze",
    infer=_infer_squeeze,
    reference=lambda x, axes: x.squeeze(None if axes is None else tuple(axes)),
    propose=_propose_squeeze,
    defaults={"axes": None},
    alias=Alias.VIEW,
    onnx=lambda n: n.call("Squeeze", n.x, "" if n.axes is None else n.literal(n.axes)),
    torch=_torch_squeeze,
    tf="tf.squeeze({x}, {axes})",
)


def _infer_unsqueeze(x: TensorType, axes: Sequence[int]) -> TensorType:
    require(axes, "no axis is given")
    dims = list(x.shape)
    for axis in sorted(axes_in(axes, x.rank + len(axes))):
        dims.insert(axis, 1)
    return x.shaped(dims)


def _propose_unsqueeze(g: Proposer, x: Value) -> Proposal:
    count = 2 if g.draw.chance(0.25) else 1
    return proposal(x, axes=signed(g, g.draw.sample(range(x.rank + count), count), x.rank + count))


def with_new_axes(n: Site) -> str:
    new = axes_in(n.axes, n.out[0].rank)
    return n.x + listed("None" if axis in new else ":" for axis in range(max(new) + 1))


moves(
    "unsqueeze",
    infer=_infer_unsqueeze,
    reference=lambda x, axes: np.expand_dims(x, tuple(axes)),
    propose=_propose_unsqueeze,
    alias=Alias.VIEW,
    onnx=lambda n: n.call("Unsqueeze", n.x, n.literal(n.axes)),
    torch=[only(lambda n: len(n.axes) == 1, lambda n: f"{n.x}.unsqueeze({n.axes[0]})"), with_new_axes],
    tf=[only(lambda n: len(n.axes) == 1, lambda n: f"tf.expand_dims({n.x}, {n.axes[0]})"), with_new_axes],
)


def _infer_expand(x: TensorType, shape: Sequence[int]) -> TensorType:
    require(min(shape, default=0) >= 0, "a size is negative")
    return x.shaped(broadcast(x.shape, tuple(shape)))


def wider(g: Proposer, x: Value) -> list[int]:
    """A shape that `x` broadcasts with."""
    shape = [
        g.size() if dim == 1 else dim if isinstance(dim, int) and g.draw.chance(0.7) else 1 for dim in x.shape
    ]
    return [g.size(), *shape] if g.draw.chance(0.5) else shape[g.draw.chance(0.2) :]


def expanded_sizes(n: Site) -> str:
    dims = n.out[0].shape
    return listed(
        dim if isinstance(dim, int) else n.size_of(0, axis - len(dims)) for axis, dim in enumerate(dims)
    )


moves(
    "expand",
    infer=_infer_expand,
    reference=lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    propose=lambda g, x: proposal(x, shape=wider(g, x)),
    onnx=lambda n: n.call("Expand", n.x, n.literal(n.shape)),
    torch=[
        lambda n: f"{n.x}.expand({expanded_sizes(n)})",
        lambda n: f"torch.broadcast_to({n.x}, {expanded_sizes(n)})",
    ],
    tf=lambda n: f"tf.broadcast_to({n.x}, {expanded_sizes(n)})",
)


def _infer_tile(x: TensorType, repeats: Sequence[int]) -> TensorType:
    require(len(repeats) == x.rank and min(repeats) >= 0, "each axis needs a count")
    return x.shaped(list(map(times, x.shape, repeats)))


moves(
    "tile",
    infer=_infer_tile,
    reference=lambda x, repeats: np.tile(x, repeats),
    propose=lambda g, x: proposal(
        x, repeats=[g.draw.weighted((1, 2, 3, 0), (30, 20, 8, 1)) for _ in x.shape]
    ),
    ranks=ranks_from(1),
    alias=Alias.NEVER,
    onnx=lambda n: n.call("Tile", n.x, n.literal(n.repeats)),
    torch=["{x}.repeat({repeats})", "torch.tile({x}, {repeats})"],
    tf="tf.tile({x}, {repeats})",
)


def _infer_repeat(x: TensorType, repeats: int, axis: int) -> TensorType:
    require(repeats >= 1, "the count must be positive")
    return x.shaped(with_dim(x.shape, axis, times(x.shape[axis_in(axis, x.rank)], repeats)))


moves(
    "repeat_interleave",
    infer=_infer_repeat,
    reference=lambda x, repeats, axis: np.repeat(x, repeats, axis),
    propose=lambda g, x: proposal(x, repeats=g.draw.choice((2, 3, 1)), axis=g.axis(x.rank)),
    ranks=ranks_from(1),
    alias=Alias.NEVER,
    torch="{x}.repeat_interleave({repeats}, {axis})",
    tf="tf.repeat({x}, {repeats}, {axis})",
)


def _same(x: TensorType) -> TensorType:
    return x


moves(
    "clone",
    infer=_same,
    reference=np.copy,
    alias=Alias.NEVER,
    torch=["{x}.clone()", "{x}.clone(memory_format=torch.contiguous_format)"],
)
moves(
    "contiguous",
    infer=_same,
    reference=np.copy,
    torch=[
        "{x}.contiguous()",
        only(lambda n: n.out[0].rank == 4, "{x}.contiguous(memory_format=torch.channels_last)"),
    ],
)


def _divided(dim: Dim, divisor: int) -> int:
    require(size_of(dim) % divisor == 0, "the blocks do not fill the axis")
    return size_of(dim) // divisor


def _check_blocks(x: TensorType, blocksize: int, mode: str) -> None:
    require(blocksize >= 1 and mode in ("DCR", "CRD") and 0 not in x.shape, "there are no such blocks")


def _infer_depth_to_space(x: TensorType, blocksize: int, mode: str) -> TensorType:
    _check_blocks(x, blocksize, mode)
    batch, channels, height, width = x.shape
    return x.shaped(
        (batch, _divided(channels, blocksize**2), times(height, blocksize), times(width, blocksize))
    )


def _infer_space_to_depth(x: TensorType, blocksize: int, mode: str) -> TensorType:
    _check_blocks(x, blocksize, mode)
    batch, channels, height, width = x.shape
    return x.shaped(
        (batch, times(channels, blocksize**2), _divided(height, blocksize), _divided(width, blocksize))
    )


def _depth_to_space(x: Array, blocksize: int, mode: str) -> Array:
    (n, c, h, w), b = x.shape, blocksize
    if mode == "DCR":
        blocks = x.reshape(n, b, b, -1, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, -1, b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, c // b**2, h * b, w * b)


def _space_to_depth(x: Array, blocksize: int, mode: str) -> Array:
    (n, c, h, w), b = x.shape, blocksize
    blocks = x.reshape(n, c, h // b, b, w // b, b)
    return blocks.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)).reshape(
        n, -1, h // b, w // b
    )


def _propose_blocks(g: Proposer, x: Value, powers: Sequence[int]) -> Proposal:
    """`x` is padded until each axis is a multiple of its power of the block size."""
    block = g.draw.choice((2, 2, 2, 3, 1))
    ends = [-size_of(dim) % block**power if power else 0 for dim, power in zip(x.shape, powers)]
    if any(ends):
        x = g.apply("pad", x, pads=[0, 0, 0, 0, *ends])
    return proposal(x, blocksize=block, mode=unless_default(g, g.draw.choice(("DCR", "CRD")), "DCR"))


def _tf_blocks(name: str) -> Spelling:
    channels_last = f"tf.nn.{name}(tf.transpose({{x}}, [0, 2, 3, 1]), {{blocksize}})"
    return only(lambda n: n.mode == "DCR" and n.blocksize > 1, f"tf.transpose({channels_last}, [0, 3, 1, 2])")


moves(
    "depth_to_space",
    infer=_infer_depth_to_space,
    reference=_depth_to_space,
    propose=lambda g, x: _propose_blocks(g, x, (0, 2, 0, 0)),
    defaults={"mode": "DCR"},
    ranks=(4,),
    onnx="DepthToSpace",
    torch=only(lambda n: n.mode == "CRD", "torch.nn.functional.pixel_shuffle({x}, {blocksize})"),
    tf=_tf_blocks("depth_to_space"),
)
moves(
    "space_to_depth",
    infer=_infer_space_to_depth,
    reference=_space_to_depth,
    propose=lambda g, x: _propose_blocks(g, x, (0, 0, 1, 1)),
    defaults={"mode": "DCR"},
    ranks=(4,),
    onnx=lambda n: n.call(
        "SpaceToDepth", n.x, blocksize=n.blocksize, mode=None if n.mode == "DCR" else n.mode
    ),
    torch=only(lambda n: n.mode == "CRD", "torch.nn.functional.pixel_unshuffle({x}, {blocksize})"),
    tf=_tf_blocks("space_to_depth"),
)
