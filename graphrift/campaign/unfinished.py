"""Going on with a failure whose reduction ran out of time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from graphrift.campaign.batch import Batch, Made
from graphrift.campaign.job import Job
from graphrift.campaign.ledger import Ledger
from graphrift.cases.stored import load_case
from graphrift.errors import UsageError
from graphrift.extensions.loading import Extensions, all_routes
from graphrift.oracles.verdict import Trial
from graphrift.reports.summary import Run
from graphrift.routes.route import Route
from graphrift.runner.workers import Workers
from graphrift.triage.finding import Finding
from graphrift.triage.known import Known
from graphrift.triage.store import Store, read_files
from graphrift.triage.trials import read_trial

ALLOWANCE = 120.0
"""Seconds for a reduction that the usual allowance was too short for."""


@dataclass(frozen=True)
class StoredCase:
    """The files travel with it, since a job may have no way to the run's folder."""

    finding: Finding
    files: Mapping[str, bytes]

    def make(self, item: int, route: Route, workers: Workers) -> Made:
        case = load_case(self.finding.case_kind, self.files)
        return Made(Trial(route, case, self.finding.options), self.finding.origin)


def resumption(store: Store, finding: Finding, extensions: Extensions) -> Batch | None:
    """None where it cannot be run."""
    route = all_routes(extensions).get(finding.repro_route or finding.route)
    if route is None or route.missing():
        return None
    try:
        options = read_trial(route, store.folder(finding)).options
    except UsageError:  # It stays unfinished, and `replay` gives the reason.
        return None
    source = StoredCase(replace(finding, options=dict(options)), read_files(store.folder(finding)))
    return Batch(route.name, source, [0], extensions, allowance=ALLOWANCE, resumes=finding)


def finish(
    workers: Workers,
    store: Store,
    finding: Finding,
    extensions: Extensions,
    known: Sequence[Known],
    announce: Callable[[Finding], None],
) -> None:
    """Outside any run, so the books that are kept meanwhile are not saved."""
    ledger = Ledger(Run("", "replay", 0, ""), store, known, announce)
    if batch := resumption(store, finding, extensions):
        ledger.record(batch, Job(workers).run(ledger.briefed(batch)))
