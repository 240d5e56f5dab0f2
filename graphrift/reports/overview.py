"""What a folder amounts to. The HTML, the JUnit file and the step summary all show this."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

from graphrift.errors import UsageError
from graphrift.reports.gaps import gaps
from graphrift.reports.summary import Run, Tally, by_version, read_runs, total
from graphrift.triage.catalogue import annotated
from graphrift.triage.finding import Finding
from graphrift.triage.known import Known, entry_for
from graphrift.triage.replay import Replay, example_of, read_replays
from graphrift.triage.store import Store, read_finding

STATUSES = ("new", "unfinished", "known", "fixed", "disputed")
FAILING = ("new", "unfinished")


@dataclass(frozen=True)
class Item:
    finding: Finding
    status: str
    folder: Path
    place: str
    """Its folder within the run. Empty for a known finding that was only replayed."""
    entry: Known | None = None
    replay: Replay | None = None

    @property
    def catalogue(self) -> Mapping[str, str]:
        """The user's own entry says more, if there is one."""
        return {} if self.entry else self.finding.catalogue


@dataclass(frozen=True)
class Overview:
    runs: Sequence[Run]
    items: Sequence[Item]
    gaps: Sequence[str] = ()

    @classmethod
    def read(cls, store: Store, known: Sequence[Known]) -> "Overview":
        runs, replays = read_runs(store.root), read_replays(store.root)
        accepted = {
            entry.id: (finding, replays[example_of(finding)])
            for entry in (known if replays else ())
            if (finding := _accepted_finding(entry)) and example_of(finding) in replays
        }
        items, findings = [], list(map(annotated, store.findings()))
        for finding in findings:
            entry = None if finding.disputed else entry_for(finding, known)
            replay = replays.get(example_of(finding))
            status = "disputed" if finding.disputed else "known" if entry or finding.known else "new"
            if not finding.reduced and not finding.disputed:
                status = "unfinished"
            if replay and replay.result == "fixed" and not _hit_since(finding, replay, runs):
                status = "fixed"
            if entry and entry.id in accepted:
                replay = replay or accepted[entry.id][1]
            folder = store.folder(finding)
            items.append(
                Item(finding, status, folder, folder.relative_to(store.root).as_posix(), entry, replay)
            )
        shown = {item.entry.id for item in items if item.entry}
        for entry in known:
            if entry.repro and entry.id in accepted and entry.id not in shown:
                finding, replay = accepted[entry.id]
                status = "fixed" if replay.result == "fixed" else "known"
                items.append(
                    Item(replace(finding, hits=0, routes={}), status, entry.repro, "", entry, replay)
                )
        return cls(runs, sorted(items, key=_urgency), gaps(store.root, runs, findings))

    @cached_property
    def routes(self) -> dict[str, Tally]:
        return total(self.runs)

    @cached_property
    def versioned(self) -> dict[str, Tally]:
        return by_version(self.runs)

    @cached_property
    def skipped(self) -> dict[str, str]:
        return {
            name: why for run in self.runs for name, why in run.skipped.items() if name not in self.routes
        }

    @property
    def judged(self) -> int:
        return sum(tally.judged for tally in self.routes.values())

    @property
    def cpu_seconds(self) -> float:
        return sum(run.cpu_seconds for run in self.runs)

    @cached_property
    def warnings(self) -> list[str]:
        stopped = [f"the run {run.id} was interrupted" for run in self.runs if run.interrupted]
        changed = [
            f"the known finding {item.finding.id} now fails differently"
            for item in self.having("known")
            if item.replay and item.replay.result == "fails differently"
        ]
        return list(
            dict.fromkeys(
                [*self.gaps, *stopped, *changed, *(text for run in self.runs for text in run.warnings)]
            )
        )

    @property
    def headline(self) -> str:
        return f"Incomplete: {self._outcome.lower()} in what there is" if self.gaps else self._outcome

    @property
    def _outcome(self) -> str:
        if new := len(self.having("new")):
            return f"{new} new finding{'s' * (new != 1)}"
        if unfinished := len(self.having("unfinished")):
            return f"{unfinished} unfinished finding{'s' * (unfinished != 1)}"
        return "No new findings" if self.judged or self.items else "Nothing was tested"

    @property
    def counts(self) -> str:
        shown = (status for status in STATUSES if status != "unfinished" or self.having(status))
        return ", ".join(f"{len(self.having(status))} {status}" for status in shown)

    def having(self, *statuses: str) -> list[Item]:
        return [item for item in self.items if item.status in statuses]


def ended(run: Run) -> datetime:
    return datetime.fromisoformat(run.started) + timedelta(seconds=run.seconds)


def _hit_since(finding: Finding, replay: Replay, runs: Sequence[Run]) -> bool:
    ids, at = {finding.id, *finding.former_ids}, datetime.fromisoformat(replay.at)
    return any(ids.intersection(run.findings) and ended(run) > at for run in runs)


def _accepted_finding(entry: Known) -> Finding | None:
    # An entry matches without its folder, and replaying it is what reports the damage.
    with suppress(UsageError):
        return annotated(read_finding(entry.repro)) if entry.repro else None
    return None


def _urgency(item: Item) -> tuple[object, ...]:
    return STATUSES.index(item.status), *item.finding.urgency
