"""torch.compile: without Inductor, with its graph passes alone, and with its C++ backend."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from graphrift.emit.rewrites import PYTHON
from graphrift.emit.specialize import Variable
from graphrift.routes import dynamo
from graphrift.routes.dynamo import compile_and_call, one_in, require_compiled, watched
from graphrift.routes.environment import Environment
from graphrift.routes.inductor_passes import NO_EAGER_KERNEL, WITHOUT_ONEDNN, define_backend
from graphrift.routes.pytorch import BASELINE, RESET, warm
from graphrift.routes.route import OFF, Options, Packing, Route, Stage, Stages, option
from graphrift.routes.stages import stage
from graphrift.routes.torch_devices import ON_EAGER_KERNELS, ON_OWN_KERNELS

AOT_OPTIONS = {**dynamo.OPTIONS, "backend": ("aot_eager", *("aot_eager_decomp_partition",) * 2)}
PASS_OPTIONS = {**dynamo.OPTIONS, "freezing": one_in(5)}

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
    **PASS_OPTIONS,
    # One choice, since each way to build needs a precompiled header of its own.
    "build": (*("stock",) * 6, "scalar", "cpp_wrapper"),
    "loops": one_in(4),
    "threads": one_in(8),
    "memory_planning": one_in(12),
}

# `build` and `threads` vary the C++ backend, and cpp_wrapper would need CUDA's headers too.
WITH_TRITON = replace(
    ON_OWN_KERNELS, cpu_options=("build", "threads"), packages=("triton|pytorch-triton|triton-rocm",)
)

# With fullgraph, a member that Dynamo cannot trace makes the pack split, and sends no neighbour to eager.
# Loops fuse into one call of the C++ compiler, and what a graph pass gets wrong shows on a cheaper route.
PACKING = Packing(
    graphs=32,
    nodes=52,
    sizes=(1, 2, 2, 3, 3, 5),
    share=0.75,
    options={"fullgraph": True},
    emphasis={
        **{"kernels": 4, "expressions": 4, "lanes": 2, "strides": 1.5, "op-db": 0.5, "promotions": 0.2},
        **{
            "pattern": 0.2,
            "backward": 0.5,
            "module-db": 0.5,
            "fx-edit": 0.25,
            "rewritten": 0.5,
            "random": 0.5,
            "chain": 0.5,
        },
    },
    sweep="kernels",
)

# Tracing has a fixed cost too, of about one small graph. Whether outputs share memory costs next to nothing.
PASS_PACKING = Packing(
    graphs=12,
    nodes=44,
    sizes=(1, 2, 2, 3, 3, 5),
    share=0.7,
    options={"fullgraph": True, PYTHON: ["aliases"]},
    emphasis={
        **{"kernels": 0.5, "lanes": 0.2, "random": 0.4, "chain": 0.5, "pattern": 0.4, "backward": 0.8},
        "rewritten": 3,
    },
)


def _settings(options: Options) -> dict[str, Any]:
    chosen = [name for name in SETTINGS if options.get(name) or options.get("build") == name]
    return {key: value for name in chosen for key, value in SETTINGS[name].items()}


def _aot_eager(options: Options) -> tuple[Stage, ...]:
    calls = compile_and_call(options, option(options, AOT_OPTIONS, "backend"))
    return RESET, watched(), *calls, require_compiled(through_aot="aot_autograd" not in options.get(OFF, ()))


def _passes(options: Options) -> tuple[Stage, ...]:
    if dynamo.repeats(options):
        # The graph caches hold only Inductor's own output, so it writes a wrapper that calls eager kernels.
        return _inductor(options, {"fallback_by_default": True, **WITHOUT_ONEDNN})
    watch = replace(watched(), imports=(*watched().imports, warm("load_passes")))
    backend, refusals = Variable("inductor_passes"), (NO_EAGER_KERNEL,)
    calls = compile_and_call(options, backend, _settings(options), refusals=refusals)
    return RESET, watch, define_backend(), *calls, require_compiled(through_aot=True)


def _inductor(options: Options, more: Mapping[str, Any] | None = None) -> tuple[Stage, ...]:
    # The graph caches can only go wrong where one task compiles a function more than once.
    watch = watched(caches=dynamo.repeats(options))
    watch = replace(watch, imports=(*watch.imports, warm("load_passes"), warm("load_cpp_backend")))
    calls = compile_and_call(options, None, {**_settings(options), **(more or {})})
    return RESET, watch, *calls, require_compiled(through_aot=True)


@stage("compile", "pytorch", bookkeeping=True)
def _names(watch: Any, *, method: str) -> None:
    fired = getattr(watch, method)()


def _switches(stages: Stages, method: str) -> Stages:
    """The names are gathered as the compile goes, so one that raises still leaves those it got to."""

    def listing(options: Options) -> tuple[Stage, ...]:
        reset, watch, *calls, _ = stages(options)
        return reset, watch, _names(method=method), *calls

    return listing


def _no_compiler(environment: Environment) -> str | None:
    compiler = os.environ.get("CXX", "g++")
    return None if shutil.which(compiler) else f"needs the C++ compiler {compiler}: install g++, or set CXX"


def _route(
    name: str, summary: str, stages: Stages, options: Mapping[str, Sequence[Any]], names: str, **fields: Any
) -> Route:
    return Route(
        name,
        "torch",
        "pytorch",
        summary,
        stages,
        BASELINE,
        ("torch",),
        "torch",
        options,
        switches=_switches(stages, names),
        backward=True,
        **{"placement": ON_EAGER_KERNELS, **fields},
    )


ROUTES = (
    _route(
        "aot-eager",
        "Dynamo, AOTAutograd and Inductor's decompositions",
        _aot_eager,
        AOT_OPTIONS,
        "aot_switches",
        least_share=0.02,
        cost=0.25,
        timeout=60,
    ),
    _route(
        "inductor-passes",
        "Inductor's graph passes, run on eager kernels; confirmed on `inductor`",
        _passes,
        PASS_OPTIONS,
        "pass_switches",
        builds_on="aot-eager",
        stands_for="inductor",
        packing=PASS_PACKING,
        least_share=0.13,
        cost=0.25,
        timeout=60,
        obstacle=_no_compiler,
    ),
    _route(
        "inductor",
        "torch.compile with Inductor's C++ backend",
        _inductor,
        INDUCTOR_OPTIONS,
        "inductor_switches",
        builds_on="inductor-passes",
        packing=PACKING,
        placement=WITH_TRITON,
        least_share=0.15,
        cost=2.0,
        timeout=180,
        obstacle=_no_compiler,
    ),
)
