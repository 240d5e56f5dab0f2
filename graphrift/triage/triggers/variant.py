"""What every experiment on a reduced case is made of."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from graphrift.cases.case import Case
from graphrift.ir.types import INDICES, Array, Invalid, dtype_of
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


def first_operands(whole: Cut) -> dict[str, Array]:
    first = {name for node in whole.nodes for name in node.reads[:1]}
    return {name: arrays[0] for name, arrays in whole.leaves.items() if name in first}


def data_of(whole: Cut) -> dict[str, Array]:
    """The inputs and constants that are no index, axis or shape."""
    leaves = {name: arrays[0] for name, arrays in whole.leaves.items()}
    sure = {name for node in whole.nodes for name in _surely_data(node)} & leaves.keys()
    data_types = {leaves[name].dtype for name in sure}
    indices = {name for node in whole.nodes for name in index_of(node)} - sure
    return {
        name: x
        for name, x in leaves.items()
        if dtype_of(x) not in INDICES or (x.dtype in data_types and name not in indices)
    }


def index_of(node: Node) -> Sequence[str]:
    """The operand that says where it reads or writes, if it has one."""
    return node.reads[1 - _anchor(node) :][:1] if "indexes" in traits_of(node.op) else ()


def broadcasts(node: Node) -> bool:
    return REGISTRY[node.op].broadcasts if node.op in REGISTRY else "elementwise" in traits_of(node.op)


def place_of(case: Any, node: Node) -> str:
    """Words that tell the node from the others, to follow "an operand"."""
    names = {each.outputs: name for each, name in zip(case.operations(), calls_of(case))}
    name = names.get(node.results, "")
    is_plain = re.fullmatch(r"[\w.]+", name)  # An expression would not read as a name.
    return f" of {name if is_plain else node.op}" if len(names) > 1 else ""


def _surely_data(node: Node) -> list[str]:
    """What it works on, and what it writes into that."""
    written = node.reads[2:][-1:] if {"indexes", "overwrites"} <= traits_of(node.op) else ()
    return [*node.reads[_anchor(node) :][:1], *written]


def _anchor(node: Node) -> int:
    return REGISTRY[node.op].anchor if node.op in REGISTRY else 0
