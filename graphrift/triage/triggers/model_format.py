"""Variants that write an ONNX model in another way: its versions, its weights, what it leaves out."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx.version_converter

from graphrift.cases.generated import GraphCase
from graphrift.cases.onnx_model import OnnxCase
from graphrift.cases.onnx_model.omitted import omissions
from graphrift.cases.onnx_model.parts import SEPARATE_INITIALIZERS, Parts
from graphrift.cases.onnx_model.protos import copy
from graphrift.ir.graph import DEFAULT_OPSET
from graphrift.ir.types import Invalid
from graphrift.reduction.cut import Cut
from graphrift.triage.triggers.shapes import shape_of
from graphrift.triage.triggers.variant import Variant, edited, varied

IR_3 = "in a model of IR version 3"
LISTED = "when initializers are listed as inputs"
USUAL_IR = 8
MOST_OMISSIONS = 12


def left_by_the_reducer(case: GraphCase) -> dict[str, str]:
    """On a graph of ours it has tried the usual style, so these conditions need no further experiment."""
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


def rewritten(case: GraphCase | OnnxCase) -> OnnxCase | None:
    """The same model, as the variants are written. If that alone cures the failure, they say nothing."""
    with suppress(Invalid):
        model = case.as_onnx_model() if isinstance(case, GraphCase) else case
        return model.edited(model.parts)
    return None


def of_versions(case: OnnxCase) -> Iterator[Variant]:
    """The reducer leaves a model's format alone. Each of these changes the least that it can."""
    parts, header = case.parts, copy(case.parts.header)
    header.ir_version = max(header.ir_version, USUAL_IR)
    if parts.header.ir_version < SEPARATE_INITIALIZERS:
        newer = edited(case, replace(parts, header=header))
        yield Variant("opset", IR_3, f"in IR version {USUAL_IR}", newer, fragile=False)
    elif parts.constants.keys() & parts.overridable:
        unlisted = edited(case, replace(parts, overridable=()))
        yield Variant("listed", LISTED, "when they are not", unlisted, fragile=False)
    opset = next((each.version for each in header.opset_import if not each.domain), DEFAULT_OPSET)
    if opset < DEFAULT_OPSET and not case.weights:
        try:
            converted = onnx.version_converter.convert_version(case.model, DEFAULT_OPSET)
        except (RuntimeError, onnx.version_converter.ConvertError):
            return
        converted.ir_version = header.ir_version
        other = edited(case, Parts.of(converted, case.feeds, {}))
        yield Variant(
            "opset", f"in a model of opset {opset}", f"in opset {DEFAULT_OPSET}", other, fragile=False
        )


def of_omissions(case: OnnxCase, is_trusted: bool) -> Iterator[Variant]:
    """A tool may take another default than the specification does, or none."""
    cuts: dict[str, Cut] = {}
    for node in case.whole.nodes:
        for name, value in omissions(case, node):
            cut = cuts.get(name, case.whole)
            cuts[name] = cut.changed(cut.nodes[node.place], given={name: value})
    for name, cut in list(cuts.items())[:MOST_OMISSIONS]:
        words, right = f"when {name} is omitted", f"with the default {name} written out"
        yield Variant(f"omitted {name}", words, right, varied(case, cut), not is_trusted, equal=is_trusted)


def of_unread_results(case: OnnxCase, is_trusted: bool) -> Iterator[Variant]:
    """A pass may take for granted that some node reads the result of its pattern."""
    (output, *others) = case.parts.outputs
    if not others:
        reader = onnx.helper.make_node("Neg", [output], [f"{output}_negated"])
        other = edited(case, replace(case.parts, nodes=[*case.parts.nodes, reader], outputs=reader.output))
        words, right = "when its result is an output of the graph", "when a node reads that result"
        yield Variant("result", words, right, other, not is_trusted)


def with_spare_inputs(case: OnnxCase) -> Iterator[OnnxCase]:
    """Each output alone, in a model that keeps the inputs of the others, which an edit would drop."""
    for output in () if case.weights else case.parts.outputs:
        if alone := edited(case, replace(case.parts, outputs=[output])):
            spare, model = case.feeds[0].keys() - alone.feeds[0].keys(), copy(alone.model)
            model.graph.input.extend(value for value in case.model.graph.input if value.name in spare)
            if spare:
                yield OnnxCase(model, case.feeds, stand_in=case.stand_in, flaws=alone.flaws)


def of_idle_expansions(case: OnnxCase) -> Iterator[Variant]:
    """A pass removes an Expand that changes nothing."""
    whole = case.whole
    for node in (node for node in whole.nodes if node.op == "expand" and node.reads[-1] in whole.constants):
        if (shape := shape_of(case, node.results[0])) == shape_of(case, node.reads[0]):
            wider = replace(whole, constants={**whole.constants, node.reads[-1]: np.array([2, *shape])})
            words, right = "when Expand leaves the shape as it is", "when it adds an axis"
            yield Variant("attribute list", words, right, varied(case, wider), len(whole.nodes) > 1)


def of_empty_lists(case: OnnxCase) -> Iterator[Variant]:
    """Each as one axis, or else as one size. A scalar that an Expand leaves as it is gets that axis too."""
    whole = case.whole
    expanded = {node.reads[0] for node in whole.nodes if node.op == "expand"}
    whole = whole.mapped(lambda _, x: np.atleast_1d(x), expanded)
    if empty := [name for name, x in whole.constants.items() if x.shape == (0,) and x.dtype == np.int64]:
        ways = (
            replace(whole, constants={**whole.constants, **{k: np.array([n]) for k in empty}})
            for n in ((1,) if expanded else (0, 1))
        )
        words, right = "with an empty list as an operand", "with one element in it"
        yield Variant("attribute list", words, right, varied(case, *ways), fragile=False)
