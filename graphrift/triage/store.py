"""A run's folder. A finding in it is always whole, whoever else is writing and however a writer dies."""

import fcntl
import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from graphrift.cases.case import Case
from graphrift.cases.stored import load_case
from graphrift.errors import HarnessError, UsageError
from graphrift.triage.finding import FORMAT, Finding

RECORD = "finding.json"


def read_finding(folder: Path) -> Finding:
    path = folder / RECORD
    try:
        form = json.loads(path.read_bytes())
        if form["format"] > FORMAT:
            raise UsageError(f"{path} has format {form['format']}, which needs a newer graphrift")
        return Finding.from_json(form)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is not a finding: {type(error).__name__}: {error}") from error


def read_files(folder: Path) -> dict[str, bytes]:
    """All of a finding but its record."""
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path != folder / RECORD}


def read_case(folder: Path) -> Case:
    return load_case(read_finding(folder).case_kind, read_files(folder))


def json_bytes(form: Any) -> bytes:
    return (json.dumps(form, indent=2) + "\n").encode()


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._staging = root / ".staging"
        self._read: dict[Path, tuple[tuple[int, int], Finding]] = {}

    @classmethod
    def create(cls, root: Path) -> "Store":
        """Open a folder for writing, and tidy up after any writer that was killed."""
        store = cls(root)
        try:
            (root / "findings").mkdir(parents=True, exist_ok=True)
            store._staging.mkdir(exist_ok=True)
            tempfile.TemporaryFile(dir=root).close()
        except OSError as error:
            raise UsageError(f"cannot write to the output folder {root}: {error.strerror}") from error
        with store.locked():
            for leftover in store._staging.iterdir():
                kind, _, name = leftover.name.partition("=")
                if name and not (root / kind / name).exists():
                    leftover.rename(root / kind / name)
                else:
                    shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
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
        return self.root / ("disputes" if finding.disputed else "findings") / finding.id

    def findings(self) -> list[Finding]:
        """Disputes included."""
        result = []
        for kind in ("findings", "disputes"):
            for path in sorted((self.root / kind).glob(f"*/{RECORD}")):
                status = path.stat()
                stamp = (status.st_ino, status.st_mtime_ns)
                if path not in self._read or self._read[path][0] != stamp:
                    # The folder's name is the id, whatever the file says: ids become paths.
                    self._read[path] = stamp, replace(read_finding(path.parent), id=path.parent.name)
                result.append(self._read[path][1])
        return result

    def add(self, finding: Finding, files: Mapping[str, bytes]) -> Finding:
        """Store a new bug. Or make one finding of it and all that share a key with it, which has their hits
        and the smallest example."""
        with self.locked():
            peers = [other for other in self.findings() if other.disputed == finding.disputed]
            olds = sorted((one for one in peers if one.signature.same_bug(finding.signature)), key=_seniority)
            eldest = olds[0] if olds and (olds[0].reduced or not finding.reduced) else None
            name = eldest.id if eldest else _free_id(finding.id, {one.id for one in peers})
            every = [*olds, finding]
            best = min(every, key=_size)
            merged = replace(best, id=name, routes={}, hits=0, known=finding.known and best.reduced)
            for one in every:
                merged = _with_hits(
                    merged.joined(one if one in olds else replace(one, id=name)),
                    one.routes or {one.route: one.hits},
                )
            first = min(every, key=lambda one: one.found_at)
            merged = (
                replace(merged, found_at=first.found_at, found_after=first.found_after) if olds else merged
            )
            if best is eldest:
                self._update(merged)
            else:
                self._put(merged, files if best is finding else read_files(self.folder(best)))
            for one in olds:
                if one is not eldest:
                    self._remove(one)
            return merged

    def count(self, finding: Finding, hits: Mapping[str, int], *, known: bool) -> Finding:
        """Add hits, by route, to a stored finding."""
        with self.locked():
            counted = replace(
                _with_hits(read_finding(self.folder(finding)), hits), id=finding.id, known=known
            )
            self._update(counted)
            return counted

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
        self.write(str(self.folder(finding).relative_to(self.root) / RECORD), json_bytes(finding.to_json()))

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


def _seniority(finding: Finding) -> tuple[bool, str]:
    return not finding.reduced, finding.found_at


def _free_id(wanted: str, taken: Collection[str]) -> str:
    """Ids outlive the rules that made them, so two bugs may want the same one."""
    names = chain([wanted], (f"{wanted}-{number}" for number in count(2)))
    return next(name for name in names if name not in taken)


def _size(finding: Finding) -> tuple[bool, float, int]:
    return not finding.reduced, -finding.rate, finding.nodes


def _with_hits(finding: Finding, hits: Mapping[str, int]) -> Finding:
    routes = Counter(finding.routes) + Counter(hits)
    return replace(finding, routes=dict(routes), hits=finding.hits + sum(hits.values()))
