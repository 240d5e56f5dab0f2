"""ONNX's version converter, up and down."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from graphrift.routes import ort
from graphrift.routes.route import Options, Stage, option
from graphrift.routes.stages import stage

if TYPE_CHECKING:
    import onnx.version_converter

# Up more often than down, where most operators have no adapter.
OPTIONS = {"opset": (21, 21, 23, 23, 25, 22, 20, 19, 18, 18, 17, 16, 15, 14, 13, 13, 12, 11)}

# The converter refuses through assertions. These say that the target opset cannot express the node.
REFUSALS = (
    r"No Adapter (?:From|To|For)",
    r"invalid version \(must be between",  # The installed onnx is older than the opset.
    r"No Previous Version of",
    r"unallowed for Opset Version",
    r"not supported (?:in Opset|for Opset|when (?:converting|downgrading))",
    r"Attribute \w+ must (?:not )?have value",
    r"cannot be (?:downgraded|upgraded|represented)|the target opset can't express|for conversion to opset",
    r"downgrade(?: to opset \d+)? requires|in opset \d+ requires",
    # An input becomes an attribute.
    r"input must be (?:a )?constant|No initializer or constant input to",
)
HEADLINES = (r"Assertion `false` failed: (.*)", r"(Assertion `.*)")


@stage("optimize", "onnx", refusals=REFUSALS, headlines=HEADLINES)
def _convert(model: onnx.ModelProto, *, opset: int) -> None:
    model = onnx.version_converter.convert_version(model, opset)


def _stages(options: Options) -> tuple[Stage, ...]:
    # ONNX Runtime's kernels differ from opset to opset, for which the converter does not answer.
    run = (replace(step, refusals=ort.REFUSALS) for step in ort.UNOPTIMIZED)
    return _convert(opset=option(options, OPTIONS, "opset")), ort.checked("onnx"), *run


ROUTES = (
    ort.onnx_route(
        "onnx-version", "onnx", "ONNX's conversion to another opset", _stages, options=OPTIONS, cost=0.02
    ),
)
