"""A pass says how much it proves, and rounding in a deep model hides no gross error."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from graphrift.campaign.proof import prove, smallest_error
from graphrift.cases.onnx_model import OnnxCase
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN, ort
from graphrift.routes.route import Stage


def layers(count):
    """Each rounds to a grid, where the least error may make a step, and the next magnifies that."""
    lines = [
        f"p{n} = MatMul(x{n}, w)  s{n} = Sin(p{n})  m{n} = Mul(s{n}, k)  "
        f"r{n} = Round(m{n})  x{n + 1} = Div(r{n}, k)"
        for n in range(count)
    ]
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 18]>
        g (float[4,16] x0) => (float[4,16] x{count}) <float k = {{30000}}> {{ {" ".join(lines)} }}"""
    )
    rng = np.random.default_rng(0)
    model.graph.initializer.append(numpy_helper.from_array(rng.normal(0, 0.5, (16, 16)).astype("f"), "w"))
    return OnnxCase(model, [{"x0": rng.normal(0, 1, (4, 16)).astype("f")}])


def scaling(factor):
    fault = Stage(
        "run", "onnxruntime", f"results = [[y * np.float32({factor}) for y in ys] for ys in results]"
    )
    return replace(BUILT_IN["ort"], stages=lambda options: (*ort.UNOPTIMIZED, fault))


@pytest.fixture(scope="module")
def deep():
    return layers(30)


def test_the_smallest_error_is_caught_and_the_next_smaller_is_not(workers):
    case = layers(1)
    error = smallest_error(case, BUILT_IN["ort"].profile.standard)
    outcomes = [
        judge(workers, Trial(scaling(1 + each), case)).outcome for each in (error * 1.01, error / 2.5)
    ]
    assert outcomes == ["failed", "passed"]
    [note], failing = prove(workers, Trial(BUILT_IN["ort"], case))
    assert (note, failing) == (f"an error of {100 * error:g}% in an output would have been caught", None)


def test_an_error_that_a_deep_model_hides_shows_in_a_segment(workers, deep):
    trial = Trial(scaling(1.05), deep)
    assert judge(workers, trial).outcome == "passed"
    assert judge(workers, prove(workers, trial).failing).symptom == "wrong-value"


def test_a_right_compiler_passes_every_segment(workers, deep):
    notes, failing = prove(workers, Trial(BUILT_IN["ort"], deep))
    assert failing is None
    assert "ort also passed 4 of 4 segments" in notes[-1]


def test_a_refused_segment_is_no_finding(workers, deep):
    picky = Stage("compile", "onnxruntime", "assert len(model.graph.node) == 150")
    route = replace(BUILT_IN["ort"], stages=lambda options: (picky, *ort.UNOPTIMIZED))
    notes, failing = prove(workers, Trial(route, deep))
    assert (len(notes), failing) == (1, None)


def test_a_quantized_model_is_told_what_ort_left_off(workers):
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 18]>
        g (int8[2] x) => (float[2] y) <float scale = {0.5}> { y = DequantizeLinear(x, scale) }"""
    )
    notes, _ = prove(workers, Trial(BUILT_IN["ort"], OnnxCase(model, [{"x": np.int8([1, 2])}])))
    assert "WeightBiasQuantization" in notes[0]


@pytest.mark.parametrize(("op", "named"), [("round", True), ("dequantize", False), ("", True)])
def test_an_optimization_that_was_off_is_named_where_it_could_matter(workers, op, named):
    route = replace(BUILT_IN["ort"], spared=[(op, "a lossy rewrite")])
    assert ("ort ran without a lossy rewrite" in prove(workers, Trial(route, layers(1))).notes) == named
