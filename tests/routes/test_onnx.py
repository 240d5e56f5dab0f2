import importlib.util
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from graphrift.campaign.canary import every_pass
from graphrift.cases.onnx_model import OnnxCase
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import judge, run_stages
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN, ort
from graphrift.triage.blame import blame, smallest_cure
from graphrift.triage.calls import calls_of
from graphrift.triage.finding import Finding
from graphrift.triage.investigate import Investigator
from graphrift.triage.nearby import with_nearby
from graphrift.triage.normalize import normalize

NAMES = ("ort", "onnxoptimizer", "onnxscript", "onnxslim", "onnxsim", "onnx-version", "fuse-conv", "openvino")
MESSAGES = tomllib.loads((Path(__file__).parent / "messages" / "onnx.toml").read_text())


def trial(name, build, *, symbolic=False, opset=17, **options):
    route = BUILT_IN[name]
    if reason := route.missing():
        pytest.skip(reason)
    g = Builder(SeededChoices(), Target("onnx"), symbolic=symbolic, style={"opset": opset})
    return Trial(route, g.finish(build(g)), options)


def layer(g):
    x = g.input("float32", (g.symbol() if g.symbolic else 2, 3))
    return g.clip(g.relu(g.add(g.matmul(g.mul(x, 1), [[1, 2], [3, 4], [5, -6]]), [1, -1])), -1, 9)


def integer_reciprocal(g):
    return g.mul(
        g.div(1, g.feeding([np.int32([2, 3])], "int32", (2,))), g.feeding([np.int32([8, 9])], "int32", (2,))
    )


def relu_into_clip(g):
    return g.clip(g.relu(g.input("float64", (4,))), -1, 1)


def shape_past_the_rank(g):
    return g.apply("shape", g.input("float32", (2,)), start=2)


def scatter_that_adds(g):
    x = g.input("float32", (2,), "positive")
    return g.scatter_nd(x, g.constant([[0], [1]], "int64"), g.input("float32", (2,)), reduction="add")


def dropout_mask(g):
    return g.apply_all("dropout", g.relu(g.input("float32", (2,))), mask=True)[1]


def empty_stack(g):
    return g.stack(g.constant(np.zeros((0, 1)), "float32"), g.input("float32", (0, 1)), axis=0)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_a_layer_passes(workers, name, symbolic):
    assert judge(workers, trial(name, layer, symbolic=symbolic)).outcome == "passed"


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        (name, option, value)
        for name in NAMES
        for option, values in BUILT_IN[name].options.items()
        for value in dict.fromkeys(values[1:])
    ],
)
def test_a_layer_passes_under_each_option(workers, name, option, value):
    base = trial(name, layer, opset=13)
    assert judge(workers, base.with_options(**{option: value})).outcome == "passed"


@pytest.mark.parametrize("name", NAMES[:-1])
def test_a_dtype_that_the_kernel_refuses_is_unsupported(workers, name):
    def build(g):
        x, updates = g.input("float16", (3,)), g.input("float16", (1,))
        return g.scatter_nd(x, g.constant([[1]], "int64"), updates, reduction="add")

    verdict = judge(workers, trial(name, build))
    assert verdict.outcome == "unsupported"
    assert "not supported with ScatterND" in verdict.message


def test_onnxoptimizer_refuses_four_bits(workers):
    def build(g):
        nibbles, scale = g.constant([1, -2, 3, 7], "int8"), g.input("float32", (2,), "positive")
        return g.block_dequantize(nibbles, scale, g.constant([0, 1], "int8"), axis=0, block_size=2, bits=4)

    verdict = judge(workers, trial("onnxoptimizer", build, opset=21))
    assert (verdict.outcome, verdict.system) == ("unsupported", "onnxoptimizer")


def test_an_operator_that_the_target_opset_lacks_is_unsupported(workers):
    case = trial("onnx-version", lambda g: g.bitwise_not(g.input("int32", (2,))), opset=18)
    verdict = judge(workers, case.with_options(opset=17))
    assert (verdict.outcome, verdict.system) == ("unsupported", "onnx")


