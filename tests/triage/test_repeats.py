"""What a further hit of a bug without blame or message costs, and what it must not mask."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from graphrift.cases.onnx_model import OnnxCase
from graphrift.generators.builder import Builder, Target
from graphrift.numerics.standard import STRICT
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes import BUILT_IN, ort, torch_onnx
from graphrift.routes.route import Baseline, Stage
from graphrift.runner.workers import Limits, Workers
from graphrift.triage.accept import accept
from graphrift.triage.blame import Blame, blame
from graphrift.triage.causes import causes_of
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.finding import Finding
from graphrift.triage.investigate import Investigator
from graphrift.triage.replay import stored_trial
from graphrift.triage.signature import Signature
from graphrift.triage.store import Store
from graphrift.triage.twins import _on_scalars
from tests.oracles.hard import hard, op
from tests.planted import FAULTS

KNOWN = Path(__file__).parents[2] / "suites/known"


def graph(*ops):
    g = Builder(SeededChoices(*ops), Target("onnx"), symbolic=False, style={})
    x = g.input("float32", (3, 4))
    for name in ops:
        x = g.apply(name, x, x) if name in ("add", "mul") else g.apply(name, x)
    return g.finish(x)


@pytest.fixture
def investigate(workers, planted):
    def run(route, case, seen=()):
        trial = Trial(planted[route], case)
        return Investigator(workers, planted).investigate(trial, judge(workers, trial), seen)

    return run


@pytest.mark.parametrize(("route", "op"), [("planted-no-cure", "tanh"), ("planted-segfault", "mul")])
def test_a_repeat_is_reduced_from_the_earlier_skeleton_and_not_confirmed(investigate, workers, route, op):
    signature = investigate(route, graph(op)).signature
    before = workers.tasks_run
    assert investigate(route, graph("neg", "sin", op, "cos", "abs"), [signature]) == signature
    assert workers.tasks_run - before <= 16


def test_a_repeat_without_blame_masks_no_other_bug(investigate):
    seen = investigate("planted-no-cure", graph("tanh")).signature
    outcome = investigate("planted-no-cure", graph("tanh", "neg", "add"), [seen])
    assert outcome.signature.ops == ("add",)


@pytest.mark.parametrize("cost", [0.01, 1.0])
@pytest.mark.parametrize(("trigger", "ops"), [({"Add"}, ("add",)), ({"Add", "Tanh"}, ("add", "tanh"))])
def test_sharing_an_operator_does_not_make_a_repeat(workers, planted, cost, trigger, ops):
    fault = f"if {trigger} <= {{node.op_type for node in model.graph.node}}: results[0][0] += 100"
    stages = (*ort.BASELINE.stages, Stage("compile", "planted-none", fault))
    trial = Trial(replace(planted["planted-none"], stages=lambda _: stages, cost=cost), graph("tanh", "add"))
    seen = Signature("planted-none", "compile", "wrong-value", "", (), ("add",))
    outcome = Investigator(workers, planted).investigate(trial, judge(workers, trial), [seen])
    assert (outcome if ops == seen.ops else outcome.signature) == replace(seen, ops=ops)


@pytest.mark.parametrize(("most_nodes", "outcome"), [(1, "failed"), (0, "disputed")])
def test_a_dispute_is_settled_if_the_second_opinion_runs_the_reduced_case(workers, most_nodes, outcome):
    fault = "if any(node.op_type == 'Tanh' for node in model.graph.node): results[0][0] += 100"
    stages = (*ort.BASELINE.stages, Stage("run", "onnxruntime", fault))
    limit = Stage("run", "onnx", f"assert len(model.graph.node) <= {most_nodes}")
    route = replace(
        BUILT_IN["ort"],
        stages=lambda _: stages,
        baseline=Baseline("faulty", stages),
        second_opinion=Baseline("limited", (limit, *ort.REFERENCE.stages)),
    )
    trial = Trial(route, graph("neg", "tanh"))
    verdict = judge(workers, trial)
    assert verdict.outcome == "disputed"
    diagnosis = Investigator(workers, {"ort": route}).investigate(trial, verdict, ())
    assert (diagnosis.verdict.outcome, diagnosis.signature.ops) == (outcome, ("tanh",))


def test_a_reduction_that_leans_on_a_used_worker_is_repeated_in_fresh_ones(workers, planted):
    """In a fresh process the fault needs Neg and Tanh. In one that has shown it, Tanh is enough."""
    fault = (
        "ops = {node.op_type for node in model.graph.node}\n"
        "if 'Tanh' in ops and ('Neg' in ops or hasattr(onnx, 'soiled')):\n"
        "    results[0][0] += 100\n"
        "    onnx.soiled = True"
    )
    stages = (*ort.BASELINE.stages, Stage("compile", "planted-none", fault))
    route = replace(planted["planted-none"], stages=lambda _: stages, worker="soiled")
    trial = Trial(route, graph("sin", "neg", "tanh", "cos"))
    diagnosis = Investigator(workers, planted).investigate(trial, judge(workers, trial), ())
    assert diagnosis.reduced
    assert diagnosis.signature.ops == ("neg", "tanh")


def test_a_pass_that_overlooks_a_second_use_has_another_bug(workers, planted, tmp_path):
    fault = (
        "reads = [name for node in model.graph.node for name in node.input]\n"
        "reads += [y.name for y in model.graph.output]\n"
        "for node in model.graph.node:\n"
        "    broken = reads.count(node.output[0]) > 1 or results[0][0].dtype == 'float64'\n"
        "    if node.op_type == 'Tanh' and broken and 'fuse' not in OFF:\n"
        "        results[0][0] += 100"
    )
    stages = (*ort.BASELINE.stages, Stage("compile", "planted-no-cure", fault))
    route = replace(planted["planted-no-cure"], stages=lambda _: stages)

    def investigate(dtype, shared, *seen):
        g = Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={})
        y = g.tanh(g.input(dtype, (2, 3)))
        trial = Trial(route, g.finish(g.neg(y), *[y] * shared))
        return Investigator(workers, planted).investigate(trial, judge(workers, trial), seen)

    plain = investigate("float64", False)
    forked = investigate("float32", True, plain.signature)
    assert (plain.signature.forks, forked.signature.forks) == (0, 1)
    assert investigate("float32", True, plain.signature, forked.signature) == forked.signature
    assert investigate("float64", False, forked.signature).signature == plain.signature

    store = Store.create(tmp_path / "run")
    folders = [store.folder(store.add(Finding.of(each, route.name, {}), {})) for each in (plain, forked)]
    entries = [each.entry for each in accept(folders, tmp_path / "known.toml", "planted")]
    assert [entry.signature for entry in entries] == [plain.signature, forked.signature]


def test_two_passes_that_trip_one_check_are_two_bugs(workers, planted):
    check = (
        "ops = {node.op_type for node in model.graph.node}\n"
        "if ('Tanh' in ops and 'fuse' not in OFF) or ('Sin' in ops and 'fold' not in OFF):\n"
        "    raise RuntimeError('the graph is invalid')"
    )
    stages = (*ort.BASELINE.stages, Stage("compile", "planted-no-cure", check))
    route = replace(planted["planted-no-cure"], stages=lambda _: stages)

    def investigate(case, *seen):
        trial = Trial(route, case)
        return Investigator(workers, planted).investigate(trial, judge(workers, trial), seen)

    first = investigate(graph("tanh")).signature
    second = investigate(graph("sin"), first).signature
    assert (first.blame, second.blame) == (("fuse",), ("fold",))
    assert first.id != second.id
    assert not first.same_bug(second)
    assert investigate(graph("neg", "sin"), first, second) == second


def test_a_pass_that_cures_by_luck_is_not_blamed(workers, planted):
    fault = "if 'fold' not in OFF and OFF not in (['fuse', 'tile', 'lower'], ['tile', 'lower'], ['lower']):"
    stages = (*ort.BASELINE.stages, Stage("compile", "planted-no-cure", f"{fault} results[0][0] += 100"))
    trial = Trial(replace(planted["planted-no-cure"], stages=lambda _: stages), graph("tanh"))
    diagnosis = Investigator(workers, planted).investigate(trial, judge(workers, trial), ())
    assert diagnosis.blame.passes == ("fold",)


def test_a_suspected_repeat_that_is_another_bug_is_reduced_to_the_end(workers, planted):
    route = planted["planted-no-cure"]
    trial = Trial(route, graph("tanh"))
    verdict = judge(workers, trial)
    lookalike = Signature.of(verdict, trial, ["some_pass"])
    outcome = Investigator(workers, planted).investigate(trial, verdict, [lookalike])
    assert [x.size for x in outcome.trial.case.feeds[0].values()] == [1]


def test_a_faint_known_bug_masks_no_plain_one_around_it(workers, planted):
    fault = (
        "ops = {node.op_type for node in model.graph.node}\n"
        "results[0][0] *= 3 if {'Add', 'Tanh'} <= ops else 1.001 if 'Add' in ops else 1"
    )
    stages = (*ort.BASELINE.stages, Stage("compile", "planted-none", fault))
    trial = Trial(replace(planted["planted-none"], stages=lambda _: stages), graph("tanh", "add"))
    seen = Signature("planted-none", "compile", "wrong-value", "", (), ("add",))
    outcome = Investigator(workers, planted).investigate(trial, judge(workers, trial), [seen])
    assert len(outcome.signature.ops) == 2 and not outcome.signature.same_bug(seen)


def test_a_reduction_that_slips_to_a_known_bug_is_repeated_with_its_pass_off(workers, planted):
    fault = (
        "ops = {node.op_type for node in model.graph.node}\n"
        "if 'Add' in ops and ('fuse' if 'Tanh' in ops else 'fold') not in OFF: results[0][0] += 100"
    )
    stages = (*ort.BASELINE.stages, Stage("compile", "planted-no-cure", fault))
    trial = Trial(replace(planted["planted-no-cure"], stages=lambda _: stages), graph("neg", "tanh", "add"))
    verdict, investigator = judge(workers, trial), Investigator(workers, planted)
    first = investigator.investigate(trial, verdict, []).signature
    second = investigator.investigate(trial, verdict, [first]).signature
    assert (first.blame, first.ops) == (("fold",), ("add",))
    assert (second.blame, second.ops) == (("fuse",), ("add", "tanh"))
    assert investigator.investigate(trial, verdict, [first, second]) == second


@pytest.mark.parametrize("first", ["static", "dynamic"])
def test_a_wrong_result_that_fixed_sizes_turn_into_an_error_is_that_bug(workers, planted, first):
    fault = """
