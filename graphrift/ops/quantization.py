"""Linear quantization as ONNX defines it. Without a zero point the integers are uint8.

A reference does not see the zero point's dtype. The attribute `to` repeats it, and is needed only where a
value saturates and the zero point would fit both dtypes.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from graphrift.ir.types import Array, TensorType, require, size_of
from graphrift.ops.phrases import along, invoke, operands
from graphrift.ops.products import matmul_shape
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal
from graphrift.ops.record import define
from graphrift.ops.rules import axis_in, same_dtype
from graphrift.ops.site import Site

BYTES = ("uint8", "int8")
RANGES = {"uint8": (0, 255), "int8": (-128, 127)}
SCALES = (0.05, 0.1, 0.02, 0.125, 0.03125, 1.0)


def _check(
    x: TensorType, scale: TensorType, zero: TensorType | None, axis: int, to: str | None = None
) -> str:
    """Returns the integers' dtype."""
    require(scale.dtype == "float32" and scale.static, "the scale is static and float32")
    require(
        not scale.rank or scale.shape == (x.shape[axis_in(axis, x.rank)],),
        "there is one scale, or one a slice",
    )
    require(zero is None or (zero.shape == scale.shape and zero.dtype in BYTES), "the zero point is wrong")
    dtype = zero.dtype if zero else "uint8"
    require(to in (None, dtype), "`to` is the zero point's dtype")
    return dtype


@operands(2, 3)
def _infer_quantize(
    x: TensorType, scale: TensorType, zero: TensorType | None = None, **attrs: Any
) -> TensorType:
    return x.typed(_check(x, scale, zero, **attrs))


@operands(2, 3)
def _infer_fake(x: TensorType, scale: TensorType, zero: TensorType | None = None, **attrs: Any) -> TensorType:
    _check(x, scale, zero, **attrs)
    return x


@operands(2, 3)
def _infer_dequantize(
    x: TensorType, scale: TensorType, zero: TensorType | None = None, *, axis: int
) -> TensorType:
    _check(x, scale, zero, axis)
    same_dtype(x, zero)
    return x.typed("float32")


