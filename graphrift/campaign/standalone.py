"""The last checks of a finding: its scripts, run as a maintainer would run them."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from graphrift.emit.program import Program
from graphrift.emit.sources import standalone
from graphrift.ir.types import Array
from graphrift.numerics.spread import gaps
from graphrift.oracles.compare import Mismatch
from graphrift.oracles.judge import prepared
from graphrift.reports.minimal import MINIMAL, Candidate, candidates
from graphrift.routes.route import Stage
from graphrift.routes.tracker import Tracker
from graphrift.runner import alone
from graphrift.runner.messages import Failure, Task
from graphrift.runner.programs import in_its_words
from graphrift.runner.workers import Workers
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.normalize import normalize
from graphrift.triage.privacy import scrub

RUNS = 3
START_SECONDS = 60.0

_RUN = Stage(
    "run",
    "graphrift",
    "assert not subprocess.run([sys.executable, HERE / 'repro.py']).returncode",
    ("import subprocess", "import sys"),
)


class Minimal(NamedTuple):
    text: str
    log: str
    """What it printed as it failed."""


class _Seen(NamedTuple):
    status: int
    said: str
    """On standard error."""
    error: str
    log: str
    expected: list[Array]
    actual: list[Array]


def fails_alone(workers: Workers, diagnosis: Diagnosis, files: Mapping[str, bytes]) -> bool:
    """Forked workers share their memory layout, so a read out of bounds can fail in all of them and in no
    new interpreter. An exception or a hang does not depend on that, and is not worth the imports' time."""
    if diagnosis.signature.error or diagnosis.verdict.runs_away:
        return True
    task = Task(Program((), "", "None", files), (_RUN,), ())
    timeout = START_SECONDS + 2 * diagnosis.trial.route.timeout
    return any(workers.run("repro", task, timeout, fresh=True).failure for _ in range(RUNS))


def minimal_script(
    workers: Workers, diagnosis: Diagnosis, tracker: Tracker, files: Mapping[str, bytes]
) -> Minimal | None:
    """The plainest that fails in the same way in a new interpreter. Each try costs all the imports."""
    failure, tried = diagnosis.verdict.failure, set()
    for candidate in () if failure and failure.kind == "memory" else candidates(diagnosis):
        for _ in range(0 if candidate.text in tried else 1 if diagnosis.rate == 1 else RUNS):
            seen = _run(workers, diagnosis, {**files, MINIMAL: candidate.text.encode(errors="replace")})
            if seen and seen.status and _is_same(seen, diagnosis, candidate, tracker):
                # Frameworks chatter as they start, which matters only if the traceback says too little.
                is_told = seen.log and (
                    failure is None or failure.error.partition("\n")[0][-40:] in seen.log or tracker.marks
                )
                return Minimal(candidate.text, scrub(seen.log if is_told else seen.said + seen.log))
        tried.add(candidate.text)
    return None


@cache
def _watcher() -> bytes:
    _, imports, definitions = standalone(alone.watch)
    return "\n".join([*imports, definitions, f"watch({MINIMAL!r})"]).encode()


def _run(workers: Workers, diagnosis: Diagnosis, files: Mapping[str, bytes]) -> _Seen | None:
    failure, seconds = diagnosis.verdict.failure, START_SECONDS + 2 * diagnosis.trial.route.timeout
    # A process that dies leaves nothing to watch, and whether it dies may depend on all that is in memory.
    script = MINIMAL if failure and not _raised(failure) else "watcher.py"
    _, imports, definitions = standalone(alone.run_alone)
    code = f"fired, *results = run_alone(HERE, [{script!r}], {seconds})"
    stage = Stage("run", "graphrift", code, imports, definitions)
    task = Task(Program((), "", "None", {**files, "watcher.py": _watcher()}), (stage,), ({},))
    reply = workers.run("repro", task, seconds + START_SECONDS, fresh=True)
    if reply.failure or reply.fired is None:
        return None
    status, said, error, log, *names = reply.fired
    sides = (
        [x for name, x in zip(names, reply.results[0]) if name.startswith(side)]
        for side in ("expected", "actual")
    )
    return _Seen(int(status), said, error, log, *sides)


def _is_same(seen: _Seen, diagnosis: Diagnosis, candidate: Candidate, tracker: Tracker) -> bool:
    trial, failure, mismatch = diagnosis.trial, diagnosis.verdict.failure, diagnosis.verdict.mismatch
    if mismatch:
        if not seen.error.startswith("AssertionError"):
            return False
        if mismatch.expected is None or candidate.own_check:
            return bool(seen.actual or candidate.own_check)
        exact = not candidate.faithful and diagnosis.fill is None and diagnosis.rate == 1
        return _shows(mismatch, seen.expected, seen.actual, exact)
    assert failure is not None
    if not _raised(failure):
        return (
            "Timeout (" in seen.said
            if failure.kind == "hang"
            else seen.status < 0 or _exits_with(seen, failure.error)
        )
    stage = prepared(trial.program, trial.route.stages(trial.options))[failure.stage or 0]
    # A program that a stage starts, or a runtime that raises a bare code, says why on standard error.
    kind, lines = seen.error.partition(": ")[0], [*seen.said.splitlines(), *seen.error.splitlines()]
    told = in_its_words(Failure("exception", None, seen.error, detail=seen.log), seen.said.encode()).error
    errors = [seen.error, told, *(f"{kind}: {line}" for line in lines if seen.error)]
    wanted = _marks(tracker.unmarked(failure.error), stage)
    return any(_marks(error, stage) & wanted for error in errors)


def _raised(failure: Failure) -> bool:
    """A program that a stage starts may die while the script itself lives to raise."""
    return failure.kind == "exception" or "CalledProcessError" in failure.detail


def _marks(error: str, stage: Stage) -> set[str]:
    """Two errors that share one of these are the same."""
    cause = re.search(stage.cause, error) if stage.cause else None
    texts = [stage.headline(error), *([cause[0]] if cause else [])]
    return {re.sub(r"""['"\\]""", "", normalize(scrub(text))) for text in texts}


def _exits_with(seen: _Seen, error: str) -> bool:
    return "Traceback" not in seen.said and bool(re.search(rf"status {seen.status}\b", error))


def _shows(mismatch: Mismatch, expected: Sequence[Array], actual: Sequence[Array], exact: bool) -> bool:
    """The script has the right result on one side, and the wrong one on the other."""
    right, wrong = mismatch.expected, mismatch.actual
    assert right is not None and wrong is not None
    if not any(x.shape == right.shape for x in expected):
        return False
    alike = [x for x in actual if x.shape == wrong.shape or (not exact and mismatch.symptom == "wrong-shape")]
    if mismatch.wrong is None:
        return any(x.shape != right.shape or x.dtype.name != right.dtype.name for x in alike)

    def agrees(a: Array, b: Array) -> Array:
        """At each wrong element, to within half of the error there."""
        apart = gaps(b, a.astype(b.dtype))
        return np.asarray((apart == 0) | (apart < gaps(right, wrong) / 2))[mismatch.wrong]

    has_right = any(x.shape == right.shape and agrees(x, right).all() for x in expected)
    return has_right and any(
        agrees(x, wrong).any() if exact else not agrees(x, right).all() or agrees(x, wrong).any()
        for x in alike
    )
