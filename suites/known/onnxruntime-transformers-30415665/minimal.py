import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnx
import onnxruntime as ort
from onnxruntime.transformers import optimizer

model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 18]>
model (float[3,3,4] v4) => (float[3,3,4] v7, float[3,3,4] v12)
<float c5 = {1.4142135}, float c8 = {1.0}, float c11 = {0.5}> {
    v6 = Div(v4, c5)
    v7 = Erf(v6)
    v9 = Add(v7, c8)
    v10 = Mul(v9, v4)
    v12 = Mul(c11, v10)
}""")
fusions = optimizer.FusionOptions("bert")
fusions.use_raw_attention_mask()
model = optimizer.optimize_by_fusion(model, "bert", optimization_options=fusions).model
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
ort.InferenceSession(model.SerializeToString(), options)
