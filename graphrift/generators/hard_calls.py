"""A case with further calls, on hard values. One compile costs as much as hundreds of calls."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from graphrift.cases.case import Case, Feed, Operation
from graphrift.cases.evaluate import HARD
from graphrift.cases.generated import GraphCase
from graphrift.generators.hard_values import THEMES, Rng, hard_array
from graphrift.ir.types import Array, Invalid, is_float, require
from graphrift.numerics.masks import is_steering
from graphrift.numerics.traits import TRAITS
from graphrift.oracles.eager import Hang

_DECIMAL = re.compile(r"=(-?\d+\.\d*(?:e[-+]?\d+)?|-?\d+e[-+]?\d+)")
_USUAL_MARKS = (3.0, 6.0, 20.0)
"""Where the piecewise activations change their formula."""
HARD_CONSTANTS = 0.12
"""The share of graphs in which a constant is hard too. It is so in every call, and leaves more open."""


def hardened(case: Case, rng: Rng, count: int) -> Case | None:
    """With up to `count` more calls. None for a case that cannot be called again."""
    marks: list[float] = []
    if isinstance(case, GraphCase):
        marks = [float(x.flat[0]) for x in case.graph.constants.values() if x.size == 1 and is_float(x.dtype)]
        if rng.random() < HARD_CONSTANTS:
            case = _with_hard_constant(case, rng, marks)
    feeds = hard_feeds(case, rng, count, marks)
    try:
        return case.with_feeds([*case.feeds, *feeds])
    except Hang:
        return None
    except Invalid:
        pass
    valid = [feed for feed in feeds if _called_with(case, [feed])]
    return _called_with(case, [*case.feeds, *valid])


def _called_with(case: Case, feeds: Sequence[Feed]) -> Case | None:
    with suppress(Invalid):
        return case.with_feeds(feeds)
    return None


def _with_hard_constant(case: GraphCase, rng: Rng, marks: Sequence[float]) -> GraphCase:
    """Folding and matching see a constant's value, where an input's meets only the kernels."""
    fixed = structural(case.operations(), case.value_types())
    if free := [name for name in case.graph.constants if name not in fixed]:
        name = free[int(rng.random() * len(free))]
        hard = hard_array(rng, case.graph.constants[name], None, marks)
        with suppress(Invalid):
            require(not _drowns(case, name, hard), "the sum would be NaN for every input")
            return case.edited(case.editor().with_style(**{HARD: True}).set_constant(name, hard))
    return case


def _drowns(case: GraphCase, name: str, hard: Array) -> bool:
    """Whether it is one NaN that is added to a whole tensor. A fusion may refuse that for an epsilon."""
    is_added = any(each.op == "add" and name in each.inputs for each in case.operations())
    return is_added and hard.size == 1 and bool(hard != hard)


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
    """The values that are, or go into, an index, a size, a count or the step of a quantization."""
    fixed: set[str] = set()
    for operation in reversed(operations):
        traits = TRAITS.get(operation.op, frozenset())
        feeds_one = not fixed.isdisjoint(operation.outputs) and "shape" not in traits
        for place, name in enumerate(operation.inputs):
            dtype = types.get(name, "int").partition("[")[0]
            # An operator that no table lists may count with any of its integers.
            steers = "bool" not in dtype and (
                is_steering(traits, place, "int" not in dtype) or (not traits and "int" in dtype)
            )
            if feeds_one or steers or "iterates" in traits or ("quantizes" in traits and place == 1):
                fixed.add(name)
    return fixed
