"""Profiles: from a file or a plugin, through reduction, and back out of `conformance`."""

import re
import tomllib
from dataclasses import replace

import pytest

from graphrift.cli.session import Session
from graphrift.errors import UsageError
from graphrift.generators.builder import Builder, Target
from graphrift.loaders.profile_file import ProfileFile
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes import BUILT_IN
from graphrift.routes.profile import claimed
from graphrift.triage.reduce import Reduction

HALF = """\
from graphrift.plugin import route

def build(model, inputs):
    import onnxruntime
    for node in model.graph.node:
        if node.op_type not in ("Add", "Mul", "Sigmoid"):
            raise RuntimeError(f"{node.op_type} is not offered")
    if any(x.type.tensor_type.elem_type != 1 for x in model.graph.input):
        raise RuntimeError("the dtype is not offered")
    return onnxruntime.InferenceSession(model.SerializeToString())

def execute(session, inputs):
    return [y.astype("float16").astype("float32") for y in session.run(None, inputs)]

ROUTES = [route("npu", "onnx", compile=build, run=execute, unsupported=["is not offered"])]
"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'dtypes = ["float32"]\noperator = ["Add"]',
            "line 2: there is no key 'operator'; did you mean 'operators'",
        ),
        (
            'operators = [\n"Add",\n"Matmull",\n]',
            "line 3: there is no operator 'Matmull'; did you mean 'MatMul'",
        ),
        (
            '# "float"\ndtypes = [\n"float"]',
            "line 3: dtypes: 'float' is not among its dtypes; did you mean 'float32'",
        ),
        ('\nprecision = "fp16"', "line 2: precision: 'fp16' is not among its dtypes; did you mean 'float16'"),
        ('operators = "Add"', "line 1: operators: write a list"),
        ("dtypes = []", "nothing to test"),
        ('unsupported = ["(no"]', "is not a regular expression"),
        ('unsupported = ["\\d"]', "in single quotes"),
        ("\n[profile]\ndtypes = []", "line 2: there is no key 'profile'"),
        ("dtypes = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_gets_its_line_and_advice(tmp_path, text, message):
    (path := tmp_path / "npu.toml").write_text(text)
    with pytest.raises(UsageError, match=re.escape(message)):
        Session(routes=["ort"], profile=path, no_known=True).campaign("fuzz")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_profile_reads_alike_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "npu.toml").write_bytes('# café\r\ndtypes = ["int8"]\r\n'.encode(encoding))
    assert ProfileFile.read(path).profile == claimed({"dtypes": ["int8"]})


def test_a_plugin_takes_the_same_keys(tmp_path):
    (path := tmp_path / "npu.py").write_text(HALF.replace("run=execute", 'run=execute, operators=["Sigmod"]'))
    with pytest.raises(UsageError, match="npu: there is no operator 'Sigmod'; did you mean 'Sigmoid'"):
        Session(plugins=[str(path)], no_known=True).campaign("fuzz")


def test_a_reduction_stays_inside():
    g = Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={})
    x = g.apply("tanh", g.input("float16", (2, 3)), spelling=0)
    case = g.finish(g.apply("mul", g.apply("tanh", x, spelling=0), x, spelling=0))
    route = replace(BUILT_IN["ort"], profile=claimed({"operators": ["Tanh", "Mul"], "dtypes": ["float16"]}))
    tried, failed = [], Verdict("failed", symptom="crash")

    def always(trial):
        tried.append(trial.case.program().source)
        return failed

    Reduction(Trial(route, case), failed, always, float("inf")).run()
    assert set(re.findall(r" = ([A-Z]\w*)", " ".join(tried))) <= {"Tanh", "Mul"}
    assert set(re.findall(r"\b(?:float|double|int)\d*\b", " ".join(tried))) == {"float16"}


def test_conformance_writes_the_profile_that_makes_a_run_quiet(command, tmp_path):
    (tmp_path / "npu.py").write_text(HALF)
    common = ("--plugin", "npu.py", "--no-known", "--jobs", 1)
    cells = [f"--operator={name}" for name in ("add", "mul", "sigmoid", "tanh")]
    command("conformance", *common, *cells, "--cell", "*/*32/plain", "--no-node-tests", "--out", "cells")
    assert tomllib.loads((tmp_path / "cells/profile.toml").read_text()) == {
        "operators": ["Add", "Mul", "Sigmoid"],
        "dtypes": ["float32"],
        "precision": "float16",
        "unsupported": ["is not offered"],
    }
    aim = ("--profile", "cells/profile.toml", "--operator", "Mul", "sigmoid", "--generator", "random")
    done = command("fuzz", *common, *aim, "--cases", 12, "--seed", 1, "--out", "run")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "refused" not in done.stdout
