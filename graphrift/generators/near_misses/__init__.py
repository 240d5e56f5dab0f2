"""Mutations that turn any graph into one that a rewrite almost matches.

None of them knows a pattern or a bug. Each edits a draft around one node, and is dropped if the result
is not valid. Importing this package registers every module's mutations.
"""

import importlib
import pkgutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from graphrift.cases.generated import GraphCase
from graphrift.cases.graph_edits import GraphEditor
from graphrift.generators.builder import Target, kernels
from graphrift.generators.near_misses.spot import MUTATIONS, Mutation, Spot
from graphrift.ir.graph import Node
from graphrift.ir.types import Array, Invalid, require
from graphrift.ops.choices import Choices

for _module in sorted(info.name for info in pkgutil.iter_modules(__path__)):
    importlib.import_module(f"{__name__}.{_module}")

__all__ = ["MUTATIONS", "mutated", "near_miss"]

TRIES = 6
MOST_SPOTS = 8


def near_miss(
    case: GraphCase, focus: Collection[str], draw: Choices, target: Target, count: int
) -> GraphCase:
    """The case after up to `count` mutations around the nodes that compute the values in `focus`."""
    for _ in range(count):
        nodes = [node for node in case.graph.nodes if node.outputs[0] in focus] or case.graph.nodes
        for _ in range(TRIES):
            mutation = draw.weighted(list(MUTATIONS), list(MUTATIONS.values()))
            with suppress(Invalid):
                case = mutated(case, mutation, nodes, draw, target)
                break
    return case


def mutated(
    case: GraphCase, mutation: Mutation, nodes: Sequence[Node], draw: Choices, target: Target
) -> GraphCase:
    """Raises `Invalid` unless the mutation makes another valid case at one of the nodes."""
    return _accepted(case, _strike(case, mutation, nodes, draw, target), target)


def _strike(
    case: GraphCase, mutation: Mutation, nodes: Sequence[Node], draw: Choices, target: Target
) -> GraphEditor:
    """At any node that it applies to, so that a long pattern's few attributes are not seldom hit."""
    for node in draw.sample(nodes, min(len(nodes), MOST_SPOTS)):
        spot = Spot(case.editor(), node, draw, target)
        with suppress(Invalid):
            mutation(spot)
            return spot.draft
    raise Invalid("the mutation applies nowhere")


def _accepted(case: GraphCase, draft: GraphEditor, target: Target) -> GraphCase:
    """A change of attribute that the sizes forbid is tried again on equal sizes. Those are the very graphs
    on which a rewrite that overlooks the attribute still gives a valid model."""
    try:
        return _checked(case, draft, target)
    except Invalid:
        sizes = sorted(
            {dim for name in draft.leaves for dim in draft.types[name].shape if isinstance(dim, int)} - {0, 1}
        )
        if len(sizes) < 2 or [node.attrs for node in draft.nodes] == [
            node.attrs for node in case.graph.nodes
        ]:
            raise
        for size in sizes[1:]:
            draft.resize(size, sizes[0])
        return _checked(case, draft, target)


def _checked(case: GraphCase, draft: GraphEditor, target: Target) -> GraphCase:
    mutant = case.edited(draft)
    require(_content(mutant) != _content(case), "nothing changes")
    require(target.avoid.isdisjoint(kernels(mutant.graph)), "the route refuses it")
    if target.scope:
        target.scope.require_inside(mutant)
    return mutant


def _content(case: GraphCase) -> object:
    def elements(arrays: Mapping[str, Array]) -> object:
        return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}

    graph = case.graph
    return graph.nodes, graph.outputs, graph.style, list(map(elements, (graph.constants, *case.feeds)))
