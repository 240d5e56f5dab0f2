"""The way from a failing trial to a repeat of a bug that was seen before, or to a new diagnosis."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial

from graphrift.oracles.compare import SAMPLES, Reference
from graphrift.oracles.judge import THOROUGH_SAMPLES, cross_examine, judge, observe
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes.route import CHEAP, OFF, Route
from graphrift.runner.workers import Interrupted, Workers
from graphrift.triage.blame import Blame, blame
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.examples import Examples
from graphrift.triage.reduce import Reduction, same_failure
from graphrift.triage.repeats import Repeats
from graphrift.triage.signature import Signature, error_of
from graphrift.triage.stand_ins import confirmed
from graphrift.triage.twins import failing_twins

FLAKY_RUNS = 10
SLOWEST_COMPILE = 2.0
SMALL = 5
"""Nodes of a case that counts as reduced once its own allowance of time is used up."""
WRONG_TYPES = ("wrong-dtype", "wrong-shape")

Failing = tuple[Trial, Verdict]

Outcome = Signature | Diagnosis | None
"""One of the signatures seen before for a repeat, and None for a failure that no fresh process shows, or
that only a stand-in has."""


@dataclass(frozen=True)
class Investigator:
    workers: Workers
    routes: Mapping[str, Route]
    deadline: float = float("inf")
    """When the run ends, on the clock of `time.monotonic`."""
    allowance: float = 20.0
    """Seconds for one reduction, on top of a few dozen compiles."""
    examples: Examples = field(default_factory=Examples)
    innocent: tuple[str, ...] = ()
    """Passes without which the failure shows as well. A reduction keeps it so."""

    def investigate(self, trial: Trial, verdict: Verdict, seen: Sequence[Signature]) -> Outcome:
        repeats = Repeats(self.workers, self.routes, [*seen, *self.examples.artefacts], self.examples)
        if verdict.outcome == "disputed":
            return self._settle(trial, verdict, repeats)
        outcome = self._examine(trial, verdict, repeats)
        if isinstance(outcome, Diagnosis) and (real := outcome.trial.route.stands_for):
            return self._on_real_route(self.routes[real], outcome, trial, seen)
        if outcome in self.examples.artefacts:
            return None if trial.route.stands_for else self._without_stand_ins(trial, verdict, seen)
        return outcome

    def _on_real_route(
        self, real: Route, found: Diagnosis, first: Trial, seen: Sequence[Signature]
    ) -> Outcome:
        match confirmed(self.workers, real, found):
            case Diagnosis() as diagnosis:
                return diagnosis
            case (trial, verdict):
                outcome = self._without_stand_ins(trial, verdict, seen)
                if not isinstance(outcome, Diagnosis):
                    return outcome
                also = (*outcome.also, *[found.signature] * found.reduced)
                return replace(outcome, also=also, original_nodes=found.original_nodes)
        self.examples.artefacts += [found.signature] * found.reduced
        # The reduction may have slipped from a real bug to one of the stand-in's own.
        verdict = judge(self.workers, trial := replace(first, route=real))
        return self._without_stand_ins(trial, verdict, seen) if verdict.outcome == "failed" else None

    def _without_stand_ins(self, trial: Trial, verdict: Verdict, seen: Sequence[Signature]) -> Outcome:
        routes = {name: route for name, route in self.routes.items() if not route.stands_for}
        repeats = Repeats(self.workers, routes, seen, self.examples)
        return replace(self, routes=routes)._examine(trial, verdict, repeats)

    def _settle(self, trial: Trial, verdict: Verdict, repeats: Repeats) -> Outcome:
        """A second opinion that could not run the whole case may run the reduced one. If it sides with the
        reference there, the failure belongs to the route that tests the baseline's own project."""
        alone = _baseline_as_route(trial.route)
        outcome = self._examine(Trial(alone, trial.case), verdict, repeats)
        owners = [
            route
            for route in self.routes.values()
            if (route.system, route.baseline) == (alone.system, alone.baseline) and route.second_opinion
        ]
        if isinstance(outcome, Diagnosis) and owners:
            reduced = Trial(owners[0], outcome.trial.case)
            if (verdict := judge(self.workers, reduced)).outcome == "failed":
                return self._examine(reduced, verdict, repeats)
        return outcome

    def _examine(self, trial: Trial, verdict: Verdict, repeats: Repeats) -> Outcome:
        """A repeat goes away with the earlier bug's passes, and with its operators. What still fails then
        may be another bug: one seen before masks nothing."""
        outcome = self._identify(trial, verdict, repeats)
        if not isinstance(outcome, Signature) or outcome.error:
            return outcome
        if passes := tuple(name for name in outcome.blame if name not in self.innocent):
            wary = replace(self, innocent=(*self.innocent, *passes))
            if wary._outlasts(trial, verdict) and (other := wary._examine(trial, verdict, repeats)):
                return other
        if case := next(trial.case.without(outcome.ops), None):
            rest = replace(trial, case=case)
            if (its_verdict := self._experiment(rest, verdict, THOROUGH_SAMPLES)).outcome == verdict.outcome:
                other = self._examine(rest, its_verdict, repeats)
                return other if isinstance(other, Diagnosis) else outcome
        return outcome

    def _experiment(self, trial: Trial, failure: Verdict, samples: int = SAMPLES) -> Verdict:
        return judge(self.workers, _impatient(trial, failure), samples=samples)

    def _outlasts(self, trial: Trial, verdict: Verdict) -> bool:
        """Whether it fails alike with the innocent passes off."""
        if not self.innocent:
            return True
        if not (trial.route.switches or trial.route.passes):
            return False
        off = trial.with_options(**{OFF: [*trial.options.get(OFF, ()), *self.innocent]})
        return same_failure(self._experiment(off, verdict), verdict)

    def _identify(self, trial: Trial, verdict: Verdict, repeats: Repeats) -> Outcome:
        nodes = len(trial.case.operations())
        if error_of(verdict) and (repeat := self._recognize(trial, verdict, repeats)):
            return repeat
        # A wrong result does not say whose it is, and the shorter route makes the shorter repro.
        earlier, verdict = self._furthest_upstream(trial, verdict)
        if (
            earlier is not trial
            and error_of(verdict)
            and (repeat := self._recognize(earlier, verdict, repeats))
        ):
            return repeat
        starts = [(earlier, verdict)]
        if not (error_of(verdict) or self.innocent) and (
            narrowed := repeats.narrowed(_impatient(earlier, verdict), verdict)
        ):
            # Most likely a repeat, which needs no fresh process.
            reduction = self._reduce(*narrowed, self._deadline(60 * earlier.route.cost), repeats)
            starts.insert(0, (replace(reduction.trial, route=earlier.route), reduction.verdict))
            if reduction.finished and (repeat := self._recognize(*starts[0], repeats)):
                return repeat
        for trial, verdict in starts:
            started = time.monotonic()
            rate, verdict = self._confirm(trial, verdict, runs=1)
            if rate:
                # A large case, or a busy machine, makes a compile slower than the route's usual one.
                compile_seconds = max(trial.route.cost, min(time.monotonic() - started, SLOWEST_COMPILE))
                start = Diagnosis(
                    trial, verdict, Blame((), "It was not reduced in time."), False, rate, nodes, 0
                )
                try:
                    return self._unless_seen(self._diagnose(start, repeats, compile_seconds), repeats)
                except Interrupted:
                    return start
        return None

    def _recognize(self, trial: Trial, verdict: Verdict, repeats: Repeats) -> Signature | None:
        return repeats.recognize(trial, verdict, cache(partial(self._blame, trial, verdict)))

    def _blame(self, trial: Trial, verdict: Verdict, compile_seconds: float = 0) -> Blame:
        deadline = self._deadline(30 * (compile_seconds or trial.route.cost))
        return blame(self.workers, _impatient(trial, verdict), verdict, deadline)

    def _unless_seen(self, outcome: Signature | Diagnosis, repeats: Repeats) -> Signature | Diagnosis:
        if isinstance(outcome, Signature) or not outcome.reduced:
            return outcome
        mine = outcome.signature
        if alike := repeats.lookalikes(mine):
            return repeats.among(mine) or replace(outcome, fixed=tuple(alike))
        dated = self.examples.dated_forms(mine, self.workers, self.routes, self._signature_now)
        return self._with_twin(replace(outcome, also=(*outcome.also, *dated)), repeats)

    def _with_twin(self, found: Diagnosis, repeats: Repeats) -> Signature | Diagnosis:
        """The earlier bug that it is in another form, or with the keys that it has there."""
        for twin in failing_twins(self.workers, self.routes, found):
            other = self._identify(twin.trial, twin.verdict, repeats)
            if isinstance(other, Signature) and twin.agrees(found.signature, other):
                return other
            if (
                isinstance(other, Diagnosis)
                and other.reduced
                and twin.agrees(found.signature, other.signature)
            ):
                best, alias = (other, found) if twin.is_steadier else (found, other)
                return replace(best, also=(*best.also, alias.signature), original_nodes=found.original_nodes)
        return found

    def _signature_now(self, trial: Trial, verdict: Verdict) -> Signature | None:
        outcome = replace(self, examples=Examples()).investigate(trial, verdict, ())
        return outcome.signature if isinstance(outcome, Diagnosis) and outcome.reduced else None

    def _diagnose(
        self, start: Diagnosis, repeats: Repeats, compile_seconds: float, *, fresh: bool = False
    ) -> Signature | Diagnosis:
        route, deadline = start.trial.route, self._deadline(60 * compile_seconds)
        shown: defaultdict[Signature, set[str]] = defaultdict(set)
        reduction = self._reduce(start.trial, start.verdict, deadline, repeats, start.rate, fresh, shown)
        trial, verdict = replace(reduction.trial, route=route), reduction.verdict
        if verdict.outcome == "failed" and not verdict.runs_away and trial.case is not start.trial.case:
            # What was cut away may have hidden it upstream.
            earlier, its_verdict = self._furthest_upstream(trial, verdict)
            if earlier is not trial:
                return self._diagnose(
                    replace(start, trial=earlier, verdict=its_verdict), repeats, compile_seconds
                )
        if reduction.finished and (cause := self._broken_part(trial, verdict)):
            return self._diagnose(replace(start, trial=cause[0], verdict=cause[1]), repeats, compile_seconds)
        if reduction.finished and start.rate == 1 and (repeat := self._recognize(trial, verdict, repeats)):
            return repeat
        if reduction.finished:  # It may have stopped short for a suspected repeat.
            reduction.run()
            trial, verdict = replace(reduction.trial, route=route), reduction.verdict
        rate, runs = start.rate, 5 if route.cost < CHEAP and not verdict.runs_away else 1
        if runs > 1 or trial.case is not start.trial.case or trial.options != start.trial.options:
            rate, verdict = self._confirm(trial, verdict, runs)
            # The reduced case needs what earlier ones left in the worker's memory, or more noise excuses it.
            if not rate:
                return start if fresh else self._diagnose(start, repeats, compile_seconds, fresh=True)
        guilty = Blame((), "A failure that does not repeat every time cannot be cured with certainty.")
        if rate == 1:
            guilty = self._blame(trial, verdict, compile_seconds)
        symptoms = sorted(shown[_graph_of(trial, verdict)])
        # A route may offer a later project's whole stage as a switch, such as the runtime behind an exporter.
        if len(guilty.passes) == 1 and guilty.passes[0] in {stage.system for stage in route.stages({})}:
            verdict = replace(verdict, system=guilty.passes[0])
        small = deadline < self.deadline and len(trial.case.operations()) <= SMALL
        reduced = guilty.finished and (reduction.finished or small)
        own = Signature.of(verdict, trial, guilty.passes)
        also = tuple(replace(own, symptom=symptom) for symptom in symptoms)
        return Diagnosis(
            trial, verdict, guilty, reduced, rate, start.original_nodes, reduction.compiles, also
        )

    def _deadline(self, compiling: float) -> float:
        return min(self.deadline, time.monotonic() + self.allowance + compiling)

    def _reduce(
        self,
        trial: Trial,
        verdict: Verdict,
        deadline: float,
        repeats: Repeats,
        rate: float = 1.0,
        fresh: bool = False,
        shown: defaultdict[Signature, set[str]] | None = None,
    ) -> Reduction:
        """`shown` gathers the symptoms of each graph that fails. One bad rewrite gives a wrong shape or an
        invalid model as the sizes fall, and a read out of bounds a signal or a wrong value."""
        trial = _impatient(trial, verdict)

        def test(candidate: Trial) -> Verdict:
            result = judge(
                self.workers, candidate, fresh=fresh, samples=THOROUGH_SAMPLES if fresh else SAMPLES
            )
            if same_failure(result, verdict) and not self._outlasts(candidate, verdict):
                return Verdict("inconclusive", "an earlier bug may explain it")
            if shown is not None and result.outcome == verdict.outcome and not error_of(result):
                shown[_graph_of(candidate, result)].add(result.symptom)
            return result

        reduction = Reduction(trial, verdict, test, deadline, 1 if rate == 1 else min(8, round(2 / rate)))
        reduction.run(lambda least: bool(repeats.suspects(least, reduction.verdict)))
        return reduction

    def _broken_part(self, trial: Trial, verdict: Verdict) -> Failing | None:
        """The reduced case without a last operator, if that is broken by itself. Whatever the readers of a
        broken result then do follows from it, and there is a failure for every reader."""
        operations = trial.case.operations()
        read = {name for operation in operations for name in operation.inputs}
        inner = {operation.op for operation in operations if read.intersection(operation.outputs)}
        # A kernel checks the values that it is given, such as its indices.
        causes = (
            (*WRONG_TYPES, "wrong-value") if verdict.stage == "run" and error_of(verdict) else WRONG_TYPES
        )
        for op in sorted({operation.op for operation in operations} - inner) if inner else ():
            if case := next(trial.case.without([op]), None):
                part = replace(trial, case=case)
                its = self._experiment(part, verdict)
                if its.outcome == verdict.outcome and (
                    its.symptom in causes or self._raise_alike((trial, verdict), (part, its))
                ):
                    return part, its
        return None

    def _raise_alike(self, *both: Failing) -> bool:
        """Whether they fail in one stage, and the same passes are guilty."""
        if not all(verdict.failure and not verdict.runs_away for _, verdict in both):
            return False
        if len({(verdict.system, verdict.stage) for _, verdict in both}) > 1:
            return False
        one, other = (self._blame(*each) for each in both)
        return one.finished and other.finished and one.passes == other.passes

    def _furthest_upstream(self, trial: Trial, verdict: Verdict) -> Failing:
        """The first of the routes that this one builds on where the failure shows already."""
        while (upstream := self.routes.get(trial.route.builds_on or "")) and not upstream.missing():
            options = {name: value for name, value in trial.options.items() if name in upstream.options}
            earlier = Trial(upstream, trial.case, {**trial.route.builds_with, **options})
            earlier_verdict = judge(self.workers, earlier)
            crashes = "crash" in (verdict.symptom, earlier_verdict.symptom)
            # A copy of a library raises the same error from another place.
            errors = {error_of(one).partition(" @ ")[0] for one in (verdict, earlier_verdict)}
            same = len(errors) == 1 and earlier_verdict.symptom == verdict.symptom
            if earlier_verdict.outcome != "failed" or (crashes and not same):
                break
            trial, verdict = earlier, earlier_verdict
        return trial, verdict

    def _confirm(self, trial: Trial, verdict: Verdict, runs: int) -> tuple[float, Verdict]:
        """The failure's rate in fresh processes, and a verdict from one of them."""
        reference = Reference(trial.case)  # Sampling its noise costs more than the runs do.

        def rerun() -> Verdict:
            seen = observe(self.workers, trial, reference, fresh=True, samples=THOROUGH_SAMPLES)
            return cross_examine(self.workers, trial, reference, seen) if seen.outcome == "failed" else seen

        verdicts = [rerun() for _ in range(runs)]
        if not all(same_failure(other, verdict) for other in verdicts):
            most = FLAKY_RUNS if trial.route.cost < 1 and not verdict.runs_away else 3
            with suppress(Interrupted):
                while len(verdicts) < most and time.monotonic() < self.deadline:
                    verdicts.append(rerun())
        failures = [other for other in verdicts if same_failure(other, verdict)]
        return len(failures) / len(verdicts), next(iter(failures), verdict)


def _graph_of(trial: Trial, verdict: Verdict) -> Signature:
    return replace(Signature.of(verdict, trial), stage="", symptom="")


def _impatient(trial: Trial, verdict: Verdict) -> Trial:
    """For experiments on a runaway, of which each that fails would cost a whole time-out. What they lead to
    is confirmed under the full one."""
    short = max(trial.route.timeout / 8, 10 * trial.route.cost)
    return replace(trial, route=replace(trial.route, timeout=short)) if verdict.runs_away else trial


def _baseline_as_route(route: Route) -> Route:
    """A dispute is between the reference and the baseline, so the route itself is left out of it."""
    stages = route.baseline.stages
    return replace(
        route,
        system=stages[-1].system,
        worker=route.process,
        stages=lambda options: stages,
        passes=None,
        switches=None,
        second_opinion=None,
        builds_on=None,
        cost=min(route.cost, CHEAP / 2),
    )
