"""What the three emitters share: choosing a spelling, and the site that it writes through."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from graphrift.emit.literals import python_numbers
from graphrift.emit.program import Program
from graphrift.ir.graph import DEFAULT_OPSET, Graph, Node
from graphrift.ir.types import NUMPY, Array, Dialect, Invalid, TensorType, require
from graphrift.numerics.names import own_to_canonical
from graphrift.numerics.traits import ERRORLESS, traits_of
from graphrift.ops import REGISTRY

_SIGNS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "@": "matmul", "**": "pow"}


class Writer(ABC):
    """Writes one graph or body."""

    dialect: ClassVar[Dialect]
    omitted: ClassVar[str] = "None"

    def __init__(
        self,
        types: Mapping[str, TensorType],
        constants: Mapping[str, Array],
        style: Mapping[str, Any],
        numbers: Iterator[int] | None = None,
    ) -> None:
        self.types = types
        self.constants = constants
        self.style = style
        self.numbers = numbers or count()
        self.lines: list[str] = []
        self.used: dict[str, Array] = {}
        """The constants that the text mentions. One written as a Python number is not among them."""
        self.data: Mapping[str, Sequence[Array]] = {}
        """Real values, which a trace supplies. They only ever refuse a spelling, and the trace keeps the one
        that was accepted, so a writer without them writes the same text."""

    @classmethod
    @abstractmethod
    def program(cls, graph: Graph) -> Program: ...

    @abstractmethod
    def dtype(self, name: str) -> str: ...

    @abstractmethod
    def body(self, graph: Graph, captured: Sequence[str]) -> str: ...

    @classmethod
    @abstractmethod
    def operators_in(cls, text: str) -> set[str]:
        """The dialect's own operators in lines that this writer wrote."""

    @classmethod
    def own_names(cls) -> frozenset[str]:
        """All of the dialect's operators, where that is known without its framework."""
        return frozenset()

    @classmethod
    @cache
    def canonical_names(cls) -> frozenset[str]:
        return frozenset(own_to_canonical(name, cls.dialect) for name in cls.own_names())

    @classmethod
    def helper_dtypes(cls, graph: Graph) -> set[str]:
        """Of the values between the parts of a spelling, where the text tells them."""
        return set()

    @classmethod
    def written_out(cls, graph: Graph) -> Iterator[str]:
        """The operators, in bodies too, that it spells in several steps which round or jump."""
        for node in graph.nodes:
            for body in node.bodies().values():
                yield from cls.written_out(replace(body, style=graph.style))
            (writer := cls(graph.types, graph.constants, graph.style)).write(node)
            steps = (
                own_to_canonical(name, cls.dialect) for name in cls.operators_in("\n".join(writer.lines))
            )
            if sum("jumps" in each or each.isdisjoint(ERRORLESS) for each in map(traits_of, steps)) > 1:
                yield node.op

    def expand(self, template: str, site: "NodeSite") -> str:
        return template.format_map(site)

    def call(self, op: str, inputs: Sequence[str], attrs: Mapping[str, Any]) -> str:
        raise TypeError("only ONNX spellings make calls")

    def size_of(self, tensor: str, axis: int) -> str:
        raise TypeError("only Python spellings have sizes as expressions")

    def refer(self, name: str) -> str:
        return self.constant(name, self.constants[name]) if name in self.constants else name

    def constant(self, name: str, array: Array) -> str:
        self.used[name] = array
        return name

    def assign(self, names: Sequence[str], expression: str) -> None:
        self.lines.append(f"{', '.join(names)} = {expression}")

    def write(self, node: Node) -> None:
        self.assign(node.outputs, self.spell(node))

    def spell(self, node: Node) -> str:
        """The node's expression, in the first spelling that can say it."""
        return self.choose(node)[1]

    def choose(self, node: Node) -> tuple[int, str]:
        """The index of that spelling, and the expression."""
        spellings = REGISTRY[node.op].spellings[self.dialect]
        reason = f"it has no {self.dialect} spelling"
        for offset in range(len(spellings)):
            index = (node.spelling + offset) % len(spellings)
            spelling = spellings[index]
            site = NodeSite(self, node)
            lines, used = len(self.lines), len(self.used)
            try:
                return index, self.expand(spelling, site) if isinstance(spelling, str) else spelling(site)
            except Invalid as refusal:
                reason = str(refusal)
                del self.lines[lines:]
                while len(self.used) > used:
                    self.used.popitem()
        raise Invalid(f"{node.op}: {reason}")


