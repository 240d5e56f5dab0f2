"""OpenVINO's ONNX frontend and CPU plugin."""

from __future__ import annotations

import contextlib
import io
import os
import re
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

from graphrift.ir.types import ALL, Array
from graphrift.routes import ort
from graphrift.routes.profile import Profile
from graphrift.routes.promises import promise
from graphrift.routes.route import Options, Stage, option
from graphrift.routes.stages import Feeds, named, stage, switched
from graphrift.routes.tracker import Tracker

if TYPE_CHECKING:
    import numpy as np
    import onnx
    import onnxruntime
    import openvino as ov

# `convert_model` also runs the offline transformations, and `IR` then saves the model and reads it again.
OPTIONS = {"load": ("read_model", "read_model", "convert_model", "IR")}

# No single pass can be switched off. Without the plugin, the frontend's model runs on the reference kernels.
SWITCHES = ("CPUPlugin", "LowPrecision", "Snippets")

PROFILE = Profile(dtypes=frozenset(ALL) - {"float64"})

_REFUSALS = (
    r"No conversion rule found for operations",
    r"(?i)Unsupported operation of type",
    r"'min' must be less or equal than 'max'\. Got: [^\n]*nan",  # It promises nothing of NaN.
    r"(?i)\b(?:is|are) not (?:yet |currently )?supported\b|\bdoes(?:n't| not) support\b",
    r"(?i)\bunsupported (?:\w+ ){0,3}(?:precision|type|mode|rank)\b|\bsupports? only\b|\bonly supports?\b",
)
_HEADLINES = (
    r"(Check '[^\n]*' failed at [^\n]*\d)\n*(?:Summary:|$)",  # It has no message.
    # Each layer of C++ adds a line that says where it rethrew.
    r"^.*(?:Exception from|failed at) [^\n]*?src/[^\n]*\n"
    r"(?:(?:While validating|Shape inference input shapes|FrontEnd API failed with) [^\n]*\n)*+([^\n]+)",
)


@stage("frontend", "openvino", refusals=_REFUSALS, headlines=_HEADLINES)
def _read(model: onnx.ModelProto) -> None:
    core = ov.Core()
    network = core.read_model(model.SerializeToString())


# It starts by reading too, but an error of the frontend would then seem to come from another place.
@stage("frontend", "openvino", refusals=_REFUSALS, headlines=_HEADLINES)
def _convert(model: onnx.ModelProto) -> None:
    network = ov.convert_model(io.BytesIO(model.SerializeToString()))


def wide_integers(model: onnx.ModelProto, feeds: Feeds) -> Iterator[Array]:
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
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        with contextlib.suppress(Exception):  # The baseline has its say on such a model later.
            session = onnxruntime.InferenceSession(
                typed.SerializeToString(), options, ["CPUExecutionProvider"]
            )
            yield from [x for feed in feeds for x in session.run(None, feed)]


@stage("frontend", "openvino", refusals=("the CPU plugin narrows",), bookkeeping=True)
def _admit(model: onnx.ModelProto, feeds: Feeds, network: ov.Model) -> None:
    """The CPU plugin is documented to compute float64 as float32, and 64-bit integers as 32-bit ones."""
    if any(x.get_element_type() == ov.Type.f64 for op in network.get_ops() for x in op.outputs()):
        raise NotImplementedError("the CPU plugin narrows floats to single precision")
    if any((x != x.astype(np.int32)).any() for x in wide_integers(model, feeds)):
        raise NotImplementedError("the CPU plugin narrows integers that this model needs in full")


@stage("frontend", "openvino", refusals=_REFUSALS, headlines=_HEADLINES)
def _reload(core: ov.Core, network: ov.Model) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ov.save_model(network, f"{folder}/model.xml", compress_to_fp16=False)
        network = core.read_model(f"{folder}/model.xml")


