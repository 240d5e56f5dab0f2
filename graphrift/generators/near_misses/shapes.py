"""Mutations of ranks and sizes."""

import numpy as np

from graphrift.generators.builder import VECTOR_SIZES
from graphrift.generators.near_misses.spot import Spot, mutation
from graphrift.ir.types import FLOATS, Array, Invalid, require


@mutation(2)
def another_rank(spot: Spot) -> None:
    draft = spot.draft
    rank = draft.types[spot.draw.choice(draft.inputs)].rank
    if rank and spot.draw.chance(0.6):
        draft.drop_leading_axis(rank)
        return
    size = spot.draw.choice((1, 2))
    for name in draft.inputs:
        if draft.types[name].rank == rank:
            draft.map_leaf(name, lambda array: np.stack([array] * size))
    _vary(spot)


@mutation(4)
def widen_by_broadcasting(spot: Spot) -> None:
    """An operand with more axes, or longer ones, than the pattern has in mind."""
    draft = spot.draft
    name = spot.operand(draft.leaves.__contains__)
    result = draft.values[spot.node.outputs[0]][0].shape
    extra = (spot.draw.choice((1, 1, 2)),) * spot.draw.chance(0.6)
    shape = extra + tuple(size if spot.draw.chance(0.4) else 1 for size in result)
    own = draft.types[name].sizes
    try:
        wider = np.broadcast_shapes(own, shape[spot.draw.choice((0, 0, len(shape) // 2)) :])
    except ValueError as error:
        raise Invalid("the operand does not broadcast") from error
    require(wider != own, "nothing changes")
    draft.map_leaf(name, lambda array: np.broadcast_to(array, wider))


@mutation(2)
def narrow_to_broadcast(spot: Spot) -> None:
    """One axis of one operand cut to a single element. The others keep theirs, and so widen it later on."""
    name = spot.operand(spot.draft.leaves.__contains__)
    shape = spot.draft.types[name].shape
    axis = spot.draw.choice([axis for axis, dim in enumerate(shape) if isinstance(dim, int) and dim > 1])
    spot.draft.map_leaf(name, lambda array: array.take([0], axis))


@mutation(2)
def equal_sizes(spot: Spot) -> None:
    old, new = spot.size(), spot.size()
    require(old != new, "nothing changes")
    spot.draft.resize(old, new)
    _vary(spot)


@mutation(3)
def edge_size(spot: Spot) -> None:
    """Empty, single, or around the width of a vector."""
    spot.draft.resize(
        spot.size(),
        spot.draw.choice((0, 1, 1, spot.draw.choice(VECTOR_SIZES), spot.draw.choice(VECTOR_SIZES))),
    )
    _vary(spot)


def _vary(spot: Spot) -> None:
    """Repeated elements would hide a mixed-up axis, so float inputs get new magnitudes."""
    rng = spot.rng()

    def varied(array: Array) -> Array:
        return (array * rng.uniform(0.5, 1, array.shape)).round(3).astype(array.dtype)

    for name in spot.draft.inputs:
        if spot.draft.types[name].dtype in FLOATS:
            spot.draft.map_leaf(name, varied)
