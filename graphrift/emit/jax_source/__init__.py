"""Graphs as JAX functions. The modules here hold every operator's JAX spellings.

Operators whose result's size depends on values have none, since `jax.jit` needs every size when it traces.
"""

from collections.abc import Sequence

from graphrift.emit.dialect import Dialect
from graphrift.emit.jax_source import bodies, elementwise, layers, moving, primitives, reducing  # noqa: F401
from graphrift.emit.literals import python_numbers
from graphrift.emit.program import Program
from graphrift.emit.writer import PythonWriter, indented
from graphrift.ir.graph import Graph
from graphrift.ir.types import Array, dtype_of

ON_CPU = 'jax.config.update("jax_platforms", "cpu")'
# Without it JAX narrows float64 and int64.
_WIDE_TYPES = 'jax.config.update("jax_enable_x64", True)'
_IMPORTS = {"jnp.": "import jax.numpy as jnp", "lax.": "from jax import lax"}


class JaxWriter(PythonWriter):
    dialect = "jax"

    @classmethod
    def program(cls, graph: Graph) -> Program:
        writer = cls(graph.types, graph.constants, graph.style)
        for node in graph.nodes:
            writer.write(node)
        writer.lines.append(f"return {writer.body_result(graph, list(map(writer.refer, graph.outputs)))}")
        header = f"def forward({', '.join(graph.inputs)}):"
        source = "\n".join([ON_CPU, _WIDE_TYPES, "", header, *indented(writer.statements())])
        imports = ("import jax", *(line for prefix, line in _IMPORTS.items() if prefix in source))
        return Program(imports, source, "forward")

    def dtype(self, name: str) -> str:
        return f"jnp.{name}"

    def size_of(self, tensor: str, axis: int) -> str:
        return f"{tensor}.shape[{axis}]"

    def tensor(self, array: Array) -> str:
        dtype = self.dtype(dtype_of(array))
        if array.size == 0:
            return f"jnp.zeros({array.shape}, {dtype})"
        return f"jnp.array({python_numbers(array)}, {dtype})"

    def body_result(self, graph: Graph, outputs: Sequence[str]) -> str:
        return f"[{', '.join(outputs)}]"


DIALECT = Dialect(JaxWriter, tensor_class="Array")
