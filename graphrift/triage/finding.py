"""The record of one bug, as `finding.json` holds it."""

import json
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np

from graphrift import __version__
from graphrift.cases.case import Operation
from graphrift.numerics.names import canonical
from graphrift.oracles.compare import Mismatch
from graphrift.oracles.verdict import Verdict
from graphrift.reduction.hard_values import hard_values
from graphrift.routes import BUILT_IN, TRACKERS, tracker_of
from graphrift.routes.tracker import Tracker
from graphrift.triage.calls import INSIDE, calls_of, chain
from graphrift.triage.conditions import FAILS, OPTION, RIGHT, blame_words, joined, ordered, remaining
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.needs import needs_of_error, needs_of_graph
from graphrift.triage.priority import (
    HIGH,
    LOW,
    MISSING,
    NORMAL,
    PRIORITIES,
    is_missing_feature,
    of_conditions,
)
from graphrift.triage.privacy import scrub
from graphrift.triage.signature import Signature

FORMAT = 1
SHOWN_ELEMENTS = 12
DRAWN_NODES = 60
NAMED = 5
IN_A_TITLE = 2
"""Operators, and conditions besides the blame."""
LONGEST_WORDS = 2000

_DOES = {
    "crash": "fails",
    "hang": "hangs",
    "invalid-output": "gives an invalid model",
    "wrong-shape": "has the wrong shape",
    "wrong-dtype": "has the wrong dtype",
    "wrong-value": "is wrong",
}


