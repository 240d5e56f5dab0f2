"""Operators and modules from PyTorch's own test databases, varied in the ways that its CI does not."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from graphrift.cases.eager.case import EagerCase
from graphrift.generators.builder import Target
from graphrift.generators.generator import generator
from graphrift.generators.torch_databases import (
    expressions,
    layouts,
    neighbours,
    operands,
    promotions,
    rewritten,
    samples,
)
from graphrift.generators.torch_databases.editor import DTYPE_WEIGHTS, Variation
from graphrift.generators.torch_databases.entries import in_turn, some_entry, traits
from graphrift.generators.torch_databases.samples import Entry
from graphrift.generators.torch_databases.varying import varied
from graphrift.ir.types import Invalid, require
from graphrift.ops.choices import Choices

__all__ = ["drawn", "expressions", "from_entry", "promotions", "rewritten"]

LONG, LONG_SHARE = 10, 0.1
ROUNDS = (
    *(("float32", 0), ("float32", 1), ("bfloat16", 1), ("int32", 0), ("float64", 0), ("float16", 1)),
    *(("int64", 1), ("uint8", 0), ("bfloat16", 0), ("int8", 1), ("bool", 0)),
)
"""Of a sweep over the kernels: each has a dtype and a number of variations."""


def from_entry(
    draw: Choices,
    target: Target,
    entry: Entry,
    dtype: str,
    variations: int,
    *,
    training: bool = False,
    favoured: Mapping[Variation, float] | None = None,
) -> EagerCase:
    assert target.workers
    draft = samples.sample(target.workers, entry, dtype, draw.integer(0, 2**31), training=training)
    return varied(draft, draw, target, variations, favoured)


def drawn(
    draw: Choices,
    target: Target,
    dtypes: Mapping[str, float],
    *,
    modules: bool,
    training: bool = False,
    counts: Sequence[int] = (1, 2, 2, 3, 3, 4),
    favour: Callable[[Entry], float] = lambda entry: 1,
    favoured: Mapping[Variation, float] | None = None,
) -> EagerCase:
    """`dtypes` has the weight of each that a sample may start in. `favour` is a factor on an entry's."""
    entry = some_entry(draw, target, lambda entry: ((entry.family == "module") == modules) * favour(entry))
    offered = [dtype for dtype in entry.dtypes if dtype in dtypes and target.has_dtype(dtype)]
    dtype = draw.weighted(offered, [dtypes[dtype] for dtype in offered])
    variations = draw.choice(counts)
    case = from_entry(draw, target, entry, dtype, variations, training=training, favoured=favoured)
    # A whole Transformer costs as much as fifty other samples.
    require(len(case.operations()) <= target.nodes + LONG or draw.chance(LONG_SHARE), "it is long")
    return case


@generator("op-db", weight=10, dialects=("torch",), asks_workers=True)
def operator_sample(draw: Choices, target: Target) -> EagerCase:
    return drawn(draw, target, DTYPE_WEIGHTS, modules=False)


@generator("kernels", weight=2, dialects=("torch",), asks_workers=True)
def kernel_sample(draw: Choices, target: Target) -> EagerCase:
    """The operators for which a compiler writes its own loops, once for each dtype and vector width.

    Their hard values are variation enough, and a neighbour doubles the cost and mostly hides the results.
    """

    def favour(entry: Entry) -> float:
        weight = {"unary": 1, "binary": 1, "reduction": 0.7}.get(entry.family, 0)
        return weight * (0.2 if traits(entry) & {"moves", "casts"} else 1)

    favoured = {operands.python_scalar: 25, layouts.resized: 15}
    if target.turn:
        entry, round_ = in_turn(target, lambda entry: favour(entry) > 0.5)
        dtype, variations = ROUNDS[round_ % len(ROUNDS)]
        with suppress(Invalid):
            require(dtype in entry.dtypes, "it has no such kernel")
            return from_entry(draw, target, entry, dtype, variations, favoured=favoured)
    dtypes = {**DTYPE_WEIGHTS, "float32": 70, "float64": 10}
    return drawn(
        draw, target, dtypes, modules=False, counts=(0, 0, 0, 1, 1, 2), favour=favour, favoured=favoured
    )


@generator("strides", weight=4, dialects=("torch",), asks_workers=True)
def moving_sample(draw: Choices, target: Target) -> EagerCase:
    """The operators that a compiler turns into views, into arithmetic on indices, or into writes in place."""

    def favour(entry: Entry) -> float:
        own = traits(entry)
        writes = "overwrites" in own or any(word in entry.name for word in ("scatter", "index_", "strided"))
        return 0 if "shape" in own else 6 if writes else bool(own & {"moves", "indexes"})

    favoured = {layouts.view_of_an_intermediate: 35, neighbours.later_write: 20}
    return drawn(draw, target, DTYPE_WEIGHTS, modules=False, favour=favour, favoured=favoured)


@generator("module-db", weight=1.5, dialects=("torch",), asks_workers=True)
def module_sample(draw: Choices, target: Target) -> EagerCase:
    return drawn(draw, target, DTYPE_WEIGHTS, modules=True, training=draw.chance(0.5))
