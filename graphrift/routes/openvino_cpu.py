"""OpenVINO's ONNX frontend and CPU plugin."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from graphrift.ir.types import Array
from graphrift.routes import ort
from graphrift.routes.stages import Feeds, stage

if TYPE_CHECKING:
    import numpy as np
    import onnx
    import onnxruntime
    import openvino as ov

# Importing openvino sends an event unless its telemetry package is missing. The two statements are one entry,
# so that nothing can reorder them.
IMPORT = 'import sys; sys.modules["openvino_telemetry"] = None; import openvino as ov'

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


@stage("frontend", "openvino", (IMPORT,), refusals=_REFUSALS, headlines=_HEADLINES)
def _read(model: onnx.ModelProto) -> None:
    core = ov.Core()
    network = core.read_model(model.SerializeToString())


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


@stage("frontend", "openvino", (IMPORT,), refusals=("the CPU plugin narrows",), bookkeeping=True)
def _admit(model: onnx.ModelProto, feeds: Feeds, network: ov.Model) -> None:
    """The CPU plugin is documented to compute float64 as float32, and 64-bit integers as 32-bit ones."""
    if any(x.get_element_type() == ov.Type.f64 for op in network.get_ops() for x in op.outputs()):
        raise NotImplementedError("the CPU plugin narrows floats to single precision")
    if any((x != x.astype(np.int32)).any() for x in wide_integers(model, feeds)):
        raise NotImplementedError("the CPU plugin narrows integers that this model needs in full")


@stage("compile", "openvino", refusals=_REFUSALS, headlines=_HEADLINES)
def _compile(core: ov.Core, network: ov.Model) -> None:
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = core.compile_model(network, "CPU", config)


@stage("run", "openvino", headlines=_HEADLINES)
def _run(model: onnx.ModelProto, feeds: Feeds, compiled: ov.CompiledModel) -> None:
    weights = {tensor.name for tensor in model.graph.initializer}
    "By position, since an input that is also an output loses its name."
    names = [value.name for value in model.graph.input if value.name not in weights]
    results = [compiled([feed[x] for x in names], share_inputs=False).to_tuple() for feed in feeds]


ROUTES = (
    ort.onnx_route(
        "openvino",
        "openvino",
        "OpenVINO's ONNX frontend and CPU plugin",
        lambda options: (_read(), _admit(), _compile(), _run()),
        ("openvino",),
        extra="openvino",
        spared=[("", "the 16-bit inference that some CPUs get by default")],
        optional=True,
        cost=0.06,
        timeout=30,
    ),
)
