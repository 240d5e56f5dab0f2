"""Inputs that suit an ONNX model, going by what reads them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import prod

import numpy as np
from onnx import NodeProto

from graphrift.cases import limits
from graphrift.cases.onnx_model import protos
from graphrift.cases.onnx_model.operators import traits_by_type
from graphrift.cases.onnx_model.parts import Parts
from graphrift.ir.types import Array, TensorType
from graphrift.loaders.made_inputs import Shapes, Style, elements

_GATHERS = ("Gather", "GatherElements", "GatherND", "Scatter", "ScatterElements", "ScatterND")


def require_small(types: Mapping[str, TensorType], shapes: Shapes) -> None:
    for name, shape in shapes.items():
        size = prod(shape) * np.dtype(types[name].dtype).itemsize
        limits.require_within(size, limits.TENSOR_BYTES, f"the input {name!r}")
    total = sum(prod(shape) * np.dtype(types[name].dtype).itemsize for name, shape in shapes.items())
    limits.require_within(total, limits.WEIGHT_BYTES, "its inputs")


def make_feed(
    parts: Parts, types: Mapping[str, TensorType], shapes: Shapes, style: Style, rng: np.random.Generator
) -> dict[str, Array]:
    require_small(types, shapes)
    readers = defaultdict(list)
    for node in protos.walk(parts.nodes):
        for index, name in enumerate(node.input):
            readers[name].append((node, index))
    known = {name: array.shape for name, array in parts.constants.items()} | shapes
    feed = {}
    for name, shape in shapes.items():
        dtype = np.dtype(types[name].dtype)
        bounds = [_bound(node, known) for node, index in _uses(name, readers) if _indexes(node, index)]
        feed[name] = np.asarray(elements(name, dtype, shape, min(bounds, default=None), style, rng), dtype)
    return feed


def _uses(name: str, readers: Mapping[str, list[tuple[NodeProto, int]]]) -> Iterator[tuple[NodeProto, int]]:
    """The operands that the input's elements reach unchanged."""
    waiting, seen = [name], {name}
    while waiting:
        for node, index in readers.get(waiting.pop(), ()):
            yield node, index
            traits = traits_by_type(node.op_type)
            moves = "casts" in traits or traits >= {"moves", "traced"}
            if moves and (index == 0 or "joins" in traits):
                waiting += set(node.output) - seen
                seen.update(node.output)


def _indexes(node: NodeProto, index: int) -> bool:
    return node.op_type in _GATHERS and index == 1


def _bound(node: NodeProto, shapes: Mapping[str, tuple[int, ...]]) -> int:
    """The size that the node's indices must stay under. Most axes have at least two elements."""
    shape = shapes.get(node.input[0])
    if not shape:
        return 2
    axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
    return int(max(1, min(shape) if node.op_type.endswith("ND") else shape[axis]))
