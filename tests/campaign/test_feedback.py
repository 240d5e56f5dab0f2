"""Steering by what earlier cases did."""

from collections import Counter

from graphrift.campaign.batch import BatchResult, CaseResult
from graphrift.campaign.feedback import Feedback
from graphrift.campaign.fuzz import FuzzPlan, FuzzSchedule
from graphrift.campaign.fuzz_cases import FuzzCases
from graphrift.generators import GENERATORS
from graphrift.reduction.hard_values import masks
from graphrift.routes import BUILT_IN
from graphrift.triage.signature import Signature

EVEN = {"plain": 1.0, "odd": 1.0}


def bug(*ops):
    return Signature("planted", "compile", "crash", f"error in {ops}", (), ops)


def learned(cases, news=0):
    feedback = Feedback()
    feedback.record(BatchResult(cases), news)
    return feedback


def test_a_generator_that_fires_a_rare_pass_is_favoured():
    common = [CaseResult("passed", generator="plain", fired=["fold"])] * 95
    weights = learned(
        [*common, *[CaseResult("passed", generator="odd", fired=["fold", "rare"])] * 5]
    ).weights(EVEN)
    assert weights["odd"] > 1.3 * weights["plain"]


def test_a_generator_that_repeats_a_bug_is_held_back_but_not_dropped():
    cases = [
        CaseResult("passed", generator="plain"),
        CaseResult("failed", generator="odd", signature=bug("a")),
    ]
    weights = learned(cases * 50).weights(EVEN)
    assert 0 < weights["odd"] < weights["plain"] / 4


def test_operators_are_avoided_only_if_they_mostly_lead_to_their_bug():
    hits = [
        CaseResult("failed", signature=bug(op), traits=frozenset({op, "neg"})) for op in ("loop", "add")
    ] * 5
    harmless = [CaseResult("passed", traits=frozenset({"add"}))] * 100
    assert learned([*hits, *harmless]).avoided() == [{"loop"}]


def test_most_cases_with_avoided_operators_are_dropped(workers):
    def kept(avoided):
        source = FuzzCases(0, 6, {"detection": 1.0}, feedback=True, avoided=avoided)
        return sum(source.make(item, BUILT_IN["grappler"], workers).trial is not None for item in range(40))

    assert kept([frozenset({"conv", "loop"})]) == 40
    assert 0 < kept([frozenset({"conv", "reshape"})]) < 15


def test_time_moves_to_the_route_that_yields_findings():
    schedule = FuzzSchedule(FuzzPlan(0), [BUILT_IN["ort"], BUILT_IN["onnxoptimizer"]])
    turns = {"ort": 0, "onnxoptimizer": 0}
    for _ in range(200):
        batch = schedule.next(0)
        turns[batch.route] += 1
        schedule.record(
            batch, BatchResult([CaseResult("passed")] * len(batch.items), seconds=1), batch.route == "ort"
        )
    assert turns["ort"] > 2 * turns["onnxoptimizer"] > 0


def test_a_trait_that_is_nearly_always_refused_is_avoided():
    refused = [CaseResult("unsupported", traits=frozenset({"add", "float64"}))] * 10
    taken = [CaseResult("passed", traits=frozenset({"add", "float32"}))] * 10
    assert learned([*refused, *taken]).avoided() == [{"float64"}]


def test_each_generator_is_traced_until_it_is_explored(workers):
    schedule, traced = FuzzSchedule(FuzzPlan(0, ["chain"]), [BUILT_IN["ort"]]), []
    for _ in range(2):
        batch = schedule.next(0)
        traced.append([batch.source.make(item, BUILT_IN["ort"], workers).trace for item in range(20)])
        schedule.record(batch, BatchResult([CaseResult("passed", generator="chain", fired=[])] * 8), 0)
    assert all(traced[0])
    assert sum(traced[1]) < 10


def shares(routes, case, seconds):
    """Of a simulated run's time, in which `case` gives each route's results."""
    schedule, spent = FuzzSchedule(FuzzPlan(0), routes), Counter()
    while spent.total() < seconds:
        batch = schedule.next(0)
        took = len(batch.items) * BUILT_IN[batch.route].cost
        spent[batch.route] += took
        schedule.record(batch, BatchResult([case(batch.route)], seconds=took), 0)
    return {name: time / spent.total() for name, time in spent.items()}


def test_torch_compile_gets_a_quarter_of_a_run_even_if_it_only_repeats_itself():
    names = ("aot-eager", "inductor-passes", "inductor")

    def case(route):
        return CaseResult("failed", signature=bug("a")) if route in names else CaseResult("passed")

    time = shares(list(BUILT_IN.values()), case, 1500)
    assert 0.25 <= sum(time[name] for name in names) < 0.35
    assert time.keys() == BUILT_IN.keys()


def test_a_route_whose_findings_are_all_known_gives_way():
    def case(route):
        return CaseResult("failed", signature=bug("a")) if route == "ort" else CaseResult("passed")

    time = shares([BUILT_IN["ort"], BUILT_IN["onnxoptimizer"]], case, 400)
    assert 0.15 < time["ort"] < 0.3


def test_the_hits_of_a_packs_other_members_count_toward_avoiding_them():
    pack = CaseResult("failed", signature=bug("a"), also=[bug("b")], traits=frozenset("abc"))
    assert learned([pack] * 5).avoided() == [{"a"}, {"b"}]


def test_a_bug_that_needs_a_hard_value_costs_only_the_calls_that_hold_one(workers):
    signature = Signature(
        "planted", "compile", "wrong-value", "", (), ("mod",), needs=("float16", "value=inf")
    )
    hits = [CaseResult("failed", signature=signature, traits=frozenset({"mod", "float16"}))] * 2
    harmless = [CaseResult("passed", traits=frozenset({"mod", "float32"}))] * 100
    assert learned([*hits, *harmless]).avoided() == [{"mod", "float16", "value=inf"}]

    def calls_with_infinity(avoided):
        source = FuzzCases(0, 3, {"random": 1.0}, feedback=True, avoided=avoided)
        cases = [source.make(item, BUILT_IN["export"], workers).trial.case for item in range(20)]
        return sum(any("inf" in masks(x) for x in feed.values()) for case in cases for feed in case.feeds)

    assert calls_with_infinity([frozenset({"value=inf"})]) < calls_with_infinity([]) / 2


def test_the_first_graphs_of_torch_compile_come_from_its_cheap_route():
    time = shares(list(BUILT_IN.values()), lambda route: CaseResult("passed"), 90)
    assert time["inductor-passes"] > 0.5 > 0.05 > time.get("inductor", 0)


def test_every_emphasis_names_a_generator():
    for route in BUILT_IN.values():
        for name in route.packing.emphasis if route.packing else ():
            assert any(
                each.answers_to(name) and route.dialect in each.dialects for each in GENERATORS.values()
            )


def test_an_early_failure_of_torch_compile_waits_for_the_first_graphs_and_then_comes_first():
    schedule = FuzzSchedule(FuzzPlan(0, seconds=1000), [BUILT_IN["inductor-passes"]])
    first = schedule.next(0)
    assert 590 < first.postpones_for <= 600
    failed = CaseResult(None, generator="writes", postponed=True)
    schedule.record(first, BatchResult([failed, *[CaseResult("passed", graphs=8)] * 3]), 0)
    second = schedule.next(0)
    assert first.items[0] not in second.items
    schedule.record(second, BatchResult([CaseResult("passed", graphs=20)] * 4), 0)
    again = schedule.next(0)
    assert (again.items, again.postpones_for) == (first.items[:1], 0)
    assert again.source.parents == {first.items[0]: "writes"}
