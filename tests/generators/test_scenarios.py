"""The generators of the founding scenarios make what they promise."""

import numpy as np
import pytest

from graphrift.emit import DIALECTS
from graphrift.generators import GENERATORS, concat_scatter, detection, dynamic_where
from graphrift.generators.builder import Target
from graphrift.ops.choices import SeededChoices


def cases(name, dialect, count=60):
    return [GENERATORS[name].generate(SeededChoices(name, seed), Target(dialect)) for seed in range(count)]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_founding_scatter_has_the_known_answer(dialect):
    (outputs,) = concat_scatter.founding_case(dialect).expected()
    np.testing.assert_array_equal(outputs[0], [[2, 0, 0], [0, 4, 0], [0, 7, 9]])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_sweep_puts_each_producer_in_each_operand(dialect):
    renamed = {"arithmetic": "sub", "negation": "neg"}
    for (producer, consumer, operand), case in concat_scatter.sweep(dialect).items():
        made_by = {name: node.op for node in case.graph.nodes for name in node.outputs}
        (node,) = (node for node in case.graph.nodes if node.op == consumer)
        assert made_by[node.inputs[operand]] == renamed.get(producer, producer)


def test_scatters_have_reductions_and_duplicate_indices():
    def repeats(case, node):
        rows = case.values[node.inputs[node.op == "scatter_nd"]][0]
        rows = rows.reshape(-1, rows.shape[-1])
        return len(np.unique(rows, axis=0)) < len(rows)

    scatters = [
        (node.op, node.attrs.get("reduction", "none"), repeats(case, node))
        for case in cases("concat-scatter", "tf", 150)
        for node in case.graph.nodes
        if node.op.startswith("scatter_nd")
    ]
    assert {("scatter_nd_zeros", "none", True), ("scatter_nd", "add", True)} <= set(scatters)
    assert ("scatter_nd", "none", True) not in scatters


def test_the_founding_where_runs_on_several_sizes_and_on_none():
    assert [outputs[0].shape for outputs in dynamic_where.founding_case("tf").expected()] == [
        (5,),
        (3,),
        (0,),
    ]


def test_where_gets_every_kind_of_size():
    kinds = set()
    for case in cases("dynamic-where", "onnx", 100):
        for node in (node for node in case.graph.nodes if node.op == "where"):
            dims = {dim for name in node.inputs for dim in case.graph.types[name].shape}
            sizes = [tuple(a.shape for a in case.values[name]) for name in node.inputs]
            symbols = {case.graph.types[name].shape for name in node.inputs}
            kinds.add(
                "data" if None in dims else "symbolic" if any(isinstance(d, str) for d in dims) else "static"
            )
            if None in dims and any(array.size == 0 for array in case.values[node.outputs[0]]):
                kinds.add("empty")
            if len(set(sizes)) == 1 and len(symbols) > 1 and None not in dims:
                kinds.add("distinct")
    assert kinds == {"static", "symbolic", "distinct", "data", "empty"}


def test_the_detector_has_every_part():
    parts = {"conv", "exp", "top_k", "gather", "where", "nms", "pad", "assert", "cond"}
    assert parts <= {node.op for node in detection.founding_case("tf").graph.nodes}
    assert len({len(case.graph.nodes) for case in cases("detection", "onnx", 10)}) > 3


def test_writes_reach_inputs_and_aliased_arguments():
    generated = cases("writes", "torch")
    changed = [
        any((case.values[x][0] != case.feeds[0][x]).any() for x in case.graph.inputs) for case in generated
    ]
    assert sum(changed) > 30
    assert any(node.outside for case in generated for node in case.graph.nodes)
