"""Asking the stored examples of earlier bugs, which a compiler may have outgrown since they were stored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from graphrift.cases.eager.case import EagerCase
from graphrift.errors import UsageError
from graphrift.oracles.eager import ask
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes.route import Route
from graphrift.runner.workers import Workers
from graphrift.triage.finding import Finding
from graphrift.triage.heap import follows_heap
from graphrift.triage.replay import replay, stored_trial
from graphrift.triage.signature import Signature
from graphrift.triage.store import read_finding


@dataclass
class Examples:
    """Each answer costs compiles, so a job keeps one of these for its whole life."""

    folders: Mapping[Signature, Path] = field(default_factory=dict)
    artefacts: list[Signature] = field(default_factory=list)
    """Failures of a stand-in that the route it stands for does not have."""
    _fixed: dict[Signature, bool] = field(default_factory=dict)
    _now: dict[Signature, Signature | None] = field(default_factory=dict)

    def is_fixed(self, signature: Signature, workers: Workers, routes: Mapping[str, Route]) -> bool:
        """A bug that fails in both environments is no regression's either, and counts as fixed for one."""
        if signature not in self._fixed:
            trial = self._trial(signature, routes)
            verdict = judge(workers, trial) if trial else Verdict("inconclusive")
            # One run in the warm worker clears nearly all. Only the rest cost a fresh process.
            self._fixed[signature] = verdict.here_and_there == ("failed", "failed") or (
                verdict.outcome == "passed"
                and replay(workers, routes, self.folders[signature]).result == "fixed"
            )
        return self._fixed[signature]

    def dated_forms(
        self,
        mine: Signature,
        workers: Workers,
        routes: Mapping[str, Route],
        diagnose: Callable[[Trial, Verdict], Signature | None],
    ) -> tuple[Signature, ...]:
        """The bugs whose examples today's reducer takes further than they were stored, to this very key."""
        near = [
            other
            for other in self.folders
            if (other.system, other.symptom) == (mine.system, mine.symptom)
            and other.error in (mine.error, "")  # Its message may have become a key since.
            and not {*other.ops, *other.blame}.isdisjoint((*mine.ops, *mine.blame))
        ]
        for other in near:
            if other not in self._now:
                failing = self._dated_failure(other, workers, routes)
                self._now[other] = diagnose(*failing) if failing else None
        return tuple(other for other in near if (now := self._now[other]) and now.same_bug(mine))

    def _dated_failure(
        self, signature: Signature, workers: Workers, routes: Mapping[str, Route]
    ) -> tuple[Trial, Verdict] | None:
        if (trial := self._trial(signature, routes)) is None:
            return None
        record = read_finding(self.folders[signature])
        if record.needs is not None and record.reduced:
            return None
        verdict = judge(workers, trial)
        if isinstance(trial.case, EagerCase):  # As it is stored, it cannot be reduced.
            trial = replace(trial, case=replace(trial.case, ask=partial(ask, workers)))
        # What an unwritten result held then says nothing.
        same = _has_recorded_numbers(verdict, record) or follows_heap(workers, trial)
        return (trial, verdict) if verdict.symptom == record.symptom and same else None

    def _trial(self, signature: Signature, routes: Mapping[str, Route]) -> Trial | None:
        """None where it cannot be run, as on a cluster that lacks the folder."""
        try:
            return stored_trial(routes, self.folders[signature]) if signature in self.folders else None
        except UsageError:
            return None


def _has_recorded_numbers(verdict: Verdict, record: Finding) -> bool:
    """With other wrong numbers, the example may be showing a bug that has come since."""
    elements, actual = (
        record.difference.get("elements"),
        verdict.mismatch.actual if verdict.mismatch else None,
    )
    if not elements or actual is None:
        return not elements
    try:
        now = [complex(actual[tuple(each["index"])]) for each in elements]
        then = [complex({"True": 1, "False": 0}.get(each["actual"], each["actual"])) for each in elements]
        return bool(np.allclose(now, then, rtol=1e-2, atol=0, equal_nan=True))
    except (IndexError, ValueError):  # It is another output that is wrong now.
        return False
