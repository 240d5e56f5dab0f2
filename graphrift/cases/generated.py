"""A graph in our own IR, with its inputs, as a case."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrift.cases import graph_cuts
from graphrift.cases.case import Case, Feed, Operation, Results
from graphrift.cases.evaluate import HARD, Sample, divides_integers, require_safe, run, steering
from graphrift.cases.graph_edits import GraphEditor
from graphrift.cases.trace import Trace
from graphrift.emit import DIALECTS
from graphrift.emit.onnx_text import OnnxWriter
from graphrift.emit.program import Program
from graphrift.ir.graph import Graph, Node
from graphrift.ir.serial import array_from_json, array_to_json, graph_from_json, graph_to_json
from graphrift.ir.types import FLOATS, Array, Dialect, Invalid, TensorType, dtype_of, require
from graphrift.numerics.noise import Noise
from graphrift.numerics.spread import Spread, sampled
from graphrift.numerics.standard import Standard
from graphrift.ops import REGISTRY, Alias
from graphrift.reduction import removal
from graphrift.reduction.cut import Cut
from graphrift.reduction.passes import passes
from graphrift.reduction.search import Passes, Search, first_failing
from graphrift.reduction.tensors import cast, smaller_sizes

if TYPE_CHECKING:
    from graphrift.cases.onnx_model import OnnxCase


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
        if graph.style.get(HARD):
            require_safe(graph, feeds)
        return cls(trace.dialect, graph, feeds, trace.data)

    @classmethod
    def checked(cls, graph: Graph, feeds: Sequence[Feed], dialect: Dialect) -> "GraphCase":
        """The case that a hand-made or edited graph stands for. Raises `Invalid` if there is none."""
        return cls.of(Trace.replay(graph, feeds, dialect), graph.outputs)

    def editor(self) -> GraphEditor:
        return GraphEditor(self.graph, self.feeds, self.values)

    def edited(self, editor: GraphEditor) -> "GraphCase":
        graph = editor.graph()
        return self.of(
            Trace.replay(graph, editor.feeds, self.dialect, (self.graph, self.values)), graph.outputs
        )

    def with_reciprocal(self, output: str) -> "GraphCase":
        editor = self.editor()
        editor.nodes.append(Node("reciprocal", (output,), (new := editor.fresh_name("v"),)))
        return self.edited(editor.expose(new if name == output else name for name in editor.outputs))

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

    def respelled(self, source: str) -> "GraphCase":
        """With another program, which has to compute the same. Edits and files know nothing of it."""
        case = replace(self)
        vars(case)["_program"] = replace(self._program, source=source)
        return case

    def narrowed(self) -> "GraphCase":
        """In float32 for float64, also where only the reference needs the digits, as for a gradient. Its
        values are these, rounded, so it shows only whether a compiler takes it."""
        editor = graph_cuts.in_float32("float64", self.editor())
        values = {
            name: tuple(cast("float32", name, x) if x.dtype == np.float64 else x for x in row)
            for name, row in self.values.items()
        }
        return GraphCase(self.dialect, editor.graph(), editor.feeds, values)

    def as_onnx_model(self) -> "OnnxCase":
        from onnx.parser import parse_model

        from graphrift.cases.onnx_model import OnnxCase

        return OnnxCase(parse_model(OnnxWriter.text(self.graph)), self.feeds)

    def expected(self) -> Results:
        names = (*self.graph.outputs, *self.graph.inputs)
        return [[self.values[name][index] for name in names] for index in range(len(self.feeds))]

    def with_feeds(self, feeds: Sequence[Feed]) -> "GraphCase":
        graph = replace(self.graph, style={**self.graph.style, HARD: True})
        for feed in feeds:
            require(feed.keys() == set(graph.inputs), "a feed names other inputs")
            require(all(_is_of(feed[name], graph.types[name]) for name in feed), "an input has another type")
        require(self._is_safe, "an index or a divisor is open")
        runs = [self._values_under(graph, feed) for feed in feeds]
        feeds = [{name: feed[name] for name in graph.inputs} for feed in feeds]
        values = {name: tuple(each[name] for each in runs) for name in graph.types}
        case = GraphCase(self.dialect, graph, feeds, values)
        vars(case)["_program"] = self._program
        return case

    @cached_property
    def _is_safe(self) -> bool:
        """Whether its own feeds would pass for hard ones. Rounding may leave an index open in them too."""
        at_risk = not self.graph.style.get(HARD) and (self._floats_steer or divides_integers(self.graph))
        return not (at_risk and self._traps(1))

    def rounding_may_trap(self, samples: int) -> bool:
        """Whether an index, a size or an integer divisor comes from floats, whose noise makes it invalid."""
        return self._floats_steer and self._traps(samples)

    @property
    def _floats_steer(self) -> bool:
        return any(self.graph.types[name].dtype in FLOATS for name in self._steering)

    def _traps(self, samples: int) -> bool:
        with suppress(Invalid):
            require_safe(self.graph, self.feeds, samples)
            return False
        return True

    @cached_property
    def _runs(self) -> dict[int, tuple[Feed, Mapping[str, Array] | None]]:
        """The values under each feed that was tried, by its identity. None for one that is not valid."""
        return {
            id(feed): (feed, {name: arrays[at] for name, arrays in self.values.items()})
            for at, feed in enumerate(self.feeds)
        }

    def _values_under(self, graph: Graph, feed: Feed) -> Mapping[str, Array]:
        if id(feed) not in self._runs:
            self._runs[id(feed)] = feed, None
            if self._only_data_differs(feed):
                self._runs[id(feed)] = feed, run(graph, feed, hard=True)
            else:
                alone = self.checked(graph, [feed], self.dialect)
                require(alone.graph.nodes == graph.nodes, "an index needs another spelling")
                self._runs[id(feed)] = feed, {name: array for name, (array,) in alone.values.items()}
        if (values := self._runs[id(feed)][1]) is None:
            raise Invalid("the graph is not valid under this feed")
        return values

    @cached_property
    def _steering(self) -> set[str]:
        """The values whose elements go into an index, a size or an integer divisor."""
        names = steering(self.graph)
        if names and any(REGISTRY[node.op].alias is Alias.WRITES for node in self.graph.nodes):
            return set(self.graph.types)
        for node in reversed(self.graph.nodes):
            if not names.isdisjoint(node.outputs):
                names.update(filter(None, node.inputs["shape" in REGISTRY[node.op].traits :]))
        return names

    def _only_data_differs(self, feed: Feed) -> bool:
        """Then the types, the sizes and the spellings hold without another look."""
        return any(
            all(feed[name].shape == own[name].shape for name in feed)
            and all(np.array_equal(feed[name], own[name]) for name in self._steering & feed.keys())
            for own in self.feeds
        )

    @cached_property
    def _written_out(self) -> frozenset[str]:
        return frozenset(DIALECTS[self.dialect].writer.written_out(self.graph))

    def spreads(self, feed: int, standard: Standard) -> Iterator[Spread]:
        def row(noise: Noise) -> list[Array | None]:
            sample = Sample(standard, noise, DIALECTS[self.dialect].rough, self._written_out)
            values = sample.values(self.graph, self.feeds[feed])
            return [values[name].result() for name in (*self.graph.outputs, *self.graph.inputs)]

        return sampled(self.expected()[feed], row)

    @cached_property
    def whole(self) -> Cut:
        return graph_cuts.whole(self.graph, self.feeds)

    def recorded(self, name: str) -> Sequence[Array]:
        return [np.array(array, order="C") for array in self.values[name]]

    def rebuilt(self, cut: Cut) -> "GraphCase":
        return self.edited(graph_cuts.rebuilt(self.editor(), cut))

    def reductions(self) -> Passes:
        return passes(
            [first_failing(lambda case: graph_cuts.simpler_bodies(case.editor))],
            [
                first_failing(lambda case: graph_cuts.without_bfloat16(case.editor())),
                first_failing(lambda case: graph_cuts.usual_types_in_bodies(case.editor)),
                first_failing(lambda case: graph_cuts.usual_style(case.editor)),
                first_failing(lambda case: graph_cuts.usual_writes(case.editor)),
                _as_onnx_model,
            ],
        )

    def without(self, ops: Collection[str]) -> Iterator[Case]:
        return removal.without(self, ops)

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


def _is_of(array: Array, type_: TensorType) -> bool:
    sizes = zip(type_.shape, array.shape)
    fixed = all(dim == size for dim, size in sizes if isinstance(dim, int))
    return fixed and (dtype_of(array), array.ndim) == (type_.dtype, type_.rank)


def _as_onnx_model(search: Search) -> None:
    """One of our operators may be several ONNX nodes. Reduction goes on among those, so that a bug in one of
    them has the same skeleton whichever operator brought it in."""
    if not DIALECTS[search.case.dialect].onnx_model:
        return

    def evaluated(case: GraphCase) -> "OnnxCase":
        (model := case.as_onnx_model()).expected()
        return model

    ops = [operation.op for operation in search.case.operations()]
    if [operation.op for operation in search.case.as_onnx_model().operations()] != ops:
        while search.case.whole.has_bodies and smaller_sizes(search):
            pass  # Only our own bodies can change their sizes.
        search.attempt(evaluated, [search.case], ("as a model", *ops))
