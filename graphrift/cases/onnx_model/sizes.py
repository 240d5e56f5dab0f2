"""The limits on what an ONNX model computes."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from graphrift.cases.limits import GIB, TENSOR_BYTES, require_within
from graphrift.cases.onnx_model.plan import Step
from graphrift.cases.onnx_model.protos import declaration, declared_type, is_numeric

VALUE_BYTES = 4 * GIB
"""Of all that a model computes, since reduction needs every value."""
STEPS = 500_000
"""Nodes run for one feed. It ends a loop that never would."""
TOO_MANY_STEPS = f"one call runs more than the limit of {STEPS:,} nodes; give its loops fewer trips"


def require_small_results(step: Step, operands: Sequence[Any]) -> None:
    """Shape inference on the actual operands knows the sizes that only come about at run time."""
    node = NodeProto.FromString(step.anonymous)
    arrays = {name: array for name, array in zip(node.input, operands) if name}
    if not all(isinstance(array, np.ndarray) and not array.dtype.hasobject for array in arrays.values()):
        return
    try:
        types = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, step.opset, node.domain),
            node,
            {name: declaration(name, array).type for name, array in arrays.items()},
            {name: numpy_helper.from_array(array) for name, array in arrays.items() if array.size <= 16},
            opset_imports=[helper.make_opsetid(*entry) for entry in step.opsets],
        )
    except (
        onnx.defs.SchemaError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
        ValueError,
    ):
        return  # The kernel says better what is wrong.
    for name, type_ in types.items():
        if is_numeric(value := helper.make_value_info(name, type_)):
            dtype, shape = declared_type(value)
            size = prod(dim if isinstance(dim, int) else 1 for dim in shape) * np.dtype(dtype).itemsize
            require_within(size, TENSOR_BYTES, f"the result {step.outputs[0]!r} of {step.op}")
