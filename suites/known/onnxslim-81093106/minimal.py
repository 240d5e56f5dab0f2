import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnx
import onnxslim

model = onnx.parser.parse_model("""
<ir_version: 3, opset_import: ["" : 10]>
model (float[1] t0, int64[1] k1, int64[1] k2) => (float[1] v9)
   <int64[1] k1 =  {0}, int64[1] k2 =  {1}> {
   v9 = Slice (t0, k1, k2)
}""")
onnx.checker.check_model(onnxslim.slim(model), full_check=True)