if any(node.op_type == "Tanh" for node in model.graph.node):
    if not any(dim.dim_param for each in model.graph.input for dim in each.type.tensor_type.shape.dim):
        raise ValueError("these sizes do not fit")
    results[0][0] += 100
"""
    stages = (*ort.BASELINE.stages, Stage("compile", "planted-none", fault))
    route = replace(planted["planted-none"], stages=lambda _: stages)
    g = Builder(SeededChoices(0), Target("onnx"), symbolic=True, style={})
    dynamic = g.finish(g.tanh(g.input("float32", (g.symbol(), 3))))
    one, other = (Trial(route, case) for case in (graph("tanh"), dynamic)[:: 1 if first == "static" else -1])
    investigator = Investigator(workers, planted)
    seen = investigator.investigate(one, judge(workers, one), ()).signature
    assert bool(seen.error) == (first == "static")
    outcome = investigator.investigate(other, judge(workers, other), [seen])
    assert outcome == seen


@pytest.mark.parametrize(
    ("for_integers", "same"),
    [
        ("y.astype('float32').astype(y.dtype)", True),
        ("y.astype('float64').astype(y.dtype)", False),
        ("y + (y > 1e6)", False),
    ],
)
def test_a_way_through_float32_is_one_bug_for_every_wide_type(workers, planted, for_integers, same):
    fault = f"""
