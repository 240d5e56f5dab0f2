"""The special values that each project answers for. `numerics/standard.py` says what the words mean.

A module of `routes` states them in `PROMISES`, by a route's name or else by its system. Those here are of the
projects that several modules share.
"""

from dataclasses import replace

from graphrift.routes.profile import Promise
from graphrift.routes.route import Route

ONE_OPERATOR = "large tiny wrap-unsigned"
IEEE = f"{ONE_OPERATOR} nan times-zero"


def promise(words: str, source: str) -> Promise:
    return Promise(frozenset(words.split()), source)


ONNX = promise(
    f"{ONE_OPERATOR} specified",
    "ONNX's schemas define NaN for Ceil, Floor, Round, Sqrt and Mod, say that narrowing casts wrap, and are "
    "silent on the rest.",
)
OPTIMIZER = promise(
    f"{IEEE} nan-order specified",
    "An optimizer must not change what the same runtime gives unoptimized. ONNX leaves most signs of zero, "
    "and signed overflow, open.",
)
_TVM = promise(
    f"{IEEE} specified",
    "TVM removed its handling of NaN in Relu, Sign, Clip and ReduceMax (apache/tvm#19847).",
)
_TORCH = promise(
    f"{IEEE} nan-order quotient wrap-int32",
    "Inductor builds with -fno-finite-math-only, its config.py says that min and max propagate NaN, and "
    "int32 and int64 wrap (pytorch/pytorch#191132). The sign of zero is the opt-in strict_signed_zero.",
)
XLA = promise(IEEE, "XLA's fast-math is off by default, but xla_cpu_enable_fast_min_max is on.")
_GRAPPLER = promise(
    f"{ONE_OPERATOR} nan nan-order", "Grappler folds x * 0, and a report of it lapsed (tensorflow#119428)."
)
TFLITE = promise(
    ONE_OPERATOR, "XNNPACK promises nothing for NaN and infinities, and the builtin kernels saturate."
)

PROMISES = {
    **dict.fromkeys(("onnxruntime", "onnx", "onnxoptimizer", "onnxscript", "onnxsim", "onnxslim"), OPTIMIZER),
    "fuse-conv": OPTIMIZER,
    "torch-onnx": ONNX,
    "tvm": _TVM,
    "tf-tvm": ONNX,  # TVM cannot answer for a NaN that the converter before it may make.
    "tflite-tvm": TFLITE,
    "pytorch": _TORCH,
    "xla": XLA,
    "tensorflow": _GRAPPLER,
    "tflite": TFLITE,
}


def strictly(route: Route) -> Route:
    return replace(route, profile=replace(route.profile, strict=True))