@pytest.mark.parametrize(
    ("name", "build", "guilty"),
    [
        ("ort", integer_reciprocal, "DivMulFusion"),
        ("ort", relu_into_clip, "FuseReluClip"),
        ("onnxoptimizer", shape_past_the_rank, "eliminate_shape_op"),
        ("onnxscript", scatter_that_adds, "ScatterAllStatic"),
        ("onnxscript", lambda g: g.log(g.add(g.relu(g.input("float32", (16,))), 1e-9)), "add_0_rule"),
        ("onnxslim", dropout_mask, "dead_node_elimination"),
        ("onnxsim", empty_stack, "eliminate_nop_with_unit"),
    ],
)
def test_blame_names_the_pass_of_a_live_bug(workers, name, build, guilty):
    failing = trial(name, build)
    verdict = judge(workers, failing)
    assert verdict.outcome == "failed"
    assert blame(workers, failing, verdict, float("inf")).passes == (guilty,)


def log_of_softmax(g):
    return g.log(g.softmax(g.input("float32", (2, 3))))


def stack_of_a_computed_constant(g):
    return g.stack(g.neg(g.constant(np.zeros((0, 1)), "float32")), g.input("float32", (0, 1)), axis=0)


@pytest.mark.parametrize("build", [log_of_softmax, stack_of_a_computed_constant])
def test_onnxsim_hands_a_bug_of_a_copied_pass_to_onnxoptimizer(workers, build):
    failing = trial("onnxsim", build)
    diagnosis = Investigator(workers, BUILT_IN).investigate(failing, judge(workers, failing), ())
    assert diagnosis.signature.system == "onnxoptimizer"


def test_transformers_that_must_be_off_together_are_all_among_the_switches(workers):
    def misaligned_layer_norm(g):
        x = g.input("float32", (3, 3))
        centred = g.sub(x, g.reduce_mean(x, axes=[-1], keepdims=0), spelling=0)
        variance = g.reduce_mean(g.pow(centred, 2), axes=[-1], keepdims=0)
        return g.add(g.mul(g.div(centred, g.sqrt(g.add(variance, 1e-5))), [1, 2, 3]), [1, 0, 2])

    failing = trial("ort", misaligned_layer_norm)

    def cures(off):
        switched = failing.with_options(off=list(off))
        reply = run_stages(workers, switched, failing.route.stages(switched.options))
        return np.allclose(reply.results[0][0], failing.case.expected()[0][0], atol=1e-4)

    guilty = smallest_cure(tuple(run_stages(workers, failing, failing.route.switches({})).fired), cures)
    assert cures(guilty)
    assert len(guilty) > 1
    assert all("LayerNormFusion" in name for name in guilty)


@pytest.mark.parametrize(
    ("name", "options", "active", "idle"),
    [
        ("ort", {}, {"FuseReluClip", "MatMulAddFusion"}, "DivMulFusion"),
        ("onnxoptimizer", {"infer_shapes": True}, {"fuse_matmul_add_bias_into_gemm"}, "fuse_bn_into_conv"),
        ("onnxscript", {}, {"mul_by_1_rule"}, "MatMulAddToGemm"),
        ("onnxscript", {"opt_in": True}, {"MatMulAddToGemm"}, "add_0_rule"),
        ("onnxslim", {}, {"FusionGemm", "dead_node_elimination"}, "weight_tying"),
    ],
)
def test_feedback_tells_active_passes_from_idle_ones(workers, name, options, active, idle):
    case = trial(name, layer, **options)
    reply = run_stages(workers, case, case.route.passes(options))
    assert reply.failure is None
    assert active <= set(reply.fired) <= set(every_pass(workers, case.route)) - {idle}
    assert idle in every_pass(workers, case.route)


def test_onnx_runtime_knows_every_listed_rule():
    (folder,) = importlib.util.find_spec("onnxruntime").submodule_search_locations
    library = next(Path(folder, "capi").glob("onnxruntime_pybind11_state*")).read_bytes()
    assert [rule for rule in ort.RULES if rule.encode() + b"\0" not in library] == []


