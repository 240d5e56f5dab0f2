"""A finding's trigger, its priority and its place in the catalogue."""

import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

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
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.reduction.operands import data_of
from graphrift.reports.derived import diagnosis_of
from graphrift.reports.issue import issue_draft
from graphrift.routes import BUILT_IN, ort
from graphrift.routes.route import Stage
from graphrift.triage.blame import Blame
from graphrift.triage.calls import calls_of
from graphrift.triage.catalogue import annotated
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.finding import Finding
from graphrift.triage.nearby import with_nearby
from graphrift.triage.store import read_finding
from graphrift.triage.triggers.attributes import of_lists, of_negative_axes, of_open_ends, of_reduced_axes
from graphrift.triage.triggers.constants import of_equals, of_factors, of_scalars, of_scales
from graphrift.triage.triggers.eager_calls import of_permutations, of_tensor_numbers
from graphrift.triage.triggers.model_format import of_unread_results
from graphrift.triage.triggers.shapes import of_biases
from graphrift.triage.triggers.spelling import of_spelling
from graphrift.triage.triggers.values import of_indices, of_mixed_dtypes
from graphrift.triage.triggers.wiring import of_constant_indices, of_fed_settings, of_read_results
from tests.oracles.hard import hard

KNOWN = Path(__file__).parents[2] / "suites/known"


def studied(workers, name, **options):
    diagnosis = diagnosis_of(read_finding(KNOWN / name), KNOWN / name)
    trial = diagnosis.trial.with_options(**options)
    if isinstance(trial.case, EagerCase):
        trial = replace(trial, case=replace(trial.case, ask=partial(ask, workers)))
    if (verdict := judge(workers, trial)).outcome != "failed":
        pytest.skip("the installed version has fixed this bug")
    diagnosis = with_nearby(workers, BUILT_IN, replace(diagnosis, trial=trial, verdict=verdict), 600)
    return Finding.of(diagnosis, trial.route.name, {})


def planted_title(workers, planted, model, fault, x=(1,)):
    stages = (*ort.BASELINE.stages, Stage("compile", "planted-none", f"results[0][0] += 100 * ({fault})"))
    route = replace(planted["planted-none"], stages=lambda _: stages)
    trial = Trial(route, OnnxCase(model, [{"x": np.float32(x)}]))
    diagnosis = Diagnosis(trial, judge(workers, trial), Blame((), ""), True, 1, 1, 0)
    return Finding.of(with_nearby(workers, planted, diagnosis, 600), route.name, {}).title


def test_the_title_has_what_matters_and_no_option_that_does_not(workers):
    finding = studied(workers, "onnxruntime-52cb8b4b", prepacking=False)
    assert finding.title == "[onnxruntime] Div → Mul is wrong for int64 after DivMulFusion"
    assert finding.priority == "high"
    draft = issue_draft(finding, "pass\n")
    assert "It is right in float32 or with inputs in the place of its constants." in draft
    assert "Div" in finding.optimized and "Mul" not in finding.optimized and finding.optimized in draft


def test_what_a_pattern_only_needs_in_order_to_match_gives_way_to_its_fault(workers):
    finding = studied(workers, "onnxruntime-transformers-91726364")
    assert "inner axis" in finding.trigger and "values" not in finding.trigger


