"""The answers of an ONNX case: held against ONNX Runtime, and open exactly where ONNX leaves them open."""

from itertools import islice

import numpy as np
import pytest

from graphrift.cases.limits import TooLarge
from graphrift.cases.onnx_model import sizes
from graphrift.numerics.standard import STRICT, Standard
from graphrift.oracles.compare import Reference
from graphrift.routes.ort import BASELINE
from graphrift.runner.messages import Task

X = np.random.default_rng(0).normal(size=(2, 3, 7, 6))
IMAGE = "g (float[2,3,7,6] x) => (float[?,?,?,?] y)"
WINDOW = "kernel_shape=[3,2], strides=[2,3], pads=[1,0,1,1]"

AGREED = {
    "softmax-11": (11, IMAGE + "{ y = Softmax(x) }"),
    "log-softmax-11": (11, IMAGE + "{ y = LogSoftmax<axis=-2>(x) }"),
    "hardmax-11": (11, IMAGE + "{ y = Hardmax<axis=2>(x) }"),
    "unsqueeze-11": (11, "g (float[2,3,7,6] x) => (float[?,?,?,?,?,?] y) { y = Unsqueeze<axes=[1,0]>(x) }"),
    "batch-norm-9": (9, IMAGE + "<float[3] a={1,2,3}> { y = BatchNormalization(x, a, a, a, a) }"),
    "max-pool": (19, IMAGE + f"{{ y = MaxPool<{WINDOW}, dilations=[2,1], ceil_mode=1>(x) }}"),
    "average-pool": (19, IMAGE + f"{{ y = AveragePool<{WINDOW}>(x) }}"),
    "average-pool-with-pads": (
        19,
        IMAGE + f"{{ y = AveragePool<{WINDOW}, count_include_pad=1, ceil_mode=1>(x) }}",
    ),
    "loop": (
        18,
        """g (float[2,3,7,6] x) => (float[2,3,7,6] y, float[3,2,3,7,6] z) <int64 n={3}> {
            y, z = Loop(n, , x) <body = b (int64 i, bool c, float[2,3,7,6] s) => (bool d, t, u) {
                d = Identity(c)  t = Add(s, x)  u = Neg(s) }> }""",
    ),
    "scan": (
        18,
        """g (float[2,3,7,6] x) => (float[2,7,6] y, float[2,7,3,6] z) <int64[1] a={1}> {
            first = ReduceMax<keepdims=0>(x, a)
            y, z = Scan(first, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
                scan_output_axes=[2], body = b (float[2,7,6] s, float[2,7,6] e) => (t, u) {
                t = Sub(e, s)  u = Neg(t) }> }""",
    ),
    "function": (
        18,
        IMAGE
        + """{ h = my.F<slope=0.5>(x)  y = my.F(h) }
        <domain: "my", opset_import: ["" : 18]>
        F <slope: float = 3.0> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }""",
    ),
    "integer-sum": (
        13,
        "g (float[2,3,7,6] x) => (int32 y) { i = Cast<to=6>(x)  y = ReduceSumSquare<keepdims=0>(i) }",
    ),
    "dequantize-13": (13, IMAGE + "<float s={0.1}> { q = QuantizeLinear(x, s)  y = DequantizeLinear(q, s) }"),
    "sequence": (18, IMAGE + "{ s = SplitToSequence<axis=1>(x)  y = ConcatFromSequence<axis=0>(s) }"),
}


@pytest.mark.parametrize("name", AGREED)
def test_agrees_with_onnx_runtime_and_notices_a_small_error(onnx_case, workers, name):
    opset, graph = AGREED[name]
    case = onnx_case(graph, opset, x=X)
    reply = workers.run("onnxruntime", Task(case.program(), BASELINE.stages, case.feeds), 30)
    assert reply.failure is None
    comparison = Reference(case).compare(reply.results)
    assert (comparison.mismatch, comparison.compared) == (None, len(case.output_names()))
    y = reply.results[0][0]
    y.flat[0] += 0.01 if y.dtype.kind == "f" else 1
    assert Reference(case).compare(reply.results).mismatch.wrong.sum() == 1


OPEN = {
    "cast": ("(float[3] x) => (int8[3] y) { y = Cast<to=3>(x) }", [np.nan, 127.5, 128], [1, 0, 1]),
    "zero-divisor": ("(int32[3] x) => (int32[3] y) { y = Div(x, x) }", [2, 0, -1], [0, 1, 0]),
    "integer-overflow": ("(int32[2] x) => (int32[2] y) { y = Mul(x, x) }", [46340, 46341], [0, 1]),
    "float-overflow": ("(float[2] x) => (float[2] y) { s = Mul(x, x)  y = Sqrt(s) }", [2, 1e30], [0, 1]),
    "pole-is-defined": ("(float[2] x) => (float[2] y) { y = Log(x) }", [0, -1], [0, 0]),
    "nan-row": (
        "(float[2,2] x) => (float[2] y) <int64[1] a={1}> { s = Sqrt(x)  y = ReduceMax<keepdims=0>(s, a) }",
        [[1, 4], [-1, 4]],
        [0, 1],
    ),
    "moved-along": (
        "(float[2] x) => (float[3] y) <int64[3] i={1,1,0}> { r = Relu(x)  g = Gather(r, i)  y = Neg(g) }",
        [np.nan, 1],
        [0, 0, 1],
    ),
    "not-selected": (
        "(float[2] x) => (float[2] y) { r = Relu(x)  c = IsNaN(x)  y = Where(c, x, r) }",
        [np.nan, 1],
        [0, 0],
    ),
    "written-twice": (
        "(float[3] x) => (float[3] y) <int64[3] i={2,-1,0}> { y = ScatterElements(x, i, x) }",
        [1, 2, 3],
        [0, 0, 1],
    ),
    "random": ("(float[2] x) => (float[2] y) { r = RandomUniformLike(x)  y = Add(x, r) }", [1, 2], [1, 1]),
    "shape-of-open": ("(float[2] x) => (int64[1] y) { r = RandomUniformLike(x)  y = Shape(r) }", [1, 2], [0]),
    "open-index": ("(float[1] x) => (float[1] y) { i = Cast<to=7>(x)  y = Gather(x, i) }", [1e30], None),
    "open-branch": (
        """(float[1] x) => (float[1] y) { r = RandomUniformLike(x)  c = Less(r, x)
            y = If(c) <then_branch = t () => (a) { a = Neg(x) },
                else_branch = e () => (b) { b = Abs(x) }> }""",
        [0.5],
        None,
    ),
}


