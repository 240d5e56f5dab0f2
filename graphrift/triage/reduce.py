"""Making a failing trial as small as it gets, in the time that there is."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from graphrift.cases.case import Case
from graphrift.generators.aiming import scope_of
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.progress import announce
from graphrift.reduction.cut import Dataflow
from graphrift.reduction.passes import REVIEWED
from graphrift.reduction.search import Search, Suspect
from graphrift.routes.shared_code import shared_error
from graphrift.triage.fading import fades
from graphrift.triage.signature import error_of

QUIET_SECONDS = 2.0
"""A reduction that takes longer shows its progress."""


class _OutOfTime(Exception):
    pass


@dataclass
class Reduction:
    """Holds the smallest failing trial so far, so that an interruption loses nothing."""

    trial: Trial
    verdict: Verdict
    judge: Callable[[Trial], Verdict]
    deadline: float
    """On the clock of `time.monotonic`."""
    attempts: int = 1
    """How often a candidate is tried before it counts as passing. More for a flaky failure."""
    finished: bool = False
    compiles: int = 0

    def __post_init__(self) -> None:
        self._tried = {_key(self.trial)}
        self._reviewed = self.trial.case
        self._search = Search(self.trial.case, self._case_fails, self._suspect)
        self._started, self._nodes, self._announced = (
            time.monotonic(),
            len(self.trial.case.operations()),
            False,
        )

    def run(self, enough: Callable[[Trial], bool] = lambda trial: False) -> None:
        """`enough` is asked once all that remains matters to the bug. A yes leaves the cosmetic passes to a
        further run."""
        try:
            self._drop_options()
            self._search.run(cosmetic=False)
            self._drop_options()
            if not enough(self.trial):
                self._search.run()
                self._review()
        except _OutOfTime:
            return
        finally:
            if self._announced:
                announce("")
        self.finished = True

    def _review(self) -> None:
        """An idea that failed on a larger case may hold on this one. There need be no time for it."""
        case = self._search.case
        if case is not self._reviewed and case.reductions().deciding and isinstance(case, Dataflow):
            with suppress(_OutOfTime):
                self._search.review(REVIEWED)
            self._reviewed = self._search.case

    def _suspect(self) -> Suspect:
        if (mismatch := self.verdict.mismatch) is None:
            return Suspect()
        if mismatch.wrong is None:
            return Suspect(mismatch.feed, mismatch.tensor)
        index = np.unravel_index(mismatch.wrong.argmax(), mismatch.wrong.shape)
        return Suspect(mismatch.feed, mismatch.tensor, list(zip(mismatch.wrong.shape, map(int, index))))

    def _drop_options(self) -> None:
        for name in list(self.trial.options):
            self._fails(
                replace(self.trial, options={k: v for k, v in self.trial.options.items() if k != name})
            )
            value = self.trial.options.get(name)
            for item in value if isinstance(value, list) and len(value) > 1 else ():
                rest = [other for other in self.trial.options[name] if other != item]
                self._fails(self.trial.with_options(**{name: rest}))

    def _case_fails(self, case: Case) -> bool:
        # Outside its profile a compiler owes nothing, so a failure there would be another, and no bug.
        scope = None if self.trial.route.profile.beyond else scope_of(self.trial.route)
        if scope and not scope.outside(case) <= scope.outside(self.trial.case):
            return False
        return self._fails(replace(self.trial, case=case))

    def _fails(self, candidate: Trial) -> bool:
        """Whether the candidate fails in the same way. If so, it is the new smallest."""
        if time.monotonic() > self.deadline:
            raise _OutOfTime
        key = _key(candidate)
        if key in self._tried:
            return False
        self._tried.add(key)
        if time.monotonic() - self._started > QUIET_SECONDS:
            self._announced, left = True, len(self.trial.case.operations())
            announce(f"reducing: {left:,} of {self._nodes:,} nodes left after {self.compiles} compiles")
        for _ in range(self.attempts):
            self.compiles += 1
            verdict = self.judge(candidate)
            if same_failure(verdict, self.verdict) and not fades(
                self.trial, self.verdict, candidate, verdict
            ):
                self.trial, self.verdict = candidate, verdict
                return True
        return False


def same_failure(a: Verdict, b: Verdict) -> bool:
    def traits(verdict: Verdict) -> tuple[object, ...]:
        kind = verdict.failure.kind if verdict.failure else None
        error = error_of(verdict)
        how = () if verdict.runs_away else (verdict.symptom, kind, shared_error(error) or error)
        return verdict.outcome, verdict.stage, verdict.system, how

    return traits(a) == traits(b)


def _key(trial: Trial) -> bytes:
    program = trial.case.program()
    digest = hashlib.blake2b(
        f"{trial.case.kind}{program.source}{program.preparation}{sorted(trial.options.items())}".encode(
            errors="replace"
        )
    )
    digest.update(repr(list(program.weights)).encode())
    for content in program.files.values():
        digest.update(content)
    for feed in trial.case.feeds:
        for array in feed.values():
            digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.digest()
