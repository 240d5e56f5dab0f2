"""An ONNX file, binary or text, with its external data. Sizes are checked before anything is loaded."""

from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf import message, text_format
from onnx import ModelProto, TensorProto, helper

from graphrift.cases import limits
from graphrift.cases.onnx_model import lean, protos
from graphrift.ir.types import Array, Invalid
from graphrift.loaders.formats import HEAD_BYTES, ONNX_TEXT_SUFFIXES, is_onnx_binary, is_onnx_text
from graphrift.loaders.loading import FileError
from graphrift.loaders.onnx_mending import mend
from graphrift.loaders.pastes import uncommented, unfenced
from graphrift.text import as_text

TEXT_BYTES = 256 << 20


def parse_model(path: Path) -> tuple[ModelProto, bool]:
    """The model as the file has it, and whether that is in ONNX's own text format."""
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
            start = unfenced(as_text(head), is_onnx_text)
            looks_like_text = start.lstrip().startswith(("<", "#")) or is_onnx_text(start)
            text = not is_onnx_binary(head) and (looks_like_text or path.suffix.lower() in ONNX_TEXT_SUFFIXES)
            limit = TEXT_BYTES if text else limits.WEIGHT_BYTES
            if path.stat().st_size > limit:
                raise FileError(path, f"the file is larger than the limit of {limit >> 20:,} MiB")
            file.seek(0)
            data = file.read()
    except OSError as error:
        raise FileError(path, f"cannot be read: {error.strerror}") from error
    model, own_text = _from_text(path, as_text(data)) if text else (_from_binary(path, data), False)
    if not model.HasField("graph"):
        raise FileError(path, "holds no ONNX graph; it is truncated, or another kind of file")
    return model, own_text


def _from_binary(path: Path, data: bytes) -> ModelProto:
    try:
        return ModelProto.FromString(data)
    except message.DecodeError as error:
        cause = "is truncated or corrupt" if is_onnx_binary(data) else "is not an ONNX model"
        raise FileError(path, f"{cause}: its {len(data):,} bytes do not parse as a ModelProto") from error


def _from_text(path: Path, text: str) -> tuple[ModelProto, bool]:
    text = unfenced(text, is_onnx_text)
    try:
        if uncommented(text).startswith("ir_version"):
            return text_format.Parse(text, ModelProto()), False
        return onnx.parser.parse_model(text), True
    except (onnx.parser.ParseError, text_format.ParseError, ValueError, IndexError, RuntimeError) as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise FileError(path, f"is truncated or not valid ONNX text: {cause[:400]}") from error


class Read(NamedTuple):
    model: ModelProto
    """It is lean, if it is large."""
    weights: Mapping[str, Array]
    own_text: bool
    changes: Sequence[str]
    """What was mended."""
    flaws: Mapping[str, str]
    """The checker's message for each kind of flaw that is left."""


def read_model(path: Path) -> Read:
    """`parse_model`, with external data loaded, for a model within the limits that may load."""
    model, own_text = parse_model(path)
    try:
        _require_small(model)
    except limits.TooLarge as error:
        raise FileError(path, f"is too large: {error}") from error
    for tensor in protos.tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            _load_external(path, tensor)
    try:
        model, weights = lean.split(model)
        return Read(model, weights, own_text, *mend(model))
    except (Invalid, ValueError, KeyError, TypeError) as error:  # A tensor's bytes may not fit its type.
        cause = "is truncated or not" if not model.opset_import else "is not"
        raise FileError(path, f"{cause} a valid ONNX model: {str(error)[:600]}") from error


def _bytes(tensor: TensorProto, dims: list[int] | None = None) -> int:
    known = tensor.data_type in helper.get_all_tensor_dtypes()
    width = helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize if known else 1
    return int(abs(prod(tensor.dims if dims is None else dims)) * width)


def _require_small(model: ModelProto) -> None:
    sparse = [*model.graph.sparse_initializer]
    for attribute in (attribute for node in protos.every_node(model) for attribute in node.attribute):
        sparse += [attribute.sparse_tensor, *attribute.g.sparse_initializer]
    named = [(tensor.name, _bytes(tensor)) for tensor in protos.tensors(model)]
    named += [(tensor.values.name, _bytes(tensor.values, tensor.dims)) for tensor in sparse]
    for name, size in named:
        limits.require_within(size, limits.TENSOR_BYTES, f"the tensor {name!r}")
    limits.require_within(sum(size for _, size in named), limits.WEIGHT_BYTES, "its weights")


def _load_external(path: Path, tensor: TensorProto) -> None:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, folder = entries.get("location", ""), path.parent.resolve()
    what = f"the external data {location!r} of {tensor.name!r}"
    try:
        target = (folder / location).resolve()
        # Download caches keep a model and its data as links into one folder of blobs.
        if not target.is_relative_to(folder) and not (
            path.is_symlink() and Path(location).name == location and target.parent == path.resolve().parent
        ):
            raise FileError(path, f"{what} is outside the model's folder, and is not read")
        if not target.is_file():
            raise FileError(path, f"{what} is missing; put it next to the model")
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", _bytes(tensor)))
        if offset < 0 or not 0 <= length <= _bytes(tensor):
            raise FileError(path, f"{what} has an offset or a length that does not suit the tensor's shape")
        with target.open("rb") as file:
            if file.read(23) == b"version https://git-lfs":
                raise FileError(path, f"{what} is a Git LFS pointer; fetch the file with `git lfs pull`")
            file.seek(offset)
            tensor.raw_data = data = file.read(length)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise FileError(path, f"{what} cannot be read: {error}") from error
    # Without a length the rest of the file is meant, which for a packed type is under a byte an element.
    if len(data) < length and ("length" in entries or length != prod(tensor.dims)):
        raise FileError(path, f"{what} is truncated: it has {len(data):,} of {length:,} bytes")
    tensor.ClearField("data_location")
    del tensor.external_data[:]