class NodeSite:
    """The `Site` of graphrift.ops, and the mapping that templates are filled from."""

    def __init__(self, writer: Writer, node: Node) -> None:
        self._writer = writer
        self._inputs = node.inputs
        self._defaults = REGISTRY[node.op].defaults
        self.given = node.attrs
        self.types: Sequence[Any] = [writer.types[name] if name else None for name in node.inputs]
        self.out: Sequence[TensorType] = [writer.types[name] for name in node.outputs]
        self.opset: int = writer.style.get("opset", DEFAULT_OPSET)

    def __getattr__(self, attribute: str) -> Any:
        if attribute in self.given:
            return self.given[attribute]
        if attribute in self._defaults:
            return self._defaults[attribute]
        raise AttributeError(attribute)

    def __getitem__(self, key: str) -> str:
        if key in ("x", "y", "z"):
            return self.arg("xyz".index(key))
        if key in ("xs", "ys", "zs"):
            return self.scalar("xyz".index(key[0]))
        if key == "args":
            return ", ".join(self.args)
        if key == "dtype":
            return self.dtype(self.out[0].dtype)
        return repr(self.__getattr__(key))

    @property
    def x(self) -> str:
        return self.arg(0)

    @property
    def y(self) -> str:
        return self.arg(1)

    @property
    def z(self) -> str:
        return self.arg(2)

    @property
    def args(self) -> list[str]:
        return [self.arg(index) for index in range(len(self._inputs))]

    def _name(self, index: int) -> str | None:
        return self._inputs[index] if index < len(self._inputs) else None

    def arg(self, index: int) -> str:
        name = self._name(index)
        return self._writer.refer(name) if name else self._writer.omitted

    def has(self, index: int) -> bool:
        return self._name(index) is not None

    def value(self, index: int) -> Array | None:
        return self._writer.constants.get(self._name(index) or "")

    def scalar(self, index: int) -> str:
        value = self.value(index)
        if value is None or value.ndim:
            raise Invalid("the operand is not a constant scalar")
        if value.dtype.itemsize == 2 and value.dtype.kind != "i":
            # Frameworks keep a Python number in higher precision, so every digit counts.
            value = value.astype(np.float64)
        text = python_numbers(value)
        return f"({text})" if text.startswith("-") else text

    def dtype(self, name: str) -> str:
        return self._writer.dtype(name)

    def literal(self, value: ArrayLike, dtype: str = "int64") -> str:
        return self._writer.constant(f"k{next(self._writer.numbers)}", np.asarray(value, NUMPY[dtype]))

    def let(self, expression: str) -> str:
        return self.let_each(expression, 1)[0]

    def let_each(self, expression: str, count: int) -> list[str]:
        names = [f"t{next(self._writer.numbers)}" for _ in range(count)]
        self._writer.assign(names, expression)
        return names

    def expand(self, template: str) -> str:
        return self._writer.expand(template, self)

    def statement(self, text: str) -> None:
        self._writer.lines.append(text)

    def size_of(self, index: int, axis: int) -> str:
        dim = self.types[index].shape[axis]
        return str(dim) if isinstance(dim, int) else self._writer.size_of(self.arg(index), axis)

    def values(self, index: int) -> Sequence[Array]:
        constant = self.value(index)
        return self._writer.data.get(self._name(index) or "", ()) if constant is None else (constant,)

    def require_natural(self, index: int) -> None:
        require(not any((array < 0).any() for array in self.values(index)), "an index is negative")

    def call(self, op: str, *inputs: str, **attrs: Any) -> str:
        return self._writer.call(op, inputs, attrs)

    def body(self, graph: Graph, *captured: str) -> str:
        require(not any(node.outside for node in graph.nodes), "a body has no caller")
        return self._writer.body(graph, captured)


class PythonWriter(Writer):
    """Straight-line Python, with a nested function for each body."""

    @abstractmethod
    def tensor(self, array: Array) -> str: ...

    @abstractmethod
    def body_result(self, graph: Graph, outputs: Sequence[str]) -> str: ...

    @classmethod
    def operators_in(cls, text: str) -> set[str]:
        code = " ".join(re.findall(r"^ *[vt]\d[\w, ]* = (.*)", text, re.MULTILINE))
        names = {
            *re.findall(r"\b(\w+)\(", code),
            *(name for sign, name in _SIGNS.items() if f" {sign} " in code),
        }
        return {name for name in names if own_to_canonical(name, cls.dialect) in REGISTRY}

    def statements(self) -> list[str]:
        return [f"{name} = {self.tensor(array)}" for name, array in self.used.items()] + self.lines

    def body(self, graph: Graph, captured: Sequence[str]) -> str:
        inner = type(self)(graph.types, graph.constants, {"constants": "inline"}, self.numbers)
        for node in graph.nodes:
            inner.write(node)
        inner.lines.append(
            f"return {inner.body_result(graph, [inner.refer(name) for name in graph.outputs])}"
        )
        name = f"body{next(self.numbers)}"
        self.lines += [f"def {name}({', '.join(graph.inputs)}):", *indented(inner.statements())]
        return name


def indented(lines: Sequence[str], depth: int = 1) -> list[str]:
    return ["    " * depth + line for line in lines]
