"""ONNX's version converter, up and down."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from graphrift.routes import ort
from graphrift.routes.route import Options, Stage, option
from graphrift.routes.stages import stage

if TYPE_CHECKING:
    import onnx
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


def is_neutral(attribute: onnx.AttributeProto, schema: onnx.defs.OpSchema) -> bool:
    """Whether leaving it out changes nothing. A list has no default in its schema."""
    value, default = (
        onnx.helper.get_attribute_value(attribute),
        schema.attributes[attribute.name].default_value,
    )
    if isinstance(value, list):
        return set(value) <= {int(attribute.name in ("dilations", "strides"))}
    return bool(default.type) and value == onnx.helper.get_attribute_value(default)


def inexpressible(graph: onnx.GraphProto, source: int, target: int) -> Iterator[str]:
    """The checker's words for each attribute that matters, and that the target opset does not have."""
    for node in graph.node:
        for attribute in node.attribute:
            yield from inexpressible(attribute.g, source, target)
            if (
                not node.domain
                and onnx.defs.has(node.op_type, source)
                and onnx.defs.has(node.op_type, target)
            ):
                new, old = (onnx.defs.get_schema(node.op_type, opset) for opset in (source, target))
                if attribute.name in new.attributes.keys() - old.attributes.keys() and not is_neutral(
                    attribute, new
                ):
                    yield f"Unrecognized attribute: {attribute.name} for operator {node.op_type}"


@stage("optimize", "onnx", refusals=(r"^NotImplementedError: the target opset",), bookkeeping=True)
def _expressible(model: onnx.ModelProto, *, opset: int) -> None:
    """An error about such an attribute is a refusal, however it is worded. To drop one is still a bug."""
    source = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)
    if source > opset and (lacking := list(inexpressible(model.graph, source, opset))):
        error = ""
        try:
            onnx.version_converter.convert_version(model, opset)
        except Exception as raised:
            error = str(raised)
        if any(words in error for words in lacking):
            raise NotImplementedError("the target opset cannot express the value of an attribute")


def _stages(options: Options) -> tuple[Stage, ...]:
    # ONNX Runtime's kernels differ from opset to opset, for which the converter does not answer.
    run = (replace(step, refusals=ort.REFUSALS) for step in ort.UNOPTIMIZED)
    opset = option(options, OPTIONS, "opset")
    return _expressible(opset=opset), _convert(opset=opset), ort.checked("onnx"), *run


ROUTES = (
    ort.onnx_route(
        "onnx-version", "onnx", "ONNX's conversion to another opset", _stages, options=OPTIONS, cost=0.02
    ),
)
