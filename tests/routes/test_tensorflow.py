import time
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from graphrift.emit.program import Program
from graphrift.generators.builder import Builder, Target
from graphrift.ops import REGISTRY
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import judge, run_stages
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN, tensorflow, tf_onnx, tflite
from graphrift.routes.route import OFF, Stage
from graphrift.runner.messages import Task
from graphrift.triage.blame import blame
from graphrift.triage.normalize import normalize
from graphrift.triage.signature import Signature
from tests.oracles.hard import hard

ROUTES = ("grappler", "xla", "tflite", "tf-onnx")
MESSAGES = tomllib.loads((Path(__file__).parent / "messages" / "tensorflow.toml").read_text())["message"]
IMAGE = np.arange(24, dtype="float32").reshape(1, 2, 3, 4)


def builder(symbolic=False):
    return Builder(SeededChoices("tensorflow"), Target("tf"), symbolic=symbolic, style={})


def unary(op, dtype="float32"):
    g = builder()
    return g.finish(g.apply(op, g.input(dtype, (2, 3)), spelling=0))


def run(workers, name, body, options=None, *, then="", stages=None):
    """Runs a hand-written function of an unused scalar and an image, both oddly named."""
    source = (
        "weight = tf.Variable(1.0)\n"
        f"def forward(unused, x):\n    {body}\n"
        "SIGNATURE = [tf.TensorSpec([], tf.int32, 'Z z:0'), tf.TensorSpec([None, 2, 3, 4], name='a/B')]"
    )
    route, options = BUILT_IN[name], options or {}
    stages = [*(stages or route.stages)(options), Stage("run", "test", then)]
    feeds = [{"unused": np.array(7, "int32"), "x": IMAGE}]
    task = Task(Program(tensorflow.IMPORTS, source, "forward"), stages, feeds, options.get(OFF, ()))
    reply = workers.run(route.process, task, route.timeout)
    assert reply.failure is None, reply.failure.detail
    return reply


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("name", ROUTES)
def test_a_small_graph_passes(workers, name, symbolic):
    g = builder(symbolic)
    x = g.input("float32", (g.symbol() if symbolic else 2, 3))
    y = g.apply("add", x, g.input("float32", (3,)), spelling=0)
    verdict = judge(workers, Trial(BUILT_IN[name], g.finish(g.apply("relu", y, spelling=0), y)))
    assert verdict.outcome == "passed", verdict.message


@pytest.mark.parametrize("name", ROUTES)
def test_outputs_keep_their_order(workers, name):
    body = "return [x, x, tf.constant(5.0), tf.where(x < 0), x + weight, *[x * i for i in range(2, 10)]]"
    expected = [
        IMAGE,
        IMAGE,
        np.float32(5),
        np.argwhere(IMAGE < 0),
        IMAGE + 1,
        *[IMAGE * i for i in range(2, 10)],
    ]
    *outputs, _, _ = run(workers, name, body).results[0]
    for actual, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize(
    ("name", "op", "dtype", "reason"),
    [
        ("tflite", "atan", "float32", "'tf.Atan' op is neither a custom op nor a flex op"),
        ("tf-onnx", "log1p", "float32", "tf2onnx does not support Log1p"),
        ("tf-onnx", "abs", "bfloat16", "tf2onnx has no bfloat16"),
        ("tf-onnx", "asin", "float64", "Could not find an implementation for Asin"),
        ("grappler", "round", "bfloat16", "Could not find device for node"),
    ],
)
def test_a_deliberate_refusal_is_unsupported(workers, name, op, dtype, reason):
    g = builder()
    spelling = int(op == "round")  # tf.math.rint
    case = g.finish(
        g.apply(op, g.input(dtype, (2, 3), "unit" if op == "asin" else "positive"), spelling=spelling)
    )
    verdict = judge(workers, Trial(BUILT_IN[name], case))
    assert verdict.outcome == "unsupported"
    assert reason in verdict.message


@pytest.mark.parametrize(
    ("most", "spelling", "outcome"), [(1, 0, "passed"), (2, 0, "unsupported"), (2, 1, "passed")]
)
def test_tflite_refuses_nms_only_where_it_would_pad(workers, most, spelling, outcome):
    g = builder()
    boxes = g.feeding([np.float32([[0, 0, 1, 1], [0, 0, 1, 1]])], "float32", (2, 4))
    scores = g.feeding([np.float32([1, 2])], "float32", (2,))
    case = g.finish(g.apply("nms", boxes, scores, max_output=most, iou_threshold=0.5, spelling=spelling))
    assert judge(workers, Trial(BUILT_IN["tflite"], case)).outcome == outcome


