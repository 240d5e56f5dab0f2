"""One core's share of a campaign: it makes cases, judges them and investigates what fails."""

import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from graphrift.campaign.batch import Batch, BatchResult, CaseResult, Made, Note
from graphrift.campaign.canary import canary, every_pass
from graphrift.campaign.feedback import traits
from graphrift.campaign.lines import lines_so_far
from graphrift.campaign.packs import combined, split
from graphrift.campaign.standalone import fails_alone, minimal_script
from graphrift.errors import HarnessError, UsageError
from graphrift.extensions.loading import all_routes
from graphrift.oracles.judge import judge, run_stages, run_together
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.reports.issue import issue_draft
from graphrift.reports.minimal import MINIMAL
from graphrift.reports.repro import repro_files
from graphrift.routes.route import CHEAP, Route
from graphrift.runner.messages import Reply
from graphrift.runner.workers import Interrupted, Workers
from graphrift.triage.catalogue import annotated
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.examples import Examples
from graphrift.triage.finding import Finding
from graphrift.triage.heap import with_heap
from graphrift.triage.investigate import Investigator
from graphrift.triage.nearby import with_nearby
from graphrift.triage.normalize import normalize
from graphrift.triage.privacy import scrub
from graphrift.triage.pytorch_bar import BELOW, with_bar
from graphrift.triage.regressions import is_steadily_right_there

TURN_SECONDS = 2.0
STUDY_SECONDS, STUDY_COMPILES = 10.0, 20
"""For the experiments around a new finding."""
TOGETHER = 12
"""Cases of a cheap route that go to its worker in one exchange."""

# The routes whose canary has sung on these workers, each with the names of its passes.
_PROVEN: WeakKeyDictionary[Workers, dict[Route, list[str]]] = WeakKeyDictionary()


class Job:
    def __init__(self, workers: Workers, investigator: type[Investigator] = Investigator) -> None:
        self.workers = workers
        self._investigator = investigator
        self._proven = _PROVEN.setdefault(workers, {})
        self._examples = Examples()

    def run(self, batch: Batch) -> BatchResult:
        started = time.monotonic()
        routes = all_routes(batch.extensions)
        route, deadline = routes[batch.route], started + batch.seconds_left
        workers, result = self.workers.within(route.environment), BatchResult()
        self._examples.folders = batch.examples
        investigator = self._investigator(workers, routes, deadline, batch.allowance, self._examples)
        turn = _Turn(batch, route, investigator, result)
        try:
            if route not in self._proven:
                result.broken = scrub(canary(workers, route))
                if not result.broken:
                    self._proven[route] = every_pass(workers, route)
                result.startup = time.monotonic() - started
            result.switches = self._proven.get(route, ())
            for case in turn.cases() if not result.broken else ():
                result.cases.append(case)
                # Cases that have run together and wait to be judged would all have to run again.
                late = time.monotonic() > (
                    deadline if turn.waiting else min(started + TURN_SECONDS, deadline)
                )
                if result.findings or late or self.workers.stopping():
                    break
        except Interrupted:
            pass
        except HarnessError as error:
            result.broken = scrub(str(error))
        result.seconds = time.monotonic() - started
        return result


