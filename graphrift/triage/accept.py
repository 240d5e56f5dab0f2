"""Adding to the known findings. The file is only appended to, so hand edits and comments stay."""

import re
import shutil
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import tomlkit
from tomlkit.items import InlineTable

from graphrift.errors import UsageError
from graphrift.triage.finding import Finding
from graphrift.triage.folders import exclusively, is_run
from graphrift.triage.known import FORMAT, Known, entry_for, parse_known, read_text
from graphrift.triage.store import RECORD, json_bytes, read_files, read_finding

HEADER = f"""\
# Findings that no longer fail a graphrift run. Edit freely: `graphrift accept` only appends.
# An entry matches a finding by system, symptom, error, blame, ops, forks and needs.
format = {FORMAT}
"""


class Accepted(NamedTuple):
    finding: Finding
    entry: Known
    added: bool
    """False if the entry was there already."""


def accept(folders: Sequence[Path], path: Path, reason: str, upstream: str = "") -> list[Accepted]:
    """Give each finding an entry, and keep a copy of its folder beside the file."""
    if not reason.strip():
        raise UsageError("the reason is empty: say why these findings should not fail a run")
    findings = {folder: read_finding(folder) for folder in folders}
    for folder, finding in findings.items():
        if finding.disputed:
            raise UsageError(f"{folder} is a dispute, which fails no run and needs no entry")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with exclusively(path.parent):
            return _append(findings, path, reason, upstream)
    except OSError as error:
        raise UsageError(f"cannot write to {error.filename or path}: {error.strerror}") from error


def _append(findings: Mapping[Path, Finding], path: Path, reason: str, upstream: str) -> list[Accepted]:
    text = read_text(path) if path.exists() else ""
    known = parse_known(text, path)
    newline = match[0] if (match := re.search(r"\r\n?|\n", text)) else "\n"
    if text and not text.endswith(("\n", "\r")):
        text += newline
    if not tomllib.loads(text.removeprefix("\ufeff").replace("\r", "\n")):
        text += HEADER.replace("\n", newline)

    results, copies = [], {}
    for folder, finding in sorted(findings.items(), key=lambda pair: not pair[1].reduced):
        if entry := entry_for(replace(finding, reduced=True), known):
            results.append(Accepted(finding, entry, added=False))
            continue
        repro = _free_folder(path, finding, known)
        finding = replace(finding, id=repro.name, known=True, shares={})
        text += entry_text(finding, reason, upstream, repro).replace("\n", newline)
        known = parse_known(text, path)
        copies[path.parent / repro] = read_files(folder) | {RECORD: json_bytes(finding.to_json())}
        results.append(Accepted(finding, known[-1], added=True))

    # The copies come first, so that no entry ever points at nothing. If anything fails, they go again.
    with ExitStack() as undo:
        for folder, files in copies.items():
            first = [folder, *(above for above in folder.parents if not above.exists())][-1]
            undo.callback(shutil.rmtree, first, ignore_errors=True)
            for name, content in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
        if copies:
            _replace(path.resolve(), text.encode())
        undo.pop_all()
    return results


def _free_folder(path: Path, finding: Finding, known: Sequence[Known]) -> Path:
    """Relative to the file. A folder that is there already may hold someone's edits."""
    home = _home(path, known)
    stem = re.sub(r"[^\w-]+", "-", finding.id)
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    taken = {entry.id for entry in known}
    return next(
        home / name for name in names if name not in taken and not (path.parent / home / name).exists()
    )


def _home(path: Path, known: Sequence[Known]) -> Path:
    """Where all of the file's examples are kept, if that is one folder below it. Otherwise its namesake."""
    homes = {entry.repro.parent.resolve() for entry in known if entry.repro}
    base = path.parent.resolve()
    if len(homes) == 1 and base in (home := homes.pop()).parents and not is_run(home.parent):
        return home.relative_to(base)
    return Path(path.stem if path.suffix else f"{path.name}-repros")


def _replace(path: Path, content: bytes) -> None:
    staged = path.with_name(f".{path.name}.new")
    try:
        staged.write_bytes(content)
        if path.exists():
            shutil.copymode(path, staged)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def entry_text(finding: Finding, reason: str, upstream: str, repro: Path) -> str:
    signature = finding.signature
    values: dict[str, int | str | Sequence[str] | Mapping[str, str]] = {
        "id": finding.id,
        "reason": reason,
        "upstream": upstream,
        "route": finding.route,
        "system": signature.system,
        "stage": signature.stage,
        "symptom": signature.symptom,
        "error": signature.error,
        "blame": signature.blame,
        "ops": signature.ops,
        **({"forks": signature.forks} if signature.forks else {}),
        "needs": finding.needed,
        **({"aliases": signature.aliases} if signature.aliases else {}),
        "versions": finding.versions,
        "repro": repro.as_posix(),
    }
    table = tomlkit.table()
    for key, value in values.items():
        table[key] = _inline(value) if isinstance(value, Mapping) else value
    # A lone surrogate, which a file name that is not UTF-8 leaves in text, has no spelling in TOML.
    return f"\n[[finding]]\n{table.as_string()}".encode(errors="replace").decode()


def _inline(mapping: Mapping[str, str]) -> InlineTable:
    table = tomlkit.inline_table()
    table.update(mapping)
    return table
