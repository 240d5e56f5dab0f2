"""`--against`: only what is right in a second environment is a regression."""

import json
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from graphrift.cli import main
from graphrift.triage.store import Store

# Abs is wrong everywhere. Tanh has broken since 0.0.7, and Sin was broken then.
PASS = """\
import importlib.metadata, os, sys

OLD = importlib.metadata.version("onnxruntime") == "0.0.7"


def run(model):
    for node in model.graph.node:
        if node.op_type in ("Abs", "Sin" if OLD else "Tanh"):
            node.op_type = "Exp"
        if node.op_type == "Cos" and (len(model.graph.node) == 1 or not OLD):
            raise KeyError("cosine")
        if node.op_type == "Erf" and (not OLD or calls() % 3 == 0):
            node.op_type = "Exp"


def calls():
    with open(os.path.join(sys.prefix, "calls"), "a") as file:
        file.write(".")
        return file.tell()
"""


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """Our own packages, but for the version that ONNX Runtime goes by."""
    venv.create(folder := tmp_path_factory.mktemp("old"), symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (site / "ours.pth").write_text(sysconfig.get_path("purelib"))
    (info := site / "onnxruntime-0.0.7.dist-info").mkdir()
    (info / "METADATA").write_text("Name: onnxruntime\nVersion: 0.0.7\n")
    return folder


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys, inline):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(PASS)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([*map(str, arguments), *["--onnx-pass", "mine.py:run"] * (arguments[0] != "accept")])
        return stop.value.code, "".join(capsys.readouterr())

    return run


def model(name, body):
    header = '<ir_version: 8, opset_import: ["" : 18]>'
    Path(path := f"{name}.onnxtxt").write_text(f"{header}\ng (float[4] x) => (float[4] y) {{ {body} }}")
    return path


def test_only_a_regression_is_a_finding(cli, old):
    files = [model("abs", "y = Abs(x)"), model("sin", "y = Sin(x)"), model("tanh", "n = Neg(x) y = Tanh(n)")]
    status, said = cli("check", *files, "--against", old, "--jobs", "1", "--out", "run")
    assert (status, "1 of the failures are no regressions against" in said) == (1, True), said
    store = Store(Path("run"))
    (finding,) = store.findings()
    assert (finding.ops, finding.against["onnxruntime"]) == (["tanh"], "0.0.7")
    now = finding.versions["onnxruntime"]
    draft = (store.folder(finding) / "issue.md").read_text()
    assert f"right with `onnxruntime 0.0.7`, and wrong with `onnxruntime {now}`" in draft
    tally = json.loads(Path("run/summary.json").read_text())["routes"]["onnx-pass"]
    assert (tally["failed"], tally["inherited"]) == (2, 1)

    status, said = cli("replay", "run", "--against", old)
    assert (status, "broken here: 1" in said) == (1, True), said
    status, said = cli("replay", "run", "--python", old, "--against", sys.executable)
    assert (status, "fixed here: 1" in said) == (0, True), said


def test_a_known_bug_of_both_versions_hides_no_regression_with_its_error(cli, old):
    assert cli("check", model("plain", "y = Cos(x)"), "--jobs", "1", "--out", "before")[0] == 1
    cli("accept", "before", "--reason", "Old.")
    behind = model("behind", "n = Neg(x) y = Cos(n)")
    assert cli("check", behind, "--against", old, "--jobs", "1", "--out", "run")[0] == 1
    (finding,) = Store(Path("run")).findings()
    assert finding.nodes == 2, "it is reduced only while it stays a regression"


def test_a_failure_that_comes_and_goes_there_is_no_regression(cli, old):
    status, said = cli("check", model("erf", "y = Erf(x)"), "--against", old, "--jobs", "1", "--out", "run")
    assert (status, Store(Path("run")).findings()) == (0, []), said


def test_an_environment_that_cannot_run_the_route_is_refused(cli, tmp_path):
    venv.create(empty := tmp_path / "empty", symlinks=True)
    (info := Path(sysconfig.get_path("purelib", vars={"base": empty}), "numpy-2.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: numpy\nVersion: 2\n")
    status, said = cli("fuzz", "--against", empty, "--cases", "1")
    assert (status, f"{empty}/bin/python -m pip install onnx" in said) == (2, True), said
