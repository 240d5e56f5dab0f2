"""Real exported programs and printed graphs, through `check`, `inspect` and `replay`."""

import json
import re
import runpy
import zipfile
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import nn

from graphrift.loaders import fx_loader, pt2_loader
from graphrift.loaders.loading import FileError, Request
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN
from graphrift.triage.store import read_case

AUTO = torch.export.Dim.AUTO

FAULTY_PASS = """\
import torch

def swap(module):
    for node in module.graph.nodes:
        if node.target is torch.ops.aten.gelu.default and "aten.linear" in str(node.args[0].target):
            node.target = torch.ops.aten.relu.default
    return module
"""

TEXT = """\
class GraphModule(torch.nn.Module):
    def forward(self, s0: "Sym(s0)", x: "f32[s0, 4]", y: "f32[2*s0, 4]"):
        # File: café.py:3 in forward
        cat: "f32[2*s0, 4]" = torch.ops.aten.cat.default([x, x]);  x = None
        add: "f32[2*s0, 4]" = cat + y;  cat = y = None
        view: "f32[s0, 8]" = add.view(s0, -1);  add = None
        return (view,)
"""


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 16)
        self.block = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, activation="gelu")
        self.head = nn.Linear(16, 50)

    def forward(self, ids):
        logits = self.head(self.block(self.embedding(ids)))
        return {"logits": logits, "best": logits.topk(3).indices}


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x, steps, *, scale):
        with torch.no_grad():
            self.total.add_(x * steps)
        return torch.cond(x.sum() > 0, lambda t: t + 1, lambda t: t - 1, (self.total * scale,))


def saved(path, model, *args, **options):
    torch.export.save(torch.export.export(model.eval(), args, **options), path)
    return path


