"""Packs, on ONNX Runtime with planted faults, where a compile costs little."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from graphrift.campaign.batch import Batch, Made
from graphrift.campaign.coordinator import Campaign, Silent
from graphrift.campaign.fuzz_cases import FuzzCases
from graphrift.campaign.job import Job
from graphrift.campaign.packs import split
from graphrift.extensions.loading import Extensions, UserFile, all_routes
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Builder, Target
from graphrift.generators.packing import companions, packed, packs_well
from graphrift.generators.torch_databases.entries import in_turn
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import run_baseline
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN
from graphrift.routes.route import Stage


def members(*ops):
    cases = []
    for index, op in enumerate(ops):
        g = Builder(SeededChoices(index), Target("onnx"), symbolic=False, style={})
        x = g.input("float32", (3, 3))
        cases.append(g.finish(g.apply(op, x)))
    return cases


@dataclass(frozen=True)
class Packs:
    def make(self, item, route, workers):
        cases = members(*item)
        return Made(Trial(route, packed(cases)), {}, members=cases)


@pytest.fixture
def parts(workers, planted):
    def run(code, *ops):
        stage = Stage(
            "run", "planted", f"ops = [n.op_type for n in model.graph.node]\n{code}", refusals=("no kernel",)
        )
        stages = (*planted["planted-none"].stages({}), stage)
        route, cases = replace(planted["planted-none"], stages=lambda _: stages), members(*ops)
        found = split(workers, Trial(route, packed(cases)), cases, float("inf"))
        return [
            (" ".join(node.op for node in trial.case.graph.nodes), verdict.outcome, graphs)
            for trial, verdict, graphs in found
        ]

    return run


@pytest.mark.parametrize("name", ["random", "writes", "op-db"])
def test_a_pack_computes_what_its_members_do(workers, name):
    def generate(number):
        return GENERATORS[name].generate(SeededChoices(name, number), Target("torch", 5, workers=workers))

    cases = companions(
        next(filter(packs_well, map(generate, range(100, 200)))), map(generate, range(99)), 6, 99
    )
    pack = packed(cases)
    assert len(cases) == 6
    assert len(pack.graph.nodes) == sum(len(case.graph.nodes) for case in cases)
    wanted = [array for case in cases for array in case.expected()[0][: len(case.graph.outputs)]]
    for theirs, ours in zip(wanted, pack.expected()[0][: len(pack.graph.outputs)], strict=True):
        np.testing.assert_array_equal(ours, theirs)
    route = BUILT_IN["aot-eager"]
    assert run_baseline(workers, Trial(route, pack), Reference(pack), route.baseline).outcome == "passed"


def test_a_pack_that_passes_takes_one_compile(parts):
    assert parts("", "neg", "abs", "sin") == [("neg abs sin", "passed", 3)]


def test_a_refused_member_costs_no_other_and_hides_no_failure(parts):
    code = "assert 'Abs' not in ops, 'no kernel'\nassert 'Cos' not in ops"
    assert parts(code, "neg", "sin", "abs", "cos") == [
        ("neg sin", "passed", 2),
        ("abs", "unsupported", 1),
        ("cos", "failed", 1),
    ]


SPOIL = "for y, op in zip(results[0], ops): y -= {}"


def test_wrong_members_are_told_by_their_outputs_and_only_they_run_again(parts, workers):
    before = workers.tasks_run
    assert parts(SPOIL.format("op in ('Sin', 'Cos')"), "neg", "sin", "abs", "cos", "tanh") == [
        ("neg sin abs cos tanh", "passed", 3),
        ("sin", "failed", 1),
        ("cos", "failed", 1),
    ]
    assert workers.tasks_run - before == 5  # The pack, and two members with a baseline each.


def test_a_member_is_held_to_what_its_route_promises_of_special_values(workers, planted):
    stages = (*planted["planted-none"].stages({}), Stage("run", "planted", "results[1][1][:] = 0"))
    route = replace(BUILT_IN["ort"], stages=lambda _: stages)
    neg, tanh = members("neg", "tanh")
    tanh = tanh.with_feeds([*tanh.feeds, dict.fromkeys(tanh.feeds[0], np.full((3, 3), 1e-12, "float32"))])
    found = split(workers, Trial(route, packed([neg, tanh])), [neg, tanh], float("inf"))
    assert next(found).graphs == 1


def test_a_member_that_is_wrong_only_in_company_fails_the_pack(parts):
    assert parts(SPOIL.format("op == 'Sin' and 'Neg' in ops"), "neg", "sin") == [
        ("neg sin", "passed", 1),
        ("sin", "passed", 1),
        ("neg sin", "failed", 0),
    ]


def test_a_failure_that_needs_two_members_is_the_packs_own(parts):
    assert parts("assert not {'Neg', 'Cos'} <= set(ops)", "neg", "sin", "abs", "cos") == [
        ("neg sin", "passed", 2),
        ("abs", "passed", 1),
        ("cos", "passed", 1),
        ("neg sin abs cos", "failed", 0),
    ]


TWO_BUGS = """\
from graphrift.routes import ort
from graphrift.routes.route import Route, Stage

