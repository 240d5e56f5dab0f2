"""The campaign code behind pytest: options, and a fixture that turns new findings into a failed test.

Enable it with `pytest_plugins = ["graphrift.pytest_plugin"]` in a root `conftest.py`.
"""

import os
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pytest

from graphrift.campaign.coordinator import Campaign, Schedule, Silent, conduct
from graphrift.campaign.crew import InlineCrew, default_jobs
from graphrift.campaign.fixed import FixedSchedule, GivenCases
from graphrift.campaign.fuzz import FuzzPlan, FuzzSchedule
from graphrift.campaign.ledger import Ledger
from graphrift.campaign.selection import choose_routes
from graphrift.cases.case import Case
from graphrift.cli.options import parse_duration
from graphrift.errors import HarnessError, UsageError
from graphrift.extensions.loading import Extensions, all_routes
from graphrift.ops.choices import SeededChoices
from graphrift.reports.printable import plain
from graphrift.routes.route import Options, Route
from graphrift.runner.workers import Workers
from graphrift.triage.known import Known, load_known
from graphrift.triage.store import Store

DEFAULT_SECONDS = 10.0

Item = TypeVar("Item")


@dataclass(frozen=True)
class Settings:
    seed: int
    seconds: float
    cases: int | None
    routes: Sequence[str]
    """Those to make tests for, installed or not."""
    out: Path
    known: Sequence[Known]
    exit_zero: bool


SETTINGS = pytest.StashKey[Settings]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("graphrift").addoption
    add("--graphrift-seed", type=int, metavar="N", help="Default: a random one.")
    add("--graphrift-time", metavar="TIME", help="Fuzzing time for each route: 90s, 10m, 2h. Default: 10s.")
    add("--graphrift-cases", type=int, metavar="N", help="A fixed number of cases for each route instead.")
    add("--graphrift-route", action="append", default=[], metavar="R", help="Default: every route.")
    add("--graphrift-out", type=Path, metavar="DIR", help="Default: a new folder in reports/.")
    add("--graphrift-known", type=Path, metavar="FILE", help="The known-findings file.")
    add("--graphrift-no-known", action="store_true", help="Treat every finding as new.")
    add("--graphrift-exit-zero", action="store_true", help="Print new findings, but do not fail on them.")


def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    # The controller settles the seed and the folder, so that all of xdist's workers agree on them.
    agreed = getattr(config, "workerinput", {}).get("graphrift") or {
        "seed": secrets.randbelow(10**6) if option.graphrift_seed is None else option.graphrift_seed,
        "out": str(
            option.graphrift_out or config.rootpath / "reports" / f"pytest-{time.strftime('%Y%m%d-%H%M%S')}"
        ),
    }
    try:
        if option.graphrift_route:
            choose_routes(option.graphrift_route, Extensions())
        if option.graphrift_out:
            Store.create(option.graphrift_out)
        unlimited = DEFAULT_SECONDS if option.graphrift_cases is None else float("inf")
        config.stash[SETTINGS] = Settings(
            agreed["seed"],
            parse_duration(option.graphrift_time) if option.graphrift_time else unlimited,
            option.graphrift_cases,
            option.graphrift_route or list(all_routes(Extensions())),
            Path(agreed["out"]).absolute(),
            () if option.graphrift_no_known else load_known(option.graphrift_known),
            option.graphrift_exit_zero,
        )
    except (UsageError, HarnessError, ValueError) as error:
        raise pytest.UsageError(str(error)) from error


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    settings = node.config.stash[SETTINGS]
    node.workerinput["graphrift"] = {"seed": settings.seed, "out": str(settings.out)}


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """None leaves it to xdist, which reads the variable."""
    return None if os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS") else default_jobs()