y = results[0][0]
results[0][0] = {for_integers} if y.dtype.kind == "i" else y.astype("float32").astype(y.dtype)
"""
    stages = (*ort.BASELINE.stages, Stage("compile", "planted-none", fault))
    route = replace(planted["planted-none"], stages=lambda _: stages)
    trials = [
        Trial(route, hard(lambda g, x: g.abs(x), x)) for x in (np.float64([1e300]), np.int64([2**60 + 12345]))
    ]
    one, other = (Investigator(workers, planted).investigate(t, judge(workers, t), ()) for t in trials)
    assert one.signature.same_bug(other.signature) == same


def causes(case, actual, *needs):
    """The needs of the other signatures of a case that gives this."""
    expected, *inputs = case.expected()[0]
    mismatch = Reference(case).compare([[np.array(actual, expected.dtype), *inputs]], 32, STRICT).mismatch
    signature = Signature("any", "run", "wrong-value", "", (), (case.operations()[0].op,), 0, needs)
    return [other.needs for other in causes_of(signature, Trial(BUILT_IN["ort"], case), mismatch)]


def test_a_result_that_is_right_for_narrower_inputs_has_passed_through_that_type():
    case = hard(op("sign"), [1e-60], dtype="float64")
    assert causes(case, [0], "float64", "value=tiny") == [("through float32",)]
    assert causes(case, [-1], "float64", "value=tiny") == []


def test_integers_that_saturate_do_so_for_operands_of_any_size():
    case = hard(op("mul"), [127], [4], dtype="uint8")
    assert causes(case, [255], "uint8", "value=int-limit") == [("saturates", "uint8")]
    assert causes(case, [254], "uint8") == []


def test_a_slight_error_near_zero_is_one_on_tiny_values():
    case = hard(op("sinh"), [2e-4])
    assert causes(case, [2.002e-4]) == [("value=tiny",)] and causes(case, [3e-4]) == []


def test_a_result_that_is_empty_by_its_values_counts_as_an_empty_tensor():
    assert causes(hard(op("nonzero"), [0.0]), [[0]]) == [("empty",)]
    assert causes(hard(op("nonzero"), [1.0]), [[]]) == []


@pytest.mark.parametrize(("start", "same"), [(-4, True), (-1, False)])
def test_a_shape_behind_other_nodes_is_tried_alone_if_it_reads_past_the_rank(start, same):
    case = hard(lambda g, x: g.apply("shape", g.relu(x), start=start), [[1.0]])
    verdict = Verdict("failed", "", "invalid-output", "optimize", "onnxoptimizer")
    twin = _on_scalars(
        Diagnosis(Trial(BUILT_IN["onnxoptimizer"], case), verdict, Blame((), ""), True, 1, 1, 0)
    )
    assert (twin and [each.op for each in twin.case.operations()]) == (["shape"] if same else None)


@pytest.mark.parametrize(("wrong", "same"), [(-1, True), (7, False)])
def test_a_search_that_finds_no_index_is_one_bug_at_either_end_of_any_type(workers, planted, wrong, same):
    fault = f"""
