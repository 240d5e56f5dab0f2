"""Edited FX graphs agree with our own, and each check fails when FX is made to go wrong."""

import runpy
from collections import Counter
from dataclasses import replace

import pytest

from graphrift.campaign.job import finding_files
from graphrift.cases.fx_edit import FxEditCase
from graphrift.cases.fx_edit.calls import Call
from graphrift.cases.fx_edit.edits import KINDS, Edit
from graphrift.cases.generated import GraphCase
from graphrift.cases.stored import load_case
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Target
from graphrift.generators.fx_edits import founding_case
from graphrift.ir.types import Invalid
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.routes.route import Stage
from graphrift.routes.torch_fx import ROUTES
from graphrift.runner.execute import execute
from graphrift.runner.messages import Reply
from graphrift.triage.finding import Finding
from graphrift.triage.investigate import Investigator

torch = pytest.importorskip("torch")
Graph, GraphModule, Node = torch.fx.Graph, torch.fx.GraphModule, torch.fx.Node
(FX,) = ROUTES


class InThisProcess:
    """Stands in for the workers, so that a test can patch the torch that a case sees."""

    def run(self, process, task, timeout, fresh=False):
        return Reply.unpacked(*execute(task.packed(), 1 << 60, lambda stage: None)[:-1])

    def within(self, environment):
        return self


def verdict_on(case, route=FX):
    return judge(InThisProcess(), Trial(route, case))


@pytest.fixture(scope="module")
def cases():
    return [GENERATORS["fx-edit"].generate(SeededChoices(seed), Target("torch")) for seed in range(100)]


def test_generated_edits_do_to_fx_what_they_do_to_our_graph(cases):
    for case in cases:
        verdict = verdict_on(case)
        assert verdict.outcome == "passed", f"{verdict.message}\n{case.program()}"


def test_cases_cover_every_edit_and_every_kind_of_node(cases):
    assert {edit.kind for case in cases for edit in case.edits} == set(KINDS)
    assert {"module", "method", "function", "attribute"} <= {
        c.form for case in cases for c in case.start.calls
    }
    assert min(Counter(case.start.owned for case in cases)[owned] for owned in (True, False)) > 15


def test_a_case_survives_being_stored(cases):
    for case in cases[:30]:
        again = load_case(case.kind, case.files())
        assert (again.program(), again.files()) == (case.program(), case.files())


def test_the_founding_case_leaves_one_convolution():
    case = founding_case()
    assert [operation.op for operation in case.result.operations()] == ["conv"]
    assert "conv2.args = ()\nadd.args = ()\noutput.args = ((conv1,),)" in case.program().preparation[0].code
    assert verdict_on(case).outcome == "passed"


def test_a_bare_graph_with_submodules_is_refused():
    verdict = verdict_on(founding_case(owned=False))
    assert verdict.outcome == "unsupported"
    assert "owning_module not set for purity check" in verdict.message


def test_the_same_assertion_is_a_failure_if_the_graph_had_an_owner(monkeypatch):
    monkeypatch.setattr(Graph, "owning_module", property(lambda graph: None, lambda graph, module: None))
    verdict = verdict_on(founding_case())
    assert (verdict.outcome, verdict.symptom) == ("failed", "crash")
    assert "owning_module not set for purity check" in verdict.message


TANH = Call("like", "tanh", "function")


@pytest.mark.parametrize(
    "edits",
    [
        [Edit("orphan", ("conv2",))],
        [Edit("erase", ("conv2",))],
        [Edit("rewire", ("conv1", "x0", "add"))],
        [*founding_case().edits, Edit("deepcopy")],
        [*founding_case().edits, Edit("replace_pattern", (), (TANH, TANH))],
    ],
    ids=["needed orphan", "erased with users", "cycle", "orphan copied", "orphan recompiled"],
)
def test_misuse_of_fx_is_no_case(edits):
    case = founding_case()
    with pytest.raises(Invalid):
        FxEditCase.checked(case.start, edits, case.feeds)


