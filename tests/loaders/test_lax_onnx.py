"""ONNX models that ONNX Runtime loads and the checker does not, long loops, and inputs that must fit."""

import json

import numpy as np
import pytest

from graphrift.loaders import onnx_loader
from graphrift.loaders.loading import FileError, Request
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN

HEADER = '<ir_version: 8, opset_import: ["" : 17]>\n'
RMS_NORM = f"""{HEADER}g (float[3,4] x) => (float[3,4] y) <float[4] gain = {{0.5, -1, 2, 3}}> {{
  y = SimplifiedLayerNormalization<axis=-1, epsilon=0.00001>(x, gain)
}}"""
UNLISTED = """<ir_version: 3, opset_import: ["" : 8]>
g (float[2] x) => (float[2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }"""
LOOP = """g (float[1] x) => (float[1] y) <int64 n = {%d}, bool t = {1}> {
  y = Loop(n, t, x) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] e) { d = %s \n e = Neg(a) }>
}"""


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="model.onnxtxt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return saved


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (RMS_NORM, "No Op registered for SimplifiedLayerNormalization"),
        (UNLISTED, "w in initializer but not in graph input"),
        (HEADER + "g (float[2] x) => (float[2] y) { y = Neg(t)\n t = Relu(x) }", "out of order"),
        (
            HEADER + "g (float[2] x) => (float[2] y) <float[5] t> { t = Relu(x)\n y = Neg(t) }",
            "declares shapes",
        ),
        (HEADER + "g (float[2] x) => (float[2] y) { y = com.microsoft.Gelu(x) }", "does not import"),
        (HEADER + "g (float[2] x) => (y) { y = Neg(x) }", "required but missing"),
    ],
    ids=["operator", "weight", "order", "shape", "domain", "type"],
)
def test_a_flawed_model_is_compared_with_a_warning(saved, workers, text, note):
    found = onnx_loader.load(Request(saved(text)), workers)
    assert any(note in text for text in found.notes)
    names = ("ort", "onnxscript", "onnxsim", "onnx-version")
    outcomes = [judge(workers, Trial(BUILT_IN[name], found.case)).outcome for name in names]
    assert outcomes[0] == "passed"
    assert set(outcomes) <= {"passed", "unsupported"}


@pytest.mark.parametrize(
    ("statement", "symptoms"),
    [("pass", []), ("model.graph.node[0].output[0] = 'z'", ["invalid-output"])],
    ids=["the same flaw", "another"],
)
def test_an_output_is_invalid_only_in_new_ways(check_files, saved, statement, symptoms):
    change = saved(f"def run(model):\n    {statement}\n    return model\n", "change.py")
    status, found = check_files(saved(RMS_NORM), "--onnx-pass", f"{change}:run")
    assert [json.loads((folder / "finding.json").read_text())["symptom"] for folder in found] == symptoms
    assert status == len(symptoms)


def test_a_model_that_nothing_loads_is_refused(saved, workers):
    with pytest.raises(FileError, match="is not a valid ONNX model: No Op registered for Foo"):
        onnx_loader.load(Request(saved(HEADER + "g (float[2] x) => (float[2] y) { y = Foo(x) }")), workers)


def test_a_long_loop_is_evaluated(saved, workers):
    case = onnx_loader.load(Request(saved(HEADER + LOOP % (6001, "Identity(c)"))), workers).case
    assert case.expected()[0][0] == -case.feeds[0]["x"]


@pytest.mark.parametrize("condition", ["Identity(c)", "Or(c, c)"])
def test_an_endless_loop_is_refused_before_it_is_evaluated(saved, workers, monkeypatch, condition):
    monkeypatch.delattr("graphrift.cases.onnx_model.evaluate.trace")
    with pytest.raises(FileError, match="limit of 500,000 nodes; give its loops fewer trips"):
        onnx_loader.load(Request(saved(HEADER + LOOP % (10**12, condition))), workers)


@pytest.mark.parametrize(
    ("graph", "combine"),
    [
        (
            "(float[n] x, int64[3] s) => (int64 y) { p = SplitToSequence(x, s)\n y = SequenceLength(p) }",
            np.sum,
        ),
        ("(float[9] x, int64[2] s) => (float[a] y) { r = Relu(x)\n y, z = Split(r, s) }", np.sum),
        ("(float[12] x, int64[3] s) => (float[a,b,c] y) { y = Reshape(x, s) }", np.prod),
    ],
)
def test_made_sizes_add_up(load_graph, graph, combine):
    feeds = load_graph(f"g {graph}").case.feeds
    assert len(feeds) == onnx_loader.FEEDS
    assert all(combine(feed["s"]) == feed["x"].size for feed in feeds)


def test_made_inputs_include_hard_values(load_graph):
    _, hard = load_graph("g (float[16] x) => (float[16] y) { y = Tanh(x) }").parts
    values = np.concatenate([feed["x"] for feed in hard.case.feeds])
    assert np.isnan(values).any()
    assert np.abs(values[np.isfinite(values)]).max() > 1e10


def test_inputs_that_a_file_lacks_are_made_to_fit_the_others(load_graph, saved):
    graph = "g (float[n] x, float[n,2] y) => (float[2] z) { z = MatMul(x, y) }"
    [feed] = load_graph(graph, inputs=saved('{"x": [1, 2, 3, 4, 5, 6, 7]}', "x.json")).case.feeds
    assert (feed["x"].tolist(), feed["y"].shape) == ([1, 2, 3, 4, 5, 6, 7], (7, 2))


def test_unreadable_files_do_not_stop_the_others(check_files, saved, tmp_path, capsys):
    endless = saved(HEADER + LOOP % (10**12, "Identity(c)"), "endless.onnxtxt")
    assert check_files(tmp_path / "absent.onnx", endless, saved(UNLISTED), "--route", "ort") == (2, [])
    error = capsys.readouterr().err
    assert "absent.onnx: cannot be read" in error
    assert "endless.onnxtxt: is too large" in error
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["routes"]["ort"]["passed"]
    assert "not checked" in json.dumps(summary)


def test_each_of_several_files_has_its_own_verdict(check_files, saved, capsys):
    fault = "def run(model):\n    if model.graph.node[0].op_type == 'Sin':\n        raise KeyError(1)\n"
    graph = HEADER + "g (float[2] x) => (float[2] y) { y = %s(x) }"
    ops = {"first": "Sin", "again": "Sin", "right": "Cos", "random": "RandomNormalLike"}
    paths = [saved(graph % op, f"{name}.onnxtxt") for name, op in ops.items()]
    status, [folder] = check_files(*paths, "--onnx-pass", f"{saved(fault, 'fault.py')}:run")
    lines = capsys.readouterr().out.splitlines()
    failing = [line.rpartition("/")[2] for line in lines if "fails on" in line]
    assert failing == [
        f"{name}.onnxtxt: fails on onnx-pass with {folder.name}" for name in ("first", "again")
    ]
    warned = [line.rpartition("/")[2] for line in lines if line.startswith("warning") and ".onnxtxt" in line]
    assert (status, warned) == (1, ["random.onnxtxt: no value was compared"])
