import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnx.version_converter
import onnxruntime as ort

model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 18]>
model (float[2,2] v18) => (float[2,2] v19) {
    v19 = Softmax<axis = -2>(v18)
}""")
feed = {"v18": np.array([[1.0, -1.0], [2.0, 2.0]], "float32")}
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
expected = ort.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]
model = onnx.version_converter.convert_version(model, 12)
actual = ort.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]
np.testing.assert_allclose(actual, expected, rtol=0.0001, atol=2.8e-06, strict=True)
