"""The TensorFlow Lite converter, and LiteRT's interpreter."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from graphrift.ir.types import Array
from graphrift.ops import REGISTRY
from graphrift.routes import tensorflow
from graphrift.routes.profile import Profile
from graphrift.routes.route import OFF, Options, Route, Stage, option
from graphrift.routes.stages import Feeds, named, stage, switched

if TYPE_CHECKING:
    import numpy as np
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter, OpResolverType
    from tensorflow.lite.python import schema_py_generated as schema
    from tensorflow.python.framework import op_callbacks

OPTIONS = {"xnnpack": (True, False)}

LACKS = frozenset({
    "acos", "acosh", "asin", "asinh", "atan", "atanh", "bitwise_and", "bitwise_not", "bitwise_or", "cosh",
    "cumprod", "diagonal", "erf", "fmod", "matmul_integer", "reduce_l2", "shift_left", "sinh", "tan",
})  # fmt: skip

# It refuses the rest more often than not.
PROFILE = Profile(frozenset(REGISTRY) - LACKS, frozenset({"float32", "int64", "int32", "bool"}), beyond=0.15)

NO_BUILTIN = (r"op is neither a custom op nor a flex op", r"ERROR_NEEDS_(?:FLEX|CUSTOM)_OPS")

# A kernel that says which dtypes or ranks it takes. A bare `a != b` from one is a broken invariant instead.
KERNEL_LIMITS = (
    r"^\w+: [^\n]*(?i:not (?:yet |currently )?(?:support|implement)|unsupported|doesn't support"
    r"|only supports?|\bonly [^\n]* supported)",
)
# FLOOR_DIV and FLOOR_MOD check their divisors. The infinity or NaN that TensorFlow gives is not promised.
CHECKED_DIVISOR = r"Division by 0"

HEADLINES = (
    r"error: (?:loc\([^\n]*?\): )?+([^\n]+?) on (?:row|col), expected",
    r"error: (?:loc\([^\n]*?\): )?([^\n]+)",
    r"^RuntimeError: ([^\n]+?) ?Node number \d+ \(",
)

# The converter cannot say which of its patterns matched, but these operators are what they leave.
FUSED = (
    "L2_NORMALIZATION", "GELU", "HARD_SWISH", "LEAKY_RELU", "PRELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1",
    "SOFTMAX", "LOG_SOFTMAX", "SQUARED_DIFFERENCE", "RSQRT", "FULLY_CONNECTED", "BATCH_MATMUL", "CONV_2D",
    "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "DYNAMIC_UPDATE_SLICE", "SELECT", "MEAN", "GATHER",
)  # fmt: skip

# Behind a tensor of unknown size, a kernel is prepared in `invoke` and not in `allocate_tensors`.
_KERNEL_ERROR = r"(?:tensorflow/|tf)lite/[^\n]+?(?= ?Node number)"


@stage(
    "compile",
    "tflite",
    refusals=(r"^NotImplementedError: TFLite pads", *tensorflow.REFUSALS),
    bookkeeping=True,
)
def _nothing_padded(model: Callable[..., Any], function: Any, feeds: Feeds) -> None:
    """TFLite's kernel always returns `max_output_size` indices, filled up with zeros, and is meant to. Eager
    TensorFlow tells whether there is anything to fill."""
    short = []

    def watch(
        op_type: str, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None
    ) -> None:
        if tf.compat.as_str(op_type).startswith("NonMaxSuppression"):
            short.append(len(outputs[0]) < int(inputs[2]))

    if b"NonMaxSuppression" in function.graph.as_graph_def().SerializeToString():
        op_callbacks.add_op_callback(watch)
        try:
            for feed in feeds:
                model(*map(tf.constant, feed.values()))
        finally:
            op_callbacks.remove_op_callback(watch)
    if any(short):
        raise NotImplementedError("TFLite pads the result of non_max_suppression to max_output_size")


@stage("compile", "tflite", refusals=NO_BUILTIN, headlines=HEADLINES)
def _convert(function: Any, *, minimal: bool) -> None:
    """Without a trackable object the converter freezes the function, which keeps the order of its inputs and
    outputs. Through a SavedModel they come out in any order, and it takes twice as long."""
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    if not minimal:  # By default it makes infinite constants finite, as documented.
        converter.canonicalizing_inf_as_min_max_float = False
    blob = converter.convert()


@stage("compile", "tflite", bookkeeping=True)
def _fusions(blob: bytes) -> None:
    flat = schema.Model.GetRootAs(blob)
    codes = {flat.OperatorCodes(index).BuiltinCode() for index in range(flat.OperatorCodesLength())}
    fired = [name for name in FUSED if getattr(schema.BuiltinOperator, name) in codes]


@stage("run", "tflite", refusals=(r"^NotImplementedError: TFLite needs",), bookkeeping=True)
def _no_float16(flat: schema.Model) -> None:
    """The converter writes float16 operators for XNNPACK. Most of TFLite's own kernels fail to prepare on
    one, and do not say why."""
    graphs = map(flat.Subgraphs, range(flat.SubgraphsLength()))
    dtypes = {graph.Tensors(index).Type() for graph in graphs for index in range(graph.TensorsLength())}
    if schema.TensorType.FLOAT16 in dtypes:
        raise NotImplementedError("TFLite needs XNNPACK for float16")


def output(lite: Any, spec: dict[str, Any]) -> Array:
    """get_tensor declines to copy a tensor that has no elements."""
    return lite.get_tensor(spec["index"]) if spec["shape"].all() else np.empty(spec["shape"], spec["dtype"])


@stage("run", "tflite", bookkeeping=True)
def _analyzed(blob: bytes) -> None:
    with contextlib.redirect_stdout(io.StringIO()) as text:
        tf.lite.experimental.Analyzer.analyze(model_content=blob)
    fired = [line for line in text.getvalue().splitlines() if line.startswith(("Subgraph#", "  Op#", "  T#"))]


@stage(
    "run",
    "tflite",
    refusals=(*KERNEL_LIMITS, CHECKED_DIVISOR),
    headlines=HEADLINES,
    cause=_KERNEL_ERROR,
    shows=_analyzed(),
    only_with="None",
)
def _run(
    blob: bytes, feeds: Feeds, *, delegated: bool, off: list[str], plain: bool, found: bool, minimal: bool
) -> None:
    if plain:
        lite = Interpreter(model_content=blob)
    else:
        kernels = OpResolverType["BUILTIN_WITHOUT_DEFAULT_DELEGATES" if not delegated or off else "AUTO"]
        lite = Interpreter(model_content=blob, experimental_op_resolver_type=kernels)
    results = []
    for feed in feeds:
        if found or not minimal:
            for spec, array in zip(lite.get_input_details(), feed.values(), strict=True):
                lite.resize_tensor_input(spec["index"], array.shape, strict=True)
        lite.allocate_tensors()
        for spec, array in zip(lite.get_input_details(), feed.values()):
            lite.set_tensor(spec["index"], array)
        lite.invoke()
        if minimal:
            results.append([lite.get_tensor(spec["index"]) for spec in lite.get_output_details()])
        else:
            results.append([output(lite, spec) for spec in lite.get_output_details()])


def conversion() -> tuple[Stage, ...]:
    """Leaves the flatbuffer in `blob`. Its main subgraph has the inputs in the order of a feed's entries, and
    the outputs in the order in which the function returns them."""
    return tensorflow.traced(), _nothing_padded(), _convert()


def _stages(options: Options) -> tuple[Stage, ...]:
    delegated = option(options, OPTIONS, "xnnpack")
    run = _run(delegated=delegated, off=switched(options), plain=delegated and OFF not in options)
    return *conversion(), _fusions(), *(() if delegated else (_no_float16(),)), run


ROUTES = (
    Route(
        "tflite",
        "tf",
        "tflite",
        "the TensorFlow Lite converter and LiteRT's interpreter",
        _stages,
        tensorflow.BASELINE,
        (*tensorflow.PACKAGES, "ai-edge-litert"),
        extra="tensorflow",
        options=OPTIONS,
        switches=lambda options: named(("XNNPACK",)),
        catalogue=lambda options: named(FUSED),
        profile=PROFILE,
        builds_on="grappler",
        cost=0.06,
        worker="tensorflow",
    ),
)
