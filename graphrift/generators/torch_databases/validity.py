"""What eager PyTorch runs only by accident. A compiler owes such a call nothing."""

from collections.abc import Mapping

import numpy as np

from graphrift.cases.eager import kinds
from graphrift.cases.eager.case import Rows
from graphrift.cases.eager.graph import Graph, Node
from graphrift.cases.eager.misfits import UNCHECKED, misfits
from graphrift.ir.types import Array, require
from graphrift.numerics.traits import traits_of

# Several of their elements may be one in memory, and what a write to those does is not defined.
_OVERLAPPING = (
    "expand",
    "expand_as",
    "broadcast_to",
    "broadcast_tensors",
    "as_strided",
    "unfold",
    "meshgrid",
    "cartesian_prod",
)
# They hide that their results are views, and leave it to the caller not to write to either side.
_UNSAFE = ("unsafe_split", "unsafe_chunk")
# Their in-place forms change a tensor's shape and strides, and not its memory.
_RESHAPING = (
    "squeeze",
    "unsqueeze",
    "t",
    "transpose",
    "swapaxes",
    "swapdims",
    "as_strided",
    "resize",
    "resize_as",
)


def require_defined(graph: Graph) -> None:
    """What can be told without running it."""
    require(not _writes_overlap(graph), "it may write one element twice")
    require(not _reshapes_an_input(graph), "the caller's array would not show it")
    require(all(node.kwargs.get("eps") != 0 for node in graph.nodes), "a constant row would be 0 over 0")
    outs = (node.kwargs.get("out") for node in graph.nodes)
    require(not any(isinstance(out, int | float) for out in outs), "it writes its result to a number")


def require_known_modes(graph: Graph, modes: Mapping[str, Mapping[str, int]]) -> None:
    """ATen's enumerations have three members, and its kernels take any other number for one of them."""
    for node in graph.nodes:
        for key, place in modes.get(kinds.own_name(node.op), {}).items():
            mode = node.args[place] if place < len(node.args) else node.kwargs.get(key)
            require(not isinstance(mode, int) or mode in range(3), "there is no such mode")


def require_checked(graph: Graph, before: Rows, after: Rows) -> None:
    """The rows hold every value, before and after a variation."""
    require(not _unchecked(before, after), "eager may skip its check of an empty tensor's dtype")
    values = {**graph.constants, **after[0]}
    for node in graph.nodes:
        arrays = [x for name in node.reads if isinstance(x := values.get(name), np.ndarray)]
        require(not _indexes_nothing(node, arrays), "eager may skip its check of the indices")
    require(not misfits(graph, values), UNCHECKED)


def _unchecked(before: Rows, after: Rows) -> bool:
    """Whether a variation has brought a new dtype to a graph with an empty tensor, or a new node to one with
    an empty tensor of integers or booleans."""
    old, new = ([x for x in rows[0].values() if isinstance(x, np.ndarray)] for rows in (before, after))
    if len(new) > len(old) and any(not x.size and x.dtype.kind in "iub" for x in old):
        return True
    return not all(x.size for x in old) and not {x.dtype for x in new} <= {x.dtype for x in old}


def _indexes_nothing(node: Node, arrays: list[Array]) -> bool:
    """Whether it has indices, and an empty operand for them to point into."""
    has_indices = "indexes" in kinds.traits(node) and any(x.size and x.dtype.kind in "iu" for x in arrays)
    return has_indices and not all(x.size for x in arrays)


def _reshapes_an_input(graph: Graph) -> bool:
    inputs = set(graph.inputs)
    for node in graph.nodes:
        if kinds.target(node) in inputs:
            if kinds.base(node.op) in _RESHAPING:
                return True
            inputs.add(node.name)
    return False


def _writes_overlap(graph: Graph) -> bool:
    """Whether it writes to anything that follows from such a view without a copy in between."""
    if any(kinds.base(node.op) in _UNSAFE for node in graph.nodes):
        return any(map(kinds.writes, graph.nodes))
    suspects: set[str] = set()
    for node in graph.nodes:
        name = kinds.base(node.op)
        if (kinds.writes(node) or kinds.writes_unasked(node)) and suspects.intersection(node.reads):
            return True
        if name in _OVERLAPPING or (
            name != "clone"
            and traits_of(kinds.name_of(node.op)) & {"moves", "casts"}
            and suspects.intersection(node.reads)
        ):
            suspects.add(node.name)
    return False
