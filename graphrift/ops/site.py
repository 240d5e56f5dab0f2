"""What a spelling may ask of an emitter."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike

from graphrift.ir.graph import Graph
from graphrift.ir.types import Array, TensorType


class Site(Protocol):
    """One node as it is being written. Attributes, defaults applied, read as `n.axis`.

    A spelling that cannot say this node raises `Invalid` (through `require`), and the next one is tried.
    """

    types: Sequence[TensorType]
    """Of the operands; None where one is omitted."""
    out: Sequence[TensorType]
    given: Mapping[str, Any]
    """The attributes that the node does not omit."""
    opset: int

    def __getattr__(self, attribute: str) -> Any: ...

    @property
    def x(self) -> str: ...

    @property
    def y(self) -> str: ...

    @property
    def z(self) -> str: ...

    @property
    def args(self) -> list[str]: ...

    def arg(self, index: int) -> str:
        """An operand's text. An omitted one is `None` in Python and empty in ONNX."""

    def has(self, index: int) -> bool: ...

    def value(self, index: int) -> Array | None:
        """An operand's value, if it is a constant."""

    def values(self, index: int) -> Sequence[Array]:
        """An operand under each binding, for refusing a node. Only sizes and indices stay what they are."""

    def scalar(self, index: int) -> str:
        """An operand as a Python number; it must be a constant of rank 0."""

    def dtype(self, name: str) -> str: ...

    def literal(self, value: ArrayLike, dtype: str = "int64") -> str:
        """A new constant tensor."""

    def let(self, expression: str) -> str:
        """Give an intermediate result a name."""

    def let_each(self, expression: str, count: int) -> list[str]:
        """Give names to several intermediate results."""

    def expand(self, template: str) -> str:
        """What a spelling that is a string stands for."""

    def statement(self, text: str) -> None:
        """Python only: a line that is no expression, such as an assignment to a subscript."""

    def size_of(self, index: int, axis: int) -> str:
        """Python only: the size of an operand's axis, as a number if it is static."""

    def require_natural(self, index: int) -> None:
        """Refuse the node if the operand has a negative element under any binding."""

    def call(self, op: str, *inputs: str, **attrs: Any) -> str:
        """ONNX only: a node's text, checked against the opset's schema. None omits an attribute."""

    def body(self, graph: Graph, *captured: str) -> str:
        """A function's name in Python. In ONNX a graph attribute, whose last inputs are `captured`."""


# A string is an operator's name in ONNX, which gets every operand and given attribute. In torch and
# TensorFlow it is a template over {x}, {y}, {z}, {args}, the attributes, {dtype} (of the result), and
# {xs}, {ys}, {zs} (an operand as a Python number).
Spelling: TypeAlias = str | Callable[[Site], str]
