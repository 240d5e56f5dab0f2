"""A run's folder. A finding in it is always whole, whoever else is writing and however a writer dies."""

import fcntl
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any, TypedDict

from graphrift.cases.case import Case
from graphrift.cases.stored import load_case
from graphrift.errors import HarnessError, UsageError
from graphrift.triage.finding import Finding
from graphrift.triage.joining import one_of, unshared, with_hits
from graphrift.triage.priority import PRIORITIES
from graphrift.triage.records import moment, read_record, require_plain, typed

RECORD = "finding.json"
SHELVES = ("findings", "disputes")
# The reports are left out, since they are only ever replaced.
_OPENED = (*SHELVES, "runs", "replays", "known", "merged.json", "conformance.json", ".lock")


class _Drawn(TypedDict):
    op: str
    inputs: list[str]
    outputs: list[str]
    detail: str


class _Graph(TypedDict):
    operations: list[_Drawn]
    types: dict[str, str]
    outputs: list[str]


class _Element(TypedDict):
    index: list[int]
    expected: str
    actual: str


class _Difference(TypedDict):
    tensor: str
    expected: str
    actual: str
    elements: list[_Element]


def read_finding(folder: Path) -> Finding:
    return read_record(folder / RECORD, "a finding", _finding)


def _finding(form: Mapping[str, Any]) -> Finding:
    finding = typed(form, Finding)
    typed(finding.origin.get("command", ""), str)
    if finding.graph:
        typed(finding.graph, _Graph)
    if finding.difference:
        typed(finding.difference, _Difference)
    if finding.found_at:
        moment(finding.found_at)
    if not 0 <= finding.rate <= 1:
        raise ValueError(f"its rate is {finding.rate}")
    return finding if finding.priority in PRIORITIES else finding.ranked()


def read_files(folder: Path) -> dict[str, bytes]:
    """All of a finding but its record."""
    for path in folder.iterdir():
        require_plain(path)
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path != folder / RECORD}


def read_case(folder: Path, *, code: bool = False) -> Case:
    return load_case(read_finding(folder).case_kind, read_files(folder), code=code)


def json_bytes(form: Any) -> bytes:
    return (json.dumps(form, indent=2) + "\n").encode()


def place_of(finding: Finding) -> str:
    """Its folder within a run."""
    return f"{SHELVES[finding.disputed]}/{finding.id}"


def require_no_links(run: Path) -> None:
    for name in _OPENED:
        require_plain(run / name)


class Store:
    def __init__(self, root: Path) -> None:
        require_no_links(root)
        self.root = root
        self._staging = root / ".staging"
        self._read: dict[Path, tuple[tuple[int, int], Finding]] = {}
        self._writer = secrets.token_hex(6)

    @classmethod
    def create(cls, root: Path) -> "Store":
        """Open a folder for writing, and tidy up after any writer that was killed."""
        store = cls(root)
        try:
            (root / "findings").mkdir(parents=True, exist_ok=True)
            if store._staging.is_symlink():
                store._staging.unlink()
            store._staging.mkdir(exist_ok=True)
            tempfile.TemporaryFile(dir=root).close()
        except OSError as error:
            raise UsageError(f"cannot write to the output folder {root}: {error.strerror}") from error
        with store.locked():
            for leftover in store._staging.iterdir():
                kind, _, name = leftover.name.partition("=")
                if leftover.is_symlink() or not leftover.is_dir():
                    leftover.unlink()
                elif kind in SHELVES and name and not (root / kind / name).exists():
                    require_plain(leftover)
                    (root / kind).mkdir(exist_ok=True)
                    leftover.rename(root / kind / name)
                else:
                    shutil.rmtree(leftover)
        return store

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Every write happens inside this. It is not reentrant."""
        try:
            with (self.root / ".lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise HarnessError(f"cannot write to {self.root}: {error.strerror}") from error

    def folder(self, finding: Finding) -> Path:
        return self.root / place_of(finding)

    def findings(self) -> list[Finding]:
        """Disputes included."""
        result = []
        for kind in SHELVES:
            for path in sorted((self.root / kind).glob(f"*/{RECORD}")):
                status = path.stat()
                stamp = (status.st_ino, status.st_mtime_ns)
                if path not in self._read or self._read[path][0] != stamp:
                    # The folder says where the finding belongs, whatever the file says: ids become paths.
                    finding = replace(
                        read_finding(path.parent), id=path.parent.name, disputed=kind == "disputes"
                    )
                    self._read[path] = stamp, finding
                result.append(self._read[path][1])
        return result

    def add(self, finding: Finding, files: Mapping[str, bytes]) -> Finding:
        """Store a new bug. Or make one finding of it and all that share a key with it, which has their hits
        and the smallest example."""
        finding = replace(finding, shares={})
        with self.joining() as shelf:
            return shelf.join(replace(finding, routes={}, hits=0), lambda: files, unshared(finding))

    @contextmanager
    def joining(self) -> Iterator["Shelf"]:
        """Holds the lock, so that the folder is read only once for any number of findings."""
        with self.locked():
            yield Shelf(self)

    def count(self, finding: Finding, hits: Mapping[str, int], *, known: bool) -> Finding:
        """Add hits, by route, to a stored finding."""
        with self.locked():
            stored = read_finding(self.folder(finding))
            counted = self._counted(
                replace(stored, id=finding.id, disputed=finding.disputed, known=known), hits
            )
            self._update(counted)
            return counted

    def _counted(self, finding: Finding, hits: Mapping[str, int]) -> Finding:
        return with_hits(finding, f"{self._writer}/{finding.id}", hits)

    def write(self, name: str, content: bytes) -> None:
        """Replace one file of the folder in a single step. The lock must be held."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        staged = self._staging / f"file-{os.getpid()}"
        try:
            staged.write_bytes(content)
            staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)

    def _update(self, finding: Finding) -> None:
        self.write(f"{place_of(finding)}/{RECORD}", json_bytes(finding.to_json()))

    def _remove(self, finding: Finding) -> None:
        shutil.rmtree(self.folder(finding).rename(self._staging / f"gone-{os.getpid()}"))

    def _put(self, finding: Finding, files: Mapping[str, bytes]) -> None:
        folder = self.folder(finding)
        folder.parent.mkdir(exist_ok=True)
        staged = self._staging / f"new-{os.getpid()}"
        # Two renames swap a folder. If the writer dies between them, `create` finds the old one by this name.
        former = self._staging / f"{folder.parent.name}={folder.name}"
        try:
            for name, content in {**files, RECORD: json_bytes(finding.to_json())}.items():
                (staged / name).parent.mkdir(parents=True, exist_ok=True)
                (staged / name).write_bytes(content)
            if folder.exists():
                folder.rename(former)
            staged.rename(folder)
            shutil.rmtree(former, ignore_errors=True)
        finally:
            shutil.rmtree(staged, ignore_errors=True)


