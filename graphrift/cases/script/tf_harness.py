"""Watches a script's calls of what tf.function returned. This text goes into repros."""

import contextlib
import types
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from graphrift.cases.script.harness import Script, Watcher

tf_function = tf.function


def take_scripts() -> None:
    """From here on, to trace a script is to run it with its own functions compiled in that way."""
    tf.function = lambda model=None, *args, **route: (
        types.SimpleNamespace(get_concrete_function=lambda: model.compiled(route))
        if isinstance(model, Script)
        else tf_function(model, *args, **route)
    )


class TfWatcher(Watcher):
    COMPILER_FILES = ("/polymorphic_function/",)

    def intercept(self) -> None:
        tf.random.set_seed(self.script.seed)
        if self.route is None:
            tf.config.run_functions_eagerly(True)
            tf.config.run_functions_eagerly = lambda run_eagerly: None
        with_xla = bool(self.route and self.route.get("jit_compile"))
        chooses = "jit_compile" in self.script.text

        def function(func: Any = None, *args: Any, **own: Any) -> Any:
            # Only XLA's route uses XLA: where the script asks for it, or everywhere if it never does.
            own = own if with_xla and chooses else own | {"jit_compile": with_xla or None}
            return tf_function(func, *args, **own)

        kind = type(tf_function(lambda: None))
        call, gradient = kind.__call__, tf.GradientTape.gradient

        def watched(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not tf.executing_eagerly():
                return call(function, *args, **kwargs)
            if self.route is None:
                args, kwargs = self.converted(function, args, kwargs)
            return self.call(types.MethodType(call, function), function.python_function, args, kwargs)

        def watched_gradient(tape: Any, *args: Any, **kwargs: Any) -> Any:
            found = gradient(tape, *args, **kwargs)
            if not self.depth and self.calls and tf.executing_eagerly():
                self.tapes += 1
                for name, value in self.leaves(f"gradient of tape {self.tapes}", found):
                    self.keep(name, value)
            return found

        self.tapes = 0
        tf.function, kind.__call__, tf.GradientTape.gradient = function, watched, watched_gradient

    def converted(self, function: Any, args: Any, kwargs: Any) -> Any:
        """A traced function sees tensors in place of arrays, and of whatever its signature describes."""
        specs = [spec if isinstance(spec, tf.TensorSpec) else None for spec in function.input_signature or ()]
        specs = [None] * (len(args) + len(kwargs) - len(specs)) + specs
        args = tuple(tf.convert_to_tensor(arg, spec.dtype) if spec else arg for arg, spec in zip(args, specs))
        return tf.nest.map_structure(
            lambda x: tf.constant(x) if isinstance(x, np.ndarray | np.generic) else x, (args, kwargs)
        )

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, tf.Tensor | tf.Variable | tf.IndexedSlices)

    def parts(self, value: Any) -> Mapping[Any, Any]:
        if isinstance(value, tf.Module) or type(value).__module__.startswith("keras."):
            found = getattr(value, "variables", ())
            return {f".variables[{i}]": x if self.is_tensor(x) else x.value for i, x in enumerate(found)}
        return {} if isinstance(value, tf.TensorShape) else super().parts(value)

    def keep(self, name: str, value: Any, most: int = 0) -> None:
        # A traced function returns tensors where the Python one returns numbers. Of its arguments it can
        # change only variables, and the rest may be arrays in one run and tensors in the other.
        if isinstance(value, tf.Variable) or not name.startswith(("args", "kwargs")):
            super().keep(name, tf.constant(value) if type(value) in (int, float, bool) else value, most)

    def array(self, value: Any) -> Any:
        with contextlib.suppress(AttributeError, NotImplementedError, TypeError, tf.errors.OpError):
            array = np.array(tf.convert_to_tensor(value).numpy()) if self.is_tensor(value) else None
            if array is not None and array.dtype.kind == "c":
                return np.stack([array.real, array.imag], -1)
            return array
