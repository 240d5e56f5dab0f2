"""Merging runs and shards into one folder, so that nothing counts twice however often it is merged.

Each step replaces one file or folder, and doing it again changes nothing. So a merge that was cut short
can be repeated.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from graphrift.errors import UsageError
from graphrift.reports.conformance_matrix import Matrix, joined, read_if_present
from graphrift.reports.gaps import PROVENANCE, Provenance, finding_ids
from graphrift.reports.summary import FORMAT, Run, read_runs
from graphrift.triage.finding import Finding
from graphrift.triage.folders import exclusively, is_run, require_folder
from graphrift.triage.joining import pooled, unshared
from graphrift.triage.privacy import scrub
from graphrift.triage.replay import Replay, read_replays, record
from graphrift.triage.store import Store, json_bytes, place_of, read_files


@dataclass(frozen=True)
class _Folder:
    store: Store
    runs: Mapping[str, Run]
    merged: Provenance
    findings: Sequence[Finding]
    """With every hit in a share."""
    replays: Mapping[str, Replay]
    matrix: Matrix

    @classmethod
    def read(cls, store: Store) -> "_Folder":
        runs, merged = {run.id: run for run in read_runs(store.root)}, Provenance.read(store.root)
        first = next((name for name in runs if name not in merged.runs), "")
        findings = [_shared_out(finding, merged, first) for finding in store.findings()]
        return cls(store, runs, merged, findings, read_replays(store.root), read_if_present(store.root))

    @property
    def name(self) -> str:
        return scrub(str(self.store.root))


def merge(folders: Sequence[Path], out: Path) -> tuple[Store, Matrix]:
    """The folders are only read, unless one of them is `out`. What `out` holds already stays.

    The other folders' conformance cells are returned for publishing, with their findings' places in `out`.
    """
    for folder in folders:
        require_folder(folder)
        if not is_run(folder):
            raise UsageError(f"{folder} is not the folder of a run: it has no findings/ and no runs/")
    sources = [_Folder.read(Store(folder)) for folder in folders if folder.resolve() != out.resolve()]
    store = Store.create(out)
    with exclusively(out):
        target = _Folder.read(store)
        provenance = _provenance(target, sources)
        _write(store, PROVENANCE, asdict(provenance))
        places, runs = _take_findings(target, sources), dict(target.runs)
        matrix: Matrix = {}
        for source, moved in zip(sources, places):
            ids = {old: moved[f"findings/{old}"].partition("/")[2] for old in finding_ids(source.findings)}
            for run in source.runs.values():
                hit = list(dict.fromkeys(ids[name] for name in run.findings if name in ids))
                run = replace(run, findings=hit, lost=sorted({*run.lost, *run.findings - ids.keys()}))
                if run.id not in runs or _progress(run) > _progress(runs[run.id]):
                    runs[run.id] = run
                    _write(store, f"runs/{run.id}.json", asdict(run))
            for result in source.replays.values():
                record(store, result)
            matrix = joined(matrix, _relinked(source.matrix, moved))
        shares = {place_of(finding): finding.shares for finding in store.findings()}
        _write(store, PROVENANCE, asdict(replace(provenance, hits=shares)))
    return store, matrix


def _provenance(target: _Folder, sources: Sequence[_Folder]) -> Provenance:
    runs = {name for source in sources for name in (*source.runs, *source.merged.runs)} - target.runs.keys()
    unsaved = {name for folder in (target, *sources) for name in folder.merged.unsaved}
    unsaved -= {source.name for source in sources}
    unsaved |= {one.name for one in sources if not (one.runs or one.replays or one.merged.unsaved)}
    return replace(target.merged, runs=sorted({*target.merged.runs, *runs}), unsaved=sorted(unsaved))


def _take_findings(target: _Folder, sources: Sequence[_Folder]) -> list[dict[str, str]]:
    """For each source, the places that its findings have in the target."""
    store = target.store
    places: list[dict[str, str]] = [{} for _ in sources]
    every = [(source, moved, one) for source, moved in zip(sources, places) for one in source.findings]
    with store.joining() as shelf:
        for finding in target.findings:
            shelf.update(finding)
        for source, moved, finding in sorted(every, key=lambda each: (not each[2].reduced, each[2].found_at)):
            known = finding.known or any(other.known for other in shelf.same_as(finding))
            files = partial(read_files, source.store.folder(finding))
            stored = shelf.join(replace(finding, known=known, former_ids=[]), files)
            for name in (finding.id, *finding.former_ids):
                moved[place_of(replace(finding, id=name))] = place_of(stored)
    # A later finding may have joined two earlier ones.
    now = {
        place_of(replace(one, id=old)): place_of(one) for one in store.findings() for old in one.former_ids
    }
    return [{old: now.get(new, new) for old, new in moved.items()} for moved in places]


def _shared_out(finding: Finding, merged: Provenance, first_run: str) -> Finding:
    """Hits that were counted before there were shares belong to the folder's first run of its own."""
    finding = replace(finding, shares=pooled([finding.shares, merged.hits.get(place_of(finding), {})]))
    if not (own := unshared(finding)):
        return finding
    origin = first_run or f"{finding.found_at}-{finding.origin.get('index')}"
    share = f"{origin}/{place_of(finding)}"
    return replace(finding, shares=finding.shares | {share: dict(own + Counter(finding.shares.get(share)))})


def _progress(run: Run) -> tuple[bool, float, int]:
    """Of two records of one run, the later and more complete one counts."""
    return run.finished, run.seconds, -len(run.lost)


def _write(store: Store, name: str, form: dict[str, object]) -> None:
    with store.locked():
        store.write(name, json_bytes({"format": FORMAT} | form))


def _relinked(matrix: Matrix, places: Mapping[str, str]) -> Matrix:
    """A finding that joins another takes that one's id."""
    return {
        route: replace(
            column,
            cells={
                cell: result._replace(finding=places.get(result.finding, ""))
                for cell, result in column.cells.items()
            },
        )
        for route, column in matrix.items()
    }
