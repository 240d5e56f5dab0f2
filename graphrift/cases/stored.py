"""Opening a stored case of any kind. It may have been downloaded, and parts of it become source text."""

import importlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from graphrift.cases.case import Case
from graphrift.errors import UsageError
from graphrift.ir.types import require

# Quoted or not, such a word cannot end a string, start a call or reach an attribute.
WORD = r"(?:[A-Za-z0-9-][\w-]*)?"
ANY = r"(?s).*"


@dataclass(frozen=True)
class Kind:
    """Objects are named, and imported on demand, since some need a framework."""

    case: str
    """The class, which has `load(files)`."""
    text: Mapping[str, str] = field(default_factory=dict)
    """Every string in a case's JSON must be a `WORD`, except at these places, which have a pattern each. A
    place is a pattern too, over the keys that lead there. `ANY` is for what the kind escapes itself."""
    confine: str = ""
    """A function that raises `Invalid` if the loaded case could do more than compute."""
    is_code: bool = False
    """Running it runs whatever its author wrote."""


KINDS = {
    "graph": Kind("graphrift.cases.generated:GraphCase", {r".*/attrs/equation": r"[A-Za-z,.> -]*"}),
    "fx-edit": Kind(
        "graphrift.cases.fx_edit:FxEditCase", {r"/tensors|(/edits)?/calls/path": rf"{WORD}(\.{WORD})*"}
    ),
    "onnx": Kind("graphrift.cases.onnx_model:OnnxCase", confine="graphrift.cases.onnx_model.confine:confine"),
    "native": Kind(
        "graphrift.cases.eager.case:EagerCase",
        {r"(/bodies/\w+)*/nodes(/.*)?|/regions/\w+": ANY},
        confine="graphrift.cases.eager.confine:confine",
    ),
    "script": Kind("graphrift.cases.script.case:ScriptCase", {r".*": ANY}, is_code=True),
}


def load_case(kind: str, files: Mapping[str, bytes], *, code: bool = False) -> Case:
    """With `code`, the user has allowed a script to run, or the caller will not run it."""
    if kind not in KINDS:
        raise UsageError(f"this version of graphrift cannot open a case of kind {kind!r}: upgrade it")
    record = KINDS[kind]
    if record.is_code and not code:
        raise UsageError(
            "it is a Python script: read case.script.py, then allow it with replay --run-scripts"
        )
    for name, content in files.items():
        if name.startswith("case") and name.endswith(".json"):
            _require_words(name, json.loads(content), record.text)
    case: Case = _named(record.case).load(files)
    if record.confine:
        _named(record.confine)(case)
    case.program()  # What cannot be spelled is refused here, and not in the middle of a replay.
    return case


def _named(path: str) -> Any:
    module, name = path.split(":")
    return getattr(importlib.import_module(module), name)


def _require_words(file: str, form: Any, exceptions: Mapping[str, str]) -> None:
    for place, text in _strings(form, ""):
        patterns = (pattern for where, pattern in exceptions.items() if re.fullmatch(where, place, re.DOTALL))
        plain = re.fullmatch(next(patterns, WORD), text, re.ASCII)
        require(plain, f"{file} has {text[:80]!a} at {place or '/'}, where only a plain name may stand")


def _strings(form: Any, place: str) -> Iterator[tuple[str, str]]:
    """A key is at the place of its object, and an item at that of its list."""
    if isinstance(form, str):
        yield place, form
    elif isinstance(form, dict):
        for key, value in form.items():
            yield place, key
            yield from _strings(value, f"{place}/{key}")
    elif isinstance(form, list):
        for item in form:
            yield from _strings(item, place)
