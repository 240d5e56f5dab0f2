"""Softmax, its relatives, and attention."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphrift.ir.types import FLOATS, Array, TensorType, require, size_of
from graphrift.ops.phrases import (
    FUNCTIONAL,
    invoke,
    number,
    onnx_node,
    operands,
    require_wide,
    step,
)
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal
from graphrift.ops.record import define
from graphrift.ops.rules import axis_in, require_surely_stretches, same_dtype
from graphrift.ops.site import Site


def _log_softmax(x: Array, axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _softmax(x: Array, axis: int) -> Any:
    result = np.exp(_log_softmax(x, axis))
    # Far below the absolute error that is allowed here, and a tiny value would make the graph invalid.
    return np.where(result < 1e-17, 0, result)


def _hardmax(x: Array, axis: int) -> Array:
    result = np.zeros_like(x)
    np.put_along_axis(result, x.argmax(axis, keepdims=True), 1, axis)
    return result


def _along_axis(name: str, reference: Callable[..., Any], **spellings: Any) -> None:
    @operands(1)
    def infer(x: TensorType, *, axis: int) -> TensorType:
        axis_in(axis, x.rank)
        return x

    define(
        name,
        FLOATS,
        family="normalization",
        infer=infer,
        reference=reference,
        defined=lambda x, axis: x.shape[axis],
        propose=lambda g, x: proposal(x, axis=g.axis(x.rank) if g.draw.chance(0.75) else None),
        defaults={"axis": -1},
        ranks=(1, 2, 3, 4, 5),
        **spellings,
    )


# fmt: off
_along_axis("softmax", _softmax, onnx="Softmax", torch=["torch.softmax({x}, {axis})", FUNCTIONAL + ".softmax({x}, dim={axis})"], tf="tf.nn.softmax({x}, {axis})")
_along_axis("log_softmax", _log_softmax, onnx="LogSoftmax", torch="torch.log_softmax({x}, {axis})", tf="tf.nn.log_softmax({x}, {axis})")
_along_axis("hardmax", _hardmax, onnx="Hardmax")
# fmt: on


@operands(3, 4)
def _infer_attention(
    query: TensorType,
    key: TensorType,
    value: TensorType,
    mask: TensorType | None = None,
    *,
    scale: float | None,
    is_causal: int,
) -> TensorType:
    """Each is [batch, heads, length, size] or [batch, length, size]. A mask is added, or true where it keeps."""
    dtype = same_dtype(query, key, value)
    require(key.shape[:-1] == value.shape[:-1] and query.shape[:-2] == key.shape[:-2], "the batches differ")
    require(size_of(query.shape[-1]) == key.shape[-1], "the query and the key differ in size")
    require(not {0, None} & {*query.shape, *value.shape}, "the sizes must be known, and not zero")
    require(is_causal in (0, 1) and (scale is None or scale > 0), "an attribute is wrong")
    if mask:
        scores = (*query.shape[:-1], key.shape[-2])
        require(not is_causal and mask.dtype in (dtype, "bool"), "the mask is wrong")
        require(mask.shape[-2:] == scores[-2:], "the mask covers every pair")
        require_surely_stretches(mask.shape, scores)
    return query.shaped((*query.shape[:-1], value.shape[-1]))


def _scale(scale: float | None, size: Any) -> float:
    return float(size**-0.5 if scale is None else scale)


def _attention(
    query: Array, key: Array, value: Array, mask: Array | None = None, *, scale: float | None, is_causal: int
) -> Any:
    scores = query @ key.swapaxes(-1, -2) * _scale(scale, query.shape[-1])
    require((np.abs(scores) < 1000).all(), "a score may overflow")
    if is_causal:
        mask = np.tri(*scores.shape[-2:], dtype=bool)
    if mask is not None and mask.dtype == bool:
        require(mask.any(-1).all(), "frameworks disagree on a row that is all masked")
        scores = np.where(mask, scores, -np.inf)
    elif mask is not None:
        scores = scores + mask
    return _softmax(scores, -1) @ value


def _propose_attention(g: Proposer, x: Value) -> Proposal:
    length = x.shape[-2] if g.draw.chance(0.5) else g.size()
    key = g.operand(x.dtype, (*x.shape[:-2], length, x.shape[-1]))
    value = g.operand(x.dtype, (*x.shape[:-2], length, x.shape[-1] if g.draw.chance(0.7) else g.size()))
    way = g.draw.choice(("plain", "plain", "causal", "added", "kept"))
    mask = None
    if way == "added":
        batch = [dim if g.draw.chance(0.5) else 1 for dim in x.shape[:-2]] * g.draw.chance(0.5)
        mask = g.operand(x.dtype, (*batch, x.shape[-2], length))
    elif way == "kept":
        mask = g.holding(np.tri(size_of(x.shape[-2]), size_of(length), g.draw.integer(0, 1))[::-1], "bool")
    scale = g.draw.choice((None, None, 1.0, 0.25, 0.5))
    return proposal(x, key, value, mask, scale=scale, is_causal=1 if way == "causal" else None)


def _onnx_attention(n: Site) -> str:
    require(n.types[0].rank == 4, "with three axes Attention splits the heads itself")
    return onnx_node("Attention", "scale")(n)


def _kept(n: Site) -> str | None:
    """The boolean mask, if there is one."""
    if n.is_causal:
        return n.literal(np.tri(size_of(n.types[0].shape[-2]), size_of(n.types[1].shape[-2])), "bool")
    return n.arg(3) if n.has(3) and n.types[3].dtype == "bool" else None


def _site_scale(n: Site) -> float:
    require_wide(n)
    return _scale(n.scale, n.types[0].shape[-1])


def _onnx_steps(n: Site) -> str:
    rank = n.types[0].rank
    key = step(n, "Transpose", n.y, perm=[*range(rank - 2), rank - 1, rank - 2])
    scores = step(n, "Mul", step(n, "MatMul", n.x, key), number(n, _site_scale(n)))
    if kept := _kept(n):
        scores = step(n, "Where", kept, scores, number(n, -1e9))
    elif n.has(3):
        scores = step(n, "Add", scores, n.arg(3))
    return n.call("MatMul", step(n, "Softmax", scores, axis=-1), n.z)


def _python_steps(n: Site, product: str, where: str, softmax: str) -> str:
    scores = n.let(f"{product} * {_site_scale(n)}")
    if kept := _kept(n):
        scores = n.let(f"{where}({kept}, {scores}, {number(n, -1e9)})")
    elif n.has(3):
        scores = n.let(f"{scores} + {n.arg(3)}")
    return f"{softmax}({scores}, -1) @ {n.z}"


define(
    "attention",
    FLOATS,
    family="normalization",
    infer=_infer_attention,
    reference=_attention,
    propose=_propose_attention,
    defaults={"scale": None, "is_causal": 0},
    ranks=(4, 3),
    onnx=[_onnx_attention, _onnx_steps],
    torch=[
        lambda n: invoke(
            f"{FUNCTIONAL}.scaled_dot_product_attention",
            *n.args,
            is_causal=bool(n.is_causal) or None,
            scale=n.scale,
        ),
        lambda n: _python_steps(n, f"{n.x} @ {n.y}.transpose(-2, -1)", "torch.where", "torch.softmax"),
    ],
    tf=lambda n: _python_steps(n, f"tf.matmul({n.x}, {n.y}, transpose_b=True)", "tf.where", "tf.nn.softmax"),
)
