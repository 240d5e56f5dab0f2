"""What of a user's pass a campaign has run."""

import hashlib
import io
import tempfile
import tokenize
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from graphrift.oracles.judge import run_stages
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.reports.summary import Lines
from graphrift.routes.route import Measured, Route
from graphrift.runner.workers import Workers
from graphrift.triage.privacy import scrub

_MAIN = r"""if __name__ == ["']__main__["']:"""


def is_measurable(route: Route) -> bool:
    return bool(route.measured and route.environment.version("coverage"))


def lines_so_far(workers: Workers, trial: Trial, verdict: Verdict) -> Sequence[int]:
    """Those that this job's cases have reached, up to and with this one.

    The pass runs once more for this, in a worker of its own, so that measuring cannot change a verdict.
    """
    route = trial.route
    if not (route.measured and is_measurable(route)) or (
        verdict.failure and verdict.failure.kind != "exception"
    ):
        return ()
    apart = replace(trial, route=replace(route, worker=f"lines of {route.system}"))
    return [int(line) for line in run_stages(workers, apart, route.measured.stages).fired or ()]


def analysis(file: Measured, reached: Collection[int]) -> Lines:
    """Of the text that ran, which the file may no longer hold."""
    import coverage

    with tempfile.TemporaryDirectory() as folder:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(file.text.encode("ascii", "replace")).readline)
        (copy := Path(folder, "copy.py").resolve()).write_text(file.text, encoding)
        meter = coverage.Coverage(data_file=None, config_file=False)
        meter.exclude(_MAIN)
        meter.get_data().add_lines({str(copy): reached})
        _, statements, _, missing, _ = meter.analysis2(str(copy))
    lines = file.text.split("\n")
    digest = hashlib.sha256(file.text.encode()).hexdigest()[:12]
    return Lines(scrub(file.path), digest, len(statements), [(n, lines[n - 1].strip()) for n in missing])
