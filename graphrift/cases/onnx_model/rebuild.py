"""A model as a cut and back, and the edits that only its format has. They may turn out to be invalid."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import onnx.inliner
from onnx import ModelProto, NodeProto, helper

from graphrift.cases.onnx_model.evaluate import Trace
from graphrift.cases.onnx_model.parts import Parts
from graphrift.cases.onnx_model.protos import (
    bodies,
    constants_of,
    copy,
    declaration,
    declared_type,
    is_numeric,
    needed,
    op_name,
    reads,
    renamed,
    walk,
)
from graphrift.emit.weights import by_file
from graphrift.ir.types import Array, Invalid, require
from graphrift.reduction.cut import Cut, Node

Ideas: TypeAlias = Iterator[tuple[Hashable, Parts]]


def whole(parts: Parts) -> Cut:
    nodes = [
        Node(
            place,
            op_name(node.op_type),
            reads(node),
            tuple(filter(None, node.output)),
            [attribute.name for attribute in node.attribute if attribute.name in _optional(node, parts)],
            {op_name(inner.op_type) for inner in walk([node]) if inner is not node},
            minor=node.op_type == "Constant",
            arity=len(node.input),
        )
        for place, node in enumerate(parts.nodes)
    ]
    shapes = {name: declared_type(value).shape for name, value in parts.declared.items() if is_numeric(value)}
    symbols = {
        name: {axis: dim or "" for axis, dim in enumerate(shape, -len(shape)) if not isinstance(dim, int)}
        for name, shape in shapes.items()
    }
    return Cut(nodes, parts.outputs, parts.feeds, parts.constants, symbols)


def schema_of(node: NodeProto, parts: Parts) -> onnx.defs.OpSchema | None:
    versions = {entry.domain: entry.version for entry in parts.header.opset_import}
    with suppress(onnx.defs.SchemaError):
        return onnx.defs.get_schema(node.op_type, versions.get(node.domain, 1), node.domain)
    return None


def _optional(node: NodeProto, parts: Parts) -> list[str]:
    schema = None if node.op_type == "Constant" else schema_of(node, parts)
    return [name for name, attribute in schema.attributes.items() if not attribute.required] if schema else []


def rebuilt(parts: Parts, cut: Cut) -> Parts:
    added: dict[str, Array] = {}
    nodes = [renamed(_changed(node, parts, added), cut.aliases) for node in cut.nodes]
    before = {**parts.constants, **parts.feeds[0]}
    if any(map(bodies, nodes)) and len(cut.feeds) == len(parts.feeds):
        # A body declares its own sizes, and the checker does not hold a loop's operands to them.
        after = {name: arrays[0] for name, arrays in cut.leaves.items() if name in before}
        require(all(before[name].shape == after[name].shape for name in after), "a body cannot be resized")
    declared = dict(parts.declared if cut.symbols else {})
    for name, array in cut.feeds[0].items():
        if name not in declared or declared_type(declared[name]) != (array.dtype.name, cut.shape(name)):
            declared[name] = declaration(name, array, cut.shape(name))
    return replace(
        parts,
        nodes=nodes,
        constants={**cut.constants, **added},
        feeds=cut.feeds,
        outputs=cut.outputs,
        declared=declared,
        stored={
            name: tensor
            for name, tensor in parts.stored.items()
            if cut.constants.get(name) is parts.constants[name]
        },
    )


def _changed(change: Node, parts: Parts, added: dict[str, Array]) -> NodeProto:
    """`added` gathers the constants for what is given to an operator that takes it as an operand."""
    node = parts.nodes[change.place]
    inputs = node.input[change.operands]
    if not (change.usual or change.omitted or change.given or list(inputs) != list(node.input)):
        return node
    op_type = change.usual.title().replace("_", "") or node.op_type
    edited = NodeProto(name=node.name, op_type=op_type, domain=node.domain, input=inputs, output=node.output)
    if (schema := schema_of(edited, parts)) is None or len(inputs) < schema.min_input:
        raise Invalid(f"{op_type} does not take these operands")
    kept = set(schema.attributes) - {*change.omitted, *change.given}
    edited.attribute.extend(attribute for attribute in node.attribute if attribute.name in kept)
    formals = [formal.name for formal in schema.inputs]
    for name, value in change.given.items():
        if name in formals:
            edited.input.extend([""] * (formals.index(name) + 1 - len(edited.input)))
            edited.input[formals.index(name)] = constant = f"{node.output[0]}_{name}"
            added[constant] = np.asarray(value)
        else:
            edited.attribute.append(helper.make_attribute(name, value))
    return edited


def without_functions(parts: Parts, model: ModelProto) -> Ideas:
    with suppress(RuntimeError, onnx.checker.ValidationError):
        flat = onnx.inliner.inline_local_functions(model) if model.functions else model
        if len(flat.functions) < len(model.functions):
            yield ("inlined", len(parts.nodes)), Parts.of(flat, parts.feeds, by_file(parts.apart))


def simpler_bodies(parts: Parts, trace: Trace) -> Ideas:
    for index, node in enumerate(parts.nodes):
        for attribute in bodies(node):
            if hoisted := _hoisted(parts, trace, index, attribute):
                yield (node.output[0], attribute), hoisted
        for thinner in _thinned(node):
            nodes = [*parts.nodes[:index], thinner, *parts.nodes[index + 1 :]]
            yield thinner.SerializeToString(), replace(parts, nodes=nodes)


def _hoisted(parts: Parts, trace: Trace, index: int, attribute: str) -> Parts | None:
    """With a body in its node's place: a branch that ran, or the first turn of a loop."""
    node = parts.nodes[index]
    body = bodies(node)[attribute]
    feeds = [
        {**feed, **{formal.name: value.data for formal, value in zip(body.input, arguments)}}
        for feed, calls in zip(parts.feeds, trace.calls)
        if (arguments := calls.get((node.output[0], attribute))) is not None
        and all(value.is_tensor for value in arguments)
    ]
    results = [output.name for output in body.output]
    nodes, outputs = [*parts.nodes[:index], *body.node], results
    if node.op_type == "If":
        aliases = dict(zip(node.output, results))
        nodes += [renamed(later, aliases) for later in parts.nodes[index + 1 :]]
        outputs = [aliases.get(name, name) for name in parts.outputs]
    constants = {**parts.constants, **constants_of(body)}
    return replace(parts, nodes=nodes, constants=constants, feeds=feeds, outputs=outputs) if feeds else None


