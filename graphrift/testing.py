"""One assertion, for tests of your own compiler."""

import atexit
import sys
import unittest
from functools import cache

from graphrift.cases.case import Case
from graphrift.errors import HarnessError
from graphrift.extensions.loading import Extensions, all_routes
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.reports.repro import repro_files
from graphrift.routes.route import Route
from graphrift.runner.workers import Workers
from graphrift.triage.blame import Blame
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.finding import Finding

__all__ = ["assert_correct"]


@cache
def _workers() -> Workers:
    workers = Workers()
    atexit.register(workers.close)
    return workers


def assert_correct(case: Case, route: Route | str) -> None:
    """Raise AssertionError, with a repro script, if the route gets a case from `graphrift.strategies` wrong.

    A case that cannot be judged, because it is refused for instance, is rejected under Hypothesis and skips
    the test elsewhere. So a test in which nothing was compared does not pass.
    """
    __tracebackhide__ = True
    if isinstance(route, str):
        routes = all_routes(Extensions())
        if route not in routes:
            raise ValueError(f"there is no route {route!r}; choose from {', '.join(routes)}")
        route = routes[route]
    if reason := route.missing():
        raise HarnessError(f"the route {route.name} {reason}")
    if case.dialect != route.dialect:
        raise ValueError(
            f"{route.name} takes {route.dialect} graphs: draw them with graphs({route.dialect!r})"
        )
    trial = Trial(route, case)
    verdict = judge(_workers(), trial)
    if verdict.outcome == "harness_error":
        raise HarnessError(verdict.message)
    if verdict.outcome == "failed":
        diagnosis = Diagnosis(trial, verdict, Blame((), ""), False, 1.0, len(case.operations()), 0)
        finding = Finding.of(diagnosis, route.name, {})
        script = repro_files(diagnosis, finding)["repro.py"].decode()
        raise AssertionError(f"{finding.title}: {verdict.message}\n\n{script}")
    if verdict.outcome != "passed":
        if (hypothesis := sys.modules.get("hypothesis")) and hypothesis.currently_in_test_context():
            hypothesis.reject()
        raise unittest.SkipTest(f"{verdict.outcome}: {verdict.message}")