if np.isin(next(iter(feeds[0].values())), (-128, 255)).all():
    results[0][0] = np.full_like(results[0][0], {wrong})
"""
    stages = (*ort.BASELINE.stages, Stage("compile", "planted-none", fault))
    route = replace(planted["planted-none"], stages=lambda _: stages)
    cases = (hard(op("argmax"), np.int8([-128])), hard(op("argmin"), np.uint8([255])))
    trials = [Trial(route, case) for case in cases]
    one, other = (Investigator(workers, planted).investigate(t, judge(workers, t), ()) for t in trials)
    assert one.signature.same_bug(other.signature) == same


@pytest.mark.parametrize(("options", "same"), [({"freezing": True}, True), ({}, False)])
def test_errors_that_need_an_option_and_shared_inputs_are_one_bug(options, same):
    trial = replace(stored_trial(BUILT_IN, KNOWN / "pytorch-163d7fa8"), options=options)
    verdicts = (
        Verdict("failed", words, "crash", "run", "pytorch", cause=words) for words in ("no index", "no rank")
    )
    one, other = (Diagnosis(trial, verdict, Blame((), ""), True, 1, 1, 0).signature for verdict in verdicts)
    assert one.same_bug(other) == same


def _diagnosed(workers, trial, seen=(), routes=BUILT_IN):
    if (verdict := judge(workers, trial)).outcome != "failed":
        pytest.skip("the installed version has fixed this bug")
    return Investigator(workers, routes).investigate(trial, verdict, seen)


def test_a_runaway_is_reduced_under_a_short_limit_whichever_limit_ends_it(planted):
    fault = """
