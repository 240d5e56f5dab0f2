"""Many kernels side by side on one tensor whose rows are about as long as a vector register, or a few.

Vectorized code is written for each dtype apart, and goes wrong in its tails and its starting values. Random
graphs are mostly float32 and too short to reach it.
"""

from contextlib import suppress

import numpy as np

from graphrift.cases.generated import GraphCase
from graphrift.generators import data
from graphrift.generators.builder import Builder, Target
from graphrift.generators.generator import generator
from graphrift.ir.types import ALL, NUMPY, Invalid
from graphrift.ops.choices import Choices

FAMILIES = (
    "reduce",
    "reduce",
    "reduce",
    "binary",
    "unary",
    "activation",
    "logic",
    "cast",
    "bitwise",
    "sorting",
)
TRIES_A_NODE = 3


@generator("lanes", weight=1.5)
def lanes(draw: Choices, target: Target) -> GraphCase:
    g = Builder(draw, target, symbolic=False)
    dtype = draw.choice(list(filter(target.has_dtype, ALL)))
    row = draw.choice((8, 16, 32, 32, 64)) + draw.choice((0, 1, -1, 3, 8))
    shape = draw.choice(((row,), (g.size(), row), (row, g.size())))
    # Of one sign, half the time, so that a lane wrongly filled with zero shows.
    sign = draw.choice((0, 0, 1, -1)) if dtype != "bool" else 0
    array = data.elements(g.rng, dtype, shape, "positive" if sign else "any")
    if sign < 0 and dtype != "uint8":
        array = np.negative(array).astype(NUMPY[dtype])
    x = g.feeding([array], dtype, shape)
    for _ in range(target.nodes * TRIES_A_NODE):
        if g.node_count >= target.nodes:
            break
        family = draw.choice(FAMILIES)
        with suppress(Invalid):
            op = draw.choice([op for op in g.operators if op.family == family and g.takes(op, x)])
            g.extend(op.name, x)
    return g.finish()