def test_a_sign_that_matters_is_found(workers):
    assert "with negative values" in studied(workers, "onnxslim-c5633f0c").title


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        (
            "pytorch-c457195a",
            "torch.combinations fails with fullgraph=True",
        ),  # Its result is empty by chance.
        ("iree-d19b6b50", "LpNormalization is wrong for zeros"),
        ("onnxslim-a96e8907", "after shape_infer with an empty list as an operand"),
        ("openvino-92badac3", "in the CPU plugin when broadcasting raises the rank"),
        ("openvino-83f8a7ad", "in the CPU plugin when a result is empty"),
        ("openvino-cabdacdb", "BitShift is wrong for uint8 with a value of 63"),
        ("openvino-d91538d6", "when a scalar operand is an input"),
        ("openvino-9fc00ac2", "LpNormalization is wrong for values as small as 0.006"),
        ("onnxruntime-fbb14f25", "with a vector as a factor"),
        ("onnxoptimizer-34f525ff", "in fuse_consecutive_log_softmax when axis is omitted"),
        ("onnxruntime-transformers-cb67a19c", "when epsilon is omitted"),
        ("onnxruntime-transformers-3f2a10a9", "when it reduces another axis than the last"),
        ("pytorch-b8e70ef6", "when its body makes a constant tensor"),
        ("onnxruntime-cbeaa3e1", "when broadcasting widens the result"),
        ("tvm-c5682361", "its second output"),
        ("onnxsim-077082df", "after eliminate_loop_with_const_trip_count when the loop makes no trip"),
        ("onnxoptimizer-40b5b9d8", "in fuse_transpose_into_gemm when perm is omitted"),
        ("onnxruntime-transformers-49c88a28", "in FusionSkipLayerNormalization when B is omitted"),
        ("onnxoptimizer-ad122ff4", "when a branch reads a result from outside"),
        ("onnxoptimizer-1200dc8b", "after fuse_consecutive_squeezes with a negative axis"),
        ("onnxruntime-ff8d16f1", "after DivMulFusion when broadcasting raises the rank"),
        ("onnxruntime-c4e8d0d5", "with an operand of LayerNormalization of shape [1]"),
        ("onnxruntime-cae8bf5f", "after SimplifiedLayerNormFusion with keepdims=0"),
        ("onnxruntime-a5532605", "after SkipLayerNormFusion with axis=-2"),
        ("onnxruntime-transformers-5f2736f5", "when the scale is not that of the head size"),
        ("onnxruntime-transformers-68160288", "when the result of a matrix product is broadcast"),
        ("onnxslim-12764594", "in FusionConvMul when a weight of Conv is an input"),
        ("openvino-996c7ebc", "GatherElements fails with operands of different shapes"),
        ("pytorch-4beae4e6", "for a mix of float16 and float32 in the decomposition of aten.huber_loss"),
        ("tvm-5510a86c", "torch.linalg.vector_norm fails with 0 as the second argument"),
        ("tvm-92f2e1d8", "torch.slice_scatter fails with None as the fifth argument"),
        ("onnxsim-767a2bc0", "for NaN after eliminate_nop_softmax with an axis of size 1"),
        ("onnxoptimizer-a35cacf9", "after eliminate_consecutive_idempotent_ops with a 0 in a shape"),
        ("iree-3775eb2b", "with an index out of range and mode='clip'"),
        ("pytorch-29212aff", "when the quotient is nearly whole"),
        ("tvm-4a982f38", "Dequantize fails for uint4"),  # A written zero point meets the same slip elsewhere.
        ("pytorch-c23cb276", "after pass_pattern_1 with dtype=torch.int32"),
        ("pytorch-e0747823", "when the softmax is over another axis than the last"),
        ("pytorch-3eb831a3", "when a scalar operand of Tensor.div is a tensor"),
        ("pytorch-6f2e3f27", "with the permutation [0, 2, 3, 1]"),
        ("iree-ee0f928d", "fails for float64 on llvm-cpu but not vmvx"),
        ("openvino-18ac664c", "for values with a fraction in the CPU plugin"),
        ("pytorch-f23df23d", "gives an invalid model with int32 indices"),
        ("onnxruntime-e150613f", "after GatherToSliceFusion with negative values"),
        ("pytorch-b20be039", "when a scalar operand of torch.narrow is a tensor"),
        # Without the trigger these meet another bug.
        ("onnxruntime-transformers-85ce88ca", "in FusionAttention when a bias is an input"),
        ("openvino-a6d4a5a1", "Compress fails when axis is omitted"),
        ("onnxruntime-transformers-96b8e792", "Embeddings when an input is broadcast along the batch"),
        # Written axes cure it too, but only because the pass then does not match.
        ("onnxruntime-4395a2b3", "after EliminateSlice with steps [3]"),
        ("onnxruntime-transformers-12e48835", "Mul → Sigmoid → Mul fails in FusionQuickGelu"),
    ],
)
def test_the_title_says_what_triggers_it_and_no_more(workers, name, ending):
    assert studied(workers, name).title.endswith(ending)


