"""What every experiment on a reduced case is made of."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from graphrift.cases.case import Case
from graphrift.ir.types import Invalid
from graphrift.numerics.traits import traits_of
from graphrift.ops import REGISTRY
from graphrift.reduction.cut import Cut, Dataflow, Node, built
from graphrift.triage.calls import calls_of


class Variant(NamedTuple):
    key: str
    words: str
    """The condition that the case meets."""
    right: str
    """What holds in the variant."""
    case: Case | None
    """None if no valid case has that change."""
    fragile: bool = True
    """The change may do no more than keep a pass from matching."""
    equal: bool = False
    """It computes the same, so that even another error shows that the first has gone."""


def varied(case: Dataflow, *ways: Cut) -> Any:
    """The first of the cuts that stands for a valid case, or None."""
    for cut in ways:
        with suppress(Invalid):
            return built(case, cut)
    return None


def edited(case: Any, form: object) -> Any:
    """For a change that no cut can say, in the form that this kind of case is edited in."""
    with suppress(Invalid):
        return case.edited(form)
    return None


def broadcasts(node: Node) -> bool:
    return REGISTRY[node.op].broadcasts if node.op in REGISTRY else "elementwise" in traits_of(node.op)


def place_of(case: Any, node: Node) -> str:
    """Words that tell the node from the others, to follow "an operand"."""
    names = {each.outputs: name for each, name in zip(case.operations(), calls_of(case))}
    name = names.get(node.results, "")
    is_plain = re.fullmatch(r"[\w.]+", name)  # An expression would not read as a name.
    return f" of {name if is_plain else node.op}" if len(names) > 1 else ""
