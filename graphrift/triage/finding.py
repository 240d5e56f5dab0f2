"""The record of one bug, as `finding.json` holds it."""

import json
import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np

from graphrift import __version__
from graphrift.cases.case import Operation
from graphrift.emit.rewrites import PYTHON, kinds
from graphrift.numerics.names import canonical
from graphrift.oracles.compare import Mismatch
from graphrift.reduction.hard_values import hard_values
from graphrift.routes import BUILT_IN
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.needs import needs_of_error, needs_of_graph
from graphrift.triage.privacy import scrub
from graphrift.triage.signature import Signature

FORMAT = 1
SHOWN_ELEMENTS = 12
DRAWN_NODES = 60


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
    fill: int | None = None
    """For a failure that depends on what fresh memory holds, the byte under which it shows."""
    strict_values: bool = False
    """Only special values outside the project's promise are wrong, so it replays with `--strict-values`."""
    promise: str = ""
    """For such a finding, what the project says."""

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
        there = trial.route.there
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
            message=scrub(verdict.message),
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
        )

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

    @property
    def title(self) -> str:
        ops = " → ".join(self.ops) if self.nodes <= 5 else f"a graph of {self.nodes} nodes"
        python = " and ".join(kinds(self.options.get(PYTHON)))
        around = f", with {python}" if python else ""
        culprit = f" in {' and '.join(self.blame)}" if self.blame else ""
        values = f" {' and '.join(self.values)}".rstrip()
        cause = "" if self.fill is None else " from uninitialized memory"
        return f"{self.system}: {self.symptom.replace('-', ' ')}{cause}{culprit} on {ops}{values}{around}"

    def to_json(self) -> dict[str, Any]:
        return {"format": self.format} | asdict(self)


def stored_name(op: str, route: str) -> str:
    """An operator's canonical name. It may have been stored under the one that its framework gives it."""
    return canonical(op, BUILT_IN[route].dialect if route in BUILT_IN else "")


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
