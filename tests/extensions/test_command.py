"""`--command`: every way in which a program can end is told apart, and in its own words."""

import json
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest

from graphrift.errors import UsageError
from graphrift.extensions.command import Command
from graphrift.extensions.loading import Extensions, all_routes
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.routes.profile import claimed
from graphrift.triage.signature import error_of

PLACES = "{model} {inputs} {outputs}"

NEGATE = """\
import sys, numpy as np
model, inputs, outputs = sys.argv[1:]
(x,) = np.load(inputs).values()
np.savez(outputs.removeprefix("--to="), v1=-x)
"""


def negation():
    g = Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={})
    return g.finish(g.apply("neg", g.input("float32", (2, 3)), spelling=0))


def verdict_of(workers, line, timeout=30):
    extensions = Extensions(commands=(Command.read(line),), profile=claimed({"unsupported": ["not offered"]}))
    route = all_routes(extensions)["command"]
    return judge(workers, Trial(replace(route, timeout=timeout), negation()))


def script(text):
    return f"sh -c {shlex.quote(text)} acmec {PLACES}"


def test_arguments_are_split_once_and_paths_lead_from_the_users_folder(workers, tmp_path, monkeypatch):
    (tmp_path / "my $(tool); *.py").write_text(NEGATE)
    monkeypatch.chdir(tmp_path)
    line = f"{sys.executable} 'my $(tool); *.py' {{model}} {{inputs}} --to={{outputs}}"
    assert verdict_of(workers, line).outcome == "passed"


@pytest.mark.parametrize(
    ("text", "outcome", "symptom", "words"),
    [
        ("echo Neg is not offered >&2; exit 1", "unsupported", "", "Neg is not offered"),
        ("echo overlap >&2; exit 4", "failed", "crash", "exited with status 4: overlap"),
        ("echo not offered >&2; kill -SEGV $$", "failed", "crash", "killed by SIGSEGV\nnot offered"),
        ("echo Assertion failed >&2; kill -ABRT $$", "failed", "crash", "killed by SIGABRT: Assertion"),
        ("echo gave up >&2", "failed", "invalid-output", "wrote no output file\ngave up"),
        ("echo not offered >&2", "unsupported", "", "not offered"),
        ('echo junk > "$3"', "failed", "invalid-output", "malformed"),
        ('cp "$2" "$3"', "failed", "invalid-output", "It has ['x0'], not ['v1']"),
    ],
)
def test_each_ending_is_told_apart(workers, text, outcome, symptom, words):
    verdict = verdict_of(workers, script(text))
    assert (verdict.outcome, verdict.symptom) == (outcome, symptom)
    assert words in verdict.message


def test_a_hang_keeps_what_was_said(workers):
    verdict = verdict_of(workers, script("echo tiling >&2; sleep 600"), timeout=1)
    assert (verdict.symptom, verdict.failure.detail) == ("hang", "tiling\n")


@pytest.mark.parametrize("ending", ["exit 1", "kill -ABRT $$"])
def test_the_telling_line_makes_the_signature(workers, ending):
    def error(said):
        noise = f"echo acmec 1.2; echo warning: cache failed; echo {said} in $1; echo stop"
        return error_of(verdict_of(workers, script(f"({noise}) >&2; {ending}")))

    assert error("error: bad layout 3") == error("error: bad layout 17") != error("error: buffer overlap")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("acmec {model}", "lacks {inputs} and {outputs}"),
        (f"acmec '{PLACES}", "cannot be split"),
        (f"acmec {PLACES} | tee log", "without a shell"),
    ],
)
def test_a_line_that_cannot_work_is_refused(line, message):
    with pytest.raises(UsageError, match=message):
        Command.read(line)


def test_a_missing_program_is_named():
    route = all_routes(Extensions(commands=(Command.read(f"./no-such-tool {PLACES}"),)))["command"]
    assert "./no-such-tool" in route.missing()


def test_two_bugs_are_two_findings_whose_repros_run_from_any_folder(warm_command, tmp_path):
    (tmp_path / "acmec.sh").write_text(
        'grep -qa Reshape "$1" && { echo "acmec: unsupported operator Reshape" >&2; exit 1; }\n'
        'grep -qa Transpose "$1" && { echo "acmec: layout.cc:88: Assertion failed" >&2; exit 1; }\n'
        'echo "acmec: alloc.cc:12: buffer overlap" >&2; exit 1\n'
    )
    (tmp_path / "acmec.toml").write_text(
        'operators = ["Reshape", "Transpose", "Concat"]\nunsupported = ["unsupported operator"]'
    )
    options = ("--command", f"sh acmec.sh {PLACES}", "--profile", "acmec.toml", "--no-known", "--out", "run")
    done = warm_command("fuzz", *options, "--generator", "random", "--cases", 40, "--nodes", 1, "--seed", 1)
    assert done.returncode == 1, done.stdout + done.stderr
    folders = {
        json.loads(p.read_text())["ops"][0]: p.parent for p in tmp_path.glob("run/findings/*/finding.json")
    }
    assert len(list(tmp_path.glob("run/findings/*"))) == 2
    assert sorted(folders) == ["concat", "transpose"]
    assert json.loads((tmp_path / "run/summary.json").read_text())["routes"]["command"]["unsupported"]
    repro = subprocess.run(
        [sys.executable, "repro.py"], cwd=folders["concat"], capture_output=True, text=True
    )
    assert repro.returncode
    assert "buffer overlap" in repro.stderr
