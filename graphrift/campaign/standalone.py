"""The last check of a finding: its repro script, run as a maintainer would run it."""

from collections.abc import Mapping

from graphrift.emit.program import Program
from graphrift.routes.route import Stage
from graphrift.runner.messages import Task
from graphrift.runner.workers import Workers
from graphrift.triage.diagnosis import Diagnosis

RUNS = 3
START_SECONDS = 60.0

_RUN = Stage(
    "run",
    "graphrift",
    "assert not subprocess.run([sys.executable, HERE / 'repro.py']).returncode",
    ("import subprocess", "import sys"),
)


def fails_alone(workers: Workers, diagnosis: Diagnosis, files: Mapping[str, bytes]) -> bool:
    """Forked workers share their memory layout, so a read out of bounds can fail in all of them and in no
    new interpreter. An exception or a hang does not depend on that, and is not worth the imports' time."""
    failure = diagnosis.verdict.failure
    if diagnosis.signature.error or (failure and failure.kind in ("hang", "memory")):
        return True
    task = Task(Program((), "", "None", files), (_RUN,), ())
    timeout = START_SECONDS + 2 * diagnosis.trial.route.timeout
    return any(workers.run("repro", task, timeout, fresh=True).failure for _ in range(RUNS))
