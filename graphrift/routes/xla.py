"""XLA's CPU compiler, through `tf.function(jit_compile=True)`."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from graphrift.routes import tensorflow
from graphrift.routes.route import Options, Route, Stage, option
from graphrift.routes.stages import Feeds, stage, switched

if TYPE_CHECKING:
    import tensorflow as tf

# LLVM's optimization level. The HLO passes are the same at each, and the low ones compile faster.
OPTIONS = {"level": (3, 0, 0, 1)}

REFUSALS = (
    r"Detected unsupported operations when trying to compile graph",
    r"must be a compile-time constant",
    r"^UnimplementedError",
    r"^InvalidArgumentError: (?![^\n]*RET_CHECK)[^\n]*not (?:yet )?(?:supported|implemented)",
)
HEADLINES = (
    r"(RET_CHECK failure [^\n]+)",
    r"Detected unsupported operations [^\n]*? on XLA_CPU_JIT: ([^\n]+)",
    r"^(InvalidArgumentError: [^\n;]+); argument shape",
    *tensorflow.HEADLINES,
)

# Without one of these there is no valid program, so switching it off proves nothing.
_REQUIRED = r"layout-assignment|copy-insertion|fusion-wrapper|dynamic_padder|.*[-_](?:expander|decomposer)"

# XLA reads its flags once in a process, unless they say otherwise that first time.
_LEVEL = "--xla_flags_reset --xla_backend_optimization_level="


@stage("compile", "xla", bookkeeping=True)
def _optimized(model: Callable[..., Any], feeds: Feeds) -> None:
    jitted = tf.function(model, autograph=False, jit_compile=True)
    hlo = jitted.experimental_get_compiler_ir(*map(tf.constant, feeds[0].values()))("optimized_hlo")
    fired = [
        re.sub(r", (?:metadata|backend_config)=.*", "", line)
        for line in hlo.splitlines()
        if re.match(r"[ %E}]", line)
    ]


@stage("compile", "xla", refusals=REFUSALS, headlines=HEADLINES, shows=_optimized())
def _run(function: Callable[..., Any], feeds: Feeds, *, flags: str, off: list[str], minimal: bool) -> None:
    if not minimal or flags[-1] != "3":
        os.environ["XLA_FLAGS"] = flags
    if off:
        os.environ["XLA_FLAGS"] += " --xla_disable_hlo_passes=" + ",".join(off)
    results = [[y.numpy() for y in function(*map(tf.constant, feed.values()))] for feed in feeds]


def passes_in(files: list[str], optional: bool) -> list[str]:
    """With `.*` XLA dumps the module after each pass that changed it, and with any other pattern after all.

    A file is named NUMBER.PIPELINE.after_PASS.before_NEXT.txt, and a pipeline counts as a pass of its parent.
    """
    steps = re.findall(r"\.\d+\.([^.]+)\.after_([^.]+)\.before_", " ".join(sorted(files)))
    assert steps, "XLA dumped no passes: it has not compiled the function, or has not read its flags again"
    pipelines = {"pipeline-start", *(pipeline for pipeline, _ in steps)}
    names = dict.fromkeys(name for _, name in steps if name not in pipelines)
    return [name for name in names if not (optional and re.fullmatch(_REQUIRED, name))]


@stage("compile", "xla", bookkeeping=True)
def _dump(function: Callable[..., Any], feeds: Feeds, *, pattern: str, optional: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XLA_FLAGS"] = f"{_LEVEL}0 --xla_dump_to={folder} --xla_dump_hlo_pass_re=" + pattern
        with contextlib.suppress(tf.errors.OpError):
            [function(*map(tf.constant, feed.values())) for feed in feeds]
        files = os.listdir(folder)
    os.environ["XLA_FLAGS"] = f"{_LEVEL}0 --xla_dump_to= --xla_dump_hlo_pass_re="
    tf.function(tf.negative, autograph=False, jit_compile=True)(tf.constant(0))  # It makes XLA read them.
    fired = passes_in(files, optional)


def _stages(options: Options) -> tuple[Stage, ...]:
    flags = f"{_LEVEL}{option(options, OPTIONS, 'level')}"
    return tensorflow.traced(jit=True), _run(flags=flags, off=switched(options))


def _dumped(pattern: str, optional: bool = False) -> tuple[Stage, ...]:
    return tensorflow.traced(jit=True), _dump(pattern=pattern, optional=optional)


ROUTES = (
    Route(
        "xla",
        "tf",
        "xla",
        "XLA's CPU compiler",
        _stages,
        tensorflow.BASELINE,
        tensorflow.PACKAGES,
        extra="tensorflow",
        options=OPTIONS,
        passes=lambda options: _dumped(".*"),
        switches=lambda options: _dumped(".*", optional=True),
        catalogue=lambda options: _dumped(".+"),
        # Each reading of the flags adds to the list of disabled passes, and nothing empties it.
        switches_need_restart=True,
        backward=True,
        cost=0.3,
        timeout=60,
    ),
)
