"""Short chains of related operators. Most real bugs need no more than three adjacent nodes."""

from graphrift.generators.builder import Builder
from graphrift.generators.generator import generator
from graphrift.generators.planting import plant
from graphrift.ir.types import Invalid
from graphrift.ops import Op
from graphrift.ops.proposer import Value

# Families whose operators rewrites fold into, or move across, those of another.
NEIGHBOURS = {
    "unary": ("binary", "activation", "reduce"),
    "activation": ("binary", "unary", "linear"),
    "binary": ("unary", "linear", "activation", "reduce", "logic"),
    "linear": ("binary", "activation", "normalization", "shape"),
    "normalization": ("unary", "binary", "shape"),
    "shape": ("linear", "binary", "reduce", "indexing"),
    "reduce": ("shape", "binary", "unary"),
    "indexing": ("shape", "binary"),
    "cast": ("binary", "logic", "shape", "reduce"),
    "logic": ("cast", "binary"),
    "bitwise": ("binary", "cast", "logic"),
    "creation": ("binary", "cast", "indexing", "shape", "reduce"),
    "sorting": ("indexing", "shape", "unary"),
    "dynamic": ("shape", "reduce", "indexing", "creation"),
    "inplace": ("shape", "binary", "indexing"),
}


def _follower(g: Builder, previous: Op, x: Value) -> Op:
    fitting = [op for op in g.operators if g.takes(op, x)]
    way = g.draw.weighted(("same", "family", "neighbour", "any"), (15, 30, 40, 15))
    if way == "same" and previous in fitting:
        return previous
    family = (
        previous.family if way == "family" else g.draw.choice(NEIGHBOURS.get(previous.family, ("shape",)))
    )
    return g.draw.choice([op for op in fitting if op.family == family and way != "any"] or fitting)


def chain(g: Builder) -> Value:
    """Every operator starts equally often, in dtypes drawn more evenly than elsewhere."""
    op = g.draw.choice((g.target.scope and g.target.scope.seeds) or g.operators)
    x = g.start(op, (g.draw.choice(op.dtypes_in(g.target.dialect)),) if g.draw.chance(0.3) else ())
    wanted = g.draw.weighted((1, 2, 3), (5, 3, 2))
    for _ in range(4 * wanted):
        try:
            follower = _follower(g, op, x)
            x, op, wanted = g.extend(follower.name, x), follower, wanted - 1
        except Invalid:
            continue
        if not wanted:
            break
    return x


generator("chain", weight=2.5)(lambda draw, target: plant(chain, draw, target))
