"""What counts as a difference, and what rounding excuses."""

import numpy as np
import pytest

from graphrift.generators.builder import Builder, Target
from graphrift.ir.types import Invalid
from graphrift.numerics.standard import Standard
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.routes import BUILT_IN


def builder():
    return Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={})


def fed(g, values, dtype="float32"):
    array = np.array(values, dtype)
    return g.feeding([array], dtype, array.shape)


def symptom(case, output):
    mismatch = Reference(case).compare([[np.asarray(output), *case.feeds[0].values()]]).mismatch
    return mismatch and mismatch.symptom


@pytest.fixture
def doubled():
    g = builder()
    return g.finish(g.mul(fed(g, [1, 2, 3]), 2))


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (np.float32([2, 4, 6]), None),
        (np.float32([2, 4, 6.0000005]), None),
        (np.float32([2, 4, 6.06]), "wrong-value"),
        (np.float32([2, 4, np.nan]), "wrong-value"),
        (np.float32([2, 4, np.inf]), "wrong-value"),
        (np.float32([4, 2, 6]), "wrong-value"),
        (np.float32([[2, 4, 6]]), "wrong-shape"),
        (np.float32([2, 4]), "wrong-shape"),
        (np.float64([2, 4, 6]), "wrong-dtype"),
    ],
)
def test_symptoms(doubled, output, expected):
    assert symptom(doubled, output) == expected


def test_an_input_must_be_unchanged(doubled):
    mismatch = Reference(doubled).compare([[np.float32([2, 4, 6]), np.float32([2, 4, 6])]]).mismatch
    assert (mismatch.symptom, mismatch.tensor) == ("wrong-value", 1)


def test_integers_are_exact_however_large():
    g = builder()
    case = g.finish(g.add(fed(g, [2**40], "int64"), 1))
    assert symptom(case, [2**40 + 1]) is None
    assert symptom(case, [2**40]) == "wrong-value"


def test_a_jump_after_rounding_is_excused_only_at_the_edge():
    g = builder()
    case = g.finish(g.floor(g.mul(g.div(1, fed(g, [41, 41])), fed(g, [41, 61]))))
    assert case.expected()[0][0].tolist() == [0, 1]
    assert symptom(case, np.float32([1, 1])) is None
    assert symptom(case, np.float32([1, 2])) == "wrong-value"


@pytest.mark.parametrize(
    ("last", "hasty", "drawn"), [("neg", True, 12), ("neg", False, 99), ("floor", True, 99)]
)
def test_a_search_stops_sampling_at_a_glaring_error_that_no_jump_could_explain(
    monkeypatch, last, hasty, drawn
):
    g = builder()
    case, samples = g.finish(g.apply(last, g.mul(fed(g, [1, 2]), 1.7))), []
    spreads = type(case).spreads
    monkeypatch.setattr(type(case), "spreads", lambda *a: (samples.append(s) or s for s in spreads(*a)))
    assert Reference(case, hasty=hasty).compare([[np.float32([9, 9]), *case.feeds[0].values()]], 99).mismatch
    assert len(samples) == drawn


def test_numbers_that_differ_by_rounding_may_come_out_equal():
    g = builder()
    x = fed(g, [41, 41])
    case = g.finish(g.greater_equal(g.mul(g.div(1, x), x), fed(g, [1, 2])))
    assert case.expected()[0][0].tolist() == [False, False]
    assert symptom(case, [True, False]) is None
    assert symptom(case, [True, True]) == "wrong-value"


def test_a_product_may_be_fused_into_one_user_and_rounded_for_another():
    g = builder()
    product = g.mul(fed(g, [3000.7]), fed(g, [1234.567]))
    assert symptom(g.finish(g.sub(product, product)), np.float32([0.1])) is None


def test_a_jump_on_exact_operands_is_not_excused():
    g = builder()
    assert symptom(g.finish(g.floor(g.neg(fed(g, [2])))), np.float32([-3])) == "wrong-value"


def test_a_power_of_a_negative_base_is_compared():
    g = builder()
    assert symptom(g.finish(g.pow(g.sub(fed(g, [1]), 4), 2)), np.float32([8])) == "wrong-value"