class Shelf:
    """A store's findings by their keys, for as long as its lock is held."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_place: dict[str, Finding] = {}
        self._by_key: dict[tuple[bool, str], set[str]] = {}
        self._taken: dict[bool, set[str]] = {False: set(), True: set()}
        for finding in store.findings():
            self._index(finding)

    def same_as(self, finding: Finding) -> list[Finding]:
        """The eldest first."""
        keys = ((finding.disputed, key) for key in finding.signature.keys)
        places = {place for key in keys for place in self._by_key.get(key, ())}
        return sorted(
            (self._by_place[place] for place in sorted(places) if place in self._by_place), key=_seniority
        )

    def update(self, finding: Finding) -> None:
        """Replace the record of a stored finding."""
        if finding != self._by_place[place_of(finding)]:
            self._store._update(finding)
            self._index(finding)

    def join(
        self,
        finding: Finding,
        files: Callable[[], Mapping[str, bytes]],
        hits: Mapping[str, int] | None = None,
    ) -> Finding:
        """`hits` are news. Those in the finding's shares count only if the store does not have them yet."""
        store, olds = self._store, self.same_as(finding)
        eldest = olds[0] if olds and (olds[0].reduced or not finding.reduced) else None
        name = eldest.id if eldest else _free_id(finding.id, self._taken[finding.disputed])
        every = [*olds, finding := replace(finding, id=name)]
        best = min(every, key=_size)
        merged = replace(one_of(every, best, name), known=finding.known and best.reduced)
        merged = store._counted(merged, hits or {})
        if best is eldest:
            self.update(merged)
        else:
            store._put(merged, files() if best is finding else read_files(store.folder(best)))
            self._index(merged)
        for old in olds:
            if old is not eldest:
                store._remove(self._by_place.pop(place_of(old)))
        return merged

    def _index(self, finding: Finding) -> None:
        self._by_place[place := place_of(finding)] = finding
        self._taken[finding.disputed].update((finding.id, *finding.former_ids))
        for key in finding.signature.keys:
            self._by_key.setdefault((finding.disputed, key), set()).add(place)


def _seniority(finding: Finding) -> tuple[bool, str]:
    return not finding.reduced, finding.found_at


def _free_id(wanted: str, taken: Container[str]) -> str:
    """Ids outlive the rules that made them, so two bugs may want the same one."""
    names = chain([wanted], (f"{wanted}-{number}" for number in count(2)))
    return next(name for name in names if name not in taken)


def _size(finding: Finding) -> tuple[bool, float, int]:
    return not finding.reduced, -finding.rate, finding.nodes
