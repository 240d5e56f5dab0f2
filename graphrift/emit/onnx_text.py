"""Graphs in ONNX's text format."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from graphrift.emit.dialect import Dialect
from graphrift.emit.literals import shortest
from graphrift.emit.onnx_opsets import from_the_front, with_attributes
from graphrift.emit.program import Program
from graphrift.emit.sources import definition
from graphrift.emit.writer import NodeSite, Writer, indented
from graphrift.ir.graph import DEFAULT_OPSET, Graph, Node
from graphrift.ir.types import Array, Invalid, TensorType, is_float, require, type_of
from graphrift.ops.choices import Choices

if TYPE_CHECKING:
    import onnx

# Each dtype's name in the text format, and its number in TensorProto.
ELEMENTS = {
    "float32": ("float", 1),
    "uint8": ("uint8", 2),
    "int8": ("int8", 3),
    "int16": ("int16", 5),
    "int32": ("int32", 6),
    "int64": ("int64", 7),
    "bool": ("bool", 9),
    "float16": ("float16", 10),
    "float64": ("double", 11),
    "bfloat16": ("bfloat16", 16),
}

# By the first opset that needs each.
_IR_VERSIONS = {1: 3, 9: 4, 10: 5, 11: 6, 12: 7, 13: 8, 19: 9, 21: 10, 23: 11, 24: 12, 25: 13, 28: 14}
_ML = "ai.onnx.ml"
# The version of that domain that came out with each opset. The fifth drops the tree ensembles in use.
_ML_VERSIONS = {1: 1, 11: 2, 16: 3, 20: 4}


def _at(opset: int, versions: Mapping[int, int]) -> int:
    return max(version for first, version in versions.items() if first <= opset)


# The parser leaves nodes unnamed and fills typed fields. Optimizers have other code for what exporters write.
def as_exported(model: "onnx.ModelProto") -> "onnx.ModelProto":
    for index, node in enumerate(model.graph.node):
        node.name = f"node{index}"
    for tensor in model.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    return model


class Verbatim(str):
    """An attribute value that is already ONNX text, such as a graph or a tensor."""


class OnnxWriter(Writer):
    dialect = "onnx"
    omitted = ""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.captured: dict[str, str] = {}
        self.opset: int = self.style.get("opset", DEFAULT_OPSET)
        self.moved: set[str] = set()
        """Constants that a node has taken as attributes."""

    @classmethod
    def program(cls, graph: Graph) -> Program:
        source = f'MODEL = """\n{cls.text(graph)}\n"""'
        model = "onnx.parser.parse_model(MODEL)"
        if graph.style.get("exported"):
            return Program(
                ("import onnx",), f"{source}\n\n\n{definition(as_exported)}", f"as_exported({model})"
            )
        return Program(("import onnx",), source, model)

    @classmethod
    def text(cls, graph: Graph) -> str:
        opset = graph.style.get("opset", DEFAULT_OPSET)
        ir_version = 3 if graph.style.get("ir_3") else _at(opset, _IR_VERSIONS)
        text = "\n".join(cls(graph.types, graph.constants, graph.style)._graph("model", graph))
        ml = f', "{_ML}" : {_at(opset, _ML_VERSIONS)}' if f" = {_ML}." in text else ""
        return f'<ir_version: {ir_version}, opset_import: ["" : {opset}{ml}]>\n{text}'

    @classmethod
    def operators_in(cls, text: str) -> set[str]:
        return set(re.findall(r" = (?:[a-z.]+\.)?([A-Z]\w*)[<(]", text))

    @classmethod
    @cache
    def own_names(cls) -> frozenset[str]:
        from onnx import defs

        return frozenset(schema.name for schema in defs.get_all_schemas())

    @classmethod
    def helper_dtypes(cls, graph: Graph) -> set[str]:
        from onnx import TensorProto, parser, shape_inference

        if not re.search(r"^ *(?:t\d|dead )", text := cls.text(graph), re.MULTILINE):
            return set()
        values = shape_inference.infer_shapes(parser.parse_model(text)).graph.value_info
        helpers = {value.type.tensor_type.elem_type for value in values if value.name[0] in "td"}
        names = {number: dtype for dtype, (_, number) in ELEMENTS.items()}
        return {
            names.get(number) or TensorProto.DataType.Name(number).lower() for number in helpers if number
        }

    def _graph(self, name: str, graph: Graph) -> list[str]:
        for node in graph.nodes:
            self.write(node)
        if name == "model" and self.style.get("dead_code"):
            self.assign(["dead"], f"Cast<to = {self.dtype('bool')}>({graph.nodes[0].outputs[0]})")
            self.constant("unused", np.ones(2, np.float32))
        produced = {output for node in graph.nodes for output in node.outputs}
        outputs = []
        for output in graph.outputs:
            # Each output needs a name of its own, given to it by a node.
            text = output
            if output not in produced:
                text = f"t{next(self.numbers)}"
                self.assign([text], f"Identity({self.refer(output)})")
            produced.discard(output)
            outputs.append(f"{_type(self.types[output])} {text}")
        inputs = [
            f"{_type(self.types[value])} {value}" for value in graph.inputs if value not in self.captured
        ]
        lines, constants = self.lines, self.style.get("constants")
        for unread in self.moved.difference(re.findall(r"\w+", " ".join(lines)) if self.moved else ()):
            self.used.pop(unread, None)
        if self.style.get("ir_3"):
            # There every initializer is an input too, which those of a body cannot be.
            constants = "inputs" if name == "model" and constants != "inline" else "inline"
        if constants == "inputs" and name == "model":
            inputs += [f"{_type(type_of(array))} {value}" for value, array in self.used.items()]
        head = [f"{name} ({', '.join(inputs)}) => ({', '.join(outputs)})"]
        if constants == "inline":
            lines = [f"{value} = Constant<value = {tensor(a)}>()" for value, a in self.used.items()] + lines
        elif self.used:
            head.append("<" + ",\n ".join(tensor(a, f"{value} = ") for value, a in self.used.items()) + ">")
        return [*head, "{", *indented(lines), "}"]

    def refer(self, name: str) -> str:
        return self.captured.get(name) or super().refer(name)

    def dtype(self, name: str) -> str:
        return str(ELEMENTS[name][1])

    def body(self, graph: Graph, captured: Sequence[str]) -> str:
        inner = OnnxWriter({**self.types, **graph.types}, graph.constants, self.style, self.numbers)
        inner.captured = dict(zip(reversed(graph.inputs), reversed(captured)))
        return Verbatim("\n    ".join(inner._graph(f"body{next(self.numbers)}", graph)))

    def choose(self, node: Node) -> tuple[int, str]:
        if self.opset < 13:
            dtypes = [self.types[name].dtype for name in (*node.inputs, *node.outputs) if name]
            require("bfloat16" not in dtypes, "this opset has no bfloat16")
        return super().choose(node)

    def _dated(
        self, op: str, inputs: list[str], attrs: Mapping[str, Any]
    ) -> tuple[list[str], dict[str, Any]]:
        def rank() -> int:
            require(inputs[0] in self.types, "an axis counts from the front, and the rank is not known")
            return self.types[inputs[0]].rank

        kept, moved = with_attributes(op, self.opset, inputs, self.used)
        self.moved.update(inputs[len(kept) :])
        attrs = {**attrs, **moved}
        return list(kept), from_the_front(op, attrs, rank) if self.opset < 11 else attrs

    def expand(self, template: str, site: NodeSite) -> str:
        return self.call(template, site.args, site.given)

    def call(self, op: str, inputs: Sequence[str], attrs: Mapping[str, Any]) -> str:
        schema = _schema(op, self.opset)
        names = list(inputs)
        while names and not names[-1]:
            names.pop()
        if self.opset < 13:
            names, attrs = self._dated(op, names, attrs)
        if schema is None or not schema.least_inputs <= len(names) <= schema.most_inputs:
            raise Invalid(f"this opset has no {op} with {len(names)} inputs")
        for index, name in enumerate(names):
            type_ = type_of(self.used[name]) if name in self.used else self.types.get(name)
            if type_ and type_.dtype not in schema.dtypes[min(index, len(schema.dtypes) - 1)]:
                raise Invalid(f"{op} does not take {type_.dtype} in this opset")
        written = []
        for name, value in attrs.items():
            if value is not None:
                if name not in schema.attributes:
                    raise Invalid(f"{op} has no attribute {name} in this opset")
                written.append(_attribute(name, value))
        return f"{op}{'<' + ', '.join(written) + '>' if written else ''}({', '.join(names)})"


def _style(draw: Choices, opsets: Sequence[int]) -> dict[str, Any]:
    style: dict[str, Any] = {}
    if (opset := draw.choice(opsets)) != DEFAULT_OPSET:
        style["opset"] = opset
    if draw.chance(0.2):
        style["constants"] = "inline"
    if draw.chance(0.3):
        style["exported"] = True
    # What the exporters of that time wrote.
    if opset < 13 and draw.chance(0.6):
        style |= {"ir_3": True} if draw.chance(0.5) else {"constants": "inputs"}
    return style


DIALECT = Dialect(
    OnnxWriter,
    _style,
    onnx_model=True,
    rough=frozenset(("floor_divide", "expm1", "log1p", "clip", "max_pool", "global_max_pool")),
    shifts=("uint8",),
)


class _Schema(NamedTuple):
    dtypes: list[frozenset[str]]
    least_inputs: int
    most_inputs: int
    attributes: frozenset[str]


@cache
def _schema(op: str, opset: int) -> _Schema | None:
    from onnx import defs

    domain, _, op = op.rpartition(".")
    version = _at(opset, _ML_VERSIONS) if domain else opset
    if not defs.has(op, version, domain):
        return None
    schema = defs.get_schema(op, version, domain)
    if schema.deprecated:
        return None
    dtypes = [
        frozenset(dtype for dtype, (text, _) in ELEMENTS.items() if f"tensor({text})" in formal.types)
        for formal in schema.inputs
    ]
    return _Schema(dtypes, schema.min_input, schema.max_input, frozenset(schema.attributes))


def _type(type_: TensorType) -> str:
    element = ELEMENTS[type_.dtype][0]
    if not type_.shape:
        return element
    return f"{element}[{','.join('?' if dim is None else str(dim) for dim in type_.shape)}]"


def tensor(array: Array, name: str = "") -> Verbatim:
    flat = array.ravel()
    if flat.dtype.itemsize == 2 and is_float(flat.dtype):
        flat = flat.view(np.uint16)  # The parser takes half-precision values only as bit patterns.
    elif flat.dtype == bool:
        flat = flat.view(np.uint8)
    return Verbatim(f"{_type(type_of(array))} {name}{{{repr(shortest(flat))[1:-1]}}}")


def _attribute(name: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"{name} = [{', '.join(map(_scalar, value))}]" if value else f"{name}: ints = []"
    return f"{name} = {_scalar(value)}"


def _scalar(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return tensor(value)
    if isinstance(value, str):
        return value if isinstance(value, Verbatim) else f'"{value}"'
    return repr(int(value) if isinstance(value, bool) else value)
