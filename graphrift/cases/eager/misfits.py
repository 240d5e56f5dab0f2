"""Operands that lack their documented sizes, where PyTorch's kernel goes on regardless."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphrift.cases.eager import kinds
from graphrift.cases.eager.graph import Graph, Node

_GATES = {"gru": 3, "lstm": 4, "rnn_relu": 1, "rnn_tanh": 1}


def misfits(graph: Graph, values: Mapping[str, Any]) -> set[str]:
    """The nodes that have such operands, among the constants and these values."""
    known = {**graph.constants, **values}
    return {
        node.name
        for node in graph.nodes
        if _misfits(
            node, [x.shape if isinstance(x := known.get(name), np.ndarray) else None for name in node.reads]
        )
    }


def _misfits(node: Node, shapes: list[tuple[int, ...] | None]) -> bool:
    first, *rest = shapes or [None]
    if kinds.updates_statistics(node):
        return first is not None and len(first) > 1 and any(x not in (None, first[1:2]) for x in rest)
    if gates := _GATES.get(kinds.base(node.op).removesuffix("_cell")):
        # The last state has the hidden size. Gates of another size are broadcast against it.
        place = 2 if gates == _GATES["lstm"] else 1
        match shapes[place : place + 2]:
            case [(*_, hidden), (rows, _)]:
                return rows != gates * hidden
    windows = node.args[1:2] if "pool" in node.op else ()
    return any(isinstance(window, list | tuple) and 0 in window for window in windows)
