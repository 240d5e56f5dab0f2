"""How far a correct implementation's results may lie from the eager ones. Only workers call this.

A sample runs the graph in float64, with rounding-sized noise at each node that rounds. Elements that a
specification leaves open get wild values, so that whatever depends on them moves too.
"""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from graphrift.cases.case import Feed
from graphrift.cases.eager import kinds
from graphrift.cases.eager.engine import leaves
from graphrift.cases.eager.evaluate import Machine, Run
from graphrift.cases.eager.graph import Node, map_leaves
from graphrift.cases.noise import Noise
from graphrift.cases.spread import gaps, typical_gap
from graphrift.ir.types import FLOATS, NUMPY, Array

WORK = 20_000_000
"""Elements that the noise of one case may touch, unless it then has too few samples."""
MOST_SAMPLES = 96
FEWEST_SAMPLES = 6
FEWEST_WITH_JUMPS = 24
"""A sample shows a smooth error, but may well miss a jump."""

_LOST = object()
"""A value of which nothing is known."""
_OPEN_INSIDE = kinds.RANKS | kinds.OVERWRITES | kinds.UNINITIALIZED
# torch documents that these give the first of equal elements.
_FIRST_OF_TIES = ("argmax", "argmin")


def spreads(machine: Machine, feed: Feed, run: Run, feeds: int) -> dict[str, Array | None]:
    """For each output and input: infinite where an element is open, and None where the shape is."""
    graph, engine = machine.graph, machine.engine
    expected = {name: engine.array(run.final[name]) for name in (*graph.outputs, *feed)}
    jumps = any(kinds.base(n.op) not in kinds.SMOOTH or "rounding_mode" in n.kwargs for n in graph.nodes)
    count = max(FEWEST_WITH_JUMPS if jumps else FEWEST_SAMPLES, WORK // (run.work * feeds))
    widest: dict[str, Array | None] = {name: np.zeros(array.shape) for name, array in expected.items()}
    for index in range(min(count, MOST_SAMPLES)):
        with np.errstate(all="ignore"):
            values = _Sample(machine, run, index).values(feed)
            for name, so_far in widest.items():
                value, wanted = values.get(name, _LOST), expected[name]
                if so_far is None or value is _LOST or tuple(value.shape) != wanted.shape:
                    widest[name] = None
                else:
                    widest[name] = np.asarray(np.maximum(so_far, _gap(wanted, engine.array(value))))
    if count >= FEWEST_WITH_JUMPS:
        return widest
    return {name: None if spread is None else _evened(spread) for name, spread in widest.items()}


def _gap(expected: Array, other: Array) -> Array:
    return gaps(expected, other) if expected.dtype.kind == "f" else np.where(expected == other, 0, np.inf)


def _evened(spread: Array) -> Array:
    return np.asarray(np.maximum(spread, typical_gap(spread)))


class _Sample:
    def __init__(self, machine: Machine, run: Run, index: int) -> None:
        self.machine, self.engine, self.run, self.index = machine, machine.engine, run, index
        self.noise, self.rng = Noise(index), np.random.default_rng(index)

    def values(self, feed: Feed) -> Mapping[str, Any]:
        graph = self.machine.graph
        given = {**graph.constants, **feed}
        values = {name: self._widened(self.engine.tensor(array)) for name, array in given.items()}
        for node in graph.nodes:
            operands, result = [values[name] for name in node.reads], _LOST
            hidden = _OPEN_INSIDE.intersection(map(kinds.base, graph.inner_ops(node)))
            if node.name not in self.run.random and not hidden and all(x is not _LOST for x in operands):
                result = self._result(node, operands)
            if result is _LOST and kinds.writes(node):
                # It reaches every view of what it wrote to.
                target = node.kwargs.get("out")
                name = getattr(target, "name", node.reads[0])
                if self.engine.is_tensor(values[name]):
                    self._opened(values[name], np.True_, in_place=True)
            values[node.name] = result
        return values

    def _result(self, node: Node, operands: Sequence[Any]) -> Any:
        name, call = kinds.base(node.op), self.machine.calls[node.name]
        dtypes = [self.run.dtypes[read] for read in node.reads]
        writes = kinds.writes(node)
        # What is open goes by the operands as they were before any write.
        open_ = self._open(node, name, operands)
        shaken = self._shaken(node, name, operands, dtypes)
        attempts = [lambda: shaken, lambda: list(map(self._narrowed, shaken, dtypes))]
        for attempt in attempts[_reads_bits(node) :]:
            try:
                result = call(*attempt())
                break
            except Exception:  # There is no float64 kernel, or noise has made the operands invalid.
                continue
        else:
            return _LOST
        result = self._widened(result)
        if _rounds(name, dtypes, self.run.dtypes[node.name]):
            accurate = name in kinds.ROUNDS or name in kinds.CASTS or name in kinds.ACCUMULATES
            change = self.noise.relative if accurate else self.noise.approximate
            result = self._changed(result, self.run.dtypes[node.name], change, in_place=writes)
        if name in kinds.RANKS and name not in _FIRST_OF_TIES:
            result = self._other_ties(node, operands, result)
        if open_ is not None and open_.any():
            if result is None:
                return self._opened(operands[0], open_, in_place=True)
            return map_leaves(result, lambda x: self._opened(x, open_, writes))
        return result

    def _shaken(
        self, node: Node, name: str, operands: Sequence[Any], dtypes: Sequence[Sequence[str]]
    ) -> Sequence[Any]:
        """A sum's error follows its terms and not its result, and so does that of a steep function."""
        if name in kinds.EXACT or name in kinds.CASTS or name in kinds.ROUNDS:
            return operands
        elementwise = name in kinds.APPROXIMATES or name in kinds.QUOTIENTS
        shapes = [x.shape for x in leaves(operands) if self.engine.is_tensor(x)]
        results = [prod(x.shape) for x in leaves(self.run.final[node.name]) if self.engine.is_tensor(x)]
        terms = 1
        if shapes and not elementwise:
            terms = max(max(map(prod, shapes)) // max(1, *results, 1), *tuple(shapes[0])[-1:], 1)
        # An exponent stays whole, or a negative base would give NaN.
        chosen = range(kinds.writes(node), 1 if elementwise else len(operands))
        return [
            self._changed(x, dtypes[i], lambda a, dtype: self.noise.relative(a, dtype, terms), in_place=False)
            if i in chosen
            else x
            for i, x in enumerate(operands)
        ]

    def _open(self, node: Node, name: str, operands: Sequence[Any]) -> Any:
        """The elements of the result that no specification fixes."""
        if name in kinds.UNINITIALIZED:
            return np.True_
        if name in kinds.OVERWRITES:
            try:
                counts = self.engine.write_counts(node.op, *self.machine.arguments(node, operands))
            except Exception:  # The operator itself is about to fail on these indices.
                return np.True_
            return None if counts is None else counts > 1
        if name in ("topk", "top_k") and (node.kwargs.get("sorted") is False or node.args[4:] == (False,)):
            return np.True_
        ordered = name in kinds.RANKS or name in kinds.EXTREMES or name == "sign"
        dtype = self.run.dtypes[node.name][:1]
        to_integer = name in kinds.CASTS and "int" in "".join(dtype)
        if not (ordered or to_integer):
            return None
        floats = [self.engine.array(x) for x in leaves(operands) if self._is_float(x)]
        if to_integer and floats:
            bounds = np.iinfo(dtype[0])
            return ~((floats[0] > bounds.min - 1) & (floats[0] < bounds.max + 1))
        masks = [mask for mask in map(np.isnan, floats) if mask.any()]
        local = len(masks) == 1 and name in kinds.EXTREMES and "pool" not in name
        return masks[0] if local else np.bool_(bool(masks))

    def _other_ties(self, node: Node, operands: Sequence[Any], result: Any) -> Any:
        """The indices, had equal elements been ranked last first, first first or at random."""
        parts = list(leaves(result))
        if len(parts) == 1 and "arg" not in node.op.lower():
            return result
        if node.kwargs.get("stable") is True or kinds.base(node.op) == "top_k":
            return result
        array = self.engine.array(operands[0])
        order = np.arange(array.size)
        order = (order, order[::-1], self.rng.permutation(order))[min(self.index, 2)]
        ranks = np.empty(array.size)
        ranks[np.lexsort((order, array.ravel()))] = np.arange(array.size)
        try:
            other = self.machine.calls[node.name](
                self.engine.tensor(ranks.reshape(array.shape)), *operands[1:]
            )
        except Exception:  # There is no float64 kernel to tell with.
            return _LOST
        return other if len(parts) == 1 else (*parts[:-1], list(leaves(other))[-1])

    def _opened(self, tensor: Any, mask: Any, in_place: bool) -> Any:
        if not self.engine.is_tensor(tensor):
            return tensor
        array = self.engine.array(tensor)
        wild: Sequence[float] = (np.nan, 1e30, -1e30, 0.5) if array.dtype.kind == "f" else (0, 1)
        if array.dtype.kind in "iu":
            wild = (0, 1, np.iinfo(array.dtype).max, np.iinfo(array.dtype).min)
        picks = self.index if self.index < len(wild) else self.rng.integers(len(wild), size=array.shape)
        mask = mask if np.shape(mask) == array.shape else True
        filled = np.where(mask, np.array(wild, array.dtype)[picks], array)
        return self.engine.refilled(tensor, filled, in_place)

    def _is_float(self, value: Any) -> bool:
        return self.engine.is_tensor(value) and self.engine.dtype(value) in FLOATS

    def _widened(self, value: Any) -> Any:
        if not any(map(self._is_float, leaves(value))):
            return value
        return map_leaves(value, lambda x: self.engine.cast(x, "float64") if self._is_float(x) else x)

    def _narrowed(self, value: Any, dtypes: Sequence[str]) -> Any:
        return self._floats_mapped(value, dtypes, self.engine.cast)

    def _changed(
        self, value: Any, dtypes: Sequence[str], change: Callable[[Array, str], Array], in_place: bool
    ) -> Any:
        def changed(x: Any, dtype: str) -> Any:
            return self.engine.refilled(x, np.asarray(change(self.engine.array(x), dtype)), in_place)

        return self._floats_mapped(value, dtypes, changed)

    def _floats_mapped(self, value: Any, dtypes: Sequence[str], change: Callable[[Any, str], Any]) -> Any:
        remaining = iter(dtypes)

        def mapped(x: Any) -> Any:
            dtype = next(remaining, "")
            return change(x, dtype) if dtype in FLOATS and self._is_float(x) else x

        return map_leaves(value, mapped) if any(dtype in FLOATS for dtype in dtypes) else value


def _rounds(name: str, operands: Sequence[Sequence[str]], results: Sequence[str]) -> bool:
    if name in kinds.CASTS:
        sizes = [NUMPY[dtype].itemsize for dtypes in operands for dtype in dtypes if dtype in FLOATS]
        return any(dtype in FLOATS and NUMPY[dtype].itemsize < max(sizes, default=0) for dtype in results)
    return name not in kinds.EXACT


def _reads_bits(node: Node) -> bool:
    return node.op.endswith((".view.dtype", ".Bitcast"))
