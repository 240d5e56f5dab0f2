"""Telling a failure that comes from memory which nobody has written."""

from dataclasses import replace

from graphrift.oracles.compare import Reference
from graphrift.oracles.heap import LOUD, ZERO, fill_for
from graphrift.oracles.judge import observe
from graphrift.oracles.verdict import Trial
from graphrift.routes.route import CHEAP
from graphrift.runner.workers import Workers
from graphrift.triage.diagnosis import Diagnosis

UNWRITTEN = "The result follows what fresh memory holds, so it is left unwritten or read uninitialized."


def with_heap(workers: Workers, diagnosis: Diagnosis) -> Diagnosis:
    """The diagnosis with its `fill`, if the case does the same under that byte and not under others."""
    trial, verdict = diagnosis.trial, diagnosis.verdict
    kind = verdict.failure.kind if verdict.failure else None
    costly = kind in ("hang", "memory") or (kind == "exception" and trial.route.cost >= CHEAP)
    if costly or diagnosis.rate < 1 or not diagnosis.reduced or verdict.outcome != "failed":
        return diagnosis
    if not follows_heap(workers, trial):
        return diagnosis
    if verdict.mismatch:
        verdict = replace(verdict, message=f"{verdict.message}. {UNWRITTEN}")
    return replace(diagnosis, verdict=verdict, fill=fill_for(trial.case))


def follows_heap(workers: Workers, trial: Trial) -> bool:
    reference = Reference(trial.case)

    def shown(byte: int | None) -> tuple[object, ...]:
        seen = observe(workers, trial, reference, fresh=True, fill=lambda case: byte)
        actual = seen.mismatch.actual if seen.mismatch else None
        return seen.outcome, seen.symptom, None if actual is None else actual.tobytes()

    own = fill_for(trial.case)
    first = shown(own)
    # The last run rules out a result that is simply different every time.
    return (
        any(shown(byte) != first for byte in (LOUD[0] if own == ZERO else ZERO, None)) and shown(own) == first
    )
