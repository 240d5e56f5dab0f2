"""Other forms of one reduced graph. A bug that shows in two of them is one finding."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from graphrift.cases.generated import GraphCase
from graphrift.ir.types import Invalid
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.reduction.cut import Dataflow, built
from graphrift.routes.route import Route
from graphrift.runner.workers import Workers
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.signature import Signature, error_of


class Twin(NamedTuple):
    trial: Trial
    verdict: Verdict
    agrees: Callable[[Signature, Signature], bool]
    """Whether the two diagnoses, once this one is made, name one cause."""


def failing_twins(workers: Workers, routes: Mapping[str, Route], found: Diagnosis) -> Iterator[Twin]:
    def fails(verdict: Verdict) -> bool:
        return (verdict.outcome, verdict.system) == ("failed", found.verdict.system)

    trial = _in_other_dialect(routes, found)
    if trial and fails(verdict := judge(workers, trial)) and verdict.symptom == found.verdict.symptom:
        yield Twin(trial, verdict, same_cause)
    trial = _with_fixed_sizes(found)
    if trial and fails(verdict := judge(workers, trial)) and error_of(verdict):
        yield Twin(trial, verdict, lambda mine, theirs: mine.blame == theirs.blame)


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


def same_cause(mine: Signature, theirs: Signature) -> bool:
    """The same passes cure both. An error has the same words, though another framework raises it."""
    return (mine.blame, mine.error.partition(" @ ")[0]) == (theirs.blame, theirs.error.partition(" @ ")[0])
