"""What people export: bfloat16, autocast, complex numbers, dropout, control flow and library operators."""

import json

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch import nn

from graphrift.campaign.proof import smallest_error
from graphrift.loaders import fx_loader, pt2_loader
from graphrift.loaders.loading import Request
from graphrift.numerics.standard import STRICT
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN

QUANTIZED = torch.ops.quantized_decomposed


class Applied(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.linear, self.function = nn.Linear(4, 4), function

    def forward(self, *inputs):
        return self.function(self.linear, *inputs)


def autocast(linear, x):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        y = linear(x)
    return y.float().sin(), y


def quantized(linear, x):
    grid = 0.1, 0, -128, 127, torch.int8
    return QUANTIZED.dequantize_per_tensor(QUANTIZED.quantize_per_tensor(x, *grid), *grid)


def looped(linear, x):
    return torch.while_loop(
        lambda i, a: i < 3, lambda i, a: (i + 1, a.sin() + x), (torch.tensor(0), x.cos())
    )[1]


X = torch.linspace(-2, 2, 12).view(3, 4)
MODELS = {
    "bfloat16": (lambda linear, x: linear(x).tanh(), [X.bfloat16()], ["bfloat16"]),
    "autocast": (autocast, [X], ["float32", "bfloat16"]),
    "complex": (lambda linear, x, z: linear(x) * z, [X, torch.polar(X.exp(), X)], ["float32"]),
    "dropout": (
        lambda linear, x: nn.functional.dropout(linear(x), 0.3) + torch.rand_like(x),
        [X],
        ["float32"],
    ),
    "while_loop": (looped, [X], ["float32"]),
    "custom": (quantized, [X], ["float32"]),
}


@pytest.mark.parametrize("name", MODELS)
def test_its_values_are_compared(workers, tmp_path, name):
    function, inputs, dtypes = MODELS[name]
    torch.manual_seed(0)
    model = Applied(function).to(inputs[0].dtype)
    torch.export.save(torch.export.export(model, tuple(inputs)), tmp_path / "model.pt2")
    case = pt2_loader.load(Request(tmp_path / "model.pt2"), workers).parts[0].case
    expected = case.expected()
    assert [array.dtype.name for array in expected[0][: len(dtypes)]] == dtypes
    if name != "dropout":
        own = model(*inputs)
        own = torch.view_as_real(own) if name == "complex" else own[0] if name == "autocast" else own
        np.testing.assert_allclose(expected[0][0].astype("float32"), own.float().detach(), rtol=1e-6)
    assert judge(workers, Trial(BUILT_IN["aot-eager"], case)).outcome == "passed"
    doubled = [[row[0] + row[0], *row[1:]] for row in expected]
    assert Reference(case).compare(doubled).mismatch


def test_an_error_of_a_tenth_shows_in_bfloat16(workers, tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 8)).bfloat16()
    torch.export.save(torch.export.export(model, (torch.randn(4, 64).bfloat16(),)), tmp_path / "model.pt2")
    case = pt2_loader.load(Request(tmp_path / "model.pt2"), workers).case
    route = BUILT_IN["aot-eager"]
    assert judge(workers, Trial(route, case, {"backend": "aot_eager_decomp_partition"})).outcome == "passed"
    assert smallest_error(case, route.profile.standard) <= 0.1


def test_a_python_divisor_is_rounded_to_the_tensors_dtype(workers, tmp_path):
    (tmp_path / "mod.fx").write_text('def forward(self, x: "bf16[1]"):\n  z: "bf16[1]" = x % 0.3\n  return z')
    (tmp_path / "x.json").write_text('{"x": [-0.3]}')
    case = fx_loader.load(Request(tmp_path / "mod.fx", tmp_path / "x.json"), workers).case
    [[zero, x]] = case.expected()
    unrounded = (x.astype("float32") % 0.3).astype(x.dtype)
    assert (zero[0], Reference(case).compare([[unrounded, x]], standard=STRICT).mismatch.symptom) == (
        0,
        "wrong-value",
    )


def test_inputs_that_a_file_lacks_are_made_to_fit_the_others(workers, tmp_path):
    text = 'def forward(self, x: "f32[s0, 2]", y: "f32[s0, 2]"):\n  z: "f32[s0, 2]" = x + y\n  return z'
    (tmp_path / "add.fx").write_text(text)
    (tmp_path / "some.json").write_text(json.dumps({"y": [[1, 2]] * 7}))
    found = fx_loader.load(Request(tmp_path / "add.fx", tmp_path / "some.json"), workers)
    [feed] = found.case.feeds
    assert (feed["x"].shape, feed["y"].tolist()) == ((7, 2), [[1, 2]] * 7)
    assert found.notes == ["its inputs file lacks x, so values were made for that"]
