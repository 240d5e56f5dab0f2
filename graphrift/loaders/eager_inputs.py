"""Inputs that suit a torch or TensorFlow graph, going by what reads them."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from math import prod, sqrt

import numpy as np

from graphrift.cases import limits
from graphrift.cases.eager import kinds
from graphrift.cases.eager.graph import Graph, Node
from graphrift.emit import DIALECTS
from graphrift.ir.types import Array, Dialect, TensorType, is_float
from graphrift.loaders.made_inputs import Shapes, Style, elements, shape_plans, summands

DEFAULT_SIZE = 4
_ARITHMETIC: Mapping[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: a // max(b, 1),
}


def plans(
    types: Mapping[str, TensorType],
    given: Mapping[str, Sequence[int]],
    ranges: Mapping[str, Sequence[int]],
    dialect: Dialect,
) -> list[Shapes]:
    """Symbols stay within their ranges, and a size such as `2*s0` follows its symbol."""
    least = DIALECTS[dialect].least_traced_size
    found: list[Shapes] = []
    for plan in shape_plans(types, given):
        symbols: dict[str, int] = {}
        for name in sorted(types, key=lambda name: name not in given):
            for dim, size in zip(types[name].shape, plan[name]):
                if isinstance(dim, str) and dim.isidentifier():
                    low, high = ranges.get(dim, (0, size + least))
                    symbols.setdefault(dim, size if name in given else min(max(size, low, least), high))
        shapes = {
            name: tuple(
                _size(dim, symbols, ranges, size) if isinstance(dim, str) and name not in given else size
                for dim, size in zip(types[name].shape, plan[name])
            )
            for name in types
        }
        if shapes not in found:
            found.append(shapes)
    return found


def _size(text: str, symbols: Mapping[str, int], ranges: Mapping[str, Sequence[int]], otherwise: int) -> int:
    def value(tree: ast.expr) -> int:
        match tree:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name):
                low, high = ranges.get(name, (0, DEFAULT_SIZE))
                return symbols.get(name, min(max(DEFAULT_SIZE, low), high))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](value(left), value(right))
        raise ValueError(text)

    try:
        return max(0, value(ast.parse(text, mode="eval").body))
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return otherwise


def require_small(types: Mapping[str, TensorType], shapes: Shapes) -> None:
    sizes = {name: prod(shapes[name]) * np.dtype(type_.dtype).itemsize for name, type_ in types.items()}
    for name, size in sizes.items():
        limits.require_within(size, limits.TENSOR_BYTES, f"the input {name!r}")
    limits.require_within(sum(sizes.values()), limits.WEIGHT_BYTES, "its inputs")


def make_feed(
    graph: Graph, types: Mapping[str, TensorType], shapes: Shapes, style: Style, rng: np.random.Generator
) -> dict[str, Array]:
    """`types` and `shapes` have the user's names, and the feed has the graph's."""
    require_small(types, shapes)
    known = {name: array.shape for name, array in graph.constants.items()}
    known |= dict(zip(graph.inputs, (shapes[name] for name in types)))
    bounds = _bounds(graph, known)
    feed = {}
    for own, (name, type_) in zip(graph.inputs, types.items()):
        dtype, shape = np.dtype(type_.dtype), shapes[name]
        bound = bounds.get(own) if dtype.kind in "iu" else None
        array = elements(name, dtype, shape, bound, style, rng)
        # Printed graphs take their weights as inputs, and a deep one needs them to be of a usual size.
        if is_float(dtype) and "weight" in name and len(shape) > 1:
            array = array / sqrt(max(1, prod(shape[1:])))
        if is_float(dtype) and re.search(r"running_var|variance", name):
            array = np.abs(array)
        feed[own] = np.asarray(array, dtype)
    for node in graph.nodes:
        data, sizes, axis = (
            getattr(node.kwargs.get(key), "name", "") for key in ("value", "size_splits", "axis")
        )
        if data in known and sizes in feed and axis in graph.constants and feed[sizes].size:
            total = known[data][int(graph.constants[axis])]
            feed[sizes] = summands(total, feed[sizes].size, rng).astype(feed[sizes].dtype)
    return feed


def _bounds(graph: Graph, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    """For values that end up as indices, the size that they must stay under."""
    bounds: dict[str, int] = {}
    for node in reversed(graph.nodes):
        traits, found = kinds.traits(node), {}
        if node.name in bounds and traits & {"moves", "casts", "overwrites"}:
            found = dict.fromkeys(node.reads[:1] if "indexes" in traits else node.reads, bounds[node.name])
        if "indexes" in traits:
            found |= _indices(graph, node, shapes)
        for name, bound in found.items():
            bounds[name] = min(bound, bounds.get(name, bound))
    return bounds


def _indices(graph: Graph, node: Node, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    """Most axes have at least two elements."""
    op, reads = kinds.base(node.op), node.reads
    if op in ("scatter_nd", "one_hot"):
        return dict.fromkeys(reads[:1], 2)
    if op == "embedding" and node.op.startswith("torch.nn.functional"):
        reads = reads[1::-1]
    shape = shapes.get(reads[0]) if reads else None
    axis = graph.constants.get(getattr(node.kwargs.get("axis"), "name", ""))
    rows = op == "embedding" or (axis is not None and not axis.any())
    return dict.fromkeys(reads[1:], max(1, shape[0] if rows else min(shape)) if shape else 2)
