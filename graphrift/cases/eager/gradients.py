"""A torch graph as a training step: its float inputs require gradients, and those are further outputs."""

from collections.abc import Collection
from dataclasses import replace

from graphrift.cases.case import Feed
from graphrift.cases.eager import source
from graphrift.cases.eager.graph import GRADIENT, ITEM, LEAF, Graph, Names, Node
from graphrift.fxtext.graph import Argument, Ref
from graphrift.ir.types import is_float, require


def trains(graph: Graph) -> bool:
    return any(node.op == GRADIENT for node in graph.nodes)


def trained(graph: Graph) -> list[str]:
    """The model's arguments that require gradients, by their names in the forward graph."""
    return [node.reads[0] for node in graph.nodes if node.op == LEAF]


def float_arguments(graph: Graph, feed: Feed) -> list[str]:
    """Among what the model is called with: inputs, and the caller's views of them."""
    outside, passed = source.callers_part(graph)

    def is_real(name: str) -> bool:
        return is_real(outside[name].reads[0]) if name in outside else is_float(feed[name].dtype)

    return list(filter(is_real, passed))


def with_gradients(graph: Graph, names: Collection[str]) -> Graph:
    """Of all outputs, with respect to these arguments of the model."""
    require(names, "there is nothing to differentiate")
    fresh = Names([*graph.inputs, *graph.constants, *(node.name for node in graph.nodes)]).fresh
    made = [Node(fresh(f"{name}_leaf"), LEAF, (Ref(name),), outside=True) for name in names]
    leaves: dict[str, Argument] = {node.reads[0]: Ref(node.name) for node in made}
    outside, _ = source.callers_part(graph)
    inner = [node.substituted(leaves) for node in graph.nodes if node.name not in outside]
    step = Node(fresh("gradients"), GRADIENT, ([*map(Ref, graph.outputs)], list(leaves.values())))
    parts = [Node(fresh(f"{name}_grad"), ITEM, (Ref(step.name), index)) for index, name in enumerate(leaves)]
    nodes = [*outside.values(), *made, *inner, step, *parts]
    return replace(graph, nodes=nodes, outputs=[*graph.outputs, *(part.name for part in parts)])


def forward(graph: Graph) -> Graph:
    """The reverse of `with_gradients`."""
    originals: dict[str, Argument] = {node.name: node.args[0] for node in graph.nodes if node.op == LEAF}
    gone = set(originals)
    for node in graph.nodes:
        if node.op == GRADIENT or (node.op == ITEM and node.reads[0] in gone):
            gone.add(node.name)
    nodes = [node.substituted(originals) for node in graph.nodes if node.name not in gone]
    return replace(graph, nodes=nodes, outputs=[name for name in graph.outputs if name not in gone])
