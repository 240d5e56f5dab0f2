"""What experiments on a reduced case put into its title."""

import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

from graphrift.cases.eager.case import EagerCase
from graphrift.cases.onnx_model import OnnxCase
from graphrift.oracles.eager import ask
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.reports.derived import diagnosis_of
from graphrift.reports.issue import issue_draft
from graphrift.routes import BUILT_IN, ort
from graphrift.routes.route import Stage
from graphrift.triage.blame import Blame
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.finding import Finding
from graphrift.triage.nearby import with_nearby
from graphrift.triage.store import read_finding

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


def test_a_loop_that_exchanges_its_values_is_named(workers):
    assert "one carried value in the place of another" in studied(workers, "tflite-89187e73").title


def test_an_expand_that_changes_nothing_is_not_taken_for_an_empty_list(workers, planted):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]>'
        "m (float x) => (float y) <int64[0] k = {}> { y = Expand(x, k) }"
    )
    title = planted_title(workers, planted, model, "results[0][0].shape == feeds[0]['x'].shape", x=1)
    assert title.endswith("when Expand leaves the shape as it is")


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
        ("onnxoptimizer-f2bf2d12", "in a model with several inputs when perm is omitted"),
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
        ("openvino-996c7ebc", "fails when the indices are smaller than the data on another axis"),
        ("onnxslim-65551677", "Split gives an invalid model after shape_infer when the parts are uneven"),
        ("onnxoptimizer-57d54607", "after eliminate_shape_gather with indices of rank 2"),
        ("onnxoptimizer-c0779ff8", "in eliminate_shape_gather when the start lies beyond the rank"),
        ("tflite-0ab796b8", "fails when the end lies beyond the axis"),
        ("onnxscript-07d076fd", "when broadcasting raises the rank with opt-in passes"),
        ("onnxruntime-transformers-41585f5d", "when it ends with the shape [4, 1]"),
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


def test_no_format_is_named_if_any_rewriting_cures_it(workers, planted):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 11]> m (float[1] x) => (float[1] y) <float[1] idle = {2}>'
        " { y = Neg(x) }"
    )
    assert "opset" not in planted_title(workers, planted, model, "len(model.graph.initializer)")


def test_an_opt_in_pass_makes_it_low(workers):
    finding = studied(workers, "onnxscript-07d076fd")
    assert (finding.priority, finding.nearby[0]) == ("low", "without opt-in passes")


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
