"""Operators that `onnx.reference` gets wrong, or computes one element at a time.

Each returns None for the forms that it leaves to `onnx.reference`.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from graphrift.ir.types import Array, require

Attributes: TypeAlias = Mapping[str, Any]
Correction: TypeAlias = Callable[[Sequence[Any], Attributes, int], Array | None]


def _wide(x: Array) -> Array:
    return x.astype(np.float32) if x.dtype.itemsize < 4 else x


def _flattening(op: str, operands: Sequence[Any], attrs: Attributes, opset: int) -> Array | None:
    """Before opset 13 the softmax family works on the input flattened to a matrix at `axis`."""
    [x] = operands
    if opset >= 13 or not x.size:
        return None
    rows = _wide(x).reshape(math.prod(x.shape[: attrs.get("axis", 1)]), -1)
    shifted = rows - rows.max(1, keepdims=True)
    total = np.exp(shifted).sum(1, keepdims=True)
    if op == "Hardmax":
        result = np.arange(rows.shape[1]) == rows.argmax(1, keepdims=True)
    else:
        result = np.exp(shifted) / total if op == "Softmax" else shifted - np.log(total)
    return np.asarray(result).reshape(x.shape)


def _batch_normalization(operands: Sequence[Any], attrs: Attributes, opset: int) -> Array | None:
    """With one output these opsets infer; `onnx.reference` mixes in the batch's statistics."""
    if not 7 <= opset < 14 or not attrs.get("spatial", 1):
        return None
    x = _wide(operands[0])
    scale, bias, mean, variance = (_wide(a).reshape(-1, *[1] * (x.ndim - 2)) for a in operands[1:])
    return np.asarray((x - mean) / np.sqrt(variance + attrs.get("epsilon", 1e-5)) * scale + bias)


def _erf(operands: Sequence[Any], attrs: Attributes, opset: int) -> Array:
    """`onnx.reference` rounds to float32 whatever the type."""
    [x] = operands
    return np.fromiter(map(math.erf, x.astype(np.float64).ravel().tolist()), np.float64).reshape(x.shape)


def _unsqueeze(operands: Sequence[Any], attrs: Attributes, opset: int) -> Array | None:
    """`onnx.reference` inserts an attribute's axes one by one, which is right only in rising order."""
    return np.expand_dims(operands[0], tuple(attrs["axes"])) if opset < 13 else None


def _matmul_integer(operands: Sequence[Any], attrs: Attributes, opset: int) -> Array:
    """NumPy has a fast product only for floats. In float64 every such sum is exact."""
    a, b, a_zero, b_zero = (0 if x is None else x.astype(np.float64) for x in (*operands, None, None)[:4])
    a_zero = np.reshape(a_zero, (-1, 1)) if np.ndim(a_zero) == 1 < np.ndim(a) else a_zero  # One for each row.
    return np.asarray(np.matmul(a - a_zero, b - b_zero)).astype(np.int64).astype(np.int32)


def _pool(maximum: bool, operands: Sequence[Any], attrs: Attributes, opset: int) -> Array | None:
    if attrs.get("auto_pad", b"NOTSET") != b"NOTSET":
        return None
    x, kernel = _wide(operands[0]), attrs["kernel_shape"]
    rank = len(kernel)
    strides, dilations = (attrs.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads = attrs.get("pads", [0] * 2 * rank)
    padding, overhang, offsets = [(0, 0)] * 2, [(0, 0)] * 2, []
    for size, taps, stride, dilation, before, after in zip(
        x.shape[2:], kernel, strides, dilations, pads[:rank], pads[rank:], strict=True
    ):
        room = size + before + after - dilation * (taps - 1) - 1
        require(room >= 0, "the pooling window is larger than the input")
        steps = room // stride
        # `ceil_mode` adds a window, unless that would start in the padding.
        steps += bool(attrs.get("ceil_mode") and room % stride and (steps + 1) * stride < size + before)
        padding.append((before, after))
        overhang.append((0, max(0, steps * stride - room)))
        offsets.append([slice(k * dilation, k * dilation + steps * stride + 1, stride) for k in range(taps)])

    def fold(combine: Any, array: Array, pad: float, beyond: float) -> Array:
        padded: Any = np.pad(np.pad(array, padding, constant_values=pad), overhang, constant_values=beyond)
        return np.asarray(reduce(combine, (padded[..., *window] for window in itertools.product(*offsets))))

    if maximum:
        return fold(np.maximum, x, -np.inf, -np.inf)
    counts = fold(np.add, np.ones((1, 1, *x.shape[2:]), x.dtype), attrs.get("count_include_pad", 0), 0)
    return np.asarray(fold(np.add, x, 0, 0) / counts)


# For nodes with one output, which has the first operand's type unless it is returned as int32.
CORRECTIONS: dict[str, Correction] = {
    **{op: partial(_flattening, op) for op in ("Softmax", "LogSoftmax", "Hardmax")},
    "BatchNormalization": _batch_normalization,
    "Erf": _erf,
    "Unsqueeze": _unsqueeze,
    "MatMulInteger": _matmul_integer,
    "MaxPool": partial(_pool, True),
    "AveragePool": partial(_pool, False),
}
