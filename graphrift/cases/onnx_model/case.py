"""An ONNX model with its inputs, as a case."""

import io
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import tee
from typing import Any

import numpy as np
from onnx import ModelProto, SequenceProto, numpy_helper

from graphrift.cases.case import Case, Feed, Operation, Results
from graphrift.cases.onnx_model import evaluate, lean, rebuild
from graphrift.cases.onnx_model.control import trips_up_to
from graphrift.cases.onnx_model.kernels import StandIn
from graphrift.cases.onnx_model.operators import traits_by_type
from graphrift.cases.onnx_model.parts import Parts
from graphrift.cases.onnx_model.plan import Step, plan_steps
from graphrift.cases.onnx_model.program import binary_program, text_program, with_flaws
from graphrift.cases.onnx_model.protos import attribute_text, every_node, op_name, reads
from graphrift.emit import onnx_flaws
from graphrift.emit.program import Program
from graphrift.emit.weights import by_file
from graphrift.ir.types import Array, Dialect, Invalid, is_float, require
from graphrift.numerics.noise import Noise
from graphrift.numerics.spread import PLENTY, WORK, Row, Spread, between, folded, sampled
from graphrift.numerics.standard import LENIENT, STRICT, Standard
from graphrift.numerics.values import Value
from graphrift.reduction import removal
from graphrift.reduction.cut import Cut, attempt
from graphrift.reduction.passes import passes
from graphrift.reduction.search import Passes, Search, first_failing

STORED_SAMPLES = 32
SHORT_LOOP = 40


