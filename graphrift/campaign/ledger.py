"""The books of a run: outcomes by route, and the one place where findings are told apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from graphrift.campaign.batch import Batch, BatchResult, Note
from graphrift.errors import UsageError
from graphrift.reports.derived import whole_files
from graphrift.reports.shortfalls import faults
from graphrift.reports.summary import Run, Tally
from graphrift.triage.finding import Finding
from graphrift.triage.known import Known, entry_for
from graphrift.triage.privacy import scrub
from graphrift.triage.signature import Signature
from graphrift.triage.store import Store, read_files, read_finding


def _example(entry: Known) -> Finding | None:
    try:
        return read_finding(entry.repro) if entry.repro else None
    except UsageError:
        return None


class Ledger:
    def __init__(
        self, run: Run, store: Store, known: Sequence[Known], announce: Callable[[Finding], None]
    ) -> None:
        self.run = run
        self.store = store
        self.known = known
        self.hit: dict[str, Finding] = {}
        """What this run has hit, by id."""
        self.lines: defaultdict[str, set[int]] = defaultdict(set)
        """By route, those of a user's pass that have run."""
        self._announce = announce
        stored = store.findings()
        self._by_signature = {finding.signature: finding for finding in stored if finding.reduced}
        self.unfinished = [finding for finding in stored if not finding.reduced]
        """Those that this run has yet to go on with."""
        accepted = [(entry, example) for entry in known if (example := _example(entry))]
        self._accepted = {entry.signature: entry for entry, example in accepted if example.reduced}
        self._examples = {signature: store.folder(one) for signature, one in self._by_signature.items()}
        self._examples |= {entry.signature: entry.repro for entry, _ in accepted if entry.repro}

    def briefed(self, batch: Batch) -> Batch:
        """With the bugs that have an example already, in the run's folder or beside the known findings."""
        return replace(batch, seen=[*(self._by_signature | self._accepted)], examples=self._examples)

    def _adopt(self, signature: Signature, route: str) -> Finding:
        """A known bug's stored example stands for its hits."""
        folder = self._examples[signature]
        finding = replace(
            read_finding(folder),
            route=route,
            hits=0,
            routes={},
            known=True,
            former_ids=[],
            found_at=datetime.now(UTC).isoformat(timespec="seconds"),
            found_after=self.run.routes.get(route, Tally()).seconds,
        )
        name = re.sub(r"[^\w-]+", "-", self._accepted[signature].id)
        finding = replace(finding, id=name, aliases=sorted(signature.keys - finding.signature.own_keys))
        try:
            files = whole_files(folder)
        except UsageError:  # The hit counts all the same, and replaying the example reports the damage.
            files = read_files(folder)
        return self.store.add(finding, files)

    def record(self, batch: Batch, result: BatchResult) -> int:
        """Returns how many bugs are news."""
        for note in (note for case in result.cases for note in case.notes):
            self.tell(note)
        before = {finding.id for finding in self.new() if finding.reduced}
        if batch.resumes:
            self._finish(batch.resumes, result)
        else:
            self._tally(batch, result)
            self._file(batch.route, result)
        return len({finding.id for finding in self.new() if finding.reduced} - before)

    def _tally(self, batch: Batch, result: BatchResult) -> None:
        tally = self.run.routes.setdefault(batch.route, Tally())
        tally.seconds = round(tally.seconds + result.seconds, 3)
        tally.broken = tally.broken or result.broken
        for case in result.cases:
            self.lines[batch.route].update(case.lines)
            tally.inherited += case.inherited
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

    def _file(self, route: str, result: BatchResult) -> None:
        for finding, files in result.findings:
            stored = self._add(replace(finding, found_after=self.run.routes[route].seconds), files)
            if not stored.reduced:
                self.unfinished.append(stored)
        repeats = Counter(hit for case in result.cases for hit in (case.signature, *case.also) if hit)
        repeats -= Counter(finding.signature for finding, _ in result.findings)
        for signature, hits in repeats.items():
            finding = self._stored(signature, route)
            self._note(self.store.count(finding, {route: hits}, known=self._is_known(finding)))

    def _finish(self, old: Finding, result: BatchResult) -> None:
        """What its case turned out to be takes its place and its hits. One that no longer fails stays."""
        news = list(result.findings)
        if not news and (repeat := next((case.signature for case in result.cases), None)):
            finding = self._stored(repeat, old.route)
            news = [(finding, read_files(self.store.folder(finding)))]
        elif news:
            news = [(replace(news[0][0], route=old.route, original_nodes=old.original_nodes), news[0][1])]
        for finding, files in news:
            aliases = sorted({*finding.aliases, *old.signature.keys})
            self._add(replace(finding, hits=0, routes={}, aliases=aliases), files)

    def _stored(self, signature: Signature, route: str) -> Finding:
        if signature not in self._by_signature:
            self._by_signature[signature] = self._adopt(signature, route)
        return self._by_signature[signature]

    def _add(self, finding: Finding, files: Mapping[str, bytes]) -> Finding:
        stored = self.store.add(replace(finding, known=self._is_known(finding)), files)
        if not stored.known and self._is_known(stored):  # It has joined a known bug.
            stored = self.store.count(stored, {}, known=True)
        if finding.reduced:
            self._by_signature[finding.signature] = stored
        self._note(stored)
        return stored

    def _is_known(self, finding: Finding) -> bool:
        return entry_for(finding, self.known) is not None

    def _note(self, finding: Finding) -> None:
        if former := set(finding.former_ids):
            self._by_signature = {
                key: finding if (one.disputed == finding.disputed and one.id in former) else one
                for key, one in self._by_signature.items()
            }
            self.hit = {name: one for name, one in self.hit.items() if name not in former}
            self.run.findings = [name for name in self.run.findings if name not in former]
            self.unfinished = [one for one in self.unfinished if one.id not in former]
        if finding.id not in self.hit:
            self._announce(finding)
            if not finding.disputed:
                self.run.findings.append(finding.id)
        self.hit[finding.id] = finding

    def tell(self, note: Note) -> None:
        text = scrub(f"not checked: {note.text}" if note.is_error else note.text)
        lines = self.run.warnings if note.is_warning else self.run.notes
        lines += [text] * (text not in lines)

    def id_of(self, signature: Signature) -> str:
        """Of the finding under which a hit was filed."""
        return self._by_signature.get(signature, signature).id

    def new(self) -> list[Finding]:
        """Unfinished findings among them."""
        return [finding for finding in self.hit.values() if not finding.known and not finding.disputed]

    def faults(self) -> list[str]:
        return faults(self.run)
