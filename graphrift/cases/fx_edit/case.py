"""The case. Its answers are those of the `GraphCase` that the edits leave."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from graphrift.cases.case import Case, Feed, Operation, Results
from graphrift.cases.fx_edit import script
from graphrift.cases.fx_edit.calls import Call
from graphrift.cases.fx_edit.edits import Edit
from graphrift.cases.fx_edit.reductions import PASSES, Candidates, Pass, applicable, shrunk
from graphrift.cases.fx_edit.sketch import Sketch
from graphrift.cases.generated import GraphCase
from graphrift.emit.program import Program
from graphrift.ir.serial import array_from_json, array_to_json
from graphrift.ir.types import Array, Dialect, Invalid, TensorType, require
from graphrift.numerics.spread import Spread
from graphrift.numerics.standard import Standard
from graphrift.reduction.search import Passes, Search


@dataclass(frozen=True, eq=False)
class FxEditCase:
    start: Sketch
    edits: tuple[Edit, ...]
    feeds: Sequence[Feed]
    result: GraphCase

    kind = "fx-edit"

    @classmethod
    def checked(cls, start: Sketch, edits: Sequence[Edit], feeds: Sequence[Feed]) -> "FxEditCase":
        """Raises `Invalid` unless tracing can give `start`, each edit applies and a valid graph is left."""
        parameters = [call.path for call in start.calls if call.form == "attribute"]
        require(len(parameters) == len(set(parameters)), "tracing reads each parameter once")
        require(not any(call.orphaned for call in start.calls), "a traced node has its operands")
        end = start = replace(start.linted(), spare=frozenset())
        for edit in edits:
            end, _ = edit.apply(end)
        feeds = [{name: feed[name] for name in start.inputs} for feed in feeds]
        return cls(start, tuple(edits), feeds, end.evaluated(feeds))

    @property
    def dialect(self) -> Dialect:
        return "torch"

    def operations(self) -> Sequence[Operation]:
        """What is left to run, then the edits."""
        edits = [
            Operation(f"fx.{edit.kind}", (), (f"edit{number}",), ", ".join(edit.nodes))
            for number, edit in enumerate(self.edits, 1)
        ]
        return [*self.result.operations(), *edits]

    def output_names(self) -> Sequence[str]:
        return self.result.output_names()

    def value_types(self) -> Mapping[str, str]:
        return self.result.value_types()

    @cached_property
    def _program(self) -> Program:
        return script.program(self.start, self.edits)

    def program(self) -> Program:
        return self._program

    def expected(self) -> Results:
        return list(map(self._with_every_input, self.result.expected(), self.feeds))

    def with_feeds(self, feeds: Sequence[Feed]) -> "FxEditCase":
        raise Invalid("what is tested here is the edits, on ordinary values")

    def spreads(self, feed: int, standard: Standard) -> Iterator[Spread]:
        still = dict.fromkeys(self.feeds[feed], np.zeros(()))
        return (self._with_every_input(spread, still) for spread in self.result.spreads(feed, standard))

    def _with_every_input(self, row: Sequence[Array | None], feed: Feed) -> Sequence[Array | None]:
        """A placeholder stays even if nothing reads it any more."""
        count = len(self.output_names())
        return [*row[:count], *{**feed, **dict(zip(self.result.graph.inputs, row[count:]))}.values()]

    def reductions(self) -> Passes:
        return Passes(
            [_without_edits, *(partial(_first_failing, one) for one in PASSES)], (), [_smaller_data]
        )

    def without(self, ops: Collection[str]) -> Iterator[Case]:
        others = [edit for edit in self.edits if f"fx.{edit.kind}" not in ops]
        if len(others) < len(self.edits):
            return self._valid(iter([(self.start, others)]))
        return self.result.without(ops)

    def _valid(self, candidates: Candidates) -> Iterator["FxEditCase"]:
        for start, edits in candidates:
            with suppress(Invalid):
                yield FxEditCase.checked(start, applicable(start, edits), self.feeds)

    def files(self) -> Mapping[str, bytes]:
        start = self.start
        calls = [*start.calls, *(call for edit in self.edits for call in edit.calls)]
        keys = {key for call in calls for key in (call.path, *call.weights)}
        form = {
            "inputs": start.inputs,
            "tensors": {key: array_to_json(array) for key, array in start.tensors.items() if key in keys},
            "calls": [asdict(call) for call in start.calls],
            "outputs": start.outputs,
            "owned": start.owned,
            "edits": [asdict(edit) for edit in self.edits],
            "feeds": [{name: array_to_json(array) for name, array in feed.items()} for feed in self.feeds],
        }
        return {"case.json": json.dumps(form).encode()}

    @classmethod
    def load(cls, files: Mapping[str, bytes]) -> "FxEditCase":
        form = json.loads(files["case.json"])
        start = Sketch(
            {name: TensorType(dtype, tuple(shape)) for name, (dtype, shape) in form["inputs"].items()},
            {key: array_from_json(array) for key, array in form["tensors"].items()},
            _calls(form["calls"]),
            tuple(form["outputs"]),
            form["owned"],
        )
        edits = [Edit(edit["kind"], tuple(edit["nodes"]), _calls(edit["calls"])) for edit in form["edits"]]
        feeds = [{name: array_from_json(array) for name, array in feed.items()} for feed in form["feeds"]]
        return cls.checked(start, edits, feeds)


def _without_edits(search: Search) -> None:
    """A compiler's bug that needs no edit is reduced, and recognized, like any other."""
    search.fails(search.case.result)


def _first_failing(candidates: Pass, search: Search) -> None:
    case = search.case
    any(map(search.fails, case._valid(candidates(case.start, case.edits))))


def _smaller_data(search: Search) -> None:
    case = search.case
    for size in (1, 2):
        start, feed = shrunk(case.start, case.feeds[0], size)
        with suppress(Invalid):
            if start.inputs != case.start.inputs and search.fails(
                FxEditCase.checked(start, case.edits, [feed])
            ):
                return


def _calls(forms: Sequence[dict[str, Any]]) -> tuple[Call, ...]:
    return tuple(replace(Call(**form), args=tuple(form["args"])) for form in forms)
