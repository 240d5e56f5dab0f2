"""What a worker tells about a script that it runs without compilation. Only workers call this."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from graphrift.cases.script import statements
from graphrift.cases.script.harness import Watcher

_NOT_THE_USERS = ("site-packages", "dist-packages", "__pycache__")


def observed(watcher: Watcher) -> dict[str, Any]:
    """The recorded values, and under `/facts` how the run went."""
    opened: dict[str, bool] = {}

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            opened.setdefault(os.path.abspath(arguments[0]), not arguments[2] & (os.O_WRONLY | os.O_RDWR))

    sys.addaudithook(note)
    before = set(sys.modules)
    watcher.run()
    modules = (
        vars(module).get("__file__") for name, module in list(sys.modules.items()) if name not in before
    )
    read = [path for path in (*modules, *opened) if isinstance(path, str) and opened.get(path, True)]
    ending = watcher.ending
    facts = {
        "calls": watcher.calls,
        "raising": list(watcher.errors),
        "line": watcher.line,
        "ending": "" if ending is None else f"{type(ending).__name__}: {ending}",
        "missing": ending.name if isinstance(ending, ModuleNotFoundError) else None,
        "neighbours": _neighbours(watcher.script, read),
        "random_from": getattr(watcher, "random_from", 0),
        "returned": list(getattr(watcher, "returned", ())),
    }
    return {**watcher.values, "/facts": json.dumps(facts)}


def _neighbours(script: Any, paths: list[str]) -> dict[str, str]:
    """The user's files among those that it read, by their paths from its folder or the current one."""
    found = {}
    for path in map(Path, dict.fromkeys(paths)):
        roots = [root for root in (script.folder, script.cwd) if path.is_relative_to(root)]
        ours = path.is_relative_to(Path(__file__).parents[2]) or path.is_relative_to(sys.base_prefix + "/lib")
        if roots and not ours and path.is_file() and str(path) != script.file:
            parts = path.relative_to(roots[0]).parts
            if not any(part.startswith(".") or part in _NOT_THE_USERS for part in parts):
                found["/".join(parts)] = str(path)
    return found


def run_softly(watcher: Watcher) -> list[int]:
    """Runs past the script's own checks, and returns the lines that failed."""
    lines: list[int] = []
    note = {statements.NOTE_FAILURE: lambda error: lines.append(watcher.line_of(error))}
    watcher.run(statements.softened(watcher.script.text), **note)
    return [*lines, watcher.line] if watcher.line else lines


def sampled(watcher: Any) -> dict[str, Any]:
    """For a watcher that adds noise."""
    lines = run_softly(watcher)
    return {
        **watcher.values,
        "/failed": sorted(set(lines)),
        "/jumps": watcher.shaker.jumps,
        "/calls": watcher.calls,
    }
