"""The loop that every command shares: hand out batches, book the results, write the report."""

import os
import secrets
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from graphrift.campaign.batch import Batch, BatchResult
from graphrift.campaign.budget import Budget
from graphrift.campaign.crew import Crew, JobLost, cpu_seconds
from graphrift.campaign.ledger import Ledger
from graphrift.campaign.lines import analysis, is_measurable
from graphrift.campaign.unfinished import resumption
from graphrift.errors import HarnessError
from graphrift.extensions.loading import Extensions
from graphrift.reports.publish import publish, save_run
from graphrift.reports.shortfalls import warnings
from graphrift.reports.summary import Run, Tally
from graphrift.routes.route import Route
from graphrift.triage.finding import Finding
from graphrift.triage.known import Known
from graphrift.triage.store import Store

SAVE_EVERY = 10.0
MOST_LOSSES = 3


class Schedule(Protocol):
    def next(self, slot: int) -> Batch | None:
        """None while there is nothing to hand out. The run ends when nothing is running either."""

    def record(self, batch: Batch, result: BatchResult, news: int) -> None:
        """Items beyond `result.cases` were not run, and are the schedule's to hand out again."""


class Observer(Protocol):
    def progress(self, run: Run) -> None: ...

    def found(self, finding: Finding) -> None: ...


class Silent:
    def progress(self, run: Run) -> None:
        pass

    def found(self, finding: Finding) -> None:
        pass


@dataclass(frozen=True)
class Campaign:
    """What all commands have in common."""

    command: str
    routes: Sequence[Route]
    out: Path
    seed: int = 0
    seconds: float = float("inf")
    extensions: Extensions = field(default_factory=Extensions)
    known: Sequence[Known] = ()
    skipped: dict[str, str] = field(default_factory=dict)
    resumes: bool = False
    """Whether it goes on with its folder's unfinished findings. Under pytest, many campaigns share one."""

    def open(self, observer: Observer) -> Ledger:
        now = datetime.now(UTC)
        run = Run(
            f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
            self.command,
            self.seed,
            now.isoformat(timespec="seconds"),
            routes={
                route.name: Tally(
                    versions=route.versions(), against=route.there.versions() if route.against else {}
                )
                for route in self.routes
            },
            skipped=self.skipped,
            finished=False,
        )
        ledger = Ledger(run, Store.create(self.out), self.known, observer.found)
        save_run(ledger.store, run)
        return ledger


def conduct(campaign: Campaign, ledger: Ledger, schedule: Schedule, crew: Crew, observer: Observer) -> None:
    """Run until the schedule or the time is used up, or a signal arrives. Closes the crew."""
    run, started, cpu_before = ledger.run, time.monotonic(), cpu_seconds(os.getpid())
    running: dict[Future[BatchResult], tuple[int, Batch]] = {}
    saved, losses, budget = started, 0, Budget(campaign.seconds)

    def account() -> None:
        run.seconds = round(time.monotonic() - started, 2)
        run.cpu_seconds = round(cpu_seconds(os.getpid()) - cpu_before + crew.cpu_seconds(), 2)

    with _catching_signals() as signalled:
        try:
            while True:
                left = budget.left()
                if signalled.is_set():
                    run.interrupted = True
                    crew.stop()
                elif left > 0:
                    busy = {slot for slot, _ in running.values()}
                    for slot in range(crew.slots()):
                        if slot not in busy and (
                            batch := _resumption(campaign, ledger) or schedule.next(slot)
                        ):
                            batch = replace(batch, extensions=campaign.extensions, seconds_left=left)
                            running[crew.submit(slot, ledger.briefed(batch))] = slot, batch
                if not running:
                    break
                for future in wait(running, 0.25, FIRST_COMPLETED).done:
                    _, batch = running.pop(future)
                    try:
                        result, losses = future.result(), 0
                    except JobLost as loss:
                        result, losses = BatchResult(), losses + 1
                        if losses > MOST_LOSSES * crew.slots():
                            raise HarnessError(f"jobs keep dying: {loss}") from loss
                    budget.excuse(result.probing)
                    news = ledger.record(batch, result)
                    if not batch.resumes:
                        schedule.record(batch, result, news)
                run.seconds = time.monotonic() - started
                observer.progress(run)
                if time.monotonic() - saved > SAVE_EVERY:
                    saved = time.monotonic()
                    account()
                    save_run(ledger.store, run)
        finally:
            crew.close()
        account()
        run.warnings += warnings(run, timed=campaign.seconds < float("inf")) + _idle_passes(campaign, run)
        _account_for_lines(campaign, ledger)
        run.finished = True
        save_run(ledger.store, run)
        publish(ledger.store, campaign.known)


def _resumption(campaign: Campaign, ledger: Ledger) -> Batch | None:
    """Unfinished work comes before new cases."""
    while campaign.resumes and ledger.unfinished:
        if batch := resumption(ledger.store, ledger.unfinished.pop(0), campaign.extensions):
            return batch
    return None


def _account_for_lines(campaign: Campaign, ledger: Ledger) -> None:
    for route in campaign.routes:
        if route.measured and ledger.lines[route.name]:
            ledger.run.routes[route.name].lines = analysis(route.measured, ledger.lines[route.name])
        elif route.measured and not is_measurable(route):
            install = f"{route.environment.pip} install coverage"
            ledger.run.warnings.append(f"the lines of {route.measured.path} were not measured: {install}")


def _idle_passes(campaign: Campaign, run: Run) -> list[str]:
    return [
        f"{route.name} never changed a graph in {tally.traced} cases, so it was not really tested"
        for route in campaign.routes
        if route.external and (tally := run.routes[route.name]).traced and not tally.changed
    ]


@contextmanager
def _catching_signals() -> Iterator[threading.Event]:
    """The first signal asks for an orderly end. A second Ctrl-C does not wait for it."""
    signalled = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def stop(number: int, frame: object) -> None:
        # A supervisor may send SIGTERM twice, to the process and to its group, and still wants the report.
        if signalled.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        signalled.set()

    former = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield signalled
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
