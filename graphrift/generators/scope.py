"""Which graphs lie inside a profile, and which hold an operator that was asked for.

What counts is what the compiler sees. One of our operators may be written as several of a dialect's, so the
written text is read too.
"""

from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from graphrift.cases.case import Case
from graphrift.cases.generated import GraphCase
from graphrift.cases.trace import Trace
from graphrift.emit import DIALECTS
from graphrift.ir.graph import Graph, Node
from graphrift.ir.types import Dialect, Invalid, TensorType, require
from graphrift.numerics.names import own_to_canonical
from graphrift.ops import REGISTRY, Op

INDEX = "int64"
"""Constant sizes, axes and indices of this dtype are part of how an operator is written, in any profile."""


@dataclass(frozen=True)
class Names:
    """Some operators of one dialect."""

    dialect: Dialect
    own: frozenset[str]
    """As its text spells them."""
    ours: frozenset[str]
    """Canonical names, each of which stands for all of its spellings."""

    def __contains__(self, written: str) -> bool:
        return written in self.own or own_to_canonical(written, self.dialect) in self.ours

    @property
    def canonical(self) -> frozenset[str]:
        return self.ours | {own_to_canonical(name, self.dialect) for name in self.own}


@dataclass(frozen=True, eq=False)
class Scope:
    dialect: Dialect
    candidates: tuple[Op, ...]
    """The general operators that can be written inside it."""
    operators: Names | None = None
    dtypes: frozenset[str] | None = None
    wanted: Names | None = None
    """A case must hold one of these."""
    seeds: tuple[Op, ...] = ()
    """The operators that are written as one of those."""

    def has_dtype(self, dtype: str) -> bool:
        return self.dtypes is None or dtype in self.dtypes

    def has_operator(self, written: str) -> bool:
        return self.operators is None or written in self.operators

    def require_inside(self, case: Case) -> None:
        """Raises `Invalid` unless the case is inside."""
        require(not (outside := self.outside(case)), f"the profile lacks {min(outside, default='')}")

    def outside(self, case: Case) -> set[str]:
        """The canonical names and the dtypes in the case that the profile lacks."""
        lacking: set[str] = set()
        if self.operators is not None:
            written = {name for name in _written(case) if name not in self.operators}
            lacking |= {own_to_canonical(name, self.dialect) for name in written}
            if not (isinstance(case, GraphCase) and DIALECTS[self.dialect].onnx_model):
                lacking |= {operation.op for operation in case.operations()} - self.operators.canonical
        if self.dtypes is not None:
            lacking |= set(dtypes_in(case)) - self.dtypes
        return lacking

    def spelled(self, node: Node, results: Sequence[TensorType], trace: Trace) -> Node:
        """The node in the first spelling from its own on that is inside. Raises `Invalid` if none is."""
        types = ChainMap(dict(zip(node.outputs, results)), trace.types)
        require(all(map(self.has_dtype, _node_dtypes(node, types, trace.constants))), "a dtype is outside")
        if self.operators is None and self.dtypes is None:
            return node
        dialect, spellings = DIALECTS[self.dialect], REGISTRY[node.op].spellings[self.dialect]
        if self.operators and not dialect.onnx_model:
            require(node.op in self.operators.canonical, "the profile lacks it")
        for offset in range(len(spellings)):
            writer = dialect.writer(types, trace.constants, trace.style)
            writer.data = trace.data
            index, expression = writer.choose(replace(node, spelling=node.spelling + offset))
            writer.assign(node.outputs, expression)
            spelled = replace(node, spelling=index)
            if not all(map(self.has_operator, writer.operators_in("\n".join(writer.lines)))):
                continue
            if self.dtypes is None or len(writer.lines) == 1:
                return spelled
            inputs = tuple(name for name in dict.fromkeys(node.inputs) if name and name not in writer.used)
            alone = Graph(inputs, trace.constants, (spelled,), node.outputs, types, trace.style)
            if writer.helper_dtypes(alone) <= self.dtypes:
                return spelled
        raise Invalid("every spelling needs something that the profile lacks")

    def hits(self, case: Case) -> bool:
        """Whether the case holds what is wanted."""
        if (wanted := self.wanted) is None:
            return True
        if isinstance(case, GraphCase) and DIALECTS[self.dialect].onnx_model:
            composed = wanted.ours - DIALECTS[self.dialect].writer.canonical_names()
            ours = (operation.op for operation in case.operations())
            return any(name in wanted for name in _written(case)) or not composed.isdisjoint(ours)
        return any(operation.op in wanted.canonical for operation in case.operations())


def _written(case: Case) -> set[str]:
    """The other kinds of case are in their dialect's own operators already."""
    writer = DIALECTS[case.dialect].writer
    return writer.operators_in(case.program().source) if isinstance(case, GraphCase) else set()


def dtypes_in(case: Case) -> Iterator[str]:
    if isinstance(case, GraphCase):
        yield from _graph_dtypes(case.graph)
        yield from DIALECTS[case.dialect].writer.helper_dtypes(case.graph)
        return
    for text in case.value_types().values():
        if not text.startswith(f"const {INDEX}"):
            yield text.removeprefix("const ").partition("[")[0]


def _graph_dtypes(graph: Graph) -> Iterator[str]:
    yield from (graph.types[name].dtype for name in (*graph.inputs, *graph.outputs))
    for node in graph.nodes:
        yield from _node_dtypes(node, graph.types, graph.constants)
        for body in node.attrs.values():
            if isinstance(body, Graph):
                yield from _graph_dtypes(body)


def _node_dtypes(node: Node, types: Mapping[str, TensorType], constants: Collection[str]) -> Iterator[str]:
    op = REGISTRY[node.op]
    for place, name in enumerate((*node.inputs, *node.outputs)):
        indexes = name in constants and place != op.anchor and not op.broadcasts
        if name and not (indexes and types[name].dtype == INDEX):
            yield types[name].dtype
