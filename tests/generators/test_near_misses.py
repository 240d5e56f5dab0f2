"""Every registered mutation, on the patterns that it is meant for."""

from contextlib import suppress
from functools import cache

import onnx
import pytest

from graphrift.generators.builder import Builder, Target
from graphrift.generators.near_misses import MUTATIONS, memory, mutated, near_miss, shapes, structure
from graphrift.generators.planting import PATTERNS
from graphrift.ir.types import Invalid
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import run_baseline
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN

ROUTES = {"onnx": BUILT_IN["ort"], "torch": BUILT_IN["aot-eager"]}
WANTED = 12


@cache
def originals(dialect):
    cases = []
    for function in PATTERNS[dialect]:
        g = Builder(SeededChoices(function.__name__), Target(dialect))
        with suppress(Invalid):
            function(g)
            cases.append(g.finish())
    return cases


def mutants(mutation, dialect):
    draw, found = SeededChoices(mutation.__name__), 0
    for _ in range(2000):
        case = draw.choice(originals(dialect))
        try:
            mutant = mutated(case, mutation, [draw.choice(case.graph.nodes)], draw, Target(dialect))
        except Invalid:
            continue
        yield case, mutant
        found += 1
        if found == WANTED:
            return


def onnx_model(case):
    program, scope = case.program(), {}
    exec("\n".join([*program.imports, program.source]), scope)
    return eval(program.model, scope)


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: mutation.__name__)
def test_mutation_yields_valid_and_different_graphs(workers, mutation):
    dialect = "torch" if mutation.__module__ == memory.__name__ else "onnx"
    route, pairs = ROUTES[dialect], list(mutants(mutation, dialect))
    assert len(pairs) == WANTED
    outcomes = []
    for case, mutant in pairs:
        assert mutant.to_json() != case.to_json()
        if dialect == "onnx":
            onnx.checker.check_model(onnx_model(mutant), full_check=True)
        verdict = run_baseline(workers, Trial(route, mutant), Reference(mutant), route.baseline)
        assert verdict.outcome in ("passed", "unsupported", "inconclusive"), (
            f"{verdict.message}\n{mutant.program().source}\n{mutant.feeds}"
        )
        outcomes.append(verdict.outcome)
    assert "passed" in outcomes


def test_mutating_leaves_the_original_alone():
    for seed, case in enumerate(originals("torch")[::4]):
        before = case.to_json()
        near_miss(case, (), SeededChoices(seed), Target("torch"), 3)
        assert case.to_json() == before


def test_dead_code_is_a_node_and_a_constant_that_nothing_reads():
    for _, mutant in mutants(structure.leave_dead_code, "onnx"):
        graph = onnx_model(mutant).graph
        defined = {name for node in graph.node for name in node.output} | {t.name for t in graph.initializer}
        read = {name for node in graph.node for name in node.input} | {value.name for value in graph.output}
        assert {"dead", "unused"} <= defined - read


def test_exported_style_names_nodes_and_stores_raw_bytes():
    g = Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={"exported": True})
    graph = onnx_model(g.finish(g.add(g.input("float32", (2,)), [1, 2]))).graph
    assert [node.name for node in graph.node] == ["node0"]
    assert len(graph.initializer[0].raw_data) == 8
    assert onnx.numpy_helper.to_array(graph.initializer[0]).tolist() == [1, 2]


def test_a_narrowed_input_is_widened_by_a_later_operand():
    g = Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={})
    case = g.finish(g.mul(g.tanh(g.input("float32", (1, 4))), [1, 2, 3, 4]))
    graph = mutated(
        case, shapes.narrow_to_broadcast, case.graph.nodes[:1], SeededChoices(), Target("onnx")
    ).graph
    assert [graph.types[node.outputs[0]].shape for node in graph.nodes] == [(1, 1), (1, 4)]
