import numpy as np
import onnx
import pytest

from graphrift.cases.onnx_model import OnnxCase, lean, protos


@pytest.fixture
def onnx_case():
    """Makes a case from a graph's text and, by name, the values of its inputs."""

    def make(graph, opset=18, outputs=None, **values):
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}, "my" : 1]>\n{graph}')
        lean.require_valid(model)
        feed = {v.name: np.array(values[v.name], protos.declared_type(v).dtype) for v in model.graph.input}
        return OnnxCase(model, [feed], outputs)

    return make
