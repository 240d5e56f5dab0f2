import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from onnx.parser import parse_model

from graphrift.campaign.canary import every_pass
from graphrift.cases.onnx_model import OnnxCase
from graphrift.emit.program import Program
from graphrift.oracles.judge import judge, run_stages
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN
from graphrift.routes.route import Stage
from graphrift.runner.environment import package_environment
from graphrift.runner.messages import Task
from graphrift.runner.workers import Workers
from graphrift.triage.blame import blame

pytestmark = pytest.mark.skipif(bool(BUILT_IN["openvino"].missing()), reason="needs openvino")

EXAMPLE = Path(__file__).parents[2] / "examples/my_compiler.py"

# A live bug: the plugin takes this for a softmax, although the sums divide along the other axis.
SOFTMAX = """<ir_version: 8, opset_import: ["" : 18]>
g (float[2,2] x) => (float[2,2] y) <int64[1] axes = {-1}> {
    e = Exp(x)  s = ReduceSum<keepdims = 0>(e, axes)  y = Div(e, s) }"""


def near_softmax(g):
    e = g.exp(g.fed(np.float32([[-3, -3], [-6, 0]])))
    return g.div(e, g.reduce_sum(e, axes=[-1], keepdims=0))


def large_product(g):
    return g.cast(g.mul(g.feeding([np.int64([2**16])], "int64", (1,)), 2**16), to="float32")


@pytest.mark.parametrize("build", [lambda g: g.relu(g.input("float64", (4,))), large_product])
def test_what_it_would_narrow_is_refused(workers, built, build):
    verdict = judge(workers, built("openvino", build))
    assert (verdict.outcome, verdict.system) == ("unsupported", "openvino")


def test_a_product_with_quantized_weights_is_computed_in_floats(workers, built):
    def build(g):
        rng = np.random.default_rng(0)
        weights = g.constant(rng.integers(0, 256, (64, 32)), "uint8")
        w = g.dequantize(weights, g.constant(0.01, "float32"), g.constant(128, "uint8"))
        return g.matmul(g.fed(rng.normal(size=(4, 64)).astype("float32")), w)

    trial = built("openvino", build)
    assert judge(workers, trial).outcome == "passed"
    # Whether the default is lossy depends on the CPU, so the plugin is asked what it was told.
    asked = Stage("run", "openvino", "fired = [compiled.get_property('DYNAMIC_QUANTIZATION_GROUP_SIZE')]")
    assert run_stages(workers, trial, (*trial.route.stages({}), asked)).fired == ["0"]


def test_blame_tells_the_plugin_from_the_frontend(workers, built):
    trial = built("openvino", near_softmax)
    assert blame(workers, trial, judge(workers, trial), float("inf")).passes == ("CPUPlugin",)


def test_an_error_of_the_frontend_is_the_same_however_the_model_is_loaded(workers, built):
    def build(g):
        return g.gather_elements(g.input("float32", (2, 2)), g.constant([[0]], "int64"), axis=0)

    first, second = (judge(workers, built("openvino", build, load=way)) for way in ("read_model", "IR"))
    assert "are not consistent" in first.message
    assert replace(first.failure, error="", detail="") == replace(second.failure, error="", detail="")


def test_feedback_tells_active_passes_from_idle_ones(workers, built):
    trial = built("openvino", near_softmax)
    fired = set(run_stages(workers, trial, trial.route.passes({})).fired)
    idle = set(every_pass(workers, trial.route)) - fired
    assert "CommonFusions" in fired
    assert "AUGRUCellFusion" in idle


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """A file that appears if the telemetry is imported. A stand-in hides the real one and sends nothing."""
    mark, folder = tmp_path / "imported", tmp_path / "stand-in"
    folder.mkdir()
    (folder / "openvino_telemetry.py").write_text(f"open({str(mark)!r}, 'w').close()\nraise ImportError")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")])))
    return mark


def test_a_plain_import_reaches_the_telemetry(imported):
    subprocess.run([sys.executable, "-c", "import openvino"], check=True)
    assert imported.exists()


def test_a_worker_blocks_the_telemetry_whoever_imports_openvino(imported):
    stage = Stage("run", "a backend", "import openvino; fired = [openvino.convert_model.__name__]")
    with Workers() as workers:
        assert workers.run("any", Task(Program((), "", "None"), (stage,), ()), 60).fired == ["convert_model"]
    assert not imported.exists()
    assert package_environment()["OPENVINO_TELEMETRY_OPTOUT"] == "1"


def test_neither_a_run_nor_its_plugin_nor_its_scripts_reach_the_telemetry(imported, command, tmp_path):
    (tmp_path / "model.onnxtxt").write_text(SOFTMAX)
    (tmp_path / "plugin.py").write_text(f"{EXAMPLE.read_text()}\nimport openvino")
    options = ("--route", "openvino", "--option", "load=IR", "--plugin", "plugin.py", "--no-known")
    done = command("check", "model.onnxtxt", *options, "--jobs", 1, "--out", "run", env=package_environment())
    assert done.returncode == 1, done.stderr
    (finding,) = tmp_path.glob("run/findings/*")
    for script in {finding / "repro.py", *finding.glob("*.py")}:
        assert b"AssertionError" in subprocess.run([sys.executable, script], capture_output=True).stderr
    assert not imported.exists()


def test_a_bound_of_nan_is_refused(workers):
    text = """<ir_version: 8, opset_import: ["" : 18]>
    g (float[2] x) => (float[2] y) <float low = {nan}, float high = {1}> { y = Clip(x, low, high) }"""
    case = OnnxCase(parse_model(text), [{"x": np.float32([1, 2])}])
    verdict = judge(workers, Trial(BUILT_IN["openvino"], case))
    assert verdict.outcome == "unsupported" and "'min' must be less" in verdict.failure.error


def test_a_case_that_kills_the_baseline_is_no_error_of_ours(workers, built):
    trial = built("openvino", lambda g: g.relu(g.input("float32", (4,))))
    dies = Stage("frontend", "openvino", "import os; os.abort()", bookkeeping=True)
    route = replace(trial.route, stages=lambda _: (dies,))
    assert judge(workers, replace(trial, route=route)).outcome == "harness_error"
    route = replace(route, baseline=route.baseline._replace(stages=(dies,)))
    assert judge(workers, replace(trial, route=route)).outcome == "inconclusive"
