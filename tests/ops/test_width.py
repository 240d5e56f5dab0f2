"""What only some frameworks define is written in those, and they agree with the reference on it."""
# ruff: noqa: E501  # a table with one case a line

import numpy as np
import onnx
import pytest

from graphrift.emit.onnx_opsets import with_attributes
from graphrift.emit.onnx_text import OnnxWriter
from graphrift.generators.builder import Builder, Target
from graphrift.ir.types import Invalid
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import run_baseline
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN
from tests.oracles.hard import hard

ROUTES = {"onnx": BUILT_IN["ort"], "torch": BUILT_IN["aot-eager"], "tf": BUILT_IN["grappler"]}
F = np.float32
RAMP = np.arange(8, dtype=F)
ONES = np.ones((1, 1, 2, 2), F)

# fmt: off
CASES = {
    "scatter's mean": ("torch", [2, 4, 9], "scatter_elements", [F([1, 4, 9]), np.int64([0, 0]), F([2, 3])], {"reduction": "mean"}),
    "without itself": ("torch", [3, 4], "scatter_elements", [F([7, 4]), np.int64([0, 0]), F([2, 3])], {"reduction": "max", "include_self": 0}),
    "one update for all": ("torch", [5, 2, 5], "scatter_nd", [F([1, 2, 3]), np.int64([[0], [2]]), F([5])], {}),
    "bounds that broadcast": ("torch tf", [[1, 2], [1, 3]], "clip", [F([[1, 2], [3, 4]]), np.array(0, F), F([1, 3])], {}),
    "a count of booleans": ("torch", 2, "reduce_sum", [np.array([True, False, True])], {"keepdims": 0}),
    "a root of integers": ("torch", [2.0, 3.0], "sqrt", [np.int32([4, 9])], {}),
    "a power of integers": ("onnx torch tf", [8, -27], "pow", [np.int32([2, -3]), np.array(3, np.int32)], {}),
    "no axis": ("onnx tf", [1, 2], "reduce_sum", [F([1, 2])], {"axes": []}),
    "the first of a tie": ("onnx torch tf", 1, "argmax", [F([0, 2, 2])], {"keepdims": 0}),
    "an index past the depth": ("onnx tf", [[0, 1], [0, 0]], "one_hot", [np.int64([1, 2])], {"depth": 2}),
    "a range the wrong way": ("onnx", [], "range", [np.array(3), np.array(0), np.array(1)], {}),
    "a row all masked": ("onnx torch", [[[[1, 1], [0, 0]]]], "attention", [ONES, ONES, ONES, np.array([[True, True], [False, False]])], {"blank_rows": 1}),
    "a window past the image": ("onnx torch", [[[1, 4]]], "max_pool", [RAMP[:6].reshape(1, 1, 6)], {"kernel_shape": [2], "strides": [3], "ceil_mode": 1}),
}
# fmt: on


def agrees(workers, case):
    route = ROUTES[case.dialect]
    return run_baseline(workers, Trial(route, case), Reference(case), route.baseline).outcome == "passed"


@pytest.mark.parametrize("dialect", ROUTES)
@pytest.mark.parametrize("name", CASES)
def test_a_case_is_allowed_exactly_where_it_is_defined(workers, name, dialect):
    dialects, expected, op, arrays, attrs = CASES[name]
    g = Builder(SeededChoices(), Target(dialect), symbolic=False, style={"opset": 23})
    if dialect not in dialects.split():
        with pytest.raises(Invalid):
            g.apply(op, *map(g.fed, arrays), **attrs)
        return
    case = g.finish(g.apply(op, *map(g.fed, arrays), **attrs))
    assert case.expected()[0][0].tolist() == expected
    assert agrees(workers, case)


def old_model(**style):
    g = Builder(SeededChoices(), Target("onnx"), symbolic=False, style=style)
    x = g.softmax(g.add(g.fed(RAMP.reshape(2, 2, 2)), [1, -1]), axis=1, flat=1)
    x = g.slice(g.clip(x, 0, 0.5), starts=[1], ends=[2], axes=[-1])
    case = g.finish(g.squeeze(x, axes=[-1]))
    model = onnx.parser.parse_model(OnnxWriter.text(case.graph))
    onnx.checker.check_model(model, full_check=True)
    return case, model


@pytest.mark.parametrize(("opset", "weights"), [(9, 1), (10, 4), (11, 6), (12, 6)])
def test_an_old_opset_has_attributes_for_inputs(workers, opset, weights):
    case, model = old_model(opset=opset)
    assert (len(model.graph.input), len(model.graph.initializer)) == (1, weights)
    assert np.allclose(case.expected()[0][0], [[0.0321, 0.2369]] * 2, atol=1e-4)
    assert agrees(workers, case)


def test_an_old_clip_has_no_crossed_bounds():
    bounds = {"low": F(64), "high": F(3)}
    assert with_attributes("Clip", 11, ["x", *bounds], bounds) == (["x", *bounds], {})
    with pytest.raises(Invalid, match="crossed bounds"):
        with_attributes("Clip", 9, ["x", *bounds], bounds)


@pytest.mark.parametrize(("style", "ir_version"), [({"ir_3": True}, 3), ({"constants": "inputs"}, 6)])
def test_an_old_file_lists_its_weights_as_inputs(workers, style, ir_version):
    case, model = old_model(opset=11, **style)
    assert model.ir_version == ir_version
    assert [x.name for x in model.graph.input[1:]] == [x.name for x in model.graph.initializer] != []
    assert agrees(workers, case)


def test_softmax_over_several_axes_ended_with_opset_12():
    with pytest.raises(Invalid, match="reads the axis otherwise"):
        old_model(opset=13)


def test_a_slope_of_nan_is_not_held_against_tensorflows_spelling(workers):
    case = hard(lambda g, x, slope: g.prelu(x, slope), [2.0, -2.0], [np.nan, 0.5], dialect="tf")
    assert agrees(workers, case)


def test_a_zero_divisor_is_refused_beside_an_empty_dividend_too():
    with pytest.raises(Invalid, match="may trap"):
        hard(lambda g, x, y: g.div(x, y), np.zeros((2, 0), "int64"), np.int64([[2], [0]]))
