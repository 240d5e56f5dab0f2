"""Findings that were looked at already, and no longer fail a run. A person edits their file by hand."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeAlias

from graphrift.errors import UsageError
from graphrift.triage.finding import Finding, stored_name
from graphrift.triage.signature import Signature
from graphrift.triage.store import read_finding

FORMAT = 1
DEFAULT_FILE = Path("graphrift-known.toml")
SYMPTOMS = ("crash", "hang", "invalid-output", "wrong-shape", "wrong-dtype", "wrong-value")

_REQUIRED = ("id", "route", "reason", "system", "symptom")
_TYPES: dict[str, type] = {
    **dict.fromkeys((*_REQUIRED, "upstream", "depends_on", "repro", "stage", "error"), str),
    "blame": list,
    "ops": list,
    "forks": int,
    "needs": list,
    "aliases": list,
    "versions": dict,
}
_EXAMPLES: dict[type, str] = {
    str: "text in quotes",
    int: "a whole number",
    list: 'a list of names, such as ["add", "relu"]',
    dict: 'a table of text, such as { onnx = "1.24.0" }',
}

# The index of an entry, or None for the top of the file; and a key there, or "" for the whole.
_Place: TypeAlias = tuple[int | None, str]


@dataclass(frozen=True)
class Known:
    id: str
    signature: Signature
    route: str
    reason: str
    upstream: str = ""
    versions: Mapping[str, str] = field(default_factory=dict, hash=False)
    repro: Path | None = None
    """The folder of the finding that was accepted."""
    partial: bool = False
    """It has neither `needs` nor a stored case to take them from, so it asks only for what it gives."""
    depends_on: str = ""
    """What the bug needs besides its versions, such as a CPU feature. Without that it may not show."""

    def covers(self, finding: Finding) -> bool:
        """An unfinished finding may be any bug, and is never known."""
        mine, theirs = self.signature, finding.signature
        if self.partial and mine.system == theirs.system:
            theirs = replace(
                theirs,
                needs=(),
                blame=theirs.blame if mine.blame or not mine.error else (),
                ops=theirs.ops if mine.ops else (),
                forks=theirs.forks if mine.blame and mine.ops else 0,
            )
        return finding.reduced and mine.same_bug(theirs)


class _Malformed(Exception):
    def __init__(self, place: _Place, cause: str) -> None:
        super().__init__(cause)
        self.place = place


def load_known(path: Path | None) -> tuple[Known, ...]:
    """The entries of that file or, for None, of the default one if it exists."""
    if path is None and not DEFAULT_FILE.exists():
        return ()
    path = path or DEFAULT_FILE
    return parse_known(read_text(path), path)


def entry_for(finding: Finding, known: Iterable[Known]) -> Known | None:
    return next((entry for entry in known if entry.covers(finding)), None)


def read_text(path: Path) -> str:
    """With its byte-order mark and its line ends, so that it can be written back as it was."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the known findings in {path}: {error.strerror}") from error
    try:
        return content.decode()  # TOML is UTF-8 by its specification.
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8; save the file as UTF-8") from error


def parse_known(text: str, path: Path) -> tuple[Known, ...]:
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    try:
        return tuple(_entries(tomllib.loads(text), path.absolute().parent))
    except tomllib.TOMLDecodeError as error:
        cause, _, where = str(error).rpartition(" (at ")
        line = int(number[0]) if (number := re.search(r"\d+", where)) else text.rstrip("\n").count("\n") + 1
        raise UsageError(f"{path}, line {line}: not valid TOML: {cause}") from error
    except RecursionError as error:
        raise UsageError(f"{path} is nested too deeply to be a file of known findings") from error
    except _Malformed as error:
        lines, entry = _lines(text), error.place[0]
        line = lines.get(error.place) or lines.get((entry, "")) or lines.get((None, "finding"), 1)
        raise UsageError(f"{path}, line {line}: {error}") from error


