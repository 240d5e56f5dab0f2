import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None
import numpy as np
import onnx
import onnxruntime as ort
import openvino as ov

model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 18]>
model (float[1,2,1,6] x0, float[1,1,2,6] v4, float[1,1,2,6] v6) => (float[1,2,2,6] v13)
<int64[1] k0 = {3}, int64[1] k1 = {9223372036854775807}, int64[1] k2 = {3}, int64[1] k3 = {0},
 int64[1] k4 = {3}, int64[1] k5 = {3}> {
    v7 = Slice(x0, k0, k1, k2)
    v8 = Neg(v7)
    v9 = Slice(x0, k3, k4, k5)
    v10 = Concat<axis = -1>(v8, v9)
    v11 = Mul(x0, v4)
    v12 = Mul(v10, v6)
    v13 = Add(v11, v12)
}""")
x0 = np.array([0.0, 0.0, 0.0, -1.0, -1.0, 0.0, 3.0, 1.0, -1.0, 1.0, -1.0, -1.0], "float32").reshape(
    1, 2, 1, 6
)
v4 = np.array([1.0, 1.0, 1.0, 1.0, 1.0, 1.0, -1.0, -1.0, 1.0, -1.0, -1.0, 1.0], "float32").reshape(1, 1, 2, 6)
v6 = np.array([1.0, -1.0, 1.0, 1.0, -1.0, 1.0, -1.0, -1.0, 1.0, -1.0, -1.0, 1.0], "float32").reshape(
    1, 1, 2, 6
)
feed = {"x0": x0, "v4": v4, "v6": v6}
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
expected = ort.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]
core = ov.Core()
network = core.read_model(model.SerializeToString())
config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
actual = core.compile_model(network, "CPU", config)(feed)[0]
np.testing.assert_equal(actual.shape, expected.shape)
