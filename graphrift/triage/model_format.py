"""What is unusual in how an ONNX model is written: its versions, its weights, its omitted attributes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from graphrift.cases.generated import GraphCase
from graphrift.ir.graph import DEFAULT_OPSET
from graphrift.ir.types import Invalid
from graphrift.ops import REGISTRY

if TYPE_CHECKING:
    from graphrift.cases.onnx_model import OnnxCase
    from graphrift.cases.onnx_model.parts import Parts

IR_3 = "in a model of IR version 3"
LISTED = "when initializers are listed as inputs"
USUAL_IR = 8


class Format(NamedTuple):
    key: str
    words: str
    right: str
    parts: Parts


def left_by_the_reducer(case: GraphCase) -> dict[str, str]:
    """On a graph of ours it has tried the usual style, so these conditions need no experiment."""
    source, style, conditions = case.program().source, case.graph.style, {}
    opset = re.search(r'opset_import: \["" : (\d+)', source)
    if opset and int(opset[1]) != DEFAULT_OPSET:
        conditions["opset"] = f"in a model of opset {opset[1]}"
    if style.get("ir_3"):
        conditions["opset"] = IR_3
    elif style.get("constants") == "inputs":  # It stays on a model without any, where it changes nothing.
        unlisted = case.edited(case.editor().with_style(constants=None))
        conditions |= {"listed": LISTED} if unlisted.program().source != source else {}
    return conditions


def usual_formats(case: OnnxCase) -> Iterator[Format]:
    """The reducer leaves a model's format alone. Each of these changes the least that it can."""
    import onnx.version_converter

    parts = case.parts
    header = type(parts.header)()
    header.CopyFrom(parts.header)
    header.ir_version = max(header.ir_version, USUAL_IR)
    newer = replace(parts, header=header)
    if parts.header.ir_version <= 3:
        yield Format("opset", IR_3, f"in IR version {USUAL_IR}", newer)
    elif parts.constants.keys() & parts.overridable:
        yield Format("listed", LISTED, "when they are not", replace(parts, overridable=()))
    opset = next((each.version for each in header.opset_import if not each.domain), DEFAULT_OPSET)
    if opset < DEFAULT_OPSET and parts.header.ir_version > 3 and not case.weights:
        with suppress(RuntimeError, onnx.version_converter.ConvertError):
            converted = onnx.version_converter.convert_version(case.model, DEFAULT_OPSET)
            converted.ir_version = header.ir_version
            words, right = f"in a model of opset {opset}", f"in opset {DEFAULT_OPSET}"
            yield Format("opset", words, right, type(parts).of(converted, case.feeds, {}))


def defaults_given(case: GraphCase | OnnxCase) -> Iterator[tuple[str, Any]]:
    """For each attribute that a node leaves out, by its name: the edit that writes its default. A tool may
    take another default than the specification does, or none."""
    if not isinstance(case, GraphCase):
        from graphrift.cases.onnx_model.rebuild import with_a_default_given

        yield from with_a_default_given(case.parts)
        return
    for node in case.graph.nodes:
        for name, default in REGISTRY[node.op].defaults.items():
            if name not in node.attrs and default is not None:
                edit = case.editor().change(node, attrs={**node.attrs, name: default})
                with suppress(Invalid):  # Where the opset lacks the attribute, other nodes say it.
                    if _mentions(case.edited(edit), name) > _mentions(case, name):
                        yield name, edit


def _mentions(case: GraphCase, attribute: str) -> int:
    return len(re.findall(rf"\b{attribute}(?:: \w+)? =", case.program().source))