import time
if any(node.op_type == "Tanh" for node in model.graph.node):
    held = b"x" * (900 << 20) if len(model.graph.node) > 3 else time.sleep(600)
"""
    stages = (*ort.BASELINE.stages, Stage("compile", "planted-none", fault))
    route = replace(planted["planted-none"], stages=lambda _: stages, timeout=4)
    limits = []

    class Watched(Workers):
        def run(self, name, task, timeout, **how):
            reply = super().run(name, task, timeout, **how)
            limits.extend([timeout] * bool(reply.failure))
            return reply

    with Watched(Limits(memory=800 << 20)) as workers:
        verdict = judge(workers, trial := Trial(route, graph("neg", "sin", "tanh", "cos")))
        found = Investigator(workers, planted, allowance=600).investigate(trial, verdict, ())
    assert (verdict.failure.kind, found.verdict.failure.kind) == ("memory", "hang")
    assert (found.reduced, found.rate, found.signature.ops) == (True, 1, ("tanh",))
    # The first sight, and one confirmation each before and after the reduction.
    assert limits.count(4) == 3 < len(limits)


@pytest.mark.parametrize(("on_scalars", "symptom"), [(FAULTS["segfault"], "crash"), ("pass", "wrong-value")])
def test_a_misread_shape_that_kills_on_a_scalar_is_kept_as_that(workers, planted, on_scalars, symptom):
    fault = f"""
if any(node.op_type == "Shape" for node in model.graph.node):
    if results[0][0].size:
        results[0][0] += 100
    else:
        {on_scalars}
