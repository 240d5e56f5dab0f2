"""The JAX dialect and its route. `tests/ops/test_baselines.py` has the spellings."""

from dataclasses import replace

import numpy as np
import pytest

from graphrift.campaign.canary import canary
from graphrift.cases.graph_cuts import usual_types_in_bodies
from graphrift.emit.program import Program
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Builder, Target, operators
from graphrift.ir.types import Invalid
from graphrift.numerics.standard import STRICT
from graphrift.ops.choices import SeededChoices
from graphrift.ops.mapping import row_of
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import judge, run_baseline, run_stages
from graphrift.oracles.verdict import Trial
from graphrift.reduction.search import Search
from graphrift.routes import BUILT_IN
from graphrift.runner.messages import Task
from graphrift.triage.investigate import Investigator
from graphrift.triage.twins import same_cause

JAX = BUILT_IN["jax"]


def start(values, dtype="float32"):
    g = Builder(SeededChoices(0), Target("jax"), symbolic=False, style={})
    return g, g.fed(np.array(values, dtype))


def outputs(case):
    return [array.tolist() for array in case.expected()[0][: len(case.output_names())]]


def mapped_product(g, x, **attrs):
    weights = g.constant([10, 100], "float32")
    body = g.body([row_of(x, 1), weights], lambda inner, row, given: [inner.mul(row, given)])
    return g.apply("vmap", x, weights, body=body, in_axes=[1, None], **attrs)


def test_the_route_runs_and_can_fail(workers):
    assert len(operators("jax")) >= 150
    assert not canary(workers, JAX)


@pytest.mark.parametrize("options", [{"donate": True}, {"closure": True}, {"level": 0}], ids=str)
def test_options_keep_wide_types_and_special_values(workers, options):
    g, x = start([1, 2, 3], "float64")
    case = g.finish(g.maximum(g.add(x, 1), 0)).with_feeds([{x.name: np.array([2.0**-40, np.nan, 1e300])}])
    reply = run_stages(workers, Trial(JAX, case, options), JAX.stages(options))
    np.testing.assert_array_equal(reply.results[0][0], np.array([1 + 2.0**-40, np.nan, 1e300]), strict=True)


def test_a_deliberate_refusal_is_known_by_its_real_words(workers):
    program = Program(("import jax",), "def forward(x):\n    return [jax.lax.sin(x)]", "forward")
    failure = workers.run("jax", Task(program, JAX.stages({}), [{"x": np.int32([1])}]), 60).failure
    assert JAX.stages({})[failure.stage].refuses(failure.error)


def test_vmap_takes_and_puts_rows_along_its_axes():
    g, x = start([[1, 2, 3], [4, 5, 6]])
    case = g.finish(mapped_product(g, x), mapped_product(g, x, out_axis=-1))
    assert outputs(case) == [[[10, 400], [20, 500], [30, 600]], [[10, 20, 30], [400, 500, 600]]]


@pytest.mark.parametrize(("reverse", "sums"), [(0, [1, 3, 7]), (1, [7, 6, 4])])
def test_scan_stacks_its_rows_in_their_own_order(reverse, sums):
    g, x = start([1, 2, 4])
    zero = g.constant(0, "float32")
    body = g.body([zero, row_of(x, 0)], lambda inner, total, row: [inner.add(total, row)] * 2)
    assert outputs(g.finish(*g.apply_all("scan", zero, x, body=body, reverse=reverse))) == [7, sums]


def test_an_open_element_stays_in_its_row_under_vmap():
    g, x = start([[1, 2], [3, 4]])
    body = g.body([row_of(x, 0)], lambda inner, row: [inner.argmax(row, keepdims=0)])
    case = g.finish(g.apply("vmap", x, body=body, in_axes=[0]))
    case = case.with_feeds([{x.name: np.float32([[np.nan, 1], [1, 2]])}])
    assert next(case.spreads(0, STRICT))[0].tolist() == [np.inf, 0]


def test_the_reducer_makes_no_float_of_an_index_in_a_body():
    g, x = start([[1, 2, 3], [4, 5, 6]])
    starts = g.constant([[0], [1]], "int64")
    body = g.body(
        [row_of(x, 0), row_of(starts, 0)],
        lambda inner, row, at: [inner.apply("dynamic_slice", row, at, sizes=[2])],
    )
    case = g.finish(g.apply("vmap", x, starts, body=body, in_axes=[0, 0]))
    ((_, retyped),) = usual_types_in_bodies(case.editor)
    with pytest.raises(Invalid):
        case.edited(retyped)


def test_the_reducer_takes_vmap_away_where_one_row_fails_too():
    g, x = start([[1, 2, 3], [4, 5, 6]])
    search = Search(
        g.finish(mapped_product(g, x)), lambda case: "mul" in [one.op for one in case.operations()]
    )
    search.run()
    assert [operation.op for operation in search.case.operations()] == ["mul"]


@pytest.mark.parametrize(
    ("name", "count"),
    [("vmap", 12), ("gradient", 6), ("nested-gradient", 8), ("pattern/cond-on-the-counter", 2)],
)
def test_transformed_graphs_agree_with_the_reference(workers, name, count):
    for seed in range(count):
        case = GENERATORS[name].generate(SeededChoices(name, seed), Target("jax", nodes=4))
        for baseline in (JAX.second_opinion, JAX.baseline):  # The cheaper one first.
            if (
                verdict := run_baseline(workers, Trial(JAX, case), Reference(case), baseline)
            ).outcome == "passed":
                break
        assert verdict.outcome == "passed", f"{verdict.message}\n{case.program().source}"


def short_loop():
    """XLA rounds the trip count of this loop down, and so loses its one trip."""
    g, x = start([1.0])
    body = g.body([g.constant(0, "int64"), x], lambda inner, _, value: [inner.neg(value)])
    return g.finish(g.apply("loop", x, body=body, stop=1, step=2, spelling=0))


def test_a_bug_that_xla_shows_too_is_one_finding(workers):
    investigator = Investigator(workers, BUILT_IN, allowance=600)
    trial = Trial(JAX, short_loop())
    if (verdict := judge(workers, trial)).outcome == "passed":
        pytest.skip("this XLA counts the trips rightly")
    found = investigator.investigate(trial, verdict, ())
    assert found.blame.passes == ("simplify-while-loops",)
    theirs = found.also[-1]
    assert (theirs.system, theirs.blame) == ("xla", found.blame.passes) and found.signature.same_bug(theirs)
    # A pass of another name is no evidence.
    assert not same_cause(found.signature, replace(theirs, blame=("algsimp",)))
