"""A cheap route that stands in for a slow one, with faults planted in either or both."""

from dataclasses import replace

import pytest

from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.routes import ort
from graphrift.routes.route import Route, Stage
from graphrift.triage.investigate import Investigator

WRONG = "results[0][0] = results[0][0] + 100"


class Pair:
    """Each route is given as {operator: the pass that is wrong on it}."""

    def __init__(self, workers, cheap, slow):
        self.workers, self.slow_runs = workers, 0
        self.routes = {
            "cheap": self._route("cheap", cheap, stands_for="slow"),
            "slow": self._route("slow", slow, builds_on="cheap"),
        }
        self.investigator = Investigator(workers, self.routes)

    def _route(self, name, faults, **fields):
        code = f"if any({faults}.get(n.op_type, None) not in (None, *OFF) for n in model.graph.node): {WRONG}"

        def stages(options):
            self.slow_runs += name == "slow"
            return *ort.BASELINE.stages, Stage("compile", "planted", code)

        names = (Stage("compile", "planted", "fired = ['fold', 'lower']"),)
        route = Route(name, "onnx", "planted", "", stages, ort.BASELINE, ort.PACKAGES, cost=0.1, **fields)
        return replace(route, switches=lambda options: names)

    def investigate(self, name, *ops, seen=()):
        g = Builder(SeededChoices(*ops), Target("onnx"), symbolic=False, style={})
        x = g.input("float32", (3, 4))
        for op in ops:
            x = g.apply(op, x)
        trial = Trial(self.routes[name], g.finish(x))
        verdict = judge(self.workers, trial)
        assert verdict.outcome == "failed"
        self.slow_runs = 0
        return self.investigator.investigate(trial, verdict, seen)


@pytest.mark.parametrize("start", ["cheap", "slow"])
def test_a_shared_bug_is_reduced_on_the_stand_in_and_reported_on_the_real_route(workers, start):
    pair = Pair(workers, {"Tanh": "fold"}, {"Tanh": "fold"})
    found = pair.investigate(start, "neg", "abs", "tanh", "sin", "cos")
    assert (found.trial.route.name, found.signature.ops, found.blame.passes) == ("slow", ("tanh",), ("fold",))
    assert pair.slow_runs == 2
    assert pair.investigate("cheap", "sin", "tanh", seen=[found.signature]) == found.signature
    assert pair.slow_runs == 0


def test_what_the_real_route_gets_right_is_no_finding_and_is_not_asked_twice(workers):
    pair = Pair(workers, {"Tanh": "fold"}, {})
    assert pair.investigate("cheap", "neg", "tanh") is None
    assert pair.investigate("cheap", "tanh", "abs") is None
    assert pair.slow_runs == 0


def test_a_fault_of_the_stand_in_hides_no_bug_of_the_real_route(workers):
    pair = Pair(workers, {"Tanh": "fold"}, {"Sin": "lower"})
    for _ in range(2):
        found = pair.investigate("slow", "tanh", "sin")
        assert (found.trial.route.name, found.signature.ops) == ("slow", ("sin",))


def test_blame_is_the_real_routes(workers):
    found = Pair(workers, {"Tanh": "fold"}, {"Tanh": "lower"}).investigate("cheap", "neg", "tanh")
    assert (found.trial.route.name, found.blame.passes) == ("slow", ("lower",))
