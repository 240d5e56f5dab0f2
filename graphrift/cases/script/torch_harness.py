"""Watches a script's calls of what torch.compile returned. This text goes into repros."""

import contextlib
import functools
import os
import sys
import uuid
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
import torch._dynamo
import torch._inductor.config

from graphrift.cases.script.harness import Script, Watcher

torch_compile, dynamo_optimize = torch.compile, torch._dynamo.optimize


def take_scripts() -> None:
    """From here on, to compile a script is to run it with its own calls compiled in that way."""
    torch.compile = lambda model=None, **route: (
        model.compiled(route) if isinstance(model, Script) else torch_compile(model, **route)
    )


class TorchWatcher(Watcher):
    COMPILER_FILES = ("/torch/_dynamo/", "/torch/_inductor/", "/torch/_functorch/_aot_autograd/")

    def intercept(self) -> None:
        self.hooked: dict[int, Any] = {}
        self.environment = dict(os.environ)
        torch.manual_seed(self.script.seed)
        # Inductor then draws the numbers that eager draws.
        torch._inductor.config.fallback_random = True
        # Caches are on as they are for users, and start empty.
        torch._inductor.config.fx_graph_cache = torch._functorch.config.enable_autograd_cache = True
        torch.compiler.config.cache_key_tag = uuid.uuid4().hex
        torch._dynamo.config.fail_on_recompile_limit_hit = False

        def is_internal() -> bool:
            """torch.cond and the like compile their own parts, in eager mode too."""
            if torch.compiler.is_compiling():
                return True
            caller = sys._getframe(2).f_globals.get("__name__", "")
            return caller.startswith("torch.") and caller not in ("torch.nn.modules.module", "torch.compiler")

        def compile(model: Any = None, **own: Any) -> Any:
            if is_internal():
                return torch_compile(model, **own)
            return functools.partial(self.wrapped, **own) if model is None else self.wrapped(model, **own)

        def optimize(backend: Any = "inductor", *, nopython: bool = False, **own: Any) -> Any:
            if is_internal() or own.keys() - {"dynamic"}:
                return dynamo_optimize(backend, nopython=nopython, **own)
            return functools.partial(self.wrapped, backend=backend, fullgraph=nopython, **own)

        torch.compile, torch._dynamo.optimize = compile, optimize

    def compiled(self, model: Any, own: Mapping[str, Any]) -> Any:
        """The route's backend takes Inductor's place. One that the script names itself stays."""
        if self.route is None:
            return torch.compiler.disable(model)
        if own.get("backend", "inductor") != "inductor":
            return torch_compile(model, **own)
        unused = ("mode", "options") if self.route.get("backend") else ()
        return torch_compile(model, **{key: own[key] for key in own if key not in unused} | dict(self.route))

    def wrapped(self, model: Any, **own: Any) -> Any:
        # torch was imported before the script could set these.
        for name in os.environ.keys() - self.environment.keys():
            prefix, _, setting = name.lower().partition("_")
            config = {"torchinductor": torch._inductor.config, "torchdynamo": torch._dynamo.config}.get(
                prefix
            )
            if isinstance(getattr(config, setting, None), bool):
                setattr(config, setting, os.environ[name] == "1")
        result = self.compiled(model, own)
        inner: Callable[..., Any] = result.forward if isinstance(result, torch.nn.Module) else result

        @functools.wraps(inner)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling():
                return inner(*args, **kwargs)
            return self.call(inner, model, args, kwargs)

        if not isinstance(result, torch.nn.Module):
            return result if isinstance(result, type) else watched
        result.forward = watched
        return result

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def parts(self, value: Any) -> Mapping[Any, Any]:
        if not isinstance(value, torch.nn.Module):
            return super().parts(value)
        return {
            f".{path}.{name}".replace("..", "."): tensor
            for path, module in value.named_modules()
            for name, tensor in {**vars(module), **module._parameters, **module._buffers}.items()
            if self.is_tensor(tensor)
        }

    def array(self, value: Any) -> Any:
        # A tensor may have no elements to read, as under vmap or on the meta device.
        with contextlib.suppress(RuntimeError, TypeError, ValueError):
            if not self.is_tensor(value):
                return None
            value = value.detach().cpu().resolve_conj()
            value = value.dequantize() if value.is_quantized else value.to_dense()
            value = torch.view_as_real(value) if value.is_complex() else value
            if value.dtype.is_floating_point and not hasattr(np, name := str(value.dtype)[len("torch.") :]):
                import ml_dtypes

                return value.float().numpy().astype(getattr(ml_dtypes, name))
            return value.numpy(force=True).copy()

    def before(self, tensors: Mapping[str, Any]) -> None:
        if torch.cuda.is_initialized():  # Scripts often turn TF32 on, which is too coarse to compare.
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        self.generator = torch.get_rng_state()
        for name, tensor in tensors.items():
            if tensor.requires_grad and id(tensor) not in self.hooked:
                self.hooked[id(tensor)] = tensor
                with contextlib.suppress(RuntimeError, ValueError):
                    tensor.register_hook(torch.compiler.disable(functools.partial(self.gradient, name)))

    def gradient(self, name: str, value: Any) -> None:
        if not self.depth and self.size <= self.MOST_BYTES:
            name = f"gradient of {name}"
            while f"call {self.calls}: {name}" in self.values:
                name += "'"
            self.keep(name, value)

    def after(self, tensors: Mapping[str, Any]) -> None:
        if not torch.equal(state := torch.get_rng_state(), self.generator):
            self.keep("random state", zlib.crc32(self.array(state)))
        for name, tensor in tensors.items():
            if tensor.is_leaf:
                self.keep(f"{name}.grad", tensor.grad, self.STATE_ELEMENTS)

    def results(self) -> list[Any]:
        # A backend that the script chose need not go through AOTAutograd, which is where routes look.
        counters = torch._dynamo.utils.counters
        counters["aot_autograd"]["ok"] += counters["stats"]["unique_graphs"]
        return super().results()
