"""Two routes that reach one compiler from different frameworks. A bug of that compiler is one finding."""

from collections.abc import Mapping
from contextlib import suppress

from graphrift.cases.generated import GraphCase
from graphrift.ir.types import Invalid
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes.route import Route
from graphrift.runner.workers import Workers
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.signature import Signature


def on_twin(workers: Workers, routes: Mapping[str, Route], found: Diagnosis) -> tuple[Trial, Verdict] | None:
    """The reduced graph in the twin's dialect, if it can be written there and fails in the same way."""
    twin, case = routes.get(found.trial.route.twin or ""), found.trial.case
    if (
        twin is None
        or twin.system != found.verdict.system
        or not isinstance(case, GraphCase)
        or twin.missing()
    ):
        return None
    with suppress(Invalid):
        trial = Trial(twin, GraphCase.checked(case.graph, case.feeds, twin.dialect))
        verdict = judge(workers, trial)
        if (verdict.outcome, verdict.system, verdict.symptom) == (
            "failed",
            twin.system,
            found.verdict.symptom,
        ):
            return trial, verdict
    return None


def same_cause(mine: Signature, theirs: Signature) -> bool:
    """The same passes cure both. An error has the same words, though another framework raises it."""
    return (mine.blame, mine.error.partition(" @ ")[0]) == (theirs.blame, theirs.error.partition(" @ ")[0])
