from collections import Counter

import pytest

from graphrift.emit import DIALECTS
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Target
from graphrift.ops.choices import SeededChoices


def graphs(dialect, count):
    for index in range(count):
        yield GENERATORS["linear-conv"].generate(SeededChoices(index), Target(dialect, nodes=4)).graph


def traits(graph):
    readers = Counter([name for node in graph.nodes for name in node.inputs] + list(graph.outputs))
    for node in graph.nodes:
        if node.op in ("gemm", "matmul"):
            a, b = (name in graph.constants for name in node.inputs[:2])
            yield node.op
            yield {(0, 0): "no constant", (1, 0): "constant A"}.get((a, b), "constant B")
            yield from (
                f"{name} off its default" for name in ("alpha", "beta") if node.attrs.get(name, 1) != 1
            )
            yield from (name for name in ("transA", "transB") if node.attrs.get(name))
            if b and readers[node.inputs[1]] > 1:
                yield "shared weight"
        if node.op == "matmul" and readers[node.outputs[0]] > 1:
            yield "second consumer"
        if node.op == "gemm":
            yield f"bias of rank {graph.types[node.inputs[2]].rank}" if len(node.inputs) > 2 else "no bias"
            if not node.attrs:
                yield "no attributes"


def test_matches_and_every_near_miss_are_drawn():
    seen = {trait for graph in graphs("onnx", 200) for trait in traits(graph)}
    assert seen >= {
        *("gemm", "matmul", "constant A", "constant B", "no constant", "transA", "transB"),
        *("alpha off its default", "beta off its default", "no attributes", "shared weight"),
        *("second consumer", "no bias", "bias of rank 0", "bias of rank 1", "bias of rank 2"),
    }


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_graph_has_a_layer(dialect):
    for graph in graphs(dialect, 20):
        assert {"gemm", "matmul"} & {node.op for node in graph.nodes}
