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
model (float[2,2] x0) => (float[2,2] v11)
<float c3 = {2.0}, int64[1] k0 = {1}, float c8 = {1.0}> {
    v1 = ReduceSum(x0)
    v2 = Add(x0, v1)
    v4 = Pow(v2, c3)
    v5 = ReduceSum<keepdims = 0>(v4, k0)
    v9 = Add(v5, c8)
    v10 = Sqrt(v9)
    v11 = Div(v2, v10)
}""")
feed = {"x0": np.array([[-1.0, -1.0], [-3.0, 1.0]], "float32")}
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
expected = ort.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]
core = ov.Core()
network = core.read_model(model.SerializeToString())
config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
actual = core.compile_model(network, "CPU", config)(feed)[0]
np.testing.assert_allclose(actual, expected, rtol=0.0001, atol=1.7e-05, strict=True)
