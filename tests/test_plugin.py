"""A vendor's route, from the command line and from a plain test."""

import json
import runpy
import subprocess
import sys
import unittest
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings

from graphrift.cli import main
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.plugin import route
from graphrift.runner.environment import package_environment
from graphrift.strategies import graphs
from graphrift.testing import assert_correct

EXAMPLE = Path(__file__).parent.parent / "examples" / "my_compiler.py"
# The example with a pass that drops every Relu.
FAULTY = EXAMPLE.read_text().replace(' and first and first.op_type == "Relu"', "")
SETTINGS = settings(
    max_examples=15, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def relu(dialect="onnx"):
    g = Builder(SeededChoices(0), Target(dialect), symbolic=False, style={})
    return g.finish(g.relu(g.input("float32", (4, 4))))


@SETTINGS
@given(graphs())
def test_the_example_is_correct(case):
    assert_correct(case, runpy.run_path(str(EXAMPLE))["ROUTES"][0])


def test_a_faulty_plugin_gets_reduction_blame_and_a_repro(warm_command, tmp_path):
    (tmp_path / "vendor.py").write_text(FAULTY)
    done = warm_command("fuzz", "--plugin", "vendor.py", "--cases", 150, "--seed", 0, "--out", "run")
    assert done.returncode == 1, done.stdout + done.stderr
    assert json.loads((tmp_path / "run/summary.json").read_text())["routes"].keys() == {"my-compiler"}
    (folder,) = tmp_path.glob("run/findings/*")
    finding = json.loads((folder / "finding.json").read_text())
    assert (finding["ops"], finding["blame"], finding["symptom"]) == (
        ["relu"],
        ["merge_relus"],
        "wrong-value",
    )
    (tmp_path / "vendor.py").unlink()
    assert "graphrift" not in (folder / "repro.py").read_text()
    assert subprocess.run([sys.executable, folder / "repro.py"], capture_output=True).returncode == 1
    assert subprocess.run([sys.executable, folder / "repro.py", "--off"], capture_output=True).returncode == 0


def test_the_assertion_fails_with_a_repro(tmp_path):
    (tmp_path / "vendor.py").write_text(FAULTY)
    with pytest.raises(AssertionError, match=r"(?s)Relu is wrong.*actual = "):
        assert_correct(relu(), runpy.run_path(str(tmp_path / "vendor.py"))["ROUTES"][0])


SCALE = 1


def keep(model, inputs):
    return model


def scaled(y):
    return y * SCALE


def call(function, inputs):
    return [scaled(y) for y in function(*inputs)]


def refuse(model, inputs):
    raise NotImplementedError("no Relu yet")


@pytest.mark.parametrize("dialect", ["torch", "tf"])
def test_functions_take_their_helpers_and_constants_along(dialect):
    assert_correct(relu(dialect), route("eager", dialect, compile=keep, run=call))


def test_a_refused_case_is_not_a_pass():
    with pytest.raises(unittest.SkipTest, match="no Relu yet"):
        assert_correct(
            relu(), route("shy", "onnx", compile=refuse, run=call, unsupported=["^NotImplemented"])
        )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def broken(:", "SyntaxError"),
        ("import no_such_compiler", "No module named 'no_such_compiler'"),
        ("raise SystemExit(0)", "SystemExit"),
        ("ROUTES = 3", "must define ROUTES"),
        (FAULTY.replace('"onnx"', '"jax"'), "dialect must be one of"),
        (FAULTY.replace('"my-compiler"', '"ort"'), "two routes named ort"),
        (FAULTY.replace("run=execute", "run=lambda compiled, inputs: []"), "must be defined with def"),
    ],
)
def test_a_plugin_that_fails_to_load_gets_its_own_error(tmp_path, capsys, text, cause):
    (tmp_path / "vendor.py").write_text(text)
    with pytest.raises(SystemExit) as stop:
        main(["routes", "--plugin", str(tmp_path / "vendor.py")])
    assert stop.value.code == 2
    assert cause in capsys.readouterr().err


def test_an_entry_point_adds_a_route(command, tmp_path):
    (tmp_path / "vendor.py").write_text(FAULTY)
    (metadata := tmp_path / "vendor-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: vendor\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[graphrift.routes]\nvendor = vendor\n")
    environment = package_environment()
    environment["PYTHONPATH"] = f"{tmp_path}:{environment.get('PYTHONPATH', '')}"
    done = command(
        "fuzz",
        "--route",
        "my-compiler",
        "--cases",
        3,
        "--seed",
        0,
        "--jobs",
        1,
        "--exit-zero",
        env=environment,
    )
    assert done.returncode == 0, done.stderr
