"""`jax.jit` with XLA, and JAX without it, which is the baseline of every JAX route."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from graphrift.emit.jax_source import ON_CPU
from graphrift.emit.program import Program
from graphrift.emit.specialize import Variable
from graphrift.routes.promises import IEEE, promise
from graphrift.routes.route import OFF, Baseline, Options, Placement, Route, Stage, option
from graphrift.routes.stages import Feeds, stage
from graphrift.routes.tracker import Tracker
from graphrift.routes.xla import passes_in

if TYPE_CHECKING:
    import jax
    import numpy as np
    from jax.extend.mlir import passmanager
    from jax.extend.mlir.dialects import stablehlo

PACKAGES = ("jax", "jaxlib")

# `level` is LLVM's. `donate` lets XLA write its results over the arguments. With `closure` the function
# captures its inputs, as it often does its weights, so XLA folds constants with an evaluator of its own.
OPTIONS = {
    "level": (*[None] * 7, 0),
    "donate": (False, False, False, True),
    "closure": (*[False] * 7, True),
}

REFUSALS = (
    r"^TypeError: \w+ does not accept dtype",
    r"^NotImplementedError",
    r"^\w*RuntimeError: UNIMPLEMENTED",
    r"RESOURCE_EXHAUSTED: Out of memory[^\n]*(?:GPU|CUDA)|CUDA_ERROR_OUT_OF_MEMORY",
)
HEADLINES = (r"(RET_CHECK failure [^\n]+)",)


@stage("run", "xla", refusals=REFUSALS, headlines=HEADLINES)
def _op_by_op(model: Callable[..., Any], feeds: Feeds, *, minimal: bool) -> None:
    """XLA still compiles each primitive, but alone. `asarray` would be one more."""
    with jax.disable_jit():
        if minimal:
            results = [model(*map(jax.numpy.asarray, feed.values())) for feed in feeds]
        else:
            results = [jax.device_get(model(*map(jax.device_put, feed.values()))) for feed in feeds]


@stage("run", "stablehlo", refusals=REFUSALS)
def _interpret(model: Callable[..., Any], feeds: Feeds) -> None:
    """It shares JAX's lowering with the route, and nothing of XLA."""
    stablehlo.register_stablehlo_passes()
    results = []
    for feed in feeds:
        closed = jax.jit(lambda: model(*map(jax.numpy.asarray, feed.values())))  # noqa: B023
        module = closed.lower().compiler_ir()
        with module.context:
            passes = passmanager.PassManager.parse("builtin.module(func.func(chlo-legalize-to-stablehlo))")
            passes.run(module.operation)
            results.append(list(map(np.array, stablehlo.eval_module(module, []))))


BASELINE = Baseline("JAX without jit", (_op_by_op(),))
INTERPRETER = Baseline("StableHLO's interpreter", (_interpret(),))


@stage("frontend", "jax", refusals=REFUSALS)
def _lower(model: Callable[..., Any], feeds: Feeds, *, minimal: bool) -> None:
    """A failure to trace or to lower is JAX's own."""
    if not minimal:
        jax.jit(model).lower(*feeds[0].values())


@stage("compile", "xla", refusals=REFUSALS, headlines=HEADLINES)
def _run(model: Callable[..., Any], feeds: Feeds, *, options: Any, donate: bool, closure: bool) -> None:
    """The results are fetched here, since a call returns before it has run."""
    if closure:
        results = []
        for feed in feeds:
            closed = partial(model, *map(jax.device_put, feed.values()))
            results.append(jax.device_get(jax.jit(closed, compiler_options=options)()))
    elif donate:
        function = jax.jit(model, donate_argnums=range(len(feeds[0])), compiler_options=options)
        results = [jax.device_get(function(*map(jax.numpy.array, feed.values()))) for feed in feeds]
    else:
        function = jax.jit(model, compiler_options=options)
        results = [jax.device_get(function(*feed.values())) for feed in feeds]


@stage("compile", "xla", bookkeeping=True)
def _dump(model: Callable[..., Any], feeds: Feeds, *, run: str, pattern: str, optional: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        dumping = {"xla_dump_to": folder, "xla_dump_hlo_pass_re": pattern}
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            exec(run, {"jax": jax, "partial": partial, "model": model, "feeds": feeds, "dumping": dumping})
        fired = passes_in(os.listdir(folder), optional)


def _compiled(options: Options, settings: Any) -> Stage:
    flags = {name: option(options, OPTIONS, name) for name in ("donate", "closure")}
    return _run(options=settings, **flags)


def _stages(options: Options) -> tuple[Stage, ...]:
    level = option(options, OPTIONS, "level")
    settings: dict[str, Any] = {} if level is None else {"xla_backend_optimization_level": level}
    if OFF in options:
        settings["xla_disable_hlo_passes"] = Variable("','.join(OFF)")
    return _lower(), _compiled(options, Variable(repr(settings)) if settings else None)


def _dumped(options: Options, pattern: str, optional: bool = False) -> tuple[Stage, ...]:
    return (_dump(run=_compiled(options, Variable("dumping")).code, pattern=pattern, optional=optional),)


def _placed(program: Program, device: str) -> Program:
    settings = {"jax_platforms": device, "jax_default_matmul_precision": "highest"}  # Or products use TF32.
    lines = "\n".join(f'jax.config.update("{name}", "{value}")' for name, value in settings.items())
    return replace(program, source=program.source.replace(ON_CPU, lines, 1))


@stage("run", "jax")
def _probe() -> None:
    jax.config.update("jax_platforms", "cuda")
    try:
        jax.numpy.ones(1).block_until_ready()
    except (RuntimeError, AssertionError) as error:
        raise LookupError(f"JAX cannot use one: {str(error) or 'it finds no GPU'}") from error


PROMISES = {
    "jax": promise(
        f"{IEEE} nan-order",
        "JAX turns XLA's fast-math off, xla_cpu_enable_fast_min_max too, and its docs say that jnp.maximum "
        "returns NaN if either operand is NaN. Its FAQ lets jit rearrange operators.",
    )
}

_TRACKER = Tracker(
    "jax-ml/jax",
    sections=(
        ("Description", "summary repro expected actual log evidence"),
        ("System info (python version, jaxlib version, accelerator, etc.)", "environment"),
    ),
    chores=("Add what `jax.print_environment_info()` prints.",),
    name="JAX",
)
# JAX's tracker takes XLA's bugs too, when the repro is a JAX program.
TRACKERS = {"jax": _TRACKER, "xla on jax": _TRACKER}

ROUTES = (
    Route(
        "jax",
        "jax",
        "xla",
        "jax.jit with XLA",
        _stages,
        BASELINE,
        PACKAGES,
        extra="jax",
        options=OPTIONS,
        passes=lambda options: _dumped(options, ".*"),
        switches=lambda options: _dumped(options, ".*", optional=True),
        catalogue=lambda options: _dumped(options, ".+"),
        second_opinion=INTERPRETER,
        twin="xla",
        backward=True,
        symbolic=False,
        cost=0.3,
        timeout=60,
        worker="jax",
        optional=True,
        placement=Placement(_placed, lambda stages, baseline: stages, _probe(), own_kernels=True),
    ),
)
