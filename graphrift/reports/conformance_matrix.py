"""`conformance.json`: the state of each cell on each route, and what changed since another run."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from graphrift.errors import UsageError
from graphrift.reports.summary import with_versions
from graphrift.triage.records import typed
from graphrift.triage.store import Store

FORMAT = 1
FILE = "conformance.json"
NODE_TEST = "node-test"
"""In the id of one of ONNX's node tests, this stands where a cell has its dtype."""

FAILING = ("wrong", "crashed")
UNSETTLED = ("disputed", "inconclusive", "harness_error")
STATES = ("passed", *FAILING, "unsupported", "not_applicable", *UNSETTLED)


class Result(NamedTuple):
    state: str
    detail: str = ""
    """The symptom of a failure, or the reason why nothing was compared."""
    finding: str = ""
    """The folder of the finding or dispute, relative to the run's."""


@dataclass
class Column:
    """One route's results."""

    versions: dict[str, str]
    tier: str
    suite: str
    """A digest of the code that made the cases."""
    code: str = ""
    """A digest of the user's pass or plugin, which has no version."""
    finished: bool = False
    cells: dict[str, Result] = field(default_factory=dict)
    """By `operator/dtype/feature`. A cell that was not run is absent."""

    def is_like(self, other: "Column") -> bool:
        """Whether both ran the same cases through the same software."""
        return (self.versions, self.suite, self.code) == (other.versions, other.suite, other.code)


Matrix: TypeAlias = dict[str, Column]


class Change(NamedTuple):
    route: str
    cell: str
    before: str
    after: Result


class Comparison(NamedTuple):
    worse: list[Change]
    better: list[Change]
    other: list[Change]
    compared: int
    """Cells that both runs have."""
    notes: list[str]


def tally(results: Iterable[Result]) -> dict[str, int]:
    counts = Counter(result.state for result in results)
    return {state: counts[state] for state in STATES}


def joined(earlier: Matrix, later: Matrix) -> Matrix:
    """Each route has a column for each set of versions. The last keeps the route's plain name.

    Like columns pool their cells. Otherwise, and in a cell that both have, `later` wins.
    """
    columns: Matrix = {}
    last: dict[str, str] = {}
    for name, column in (*earlier.items(), *later.items()):
        route = name.removesuffix(with_versions("", column.versions))
        old = columns.get(label := with_versions(route, column.versions))
        columns[label] = replace(
            column, cells=(old.cells if old and old.is_like(column) else {}) | column.cells
        )
        if route == name:
            last[route] = label
    plain = {label: route for route, label in last.items()}
    return {plain.get(label, label): column for label, column in columns.items()}


def compare(earlier: Matrix, later: Matrix) -> Comparison:
    """Worse is a cell that stops passing or starts to fail, even if `earlier` lacks it."""
    worse, better, other, notes, compared = [], [], [], [], 0
    for route, column in later.items():
        old = earlier.get(route)
        if old is None:
            notes.append(f"the earlier run lacks {route}")
        elif old.suite != column.suite:
            notes.append(f"graphrift's cases for {route} have changed since, which may explain differences")
        for cell, result in column.cells.items():
            before = old.cells[cell].state if old and cell in old.cells else "absent"
            compared += before != "absent"
            change, after = Change(route, cell, before, result), result.state
            if before == after or (before == "absent" and after not in FAILING):
                continue
            if "not_applicable" in (before, after) and after not in FAILING:
                other.append(change)
            elif before == "passed" or (after in FAILING and before not in FAILING):
                worse.append(change)
            elif after == "passed" or (before in FAILING and after == "unsupported"):
                better.append(change)
            else:
                other.append(change)
    return Comparison(worse, better, other, compared, notes)


def save(store: Store, matrix: Matrix, comparison: Comparison | None = None) -> None:
    """The lock must be held. One cell a line, so that a stored baseline makes short diffs."""

    def column_text(name: str, column: Column) -> str:
        head = {key: value for key, value in vars(column).items() if key != "cells"}
        head["summary"] = tally(column.cells.values())
        cells = ",\n".join(
            f"{json.dumps(cell)}: {json.dumps(_result_json(result))}"
            for cell, result in sorted(column.cells.items())
        )
        return f'{json.dumps(name)}: {json.dumps(head)[:-1]}, "cells": {{\n{cells}\n}}}}'

    routes = ",\n".join(column_text(name, column) for name, column in sorted(matrix.items()))
    changes = f',\n"comparison": {json.dumps(_comparison_json(comparison), indent=1)}' if comparison else ""
    store.write(FILE, f'{{"format": {FORMAT}, "routes": {{\n{routes}\n}}{changes}}}\n'.encode())


def _result_json(result: Result) -> dict[str, str]:
    return {key: value for key, value in result._asdict().items() if value}


def _comparison_json(comparison: Comparison) -> dict[str, Any]:
    return {
        kind: [
            {"route": route, "cell": cell, "before": before, "after": after.state}
            for route, cell, before, after in getattr(comparison, kind)
        ]
        for kind in ("worse", "better", "other")
    } | {"compared": comparison.compared, "notes": comparison.notes}


def read_if_present(folder: Path) -> Matrix:
    return read(folder) if (folder / FILE).exists() else {}


def read(path: Path) -> Matrix:
    """From the file, or from a run's folder."""
    path = path / FILE if path.is_dir() else path
    try:
        form = json.loads(path.read_bytes())
        if form["format"] > FORMAT:
            raise UsageError(f"{path} has format {form['format']}, which needs a newer graphrift")
        return {name: _column(column) for name, column in form["routes"].items()}
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"{path} is not the {FILE} of a conformance run: {problem}") from error


def _column(form: Mapping[str, Any]) -> Column:
    cells = {}
    for cell, entry in form["cells"].items():
        result = Result(entry["state"], str(entry.get("detail", "")), str(entry.get("finding", "")))
        if result.state not in STATES:
            raise ValueError(f"{cell} has the unknown state {result.state!r}")
        if cell.count("/") != 2:
            raise ValueError(f"{cell!r} is not of the form operator/dtype/feature")
        cells[cell] = result
    head = (
        typed(form["versions"], dict[str, str]),
        str(form["tier"]),
        str(form["suite"]),
        str(form.get("code", "")),
    )
    return Column(*head, bool(form["finished"]), cells)
