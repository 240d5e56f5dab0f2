"""A stored finding as a trial. Its case and its options become source text, so both are checked first."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphrift.cases.case import Case
from graphrift.emit.rewrites import PYTHON, rewritten
from graphrift.errors import UsageError
from graphrift.ir.types import Invalid
from graphrift.oracles.verdict import Trial
from graphrift.routes.promises import strictly
from graphrift.routes.route import OFF, Route
from graphrift.triage.store import read_case, read_finding


def read_trial(route: Route, folder: Path, *, code: bool = False) -> Trial:
    """Raises `UsageError` with the reason why it cannot be run. Options that the route lacks are left out."""
    try:
        case = read_case(folder, code=code)
    except UsageError:
        raise
    except Exception as error:  # Each kind of case is damaged in its own ways.
        raise UsageError(f"its case cannot be opened: {type(error).__name__}: {error}") from error
    if case.dialect != route.dialect:
        raise UsageError(f"the case is {case.dialect}, but {route.name} takes {route.dialect}")
    finding = read_finding(folder)
    stored = finding.options
    options = {name: value for name, value in stored.items() if name in (OFF, *route.options)}
    for name, value in options.items():
        if name == PYTHON:
            _check_rewrites(case, value)
        elif not (_are_names(value) if name == OFF else _is_offered(value, route.options[name])):
            raise UsageError(f"{route.name} does not offer {str(value)[:80]!a} for its option {name}")
    return Trial(strictly(route) if finding.strict_values else route, case, options)


def _check_rewrites(case: Case, items: Any) -> None:
    try:
        rewritten(case.program(), case.feeds, items)
    except Invalid as error:
        raise UsageError(f"its option {PYTHON} does not fit: {error}") from error


def _is_offered(value: Any, offered: Sequence[Any]) -> bool:
    """A list may have any of the items that the offered lists have, since reduction shortens it."""
    lists = [choice for choice in offered if isinstance(choice, list | tuple)]
    if lists and isinstance(value, list):
        return all(any(item in choice for choice in lists) for item in value)
    return any(type(value) is type(choice) and value == choice for choice in offered)


def _are_names(value: Any) -> bool:
    """Some compilers get the passes to leave out among their command-line flags."""
    return isinstance(value, list) and all(
        isinstance(name, str) and re.fullmatch(r"\S+", name) for name in value
    )