def drop_impure_nodes(patch):
    patch.setattr(Node, "is_impure", lambda node, *rest: node.op in ("placeholder", "output"))


def keep_dead_methods(patch):
    real = Node.is_impure
    patch.setattr(Node, "is_impure", lambda node, *rest: node.op == "call_method" or real(node, *rest))


def _after_rewiring(patch, spoil):
    real = Node.replace_input_with

    def replace_input_with(node, old, new):
        real(node, old, new)
        spoil(node, old)

    patch.setattr(Node, "replace_input_with", replace_input_with)


def leave_stale_users(patch):
    _after_rewiring(patch, lambda node, old: old.users.setdefault(node))


def leave_stale_inputs(patch):
    _after_rewiring(patch, lambda node, old: node._input_nodes.setdefault(old))


def ignore_rewiring(patch):
    patch.setattr(Node, "update_arg", lambda node, index, new: None)


def ignore_moves(patch):
    real = Node.prepend
    patch.setattr(
        Node, "prepend", lambda node, new: None if new in list(node.graph.nodes) else real(node, new)
    )


def keep_unused_submodules(patch):
    patch.setattr(GraphModule, "delete_all_unused_submodules", lambda gm: None)


def fail_to_copy(patch):
    patch.setattr(Graph, "node_copy", lambda *arguments: 1 / 0)


def first_failure(cases, expected=""):
    verdicts = ((case, verdict_on(case)) for case in cases)
    return next(
        (case, v) for case, v in verdicts if v.outcome != "passed" and expected in v.message + v.symptom
    )


@pytest.mark.parametrize(
    ("plant", "expected"),
    [
        (drop_impure_nodes, "lost a node that it must keep"),
        (keep_dead_methods, "kept a node that is dead"),
        (leave_stale_users, "users are not its readers"),
        (leave_stale_inputs, "inputs are not its arguments"),
        (ignore_moves, "out of order"),
        (keep_unused_submodules, "wrong submodules"),
        (ignore_rewiring, "wrong-value"),
        (fail_to_copy, "ZeroDivisionError"),
    ],
)
def test_a_planted_fault_is_pytorchs_with_eager_as_the_witness(cases, monkeypatch, plant, expected):
    plant(monkeypatch)
    _, verdict = first_failure(cases, expected)
    assert (verdict.outcome, verdict.system, verdict.witness) == ("failed", "pytorch", FX.baseline)


def diagnose(case, verdict, route=FX):
    return Investigator(InThisProcess(), {}).investigate(Trial(route, case), verdict, ())


def test_reduction_leaves_the_guilty_edit_and_the_repro_shows_it(cases, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        leave_stale_users(patch)
        long = [case for case in cases if len(case.edits) > 5]
        diagnosis = diagnose(*first_failure(long, "users"))
        small = diagnosis.trial.case
        assert [edit.kind for edit in small.edits] == ["rewire"]
        assert len(small.start.calls) <= 2
        assert all(array.size == 1 for array in small.feeds[0].values())
        assert diagnose(*first_failure(long[::-1], "users")).signature.id == diagnosis.signature.id

        script = tmp_path / "repro.py"
        script.write_bytes(finding_files(diagnosis, Finding.of(diagnosis, "fx", {}))["repro.py"])
        user, old, new = small.edits[0].nodes
        assert f"\n{user}.replace_input_with({old}, {new})\n" in script.read_text()
        with pytest.raises(AssertionError, match="users are not its readers"):
            runpy.run_path(script)
    runpy.run_path(script)


def test_a_failure_that_needs_no_edit_becomes_a_plain_graph(cases):
    fault = Stage("compile", "pytorch", "assert 'tanh' not in traced.code, 'planted'")
    route = replace(FX, stages=lambda options: (*FX.stages(options), fault))
    case = next(case for case in cases if "tanh" in [op.op for op in case.result.operations()])
    small = diagnose(case, verdict_on(case, route), route).trial.case
    assert isinstance(small, GraphCase)
    assert [operation.op for operation in small.operations()] == ["tanh"]
