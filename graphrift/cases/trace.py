"""A graph under construction, with the type and the real value of everything in it.

This is the one definition of a valid graph: the builder grows a trace, and an edited graph is replayed
into a new one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np

from graphrift.cases.evaluate import HARD, bind, compute
from graphrift.emit import DIALECTS
from graphrift.ir.graph import Graph, Node
from graphrift.ir.types import Array, Dialect, Invalid, TensorType, require, type_of
from graphrift.ops import REGISTRY, Alias, Op

MAX_ELEMENTS = 8192
MAX_RANK = 6


def _takes_operands(op: Op, types: Sequence[TensorType | None]) -> bool:
    """Whether the type rule has a parameter for each operand, and an operand for each that it needs."""
    slots = [slot for slot in signature(op.infer).parameters.values() if "TensorType" in str(slot.annotation)]
    variadic = any(slot.kind is slot.VAR_POSITIONAL for slot in slots)
    needed = sum(slot.default is slot.empty and slot.kind is not slot.VAR_POSITIONAL for slot in slots)
    if variadic:
        return len(types) >= needed and None not in types
    return not slots or (needed <= len(types) <= len(slots) and None not in types[:needed])


class Trace:
    def __init__(self, dialect: Dialect, style: Mapping[str, Any], bindings: int) -> None:
        self.dialect = dialect
        self.aliasing = DIALECTS[dialect].aliasing
        self.style = style
        self.feeds: list[dict[str, Array]] = [{} for _ in range(bindings)]
        self.constants: dict[str, Array] = {}
        self.nodes: list[Node] = []
        self.types: dict[str, TensorType] = {}
        self.data: dict[str, tuple[Array, ...]] = {}
        self.symbols: dict[str, tuple[int, ...]] = {}
        self._speller = DIALECTS[dialect].writer(self.types, self.constants, style)
        self._speller.data = self.data
        self._outside: set[str] = set()
        self._storage: dict[str, str] = {}
        """For a value that may share memory with an earlier one, the first of them."""
        self._read_only: set[str] = set()
        """Storage that is constant, or that is shared in some spellings or layouts only."""

    @classmethod
    def replay(
        cls,
        graph: Graph,
        feeds: Sequence[Mapping[str, Array]],
        dialect: Dialect,
        before: tuple[Graph, Mapping[str, tuple[Array, ...]]] | None = None,
    ) -> "Trace":
        """Check a graph and infer its types anew. Only the inputs' entries of `graph.types` are read.

        `before` is a valid graph with its values, of which this one is an edit. What the edit cannot have
        affected is taken from there, except where values can be written to.
        """
        trace = cls(dialect, graph.style, len(feeds))
        for name in graph.inputs:
            trace.add_input(name, graph.types[name], [feed[name] for feed in feeds])
        for name, array in graph.constants.items():
            trace.add_constant(name, array)
        old, values = before or (graph, {})
        reusable = before and not trace.aliasing and old.style == graph.style
        old_nodes = set(map(id, old.nodes)) if reusable else set()
        same = {name for name in trace.types if old_nodes and trace._has_leaf_of(old, values, name)}
        for node in graph.nodes:
            if id(node) in old_nodes and same.issuperset(filter(None, node.inputs)):
                for name in node.outputs:
                    trace.types[name], trace.data[name] = old.types[name], values[name]
                same.update(node.outputs)
                trace.nodes.append(node)
                trace._track_memory(node)
            else:
                trace.add_node(node, trace.infer(node.op, node.inputs, node.attrs))
        return trace

    def _has_leaf_of(self, graph: Graph, values: Mapping[str, tuple[Array, ...]], name: str) -> bool:
        return (
            self.types[name] == graph.types.get(name)
            and (name in self.constants) == (name in graph.constants)
            and list(map(id, self.data[name])) == list(map(id, values[name]))
        )

    def add_input(self, name: str, type_: TensorType, arrays: Sequence[Array]) -> None:
        require(
            type_.rank <= MAX_RANK and max(a.size for a in arrays) <= MAX_ELEMENTS, "the input is too big"
        )
        for axis, dim in enumerate(type_.shape):
            if isinstance(dim, str):
                sizes = tuple(array.shape[axis] for array in arrays)
                require(self.symbols.setdefault(dim, sizes) == sizes, "a symbol has two sizes")
        for feed, array in zip(self.feeds, arrays, strict=True):
            feed[name] = array
        self.types[name] = type_
        self.data[name] = tuple(array.copy() for array in arrays) if self.aliasing else tuple(arrays)
        self._outside.add(name)

    def add_constant(self, name: str, array: Array) -> None:
        require(array.ndim <= MAX_RANK and array.size <= MAX_ELEMENTS, "the constant is too big")
        self.constants[name] = array
        self.types[name] = type_of(array)
        self.data[name] = (array,) * len(self.feeds)
        self._read_only.add(name)

    def infer(self, op_name: str, inputs: Sequence[str | None], attrs: Mapping[str, Any]) -> list[TensorType]:
        return self._infer(self.types, op_name, inputs, attrs)

    def _infer(
        self,
        scope: Mapping[str, TensorType],
        op_name: str,
        inputs: Sequence[str | None],
        attrs: Mapping[str, Any],
    ) -> list[TensorType]:
        for body in (value for value in attrs.values() if isinstance(value, Graph)):
            for node in body.nodes:
                self._infer(body.types, node.op, node.inputs, node.attrs)
        op = REGISTRY[op_name]
        require(all(name is None or name in scope for name in inputs), "an operand is not defined")
        types = [scope[name] if name else None for name in inputs]
        anchor = types[op.anchor] if op.anchor < len(types) else None
        dtypes = op.dtypes_in(self.dialect)
        if anchor is None or anchor.dtype not in dtypes or (op.ranks and anchor.rank not in op.ranks):
            raise Invalid(f"{op_name} does not take {anchor}")
        try:
            inferred = op.infer(*types, **{**op.defaults, **attrs})
        except (TypeError, AttributeError):
            require(_takes_operands(op, types), f"{op_name} does not take these operands")
            raise
        results: list[TensorType] = [inferred] if isinstance(inferred, TensorType) else list(inferred)
        for result in results:
            require(result.rank <= MAX_RANK, "the rank is too high")
            require(not result.static or result.size <= MAX_ELEMENTS, "the result is too big")
        return results

    def add_node(self, node: Node, types: Sequence[TensorType]) -> None:
        """Raises `Invalid`, and changes nothing, unless the node is valid under every binding."""
        require(len(types) == len(node.outputs), "the number of results changed")
        self.types.update(zip(node.outputs, types))
        try:
            spelling, _ = self._speller.choose(node)
            self._check_memory(node)
            operands = [
                [self.data[name][binding] if name else None for name in node.inputs]
                for binding in range(len(self.feeds))
            ]
            results = [compute(node, arrays, self.types, bool(self.style.get(HARD))) for arrays in operands]
            for arrays, computed in zip(operands, results):
                self._check_sizes(node, arrays, computed)
        except Invalid:
            for name in node.outputs:
                del self.types[name]
            raise
        bound = [bind(node, arrays, computed, self.aliasing) for arrays, computed in zip(operands, results)]
        self.data.update(zip(node.outputs, zip(*bound)))
        self.nodes.append(node if node.spelling == spelling else replace(node, spelling=spelling))
        self._track_memory(node)

    def _check_sizes(self, node: Node, operands: Sequence[Any], results: Sequence[Array]) -> None:
        for name, result in zip(node.outputs, results):
            shape = self.types[name].shape
            require(result.size <= MAX_ELEMENTS, "the result is too big")
            if shape != result.shape and (
                len(shape) != result.ndim
                or any(isinstance(dim, int) and dim != size for dim, size in zip(shape, result.shape))
            ):
                raise AssertionError(f"{node}: the type rule says {shape}, the reference {result.shape}")
        if REGISTRY[node.op].broadcasts and not self.types[node.outputs[0]].static:
            # Compilers may take a dynamic size that meets another size to be equal to it, and never 1.
            for operand, array in zip(node.inputs, operands):
                if operand:
                    aligned = zip(self.types[operand].shape[::-1], array.shape[::-1], results[0].shape[::-1])
                    require(
                        all(isinstance(dim, int) or size == full for dim, size, full in aligned),
                        "a dynamic size is stretched",
                    )

    def _check_memory(self, node: Node) -> None:
        alias = REGISTRY[node.op].alias
        if node.outside:
            require(self.aliasing and alias is Alias.VIEW, "only a view can be outside")
            require(self._outside.issuperset(filter(None, node.inputs)), "the caller has no such value")
        if alias is Alias.WRITES:
            target, *sources = (name for name in node.inputs if name)
            require(self._storage.get(target, target) not in self._read_only, "the target is not writable")
            require(
                not any(
                    np.shares_memory(mine, theirs)
                    for source in sources
                    if source != target
                    for mine, theirs in zip(self.data[target], self.data[source])
                ),
                "the operands overlap",
            )

    def _track_memory(self, node: Node) -> None:
        alias = REGISTRY[node.op].alias
        if node.outside:
            self._outside.update(node.outputs)
        if alias is not Alias.NEVER and (first := node.inputs[0]):
            storage = self._storage.get(first, first)
            self._storage.update(dict.fromkeys(node.outputs, storage))
            if alias is Alias.MAYBE:
                self._read_only.add(storage)

    def graph(self, outputs: Sequence[str]) -> Graph:
        """What the outputs and the writes need."""
        require(all(name in self.types for name in outputs), "an output is not defined")
        graph = Graph(tuple(self.feeds[0]), self.constants, tuple(self.nodes), tuple(outputs), self.types)
        writes = [node for node in self.nodes if REGISTRY[node.op].alias is Alias.WRITES]
        return replace(graph.pruned(writes), style=self.style)
