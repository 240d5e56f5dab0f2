"""ONNX passes: some that are right though they change the rounding, and some that only hard values expose."""

import itertools

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOATS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)


class Rewriter:
    def __init__(self, model):
        self.model, self.nodes, self.count = model, [], itertools.count()
        graph = onnx.shape_inference.infer_shapes(model).graph
        self.types = {v.name: v.type.tensor_type for v in (*graph.input, *graph.value_info, *graph.output)}
        self.makers = {name: node for node in model.graph.node for name in node.output}

    def dtype(self, node):
        return self.types[node.output[0]].elem_type if node.output[0] in self.types else None

    def maker(self, name, *ops):
        node = self.makers.get(name)
        return node if node is not None and node.op_type in ops else None

    def call(self, op, *inputs, **attrs):
        name = f"new{next(self.count)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attrs))
        return name

    def number(self, value, dtype):
        array = np.array(value, helper.tensor_dtype_to_np_dtype(dtype))
        return self.call("Constant", value=numpy_helper.from_array(array))

    def run(self, rule):
        """`rule` gives the name of what replaces a node's result, or None."""
        if self.model.opset_import[0].version < 13:
            return self.model
        for node in list(self.model.graph.node):
            new = rule(self, node) if len(node.output) == 1 else None
            self.nodes.append(helper.make_node("Identity", [new], node.output) if new else node)
        nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in self.nodes]
        del self.model.graph.node[:]
        self.model.graph.node.extend(nodes)
        return self.model


def reassociate(model):
    def rule(r, node):
        op, dtype = node.op_type, r.dtype(node)
        if dtype not in FLOATS or op not in ("Add", "Mul", "Div"):
            return None
        left, right = node.input
        if op != "Div" and (inner := r.maker(left, op)):
            return r.call(op, inner.input[0], r.call(op, inner.input[1], right))
        if op == "Add" and (inner := r.maker(left, "Sub")):
            return r.call("Add", inner.input[0], r.call("Sub", right, inner.input[1]))
        if op == "Mul" and (inner := r.maker(left, "Add", "Sub")):
            return r.call(inner.op_type, *(r.call("Mul", term, right) for term in inner.input))
        if op == "Div" and (inner := r.maker(left, "Div")):
            return r.call("Div", inner.input[0], r.call("Mul", inner.input[1], right))
        return r.call("Mul", left, r.call("Reciprocal", right)) if op == "Div" else None

    return Rewriter(model).run(rule)


def fuse(model):
    def rule(r, node):
        op, dtype = node.op_type, r.dtype(node)
        if dtype not in FLOATS or not node.input:
            return None
        first = node.input[0]
        if op in ("Add", "Sub") and (product := r.maker(first, "Mul")):  # With one rounding.
            a, b, c = (
                r.call("Cast", name, to=TensorProto.DOUBLE) for name in (*product.input, node.input[1])
            )
            return r.call("Cast", r.call(op, r.call("Mul", a, b), c), to=dtype)
        scalar = op == "Mul" and node.input[1] in r.types and not r.types[node.input[1]].shape.dim
        if scalar and r.types[node.input[1]].HasField("shape") and (product := r.maker(first, "MatMul")):
            return r.call("MatMul", product.input[0], r.call("Mul", product.input[1], node.input[1]))
        if op == "Log" and (softmax := r.maker(first, "Softmax")):
            attrs = {attribute.name: attribute.i for attribute in softmax.attribute}
            return r.call("LogSoftmax", softmax.input[0], **attrs)
        if op == "Mul" and (a := r.maker(first, "Exp")) and (b := r.maker(node.input[1], "Exp")):
            return r.call("Exp", r.call("Add", a.input[0], b.input[0]))
        return None

    return Rewriter(model).run(rule)


def widen(model):
    """Arithmetic runs in float64, and stays there from one node to the next."""
    ops = "Add Sub Mul Div Neg Abs Sqrt Reciprocal Exp Log Tanh Sigmoid MatMul ReduceSum ReduceMean ReduceL2"
    wide = {}

    def rule(r, node):
        if r.dtype(node) not in FLOATS or node.op_type not in ops.split():
            return None
        data = 1 if node.op_type.startswith("Reduce") else len(node.input)
        inputs = [wide.get(name) or r.call("Cast", name, to=TensorProto.DOUBLE) for name in node.input[:data]]
        attrs = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        wide[node.output[0]] = r.call(node.op_type, *inputs, *node.input[data:], **attrs)
        return r.call("Cast", wide[node.output[0]], to=r.dtype(node))

    return Rewriter(model).run(rule)


def loses_nan(model):
    def rule(r, node):
        if node.op_type in ("Max", "Min") and len(node.input) == 2 and r.dtype(node) == TensorProto.FLOAT:
            return r.call(
                "Where", r.call("Greater" if node.op_type == "Max" else "Less", *node.input), *node.input
            )
        return None

    return Rewriter(model).run(rule)


def overflows(model):
    def rule(r, node):
        if node.op_type == "Abs" and r.dtype(node) == TensorProto.FLOAT:
            x = node.input[0]
            root = r.call("Sqrt", r.call("Mul", x, x))
            one = r.number(1, TensorProto.FLOAT)
            return r.call("Where", r.call("Greater", r.call("Abs", x), one), root, r.call("Abs", x))
        return None

    return Rewriter(model).run(rule)


def loses_tiny(model):
    def rule(r, node):
        if node.op_type in ("Tanh", "Erf", "Sin") and r.dtype(node) == TensorProto.FLOAT:
            x, zero = node.input[0], r.number(0, TensorProto.FLOAT)
            tiny = r.call("Less", r.call("Abs", x), r.number(1e-7, TensorProto.FLOAT))
            return r.call("Where", tiny, r.call("Mul", x, zero), r.call(node.op_type, x))
        return None

    return Rewriter(model).run(rule)


def saturates(model):
    def rule(r, node):
        if node.op_type in ("Add", "Sub", "Mul") and r.dtype(node) == TensorProto.INT32:
            wide = r.call(node.op_type, *(r.call("Cast", name, to=TensorProto.DOUBLE) for name in node.input))
            limits = (r.number(limit, TensorProto.DOUBLE) for limit in (-(2**31), 2**31 - 1))
            return r.call("Cast", r.call("Clip", wide, *limits), to=TensorProto.INT32)
        return None

    return Rewriter(model).run(rule)


def drops_zero(model):
    """For a graph that adds a zero, which makes -0.0 positive."""
    return Rewriter(model).run(lambda r, node: node.input[0] if node.op_type == "Add" else None)