@pytest.mark.parametrize(
    ("name", "subject"),
    [
        ("onnxoptimizer-743f2c15", 'Einsum("ii,ip->ip")'),
        ("openvino-49298536", "If → Dropout (in a body)"),
        ("tvm-2f64fad6", "x[mask]"),
        ("tvm-dafdf4eb", "tf.sort(tf.unique)"),
        ("tf2onnx-ac27760e", "tf.where(condition)"),
    ],
)
def test_a_name_with_several_meanings_says_which(name, subject):
    diagnosis = diagnosis_of(read_finding(KNOWN / name), KNOWN / name)
    assert Finding.of(diagnosis, diagnosis.trial.route.name, {}).subject == subject


def test_a_chain_of_casts_names_its_dtypes():
    case = hard(lambda g, x: g.apply("cast", g.apply("cast", x, to="bool"), to="int64"), [1.0])
    assert calls_of(case) == ["Cast(bool)", "Cast(int64)"]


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


def test_no_format_is_named_if_any_rewriting_cures_it(workers, planted):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 11]> m (float[1] x) => (float[1] y) <float[1] idle = {2}>'
        " { y = Neg(x) }"
    )
    assert "opset" not in planted_title(workers, planted, model, "len(model.graph.initializer)")


def test_a_title_has_the_signal_and_not_what_was_printed_before():
    finding = read_finding(KNOWN / "iree-0b6e17bf")
    assert "\n" in finding.words and issue_draft(finding, "pass\n").splitlines()[0].endswith(
        "`killed by SIGSEGV`"
    )


def test_an_opt_in_pass_makes_it_low(workers):
    finding = studied(workers, "onnxscript-07d076fd")
    assert (finding.priority, finding.nearby[0]) == ("low", "without opt-in passes")


@pytest.mark.parametrize(
    ("changes", "priority"),
    [
        ({}, "high"),
        ({"trigger": {"option python": "inside a closure", "dtype": "for int8"}}, "high"),
        ({"trigger": {"option dynamic": "with dynamic=True"}}, "normal"),
        ({"trigger": {"values": "for NaN"}}, "normal"),
        ({"symptom": "crash"}, "normal"),
        ({"reduced": False}, "normal"),
        ({"trigger": {"option freezing": "with freezing"}}, "low"),
        ({"trigger": {"empty": "with an empty tensor"}}, "low"),
        ({"strict_values": True}, "low"),
        ({"symptom": "crash", "message": "this mode is not implemented"}, "low"),
        (
            {"symptom": "crash", "trigger": {"empty": "with an empty tensor"}, "against": {"torch": "1"}},
            "high",
        ),
    ],
)
def test_priority(changes, priority):
    finding = read_finding(KNOWN / "pytorch-90579324")
    assert replace(finding, **{"trigger": {}, **changes}).ranked().priority == priority


def test_a_title_names_the_first_backend_that_fails():
    finding = replace(read_finding(KNOWN / "pytorch-90579324"), trigger=None, backends={})
    assert finding.title == "[inductor] torch.amax is wrong for int8 when it is vectorized"
    assert replace(finding, backends={"eager": "is right", "aot_eager": "fails"}).tag == "aot_autograd"


def test_an_exporter_s_bug_goes_to_the_part_that_has_it():
    finding = replace(read_finding(KNOWN / "pytorch-1f3d1640"), backends={"untranslated": "fails"})
    assert finding.tracker.repository == "pytorch/pytorch"
    translated = replace(finding, backends={"untranslated": "is right"})
    raised = replace(finding, detail='  File "onnxscript/function_libs/torch_lib/ops/core.py", line 1\nError')
    assert translated.tracker.repository == raised.tracker.repository == "microsoft/onnxscript"


