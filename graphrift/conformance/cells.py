"""Operator x dtype x feature, from the registry alone, and the one case that stands for each cell."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from inspect import Parameter, signature
from typing import Any, NamedTuple

import numpy as np

from graphrift.cases.generated import GraphCase
from graphrift.emit import DIALECTS
from graphrift.generators.builder import Builder, Target
from graphrift.ir.graph import DEFAULT_OPSET
from graphrift.ir.types import FLOATS, Dialect, Dim, Invalid, require
from graphrift.ops import REGISTRY, Op
from graphrift.ops.choices import SeededChoices
from graphrift.ops.proposer import Proposal, Value, proposal
from graphrift.routes.ort import OPSETS

ATTEMPTS = 40
SPECIAL_VALUES = (np.nan, np.inf, -np.inf, -0.0)
AXES = ("axis", "axes")


class Cell(NamedTuple):
    operator: str
    dtype: str
    """Of the operator's anchor."""
    feature: str

    @property
    def id(self) -> str:
        return "/".join(self)


# Anchors


def _shape(g: Builder, op: Op) -> list[Dim]:
    ranks = [rank for rank in op.ranks or (2, 2, 3, 3, 1, 4) if rank] or [0]
    return [g.size() for _ in range(g.draw.choice(ranks))]


def _with_dim(g: Builder, op: Op, dim: Dim) -> list[Dim]:
    shape = _shape(g, op)
    shape[g.draw.integer(0, len(shape) - 1)] = dim
    return shape


def _ordinary(g: Builder, op: Op, dtype: str) -> Value:
    return g.input(dtype, _shape(g, op), op.domain)


def _special(g: Builder, op: Op, dtype: str) -> Value:
    shape = _shape(g, op)
    array = g.input("float32" if dtype == "bfloat16" else dtype, shape, op.domain).data[0].copy()
    require(array.size > len(SPECIAL_VALUES) or not shape, "there is no room for the special values")
    places = g.rng.permutation(array.size)[: len(SPECIAL_VALUES)]
    array.flat[places] = SPECIAL_VALUES[: len(places)]
    return g.feeding([array], dtype, shape)


# Changes to what the operator's record proposes. Each raises `Invalid` if the feature is not there.


def _as_proposed(g: Builder, op: Op, proposed: Proposal) -> Proposal:
    return proposed


def _defaults_omitted(g: Builder, op: Op, proposed: Proposal) -> Proposal:
    needed = sum(slot.default is slot.empty for slot in _operand_slots(op))
    operands = proposed.operands[:needed] if _has_optional_operands(op) else proposed.operands
    return proposal(*operands, **{k: v for k, v in proposed.attrs.items() if k not in op.defaults})


def _defaults_written(g: Builder, op: Op, proposed: Proposal) -> Proposal:
    written = {name: value for name, value in op.defaults.items() if value is not None}
    return proposal(*proposed.operands, **{**proposed.attrs, **written})


def _other_attributes(g: Builder, op: Op, proposed: Proposal) -> Proposal:
    changed = (proposed.attrs.get(name, value) != value for name, value in op.defaults.items())
    require(any(changed), "every attribute has its default")
    return proposed


def _negative_axis(g: Builder, op: Op, proposed: Proposal) -> Proposal:
    axes = [np.asarray(proposed.attrs[name]) for name in AXES if name in proposed.attrs]
    require(any((axis < 0).any() for axis in axes), "no axis is negative")
    return proposed


def _broadcast(g: Builder, op: Op, proposed: Proposal) -> Proposal:
    require(len({x.shape for x in proposed.operands if x and x.rank}) > 1, "no tensor is stretched")
    return proposed


def _other_operands(change: Callable[[Builder, Value], Value]) -> Callable[[Builder, Op, Proposal], Proposal]:
    def adapt(g: Builder, op: Op, proposed: Proposal) -> Proposal:
        require(sum(x is not None for x in proposed.operands) > 1, "there is no other operand")
        operands = [change(g, x) if x and i != op.anchor else x for i, x in enumerate(proposed.operands)]
        return Proposal(operands, proposed.attrs)

    return adapt


def _constant(g: Builder, x: Value) -> Value:
    return g.constant(x.data[0], x.dtype)


def _input(g: Builder, x: Value) -> Value:
    return g.feeding(x.data, x.dtype, x.shape) if x.name in g.trace.constants else x


# What a record says about the features that it could have


def _operand_slots(op: Op) -> list[Parameter]:
    """The parameters of the type rule that take operands. A lambda has no annotations to tell them by."""
    slots = [slot for slot in signature(op.infer).parameters.values() if slot.kind <= slot.VAR_POSITIONAL]
    return [slot for slot in slots if slot.annotation is slot.empty or "TensorType" in str(slot.annotation)]


def _has_optional_operands(op: Op) -> bool:
    return any(slot.default is None for slot in _operand_slots(op))


