"""A toy compiler on the command line: `python acmec.py MODEL.onnx INPUTS.npz OUTPUTS.npz`.

It offers a few operators on float32 tensors, which it stores as float16.
"""

import sys

import numpy as np
import onnx

KERNELS = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "MatMul": np.matmul,
    "Relu": lambda x: np.maximum(x, 0),
    "Tanh": np.tanh,
}


def stored(array):
    if array.dtype != np.float32:
        sys.exit(f"acmec: {array.dtype} is not offered")
    return array.astype(np.float16).astype(np.float32)


model_file, input_file, output_file = sys.argv[1:]
graph = onnx.load(model_file).graph
for node in graph.node:
    if node.op_type not in KERNELS:
        sys.exit(f"acmec: {node.op_type} is not offered")
given = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
values = {name: stored(array) for name, array in (given | dict(np.load(input_file))).items()}
for node in graph.node:
    values[node.output[0]] = stored(KERNELS[node.op_type](*(values[name] for name in node.input)))
np.savez(output_file, **{output.name: values[output.name] for output in graph.output})
