"""What a coordinator sends to a job and what comes back. Both travel by value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from graphrift.cases.case import Case
from graphrift.extensions.loading import Extensions
from graphrift.oracles.verdict import Outcome, Trial
from graphrift.routes.route import Route
from graphrift.runner.workers import Workers
from graphrift.triage.finding import Finding
from graphrift.triage.signature import Signature


class Note(NamedTuple):
    """What the user should know about the source of a case."""

    text: str
    is_error: bool = False
    is_warning: bool = True


class Made(NamedTuple):
    trial: Trial | None
    """None if the item does not apply to the route."""
    origin: Mapping[str, Any]
    """JSON values. `command` repeats the case, and `generator` is what feedback credits."""
    trace: bool = False
    """Whether to spend time on learning which passes fire."""
    members: Sequence[Case] = ()
    """The graphs that the trial's case packs, if it is a pack."""
    notes: Sequence[Note] = ()


class Source(Protocol):
    """Makes cases, in the job that runs them."""

    def make(self, item: Any, route: Route, workers: Workers) -> Made: ...


@dataclass(frozen=True)
class Batch:
    route: str
    source: Source
    items: Sequence[Any]
    extensions: Extensions = field(default_factory=Extensions)
    seen: Sequence[Signature] = ()
    """Bugs that need not be reduced again."""
    examples: Mapping[Signature, Path] = field(default_factory=dict)
    """The folders of the bugs that were stored before this run."""
    resumes: Finding | None = None
    """The unfinished finding whose case this is. Such a batch belongs to no schedule, and is not tallied."""
    seconds_left: float = float("inf")
    """Of the whole run."""
    allowance: float = 20.0
    """Seconds for one reduction."""
    postpones_for: float = 0.0
    """For that many seconds, a case that fails is handed back in place of being investigated."""


class CaseResult(NamedTuple):
    outcome: Outcome | None
    """None if the item does not apply to the route."""
    reason: str = ""
    generator: str = ""
    signature: Signature | None = None
    """Of the bug or dispute, be it new or a repeat."""
    symptom: str = ""
    fired: Sequence[str] | None = None
    graphs: int | None = None
    """For a pack, how many of its graphs passed or failed."""
    also: Sequence[Signature] = ()
    """For a pack, what its other graphs hit."""
    traits: frozenset[str] = frozenset()
    lines: Sequence[int] = ()
    """Of a user's pass: those that have run in this job, up to and with this case."""
    inherited: bool = False
    """It is a failure or a dispute, but no regression."""
    postponed: bool = False
    """It has failed, and has no outcome until it is run again."""
    notes: Sequence[Note] = ()

    @property
    def judged_graphs(self) -> int:
        return int(self.outcome in ("passed", "failed")) if self.graphs is None else self.graphs


@dataclass
class BatchResult:
    cases: list[CaseResult] = field(default_factory=list)
    """For the first items of the batch. A job hands back the rest when it has news or its turn is over."""
    findings: list[tuple[Finding, dict[str, bytes]]] = field(default_factory=list)
    """Newly diagnosed, with their files. The last of `cases` is the one that hit them."""
    seconds: float = 0.0
    startup: float = 0.0
    """Those of the seconds that a job pays only once for a route: imports, the canary and probes."""
    probing: float = 0.0
    """Those of the start-up that the first case took to be made. They are not taken from the run's time."""
    broken: str = ""
    """Why the route cannot be tested."""
    switches: Sequence[str] = ()
    """Pass names that the route knows of."""
