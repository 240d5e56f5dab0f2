"""A conformance run in thousands of small pieces, as pytest asks for them, with one report at the end."""

from collections.abc import Sequence

from graphrift.campaign.batch import Batch
from graphrift.campaign.coordinator import Campaign, Silent
from graphrift.campaign.job import Job
from graphrift.conformance.plan import Item
from graphrift.conformance.schedule import ALLOWANCE, ConformanceCases, new_column, result_of
from graphrift.errors import HarnessError
from graphrift.reports.conformance_matrix import Matrix, Result
from graphrift.reports.conformance_page import publish_matrix
from graphrift.reports.publish import save_run
from graphrift.reports.summary import Tally
from graphrift.routes.route import Route
from graphrift.runner.workers import Workers


class Piecemeal:
    def __init__(self, campaign: Campaign, workers: Workers, tier: str) -> None:
        self.ledger = campaign.open(Silent())
        self._campaign = campaign
        self._job = Job(workers)
        self._tier = tier
        self._matrix: Matrix = {}

    def run(self, route: Route, items: Sequence[Item]) -> dict[str, Result]:
        extensions = self._campaign.extensions
        tally = self.ledger.run.routes.setdefault(route.name, Tally(versions=route.versions()))
        results: dict[str, Result] = {}
        while (waiting := items[len(results) :]) and not tally.broken:
            batch = Batch(route.name, ConformanceCases(), waiting, extensions, allowance=ALLOWANCE)
            outcome = self._job.run(self.ledger.briefed(batch))
            self.ledger.record(batch, outcome)
            self.ledger.run.seconds = round(self.ledger.run.seconds + outcome.seconds, 3)
            results |= {item.id: result_of(case, self.ledger) for item, case in zip(waiting, outcome.cases)}
        if tally.broken:
            raise HarnessError(f"{route.name} could not be tested: {tally.broken}")
        column = self._matrix.setdefault(route.name, new_column(route, self._tier, extensions))
        column.cells |= results
        column.finished = True
        return results

    def close(self) -> None:
        """Other processes may be adding their cells to the same folder."""
        if self._matrix:
            save_run(self.ledger.store, self.ledger.run)
            publish_matrix(self.ledger.store, self._matrix, self._campaign.known, add=True)
