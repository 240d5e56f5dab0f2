"""The Python around a torch graph."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from graphrift.cases.eager import source
from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.graph import Graph, Node
from graphrift.emit.rewrites import PYTHON, REWRITES, kinds, rewritten
from graphrift.fxtext.graph import Ref
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Builder, Target
from graphrift.generators.python_around import with_python
from graphrift.ir.types import Invalid
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import judge, run_baseline
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN
from graphrift.routes.route import Stage

ROUTE = BUILT_IN["aot-eager"]
pytestmark = pytest.mark.skipif(bool(ROUTE.missing()), reason="needs torch")


def build(make):
    g = Builder(SeededChoices(), Target("torch"), symbolic=False, style={})
    return g.finish(make(g, g.input("float32", (4, 3))))


def layer(g, x):
    return g.tanh(g.leaky_relu(g.roll(x, shifts=[2], axes=[0]), alpha=0.25))


def planted(code, make, *items):
    """A trial whose compiled function goes through `wrong`, which the code defines."""
    setup = f"""{code}
real = torch.compile
torch.compile = lambda model, **_: wrong(real(model, backend="aot_eager"))"""
    first = Stage("compile", "pytorch", setup, bookkeeping=True)
    route = replace(ROUTE, stages=lambda options: (first, *ROUTE.stages(options)), worker="planting")
    return Trial(route, build(make), {PYTHON: list(items)})


@pytest.fixture
def verdict(workers):
    yield lambda *arguments: judge(workers, planted(*arguments))
    workers.retire("planting")


@pytest.mark.parametrize("kind", REWRITES)
def test_each_rewrite_changes_the_text_and_not_the_results(workers, kind):
    case = build(layer)
    for number in (0, 1, 2, 500):
        others = ["method"] if kind != "method" else []
        trial = Trial(ROUTE, case, {PYTHON: [*others, f"{kind}:v2:{number}"]})
        assert trial.program.source != rewritten(case.program(), case.feeds, others).source
        assert run_baseline(workers, trial, Reference(case), ROUTE.baseline).outcome == "passed"


def test_drawn_rewrites_keep_the_meaning_of_any_graph(workers):
    seen = set()
    for index in range(80):
        draw = SeededChoices("python", index)
        case = GENERATORS[draw.choice(("random", "writes"))].generate(draw, Target("torch", 5))
        options = with_python(draw, case, {"fullgraph": True})
        found = set(kinds(options.get(PYTHON, ())))
        assert not ("graph-break" in found and "fullgraph" in options)
        outcomes = [
            run_baseline(workers, Trial(ROUTE, case, each), Reference(case), ROUTE.baseline).outcome
            for each in ({}, options)
        ]
        # torch.func turns some operators and dtypes away, which only running it shows.
        if outcomes[0] == "passed" and found.isdisjoint({"vmap", "vjp", "jvp", "requires-grad"}):
            assert outcomes[1] == "passed", options
        seen |= found
    assert len(seen) > len(REWRITES) / 2


def test_a_rewrite_that_eager_rejects_is_no_finding_and_no_dispute(workers):
    trial = Trial(ROUTE, build(lambda g, x: g.equal(x, x)), {PYTHON: ["vjp"]})
    assert judge(workers, trial).outcome == "inconclusive"


@pytest.mark.parametrize(
    "items", ["aliases", [3], ["import os"], ["method:a);print(1:0"], ["method:v1"], None]
)
def test_stored_rewrites_are_validated(items):
    case = build(layer)
    with pytest.raises(Invalid):
        rewritten(case.program(), case.feeds, items)


def test_several_kinds_at_once_compile_right(workers):
    items = ["changing-float", "size-arithmetic", "graph-break:v1:0", "closure:v2:0", "count", "aliases"]
    assert judge(workers, Trial(ROUTE, build(layer), {PYTHON: items})).outcome == "passed"


STALE = """\
def wrong(compiled):
    results = []
    return lambda *inputs: results.append(compiled(*inputs)) or results[0]"""


@pytest.mark.parametrize(
    "item", ["changing-float::0", "changing-float::1", "changing-integer::2", "other-sizes"]
)
def test_a_result_kept_from_an_earlier_call_is_caught(verdict, item):
    assert verdict(STALE, layer, item).outcome == "failed"


def test_a_lost_side_effect_is_caught(verdict):
    code = "def wrong(compiled): return lambda *inputs: (compiled(*inputs), state.clear())[0]"
    found = verdict(code, layer, "append")
    assert (found.symptom, found.cause) == ("wrong-value", "side effects differ from eager's")


@pytest.mark.parametrize(
    ("make", "returns", "says"),
    [
        (lambda g, x: g.neg(g.neg(x)), "(compiled(x), (x,))[1]", "eager keeps apart"),
        (
            lambda g, x: g.transpose(x, perm=[1, 0], spelling=0),
            "[y.clone() for y in compiled(x)]",
            "eager shares",
        ),
    ],
)
def test_an_output_must_alias_an_input_exactly_when_eagers_does(verdict, make, returns, says):
    found = verdict(f"def wrong(compiled): return lambda x: {returns}", make, "aliases")
    assert found.symptom == "wrong-value"
    assert says in found.message


def test_whether_a_reshape_copies_is_left_open(verdict):
    def reshaped(g, x):
        return g.reshape(x, shape=[12], spelling=0)

    code = "def wrong(compiled): return lambda x: [y.clone() for y in compiled(x)]"
    assert verdict(code, reshaped, "aliases").outcome == "passed"


def test_whether_a_dropout_of_nothing_copies_is_left_open():
    nodes = [Node("y", "torch.nn.functional.dropout", (Ref("x"), 0.0)), Node("z", "torch.neg", (Ref("x"),))]
    feeds = [{"x": np.ones(2, "float32")}]
    program = source.program(Graph("torch", {"x": []}, nodes, ["y", "z"]), feeds[0], ())
    assert "CHECKED_OUTPUTS = [1]" in rewritten(program, feeds, ["aliases"]).source


def test_a_model_that_returns_bfloat16_still_can(workers):
    graph = Graph("torch", {"x": []}, [Node("y", "torch.neg", (Ref("x"),))], ["y"])
    feeds = [{"x": np.ones(3, ml_dtypes.bfloat16)}]
    case = EagerCase(graph, feeds, [{"x": feeds[0]["x"], "y": -feeds[0]["x"]}])
    assert judge(workers, Trial(ROUTE, case, {PYTHON: ["aliases", "factory"]})).outcome == "passed"


def test_an_edited_fx_graph_gets_no_python_around_it():
    for index in range(20):
        case = GENERATORS["fx-edit"].generate(draw := SeededChoices("edit", index), Target("torch", 3))
        assert with_python(draw, case, {}) == {}


@pytest.mark.parametrize(("size", "changes"), [(0, False), (2, True)])
def test_no_integer_changes_beside_an_empty_tensor(size, changes):
    graph = Graph("torch", {"x": []}, [Node("y", "Tensor.repeat", (Ref("x"), [3]))], ["y"])
    x = np.ones(size, np.float32)
    case = EagerCase(graph, [{"x": x}], [{"x": x, "y": np.tile(x, 3)}])
    drawn = (with_python(SeededChoices(seed), case, {}, matched=True).get(PYTHON, ()) for seed in range(40))
    assert any("changing-integer" in kinds(items) for items in drawn) == changes


def test_no_integer_changes_beside_a_numbered_mode():
    graph = Graph("torch", {"x": []}, [Node("y", "torch.kl_div", (Ref("x"), Ref("x"), 0))], ["y"])
    x = np.ones(2, np.float32)
    case = EagerCase(graph, [{"x": x}], [{"x": x, "y": -x}])
    drawn = [with_python(SeededChoices(seed), case, {}, matched=True).get(PYTHON, ()) for seed in range(40)]
    assert any(drawn) and not any("changing-integer" in kinds(items) for items in drawn)