def _thinned(node: NodeProto) -> Iterator[NodeProto]:
    """The node with one node of its bodies, at any depth, replaced by one of that node's operands."""
    for attribute, body in bodies(node).items():
        results = {output.name for output in body.output}
        for index, inner in reversed(list(enumerate(body.node))):
            before, after = body.node[:index], body.node[index + 1 :]
            for operand in reads(inner) if len(inner.output) == 1 else ():
                if inner.output[0] not in results:
                    rest = [renamed(later, {inner.output[0]: operand}) for later in after]
                    yield _with_body(node, attribute, [*before, *rest])
                elif inner.op_type != "Identity":
                    passing = helper.make_node("Identity", [operand], inner.output)
                    yield _with_body(node, attribute, [*before, passing, *after])
            for smaller in _thinned(inner):
                yield _with_body(node, attribute, [*before, smaller, *after])


def _with_body(node: NodeProto, attribute: str, nodes: Sequence[NodeProto]) -> NodeProto:
    edited = copy(node)
    body = bodies(edited)[attribute]
    kept, _ = needed(nodes, (output.name for output in body.output))
    del body.node[:], body.value_info[:]
    body.node.extend(kept)
    return edited


def tidied(parts: Parts) -> Parts:
    """Without names of nodes, documentation, metadata, unused opsets and the types of inner values."""
    nodes = [copy(node) for node in parts.nodes]
    functions = [copy(function) for function in parts.header.functions]
    every = list(walk([*nodes, *(node for function in functions for node in function.node)]))
    for node in every:
        for name in ("name", "doc_string", "metadata_props"):
            node.ClearField(name)
    domains = {"", "ai.onnx", *(node.domain for node in every)}
    opsets = [entry for entry in parts.header.opset_import if entry.domain in domains]
    header = ModelProto(ir_version=parts.header.ir_version, opset_import=opsets, functions=functions)
    header.graph.name = "model"
    edge = {*parts.feeds[0], *parts.constants, *parts.outputs}
    declared = {name: value for name, value in parts.declared.items() if name in edge}
    return replace(parts, header=header, nodes=nodes, declared=declared)
