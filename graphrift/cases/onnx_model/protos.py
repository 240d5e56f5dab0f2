"""Reading ONNX's protocol buffers: what a node contains, reads and is called."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from graphrift.ir.types import Array, Dim, TensorType
from graphrift.numerics.names import own_to_canonical


def bodies(node: NodeProto) -> dict[str, GraphProto]:
    return {attribute.name: attribute.g for attribute in node.attribute if attribute.HasField("g")}


def walk(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """The nodes, each followed by those of its subgraphs."""
    for node in nodes:
        yield node
        for body in bodies(node).values():
            yield from walk(body.node)


def every_node(model: ModelProto) -> Iterator[NodeProto]:
    for holder in (model.graph, *model.functions):
        yield from walk(holder.node)


def tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Every dense tensor that the model stores, wherever it is."""
    yield from model.graph.initializer
    for node in every_node(model):
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors
            yield from attribute.g.initializer


def reads(node: NodeProto) -> list[str]:
    """The node's operands, then what its subgraphs take from the scope around them."""
    names = [name for name in node.input if name]
    for body in bodies(node).values():
        own = {value.name for value in (*body.input, *body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        used = [name for inner in body.node for name in reads(inner)] + [out.name for out in body.output]
        names += [name for name in used if name not in own]
    return list(dict.fromkeys(names))


def needed(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> tuple[list[NodeProto], set[str]]:
    """The nodes and the values that the outputs depend on."""
    names, kept = set(outputs), []
    for node in reversed(nodes):
        if not names.isdisjoint(node.output):
            kept.append(node)
            names.update(reads(node))
    return kept[::-1], names


def renamed(node: NodeProto, aliases: Mapping[str, str]) -> NodeProto:
    """A node that reads each alias's target instead, in its subgraphs too."""
    if aliases.keys().isdisjoint(reads(node)):
        return node
    edited = copy(node)
    for inner in walk([edited]):
        inner.input[:] = [aliases.get(name, name) for name in inner.input]
    return edited


def copy(proto: Any) -> Any:
    other = type(proto)()
    other.CopyFrom(proto)
    return other


def is_standard(node: NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def qualified(node: NodeProto) -> str:
    """The operator's type, after its domain if that is not the standard one."""
    return str(node.op_type if is_standard(node) else f"{node.domain}.{node.op_type}")


def constants_of(graph: GraphProto, known: Mapping[str, Array] | None = None) -> dict[str, Array]:
    """Those that are `known` are not read."""
    known = known or {}
    arrays = {
        x.name: known[x.name] if x.name in known else numpy_helper.to_array(x) for x in graph.initializer
    }
    for sparse in graph.sparse_initializer:
        values, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
        dense = arrays[sparse.values.name] = np.zeros(tuple(sparse.dims), values.dtype)
        dense[tuple(indices.T) if indices.ndim == 2 else np.unravel_index(indices, dense.shape)] = values
    return arrays


def is_numeric(value: ValueInfoProto) -> bool:
    """Only numeric tensors can pass between a worker and the oracle."""
    return value.type.tensor_type.elem_type not in (TensorProto.UNDEFINED, TensorProto.STRING)


def declared_type(value: ValueInfoProto) -> TensorType:
    def dimension(dim: Any) -> Dim:
        # Some exporters write -1 for a size that is not known.
        return dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None

    tensor = value.type.tensor_type
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return TensorType(dtype.name, tuple(map(dimension, tensor.shape.dim)))


def declaration(name: str, array: Array, shape: Iterable[Dim] | None = None) -> ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, list(array.shape if shape is None else shape))


def op_name(op_type: str) -> str:
    return own_to_canonical(op_type, "onnx")


def attribute_text(node: NodeProto) -> str:
    plain = (onnx.AttributeProto.INT, onnx.AttributeProto.INTS, onnx.AttributeProto.STRING)
    parts = []
    for attribute in node.attribute:
        if attribute.ref_attr_name:
            continue
        if attribute.type == onnx.AttributeProto.FLOAT:
            parts.append(f"{attribute.name}={attribute.f:g}")
        elif attribute.type in plain:
            value = helper.get_attribute_value(attribute)
            text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            parts.append(f"{attribute.name}={text[:60]}")
    return ", ".join(parts)