def pytest_report_header(config: pytest.Config) -> str:
    settings = config.stash[SETTINGS]
    return f"graphrift: seed {settings.seed}, output in {settings.out}"


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """A test that asks for `graphrift_route` runs on each route, or each that its `dialects` mark allows."""
    if "graphrift_route" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("dialects")
        routes = [all_routes(Extensions())[name] for name in metafunc.config.stash[SETTINGS].routes]
        names = [route.name for route in routes if not mark or route.dialect in mark.args]
        metafunc.parametrize("graphrift_route", names, indirect=True)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (report for group in terminalreporter.stats.values() for report in group)
    lines = {
        str(value)
        for report in reports
        for name, value in getattr(report, "user_properties", ())
        if name == "graphrift"
    }
    if lines:
        terminalreporter.section("graphrift")
        for line in sorted(lines):
            terminalreporter.line(line)


@pytest.fixture
def graphrift_route(request: pytest.FixtureRequest) -> Route:
    route = all_routes(Extensions())[request.param]
    if reason := route.missing():
        pytest.skip(f"{route.name} {reason}")
    return route


@pytest.fixture(scope="session")
def graphrift_workers() -> Iterator[Workers]:
    with Workers() as workers:
        yield workers


@dataclass(frozen=True)
class Suite:
    """Runs campaigns inside one test."""

    settings: Settings
    workers: Workers
    note: Callable[[str], None]
    """Adds a line to the end of pytest's output."""

    def fuzz(self, route: Route, generators: Sequence[str] = (), share: float = 1.0) -> Ledger:
        """Fuzz for this share of the time, or for the fixed number of cases."""
        settings = self.settings
        plan = FuzzPlan(settings.seed, generators, settings.cases, feedback=settings.cases is None)
        ledger = self.run(route, FuzzSchedule(plan, [route]), settings.seconds * share)
        if not ledger.run.routes[route.name].judged:
            pytest.skip(f"{route.name} refused all of its {ledger.run.routes[route.name].cases} cases")
        return ledger

    def sample(self, items: Sequence[Item], route: Route) -> Sequence[Item]:
        """As many as the route has time for, or the fixed number of cases. The seed says which."""
        settings = self.settings
        count = max(1, int(settings.seconds / route.cost)) if settings.cases is None else settings.cases
        return SeededChoices(settings.seed, route.name).sample(items, min(count, len(items)))

    def check(self, route: Route, cases: Sequence[Case], options: Options | None = None) -> list[str | None]:
        """Run fixed cases and return their outcomes. Skips the test if the route refuses them all."""
        schedule = FixedSchedule(GivenCases(cases, options or {}), {route: range(len(cases))})
        self.run(route, schedule)
        results = [result for _, _, result in schedule.results]
        if all(result.outcome == "unsupported" for result in results):
            pytest.skip(f"unsupported by {route.name}: {results[0].reason}")
        if unsettled := [result for result in results if result.outcome in ("disputed", "inconclusive")]:
            pytest.fail(f"a fixed case is {unsettled[0].outcome}. {unsettled[0].reason}", pytrace=False)
        return [result.outcome for result in results]

    def run(self, route: Route, schedule: Schedule, seconds: float = float("inf")) -> Ledger:
        """Fails the test on a new finding, and on any failure of graphrift's own."""
        settings = self.settings
        campaign = Campaign("pytest", [route], settings.out, settings.seed, seconds, known=settings.known)
        ledger = campaign.open(Silent())
        conduct(campaign, ledger, schedule, InlineCrew(self.workers), Silent())
        if ledger.run.interrupted:
            raise KeyboardInterrupt
        if faults := ledger.faults():
            pytest.fail("; ".join(faults), pytrace=False)
        news = [plain(f"{f.title}: {ledger.store.folder(f) / 'repro.py'}") for f in ledger.new()]
        for line in news:
            self.note(f"new finding: {line}")
        if news and not settings.exit_zero:
            pytest.fail("\n".join(["new findings:", *news]), pytrace=False)
        return ledger


@pytest.fixture
def graphrift_suite(request: pytest.FixtureRequest, graphrift_workers: Workers) -> Suite:
    properties = request.node.user_properties
    return Suite(
        request.config.stash[SETTINGS], graphrift_workers, lambda line: properties.append(("graphrift", line))
    )
