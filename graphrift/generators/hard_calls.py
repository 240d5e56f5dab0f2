"""Further calls of a graph, with hard values. A compile costs as much as hundreds of them."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from graphrift.cases.case import Case, Feed, Operation
from graphrift.generators.hard_values import THEMES, Rng, hard_array
from graphrift.numerics.traits import TRAITS

_DECIMAL = re.compile(r"=(-?\d+\.\d*(?:e[-+]?\d+)?|-?\d+e[-+]?\d+)")
_USUAL_MARKS = (3.0, 6.0, 20.0)
"""Where the piecewise activations change their formula."""


def hard_feeds(case: Case, rng: Rng, count: int, marks: Sequence[float] = ()) -> list[Feed]:
    """Variants of the case's own feeds, each on another theme. Indices and sizes stay as they are."""
    operations, own = case.operations(), case.feeds
    fixed = structural(operations, case.value_types())
    free = [name for name, array in own[0].items() if name not in fixed and array.size]
    if not free:
        return []
    marks = [*marks, *(float(text) for each in operations for text in _DECIMAL.findall(each.detail))]
    marks = [abs(mark) for mark in marks if 0 < abs(mark) < 1e4] or _USUAL_MARKS
    feeds: list[Feed] = []
    for index, place in enumerate(np.resize(rng.permutation(len(THEMES)), count)):
        feed = dict(own[index % len(own)])
        # One input alone leaves most of the results determined. Several meet in operators of two operands.
        chosen = [name for name in free if rng.random() < 0.6] or [free[int(rng.random() * len(free))]]
        for name in chosen:
            theme = THEMES[place] if name == chosen[0] or rng.random() < 0.75 else None
            feed[name] = hard_array(rng, feed[name], theme, marks)
        feeds.append(feed)
    return feeds


def structural(operations: Sequence[Operation], types: Mapping[str, str]) -> set[str]:
    """The values that are, or go into, an index, a size or a count."""
    fixed: set[str] = set()
    for operation in reversed(operations):
        traits = TRAITS.get(operation.op, frozenset())
        feeds_one = not fixed.isdisjoint(operation.outputs) and "shape" not in traits
        for place, name in enumerate(operation.inputs):
            if "int" in types.get(name, "int").partition("[")[0]:
                first_is_data = "traced" in traits or "ties" in traits
                is_data = "elementwise" in traits or "joins" in traits or (first_is_data and not place)
            else:
                # Comparisons decide a size within bounds, and the numbers of a range or a scale without.
                is_data = not ({"sized", "accumulates"} <= traits or ("scaled" in traits and place))
            if feeds_one or not is_data:
                fixed.add(name)
    return fixed
