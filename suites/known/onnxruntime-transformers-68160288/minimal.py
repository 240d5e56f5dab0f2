import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.transformers import optimizer

model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 18]>
model (float[2,2,2] v48, float[2,2,2] v17) => (float[2,2,2] v56)
<float[2,1] c49 = {1.0, -1.0}, float[2] c51 = {-0.634, -0.896}, float[2] c54 = {-1.0, -1.0},
 float[2] c55 = {-1.0, -1.0}> {
    v50 = MatMul(v48, c49)
    v52 = Add(v50, c51)
    v53 = Add(v52, v17)
    v56 = LayerNormalization<axis = -1, epsilon = 1e-05>(v53, c54, c55)
}""")
v48 = np.array([1.0, -2.0, 1.0, -2.0, -1.0, -1.0, -1.0, -1.0], "float32").reshape(2, 2, 2)
v17 = np.array([-1.0, -1.0, 1.0, -1.0, 1.0, -1.0, -1.0, -1.0], "float32").reshape(2, 2, 2)
fusions = optimizer.FusionOptions("bert")
fusions.use_raw_attention_mask()
model = optimizer.optimize_by_fusion(model, "bert", optimization_options=fusions).model
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
ort.InferenceSession(model.SerializeToString(), options).run(None, {"v48": v48, "v17": v17})