def _has_other_operands(op: Op) -> bool:
    slots = _operand_slots(op)
    return len(slots) > 1 or any(slot.kind is slot.VAR_POSITIONAL for slot in slots)


def _has_axis(op: Op) -> bool:
    return any(name in op.defaults or name in signature(op.infer).parameters for name in AXES)


def _has_dimensions(op: Op) -> bool:
    return op.ranks != (0,)


@dataclass(frozen=True)
class Feature:
    possible: Callable[[Op], bool] = lambda op: True
    """False where the record alone rules it out, which keeps listing the cells free of building them."""
    anchor: Callable[[Builder, Op, str], Value] = _ordinary
    adapt: Callable[[Builder, Op, Proposal], Proposal] = _as_proposed
    opset: int | None = None
    """For a feature that only ONNX has."""


FEATURES = {
    "plain": Feature(),
    "defaults-omitted": Feature(
        lambda op: bool(op.defaults) or _has_optional_operands(op), adapt=_defaults_omitted
    ),
    "defaults-written": Feature(
        lambda op: any(value is not None for value in op.defaults.values()), adapt=_defaults_written
    ),
    "other-attributes": Feature(lambda op: bool(op.defaults), adapt=_other_attributes),
    "negative-axis": Feature(_has_axis, adapt=_negative_axis),
    "scalar": Feature(lambda op: 0 in (op.ranks or (0,)), lambda g, op, dtype: g.input(dtype, (), op.domain)),
    "empty": Feature(_has_dimensions, lambda g, op, dtype: g.input(dtype, _with_dim(g, op, 0), op.domain)),
    "broadcast": Feature(lambda op: op.broadcasts, adapt=_broadcast),
    "symbolic": Feature(
        _has_dimensions, lambda g, op, dtype: g.input(dtype, _with_dim(g, op, g.symbol()), op.domain)
    ),
    "constant-operands": Feature(_has_other_operands, adapt=_other_operands(_constant)),
    "input-operands": Feature(_has_other_operands, adapt=_other_operands(_input)),
    "special-values": Feature(lambda op: op.special_values, _special),
    "oldest-opset": Feature(opset=min(OPSETS)),
    "newest-opset": Feature(opset=max(OPSETS)),
}


@cache
def cells_of(operator: str, dialect: Dialect) -> Sequence[Cell]:
    op = REGISTRY[operator]
    names = [
        name
        for name, feature in FEATURES.items()
        if feature.possible(op) and (DIALECTS[dialect].onnx_model or not feature.opset)
    ]
    return [
        Cell(operator, dtype, name)
        for dtype in sorted(op.dtypes_in(dialect), key=lambda dtype: dtype != "float32")
        for name in names
        if name != "special-values" or dtype in FLOATS
    ]


def build(cell: Cell, dialect: Dialect) -> GraphCase | None:
    """The same case in any process, or None if the cell is not applicable in the dialect."""
    if not REGISTRY[cell.operator].spellings[dialect]:
        return None
    opset = _usual_opset(cell.operator, cell.dtype, dialect)
    return None if opset is None else _search(cell, dialect, FEATURES[cell.feature].opset or opset)


def exists(operator: str, dtype: str, dialect: Dialect) -> bool:
    return _usual_opset(operator, dtype, dialect) is not None


@cache
def _usual_opset(operator: str, dtype: str, dialect: Dialect) -> int | None:
    opsets = (DEFAULT_OPSET, max(OPSETS)) if DIALECTS[dialect].onnx_model else (DEFAULT_OPSET,)
    return next((opset for opset in opsets if _search(Cell(operator, dtype, "plain"), dialect, opset)), None)


def _search(cell: Cell, dialect: Dialect, opset: int) -> GraphCase | None:
    op, feature = REGISTRY[cell.operator], FEATURES[cell.feature]
    if not op.general:
        return None
    style: dict[str, Any] = {"opset": opset} if opset != DEFAULT_OPSET else {}
    if cell.feature == "special-values":
        style["non_finite"] = True
    for attempt in range(ATTEMPTS):
        draw = SeededChoices("conformance", cell.id, attempt)
        g = Builder(draw, Target(dialect), symbolic=cell.feature == "symbolic", style=style)
        with suppress(Invalid):
            x = feature.anchor(g, op, cell.dtype)
            operands, attrs = feature.adapt(g, op, op.propose(g, x))
            anchor = operands[op.anchor]
            require(anchor and anchor.dtype == cell.dtype, "the record chose another dtype")
            # A record may replace the value that it is given, and the feature must survive that.
            require(feature.anchor is _ordinary or _alike(anchor, x), "the record chose another anchor")
            return g.finish(*g.apply_all(op.name, *operands, **attrs))
    return None


def _alike(anchor: Value | None, x: Value) -> bool:
    def traits(value: Value) -> tuple[bool, ...]:
        array = value.data[0]
        return not value.rank, not array.size, value.type.static, bool(np.isfinite(array).all())

    return anchor is not None and traits(anchor) == traits(x)
