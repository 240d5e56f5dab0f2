import time
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from graphrift.cases.onnx_model import OnnxCase
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import judge, run_stages
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN
from graphrift.routes.route import Stage
from graphrift.routes.tvm_errors import ONNX_REFUSALS, TvmStage, headline
from graphrift.routes.tvm_passes import OPT_IN_LISTS
from graphrift.triage.blame import blame
from graphrift.triage.investigate import Investigator
from graphrift.triage.normalize import normalize
from graphrift.triage.reduce import same_failure
from graphrift.triage.signature import error_of

NAMES = ("onnx-tvm", "torch-tvm", "tf-tvm", "tflite-tvm")
MESSAGES = tomllib.loads((Path(__file__).parent / "messages" / "tvm.toml").read_text())


def route_named(name):
    if reason := BUILT_IN[name].missing():
        pytest.skip(reason)
    return BUILT_IN[name]


def built(name, build, *, symbolic=False, **options):
    route = route_named(name)
    g = Builder(SeededChoices(), Target(route.dialect), symbolic=symbolic, style={})
    return Trial(route, g.finish(*build(g)), options)


def written(graph, feed, **options):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> model {graph}')
    return Trial(route_named("onnx-tvm"), OnnxCase(model, [feed]), options)


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) - 2


def layer(g):
    x = g.input("float32", (g.symbol() if g.symbolic else 2, 3))
    g.input("float32", (4,))
    product = g.matmul(g.sub(x, g.input("float32", (3,))), [[1, 2], [3, 4], [5, -6]])
    return g.relu(g.add(product, [1, -1])), g.mul(x, x)


@pytest.mark.parametrize("name", NAMES)
def test_a_small_graph_is_fused_and_right(workers, name):
    verdict = judge(workers, built(name, layer))
    assert verdict.outcome == "passed", verdict.message
    assert {"FuseOps", "FuseTIR"} <= set(verdict.fired)


@pytest.mark.parametrize("name", NAMES[:3])
def test_one_build_serves_every_size(workers, name):
    verdict = judge(workers, built(name, layer, symbolic=True))
    assert verdict.outcome == "passed", verdict.message


def test_tflite_is_refused_only_where_the_sizes_vary(workers):
    trial = built("tflite-tvm", layer, symbolic=True)
    verdict = judge(workers, trial)
    assert verdict.outcome == "unsupported"
    assert "one set of input shapes" in verdict.message
    values = {name: arrays[:1] for name, arrays in trial.case.values.items()}
    one_feed = replace(trial.case, feeds=trial.case.feeds[:1], values=values)
    assert judge(workers, replace(trial, case=one_feed)).outcome == "passed"


def test_a_converter_that_lists_its_dtypes_refuses_the_others(workers):
    trial = built("tflite-tvm", lambda g: [g.matmul(g.input("float16", (2, 2)), [[1, 2], [3, 4]])])
    assert judge(workers, trial).outcome == "unsupported"


@pytest.mark.parametrize("options", [{"llvm": 3}, {"exec_mode": "compiled"}, {"pipeline": "unfused"}])
def test_other_ways_to_build(workers, options):
    verdict = judge(workers, built("onnx-tvm", layer, **options))
    assert verdict.outcome == "passed", verdict.message
    assert ("FuseOps" in verdict.fired) == ("pipeline" not in options)


def test_shapes_and_scalars_come_back_as_the_model_declares_them(workers):
    graph = """(float[N,3] x, float s) => (int64 n, float f, int64[2] shape, int64[0] none, float t)
    <int64 k = {0}>
    { shape = Shape(x)  n = Gather(shape, k)  f = Cast<to = 1>(n)  none = Shape(s)  t = Neg(s) }"""
    verdict = judge(workers, written(graph, {"x": floats(2, 3), "s": np.array(3, np.float32)}))
    assert verdict.outcome == "passed", verdict.message


def test_inputs_are_matched_by_their_own_names(workers):
    graph = """(float[2] "a.b", float[2] w, float[2] a_b, float[1] "0 unused") => (float[2] y)
    <float[2] w = {1, 5}>
    { d = Sub("a.b", a_b)  y = Mul(d, w) }"""
    feed = {"0 unused": floats(1), "a_b": floats(2) * 3, "a.b": floats(2)}
    assert judge(workers, written(graph, feed)).outcome == "passed"
    assert judge(workers, written(graph, {**feed, "w": floats(2)})).outcome == "unsupported"


