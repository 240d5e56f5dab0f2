"""Operators that put a border around a tensor, or blank a part of it."""

from collections.abc import Sequence

import numpy as np

from graphrift.ir.types import Array, TensorType, require, size_of
from graphrift.ops.layout import moves
from graphrift.ops.proposer import (
    Proposal,
    Proposer,
    Value,
    number,
    proposal,
    signed,
    sometimes,
    unless_default,
)
from graphrift.ops.record import Alias
from graphrift.ops.rules import axes_in, plus, ranks_from, same_dtype
from graphrift.ops.site import Site

_TORCH_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def borders(rank: int, pads: Sequence[int], axes: Sequence[int] | None) -> list[tuple[int, int]]:
    """What comes before and after each axis. `pads` has all the beginnings first, as in ONNX."""
    padded = range(rank) if axes is None else axes_in(axes, rank)
    require(0 < len(pads) == 2 * len(padded), "each axis needs two amounts")
    given = dict(zip(padded, zip(pads, pads[len(padded) :])))
    return [given.get(axis, (0, 0)) for axis in range(rank)]


def _infer_pad(
    x: TensorType,
    value: TensorType | None = None,
    *,
    pads: Sequence[int],
    mode: str,
    axes: Sequence[int] | None,
) -> TensorType:
    same_dtype(x, value)
    require(mode in _TORCH_MODES, "unknown mode")
    require(
        value is None or (value.rank == 0 and mode == "constant"),
        "only a constant border has a value, a scalar",
    )
    pairs = borders(x.rank, pads, axes)
    for dim, pair in zip(x.shape, pairs):
        if cropped := -sum(min(amount, 0) for amount in pair):
            require(mode == "constant" and cropped < size_of(dim), "too much is cropped")
    return x.shaped([plus(dim, sum(pair)) for dim, pair in zip(x.shape, pairs)])


def _pad(
    x: Array, value: Array | None = None, *, pads: Sequence[int], mode: str, axes: Sequence[int] | None
) -> Array:
    pairs = borders(x.ndim, pads, axes)
    if mode != "constant":
        return np.pad(x, pairs, mode)  # type: ignore[call-overload]
    kept = x[
        tuple(slice(max(0, -before), size + min(0, after)) for size, (before, after) in zip(x.shape, pairs))
    ]
    result = np.full(
        [size + sum(pair) for size, pair in zip(x.shape, pairs)], 0 if value is None else value, x.dtype
    )
    result[
        tuple(slice(max(0, before), max(0, before) + size) for size, (before, _) in zip(kept.shape, pairs))
    ] = kept
    return result


def _pad_is_defined(
    x: Array, value: Array | None = None, *, pads: Sequence[int], mode: str, axes: Sequence[int] | None
) -> bool:
    """The frameworks do not agree on going round an axis twice."""
    if mode == "constant":
        return True
    room = (
        max(pair) <= size - (mode == "reflect") for size, pair in zip(x.shape, borders(x.ndim, pads, axes))
    )
    return x.size > 0 and (mode == "edge" or all(room))


def _propose_pad(g: Proposer, x: Value) -> Proposal:
    mode = g.draw.weighted(list(_TORCH_MODES), (60, 18, 16, 6))
    axes = list(range(x.rank))
    padded = axes[-g.draw.integer(1, 2) :] if g.draw.chance(0.7) else axes
    amounts = (1, 0, 2, 1, 0, *((-1,) if mode == "constant" and g.draw.chance(0.3) else ()))
    named = g.draw.shuffled(padded) if g.draw.chance(0.2) else None
    pads = [g.draw.choice(amounts) if axis in padded else 0 for axis in (named or axes) * 2]
    value = g.holding(number(g, x.dtype), x.dtype) if mode == "constant" and g.draw.chance(0.5) else None
    return proposal(
        x, value, pads=pads, mode=unless_default(g, mode, "constant"), axes=named and signed(g, named, x.rank)
    )


def _onnx_pad(n: Site) -> str:
    require(n.mode != "wrap" or n.opset >= 19, "this opset cannot wrap")
    if n.axes is not None and n.opset >= 18:
        return n.call("Pad", n.x, n.literal(n.pads), n.y, n.literal(n.axes), mode=n.given.get("mode"))
    befores, afters = zip(*borders(n.out[0].rank, n.pads, n.axes))
    return n.call("Pad", n.x, n.literal(befores + afters), n.y, mode=n.given.get("mode"))


def _torch_pad(n: Site) -> str:
    rank = n.out[0].rank
    pairs = borders(rank, n.pads, n.axes)[::-1]
    count = max((index + 1 for index, pair in enumerate(pairs) if any(pair)), default=1)
    if n.mode != "constant":
        count = max(count, rank - 2)
        require(count < rank and count <= 3, "torch pads up to three axes that follow one or two others")
    amounts = [amount for pair in pairs[:count] for amount in pair]
    rest = (
        f", value={n.scalar(1)}"
        if n.has(1)
        else ""
        if n.mode == "constant"
        else f", {_TORCH_MODES[n.mode]!r}"
    )
    if n.has(1):
        require(abs(float(np.asarray(n.value(1)))) <= 2**53, "the value travels as a double")
    return f"torch.nn.functional.pad({n.x}, {amounts}{rest})"


def _tf_pad(n: Site) -> str:
    pairs = [list(pair) for pair in borders(n.out[0].rank, n.pads, n.axes)]
    require(min(n.pads) >= 0, "TensorFlow does not crop")
    if n.mode == "constant":
        return f"tf.pad({n.x}, {pairs}{f', constant_values={n.y}' if n.has(1) else ''})"
    require(
        n.out[0].rank <= 5 and (n.mode == "reflect" or (n.mode == "edge" and max(n.pads) <= 1)),
        "no such mirror",
    )
    return f"tf.pad({n.x}, {pairs}, {'REFLECT' if n.mode == 'reflect' else 'SYMMETRIC'!r})"


moves(
    "pad",
    infer=_infer_pad,
    reference=_pad,
    defined=_pad_is_defined,
    propose=_propose_pad,
    defaults={"mode": "constant", "axes": None},
    ranks=ranks_from(1),
    alias=Alias.NEVER,
    onnx=_onnx_pad,
    torch=_torch_pad,
    tf=_tf_pad,
)


def _infer_trilu(x: TensorType, upper: int, k: int) -> TensorType:
    require(upper in (0, 1), "upper is a flag")
    return x


def _tf_trilu(n: Site) -> str:
    width = -n.k if n.upper else n.k
    require(
        width == 0 or 0 < width <= size_of(n.out[0].shape[-2 if n.upper else -1]), "a band holds the diagonal"
    )
    return f"tf.linalg.band_part({n.x}, {f'{width}, -1' if n.upper else f'-1, {width}'})"


moves(
    "trilu",
    infer=_infer_trilu,
    reference=lambda x, upper, k: (np.triu if upper else np.tril)(x, k),
    propose=lambda g, x: proposal(
        x,
        upper=sometimes(g, g.draw.choice((0, 0, 1)), 0.7),
        k=sometimes(g, g.draw.choice((1, -1, 0, 2, -2, 9, -9))),
    ),
    defaults={"upper": 1, "k": 0},
    ranks=ranks_from(2),
    alias=Alias.NEVER,
    onnx=lambda n: n.call("Trilu", n.x, n.literal(n.k) if "k" in n.given else "", upper=n.given.get("upper")),
    torch=lambda n: f"torch.{'triu' if n.upper else 'tril'}({n.x}, {n.k})",
    tf=_tf_trilu,
)
