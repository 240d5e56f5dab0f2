"""Reads FX text from a file, in the encodings that editors and shells save it in."""

import os
from collections.abc import Callable
from typing import TypeVar

from graphrift.fxtext.errors import MAX_SIZE, FxTextError
from graphrift.fxtext.graph import FxGraph
from graphrift.fxtext.parser import parse_fx_graphs, parse_fx_text
from graphrift.text import as_text

_Parsed = TypeVar("_Parsed")


def read_fx_file(path: str | os.PathLike[str]) -> FxGraph:
    """`parse_fx_text` for a file. Errors name the file."""
    return _read(path, parse_fx_text)


def read_fx_graphs(path: str | os.PathLike[str]) -> tuple[FxGraph, ...]:
    """`parse_fx_graphs` for a file. Errors name the file."""
    return _read(path, parse_fx_graphs)


def _read(path: str | os.PathLike[str], parse: Callable[[str], _Parsed]) -> _Parsed:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_SIZE + 1)
        return parse(_text(data))
    except OSError as error:
        raise FxTextError(f"cannot be read: {error.strerror}", file=os.fspath(path)) from None
    except FxTextError as error:
        raise FxTextError(error.cause, error.line, os.fspath(path)) from None


def _text(data: bytes) -> str:
    if len(data) > MAX_SIZE:
        raise FxTextError(f"the file is larger than the limit of {MAX_SIZE // 2**20} MiB")
    text = as_text(data)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise FxTextError("binary data (a NUL character) or truncated UTF-16, not a printed FX graph", line)
    return text
