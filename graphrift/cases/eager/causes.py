"""The passes that give one fault one skeleton, whichever of torch's many operators has led to it."""

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from graphrift.cases.case import Feed
from graphrift.cases.eager import kinds
from graphrift.cases.eager.graph import Graph, Names, Node
from graphrift.cases.eager.rebuild import FedGraph
from graphrift.fxtext.graph import Ref
from graphrift.ir.types import Invalid
from graphrift.reduction.cut import attempt
from graphrift.reduction.hard_values import hard_values, is_hard
from graphrift.reduction.nodes import USUAL_WRITES, plainer
from graphrift.reduction.removal import removed
from graphrift.reduction.search import Search

_WRITES_A_COPY = re.compile(r"\w+_scatter|scatter\w*|index_(?:add|copy|put|reduce)|put")


def usual_scatters(graph: Graph, feeds: Sequence[Feed]) -> Iterator[tuple[Hashable, FedGraph]]:
    """An index_fill for an operator that writes to a part of a copy. A compiler that wrongly saves the copy
    does so for them all, and that takes a second operator to show."""
    for node in graph.nodes if len(graph.nodes) > 1 else ():
        if _WRITES_A_COPY.fullmatch(kinds.base(node.op)) and node.args and not kinds.writes(node):
            index = Names([*graph.inputs, *graph.constants, *(n.name for n in graph.nodes)]).fresh("index")
            inputs = {**graph.inputs, index: ()}
            fed = [{**feed, index: np.zeros(1, np.int64)} for feed in feeds]
            for axis in (-1, 0):  # Only a write across an expanded axis shows that it is shared.
                usual = Node(node.name, "torch.index_fill", (node.args[0], axis, Ref(index), 1))
                yield (
                    ("scatter", node.name, axis),
                    FedGraph(replace(graph.with_node(usual), inputs=inputs), fed),
                )


def usual_sources(case: Any) -> Iterator[tuple[Hashable, FedGraph]]:
    """The relu of an input for a call that makes a tensor out of nothing, where that only has to be fresh."""
    graph = case.graph
    for node in graph.nodes if len(graph.nodes) > 1 else ():
        if not node.reads and isinstance(value := case.recorded(node.name)[0], np.ndarray):
            name = Names([*graph.inputs, *graph.constants, *(n.name for n in graph.nodes)]).fresh("x")
            usual = graph.with_node(Node(node.name, "torch.relu", (Ref(name),)))
            fed = [{**feed, name: np.array(value, order="C")} for feed in case.feeds]
            yield ("source", node.name), FedGraph(replace(usual, inputs={**graph.inputs, name: ()}), fed)


def usual_writes(graph: Graph, feeds: Sequence[Feed]) -> Iterator[tuple[Hashable, FedGraph]]:
    """A `fill_` for a write that only has to happen, or else an `add_` if it has to read its target too.
    Its number is not that of the usual scatter, which would hide the write."""
    usual = [f"Tensor.{op}" for op in USUAL_WRITES]
    for node in graph.nodes if len(graph.nodes) > 1 else ():
        for op in plainer(node.op, usual) if (target := kinds.target(node)) else ():
            yield (
                ("write", node.name, op),
                FedGraph(graph.with_node(Node(node.name, op, (Ref(target), 3))), feeds),
            )


def guilty_part(search: Search) -> None:
    """Compilers get a composite operator as its decomposition. Where that mishandles a hard value, the part
    that does so by itself is the bug, such as the product with 0 in a softshrink."""
    nodes = search.case.graph.nodes
    if len(nodes) > 1 or not hard_values(search.case) or (idea := ("parts", nodes[0].op)) in search.tried:
        return
    search.tried.add(idea)
    with suppress(Invalid):
        parts = search.case.decomposed()
        whole = parts.whole
        for node in whole.nodes:
            operands = (parts.recorded(name)[0] for name in node.reads)
            if node.minor or not any(isinstance(x, np.ndarray) and is_hard(x).any() for x in operands):
                continue
            only = parts.rebuilt(replace(whole, outputs=node.results).pruned())
            earlier = [other for other in only.whole.nodes if other.results != node.results]
            if attempt(
                search, [removed(only, earlier, expose=False) or only.whole], (idea, node.place), only
            ):
                return
