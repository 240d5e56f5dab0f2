"""Mutations of a node's attributes."""

import numpy as np

from graphrift.generators.builder import Builder
from graphrift.generators.near_misses.spot import Spot, mutation
from graphrift.ir.types import INDICES
from graphrift.ops import REGISTRY
from graphrift.ops.slicing import clamped

NUDGED = (
    "axis", "axes", "starts", "ends", "steps", "pads", "strides", "dilations", "repeats", "shifts", "k",
    "index", "start", "end", "stop", "alpha", "beta", "epsilon",
)  # fmt: skip


@mutation(3)
def omit_attribute(spot: Spot) -> None:
    spot.set_attribute(
        spot.draw.choice([key for key in spot.node.attrs if key in REGISTRY[spot.node.op].defaults]), None
    )


@mutation(1)
def spell_out_default(spot: Spot) -> None:
    defaults = REGISTRY[spot.node.op].defaults
    name = spot.draw.choice([key for key, value in defaults.items() if value is not None])
    spot.set_attribute(name, defaults[name])


@mutation(4)
def flip_flag(spot: Spot) -> None:
    defaults = REGISTRY[spot.node.op].defaults
    counts = ("axis", "group", "num_groups", "outputs", "step")
    flags = [key for key, value in defaults.items() if isinstance(value, int) and value in (0, 1)]
    name = spot.draw.choice([key for key in flags if key not in counts])
    value = spot.node.attrs.get(name, defaults[name])
    spot.set_attribute(name, type(value)(not value))


@mutation(6)
def redraw_attribute(spot: Spot) -> None:
    """One attribute as the operator's own record would draw it, optional outputs included."""
    record = REGISTRY[spot.node.op]
    anchor = spot.node.inputs[record.anchor] or ""
    g = Builder(spot.draw, spot.target, symbolic=False, style=spot.draft.style)
    array = spot.draft.values[anchor][0]
    attrs = record.propose(g, g.feeding([array], spot.draft.types[anchor].dtype, array.shape)).attrs
    name = spot.draw.choice([key for key, value in attrs.items() if value != spot.node.attrs.get(key)])
    spot.set_attribute(name, attrs[name])


@mutation(2)
def count_from_other_end(spot: Spot) -> None:
    node, types = spot.node, spot.draft.types
    rank = max(types[name].rank for name in (node.inputs[0], node.outputs[0]) if name)
    if REGISTRY[node.op].family == "indexing" and spot.draw.chance(0.5):
        name = spot.operand(lambda name: name in spot.draft.leaves and types[name].dtype in INDICES)
        size = spot.draw.choice(types[node.inputs[0] or ""].sizes)
        spot.draft.map_leaf(name, lambda array: array - size)
        return
    key = spot.draw.choice([key for key in ("axis", "axes") if key in node.attrs])
    axes = np.asarray(node.attrs[key], int)
    spot.set_attribute(key, np.where(axes < 0, axes + rank, axes - rank).tolist())


@mutation(2)
def nudge_attribute(spot: Spot) -> None:
    """One number of an attribute a step away, which no record need ever propose."""
    name = spot.draw.choice([key for key in spot.node.attrs if key in NUDGED])
    value, step = spot.node.attrs[name], spot.draw.choice((1, -1))
    if isinstance(value, list):
        index = spot.draw.integer(0, len(value) - 1)
        value = [*value[:index], clamped(value[index] + step), *value[index + 1 :]]
    else:
        value = value * 2.0**step if isinstance(value, float) else clamped(value + step)
    spot.set_attribute(name, value)
