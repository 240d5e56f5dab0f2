"""Generated graphs are valid, varied and the same everywhere."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, find, given, settings
from hypothesis import strategies as st

from graphrift.cases.generated import GraphCase
from graphrift.emit import DIALECTS
from graphrift.emit.onnx_text import OnnxWriter
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Target
from graphrift.numerics.standard import STRICT
from graphrift.ops.choices import SeededChoices
from graphrift.routes.ort import OPSETS
from graphrift.runner.environment import package_environment
from graphrift.strategies import graphs

SETTINGS = settings(
    max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def random_graphs(dialect, count, **target):
    return [
        GENERATORS["random"].generate(SeededChoices(seed), Target(dialect, **target)) for seed in range(count)
    ]


def check_with_onnx(case):
    onnx.checker.check_model(onnx.parser.parse_model(OnnxWriter.text(case.graph)), full_check=True)


@SETTINGS
@given(graphs() | graphs(generator="chain"))
def test_graphs_pass_the_full_onnx_checker(case):
    check_with_onnx(case)


def test_graphs_are_valid_in_every_opset():
    for case in random_graphs("onnx", 300, opsets=OPSETS):
        check_with_onnx(case)


@SETTINGS
@given(st.one_of(graphs(dialect) for dialect in DIALECTS))
def test_graphs_survive_a_json_round_trip(case):
    again = GraphCase.from_json(json.loads(json.dumps(case.to_json(), allow_nan=False)))
    assert again.program() == case.program()
    for before, after in zip(case.expected(), again.expected(), strict=True):
        for a, b in zip(before, after, strict=True):
            np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_noise_gives_an_answer_for_every_tensor(dialect):
    for case in random_graphs(dialect, 100):
        assert len(next(case.spreads(0, STRICT))) == len(case.expected()[0])


def is_connected(graph):
    reached = set(graph.nodes[0].outputs)
    for _ in graph.nodes:
        for node in graph.nodes:
            if not reached.isdisjoint(names := {*filter(None, node.inputs), *node.outputs}):
                reached |= names
    return all(node.outputs[0] in reached for node in graph.nodes)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_random_graphs_are_connected_and_varied(dialect):
    cases = random_graphs(dialect, 150)
    assert all(is_connected(case.graph) for case in cases)
    results = [case.values[name][0] for case in cases for node in case.graph.nodes for name in node.outputs]
    assert np.mean([array.size > 1 for array in results]) > 0.7
    inputs = np.concatenate(
        [array.ravel().astype(float) for case in cases for array in case.feeds[0].values()]
    )
    assert (inputs < 0).mean() > 0.2
    assert (inputs == 0).mean() > 0.01
    assert np.mean([bool(case.graph.constants) for case in cases]) > 0.5
    assert np.mean([len(case.graph.inputs) > 1 for case in cases]) > 0.5
    assert any(len(case.feeds) == 3 for case in cases)
    assert len({node.op for case in cases for node in case.graph.nodes}) > 120


DIGEST = """
import hashlib
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Target
from graphrift.ops.choices import SeededChoices

alone = {name: g for name, g in sorted(GENERATORS.items()) if not g.asks_workers}
cases = [g.generate(SeededChoices(name), Target(g.dialects[-1])) for name, g in alone.items()]
digest = hashlib.sha256(b"".join(content for case in cases for content in case.files().values())).hexdigest()
"""


def test_a_seed_gives_the_same_cases_in_another_process():
    scope = {}
    exec(DIGEST, scope)
    environment = package_environment() | {"PYTHONHASHSEED": "12345"}
    done = subprocess.run(
        [sys.executable, "-c", DIGEST + "print(digest)"], env=environment, capture_output=True, text=True
    )
    assert done.stdout.strip() == scope["digest"], done.stderr


def test_hypothesis_shrinks_a_graph():
    case = find(graphs(), lambda case: len(case.operations()) > 1, settings=SETTINGS)
    assert len(case.operations()) == 2


@pytest.mark.parametrize("arguments", [{"dialect": "xla"}, {"max_nodes": 0}, {"generator": "nope"}])
def test_bad_arguments_to_the_strategy_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        graphs(**arguments)
