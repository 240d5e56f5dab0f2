"""Inputs that suit an ONNX model, going by what reads them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from onnx import NodeProto, numpy_helper, shape_inference

from graphrift.cases import limits
from graphrift.cases.onnx_model import protos
from graphrift.cases.onnx_model.operators import traits_by_type
from graphrift.cases.onnx_model.parts import Parts
from graphrift.ir.types import Array, TensorType
from graphrift.loaders.made_inputs import Shapes, Style, elements, factors, summands

_SHAPE_ELEMENTS = 64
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
    for name, array in feed.items():
        steered = [node for node, index in readers[name] if index == 1 and node.op_type in _SIZES]
        if steered and array.dtype.kind == "i" and array.size:
            node = steered[0]
            if (data := known.get(node.input[0]) or _inferred(parts, feed).get(node.input[0])) is not None:
                feed[name] = np.reshape(_SIZES[node.op_type](node, data, array, rng), array.shape).astype(
                    array.dtype
                )
    return feed


def _inferred(parts: Parts, feed: Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
    """The shapes that follow from those of the feed."""
    small = {name: array for name, array in parts.constants.items() if array.size <= _SHAPE_ELEMENTS}
    model = protos.copy(parts.header)
    model.graph.node.extend(parts.nodes)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in small.items())
    model.graph.input.extend(protos.declaration(name, x) for name, x in {**parts.constants, **feed}.items())
    values = shape_inference.infer_shapes(model, data_prop=True).graph.value_info
    ranked = (
        value for value in values if protos.is_numeric(value) and value.type.tensor_type.HasField("shape")
    )
    types = {value.name: protos.declared_type(value) for value in ranked}
    return {name: type_.sizes for name, type_ in types.items() if type_.static}


def _axis(node: NodeProto, otherwise: int) -> int:
    return int(next((attribute.i for attribute in node.attribute if attribute.name == "axis"), otherwise))


_SIZES: Mapping[str, Callable[[NodeProto, Sequence[int], Array, np.random.Generator], Any]] = {
    "Split": lambda node, shape, like, rng: summands(shape[_axis(node, 0)], like.size, rng),
    "SplitToSequence": lambda node, shape, like, rng: summands(shape[_axis(node, 0)], like.size, rng),
    "Reshape": lambda node, shape, like, rng: factors(prod(shape), like.size, rng),
    "Expand": lambda node, shape, like, rng: [max(2, size) for size in (*[1] * like.size, *shape)][
        -like.size :
    ],
    "TopK": lambda node, shape, like, rng: (shape[_axis(node, -1)] + 1) // 2,
}
"""What the second operand may be, given the shape of the first."""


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
    return int(max(1, min(shape) if node.op_type.endswith("ND") else shape[_axis(node, 0)]))