@pytest.fixture(scope="module")
def transformer(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("models") / "transformer.pt2"
    return saved(path, Transformer(), torch.randint(50, (2, 7)), dynamic_shapes=({1: AUTO},))


def test_a_cnn_passes_on_its_example_and_at_other_sizes_in_range(load, workers, tmp_path):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten()
    model, image = nn.Sequential(*layers, nn.Linear(36, 5), nn.Softmax(-1)), torch.randn(5, 3, 8, 8)
    batch = torch.export.Dim("batch", min=3, max=6)
    case = load(saved(tmp_path / "cnn.pt2", model, image, dynamic_shapes=({0: batch},)))
    np.testing.assert_allclose(case.expected()[0][0], model(image).detach(), rtol=1e-5)
    assert [len(feed["input"]) for feed in case.feeds] == [5, 3, 6]
    for route in ("fx", "export"):
        assert judge(workers, Trial(BUILT_IN[route], case)).outcome == "passed"


def test_a_transformer_passes_with_indices_that_fit_its_table(load, workers, transformer):
    case = load(transformer)
    assert len({feed["ids"].shape for feed in case.feeds}) == 3
    assert all(2 < feed["ids"].max() < 50 for feed in case.feeds)
    assert judge(workers, Trial(BUILT_IN["export"], case)).outcome == "passed"


def test_a_faulty_pass_is_reduced_to_its_two_nodes(check_files, transformer, workers, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY_PASS)
    before = transformer.read_bytes()
    status, (folder,) = check_files(transformer, "--fx-pass", f"{tmp_path}/faulty.py:swap")
    finding = json.loads((folder / "finding.json").read_text())
    assert (status, finding["symptom"], finding["ops"]) == (1, "wrong-value", ["linear", "gelu"])
    assert set(read_case(folder).graph.constants) == {"p_block_linear1_weight"}
    assert len((folder / "repro.py").read_text()) < 4000
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        runpy.run_path(str(folder / "repro.py"))
    assert transformer.read_bytes() == before


def test_buffers_keywords_numbers_and_branches(load, workers, tmp_path):
    arguments = {"kwargs": {"scale": torch.tensor(2.0)}}
    case = load(saved(tmp_path / "state.pt2", Stateful(), torch.ones(3), 5, **arguments))
    assert list(case.feeds[0]) == ["x", "scale", "b_total"]
    result, *_, total = case.expected()[0]
    assert (result.tolist(), total.tolist()) == ([11] * 3, [5] * 3)


def test_inspect_lists_an_exported_program(transformer, workers, monkeypatch):
    monkeypatch.setattr(pt2_loader, "Workers", lambda: nullcontext(workers))
    ((title, listing),) = pt2_loader.listings(transformer)
    assert (title, listing.inputs[-1]) == ("main", "ids")
    assert listing.nodes[1].op == "torch.ops.aten.embedding.default"


@pytest.mark.parametrize(
    ("feed", "cause"),
    [
        ({"ids": [[1, 2], [3, 50]]}, "does not run on the inputs in .*embedding.*out of range"),
        ({"tokens": [[1]]}, "no input 'tokens'; it takes ids"),
        ({"ids": [1, 2]}, r"the shape \[2\], but the model takes int64\[2,"),
    ],
)
def test_wrong_inputs_are_named(load, transformer, tmp_path, feed, cause):
    (tmp_path / "feed.json").write_text(json.dumps(feed))
    with pytest.raises(FileError, match=cause):
        load(transformer, inputs=tmp_path / "feed.json")


def test_files_that_hold_no_program_are_named(load, transformer, tmp_path):
    (tmp_path / "cut.pt2").write_bytes(transformer.read_bytes()[:5000])
    torch.save({"w": torch.ones(1)}, tmp_path / "weights.pt")
    with zipfile.ZipFile(transformer) as whole, zipfile.ZipFile(tmp_path / "part.pt2", "w") as part:
        for name in whole.namelist():
            part.writestr(name, whole.read(name)[: 200 if name.endswith("model.json") else None])
    causes = {
        "cut.pt2": "is truncated",
        "weights.pt": "holds no exported",
        "part.pt2": "torch .* cannot load",
    }
    for name, cause in causes.items():
        with pytest.raises(FileError, match=f"{name}: {cause}"):
            load(tmp_path / name)


def test_printed_sizes_follow_their_symbols(load, tmp_path):
    (tmp_path / "graph.txt").write_text(TEXT)
    case = load(tmp_path / "graph.txt")
    assert len({len(feed["x"]) for feed in case.feeds}) == 3
    for feed, (view, *_) in zip(case.feeds, case.expected()):
        x, y = feed.values()
        np.testing.assert_array_equal(view, (np.concatenate([x, x]) + y).reshape(len(x), 8))
    assert load(tmp_path / "graph.txt", outputs=["cat"]).output_names() == ["cat"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_text_from_windows_editors_reads_the_same(load, tmp_path, encoding):
    (tmp_path / "clean.txt").write_text(TEXT)
    (tmp_path / "saved.txt").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert load(tmp_path / "saved.txt").program() == load(tmp_path / "clean.txt").program()


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        ("torch.load('a')", "line 5: the operator 'torch.load' is not among"),
        ("torch.ops.aten.from_file.default('a')", "is not among"),
        ("print(cat)", "is not among"),
        ("cat.numpy()", "is not among"),
        ("cat.__class__", "line 5: this attribute is not allowed"),
        ("cat.to(torch.serialization)", "the constant 'torch.serialization' is not allowed"),
        ("self.layer(cat)", "does not say what self.layer is"),
        ("cat + z", "not complete: it never defines z"),
    ],
)
def test_text_that_cannot_be_built_is_refused_before_any_worker_starts(tmp_path, new, cause):
    (tmp_path / "graph.txt").write_text(TEXT.replace("cat + y", new))
    with pytest.raises(FileError, match=f"graph.txt: .*{re.escape(cause)}"):
        fx_loader.survey(Request(tmp_path / "graph.txt"))


def test_text_without_types_says_which_inputs_need_them(load, tmp_path):
    (tmp_path / "code.txt").write_text("def forward(self, a, b):\n    c = a @ b\n    return c\n")
    with pytest.raises(FileError, match="no types for the inputs a, b; give each with --inputs or --shape"):
        load(tmp_path / "code.txt")
    assert load(tmp_path / "code.txt", shapes={"a": (2, 3), "b": (3, 4)}).expected()[0][0].shape == (2, 4)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("f32[s0, 4]", "f32[s0, 4000000000000]", "the input 'x' would take"),
        ("cat + y", "cat.repeat(1000000, 1000000)", "the result of add would take"),
    ],
)
def test_huge_tensors_are_refused_before_they_are_allocated(load, tmp_path, old, new, cause):
    (tmp_path / "graph.txt").write_text(TEXT.replace(old, new))
    with pytest.raises(FileError, match=f"is too large: {cause}"):
        load(tmp_path / "graph.txt")