def _aligned(x: Array, scale: Array, zero: Array | None, axis: int) -> tuple[Array, Any]:
    require(x.size and (scale > 0).all(), "the input is empty, or a scale is not positive")
    shape = (-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if scale.ndim else ()
    return scale.reshape(shape), 0 if zero is None else zero.reshape(shape)


def _known_dtype(zero: Array | None, to: str | None) -> str | None:
    return to or ("uint8" if zero is None or (zero > 127).any() else "int8" if (zero < 0).any() else None)


def _quantize(x: Array, scale: Array, zero: Array | None = None, *, axis: int, to: str | None) -> Any:
    scale, offset = _aligned(x, scale, zero, axis)
    require((np.abs(x / scale) < 2**30).all(), "kernels convert to int32 before they saturate")
    steps, dtype = np.rint(x / scale) + offset, _known_dtype(zero, to)
    return np.clip(steps, *RANGES[dtype]) if dtype else steps


def _dequantize(x: Array, scale: Array, zero: Array | None = None, *, axis: int) -> Any:
    scale, offset = _aligned(x, scale, zero, axis)
    return (x - offset) * scale


def _fake(x: Array, scale: Array, zero: Array | None = None, *, axis: int, to: str | None) -> Any:
    steps = _quantize(x, scale, zero, axis=axis, to=to)
    require(
        _known_dtype(zero, to) or ((steps >= 0) & (steps <= 127)).all(), "give `to`: a value may saturate"
    )
    return _dequantize(steps, scale, zero, axis=axis)


def _propose_parameters(g: Proposer, x: Value, dtype: str, **attrs: Any) -> Proposal:
    axis = g.axis(x.rank) if x.rank and g.draw.chance(0.3) else None
    shape = () if axis is None else (size_of(x.shape[axis]),)
    zeros = (128, 0, 120, 3) if dtype == "uint8" else (0, 0, -5, 10, -128)
    scale, zero = (
        np.reshape([g.draw.choice(among) for _ in range(prod(shape))], shape) for among in (SCALES, zeros)
    )
    omitted = dtype == "uint8" and g.draw.chance(0.2)
    point = None if omitted else g.holding(zero, dtype)
    return proposal(x, g.holding(scale, "float32"), point, axis=None if axis == 1 else axis, **attrs)


def _propose_quantize(g: Proposer, x: Value) -> Proposal:
    dtype = g.draw.choice(BYTES)
    return _propose_parameters(g, x, dtype, to=dtype)


def _integers(n: Site) -> str:
    return n.types[2].dtype if n.has(2) else "uint8"


class _Python(NamedTuple):
    """The words in which torch and TensorFlow differ here."""

    module: str
    cast: str
    clip: str


_TORCH = _Python("torch", "{}.to({})", "torch.clamp")
_TF = _Python("tf", "tf.cast({}, {})", "tf.clip_by_value")


def _cast(words: _Python, n: Site, text: str, dtype: str) -> str:
    return words.cast.format(text, n.dtype(dtype))


def _offset(words: _Python, n: Site, sign: str) -> str:
    return f" {sign} {_cast(words, n, along(n, 2, n.axis), 'float32')}" if n.has(2) else ""


def _steps(words: _Python, n: Site) -> str:
    """The integers, still as floats."""
    rounded = f"{words.module}.round({n.x} / {along(n, 1, n.axis)}){_offset(words, n, '+')}"
    return n.let(invoke(words.clip, rounded, *RANGES[_integers(n)]))


def _scaled(words: _Python, n: Site, steps: str) -> str:
    centred = f"({steps}{_offset(words, n, '-')})" if n.has(2) else steps
    return f"{centred} * {along(n, 1, n.axis)}"


def _torch_fake(n: Site) -> str:
    require(n.has(2), "it needs a zero point")
    zero, limits = f"{n.z}.int()", RANGES[_integers(n)]
    if n.types[1].rank:
        return invoke(
            "torch.fake_quantize_per_channel_affine", n.x, n.y, zero, n.axis % n.types[0].rank, *limits
        )
    return invoke("torch.fake_quantize_per_tensor_affine", n.x, n.scalar(1), n.scalar(2), *limits)


def _onnx(n: Site, op: str, x: str) -> str:
    require(n.opset >= 13 or not n.types[1].rank, "this opset has one scale")
    return n.call(op, x, n.y, n.z, axis=n.given.get("axis"))


QUANTIZING: dict[str, Any] = {
    "family": "linear",
    "propose": _propose_quantize,
    "defaults": {"axis": 1, "to": None},
}

define(
    "quantize",
    ("float32",),
    infer=_infer_quantize,
    reference=_quantize,
    onnx=lambda n: _onnx(n, "QuantizeLinear", n.x),
    torch=lambda n: _cast(_TORCH, n, _steps(_TORCH, n), _integers(n)),
    tf=lambda n: _cast(_TF, n, _steps(_TF, n), _integers(n)),
    **QUANTIZING,
)
define(
    "fake_quantize",
    ("float32",),
    infer=_infer_fake,
    reference=_fake,
    onnx=lambda n: _onnx(n, "DequantizeLinear", n.let(_onnx(n, "QuantizeLinear", n.x))),
    torch=[_torch_fake, lambda n: _scaled(_TORCH, n, _steps(_TORCH, n))],
    tf=lambda n: _scaled(_TF, n, _steps(_TF, n)),
    **QUANTIZING,
)
define(
    "dequantize",
    BYTES,
    family="linear",
    infer=_infer_dequantize,
    reference=_dequantize,
    propose=lambda g, x: _propose_parameters(g, x, x.dtype),
    defaults={"axis": 1},
    onnx=lambda n: _onnx(n, "DequantizeLinear", n.x),
    torch=lambda n: _scaled(_TORCH, n, _cast(_TORCH, n, n.x, "float32")),
    tf=lambda n: _scaled(_TF, n, _cast(_TF, n, n.x, "float32")),
)


@operands(2, 4)
def _infer_matmul_integer(a: TensorType, b: TensorType, *zeros: TensorType | None) -> TensorType:
    require(b.dtype in BYTES and b.rank > 1, "the factors are matrices of bytes")
    for factor, zero in zip((a, b), zeros):
        require(zero in (None, factor.shaped(())), "a zero point is a scalar of its factor's dtype")
    return TensorType("int32", matmul_shape(a.shape, b.shape))


def _matmul_integer(a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None) -> Any:
    return (a - (0 if a_zero is None else a_zero)) @ (b - (0 if b_zero is None else b_zero))


def _propose_matmul_integer(g: Proposer, x: Value) -> Proposal:
    b = g.weight(g.draw.choice(BYTES), (x.shape[-1], g.size()))
    zeros = [g.holding(g.draw.choice((0, 1, 5)), v.dtype) if g.draw.chance(0.6) else None for v in (x, b)]
    return proposal(x, b, *zeros)


def _widened_product(words: _Python, n: Site) -> str:
    factors = [
        " - ".join(_cast(words, n, n.arg(index), "int32") for index in (side, side + 2) if n.has(index))
        for side in (0, 1)
    ]
    return invoke(f"{words.module}.matmul", *factors)


define(
    "matmul_integer",
    BYTES,
    family="linear",
    infer=_infer_matmul_integer,
    reference=_matmul_integer,
    # Without VNNI, x86 kernels add pairs of products in 16 bits and saturate, as their makers document.
    defined=lambda a, b, *zeros: a.size and b.size and np.abs(b).max() <= 64,
    propose=_propose_matmul_integer,
    ranks=(2, 3, 4),
    onnx="MatMulInteger",
    torch=lambda n: _widened_product(_TORCH, n),
    tf=lambda n: _widened_product(_TF, n),
)
