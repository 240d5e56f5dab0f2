"""The TensorFlow Lite converter and interpreter."""

from graphrift.ops import REGISTRY
from graphrift.routes import tensorflow
from graphrift.routes.profile import Profile
from graphrift.routes.route import OFF, Options, Route, Stage, option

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

HEADLINES = (
    r"error: (?:loc\([^\n]*?\): )?+([^\n]+?) on (?:row|col), expected",
    r"error: (?:loc\([^\n]*?\): )?([^\n]+)",
    r"^RuntimeError: ([^\n]+?) ?Node number \d+ \(",
)

# Without a trackable object the converter freezes the function, which keeps the order of its inputs and
# outputs. Through a SavedModel they come out in any order, and it takes twice as long.
_CONVERT = "blob = tf.lite.TFLiteConverter.from_concrete_functions([function]).convert()"

# TFLite's kernel always returns `max_output_size` indices, filled up with zeros, and is meant to. Eager
# TensorFlow tells whether there is anything to fill.
_NOTHING_PADDED = Stage(
    "compile",
    "tflite",
    """\
short = []

def watch(op_type, inputs, attrs, outputs, op_name=None, graph=None):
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
    raise NotImplementedError("TFLite pads the result of non_max_suppression to max_output_size")""",
    ("from tensorflow.python.framework import op_callbacks",),
    refusals=(r"^NotImplementedError: TFLite pads", *tensorflow.REFUSALS),
    bookkeeping=True,
)

# The converter cannot say which of its patterns matched, but these operators are what they leave.
FUSED = (
    "L2_NORMALIZATION", "GELU", "HARD_SWISH", "LEAKY_RELU", "PRELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1",
    "SOFTMAX", "LOG_SOFTMAX", "SQUARED_DIFFERENCE", "RSQRT", "FULLY_CONNECTED", "BATCH_MATMUL", "CONV_2D",
    "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "DYNAMIC_UPDATE_SLICE", "SELECT", "MEAN", "GATHER",
)  # fmt: skip

_FUSIONS = Stage(
    "compile",
    "tflite",
    f"""\
flat = schema.Model.GetRootAs(blob)
codes = {{flat.OperatorCodes(index).BuiltinCode() for index in range(flat.OperatorCodesLength())}}
fired = [name for name in {FUSED} if getattr(schema.BuiltinOperator, name) in codes]""",
    ("from tensorflow.lite.python import schema_py_generated as schema",),
    bookkeeping=True,
)

# The converter writes float16 operators for XNNPACK. Most of TFLite's own kernels fail to prepare on one,
# and do not say why.
_NO_FLOAT16 = Stage(
    "run",
    "tflite",
    """\
graphs = map(flat.Subgraphs, range(flat.SubgraphsLength()))
types = {graph.Tensors(index).Type() for graph in graphs for index in range(graph.TensorsLength())}
if schema.TensorType.FLOAT16 in types:
    raise NotImplementedError("TFLite needs XNNPACK for float16")""",
    refusals=(r"^NotImplementedError: TFLite needs",),
    bookkeeping=True,
)

# Behind a tensor of unknown size, a kernel is prepared in `invoke` and not in `allocate_tensors`.
_KERNEL_ERROR = r"tensorflow/lite/[^\n]+?(?= ?Node number)"

_KERNELS = "tf.lite.experimental.OpResolverType"
_OWN_KERNELS = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"

_RUN = """\
results = []
for feed in feeds:
    for spec, array in zip(lite.get_input_details(), feed.values(), strict=True):
        lite.resize_tensor_input(spec["index"], array.shape, strict=True)
    lite.allocate_tensors()
    for spec, array in zip(lite.get_input_details(), feed.values()):
        lite.set_tensor(spec["index"], array)
    lite.invoke()
    results.append([output(lite, spec) for spec in lite.get_output_details()])"""

_OUTPUT = """\
def output(lite, spec):
    # get_tensor declines to copy a tensor that has no elements.
    return lite.get_tensor(spec["index"]) if spec["shape"].all() else np.empty(spec["shape"], spec["dtype"])
"""


def conversion(options: Options) -> tuple[Stage, ...]:
    """Leaves the flatbuffer in `blob`. Its main subgraph has the inputs in the order of a feed's entries, and
    the outputs in the order in which the function returns them."""
    convert = Stage(
        "compile", "tflite", _CONVERT, tensorflow.IMPORTS, refusals=NO_BUILTIN, headlines=HEADLINES
    )
    return tensorflow.traced(), _NOTHING_PADDED, convert


def _stages(options: Options) -> tuple[Stage, ...]:
    load = "lite = tf.lite.Interpreter(model_content=blob, experimental_op_resolver_type=kernels)"
    delegated = option(options, OPTIONS, "xnnpack")
    if not delegated:
        load = f"kernels = {_KERNELS}.{_OWN_KERNELS}\n{load}"
    elif OFF in options:
        load = f"kernels = {_KERNELS}[{_OWN_KERNELS!r} if OFF else 'AUTO']\n{load}"
    else:
        load = "lite = tf.lite.Interpreter(model_content=blob)"
    code = f"{load}\n{_RUN}"
    run = Stage(
        "run",
        "tflite",
        code,
        definitions=_OUTPUT,
        refusals=KERNEL_LIMITS,
        headlines=HEADLINES,
        cause=_KERNEL_ERROR,
    )
    return *conversion(options), _FUSIONS, *(() if delegated else (_NO_FLOAT16,)), run


ROUTES = (
    Route(
        "tflite",
        "tf",
        "tflite",
        "the TensorFlow Lite converter and interpreter",
        _stages,
        tensorflow.BASELINE,
        tensorflow.PACKAGES,
        extra="tensorflow",
        options=OPTIONS,
        switches=lambda options: tensorflow.named("tflite", ("XNNPACK",)),
        catalogue=lambda options: tensorflow.named("tflite", FUSED),
        profile=PROFILE,
        builds_on="grappler",
        cost=0.06,
        worker="tensorflow",
    ),
)
