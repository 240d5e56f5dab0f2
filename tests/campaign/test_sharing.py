from graphrift.campaign.fuzz import FuzzPlan, FuzzSchedule
from graphrift.campaign.sharing import Stream
from graphrift.routes import BUILT_IN


def test_a_route_takes_what_its_job_has_made_and_nothing_twice():
    stream = Stream(iter(range(100)))
    assert stream.take(0, "fast", 4) == [0, 1, 2, 3]
    assert stream.take(1, "slow", 2) == [4, 5]
    assert stream.take(0, "slow", 3) == [0, 1, 2]
    assert stream.take(0, "slow", 3) == [3, 6, 7]
    assert stream.take(0, "fast", 3) == [6, 7, 8]


def test_two_routes_get_the_very_same_graphs(workers):
    schedule = FuzzSchedule(FuzzPlan(3), [BUILT_IN["ort"], BUILT_IN["onnxoptimizer"]])
    graphs = {}
    while len(graphs) < 2:
        batch = schedule.next(0)
        made = [batch.source.make(item, BUILT_IN[batch.route], workers) for item in batch.items[:10]]
        graphs.setdefault(batch.route, made)
    pairs = [(a.trial.case, b.trial.case) for a, b in zip(*graphs.values()) if a.trial and b.trial]
    assert len(pairs) > 5
    assert all(a is b for a, b in pairs)
