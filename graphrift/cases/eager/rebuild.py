"""A graph as a cut and back. Whether the result runs is for a worker to say."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphrift.cases.case import Feed
from graphrift.cases.eager import gradients, kinds, source
from graphrift.cases.eager.graph import LEAF, Graph, Node, unpack
from graphrift.emit import DIALECTS
from graphrift.fxtext.graph import Argument, Ref, references
from graphrift.ir.types import Array
from graphrift.reduction import cut as cuts
from graphrift.reduction.hard_values import is_hard, ordinary_limit
from graphrift.reduction.search import all_then_each

# The usual operators that a framework does not simply call by their canonical names.
_TORCH = {"equal": "eq", "less": "lt", "reduce_sum": "sum", "reduce_max": "amax", "reduce_mean": "mean"}
_TF = {"add": "AddV2", "reduce_sum": "Sum", "reduce_max": "Max", "reduce_mean": "Mean"}


class FedGraph(NamedTuple):
    graph: Graph
    feeds: Sequence[Feed]


def whole(graph: Graph, feeds: Sequence[Feed]) -> cuts.Cut:
    """Of a training step, the forward graph: a cut through the step would stop the gradients."""
    graph = gradients.forward(graph) if gradients.trains(graph) else graph
    nodes = [
        cuts.Node(
            place,
            kinds.canonical(node),
            node.reads,
            (node.name,),
            [key for key, value in node.kwargs.items() if not any(references([value]))],
            set(map(kinds.name_of, graph.inner_ops(node))),
            kinds.has_effect(node),
            not kinds.counts(node),
            len(node.args),
        )
        for place, node in enumerate(graph.nodes)
    ]
    symbols = {name: {axis - feeds[0][name].ndim: "" for axis in axes} for name, axes in graph.inputs.items()}
    return cuts.Cut(
        nodes,
        graph.outputs,
        [{name: feed[name] for name in graph.inputs} for feed in feeds],
        graph.constants,
        symbols,
    )


def pruned(graph: Graph, feeds: Sequence[Feed]) -> FedGraph:
    """Without what no output, write or check needs."""
    return rebuilt(graph, whole(graph, feeds).pruned())


def from_graph_row(row: Mapping[str, Any]) -> FedGraph:
    """The reverse of `answers.graph_row`."""
    files = {name: array.tobytes() for name, array in row.items()}
    return pruned(Graph.load(files), [unpack(files["feed"])])


def rebuilt(graph: Graph, cut: cuts.Cut) -> FedGraph:
    if not gradients.trains(graph):
        return _rebuilt(graph, cut)
    before = gradients.forward(graph)
    frozen = set(source.callers_part(before)[1]).difference(gradients.trained(graph))
    after, feeds = _rebuilt(before, cut)
    names = [name for name in gradients.float_arguments(after, feeds[0]) if name not in frozen]
    return FedGraph(gradients.with_gradients(after, names), feeds)


def _rebuilt(graph: Graph, cut: cuts.Cut) -> FedGraph:
    gone: dict[str, Argument] = {**cut.literals, **{name: Ref(other) for name, other in cut.aliases.items()}}
    nodes = [_changed(graph.nodes[node.place], node, cut).substituted(gone) for node in cut.nodes]
    shapes = {
        name: arrays[0]
        for name, arrays in cut.leaves.items()
        if DIALECTS[graph.dialect].shape_operands and name not in graph.inputs and _is_one_shape(arrays)
    }
    inputs = {
        name: [axis for axis, dim in enumerate(cut.shape(name)) if not isinstance(dim, int)]
        for name in cut.feeds[0]
        if name not in shapes
    }
    bodies = {name for node in nodes for name in graph.bodies_of(node)}
    graph = replace(
        graph,
        inputs=inputs,
        nodes=nodes,
        outputs=cut.outputs,
        constants={**cut.constants, **shapes},
        bodies={name: body for name, body in graph.bodies.items() if name in bodies},
        regions={node.op: graph.regions[node.op] for node in nodes if node.op in graph.regions},
    )
    return FedGraph(graph, [{name: feed[name] for name in inputs} for feed in cut.feeds])


def _is_one_shape(arrays: Sequence[Array]) -> bool:
    """Most compilers need sizes and axes to be constant."""
    first = arrays[0]
    small = first.dtype == np.int32 and first.ndim <= 1 and first.size <= cuts.SHAPE_ELEMENTS
    return small and all(np.array_equal(first, other) for other in arrays)


def _changed(node: Node, change: cuts.Node, cut: cuts.Cut) -> Node:
    if change.usual:
        return _usual(node, change.usual, change.operands)
    kwargs = {key: value for key, value in node.kwargs.items() if key not in change.omitted}
    node = replace(node, args=node.args[change.operands], kwargs={**kwargs, **change.given})
    if cut.sizes and not change.minor:
        return node.mapped(lambda leaf: cut.sizes.get(leaf, leaf) if type(leaf) is int else leaf)
    return node


def _usual(node: Node, op: str, operands: slice) -> Node:
    reduces = op.startswith("reduce_")
    if not node.op.startswith(kinds.TF_PREFIX):
        return Node(
            node.name, f"torch.{_TORCH.get(op, op)}", node.args[operands], node.kwargs if reduces else {}
        )
    tensors = [value for value in node.kwargs.values() if isinstance(value, Ref)][operands]
    kwargs = node.kwargs if reduces else dict(zip(["features"] if op == "relu" else "xy", tensors))
    return Node(node.name, kinds.TF_PREFIX + _TF.get(op, op.title()), (), kwargs)


def views_inside(graph: Graph, feeds: Sequence[Feed]) -> Iterator[tuple[Hashable, FedGraph]]:
    """What the caller does to an argument, done by the model instead."""
    for some in all_then_each([node.name for node in graph.nodes if node.outside and node.op != LEAF]):
        nodes = [replace(node, outside=False) if node.name in some else node for node in graph.nodes]
        yield ("inside", *some), FedGraph(replace(graph, nodes=nodes), feeds)


def ordinary_numbers(graph: Graph, feeds: Sequence[Feed]) -> Iterator[tuple[Hashable, FedGraph]]:
    """A 2 in place of a node's hard Python numbers. Then a 2 with the sign of each, and a 0 for -0."""

    def tamed(by_sign: Mapping[int, int], leaf: Argument) -> Argument:
        if type(leaf) is float and is_hard(np.array(leaf)):
            return float(by_sign.get(np.sign(leaf), 2))
        if type(leaf) is int and abs(leaf) > ordinary_limit(np.dtype("int64")):
            return by_sign.get(np.sign(leaf), 2)
        return leaf

    for node in graph.nodes:
        ways = (node.mapped(partial(tamed, by_sign)) for by_sign in ({}, {-1: -2, 0: 0}))
        others = {repr(other): other for other in ways}
        for place, (text, other) in enumerate(others.items()):
            if text != repr(node):
                yield ("numbers", node.name, place), FedGraph(graph.with_node(other), feeds)


def fewer_gradients(graph: Graph, feeds: Sequence[Feed]) -> Iterator[tuple[Hashable, FedGraph]]:
    """None at all, or else those of one argument alone."""
    if gradients.trains(graph):
        forward, names = gradients.forward(graph), gradients.trained(graph)
        yield ("forward", len(graph.nodes)), FedGraph(forward, feeds)
        for name in names if len(names) > 1 else ():
            yield ("gradient", name), FedGraph(gradients.with_gradients(forward, [name]), feeds)
