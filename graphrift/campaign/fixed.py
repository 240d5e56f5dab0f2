"""The schedule of a run whose cases are listed beforehand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphrift.campaign.batch import Batch, BatchResult, CaseResult, Made, Source
from graphrift.cases.case import Case
from graphrift.oracles.verdict import Trial
from graphrift.routes.route import Options, Route
from graphrift.runner.workers import Workers

BATCH_SECONDS = 1.0


def batch_size(route: Route) -> int:
    return max(1, min(500, round(BATCH_SECONDS / route.cost)))


@dataclass(frozen=True)
class GivenCases:
    """Cases that exist already. The items are their indices."""

    cases: Sequence[Case]
    options: Options = field(default_factory=dict)

    def make(self, item: int, route: Route, workers: Workers) -> Made:
        return Made(Trial(route, self.cases[item], self.options), {"index": item})


class FixedSchedule:
    """Each route's items in order. A job stays with a framework for as long as that has work."""

    def __init__(
        self, source: Source, items: Mapping[Route, Sequence[Any]], allowance: float = Batch.allowance
    ) -> None:
        self._source = source
        self._allowance = allowance
        self._routes = {route.name: route for route in items}
        self._waiting = {route.name: list(route_items) for route, route_items in items.items()}
        self._last: dict[int, str] = {}
        self.results: list[tuple[str, Any, CaseResult]] = []
        """The route, the item and what came of it."""

    def add(self, route: str, items: Sequence[Any]) -> None:
        self._waiting[route] += items

    def next(self, slot: int) -> Batch | None:
        def preference(route: Route) -> tuple[bool, bool, float]:
            return route.process != self._last.get(slot), route.process in self._last.values(), route.cost

        routes = [self._routes[name] for name, items in self._waiting.items() if items]
        if not routes:
            return None
        route = min(routes, key=preference)
        self._last[slot] = route.process
        waiting, size = self._waiting[route.name], batch_size(route)
        self._waiting[route.name] = waiting[size:]
        return Batch(route.name, self._source, waiting[:size], allowance=self._allowance)

    def record(self, batch: Batch, result: BatchResult, news: int) -> None:
        self.results += [(batch.route, item, case) for item, case in zip(batch.items, result.cases)]
        unrun = [*batch.items[len(result.cases) :], *self._waiting[batch.route]]
        self._waiting[batch.route] = [] if result.broken else unrun