@pytest.mark.parametrize(("xnnpack", "outcome"), [(True, "passed"), (False, "unsupported")])
def test_tflite_refuses_float16_only_without_its_delegate(workers, xnnpack, outcome):
    g = builder()
    case = g.finish(g.neg(g.cast(g.input("float16", (2, 3)), to="float32")))
    assert judge(workers, Trial(BUILT_IN["tflite"], case, {"xnnpack": xnnpack})).outcome == outcome


def test_grappler_optimizes_a_small_graph_and_each_switch_is_its_own(workers):
    body = "return [x * (tf.constant(2.0) + 3)]"
    fired = run(workers, "grappler", body, stages=BUILT_IN["grappler"].passes).fired
    assert "constant_folding" in fired
    assert "loop_optimization" not in fired


def test_grappler_leaves_no_switch_behind(workers):
    then = "fired = sorted(tf.config.optimizer.get_experimental_options().items())"
    before = run(workers, "tflite", "return [x]", then=then).fired
    off = {OFF: ["meta_optimizer", *tensorflow.OPTIMIZERS]}
    assert run(workers, "grappler", "return [x + x]", off, then=then).fired == before


def test_xla_reads_its_level_for_each_case(workers):
    def dumping(options):
        trace, compile_ = BUILT_IN["xla"].stages(options)
        flags, call = compile_.code.split("\n")
        dump = "os.environ['XLA_FLAGS'] += f' --xla_dump_to={folder.name}'"
        code = f"folder = tempfile.TemporaryDirectory()\n{flags}\n{dump}\n{call}"
        return trace, replace(compile_, code=code, imports=("import os, pathlib, tempfile",))

    then = "fired = next(pathlib.Path(folder.name).glob('*.debug_options')).read_text().splitlines()"
    try:
        for level in (1, 2):
            reply = run(workers, "xla", "return [x + x]", {"level": level}, then=then, stages=dumping)
            assert f"xla_backend_optimization_level: {level}" in reply.fired
    finally:
        workers.retire(BUILT_IN["xla"].process)


def test_xla_lists_passes_and_not_pipelines(workers):
    route = BUILT_IN["xla"]
    trial = Trial(route, unary("sigmoid"))
    fired, catalogue = (set(run_stages(workers, trial, f({})).fired) for f in (route.passes, route.catalogue))
    assert "logistic-expander" in fired
    assert fired < catalogue
    assert {"algsimp", "cholesky_expander"} <= catalogue
    assert not {"simplification", "pipeline-start"} & catalogue


def test_blame_names_the_xla_pass_that_miscounts_a_loop(workers):
    g = builder()
    x = g.input("int32", (2,))
    body = g.body([g.constant(0, "int32"), x], lambda inner, counter, y: [inner.apply("neg", y, spelling=0)])
    g.apply("loop", x, body=body, stop=1, step=2, spelling=0)
    trial = Trial(BUILT_IN["xla"], g.finish(), {"level": 0})
    verdict = judge(workers, trial)
    assert (verdict.outcome, verdict.system) == ("failed", "xla")
    assert any("while" in name for name in blame(workers, trial, verdict, time.monotonic() + 300).passes)


def test_blame_names_the_tf2onnx_optimizer_that_needs_a_permutation(workers):
    g = builder()
    case = g.finish(g.apply("nonzero", g.input("float32", (2, 3)), spelling=0))
    assert judge(workers, Trial(BUILT_IN["tf-onnx"], case)).outcome == "passed"
    trial = Trial(BUILT_IN["tf-onnx"], case, {"catch_errors": False})
    verdict = judge(workers, trial)
    assert (verdict.outcome, verdict.system, verdict.stage) == ("failed", "tf2onnx", "optimize")
    assert "remove_back_to_back" in blame(workers, trial, verdict, time.monotonic() + 300).passes


@pytest.mark.parametrize(
    ("fault", "guilty"),
    [
        ("session.run = lambda *given, run=session.run: [-y for y in run(*given)]", ("onnxruntime",)),
        ("feeds = [{name: -x for name, x in feed.items()} for feed in feeds]", ()),
    ],
    ids=["in-the-runtime", "before-it"],
)
def test_tf_onnx_blames_the_runtime_only_if_another_one_is_right(workers, fault, guilty):
    def stages(options):
        steps = BUILT_IN["tf-onnx"].stages(options)
        return [replace(s, code=f"{fault}\n{s.code}") if "session.run" in s.code else s for s in steps]

    trial = Trial(replace(BUILT_IN["tf-onnx"], stages=stages), unary("neg"))
    verdict = judge(workers, trial)
    assert verdict.symptom == "wrong-value"
    assert blame(workers, trial, verdict, time.monotonic() + 300).passes == guilty


