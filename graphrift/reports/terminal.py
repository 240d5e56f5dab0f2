"""Progress and the closing table: live on a terminal, plain lines in a log."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from graphrift.oracles.verdict import OUTCOMES
from graphrift.progress import listening
from graphrift.reports.minimal import MINIMAL
from graphrift.reports.printable import plain
from graphrift.reports.summary import Run, Tally
from graphrift.triage.catalogue import annotated
from graphrift.triage.finding import Finding

LOG_EVERY = 15.0
LISTED_LINES = 20
_HEADINGS = {"unsupported": "unsupp.", "inconclusive": "inconcl.", "harness_error": "errors"}


class Terminal:
    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False, emoji=False)
        if not self.console.is_terminal:
            self.console.width = 120
        self._live = Live(console=self.console, transient=True, auto_refresh=False)
        self._shown = time.monotonic()
        self._activity, self._exit = "", ExitStack()

    def __enter__(self) -> Self:
        self._exit.enter_context(listening(partial(setattr, self, "_activity")))
        if self.console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()
        self._exit.close()

    def say(self, text: str, style: str = "") -> None:
        self.console.print(Text(plain(text), style), soft_wrap=True)

    def progress(self, run: Run) -> None:
        waited = time.monotonic() - self._shown
        if waited < (0.25 if self.console.is_terminal else LOG_EVERY):
            return
        self._shown += waited
        cases = sum(tally.cases for tally in run.routes.values())
        status = f"{run.seconds:.0f} s: {cases:,} cases, {len(run.findings)} findings"
        status += f"; {self._activity}" * bool(self._activity)
        if self.console.is_terminal:
            self._live.update(Group(_table(run), Text(status)), refresh=True)
        else:
            self.say(status)

    def found(self, finding: Finding) -> None:
        self.say(f"{_status(finding)} {finding.id} on {finding.route}: {finding.title}", _style(finding))

    def describe(self, status: str, finding: Finding, folder: Path, style: str) -> None:
        marks = [f"{finding.priority} priority", f"{finding.hits:,} hit{'s' * (finding.hits != 1)}"]
        marks += [f"flaky: {finding.rate:.0%}"] * (finding.rate < 1)
        self.say(f"{status} {finding.title} ({', '.join(marks)})", style)
        if finding.catalogue and not finding.known:
            words = (finding.catalogue.get(key, "") for key in ("reason", "upstream"))
            self.say(f"    In graphrift's catalogue: {' '.join(words).strip()}", "yellow")
        if (folder / MINIMAL).exists():
            self.say(f"    {folder / MINIMAL}")
        self.say(f"    {folder / 'repro.py'}")

    def closing(self, run: Run, findings: Sequence[tuple[Finding, Path]], folder: Path) -> None:
        self._live.stop()
        self.console.print(_table(run))
        for name, tally in run.routes.items():
            self._remarks(name, tally)
        listed = [(annotated(finding), path) for finding, path in findings]
        for finding, path in sorted(
            listed, key=lambda pair: (pair[0].disputed, pair[0].known, *pair[0].urgency)
        ):
            self.describe(_status(finding), finding, path, _style(finding))
        for note in run.notes:
            self.say(note)
        for warning in run.warnings:
            self.say(f"warning: {warning}", "yellow")
        bugs = [finding for finding, _ in findings if not finding.disputed]
        counts = Counter(map(_status, bugs))
        if counts["UNFINISHED"]:
            self.say(
                f"{counts['UNFINISHED']} unfinished: `graphrift replay {folder}` reduces them",
                "red",
            )
        self.say(
            f"{'Interrupted. ' * run.interrupted}{counts['NEW']} new and {counts['known']} known findings in "
            f"{run.seconds:.0f} s ({run.cpu_seconds:.0f} CPU s), seed {run.seed}. "
            f"Report: {folder / 'index.html'}",
            "bold",
        )

    def _remarks(self, name: str, tally: Tally) -> None:
        if tally.inherited:
            there = ", ".join(f"{package} {version}" for package, version in tally.against.items())
            self.say(f"{name}: {tally.inherited:,} of the failures are no regressions against {there}")
        if lines := tally.lines:
            self.say(lines.headline + ". These never did:" * bool(lines.missed))
            for number, text in lines.missed[:LISTED_LINES]:
                self.say(f"    {lines.file}:{number}: {text}", "dim")
            if len(lines.missed) > LISTED_LINES:
                self.say(f"    index.html has {len(lines.missed) - LISTED_LINES} more.", "dim")


def _status(finding: Finding) -> str:
    if finding.disputed:
        return "disputed"
    return "UNFINISHED" if not finding.reduced else "known" if finding.known else "NEW"


def _style(finding: Finding) -> str:
    return "yellow" if finding.disputed else "dim" if finding.known else "red"


def _table(run: Run) -> Table:
    table = Table("route", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in ("cases", *OUTCOMES):
        table.add_column(_HEADINGS.get(column, column), justify="right")
    for name, tally in run.routes.items():
        table.add_row(Text(plain(name)), *(f"{getattr(tally, column):,}" for column in ("cases", *OUTCOMES)))
    return table
