"""Failures of a cheap route that stands in for a slow one. What the slow route gets right is no finding."""

from dataclasses import replace

from graphrift.emit.rewrites import PYTHON
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import judge, observe
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes.route import OFF, Route
from graphrift.runner.workers import Workers
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.reduce import same_failure
from graphrift.triage.signature import error_of


def confirmed(workers: Workers, real: Route, found: Diagnosis) -> Diagnosis | tuple[Trial, Verdict] | None:
    """The diagnosis on the real route, if the same case fails there in the same way and has the same cure.

    If it fails otherwise, that failure, which is still to be investigated. None if it does not fail.
    """
    trial = replace(found.trial, route=real)
    verdict = judge(workers, trial)
    if verdict.outcome != "failed":
        return None
    # With earlier calls a stand-in may do more of the real route's work, and need them for that alone.
    plain = replace(trial, options={name: value for name, value in trial.options.items() if name != PYTHON})
    if PYTHON in trial.options and same_failure(its := judge(workers, plain), verdict):
        trial, verdict = plain, its
    if (verdict.symptom, error_of(verdict)) != (found.verdict.symptom, error_of(found.verdict)):
        return trial, verdict
    if found.blame.passes:
        off = trial.with_options(**{OFF: list(found.blame.passes)})
        if observe(workers, off, Reference(trial.case)).outcome != "passed":
            return trial, verdict
    return replace(
        found, trial=trial, verdict=verdict, also=(*found.also, *[found.signature] * found.reduced)
    )
