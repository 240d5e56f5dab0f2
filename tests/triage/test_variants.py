"""The variants that each experiment makes of a case. None is judged here."""

from functools import partial

import numpy as np
import onnx
import pytest

from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.graph import Graph, Node
from graphrift.cases.onnx_model import OnnxCase
from graphrift.fxtext import Ref
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.eager import ask
from graphrift.reduction.operands import data_of
from graphrift.triage.triggers.attributes import of_lists, of_negative_axes, of_open_ends, of_reduced_axes
from graphrift.triage.triggers.constants import of_equals, of_factors, of_scalars, of_scales
from graphrift.triage.triggers.eager_calls import (
    of_float_operands,
    of_permutations,
    of_positional,
    of_tensor_numbers,
)
from graphrift.triage.triggers.edges import of_new_axes, of_overhangs, of_wide_pads
from graphrift.triage.triggers.model_format import of_idle_expansions, of_unread_results
from graphrift.triage.triggers.shapes import filled, of_biases, of_unequal_operands
from graphrift.triage.triggers.spelling import of_spelling
from graphrift.triage.triggers.values import of_indices, of_integer_scalars, of_mixed_dtypes
from graphrift.triage.triggers.wiring import of_constant_indices, of_fed_settings, of_read_results
from tests.oracles.hard import hard


def test_a_bias_that_is_broadcast_is_named():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> m (float[1,1] x, float[2] b) => (float[2,2] y)'
        " <float[1,2] w = {3, -3}, float[2,1] c = {-2, -1}> { z = Gemm(x, w, b) y = MatMul(c, z) }"
    )
    case = OnnxCase(model, [{"x": np.float32([[1]]), "b": np.float32([1, 2])}])
    (variant,) = of_biases(case)
    assert variant.words == "when an operand of Gemm is broadcast"
    assert variant.case.feeds[0]["b"].shape == (1, 2)


def test_an_open_end_is_tried_as_a_near_one():
    (variant,) = of_open_ends(
        hard(lambda g, x: g.apply("slice", x, starts=[1], ends=[2**31 - 1]), [1.0, 2.0])
    )
    assert variant.words == "with ends [2147483647]" and variant.case.graph.nodes[0].attrs["ends"] == (1000,)


def test_a_scale_on_both_factors_is_tried_as_the_root_of_the_usual_one():
    def scores(g, q, k):
        scale = g.constant(3, "float32")
        return g.matmul(g.mul(q, scale), g.mul(k, scale))

    variants = of_scales(hard(scores, [[1.0] * 16], [[1.0]] * 16))
    assert [x.item() for one in variants for x in one.case.whole.constants.values()] == [0.25, 0.5]


@pytest.mark.parametrize(("indices", "apart"), [([1, 1], [[1, 0]]), ([1, 0], [])])
def test_repeated_indices_are_tried_apart(indices, apart):
    case = hard(lambda g, x: g.gather(x, g.constant(indices, "int64")), [3.0, 4.0])
    others = [variant.case for variant in of_indices(case) if variant.key == "index twice"]
    assert [x.tolist() for other in others for x in other.whole.constants.values()] == apart


def test_repeated_coordinates_are_tried_apart_within_the_shape():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> m (int64[2,2] x) => (int64[2,2] y)'
        " <int64[3,2] i = {1, 1, 0, 1, 1, 1}, int64[3] u = {-7, 8, 9}>"
        ' { y = ScatterND<reduction = "add">(x, i, u) }'
    )
    (variant,) = of_indices(OnnxCase(model, [{"x": np.int64([[1, 2], [3, 4]])}]))  # -7 is no index.
    assert variant.case.whole.constants["i"].tolist() == [[1, 0], [0, 1], [0, 0]]


def test_negative_pads_are_named_in_any_dialect():
    g = Builder(SeededChoices(0), Target("torch"), symbolic=False, style={})
    (variant,) = of_lists(g.finish(g.apply("pad", g.input("float32", (3,)), pads=[0, -1])))
    assert variant.words == "with negative pads" and variant.case.graph.nodes[0].attrs["pads"] == (0, 1)


