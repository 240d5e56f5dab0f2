"""Near misses of the cases that fire rare passes."""

from collections import Counter

from graphrift.campaign.batch import BatchResult, CaseResult
from graphrift.campaign.fuzz import FuzzPlan, FuzzSchedule
from graphrift.campaign.fuzz_cases import FuzzCases
from graphrift.campaign.variants import FAILURES_A_PARENT, STRIDE, VARIANTS_A_PARENT, Variants
from graphrift.routes import BUILT_IN

COMMON = CaseResult("passed", generator="random", fired=["fold"])


def firing(*names, size=3):
    traits = frozenset(map(str, range(size)))
    return CaseResult("passed", generator="chain", fired=["fold", *names], traits=traits)


def taught(*rare):
    variants = Variants()
    for item, case in enumerate([*[COMMON] * 100, *rare]):
        variants.record(item, case)
    return variants


def parents(items):
    return Counter(item % STRIDE for item in items)


def test_a_pass_that_fires_on_everything_gets_no_variants():
    assert taught().take(100) == []


def test_rare_passes_take_turns_with_their_smallest_cases():
    variants = taught(firing("a", size=9), firing("a", size=2), firing("b"))
    items = variants.take(40)
    assert parents(items) == {101: 7, 102: 7}
    assert len(set(items)) == len(items)
    assert set(variants.generators([0, *items]).values()) == {"chain"}


def test_the_generators_that_reach_a_pass_take_turns():
    spelled_out = firing("a", size=9)._replace(generator="pattern/norm")
    assert parents(taught(firing("a", size=1), firing("a", size=2), spelled_out).take(40)) == {100: 7, 102: 7}


def test_a_parent_has_only_so_many_variants():
    variants = taught(firing("a"))
    assert parents(variants.take(1000)) == {100: VARIANTS_A_PARENT}
    assert variants.take(1000) == []


def test_a_parent_whose_variants_keep_failing_is_retired():
    variants = taught(firing("a"))
    for item in variants.take(20)[:FAILURES_A_PARENT]:
        variants.record(item, CaseResult("failed"))
    assert variants.take(20) == []


def test_batches_of_one_case_get_their_share():
    variants = taught(firing("a"))
    assert sum(len(variants.take(1)) for _ in range(21)) == 7


def test_a_variant_differs_from_its_parent_and_its_command_repeats_it(workers):
    route, name = BUILT_IN["grappler"], "pattern/l2-norm"
    items = [variant * STRIDE + 5 for variant in range(1, 9)]
    campaign = FuzzCases(3, 6, {"random": 1, "chain": 2}, parents=dict.fromkeys(items, name))
    alone = FuzzCases(3, 6, {name: 1})
    parent = alone.make(5, route, workers).trial
    files = []
    for item in items:
        made = campaign.make(item, route, workers)
        assert f"--generator {name} --seed 3 --nodes 6 --start {item} " in made.origin["command"]
        assert made.trial.options == parent.options
        assert made.trial.case.files() == alone.make(item, route, workers).trial.case.files()
        files.append(made.trial.case.files())
    assert parent.case.files() not in files
    assert len(set(map(repr, files))) > 4


def test_only_a_campaign_with_feedback_and_no_case_count_runs_variants():
    def has_variants(plan):
        schedule = FuzzSchedule(plan, [BUILT_IN["ort"]])
        batch = schedule.next(0)
        schedule.record(batch, BatchResult([*[COMMON] * (len(batch.items) - 1), firing("a")]), 0)
        return max(schedule.next(0).items) > STRIDE

    assert has_variants(FuzzPlan(0))
    assert not has_variants(FuzzPlan(0, feedback=False))
    assert not has_variants(FuzzPlan(0, cases=10**6))


def test_most_cases_go_without_what_a_route_lacks(workers):
    def share(name):
        cases = (FuzzCases(0, 6, {"lanes": 1}).make(item, BUILT_IN[name], workers) for item in range(40))
        types = (made.trial.case.graph.types[made.trial.case.graph.nodes[0].inputs[0]] for made in cases)
        return sum(type_.dtype not in BUILT_IN["tflite"].profile.dtypes for type_ in types) / 40

    assert 0 < share("tflite") < share("grappler") / 2
