"""Hard values: what is compared under which promise, and what no promise covers."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from graphrift.cases.case import Operation
from graphrift.cases.stored import load_case
from graphrift.extensions.loading import Extensions, pass_routes
from graphrift.extensions.user_file import UserFile
from graphrift.generators.builder import Builder, Target
from graphrift.generators.hard_calls import hard_feeds, structural
from graphrift.ir.types import Invalid
from graphrift.numerics.standard import LENIENT, PROMISES, STRICT, Standard
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import judge, observe
from graphrift.oracles.verdict import Trial
from graphrift.reports.repro import repro_files
from graphrift.routes import BUILT_IN
from graphrift.routes.profile import claimed
from graphrift.triage.blame import Blame
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.finding import Finding

NAN, INF = np.nan, np.inf


def hard(build, *values, dtype="float32", dialect="onnx"):
    """The graph is built on ordinary values, and then called with these."""
    arrays = [np.array(each, dtype) if isinstance(each, list) else each for each in values]
    g = Builder(SeededChoices(0), Target(dialect), symbolic=False, style={})
    inputs = [
        g.feeding([np.arange(1, a.size + 1, dtype=a.dtype).reshape(a.shape)], a.dtype.name, a.shape)
        for a in arrays
    ]
    case = g.finish(build(g, *inputs))
    return case.with_feeds([{value.name: array for value, array in zip(inputs, arrays)}])


def accepts(case, output, standard=STRICT):
    expected, *inputs = case.expected()[0]
    return not Reference(case).compare([[np.array(output, expected.dtype), *inputs]], 32, standard).mismatch


def op(name, **attrs):
    return lambda g, *operands: g.apply(name, *operands, **attrs)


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


def rewriting(name):
    [route] = pass_routes(Extensions((UserFile.read(str(Path(__file__).with_name("rewrites.py")), name),)))
    return route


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


def test_a_wrong_type_counts_where_no_value_is_determined(workers, planted):
    g = Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={})
    x = g.input("float32", (2,))
    case = g.finish(g.cast(g.mul(x, x), to="int32"))
    case = case.with_feeds([dict.fromkeys(case.feeds[0], np.float32([1e9, 1e10]))])
    assert judge(workers, Trial(planted["planted-none"], case)).outcome == "inconclusive"
    assert judge(workers, Trial(planted["planted-dtype"], case)).symptom == "wrong-dtype"


def test_the_reference_s_log_sum_exp_does_not_overflow():
    case = hard(op("reduce_log_sum_exp", axes=(1,), keepdims=0), [[1000, 1000], [-1000, -1000]])
    assert accepts(case, [1000.6931, -999.3069]) and not accepts(case, [INF, -INF])


def test_a_variance_that_one_pass_loses_altogether_leaves_the_result_open():
    def normalized(g, x):
        return g.instance_norm(x, g.constant([1], "float32"), g.constant([0], "float32"))

    assert accepts(hard(normalized, [[[9997.2, 9999.7]]]), [[[-399, 399]]])
    assert not accepts(hard(normalized, [[[7.2, 9.7]]]), [[[-1.01, 1.01]]])


def test_an_operator_whose_time_grows_with_its_operand_gets_no_hard_values():
    operations = [Operation("neg", ("x",), ("y",), ""), Operation("zeta", ("y",), ("z",), "")]
    assert structural(operations, dict.fromkeys("xyz", "float32[2]")) == {"x", "y"}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_product_may_be_distributed_over_a_difference(dtype):
    def build(g, x, y, z):
        return g.mul(g.sub(x, y), z)

    assert accepts(hard(build, [INF], [2], [INF], dtype=dtype), [NAN])
    assert accepts(hard(build, [1], [1], [-1], dtype=dtype), [0.0])
    assert not accepts(hard(build, [3], [2], [5], dtype=dtype), [NAN])


def test_a_variance_that_overflows_may_be_nan():
    assert accepts(hard(op("reduce_var", axes=(0,)), [1e20, -2]), [NAN])
    assert not accepts(hard(op("reduce_var", axes=(0,)), [1e9, -2]), [INF])


def test_a_kernel_that_a_correct_pass_chooses_is_not_that_pass_s_bug(workers):
    case = hard(lambda g, x: g.log(g.apply("softmax", x, axis=0)), [-2, NAN], dtype="float64")
    trial = Trial(rewriting("fuse"), case)
    if observe(workers, trial, Reference(case)).outcome == "passed":
        pytest.skip("this ONNX Runtime keeps NaN in a float64 LogSoftmax")
    verdict = judge(workers, trial)
    assert verdict.outcome == "inconclusive" and "onnxruntime runs it wrongly" in verdict.message


def test_the_logarithm_of_what_has_underflowed_is_open_with_all_that_follows():
    def build(g, x):
        logs = g.log(g.apply("softmax", x, axis=1))
        return g.sub(logs, g.reduce_mean(logs, axes=(0, 1)))

    assert accepts(hard(build, [[-60, 60]] * 12), [[-60, 60]] * 12)


def test_a_float16_kernel_that_only_its_neighbours_hid_is_not_a_pass_s_bug(workers):
    def build(g, x, y):
        summed = g.apply("scatter_elements", g.add(x, y), g.constant([0], "int64"), x, reduction="add")
        return g.reduce_sum(summed)

    case = hard(build, [3], [2], dtype="float16")
    assert judge(workers, Trial(BUILT_IN["ort"], case)).outcome == "passed"
    assert judge(workers, Trial(rewriting("widen"), case)).outcome in ("unsupported", "passed")


def test_an_open_parameter_opens_its_channel_and_no_other():
    def build(g, x, scale):
        return g.apply("batch_norm", x, scale, *(g.constant([1, 1], "float32") for _ in range(3)))

    case = hard(build, [[[1, 1], [1, 1]]], [3e38, 2])
    assert accepts(case, [[[NAN, NAN], [1, 1]]]) and not accepts(case, [[[1, 1], [NAN, 1]]])


def test_one_element_may_be_exact_beside_one_that_is_rounded():
    def build(g, x, y):
        return g.equal(ratio := g.div(x, y), g.apply("hardmax", ratio, axis=0))

    case = hard(build, [0.785, -0.411], [0.785, -0.411])
    assert not Reference(case).compare([[np.array([False, True]), *case.feeds[0].values()]], 192).mismatch


def test_a_product_may_spread_a_nan_that_is_not_promised():
    case = hard(op("matmul"), [[NAN, 1], [1, 1]], [[1, 1], [1, 1]])
    assert accepts(case, [[0, 0], [0, 0]], LENIENT) and not accepts(case, [[NAN, NAN], [0, 0]])


def test_a_norm_may_lose_what_is_too_small_to_square():
    def build(g, x):
        return g.div(x, g.apply("reduce_l2", x, axes=(0,)))

    assert accepts(hard(build, [1e-19]), [INF]) and not accepts(hard(build, [1e-2]), [INF])
    assert accepts(hard(op("lp_normalize"), [1e-13], dialect="torch"), [0.1])


def test_without_a_promise_a_float16_sum_may_flush_its_terms():
    case = hard(op("matmul"), [[1, 1]], [[5.6e-5], [4.3e-5]], dtype="float16")
    assert accepts(case, [[0]], LENIENT) and not accepts(case, [[0]])


def test_without_a_promise_a_function_s_large_result_is_open():
    case = hard(lambda g, x: g.apply("pow", x, -2), [1e-19])
    assert accepts(case, [INF], LENIENT) and not accepts(case, [INF])


def test_ones_that_cancel_may_do_so_after_a_tiny_term_is_added():
    case = hard(lambda g, x, y: g.add(g.sub(x, x), y), [1], [1e-6])
    assert accepts(case, [1.013279e-06]) and not accepts(case, [1e-5])


def test_a_softmax_is_open_at_plus_infinity_alone():
    assert accepts(hard(op("softmax"), [3, INF]), [0, 1])
    assert not accepts(hard(op("softmax"), [3, NAN]), [0, 1])


def test_a_norm_that_may_be_written_out_is_not_held_to_its_whole_range():
    def build(g, x):
        return g.apply("rms_norm", x, g.constant([1, 1], "float32"))

    assert accepts(hard(build, [1.8e19, -9e18]), [0, 0]) and not accepts(hard(build, [1e9, -9e8]), [0, 0])


def test_onnx_does_not_say_what_a_pool_makes_of_nan():
    pool = op("max_pool", kernel_shape=(2,))
    assert accepts(hard(pool, [[[NAN, 1]]]), [[[1]]])
    assert not accepts(hard(pool, [[[NAN, 1]]], dialect="torch"), [[[1]]])


def test_tied_indices_stay_open_where_their_weights_cancel():
    def build(g, x):
        return g.matmul(g.constant([[1, -1]], "int64"), g.apply("argsort", x, axis=0))

    assert accepts(hard(build, [[0], [0]]), [[1]]) and accepts(hard(build, [[0], [0]]), [[-1]])


def test_a_quantization_never_wraps():
    def build(g, x, zero):
        return g.apply("quantize", x, g.constant(0.05, "float32"), zero)

    with pytest.raises(Invalid):
        hard(build, [7], np.array(10, "int8"))


def test_a_quotient_that_rounding_takes_to_zero_may_divide_any_element():
    def build(g, x):
        return g.div(x, g.apply("floor_divide", y := g.sin(x), y))

    case = hard(build, np.linspace(0.5, 1.5, 2000, dtype="float32"))
    results = [[np.full(2000, INF, "float32"), *case.feeds[0].values()]]
    assert not Reference(case).compare(results, 192).mismatch


def test_what_is_added_to_large_terms_that_cancel_may_be_lost():
    def build(g, x, y):
        return g.apply("cosh", g.add(g.sub(x, x), y))

    assert accepts(hard(build, [1e24], [1e16]), [1]) and not accepts(hard(build, [1e12], [1e16]), [1])


def test_each_row_of_two_has_its_own_cancellation():
    def build(g, x):
        return g.apply("layer_norm", x, g.constant([1, 1], "float32"), epsilon=5e-13)

    case = hard(build, [[1.8, 0.01], [1.0836239, 1.083984]])
    assert accepts(case, [[1, -1], [-0.9995, 1.0002]]) and not accepts(case, [[1.01, -1], [-1, 1]])


def test_the_factors_in_front_of_a_norm_may_be_squared_apart():
    def build(g, x):
        return g.apply("lp_normalize", g.mul(x, [0, 1]))

    assert accepts(hard(build, [1e20, 3]), [NAN, NAN]) and not accepts(hard(build, [1e9, 3]), [NAN, NAN])


def test_an_overflow_may_saturate_where_infinity_is_not_promised():
    case = hard(op("square"), [1e20, 2])
    assert accepts(case, [3.4028235e38, 4], Standard(frozenset({"large"})))
    assert not accepts(case, [0, 5], Standard(frozenset({"large"})))


def test_what_follows_from_an_overflow_is_open_behind_a_clip_too():
    case = hard(lambda g, x: g.clip(g.log(g.exp(x)), -3, 3), [100, 2])
    assert accepts(case, [NAN, 2]) and not accepts(case, [3, NAN])
