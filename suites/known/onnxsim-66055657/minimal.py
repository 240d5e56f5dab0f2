import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnx
import onnxsim

model = onnx.parser.parse_model("""
<ir_version: 3, opset_import: ["" : 11]>
model (float[1] v1) => (int64[1] t0) {
   t0 = Shape (v1)
}""")
model, _ = onnxsim.simplify(model)
