"""An ONNX graph's values, node by node, exactly or with noise."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from graphrift.cases import limits
from graphrift.cases.onnx_model import operators, sizes
from graphrift.cases.onnx_model.control import control
from graphrift.cases.onnx_model.kernels import StandIn, by_reference, by_stand_in
from graphrift.cases.onnx_model.plan import Plan, Step
from graphrift.ir.types import Array, Invalid, require
from graphrift.numerics.evaluate import apply, can_jump
from graphrift.numerics.masks import traps
from graphrift.numerics.noise import Noise
from graphrift.numerics.standard import STRICT, Standard
from graphrift.numerics.values import ABSENT, UNKNOWN, Value

WIDE_BYTES = 1 << 22
"""Noise carries a model with fewer values than this in float64. A larger one needs no copy of its weights."""
STEP_WORK = 3000
"""What running any node costs, in elements."""


class _Computed(NamedTuple):
    operands: Sequence[Value]
    """Kept alive, since the key holds their arrays' identities."""
    results: Sequence[Value]
    stood_in: bool


@dataclass
class Trace:
    """What the exact evaluation of all feeds leaves behind."""

    values: list[Mapping[str, Value]] = field(default_factory=list)
    calls: list[dict[tuple[str, str], Sequence[Value]]] = field(default_factory=list)
    """The first arguments of each body that ran, by its node's first output and its attribute."""
    computed: dict[tuple[Any, ...], _Computed] = field(default_factory=dict)
    """A node on the same arrays is not run again: for another feed, under noise, or in a smaller model."""
    work: int = 0
    """About how many elements one sample of noise touches."""
    size: int = 0
    weights: int = 0
    jumps: bool = False
    stood_in: set[str] = field(default_factory=set)


def trace(
    steps: Sequence[Step],
    constants: Mapping[str, Array],
    feeds: Sequence[Mapping[str, Array]],
    stand_in: StandIn | None,
    earlier: Trace | None = None,
) -> Trace:
    """Raises `Invalid` if a node cannot be run."""
    record = Trace(weights=sum(array.nbytes for array in constants.values()))
    for feed in feeds:
        record.calls.append({})
        evaluation = _Evaluation(record, stand_in, earlier=earlier.computed if earlier else {})
        record.values.append(
            evaluation.graph(steps, {k: Value(array) for k, array in {**constants, **feed}.items()})
        )
    return record


def sample(
    steps: Sequence[Step],
    given: Mapping[str, Value],
    record: Trace,
    stand_in: StandIn | None,
    standard: Standard,
    noise: Noise,
    guarded: bool = False,
) -> Mapping[str, Value]:
    # Where two implementations disagree, some samples side with each.
    if stand_in and noise.sample % 2:
        stand_in = replace(stand_in, disputed=frozenset())
    with np.errstate(all="ignore"):
        return _Evaluation(record, stand_in, noise, standard, guarded).graph(steps, given)


