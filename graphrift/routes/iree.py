"""IREE's compiler for the CPU and its runtime, from ONNX and from JAX."""

from __future__ import annotations

import subprocess
from typing import TYPE_CHECKING, Any

from graphrift.emit.specialize import Variable
from graphrift.ir.types import ALL, Array
from graphrift.routes import jax_jit, ort
from graphrift.routes.profile import Profile
from graphrift.routes.promises import promise
from graphrift.routes.route import LAST_WORDS, Options, Route, Stage, option
from graphrift.routes.stages import Feeds, named, stage, switched
from graphrift.routes.tracker import Tracker

if TYPE_CHECKING:
    import iree.compiler
    import iree.runtime
    import jax
    import numpy as np
    import onnx
    from iree.compiler import ir
    from iree.compiler.extras import onnx_importer
    from iree.compiler.tools.binaries import find_tool

PACKAGES = ("iree-base-compiler", "iree-base-runtime")
OPTIONS = {
    "opt_level": ("O0", "O0", "O2", "O3"),
    "cpu": ("host", "host", "host", "generic"),
    "data_tiling": (False,) * 5 + (True,),
}

# No single pass can be switched off, but these flags leave out a step each. The first takes the reference
# backend in place of LLVM, so what it cures went wrong in code generation.
SWITCHES = {
    "llvm-cpu": "--iree-hal-local-target-device-backends=vmvx",
    "const-expr-hoisting": "--iree-opt-const-expr-hoisting=false",
    "const-eval": "--iree-opt-const-eval=false",
    "fuse-multi-use": "--iree-dispatch-creation-fuse-multi-use=false",
    "distribution": "--iree-llvmcpu-disable-distribution",
}

# A frontend's pattern declines what it does not cover, and the source's own operator is then left over. One
# of a later dialect is left over only if IREE cannot lower what it made itself.
REFUSALS = (r"^[^\n]*error: failed to legalize operation '(?:torch|stablehlo|chlo)\.",)
NO_LIBM = "undefined symbol"
"""Its linker has few of the C library's functions for float64."""
HEADLINES = (
    r"^[^\n]*?error: (failed to legalize operation '[\w.]+')",
    r"^[^\n]*?error: ([^\n]+)",
    r"^\w+: (?:Error invoking function: )?[^\s:]+:\d+: ([^\n]+?)(?:; while |\n|$)",
)

_limit = stage("frontend", "iree", refusals=(r"^NotImplementedError: IREE",), bookkeeping=True)


@stage("frontend", "onnx")
def _infer(model: onnx.ModelProto) -> None:
    typed = onnx.shape_inference.infer_shapes(model, data_prop=True)


def untyped(graph: onnx.GraphProto) -> list[str]:
    declared = [*graph.value_info, *graph.output]
    ranked = {
        x.name for x in declared if x.type.tensor_type.HasField("shape") or x.type.sequence_type.ByteSize()
    }
    bodies = [each.g for node in graph.node for each in node.attribute if each.HasField("g")]
    own = [name for node in graph.node for name in node.output if name and name not in ranked]
    return [*own, *(name for body in bodies for name in untyped(body))]


@_limit
def _importable(typed: onnx.ModelProto, feeds: Feeds) -> None:
    if any(weight.name in feeds[0] for weight in typed.graph.initializer):
        raise NotImplementedError("IREE takes an input that has an initializer for a constant")
    if untyped(typed.graph):
        raise NotImplementedError(
            "IREE needs every tensor's rank, and ONNX's shape inference leaves one open"
        )


# The importer's errors go on with the tensor or the node that they are about.
@stage(
    "frontend",
    "iree",
    refusals=(r"^OnnxImportError: Unhandled ONNX TensorProto data",),
    headlines=(r"^(OnnxImportError: [^\n:]+)",),
)
def _from_onnx(typed: onnx.ModelProto, feeds: Feeds, *, minimal: bool) -> None:
    "As iree-import-onnx does."
    info = onnx_importer.ModelInfo(typed)
    module = info.create_module(context=ir.Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    text = module.get_asm()
    names = list(feeds[0]) if minimal else [x.name for x in typed.graph.input if x.name in feeds[0]]
    dtypes = [onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type) for x in typed.graph.output]


@_limit
def _one_set_of_shapes(feeds: Feeds) -> None:
    if len({tuple(x.shape for x in feed.values()) for feed in feeds}) > 1:
        raise NotImplementedError("IREE compiles an exported function for one set of input shapes")


@stage("frontend", "jax", refusals=jax_jit.REFUSALS)
def _from_jax(model: Any, feeds: Feeds) -> None:
    exported = jax.export.export(jax.jit(model, keep_unused=True))(*feeds[0].values())
    text = exported.mlir_module()
    dtypes = [y.dtype for y in exported.out_avals]


