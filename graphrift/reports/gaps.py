"""The work that a folder should hold and does not. A report with a gap is never called clean."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from graphrift.reports.conformance_matrix import read_if_present
from graphrift.reports.shortfalls import faults
from graphrift.reports.summary import Run
from graphrift.triage.finding import Finding
from graphrift.triage.records import read_record, typed

PROVENANCE = "merged.json"
NAMED = 3


@dataclass(frozen=True)
class Provenance:
    """What has been merged into a folder."""

    runs: list[str] = field(default_factory=list)
    """They are listed before they are copied, so one that is absent tells of a merge that was cut short."""
    hits: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    """Each finding's shares, by its place. Findings that predate `Finding.shares` have them only here."""
    unsaved: list[str] = field(default_factory=list)
    """The folders that held no record of a run."""

    @classmethod
    def read(cls, root: Path) -> "Provenance":
        if not (path := root / PROVENANCE).exists():
            return cls()
        return read_record(path, "the record of a merge", lambda form: typed(form, cls))


def gaps(root: Path, runs: Sequence[Run], findings: Sequence[Finding]) -> list[str]:
    merged, present, found = Provenance.read(root), finding_ids(findings), []
    for run in runs:
        if not run.finished:
            found.append(f"the run {run.id} is unfinished: it was killed or failed, or is still going")
        if lost := sorted({*run.lost, *run.findings} - (present.keys() - set(run.lost))):
            listed = ", ".join(lost[:NAMED]) + f" and {len(lost) - NAMED} more" * (len(lost) > NAMED)
            found.append(f"the run {run.id} has lost findings that it made: {listed}")
        found += [f"in the run {run.id}, {fault}" for fault in faults(run)]
    absent = sorted(set(merged.runs) - {run.id for run in runs})
    found += [f"the run {name} is missing, since its merge was cut short: repeat that" for name in absent]
    unsaved = [*merged.unsaved, *([str(root)] if findings and not runs and not absent else [])]
    found += [f"{name} has no record of a run: it died before its first save" for name in unsaved]
    columns = read_if_present(root).items()
    return found + [f"conformance on {name} is unfinished" for name, column in columns if not column.finished]


def finding_ids(findings: Sequence[Finding]) -> dict[str, str]:
    """For each id by which a run may know a bug, the one that it has now."""
    bugs = [finding for finding in findings if not finding.disputed]
    return {old: bug.id for bug in bugs for old in bug.former_ids} | {bug.id: bug.id for bug in bugs}
