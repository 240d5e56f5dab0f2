"""A profile, written from the cells that a route took."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import tomlkit

from graphrift.cases.generated import GraphCase
from graphrift.conformance.cells import Cell, build
from graphrift.emit import DIALECTS
from graphrift.generators.scope import dtypes_in
from graphrift.ir.types import ALL
from graphrift.ops import REGISTRY
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.reports.conformance_matrix import NODE_TEST, Column
from graphrift.routes.route import Route
from graphrift.runner.workers import Workers

TRIED = 12
EXPLAINED = 0.8
"""The share of the wrong cells that a precision must put right."""


def profile_text(route: Route, column: Column, precision: str | None) -> str | None:
    """None if the route took no cell."""
    operators: set[str] = set()
    dtypes: set[str] = set()
    dialect = DIALECTS[route.dialect]
    for cell, case in _taken(route, column):
        written = dialect.writer.operators_in(case.program().source)
        operators |= written if dialect.onnx_model else {cell.operator}
        dtypes.update(dtypes_in(case))
    if not operators:
        return None
    document = tomlkit.document()
    document.add(
        tomlkit.comment(f"What {route.name} took, of the {len(column.cells):,} cells that were run.")
    )
    document["operators"] = tomlkit.item(sorted(operators)).multiline(True)
    claims: dict[str, Any] = {
        "dtypes": [dtype for dtype in ALL if dtype in dtypes],
        "precision": precision,
        "unsupported": list(route.profile.unsupported),
        "opsets": list(route.profile.opsets),
    }
    document.update({key: value for key, value in claims.items() if value})
    return tomlkit.dumps(document)


def _cells(column: Column, *states: str) -> list[Cell]:
    cells = (
        Cell(*name.split("/")) for name, result in sorted(column.cells.items()) if result.state in states
    )
    return [cell for cell in cells if cell.dtype != NODE_TEST and cell.operator in REGISTRY]


def _taken(route: Route, column: Column) -> Iterator[tuple[Cell, GraphCase]]:
    """One cell for each operator and dtype that gave results, right or wrong. A crash may be a refusal."""
    groups: defaultdict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in _cells(column, "passed", "wrong"):
        if column.cells[cell.id].detail != "invalid-output":
            groups[cell.operator, cell.dtype].append(cell)
    for cells in groups.values():
        cell = min(cells, key=lambda cell: cell.feature != "plain")
        if case := build(cell, route.dialect):
            yield cell, case


def apparent_precision(workers: Workers, route: Route, column: Column) -> str | None:
    """The precision that explains it, if the route gets most operators wrong in float32."""

    def plain(*states: str) -> Sequence[Cell]:
        return [cell for cell in _cells(column, *states) if cell[1:] == ("float32", "plain")]

    wrong = plain("wrong")
    if route.profile.precision or len(wrong) < max(2, len(plain("passed"))):
        return route.profile.precision
    cases = [case for cell in wrong[:TRIED] if (case := build(cell, route.dialect))]
    for precision in ("float16", "bfloat16"):
        coarse = replace(route, profile=replace(route.profile, precision=precision))
        right = [judge(workers, Trial(coarse, case)).outcome == "passed" for case in cases]
        if sum(right) >= EXPLAINED * len(cases):
            return precision
    return None
