"""A repro script fails while the bug is alive and passes without it, however the bug shows."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from graphrift.emit.program import Program, dynamic_axes
from graphrift.oracles.compare import Mismatch
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.reports.repro import repro_files
from graphrift.routes import BUILT_IN
from graphrift.routes.route import Baseline, Stage
from graphrift.triage.blame import Blame
from graphrift.triage.diagnosis import Diagnosis

X = np.array([1.0, 2.0, 3.0], "float32")
RUN = Stage("run", "toy", "results = [[model(feed['x'])] for feed in feeds]")
DOUBLING = Program((), "", "lambda x: 2 * x")


@pytest.fixture
def script(bug):
    def make(route, program=DOUBLING, mismatch=None, rate=1.0):
        case = SimpleNamespace(program=lambda: program, feeds=[{"x": X}], output_names=lambda: ["y"])
        verdict = Verdict("failed", mismatch=mismatch, witness=route.baseline)
        diagnosis = Diagnosis(Trial(route, case), verdict, Blame(("fold",), ""), True, rate, 1, 1)
        return repro_files(diagnosis, bug())["repro.py"].decode()

    return make


@pytest.mark.parametrize("rate", [1.0, 0.5])
@pytest.mark.parametrize(
    ("fault", "tensor", "expected"), [("model = lambda x: 2 * x + 1", 0, 2 * X), ("feeds[0]['x'] += 1", 1, X)]
)
def test_a_wrong_output_or_input_fails_until_its_pass_is_off(
    script, monkeypatch, fault, tensor, expected, rate
):
    stages = (Stage("optimize", "toy", f"if 'fold' not in OFF:\n    {fault}"), RUN)
    route = replace(BUILT_IN["ort"], stages=lambda options: stages, baseline=Baseline("plain", (RUN,)))
    allowed = np.array([np.inf, 0, 0])  # The first element is left open.
    mismatch = Mismatch("wrong-value", 0, tensor, "", expected, expected + 1, allowed == 0, allowed)
    text = script(route, mismatch=mismatch, rate=rate)
    assert text.count("for feed in feeds") == 1

    with pytest.raises(AssertionError, match="Mismatched elements: 2 / 2"):
        exec(text, {})
    monkeypatch.setattr("sys.argv", ["repro.py", "--off"])
    exec(text, {})


@pytest.mark.parametrize("name", ["export", "inductor", "torch-onnx"])
def test_axes_are_marked_only_if_some_are_dynamic(script, name):
    def text(axes):
        source = "\n".join(["class Model: ...", *dynamic_axes(axes)])
        return script(BUILT_IN[name], Program((), source, "Model()"))

    assert "DYNAMIC" not in text([[], []])
    assert text([[], [0]]).count("DYNAMIC") == 2