def test_open_bounds_of_a_slice_are_tried_as_numbers():
    g = Builder(SeededChoices(0), Target("torch"), symbolic=False, style={})
    case = g.finish(g.neg(g.input("float32", (3,)))).respelled(
        "y = torch.slice_scatter(x, v, 0, None, None, 2)"
    )
    assert next(of_spelling(case)).case.program().source.endswith("(x, v, 0, 0, 1000, 2)")


@pytest.mark.parametrize(("second", "tried"), [(3, [[3, 4]]), (5, [])])
def test_equal_constants_are_tried_apart(second, tried):
    case = hard(lambda g, x: g.mul(g.add(x, g.constant(3, "float32")), g.constant(second, "float32")), [1.0])
    others = [variant.case.whole.constants.values() for variant in of_equals(case)]
    assert [[x.item() for x in constants] for constants in others] == tried


def test_a_matrix_of_integers_is_data_unless_it_indexes():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> m (float[1,1] x) => (float[1,1] y)'
        " <int64[1,1] n = {2}, int64[1,1] i = {0}> { p = Pow(x, n) y = GatherElements(p, i) }"
    )
    assert set(data_of(OnnxCase(model, [{"x": np.float32([[3]])}]).whole)) == {"x", "n"}


def test_an_output_is_tried_with_a_reader():
    (variant,) = of_unread_results(hard(lambda g, x: g.tanh(x), [1.0]).as_onnx_model(), True)
    assert [each.op for each in variant.case.operations()] == ["tanh", "neg"]


@pytest.mark.parametrize(("rows", "tried"), [(2, 1), (0, 0)])
def test_the_axis_of_a_reduction_is_not_blamed_where_the_last_would_leave_nothing(rows, tried):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 11]> m (float[{rows},3] x) => (float[1,1] y)'
        " { z = Relu(x) y = ReduceSum(z) }"
    )
    assert len(list(of_reduced_axes(OnnxCase(model, [{"x": np.ones((rows, 3), np.float32)}]), True))) == tried


def test_factors_that_differ_are_tried_as_ones():
    case = hard(lambda g, x: g.mul(g.mul(x, g.constant(3, "float32")), g.constant(-2, "float32")), [1.0])
    (variant,) = of_factors(case)
    assert [x.item() for x in variant.case.whole.constants.values()] == [1, 1]


def one_call(workers, op, *args, **feed):
    graph = Graph("torch", {name: [] for name in feed}, [Node("y", op, args)], ["y"])
    return EagerCase(graph, [feed], ask(workers, graph, [feed], "outputs"), partial(ask, workers))


def test_a_boolean_operand_of_a_lone_call_is_part_of_a_mix(workers):
    case = one_call(workers, "torch.ldexp", Ref("x"), Ref("n"), x=np.array([True]), n=np.float16([2]))
    (variant,) = of_mixed_dtypes(case)
    assert variant.words == "for a mix of float16 and bool" and variant.case.feeds[0]["x"].dtype == np.float16


def test_an_integer_to_fill_floats_with_is_tried_as_a_float(workers):
    feed = {"x": np.float32([3]), "i": np.array([0]), "v": np.array(7)}
    (variant,) = of_integer_scalars(
        one_call(workers, "torch.index_fill", Ref("x"), 0, Ref("i"), Ref("v"), **feed)
    )
    assert variant.case.feeds[0]["v"].dtype == np.float32
    (variant,) = of_integer_scalars(
        one_call(workers, "torch.index_select", Ref("x"), 0, Ref("i"), x=feed["x"], i=np.array(0))
    )
    assert variant.case is None


