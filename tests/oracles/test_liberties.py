"""What a correct rewrite or kernel may change, and what it may not."""

import numpy as np
import pytest

from graphrift.cases.case import Operation
from graphrift.generators.builder import Builder, Target
from graphrift.generators.hard_calls import structural
from graphrift.ir.types import Invalid
from graphrift.numerics.standard import LENIENT, STRICT, Standard
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import judge, observe
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN
from tests.oracles.hard import INF, NAN, accepts, hard, op, rewriting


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


@pytest.mark.parametrize(
    ("name", "dialect", "spelling", "in_steps"),
    [
        ("gelu", "onnx", 1, True),
        ("hard_swish", "tf", 0, True),
        ("gelu", "torch", 0, False),
        ("hard_swish", "onnx", 0, False),
    ],
)
def test_a_step_of_a_spelling_may_overflow(name, dialect, spelling, in_steps):
    def overflows(x):
        return accepts(hard(op(name, spelling=spelling), [x], dtype="float16", dialect=dialect), [INF])

    assert overflows(35296) == in_steps and not overflows(100)


def test_the_quotient_under_a_floor_may_underflow_where_it_is_a_step():
    def may_be_zero(x, y, dialect):
        return accepts(hard(op("floor_divide"), [x], [y], dtype="float16", dialect=dialect), [-0.0])

    assert may_be_zero(-1e-4, 1e4, "onnx") and may_be_zero(-1e-7, 8, "onnx")
    assert not may_be_zero(-0.01, 8, "onnx") and not may_be_zero(-1e-4, 1e4, "torch")


@pytest.mark.parametrize(("alpha", "x"), [(0.5, 30000), (1.0, 15000)])
def test_a_product_may_overflow_before_alpha_scales_it(alpha, x):
    case = hard(op("gemm", alpha=alpha), [[x]], [[3]], dtype="float16")
    assert accepts(case, [[INF]]) == (alpha != 1)


def test_the_sum_under_a_mean_or_a_logarithm_may_overflow():
    assert accepts(hard(op("mean_n"), [32768], [32768], dtype="float16"), [INF])
    assert not accepts(hard(op("mean_n"), [32000], [32000], dtype="float16"), [INF])
    assert accepts(hard(op("reduce_log_sum"), [1e4] * 7, dtype="float16"), [INF])
    assert not accepts(hard(op("reduce_log_sum"), [1e4] * 3, dtype="float16"), [INF])


@pytest.mark.parametrize(("values", "is_tie"), [([16, 34], True), ([-30, -20], True), ([3, 4], False)])
def test_elements_that_overflow_or_underflow_are_ties(values, is_tie):
    case = hard(lambda g, x: g.apply_all("top_k", g.exp(x), k=2)[1], values, dtype="float16")
    assert accepts(case, [1, 0]) and accepts(case, [0, 1]) == is_tie


def test_an_omitted_bound_of_a_clip_is_the_largest_number_in_onnx_alone():
    def clipped(dialect):
        return hard(lambda g, x: g.clip(x, g.constant(0, "float16")), [INF], dtype="float16", dialect=dialect)

    assert accepts(clipped("onnx"), [65504]) and not accepts(clipped("torch"), [65504])
    assert next(clipped("onnx").as_onnx_model().spreads(0, STRICT))[0].tolist() == [INF]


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


def test_a_divisor_that_rounding_takes_to_zero_is_no_pass_s_crash(workers):
    g = Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={})
    x = g.feeding([np.float32([1.352])], "float32", (1,))
    case = g.finish(g.mod(g.constant([3], "int32"), g.cast(g.floor(g.div(x, x)), to="int32")))
    trial = Trial(rewriting("reassociate"), case)
    assert observe(workers, trial, Reference(case)).failure
    assert "rounding may make" in judge(workers, trial).message


def test_a_divisor_from_floats_that_is_far_from_zero_cannot_trap():
    g = Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={})
    x = g.feeding([np.float32([2.5])], "float32", (1,))
    case = g.finish(g.mod(g.constant([3], "int32"), g.cast(g.abs(x), to="int32")))
    assert not case.rounding_may_trap(32)


def test_a_zero_point_at_a_tie_may_move_the_ends_of_the_range():
    def codes(g, x):
        return g.apply("dynamic_quantize_linear", x)

    assert accepts(hard(codes, [-10, 1, 10]), [1, 141, 255])
    assert not accepts(hard(codes, [-10, 1, 20]), [1, 93, 255])


def test_a_remainder_below_its_dividend_s_rounding_may_be_zero():
    case = hard(lambda g, x, y: g.div(3, g.fmod(g.add(x, 0.5), y)), [2433.0322, 6.5], [-0.00037468038, 4])
    assert accepts(case, [INF, 1], LENIENT)
    assert not accepts(case, [INF, INF], LENIENT) and not accepts(case, [INF, 1])


def test_a_partial_sum_may_go_through_float32_where_large_integers_are_not_promised():
    case = hard(op("reduce_sum", axes=(0,)), [-3, -(2**24), 33], dtype="int64")
    assert accepts(case, [-16777187], LENIENT) and not accepts(case, [-16777187])
    assert not accepts(hard(op("reduce_sum", axes=(0,)), [-3, -(2**20), 33], dtype="int64"), [0], LENIENT)


def test_the_step_of_a_quantization_gets_no_hard_values():
    operations = [Operation("quantize", ("x", "scale"), ("y",), "")]
    assert structural(operations, dict.fromkeys(("x", "scale"), "float32[2]")) == {"scale"}


@pytest.mark.parametrize(("factor", "excused"), [(1.4140625, True), (1.414, False), (1.375, False)])
def test_a_constant_that_was_rounded_to_float16_may_be_taken_for_its_origin(factor, excused):
    case = hard(lambda g, x: g.mul(x, g.constant(factor, "float32")), [100])
    assert accepts(case, [factor * 100.02]) == excused


def test_a_remainder_is_never_far_beyond_its_divisor():
    assert not accepts(hard(op("fmod"), [1e9], [3]), [64], LENIENT)


@pytest.mark.parametrize(("weight", "excused"), [(3e38, True), (3.0, False)])
def test_a_scale_that_is_folded_into_a_huge_weight_may_spoil_the_padding(weight, excused):
    def build(g, x, w):
        return g.mul(g.apply("conv", x, w, pads=(1, 1)), g.constant([2], "float32"))

    case = hard(build, [[[1]]], [[[weight]]])
    assert accepts(case, [[[NAN, 2 * weight if weight < 10 else INF, NAN]]]) == excused


@pytest.mark.parametrize("division", ["div", "fmod"])
@pytest.mark.parametrize(("rest", "excused"), [(0.002, True), (0.5, False)])
def test_a_float16_sum_that_nearly_cancels_may_be_a_divisor_of_zero(division, rest, excused):
    def build(g, x, w):
        return g.apply(division, g.constant([[3]], "float16"), g.matmul(x, w))

    x, w = np.float16([[3.1, 4.9, -1.3, 2.7, -5.3, 1]]), np.float16([0.37, -0.61, 0.83, 0.29, -0.47, 0])
    w[-1] = rest - x[0].astype(float) @ w.astype(float)
    case = hard(build, x, w[:, None], dtype="float16")
    assert accepts(case, [[NAN if division == "fmod" else INF]]) == excused
