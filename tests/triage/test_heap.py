"""An output that is left unwritten is wrong at the first try, is named, and stays wrong in its repro."""

import platform
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from graphrift.campaign.job import finding_files
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN, ort
from graphrift.routes.route import Stage
from graphrift.triage.blame import Blame
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.finding import Finding
from graphrift.triage.heap import with_heap

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc fills fresh memory")

# The block that it gets has just held the right answer, so without a fill it passes.
UNWRITTEN = """\
libc, (y,) = ctypes.CDLL(None), results[0]
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
ctypes.memmove((block := libc.malloc(16 + y.nbytes)) + 16, y.tobytes(), y.nbytes)
libc.free(block)
raw = np.frombuffer(ctypes.string_at(libc.malloc(16 + y.nbytes) + 16, y.nbytes), "uint8")
results = [[(raw != 0 if y.dtype == bool else raw.view(y.dtype)).reshape(y.shape)]]"""


def trial(code, op, operand):
    g = Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={})
    case = g.finish(g.apply(op, g.fed(np.array(operand)), spelling=0))
    stages = (*ort.BASELINE.stages, Stage("run", "lazy", code, ("import ctypes",)))
    return Trial(replace(BUILT_IN["ort"], system="lazy", stages=lambda options: stages), case)


def diagnosed(workers, failing):
    verdict = judge(workers, failing)
    assert verdict.outcome == "failed"
    return with_heap(workers, Diagnosis(failing, verdict, Blame((), ""), True, 1.0, 1, 0))


@pytest.mark.parametrize(("op", "operand"), [("not", [True]), ("not", [False]), ("abs", [0.0]), ("abs", [0])])
def test_an_unwritten_output_is_found_and_named(workers, op, operand):
    finding = Finding.of(diagnosed(workers, trial(UNWRITTEN, op, operand)), "ort", {})
    assert "from uninitialized memory" in finding.title
    assert "unwritten" in finding.message


def test_its_repro_fills_memory_too(workers, tmp_path):
    diagnosis = diagnosed(workers, trial(UNWRITTEN, "not", [False]))
    script = finding_files(diagnosis, Finding.of(diagnosis, "ort", {}))["repro.py"]
    (tmp_path / "repro.py").write_bytes(script)
    done = subprocess.run([sys.executable, tmp_path / "repro.py"], capture_output=True, text=True)
    assert "Arrays are not equal" in done.stderr


@pytest.mark.parametrize(
    "code", ["results[0][0] += 1", "results[0][0] += 1 + np.random.default_rng().random()"]
)
def test_another_wrong_value_is_not_laid_to_the_heap(workers, code):
    assert diagnosed(workers, trial(code, "abs", [1.0])).fill is None
