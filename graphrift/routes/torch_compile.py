"""torch.compile: Dynamo and AOTAutograd alone, and with Inductor's C++ backend."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from graphrift.routes import torch_internals
from graphrift.routes.pytorch import BASELINE, DATA_DEPENDENT, HEADLINES, RESET, UNTRACEABLE, warm
from graphrift.routes.route import OFF, Options, Packing, Route, Stage, Stages, option
from graphrift.routes.stages import Feeds, stage, switched

if TYPE_CHECKING:
    from unittest import mock

    import torch
    import torch._inductor.config
    from torch._inductor.compiler_bisector import CompilerBisector
    from torch._inductor.virtualized import V


def _one_in(times: int) -> tuple[bool, ...]:
    return (False,) * (times - 1) + (True,)


# Making every size symbolic costs several ordinary compiles.
DYNAMO_OPTIONS = {"fullgraph": _one_in(2), "dynamic": _one_in(12)}
AOT_OPTIONS = {**DYNAMO_OPTIONS, "backend": ("aot_eager", *("aot_eager_decomp_partition",) * 2)}

# Each option's Inductor settings. Generated tensors are small, so two of them lower the sizes from which
# Inductor takes the paths that real models take.
SETTINGS: Mapping[str, Mapping[str, Any]] = {
    "freezing": {"freezing": True},
    "cpp_wrapper": {"cpp_wrapper": True},
    "scalar": {"cpp.simdlen": 1},
    "loops": {"unroll_reductions_threshold": 1, "cpp.use_two_step_variance_threshold": 0},
    "threads": {"cpp.threads": 2, "cpp.min_chunk_size": 1},
    "memory_planning": {"memory_planning": True},
}
INDUCTOR_OPTIONS = {
    **DYNAMO_OPTIONS,
    # One choice, since each way to build needs a precompiled header of its own.
    "build": (*("stock",) * 6, "scalar", "cpp_wrapper"),
    "freezing": _one_in(5),
    "loops": _one_in(4),
    "threads": _one_in(8),
    "memory_planning": _one_in(12),
}

# The C++ wrapper puts all kernels into one call of g++. With fullgraph, a member that Dynamo cannot trace
# makes the pack split, instead of sending its neighbours to eager.
PACKING = Packing(graphs=8, share=0.75, options={"build": "cpp_wrapper", "fullgraph": True})


@contextlib.contextmanager
def switched_off(names: list[str]) -> Iterator[None]:
    """Without these passes and settings, and with these operators left to their eager kernels."""

    def is_off(backend: str, subsystem: str, describe: Callable[[], str] = str) -> bool:
        op = repr(V.current_node.target) if subsystem == "lowerings" else describe()
        kinds = (f"{subsystem}/", "decomposition/")
        return any(f"'{name.partition('/')[2]}'" in op for name in names if name.startswith(kinds))

    settings: dict[str, Any] = {n.removeprefix("config."): False for n in names if n.startswith("config.")}
    settings |= {"disabled_passes": ",".join(n for n in names if n.isidentifier()), "fx_graph_cache": False}
    bisector = mock.patch.object(CompilerBisector, "disable_subsystem", is_off)
    with torch._inductor.config.patch(settings), bisector:
        yield


# Freezing is decided while Dynamo traces, which is too early for torch.compile's own `options`.
@stage(
    "compile",
    "pytorch",
    refusals=(DATA_DEPENDENT, UNTRACEABLE, r"^FailOnRecompileLimitHit"),
    headlines=HEADLINES,
    only_with="DYNAMIC",
)
def _compiled(
    model: Any,
    arguments: Any,
    feeds: Feeds,
    DYNAMIC: Any,
    *,
    found: bool,
    backend: Any,
    keywords: Mapping[str, bool],
    settings: Mapping[str, Any],
    switches: bool,
    off: list[str],
) -> None:
    compiled = torch.compile(
        model,
        backend=("eager" if "aot_autograd" in off else backend) if switches and backend else backend,
        **keywords,
    )
    results = []
    with (
        torch._inductor.config.patch(settings) if settings else contextlib.nullcontext(),
        torch.no_grad() if "freezing" in settings else contextlib.nullcontext(),
        switched_off(off) if switches else contextlib.nullcontext(),
    ):
        for feed in feeds:
            inputs = arguments(feed)
            if found:
                for tensor, axes in zip(inputs, DYNAMIC):
                    torch._dynamo.maybe_mark_dynamic(tensor, axes)
            results.append([y.detach().clone().numpy() for y in compiled(*inputs)])


def _compile(options: Options, backend: Any = None, settings: Mapping[str, Any] | None = None) -> Stage:
    keywords = {name: True for name in DYNAMO_OPTIONS if options.get(name)}
    return _compiled(
        backend=backend,
        keywords=keywords,
        settings=settings or {},
        switches=OFF in options,
        off=switched(options),
    )


# Dynamo leaves to eager what it cannot trace, without a word. The canary fails if that is everything.
@stage("compile", "pytorch", refusals=(r"Dynamo compiled no graph",), bookkeeping=True)
def _require_compiled(*, off: list[str]) -> None:
    torch_internals.require_compiled(off)


@stage("compile", "pytorch", (warm("load_inductor"),), bookkeeping=True)
def _watch() -> None:
    watch = torch_internals.watch()
    fired = watch.fired()


@stage("compile", "pytorch", bookkeeping=True)
def _names(watch: Any, *, method: str) -> None:
    fired = getattr(watch, method)()


def _aot_eager(options: Options) -> tuple[Stage, ...]:
    compile_ = _compile(options, option(options, AOT_OPTIONS, "backend"))
    return RESET, _watch(), compile_, _require_compiled(off=switched(options))


def _inductor(options: Options) -> tuple[Stage, ...]:
    chosen = [name for name in SETTINGS if options.get(name) or options.get("build") == name]
    settings = {key: value for name in chosen for key, value in SETTINGS[name].items()}
    watch = replace(_watch(), imports=(*_watch().imports, warm("load_cpp_backend")))
    return RESET, watch, _compile(options, settings=settings), _require_compiled(off=switched(options))


def _switches(stages: Stages, method: str) -> Stages:
    """The names are gathered as the compile goes, so one that raises still leaves those it got to."""

    def listing(options: Options) -> tuple[Stage, ...]:
        reset, watch, compile_, _ = stages(options)
        return reset, watch, _names(method=method), compile_

    return listing


def _no_compiler() -> str | None:
    compiler = os.environ.get("CXX", "g++")
    return None if shutil.which(compiler) else f"needs the C++ compiler {compiler}: install g++, or set CXX"


ROUTES = (
    Route(
        "aot-eager",
        "torch",
        "pytorch",
        "Dynamo, AOTAutograd and Inductor's decompositions",
        _aot_eager,
        BASELINE,
        ("torch",),
        extra="torch",
        options=AOT_OPTIONS,
        switches=_switches(_aot_eager, "aot_switches"),
        cost=0.25,
        timeout=60,
    ),
    Route(
        "inductor",
        "torch",
        "pytorch",
        "torch.compile with Inductor's C++ backend",
        _inductor,
        BASELINE,
        ("torch",),
        extra="torch",
        options=INDUCTOR_OPTIONS,
        switches=_switches(_inductor, "inductor_switches"),
        builds_on="aot-eager",
        packing=PACKING,
        cost=2.0,
        timeout=180,
        obstacle=_no_compiler,
    ),
)
