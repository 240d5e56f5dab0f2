"""Runs a torch script without compilation, plainly or with noise. Only workers import this."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from graphrift.cases.eager import kinds, torch_engine
from graphrift.cases.eager.engine import leaves
from graphrift.cases.eager.graph import Node, map_leaves
from graphrift.cases.script.shaking import Shaker
from graphrift.cases.script.torch_harness import TorchWatcher
from graphrift.numerics.traits import scattering


class Plain(TorchWatcher):
    returned: Sequence[str] = ()
    """The names of the last call's results, as an exporter would list them."""

    def invoke(self, compiled: Any, original: Any, args: Any, kwargs: Any) -> Any:
        result = compiled(*args, **kwargs)
        names = {id(value): name for name, value in self.leaves(f"call {self.calls}: result", result)}
        tensors = list(filter(self.is_tensor, torch.utils._pytree.tree_leaves(result)))
        plain = all(
            id(y) in names and hasattr(np, torch_engine.dtype(y)) and not y.is_complex() for y in tensors
        )
        self.returned = [names[id(y)] for y in tensors] if plain else ()
        return result


class Noisy(TorchWatcher):
    """The noise is in what would be compiled: the calls, and the backward passes after them."""

    def __init__(self, script: Any, sample: int, standard: str) -> None:
        super().__init__(script)
        self.shaker = Shaker(torch_engine, sample, standard)

    def invoke(self, compiled: Any, original: Any, args: Any, kwargs: Any) -> Any:
        with _Noise(self.shaker):
            return compiled(*args, **kwargs)

    def intercept(self) -> None:
        super().intercept()
        run_backward = torch.autograd._engine_run_backward

        def noisy_backward(*args: Any, **kwargs: Any) -> Any:
            with _Noise(self.shaker) if self.calls and not self.depth else contextlib.nullcontext():
                return run_backward(*args, **kwargs)

        torch.autograd._engine_run_backward = noisy_backward


def _beside(originals: Any, given: Any) -> Any:
    """Each tensor on the device of the one that it stands for."""
    devices = (getattr(leaf, "device", None) for leaf in leaves(list(originals)))
    return map_leaves(given, lambda leaf: leaf.to(device) if (device := next(devices)) else leaf)


class _Noise(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, shaker: Shaker) -> None:
        super().__init__()
        self.shaker = shaker

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """torch.cond and the like must still be able to trace their parts."""
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, f"torch.ops.{op}"
        modes = {key: kwargs[key] for key in ("stable", "rounding_mode") if key in kwargs}
        traits = kinds.traits(Node("", name, (None,) * len(args), modes))
        plain = all(type(x) in (torch.Tensor, torch.nn.Parameter) for x in leaves(args) if torch.is_tensor(x))
        if (
            not plain
            or not hasattr(op, "_schema")
            or op.is_view
            or ("moves" in traits and "arbitrary" not in traits)
        ):
            return op(*args, **kwargs)
        open_ = []
        if "overwrites" in traits:
            with contextlib.suppress(Exception):  # The operator itself is about to fail.
                counts = torch_engine.write_counts(name, args, kwargs)
                traits, open_ = scattering(traits, counts is None), [] if counts is None else [counts > 1]
        others: Sequence[Any] = ()
        generators = [torch.default_generator, *torch.cuda.default_generators]
        states = [generator.get_state() for generator in generators]
        if "out" not in kwargs:
            others = self.shaker.shaken(
                traits, lambda given: op(*_beside(args, given), **kwargs), args, open_
            )
        # Random numbers are drawn once, and compiled code draws the same.
        for generator, state in zip(generators, states):
            if not torch.equal(state, generator.get_state()):
                generator.set_state(state)
                others = ()
        result = op(*args, **kwargs)
        for tensor, array in zip(leaves(result), others):
            if torch.is_tensor(tensor) and array is not None and array.shape == tensor.shape:
                with contextlib.suppress(RuntimeError):
                    tensor.data.copy_(torch_engine.tensor(np.asarray(array)))  # Autograd sees no write.
        return result
