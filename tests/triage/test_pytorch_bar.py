"""Wrong values in PyTorch, planted in eager's results, against that project's bar for reports."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from graphrift.campaign.batch import Batch, Made
from graphrift.campaign.job import Job, finding_files
from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.graph import Graph, Node
from graphrift.extensions.loading import Extensions
from graphrift.fxtext import Ref
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Mismatch
from graphrift.oracles.eager import ask
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes import BUILT_IN
from graphrift.routes.route import Stage
from graphrift.triage.blame import Blame
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.finding import Finding
from graphrift.triage.investigate import Investigator
from graphrift.triage.pytorch_bar import WORDS, with_bar

ROUTE = BUILT_IN["aot-eager"]


@pytest.mark.skipif(bool(ROUTE.missing()), reason="needs torch")
@pytest.mark.parametrize(
    ("actual", "bar"), [(7, "met"), (1e-6, "within tolerances"), (1, "agrees with float64")]
)
def test_the_draft_says_how_a_wrong_value_does(workers, actual, bar):
    """In float32, (1 + 1e8) - 1e8 is 0."""
    g = Builder(SeededChoices(), Target("torch"), symbolic=False, style={})
    x, y = (g.feeding([np.float32([value])], "float32", (1,)) for value in (1, 1e8))
    case = g.finish(g.sub(g.add(x, y, spelling=0), y, spelling=0))
    arrays = np.float32([0]), np.float32([actual]), np.array([True]), np.zeros(1)
    mismatch = Mismatch("wrong-value", 0, 0, "", *arrays)
    verdict = Verdict("failed", "", "wrong-value", "compile", "pytorch", None, mismatch, ROUTE.baseline)
    found = with_bar(workers, Diagnosis(Trial(ROUTE, case), verdict, Blame((), ""), True, 1, 2, 0))
    assert found.bar == bar
    assert WORDS[bar] in finding_files(found, Finding.of(found, ROUTE.name, {}))["issue.md"].decode()
    assert not with_bar(workers, replace(found, bar="", verdict=replace(verdict, system="vendor"))).bar


@pytest.mark.skipif(bool(ROUTE.missing()), reason="needs torch")
@pytest.mark.parametrize("kind", ["generated", "eager"])
def test_a_result_that_is_too_small_for_the_bar_is_divided_by(workers, kind):
    x = np.float32([1e-6])
    if kind == "generated":
        g = Builder(SeededChoices(), Target("torch"), symbolic=False, style={})
        case = g.finish(g.erf(g.feeding([x], "float32", (1,))))
    else:
        graph = Graph("torch", {"x": ()}, [Node("y", "torch.erf", (Ref("x"),))], ["y"])
        case = EagerCase(graph, [{"x": x}], ask(workers, graph, [{"x": x}], "outputs"), partial(ask, workers))
    stages = (*ROUTE.baseline.stages, Stage("compile", "pytorch", "results[0][0] *= 1.01"))
    trial = Trial(replace(ROUTE, stages=lambda _: stages), case)
    small = Diagnosis(trial, judge(workers, trial), Blame((), ""), True, 1, 1, 0)
    found = with_bar(workers, small)
    assert (found.bar, found.signature.ops) == ("met", ("erf", "reciprocal"))
    assert found.signature.same_bug(small.signature)


class MorePrecise:
    """Eager rounds the integer to float16 first, and Inductor does not."""

    def __init__(self, origin):
        self.origin = origin

    def make(self, item, route, workers):
        graph = Graph(
            "torch", {"x": (), "y": ()}, [Node("z", "torch.remainder", (Ref("x"), Ref("y")))], ["z"]
        )
        feeds = [{"x": np.array(-32769), "y": np.array(3, np.float16)}]
        case = EagerCase(graph, feeds, ask(workers, graph, feeds, "outputs"), partial(ask, workers))
        return Made(Trial(route, case), self.origin)


class Unreduced(Investigator):
    def investigate(self, trial, verdict, seen):
        return Diagnosis(trial, verdict, Blame((), ""), False, 1, 1, 0)


@pytest.mark.skipif(bool(BUILT_IN["inductor"].missing()), reason="needs torch and g++")
@pytest.mark.parametrize(
    ("origin", "strict", "outcome"),
    [
        ({"generator": "op-db"}, False, "inconclusive"),
        ({"generator": "op-db"}, True, "failed"),
        ({}, False, "failed"),
    ],
)
def test_only_a_fuzzer_s_finding_must_meet_the_bar(workers, origin, strict, outcome):
    batch = Batch("inductor", MorePrecise(origin), [0], Extensions(strict_values=strict))
    result = Job(workers, Unreduced).run(batch)
    assert [case.outcome for case in result.cases] == [outcome]
    assert [finding.bar for finding, _ in result.findings] == ["agrees with float64"] * (outcome == "failed")
