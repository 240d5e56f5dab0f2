"""Wrong values in PyTorch, planted in eager's results, against that project's bar for reports."""

from dataclasses import replace

import numpy as np
import pytest

from graphrift.campaign.job import finding_files
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Mismatch
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes import BUILT_IN
from graphrift.triage.blame import Blame
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.finding import Finding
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
