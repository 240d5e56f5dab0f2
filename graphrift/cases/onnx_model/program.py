"""A model as the source that a worker runs and a repro shows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import onnx
from google.protobuf.message import Message
from onnx import ModelProto, TensorProto, numpy_helper

from graphrift.cases.onnx_model.protos import copy, every_node, tensors
from graphrift.emit.onnx_flaws import check_beyond
from graphrift.emit.program import Program
from graphrift.emit.sources import standalone
from graphrift.ir.types import Array

TEXT_NODES = 80
TEXT_CHARACTERS = 30_000
INLINE_ELEMENTS = 256
WEIGHTS = "weights.bin"

_COMMENTS = ("doc_string", "metadata_props", "denotation")
_WITH_WEIGHTS = """

def load_model():
    model = onnx.parser.parse_model(MODEL)
    onnx.load_external_data_for_model(model, str(HERE))
    return model"""
_LEAN = """\
def load_model():
    model = onnx.load(HERE / "model.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        if tensor.external_data:
            tensor.raw_data = (HERE / tensor.external_data.pop().value).read_bytes()
            tensor.ClearField("data_location")
    return model"""


def binary_program(model: ModelProto, weights: Mapping[str, Array] | None = None) -> Program:
    """`weights` are the files that a lean model names."""
    source, load = (_LEAN, "load_model()") if weights else ("", 'onnx.load(HERE / "model.onnx")')
    files = {"model.onnx": model.SerializeToString()}
    return Program(("import onnx",), source, load, files, weights=weights or {})


def with_flaws(program: Program, kinds: Sequence[str]) -> Program:
    """A tool may turn down a model for its flaws, and what it makes may have them too."""
    _, imports, definitions = standalone(check_beyond)
    source = "\n\n".join(filter(None, [program.source, definitions, f"FLAWS = {list(kinds)!a}"]))
    # Each tool has its own words for a flaw. It names an operator that it does not know, though.
    unknown = [re.match(r"No Op registered for (\w+)", kind) for kind in kinds]
    refusals = [found[1] if found else "" for found in unknown]
    return replace(program, imports=(*program.imports, *imports), source=source, refusals=tuple(refusals))


def text_program(model: ModelProto) -> Program | None:
    """None for a model that is too long to read, or that the text format cannot hold."""
    if sum(1 for _ in every_node(model)) > TEXT_NODES or model.graph.sparse_initializer:
        return None
    lean, weights = copy(model), bytearray()
    for tensor in tensors(lean):
        if prod(tensor.dims) > INLINE_ELEMENTS and tensor.data_type != TensorProto.STRING:
            data = tensor.raw_data or numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data
            tensor.CopyFrom(TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type))
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in (("location", WEIGHTS), ("offset", len(weights)), ("length", len(data))):
                tensor.external_data.add(key=key, value=str(value))
            weights += data
    text = _faithful_text(lean)
    if text is None:
        return None
    source = f'MODEL = """\n{text}\n"""'
    if not weights:
        return Program(("import onnx",), source, "onnx.parser.parse_model(MODEL)")
    return Program(("import onnx",), source + _WITH_WEIGHTS, "load_model()", {WEIGHTS: bytes(weights)})


def _faithful_text(model: ModelProto) -> str | None:
    """The printer leaves some things out, such as the defaults of a function's attributes."""
    try:
        text = "\n".join(line.rstrip() for line in onnx.printer.to_text(model).splitlines())
        text = re.sub(r"\A<\n +(.*,)\n +(.*)\n>", r"<\1 \2>", text)
        # Names are the user's, and must not be able to end the Python string that holds them.
        plain = text.isascii() and text.replace("\n", "").isprintable() and "\\" not in text
        if not plain or '"""' in text or len(text) > TEXT_CHARACTERS:
            return None
        return text if _meaning(onnx.parser.parse_model(text)) == _meaning(model) else None
    except (onnx.parser.ParseError, ValueError, TypeError, RuntimeError, IndexError):
        return None


def _meaning(item: Any) -> Any:
    """A message without its comments, and whichever way its tensors and empty strings are stored."""
    if isinstance(item, TensorProto) and item.data_location != TensorProto.EXTERNAL:
        array = numpy_helper.to_array(item)
        return (
            item.name,
            item.data_type,
            array.shape,
            array.tolist() if array.dtype.hasobject else array.tobytes(),
        )
    if isinstance(item, Message):
        fields = ((field.name, value) for field, value in item.ListFields())
        return {name: _meaning(value) for name, value in fields if name not in _COMMENTS and value != ""}
    return item if isinstance(item, str | bytes | int | float) else list(map(_meaning, item))
