"""Mutations of strides, aliasing and writes, which only torch has."""

from dataclasses import replace

import numpy as np

from graphrift.emit import DIALECTS
from graphrift.generators.near_misses.spot import Spot, mutation
from graphrift.ir.graph import Node
from graphrift.ir.types import require
from graphrift.ops import REGISTRY


@mutation(1.5)
def strided_input(spot: Spot) -> None:
    """The same values, handed over as a transposed view."""
    require(DIALECTS[spot.target.dialect].aliasing, "its tensors have no strides")
    draft = spot.draft
    name = spot.draw.choice([name for name in draft.inputs if draft.types[name].rank > 1])
    dtype, shape = draft.types[name]
    order = spot.draw.shuffled(range(len(shape)))
    stored = draft.fresh_name("x")
    draft.set_input(
        stored, [feed.pop(name).transpose(order) for feed in draft.feeds], [shape[i] for i in order], dtype
    )
    draft.nodes.insert(
        0, Node("transpose", (stored,), (name,), {"perm": np.argsort(order).tolist()}, outside=True)
    )


@mutation(1.5)
def write_in_place(spot: Spot) -> None:
    require(
        DIALECTS[spot.target.dialect].aliasing and f"{spot.node.op}_" in REGISTRY, "it has no in-place form"
    )
    spot.draft.nodes[spot.draft.nodes.index(spot.node)] = replace(
        spot.node, op=f"{spot.node.op}_", spelling=0
    )


@mutation(1)
def aliased_input(spot: Spot) -> None:
    """Two arguments that are the same memory."""
    require(DIALECTS[spot.target.dialect].aliasing, "its tensors share no memory")
    draft = spot.draft
    name = spot.draw.choice([name for name in draft.inputs if draft.types[name].rank])
    other = spot.draw.choice([x for x in draft.inputs if x != name and draft.types[x] == draft.types[name]])
    for feed in draft.feeds:
        del feed[name]
    perm = list(range(draft.types[name].rank))
    draft.nodes.insert(0, Node("transpose", (other,), (name,), {"perm": perm}, outside=True))