code = "for y, node in zip(results[0], model.graph.node): y -= node.op_type in ('Tanh', 'Transpose')"
stages = (*ort.BASELINE.stages, Stage("compile", "planted", code))
ROUTES = [Route("two-bugs", "onnx", "planted", "", lambda options: stages, ort.BASELINE, ort.PACKAGES)]
"""


def test_every_bug_in_a_pack_is_booked_with_its_hits(workers, tmp_path):
    extensions = Extensions(plugins=(UserFile(str(tmp_path / "two_bugs.py"), TWO_BUGS),))
    route = all_routes(extensions)["two-bugs"]
    batch = Batch(route.name, Packs(), [("tanh", "neg", "transpose", "tanh", "abs")], extensions)
    early = Job(workers).run(replace(batch, postpones_for=600))
    assert [(case.outcome, case.postponed) for case in early.cases] == [(None, True)] and not early.findings
    ledger = Campaign("fuzz", [route], tmp_path).open(Silent())
    assert ledger.record(batch, Job(workers).run(batch)) == 2
    assert {finding.signature.ops: finding.hits for finding in ledger.new()} == {
        ("tanh",): 2,
        ("transpose",): 1,
    }
    tally = ledger.run.routes[route.name]
    assert (tally.cases, tally.failed, tally.graphs) == (1, 1, 5)


def test_most_inductor_cases_are_packs_and_their_command_repeats_them(workers, planted):
    route = planted["inductor"]
    cases = FuzzCases(1, 4, {"random": 1, "chain": 1})
    made = [cases.make(item, route, workers) for item in range(12)]
    packs = [each for each in made if each.members]
    assert len(made) / 3 < len(packs) < len(made)
    assert all(each.trial.options["fullgraph"] for each in packs)
    origin = packs[0].origin
    again = FuzzCases(1, 4, {origin["generator"]: 1}).make(origin["index"], route, workers)
    assert again.trial.case.to_json() == packs[0].trial.case.to_json()
    assert again.trial.options == packs[0].trial.options


def test_inductor_takes_its_kernels_in_turn(workers, planted):
    cases = FuzzCases(1, 4, {"kernels": 1e-9, "random": 1})
    made = cases.make(3, planted["inductor"], workers)
    assert made.origin["generator"] == "kernels"
    assert len({member.graph.nodes[0].op for member in made.members}) > 0.8 * len(made.members) > 16
    target = Target("torch", workers=workers)
    turns = [in_turn(replace(target, turn=(1, place)), lambda entry: True) for place in range(900)]
    first = [entry.name for entry, round_ in turns if round_ == 0]
    assert len(set(first)) == len(first) > 400
    assert turns[len(first)][0].name == first[0]
