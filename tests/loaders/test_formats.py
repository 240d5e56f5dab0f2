"""What a file is taken for, and that our own parsers answer whatever it holds."""

import random

import pytest
from onnx import helper, parser

from graphrift.cli.options import parse_duration, parse_shard
from graphrift.errors import UsageError
from graphrift.ir.types import TensorType
from graphrift.loaders.formats import identify
from graphrift.loaders.inputs import read_feeds
from graphrift.loaders.loading import FileError, Request
from graphrift.loaders.onnx_reading import parse_model
from graphrift.text import as_text
from graphrift.triage.normalize import normalize

ONNX = '<ir_version: 8, opset_import: ["" : 18]>\ng (float[2] x) => (float[2] y) {\n  y = Relu(x)\n}\n'
FX = 'def forward(self, x: "f32[2]"):\n    y: "f32[2]" = torch.ops.aten.relu.default(x)\n    return (y,)\n'
JSON = '[{"x": [1.5, NaN]}, {"x": [-2, 1e3]}]\n'
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="paste.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return saved


def test_text_comes_back_from_each_encoding():
    rows = [*ONNX.splitlines(), *FX.splitlines(), JSON.strip(), "# Größe à “x”", "#" * 40]
    rng = random.Random(0)
    for _ in range(60):
        chosen = rng.sample(rows, rng.randint(2, len(rows)))
        for encoding in ENCODINGS:
            assert as_text(rng.choice(["\n", "\r\n", "\r"]).join(chosen).encode(encoding)) == "\n".join(
                chosen
            )


@pytest.mark.parametrize(
    "paste",
    [
        "```\n{}```\n",
        "It fails on this:\n\n```onnx\n{}```\nThanks!",
        "```console\n$ pip list\n```\n~~~ text\n{}~~~",
        "```\n{}",
    ],
)
@pytest.mark.parametrize("name", ["paste.txt", "issue.md", "model.onnxtxt"])
def test_onnx_text_in_a_fence_is_read(saved, paste, name):
    path = saved(paste.format(ONNX), name)
    assert identify(path).name == "ONNX"
    assert parse_model(path) == (parser.parse_model(ONNX), True)


def test_an_error_in_a_fence_has_the_line_of_the_file(saved):
    with pytest.raises(FileError, match="line: 5"):
        parse_model(saved(f"Look:\n```\n{ONNX.replace('y = ', 'y ')}```"))


def test_inputs_in_a_fence_are_read(saved):
    feeds = read_feeds(saved(f"```json\n{JSON}```"), {"x": TensorType("float32", (2,))})
    assert feeds[1]["x"].tolist() == [-2, 1000]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["paste.txt", "paste.onnxtxt"])
def test_a_form_that_cannot_be_run_is_named_with_what_to_send(saved, name):
    import onnx_ir

    model = parser.parse_model(ONNX)
    for text, what in [
        (helper.printable_graph(model.graph), "printable_graph.*to_text"),
        (str(onnx_ir.from_proto(model)), "onnx_ir.*to_text"),
        ("graph(%x : Float(2)):\n  %y : Float(2) = aten::relu(%x)\n  return (%y)", "TorchScript.*script"),
        ("Sequential(\n  (0): Linear(in_features=2, out_features=2)\n)", "torch module.*script"),
    ]:
        with pytest.raises(FileError, match=what):
            identify(saved(f"```\n{text}\n```", name))


def test_text_that_took_exponential_time_is_answered(saved):
    from graphrift.loaders.formats import is_graph_def_text

    banner = f"{'#' * 400}\n# A label map\n{'#' * 400}\n"
    assert not is_graph_def_text(banner + 'item { id: 1 name: "cat" }')
    assert is_graph_def_text(banner + 'node { name: "x" }')
    with pytest.raises(FileError, match="not in a format"):
        identify(saved("<!---->" * 70))
    assert normalize("Error: [" + "unk__" * 100).startswith("Error: [unk__")


def damaged(text, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        piece = rng.choice(
            [*"()[]{}<>'\"\\\n\0:;,=%#.*`é-9", "```\n", text[rng.randrange(len(text) + 1) :][:9]]
        )
        text = text[:start] + piece * rng.choice([0, 1, 1, 2, 300]) + text[start + rng.randrange(4) :]
    return text


@pytest.mark.parametrize(("text", "name"), [(ONNX, "m.onnxtxt"), (FX, "m.fx"), (JSON, "m.json")])
def test_a_damaged_file_is_read_or_refused_with_its_name(saved, text, name):
    rng, refused = random.Random(0), 0
    for _ in range(200):
        path = saved(damaged(text, rng), name)
        try:
            if name.endswith(".json"):
                read_feeds(path, {"x": TensorType("float32", (2,))})
            else:
                identify(path).loader(path).survey(Request(path))
        except UsageError as error:
            assert str(error).startswith(str(path))
            refused += 1
    assert 100 < refused < 200


@pytest.mark.parametrize(("parse", "text"), [(parse_duration, "1h30m2.5s"), (parse_shard, "12/40")])
def test_a_damaged_option_is_read_or_refused(parse, text):
    rng, read = random.Random(0), 0
    for _ in range(500):
        try:
            read += bool(parse(damaged(text, rng)))
        except ValueError as error:
            assert "is not a" in str(error)
    assert 0 < read < 500