@dataclass(frozen=True, eq=False)
class OnnxCase:
    """Inputs and outputs must be numeric tensors. Nothing is evaluated until it is needed."""

    model: ModelProto
    feeds: Sequence[Feed]
    outputs: Results | None = None
    """The right outputs for each feed, if they are known from elsewhere. Otherwise they are evaluated."""
    stand_in: StandIn | None = None
    verbatim: bool = False
    """Workers get the protocol buffer itself, and not its text."""
    spread: Results | None = None
    """With `outputs`: how far noise moves them, for a model that cannot be evaluated here."""
    flaws: Sequence[str] = ()
    """What the checker holds against a model that ONNX Runtime loads. No edit or route may add to them."""
    weights: Mapping[str, Array] = field(default_factory=dict)
    """The files that the model names, if it is lean."""

    kind = "onnx"

    @property
    def dialect(self) -> Dialect:
        return "onnx"

    @property
    def answered_by(self) -> str | None:
        return "onnx.reference" if self.outputs is None else None

    @cached_property
    def parts(self) -> Parts:
        return Parts.of(self.model, self.feeds, self.weights)

    @cached_property
    def steps(self) -> Sequence[Step]:
        return plan_steps(self.parts.nodes, self.parts.header)

    @cached_property
    def trace(self) -> evaluate.Trace:
        """Raises `Invalid` if some node cannot be run on these feeds."""
        return evaluate.trace(self.steps, self.parts.constants, self.feeds, self.stand_in)

    @cached_property
    def _evaluable(self) -> bool:
        try:
            return self.spread is None and bool(self.trace.values)
        except Invalid:
            if self.outputs is None:
                raise
            return False

    @cached_property
    def _trips_in_edits(self) -> int | None:
        """Many edits make a loop endless. No loop of the model itself makes more trips than it runs nodes."""
        has_loop = any(node.op_type == "Loop" for node in every_node(self.model))
        return max(SHORT_LOOP, self.trace.work // evaluate.STEP_WORK) if has_loop else None

    def edited(self, parts: Parts, *, verbatim: bool | None = None) -> "OnnxCase":
        """Raises `Invalid` unless the parts can be evaluated and pass the full checker."""
        parts = parts.pruned()
        steps = plan_steps(parts.nodes, parts.header)
        with trips_up_to(self._trips_in_edits):
            trace = evaluate.trace(steps, parts.constants, parts.feeds, self.stand_in, self.trace)
        model = parts.model(trace.values)
        flaws, weights = lean.require_valid(model, self.flaws), by_file(parts.apart)
        verbatim = self.verbatim if verbatim is None else verbatim
        case = OnnxCase(model, parts.feeds, None, self.stand_in, verbatim, flaws=flaws, weights=weights)
        # The same arrays, so that the next edit finds what has been computed from them.
        edge = {value.name: value for value in (*model.graph.output, *model.graph.input)}
        vars(case).update(parts=replace(parts, declared={**parts.declared, **edge}), steps=steps, trace=trace)
        return case

    def with_feeds(self, feeds: Sequence[Feed], earlier: evaluate.Trace | None = None) -> "OnnxCase":
        """The same model, evaluated on other inputs. Raises `Invalid` if it cannot be."""
        case = replace(self, feeds=feeds, outputs=None, spread=None)
        trace = evaluate.trace(self.steps, self.parts.constants, feeds, self.stand_in, earlier)
        parts = replace(self.parts, feeds=feeds)
        vars(case).update(parts=parts, steps=self.steps, trace=trace, _program=self._program)
        if feeds is not self.feeds and any(self.feeds) and earlier is None and not case._is_safe:
            require(not self._is_safe, "an index, a size or an integer divisor becomes open")
        return case

    @cached_property
    def _is_safe(self) -> bool:
        ops = [traits_by_type(node.op_type) for node in every_node(self.model)]
        if any(not each.isdisjoint(("indexes", "divides", "sized")) for each in ops):
            try:
                for given in map(self._given, range(len(self.feeds))):
                    evaluate.sample(
                        self.steps, given, self.trace, self.stand_in, LENIENT, Noise(0), guarded=True
                    )
            except Invalid:
                return False
        return True

    def single_nodes(self) -> Iterator["OnnxCase"]:
        """Each node of the main graph on its own, with the operands that it had."""
        for node in self.whole.nodes:
            operands = {name: self.recorded(name) for name in node.reads if name not in self.parts.constants}
            if not any(array is None for arrays in operands.values() for array in arrays):
                feeds = [{name: operands[name][i] for name in operands} for i in range(len(self.feeds))]
                nodes = [self.parts.nodes[node.place]]
                with suppress(Invalid):
                    yield self.edited(replace(self.parts, nodes=nodes, feeds=feeds, outputs=node.results))

    @cached_property
    def _operations(self) -> Sequence[Operation]:
        return [
            Operation(op_name(n.op_type), tuple(reads(n)), tuple(filter(None, n.output)), attribute_text(n))
            for n in every_node(self.model)
            if n.op_type != "Constant"
        ]

    def operations(self) -> Sequence[Operation]:
        return self._operations

    def output_names(self) -> Sequence[str]:
        return [output.name for output in self.model.graph.output]

    def value_types(self) -> Mapping[str, str]:
        scope = self.trace.values[0] if self._evaluable else {}
        return self.whole.types({name: value.data for name, value in scope.items() if value.is_tensor})

    @cached_property
    def _program(self) -> Program:
        text = None if self.verbatim or self.weights else text_program(self.model)
        program = text or binary_program(self.model, self.weights)
        return with_flaws(program, self.flaws) if self.flaws else program

    def program(self) -> Program:
        return self._program

    @cached_property
    def _expected(self) -> Results:
        names = self.output_names()
        rows = self.outputs or ()
        if self._evaluable:
            rows = [[scope[name].result() for name in names] for scope in self.trace.values]
            if self.outputs is not None:
                rows = [list(map(_as_open_as, ours, given)) for ours, given in zip(rows, self.outputs)]
        return [[*row, *feed.values()] for row, feed in zip(rows, self.feeds, strict=True)]

    def expected(self) -> Results:
        return self._expected

    def spreads(self, feed: int, standard: Standard) -> Iterator[Spread]:
        """Around our own answer, so that its gap from a given one does not pass for noise."""
        self._standards.append(standard)
        expected, names = self._expected[feed], self.output_names()
        still = [np.zeros(())] * len(self.feeds[feed])
        if not self._evaluable:
            if self.spread:
                yield [*between(expected[: len(names)], self.spread[feed]), *still]
            return
        scope = self.trace.values[feed]
        ours = [scope[name].result() for name in names]
        fitting = [a is not None and b is not None and a.shape == b.shape for a, b in zip(ours, expected)]

        def row(noise: Noise) -> Row:
            values = evaluate.sample(
                self.steps, self._given(feed), self.trace, self.stand_in, standard, noise
            )
            return [values[name].result() for name in names]

        work = self.trace.work // len(self.feeds)
        samples = sampled(ours, row, work, self.trace.jumps)
        if work * PLENTY > WORK:
            samples = copy(self._dear.setdefault((feed, standard), tee(samples, 1)[0]))
        for spread in samples:
            yield [*(gap if fits else np.zeros(()) for gap, fits in zip(spread, fitting)), *still]

    @cached_property
    def _dear(self) -> dict[tuple[int, Standard], Iterator[Spread]]:
        """The spreads that took long, since each judgement of the case asks for them again."""
        return {}

    def _given(self, feed: int) -> Mapping[str, Value]:
        return {name: self.trace.values[feed][name] for name in (*self.parts.constants, *self.feeds[feed])}

    @cached_property
    def _standards(self) -> list[Standard]:
        """Those that it was held to."""
        return []

    def _farthest(self, feed: int) -> Row:
        """The stored form of the spread, under the strictest standard, so that a failure shows again."""
        standard = max(self._standards, key=lambda each: len(each.promises), default=STRICT)
        expected, widest = self._expected[feed], folded(self.spreads(feed, standard), STORED_SAMPLES)
        return list(map(_moved, expected, widest)) or expected

    @cached_property
    def whole(self) -> Cut:
        return rebuild.whole(self.parts)

    def recorded(self, name: str) -> Sequence[Any]:
        return [
            scope[name].data if name in scope and scope[name].is_tensor else None
            for scope in self.trace.values
        ]

    def rebuilt(self, cut: Cut) -> "OnnxCase":
        return self.edited(rebuild.rebuilt(self.parts, cut))

    def reductions(self) -> Passes:
        inline = first_failing(lambda case: rebuild.without_functions(case.parts, case.model))
        bodies = first_failing(lambda case: rebuild.simpler_bodies(case.parts, case.trace))
        return passes([inline, bodies], [_as_initializers], [_readable]) if self._evaluable else Passes()

    def without(self, ops: Collection[str]) -> Iterator[Case]:
        return removal.without(self, ops) if self._evaluable else iter(())

    def files(self) -> Mapping[str, bytes]:
        """Answers that came from elsewhere are stored too, since loading has nothing to get them from."""
        feeds = [
            [numpy_helper.from_array(array, name) for name, array in feed.items()] for feed in self.feeds
        ]
        sequence = SequenceProto(sequence_values=[SequenceProto(tensor_values=feed) for feed in feeds])
        files = {
            "case.onnx": lean.whole(self.model, self.weights).SerializeToString(),
            "case.inputs.pb": sequence.SerializeToString(),
            "case.json": json.dumps(
                {"verbatim": self.verbatim} | ({"flawed": True} if self.flaws else {})
            ).encode(),
        }
        if self.outputs is not None or self.trace.stood_in:
            count = len(self.output_names())
            files["case.outputs.npz"] = _packed(self._expected, count)
            files["case.spread.npz"] = _packed(list(map(self._farthest, range(len(self.feeds)))), count)
        return files

    @classmethod
    def load(cls, files: Mapping[str, bytes]) -> "OnnxCase":
        model = ModelProto.FromString(files["case.onnx"])
        feeds = [
            {tensor.name: numpy_helper.to_array(tensor) for tensor in feed.tensor_values}
            for feed in SequenceProto.FromString(files["case.inputs.pb"]).sequence_values
        ]
        outputs, spread = (
            _unpacked(files[name], len(feeds), len(model.graph.output)) if name in files else None
            for name in ("case.outputs.npz", "case.spread.npz")
        )
        form = json.loads(files["case.json"])
        known = [kind for kind, _ in onnx_flaws.flaws(model)] if form.get("flawed") else ()
        return cls(model, feeds, outputs, verbatim=form["verbatim"], spread=spread, flaws=known)


def _as_initializers(search: Search) -> None:
    """Constant nodes hide their values from the other passes."""
    constants = [node for node in search.case.whole.nodes if node.minor]
    attempt(search, [removal.removed(search.case, constants, expose=False)], "as initializers")


def _readable(search: Search) -> None:
    """As text if the failure survives that, and without what only clutters it."""
    case = search.case
    with suppress(Invalid):
        for parts in (rebuild.tidied(case.parts), *[case.parts] * case.verbatim):
            text = case.edited(parts, verbatim=False)
            forms = [(program.source, program.files) for program in (text.program(), case.program())]
            if forms[0] != forms[1] and search.fails(text):
                return


def _moved(expected: Array | None, gap: Array | None) -> Array | None:
    if expected is None or gap is None:
        return None
    data, open_ = np.ma.getdata(expected), np.broadcast_to(np.isinf(gap), expected.shape)
    return np.ma.MaskedArray(data + np.where(open_, 0, gap) if is_float(data.dtype) else data, open_)


def _as_open_as(ours: Array | None, given: Array | None) -> Array | None:
    if given is not None and isinstance(ours, np.ma.MaskedArray) and ours.shape == given.shape:
        return np.ma.MaskedArray(given, ours.mask)
    return given


def _packed(results: Results, outputs: int) -> bytes:
    arrays: dict[str, Any] = {}
    for feed, row in enumerate(results):
        for index, array in enumerate(row[:outputs]):
            if array is not None:
                arrays[f"{feed}.{index}"] = np.ma.getdata(array)
                arrays[f"{feed}.{index}.open"] = np.ma.getmaskarray(array)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def _unpacked(data: bytes, feeds: int, outputs: int) -> Results:
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        keys = [[f"{feed}.{index}" for index in range(outputs)] for feed in range(feeds)]
        return [
            [np.ma.MaskedArray(arrays[key], arrays[f"{key}.open"]) if key in arrays else None for key in row]
            for row in keys
        ]