@stage("compile", "openvino", only_with="DequantizeLinear")
def _configure(*, found: bool, off: list[str]) -> None:
    config: dict[str, object] = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    if found:
        "By default the other operand of a product with quantized weights is quantized too."
        config["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = 0
    if "Snippets" in off:
        config["SNIPPETS_MODE"] = "DISABLE"
    if "LowPrecision" in off:
        config["LP_TRANSFORMS_MODE"] = "NO"


def evaluated(network: ov.Model, arrays: list[Array]) -> list[Array]:
    """By the operators' reference implementations, with no transformation."""
    outputs = [ov.Tensor(output.get_element_type(), [0]) for output in network.outputs]
    assert network.evaluate(outputs, [ov.Tensor(array.copy()) for array in arrays])
    return [output.data.copy() for output in outputs]


@stage("compile", "openvino", refusals=_REFUSALS, headlines=_HEADLINES)
def _compile(core: ov.Core, network: ov.Model, config: dict[str, object], *, off: list[str]) -> None:
    if "CPUPlugin" not in off:
        compiled = core.compile_model(network, "CPU", config)


@stage("run", "openvino", refusals=_REFUSALS, headlines=_HEADLINES)
def _run(
    model: onnx.ModelProto,
    feeds: Feeds,
    network: ov.Model,
    compiled: ov.CompiledModel,
    *,
    off: list[str],
    minimal: bool,
) -> None:
    weights = {tensor.name for tensor in model.graph.initializer}
    "By position, since an input that is also an output loses its name."
    names = [value.name for value in model.graph.input if value.name not in weights]
    if "CPUPlugin" in off:
        results = [evaluated(network, [feed[x] for x in names]) for feed in feeds]
    elif minimal:
        results = [compiled(feed) for feed in feeds]
    else:
        results = [compiled([feed[x] for x in names], share_inputs=False).to_tuple() for feed in feeds]


@stage("compile", "openvino", bookkeeping=True)
def _passes(core: ov.Core, network: ov.Model, config: dict[str, object], *, changed: str) -> None:
    """The profile has a line for each pass: `t;NAME;PIPELINE;NANOSECONDS;1` if it changed the model."""
    with tempfile.NamedTemporaryFile("r") as profile, contextlib.ExitStack() as stack:
        os.environ["OV_ENABLE_PROFILE_PASS"] = profile.name
        stack.callback(os.environ.pop, "OV_ENABLE_PROFILE_PASS")
        core.compile_model(network, "CPU", config)
        lines = re.findall(r"^t;(?:[\w:]+::)?(\w+);[^;]*;\d+;(\d)$", profile.read(), re.MULTILINE)
    fired = sorted({name for name, mark in lines if mark in changed})


def _loaded(options: Options) -> tuple[Stage, ...]:
    load = option(options, OPTIONS, "load")
    further = {"read_model": (), "convert_model": (_convert(),), "IR": (_convert(), _reload())}[load]
    return _read(), _admit(), *further, _configure(off=switched(options))


def _stages(options: Options) -> tuple[Stage, ...]:
    return *_loaded(options), _compile(off=switched(options)), _run(off=switched(options))


ROUTES = (
    ort.onnx_route(
        "openvino",
        "openvino",
        "OpenVINO's ONNX frontend and CPU plugin",
        _stages,
        ("openvino",),
        extra="openvino",
        options=OPTIONS,
        passes=lambda options: (*_loaded(options), _passes(changed="1")),
        switches=lambda options: named(SWITCHES),
        catalogue=lambda options: (*_loaded(options), _passes(changed="01")),
        profile=PROFILE,
        spared=[
            ("", "the 16-bit inference that some CPUs get by default"),
            ("dequantize", "the dynamic quantization of activations"),
        ],
        optional=True,
        cost=0.06,
        timeout=30,
    ),
)

PROMISES = {
    "openvino": promise(
        "specified",
        "OpenVINO's CPU plugin approximates functions, computes integers as float32 and saturates them, and "
        "drops NaN in Relu. Reports of the last three stay open (openvino#37956, #35647, #35649).",
    )
}

TRACKERS = {
    "openvino": Tracker(
        "openvinotoolkit/openvino",
        "[Bug]: ",
        (
            ("OpenVINO Version", "version"),
            ("Operating System", "distribution"),
            ("Device used for inference", "=CPU"),
            ("Framework", "=ONNX"),
            ("Model used", "=The script builds it."),
            ("Issue description", "summary expected actual evidence environment"),
            ("Step-by-step reproduction", "repro"),
            ("Relevant log output", "log"),
        ),
        name="OpenVINO",
        code_fields=("Relevant log output",),
        wording={
            "CPUPlugin": "in the CPU plugin",
            "LowPrecision": "in the low-precision transformations",
            "load=convert_model": "after convert_model",
            "load=IR": "after convert_model and save_model",
        },
    )
}
