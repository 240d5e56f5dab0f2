"""Reduction, blame and recognition, on planted faults."""

from dataclasses import replace

import onnx
import pytest
from hypothesis import HealthCheck, assume, given, settings

from graphrift.emit.onnx_text import OnnxWriter
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes import BUILT_IN
from graphrift.strategies import graphs
from graphrift.triage.blame import smallest_cure
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.investigate import Investigator
from graphrift.triage.reduce import Reduction


def chain(*ops, shape=(3, 4)):
    g = Builder(SeededChoices(*ops), Target("onnx"), symbolic=False, style={})
    x = g.input("float32", shape)
    for op in ops:
        x = g.apply(op, x)
    return g.finish(x)


@pytest.fixture
def investigate(workers, planted):
    def run(route, case, seen=(), cost=0.01, warm_up=False, **settings):
        trial = Trial(replace(planted.get(route, route), cost=cost), case)
        if warm_up:
            judge(workers, trial)
        verdict = judge(workers, trial)
        assert verdict.outcome == "failed"
        return Investigator(workers, planted, **settings).investigate(trial, verdict, seen)

    return run


@settings(
    max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(graphs(max_nodes=14))
def test_reduction_keeps_validity_and_the_failure(case):
    operations = case.graph.nodes
    guilty = operations[len(operations) // 2].op
    assume(len(operations) > 3 and guilty != "cast")
    failed = Verdict("failed", symptom="crash")

    def planted_judge(trial):
        if trial.case.kind != "graph":
            return Verdict("passed")
        onnx.checker.check_model(onnx.parser.parse_model(OnnxWriter.text(trial.case.graph)), full_check=True)
        return failed if any(node.op == guilty for node in trial.case.graph.nodes) else Verdict("passed")

    reduction = Reduction(Trial(BUILT_IN["ort"], case), failed, planted_judge, float("inf"))
    reduction.run()
    assert reduction.finished
    assert [node.op for node in reduction.trial.case.graph.nodes if node.op != "cast"] == [guilty]


@pytest.mark.parametrize("control", ["cond", "loop"])
def test_a_failure_inside_a_body_is_lifted_out(investigate, control):
    g = Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={})
    x = g.input("float32", (3, 4))
    if control == "cond":
        bodies = [
            g.body([x], lambda inner, x, op=op: [inner.apply(op, inner.neg(x))]) for op in ("abs", "tanh")
        ]
        y = g.cond(g.input("bool", ()), x, then_branch=bodies[0], else_branch=bodies[1])
    else:
        body = g.body([g.constant(0, "int64"), x], lambda inner, i, x: [inner.tanh(inner.neg(x))])
        y = g.loop(x, body=body, stop=2)
    diagnosis = investigate("planted-in-bodies", g.finish(y))
    assert diagnosis.signature.ops == ("tanh",)


def test_two_passes_that_must_be_off_together_are_both_named(investigate):
    diagnosis = investigate("planted-two-passes", chain("neg", "tanh", "abs"))
    assert diagnosis.blame.passes == ("inline", "lower")


def test_where_nothing_cures_it_that_is_said(investigate):
    diagnosis = investigate("planted-no-cure", chain("neg", "tanh"))
    assert diagnosis.blame[:2] == ((), "Switching passes off does not cure it.")


@pytest.mark.parametrize("needed", [{"a"}, {"h"}, {"b", "g"}, {"c", "d", "f"}])
def test_the_smallest_cure_is_exact(needed):
    assert set(smallest_cure(tuple("abcdefgh"), lambda off: needed <= set(off))) == needed


def test_one_bug_has_one_signature_and_two_in_one_pass_have_two(investigate):
    first = investigate("planted-two-bugs", chain("neg", "tanh", "abs")).signature
    again = investigate("planted-two-bugs", chain("sin", "cos", "tanh", shape=(2, 5, 2))).signature
    other = investigate("planted-two-bugs", chain("neg", "transpose", "abs")).signature
    assert first.blame == other.blame == ("fuse",)
    assert first.id == again.id != other.id
    assert not first.same_bug(other)


@pytest.mark.parametrize("route", ["planted-two-bugs", "planted-no-cure"])
def test_a_repeat_is_recognized_in_a_few_compiles(investigate, workers, route):
    signature = investigate(route, chain("tanh")).signature
    before = workers.tasks_run
    assert (
        investigate(route, chain("neg", "sin", *signature.ops, "cos", "abs"), [signature], cost=1)
        == signature
    )
    # The hit, its operators alone and smaller, each with a baseline; then the pass off, and the rest.
    assert workers.tasks_run - before <= 18


@pytest.mark.parametrize("cost", [0.01, 1])
def test_a_bug_seen_before_does_not_mask_another_in_the_same_case(investigate, cost):
    seen = investigate("planted-two-bugs", chain("tanh")).signature
    outcome = investigate("planted-two-bugs", chain("tanh", "neg", "transpose"), [seen], cost=cost)
    assert outcome.signature.ops == ("transpose",)


def test_a_flaky_failure_is_kept_with_its_rate(investigate, planted, tmp_path):
    counter = tmp_path / "runs"
    every_other = f"runs = open({str(counter)!r}, 'ab', 0)\nruns.write(b'.')\nassert runs.tell() % 2"
    stages = planted["planted-none"].stages({})
    route = replace(
        planted["planted-none"], stages=lambda _: (*stages[:-1], replace(stages[-1], code=every_other))
    )
    counter.write_bytes(b".")
    diagnosis = investigate(route, chain("neg", "tanh", "abs"))
    assert diagnosis.rate == 0.5
    assert len(diagnosis.trial.case.operations()) == 1


def test_a_failure_that_no_fresh_process_shows_is_not_a_finding(investigate, planted):
    once = "assert not hasattr(np, 'warm')\nnp.warm = True"
    stages = planted["planted-none"].stages({})
    route = replace(planted["planted-none"], stages=lambda _: (*stages[:-1], replace(stages[-1], code=once)))
    assert investigate(route, chain("neg"), warm_up=True) is None


def test_with_no_time_left_a_failure_is_kept_and_marked(investigate):
    case = chain("neg", "tanh", "abs", "sin", "cos")
    diagnosis = investigate("planted-two-bugs", case, deadline=0)
    assert isinstance(diagnosis, Diagnosis)
    assert not diagnosis.reduced
    assert diagnosis.trial.case is case