@pytest.mark.parametrize("name", OPEN)
def test_what_is_left_open(onnx_case, name):
    graph, x, mask = OPEN[name]
    case = onnx_case(f"g {graph}", x=x)
    spread = next(case.spreads(0, Standard(frozenset(["nan", "large"]))))[0]
    unknown = spread is None or case.expected()[0][0] is None
    assert (None if unknown else np.isinf(spread).tolist()) == mask


def attention(layers):
    """Scores under a mask of the largest float, as transformers have it."""
    chain = " ".join(f"h{n + 1} = MatMul(h{n}, w)" for n in range(layers))
    return f"""g (float[2] x, float[2] mask) => (float[2] y)
        <float one={{1}}, float low={{-3.4028235e38}}, float[2,2] w={{0.6,0.8,-0.8,0.6}}> {{
        hidden = Sub(one, mask)  bias = Mul(hidden, low)  scores = Add(x, bias)  h0 = Softmax(scores)
        {chain}  y = Identity(h{layers}) }}"""


@pytest.mark.parametrize("layers", [1, 100])
def test_noise_excuses_rounding_and_no_more_behind_an_attention_mask(onnx_case, layers):
    case = onnx_case(attention(layers), x=[0.3, 2], mask=[1, 0])
    [[y, *inputs]] = case.expected()
    spread = next(case.spreads(0, STRICT))[0]
    assert 0 < spread.max() < 1e-4
    assert Reference(case).compare([[y + np.float32(0.01), *inputs]]).mismatch.symptom == "wrong-value"


def test_large_model_draws_its_noise_in_two_lots(onnx_case):
    small, large = (onnx_case(attention(layers), x=[0.3, 2], mask=[1, 1]) for layers in (1, 100))
    assert [len(list(islice(case.spreads(0, STRICT), 3))) for case in (small, large)] == [3, 2]


def test_float16_overflow_that_a_wider_type_avoids_is_excused(onnx_case):
    case = onnx_case("g (float16[2] x) => (float16[2] y) { s = Mul(x, x)  y = Sqrt(s) }", x=[2, 1000])
    [x] = case.feeds[0].values()
    assert Reference(case).compare([[x, x]]).mismatch is None
    assert Reference(case).compare([[x + 1, x]]).mismatch.wrong.tolist() == [True, False]


def test_given_outputs_are_the_answer_and_ours_is_not_noise(onnx_case):
    given = np.array([5, 6], np.float32)
    case = onnx_case("g (float[2] x) => (float[2] y) { y = Exp(x) }", outputs=[[given]], x=[0, 1])
    [x] = case.feeds[0].values()
    assert Reference(case).compare([[given, x]]).mismatch is None
    assert Reference(case).compare([[np.exp(x), x]]).mismatch.wrong.all()


def test_given_outputs_need_no_evaluation(onnx_case):
    given = np.array([5, 6], np.float32)
    case = onnx_case("g (float[2] x) => (float[2] y) { y = my.Unknown(x) }", outputs=[[given]], x=[0, 1])
    assert Reference(case).compare([[given + 1, case.feeds[0]["x"]]]).mismatch.symptom == "wrong-value"
    assert not any(case.reductions())


def test_size_that_comes_about_at_run_time_is_refused(onnx_case):
    case = onnx_case("g (int64[2] x) => (float[?,?] y) { y = ConstantOfShape(x) }", x=[10**6, 10**6])
    with pytest.raises(TooLarge, match=r"'y' of ConstantOfShape would take 3,725\.3 GiB"):
        case.expected()


def test_endless_loop_is_refused(onnx_case, monkeypatch):
    monkeypatch.setattr(sizes, "STEPS", 100)
    graph = """g (float x, bool go) => (float y) { y = Loop(, go, x)
        <body = b (int64 i, bool c, float s) => (bool d, float t) { d = Identity(c)  t = Neg(s) }> }"""
    with pytest.raises(TooLarge, match="nodes; give its loops fewer trips"):
        onnx_case(graph, x=1, go=True).expected()


@pytest.mark.parametrize(
    ("shape", "zero", "product"), [("", 1, [[-32003], [-378]]), ("[2]", [255, 0], [[-253], [-503]])]
)
def test_an_integer_product_takes_off_its_zero_points(onnx_case, shape, zero, product):
    case = onnx_case(
        f"g (uint8[2,2] a, int8[2,1] b, uint8{shape} z) => (int32[2,1] y) {{ y = MatMulInteger(a, b, z) }}",
        a=[[255, 2], [4, 1]],
        b=[[-126], [1]],
        z=zero,
    )
    assert case.expected()[0][0].tolist() == product
