"""OpenVINO's ONNX frontend and CPU plugin."""

from graphrift.routes import ort
from graphrift.routes.route import Stage

# Importing openvino sends an event unless its telemetry package is missing. The two statements are one entry,
# so that nothing can reorder them.
IMPORT = 'import sys; sys.modules["openvino_telemetry"] = None; import openvino as ov'

_WIDE_INTEGERS = """\
def wide_integers(model, feeds):
    yield from (x for feed in feeds for x in feed.values() if x.dtype.kind in "iu" and x.itemsize == 8)
    typed = onnx.shape_inference.infer_shapes(model)
    values = [*typed.graph.value_info, *typed.graph.output]
    if wide := {x.name: x for x in values if x.type.tensor_type.elem_type == onnx.TensorProto.INT64}:
        # A constant alone does no harm: the largest integer is how a slice says "to the end".
        for node in typed.graph.node:
            if node.op_type == "Constant":
                wide.pop(node.output[0], None)
        del typed.graph.output[:]
        typed.graph.output.extend(wide.values())
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        with contextlib.suppress(Exception):  # The baseline has its say on such a model later.
            session = ort.InferenceSession(typed.SerializeToString(), options, ["CPUExecutionProvider"])
            yield from [x for feed in feeds for x in session.run(None, feed)]
"""

# The CPU plugin is documented to compute float64 as float32, and 64-bit integers as 32-bit ones.
ADMITTED = Stage(
    "frontend",
    "openvino",
    "if any(x.get_element_type() == ov.Type.f64 for op in network.get_ops() for x in op.outputs()):\n"
    "    raise NotImplementedError('the CPU plugin narrows floats to single precision')\n"
    "if any((x != x.astype(np.int32)).any() for x in wide_integers(model, feeds)):\n"
    "    raise NotImplementedError('the CPU plugin narrows integers that this model needs in full')",
    imports=("import contextlib", "import onnx", "import onnxruntime as ort"),
    definitions=_WIDE_INTEGERS,
    refusals=("the CPU plugin narrows",),
    bookkeeping=True,
)

_REFUSALS = (
    r"No conversion rule found for operations",
    r"(?i)Unsupported operation of type",
    r"(?i)\b(?:is|are) not (?:yet |currently )?supported\b|\bdoes(?:n't| not) support\b",
    r"(?i)\bunsupported (?:\w+ ){0,3}(?:precision|type|mode|rank)\b|\bsupports? only\b|\bonly supports?\b",
)
_HEADLINES = (
    # Each layer of C++ adds a line that says where it rethrew.
    r"^.*(?:Exception from|failed at) [^\n]*?src/[^\n]*\n(?:While validating [^\n]*\n)?([^\n]+)",
)

STAGES = (
    Stage(
        "frontend",
        "openvino",
        "core = ov.Core()\nnetwork = core.read_model(model.SerializeToString())",
        imports=(IMPORT,),
        refusals=_REFUSALS,
        headlines=_HEADLINES,
    ),
    ADMITTED,
    Stage(
        "compile",
        "openvino",
        "config = {'INFERENCE_PRECISION_HINT': 'f32', 'INFERENCE_NUM_THREADS': 1}\n"
        "compiled = core.compile_model(network, 'CPU', config)",
        refusals=_REFUSALS,
        headlines=_HEADLINES,
    ),
    Stage(
        "run",
        "openvino",
        "# By position, since an input that is also an output loses its name.\n"
        "weights = {tensor.name for tensor in model.graph.initializer}\n"
        "names = [value.name for value in model.graph.input if value.name not in weights]\n"
        "results = [compiled([feed[x] for x in names], share_inputs=False).to_tuple() for feed in feeds]",
        headlines=_HEADLINES,
    ),
)

ROUTES = (
    ort.onnx_route(
        "openvino",
        "openvino",
        "OpenVINO's ONNX frontend and CPU plugin",
        lambda options: STAGES,
        ("openvino",),
        extra="openvino",
        optional=True,
        cost=0.06,
        timeout=30,
    ),
)
