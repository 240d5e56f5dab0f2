"""Operands that lack their documented sizes, dtypes or range, where PyTorch's kernel goes on regardless."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from graphrift.cases.eager import kinds
from graphrift.cases.eager.graph import Graph, Node
from graphrift.ir.types import Array

UNCHECKED = "eager does not check these operands"

_GATES = {"gru": 3, "lstm": 4, "rnn_relu": 1, "rnn_tanh": 1}
# They return an empty tensor before they check its axes: the place and the name of that argument.
_AXES = {"roll": (2, "dims"), "cummax": (1, "dim"), "cummin": (1, "dim")}


def misfits(graph: Graph, values: Mapping[str, Any]) -> set[str]:
    """The nodes that have such operands, among the constants and these values."""
    known = {**graph.constants, **values}
    return {node.name for node in graph.nodes if _misfits(node, [known.get(name) for name in node.reads])}


def may_skip_axes(graph: Graph) -> bool:
    return any(kinds.base(node.op) in _AXES for node in graph.nodes)


def _misfits(node: Node, operands: list[Any]) -> bool:
    shapes = [x.shape if isinstance(x, np.ndarray) else None for x in operands]
    first, *rest = shapes or [None]
    if first is not None and operands[0].dtype.kind == "u" and kinds.traits(node) & {"bounds", "divides"}:
        # A negative bound or divisor wraps around, so that a clamp to -3 gives 253.
        return any(type(number) is int and number < 0 for number in (*node.args, *node.kwargs.values()))
    if first is not None and rest and rest[0] is not None and _is_out_of_range(node, first, operands[1]):
        return True
    if kinds.canonical(node) in ("conv", "conv_transpose"):  # It refuses a mix, but not on every path.
        return len({x.dtype for x in operands if isinstance(x, np.ndarray)}) > 1
    if kinds.updates_statistics(node):
        return first is not None and len(first) > 1 and any(x not in (None, first[1:2]) for x in rest)
    if first is not None and kinds.base(node.op) == "native_group_norm":  # It checks only their product.
        return node.args[3:6] not in ((), (*first[:2], prod(first[2:])))
    if first is not None and (argument := _AXES.get(kinds.base(node.op))):
        axes = next(iter(node.args[argument[0] :]), node.kwargs.get(argument[1], ()))
        rank, listed = max(len(first), 1), axes if isinstance(axes, list | tuple) else [axes]
        return any(isinstance(axis, int) and not -rank <= axis < rank for axis in listed)
    if gates := _GATES.get(kinds.base(node.op).removesuffix("_cell")):
        # The last state has the hidden size. Gates of another size are broadcast against it.
        place = 2 if gates == _GATES["lstm"] else 1
        match shapes[place : place + 2]:
            case [(*_, hidden), (rows, _)]:
                return rows != gates * hidden
    windows = node.args[1:2] if "pool" in node.op else ()
    return any(isinstance(window, list | tuple) and 0 in window for window in windows)


def _is_out_of_range(node: Node, shape: tuple[int, ...], second: Array) -> bool:
    """Of the operand after the one that has this shape."""
    match kinds.base(node.op):
        case "binary_cross_entropy_with_logits":
            return bool(((second < 0) | (second > 1)).any())
        case "take_along_dim":  # It takes its indices modulo the size.
            axis = next(iter(node.args[2:]), node.kwargs.get("dim"))
            size = shape[axis % len(shape)] if isinstance(axis, int) and shape else prod(shape)
            return bool(((second < -size) | (second >= size)).any())
    return False
