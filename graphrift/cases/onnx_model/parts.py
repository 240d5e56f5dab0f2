"""A model in pieces, for editing. Pieces are shared between variants and never changed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, numpy_helper

from graphrift.cases.case import Feed
from graphrift.cases.onnx_model import lean
from graphrift.cases.onnx_model.protos import (
    constants_of,
    copy,
    declaration,
    declared_type,
    is_numeric,
    needed,
    walk,
)
from graphrift.ir.types import Array, Dim, require
from graphrift.numerics.values import Value

# Before this version of the format, every initializer is listed as an input too.
SEPARATE_INITIALIZERS = 4


@dataclass(frozen=True, eq=False)
class Parts:
    header: ModelProto
    """The model without the contents of its graph."""
    nodes: Sequence[NodeProto]
    constants: Mapping[str, Array]
    feeds: Sequence[Feed]
    outputs: Sequence[str]
    declared: Mapping[str, ValueInfoProto]
    """An input or output that none of these fits is declared as its values turn out."""
    stored: Mapping[str, TensorProto]
    """Constants as the model stored them, which an optimizer may be sensitive to."""
    overridable: Collection[str] = ()
    """Constants that are inputs too."""

    @classmethod
    def of(cls, model: ModelProto, feeds: Sequence[Feed], files: Mapping[str, Array]) -> "Parts":
        """`files` are those that a lean model names."""
        graph = model.graph
        header = ModelProto(
            **{field.name: value for field, value in model.ListFields() if field.name != "graph"}
        )
        header.graph.name = graph.name
        apart = {
            tensor.name: files[lean.file_of(tensor)] for tensor in filter(lean.file_of, graph.initializer)
        }
        constants = constants_of(graph, apart)
        return cls(
            header,
            list(graph.node),
            constants,
            feeds,
            [output.name for output in graph.output],
            {value.name: value for value in (*graph.value_info, *graph.output, *graph.input)},
            {tensor.name: tensor for tensor in graph.initializer if tensor.name not in apart},
            {value.name for value in graph.input if value.name in constants},
        )

    def pruned(self) -> "Parts":
        """Without what no output depends on."""
        produced = {name for node in self.nodes for name in node.output if name}
        outputs = [name for name in dict.fromkeys(self.outputs) if name in produced]
        require(outputs, "the model computes nothing")
        nodes, names = needed(self.nodes, outputs)
        return replace(
            self,
            header=_without_idle_functions(self.header, nodes),
            nodes=nodes,
            constants={name: array for name, array in self.constants.items() if name in names},
            feeds=[{name: array for name, array in feed.items() if name in names} for feed in self.feeds],
            outputs=outputs,
            stored={name: tensor for name, tensor in self.stored.items() if name in names},
        )

    @property
    def apart(self) -> dict[str, Array]:
        """The constants that its model has only stubs for."""
        return lean.large({name: array for name, array in self.constants.items() if name not in self.stored})

    def model(self, values: Sequence[Mapping[str, Value]]) -> ModelProto:
        """`values` are its own under each feed."""
        symbols = {
            tuple(feed[name].shape[axis] for feed in self.feeds): dim
            for name in self.feeds[0]
            if name in self.declared
            for axis, dim in enumerate(declared_type(self.declared[name]).shape)
            if isinstance(dim, str)
        }

        def dimension(sizes: tuple[int, ...]) -> Dim:
            return sizes[0] if len(set(sizes)) == 1 else symbols.get(sizes, "_".join(map(str, ("n", *sizes))))

        def fits(name: str) -> bool:
            return name in self.declared and all(_fits(self.declared[name], scope[name]) for scope in values)

        def declare(name: str) -> ValueInfoProto:
            if fits(name) and self.declared[name].type.tensor_type.HasField("shape"):
                return self.declared[name]
            require(all(scope[name].is_tensor for scope in values), f"{name} is not a numeric tensor")
            arrays = [scope[name].data for scope in values]
            require(len({array.ndim for array in arrays}) == 1, f"the rank of {name} varies")
            return declaration(name, arrays[0], map(dimension, zip(*(array.shape for array in arrays))))

        model = copy(self.header)
        graph = model.graph
        listed = self.constants if model.ir_version < SEPARATE_INITIALIZERS else self.overridable
        inputs = dict.fromkeys([*self.feeds[0], *(name for name in self.constants if name in listed)])
        graph.node.extend(self.nodes)
        graph.input.extend(map(declare, inputs))
        graph.output.extend(map(declare, self.outputs))
        stored = {**self.stored, **{name: lean.stub(name, array) for name, array in self.apart.items()}}
        for name, array in self.constants.items():
            tensor = stored[name] if name in stored else numpy_helper.from_array(array, name)
            graph.initializer.add().CopyFrom(tensor)
        inner = (name for node in self.nodes for name in node.output if name not in self.outputs)
        graph.value_info.extend(self.declared[name] for name in inner if fits(name))
        return model


def _fits(declared: ValueInfoProto, value: Value) -> bool:
    if not (is_numeric(declared) and value.is_tensor):
        return True
    (dtype, shape), array = declared_type(declared), value.data
    sizes = len(shape) == array.ndim and all(
        a == b or not isinstance(a, int) for a, b in zip(shape, array.shape)
    )
    return dtype == array.dtype.name and (sizes or not declared.type.tensor_type.HasField("shape"))


def _without_idle_functions(header: ModelProto, nodes: Iterable[NodeProto]) -> ModelProto:
    functions = {(f.domain, f.name, f.overload): f for f in header.functions}
    waiting, called = list(walk(nodes)), set()
    while waiting and functions:
        node = waiting.pop()
        if (key := (node.domain, node.op_type, node.overload)) in functions and key not in called:
            called.add(key)
            waiting += walk(functions[key].node)
    if len(called) == len(functions):
        return header
    lean = copy(header)
    del lean.functions[:]
    lean.functions.extend(function for key, function in functions.items() if key in called)
    return lean
