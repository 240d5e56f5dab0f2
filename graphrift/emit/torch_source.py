"""Graphs as torch modules."""

from collections.abc import Sequence
from typing import Any

from graphrift.emit.dialect import Dialect
from graphrift.emit.literals import python_numbers
from graphrift.emit.program import Program, dynamic_axes
from graphrift.emit.writer import PythonWriter, indented
from graphrift.ir.graph import Graph
from graphrift.ir.types import Array, dtype_of, is_float
from graphrift.ops import REGISTRY, Alias
from graphrift.ops.choices import Choices


class TorchWriter(PythonWriter):
    dialect = "torch"

    @classmethod
    def program(cls, graph: Graph) -> Program:
        caller = cls(graph.types, {}, {})
        model = cls(graph.types, graph.constants, graph.style)
        for node in graph.nodes:
            (caller if node.outside else model).write(node)
        model.lines.append(f"return {_tuple([model.refer(name) for name in graph.outputs])}")

        read = {name for node in graph.nodes if not node.outside for name in node.inputs}.union(graph.outputs)
        passed = [*graph.inputs, *(name for node in graph.nodes if node.outside for name in node.outputs)]
        passed = [name for name in passed if name in read]
        dynamic = [
            [axis for axis, dim in enumerate(graph.types[name].shape) if not isinstance(dim, int)]
            for name in passed
        ]
        tensors = [f"{name} = torch.from_numpy(feed[{name!r}])" for name in graph.inputs]
        lines = [
            "class Model(torch.nn.Module):",
            *indented(model._methods(passed)),
            "",
            "def arguments(feed):",
            *indented([*tensors, *caller.lines, f"return {_tuple(passed)}"]),
            *dynamic_axes(dynamic),
        ]
        return Program(("import torch",), "\n".join(lines), "Model()")

    def _methods(self, parameters: Sequence[str]) -> list[str]:
        forward = f"def forward({', '.join(['self', *parameters])}):"
        if self.style.get("constants") == "inline" or not self.used:
            return [forward, *indented(self.statements())]
        state = [self._state(name, array) for name, array in self.used.items()]
        return [
            "def __init__(self):",
            *indented(["super().__init__()", *state]),
            "",
            forward,
            *indented(self.lines),
        ]

    def _state(self, name: str, array: Array) -> str:
        if self.style.get("constants") == "parameter" and is_float(array.dtype):
            return f"self.{name} = torch.nn.Parameter({self.tensor(array)}, requires_grad=False)"
        return f"self.register_buffer({name!r}, {self.tensor(array)})"

    def constant(self, name: str, array: Array) -> str:
        super().constant(name, array)
        return name if self.style.get("constants") == "inline" else f"self.{name}"

    def dtype(self, name: str) -> str:
        return f"torch.{name}"

    def size_of(self, tensor: str, axis: int) -> str:
        return f"{tensor}.shape[{axis}]"

    def tensor(self, array: Array) -> str:
        dtype = self.dtype(dtype_of(array))
        if array.size == 0:
            return f"torch.zeros({array.shape}, dtype={dtype})"
        return f"torch.tensor({python_numbers(array)}, dtype={dtype})"

    def body_result(self, graph: Graph, outputs: Sequence[str]) -> str:
        # torch's control flow refuses results that alias an operand or each other, or that differ in strides.
        plain = all(REGISTRY[node.op].alias is Alias.NEVER for node in graph.nodes)
        fresh = {name for node in graph.nodes for name in node.outputs} if plain else set()
        fresh = {name for name in fresh if graph.types[name].rank < 2}
        results = []
        for name in outputs:
            results.append(name if name in fresh else f"{name}.clone(memory_format=torch.contiguous_format)")
            fresh.discard(name)
        return _tuple(results)


def _style(draw: Choices, opsets: Sequence[int]) -> dict[str, Any]:
    return {"constants": "parameter" if draw.chance(0.5) else "inline"} if draw.chance(0.2) else {}


DIALECT = Dialect(TorchWriter, _style, aliasing=True, decomposes=True, block_order="CRD", least_traced_size=2)


def _tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
