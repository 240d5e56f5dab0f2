"""Runs a TensorFlow script without compilation, plainly or with noise. Only workers import this."""

import re
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.framework import op_callbacks, op_def_registry

from graphrift.cases.eager import kinds, tf_engine
from graphrift.cases.eager.graph import map_leaves
from graphrift.cases.script.shaking import Shaker
from graphrift.cases.script.tf_harness import TfWatcher
from graphrift.ir.types import Array

_RANDOM = re.compile("Random|TruncatedNormal|Multinomial|Rng")


class Plain(TfWatcher):
    random_from = 0
    """The first call that draws random numbers. A graph draws others than eager does, and XLA yet others."""

    def intercept(self) -> None:
        def note(op: str | bytes, *details: Any, **more: Any) -> None:
            if self.depth and not self.random_from and _RANDOM.search(tf.compat.as_str(op)):
                self.random_from = self.calls

        super().intercept()
        op_callbacks.add_op_callback(note)


def _refilled(tensor: Any, array: Array | None) -> Any:
    """Gradients still flow through it."""
    if array is None or not isinstance(tensor, tf.Tensor) or array.shape != tensor.shape:
        return tensor
    other = tf.cast(tf.constant(array), tensor.dtype)
    if not tensor.dtype.is_floating:
        return other
    return tf.where(tf.math.is_finite(tensor), tensor + tf.stop_gradient(other - tensor), other)


class Noisy(TfWatcher):
    """The noise is in the calls, and in every gradient that is taken after one."""

    def __init__(self, script: Any, sample: int, standard: str) -> None:
        super().__init__(script)
        self.shaker, self._busy, self._backward = Shaker(tf_engine, sample, standard), False, 0

    def intercept(self) -> None:
        execute, gradient = pywrap_tfe.TFE_Py_FastPathExecute, tf.GradientTape.gradient

        def noisy(context: Any, op: str, label: Any, *operands: Any) -> Any:
            traits = kinds.traits_by_op(kinds.TF_PREFIX + op)
            is_idle = self._busy or not (self.depth or self._backward) or "moves" in traits
            if is_idle or op_def_registry.get(op).is_stateful:
                return execute(context, op, label, *operands)
            self._busy = True
            try:
                result = execute(context, op, label, *operands)
                others = iter(
                    self.shaker.shaken(traits, lambda given: execute(context, op, label, *given), operands)
                )
                return map_leaves(result, lambda tensor: _refilled(tensor, next(others, None)))
            finally:
                self._busy = False

        def noisy_gradient(*args: Any, **kwargs: Any) -> Any:
            self._backward += bool(calls := self.calls)
            try:
                return gradient(*args, **kwargs)
            finally:
                self._backward -= bool(calls)

        pywrap_tfe.TFE_Py_FastPathExecute, tf.GradientTape.gradient = noisy, noisy_gradient
        super().intercept()