@dataclass(frozen=True)
class Finding:
    """Later formats may add fields with defaults. They never drop or redefine one."""

    id: str
    route: str
    """Where it was seen first."""
    stage: str
    symptom: str
    ops: list[str]
    nodes: int
    blame: list[str]
    hits: int
    known: bool
    versions: dict[str, str]
    format: int = FORMAT
    system: str = ""
    error: str = ""
    """The signature's normalized error."""
    forks: int = 0
    """The signature's count of values with a second use."""
    needs: list[str] | None = None
    """The signature's. A record that predates them has None, and they are derived from its graph."""
    values: list[str] = field(default_factory=list)
    """The hard values without which a wrong result goes away, in words: "for NaN"."""
    aliases: list[str] = field(default_factory=list)
    """The keys of the other failures that are this bug."""
    former_ids: list[str] = field(default_factory=list)
    """Of the findings that have joined this one. Earlier runs know it by these."""
    message: str = ""
    detail: str = ""
    """A traceback, or the last output of a process that died."""
    blame_note: str = ""
    routes: dict[str, int] = field(default_factory=dict)
    """The hits on each route that shows it."""
    shares: dict[str, dict[str, int]] = field(default_factory=dict)
    """The same hits by who counted them, so that a merge counts none twice."""
    repro_route: str = ""
    """The route that the repro runs: `route`, or one that it builds on."""
    options: dict[str, Any] = field(default_factory=dict)
    witness: str = ""
    """The implementation that agrees with the reference."""
    disputed: bool = False
    reduced: bool = True
    rate: float = 1.0
    """Below 1 for a flaky failure."""
    case_kind: str = "graph"
    graph: dict[str, Any] = field(default_factory=dict)
    """`operations`, `types` and `outputs`, for pictures."""
    difference: dict[str, Any] = field(default_factory=dict)
    """For a wrong result: the `tensor`, its `expected` and `actual` types, and some wrong `elements`."""
    origin: dict[str, Any] = field(default_factory=dict)
    """Where the case came from, with the `command` that repeats it."""
    original_nodes: int = 0
    compiles: int = 0
    found_at: str = ""
    found_after: float = 0.0
    """Seconds that the run had spent on the route."""
    platform: str = ""
    against: dict[str, str] = field(default_factory=dict)
    """For a regression, the versions with which the case is right."""
    bar: str = ""
    """For a wrong value in PyTorch, how it does against that project's bar for reports."""
    device: str = ""
    """The kind of GPU on which it was found, and on which its repro runs. Empty for the CPU."""
    fill: int | None = None
    """For a failure that depends on what fresh memory holds, the byte under which it shows."""
    strict_values: bool = False
    """Only special values outside the project's promise are wrong, so it replays with `--strict-values`."""
    promise: str = ""
    """For such a finding, what the project says."""
    priority: str = ""
    """One of `PRIORITIES`. A record that predates them gets one when it is read."""
    calls: list[str] = field(default_factory=list)
    """`ops` in the framework's own names."""
    trigger: dict[str, str] | None = None
    """The conditions, as experiments have left them. Without those, they are read from the reduced graph."""
    nearby: list[str] = field(default_factory=list)
    """The single changes under which the case was right."""
    backends: dict[str, str] = field(default_factory=dict)
    """What the case does under each backend that the tracker asks about."""
    optimized: str = ""
    """The graph that the route made of the model."""
    headline: str = ""
    """The error as the route has reworded it to tell bugs apart, if that is not `message`."""
    log: str = ""
    """What `minimal.py` printed as it failed."""
    distribution: str = ""
    """Of the operating system."""
    catalogue: dict[str, str] = field(default_factory=dict)
    """The `id`, `reason` and `upstream` of the bug that it is in graphrift's catalogue."""

    @classmethod
    def of(cls, diagnosis: Diagnosis, route: str, origin: Mapping[str, Any]) -> "Finding":
        trial, verdict, signature = diagnosis.trial, diagnosis.verdict, diagnosis.signature
        operations = trial.case.operations()
        names = [*trial.case.output_names(), *(f"{name} (an input)" for name in trial.case.feeds[0])]
        drawn = operations[:DRAWN_NODES]
        values = {name for operation in drawn for name in (*operation.inputs, *operation.outputs)}
        graph = {
            "operations": [
                {"op": op, "inputs": list(inputs), "outputs": list(outputs), "detail": detail}
                for op, inputs, outputs, detail in drawn
            ],
            "types": {name: text for name, text in trial.case.value_types().items() if name in values},
            "outputs": list(trial.case.output_names()),
        }
        there, nearby = trial.route.there, diagnosis.nearby
        words = _own_words(verdict, tracker_of(verdict.system, trial.route.name))
        return cls(
            id=signature.id if diagnosis.reduced else signature.needing(_unreduced_need(graph, origin)).id,
            route=route,
            stage=verdict.stage,
            symptom=verdict.symptom,
            ops=[operation.op for operation in operations],
            nodes=len(operations),
            blame=list(diagnosis.blame.passes),
            hits=1,
            known=False,
            versions=trial.route.versions()
            | trial.route.environment.versions("numpy", "python")
            | {"graphrift": __version__},
            system=verdict.system,
            error=signature.error,
            forks=signature.forks,
            needs=list(signature.needs),
            values=[
                hard.words for hard in hard_values(trial.case) if diagnosis.reduced and not signature.error
            ],
            aliases=list(signature.aliases),
            message=scrub(words),
            headline=scrub(verdict.message) * (words != verdict.message),
            detail=scrub(verdict.failure.detail) if verdict.failure else "",
            blame_note=diagnosis.blame.note,
            routes={route: 1},
            repro_route=trial.route.name,
            options=dict(trial.options),
            witness=verdict.witness.label if verdict.witness else "",
            disputed=verdict.outcome == "disputed",
            reduced=diagnosis.reduced,
            rate=round(diagnosis.rate, 2),
            case_kind=trial.case.kind,
            graph=graph,
            difference=_difference(verdict.mismatch, names) if verdict.mismatch else {},
            origin={key: scrub(value) if isinstance(value, str) else value for key, value in origin.items()},
            device=trial.route.environment.device_kind,
            fill=diagnosis.fill,
            bar=diagnosis.bar,
            strict_values=verdict.unpromised,
            promise=promise.source if verdict.unpromised and (promise := trial.route.profile.promise) else "",
            original_nodes=diagnosis.original_nodes,
            compiles=diagnosis.compiles,
            found_at=datetime.now(UTC).isoformat(timespec="seconds"),
            against=there.environment.versions(*there.packages, "numpy", "python")
            if trial.route.against
            else {},
            platform=f"{platform.system()} {platform.machine()}",
            distribution=_distribution(),
            calls=calls_of(trial.case)[:DRAWN_NODES],
            trigger=dict(nearby.trigger) if nearby else None,
            nearby=list(nearby.right) if nearby else [],
            backends=dict(nearby.backends) if nearby else {},
            optimized=nearby.optimized if nearby else "",
        ).ranked()

    @cached_property
    def needed(self) -> tuple[str, ...]:
        if self.needs is not None:
            return tuple(self.needs)
        if self.error:
            return needs_of_error(self.error, self.detail)
        operations = [
            Operation(
                stored_name(each["op"], self.route),
                tuple(each["inputs"]),
                tuple(each["outputs"]),
                each["detail"],
            )
            for each in self.graph.get("operations", ())
        ]
        return needs_of_graph(operations, self.graph.get("types", {}), self.options)

    @cached_property
    def signature(self) -> Signature:
        """An unfinished finding may be any bug, so it shares a key with none but its own copies."""
        blame, ops = (
            tuple(sorted(self.blame)),
            tuple(sorted({stored_name(op, self.route) for op in self.ops})),
        )
        own = Signature(
            self.system, self.stage, self.symptom, self.error, blame, ops, self.forks, self.needed
        )
        return replace(
            own if self.reduced else own.needing(_unreduced_need(self.graph, self.origin)),
            aliases=tuple(self.aliases),
        )

    def joined(self, other: "Finding") -> "Finding":
        """This example, standing for the other's failure too. Hits are the caller's to add."""
        aliases = (self.signature.keys | other.signature.keys) - self.signature.own_keys
        former = {*self.former_ids, *other.former_ids, other.id} - {self.id}
        return replace(self, aliases=sorted(aliases), former_ids=sorted(former))

    @cached_property
    def tracker(self) -> Tracker:
        own = tracker_of(self.system, self.repro_route or self.route, self.detail)
        cleared = (one.elsewhere for one in own.backends if self.backends.get(one.name) == RIGHT)
        return TRACKERS.get(next(filter(None, cleared), ""), own)

    @property
    def words(self) -> str:
        """The message, without what a route has added to one that an earlier version stored."""
        return self.tracker.unmarked(self.message)

    @cached_property
    def conditions(self) -> dict[str, str]:
        if self.trigger is not None or not self.reduced:
            return self.trigger or {}
        operations = [
            Operation(each["op"], tuple(each["inputs"]), tuple(each["outputs"]))
            for each in self.graph.get("operations", ())
        ]
        types, outputs = self.graph.get("types", {}), self.graph.get("outputs", ())
        return remaining(operations, types, outputs, self.options, self.values, self.tracker)

    def ranked(self) -> "Finding":
        """With the priority that follows from the rest of the record."""
        reason, message = self.catalogue.get("reason"), self.headline or self.message
        lacks = (
            reason.startswith(MISSING) if reason else is_missing_feature(self.symptom, message, self.tracker)
        )
        if self.against:
            rank = HIGH
        elif self.strict_values or lacks:
            rank = LOW
        elif self.disputed or not self.reduced:
            rank = NORMAL
        else:
            rank = of_conditions(self.symptom, self.conditions, self.options, self.tracker)
        return replace(self, priority=rank)

    @property
    def urgency(self) -> tuple[int, bool, str, str]:
        """For sorting. A wrong result comes before a crash, which at least announces itself."""
        return (
            PRIORITIES.index(self.priority or NORMAL),
            not self.symptom.startswith("wrong"),
            self.system,
            self.id,
        )

    @property
    def tag(self) -> str:
        """The part of the project that is at fault."""
        failing = (one.tag for one in self.tracker.backends if self.backends.get(one.name) == FAILS)
        return next(filter(None, failing), self.tracker.tag or self.system)

    @property
    def named(self) -> list[str]:
        """The operators, in the order in which they run. Of many, only the distinct ones."""
        names = self.calls or self.ops
        if len(names) > 2:  # A body of control flow is seldom without one.
            names = [
                name for name in names if not name.removesuffix(INSIDE).lower().endswith("identity")
            ] or names
        return names if len(names) <= NAMED else list(dict.fromkeys(names))

    @property
    def does(self) -> str:
        if self.symptom == "crash" and self.message.startswith("killed by"):
            return "crashes the process"
        cause = "" if self.fill is None else " from uninitialized memory"
        return _DOES.get(self.symptom, self.symptom.replace("-", " ")) + cause

    def circumstances(self, brief: bool = False) -> str:
        said = {self.system, *" ".join(self.conditions.values()).split()}
        guilty = blame_words([name for name in self.blame if name not in said], self.symptom, self.tracker)
        # Most passes match only on constants, so that is news only where none is blamed.
        told = {
            key: words
            for key, words in self.conditions.items()
            if not (brief and (guilty or "zero" in self.conditions) and key == "constant")
        }
        # Without any option, a title would say that the defaults fail.
        option = [words for key, words in told.items() if key.startswith(OPTION) and words][:1]
        words = list(dict.fromkeys(ordered(told)))[: IN_A_TITLE if brief else None]
        words += [each for each in option if each not in words]
        place = sum(each.startswith("for ") for each in words)
        return joined([*words[:place], *[guilty] * bool(guilty), *words[place:]])

    @property
    def subject(self) -> str:
        if self.case_kind == "script":
            return f"A script with {', '.join(self.calls[:3])}".removesuffix(" with ")
        named = self.named if len(self.named) <= NAMED else [*self.named[:2], "…", *self.named[-2:]]
        is_told = named and (self.reduced or self.nodes <= NAMED)
        return chain(named, self.graph) if is_told else f"A graph of {self.nodes} nodes"

    @property
    def predicate(self) -> str:
        return f"{self.does} {self.circumstances(brief=True)}".strip()

    @property
    def title(self) -> str:
        return f"[{self.tag}] {self.subject} {self.predicate}"

    def to_json(self) -> dict[str, Any]:
        return {"format": self.format} | asdict(self)


