"""`vmap` over any operator, and the ways in which it nests with gradients and loops."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from graphrift.cases.generated import GraphCase
from graphrift.generators import data
from graphrift.generators.builder import DTYPES, Builder, Target
from graphrift.generators.generator import generator, spelling
from graphrift.generators.gradients import DIFFERENTIABLE, differentiated, smooth_steps
from graphrift.generators.random_graphs import grow
from graphrift.ir.types import FLOATS, Array, dtype_of, require
from graphrift.ops import Op
from graphrift.ops.choices import Choices
from graphrift.ops.mapping import row_of
from graphrift.ops.proposer import Value

Build = Callable[[Builder, Value], Value]


def mapped(g: Builder, x: Value, build: Build) -> Value:
    """`build` on each row of `x`. Its constants become further operands, some with a row for each call."""
    axis = g.axis(x.rank) if x.rank and g.draw.chance(0.8) else None
    count = g.size() if axis is None else x.type.sizes[axis]
    body = g.body([x if axis is None else row_of(x, axis)], lambda inner, row: [build(inner, row)])
    require(body.nodes, "the body does nothing")
    operands, axes = [x], [axis]
    lifted = [name for name in body.constants if g.draw.chance(0.8)]
    for name in lifted:
        array = body.constants[name]
        axes.append(g.axis(array.ndim + 1) if g.draw.chance(0.6) else None)
        if (own := axes[-1]) is not None:
            array = np.stack([array, *(_another(g, array) for _ in range(count - 1))], own)
        operands.append(g.holding(array, dtype_of(array)))
    constants = {name: array for name, array in body.constants.items() if name not in lifted}
    body = replace(body, inputs=(*body.inputs, *lifted), constants=constants)
    out_axis = g.axis(body.types[body.outputs[0]].rank + 1) if g.draw.chance(0.4) else None
    return g.apply("vmap", *operands, body=body, in_axes=axes, out_axis=out_axis)


def _another(g: Builder, array: Array) -> Array:
    """A value that is likely to be valid in the same place. Integers may be indices, so they only move."""
    dtype = dtype_of(array)
    if dtype in FLOATS or dtype == "bool":
        return data.elements(g.rng, dtype, array.shape, "positive" if (array > 0).all() else "any")
    return np.roll(array, g.draw.integer(0, 2), 0) if array.ndim else array // g.draw.integer(1, 3)


def _operator(g: Builder, x: Value, among: Sequence[Op] = ()) -> Value:
    """Elementwise operators all share one batching rule, and each of the others has its own."""
    fitting = [op for op in among or g.operators if g.takes(op, x)]
    require(fitting, "no operator takes it")
    weights = [1 if "elementwise" in op.traits else 10 if op.family == "indexing" else 4 for op in fitting]
    return g.extend(g.draw.weighted(fitting, weights).name, x)


@generator("vmap", weight=2, dialects=spelling("vmap"))
def vmap(draw: Choices, target: Target) -> GraphCase:
    g = Builder(draw, target, symbolic=False)
    if draw.chance(0.3):
        grow(g, draw.integer(1, max(1, target.nodes // 3)))
    x = g.tensor(DTYPES, rank=draw.integer(1, 5))
    for _ in range(draw.choice((1, 1, 2))):
        x = mapped(
            g, x, (lambda inner, row: mapped(inner, row, _operator)) if draw.chance(0.2) else _operator
        )
    g.expose(x)
    grow(g, draw.integer(0, target.nodes // 3))
    return g.finish()


def _smooth(g: Builder, x: Value) -> Value:
    return smooth_steps(g, x, g.draw.integer(1, 2))


def _smooth_scan(g: Builder, x: Value) -> Value:
    require(x.rank, "there are no rows")
    carried = g.operand(x.dtype, x.shape[1:])
    smooth = [op for op in g.operators if op.name in DIFFERENTIABLE and "elementwise" in op.traits]

    def step(inner: Builder, before: Value, row: Value) -> list[Value]:
        after = _operator(inner, inner.apply(g.draw.choice(("add", "mul")), before, row), smooth)
        return [after, _smooth(inner, g.draw.choice((after, before)))]

    body = g.body([carried, row_of(x, 0)], step)
    return g.draw.choice(g.apply_all("scan", carried, x, body=body, reverse=g.draw.choice((None, 1))))


def _smooth_cond(g: Builder, x: Value) -> Value:
    first, second = (
        g.body([x], lambda inner, y: [inner.reduce_sum(_smooth(inner, y), keepdims=0)]) for _ in "ab"
    )
    return g.cond(g.greater(g.reduce_sum(x, keepdims=0), 0.3), x, then_branch=first, else_branch=second)


@generator("nested-gradient", weight=0.8, dialects=spelling("vmap", "scan", "gradient"), backward=True)
def nested_gradient(draw: Choices, target: Target) -> GraphCase:
    """The gradient of a map, a scan or a branch, sometimes for each row of a batch."""
    g = Builder(draw, target, symbolic=False)
    x = g.input("float64", g.shape(draw.integer(1, 4)), "nonzero")
    inside: Sequence[Build] = (lambda inner, y: mapped(inner, y, _smooth), _smooth_scan, _smooth_cond)
    if draw.chance(0.6):
        return g.finish(differentiated(g, x, draw.choice(inside)))
    forward = draw.choice((_smooth, _smooth, *inside))
    return g.finish(mapped(g, x, lambda inner, row: differentiated(inner, row, forward, inner.weight)))
