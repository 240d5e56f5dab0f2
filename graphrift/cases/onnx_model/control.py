"""If, Loop and Scan, whose bodies are evaluated node by node like any other graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from graphrift.cases.limits import TooLarge
from graphrift.cases.onnx_model.plan import Step
from graphrift.cases.onnx_model.sizes import STEPS, TOO_MANY_STEPS
from graphrift.ir.types import NUMPY, Array, require
from graphrift.numerics.values import ABSENT, UNKNOWN, Value

# Lower where an endless loop is to be expected.
_most_trips = ContextVar("most_trips", default=STEPS)

# Runs the body that an attribute holds.
Call: TypeAlias = Callable[[str, Sequence[Value]], list[Value]]


@contextmanager
def trips_up_to(limit: int | None) -> Iterator[None]:
    token = _most_trips.set(limit or _most_trips.get())
    try:
        yield
    finally:
        _most_trips.reset(token)


def control(step: Step, operands: Sequence[Value], call: Call) -> list[Value]:
    """A result is UNKNOWN if what runs, or how often, is open."""
    runners = {"If": _if, "Loop": _loop, "Scan": _scan, "SequenceMap": _sequence_map}
    require(step.op in runners and (step.op != "Scan" or step.opset > 8), f"cannot run the body of {step.op}")
    return runners[step.op](step, operands, call) or [UNKNOWN] * len(step.outputs)


def _settled(*values: Value) -> bool:
    return all(value is not UNKNOWN and value.open is None for value in values)


def _if(step: Step, operands: Sequence[Value], call: Call) -> list[Value] | None:
    [condition] = operands
    if not _settled(condition):
        return None
    require(condition.data.size == 1, "the condition of If is not one element")
    return call("then_branch" if condition.data.item() else "else_branch", ())


def _loop(step: Step, operands: Sequence[Value], call: Call) -> list[Value] | None:
    limit, given, *state = [*operands, *[ABSENT] * (2 - len(operands))]
    condition = Value(np.array(True)) if given is ABSENT else given
    rows: list[list[Value]] = []
    while _settled(limit, condition):
        require(condition.data.size == 1 and np.size(limit.data) == 1, "Loop is not steered by scalars")
        if not condition.data.item() or (limit is not ABSENT and len(rows) >= limit.data.item()):
            columns = range(len(step.outputs) - len(state))
            return [*state, *(_stacked([row[column] for row in rows], 0) for column in columns)]
        require(len(rows) < _most_trips.get(), f"a Loop makes more than {_most_trips.get():,} trips")
        if not rows and limit is not ABSENT and limit.data.item() > STEPS and _runs_to_its_limit(step):
            raise TooLarge(TOO_MANY_STEPS)
        condition, *results = call("body", [Value(np.array(len(rows), np.int64)), condition, *state])
        if given is ABSENT and _settled(condition) and not condition.data.all():
            return None  # The text says that this condition is ignored, but runtimes stop.
        rows.append(results[len(state) :])
        state = results[: len(state)]
    return None


def _runs_to_its_limit(step: Step) -> bool:
    """Whether the body hands its condition on as it came."""
    body = step.bodies["body"]
    copies = {
        inner.outputs[0]
        for inner in body.steps
        if inner.op == "Identity" and inner.inputs[0] == body.inputs[1]
    }
    return body.outputs[0] in (body.inputs[1], *copies)


def _scan(step: Step, operands: Sequence[Value], call: Call) -> list[Value] | None:
    def setting(name: str, index: int) -> int:
        return int(step.attrs[name][index]) if name in step.attrs else 0

    count = step.attrs["num_scan_inputs"]
    state, scanned = list(operands[:-count]), operands[-count:]
    if UNKNOWN in scanned:
        return None
    columns = []
    for index, value in enumerate(scanned):
        axis = setting("scan_input_axes", index)
        column = [_slice(value, axis, position) for position in range(value.data.shape[axis])]
        columns.append(column[::-1] if setting("scan_input_directions", index) else column)
    require(len(set(map(len, columns))) == 1, "the inputs of Scan differ in length")
    rows = []
    for elements in zip(*columns):
        results = call("body", [*state, *elements])
        rows.append(results[len(state) :])
        state = results[: len(state)]
    for index in range(len(step.outputs) - len(state)):
        ordered = rows[::-1] if setting("scan_output_directions", index) else rows
        state.append(_stacked([row[index] for row in ordered], setting("scan_output_axes", index)))
    return state


def _sequence_map(step: Step, operands: Sequence[Value], call: Call) -> list[Value] | None:
    if UNKNOWN in operands:
        return None
    rows = [
        call("body", [replace(v, data=v.data[index]) if isinstance(v.data, list) else v for v in operands])
        for index in range(len(operands[0].data))
    ]
    if not all(_settled(*row) for row in rows):
        return None
    return [Value([_narrow(row[index]) for row in rows], exact=False) for index in range(len(step.outputs))]


def _narrow(value: Value) -> Array:
    return np.asarray(value.data, NUMPY[value.nominal] if value.nominal else None)


def _slice(value: Value, axis: int, position: int) -> Value:
    mask = None if value.open is None else np.asarray(value.open.take(position, axis))
    data = np.asarray(value.data.take(position, axis))
    return replace(value, data=data, open=mask if mask is not None and mask.any() else None, high=None)


def _stacked(values: Sequence[Value], axis: int) -> Value:
    if not values or UNKNOWN in values:
        return UNKNOWN  # Without an iteration, nothing says what shape the slices would have had.
    require(len({value.data.shape for value in values}) == 1, "the iterations give different shapes")
    masks = [np.zeros(value.data.shape, bool) if value.open is None else value.open for value in values]
    mask = None if _settled(*values) else np.stack(masks, axis)
    return Value(np.stack(list(map(_narrow, values)), axis), mask, all(value.exact for value in values))
