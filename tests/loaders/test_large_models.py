"""Large weights reach workers as shared files, and a deep model is halved before anything else is tried."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper

from graphrift.cases.stored import load_case
from graphrift.loaders import onnx_loader, pt2_loader
from graphrift.loaders.loading import Request
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.reduction.search import Search
from graphrift.routes import BUILT_IN
from graphrift.runner import wire
from graphrift.runner.messages import Task

SIDE = 1100
# It needs the weight as it is, so no reduction can make the case small.
FAULT = f"""
def run(model):
    for tensor in model.graph.initializer:
        if len(tensor.raw_data) == 4 * {SIDE} ** 2:
            tensor.raw_data = bytes(len(tensor.raw_data))
"""


def sent_bytes(case, shelf):
    return len(wire.framed(Task(case.program(), (), case.feeds).packed(shelf)))


@pytest.fixture
def wide(tmp_path):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 18]>
        g (float[1,{SIDE}] x) => (float[1,{SIDE}] y) {{ p = MatMul(x, w)  y = Neg(p) }}"""
    )
    weight = np.random.default_rng(0).normal(0, 0.1, (SIDE, SIDE)).astype("f")
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    onnx.save(model, tmp_path / "wide.onnx")
    return tmp_path / "wide.onnx"


def test_variants_of_an_onnx_model_share_one_file(wide, workers, tmp_path):
    case = onnx_loader.load(Request(wide), workers).case
    [shorter] = case.without(["neg"])
    assert max(sent_bytes(case, tmp_path), sent_bytes(shorter, tmp_path)) < 50_000
    assert [path.stat().st_size for path in (tmp_path / "weights").iterdir()] == [4 * SIDE**2]
    assert judge(workers, Trial(BUILT_IN["ort"], shorter)).outcome == "passed"
    assert load_case("onnx", case.files()).model == onnx.load(wide)


def test_a_finding_that_keeps_its_large_weight_stands_alone(check_files, wide, tmp_path):
    (tmp_path / "fault.py").write_text(FAULT)
    status, [folder] = check_files(wide, "--onnx-pass", f"{tmp_path / 'fault.py'}:run")
    assert (status, json.loads((folder / "finding.json").read_text())["ops"]) == (1, ["matmul"])
    done = subprocess.run([sys.executable, folder / "repro.py"], capture_output=True, text=True)
    assert "Not equal to tolerance" in done.stderr


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_torch_model_gets_its_weights_from_files(workers, tmp_path, dtype):
    torch.manual_seed(0)
    model, x = torch.nn.Linear(2 * SIDE, SIDE).to(dtype), torch.randn(1, 2 * SIDE).to(dtype)
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "wide.pt2")
    case = pt2_loader.load(Request(tmp_path / "wide.pt2"), workers).case
    assert sent_bytes(case, tmp_path) < 100_000
    wanted = model(x).float().detach()
    np.testing.assert_allclose(case.expected()[0][0].astype("f"), wanted, rtol=0.02, atol=1e-3)
    assert judge(workers, Trial(BUILT_IN["aot-eager"], case)).outcome == "passed"


@pytest.mark.parametrize("place", [3, 199, 396])
def test_a_deep_model_costs_few_times_its_own_size_to_reduce(load_graph, place):
    ops = ["Sin" if n == place else "Cos" if n == place + 1 else "Neg" for n in range(400)]
    body = " ".join(f"x{n + 1} = {op}(x{n})" for n, op in enumerate(ops))
    judged = []

    def fails(case):
        judged.extend(names := [operation.op for operation in case.operations()])
        return {"sin", "cos"} <= set(names)

    search = Search(load_graph(f"g (float[2] x0) => (float[2] x400) {{ {body} }}").case, fails)
    search.run(cosmetic=False)
    assert len(search.case.operations()) == 2
    assert len(judged) < 4 * 400
