"""Our references against the expected outputs of ONNX's node tests."""

from inspect import signature

import numpy as np
import onnx

from graphrift.cases.evaluate import compute
from graphrift.cases.trace import Trace
from graphrift.conformance.node_tests import node_test_modules, node_tests
from graphrift.emit.onnx_text import ELEMENTS
from graphrift.generators.builder import operators
from graphrift.ir.graph import Node
from graphrift.ir.types import ALL, Invalid, dtype_of, require, type_of
from graphrift.routes.ort import OPSETS

# ONNX's name for an operator that the registry neither calls so nor spells by that name alone.
NAMES = {
    "BatchNormalization": "batch_norm",
    "GroupNormalization": "group_norm",
    "InstanceNormalization": "instance_norm",
    "LayerNormalization": "layer_norm",
    "RMSNormalization": "rms_norm",
    "Swish": "silu",
}
# Inputs of ONNX that are attributes here.
ATTRIBUTES = {
    "axes", "axis", "ends", "k", "pads", "repeats", "roi", "scales", "shape", "sizes", "split",
    "starts", "steps",
}  # fmt: skip
DTYPES = {number: name for name, (_, number) in ELEMENTS.items()}


def record_for(op_type, attrs):
    name = ("fmod" if attrs.pop("fmod", 0) else "mod") if op_type == "Mod" else NAMES.get(op_type)
    named = [op for op in operators("onnx") if op.name == name or op.name.replace("_", "") == op_type.lower()]
    found = named or [op for op in operators("onnx") if op_type in op.spellings["onnx"]]
    require(found, "there is no such operator")
    return next((op for op in found if op.name == name), found[0])


def translated(model, feed):
    """The operator, its operands and its attributes. Raises `Invalid` for what no record supports."""
    require(len(model.graph.node) == 1 and not model.graph.node[0].domain, "it is not one standard node")
    (node,) = model.graph.node
    attrs = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    attrs = {name: value.decode() if isinstance(value, bytes) else value for name, value in attrs.items()}
    op = record_for(node.op_type, attrs)
    opset = model.opset_import[0].version
    schema = onnx.defs.get_schema(node.op_type, opset)
    later = onnx.defs.get_schema(node.op_type, max(opset, min(OPSETS)))
    require(schema.since_version == later.since_version, "it was replaced before our oldest opset")
    require(not any(attribute.HasField("g") for attribute in node.attribute), "our bodies are closed")

    inputs = []
    for index, name in enumerate(node.input):
        formal = schema.inputs[min(index, len(schema.inputs) - 1)].name.lower()
        if not index or formal not in ATTRIBUTES:
            inputs.append(name or None)
        elif name and (formal != "axes" or feed[name].size):
            single = formal in ("k", "axis")
            require(feed[name].size == 1 or not single, "we take one axis")
            attrs[formal] = feed[name].item() if single else feed[name].tolist()
    if "to" in attrs:
        require(attrs["to"] in DTYPES, "we lack the dtype")
        attrs["to"] = DTYPES[attrs["to"]]
    for name in ("sizes", "scales"):
        if name in attrs:
            unchanged = [1, 1] if name == "scales" else list(feed[inputs[0]].shape[:2])
            require(attrs[name][:2] == unchanged, "we resize only the spatial axes")
            attrs[name] = attrs[name][2:]
    require({*op.defaults, *signature(op.infer).parameters}.issuperset(attrs), "we lack an attribute")
    try:
        signature(op.infer).bind(*inputs, **{**op.defaults, **attrs})
    except TypeError as error:
        raise Invalid("our operator takes other arguments") from error
    return op, inputs, attrs


def our_results(op, inputs, attrs, feed):
    require(all(dtype_of(array) in ALL for array in feed.values()), "we lack the dtype")
    finite = all(np.isfinite(array).all() for array in feed.values())
    require(finite or op.special_values, "frameworks differ on special values")
    trace = Trace("onnx", {}, 1)
    trace.types.update({name: type_of(array) for name, array in feed.items()})
    results = {f"result{index}": type_ for index, type_ in enumerate(trace.infer(op.name, inputs, attrs))}
    node = Node(op.name, tuple(inputs), tuple(results), attrs)
    return compute(node, [feed.get(name) for name in inputs], trace.types | results, hard=not finite)


def test_references_match_every_node_test_within_their_attributes():
    compared, wrong = [], []
    for test in (test for operator in node_test_modules() for test in node_tests(operator) if test.model):
        (feed,), (expected,) = test.feeds, test.outputs
        try:
            op, inputs, attrs = translated(onnx.ModelProto.FromString(test.model), feed)
            results = our_results(op, inputs, attrs, feed)
        except Invalid:
            continue
        compared.append(op.name)
        for ours, theirs in zip(results, expected):
            # The expected outputs were computed in the tensor's own precision, and ours in float64.
            rounding = 4 * np.finfo(ours.dtype).eps if ours.dtype.kind == "f" else 0
            rtol = test.rtol if rounding else 0
            if type_of(ours) != type_of(theirs) or not np.allclose(ours, theirs, rtol, rounding, True):
                wrong.append(test.name)
    assert not wrong
    assert len(compared) >= 650
    assert len(set(compared)) >= 125
