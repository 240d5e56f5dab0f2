"""What a stored ONNX model may not do."""

from onnx import TensorProto

from graphrift.cases.onnx_model.case import OnnxCase
from graphrift.cases.onnx_model.protos import tensors
from graphrift.ir.types import require


def confine(case: OnnxCase) -> None:
    """A stored model holds its own weights. One that names a file would have that file read."""
    for tensor in tensors(case.model):
        require(
            tensor.data_location != TensorProto.EXTERNAL, f"the tensor {tensor.name!a} is in another file"
        )
