"""Graphs as TensorFlow functions."""

from collections.abc import Sequence

from graphrift.emit.dialect import Dialect
from graphrift.emit.literals import python_numbers
from graphrift.emit.program import Program
from graphrift.emit.writer import PythonWriter, indented
from graphrift.ir.graph import Graph
from graphrift.ir.types import Array, dtype_of


class TfWriter(PythonWriter):
    dialect = "tf"

    @classmethod
    def program(cls, graph: Graph) -> Program:
        writer = cls(graph.types, graph.constants, graph.style)
        for node in graph.nodes:
            writer.write(node)
        writer.lines.append(
            f"return {writer.body_result(graph, [writer.refer(name) for name in graph.outputs])}"
        )
        specs = []
        for name in graph.inputs:
            dtype, shape = graph.types[name]
            sizes = [dim if isinstance(dim, int) else None for dim in shape]
            specs.append(f"tf.TensorSpec({sizes}, {writer.dtype(dtype)}, {name!r})")
        lines = [
            f"def forward({', '.join(graph.inputs)}):",
            *indented(writer.statements()),
            "",
            f"SIGNATURE = [{', '.join(specs)}]",
        ]
        return Program(("import tensorflow as tf",), "\n".join(lines), "forward")

    def dtype(self, name: str) -> str:
        return f"tf.{name}"

    def size_of(self, tensor: str, axis: int) -> str:
        return f"tf.shape({tensor})[{axis}]"

    def tensor(self, array: Array) -> str:
        dtype = self.dtype(dtype_of(array))
        if array.size == 0:
            return f"tf.constant([], {dtype}, {list(array.shape)})"
        return f"tf.constant({python_numbers(array)}, {dtype})"

    def body_result(self, graph: Graph, outputs: Sequence[str]) -> str:
        return f"[{', '.join(outputs)}]"


DIALECT = Dialect(TfWriter, shape_operands=True, rough=frozenset(("floor_divide", "mod", "fmod")))
