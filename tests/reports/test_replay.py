"""`graphrift replay`, and the suite that replays known findings."""

import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from graphrift.routes import BUILT_IN, ort
from graphrift.routes.route import Route, Stage
from graphrift.triage.replay import read_replays, replay

ROOT = Path(__file__).parents[2]
WRONG = "def rewrite(model):\n    model.graph.node[0].ClearField('attribute')\n    return model\n"
RAISING = "def rewrite(model):\n    raise KeyError('new trouble')\n"
RIGHT = "def rewrite(model):\n    return model\n"


def statuses(folder):
    return re.findall(r'<details [^>]*data-status="(\w+)"', Path(folder, "index.html").read_text())


def test_a_users_bug_is_followed_until_it_is_fixed(cli, add_run, bug):
    finding = bug(route="onnx-pass", repro_route="onnx-pass", system="mine.py:rewrite", blame=[])
    add_run("run", finding, files={"repro.py": b"open('executed', 'w')"})
    done = cli("replay", "run")
    assert (done.status, "cannot be run" in done.out, "--onnx-pass" in done.out) == (3, True, True)

    for source, status, result, shown in [
        (WRONG, 1, "still fails", "new"),
        (RAISING, 1, "fails differently", "new"),
        (RIGHT, 0, "fixed", "fixed"),
    ]:
        Path("mine.py").write_text(source)
        done = cli("replay", f"run/findings/{finding.id}", "--onnx-pass", "mine.py:rewrite")
        assert (done.status, done.out.partition(":")[0], statuses("run")) == (status, result, [shown])
    assert not Path("executed").exists()

    assert cli("report", "run", "--out", "merged").status == 0
    assert statuses("merged") == ["fixed"]
    add_run("later", finding, started="2999-01-01T00:00:00+00:00")
    assert cli("report", "run", "later", "--out", "merged").status == 1


@pytest.mark.parametrize(
    ("stored", "result"),
    [
        ("ValueError: cannot convert", "still fails"),
        ("cannot convert", "still fails"),
        ("axis 7 is out of range", "still fails"),
        ("cannot", "fails differently"),
    ],
)
def test_another_version_may_have_stored_another_line_of_the_error(workers, add_run, bug, stored, result):
    fault = Stage("optimize", "onnxscript", r"raise ValueError('cannot convert\naxis 2 is out of range')")
    route = Route("onnxscript", "onnx", "onnxscript", "", lambda options: (fault,), ort.BASELINE, ())
    finding = bug(symptom="crash", message=stored)
    assert replay(workers, {route.name: route}, add_run("run", finding).folder(finding)).result == result


@pytest.mark.parametrize(
    ("stored", "result"), [("killed by SIGSEGV", "still fails"), ("KeyError: 'x'", "fails differently")]
)
def test_one_signal_stands_for_another(workers, add_run, bug, stored, result):
    fault = Stage("optimize", "onnxscript", "os.abort()", ("import os",))
    route = Route("onnxscript", "onnx", "onnxscript", "", lambda options: (fault,), ort.BASELINE, ())
    finding = bug(symptom="crash", message=stored)
    assert replay(workers, {route.name: route}, add_run("run", finding).folder(finding)).result == result


@pytest.mark.parametrize(("rate", "result"), [(1.0, "fixed"), (0.3, "still fails")])
def test_a_flaky_finding_gets_several_fresh_workers(workers, add_run, bug, tmp_path, rate, result):
    log = tmp_path / "pids"
    fault = (
        f"with open({str(log)!r}, 'a+') as log:\n"
        "    print(os.getpid(), file=log); log.seek(0)\n"
        "    results[0][0] += len(set(log)) == 4\n"
    )
    stages = (*ort.BASELINE.stages, Stage("optimize", "onnxscript", fault, ("import os",)))
    route = Route("onnxscript", "onnx", "onnxscript", "", lambda options: stages, ort.BASELINE, ())
    folder = add_run("run", bug(rate=rate)).folder(bug())
    assert replay(workers, {route.name: route}, folder).result == result


def test_what_was_not_tested_is_never_called_fixed(workers, planted, add_run, bug):
    for number, (changes, files, cause) in enumerate(
        [
            ({"repro_route": "planted-refusing"}, {}, "now unsupported"),
            ({"repro_route": "ort", "options": {"gone": 1}}, {}, "the option gone"),
            ({"repro_route": "ort"}, {"case.json": b"{"}, "cannot be opened"),
            ({"repro_route": "ort", "case_kind": "future"}, {}, "upgrade"),
        ]
    ):
        finding = bug(**changes)
        result = replay(workers, planted, add_run(f"r{number}", finding, files=files).folder(finding))
        assert (result.result, cause in result.detail) == ("cannot be run", True)


def test_nothing_to_replay(cli, add_run):
    add_run("clean")
    assert cli("replay", "clean").status == 3
    assert cli("replay", "absent").status == 2


def test_the_suite_expects_failures_and_reports_fixes(cli, add_run, bug, tmp_path):
    gone = bug(repro_route="ort", blame=["Gone"], versions={"onnxruntime": "1.0"})
    unseen = bug(repro_route="ort", blame=["Unseen"], message="another", versions=BUILT_IN["ort"].versions())
    add_run("run", bug(), gone, unseen)
    cli("accept", "run", "--reason", "Waiting.")
    line = [sys.executable, "-m", "pytest", ROOT / "suites/test_known.py", "-p", "no:cacheprovider", "-q"]
    options = [
        f"--graphrift-known={tmp_path / 'graphrift-known.toml'}",
        f"--graphrift-out={tmp_path / 'out'}",
    ]
    done = subprocess.run([*line, *options], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout
    assert f"fixed: {unseen.id}, on the very versions" in done.stdout
    assert f"fixed: {gone.id} no longer" in done.stdout
    if version("onnxscript") != bug().versions["onnxscript"]:
        pytest.skip("the sample's bug is only known to be alive in the version that it was found in")
    assert "1 failed, 1 passed, 1 xfailed" in done.stdout
    assert statuses("out") == ["known", "fixed"]
    assert len(read_replays(Path("out"))) == 2
