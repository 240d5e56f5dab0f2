"""What the oracle lets pass, and what it does not, on graphs in torch's and TensorFlow's own operators."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from graphrift.cases.eager import kinds, source
from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.graph import GRAPH_FILE, Graph, Node
from graphrift.cases.stored import load_case
from graphrift.fxtext import Ref, Symbol
from graphrift.ir.types import Invalid
from graphrift.numerics.standard import ORDINARY, STRICT
from graphrift.oracles.compare import Reference
from graphrift.oracles.eager import ask
from graphrift.reduction.search import Search

f32 = partial(np.array, dtype=np.float32)


@pytest.fixture
def tf_case(workers):
    def make(op, attributes=(), **feed):
        node = Node("y", f"tf.raw_ops.{op}", (), {name: Ref(name) for name in feed} | dict(attributes))
        graph = Graph("tf", dict.fromkeys(feed, ()), [node], ["y"])
        return EagerCase(graph, [feed], ask(workers, graph, [feed], "outputs"), partial(ask, workers))

    return make


def accepts(case, output, standard=ORDINARY):
    expected, *inputs = case.expected()[0]
    return (
        Reference(case).compare([[np.array(output, expected.dtype), *inputs]], 32, standard).mismatch is None
    )


@pytest.mark.parametrize(
    ("body", "feed", "right", "wrong"),
    [
        ("a = x * 10.0; y = a.floor(); return y", {"x": f32([0.7, 0.25])}, [6, 2], [7, 3]),
        ("y = x.sum(1); return y", {"x": f32([[1e8, 1, -1e8], [1, 2, 3]])}, [1, 6], [1, 6.01]),
        ("y = x.long(); return y", {"x": f32([np.nan, 1e30, 2.5])}, [0, 5, 2], [0, 5, 3]),
        ("a = x.int(); y = a + 1; return y", {"x": f32([np.nan, 2.5])}, [9, 3], [9, 4]),
        ("y = x.argsort(); return y", {"x": f32([0, 0, -1])}, [2, 1, 0], [0, 1, 2]),
        ("y = x.argmax(1); return y", {"x": f32([[0, 0, -1]])}, [0], [1]),
        ("a = x - 3; b = a ** 2; y = b.sqrt(); return y", {"x": f32([1, 2])}, [2, 1], [2, 1.01]),
        ("y = x.relu(); return y", {"x": f32([np.nan, 1])}, [0, 1], [0, 2]),
        (
            "y = x.index_put((i,), u); return y",
            {"x": f32([0, 0]), "i": np.array([0, 0, 1]), "u": f32([1, 2, 3])},
            [1, 3],
            [2, 0],
        ),
        (
            "y = x.index_put((i,), u, True); return y",
            {"x": f32([0, 0]), "i": np.array([0, 0, 1]), "u": f32([1, 2, 3])},
            [3, 3],
            [2, 3],
        ),
        (
            "y = torch.empty_like(x); a = y[:1]; b = a.fill_(4); return y",
            {"x": f32([1, 2])},
            [4, 77],
            [5, 0],
        ),
        (
            "y = x.prod(1); return y",
            {"x": f32([[1e9, 1e-9] * 5, [1e3, 1e-3] * 5])},
            [np.inf, 1],
            [1, 1.01],
        ),
        (
            "y = torch.nn.functional.interpolate(x, (1, 3), mode='bilinear', align_corners=True); return y",
            {"x": np.array([[[[3, 6]]]], np.uint8)},
            [[[[3, 4, 6]]]],
            [[[[4, 5, 6]]]],
        ),
        (
            "y = torch.nn.functional.interpolate(x, (1, 3)); return y",
            {"x": np.array([[[[3, 6]]]], np.uint8)},
            [[[[3, 3, 6]]]],
            [[[[3, 4, 6]]]],
        ),
        ("y = torch.round(x, decimals=1); return y", {"x": f32([0.25, 0.61])}, [0.3, 0.6], [0.2, 0.7]),
        (
            "a = torch.linspace(0, 1, 3, dtype=torch.int64); b = torch.linspace(0, 2, 3, dtype=torch.int64); "
            "c = b + x; y = torch.cat([a, c]); return y",
            {"x": np.int64([0, 0, 0])},
            [0, 1, 1, 0, 1, 2],
            [0, 0, 1, 0, 0, 2],
        ),
        (
            "y = torch.nn.functional.grid_sample(x, g, 'nearest', 'zeros', False); return y",
            {"x": f32([[[[1, 2]]]]), "g": f32([[[[3e-8, 0], [0.5, 0]]]])},
            [[[[2, 2]]]],
            [[[[1, 1]]]],
        ),
        ("y = x.clone(); v = y[1:]; w = v.mul_(0.1); return y", {"x": f32([1, 2])}, [1, 0.2], [1, 2]),
    ],
)
def test_torch_results_are_open_only_where_rounding_or_the_specification_says(
    torch_case, body, feed, right, wrong
):
    case = torch_case(body, **feed)
    assert accepts(case, right)
    assert not accepts(case, wrong)


@pytest.mark.parametrize("call", ["torch.rand_like(x)", "torch.nn.functional.dropout(x, 0.01, True)"])
def test_random_results_do_not_count_as_compared(torch_case, call):
    case = torch_case(f"a = {call}; y = a + 1; return y", x=f32([1, 2]))
    comparison = Reference(case).compare([[f32([50, 50]), f32([1, 2])]])
    assert (comparison.mismatch, comparison.compared) == (None, 0)


def test_an_input_that_the_graph_writes_to_is_compared(torch_case):
    case = torch_case("a = x.add_(1); y = a * 2; return y", x=f32([1, 2]))
    assert Reference(case).compare([[f32([4, 6]), f32([2, 3])]]).mismatch is None
    assert Reference(case).compare([[f32([4, 6]), f32([1, 2])]]).mismatch.tensor == 1


def test_tensorflow_results_are_open_only_where_the_specification_says(tf_case):
    indices, updates = np.array([[0], [0], [1]]), f32([1, 2, 3])
    overwritten = tf_case("TensorScatterUpdate", tensor=f32([0, 0]), indices=indices, updates=updates)
    assert accepts(overwritten, [1, 3]) and not accepts(overwritten, [2, 4])
    summed = tf_case("ScatterNd", indices=indices, updates=updates, shape=np.array([2]))
    assert accepts(summed, [3, 3]) and not accepts(summed, [2, 3])
    tied = tf_case("ArgMax", input=f32([[0, 0], [0, 1]]), dimension=np.array(1))
    assert accepts(tied, [1, 1]) and not accepts(tied, [0, 0])
    cast = tf_case("Cast", {"DstT": Symbol("tf.int8")}, x=f32([300, 3]))
    assert accepts(cast, [127, 3]) and not accepts(cast, [127, 4])


def test_a_stored_case_is_judged_as_the_original_without_a_worker(torch_case):
    case = torch_case("a = x[..., :2] * 10.0; y = a.floor(); return y", x=f32([0.7, 0.25, 9]))
    stored = load_case(case.kind, case.files())
    assert stored.program() == case.program()
    assert accepts(stored, [6, 2]) and not accepts(stored, [7, 3])


@pytest.mark.parametrize(
    "node",
    [
        ["y", "os.getcwd", [], {}],
        ["y", "torch.ops.aten.from_file.default", ["a"], {}],
        ["y = 1; z", "torch.relu", [{"ref": "x"}], {}],
        ["y", "torch.relu", [{"symbol": "torch.load"}], {}],
        ["y", "torch.relu", [], {"a=1, b": 2}],
        ["y", "getattr", [{"ref": "x"}, "__class__"], {}],
    ],
)
def test_a_stored_case_cannot_bring_its_own_code(torch_case, node):
    files = dict(torch_case("y = x.relu(); return y", x=f32([1])).files())
    files[GRAPH_FILE] = json.dumps(json.loads(files[GRAPH_FILE]) | {"nodes": [node]}).encode()
    with pytest.raises(Invalid, match=r"not allowed|cannot name"):
        load_case("native", files)


def test_literals_read_back_as_they_were():
    values = ["a\n'''\"\\\u2028", b"\xff", -float("inf"), 1e-7, (1,), [None, ...], slice(1, None), 1 - 2j]
    graph = Graph("torch", {}, [Node("y", "torch.cat", (values,))], ["y"])
    (node,) = Graph.load(graph.files()).nodes
    assert eval(source.literal(graph, node.args[0], {})) == values


def test_an_operator_has_one_name_in_every_spelling():
    spellings = ["torch.ops.aten.add_.Tensor", "Tensor.add", "operator.add", "tf.raw_ops.AddV2"]
    assert set(map(kinds.base, spellings)) == {"add"}


def test_a_hard_python_number_is_kept_only_where_it_matters(torch_case):
    case = torch_case("a = x * 1e30; y = torch.add(a, x, alpha=1e-20); return y", x=f32([1, 2]))
    search = Search(case, lambda other: "alpha=" in (text := other.program().source) and "1e+30" in text)
    search.run(cosmetic=False)
    assert "alpha=2.0" in search.case.program().source


def test_a_deviation_of_large_numbers_must_not_overflow(torch_case):
    assert not accepts(torch_case("y = x.std(0, keepdim=True); return y", x=f32([1e19, -2])), [np.inf])


def test_a_mode_is_among_a_node_s_settings(torch_case):
    case = torch_case("y = torch.div(x, x, rounding_mode='floor'); return y", x=f32([1, 2]))
    assert [each.detail for each in case.operations()] == ["rounding_mode='floor'"]


def test_an_interpolation_may_overflow_between_the_largest_numbers(torch_case):
    body = "y = torch.nn.functional.interpolate(x, size=3, mode='linear'); return y"
    assert accepts(torch_case(body, x=f32([[[-3e38, 3e38]]])), [[[-3e38, np.inf, 3e38]]])
    assert not accepts(torch_case(body, x=f32([[[-3e30, 3e30]]])), [[[-3e30, np.inf, 3e30]]])


def test_evenly_spaced_numbers_have_the_error_of_their_ends(torch_case):
    case = torch_case("a = torch.linspace(-300.1, 300, 3); y = a + x; return y", x=f32([0, 0, 0]))
    assert accepts(case, [-300.1, -0.05005, 300]) and not accepts(case, [-300.1, -0.06, 300])


@pytest.mark.parametrize("dividend", ["x", "3e38"])
def test_a_remainder_whose_quotient_overflows_in_eager_is_open(torch_case, dividend):
    case = torch_case(f"z = torch.remainder({dividend}, y); return z", x=f32([3e38] * 64), y=f32([1e-3] * 64))
    if not np.isnan(case.expected()[0][0]).all():
        pytest.skip("this CPU's eager kernel does not overflow")
    assert accepts(case, [-np.inf] * 64, STRICT)
    assert not accepts(
        torch_case("z = torch.remainder(x, y); return z", x=f32([3]), y=f32([0])), [-np.inf], STRICT
    )


@pytest.mark.parametrize(("size", "excused"), [(3e38, True), (3, False)])
def test_running_statistics_are_open_with_their_norm(torch_case, size, excused):
    body = "y = torch.nn.functional.instance_norm(x, running_mean=m, running_var=v); return y"
    case = torch_case(body, x=f32([[[size, size / 2, 1]]]), m=f32([0]), v=f32([1]))
    row = list(case.expected()[0])
    row[2] = f32([np.inf])
    assert (Reference(case).compare([row], 32, STRICT).mismatch is None) == excused


@pytest.mark.parametrize(
    ("body", "x", "wide"),
    [
        ("a = x.to(torch.float16); y = a.to(torch.float32); return y", 1e5, 1e5),
        ("a = x.half(); y = torch.count_nonzero(a, 0); z = y.view(1); return z", 1e-8, 1),
        ("a = x * -0.5; b = torch.cat([x, a]); y = b.sum(0, True, dtype=torch.float16); return y", 1e5, 5e4),
    ],
)
def test_a_compiler_need_not_narrow_what_it_widens_again(torch_case, body, x, wide):
    assert accepts(torch_case(body, x=f32([x])), [wide], STRICT)
    assert not accepts(torch_case(body, x=f32([3])), [4])


def test_an_output_is_narrowed_all_the_same(torch_case):
    assert not accepts(torch_case("y = x.to(torch.float16); return y", x=f32([1e5])), [1000], STRICT)


def test_an_operand_times_alpha_may_overflow_by_itself(torch_case):
    body = "z = torch.sub(x, y, alpha=2); return z"
    assert accepts(torch_case(body, x=f32([-np.inf]), y=f32([-3e38])), [np.nan], STRICT)
    assert not accepts(torch_case(body, x=f32([-np.inf]), y=f32([-3])), [np.nan], STRICT)


@pytest.mark.parametrize(("dividend", "excused"), [(3e38, True), (3, False)])
def test_a_quotient_may_overflow_before_value_scales_it(torch_case, dividend, excused):
    body = "z = torch.addcdiv(w, x, y, value=0.1); return z"
    assert accepts(torch_case(body, w=f32([1]), x=f32([dividend]), y=f32([0.5])), [np.inf], STRICT) == excused


@pytest.mark.parametrize(("mode", "other", "excused"), [("trunc", 9, True), ("floor", 10, False)])
def test_only_a_floored_quotient_is_exact_next_to_a_whole_number(torch_case, mode, other, excused):
    case = torch_case(f"z = torch.div(x, y, rounding_mode='{mode}'); return z", x=f32([2]), y=f32([0.2]))
    assert accepts(case, [other], STRICT) == excused


def test_a_remainder_whose_dividend_eager_promotes_to_infinity_is_open(torch_case):
    case = torch_case("z = torch.remainder(x, y); return z", x=np.int64([65537, 9]), y=np.float16([8, 8]))
    assert accepts(case, [1, 1], STRICT) and not accepts(case, [1, 2], STRICT)


def test_noise_keeps_the_shape_of_a_norm_s_statistics(torch_case):
    body = "a = torch.native_batch_norm(x, w, w, None, None, True, 0.0, 1e-5); y = a[1]; return y"
    case = torch_case(body, x=f32([[1e12], [2], [3]]), w=f32([1]))
    assert next(case.spreads(0, STRICT))[0].shape == (1,)


@pytest.mark.parametrize(("first", "key", "excused"), [(np.nan, 2, True), (np.inf, 0, True), (1, 2, False)])
def test_attention_on_a_nan_is_open_since_eager_s_own_kernel_loses_it(torch_case, first, key, excused):
    body = "y = torch.nn.functional.scaled_dot_product_attention(x, k, k); return y"
    case = torch_case(body, x=f32([[[[first]]]]), k=f32([[[[key]]]]))
    assert accepts(case, [[[[np.nan]]]], STRICT) == accepts(case, [[[[0]]]], STRICT) == excused


def test_what_reads_a_nan_of_eager_s_own_overflow_is_open(torch_case):
    x = np.float32([[1e22, -7e25, 4e25, 9e15, 8e8], [1, -7, 4, 0, 0]])
    case = torch_case("y = torch.nn.functional.layer_norm(x, (5,)); z = y <= 0.3; return z", x=x)
    ordinary = [False, True, False, True, True]
    assert accepts(case, [[True] * 5, ordinary], STRICT) and not accepts(case, [[True] * 5] * 2, STRICT)


@pytest.mark.parametrize(
    ("factor", "is_open"), [("x[:]", True), ("x.view(2, 1)", True), ("x.clone()", False)]
)
def test_a_product_into_its_own_factor_is_open(torch_case, factor, is_open):
    feed = {"x": np.float32([[-3], [3]]), "w": np.float32([[-9, -6], [-3, -5]])}
    case = torch_case(f"f = {factor}; y = x.addmm_(w, f); return y", **feed)
    assert accepts(case, [[100], [200]], STRICT) == is_open


@pytest.mark.parametrize(("last", "is_open"), [(0.9, True), (2, False)])
def test_rounding_decides_whether_a_computed_matrix_has_a_zero_pivot(torch_case, last, is_open):
    x = f32([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, last]])
    case = torch_case("m = x * 1.1; f = torch.linalg.lu_factor_ex(m); y = f[2]; return y", x=x)
    assert accepts(case, 1, STRICT) == is_open


def test_the_infinity_of_an_unlisted_operator_may_have_either_sign(torch_case):
    """LAPACK gives a singular value of 0 or of -0, depending on whether it computes the vectors too."""
    singular, regular = (
        torch_case("y = torch.linalg.cond(x); return y", x=f32([[4, 0], [0, last]])) for last in (0, 2)
    )
    keeps_nan = replace(STRICT, promises=STRICT.promises - {"signed-zero"})
    assert accepts(singular, -np.inf, keeps_nan) and not accepts(singular, -np.inf, STRICT)
    assert not accepts(regular, np.inf, keeps_nan) and not accepts(regular, 3, keeps_nan)


@pytest.mark.parametrize(
    ("x", "standard", "excused"), [(-2e-33, ORDINARY, True), (-2e-33, STRICT, False), (-2, ORDINARY, False)]
)
def test_a_quotient_that_is_not_promised_may_underflow_before_its_floor(torch_case, x, standard, excused):
    case = torch_case("z = torch.div(x, y, rounding_mode='floor'); return z", x=f32([x]), y=f32([1e13]))
    assert accepts(case, [0], standard) == excused


def test_a_nan_that_only_eager_gives_is_open(torch_case):
    case = torch_case("y = torch.float_power(x, -0.5); return y", x=np.float64([-np.inf, -1, 4]))
    assert accepts(case, [0, np.nan, 0.5], STRICT) and not accepts(case, [0, 0, 0.5], STRICT)
