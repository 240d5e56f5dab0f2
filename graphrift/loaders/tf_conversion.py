"""A TensorFlow graph as a list of `tf.raw_ops` calls, one for each node. Only workers import this.

Nodes that eager execution cannot call one by one, such as control flow, stay together as a GraphDef.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format

from graphrift.cases.eager import kinds, source
from graphrift.cases.eager.graph import DTYPES, ITEM, Graph, Names, Node, Region
from graphrift.fxtext.graph import Argument, Ref, Symbol
from graphrift.ir.types import Array, require

SMALL_CONSTANT = 64
"""Up to this many elements, a constant is copied into the region that reads it."""

_GRAPH_ONLY = re.compile(r"Switch|Merge|Enter|Exit|NextIteration|LoopCond|TensorArray.*|TensorList.*|Stack.*")
_HARMLESS_STATE = re.compile(
    r"Assert|CheckNumerics.*|If|While|Case|StatefulPartitionedCall|TensorArray.*|Stack.*"
)
_VARIABLES = re.compile(r"Variable(V2)?|VarHandleOp|ReadVariableOp")


def convert(
    graph: Any, placeholders: Mapping[str, Any], types: Mapping[str, Any], outputs: Mapping[str, Any]
) -> Graph:
    """Raises `Invalid` for a graph that does more than compute."""
    graph_def = graph.as_graph_def()
    for node in (*graph_def.node, *(node for f in graph_def.library.function for node in f.node_def)):
        _require_pure(graph, node)
    converter = _Converter()
    inputs = {}
    for name, op in placeholders.items():
        converter.values[op.outputs[0].name] = Ref(own := converter.names.fresh(name))
        inputs[own] = [axis for axis, size in enumerate(types[name][1]) if size is None]

    operations = [op for op in graph.get_operations() if op.type != "Placeholder"]
    hard = [op for op in operations if not _is_callable(op)]
    inside = _closure(hard, _operands) & _closure(hard, _readers)
    for unit in _in_order(operations, inside):
        if unit is None:
            converter.add_region(graph_def, [op for op in operations if op in inside], outputs.values())
        elif unit.type not in ("Placeholder", "NoOp"):
            converter.add(unit)
    computed = {node.name for node in converter.nodes}
    values = (converter.values[tensor.name] for tensor in outputs.values())
    names = [
        value.name for value in dict.fromkeys(values) if isinstance(value, Ref) and value.name in computed
    ]
    require(names, "its outputs are inputs or constants, so there is nothing to test")
    return Graph("tf", inputs, converter.nodes, names, converter.constants, {}, converter.regions)


def _require_pure(graph: Any, node: Any) -> None:
    what = f"{node.name!r} ({node.op})"
    require(not _VARIABLES.fullmatch(node.op), f"is not frozen: {what} is a variable; check its SavedModel")
    if node.op not in graph._functions:
        harmless = _HARMLESS_STATE.fullmatch(node.op) or kinds.is_random(kinds.TF_PREFIX + node.op)
        pure = harmless or not graph.op_def_for_type(node.op).is_stateful
        allowed = source.is_allowed(kinds.TF_PREFIX + node.op.lstrip("_"))
        require(
            pure and allowed, f"the node {what} keeps state or reaches outside the graph, which is refused"
        )


def _operands(op: Any) -> list[Any]:
    return [*(tensor.op for tensor in op.inputs), *op.control_inputs]


def _readers(op: Any) -> list[Any]:
    return [*(reader for tensor in op.outputs for reader in tensor.consumers()), *op._control_outputs]


def _closure(start: Iterable[Any], neighbours: Callable[[Any], Sequence[Any]]) -> set[Any]:
    seen, waiting = set(), list(start)
    while waiting:
        if (op := waiting.pop()) not in seen:
            seen.add(op)
            waiting += neighbours(op)
    return seen


def _in_order(operations: Sequence[Any], inside: set[Any]) -> list[Any]:
    """The file's order wherever operands allow it. None stands for all the nodes `inside`."""
    entries = [o for op in operations if op in inside for o in _operands(op) if o not in inside]
    done: dict[Any, None] = {}
    waiting = [(op, False) for op in reversed(operations)]
    while waiting:
        op, ready = waiting.pop()
        unit = None if op in inside else op
        if ready:
            done[unit] = None
        elif unit not in done:
            waiting += [(op, True), *((o, False) for o in reversed(_operands(op) if unit else entries))]
    return list(done)


def _is_callable(op: Any) -> bool:
    if op.type in ("Const", "NoOp"):
        return op.type == "NoOp" or op.outputs[0].dtype.name in (*DTYPES, "string")
    return not _GRAPH_ONLY.fullmatch(op.type) and _keywords(op, lambda tensor: None) is not None