def _entries(document: dict[str, Any], folder: Path) -> Iterator[Known]:
    if not document:
        return
    version = document.get("format")
    if type(version) is not int or version < 1:
        raise _Malformed((None, "format"), f"the file must start with `format = {FORMAT}`")
    if version > FORMAT:
        raise _Malformed((None, "format"), f"format {version} needs a newer graphrift")
    _refuse_unknown_keys(None, document, ("format", "finding"))
    tables = document.get("finding", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise _Malformed((None, "finding"), "each entry must start with `[[finding]]`")
    ids = set()
    for index, table in enumerate(tables):
        _check(index, table)
        if table["id"] in ids:
            raise _Malformed((index, "id"), f"an earlier entry has the id {table['id']!r} too; remove one")
        ids.add(table["id"])
        repro = folder / table["repro"] if table.get("repro") else None
        needs = table["needs"] if "needs" in table else _stored_needs(repro)
        signature = Signature(
            system=table["system"],
            stage=table.get("stage", ""),
            symptom=table["symptom"],
            error=table.get("error", ""),
            blame=tuple(sorted(table.get("blame", ()))),
            ops=tuple(sorted({stored_name(op, table["route"]) for op in table.get("ops", ())})),
            forks=table.get("forks", 0),
            needs=tuple(sorted(set(needs or ()))),
            aliases=tuple(table.get("aliases", ())),
        )
        yield Known(
            table["id"],
            signature,
            table["route"],
            table["reason"],
            table.get("upstream", ""),
            table.get("versions", {}),
            repro,
            depends_on=table.get("depends_on", ""),
            partial=needs is None or not (signature.error or signature.ops),
        )


def _stored_needs(repro: Path | None) -> tuple[str, ...] | None:
    # An entry matches without its folder, and replaying it is what reports the damage.
    with suppress(UsageError):
        return read_finding(repro).needed if repro else None
    return None


def _check(index: int, table: dict[str, Any]) -> None:
    _refuse_unknown_keys(index, table, tuple(_TYPES))
    for key, value in table.items():
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if not isinstance(value, _TYPES[key]) or not all(isinstance(item, str) for item in items):
            raise _Malformed((index, key), f"`{key}` must be {_EXAMPLES[_TYPES[key]]}")
    for key in _REQUIRED:
        if not table.get(key, "").strip():
            raise _Malformed((index, key), f"this entry needs a `{key}`")
    if table["symptom"] not in SYMPTOMS:
        raise _Malformed((index, "symptom"), f"`symptom` must be one of {', '.join(SYMPTOMS)}")
    if not any(table.get(key) for key in ("error", "blame", "ops")):
        raise _Malformed(
            (index, ""), "this entry needs `error`, `blame` or `ops`, or it would hide other bugs"
        )


def _refuse_unknown_keys(index: int | None, table: dict[str, Any], allowed: tuple[str, ...]) -> None:
    for key in table:
        if key not in allowed:
            near = get_close_matches(key.lower(), allowed, 1)
            hint = f"did you mean `{near[0]}`?" if near else f"the keys here are {', '.join(allowed)}"
            raise _Malformed((index, key), f"unknown key {key!r}; {hint}")


def _lines(text: str) -> dict[_Place, int]:
    """Where each key is. tomllib does not say, but a statement of a valid file parses by itself."""
    lines: dict[_Place, int] = {}
    entry, entries, nested = None, 0, False
    pending, start = "", 1
    for number, line in enumerate(text.split("\n"), start=1):
        pending += f"{line}\n"
        try:
            statement = tomllib.loads(pending)
        except tomllib.TOMLDecodeError:
            continue
        for key, value in statement.items():
            if not pending.lstrip().startswith("["):
                if not nested:
                    lines.setdefault((entry, key), start)
            elif key == "finding" and isinstance(value, list):
                entry, entries, nested = entries, entries + 1, False
                lines[entry, ""] = start
            else:
                nested = True
                inner = next(iter(value), "") if key == "finding" else ""
                lines.setdefault((entry, inner) if inner else (None, key), start)
        pending, start = "", number + 1
    return lines