def test_a_duplicate_in_the_catalogue_is_annotated_with_its_bug():
    finding = annotated(read_finding(KNOWN / "pytorch-32aad063"))
    assert finding.catalogue["id"] == "pytorch-0e63d1d9"
    assert finding.catalogue["upstream"] in issue_draft(finding, "pass\n")
    assert not annotated(replace(finding, catalogue={}, blame=["another"], aliases=[])).catalogue


def test_the_converter_may_refuse_only_an_attribute_that_matters(workers):
    trial = diagnosis_of(read_finding(KNOWN / "onnx-977e1584"), KNOWN / "onnx-977e1584").trial
    assert judge(workers, trial).outcome in ("failed", "passed")  # Its dilations are all ones.
    model = copy.deepcopy(trial.case.model)
    next(each for each in model.graph.node[0].attribute if each.name == "dilations").ints[0] = 2
    model.graph.output[0].type.tensor_type.shape.dim[-1].dim_value -= 1
    assert judge(workers, replace(trial, case=OnnxCase(model, trial.case.feeds))).outcome == "unsupported"


@pytest.mark.parametrize(
    ("ir", "opset", "listed", "fault", "ending"),
    [
        (3, 8, True, "model.ir_version < 4", "in a model of IR version 3"),
        (8, 18, True, "len(model.graph.input) > 1", "when initializers are listed as inputs"),
        (8, 11, False, "model.opset_import[0].version < 13", "in a model of opset 11"),
        (8, 11, True, "True", "Add is wrong"),
    ],
)
def test_a_models_format_is_named_only_if_it_matters(workers, planted, ir, opset, listed, fault, ending):
    model = onnx.parser.parse_model(
        f'<ir_version: {ir}, opset_import: ["" : {opset}]> m (float[1] x{", float[1] c" * listed})'
        " => (float[1] y) <float[1] c = {2}> { y = Add(x, c) }"
    )
    assert planted_title(workers, planted, model, fault).endswith(ending)


@pytest.mark.parametrize(
    ("fault", "is_named"), [("model.graph.node[0].input[0] == 'c'", True), ("True", False)]
)
def test_the_order_of_a_products_operands_is_named_only_if_it_matters(workers, planted, fault, is_named):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> m (float[1] x) => (float[1] y)'
        " <float[1] c = {2}> { y = Mul(c, x) }"
    )
    assert (
        "when a constant is the first operand" in planted_title(workers, planted, model, fault)
    ) == is_named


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


@pytest.mark.parametrize(
    ("node", "x", "fault", "ending"),
    [
        ("Neg(x)", np.ones((2, 1, 1, 1)), "results[0][0].ndim > 1", "on a tensor of rank 2 to 4"),
        ("Neg(x)", np.ones((2, 1)), "results[0][0].ndim > 1", "on a tensor of rank 2"),
        ("Neg(x)", np.array([0.002, 3]), "abs(results[0][0]).min() < 0.01", "for values as small as 0.002"),
        ("Elu<alpha = 0.5>(x)", np.ones(1), "True", "Elu is wrong"),
    ],
)
def test_what_a_lone_operator_needs_is_named(workers, planted, node, x, fault, ending):
    shape = ",".join(map(str, x.shape))
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 18]> m (float[{shape}] x) => (float[{shape}] y)'
        f" {{ y = {node} }}"
    )
    assert planted_title(workers, planted, model, fault, x).endswith(ending)


def test_a_slice_with_attributes_for_its_bounds_is_studied(workers, planted):
    model = onnx.parser.parse_model(
        '<ir_version: 4, opset_import: ["" : 9]> m (float[1] x) => (float[1] y)'
        " { y = Slice<starts = [0], ends = [1]>(x) }"
    )
    title = planted_title(workers, planted, model, "model.opset_import[0].version < 10")
    assert title.endswith("in a model of opset 9")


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