"""
    stages = (*ort.BASELINE.stages, Stage("compile", "planted-none", fault))
    trial = Trial(replace(planted["planted-none"], stages=lambda _: stages), graph("shape"))
    first = _diagnosed(workers, trial, routes=planted).signature
    assert first.symptom == symptom
    assert _diagnosed(workers, trial, [first], planted) == first


def test_a_bug_of_the_exporters_optimizer_is_that_optimizers(workers):
    def tiny_sum(route):
        g = Builder(SeededChoices(0), Target(route.dialect), symbolic=False, style={})
        case = g.finish(g.add(g.input("float32", (1,)), g.constant(1e-8, "float32")))
        (name,) = case.feeds[0]
        case = case.with_feeds([{name: np.float32([1e-8])}])
        return Trial(route, case.with_reciprocal(case.graph.outputs[0]))

    own = _diagnosed(workers, tiny_sum(BUILT_IN["onnxscript"])).signature
    assert _diagnosed(workers, tiny_sum(BUILT_IN["torch-onnx"]), [own]) == own


@pytest.mark.parametrize(("needs", "same"), [(("value=tiny",), True), ((), False)])
def test_two_rules_share_only_their_idea_of_zero(needs, same):
    add, sub = (
        Signature("onnxscript", "optimize", "wrong-value", "", (f"{op}_0_rule",), (op,), 0, needs)
        for op in ("add", "sub")
    )
    assert add.same_bug(sub) == same


def _twice_used(as_output):
    """An RMS norm with a second use of its root: by the graph, or by a node."""
    uses = ("r", "") if as_output else ("z", "z = Add(x, r)")
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 18]> m (float[2] x) => (float[2] y, float[?] {uses[0]})'
        " <float two = {2}, int64[1] k = {-1}, float eps = {0.0001}, float[2] w = {2, 3}> {"
        " p = Pow(x, two) m = ReduceMean<keepdims = 1>(p, k) a = Add(m, eps) s = Sqrt(a) r = Reciprocal(s)"
        f" {uses[1]} n = Mul(x, r) y = Mul(n, w) }}"
    )
    return Trial(BUILT_IN["ort-transformers"], OnnxCase(model, [{"x": np.float32([1, 2])}]))


def test_a_removed_value_is_one_bug_whether_a_node_or_the_graph_uses_it(workers):
    if judge(workers, _twice_used(as_output=True)).outcome != "failed":
        pytest.skip("the installed version has fixed this bug")
    returned = _diagnosed(workers, _twice_used(as_output=True)).signature
    assert _diagnosed(workers, _twice_used(as_output=False), [returned]) == returned


def test_a_pass_that_only_swaps_operands_is_no_part_of_a_bug(workers):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> m (int64[1,1] x) => (int64[1,1] y)'
        " <int64[1,1] w = {2}, int64[1,1] b = {3}> { p = MatMul(x, w) y = Add(b, p) }"
    )
    trial = Trial(BUILT_IN["onnxoptimizer"], OnnxCase(model, [{"x": np.int64([[1]])}]), {"opt_in": True})
    if judge(workers, trial).outcome != "failed":
        pytest.skip("the installed version has fixed this bug")
    assert _diagnosed(workers, trial).trial.options == {}


@pytest.mark.parametrize(
    ("error", "system", "symptom", "blamed"),
    [
        (torch_onnx.WRONG_SHAPES, "pytorch", "invalid-output", ()),
        ("oops", "onnxruntime", "crash", ("onnxruntime",)),
    ],
)
def test_the_exporter_answers_for_the_shapes_that_it_declares(workers, error, system, symptom, blamed):
    real = BUILT_IN["torch-onnx"]

    def stages(options):
        *before, run, last = real.stages(options)
        code = run.code if "onnxruntime" in options.get("off", ()) else f"raise RuntimeError({error!r})"
        return *before, replace(run, code=code), last

    trial = Trial(replace(real, stages=stages), hard(lambda g, x: g.neg(x), [1.0], dialect="torch"))
    verdict = judge(workers, trial)
    assert (verdict.system, verdict.symptom) == (system, symptom)
    assert blame(workers, trial, verdict, float("inf")).passes == blamed


@pytest.mark.parametrize(("stage", "ops"), [("run", ("tanh",)), ("compile", ("sin", "tanh"))])
def test_a_kernel_that_raises_on_a_wrong_value_is_not_the_bug(workers, planted, stage, ops):
    fault = (
        "ops = {node.op_type for node in model.graph.node}\n"
        "if {'Tanh', 'Sin'} <= ops:\n"
        "    raise RuntimeError('the index is out of range')\n"
        "results[0][0] += 'Tanh' in ops"
    )
    stages = (*ort.BASELINE.stages, Stage(stage, "planted-no-cure", fault))
    trial = Trial(replace(planted["planted-no-cure"], stages=lambda _: stages), graph("tanh", "sin"))
    assert Investigator(workers, planted).investigate(trial, judge(workers, trial), ()).signature.ops == ops
