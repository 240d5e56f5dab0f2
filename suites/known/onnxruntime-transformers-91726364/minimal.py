import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.transformers import optimizer

model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 18]>
model (float[2,2,1,1] x0, float[1] x5, float[1] x6) => (float[2,2,1,1] v14)
   <float c7 =  {1e-05}> {
   v1 = Relu (x0)
   v2 = ReduceMean (v1)
   t0 = Sub (v1, v2)
   v3 = Mul (t0, t0)
   v4 = ReduceMean (v3)
   v8 = Add (v4, c7)
   t1 = Sqrt (v8)
   v9 = Reciprocal (t1)
   v10 = Mul (v9, x5)
   v11 = Mul (v1, v10)
   v12 = Mul (v2, v10)
   v13 = Sub (x6, v12)
   v14 = Add (v11, v13)
}""")
x0 = np.array([-3.0, -1.0, -2.0, 1.0], "float32").reshape(2, 2, 1, 1)
feed = {"x0": x0, "x5": np.array([2.0], "float32"), "x6": np.array([-3.0], "float32")}
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
expected = ort.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]
fusions = optimizer.FusionOptions("bert")
fusions.use_raw_attention_mask()
model = optimizer.optimize_by_fusion(model, "bert", optimization_options=fusions).model
actual = ort.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]
np.testing.assert_allclose(actual, expected, rtol=0.0001, atol=4.3e-05, strict=True)
