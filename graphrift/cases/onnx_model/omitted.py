"""What the attributes and operands that a node leaves out stand for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper

from graphrift.cases.onnx_model.case import OnnxCase
from graphrift.cases.onnx_model.rebuild import schema_of
from graphrift.ir.types import Array
from graphrift.reduction.cut import Node

# Defaults that a schema has only in words, from the operands `x` and the results `y`. The first row whose
# prefix fits the operator counts.
_IMPLIED: Mapping[tuple[str, str], Callable[[Sequence[Array], Sequence[Array]], Any]] = {
    ("Transpose", "perm"): lambda x, y: list(reversed(range(x[0].ndim))),
    ("Reduce", "axes"): lambda x, y: list(range(x[0].ndim)),
    ("Squeeze", "axes"): lambda x, y: [axis for axis, size in enumerate(x[0].shape) if size == 1],
    ("Slice", "axes"): lambda x, y: list(range(x[1].size)) if x[1:] else None,  # Once it had no operands.
    ("Slice", "steps"): lambda x, y: [1] * x[1].size,
    ("Compress", "axis"): lambda x, y: 0 if x[0].ndim == 1 else None,
    ("Unique", "axis"): lambda x, y: 0 if x[0].ndim == 1 else None,
    ("Conv", "kernel_shape"): lambda x, y: list(x[1].shape[2:]),
    ("Conv", "B"): lambda x, y: np.zeros(y[0].shape[1], y[0].dtype),
    ("Gemm", "C"): lambda x, y: np.zeros(y[0].shape[1], y[0].dtype),
    ("LayerNormalization", "B"): lambda x, y: np.zeros_like(x[1]),
    ("Pad", "constant_value"): lambda x, y: np.zeros((), x[0].dtype),
    ("QuantizeLinear", "y_zero_point"): lambda x, y: np.zeros(x[1].shape, y[0].dtype),
    ("DequantizeLinear", "x_zero_point"): lambda x, y: np.zeros(x[1].shape, x[0].dtype),
    ("", "strides"): lambda x, y: [1] * (x[0].ndim - 2),
    ("", "dilations"): lambda x, y: [1] * (x[0].ndim - 2),
}


def omissions(case: OnnxCase, node: Node) -> Iterator[tuple[str, Any]]:
    """Each by its name in the schema, with the value that changes nothing."""
    proto = case.parts.nodes[node.place]
    if (schema := schema_of(proto, case.parts)) is None:
        return
    given = {each.name for each in proto.attribute}
    given |= {formal.name for formal, name in zip(schema.inputs, proto.input) if name}
    for name in sorted({*schema.attributes, *(formal.name for formal in schema.inputs)} - given):
        rules = (rule for (op, key), rule in _IMPLIED.items() if key == name and proto.op_type.startswith(op))
        if name in schema.attributes and (default := schema.attributes[name].default_value).type:
            yield name, helper.get_attribute_value(default)
        elif rule := next(rules, None):
            operands, results = (
                [case.recorded(one)[0] for one in each if one] for each in (proto.input, proto.output)
            )
            are_tensors = all(isinstance(each, np.ndarray) for each in (*operands, *results))
            if are_tensors and np.size(value := rule(operands, results)) and value is not None:
                yield name, value
