import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.transformers import optimizer

model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 18]>
model (float[1,1,1] v9) => (float[1,1,1,1] v20)
<float c10 = {2.0}, int64[1] k0 = {-1}, float c13 = {0.0001}, float[1,1,1,1] c16 = {1.0},
 float[1] c19 = {-1.0}> {
    v11 = Pow(v9, c10)
    v12 = ReduceMean<keepdims = 1>(v11, k0)
    v14 = Add(v12, c13)
    v15 = Sqrt(v14)
    v17 = Div(c16, v15)
    v18 = Mul(v9, v17)
    v20 = Mul(c19, v18)
}""")
feed = {"v9": np.array([2.0], "float32").reshape(1, 1, 1)}
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
expected = ort.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]
fusions = optimizer.FusionOptions("bert")
fusions.use_raw_attention_mask()
model = optimizer.optimize_by_fusion(model, "bert", optimization_options=fusions).model
actual = ort.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]
np.testing.assert_equal(actual.shape, expected.shape)
