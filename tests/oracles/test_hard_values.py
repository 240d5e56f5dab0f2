"""Hard values: what is compared under which promise, and what no promise covers."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from graphrift.cases.stored import load_case
from graphrift.generators.builder import Builder, Target
from graphrift.generators.hard_calls import hard_feeds
from graphrift.ir.types import Invalid
from graphrift.numerics.standard import LENIENT, PROMISES, STRICT, Standard
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.reports.repro import repro_files
from graphrift.routes import BUILT_IN
from graphrift.routes.profile import claimed
from graphrift.triage.blame import Blame
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.finding import Finding
from tests.oracles.hard import INF, NAN, accepts, hard, op, rewriting

PROMISED = {
    "nan": (op("sin"), [[NAN]], [0]),
    "nan-order": (op("maximum"), [[NAN], [1]], [1]),
    "times-zero": (lambda g, x: g.mul(x, 0), [[INF]], [0]),
    "signed-zero": (lambda g, x: g.add(x, 0), [[-0.0]], [-0.0]),
    "large": (op("asinh"), [[1e25]], [INF]),
    "tiny": (op("erf"), [[1e-9]], [0]),
    "quotient": (op("floor_divide"), [[2], [0.2]], [10]),
    "specified": (op("ceil"), [[NAN]], [0]),
    "wrap-unsigned": (op("add"), [np.uint8([200]), np.uint8([100])], [255]),
    "wrap-int32": (op("add"), [np.int32([2**31 - 1]), np.int32([1])], [2**31 - 1]),
    "wrap": (op("neg"), [np.int8([-128])], [127]),
}
INCLUDED = {"specified": {"nan"}, "wrap-unsigned": {"wrap"}, "wrap-int32": {"wrap"}}


@pytest.mark.parametrize("promise", PROMISES)
def test_a_special_value_is_compared_where_it_is_promised(promise):
    build, values, wrong = PROMISED[promise]
    case = hard(build, *values, dialect="torch")
    others = STRICT.promises - INCLUDED.get(promise, set())
    assert not accepts(case, wrong, Standard(others))
    assert accepts(case, wrong, Standard(others - {promise}))


@pytest.mark.parametrize(
    ("build", "values", "right", "wrong"),
    [
        (op("cast", to="int32"), [[NAN, 3e9, 2.5]], [7, 7, 2], [7, 7, 3]),
        (op("argmax", axis=1, keepdims=0), [[[NAN, NAN], [1, 2]]], [1, 1], [0, 0]),
        (op("argmax", axis=1, keepdims=0), [[[2, 2]]], [0], [1]),
        (op("mul"), [[1e-40, 2], [1e30, 2]], [0, 4], [0, 5]),
        (lambda g, a, b, c: g.mul(g.mul(a, b), c), [[1e-30, 1], [1e30, 2], [1e30, 3]], [INF, 6], [INF, 7]),
        (lambda g, a, b, c: g.mul(g.mul(a, b), c), [[1e30, 1], [1e-25, 2], [1e-25, 3]], [0, 6], [0, 7]),
        (lambda g, a, b, c: g.add(g.sub(a, b), c), [[1e8, 1], [1e8, 2], [1, 3]], [0, 2], [0, 3]),
        (lambda g, x: g.sqrt(g.mul(x, x)), [[1e30, 2]], [1e30, 2], [1e30, 3]),
        (op("exp"), [[100, 0]], [INF, 1], [3e38, 1]),
        (op("sigmoid"), [[-30, 0]], [0, 0.5], [1e-4, 0.5]),
        (op("reduce_sum", axes=[1], keepdims=0), [[[3e38, 3e38, -3e38], [1, 2, 3]]], [INF, 6], [INF, 7]),
        (
            lambda g, x: g.reduce_sum(g.cast(x, to="int32"), axes=[1], keepdims=0),
            [[[NAN, 1], [1, 2]]],
            [9, 3],
            [9, 4],
        ),
    ],
)
def test_what_nobody_promises_is_masked_and_the_rest_compared(build, values, right, wrong):
    case = hard(build, *values)
    assert accepts(case, right)
    assert not accepts(case, wrong)


@pytest.mark.parametrize(
    ("name", "values", "rounded"),
    [
        ("relu", [[2**24 + 1]], [2**24]),
        ("equal", [[2**24 + 1], [2**24]], [True]),
        ("mul", [[4097], [4097]], [4097**2 - 1]),
    ],
)
def test_integers_may_go_through_float32_only_where_large_ones_are_not_promised(name, values, rounded):
    case = hard(op(name), *values, dtype="int32")
    assert accepts(case, rounded, Standard(STRICT.promises - {"large"}))
    assert not accepts(case, rounded)


def test_an_integer_scatter_is_open_only_where_it_overflows():
    g = Builder(SeededChoices(0), Target("tf"), symbolic=False, style={})
    updates = g.feeding([np.int32([1, 2, 3])], "int32", (3,))
    case = g.finish(g.scatter_nd_zeros(g.constant([[0], [0], [1]], "int64"), updates, shape=[2]))
    case = case.with_feeds([{updates.name: np.int32([2**30, 2**30, 3])}])
    unwrapped = Standard(frozenset(["large"]))
    assert accepts(case, [0, 3], unwrapped) and not accepts(case, [0, 4], unwrapped)


def test_a_write_opens_only_what_it_reaches():
    def build(g, x, y):
        copy = g.clone(x)
        g.apply("copy_", g.select(copy, index=0), g.relu(y))
        return g.neg(copy)

    case = hard(build, [[1, 2], [3, 4]], [NAN, 5], dialect="torch")
    assert accepts(case, [[9, -5], [-3, -4]], LENIENT)
    assert not accepts(case, [[9, 9], [-3, -4]], LENIENT)
    assert not accepts(case, [[9, -5], [9, -4]], LENIENT)


@pytest.mark.parametrize(
    ("build", "values"),
    [
        (op("div"), [np.int32([1]), np.int32([0])]),
        (op("div"), [np.int32([-(2**31)]), np.int32([-1])]),
        (lambda g, x, y: g.div(x, g.cast(y, to="int32")), [np.int32([1]), [NAN]]),
        (lambda g, x, i: g.gather(x, i), [[1, 2, 3], np.int64([3])]),
        (lambda g, x, i: g.gather(x, g.mod(g.cast(i, to="int64"), 2)), [[1, 2, 3], [INF]]),
    ],
)
def test_a_feed_that_could_trap_is_refused(build, values):
    with pytest.raises(Invalid):
        hard(build, *values)


def test_a_stored_case_keeps_its_hard_values():
    case = hard(op("add"), [NAN, -0.0, 3e38, 1e-45], [1, -0.0, 3e38, -INF])
    again = load_case(case.kind, case.files())
    assert [a.tobytes() for a in again.expected()[0]] == [a.tobytes() for a in case.expected()[0]]


def test_noise_and_range_follow_a_precision():
    case, half = hard(lambda g, x: g.mul(g.relu(x), 3), [1.2345, 1e5]), Standard(precision="float16")
    rounded = np.float16([1.2345, INF]) * np.float16(3)
    assert accepts(case, rounded, half) and not accepts(case, rounded)
    assert not accepts(case, rounded * 1.05, half)


def outcomes(workers, route, build, dtype, operands):
    """On ordinary values, and then on hard ones as a campaign draws them."""
    ordinary = [np.arange(1, 65).reshape(8, 8).astype(dtype)] * operands
    case = hard(build, *ordinary)
    feeds = hard_feeds(case, np.random.default_rng(0), 16)
    return [judge(workers, Trial(route, each)) for each in (case, case.with_feeds(feeds))]


@pytest.mark.parametrize(
    ("name", "operator", "dtype", "operands"),
    [
        ("loses_nan", "maximum", "float32", 2),
        ("overflows", "abs", "float32", 1),
        ("loses_tiny", "tanh", "float32", 1),
        ("saturates", "mul", "int32", 2),
    ],
)
def test_a_pass_that_is_wrong_only_on_hard_values_is_found(workers, name, operator, dtype, operands):
    verdicts = outcomes(workers, rewriting(name), op(operator), dtype, operands)
    assert [verdict.outcome for verdict in verdicts] == ["passed", "failed"]


@pytest.mark.parametrize("name", ["reassociate", "fuse", "widen"])
@pytest.mark.parametrize(
    "build",
    [
        lambda g, a, b, c: g.mul(g.mul(a, b), c),
        lambda g, a, b, c: g.div(g.div(g.add(g.mul(a, b), c), a), b),
        lambda g, a, b, c: g.mul(g.add(g.sub(a, b), c), a),
    ],
)
def test_a_pass_that_only_rounds_differently_is_not(workers, name, build):
    verdicts = outcomes(workers, rewriting(name), build, "float32", 3)
    assert [verdict.outcome for verdict in verdicts] == ["passed", "passed"]


def test_a_profile_limits_a_pass_and_strict_values_says_what_lies_outside(workers):
    route, case = rewriting("loses_nan"), hard(op("maximum"), [NAN, 2], [1, 1])
    modest = claimed({"values": ["nan"]}).on_given_inputs()
    profiles = (route.profile, modest, replace(modest, strict=True))
    verdicts = [judge(workers, Trial(replace(route, profile=each), case)) for each in profiles]
    assert [(v.outcome, v.unpromised) for v in verdicts] == [
        ("failed", False),
        ("passed", False),
        ("failed", True),
    ]


def test_a_special_value_on_which_the_baseline_differs_is_no_dispute(workers):
    ort = BUILT_IN["ort"]
    strict = replace(ort, profile=replace(ort.profile, strict=True))
    case = hard(op("reduce_max", axes=[1], keepdims=0), [[1, NAN, 2], [1, 2, 3]])
    assert judge(workers, Trial(strict, case)).outcome == "passed"


def test_every_built_in_route_states_its_promise():
    promises = [route.profile.promise for route in BUILT_IN.values()]
    assert all(promise.source and promise.values < STRICT.promises for promise in promises)


@pytest.mark.parametrize(
    ("name", "build", "values"),
    [
        ("loses_tiny", op("tanh"), [[1e-9, 1]]),
        ("loses_nan", op("maximum"), [[NAN, 2], [1, 1]]),
        ("drops_zero", lambda g, x: g.add(x, g.constant(0, "float32")), [[-0.0, 1]]),
    ],
)
def test_a_repro_shows_the_difference(workers, tmp_path, name, build, values):
    trial = Trial(rewriting(name), hard(build, *values))
    diagnosis = Diagnosis(trial, judge(workers, trial), Blame((), ""), False, 1.0, 1, 0)
    for file, content in repro_files(diagnosis, Finding.of(diagnosis, trial.route.name, {})).items():
        (tmp_path / file).write_bytes(content)
    run = subprocess.run([sys.executable, "repro.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "AssertionError" in run.stderr


def test_a_baseline_that_loses_one_nan_is_no_witness_of_another():
    case = hard(op("reduce_max", axes=[1], keepdims=0), [[NAN, 2], [2, NAN], [1, 2]])
    [[_, x]] = case.expected()
    agreed = Reference(case).conceding([[np.float32([NAN, 2, 2]), x]], STRICT, LENIENT, 4, 32)
    assert not agreed.compare([[np.float32([2, 2, 2]), x]], standard=STRICT).mismatch
    assert agreed.compare([[np.float32([2, 2, 1]), x]], standard=STRICT).mismatch


@pytest.mark.parametrize("extreme", [-1000, 1000])
def test_a_compiler_may_cancel_an_underflow_as_it_may_an_overflow(extreme):
    case = hard(lambda g, x: g.log(g.exp(x)), [extreme, 2, -INF])
    assert accepts(case, [extreme, 2, -INF])
    assert not accepts(case, [extreme, 3, -INF])
    assert not accepts(case, [extreme, 2, -1000])
    assert not accepts(hard(op("exp"), [extreme]), [1e-3])


def test_a_quotient_of_one_value_by_itself_may_be_regrouped_like_any_other():
    case = hard(lambda g, x: g.div(x, g.div(x, x)), [1e20, 3])
    assert accepts(case, [INF, 3]) and not accepts(case, [1e20, INF])


def test_a_wrong_type_counts_where_no_value_is_determined(workers, planted):
    g = Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={})
    x = g.input("float32", (2,))
    case = g.finish(g.cast(g.mul(x, x), to="int32"))
    case = case.with_feeds([dict.fromkeys(case.feeds[0], np.float32([1e9, 1e10]))])
    assert judge(workers, Trial(planted["planted-none"], case)).outcome == "inconclusive"
    assert judge(workers, Trial(planted["planted-dtype"], case)).symptom == "wrong-dtype"