# In a process of its own the compiler is no slower, and its crash is told from an error.
@stage("compile", "iree", refusals=REFUSALS, headlines=HEADLINES, cause=f"{LAST_WORDS}|{NO_LIBM}")
def _compile(text: str, *, flags: list[str], off: list[str], minimal: bool) -> None:
    if minimal:
        blob = iree.compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=flags)
    else:
        command = [find_tool("iree-compile"), "-", *flags, "--iree-hal-target-device=local"]
        command += ["--mlir-disable-threading", "--mlir-print-op-on-diagnostic=false"]
        if "llvm-cpu" not in off:
            command.append("--iree-hal-local-target-device-backends=llvm-cpu")
        for name in off:
            command.append(SWITCHES[name])
        blob = subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=True).stdout


def to_host(outputs: Any, dtypes: list[Any]) -> list[Array]:
    """IREE's integers have no sign."""
    arrays = [np.array(y.to_host()) for y in (outputs if isinstance(outputs, tuple | list) else [outputs])]
    return [
        y.view(f"{d.kind}{y.itemsize}") if {y.dtype.kind, d.kind} == {"i", "u"} else y
        for y, d in zip(arrays, dtypes, strict=True)
    ]


# A lowering that covers only some values asserts at run time that it has those.
@stage("run", "iree", refusals=(r"FAILED_PRECONDITION; unimplemented: ",), headlines=HEADLINES)
def _run(
    blob: bytes, feeds: Feeds, dtypes: list[Any], *, entry: str, inputs: list[Array], minimal: bool
) -> None:
    function = iree.runtime.load_vm_flatbuffer(blob, driver="local-sync")[entry]
    results = [
        [function(*inputs).to_host()] if minimal else to_host(function(*inputs), dtypes) for feed in feeds
    ]


def _backend(options: Options, source: str, entry: str, inputs: str) -> tuple[Stage, ...]:
    """From `text` and `dtypes` to `results`. `entry` and `inputs` are expressions, the latter in `feed`."""
    level, cpu, data_tiling = (option(options, OPTIONS, name) for name in OPTIONS)
    flags = [
        f"--iree-input-type={source}",
        "--iree-input-demote-f64-to-f32=false",
        f"--iree-llvmcpu-target-cpu={cpu}",
        *[f"--iree-opt-level={level}"] * (level != "O0"),
        *["--iree-opt-data-tiling"] * data_tiling,
    ]
    return _compile(flags=flags, off=switched(options)), _run(entry=Variable(entry), inputs=Variable(inputs))


def _onnx_iree(options: Options) -> tuple[Stage, ...]:
    backend = _backend(options, "onnx", "typed.graph.name", "map(feed.get, names)")
    return _infer(), _importable(), _from_onnx(), *backend


def _jax_iree(options: Options) -> tuple[Stage, ...]:
    return _one_set_of_shapes(), _from_jax(), *_backend(options, "stablehlo", "'main'", "feed.values()")


_SHARED: dict[str, Any] = {
    "options": OPTIONS,
    "switches": lambda options: named(list(SWITCHES)),
    "profile": Profile(dtypes=frozenset(ALL) - {"bfloat16"}),
    "spared": [("", "the narrowing of float64 to float32")],
    "optional": True,
    "cost": 1.5,
    "timeout": 60,
}

ROUTES = (
    ort.onnx_route(
        "onnx-iree",
        "iree",
        "IREE's ONNX importer, compiler and runtime",
        _onnx_iree,
        PACKAGES,
        extra="onnx-iree",
        opsets=ort.OPSETS,
        **_SHARED,
    ),
    Route(
        "jax-iree",
        "jax",
        "iree",
        "jax.export, then IREE's compiler and runtime",
        _jax_iree,
        jax_jit.BASELINE,
        (*PACKAGES, *jax_jit.PACKAGES),
        extra="jax-iree",
        second_opinion=jax_jit.INTERPRETER,
        backward=True,
        symbolic=False,
        worker="jax",
        **_SHARED,
    ),
)

_APPROXIMATES = "IREE writes functions as polynomials, which hold for ordinary values."
PROMISES = {
    "onnx-iree": promise(
        "specified wrap-unsigned",
        f"{_APPROXIMATES} ONNX defines NaN for a few operators, and says that narrowing casts wrap.",
    ),
    "jax-iree": promise(
        "nan wrap-unsigned",
        f"{_APPROXIMATES} StableHLO asks for IEEE 754, and IREE sets no fast-math flags (iree#19743).",
    ),
}

TRACKERS = {
    "iree": Tracker(
        "iree-org/iree",
        sections=(
            ("What happened?", "summary expected actual log"),
            ("Steps to reproduce your issue", "repro"),
            ("What component(s) does this issue relate to?", "=Compiler"),
            ("Version information", "environment"),
            ("Additional context", "evidence"),
        ),
        chores=("Attach the input IR, which is the script's `text`.",),
        name="IREE",
        wording={
            "llvm-cpu": "on llvm-cpu but not vmvx",
            r"opt_level=(\w+)": r"with --iree-opt-level=\1",
            "cpu=generic": "for a generic CPU",
            "data_tiling=True": "with data tiling",
        },
        opt_in=("data_tiling",),
        lacking=NO_LIBM,
    )
}
