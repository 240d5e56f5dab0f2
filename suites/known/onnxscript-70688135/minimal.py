import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnx
import onnxscript.optimizer

model = onnx.parser.parse_model("""
<ir_version: 3, opset_import: ["" : 11]>
model (float[1] v10, int64[2] t0) => (float[1,1] v12) {
   v12 = Reshape (v10, t0)
}""")
onnx.checker.check_model(onnxscript.optimizer.optimize(model), full_check=True)
