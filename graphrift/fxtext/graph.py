"""The result of parsing: graphs, nodes and their arguments, as plain data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import EllipsisType
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:  # Workers import this module, and not the parser.
    from graphrift.fxtext.annotation import Annotation

# FX's own `Node.op` values, and "value" for an assignment that computes nothing (`a = b`, `size = [2, n]`).
Kind: TypeAlias = Literal[
    "placeholder", "get_attr", "call_function", "call_method", "call_module", "output", "value"
]


@dataclass(frozen=True)
class Ref:
    """The latest node of this name, or a name that the text never defines."""

    name: str


@dataclass(frozen=True)
class Symbol:
    """A named constant that only a framework can resolve, such as `torch.float32`."""

    path: str


@dataclass(frozen=True)
class Call:
    """An operation written inside an argument, such as `x.shape` or `device(type='cpu')`."""

    kind: Kind
    target: str
    args: tuple[Argument, ...] = ()
    kwargs: Mapping[str, Argument] = field(default_factory=dict)


Constant: TypeAlias = bool | int | float | complex | str | bytes | EllipsisType | None
Argument: TypeAlias = (
    Constant
    | Ref
    | Symbol
    | Call
    | slice
    | tuple["Argument", ...]
    | list["Argument"]
    | dict["Argument", "Argument"]
)


def references(argument: Argument) -> Iterator[str]:
    """Every name that `argument` reads, left to right, with repeats."""
    match argument:
        case Ref(name):
            yield name
        case Call(args=args, kwargs=kwargs):
            yield from references((*args, *kwargs.values()))
        case slice():
            yield from references((argument.start, argument.stop, argument.step))
        case dict():
            yield from references(tuple(argument.items()))
        case tuple() | list():
            for item in argument:
                yield from references(item)


@dataclass(frozen=True)
class FxNode:
    """One node, laid out like `torch.fx.Node`.

    A method's receiver is `args[0]`. A placeholder's `args` holds its default, and the output's holds what
    is returned.
    """

    name: str
    kind: Kind
    target: str
    args: tuple[Argument, ...]
    kwargs: Mapping[str, Argument]
    annotation: Annotation | None
    line: int

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names that this node reads, each once, in the order of `Node.all_input_nodes`."""
        return tuple(dict.fromkeys(references((*self.args, *self.kwargs.values()))))

    @property
    def op(self) -> str:
        """The target, marked with `self.` where it is a path in the module rather than an operator."""
        return f"self.{self.target}" if self.kind in ("call_module", "get_attr") else self.target


@dataclass(frozen=True)
class FxGraph:
    """One printed graph. `nodes` leaves out the placeholders and the output."""

    name: str
    line: int
    placeholders: tuple[FxNode, ...]
    nodes: tuple[FxNode, ...]
    output: FxNode | None
    undefined: tuple[str, ...]
    elided: bool  # a line of `...` stands for nodes that were cut out
    subgraphs: Mapping[str, FxGraph]

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.placeholders)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The returned names, in order and with repeats. Returned constants are in `output.args` only."""
        return tuple(references(self.output.args)) if self.output else ()

    @property
    def complete(self) -> bool:
        """Whether nothing shows that a part of this graph, or of a printed subgraph, is missing."""
        whole = self.output is not None and not self.undefined and not self.elided
        return whole and all(graph.complete for graph in self.subgraphs.values())