@pytest.mark.parametrize(
    ("graph", "says"),
    [
        (
            "=> (float[2] v, int64[2] i) <int64[1] k = {2}> { v, i = TopK<sorted = 0>(x, k) }",
            "sorted must be",
        ),
        ("=> (float[4] y) { y = LpNormalization(x) }", "not supported for frontend ONNX"),
        ("=> (bool[4] y) { b = Cast<to = 16>(x)  y = IsNaN(b) }", "not supported for isnan"),
    ],
)
def test_a_deliberate_refusal_is_unsupported(workers, graph, says):
    verdict = judge(workers, written(f"(float[4] x) {graph}", {"x": floats(4)}))
    assert verdict.outcome == "unsupported"
    assert says in verdict.message


@pytest.mark.parametrize("decompose", [True, False])
def test_a_write_in_place_is_refused_only_if_it_reaches_an_input(workers, decompose):
    def write(to_input):
        def build(g):
            x = g.input("float32", (3,))
            return (g.apply("add_", x if to_input else g.mul(x, x), g.input("float32", (3,), "positive")),)

        return judge(workers, built("torch-tvm", build, decompose=decompose))

    assert write(to_input=False).outcome == "passed"
    assert "cannot write to its inputs" in write(to_input=True).message


def test_a_pass_for_inference_is_not_held_to_training(workers):
    graph = """(float[4,2] x) => (float[4,2] y) <float[2] c = {1, 2}>
    { y, m, v = BatchNormalization<training_mode = 1>(x, c, c, c, c) }"""
    verdict = judge(workers, written(graph, {"x": floats(4, 2)}, passes=["DecomposeOpsForInference"]))
    assert verdict.outcome == "unsupported"
    assert "training mode" in verdict.message


def test_a_missing_linker_costs_only_the_models_that_need_it(workers):
    def outcome(call):
        trial = written(f"(float[3] x) => (float[3] y) {{ y = {call} }}", {"x": floats(3)})
        stages = (Stage("frontend", "tvm", "get_cc = lambda: None"), *trial.route.stages({}))
        return judge(workers, replace(trial, route=replace(trial.route, stages=lambda _: stages))).outcome

    assert (outcome("Neg(x)"), outcome("Identity(x)")) == ("passed", "unsupported")


EVERY_PASS = Stage(
    "compile",
    "tvm",
    """\
fired = []

@tvm.instrument.pass_instrument
class Note:
    def run_before_pass(self, mod, info):
        fired.append(info.name)

PassContext = functools.partial(PassContext, instruments=[Note()])""",
    ("import functools",),
)


@pytest.mark.parametrize("passes", OPT_IN_LISTS, ids=" ".join)
def test_every_switch_names_a_pass_that_a_build_can_do_without(workers, passes):
    """TVM ignores a name that it does not know."""
    trial = built("onnx-tvm", layer, passes=passes)
    names = run_stages(workers, trial, trial.route.switches(trial.options)).fired

    def passes_run(off):
        switched = trial.with_options(off=off)
        stages = trial.route.stages(switched.options)[:-1]
        reply = run_stages(
            workers, switched, [EVERY_PASS if "watched_context" in s.code else s for s in stages]
        )
        assert reply.failure is None
        return set(reply.fired)

    assert set(names) <= passes_run([])
    assert not set(names) & passes_run(names)
    assert judge(workers, trial.with_options(off=names)).outcome == "passed"


def test_blame_names_an_opt_in_pass(workers):
    graph = """(float[3] x, float[3,2] a, float[3,2] b) => (float[2] y)
    { p = MatMul(x, a)  q = MatMul(x, b)  y = Add(p, q) }"""
    trial = written(graph, {"x": floats(3), "a": floats(3, 2), "b": floats(3, 2)})
    assert judge(workers, trial).outcome == "passed"
    trial = trial.with_options(passes=["CanonicalizeBindings", "CombineParallelMatmul", "TopologicalSort"])
    verdict = judge(workers, trial)
    assert (verdict.outcome, verdict.symptom, verdict.stage) == ("failed", "crash", "compile")
    assert blame(workers, trial, verdict, time.monotonic() + 600).passes == ("CombineParallelMatmul",)


def test_a_crash_in_a_required_pass_names_it_but_does_not_blame_it(workers):
    graph = """(float[10] x) => (float[0] y) <int64[1] a = {0}, int64[1] b = {5}, int64[1] step = {-1}>
    { y = Slice(x, a, b, a, step) }"""
    trial = written(graph, {"x": floats(10)})
    verdict = judge(workers, trial)
    assert (verdict.outcome, verdict.symptom) == ("failed", "crash")
    assert "LegalizeOps" in verdict.message
    assert blame(workers, trial, verdict, time.monotonic() + 600).passes == ()


