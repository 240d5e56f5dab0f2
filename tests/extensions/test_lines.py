"""What of a user's pass ran."""

import json
from pathlib import Path

import pytest

from graphrift.campaign.batch import CaseResult
from graphrift.campaign.lines import analysis, lines_so_far
from graphrift.campaign.variants import LEAST_TRACED, STRIDE, Variants, lineage
from graphrift.cli import main
from graphrift.extensions.loading import Extensions, pass_routes
from graphrift.extensions.user_file import UserFile
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.reports.summary import Lines

ONNX_PASS = """\
# coding: latin-1
def table():
    return {"Relu": "é"}


NAMES = table()


def run(model):
    for node in model.graph.node:
        if node.op_type in NAMES:
            node.name = str(
                NAMES[node.op_type]
            )
        if node.op_type == "GroupQueryAttention":
            raise AssertionError("never <reached>")
    return model


if __name__ == "__main__":
    run(None)
"""
FX_PASS = """\
def run(module):
    for node in module.graph.nodes:
        if "tanh" in str(node.target):
            raise KeyError("tanh")
    return module
"""


def test_a_run_lists_what_never_ran(tmp_path, monkeypatch, capsys, inline):
    monkeypatch.chdir(tmp_path)
    Path("my [1].py").write_text(ONNX_PASS, "latin-1")
    Path("m.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["" : 18]> g (float[4] x) => (float[4] y) {y = Relu(x)}'
    )
    with pytest.raises(SystemExit, match="0"):
        main(["check", "m.onnxtxt", "--onnx-pass", "my [1].py:run", "--jobs", "1", "--out", "run"])
    said = capsys.readouterr().out
    assert "9 of the 10 statements of my [1].py ran" in said
    assert 'my [1].py:16: raise AssertionError("never <reached>")' in said
    lines = json.loads(Path("run/summary.json").read_text())["routes"]["onnx-pass"]["lines"]
    assert [number for number, _ in lines["missed"]] == [16]
    assert "never &lt;reached&gt;" in Path("run/index.html").read_text()


def test_an_fx_pass_is_measured_even_where_it_raises(workers):
    (route,) = pass_routes(Extensions(fx_passes=(UserFile("nowhere/measured.py", FX_PASS, "run"),)))
    missed = []
    for op in ("relu", "tanh"):
        g = Builder(SeededChoices(), Target("torch"), symbolic=False, style={})
        trial = Trial(route, g.finish(g.apply(op, g.input("float32", (2,)), spelling=0)))
        missed.append(analysis(route.measured, lines_so_far(workers, trial, Verdict("passed"))).missed)
    assert missed == [[(4, 'raise KeyError("tanh")')], []]


def test_a_case_that_reaches_a_new_line_is_varied_and_so_is_such_a_variant():
    variants, usual = Variants(), CaseResult("passed", generator="chain", fired=[], lines=[1])
    for item in range(LEAST_TRACED):
        variants.record(item, usual._replace(lines=[1, 2] if item >= 5 else [1]))
    items = variants.take(1000)
    assert {item % STRIDE for item in items} == {0, 5}
    variants.record(items[-1], usual._replace(lines=[1, 2, 3]))
    children = variants.take(20)
    assert {tuple(lineage(item)) for item in children} == {(items[-1] % STRIDE, items[-1])}
    assert set(variants.generators(children).values()) == {"chain"}


def test_shards_miss_only_what_all_of_them_miss():
    first, second = (Lines("a.py", "same", 9, [(n, "x") for n in missed]) for missed in ([1, 2], [2, 3]))
    assert first.then(second).missed == [(2, "x")]
    assert first.then(edited := Lines("a.py", "other", 9, [(7, "y")])) == edited
