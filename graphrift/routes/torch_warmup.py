"""Work that torch repeats in every process or on every call, done once in the nursery instead.

Results stay the same, down to the machine code of Inductor's kernels. All of this is private to torch, and
where another version has moved something the routes are only slower.
"""

import gc
import hashlib
import importlib
import os
import shlex
import subprocess
import sys
import tempfile
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

from graphrift.routes import inductor_kernels

TORCH_LIBRARIES = ("torch", "torch_cpu", "torch_python")

moved: list[str] = []
"""What this version of torch does not have."""


def _once(load: Callable[[], None]) -> Callable[[], None]:
    @cache
    @wraps(load)
    def wrapper() -> None:
        try:
            load()
        except (ImportError, AttributeError, TypeError) as error:
            moved.append(f"{load.__name__}: {error}")
        # A full collection would walk all of torch's modules, and copy their pages into the worker.
        gc.freeze()

    return wrapper


@_once
def load_tracers() -> None:
    import torch._dynamo
    import torch._export.utils

    for module in ("export._trace", "export._unlift", "_dynamo.repro.after_dynamo"):
        importlib.import_module(f"torch.{module}")
    importlib.import_module("sympy.physics.units")
    torch._dynamo.list_backends()
    # Every compile flushes the CPU's caches to time its guards, only for a log.
    assert torch._dynamo.guards.profile_guard_manager
    torch._dynamo.guards.profile_guard_manager = lambda *arguments: 0.0
    # run_decompositions looks up every operator there is, and evaluates an annotation twice for each.
    torch._export.utils._materialize_cpp_cia_ops = cache(torch._export.utils._materialize_cpp_cia_ops)
    if torch._ops.Callable is Callable:
        torch._ops.Callable = typing.Callable


@_once
def load_onnx_exporter() -> None:
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    importlib.import_module("torch.onnx._internal.exporter._compat")
    # Every export parses the source of 500 translations.
    ONNXRegistry.from_torchlib = staticmethod(cache(ONNXRegistry.from_torchlib))


@_once
def load_inductor() -> None:
    from torch._decomp.decompositions_for_rng import PhiloxState

    importlib.import_module("torch._inductor.compile_fx")
    # Every compile makes a dozen empty fake tensors that only a GPU's random numbers would use.
    unset = PhiloxState()
    PhiloxState.reset = lambda state: setattr(state, "__dict__", dict(vars(unset)))


@_once
def load_passes() -> None:
    import torch
    from torch._inductor.fx_passes import joint_graph, post_grad

    joint_graph.lazy_init(torch.device("cpu"))
    post_grad.lazy_init()


@_once
def load_cpp_backend() -> None:
    from torch._inductor import codecache, config, cpp_builder, cpu_vec_isa
    from torch._inductor.codegen.common import init_backend_registration

    run = cpp_builder.run_compile_cmd
    cpp_builder.run_compile_cmd = lambda line, cwd: run(_cheaper(line), cwd)
    codecache._precompile_header = _remembered(codecache._precompile_header)
    # Inductor would try the compiler on each instruction set. The canary tries it on the one in use.
    if config.cpp.vec_isa_ok is None:
        config.cpp.vec_isa_ok = True
        os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "1"  # For the repro that a worker tries.
        assert cpu_vec_isa.VecISA.check_build
        cpu_vec_isa.VecISA.check_build = lambda isa, code: _takes(
            cpp_builder.get_cpp_compiler(), isa.build_arch_flags()
        )
    cpu_vec_isa.pick_vec_isa()
    init_backend_registration()
    inductor_kernels.install()


def _takes(compiler: str, flags: str) -> bool:
    """In place of building and loading a library for each extension of AVX-512, which takes a second."""
    command = [compiler, *flags.split(), "-fsyntax-only", "-x", "c++", os.devnull]
    return not subprocess.run(command, capture_output=True).returncode


def _cheaper(line: str) -> str:
    """Without warnings, which bury errors, debugging tables, or reading torch's symbol tables to link."""
    compiler, *words = shlex.split(line)
    if sys.platform == "linux" and "-ltorch_cpu" in words:
        with suppress(subprocess.CalledProcessError):
            words = [f"-L{_empty_libraries(compiler)}", "-Wl,--no-as-needed", *words]
    return shlex.join([compiler, "-w", *words, "-g0"])


def _empty_libraries(compiler: str) -> Path:
    """Stand-ins to link against. The loader resolves their names to the real libraries, already loaded."""
    folder = Path(tempfile.gettempdir(), "empty-libraries")
    folder.mkdir(exist_ok=True)
    for name in (f"lib{name}.so" for name in TORCH_LIBRARIES):
        if not (folder / name).exists():
            command = [compiler, "-shared", "-nostdlib", "-x", "c++", os.devnull, f"-Wl,-soname,{name}"]
            subprocess.run([*command, "-o", folder / "partial"], check=True, capture_output=True)
            (folder / "partial").replace(folder / name)
    return folder


def _remembered(precompile: Callable[..., str]) -> Callable[..., str]:
    """Each process preprocesses the header to see whether it has changed. Within one run it has not."""

    def wrapper(header: str, command: str, **options: Any) -> str:
        digest = hashlib.sha256(f"{header} {command}".encode()).hexdigest()[:16]
        link = Path(tempfile.gettempdir(), f"header-{digest}")
        if not link.exists():
            link.unlink(missing_ok=True)
            link.symlink_to(precompile(header, command, **options))
        return str(link.readlink())

    return wrapper