def test_a_mask_that_selects_nothing_is_filled_without_a_change_of_sizes():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]>'
        "m (float[1] x, bool[1] c) => (float[?] y) { y = Compress(x, c) }"
    )
    full = filled(OnnxCase(model, [{"x": np.float32([5]), "c": np.array([False])}]))
    assert full.feeds[0]["x"].shape == (1,) and full.expected()[0][0].tolist() == [5]


def test_an_expand_may_read_one_constant_twice():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]>m () => (int64[1] y) <int64[1] k = {1}> { y = Expand(k, k) }'
    )
    (variant,) = of_idle_expansions(OnnxCase(model, [{}]))
    assert variant.words == "when Expand leaves the shape as it is"


def test_wide_pads_are_tried_narrow():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]>'
        "m (float[1] x) => (float[4] y) <int64[2] k = {0, 3}> { y = Pad(x, k) }"
    )
    (variant,) = of_wide_pads(OnnxCase(model, [{"x": np.float32([5])}]))
    assert variant.words == "with a pad of 3" and variant.case.expected()[0][0].tolist() == [5, 0]


def test_a_constant_index_is_tried_as_an_input():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> m (float[2] x) => (float y) <int64 i = {1}>'
        " { y = Gather(x, i) }"
    )
    (variant,) = of_constant_indices(OnnxCase(model, [{"x": np.float32([1, 2])}]))
    assert variant.words == "with a constant scalar index" and variant.case.feeds[0]["i"] == 1


def test_indices_that_repeat_between_batches_are_cut_to_one_batch():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> m (float[3] x, int64[2,2,1] i, float[2,2] u)'
        ' => (float[3] y) { y = ScatterND<reduction = "add">(x, i, u) }'
    )
    feed = {"x": np.zeros(3, "f"), "i": np.array([[[0], [1]], [[1], [0]]]), "u": np.ones((2, 2), "f")}
    (variant,) = of_indices(OnnxCase(model, [feed]))
    assert variant.words == "with a repeated index" and variant.case.feeds[0]["u"].shape == (1, 2)


