"""A failure that needs a hard value is left with that value alone, and says so."""

import numpy as np
import onnx
import pytest

from graphrift.cases.onnx_model import OnnxCase
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.reduction.hard_values import hard_values
from graphrift.routes import ort
from graphrift.routes.route import Route, Stage
from graphrift.triage.reduce import Reduction

FLOATS = [np.nan, np.inf, -np.inf, -0.0, 3e38, -2e25, 1e-30, 1e-12, 0.5, -1.25, 2.0, 100.0]
INTEGERS = [2**31 - 1, -(2**31), 70_000, 3, -2, 0]


def hard_case(values, dtype):
    """Twenty calls, of which one has hard values."""
    name = {"float32": "float", "int32": "int32"}[dtype]
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 18]>
        g ({name}[6,40] x) => ({name}[40,6] y) {{ a = Transpose(x)  b = Neg(a)  y = Identity(b) }}"""
    )
    rng = np.random.default_rng(0)
    feeds = [{"x": np.full((6, 40), 2, dtype)} for _ in range(20)]
    feeds[13] = {"x": rng.choice(np.array(values, dtype), (6, 40))}
    return OnnxCase(model, feeds)


def wrong_where(condition, result="7"):
    """A route whose Neg gives another result for some values."""
    fault = (
        "if any(node.op_type == 'Neg' for node in model.graph.node):\n"
        "    for row in results:\n"
        "        x = -row[0]\n"
        f"        row[0] = np.where({condition}, {result}, row[0]).astype(x.dtype)\n"
    )
    stages = (*ort.BASELINE.stages, Stage("compile", "planted", fault))
    return Route("planted", "onnx", "planted", "planted", lambda _: stages, ort.BASELINE, ort.PACKAGES)


def reduction_of(workers, trial, **arguments):
    reduction = Reduction(trial, judge(workers, trial), lambda other: judge(workers, other), float("inf"))
    assert reduction.verdict.outcome == "failed"
    reduction.run(**arguments)
    return reduction


@pytest.mark.parametrize(
    ("condition", "dtype", "left", "named"),
    [
        ("np.isnan(x)", "float32", "nan", [("nan", "for NaN")]),
        ("~np.isfinite(x)", "float32", "nan", [("nan", "for NaN")]),
        ("np.isinf(x)", "float32", "inf", [("inf", "for infinity")]),
        ("x == -np.inf", "float32", "-inf", [("inf", "for infinity")]),
        ("(x == 0) & np.signbit(x)", "float32", "-0.0", [("-0", "for -0.0")]),
        ("np.isfinite(x) & (x > 1.8e19)", "float32", "1e+20", [("large", "above 1e19")]),
        ("(x > 0) & (x < 3e-8)", "float32", "1e-08", [("tiny", "below 1e-7")]),
        (
            "(x > 2**24) & (x.dtype == 'int32')",
            "int32",
            "100000000",
            [("int-limit", "for integers above 1e7")],
        ),
        ("np.isfinite(x) & (x > 50)", "float32", "64.0", []),
    ],
)
def test_one_element_is_left_and_its_class_is_named(workers, condition, dtype, left, named):
    case = hard_case(FLOATS if dtype == "float32" else INTEGERS, dtype)
    reduction = reduction_of(workers, Trial(wrong_where(condition), case))
    [feed] = reduction.trial.case.feeds
    assert [[str(element) for element in array.flat] for array in feed.values()] == [[left]]
    assert list(hard_values(reduction.trial.case)) == named
    assert reduction.compiles < 30


def test_a_failure_in_a_vector_lane_keeps_its_width_and_one_hard_value(workers):
    route = wrong_where("np.isnan(x) & (x.size >= 16)")
    [x] = reduction_of(workers, Trial(route, hard_case(FLOATS, "float32"))).trial.case.feeds[0].values()
    assert 16 <= x.size < 32
    assert np.isnan(x).sum() == (~(np.abs(x) <= 3)).sum() == 1


def test_the_class_is_known_before_the_cosmetic_passes(workers):
    trial = Trial(wrong_where("np.isfinite(x) & (x > 1.8e19)"), hard_case(FLOATS, "float32"))
    case = reduction_of(workers, trial, enough=lambda _: True).trial.case
    assert [hard.key for hard in hard_values(case)] == ["large"]
    assert [array.size for array in case.feeds[0].values()] == [240]


def test_a_failure_that_needs_an_earlier_call_keeps_it(workers):
    trial = Trial(wrong_where("np.isnan(x) & (row is not results[0])"), hard_case(FLOATS, "float32"))
    assert len(reduction_of(workers, trial).trial.case.feeds) == 2


def test_an_error_that_grows_with_the_value_is_not_reduced_to_a_trace(workers):
    route = wrong_where("np.abs(x) < 1", "row[0] + 3e-8")
    reduction = reduction_of(workers, Trial(route, hard_case([1e-12, 2.0], "float32")))
    assert list(hard_values(reduction.trial.case)) == [("tiny", "below 1e-5")]