def test_hits_of_one_bug_agree_and_different_bugs_differ():
    forms = []
    for bug in MESSAGES.values():
        stage = next(s for s in BUILT_IN[bug["route"]].stages({}) if s.name == bug["stage"] and s.headlines)
        assert not any(map(stage.refuses, bug["hits"]))
        (form,) = {normalize(stage.headline(hit)) for hit in bug["hits"]}
        assert bug["says"] in form
        forms.append(form)
    assert len(set(forms)) == len(forms)


@pytest.mark.parametrize("options", [{}, {"off": []}, {"off": ["ConstantSharing"]}])
def test_the_lossy_quantization_of_weights_stays_off_whatever_else_is(workers, options):
    """ONNX Runtime would quantize this float weight, since the Gemm lies between DQ and Q."""

    def build(g):
        scale, zero = g.constant(0.5, "float32"), g.constant(0, "int8")
        x = g.dequantize(g.fed(np.int8([[100, 0], [80, 0]])), scale, zero)
        product = g.gemm(x, g.constant([[0.001, 0.002], [2, -2]], "float32"))
        return g.quantize(product, g.constant(0.005, "float32"), zero)

    subject = trial("ort", build, **options)
    assert judge(workers, subject).outcome == "passed"
    assert "WeightBiasQuantization" not in run_stages(workers, subject, subject.route.passes(options)).fired

    def careless(options):
        stages = subject.route.stages(options)
        return [replace(s, code=s.code.replace("WeightBiasQuantization", "")) for s in stages]

    assert judge(workers, replace(subject, route=replace(subject.route, stages=careless))).outcome == "failed"


def test_a_broken_rule_of_the_file_s_form_is_one_bug_whatever_the_operator(workers):
    def found(op, seen):
        g = Builder(SeededChoices(), Target("onnx"), symbolic=False, style={"opset": 11, "ir_3": True})
        trial = Trial(BUILT_IN["onnxslim"], g.finish(g.apply(op, g.input("float32", (2,)), [2, 3])))
        if (verdict := judge(workers, trial)).outcome == "passed":
            pytest.skip("this onnxslim keeps the weights of IR version 3 among the inputs")
        return Investigator(workers, BUILT_IN).investigate(trial, verdict, seen)

    first = with_nearby(workers, BUILT_IN, found("mul", ()), 600)
    assert found("sub", [first.signature]) == first.signature
    assert "in a model of IR version 3" in Finding.of(first, "onnxslim", {}).title
    assert '["" : 11]' in first.trial.program.source


def test_an_operator_that_is_written_out_is_not_named_after_its_last_step():
    def names(spelling):
        def build(g):
            x, gain = (
                g.feeding([np.float32([[1, 4, 2]])], "float32", (1, 3)),
                g.constant([1, 2, 3], "float32"),
            )
            return g.apply("layer_norm", x, gain, spelling=spelling)

        return calls_of(trial("ort", build).case)[0]

    assert set(map(names, range(4))) == {"LayerNormalization", "LayerNorm (written out)"}


def test_the_converter_does_not_answer_for_a_kernel_that_refuses_a_valid_model(workers):
    """The specification lets a mask broadcast, which ONNX Runtime's kernel for opset 23 may not."""
    model = onnx.parser.parse_model(
        '<ir_version: 13, opset_import: ["" : 27]> m (float[2,1,2,2] x) => (float[2,1,2,2] y)'
        " <float[1,2] mask = {-3, -1}> { y = Attention(x, x, x, mask) }"
    )
    case = OnnxCase(model, [{"x": np.float32([2, 1, 2, -1, -4, 2, -2, -1]).reshape(2, 1, 2, 2)}])
    verdict = judge(workers, Trial(BUILT_IN["onnx-version"], case, {"opset": 23}))
    assert verdict.outcome == "passed" or verdict.message.startswith("the output is right")