def test_integers_that_a_loop_carries_are_no_indices():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 18]>
        m (int32[2] x) => (int32[2] y) <int64 n = {1}, bool yes = {1}> {
            y = Loop(n, yes, x) <body = b (int64 i, bool c, int32[2] a) => (bool d, int32[2] e) {
                d = Identity(c) e = Neg(a) }>
        }""")
    assert not list(of_fed_settings(OnnxCase(model, [{"x": np.int32([1, 2])}])))


def test_only_a_permutation_that_moves_the_last_axis_is_taken_for_a_transpose(workers):
    x = np.zeros((2, 2, 2, 2), np.float32)
    heads, key = (
        one_call(workers, "Tensor.permute", Ref("x"), axes, x=x) for axes in ([0, 2, 1, 3], [0, 2, 3, 1])
    )
    assert not list(of_permutations(heads)) and len(list(of_permutations(key))) == 1


def test_a_later_result_that_a_node_reads_is_named():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> m (float[2] x) => (bool[2] y)'
        " { z, mask = Dropout(x) y = Not(mask) }"
    )
    (variant,) = of_read_results(OnnxCase(model, [{"x": np.float32([1, 2])}]))
    assert variant.words == "when a node reads the second output of Dropout"
    assert list(variant.case.output_names()) == ["z"]


def test_the_operand_of_a_reduction_is_counted_from_the_front():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> m (float[2,3] x) => (float[1,3] y) <int64[1] k = {-2}>'
        " { y = ReduceSum(x, k) }"
    )
    (variant,) = of_negative_axes(OnnxCase(model, [{"x": np.ones((2, 3), "f")}]), True)
    assert [x.tolist() for x in variant.case.whole.constants.values()] == [[0]]


def test_a_scalar_never_gets_the_value_of_another():
    case = hard(lambda g, x: g.add(g.mul(x, g.constant(-1, "float32")), g.constant(1, "float32")), [1.0])
    tried = [[x.item() for x in one.case.whole.constants.values()] for one in of_scalars(case)]
    assert tried == [[0.5, 1], [-1, 0.5], [-1, 0]]


def test_a_bound_in_a_tensor_is_tried_as_a_number(workers):
    case = one_call(workers, "torch.narrow", Ref("x"), 0, Ref("n"), 1, x=np.float32([1, 2]), n=np.array(1))
    (variant,) = of_tensor_numbers(case)
    assert "torch.narrow(x, 0, 1, 1)" in variant.case.program().source


@pytest.mark.parametrize(("divisor", "tried"), [([2, 2], 1), ([2, 3], 0)])
def test_a_divisor_of_equal_elements_is_tried_as_a_number(workers, divisor, tried):
    nodes = [Node("q", "torch.div", (Ref("x"), Ref("d"))), Node("y", "torch.relu", (Ref("q"),))]
    graph = Graph("torch", {"x": [], "d": []}, nodes, ["y"])
    feeds = [{"x": np.float32([4, 6]), "d": np.float32(divisor)}]
    case = EagerCase(graph, feeds, ask(workers, graph, feeds, "outputs"), partial(ask, workers))
    sources = [variant.case.program().source for variant in of_tensor_numbers(case)]
    assert len(sources) == tried and all("torch.div(x, 2.0)" in source for source in sources)


@pytest.mark.parametrize(("end", "tried"), [(7, [(2,)]), (2, []), (2**31 - 1, [])])
def test_only_an_end_past_the_axis_that_is_not_open_is_clamped(end, tried):
    case = hard(lambda g, x: g.apply("slice", x, starts=[1], ends=[end]), [1.0, 2.0])
    assert [one.case.graph.nodes[0].attrs["ends"] for one in of_overhangs(case)] == tried


def test_a_new_axis_is_tried_on_either_side():
    case = hard(lambda g, x: g.unsqueeze(x, axes=[1]), [[1.0, 2.0], [3.0, 4.0]])
    assert [one.case.expected()[0][0].shape for one in of_new_axes(case)] == [(1, 2, 2), (2, 2, 1)]


def test_operands_of_two_ranks_are_tried_with_one_shape():
    (variant,) = of_unequal_operands(hard(lambda g, x, y: g.add(x, y), [[1.0], [2.0]], [1.0, 2.0, 3.0]))
    assert [x.shape for x in variant.case.feeds[0].values()] == [(2, 3), (2, 3)]


def test_a_positional_mode_is_tried_as_a_usual_one(workers):
    feed = {"x": np.float32([1]), "i": np.array([0]), "u": np.float32([2])}
    case = one_call(workers, "Tensor.scatter_reduce", Ref("x"), 0, Ref("i"), Ref("u"), "mean", **feed)
    (variant,) = (one for one in of_positional(case) if one.case)
    assert (variant.words, variant.right) == ("with 'mean' as the fifth argument", "with 'sum' there")


def test_the_last_positional_argument_is_left_out(workers):
    x = np.ones((1, 2, 2), np.float32)
    case = one_call(workers, "torch.nn.functional.avg_pool2d", Ref("x"), 2, 2, 0, False, True, 3, x=x)
    *_, variant = of_positional(case)
    assert variant.words == "with 3 as the seventh argument" and variant.case.expected()[0][0].item() == 1


def test_a_leading_number_is_tried_behind_the_tensor(workers):
    case = one_call(workers, "torch.sub", 5.0, Ref("x"), x=np.float32([2]))
    *_, variant = of_positional(case)
    assert "first operand" in variant.words and variant.case.expected()[0][0].item() == -3


def test_a_python_float_is_tried_as_an_int(workers):
    (variant,) = of_float_operands(one_call(workers, "torch.add", Ref("x"), 2.0, x=np.array([1])))
    assert variant.case.expected()[0][0].dtype == np.int64
    assert not list(of_float_operands(one_call(workers, "torch.add", Ref("x"), 2, x=np.array([1]))))
