"""`conformance.html`, and the summary as Markdown."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from graphrift.ops import REGISTRY
from graphrift.reports import markdown
from graphrift.reports.conformance_matrix import (
    FAILING,
    NODE_TEST,
    STATES,
    Comparison,
    Matrix,
    Result,
    joined,
    read_if_present,
    save,
    tally,
)
from graphrift.reports.pages import render
from graphrift.reports.publish import publish
from graphrift.triage.finding import Finding
from graphrift.triage.known import Known
from graphrift.triage.store import Store, place_of

PAGE = "conformance.html"
LISTED = 8
"""Cells of one state that a square's tooltip names."""


class Square(NamedTuple):
    """The cells that one row has on one route."""

    counts: Mapping[str, int]
    """Without the states that do not occur."""
    tooltip: str
    finding: Finding | None
    """Of its first failing cell, or else of its first disputed one."""


class Grid(NamedTuple):
    anchor: str
    title: str
    routes: Sequence[str]
    rows: Mapping[tuple[str, str], Mapping[str, Square]]
    """By heading and name, then by route."""


def publish_matrix(
    store: Store,
    matrix: Matrix,
    known: Sequence[Known],
    comparison: Comparison | None = None,
    *,
    add: bool = False,
) -> None:
    """Each route's column replaces the one that the folder has or, with `add`, joins its cells."""
    with store.locked():
        stored = read_if_present(store.root)
        whole = joined(stored, matrix) if add else stored | matrix
        save(store, whole, comparison)
        store.write(PAGE, page(store, whole, comparison))
    publish(store, known)


def findings_by_place(store: Store) -> dict[str, Finding]:
    """A cell may name a finding that has joined another since."""
    findings = store.findings()
    return {place_of(replace(one, id=name)): one for one in findings for name in (*one.former_ids, one.id)}


def page(store: Store, matrix: Matrix, comparison: Comparison | None) -> bytes:
    findings = findings_by_place(store)
    hit: defaultdict[str, defaultdict[str, list[tuple[str, Result]]]] = defaultdict(lambda: defaultdict(list))
    errors = []
    for route, column in matrix.items():
        for cell, result in sorted(column.cells.items()):
            if result.finding in findings:
                hit[result.finding][route].append((cell, result))
            elif result.state in (*FAILING, "disputed", "harness_error"):
                errors.append((route, cell, result))

    def grid(anchor: str, title: str, row: Callable[..., tuple[str, str]], node_tests: bool = False) -> Grid:
        return Grid(anchor, title, *_squares(matrix, findings, row, node_tests))

    grids = [
        grid("features", "Features", lambda operator, dtype, feature: ("", feature)),
        grid("dtypes", "Dtypes", lambda operator, dtype, feature: ("", dtype)),
        grid("operators", "Operators", lambda operator, dtype, feature: (_family(operator), operator)),
        grid("node-tests", "ONNX's node tests", lambda operator, dtype, name: ("", operator), True),
    ]
    return render(
        "conformance.html.jinja",
        matrix=dict(sorted(matrix.items())),
        states=STATES,
        totals={route: tally(column.cells.values()) for route, column in matrix.items()},
        grids=[grid for grid in grids if grid.rows],
        comparison=comparison,
        findings=findings,
        hit=dict(sorted(hit.items(), key=lambda pair: (findings[pair[0]].disputed, pair[0]))),
        errors=errors,
    )


def _family(operator: str) -> str:
    return REGISTRY[operator].family if operator in REGISTRY else "other"


def _squares(
    matrix: Matrix, findings: Mapping[str, Finding], row: Callable[..., tuple[str, str]], node_tests: bool
) -> tuple[list[str], dict[tuple[str, str], dict[str, Square]]]:
    groups: defaultdict[tuple[tuple[str, str], str], dict[str, Result]] = defaultdict(dict)
    for route, column in matrix.items():
        for cell, result in column.cells.items():
            parts = cell.split("/")
            if (parts[1] == NODE_TEST) == node_tests:
                groups[row(*parts), route][cell] = result
    rows: dict[tuple[str, str], dict[str, Square]] = {}
    for (name, route), cells in sorted(groups.items()):
        rows.setdefault(name, {})[route] = _square(f"{name[1]} on {route}", cells, findings)
    return sorted({route for _, route in groups}), rows


def _square(title: str, cells: Mapping[str, Result], findings: Mapping[str, Finding]) -> Square:
    counts = {state: count for state, count in tally(cells.values()).items() if count}
    lines = [title]
    for state, count in counts.items():
        names = [cell for cell, result in cells.items() if result.state == state]
        shown = [] if state in ("passed", "not_applicable") else names[:LISTED] + ["…"] * (count > LISTED)
        lines.append(f"{count} {state.replace('_', ' ')}{': ' * bool(shown)}{', '.join(shown)}")
    linked = [findings[result.finding] for result in cells.values() if result.finding in findings]
    return Square(counts, "\n".join(lines), min(linked, key=lambda finding: finding.disputed, default=None))


def summary_table(matrix: Matrix) -> str:
    rows = [
        [
            markdown.code(route),
            column.tier + " (unfinished)" * (not column.finished),
            *(f"{count:,}" for count in tally(column.cells.values()).values()),
            markdown.prose(", ".join(f"{name} {version}" for name, version in column.versions.items())),
        ]
        for route, column in sorted(matrix.items())
    ]
    headings = [state.replace("_", " ").capitalize() for state in STATES]
    return markdown.table(["Route", "Tier", *headings, "Versions"], rows)