def test_dtypes_that_onnx_leaves_out_are_one_finding(workers):
    cases = [unary("relu", "int64"), unary("reduce_sum", "int16")]
    trials = [Trial(BUILT_IN["tf-onnx"], case, {"opset": 13}) for case in cases]
    verdicts = [judge(workers, trial) for trial in trials]
    assert [verdict.symptom for verdict in verdicts] == ["invalid-output"] * 2
    assert len({Signature.of(verdict, trial).id for verdict, trial in zip(verdicts, trials)}) == 1


def test_tf2onnx_reports_only_the_optimizers_that_changed_the_graph(workers):
    fired = run(workers, "tf-onnx", "return [x + x]", stages=BUILT_IN["tf-onnx"].passes).fired
    assert fired == ["remove_identity"]


@pytest.mark.parametrize(
    ("options", "delegated"),
    [({}, True), ({OFF: []}, True), ({OFF: ["XNNPACK"]}, False), ({"xnnpack": False}, False)],
)
def test_xnnpack_is_switched(workers, options, delegated):
    then = "fired = [op['op_name'] for op in lite._get_ops_details()]"
    assert ("DELEGATE" in run(workers, "tflite", "return [x + x]", options, then=then).fired) == delegated


@pytest.mark.parametrize(
    ("body", "fired"),
    [
        ("return [x * tf.math.rsqrt(tf.reduce_sum(x * x + 1, -1, keepdims=True))]", ["RSQRT"]),
        ("return [x * tf.math.rsqrt(tf.reduce_sum(tf.square(x), -1, keepdims=True))]", ["L2_NORMALIZATION"]),
        ("return [x + x]", []),
    ],
)
def test_tflite_reports_the_fused_operators_that_the_converter_left(workers, body, fired):
    assert run(workers, "tflite", body).fired == fired


def test_tflite_lacks_only_operators_and_dtypes_that_exist():
    assert REGISTRY.keys() >= tflite.LACKS


def test_the_flatbuffer_has_the_inputs_in_order(workers):
    then = "fired = [x['shape'].size for x in Interpreter(model_content=blob).get_input_details()]"
    then = f"from ai_edge_litert.interpreter import Interpreter\n{then}"
    reply = run(workers, "tflite", "return [x + x]", then=then, stages=lambda options: tflite.conversion())
    assert reply.fired == ["0", "4"]


@pytest.mark.parametrize("asserts", tf_onnx.OPTIONS["asserts"])
@pytest.mark.parametrize("control_flow", tf_onnx.OPTIONS["control_flow"])
def test_the_frozen_graph_follows_the_options(workers, control_flow, asserts):
    body = (
        "positive = x[0, 0, 0, 1] > 0; tf.debugging.Assert(positive, [x]); "
        "return [tf.cond(positive, lambda: x + weight, lambda: x)]"
    )
    options = {"control_flow": control_flow, "asserts": asserts}
    then = "fired = [node.op for node in nodes]"
    reply = run(workers, "tf-onnx", body, options, then=then)
    np.testing.assert_array_equal(reply.results[0][0], IMAGE + 1)
    assert ("Switch" in reply.fired) == (control_flow == "v1")
    assert ("Assert" in reply.fired) == (asserts == "kept")
    assert "ReadVariableOp" not in reply.fired


def test_the_onnx_model_follows_the_options(workers):
    then = "fired = [model.opset_import[0].version, *session.get_inputs()[1].shape[1:]]"
    reply = run(workers, "tf-onnx", "return [x + 1]", {"opset": 14, "layout": "NCHW"}, then=then)
    assert reply.fired == ["14", "4", "2", "3"]
    np.testing.assert_array_equal(reply.results[0][0], IMAGE + 1)


def stage_of(message):
    route = message["route"]
    stages = tensorflow.BASELINE.stages if route == "eager" else BUILT_IN[route].stages({})
    own = (stage for stage in stages if route == "eager" or stage.system == BUILT_IN[route].system)
    return next(stage for stage in own if stage.name == message["stage"] and not stage.bookkeeping)


def test_only_saved_refusals_are_refusals():
    for message in MESSAGES:
        assert stage_of(message).refuses(message["error"]) == (message["cause"] == "refused"), message


def test_saved_errors_have_one_signature_a_cause():
    pairs = {
        (message["route"], message["cause"], normalize(stage_of(message).headline(message["error"])))
        for message in MESSAGES
        if message["cause"] != "refused"
    }
    assert len(pairs) == len({(route, cause) for route, cause, _ in pairs})
    assert len(pairs) == len({(route, error) for route, _, error in pairs})


@pytest.mark.parametrize(("divisor", "outcome"), [(0, "unsupported"), (2, "passed")])
def test_tflite_refuses_a_float_divisor_of_zero(workers, divisor, outcome):
    case = hard(lambda g, x, y: g.floor_divide(x, y), [3, 5], [2, divisor], dialect="tf")
    assert judge(workers, Trial(BUILT_IN["tflite"], case)).outcome == outcome