def stored_name(op: str, route: str) -> str:
    """An operator's canonical name. It may have been stored under the one that its framework gives it."""
    return canonical(op, BUILT_IN[route].dialect if route in BUILT_IN else "")


def _own_words(verdict: Verdict, tracker: Tracker) -> str:
    if verdict.failure is None or not tracker.marks:
        return verdict.message
    return tracker.unmarked(verdict.failure.error)[:LONGEST_WORDS].strip()


def _distribution() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return f"macOS {release}" if (release := platform.mac_ver()[0]) else ""


def _unreduced_need(graph: Mapping[str, Any], origin: Mapping[str, Any]) -> str:
    return f"this very case: {json.dumps([graph, origin], sort_keys=True)}"


def _difference(mismatch: Mismatch, names: list[str]) -> dict[str, Any]:
    expected, actual = mismatch.expected, mismatch.actual
    if expected is None or actual is None:
        return {}
    wrong = [] if mismatch.wrong is None else np.argwhere(mismatch.wrong)[:SHOWN_ELEMENTS].tolist()
    return {
        "tensor": names[mismatch.tensor],
        "feed": mismatch.feed,
        "expected": f"{expected.dtype}{list(expected.shape)}",
        "actual": f"{actual.dtype}{list(actual.shape)}",
        "elements": [
            {"index": index, "expected": str(expected[tuple(index)]), "actual": str(actual[tuple(index)])}
            for index in wrong
        ],
    }