class _Turn:
    """The work on one batch. It adds what it diagnoses to `result`."""

    def __init__(self, batch: Batch, route: Route, investigator: Investigator, result: BatchResult) -> None:
        self._batch, self._route, self._result = batch, route, result
        self._investigator, self._workers = investigator, investigator.workers
        self._postpones_until = time.monotonic() + batch.postpones_for
        self._slips: list[Note] = []
        self.waiting = 0

    def cases(self) -> Iterator[CaseResult]:
        """A user's compiler gets them one by one: it may hang on each, and the run must still end in time."""
        size = TOGETHER if self._route.cost < CHEAP and not self._route.external else 1
        items = iter(self._batch.items)
        while group := [(item, self._make(item)) for item in islice(items, size)]:
            replies = self._replies(
                [made.trial for _, made in group if isinstance(made, Made) and made.trial]
            )
            self.waiting = len(group)
            for item, made in group:
                self.waiting -= 1
                yield self._run(item, made, replies) if isinstance(made, Made) else made

    def _replies(self, trials: Sequence[Trial]) -> Mapping[Trial, Reply]:
        with suppress(Exception):  # The guilty case raises it again when it runs alone.
            if len(trials) > 1:
                return dict(zip(trials, run_together(self._workers, trials)))
        return {}

    def _make(self, item: Any) -> Made | CaseResult:
        started = time.monotonic()
        try:
            made = self._batch.source.make(item, self._route, self._workers)
        except UsageError:
            raise
        except Exception as error:
            return _lost(error, item, Made(None, {}))
        if self._result.startup and not self._result.probing:  # The first case may wait for a probe.
            self._result.probing = time.monotonic() - started
            self._result.startup += self._result.probing
            deadline = self._investigator.deadline + self._result.probing
            self._investigator = replace(self._investigator, deadline=deadline)
        return made

    def _run(self, item: Any, made: Made, replies: Mapping[Trial, Reply]) -> CaseResult:
        try:
            case = self._judge(made, replies)
            slips, self._slips = self._slips, []
            return case._replace(notes=[*case.notes, *slips]) if slips else case
        except UsageError:
            raise
        except Exception as error:
            return _lost(error, item, made)

    def _judge(self, made: Made, replies: Mapping[Trial, Reply]) -> CaseResult:
        if made.trial is None:
            return CaseResult(None, notes=made.notes)
        if not made.members:
            verdict = judge(self._workers, made.trial, reply=replies.get(made.trial), hasty=True)
            return self._follow_up(made, made.trial, verdict)._replace(notes=made.notes)
        parts, deadline = [], self._investigator.deadline
        for trial, verdict, graphs in split(self._workers, made.trial, made.members, deadline):
            if (part := self._follow_up(made, trial, verdict)).postponed:
                return part
            parts.append(part._replace(graphs=graphs * part.judged_graphs))
        return combined(parts)

    def _follow_up(self, made: Made, trial: Trial, verdict: Verdict) -> CaseResult:
        generator = made.origin.get("generator", "")
        case = CaseResult(
            verdict.outcome, "", generator, None, verdict.symptom, verdict.fired, traits=traits(trial.case)
        )
        case = case._replace(lines=lines_so_far(self._workers, trial, verdict))
        if verdict.here_and_there:
            return case._replace(
                outcome=verdict.here_and_there[0], reason=_reason(verdict, made), inherited=True
            )
        if verdict.outcome in ("failed", "disputed"):
            if time.monotonic() < self._postpones_until:
                return CaseResult(None, generator=generator, postponed=True)
            return self._investigate(made, trial, verdict, case)
        if verdict.outcome != "passed":
            return case._replace(reason=_reason(verdict, made))
        if made.trace and trial.route.passes and verdict.fired is None:
            reply = run_stages(self._workers, trial, trial.route.passes(trial.options))
            return case._replace(fired=reply.fired)
        return case

    def _investigate(self, made: Made, trial: Trial, verdict: Verdict, case: CaseResult) -> CaseResult:
        # Two graphs of one pack may hit the same new bug.
        news = (finding.signature for finding, _ in self._result.findings if finding.reduced)
        outcome = self._investigator.investigate(trial, verdict, [*self._batch.seen, *news])
        if outcome is None:
            return case._replace(outcome="inconclusive", reason="a failure that no fresh process repeats")
        if not isinstance(outcome, Diagnosis):
            return case._replace(signature=outcome)
        with suppress(Interrupted):
            outcome = with_bar(self._workers, with_heap(self._workers, outcome))
            if outcome.bar in BELOW and case.generator and not trial.route.profile.strict:
                return case._replace(outcome="inconclusive", reason=f"below PyTorch's bar: {outcome.bar}")
            if outcome.trial.route.against and not is_steadily_right_there(self._workers, outcome):
                reason = "no regression, since it comes and goes in the other environment too"
                return case._replace(reason=reason, inherited=True)
        # A stored example whose key has changed since is found again, and needs no second report.
        is_news = outcome.reduced and not any(map(outcome.signature.same_bug, self._batch.seen))
        with self._optional("the experiments around a finding"):
            if is_news:
                seconds = STUDY_SECONDS + STUDY_COMPILES * outcome.trial.route.cost
                outcome = with_nearby(self._workers, self._investigator.routes, outcome, seconds)
        finding = annotated(Finding.of(outcome, self._batch.route, made.origin))
        files = finding_files(outcome, finding)
        with self._optional(f"the {MINIMAL} of {finding.id}"):
            is_wanted = is_news and not finding.disputed
            if is_wanted and (minimal := minimal_script(self._workers, outcome, finding.tracker, files)):
                finding = replace(finding, log=minimal.log)
                draft = issue_draft(finding, files["repro.py"].decode(), minimal.text)
                files |= {MINIMAL: minimal.text.encode(errors="replace"), "issue.md": draft.encode()}
        with suppress(Interrupted):  # What a stopped run has found is kept.
            if MINIMAL not in files and not fails_alone(self._workers, outcome, files):
                reason = "a failure that its own repro does not show"
                return case._replace(outcome="inconclusive", reason=reason)
        self._result.findings.append((finding, files))
        # A dispute that the investigation settled is a failure.
        return case._replace(outcome=outcome.verdict.outcome, signature=finding.signature)

    @contextmanager
    def _optional(self, what: str) -> Iterator[None]:
        """A bug of ours in what only adds to a report is a warning. It must not cost the finding."""
        try:
            with suppress(Interrupted):
                yield
        except Exception as error:
            self._slips.append(Note(scrub(f"graphrift failed in {what}: {type(error).__name__}: {error}")))


def finding_files(diagnosis: Diagnosis, finding: Finding) -> dict[str, bytes]:
    files = {**diagnosis.trial.case.files(), **repro_files(diagnosis, finding)}
    return files | {"issue.md": issue_draft(finding, files["repro.py"].decode()).encode()}


def _lost(error: Exception, item: Any, made: Made) -> CaseResult:
    """A bug of ours costs one case, and is counted as ours."""
    frames = traceback.extract_tb(error.__traceback__)
    place = next((frame for frame in reversed(frames) if "graphrift" in frame.filename), frames[-1])
    message = f"{type(error).__name__}: {error} ({place.filename}:{place.lineno}, item {item})"
    return CaseResult("harness_error", _reason(Verdict("harness_error", message), made))


def _reason(verdict: Verdict, made: Made) -> str:
    if verdict.outcome == "harness_error":
        return scrub(f"{verdict.message[:400]} [{made.origin.get('command', 'while making the case')}]")
    return scrub(normalize(verdict.message))
