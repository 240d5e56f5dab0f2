"""What quantizers write for language models: weights in blocks, and activations scaled as they come."""

from typing import Any

import numpy as np

from graphrift.ir.types import Array, Invalid, TensorType, require, size_of
from graphrift.ops.phrases import operands, step
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal, sometimes
from graphrift.ops.quantization import BYTES, SCALES
from graphrift.ops.record import define
from graphrift.ops.rules import axis_in, same_dtype, with_dim
from graphrift.ops.site import Site

NIBBLES = {"uint8": ("uint4", 0, 15), "int8": ("int4", -8, 7)}
"""The IR keeps a 4-bit integer in a byte. For each dtype: what it is written as, and its range."""


def blocks_of(x: TensorType, axis: int, block_size: int) -> tuple[int, ...]:
    """The shape of the scales. The last block may be short."""
    size = size_of(x.shape[axis_in(axis, x.rank)])
    return x.shaped(with_dim(x.shape, axis, -(-size // block_size))).sizes


@operands(2, 3)
def _infer_blocks(
    x: TensorType, scale: TensorType, zero: TensorType | None = None, *, axis: int, block_size: int, bits: int
) -> TensorType:
    require(block_size > 0 and bits in (4, 8) and x.size, "an attribute is wrong, or the input is empty")
    require(scale == TensorType("float32", blocks_of(x, axis, block_size)), "there is one scale a block")
    require(zero is None or zero.shape == scale.shape, "there is one zero point a block")
    require(scale.size > 1, "a single scale is that of the whole tensor")
    same_dtype(x, zero)
    return x.typed("float32")


def _block_dequantize(
    x: Array, scale: Array, zero: Array | None = None, *, axis: int, block_size: int, bits: int
) -> Any:
    require((scale > 0).all(), "a scale is not positive")
    block = np.arange(x.shape[axis]) // block_size
    return (x - (0 if zero is None else zero.take(block, axis))) * scale.take(block, axis)


def stored_in_blocks(g: Proposer, x: Value, axis: int, block_size: int, bits: int) -> Proposal:
    """Scales and zero points for `x`. With 4 bits, a constant of its shape takes its place."""
    _, low, high = NIBBLES[x.dtype]

    def drawn(shape: tuple[int, ...], among: Any) -> Array:
        return np.reshape([g.draw.choice(among) for _ in range(np.prod(shape))], shape)

    shape, nibbles = blocks_of(x.type, axis, block_size), range(low, high + 1)
    x = g.constant(drawn(x.type.sizes, nibbles), x.dtype) if bits == 4 else x
    zero = g.constant(drawn(shape, nibbles), x.dtype) if g.draw.chance(0.6) else None
    scale = g.holding(drawn(shape, SCALES), "float32")
    return proposal(
        x, scale, zero, axis=sometimes(g, 1) if axis == 1 else axis, block_size=block_size, bits=bits
    )


def _onnx_integers(n: Site, index: int) -> str:
    if n.bits == 8 or not n.has(index):
        return n.arg(index)
    name, low, high = NIBBLES[n.types[index].dtype]
    if (array := n.value(index)) is None or array.min() < low or array.max() > high:
        raise Invalid("it is no constant of 4 bits")
    nibbles = np.append(array.astype(np.int64) & 15, 0)
    packed = nibbles[:-1:2] | nibbles[1::2] << 4
    shape = ",".join(map(str, n.types[index].sizes))
    return n.let(f"Constant<value = {name}[{shape}] {{{', '.join(map(str, packed))}}}>()")


def _onnx_blocks(n: Site) -> str:
    if n.opset >= 21:
        x, zero = _onnx_integers(n, 0), _onnx_integers(n, 2)
        return n.call("DequantizeLinear", x, n.y, zero, axis=n.given.get("axis"), block_size=n.block_size)
    axis, to = n.axis % n.out[0].rank, int(n.dtype("float32"))
    block = n.literal(np.arange(n.out[0].sizes[axis]) // n.block_size)
    x = step(n, "Cast", n.x, to=to)
    if n.has(2):
        x = step(n, "Sub", x, step(n, "Gather", step(n, "Cast", n.z, to=to), block, axis=axis))
    return n.call("Mul", x, step(n, "Gather", n.y, block, axis=axis))


define(
    "block_dequantize",
    BYTES,
    family="linear",
    infer=_infer_blocks,
    reference=_block_dequantize,
    propose=lambda g, x: stored_in_blocks(
        g, x, g.axis(x.rank), g.draw.choice((2, 2, 3, 1, 16)), g.draw.choice((8, 8, 4))
    ),
    defaults={"axis": 1, "bits": 8},
    ranks=(2, 1, 3),
    onnx=_onnx_blocks,
)


def _unrounded(x: Array) -> tuple[Array, Any, Any]:
    """The steps, the scale and the zero point. The range always holds zero."""
    low, high = x.min(initial=0), x.max(initial=0)
    require(1e-20 < high - low < 1e20, "ONNX gives an empty range no scale, and a vast one overflows")
    scale = (high - low) / 255
    return x / scale, scale, -low / scale


def _dynamic_quantize(x: Array) -> tuple[Any, ...]:
    steps, scale, zero = _unrounded(x)
    return np.clip(np.rint(steps) + np.rint(zero), 0, 255), scale, np.rint(zero)


def _has_no_tie(x: Array) -> bool:
    steps, _, zero = _unrounded(x)
    return bool((np.abs(np.append(steps, zero) % 1 - 0.5) > 1e-3).all())


@operands(1)
def _infer_dynamic_quantize(x: TensorType) -> list[TensorType]:
    return [x.typed("uint8"), x.shaped(()), TensorType("uint8", ())]


define(
    "dynamic_quantize_linear",
    ("float32",),
    family="cast",
    infer=_infer_dynamic_quantize,
    reference=_dynamic_quantize,
    ordinary=_has_no_tie,
    onnx="DynamicQuantizeLinear",
)
