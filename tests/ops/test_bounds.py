"""An index that graphrift computes stays within int64."""

from graphrift.generators.builder import Builder, Target
from graphrift.generators.near_misses import near_miss
from graphrift.ops.choices import SeededChoices
from graphrift.ops.slicing import FIRST, LAST


def whole_scatter(start, end):
    g = Builder(SeededChoices(), Target("torch"), symbolic=False, style={})
    return g.finish(g.slice_scatter(g.input("float32", (3,)), g.input("float32", (3,)), start=start, end=end))


def test_a_stored_bound_beyond_int64_is_written_as_the_nearest_one():
    assert f"0, {FIRST}, {LAST}, 1)" in whole_scatter(FIRST - 1, LAST + 1).program().source


def test_no_near_miss_steps_over_the_edge():
    case, bounds = whole_scatter(FIRST, LAST), set()
    for seed in range(300):
        varied = near_miss(case, (), SeededChoices(seed), Target("torch"), 1)
        bounds |= {node.attrs.get(key) or 0 for node in varied.graph.nodes for key in ("start", "end")}
    assert {FIRST + 1, LAST - 1} <= bounds
    assert (min(bounds), max(bounds)) == (FIRST, LAST)
