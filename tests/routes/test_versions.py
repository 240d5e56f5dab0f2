"""What another version of a framework lacks is never that framework's bug."""

from dataclasses import replace

import pytest

from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN, ort
from graphrift.routes.route import Stage


def verdict(workers, code):
    g = Builder(SeededChoices(), Target("onnx"), symbolic=False, style={})
    stages = (Stage("optimize", "onnxruntime", code), *ort.UNOPTIMIZED)
    route = replace(BUILT_IN["ort"], stages=lambda options: stages)
    return judge(workers, Trial(route, g.finish(g.neg(g.input("float32", (2,))))))


@pytest.mark.parametrize(
    "code",
    [
        "ort.newer",
        "ort.GraphOptimizationLevel.newer",
        "ort.SessionOptions().newer()",
        "np.newer",
        "from onnx import newer",
        "onnx.checker.check_model(model, newer=True)",
        "from unittest.mock import patch\nwith patch.multiple(onnx, newer=None): pass",
    ],
)
def test_a_name_that_the_version_lacks_is_graphrifts_error(workers, code):
    found = verdict(workers, code)
    assert found.outcome == "harness_error"
    assert "newer" in found.message
    assert "installed version" in found.message


@pytest.mark.parametrize("code", ["onnx.helper.printable_graph(ort)", "[None][0].graph"])
def test_an_attribute_error_inside_a_compiler_or_on_its_result_is_a_failure(workers, code):
    found = verdict(workers, code)
    assert (found.outcome, found.symptom) == ("failed", "crash")
    assert "AttributeError" in found.message
