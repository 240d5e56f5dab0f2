"""The special values that each project answers for. `numerics/standard.py` says what the words mean."""

from dataclasses import replace

from graphrift.routes.profile import Promise
from graphrift.routes.route import Route

_ONE_OPERATOR = "large tiny wrap-unsigned"
_IEEE = f"{_ONE_OPERATOR} nan times-zero"


def _promise(words: str, source: str) -> Promise:
    return Promise(frozenset(words.split()), source)


_ONNX = _promise(
    f"{_ONE_OPERATOR} specified",
    "ONNX's schemas define NaN for Ceil, Floor, Round, Sqrt and Mod, say that narrowing casts wrap, and are "
    "silent on the rest.",
)
_OPTIMIZER = _promise(
    f"{_IEEE} nan-order specified",
    "An optimizer must not change what the same runtime gives unoptimized. ONNX leaves most signs of zero, "
    "and signed overflow, open.",
)
_TVM = _promise(
    f"{_IEEE} specified",
    "TVM removed its handling of NaN in Relu, Sign, Clip and ReduceMax (apache/tvm#19847).",
)
_TORCH = _promise(
    f"{_IEEE} nan-order quotient wrap-int32",
    "Inductor builds with -fno-finite-math-only, its config.py says that min and max propagate NaN, and "
    "int32 and int64 wrap (pytorch/pytorch#191132). The sign of zero is the opt-in strict_signed_zero.",
)
_XLA = _promise(_IEEE, "XLA's fast-math is off by default, but xla_cpu_enable_fast_min_max is on.")
_GRAPPLER = _promise(
    f"{_ONE_OPERATOR} nan nan-order", "Grappler folds x * 0, and a report of it lapsed (tensorflow#119428)."
)
_TFLITE = _promise(
    _ONE_OPERATOR, "XNNPACK promises nothing for NaN and infinities, and the builtin kernels saturate."
)

# By the route's name, or else by its system.
_PROMISES = {
    **dict.fromkeys(
        ("onnxruntime", "onnx", "onnxoptimizer", "onnxscript", "onnxsim", "onnxslim"), _OPTIMIZER
    ),
    "fuse-conv": _OPTIMIZER,
    "torch-onnx": _ONNX,
    "tvm": _TVM,
    "tflite-tvm": _TFLITE,
    "pytorch": _TORCH,
    "xla": _XLA,
    "jax": _XLA,
    "tensorflow": _GRAPPLER,
    "tflite": _TFLITE,
}


def promise_of(route: str, system: str) -> Promise:
    """A project that says nothing of its own is held to what ONNX specifies."""
    return _PROMISES.get(route) or _PROMISES.get(system, _ONNX)


def strictly(route: Route) -> Route:
    return replace(route, profile=replace(route.profile, strict=True))
