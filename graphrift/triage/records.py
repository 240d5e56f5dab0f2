"""Reading a run's files, which may have been downloaded or damaged: no link or type is trusted."""

import json
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from graphrift.errors import UsageError

FORMAT = 1
DEEPEST = 32

Record = TypeVar("Record")


def read_record(path: Path, what: str, make: Callable[[dict[str, Any]], Record]) -> Record:
    """`make` raises `ValueError`, as `typed` does, for a form that is not `what`."""
    require_plain(path)
    try:
        form = typed(json.loads(path.read_bytes(), parse_constant=_not_a_number), dict[str, Any])
        _require_shallow(form, DEEPEST)
        if (version := typed(form.get("format", FORMAT), int)) > FORMAT:
            raise UsageError(f"{path} has format {version}, which needs a newer graphrift")
        return make(form)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, OverflowError, RecursionError) as error:
        raise UsageError(f"{path} is not {what}: {error}") from error


def typed(form: Any, shape: type[Record]) -> Record:
    """Keys that the shape lacks are a later version's, and are passed over."""
    try:
        return msgspec.convert(form, shape)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error


def moment(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    if time.tzinfo is None:
        raise ValueError(f"the time {text} has no zone")
    return time


def require_plain(path: Path) -> None:
    """The path, if it exists, and all below it are ordinary files and folders."""
    try:
        if path.is_symlink():
            raise UsageError(f"{path} is a link, which graphrift does not follow in a run: remove it")
        if path.is_dir():
            for name in os.listdir(path):
                require_plain(path / name)
        elif path.exists() and not path.is_file():
            raise UsageError(f"{path} is neither a file nor a folder: remove it")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error


def _not_a_number(text: str) -> None:
    raise ValueError(f"{text} is not a number")


def _require_shallow(form: Any, depth: int) -> None:
    """What the parser can just about read, the code that copies or prints it cannot."""
    if isinstance(form, dict | list):
        if not depth:
            raise ValueError("it is nested too deeply")
        for item in form.values() if isinstance(form, dict) else form:
            _require_shallow(item, depth - 1)