@dataclass
class _Evaluation:
    record: Trace
    stand_in: StandIn | None
    noise: Noise | None = None
    standard: Standard = STRICT
    guarded: bool = False
    """Raises `Invalid` where a value would be unknown, or a compiler's code might trap."""
    earlier: Mapping[tuple[Any, ...], _Computed] = field(default_factory=dict)
    steps_run: int = 0

    def graph(self, steps: Sequence[Step], given: Mapping[str, Value]) -> dict[str, Value]:
        scope = dict(given)
        self._run(steps, scope, top=True)
        return scope

    def _run(self, steps: Sequence[Step], scope: MutableMapping[str, Value], top: bool) -> None:
        self.steps_run += len(steps) + 1
        if self.steps_run > sizes.STEPS:
            raise limits.TooLarge(sizes.TOO_MANY_STEPS)
        for step in steps:
            try:
                results = self._step(
                    step, [scope[name] if name else ABSENT for name in step.inputs], scope, top
                )
            except KeyError as error:
                raise Invalid(f"{step.op} reads {error}, which has no value") from error
            except Invalid:
                if self.noise is None or self.guarded:
                    raise
                results = [UNKNOWN] * len(step.outputs)
            scope.update(zip(step.outputs, results))

    def _step(
        self, step: Step, operands: Sequence[Value], scope: MutableMapping[str, Value], top: bool
    ) -> Sequence[Value]:
        def call(attribute: str, arguments: Sequence[Value]) -> list[Value]:
            if top and self.noise is None:
                self.record.calls[-1].setdefault((step.outputs[0], attribute), arguments)
            return self._call(step.bodies[attribute], arguments, scope)

        if step.function:
            return self._call(step.function, [*operands, *[ABSENT] * len(step.function.inputs)], {})
        if step.bodies:
            return control(step, operands, call)
        if UNKNOWN in operands:
            return [UNKNOWN] * len(step.outputs)
        return self._noisy(step, operands) if self.noise else self._exact(step, operands, top)

    def _call(self, plan: Plan, arguments: Sequence[Value], outer: MutableMapping[str, Value]) -> list[Value]:
        own = {name: Value(array) for name, array in plan.constants.items()} | dict(
            zip(plan.inputs, arguments)
        )
        scope = ChainMap(own, outer)
        self._run(plan.steps, scope, top=False)
        return [scope[name] for name in plan.outputs]

    def _exact(self, step: Step, operands: Sequence[Value], top: bool) -> Sequence[Value]:
        record, key = self.record, _key(step, operands)
        repeated = record.computed.get(key)
        computed = repeated or self.earlier.get(key) or self._compute(step, operands)
        traits, results = operators.traits(step), computed.results
        arrays = [value.data for value in results]
        if top and not repeated:
            record.computed[key] = computed
            record.size += sum(
                a.nbytes for a in arrays if isinstance(a, np.ndarray) and "moves" not in traits
            )
            limits.require_within(record.size, sizes.VALUE_BYTES, "the values that it computes")
        record.work += STEP_WORK
        if not all(value.exact for value in results):
            record.work += _elements(arrays) + _elements([operand.data for operand in operands]) // 16
        record.jumps = record.jumps or can_jump(traits, operands, results)
        if computed.stood_in:
            record.stood_in.add(step.op)
        return results

    def _compute(self, step: Step, operands: Sequence[Value]) -> _Computed:
        stood_in: list[bool] = []

        def compute(arrays: Sequence[Any]) -> Sequence[Any]:
            if step.op != "Constant" and not stood_in:
                sizes.require_small_results(step, arrays)
            results, other = self._kernel(step, arrays)
            stood_in.append(other)
            return results

        results = apply(operators.operator(step, operands, compute, noisy=False), operands)
        return _Computed(operands, results or [UNKNOWN] * len(step.outputs), any(stood_in[:1]))

    def _noisy(self, step: Step, operands: Sequence[Value]) -> Sequence[Value]:
        record, traits = self.record, operators.traits(step)
        known = record.computed.get(_key(step, operands))
        if known and not known.stood_in and "moves" in traits and not self.standard.precision:
            return known.results
        require(not (self.guarded and traps(traits, operands)), "an integer division may trap")
        small = record.size + record.weights < WIDE_BYTES and step.op not in record.stood_in
        operands = operators.carried(step, operands, "float64" if small else "float32")
        op = operators.operator(step, operands, lambda arrays: self._kernel(step, arrays)[0], noisy=True)
        results = apply(op, operands, self.standard, self.noise)
        if results is None:
            raise Invalid("an index or a size is open")
        return results

    def _disputed(self, step: Step) -> bool:
        return self.stand_in is not None and step.op in self.stand_in.disputed

    def _kernel(self, step: Step, arrays: Sequence[Any]) -> tuple[Sequence[Any], bool]:
        """The results, and whether they are the stand-in's."""
        if self.stand_in is None or not self._disputed(step):
            try:
                return by_reference(step, arrays), False
            except Invalid:
                if self.stand_in is None:
                    raise
        return by_stand_in(step, arrays, self.stand_in), True


def _key(step: Step, operands: Sequence[Value]) -> tuple[Any, ...]:
    return step.anonymous, step.opsets, *((id(value.data), id(value.open), value.exact) for value in operands)


def _elements(arrays: Sequence[Any]) -> int:
    return sum(array.size for array in arrays if isinstance(array, np.ndarray))
