"""Connected graphs of operators drawn at random."""

from collections import Counter
from functools import cache

from graphrift.cases.generated import GraphCase
from graphrift.generators.builder import DTYPES, Builder, Target
from graphrift.generators.generator import generator
from graphrift.generators.scope import Scope
from graphrift.ir.types import Dialect, Invalid, require
from graphrift.ops import Op
from graphrift.ops.choices import Choices
from graphrift.ops.proposer import Value

TRIES_A_NODE = 8


@cache
def _urn(dialect: Dialect, scope: Scope | None, dtype: str) -> tuple[Op, ...]:
    """Operators with repeats, so that a family's share grows only with the root of its size."""
    fitting = [op for op in Target(dialect, scope=scope).operators if dtype in op.dtypes_in(dialect)]
    sizes = Counter(op.family for op in fitting)
    return tuple(op for op in fitting for _ in range(max(1, round(6 / sizes[op.family] ** 0.5))))


def _anchor(g: Builder) -> Value:
    """Usually a recent result that nothing reads yet, and one with several elements."""
    recent = g.values[-8:][::-1]
    weights = [
        (1 if g.is_read(value) else 8) * (1 if value.data[0].size > 1 else 0.15) / (1 + age)
        for age, value in enumerate(recent)
    ]
    return g.draw.weighted(recent, weights)


def grow(g: Builder, nodes: int) -> None:
    """Add about this many nodes, each reading a value that the graph already has."""
    goal = g.node_count + nodes
    if nodes > 0 and not g.values:
        g.tensor(DTYPES)
    for _ in range(nodes * TRIES_A_NODE):
        if g.node_count >= goal:
            break
        x = _anchor(g)
        mark = len(g.values)
        try:
            g.extend(g.draw.choice(_urn(g.target.dialect, g.target.scope, x.dtype)).name, x)
        except Invalid:
            g.forget_inputs(mark)


def random_graph(draw: Choices, target: Target) -> GraphCase:
    g, sought = Builder(draw, target), []
    if target.scope and target.scope.seeds:
        grow(g, draw.integer(0, target.nodes - 1))
        sought = [g.start(draw.choice(target.scope.seeds)).name]
    grow(g, target.nodes - g.node_count)
    # An operand that was prepared for a refused node hangs loose, and is left out.
    connected = {g.values[0].name, *sought}
    for node in g.trace.nodes:
        if not connected.isdisjoint(node.inputs):
            connected.update(filter(None, node.inputs), node.outputs)
    results = [value for value in g.values if value.name in connected and value.name not in g.trace.feeds[0]]
    exposing = draw.chance(0.25)
    outputs = [value for value in results if not g.is_read(value) or (exposing and draw.chance(0.3))]
    require(outputs, "no operator took the first input")
    return g.finish(*outputs)


generator("random", weight=3)(random_graph)
