"""A graph in our own IR, with its inputs, as a case."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from graphrift.cases import graph_reductions
from graphrift.cases.case import Case, Fails, Feed, Operation, Results
from graphrift.cases.evaluate import run
from graphrift.cases.graph_edits import Draft
from graphrift.cases.noise import Noise
from graphrift.cases.trace import Trace
from graphrift.emit import DIALECTS
from graphrift.emit.onnx_text import OnnxWriter
from graphrift.emit.program import Program
from graphrift.ir.graph import Graph
from graphrift.ir.serial import array_from_json, array_to_json, graph_from_json, graph_to_json
from graphrift.ir.types import Array, Dialect, Invalid, require


@dataclass(frozen=True, eq=False)
class GraphCase:
    """Valid by construction: every instance comes from a `Trace`."""

    dialect: Dialect
    graph: Graph
    feeds: Sequence[Feed]
    values: Mapping[str, tuple[Array, ...]]
    """Each value under each feed, as it is when the graph has run."""

    kind = "graph"

    @classmethod
    def of(cls, trace: Trace, outputs: Sequence[str]) -> "GraphCase":
        graph = trace.graph(outputs)
        require(graph.outputs and graph.nodes, "the graph computes nothing")
        require(
            graph.inputs or DIALECTS[trace.dialect].onnx_model, "a function without arguments is not compiled"
        )
        # NumPy has no bfloat16 that every framework exchanges, so it exists only between casts.
        edge = (*graph.inputs, *graph.outputs)
        require(all(graph.types[name].dtype != "bfloat16" for name in edge), "bfloat16 at the graph's edge")
        feeds = [{name: feed[name] for name in graph.inputs} for feed in trace.feeds]
        return cls(trace.dialect, graph, feeds, trace.data)

    @classmethod
    def checked(cls, graph: Graph, feeds: Sequence[Feed], dialect: Dialect) -> "GraphCase":
        """The case that a hand-made or edited graph stands for. Raises `Invalid` if there is none."""
        return cls.of(Trace.replay(graph, feeds, dialect), graph.outputs)

    def draft(self) -> Draft:
        return Draft(self.graph, self.feeds, self.values)

    def edited(self, draft: Draft) -> "GraphCase":
        graph = draft.graph()
        return self.of(
            Trace.replay(graph, draft.feeds, self.dialect, (self.graph, self.values)), graph.outputs
        )

    def operations(self) -> Sequence[Operation]:
        return [
            Operation(
                node.op,
                tuple(filter(None, node.inputs)),
                node.outputs,
                ", ".join(
                    f"{name}={value}" for name, value in node.attrs.items() if not isinstance(value, Graph)
                ),
            )
            for node in self.graph.walk()
        ]

    def output_names(self) -> Sequence[str]:
        return self.graph.outputs

    def value_types(self) -> Mapping[str, str]:
        return {
            name: f"const {type_}" if name in self.graph.constants else str(type_)
            for name, type_ in self.graph.types.items()
        }

    @cached_property
    def _program(self) -> Program:
        return DIALECTS[self.dialect].writer.program(self.graph)

    def program(self) -> Program:
        return self._program

    def expected(self) -> Results:
        names = (*self.graph.outputs, *self.graph.inputs)
        return [[self.values[name][index] for name in names] for index in range(len(self.feeds))]

    def noisy(self, noise: Noise) -> Results:
        runs = (run(self.graph, feed, noise) for feed in self.feeds)
        return [[values[name] for name in (*self.graph.outputs, *self.graph.inputs)] for values in runs]

    def reductions(self, suspect: int | None) -> Sequence[Callable[[Fails], Case | None]]:
        def first_failing(drafts: graph_reductions.Pass, fails: Fails) -> Case | None:
            return next(filter(fails, self._valid(drafts(self.draft, suspect))), None)

        passes = [partial(first_failing, drafts) for drafts in graph_reductions.PASSES]
        return [*passes, self._as_onnx_model] if DIALECTS[self.dialect].onnx_model else passes

    def _as_onnx_model(self, fails: Fails) -> Case | None:
        """One of our operators may be several ONNX nodes. Reduction goes on among those, so that a bug in
        one of them has the same skeleton whichever operator brought it in."""
        from onnx.parser import parse_model

        from graphrift.cases.onnx_model import OnnxCase

        case = OnnxCase(parse_model(OnnxWriter.text(self.graph)), self.feeds)
        if [operation.op for operation in case.operations()] == [node.op for node in self.graph.walk()]:
            return None
        try:
            case.expected()
        except Invalid:
            return None
        return case if fails(case) else None

    def without(self, ops: Collection[str]) -> Iterator[Case]:
        return self._valid(graph_reductions.without(self.draft, ops))

    def _valid(self, drafts: Iterator[Callable[[], Draft]]) -> Iterator["GraphCase"]:
        for make in drafts:
            try:
                yield self.edited(make())
            except Invalid:
                continue

    def to_json(self) -> dict[str, Any]:
        return {
            "dialect": self.dialect,
            "graph": graph_to_json(self.graph),
            "feeds": [{name: array_to_json(array) for name, array in feed.items()} for feed in self.feeds],
        }

    @classmethod
    def from_json(cls, form: dict[str, Any]) -> "GraphCase":
        feeds = [{name: array_from_json(array) for name, array in feed.items()} for feed in form["feeds"]]
        return cls.checked(graph_from_json(form["graph"]), feeds, form["dialect"])

    def files(self) -> Mapping[str, bytes]:
        return {"case.json": json.dumps(self.to_json()).encode()}

    @classmethod
    def load(cls, files: Mapping[str, bytes]) -> "GraphCase":
        return cls.from_json(json.loads(files["case.json"]))
