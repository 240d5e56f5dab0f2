"""Rounding noise for the operators of a running script, which has no graph to evaluate."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np

from graphrift.cases.eager.engine import Engine, leaves
from graphrift.cases.eager.graph import map_leaves
from graphrift.numerics.evaluate import apply, can_jump
from graphrift.numerics.noise import Noise
from graphrift.numerics.standard import Standard
from graphrift.numerics.traits import ACCUMULATING, Traits
from graphrift.numerics.values import FORMATS, Array, Operator, Value, count_terms

LARGE = 1 << 16
"""An operand with more elements is not copied for a kernel that cannot write to it."""


class Shaker:
    """One sample. Tensors keep their dtypes, since the script may look at them, and an open element gets a
    wild value, since no mask can follow it through Python."""

    def __init__(self, engine: Engine, sample: int, standard: str) -> None:
        self._engine, self._noise, self._standard = engine, Noise(sample), Standard.parse(standard)
        self.jumps = False

    def _value(self, leaf: Any) -> Value:
        engine = self._engine
        if not engine.is_tensor(leaf):
            return Value(leaf, source=leaf)
        dtype = engine.dtype(leaf)
        wide = engine.cast(leaf, "float32") if dtype in ("float16", "bfloat16") else leaf
        return Value(engine.array(wide), nominal=dtype if dtype in FORMATS else "", source=leaf)

    def shaken(
        self, traits: Traits, call: Callable[[Any], Any], operands: Sequence[Any], open_: Sequence[Any] = ()
    ) -> Sequence[Array | None]:
        """Other elements for each leaf of what `call` makes of the operands. Nothing is written to."""
        engine = self._engine

        def tensor(index: int, value: Value, array: Any) -> Any:
            if not value.is_tensor or (array is value.data and index and array.size > LARGE):
                return value.source
            made = engine.tensor(np.asarray(array))
            return engine.cast(made, value.nominal) if value.nominal else made

        def kernel(arrays: Sequence[Any]) -> list[Value]:
            given: Iterator[Any] = map(tensor, range(len(values)), values, arrays)
            return list(map(self._value, leaves(call(map_leaves(list(operands), lambda _: next(given))))))

        # NumPy has no such type or layout, or noise has made the operands invalid.
        with suppress(Exception):
            values = list(map(self._value, leaves(list(operands))))
            shapes = [value.data.shape for value in values if value.is_tensor]
            sums = traits & ACCUMULATING and "elementwise" not in traits
            is_half = any(value.nominal in ("float16", "bfloat16") for value in values)
            # Kernels for the half types add up in float32.
            terms = count_terms(shapes, max(map(prod, shapes))) if sums and not is_half else 1
            results = apply(Operator(traits, kernel, terms, 0.0, open_), values, self._standard, self._noise)
            inexact = [Value(value.data, exact=False, nominal=value.nominal) for value in values]
            self.jumps = self.jumps or can_jump(traits, inexact, results or ())
            return list(map(self._settled, results or ()))
        return ()

    def _settled(self, result: Value) -> Array | None:
        if not result.is_tensor or result.open is None:
            return result.data if result.is_tensor else None
        wild = np.nan if result.float_type else result.data == 0
        return np.where(result.open, wild, result.data).astype(result.data.dtype)
