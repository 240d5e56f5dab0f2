"""Other forms of one reduced graph. A bug that shows in two of them is one finding."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphrift.cases.case import Case
from graphrift.cases.generated import GraphCase
from graphrift.ir.types import Invalid, is_float
from graphrift.numerics.traits import traits_of
from graphrift.oracles.judge import judge, run_stages
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.reduction.cut import Dataflow, built
from graphrift.reduction.nodes import late_readers
from graphrift.reduction.removal import with_only
from graphrift.routes.route import Route
from graphrift.runner.workers import Workers
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.signature import Signature, error_of


class Twin(NamedTuple):
    trial: Trial
    verdict: Verdict
    agrees: Callable[[Signature, Signature], bool]
    """Whether the two diagnoses, once this one is made, name one cause."""
    is_steadier: bool = False
    """Then it is the example to keep."""


def failing_twins(workers: Workers, routes: Mapping[str, Route], found: Diagnosis) -> Iterator[Twin]:
    def failure_of(trial: Trial | None, system: str = found.verdict.system) -> tuple[Trial, Verdict] | None:
        if trial is None:
            return None
        verdict = judge(workers, trial)
        return (trial, verdict) if (verdict.outcome, verdict.system) == ("failed", system) else None

    symptom = found.verdict.symptom
    if (twin := failure_of(_in_other_dialect(routes, found))) and twin[1].symptom == symptom:
        yield Twin(*twin, same_cause)
    if (twin := failure_of(_with_fixed_sizes(found))) and error_of(twin[1]):
        yield Twin(*twin, lambda mine, theirs: mine.blame == theirs.blame)
    if (twin := failure_of(_on_scalars(found))) and twin[1].failure and twin[1].failure.kind == "signal":
        yield Twin(*twin, lambda mine, theirs: set(theirs.ops) <= set(mine.ops), is_steadier=True)
    for exposed in _with_uses_as_outputs(found):
        if (twin := failure_of(exposed)) and twin[1].failure:
            yield Twin(*twin, lambda mine, theirs: mine.blame == theirs.blame)
    trial = _handed_over(workers, routes, found)
    if trial and (twin := failure_of(trial, trial.route.system)) and twin[1].symptom == symptom:
        yield Twin(*twin, lambda mine, theirs: bool(theirs.blame))


def _in_other_dialect(routes: Mapping[str, Route], found: Diagnosis) -> Trial | None:
    """For a route that reaches the same compiler from another framework."""
    twin, case = routes.get(found.trial.route.twin or ""), found.trial.case
    if twin and twin.system == found.verdict.system and isinstance(case, GraphCase) and not twin.missing():
        with suppress(Invalid):
            return Trial(twin, GraphCase.checked(case.graph, case.feeds, twin.dialect))
    return None


def _with_fixed_sizes(found: Diagnosis) -> Trial | None:
    """A dynamic size may only put off the check that stops the same graph with fixed ones."""
    case, mismatch = found.trial.case, found.verdict.mismatch
    if mismatch and "symbolic" in found.signature.needs and isinstance(case, Dataflow):
        with suppress(Invalid):
            fixed = replace(case.whole, feeds=[case.whole.feeds[mismatch.feed]], symbols={})
            return replace(found.trial, case=built(case, fixed))
    return None


def _on_scalars(found: Diagnosis) -> Trial | None:
    """A read past the end of a shape gives what happens to lie there. Past that of an empty one it kills the
    process, every time, and so can be blamed."""
    case = found.trial.case
    if found.verdict.symptom == "crash":
        return None
    readers = [op for op in found.signature.ops if "shape" in traits_of(op)]
    if len(readers) < len(found.signature.ops):  # The other nodes may only decide what lies there.
        if not _reads_past_a_shape(case):
            return None
        case = with_only(case, readers)
    if isinstance(case, Dataflow):
        with suppress(Invalid):
            scalars = case.whole.mapped(
                lambda _, x: np.array(x.flat[0]) if x.size and is_float(x.dtype) else x
            )
            return replace(found.trial, case=built(case, scalars))
    return None


def _reads_past_a_shape(case: Case) -> bool:
    return isinstance(case, Dataflow) and any(
        int(number) > np.ndim(case.recorded(each.inputs[0])[0])
        for each in case.operations()
        if each.op == "shape"
        for number in re.findall(r"\d+", each.detail)
    )


def _with_uses_as_outputs(found: Diagnosis) -> Iterator[Trial]:
    """A pass that removes a value which is still in use breaks in one way if a node reads that value, and in
    another if the graph returns it."""
    case = found.trial.case
    if not (found.blame.passes and found.verdict.failure and isinstance(case, Dataflow)):
        return
    for outputs, _ in late_readers(case.whole):
        with suppress(Invalid):
            yield replace(found.trial, case=built(case, replace(case.whole, outputs=outputs)))


def _handed_over(workers: Workers, routes: Mapping[str, Route], found: Diagnosis) -> Trial | None:
    """The model that a converter gives to a guilty optimizer, on that optimizer's own route."""
    handover = found.trial.route.handover
    if not handover or found.blame.passes != (handover.switch,):
        return None
    if (route := routes.get(handover.route)) is None or route.missing():
        return None
    reply = run_stages(workers, found.trial, handover.stages(found.trial.options))
    if reply.failure or not reply.fired:
        return None
    import onnx

    from graphrift.cases.onnx_model import OnnxCase

    model = onnx.load_from_string(bytes.fromhex(reply.fired[0]))
    names = [value.name for value in model.graph.input]
    with suppress(Invalid):
        (case := OnnxCase(model, [dict(zip(names, row)) for row in reply.results])).expected()
        return Trial(route, case)
    return None


def same_cause(mine: Signature, theirs: Signature) -> bool:
    """The same passes cure both. An error has the same words, though another framework raises it."""
    return (mine.blame, mine.error.partition(" @ ")[0]) == (theirs.blame, theirs.error.partition(" @ ")[0])
