"""`minimal.py` is short and plain, and is kept only if a new interpreter shows the same failure."""

import ast
from dataclasses import replace
from pathlib import Path

import pytest

from graphrift.campaign import standalone
from graphrift.oracles.judge import judge
from graphrift.reports.derived import diagnosis_of
from graphrift.reports.minimal import Candidate, candidates
from graphrift.reports.minimal.folding import Script
from graphrift.triage.store import read_finding

KNOWN = Path(__file__).parents[2] / "suites/known"
WRONG, CRASH = "onnxruntime-52cb8b4b", "onnxoptimizer-40b5b9d8"


def stored(name):
    return diagnosis_of(read_finding(KNOWN / name), KNOWN / name)


def lines(name):
    return [line for line in next(candidates(stored(name))).text.splitlines() if line]


def test_a_wrong_value_in_inductor_is_a_function_and_a_comparison():
    text = lines("pytorch-90579324")
    assert text[:2] == ["import torch", "def f(x0):"]
    assert text[2].startswith("    return torch.amax(x0")
    assert text[3].startswith("x0 = torch.tensor([[") and text[3].endswith("dtype=torch.int8)")
    assert text[4:] == [
        "expected = f(x0)",
        "actual = torch.compile(f)(x0)",
        "torch.testing.assert_close(actual, expected)",
    ]


@pytest.mark.parametrize(
    "name", [WRONG, "pytorch-1c8d464f", "tf2onnx-06b65a47", "tflite-1c1ea25b", "tvm-278c0719", "xla-83b81921"]
)
def test_nothing_of_the_harness_is_left(name):
    text = lines(name)
    assert len(text) <= 20
    for word in ("feeds[", "results", "for ", "OFF", "mock", "graphrift", "tensorflow.python", "torch._"):
        assert word not in "\n".join(text)


def test_a_model_that_writes_to_its_input_gets_a_copy_for_the_baseline():
    assert ".clone()" in "\n".join(lines("pytorch-f9252be5"))


@pytest.mark.parametrize(
    "program",
    [
        "rows = []\nfor x in [1, 2]:\n    rows.append([y for y in call(x)])\nactual = rows[1][0]",
        "a = call(1)\nb = call(2)\nactual = b + a",
        "x = 1\npair = [x, 2]\nx = 5\nactual = call(*pair) + call(x)",
        "feed = {'x': 1}\nfeed.update(x=2)\nactual = call(*feed.values())",
        "x = call(1)\nactual = [x for _ in range(2)]",
        "y = 3\ndef f():\n    return call(y)\nfirst = f()\ny = 4\nactual = first + f()",
        "a, b = 1, 2\na, b = b, a\nactual = call(a, b)",
        "with noted():\n    rows = [call(1)]\nactual = rows[0] + call(2)",
        "actual = [x for x, y in zip(call(1, 2), [3, 4])][1]",
    ],
)
def test_folding_keeps_the_result_and_the_order_of_calls(program):
    prelude = """
import contextlib
calls = []
def call(*values):
    calls.append(values)
    return list(values)
@contextlib.contextmanager
def noted():
    yield calls.append("enter")
    calls.append("exit")
"""

    def outcome(text):
        exec(prelude + text, scope := {})
        return scope["actual"], list(dict.fromkeys(scope["calls"]))

    folded = Script(ast.parse(program).body, ["actual"], ["rows"]).fold()
    assert outcome("\n".join(map(ast.unparse, folded))) == outcome(program)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        (WRONG, lambda text: text.replace("actual = ", "actual = 7 + ")),
        (CRASH, lambda text: text.replace("Gemm", "Gem m")),
    ],
)
def test_a_script_that_passes_or_fails_otherwise_is_passed_over(workers, monkeypatch, name, spoil):
    finding, diagnosis = read_finding(KNOWN / name), stored(name)
    if (verdict := judge(workers, diagnosis.trial)).outcome != "failed":
        pytest.skip("the installed version has fixed this bug")
    diagnosis = replace(diagnosis, verdict=verdict)
    good = next(candidates(diagnosis))
    offered = [Candidate("pass\n", True), good._replace(text=spoil(good.text)), good]
    monkeypatch.setattr(standalone, "candidates", lambda diagnosis: offered)
    kept = standalone.minimal_script(workers, diagnosis, finding.tracker, {})
    assert kept.text == good.text
    assert 'File "minimal.py"' in kept.log
