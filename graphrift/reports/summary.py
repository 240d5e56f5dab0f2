"""`summary.json`: what the runs in a folder did."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from graphrift.oracles.verdict import OUTCOMES
from graphrift.triage.records import moment, read_record, typed

FORMAT = 1
KEPT_MESSAGES = 30
LONGEST_RUN = 1e9


@dataclass(frozen=True)
class Lines:
    """What of a user's file never ran."""

    file: str
    digest: str
    statements: int
    missed: list[tuple[int, str]]
    """Each statement's line and text."""

    @property
    def headline(self) -> str:
        return f"{self.statements - len(self.missed)} of the {self.statements} statements of {self.file} ran"

    def then(self, later: "Lines | None") -> "Lines":
        """The lines of a file that was edited in between cannot be matched up."""
        if later is None or later.digest != self.digest:
            return later or self
        return replace(self, missed=sorted(set(self.missed) & set(later.missed)))


@dataclass
class Tally:
    """One route's share of a run."""

    cases: int = 0
    passed: int = 0
    failed: int = 0
    unsupported: int = 0
    inconclusive: int = 0
    disputed: int = 0
    harness_error: int = 0
    seconds: float = 0.0
    traced: int = 0
    """Cases for which it is known which passes changed the graph."""
    changed: int = 0
    """Those of them that some pass changed."""
    fired: dict[str, int] = field(default_factory=dict)
    never_fired: list[str] = field(default_factory=list)
    reasons: dict[str, dict[str, int]] = field(default_factory=dict)
    """For the outcomes that compare nothing, their commonest messages."""
    versions: dict[str, str] = field(default_factory=dict)
    broken: str = ""
    """Why the route could not be tested at all."""
    graphs: int = 0
    """Those that passed or failed. A pack is one case and several graphs."""
    lines: Lines | None = None
    against: dict[str, str] = field(default_factory=dict)
    """The versions of the environment that `--against` named."""
    inherited: int = 0
    """The failed or disputed cases that are not right there either, and so are no regressions."""

    @property
    def judged(self) -> int:
        return self.passed + self.failed

    def count(self, outcome: str, reason: str = "") -> None:
        self.cases += 1
        setattr(self, outcome, getattr(self, outcome) + 1)
        if reason:
            reasons = self.reasons.setdefault(outcome, {})
            if reason in reasons or len(reasons) < KEPT_MESSAGES:
                reasons[reason] = reasons.get(reason, 0) + 1

    def __add__(self, other: "Tally") -> "Tally":
        numbers = ("cases", "graphs", *OUTCOMES, "seconds", "traced", "changed", "inherited")
        fired = _sum(self.fired, other.fired)
        return Tally(
            **{name: getattr(self, name) + getattr(other, name) for name in numbers},
            fired=fired,
            never_fired=sorted({*self.never_fired, *other.never_fired} - fired.keys()),
            reasons={
                outcome: _sum(self.reasons.get(outcome, {}), other.reasons.get(outcome, {}))
                for outcome in self.reasons | other.reasons
            },
            versions=_either(self.versions, other.versions),
            against=_either(self.against, other.against),
            lines=self.lines.then(other.lines) if self.lines else other.lines,
            broken=other.broken or self.broken,
        )


@dataclass
class Run:
    id: str
    command: str
    """fuzz, check or conformance."""
    seed: int
    started: str
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    routes: dict[str, Tally] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """Routes that are not installed, with how to get them."""
    findings: list[str] = field(default_factory=list)
    """The ids of those that this run hit."""
    warnings: list[str] = field(default_factory=list)
    interrupted: bool = False
    finished: bool = True
    """False from its start until it has written all that it found, as it does even when interrupted."""
    lost: list[str] = field(default_factory=list)
    """The findings that its folder no longer had when it was merged."""
    notes: list[str] = field(default_factory=list)
    """How much its passes prove."""

    @classmethod
    def from_json(cls, form: Mapping[str, Any]) -> "Run":
        run = typed(form, cls)
        moment(run.started)
        if not re.fullmatch(r"\w[\w.-]{0,200}", run.id):
            raise ValueError(f"its id is not a file name: {run.id!r}")
        if not 0 <= run.seconds < LONGEST_RUN:
            raise ValueError(f"no run takes {run.seconds} seconds")
        for tally in run.routes.values():
            tally.graphs = tally.graphs or tally.judged
        return run


def read_runs(folder: Path) -> list[Run]:
    """Oldest first."""
    paths = (folder / "runs").glob("*.json")
    runs = [read_record(path, "the record of a run", Run.from_json) for path in paths]
    return sorted(runs, key=lambda run: (run.started, run.id))


def total(runs: Iterable[Run]) -> dict[str, Tally]:
    routes: dict[str, Tally] = {}
    for run in runs:
        for name, tally in run.routes.items():
            routes[name] = routes.get(name, Tally()) + tally
    return routes


def by_version(runs: Iterable[Run]) -> dict[str, Tally]:
    """Like `total`, but a route that ran on several versions has a tally for each, which is named by them."""
    routes: dict[str, dict[frozenset[tuple[str, str]], Tally]] = {}
    for run in runs:
        for name, tally in run.routes.items():
            tallies, versions = routes.setdefault(name, {}), frozenset(tally.versions.items())
            tallies[versions] = tallies.get(versions, Tally()) + tally
    return {
        with_versions(name, dict(versions - frozenset.intersection(*tallies))): tally
        for name, tallies in routes.items()
        for versions, tally in tallies.items()
    }


def with_versions(route: str, versions: Mapping[str, str]) -> str:
    listed = ", ".join(f"{name} {version}" for name, version in sorted(versions.items()))
    return f"{route} ({listed})" if listed else route


def summary_json(runs: Sequence[Run]) -> dict[str, Any]:
    """The sum of all the runs, under the seed of the last."""
    return {
        "format": FORMAT,
        "seed": runs[-1].seed if runs else None,
        "cpu_seconds": round(sum(run.cpu_seconds for run in runs), 2),
        "routes": {name: asdict(tally) for name, tally in total(runs).items()},
        "by_version": {label: asdict(tally) for label, tally in by_version(runs).items()},
        "findings": sorted({finding for run in runs for finding in run.findings}),
        "warnings": list(dict.fromkeys(warning for run in runs for warning in run.warnings)),
        "notes": list(dict.fromkeys(note for run in runs for note in run.notes)),
        "runs": [run.id for run in runs],
        "unfinished": [run.id for run in runs if not run.finished],
    }


def _either(a: Mapping[str, str], b: Mapping[str, str]) -> dict[str, str]:
    """A sum over several versions names them all."""
    listed = {name: (*a.get(name, "").split(", "), *b.get(name, "").split(", ")) for name in {**a, **b}}
    return {name: ", ".join(sorted(filter(None, set(versions)))) for name, versions in listed.items()}


def _sum(a: Mapping[str, int], b: Mapping[str, int]) -> dict[str, int]:
    return dict((Counter(a) + Counter(b)).most_common())
