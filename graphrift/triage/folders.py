"""Telling a run's folder from a finding's, among those that a user names."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from graphrift.errors import UsageError
from graphrift.triage.records import require_plain
from graphrift.triage.store import RECORD, SHELVES, require_no_links


def is_run(folder: Path) -> bool:
    return (folder / "findings").is_dir() or (folder / "runs").is_dir()


def run_of(finding_folder: Path) -> Path | None:
    """The run that holds a finding, unless it was copied out of it."""
    parent = finding_folder.resolve().parent
    return parent.parent if parent.name in SHELVES else None


def require_folder(path: Path) -> None:
    if not path.is_dir():
        raise UsageError(f"{path} is not a folder" if path.exists() else f"there is no folder {path}")


def finding_folders(paths: Iterable[Path]) -> list[Path]:
    """Each once. A path is a finding, a run (whose disputes are left out), or a folder of findings."""
    folders: dict[Path, Path] = {}
    for path in paths:
        require_folder(path)
        if is_run(path):
            require_no_links(path)
        elif path.parent.name in SHELVES:
            require_plain(path)
        patterns = (RECORD, f"findings/*/{RECORD}", f"*/{RECORD}")
        records = next(filter(None, (sorted(path.glob(pattern)) for pattern in patterns)), [])
        if not records and not is_run(path):
            raise UsageError(f"{path} is neither a run nor a finding: it has no findings/ and no {RECORD}")
        for record in records:
            folders.setdefault(record.parent.resolve(), record.parent)
    return list(folders.values())


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """A lock on the folder itself, which leaves no file behind."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
