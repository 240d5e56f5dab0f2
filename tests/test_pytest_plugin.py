"""The suites, as a user runs them."""

import json

import pytest

from graphrift.campaign.crew import default_jobs
from graphrift.runner.environment import package_environment

SUITE = """
from dataclasses import replace

from graphrift.extensions.loading import Extensions, all_routes
from graphrift.routes.route import Stage

def test_sound(graphrift_suite, graphrift_route):
    graphrift_suite.fuzz(graphrift_route, ["linear-conv"])

def test_faulty(graphrift_suite, monkeypatch):
    routes = all_routes(Extensions())
    fault = Stage("compile", "planted", "assert len(model.graph.node) < 2, 'planted'")
    stages = (fault, *routes["ort"].baseline.stages)
    faulty = replace(routes["fuse-conv"], name="faulty", stages=lambda _: stages)
    monkeypatch.setitem(routes, "faulty", faulty)
    graphrift_suite.fuzz(faulty)
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", package_environment().get("PYTHONPATH", ""))
    pytester.makeconftest('pytest_plugins = ["graphrift.pytest_plugin"]')
    pytester.makepyfile(SUITE)
    return lambda *arguments: pytester.runpytest_subprocess("--graphrift-route=fuse-conv", *arguments)


def test_a_new_finding_fails_its_test_and_names_the_repro(run, pytester):
    result = run("-n2", "--graphrift-cases=6", "--graphrift-seed=5", "--graphrift-out=night")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["new finding: [[]planted] * fails*night/findings/planted-*/repro.py"])
    summary = json.loads((pytester.path / "night/summary.json").read_text())
    assert (summary["seed"], summary["routes"].keys()) == (5, {"fuse-conv", "faulty"})


def test_a_finding_can_be_printed_without_failing(run):
    result = run("--graphrift-cases=6", "--graphrift-seed=5", "--graphrift-exit-zero", "-k", "faulty")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["new finding: [[]planted] *"])


def test_a_bad_option_is_a_usage_error(run):
    result = run("--graphrift-time=soon")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*'soon' is not a duration*"])


def test_the_variable_of_xdist_sets_the_number_of_workers(pytestconfig, monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_AUTO_NUM_WORKERS", "37")
    assert pytestconfig.hook.pytest_xdist_auto_num_workers(config=pytestconfig) == 37
    monkeypatch.delenv("PYTEST_XDIST_AUTO_NUM_WORKERS")
    assert pytestconfig.hook.pytest_xdist_auto_num_workers(config=pytestconfig) == default_jobs()
