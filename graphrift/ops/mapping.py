"""Operators that call a body on each row of their operands, and stack what it gives.

`vmap(*operands, body, in_axes, out_axis)`: an operand whose axis is None goes whole to every call.
`scan(carried, rows, body, reverse)`: the body takes the carried value and a row, and gives the next carried
value and a row of the second result.

The references touch values only through `move(function, *values)`, which applies a function that moves
elements. So the oracle can hand them values that carry masks.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphrift.ir.graph import Graph
from graphrift.ir.types import ALL, TensorType, require, size_of
from graphrift.ops.control_flow import DTYPES, MOST_TRIPS, Body
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal, unless_default
from graphrift.ops.record import Alias, define
from graphrift.ops.rules import axis_in, ranks_from, with_new_dim, without_dim
from graphrift.ops.slicing import select

Axes = Sequence[int | None]
Move = Callable[..., Any]


def _plainly(function: Callable[..., Any], *arrays: Any) -> Any:
    return function(*arrays)


def row_of(x: Value, axis: int) -> Value:
    """Its first row, as a model of a body's input."""
    require(x.least(axis), "there is no row")
    rows = tuple(select(array, axis, 0) for array in x.data)
    return Value(x.name, x.type.shaped(without_dim(x.shape, axis)), rows)


def _count(operands: Sequence[TensorType], axes: Axes, body: Graph) -> int:
    require(len(operands) == len(axes) and all(type_.static for type_ in operands), "each needs an axis")
    pairs = list(zip(operands, axes))
    counts = {size_of(x.shape[axis_in(axis, x.rank)]) for x, axis in pairs if axis is not None}
    require(len(counts) == 1 and 0 < min(counts) <= MOST_TRIPS, "the rows differ in number, or are too many")
    rows = [x if axis is None else x.shaped(without_dim(x.shape, axis)) for x, axis in pairs]
    require([body.types[name] for name in body.inputs] == rows, "the body takes other types")
    return counts.pop()


def _stacked(body: Graph, result: str, axis: int, count: int) -> TensorType:
    return body.types[result].shaped(with_new_dim(body.types[result].sizes, axis, count))


def _row(move: Move, x: Any, axis: int | None, index: int) -> Any:
    return x if axis is None else move(partial(select, axis=axis, index=index), x)


def _length(x: Any, axis: int) -> int:
    return int((x if isinstance(x, np.ndarray) else x.data).shape[axis])


def _infer_vmap(*operands: TensorType, body: Graph, in_axes: Axes, out_axis: int) -> list[TensorType]:
    count = _count(operands, in_axes, body)
    return [_stacked(body, name, out_axis, count) for name in body.outputs]


def _vmap(*operands: Any, body: Body, in_axes: Axes, out_axis: int, move: Move = _plainly) -> list[Any]:
    count = next(_length(x, axis) for x, axis in zip(operands, in_axes) if axis is not None)
    calls = [
        body(*(_row(move, x, axis, index) for x, axis in zip(operands, in_axes))) for index in range(count)
    ]
    return [move(lambda *rows: np.stack(rows, out_axis), *rows) for rows in zip(*calls)]


define(
    "vmap",
    ALL,
    family="mapping",
    infer=_infer_vmap,
    reference=_vmap,
    defaults={"out_axis": 0},
    alias=Alias.NEVER,
    general=False,
)


def _infer_scan(carried: TensorType, rows: TensorType, body: Graph, reverse: int) -> list[TensorType]:
    count = _count([carried, rows], [None, 0], body)
    require(reverse in (0, 1) and len(body.outputs) == 2, "a flag is 0 or 1, and the body gives two results")
    require(body.types[body.outputs[0]] == carried, "the carried value changes its type")
    return [carried, _stacked(body, body.outputs[1], 0, count)]


def _scan(carried: Any, rows: Any, body: Body, reverse: int, move: Move = _plainly) -> list[Any]:
    direction, results = -1 if reverse else 1, []
    for index in range(_length(rows, 0))[::direction]:
        carried, result = body(carried, _row(move, rows, 0, index))
        results.append(result)
    return [carried, move(lambda *each: np.stack(each), *results[::direction])]


def _propose_scan(g: Proposer, x: Value) -> Proposal:
    row = row_of(x, 0)
    carried = g.operand(x.dtype, row.shape)

    def step(inner: Proposer, before: Value, given: Value) -> list[Value]:
        after = inner.apply(g.draw.choice(("add", "mul", "maximum", "sub")), before, given)
        after = g.draw.choice((after, after, inner.evolve(after), given, before))
        return [after, g.draw.choice((after, before, given, inner.evolve(given), inner.evolve(before)))]

    reverse = unless_default(g, int(g.draw.chance(0.3)), 0)
    return proposal(carried, x, body=g.body([carried, row], step), reverse=reverse)


define(
    "scan",
    (*DTYPES, "float64"),
    family="mapping",
    infer=_infer_scan,
    reference=_scan,
    propose=_propose_scan,
    defaults={"reverse": 0},
    anchor=1,
    ranks=ranks_from(1),
    alias=Alias.NEVER,
)
