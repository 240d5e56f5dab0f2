"""Idioms of exported transformers whose steps must stay together. Only ONNX spells them."""

import numpy as np

from graphrift.ir.types import INDICES, Array, TensorType, require, size_of
from graphrift.ops.layout import moves
from graphrift.ops.phrases import onnx_size, operands, step
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal, sometimes
from graphrift.ops.record import Alias, define
from graphrift.ops.rules import axis_in, ranks_from, require_surely_stretches, with_dim
from graphrift.ops.site import Site


@operands(1)
def _infer_padding_bias(mask: TensorType, *, fill: float, of_queries: int, square: int) -> TensorType:
    batch, length = mask.shape
    require(fill < 0, "padding lowers a score")
    return TensorType(
        "float32",
        (batch, 1, length if square or of_queries else 1, length if square or not of_queries else 1),
    )


def _padding_bias(mask: Array, *, fill: float, of_queries: int, square: int) -> Array:
    bias = (1 - (mask[:, None, :, None] if of_queries else mask[:, None, None, :])) * float(fill)
    return np.broadcast_to(bias, (len(mask), 1, *[mask.shape[1]] * 2)) if square else bias


def _propose_padding_bias(g: Proposer, x: Value) -> Proposal:
    if not all(np.isin(mask, (0, 1)).all() for mask in x.data):
        x = g.indices((g.size(), g.size()), 2, x.dtype)
    fill = sometimes(g, g.draw.choice((-1e9, -1e3)), 0.3)
    return proposal(x, fill=fill, of_queries=sometimes(g, 1, 0.05), square=sometimes(g, 1, 0.3))


def _onnx_padding_bias(n: Site) -> str:
    """As BERT has always written it, or as it does for `scaled_dot_product_attention`."""
    mask = step(
        n, "Unsqueeze", step(n, "Unsqueeze", n.x, n.literal([1])), n.literal([3 if n.of_queries else 2])
    )
    if n.square:
        length = onnx_size(n, n.x, 1)
        mask = step(n, "Expand", mask, step(n, "Concat", n.literal([1, 1]), length, length, axis=0))
    hidden = step(n, "Sub", n.literal(1, "float32"), step(n, "Cast", mask, to=int(n.dtype("float32"))))
    fill = n.literal(n.fill, "float32")
    if n.square:
        return n.call("Where", step(n, "Cast", hidden, to=int(n.dtype("bool"))), fill, hidden)
    return n.call("Mul", hidden, fill)


# Fused attention documents a mask of zeros and ones. As one operator, no edit or hard value can break that.
define(
    "padding_bias",
    INDICES,
    family="creation",
    infer=_infer_padding_bias,
    reference=_padding_bias,
    defined=lambda mask, **attrs: np.isin(mask, (0, 1)).all(),
    propose=_propose_padding_bias,
    defaults={"fill": -10000.0, "of_queries": 0, "square": 0},
    ranks=(2,),
    general=False,
    onnx=_onnx_padding_bias,
)


@operands(2)
def _infer_slice_like(x: TensorType, like: TensorType, *, axis: int, like_axis: int) -> TensorType:
    length, size = like.shape[axis_in(like_axis, like.rank)], size_of(x.shape[axis_in(axis, x.rank)])
    require(not isinstance(length, int) or length <= size, "the buffer is too short")
    return x.shaped(with_dim(x.shape, axis, length))


def _propose_slice_like(g: Proposer, x: Value) -> Proposal:
    axis = g.axis(x.rank)
    like = g.operand(x.dtype, (g.size(), g.draw.integer(1, x.least(axis))))
    return proposal(x, like, axis=axis, like_axis=g.draw.choice((1, -1)))


def _onnx_slice_like(n: Site) -> str:
    end = onnx_size(n, n.y, n.like_axis % n.types[1].rank)
    return n.call("Slice", n.x, n.literal([0]), end, n.literal([n.axis % n.out[0].rank]), n.literal([1]))


@operands(2)
def _infer_expand_as(x: TensorType, like: TensorType) -> TensorType:
    require_surely_stretches(x.shape, like.shape)
    return x.shaped(like.shape)


def _propose_expand_as(g: Proposer, x: Value) -> Proposal:
    return proposal(x, g.operand(x.dtype, (g.size(), *(g.size() if dim == 1 else dim for dim in x.shape))))


moves(
    "expand_as",
    infer=_infer_expand_as,
    reference=lambda x, like: np.broadcast_to(x, like.shape),
    propose=_propose_expand_as,
    alias=Alias.NEVER,
    onnx=lambda n: n.call("Expand", n.x, step(n, "Shape", n.y)),
)

# The start of a buffer that was made for the longest sequence, as long as another tensor is along `like_axis`.
moves(
    "slice_like",
    infer=_infer_slice_like,
    reference=lambda x, like, axis, like_axis: x.take(np.arange(like.shape[like_axis]), axis),
    propose=_propose_slice_like,
    ranks=ranks_from(1),
    alias=Alias.NEVER,
    onnx=_onnx_slice_like,
)
