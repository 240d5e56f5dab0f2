"""Running the cells as a campaign, and turning each verdict into the state of its cell."""

import hashlib
import shlex
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from graphrift.campaign.batch import Batch, BatchResult, CaseResult, Made
from graphrift.campaign.capabilities import definitions_digest, record_route_refusals
from graphrift.campaign.fixed import FixedSchedule
from graphrift.campaign.ledger import Ledger
from graphrift.conformance import cells
from graphrift.conformance.cells import Cell, build, cells_of
from graphrift.conformance.plan import Item
from graphrift.extensions.loading import Extensions
from graphrift.generators.aiming import scope_of
from graphrift.ops import REGISTRY
from graphrift.oracles.verdict import Trial
from graphrift.reports.conformance_matrix import Column, Matrix, Result, read_if_present, save
from graphrift.reports.conformance_page import findings_by_place
from graphrift.routes.route import Route
from graphrift.runner.workers import Workers

ALLOWANCE = 5.0
"""Seconds for one reduction. A case of one operator has little to lose."""
SAVE_EVERY = 10.0


@dataclass(frozen=True)
class ConformanceCases:
    arguments: str = ""
    """What the command line needs besides, to know the route."""

    def make(self, item: Item, route: Route, workers: Workers) -> Made:
        case = build(item, route.dialect) if isinstance(item, Cell) else item.case()
        scope = None if route.profile.beyond else scope_of(route)
        if case and scope and scope.outside(case):
            case = None
        command = (
            f"graphrift conformance {self.arguments}--route {route.name} --operator {item.operator} "
            f"--cell {shlex.quote(item.id)}"
        )
        trial = None if case is None else Trial(route, case)
        return Made(trial, {"cell": item.id, "command": command}, trace=route.external)


def result_of(case: CaseResult, ledger: Ledger) -> Result:
    """The ledger must have recorded the case."""
    if case.outcome is None:
        return Result("not_applicable")
    if case.signature is None:
        return Result(case.outcome, case.reason)
    state = "crashed" if case.symptom in ("crash", "hang") else "wrong"
    finding = next((one for one in ledger.hit.values() if one.signature.same_bug(case.signature)), None)
    place = ledger.store.folder(finding).relative_to(ledger.store.root).as_posix() if finding else ""
    return Result("disputed" if case.outcome == "disputed" else state, case.symptom, place)


@cache
def suite_digest() -> str:
    """Two runs with the same digest put the same case in each cell."""
    return hashlib.sha256(definitions_digest().encode() + Path(cells.__file__).read_bytes()).hexdigest()[:12]


def new_column(route: Route, tier: str, extensions: Extensions) -> Column:
    code = hashlib.sha256(repr(extensions).encode()).hexdigest()[:12] if route.external else ""
    return Column(route.versions(), tier, suite_digest(), code)


class ConformanceSchedule(FixedSchedule):
    """Fills in `matrix`, starting from what an unfinished run of the same software left in the folder."""

    def __init__(
        self,
        ledger: Ledger,
        items: Mapping[Route, Sequence[Item]],
        tier: str,
        extensions: Extensions,
        arguments: str = "",
    ) -> None:
        self._ledger = ledger
        self._planned = items
        self._saved = time.monotonic()
        self.matrix: Matrix = {route.name: new_column(route, tier, extensions) for route in items}
        earlier = read_if_present(ledger.store.root)
        if not all(earlier[name].finished for name in self.matrix.keys() & earlier.keys()):
            for route, planned in items.items():
                self._resume(self.matrix[route.name], earlier.get(route.name), planned)
        self.resumed = sum(len(column.cells) for column in self.matrix.values())
        waiting = {route: self._unrun(route) for route in items}
        super().__init__(ConformanceCases(arguments), waiting, ALLOWANCE)
        self.save()

    def _resume(self, column: Column, earlier: Column | None, planned: Sequence[Item]) -> None:
        if earlier is None or not earlier.is_like(column):
            return
        places = {"", *findings_by_place(self._ledger.store)}
        for item in planned:
            result = earlier.cells.get(item.id)
            if result and result.state != "harness_error" and result.finding in places:
                column.cells[item.id] = result

    def _unrun(self, route: Route) -> list[Item]:
        return [item for item in self._planned[route] if item.id not in self.matrix[route.name].cells]

    def record(self, batch: Batch, result: BatchResult, news: int) -> None:
        super().record(batch, result, news)
        for item, case in zip(batch.items, result.cases):
            self.matrix[batch.route].cells[item.id] = result_of(case, self._ledger)
        if time.monotonic() - self._saved > SAVE_EVERY:
            self.save()

    def save(self, *, final: bool = False) -> None:
        """Only the last save calls a column finished, so that a run killed at any moment is resumed."""
        for route in self._planned:
            self.matrix[route.name].finished = final and not self._unrun(route)
        with self._ledger.store.locked():
            save(self._ledger.store, read_if_present(self._ledger.store.root) | self.matrix)
        self._saved = time.monotonic()


def share_refusals(route: Route, column: Column) -> None:
    """Tell the fuzzer of each operator and dtype whose cells all ran, and were all refused."""
    states: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for operator in REGISTRY:
        for cell in cells_of(operator, route.dialect):
            result = column.cells.get(cell.id)
            states[operator, cell.dtype].add(result.state if result else "not run")
    refused = {pair for pair, seen in states.items() if seen - {"not_applicable"} == {"unsupported"}}
    ran = {pair for pair, seen in states.items() if seen & {"passed", "wrong", "crashed"}}
    if refused or ran:
        record_route_refusals(route, ran, frozenset(refused))
