"""An ONNX node as the numerics see it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

import numpy as np

from graphrift.cases.onnx_model.plan import Step
from graphrift.cases.onnx_model.protos import op_name
from graphrift.ir.types import NUMPY, Array
from graphrift.numerics.traits import ACCUMULATING, Traits, scaling, scattering, traits_of
from graphrift.numerics.values import FORMATS, Operator, Value, count_terms, float_name

Compute = Callable[[Sequence[Any]], Sequence[Any]]

# Their results' types, or their bits, follow from their operands' types.
_TYPED = ("BitCast", "CastLike", "DequantizeLinear", "EyeLike", "OneHot", "Range", "Resize", "Upsample")


@cache
def traits_by_type(op: str) -> Traits:
    """ONNX says which of equal elements comes first."""
    return traits_of(op_name(op.removeprefix("ai.onnx.ml."))) - {"ties"}


def traits(step: Step) -> Traits:
    own = scattering(traits_by_type(step.op), step.attrs.get("reduction", b"none") != b"none")
    own = scaling(own | {"saturates"} if "bounds" in own else own, step.attrs)
    # Before opset 7, broadcasting followed an `axis` attribute.
    return own - {"elementwise"} if "axis" in step.attrs else own


def carried(step: Step, operands: Sequence[Value], wide: str) -> list[Value]:
    """With floats in the `wide` type or a wider one, as a compiler may carry them, if the kernel allows."""
    own = traits_by_type(step.op)
    widens = step.op not in _TYPED and ("traced" in own or "elementwise" in own or "product" in own)
    widens = (widens and not own >= {"approximates", "ranks"}) or ("exact" in own and "jumps" in own)
    values = []
    for value in operands:
        if dtype := value.float_type:
            carry = wide if widens and FORMATS[wide].digits > FORMATS[dtype].digits else dtype
            if value.data.dtype != NUMPY[carry]:
                value = replace(value, data=value.data.astype(NUMPY[carry]), nominal=dtype)
        values.append(value)
    return values


def operator(step: Step, operands: Sequence[Value], compute: Compute, noisy: bool) -> Operator:
    own, arrays = traits(step), [value.data for value in operands]
    first = next((value for value in operands if value.float_type), None)

    def kernel(given: Sequence[Any]) -> list[Value]:
        return list(map(presented, compute(given)))

    def presented(result: Any) -> Value:
        dtype = float_name(result)
        if first is not None and step.op != "Cast" and dtype == float_name(first.data):
            dtype = first.float_type
        if noisy and dtype and result.itemsize < 4:
            result = result.astype(np.float32)
        return Value(result, nominal=dtype)

    terms = _terms(step, arrays, compute) if noisy and own & ACCUMULATING else 1
    return Operator(own, kernel, terms, open=_left_open(step, own, arrays))


def _terms(step: Step, arrays: Sequence[Any], compute: Compute) -> int:
    op = step.op
    if op in ("Sum", "Mean"):
        return len(arrays)
    if op in ("BatchNormalization", "Range", "Resize", "Upsample") or op.startswith(
        ("QLinear", "ai.onnx.ml")
    ):
        return 1
    if op == "Conv":
        return int(prod(arrays[1].shape[1:]))
    if op in ("MatMul", "Gemm"):
        return int(arrays[0].shape[0 if step.attrs.get("transA") else -1])
    if "kernel_shape" in step.attrs and op.endswith("Pool"):
        return int(prod(step.attrs["kernel_shape"]))
    if op.startswith(("Reduce", "Global")):
        return int(max(1, arrays[0].size // max(1, compute(arrays)[0].size)))
    return count_terms([array.shape for array in arrays if isinstance(array, np.ndarray)], arrays[0].size)


def _left_open(step: Step, own: Traits, arrays: Sequence[Any]) -> Sequence[Any]:
    if step.op == "TopK" and not step.attrs.get("sorted", 1):
        return True, True
    if step.op == "Dropout":
        training = len(arrays) > 2 and arrays[2] is not None and bool(arrays[2])
        return training, training or step.opset < 12
    if "overwrites" in own and all(isinstance(array, np.ndarray) for array in arrays):
        return (_written_twice(step, arrays[0], arrays[1]),)
    return ()


def _written_twice(step: Step, data: Array, indices: Array) -> Array | bool:
    writes = np.zeros(data.shape, np.int32)
    try:
        if step.op == "ScatterND":
            where = list(np.moveaxis(indices, -1, 0))
        else:
            where = list(np.indices(indices.shape))
            where[step.attrs.get("axis", 0)] = indices
        np.add.at(writes, tuple(where), 1)
    except (IndexError, ValueError):
        return True  # The kernel says better what is wrong.
    return writes > 1
