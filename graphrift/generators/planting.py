"""Patterns, and planting them in random context."""

from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from typing import TypeAlias, overload

from graphrift.cases.generated import GraphCase
from graphrift.emit import DIALECTS
from graphrift.generators.builder import Builder, Target
from graphrift.generators.generator import generator
from graphrift.generators.near_misses import near_miss
from graphrift.generators.random_graphs import grow
from graphrift.ir.types import Dialect, Invalid
from graphrift.ops.choices import Choices
from graphrift.ops.proposer import Value

Pattern: TypeAlias = Callable[[Builder], Value | Sequence[Value]]

PATTERNS: dict[Dialect, list[Pattern]] = {dialect: [] for dialect in DIALECTS}
PATTERN_WEIGHT = 0.04


@overload
def pattern(function: Pattern, /) -> Pattern: ...
@overload
def pattern(
    *, only: Sequence[Dialect], opsets: Container[int] = (), symbolic: float = 0, weight: float = ...
) -> Callable[[Pattern], Pattern]: ...
def pattern(
    function: Pattern | None = None,
    /,
    *,
    only: Sequence[Dialect] = tuple(DIALECTS),
    opsets: Container[int] = (),
    symbolic: float = 0,
    weight: float = PATTERN_WEIGHT,
) -> Pattern | Callable[[Pattern], Pattern]:
    """Register a graph that some rewrite looks for, as the generator `pattern/NAME`.

    The function builds the exact match and returns its results. Its near misses come from the mutations.
    `opsets` are those in which the rewrite matches, and `symbolic` is a further share of symbolic graphs.
    """

    def register(function: Pattern) -> Pattern:
        name = f"pattern/{function.__name__.replace('_', '-')}"
        theme = function.__module__.rpartition(".")[2]

        @generator(name, weight, tuple(only), opsets=opsets, theme=theme)
        def planted(draw: Choices, target: Target) -> GraphCase:
            forced = bool(symbolic) and target.symbolic and draw.chance(symbolic)
            return plant(function, draw, target, symbolic=forced or None)

        for dialect in only:
            PATTERNS[dialect].append(function)
        return function

    return register(function) if function else register


def plant(function: Pattern, draw: Choices, target: Target, *, symbolic: bool | None = None) -> GraphCase:
    """The pattern, alone or among other nodes and patterns, and usually a little off."""
    g = Builder(draw, target, symbolic=symbolic)
    room = target.nodes if draw.chance(0.7) else 0
    if room and draw.chance(0.5):
        grow(g, draw.integer(1, max(1, room // 3)))
    start = g.node_count
    _add(g, function)
    focus = {node.outputs[0] for node in g.trace.nodes[start:]}
    if room:
        # Many rewrites leave a graph's outputs alone, so even a long pattern gets a reader.
        grow(g, 1)
    for _ in range(room):
        if g.node_count >= room:
            break
        if PATTERNS[target.dialect] and draw.chance(0.35):
            with suppress(Invalid):
                _add(g, draw.choice(PATTERNS[target.dialect]))
        else:
            grow(g, 1)
    return near_miss(g.finish(), focus, draw, target, draw.weighted((0, 1, 2, 3), (30, 45, 19, 6)))


def _add(g: Builder, function: Pattern) -> None:
    # A long pattern that varied freely at every step would hardly ever match.
    g.exact = g.draw.chance(0.6)
    try:
        results = function(g)
    finally:
        g.exact = False
    # What follows may hide a wrong result, so it is often an output as well.
    if g.draw.chance(0.45):
        g.expose(*([results] if isinstance(results, Value) else results))
