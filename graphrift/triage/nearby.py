"""What is right near a new finding. Each experiment changes one thing in its reduced case."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from graphrift.cases.case import Case, Operation
from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.graph import ITEM
from graphrift.cases.eager.rebuild import FedGraph, ordinary_numbers
from graphrift.cases.generated import GraphCase
from graphrift.emit import DIALECTS
from graphrift.ir.types import Array, dtype_of, is_float
from graphrift.oracles.compare import SAMPLES
from graphrift.oracles.judge import judge, run_stages
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.reduction import nodes, tensors, values
from graphrift.reduction.cut import Cut, Dataflow, attempt
from graphrift.reduction.hard_values import masks
from graphrift.reduction.search import Pass, Search, Suspect, first_failing
from graphrift.routes.route import OFF, Route
from graphrift.routes.tracker import Tracker
from graphrift.runner.workers import Interrupted, Workers
from graphrift.triage import model_format, variants
from graphrift.triage.causes import shares_inputs
from graphrift.triage.conditions import FAILS, OPTION, RIGHT, option_words, without_option
from graphrift.triage.diagnosis import Diagnosis, Nearby
from graphrift.triage.fading import fades, is_faint
from graphrift.triage.finding import Finding
from graphrift.triage.graph_variants import of_graph
from graphrift.triage.privacy import scrub
from graphrift.triage.reduce import same_failure
from graphrift.triage.signature import error_of

LONGEST_GRAPH = 5000
MOST_ATTRIBUTES = 3
MOST_DEFAULTS = 6
FEW_NODES = 4
"""In a longer pattern, an attribute, an axis or a size that is changed only keeps it from matching."""
LEAST_TELLING_SIZE = 5
_SETTING = r"=(?:[(\[][^)\]]*[)\]]|[^,]+)"


class _OutOfTime(Exception):
    pass


def with_nearby(
    workers: Workers, routes: Mapping[str, Route], diagnosis: Diagnosis, seconds: float
) -> Diagnosis:
    """A variant that passes says nothing of a failure that comes and goes, or is not reduced."""
    if not diagnosis.reduced or diagnosis.rate < 1 or diagnosis.verdict.outcome != "failed":
        return diagnosis
    finding = Finding.of(diagnosis, diagnosis.trial.route.name, {})
    study = _Study(workers, diagnosis, finding.tracker, dict(finding.conditions), time.monotonic() + seconds)
    backends, graph = {}, ""
    with suppress(_OutOfTime, Interrupted):
        backends, graph = dict(study.backends(routes)), study.optimized()
        study.options()
        if isinstance(diagnosis.trial.case, Dataflow):
            study.case(diagnosis.trial.case)
    return replace(diagnosis, nearby=Nearby(study.trigger, study.right, backends, graph, study.defaults))


class _Study:
    def __init__(
        self,
        workers: Workers,
        diagnosis: Diagnosis,
        tracker: Tracker,
        trigger: dict[str, str],
        deadline: float,
    ) -> None:
        self.workers, self.tracker, self.deadline = workers, tracker, deadline
        self.trial, self.verdict = diagnosis.trial, diagnosis.verdict
        self.trigger = trigger
        self.right: list[str] = []
        self.defaults: dict[str, Any] = {}

    def judge(self, trial: Trial) -> Verdict:
        if time.monotonic() > self.deadline:
            raise _OutOfTime
        return judge(self.workers, trial, samples=SAMPLES)

    def learn(self, key: str, words: str, verdict: Verdict, right: str) -> None:
        """A condition matters unless the failure is still there without it."""
        if same_failure(verdict, self.verdict):
            self.trigger.pop(key, None)
            self.right = [other for other in self.right if other != right]
        elif verdict.outcome == "passed":
            self.trigger[key] = words
            self.right += [right] * (right not in self.right)

    def backends(self, routes: Mapping[str, Route]) -> Iterator[tuple[str, str]]:
        own = self.trial
        for backend in self.tracker.backends:
            if (route := routes.get(backend.route)) is None or route.missing():
                continue
            options = {name: value for name, value in own.options.items() if name in route.options}
            options |= backend.options
            if route.name == own.route.name and route.stages(options) == own.route.stages(own.options):
                yield backend.name, FAILS
                continue
            verdict = judge(
                self.workers,
                Trial(replace(route, profile=own.route.profile), own.case, options),
                samples=SAMPLES,
            )
            if verdict.outcome == "failed":
                yield (
                    backend.name,
                    FAILS if verdict.symptom == self.verdict.symptom else "fails in another way",
                )
            elif verdict.outcome == "passed":
                yield backend.name, RIGHT

    def optimized(self) -> str:
        stages = self.trial.route.stages(self.trial.options)
        for place, stage in reversed(list(enumerate(stages))):
            if stage.shows and not self.verdict.runs_away:
                reply = run_stages(self.workers, self.trial, (*stages[:place], stage.shows))
                if not reply.failure and reply.fired:
                    text = scrub("\n".join(reply.fired)).strip()
                    return text if len(text) <= LONGEST_GRAPH else ""
        return ""

    def options(self) -> None:
        trial, words = self.trial, partial(option_words, tracker=self.tracker)
        for name, value in trial.options.items():
            if name != OFF:
                rest = {key: other for key, other in trial.options.items() if key != name}
                usual = trial.route.options.get(name, [None])[0]
                right = without_option(name, value, usual, self.tracker)
                self.learn(OPTION + name, words(name, value), self.judge(replace(trial, options=rest)), right)
        for name, value in self.tracker.defaults.items():
            if name not in trial.options and name in trial.route.options:
                verdict = self.judge(trial.with_options(**self.defaults, **{name: value}))
                self.trigger[OPTION + name] = words(name, trial.route.options[name][0])
                self.learn(OPTION + name, self.trigger[OPTION + name], verdict, words(name, value))
                self.defaults |= {} if OPTION + name in self.trigger else {name: value}

    def vary(
        self, key: str, words: str, change: Pass, right: str | Callable[[Case], str], most: int = 1
    ) -> None:
        """`change` is a pass of the reducer, which here stops at a variant that is right."""
        tried: list[tuple[Case, Verdict]] = []

        def suffices(case: Case) -> bool:
            if len(tried) < most:
                tried.append((case, self.judge(replace(self.trial, case=case))))
            return len(tried) >= most or tried[-1][1].outcome == "passed"

        mismatch = self.verdict.mismatch
        suspect = Suspect(mismatch.feed, mismatch.tensor) if mismatch else Suspect()
        change(Search(self.trial.case, suffices, lambda: suspect))
        for case, verdict in tried[-1:]:
            if not fades(self.trial, self.verdict, replace(self.trial, case=case), verdict):
                self.learn(key, words, verdict, right if isinstance(right, str) else right(case))

    def cut(self, key: str, words: str, ways: Sequence[Cut], right: str) -> None:
        self.vary(key, words, lambda search: attempt(search, ways, None), right)

    def case(self, case: Dataflow) -> None:
        whole = case.whole

        def confirm(key: str, change: Pass, right: str) -> None:
            if key in self.trigger:
                self.vary(key, self.trigger[key], change, right)

        self.dtypes(whole)
        confirm("values", values.ordinary_values, "for ordinary values")
        if "values" in self.trigger and not any(masks(x) for feed in whole.feeds for x in feed.values()):
            self.trigger["values"] += " in a constant"
        is_given = any(not arrays[0].size for arrays in whole.leaves.values())
        confirm("empty", tensors.no_empty_axes if is_given else _larger, "when no tensor is empty")
        confirm("symbolic", tensors.one_static_feed, "with static sizes")
        if len(whole.feeds) > 1 and "symbolic" not in self.trigger:
            last = self.verdict.mismatch.feed if self.verdict.mismatch else -1
            alone = replace(whole, feeds=[whole.feeds[last]])
            self.cut("calls", "on a later call", [alone], "when that call is the only one")
        if len(whole.outputs) > 1:
            words = self.trigger.get("second use", "beside another output")
            self.vary("second use", words, nodes.fewer_outputs, "with a single output")
        if shares_inputs(case):  # The reducer has tried each such view inside the model.
            self.trigger["shared"] = "when an argument is a view"
        if isinstance(case, EagerCase):
            self.later_result(case)
            numbers = first_failing(lambda one: ordinary_numbers(one.graph, one.feeds))
            self.vary("values of numbers", "for an extreme Python number", numbers, "for an ordinary one")
        is_short = len(self.trial.case.operations()) <= FEW_NODES
        self.operands(case, is_short)
        for key, words, right, other in of_graph(case) if isinstance(case, GraphCase) else ():
            self.learn(key, words, self.judge(replace(self.trial, case=other)), right)
        # Leaving out one argument may change how the others are spelled.
        if "None" in self.verdict.message and re.search(r"\(.*, None, \d", self.trial.program.source):
            self.trigger["attribute None"] = "when an argument is None"
        elif is_short:
            self.attributes(whole)
        if DIALECTS[self.trial.case.dialect].onnx_model:
            self.format(self.trial.case, is_short)
        if len(operations := self.trial.case.operations()) == 1 and not (
            self.trigger or error_of(self.verdict)
        ):
            self.last_resort(whole, operations[0])

    def last_resort(self, whole: Cut, operation: Operation) -> None:
        """For a lone operator of which nothing has been learned: what the reducer could not make plain."""
        if self.verdict.symptom == "wrong-value" and not is_faint(self.verdict):
            self.vary("fraction", "for values with a fraction", values.whole_numbers, "for whole numbers")
        if not self.trigger and (setting := re.search(rf"(\w+){_SETTING}", operation.detail)):
            self.trigger["attribute"] = f"with {self.spelled(setting[1], setting[0])}"

    def spelled(self, name: str, setting: str) -> str:
        """The name may be our own operator's, which the framework's spelling does not use."""
        is_theirs = re.search(rf"\b{name}(?:: \w+)? ?=", self.trial.program.source)
        return setting if is_theirs else setting.replace("=", " ", 1)

    def format(self, case: Any, is_short: bool) -> None:
        if isinstance(case, GraphCase):
            self.trigger |= model_format.left_by_the_reducer(case)
        else:
            for key, words, right, parts in model_format.usual_formats(case):
                self.vary(key, words, partial(Search.attempt, build=case.edited, ways=[parts]), right)
        for name, edit in islice(model_format.defaults_given(case), MOST_DEFAULTS * is_short):
            given = partial(Search.attempt, build=case.edited, ways=[edit])
            right = f"with the default {name} written out"
            self.vary(f"attribute {name} omitted", f"when {name} is omitted", given, right)
        if "empty" not in self.trigger and re.search(r"int64\[0\] k\d+ =", self.trial.program.source):
            self.trigger["attribute list"] = "with an empty list as an operand"

    def dtypes(self, whole: Cut) -> None:
        unusual = set(map(dtype_of, variants.first_operands(whole).values())) - {"float32"}
        if words := self.trigger.get("dtype", unusual and f"for {' and '.join(sorted(unusual))}"):
            told = len(self.right)
            self.vary("dtype", words, tensors.usual_dtypes, lambda case: f"in {_new_dtypes(whole, case)}", 2)
            # The reducer could try no other type for a body, nor for a shape.
            is_bound = any(node.inner for node in whole.nodes) or (words == "for int64" and not unusual)
            if is_bound and len(self.right) == told:
                self.trigger.pop("dtype", None)

    def later_result(self, case: EagerCase) -> None:
        """There a call has one result, a tuple, and a node of its own takes an item."""
        last = case.graph.nodes[-1]
        if last.op == ITEM and last.args[1] and tuple(case.graph.outputs) == (last.name,):
            first = FedGraph(case.graph.with_node(replace(last, args=(last.args[0], 0))), case.feeds)
            words = variants.output_words(last.args[1] == 1)
            self.vary(
                "result", words, lambda search: search.attempt(case.edited, [first]), variants.FIRST_OUTPUT
            )

    def operands(self, case: Dataflow, is_short: bool) -> None:
        is_plain = is_short and self.verdict.symptom == "wrong-value" and "values" not in self.trigger
        by_value = variants.of_values(case.whole, is_faint(self.verdict)) if is_plain else ()
        if is_short and not self.verdict.mismatch:
            by_value = variants.zero_constants(case.whole)
        by_setting = variants.of_settings(case.whole) if is_short else ()
        for variant in (*by_value, *by_setting, *variants.of_operands(case), *variants.of_results(case)):
            self.cut(variant.key, variant.words, variant.ways, variant.right)
        size = max((size for x in variants.data_of(case.whole).values() for size in x.shape), default=0)
        if is_short and size >= LEAST_TELLING_SIZE and "symbolic" not in self.trigger:
            self.vary(
                "size",
                f"with a size of {size}",
                lambda search: attempt(search, tensors.resized(search, {size: size // 2}), None),
                f"with {size // 2} in the place of that size",
            )

    def attributes(self, whole: Cut) -> None:
        details = {each.outputs: each.detail for each in self.trial.case.operations()}
        given = [
            (node, name, found[0])
            for node in whole.nodes
            for name in node.options
            if (found := re.search(rf"\b{re.escape(name)}{_SETTING}", details.get(node.results, "")))
        ]
        # A mode or a flag says more than a number, which mostly follows the shapes.
        for node, name, setting in sorted(given, key=lambda each: bool(re.search(r"=(?!1$)\W*\d", each[2])))[
            :MOST_ATTRIBUTES
        ]:
            spelled = self.spelled(name, setting)
            words, is_theirs = f"with {spelled}", spelled == setting
            right = f"with the default {name}" if is_theirs else f"with the usual {name}"
            if is_theirs and not self.trigger:  # If the default does not fit, this is all that is unusual.
                self.trigger[f"attribute {name}"] = words
            self.cut(f"attribute {name}", words, [whole.changed(node, omitted=[name])], right)


def _larger(search: Search) -> None:
    """A result may be empty only because the reducer has made its operands small."""

    def grown(_: str, array: Array) -> Array:
        return np.resize(array, [max(size, 3) for size in array.shape]) if is_float(array.dtype) else array

    attempt(search, [search.case.whole.mapped(grown)], None)


def _new_dtypes(whole: Cut, case: Case) -> str:
    assert isinstance(case, Dataflow)
    before = whole.leaves
    changed = {
        dtype_of(x[0])
        for name, x in case.whole.leaves.items()
        if name not in before or before[name][0].dtype != x[0].dtype
    }
    return " and ".join(sorted(changed)) or "float32"
