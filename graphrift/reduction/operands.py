"""Which inputs and constants are data, and which only steer an operator."""

from collections.abc import Sequence

from graphrift.ir.types import INDICES, Array, dtype_of
from graphrift.numerics.traits import traits_of
from graphrift.ops import REGISTRY
from graphrift.reduction.cut import Cut, Node


def first_operands(whole: Cut) -> dict[str, Array]:
    first = {name for node in whole.nodes for name in node.reads[:1]}
    return {name: arrays[0] for name, arrays in whole.leaves.items() if name in first}


def data_of(whole: Cut) -> dict[str, Array]:
    """The inputs and constants that are no index, axis or shape."""
    leaves = {name: arrays[0] for name, arrays in whole.leaves.items()}
    sure = {name for node in whole.nodes for name in _surely_data(node)} & leaves.keys()
    data_types = {leaves[name].dtype for name in sure}
    indices = {name for node in whole.nodes for name in _index_of(node)} - sure
    # Axes and shapes have one dimension at most.
    computed_with = {name for node in whole.nodes if _computes(node) for name in node.reads}
    return {
        name: x
        for name, x in leaves.items()
        if dtype_of(x) not in INDICES
        or (name not in indices and (x.dtype in data_types or (x.ndim > 1 and name in computed_with)))
    }


def _computes(node: Node) -> bool:
    return traits_of(node.op).isdisjoint(("moves", "indexes", "sized"))


def _index_of(node: Node) -> Sequence[str]:
    """The operand that says where it reads or writes, if it has one."""
    return node.reads[1 - _anchor(node) :][:1] if "indexes" in traits_of(node.op) else ()


def _surely_data(node: Node) -> list[str]:
    """What it works on, and what it writes into that."""
    written = node.reads[2:][-1:] if {"indexes", "overwrites"} <= traits_of(node.op) else ()
    return [*node.reads[_anchor(node) :][:1], *written]


def _anchor(node: Node) -> int:
    return REGISTRY[node.op].anchor if node.op in REGISTRY else 0
