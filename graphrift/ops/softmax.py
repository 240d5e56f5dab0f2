"""Softmax, its relatives, and attention."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrift.ir.types import FLOATS, Array, TensorType, require, size_of
from graphrift.ops.phrases import (
    FUNCTIONAL,
    invoke,
    number,
    operands,
    require_wide,
    step,
)
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal
from graphrift.ops.record import define
from graphrift.ops.rules import axis_in, require_surely_stretches, same_dtype
from graphrift.ops.site import Site
from graphrift.ops.subscripts import only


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


def _along_axis(
    name: str, function: Callable[..., Any], onnx: str, torch: Sequence[str] = (), tf: Sequence[str] = ()
) -> None:
    """With `flat`, the axis and all after it count as one, as they do in ONNX before opset 13."""

    @operands(1)
    def infer(x: TensorType, *, axis: int, flat: int) -> TensorType:
        axis_in(axis, x.rank)
        require(flat in (0, 1), "a flag is 0 or 1")
        return x

    def reference(x: Array, axis: int, flat: int) -> Any:
        return function(x.reshape(*x.shape[:axis], -1), -1).reshape(x.shape) if flat else function(x, axis)

    def propose(g: Proposer, x: Value) -> Proposal:
        if x.rank > 2 and g.draw.chance(0.15):
            return proposal(x, axis=g.draw.integer(0, x.rank - 2), flat=1)
        return proposal(x, axis=g.axis(x.rank) if g.draw.chance(0.75) else None)

    def node(n: Site) -> str:
        last = n.axis in (-1, n.out[0].rank - 1)
        require(last or n.flat == (n.opset < 13), "this opset reads the axis otherwise")
        if n.opset >= 13:
            return n.call(onnx, n.x, axis=n.given.get("axis"))
        return n.call(onnx, n.x, axis=None if n.axis % n.out[0].rank == 1 else n.axis)

    define(
        name,
        FLOATS,
        family="normalization",
        infer=infer,
        reference=reference,
        defined=lambda x, axis, flat: x.size if flat else x.shape[axis],
        propose=propose,
        defaults={"axis": -1, "flat": 0},
        ranks=(1, 2, 3, 4, 5),
        onnx=node,
        torch=[only(lambda n: not n.flat, text) for text in torch],
        tf=[only(lambda n: not n.flat, text) for text in tf],
    )


# fmt: off
_along_axis("softmax", _softmax, "Softmax", ["torch.softmax({x}, {axis})", FUNCTIONAL + ".softmax({x}, dim={axis})"], ["tf.nn.softmax({x}, {axis})"])
_along_axis("log_softmax", _log_softmax, "LogSoftmax", ["torch.log_softmax({x}, {axis})"], ["tf.nn.log_softmax({x}, {axis})"])
_along_axis("hardmax", _hardmax, "Hardmax")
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
    blank_rows: int,
) -> TensorType:
    """Each is [batch, heads, length, size] or [batch, length, size]. A mask is added, or true where it keeps.

    Several heads of the query may share one of the key. With `blank_rows`, a row that keeps nothing gives 0.
    """
    dtype = same_dtype(query, key, value)
    require(key.shape[:-1] == value.shape[:-1] and key.rank == query.rank, "the batches differ")
    if query.shape[:-2] != key.shape[:-2]:
        require(query.rank == 4 and query.shape[0] == key.shape[0] and key.shape[1], "the batches differ")
        require(size_of(query.shape[1]) % size_of(key.shape[1]) == 0, "the heads do not form groups")
    require(size_of(query.shape[-1]) == key.shape[-1], "the query and the key differ in size")
    require(not {0, None} & {*query.shape, *value.shape}, "the sizes must be known, and not zero")
    require({is_causal, blank_rows} <= {0, 1} and (scale is None or scale > 0), "an attribute is wrong")
    if mask:
        scores = (*query.shape[:-1], key.shape[-2])
        require(not is_causal and mask.dtype in (dtype, "bool"), "the mask is wrong")
        require(mask.rank >= 2 and mask.shape[-1] == scores[-1], "the mask covers every key")
        require_surely_stretches(mask.shape, scores)
    return query.shaped((*query.shape[:-1], value.shape[-1]))


def _scale(scale: float | None, size: Any) -> float:
    return float(size**-0.5 if scale is None else scale)


def _attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    *,
    scale: float | None,
    is_causal: int,
    blank_rows: int,
) -> Any:
    key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.swapaxes(-1, -2) * _scale(scale, query.shape[-1])
    require((np.abs(scores) < 1000).all(), "a score may overflow")
    if is_causal:
        mask = np.tri(*scores.shape[-2:], dtype=bool)
    if mask is not None and mask.dtype == bool:
        kept = mask.any(-1, keepdims=True)
        require(blank_rows or kept.all(), "a row is all masked")
        return np.where(kept, _softmax(np.where(mask | ~kept, scores, -np.inf), -1), 0) @ value
    return _softmax(scores if mask is None else scores + mask, -1) @ value


def _propose_attention(g: Proposer, x: Value) -> Proposal:
    length = x.shape[-2] if g.draw.chance(0.5) else g.size()
    heads = x.shape[:-2]
    if x.rank == 4 and g.draw.chance(0.15):
        heads = (x.shape[0], g.draw.choice([count for count in (1, 2) if size_of(x.shape[1]) % count == 0]))
    key = g.operand(x.dtype, (*heads, length, x.shape[-1]))
    value = g.operand(x.dtype, (*heads, length, x.shape[-1] if g.draw.chance(0.7) else g.size()))
    way = g.draw.choice(("plain", "plain", "causal", "added", "kept"))
    mask, blank, rows = None, False, 1 if g.draw.chance(0.25) else x.shape[-2]
    if way == "added":
        batch = [dim if g.draw.chance(0.5) else 1 for dim in x.shape[:-2]] * g.draw.chance(0.5)
        mask = g.operand(x.dtype, (*batch, rows, length))
    elif way == "kept":
        blank = g.draw.chance(0.3)
        diagonal = -1 if blank else g.draw.integer(0, 1)
        mask = g.holding(np.tri(size_of(rows), size_of(length), diagonal)[::-1], "bool")
    scale, causal = g.draw.choice((None, None, 1.0, 0.25, 0.5)), 1 if way == "causal" else None
    return proposal(x, key, value, mask, scale=scale, is_causal=causal, blank_rows=int(blank) or None)


def _grouped(n: Site) -> bool:
    return n.types[0].shape[:-2] != n.types[1].shape[:-2]


def _onnx_attention(n: Site) -> str:
    require(n.types[0].rank == 4, "with three axes Attention splits the heads itself")
    return n.call("Attention", *n.args, scale=n.scale and float(n.scale), is_causal=n.given.get("is_causal"))


def _kept(n: Site) -> str | None:
    """The boolean mask, if there is one."""
    if n.is_causal:
        return n.literal(np.tri(size_of(n.types[0].shape[-2]), size_of(n.types[1].shape[-2])), "bool")
    return n.arg(3) if n.has(3) and n.types[3].dtype == "bool" else None


def _site_scale(n: Site) -> float:
    require(not (_grouped(n) or n.blank_rows), "only the fused operators define this")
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
    defaults={"scale": None, "is_causal": 0, "blank_rows": 0},
    ranks=(4, 3),
    onnx=[_onnx_attention, _onnx_steps],
    torch=[
        lambda n: invoke(
            f"{FUNCTIONAL}.scaled_dot_product_attention",
            *n.args,
            is_causal=bool(n.is_causal) or None,
            scale=n.scale,
            enable_gqa=_grouped(n) or None,
        ),
        lambda n: _python_steps(n, f"{n.x} @ {n.y}.transpose(-2, -1)", "torch.where", "torch.softmax"),
    ],
    tf=lambda n: _python_steps(n, f"tf.matmul({n.x}, {n.y}, transpose_b=True)", "tf.where", "tf.nn.softmax"),
)
