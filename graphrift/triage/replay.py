"""Judging a stored case again. The script beside it is for people, and is never executed."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, TypeAlias

from graphrift.errors import HarnessError, UsageError
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes.route import OFF, Route
from graphrift.runner.workers import Workers
from graphrift.triage.finding import Finding
from graphrift.triage.normalize import normalize
from graphrift.triage.privacy import scrub
from graphrift.triage.records import moment, read_record, typed
from graphrift.triage.store import Store, json_bytes, read_finding
from graphrift.triage.trials import read_trial

FORMAT = 1
MISSED_FLAKY = 0.01
"""The chance, at its recorded rate, that a flaky failure passes every attempt and is called fixed."""
FLAKY_ATTEMPTS = range(5, 51)

Result: TypeAlias = Literal["still fails", "fails differently", "fixed", "cannot be run"]


@dataclass(frozen=True)
class Replay:
    id: str
    example: str
    """Which case of the bug was run: see `example_of`."""
    result: Result
    detail: str
    at: str
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def fails(self) -> bool:
        return self.result in ("still fails", "fails differently")


def example_of(finding: Finding) -> str:
    """Outlasts merging and accepting, and changes when a smaller case takes the finding's place."""
    traits = [finding.repro_route, finding.options, finding.graph, finding.origin, finding.message]
    return hashlib.sha256(json.dumps(traits, sort_keys=True).encode()).hexdigest()[:16]


def stored_trial(routes: Mapping[str, Route], folder: Path, *, code: bool = False) -> Trial:
    """Raises `UsageError` with the reason why it cannot be run."""
    finding = read_finding(folder)
    name = finding.repro_route or finding.route
    if (route := routes.get(name)) is None:
        raise UsageError(f"there is no route {name}: give its --plugin, --onnx-pass or --fx-pass")
    if reason := route.missing():
        raise UsageError(f"the route {route.name} {reason}")
    if finding.symptom == "hang" and (limit := re.search(r"after (\d+(?:\.\d+)?) s", finding.message)):
        route = replace(route, timeout=float(limit[1]))
    return read_trial(route, folder, code=code)


def replay(workers: Workers, routes: Mapping[str, Route], folder: Path, *, code: bool = False) -> Replay:
    """With `code`, a case that is a script is run too."""
    finding = read_finding(folder)
    try:
        result, detail = _result(workers, stored_trial(routes, folder, code=code), finding)
    except UsageError as error:
        result, detail = "cannot be run", str(error)
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    route = routes.get(finding.repro_route or finding.route)
    versions = route.versions() if route else {}
    return Replay(finding.id, example_of(finding), result, scrub(detail), now, versions)


def _result(workers: Workers, trial: Trial, finding: Finding) -> tuple[Result, str]:
    route, attempts, verdicts = trial.route, attempts_for(finding.rate), []
    try:
        for _ in range(attempts):
            verdicts.append(verdict := judge(workers, trial, fresh=True))
            if _is_same(verdict, finding):
                return "still fails", verdict.message
    except HarnessError as error:
        return "cannot be run", str(error)
    if other := next((verdict for verdict in verdicts if verdict.outcome == "failed"), None):
        return "fails differently", f"{other.symptom} in {other.system}: {other.message}"
    if other := next((verdict for verdict in verdicts if verdict.outcome != "passed"), None):
        return "cannot be run", f"the case is now {other.outcome.replace('_', ' ')}: {other.message}"
    if lost := sorted(finding.options.keys() - {OFF, *route.options}):
        return "cannot be run", f"it needs the option {lost[0]}, which {route.name} does not have"
    if (device := route.environment.device_kind) != finding.device:
        return (
            "cannot be run",
            f"it is right on {device or 'cpu'}, but needs --device {finding.device or 'cpu'}",
        )
    return "fixed", f"right in all of {attempts} runs" if attempts > 1 else ""


def attempts_for(rate: float) -> int:
    if rate >= 1:
        return 1
    needed = math.ceil(math.log(MISSED_FLAKY) / math.log1p(-max(rate, 0.01)))
    return min(max(needed, FLAKY_ATTEMPTS[0]), FLAKY_ATTEMPTS[-1])


def _is_same(verdict: Verdict, finding: Finding) -> bool:
    outcome = "disputed" if finding.disputed else "failed"
    if (verdict.outcome, verdict.system, verdict.symptom) != (outcome, finding.system, finding.symptom):
        return False
    if all(message.startswith("killed by") for message in (verdict.message, finding.message)):
        return True  # Which signal a damaged heap ends in is chance, and no part of a signature.
    # Another version may have normalized by other rules, or taken another line of the error for its message.
    lines = verdict.failure.error.splitlines() if verdict.failure else []
    said = (verdict.message, *lines, *(line.partition("Error: ")[2] for line in lines))
    stored = normalize(finding.headline or finding.message)
    return verdict.symptom != "crash" or any(normalize(scrub(each)) == stored for each in filter(None, said))


def record(store: Store, result: Replay) -> None:
    """Keep the latest result for each example. One that could not be run says nothing new."""
    if result.result == "cannot be run":
        return
    with store.locked():
        name = f"replays/{result.example}.json"
        if not (store.root / name).exists() or _read(store.root / name).at <= result.at:
            store.write(name, json_bytes({"format": FORMAT} | asdict(result)))


def read_replays(root: Path) -> dict[str, Replay]:
    """By example."""
    return {path.stem: _read(path) for path in sorted((root / "replays").glob("*.json"))}


def _read(path: Path) -> Replay:
    result = read_record(path, "the record of a replay", _replay)
    return replace(result, example=path.stem)


def _replay(form: Mapping[str, Any]) -> Replay:
    result = typed({**form, "example": ""}, Replay)
    moment(result.at)
    return result
