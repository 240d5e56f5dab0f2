"""A torch or TensorFlow graph with its inputs, as a case."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import inf
from typing import Any, TypeAlias

import numpy as np

from graphrift.cases.case import Case, Feed, Operation, Results
from graphrift.cases.eager import causes, kinds, rebuild, source
from graphrift.cases.eager.graph import Graph, Node, pack, unpack
from graphrift.cases.eager.misfits import UNCHECKED, may_skip_axes, misfits
from graphrift.emit import DIALECTS
from graphrift.emit.program import Program
from graphrift.fxtext.graph import Argument, Ref, Symbol
from graphrift.ir.types import Dialect, Invalid, require
from graphrift.numerics.spread import FEWEST_WITH_JUMPS, PLENTY, WORK, Spread
from graphrift.numerics.standard import STRICT, Standard
from graphrift.reduction import removal
from graphrift.reduction.cut import Cut
from graphrift.reduction.passes import passes
from graphrift.reduction.search import Passes, first_failing

Rows: TypeAlias = Sequence[Mapping[str, Any]]

# Has a worker answer one of the questions of `answers.answer`. Raises `Invalid` if the graph does not run.
Ask: TypeAlias = Callable[[Graph, Sequence[Feed], str], Rows]

ARRAYS_FILE = "case.arrays.npz"
SAMPLES = (4, 32, 96)
"""Of noise, in the steps in which it is asked for. The first excuse most differences."""


@dataclass(frozen=True, eq=False)
class EagerCase:
    """The expected values are the eager framework's.

    A case is made in the job that tests it, and asks that job's workers. A stored one carries their answers
    instead, so it can be judged anywhere but not reduced.
    """

    graph: Graph
    feeds: Sequence[Feed]
    outputs: Rows
    """For each feed: the outputs, and the inputs as the call leaves them."""
    ask: Ask | None = None
    stored_spread: Rows = ()

    kind = "native"  # The name under which findings have always been stored.

    @property
    def dialect(self) -> Dialect:
        return self.graph.dialect

    def edited(self, edit: rebuild.FedGraph) -> "EagerCase":
        """Raises `Invalid` unless the graph runs."""
        graph, feeds = rebuild.pruned(*edit)
        if self.ask is None or not graph.outputs:
            raise Invalid("there is nothing to evaluate")
        rows = self.ask(graph, feeds, "outputs")
        require(not any(row["/written"] for row in rows), "it writes to a constant")
        results = (rows[0][name] for name in graph.outputs)
        require(all(x is None or isinstance(x, np.ndarray) for x in results), "it returns a Python number")
        return EagerCase(graph, feeds, rows, self.ask)

    def decomposed(self) -> "EagerCase":
        """A torch graph of one call, as the calls of its core ATen decomposition, on the first feed."""
        if self.ask is None:
            raise Invalid("a stored case has no framework to ask")
        return self.edited(rebuild.from_graph_row(*self.ask(self.graph, self.feeds[:1], "decomposed")))

    def with_reciprocal(self, output: str) -> "EagerCase":
        node = Node(f"{output}_inverse", "torch.reciprocal", (Ref(output),))
        outputs = [node.name if name == output else name for name in self.graph.outputs]
        graph = replace(self.graph, nodes=[*self.graph.nodes, node], outputs=outputs)
        return self.edited(rebuild.FedGraph(graph, self.feeds))

    @cached_property
    def values(self) -> Rows:
        """For each feed, every input and result as it was computed. One that NumPy cannot hold is None."""
        return self.ask(self.graph, self.feeds, "values") if self.ask else self.outputs

    @cached_property
    def _operations(self) -> Sequence[Operation]:
        sources: dict[str, str] = {}
        operations = []
        for node in self.graph.nodes:
            reads = tuple(dict.fromkeys(sources.get(name, name) for name in node.reads))
            if kinds.counts(node):
                operations.append((kinds.canonical(node), reads, node.name, _settings(node)))
            else:
                sources[node.name] = reads[0]
        parts: dict[str, list[str]] = {}
        for name in self.graph.outputs:
            if name in sources:
                parts.setdefault(sources[name], []).append(name)
        return [
            Operation(op, reads, (name, *parts.get(name, ())), text) for op, reads, name, text in operations
        ]

    def operations(self) -> Sequence[Operation]:
        return self._operations

    def output_names(self) -> Sequence[str]:
        return self.graph.outputs

    def value_types(self) -> Mapping[str, str]:
        # Only what is at hand, since a run may be stopping.
        known = {**self.outputs[0], **vars(self).get("values", [{}])[0]}
        return self.whole.types({name: x for name, x in known.items() if isinstance(x, np.ndarray)})

    @cached_property
    def _program(self) -> Program:
        return source.program(self.graph, self.feeds[0], self.outputs[0].values() if self.outputs else ())

    def program(self) -> Program:
        return self._program

    @property
    def _compared(self) -> Sequence[str]:
        return [*self.graph.outputs, *self.graph.inputs]

    def expected(self) -> Results:
        return [[row[name] for name in self._compared] for row in self.outputs]

    @cached_property
    def _spreads(self) -> dict[tuple[int, Standard, int], Mapping[str, Any]]:
        return {}

    def _spread(self, feed: int, standard: Standard, samples: int = SAMPLES[-1]) -> Mapping[str, Any]:
        if self.ask is None:
            return self.stored_spread[feed]
        if (key := (feed, standard, samples)) not in self._spreads:
            [self._spreads[key]] = self.ask(self.graph, [self.feeds[feed]], f"spread {samples} {standard}")
        return self._spreads[key]

    def with_feeds(self, feeds: Sequence[Feed]) -> "EagerCase":
        if self.ask is None:
            raise Invalid("a stored case has no framework to ask")
        case = replace(self, feeds=feeds, outputs=self.ask(self.graph, feeds, "safe"))
        vars(case)["_program"] = self._program
        return case

    def spreads(self, feed: int, standard: Standard) -> Iterator[Spread]:
        """A worker draws many samples in one go. Folded into one, they stand for each of them."""
        work = self.outputs[feed].get("/work", inf)
        steps = (
            SAMPLES
            if work * PLENTY <= WORK
            else SAMPLES[::2]
            if work * FEWEST_WITH_JUMPS <= WORK
            else SAMPLES[2:]
        )
        for before, samples in pairwise((0, *steps)):
            spread = [self._spread(feed, standard, samples).get(name) for name in self._compared]
            yield from [spread] * (1 if samples == SAMPLES[-1] else samples - before)

    @cached_property
    def whole(self) -> Cut:
        return rebuild.whole(self.graph, self.feeds)

    def recorded(self, name: str) -> Sequence[Any]:
        return [row.get(name, self.graph.constants.get(name)) for row in self.values]

    def rebuilt(self, cut: Cut) -> "EagerCase":
        edit = rebuild.rebuilt(self.graph, cut)
        # The inputs are checked first, since a kernel may read past them.
        require(misfits(edit.graph, edit.feeds[0]) <= self._misfits, UNCHECKED)
        case = self.edited(edit)
        require(not may_skip_axes(case.graph) or case._misfits <= self._misfits, UNCHECKED)
        return case

    @cached_property
    def _misfits(self) -> set[str]:
        """Inner values cost a call of a worker."""
        return misfits(self.graph, {**self.feeds[0], **(self.values[0] if may_skip_axes(self.graph) else {})})

    def reductions(self) -> Passes:
        inside = first_failing(lambda case: rebuild.views_inside(case.graph, case.feeds))
        fewer = first_failing(lambda case: rebuild.fewer_gradients(case.graph, case.feeds))
        numbers = first_failing(lambda case: rebuild.ordinary_numbers(case.graph, case.feeds))
        scatters = first_failing(lambda case: causes.usual_scatters(case.graph, case.feeds))
        writes = first_failing(lambda case: causes.usual_writes(case.graph, case.feeds))
        usual = [scatters, writes, first_failing(causes.usual_sources), causes.guilty_part]
        deciding = [inside, numbers, *usual * DIALECTS[self.dialect].decomposes]
        return passes(shrinking=[fewer], deciding=deciding) if self.ask else Passes()

    def without(self, ops: Collection[str]) -> Iterator[Case]:
        return removal.without(self, ops)

    def files(self) -> Mapping[str, bytes]:
        # The strictest standard that it was held to, so that its failure shows again.
        standard = max(
            (asked for _, asked, _ in self._spreads), key=lambda each: len(each.promises), default=STRICT
        )
        spread = [self._spread(feed, standard) for feed in range(len(self.feeds))]
        arrays = {
            f"{part}.{index}.{name}": row[name]
            for part, rows in (("feed", self.feeds), ("output", self.outputs), ("spread", spread))
            for index, row in enumerate(rows)
            for name in self._compared
            if row.get(name) is not None
        }
        return {**self.graph.files(), ARRAYS_FILE: pack(arrays)}

    @classmethod
    def load(cls, files: Mapping[str, bytes]) -> "EagerCase":
        graph, arrays = Graph.load(files), unpack(files[ARRAYS_FILE])
        count = len({key.split(".")[1] for key in arrays})

        def rows(part: str, names: Collection[str]) -> Rows:
            return [{name: arrays.get(f"{part}.{i}.{name}") for name in names} for i in range(count)]

        compared = [*graph.outputs, *graph.inputs]
        case = cls(
            graph, rows("feed", graph.inputs), rows("output", compared), None, rows("spread", compared)
        )
        case.program()  # It refuses a file that names an operator which is not allowed.
        return case


def _settings(node: Node) -> str:
    """Its real numbers, which are the thresholds that hard values aim at, and its plain keywords."""
    numbers = [(f"arg{place}", value) for place, value in enumerate(node.args) if type(value) is float]
    named = [(key, value) for key, value in node.kwargs.items() if _is_plain(value)]
    return ", ".join(f"{key}={x.path if isinstance(x, Symbol) else repr(x)}" for key, x in (*numbers, *named))


def _is_plain(value: Argument) -> bool:
    """A number, a word, a dtype or a layout, or a list of integers."""
    if isinstance(value, list | tuple):
        return all(type(each) is int for each in value)
    return isinstance(value, float | int | str | Symbol)
