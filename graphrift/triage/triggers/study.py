"""Judges variants of a reduced case, and keeps the conditions that they bear out."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from graphrift.cases.case import Case
from graphrift.emit.rewrites import PYTHON
from graphrift.oracles.compare import SAMPLES
from graphrift.oracles.judge import ONLY_TYPES, judge, run_stages
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.reduction.cut import Dataflow
from graphrift.reduction.search import Pass, Search, Suspect
from graphrift.routes.route import Stages
from graphrift.runner.workers import Workers
from graphrift.triage.conditions import OPTION
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.fading import fades
from graphrift.triage.finding import Finding
from graphrift.triage.reduce import same_failure
from graphrift.triage.signature import error_of
from graphrift.triage.triggers.variant import Variant, varied

FEW_NODES = 4
"""In a longer pattern, most changes only keep it from matching."""


class OutOfTime(Exception):
    pass


class Study:
    def __init__(self, workers: Workers, diagnosis: Diagnosis, deadline: float) -> None:
        finding = Finding.of(diagnosis, diagnosis.trial.route.name, {})
        self.workers, self.deadline = workers, deadline
        self.trial, self.verdict = diagnosis.trial, diagnosis.verdict
        self.trigger, self.tracker = dict(finding.conditions), finding.tracker
        self.right: list[str] = []
        self.borne_out: set[str] = set()
        """The conditions without which it is right, although the blamed pass still acts."""
        self.only_to_match: set[str] = set()
        """The reducer's conditions without which the blamed pass does not act at all."""
        self.untried: set[str] = set()
        """The reducer's conditions without which there is no valid case."""
        self.defaults: dict[str, Any] = {}
        """Those of the project's own defaults under which it fails alike."""
        self.is_short = len(self.trial.case.operations()) <= FEW_NODES
        self.blame = diagnosis.blame.passes
        self.unmatched: list[tuple[Variant, Verdict]] = []
        """Variants that are right, but only because no blamed pass acts on them."""

    @cached_property
    def watched(self) -> tuple[str, ...]:
        """The blamed passes, if the route can say whether they have changed a graph."""
        route, case = self.trial.route, self.trial.case
        if not self.blame:
            return ()
        if route.passes and route.catalogue:
            listed = self._names(self.trial, route.catalogue)
            return tuple(name for name in self.blame if name in listed)
        if route.switches and not (route.passes or self.is_short) and isinstance(case, Dataflow):
            # A switch that is not offered for the first node alone is offered only where its pass acts.
            first = next(node for node in case.whole.nodes if not node.minor)
            if alone := varied(case, replace(case.whole, outputs=first.results[:1])):
                always = self._names(replace(self.trial, case=alone), route.switches)
                return tuple(name for name in self.blame if always and name not in always)
        return ()

    def _names(self, trial: Trial, listing: Stages) -> Sequence[str]:
        return run_stages(self.workers, trial, listing(trial.options)).fired or ()

    def judge(self, trial: Trial) -> Verdict:
        if time.monotonic() > self.deadline:
            raise OutOfTime
        verdict = judge(self.workers, trial, samples=SAMPLES)
        suffices = verdict.message == ONLY_TYPES and self.verdict.symptom != "wrong-value"
        return Verdict("passed") if suffices else verdict

    def learn(self, key: str, words: str, verdict: Verdict, right: str) -> None:
        """A condition matters unless the failure is still there without it."""
        if same_failure(verdict, self.verdict):
            self.trigger.pop(key, None)
            self.right = [other for other in self.right if other != right]
        elif verdict.outcome == "passed":
            self.trigger[key] = words
            self.borne_out.add(key)
            self.right += [right] * (right not in self.right)

    def vary(
        self, key: str, words: str, change: Pass, right: str | Callable[[Case], str], most: int = 1
    ) -> bool:
        """`change` is a pass of the reducer, which here stops at a variant that is right. Whether one is."""
        tried: list[tuple[Case, Verdict]] = []

        def suffices(case: Case) -> bool:
            if len(tried) < most:
                tried.append((case, self.judge(replace(self.trial, case=case))))
            return len(tried) >= most or tried[-1][1].outcome == "passed"

        mismatch = self.verdict.mismatch
        suspect = Suspect(mismatch.feed, mismatch.tensor) if mismatch else Suspect()
        change(Search(self.trial.case, suffices, lambda: suspect))
        self.untried |= set() if tried else {key}
        for case, verdict in tried[-1:]:
            if not fades(self.trial, self.verdict, replace(self.trial, case=case), verdict):
                self.learn(key, words, verdict, right if isinstance(right, str) else right(case))
            if key in self.borne_out and not self.still_matches(replace(self.trial, case=case)):
                self.borne_out.remove(key)
                self.only_to_match.add(key)
        return any(verdict.outcome == "passed" for _, verdict in tried)

    def cures(self, variant: Variant) -> bool:
        if variant.case is None or (variant.fragile and not (self.is_short or self.watched)):
            return False
        verdict = self.judge(trial := replace(self.trial, case=variant.case))
        is_right = verdict.outcome == "passed"
        if _gets_further(verdict, self.verdict) or (variant.equal and self._is_another_error(verdict)):
            self.trigger[variant.key] = variant.words  # This bug hides the other.
            return True
        if is_right and variant.fragile and not self.still_matches(trial):
            self.unmatched.append((variant, verdict))
            return False
        if not fades(self.trial, self.verdict, trial, verdict):
            self.learn(variant.key, variant.words, verdict, variant.right)
        return is_right

    def _is_another_error(self, verdict: Verdict) -> bool:
        """By its words alone, since one slip may be met in two places. Or by what is wrong in the result."""
        if verdict.mismatch and self.verdict.mismatch:
            return verdict.symptom != self.verdict.symptom
        errors = (error_of(each).partition(" @ ")[0] for each in (verdict, self.verdict))
        return len(set(map(self.tracker.unmarked, errors)) - {""}) == 2

    def fails_alike(self, case: Case) -> bool:
        return same_failure(self.judge(replace(self.trial, case=case)), self.verdict)

    def still_matches(self, trial: Trial) -> bool:
        if not (self.watched and (listing := trial.route.passes or trial.route.switches)):
            return True
        return self.watched[-1] in self._names(trial, listing)  # Earlier ones only set the stage.

    def each(self, *groups: Iterable[Variant]) -> None:
        for group in groups:
            for variant in group:
                self.cures(variant)

    def first(self, *groups: Iterable[Variant]) -> bool:
        return any(self.cures(variant) for group in groups for variant in group)

    @property
    def knows_little(self) -> bool:
        """Most passes match only on constants, an option only chooses the way to the bug, and some
        operators take only one dtype."""
        told = self.trigger.keys() - ({"dtype"} - self.borne_out)
        if self.verdict.symptom == "wrong-value":  # No opset makes a result wrong by itself.
            told -= {"opset"}
        return _say_little(told)

    @property
    def is_trusted(self) -> bool:
        """In so few nodes, an error that goes away has been cured, even if its pass no longer matches."""
        return self.is_short and bool(error_of(self.verdict))

    def forget_the_pattern(self, case: Dataflow) -> None:
        """A small epsilon or a fork may be just a part of a pattern, in which something else is at fault.
        And a dynamic size may be left only because a body cannot be resized."""
        if not _say_little(self.borne_out & self.trigger.keys()):
            for key in ("values", "second use"):
                self.forget(key, key in self.only_to_match)
            self.forget("symbolic", "symbolic" in self.untried and case.whole.has_bodies)

    def forget(self, key: str, is_doubtful: object) -> None:
        """For a condition that the reducer has left and no experiment has borne out."""
        if is_doubtful:
            self.trigger.pop(key, None)


def _say_little(keys: Iterable[str]) -> bool:
    return all(key.startswith(("constant", OPTION)) and key != OPTION + PYTHON for key in keys)


def _gets_further(verdict: Verdict, than: Verdict) -> bool:
    """Past an error. A signal may be only another face of a wrong result."""
    raises = than.symptom == "crash" and bool(error_of(than))
    if verdict.outcome != "failed" or not (raises or than.symptom == "invalid-output"):
        return False
    is_later = verdict.symptom == "invalid-output" or (verdict.stage == "run" and than.stage != "run")
    return verdict.mismatch is not None or (raises and is_later)