def _keywords(op: Any, value: Callable[[Any], Argument]) -> dict[str, Argument] | None:
    """The arguments of the node's raw op, without the attributes that it infers and the default ones."""
    function = getattr(tf.raw_ops, op.type, None)
    if function is None:
        return None
    definition, tensors = op.op_def, iter(op.inputs)
    given: dict[str, Argument] = {}
    inferred = set()
    for arg in definition.input_arg:
        inferred |= {arg.type_attr, arg.number_attr, arg.type_list_attr}
        if arg.number_attr or arg.type_list_attr:
            count = op.get_attr(arg.number_attr) if arg.number_attr else len(op.get_attr(arg.type_list_attr))
            given[arg.name] = [value(next(tensors)) for _ in range(count)]
        else:
            given[arg.name] = value(next(tensors))
    defaults, attributes = set(), op.node_def.attr
    for attr in definition.attr:
        if re.search("func|tensor", attr.type):
            return None
        if attr.name not in inferred:
            given[attr.name] = _attribute(op.get_attr(attr.name))
            if attr.HasField("default_value") and attr.default_value == attributes[attr.name]:
                defaults.add(attr.name)
    # Python renames some, such as reduction_indices to axis, and keeps their order.
    parameters = list(inspect.signature(function).parameters)[:-1]
    if len(parameters) != len(given):
        return None
    renamed = dict(zip((n for n in given if n not in parameters), (p for p in parameters if p not in given)))
    return {renamed.get(name, name): argument for name, argument in given.items() if name not in defaults}


def _attribute(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_attribute, value))
    if isinstance(value, tf.DType):
        return Symbol(f"tf.{value.name}")
    if isinstance(value, bytes):
        return value.decode() if value.isascii() else value
    if isinstance(value, float):
        return float(str(np.float32(value)))
    if hasattr(value, "unknown_rank"):
        return None if value.unknown_rank else tf.TensorShape(value).as_list()
    return value


class _Converter:
    def __init__(self) -> None:
        self.names = Names()
        self.nodes: list[Node] = []
        self.constants: dict[str, Array] = {}
        self.regions: dict[str, Region] = {}
        self.values: dict[str, Argument] = {}

    def _fresh(self, name: str) -> str:
        return self.names.fresh("_".join(name.split("/")[-2:]))

    def add(self, op: Any) -> None:
        if op.type == "Const":
            array = tf.make_ndarray(op.get_attr("value"))
            if array.dtype.hasobject:
                self.values[op.outputs[0].name] = array.tolist()
            else:
                self.constants[name := self._fresh(op.name)] = array
                self.values[op.outputs[0].name] = Ref(name)
            return
        keywords = _keywords(op, lambda tensor: self.values[tensor.name]) or {}
        results = op.op_def.output_arg
        several = len(results) > 1 or any(arg.number_attr or arg.type_list_attr for arg in results)
        self._emit(Node(self._fresh(op.name), kinds.TF_PREFIX + op.type, (), keywords), op.outputs, several)

    def add_region(self, graph_def: Any, operations: Sequence[Any], outputs: Iterable[Any]) -> None:
        inside, wanted = set(operations), {tensor.name for tensor in outputs}
        part = tf.compat.v1.GraphDef(library=graph_def.library, versions=graph_def.versions)
        operands = {x.name: x for op in operations for x in op.inputs if x.op not in inside}
        renamed, fed = {}, {}
        for name, tensor in operands.items():
            renamed[name] = renamed[name.removesuffix(":0")] = own = (
                f"{tensor.op.name}/{tensor.value_index}/in"
            )
            small = tensor.op.type == "Const" and tensor.shape.num_elements() <= SMALL_CONSTANT
            if tensor.dtype == tf.string or small:
                part.node.add(name=own, op=tensor.op.type, attr=tensor.op.node_def.attr)
            else:
                # Its sizes are left open, since reduction changes them.
                shape = tf.TensorShape(None if tensor.shape.rank is None else [None] * tensor.shape.rank)
                node = part.node.add(name=own, op="Placeholder")
                node.attr["dtype"].type = tensor.dtype.as_datatype_enum
                node.attr["shape"].shape.CopyFrom(shape.as_proto())
                fed[f"{own}:0"] = self.values[name]
        kept = {f"^{op.name}" for op in operations}
        for op in operations:
            part.node.append(op.node_def)
            reads = [renamed.get(x, x) for x in op.node_def.input if not x.startswith("^") or x in kept]
            part.node[-1].input[:] = reads
        results = [
            y
            for op in operations
            for y in op.outputs
            if y.name in wanted or any(reader not in inside for reader in y.consumers())
        ]
        every = (*part.node, *(node for function in part.library.function for node in function.node_def))
        ops = sorted({kinds.TF_PREFIX + node.op for node in every})
        name = self.names.fresh("subgraph")
        self.regions[name] = Region(
            text_format.MessageToString(part), list(fed), [y.name for y in results], ops
        )
        self._emit(Node(self.names.fresh("subgraph_results"), name, tuple(fed.values())), results, True)

    def _emit(self, node: Node, results: Sequence[Any], several: bool) -> None:
        self.nodes.append(node)
        for index, tensor in enumerate(results):
            name = self.names.fresh(f"{node.name}_{index}") if several else node.name
            self.values[tensor.name] = Ref(name)
            if several:
                self.nodes.append(Node(name, ITEM, (Ref(node.name), index)))
