"""Bodies: their values, their types and their text."""

import numpy as np
import onnx
import pytest

from graphrift.cases.generated import GraphCase
from graphrift.emit import DIALECTS
from graphrift.emit.onnx_text import OnnxWriter
from graphrift.generators.builder import Builder, Target
from graphrift.ir.types import Invalid
from graphrift.numerics.standard import STRICT
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import run_baseline
from graphrift.oracles.verdict import Trial
from graphrift.reduction.search import Search
from graphrift.routes import BUILT_IN


def start(dialect="onnx"):
    g = Builder(SeededChoices(0), Target(dialect), symbolic=False, style={})
    return g, g.feeding([np.array([1, 2], np.float32)], "float32", (2,))


def doubling_loop(g, x, **bounds):
    def body(inner, counter, value):
        return [inner.add(inner.mul(value, 2), inner.cast(counter, to="float32"))]

    return g.apply_all("loop", x, body=g.body([g.constant(0, "int32"), x], body), **bounds)


def branches(g, x):
    return {
        "then_branch": g.body([x], lambda inner, value: doubling_loop(inner, value, stop=2)[:1]),
        "else_branch": g.body([x], lambda inner, value: [inner.constant([7, 8], "float32")]),
    }


def check(workers, case, expected):
    route = BUILT_IN["ort"]
    onnx.checker.check_model(onnx.parser.parse_model(OnnxWriter.text(case.graph)), full_check=True)
    assert run_baseline(workers, Trial(route, case), Reference(case), route.baseline).outcome == "passed"
    assert [array.tolist() for array in case.expected()[0][: len(expected)]] == expected
    for spread, exact in zip(next(case.spreads(0, STRICT)), expected):
        assert (spread <= 1e-5 * np.abs(exact)).all()


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ({"stop": 0}, [[1, 2], 0]),
        ({"start": 3, "stop": 1}, [[1, 2], 3]),
        ({"start": 1, "stop": 2, "step": 3}, [[3, 5], 4]),
        ({"stop": 3}, [[12, 20], 3]),
        ({"start": 2, "stop": -1, "step": -2}, [[8, 12], -2]),
    ],
)
@pytest.mark.parametrize("spelling", [0, 1])
def test_a_loop_gives_its_carried_values_and_final_counter(workers, bounds, expected, spelling):
    g, x = start()
    check(workers, g.finish(*doubling_loop(g, x, spelling=spelling, **bounds)), expected)


@pytest.mark.parametrize(("pred", "expected"), [(True, [5, 9]), (False, [7, 8])])
def test_a_branch_may_hold_a_loop_or_only_a_constant(workers, pred, expected):
    g, x = start()
    check(workers, g.finish(g.cond(g.feeding([np.array(pred)], "bool", ()), x, **branches(g, x))), [expected])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_bodies_survive_json_and_can_be_reduced(dialect):
    g, x = start(dialect)
    case = g.finish(g.cond(g.constant(True, "bool"), doubling_loop(g, x, stop=1)[0], **branches(g, x)))
    assert GraphCase.from_json(case.to_json()).program() == case.program()

    def lacks_a_product(smaller):
        ops = [operation.op for operation in smaller.operations()]
        return ops.count("loop") == 2 and ops.count("mul") == 1

    search = Search(case, lacks_a_product)
    search.run()
    assert search.case is not case


@pytest.mark.parametrize(("by_counter", "left"), [(True, ["loop"]), (False, ["loop", "neg"])])
def test_a_wrong_trip_count_reduces_to_one_graph_whatever_the_body_is(by_counter, left):
    g, x = start("tf")
    body = g.body([g.constant(0, "int32"), x], lambda inner, counter, value: [inner.tanh(value)])
    case = g.finish(g.loop(x, body=body, stop=1))

    def shows_a_lost_trip(smaller):
        loops = [node for node in smaller.graph.nodes if node.op == "loop"]
        carried = any(node.attrs["body"].nodes and node.outputs[0] in smaller.graph.outputs for node in loops)
        return carried or (by_counter and any(node.outputs[-1] in smaller.graph.outputs for node in loops))

    search = Search(case, shows_a_lost_trip)
    search.run()
    assert [operation.op for operation in search.case.operations()] == left


def test_a_body_refuses_operands_of_other_types():
    g, x = start()
    with pytest.raises(Invalid, match="other types"):
        g.cond(g.constant(True, "bool"), g.input("float32", (3,)), **branches(g, x))


@pytest.mark.parametrize("bounds", [{"stop": 3, "step": 0}, {"stop": 1000}])
def test_a_loop_is_bounded(bounds):
    with pytest.raises(Invalid):
        doubling_loop(*start(), **bounds)


def test_an_overflow_on_a_later_trip_is_refused():
    g, x = start()
    body = g.body([g.constant(0, "int32"), x], lambda inner, counter, value: [inner.mul(value, value)])
    g.loop(x, body=body, stop=2)
    with pytest.raises(Invalid, match="too large"):
        g.loop(x, body=body, stop=8)