def test_half_precision_may_accumulate_in_half_precision():
    g = builder()
    terms = np.random.default_rng(0).uniform(0, 0.4, 512).astype("float16")
    case = g.finish(g.reduce_sum(fed(g, terms, "float16"), keepdims=0))
    assert symptom(case, terms.cumsum(dtype="float16")[-1]) is None
    assert symptom(case, terms[:256].sum()) == "wrong-value"


def test_a_tiny_addend_still_counts_in_front_of_a_logarithm():
    g = builder()
    case = g.finish(g.log(g.add(g.relu(fed(g, [-1])), 1e-9)))
    assert symptom(case, np.float32([-np.inf])) == "wrong-value"


def test_a_size_that_rounding_decides_is_not_compared():
    g = builder()
    case = g.finish(g.argwhere(g.less(g.silu(fed(g, [-16.5, -1])), 0)))
    comparison = Reference(case).compare([[np.array([[1]]), *case.feeds[0].values()]])
    assert (comparison.mismatch, comparison.compared) == (None, 0)


@pytest.mark.parametrize(
    "undefined",
    [
        lambda g: g.sqrt(fed(g, [-1])),
        lambda g: g.cast(fed(g, [3e9]), to="int32"),
        lambda g: g.div(fed(g, [1], "int32"), 0),
        lambda g: g.add(fed(g, [2**31 - 1], "int32"), 1),
        lambda g: g.mul(fed(g, [2**40], "int64"), 2**40),
        lambda g: g.equal(fed(g, [1]), 1.000001),
        lambda g: g.unique(fed(g, [1, 3, 1.000001])),
        lambda g: g.nonzero(fed(g, [1e-7])),
        lambda g: g.argsort(fed(g, [1, 1])),
        lambda g: g.scatter_nd(fed(g, [0, 0]), fed(g, [[1], [1]], "int64"), fed(g, [1, 2])),
    ],
)
def test_a_result_that_specifications_leave_open_is_never_built(undefined):
    with pytest.raises(Invalid):
        undefined(builder())


def test_a_remainder_may_cancel_by_a_rounding_of_its_dividend_and_no_more():
    g = Builder(SeededChoices(), Target("torch"), symbolic=False, style={})
    case = g.finish(g.apply("mod", g.fed(np.float32([3])), g.fed(np.float32([0.03])), spelling=0))
    ((_, *inputs),) = case.expected()
    standard = BUILT_IN["inductor"].profile.standard
    assert not Reference(case).compare([[np.float32([0]), *inputs]], standard=standard).mismatch
    assert Reference(case).compare([[np.float32([0.03]), *inputs]], standard=standard).mismatch


def test_a_quantization_may_round_at_the_ends_of_its_range():
    g = builder()
    scale, zero = g.constant(1.25, "float32"), g.constant(0, "int8")
    case = g.finish(g.dequantize(g.quantize(fed(g, [0, 0.624999]), scale, zero), scale, zero))
    assert symptom(case, np.float32([1.5e-5, 1.25])) is None
    assert symptom(case, np.float32([1e-2, 0])) == "wrong-value"


@pytest.mark.parametrize(("promises", "wrong"), [((), False), (("tiny",), True)])
def test_a_subnormal_float16_may_be_flushed_unless_tiny_results_are_promised(promises, wrong):
    g = builder()
    case = g.finish(g.mul(fed(g, [0.0005], "float16"), fed(g, [0.1], "float16")))
    results = [[np.float16([0]), *case.feeds[0].values()]]
    assert bool(Reference(case).compare(results, standard=Standard(frozenset(promises))).mismatch) == wrong


@pytest.mark.parametrize(("operand", "wrong"), [(-10.0, False), (-9.0, True)])
def test_a_function_of_float16_may_flush_only_a_subnormal_result(operand, wrong):
    g = builder()
    case = g.finish(g.exp(fed(g, [operand], "float16")))
    results = [[np.float16([0]), *case.feeds[0].values()]]
    assert bool(Reference(case).compare(results, standard=Standard()).mismatch) == wrong