def test_a_dtype_that_the_operator_library_declines_is_unsupported(workers):
    graph = "(double[2,3] x) => (double[2,3] y) <double[3] s = {1, 2, 3}> { y = LayerNormalization(x, s, s) }"
    verdict = judge(workers, written(graph, {"x": floats(2, 3).astype(np.float64)}))
    assert verdict.outcome == "unsupported"
    assert "only support float32 and float16" in verdict.message


def test_an_assertion_that_reads_like_a_refusal_is_a_failure(workers):
    graph = "(float[A] x, float[B] z) => (bool[?] y) { same = Equal(x, z)  y = Not(same) }"
    verdict = judge(workers, written(graph, {"x": floats(3), "z": floats(3)}))
    assert verdict.outcome == "failed"
    assert "emit_te now only supports" in verdict.message


def test_an_idle_pass_does_not_change_how_a_wrong_result_fails(workers):
    graph = """(int64[2] x) => (float[2,3] y) <int64 depth = {3}, float[2] values = {0, 1}>
    { y = OneHot(x, depth, values) }"""
    trial = written(graph, {"x": np.arange(2)})
    verdict = judge(workers, trial)
    assert verdict.symptom == "wrong-dtype"
    assert same_failure(judge(workers, trial.with_options(passes=["RemoveRedundantReshape"])), verdict)


def errors(workers, template, calls, feed):
    verdicts = [judge(workers, written(template.replace("CALL", call), feed)) for call in calls]
    assert [verdict.symptom for verdict in verdicts] == ["crash"] * len(calls)
    return {error_of(verdict) for verdict in verdicts}


def test_operators_left_unlowered_for_one_reason_are_one_bug(workers):
    graph = "(bool[A] c, float[B] x, float[C] z) => (float[?] y) { y = CALL }"
    feed = {"c": floats(3) < 0, "x": floats(3), "z": floats(3)}
    (error,) = errors(workers, graph, ["Where(c, x, x)", "Add(x, z)"], feed)
    assert error == "LegalizeOps left a broadcast of two symbols"


def test_one_check_that_two_converters_trip_is_two_bugs(workers):
    graph = "(float16[3] x) => (float16[3] y) { y = CALL }"
    found = errors(workers, graph, ["Elu(x)", "ThresholdedRelu(x)"], {"x": floats(3).astype(np.float16)})
    assert len(found) == 2


def test_a_wrong_dtype_is_one_bug_whoever_rejects_it(workers):
    graph = """(int64[2] x, float[2,3] z) => (float[2,3] y) <int64 depth = {3}, float[2] values = {0, 1}>
    { hot = OneHot(x, depth, values)  r = Relu(hot)  y = CALL }"""
    (error,) = errors(workers, graph, ["Add(r, z)", "PRelu(r, z)"], {"x": np.arange(2), "z": floats(2, 3)})
    assert "OneHot is imported with the wrong dtype" in error


def test_what_tf2onnx_got_wrong_is_not_blamed_on_tvm(workers):
    def duplicates(g):
        indices = g.feeding([np.array([[1], [1]])], "int64", (2, 1))
        return (g.apply("scatter_nd_zeros", indices, g.input("float32", (2,), "positive"), shape=(3,)),)

    trial = built("tf-tvm", duplicates)
    verdict = judge(workers, trial)
    assert verdict.symptom == "wrong-value"
    diagnosis = Investigator(workers, BUILT_IN, deadline=time.monotonic()).investigate(trial, verdict, [])
    assert (diagnosis.trial.route.name, diagnosis.verdict.system) == ("tf-onnx", "tf2onnx")


@pytest.mark.parametrize("bug", MESSAGES)
def test_hits_of_one_bug_read_the_same(bug):
    hits = MESSAGES[bug]["hits"]
    (error,) = {normalize(headline(hit)) for hit in hits}
    assert MESSAGES[bug]["says"] in error
    assert not any(map(TvmStage("frontend", "tvm", "", refusals=ONNX_REFUSALS).refuses, hits))


def test_different_bugs_read_differently():
    assert len({normalize(headline(bug["hits"][0])) for bug in MESSAGES.values()}) == len(MESSAGES)


@pytest.mark.parametrize("name", [name for name in NAMES if BUILT_IN[name].builds_on])
def test_tvm_answers_for_no_special_value_that_the_converter_before_it_may_lose(name):
    route = BUILT_IN[name]
    own, earlier = (each.profile.standard.promises for each in (route, BUILT_IN[route.builds_on]))
    assert own - {"specified"} <= earlier
