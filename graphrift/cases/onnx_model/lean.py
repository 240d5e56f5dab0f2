"""A large model is kept lean: its weights are arrays beside it, and its initializers only name files."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

from onnx import ModelProto, TensorProto, helper, numpy_helper

from graphrift.cases.onnx_model.protos import copy
from graphrift.emit import onnx_flaws, weights
from graphrift.ir.types import Array, Invalid

# Shape inference may need to read the others, and some are packed in ways that an array is not.
_PLAIN = ("float64", "float32", "float16", "bfloat16", "int8", "uint8")


def large(constants: Mapping[str, Array]) -> dict[str, Array]:
    return weights.large({name: array for name, array in constants.items() if array.dtype.name in _PLAIN})


def stub(name: str, array: Array) -> TensorProto:
    tensor = TensorProto(name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype))
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=weights.file_name(array))
    return tensor


def file_of(tensor: TensorProto) -> str:
    """Empty unless it is a stub."""
    return str(tensor.external_data[0].value) if tensor.data_location == TensorProto.EXTERNAL else ""


def split(model: ModelProto) -> tuple[ModelProto, dict[str, Array]]:
    """The lean model, and the content of each file. `model` is used up."""
    raw = {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in model.graph.initializer
        if tensor.HasField("raw_data") and prod(tensor.dims) >= weights.TENSOR_BYTES // 8
    }
    arrays = large(raw)
    for tensor in model.graph.initializer:
        if tensor.name in arrays:
            tensor.CopyFrom(stub(tensor.name, arrays[tensor.name]))
    # A message never gives back memory, so the old one has to go.
    return ModelProto.FromString(model.SerializeToString()) if arrays else model, weights.by_file(arrays)


def whole(model: ModelProto, files: Mapping[str, Array]) -> ModelProto:
    model = copy(model) if files else model
    for tensor in filter(file_of, model.graph.initializer):
        tensor.CopyFrom(numpy_helper.from_array(files[file_of(tensor)], tensor.name))
    return model


def flaws(model: ModelProto) -> Iterator[tuple[str, Exception]]:
    if any(map(file_of, model.graph.initializer)):
        model = copy(model)
        for tensor in filter(file_of, model.graph.initializer):
            tensor.external_data[0].value = "#"  # So the checker takes the data to be in memory.
    return onnx_flaws.flaws(model)


def require_valid(model: ModelProto, known: Sequence[str] = ()) -> list[str]:
    """Returns the kinds of flaw that it has, which must be among the `known` ones."""
    found = []
    for kind, error in flaws(model):
        if kind not in known:
            raise Invalid(str(error).strip()) from error
        found.append(kind)
    return found
