"""The books of a run: outcomes by route, and the one place where findings are told apart."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeGuard

from graphrift.campaign.batch import Batch, BatchResult
from graphrift.errors import UsageError
from graphrift.reports.derived import whole_files
from graphrift.reports.summary import Run, Tally
from graphrift.triage.finding import Finding
from graphrift.triage.known import Known
from graphrift.triage.signature import Signature
from graphrift.triage.store import Store, read_finding

# More than this share of a route's cases lost to our own errors makes the run a failure.
TOLERATED_HARNESS_ERRORS = 0.01


def _opens(folder: Path | None) -> TypeGuard[Path]:
    try:
        return folder is not None and read_finding(folder).reduced
    except UsageError:
        return False


class Ledger:
    def __init__(
        self, run: Run, store: Store, known: Sequence[Known], announce: Callable[[Finding], None]
    ) -> None:
        self.run = run
        self.store = store
        self.known = known
        self.hit: dict[str, Finding] = {}
        """What this run has hit, by id."""
        self._announce = announce
        self._by_signature = {finding.signature: finding for finding in store.findings() if finding.reduced}
        self._examples = {entry.signature: entry.repro for entry in known if _opens(entry.repro)}

    def seen(self) -> list[Signature]:
        """The bugs that have an example already, in the run's folder or beside the known-findings file."""
        return list(self._by_signature | self._examples)

    def _adopt(self, example: Path, route: str) -> Finding:
        """A known bug's stored example stands for its hits, so that none of them needs reducing."""
        finding = replace(
            read_finding(example),
            route=route,
            hits=0,
            routes={},
            known=True,
            found_at=datetime.now(UTC).isoformat(timespec="seconds"),
            found_after=self.run.routes[route].seconds,
        )
        return self.store.add(replace(finding, id=finding.signature.id), whole_files(example))

    def record(self, batch: Batch, result: BatchResult) -> int:
        """Returns how many bugs are news."""
        tally = self.run.routes.setdefault(batch.route, Tally())
        tally.seconds = round(tally.seconds + result.seconds, 3)
        tally.broken = tally.broken or result.broken
        for case in result.cases:
            if case.outcome:
                tally.count(case.outcome, case.reason)
                tally.graphs += case.judged_graphs
            if case.fired is not None:
                tally.traced += 1
                tally.changed += bool(case.fired)
                for name in set(case.fired):
                    tally.fired[name] = tally.fired.get(name, 0) + 1
        for finding, _ in result.findings:
            if len(guilty := finding.signature.blame) == 1:  # It has fired, even if no traced case shows it.
                tally.fired.setdefault(guilty[0], 1)
        tally.never_fired = sorted({*tally.never_fired, *result.switches} - tally.fired.keys())

        before = len(self.new())
        for finding, files in result.findings:
            finding = replace(finding, known=self._is_known(finding), found_after=tally.seconds)
            stored = self.store.add(finding, files)
            if finding.reduced:
                self._by_signature[finding.signature] = stored
            self._note(stored)
        repeats = Counter(hit for case in result.cases for hit in (case.signature, *case.also) if hit)
        repeats -= Counter(finding.signature for finding, _ in result.findings)
        for signature, hits in repeats.items():
            if signature not in self._by_signature:
                self._by_signature[signature] = self._adopt(self._examples[signature], batch.route)
            finding = self._by_signature[signature]
            known = signature in self._examples or self._is_known(finding)
            self._note(self.store.count(finding, {batch.route: hits}, known=known))
        return len(self.new()) - before

    def _is_known(self, finding: Finding) -> bool:
        return any(finding.is_bug_of(entry.signature) for entry in self.known)

    def _note(self, finding: Finding) -> None:
        if finding.id not in self.hit:
            self._announce(finding)
            if not finding.disputed:
                self.run.findings.append(finding.id)
        self.hit[finding.id] = finding

    def new(self) -> list[Finding]:
        return [finding for finding in self.hit.values() if not finding.known and not finding.disputed]

    def faults(self) -> list[str]:
        """The ways in which graphrift itself let the run down."""
        faults = []
        for name, tally in self.run.routes.items():
            if tally.broken:
                faults.append(f"{name} could not be tested: {tally.broken}")
            elif tally.harness_error > TOLERATED_HARNESS_ERRORS * tally.cases:
                example = next(iter(tally.reasons.get("harness_error", ())), "")
                faults.append(f"{tally.harness_error} of {tally.cases} cases on {name} were lost: {example}")
        return faults

    def warnings(self) -> list[str]:
        warnings = []
        for name, tally in self.run.routes.items():
            if not tally.judged and not tally.broken:
                warnings.append(f"no case passed or failed on {name}")
            if tally.harness_error:
                warnings.append(
                    f"errors of graphrift's own cost {tally.harness_error} cases on {name}: see summary.json"
                )
        return warnings
