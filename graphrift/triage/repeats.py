"""Telling, by experiment, whether a failure is a bug that was seen before."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from graphrift.oracles.compare import SAMPLES, Reference
from graphrift.oracles.judge import judge, observe
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.reduction.removal import with_only
from graphrift.routes.route import OFF, Route
from graphrift.runner.workers import Workers
from graphrift.triage.blame import Blame
from graphrift.triage.examples import Examples
from graphrift.triage.fading import fades
from graphrift.triage.reduce import same_failure
from graphrift.triage.signature import Signature

MOST_PROBES = 3


@dataclass(frozen=True)
class Repeats:
    workers: Workers
    routes: Mapping[str, Route]
    seen: Sequence[Signature]
    examples: Examples

    def _of(self, system: str) -> list[Signature]:
        return [other for other in self.seen if other.system == system]

    def lookalikes(self, signature: Signature) -> list[Signature]:
        """The earlier bugs that have one of its keys."""
        return [other for other in self._of(signature.system) if other.looks & signature.keys]

    def among(self, signature: Signature) -> Signature | None:
        """A key is shared by a bug that has come since the earlier one was fixed, too. That is no repeat."""
        alike = self.lookalikes(signature)
        return next(
            (one for one in alike if not self.examples.is_fixed(one, self.workers, self.routes)), None
        )

    def suspects(self, trial: Trial, verdict: Verdict) -> list[Signature]:
        """What this failure's signature would be with no blame, and with each under which it was seen."""
        mine = Signature.of(verdict, trial)
        kin = [other for other in self._of(mine.system) if other.error == mine.error]
        blames = sorted({other.blame for other in kin} | {()}, reverse=True)
        return [guess for blame in blames if self.lookalikes(guess := replace(mine, blame=blame))]

    def recognize(self, trial: Trial, verdict: Verdict, blame: Callable[[], Blame]) -> Signature | None:
        """For an error, or for a case that is reduced: an earlier bug with its key and its cure."""
        for guess in self.suspects(trial, verdict):
            if guess.blame:
                off = observe(
                    self.workers, trial.with_options(**{OFF: list(guess.blame)}), Reference(trial.case)
                )
                # Past an error, an unreduced case may well fail in some other way.
                fits = not same_failure(off, verdict) if guess.error else off.outcome == "passed"
            else:
                fits = bool(guess.error) or ((guilty := blame()).finished and not guilty.passes)
            if fits and (repeat := self.among(guess)):
                return repeat
        return None

    def narrowed(self, trial: Trial, verdict: Verdict) -> tuple[Trial, Verdict] | None:
        """The case with only an earlier bug's operators left, if that fails alike. It proves nothing yet,
        but a reduction that starts there is short."""
        for candidate in self._skeletons(trial, verdict):
            if candidate is trial:
                return trial, verdict
            bare = judge(self.workers, candidate, samples=SAMPLES)
            if same_failure(bare, verdict) and not fades(trial, verdict, candidate, bare):
                return candidate, bare
        return None

    def _skeletons(self, trial: Trial, verdict: Verdict) -> Iterator[Trial]:
        ops = {operation.op for operation in trial.case.operations()}
        alike = [one for one in self._of(verdict.system) if not one.error and one.symptom == verdict.symptom]
        inside = sorted(
            {one.ops for one in alike if ops.issuperset(one.ops)}, key=lambda ops: (-len(ops), ops)
        )
        for skeleton in inside[:MOST_PROBES]:
            if case := with_only(trial.case, skeleton):
                yield trial if case is trial.case else replace(trial, case=case)
