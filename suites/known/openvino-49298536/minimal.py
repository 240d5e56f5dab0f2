import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None
import onnx
import openvino as ov

model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 18]>
model (float[1] x2) => (float[1] v20)
   <bool c3 =  {0}> {
   v20 = If (c3) <then_branch: graph = body0 () => (float[1] v7)
      <float c6 =  {0.25}> {
      v7 = Dropout (x2, c6)
   }, else_branch: graph = body1 () => (float[1] t2) {
      t2 = Identity (x2)
   }>
}""")
ov.Core().read_model(model.SerializeToString())
