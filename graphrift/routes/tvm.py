"""Apache TVM's Relax compiler, through its ONNX, PyTorch and TFLite frontends."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from graphrift.emit.specialize import Variable
from graphrift.ir.types import Array
from graphrift.routes import ort, pytorch, tensorflow, tf_onnx
from graphrift.routes.route import OFF, Options, Route, Stage, option
from graphrift.routes.stages import Feeds, named, stage, switched
from graphrift.routes.tflite import conversion as tflite_conversion
from graphrift.routes.tvm_errors import KERNEL_REFUSALS, LOWERING_REFUSALS, ONNX_REFUSALS, REFUSALS, TvmStage
from graphrift.routes.tvm_passes import CATALOGUE, FOR_INFERENCE, FUSING, OPT_IN_LISTS, OPTIMIZING, switch

if TYPE_CHECKING:
    import numpy as np
    import onnx
    import tensorflow as tf
    import tflite
    import torch
    import tvm
    from tvm import relax
    from tvm.ir.transform import PassContext
    from tvm.relax.frontend.onnx import from_onnx
    from tvm.relax.frontend.tflite import from_tflite
    from tvm.relax.frontend.torch import from_exported_program
    from tvm.support.cc import get_cc

    from graphrift.routes import tvm_watch

PACKAGE = "apache-tvm"
OPTIONS = {
    # LLVM takes most of the time at level 3, and few of TVM's bugs are LLVM's.
    "llvm": (0, 0, 0, 0, 0, 0, 0, 3),
    "pipeline": ("fused", "fused", "fused", "unfused"),
    "exec_mode": ("bytecode",) * 7 + ("compiled",),
    "passes": ([], [], [], *OPT_IN_LISTS),
}
TORCH_OPTIONS = {**OPTIONS, "decompose": (True, True, False)}

_CHANNELS_LAST, _CHANNELS_FIRST = ["NHWC", "OHWI"], ["NCHW", "OIHW"]

# A limit that TVM has by design but does not check.
_limit = stage("frontend", "tvm", refusals=(r"^NotImplementedError",), bookkeeping=True)


@_limit
def _no_training(mod: tvm.IRModule) -> None:
    if "training=True" in mod.script():
        raise NotImplementedError("a pass for inference cannot keep batch normalization in training mode")


@_limit
def _loadable(executable: tvm.runtime.Executable) -> None:
    if get_cc() is None and any(module.kind == "c" for module in executable.mod.imports):
        raise NotImplementedError(
            "TVM loads a model without kernels through a C++ compiler: install g++, or set CXX"
        )


@_limit
def _no_fed_weights(model: onnx.ModelProto, feeds: Feeds) -> None:
    if any(weight.name in feeds[0] for weight in model.graph.initializer):
        raise NotImplementedError("TVM's ONNX frontend takes an input that has an initializer for a constant")


@_limit
def _no_writes(exported: torch.export.ExportedProgram) -> None:
    if any(spec.kind.name.endswith("MUTATION") for spec in exported.graph_signature.output_specs):
        raise NotImplementedError("a Relax function cannot write to its inputs or buffers")


@_limit
def _one_set_of_shapes(feeds: Feeds) -> None:
    if len({tuple(x.shape for x in feed.values()) for feed in feeds}) > 1:
        raise NotImplementedError("TVM's TFLite frontend compiles for one set of input shapes")


@stage("frontend", "tvm", bookkeeping=True)
def _watch(*, frontend: Callable[..., Any]) -> None:
    fired: list[str] = []
    frontend = tvm_watch.watched_frontend(frontend)
    PassContext = functools.partial(tvm_watch.watched_context, fired)


@stage("frontend", "tvm", kind=TvmStage, refusals=ONNX_REFUSALS)
def _from_onnx(model: onnx.ModelProto, feeds: Feeds, *, minimal: bool) -> None:
    """The frontend renames inputs but keeps their order."""
    mod = from_onnx(model)
    names = list(feeds[0]) if minimal else [x.name for x in model.graph.input if x.name in feeds[0]]


@stage("optimize", "pytorch", refusals=pytorch.NOT_CAPTURED, headlines=pytorch.HEADLINES)
def _decompose(exported: torch.export.ExportedProgram, *, fully: bool) -> None:
    """The frontend would decompose by itself. In a stage of its own, PyTorch answers for a failure.

    An empty table only removes in-place writes, and keeps the operators that have their own converters.
    """
    exported = exported.run_decompositions() if fully else exported.run_decompositions({})


@stage("frontend", "tvm", kind=TvmStage, refusals=REFUSALS)
def _from_torch(exported: torch.export.ExportedProgram) -> None:
    mod = from_exported_program(exported, run_ep_decomposition=False)


@stage("frontend", "tensorflow")
def _fix_sizes(feeds: Feeds) -> None:
    """The frontend reads an unknown size in a flatbuffer as 1, so the converter is given the real ones."""
    SIGNATURE = [tf.TensorSpec(x.shape, x.dtype) for x in feeds[0].values()]


@stage("frontend", "tvm", kind=TvmStage, refusals=REFUSALS)
def _from_tflite(blob: bytes) -> None:
    mod = from_tflite(tflite.Model.GetRootAsModel(blob, 0))


# As `optimize`, it would rename the stage of any wrong result, and the reducer could not drop it.
@stage("compile", "tvm", kind=TvmStage, refusals=LOWERING_REFUSALS)
def _transform(mod: tvm.IRModule, *, passes: list[Any], off: list[str], minimal: bool) -> None:
    """Only a Sequential heeds `disabled_pass`."""
    with contextlib.nullcontext() if minimal else PassContext(disabled_pass=off):
        mod = tvm.transform.Sequential(passes)(mod)


@stage("compile", "tvm", bookkeeping=True)
def _printed(mod: tvm.IRModule) -> None:
    fired = [line for line in mod.script().splitlines() if line and not line.startswith("#")]


# Either of two code generators trips over what LegalizeOps left.
@stage(
    "compile",
    "tvm",
    kind=TvmStage,
    refusals=LOWERING_REFUSALS,
    cause=r"LegalizeOps left [^]]*",
    shows=_printed(),
)
def _build(
    mod: tvm.IRModule, *, llvm: int, pipeline: str, exec_mode: str, off: list[str], minimal: bool
) -> None:
    target = tvm.target.Target("llvm" if minimal and llvm == 3 else {"kind": "llvm", "opt-level": llvm})
    with contextlib.nullcontext() if minimal else PassContext(disabled_pass=off):
        executable = relax.build(
            mod,
            target,
            relax_pipeline=relax.get_default_pipeline(target) if pipeline == "fused" else None,
            exec_mode=None if exec_mode == "bytecode" else exec_mode,
        )


def arrays(result: Any, ty: relax.Type) -> list[Array]:
    if isinstance(ty, relax.TupleType):
        return [array for field in zip(result, ty.fields) for array in arrays(*field)]
    if isinstance(result, tvm.runtime.Tensor):
        return [result.numpy()]
    return [np.array(result, str(getattr(ty, "dtype", "int64")))]  # A scalar or a shape.


@stage("run", "tvm", bookkeeping=True)
def _empty_pool() -> None:
    """The pool would hand out what earlier cases left, in place of fresh memory."""
    tvm.get_global_func("vm.builtin.memory_manager.clear")()


@stage("run", "tvm", kind=TvmStage, refusals=KERNEL_REFUSALS)
def _run(
    mod: tvm.IRModule,
    executable: tvm.runtime.Executable,
    feeds: Feeds,
    *,
    inputs: list[Array],
    tupled: bool,
    minimal: bool,
) -> None:
    vm = relax.VirtualMachine(executable, tvm.cpu())
    outputs = [vm["main"](*map(tvm.runtime.tensor, inputs)) for feed in feeds]
    if minimal:
        results = [[y.numpy() for y in (output if tupled else [output])] for output in outputs]
    else:
        results = [arrays(output, mod["main"].ret_ty) for output in outputs]


def _backend(
    options: Options, inputs: str, layout: Sequence[str] = _CHANNELS_LAST, tupled: bool = False
) -> tuple[Stage, ...]:
    """From `mod` to `results`. `inputs` is an expression in `feed` for the arguments of `main`, and `layout`
    is the one that ConvertLayout turns convolutions into. With `tupled`, one result is a tuple too."""
    chosen = {name: option(options, OPTIONS, name) for name in OPTIONS}
    names, layouts, off = chosen.pop("passes"), {"relax.nn.conv2d": list(layout)}, switched(options)
    passes = [
        Variable(f"relax.transform.{name}({layouts if name == 'ConvertLayout' else ''})") for name in names
    ]
    return (
        *([_no_training()] if any(name in FOR_INFERENCE for name in names) else []),
        *([_transform(passes=passes, off=off)] if names else []),
        _build(**chosen, off=off),
        _loadable(),
        _empty_pool(),
        _run(inputs=Variable(inputs), tupled=tupled),
    )


def _onnx_tvm(options: Options) -> tuple[Stage, ...]:
    frontend = _no_fed_weights(), _watch(frontend=Variable("from_onnx")), _from_onnx()
    return *frontend, *_backend(options, "map(feed.get, names)")


def _tf_tvm(options: Options) -> tuple[Stage, ...]:
    conversion = tf_onnx.conversion({name: value for name, value in options.items() if name != OFF})
    return *conversion, *_onnx_tvm(options)


def _torch_tvm(options: Options) -> tuple[Stage, ...]:
    decompose = _decompose(fully=option(options, TORCH_OPTIONS, "decompose"))
    exported = pytorch.RESET, pytorch.numpy_dtypes(), pytorch.EXPORT, pytorch.ADMITTED, decompose
    frontend = _no_writes(), _watch(frontend=Variable("from_exported_program")), _from_torch()
    return (
        *exported,
        *frontend,
        *_backend(options, "[x.numpy(force=True) for x in arguments(feed)]", tupled=True),
    )


def _tflite_tvm(options: Options) -> tuple[Stage, ...]:
    converted = _one_set_of_shapes(), _fix_sizes(), *tflite_conversion()
    frontend = _watch(frontend=Variable("from_tflite")), _from_tflite()
    return *converted, *frontend, *_backend(options, "feed.values()", _CHANNELS_FIRST)


def _switches(options: Options) -> tuple[Stage, ...]:
    fusing = FUSING if option(options, OPTIONS, "pipeline") == "fused" else ()
    return named([*map(switch, option(options, OPTIONS, "passes")), *fusing, *OPTIMIZING])


ROUTES = (
    Route(
        "onnx-tvm",
        "onnx",
        "tvm",
        "TVM's ONNX frontend, Relax and LLVM",
        _onnx_tvm,
        ort.BASELINE,
        (PACKAGE, *ort.PACKAGES),
        extra="tvm",
        options=OPTIONS,
        switches=_switches,
        catalogue=lambda options: named(CATALOGUE),
        second_opinion=ort.REFERENCE,
        opsets=ort.OPSETS,
        cost=0.2,
        timeout=60,
    ),
    Route(
        "torch-tvm",
        "torch",
        "tvm",
        "torch.export, then TVM's PyTorch frontend",
        _torch_tvm,
        pytorch.BASELINE,
        (PACKAGE, "torch"),
        extra="tvm,torch",
        options=TORCH_OPTIONS,
        switches=_switches,
        catalogue=lambda options: named(CATALOGUE),
        builds_on="export",
        cost=0.6,
        timeout=90,
    ),
    Route(
        "tf-tvm",
        "tf",
        "tvm",
        "tf2onnx, then TVM's ONNX frontend",
        _tf_tvm,
        tensorflow.BASELINE,
        (PACKAGE, *tf_onnx.PACKAGES, "onnxruntime"),
        extra="tvm,tensorflow",
        options={**tf_onnx.OPTIONS, **OPTIONS},
        switches=_switches,
        catalogue=lambda options: named(CATALOGUE),
        builds_on="tf-onnx",
        cost=0.3,
        timeout=60,
    ),
    Route(
        "tflite-tvm",
        "tf",
        "tvm",
        "the TensorFlow Lite converter, then TVM's TFLite frontend",
        _tflite_tvm,
        tensorflow.BASELINE,
        (PACKAGE, *tensorflow.PACKAGES, "tflite"),
        extra="tvm,tensorflow",
        options=OPTIONS,
        switches=_switches,
        catalogue=lambda options: named(CATALOGUE),
        builds_on="tflite",
        symbolic=False,
        cost=0.3,
        timeout=60,
    ),
)
