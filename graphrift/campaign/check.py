"""The cases and the schedule of `check`: each file on each route that takes it."""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from shlex import join
from typing import Any, NamedTuple

from graphrift.campaign.batch import Batch, BatchResult, Made, Note
from graphrift.campaign.fixed import FixedSchedule
from graphrift.campaign.proof import prove
from graphrift.campaign.remarks import Remarks
from graphrift.errors import UsageError
from graphrift.ir.types import Dialect
from graphrift.loaders.formats import identify
from graphrift.loaders.loading import Loaded, Part, Request
from graphrift.oracles.verdict import Trial
from graphrift.routes.ort import REFERENCE
from graphrift.routes.route import Options, Route
from graphrift.runner.workers import Workers

REDUCTION_SECONDS = 600.0
TYPICAL_NODES = 10
"""The size of the cases that a route's cost and time-out are stated for."""
VARIANT_SECONDS = 0.25
"""A route's other option values are tried too if the model costs less than this on it."""


class Item(NamedTuple):
    options: Options
    extra: bool = False
    """The user did not ask for these options."""
    dispute: bool = False
    part: int = 0
    """Among those of the file that fit the route."""
    failed: bool = False
    """An earlier part has."""
    proof: bool = False
    """The part has passed, and the question is how much that proves."""


# A job keeps one model at a time, with all that was computed from it.
_loaded: dict[tuple[str, Workers], Loaded] = {}


@dataclass(frozen=True)
class FileCases:
    request: Request
    arguments: str = ""
    """What the command line needs besides, to know the route."""
    dialect: Dialect = ""
    route: str | None = None
    """The only one that it is for, if the file has chosen."""
    alone: bool = True
    """With no other file to go on with, one that cannot be loaded ends the run."""
    token: str = field(default_factory=lambda: secrets.token_hex(8))

    def takes(self, route: Route) -> bool:
        return route.dialect == self.dialect and self.route in (None, route.name)

    def make(self, item: Item, route: Route, workers: Workers) -> Made:
        path = self.request.path
        if (self.token, workers) not in _loaded:
            _loaded.clear()
            try:
                _loaded[self.token, workers] = identify(path).loader(path).load(self.request, workers)
            except UsageError as error:
                if self.alone:
                    raise
                return Made(None, {}, notes=[Note(str(error), is_error=True)])
        loaded = _loaded[self.token, workers]
        notes = [Note(f"{path}: {text}") for text in loaded.notes]
        parts = [part for part in loaded.parts or [Part(loaded.case)] if part.fits(route)]
        parts = [part for part in parts if not (part.repeats and item.failed)]
        if item.dispute:
            parts = [Part(loaded.dispute)] if loaded.dispute else []
        if item.part >= len(parts):
            return Made(None, {}, notes=notes)
        part = parts[item.part]
        if route.second_opinion == REFERENCE:
            route = replace(route, second_opinion=None)  # It made the case's answers, so it is no second one.
        if loaded.given:
            route = replace(route, profile=route.profile.on_given_inputs())
        if not item.dispute:
            route = _scaled(route, part.nodes or len(part.case.operations()), loaded.seconds)
        if (item.extra and route.cost > VARIANT_SECONDS) or ((item.extra or item.proof) and part.repeats):
            return Made(None, {})
        options = {name: value for name, value in part.options.items() if name in route.options}
        origin = {"file": path.name, "command": self._command(route, item.options)}
        trial = Trial(route, part.case, {**options, **item.options})
        if item.proof:
            lines, failing = prove(workers, trial)
            return Made(failing, origin, notes=[Note(f"{path}: {line}", is_warning=False) for line in lines])
        return Made(trial, origin, route.external, notes=notes)

    def _command(self, route: Route, options: Options) -> str:
        request = self.request
        words = [str(request.path), "--route", route.name]
        words += ["--inputs", str(request.inputs)] if request.inputs else ["--seed", str(request.seed)]
        for flag, values in (
            ("--output", request.outputs),
            ("--shape", [f"{name}={_spelled(list(shape))}" for name, shape in request.shapes.items()]),
            ("--option", [f"{name}={_spelled(value)}" for name, value in options.items()]),
        ):
            words += [word for value in values for word in (flag, value)]
        return f"graphrift check {self.arguments}{join(words)}"


def _scaled(route: Route, nodes: int, seconds: float) -> Route:
    """A large model takes long without hanging."""
    extra = route.cost * max(0, nodes / TYPICAL_NODES - 1) + seconds
    return replace(route, cost=route.cost + extra, timeout=round(route.timeout + 30 * extra))


class CheckSchedule:
    """File after file, so that a job loads each once, and on each route part after part."""

    def __init__(
        self,
        files: Sequence[FileCases],
        routes: Sequence[Route],
        options: Mapping[str, Options],
        remarks: Remarks,
    ) -> None:
        """`options` are the user's, by route."""
        self._routes, self._remarks = {route.name: route for route in routes}, remarks
        self._schedules: dict[str, FixedSchedule] = {}
        for file in files:
            given = {route: options.get(route.name, {}) for route in filter(file.takes, routes)}
            items = {route: [Item(chosen), Item(chosen, dispute=True)] for route, chosen in given.items()}
            self._schedules[file.token] = FixedSchedule(file, items, REDUCTION_SECONDS)

    def next(self, slot: int) -> Batch | None:
        return next(filter(None, (schedule.next(slot) for schedule in self._schedules.values())), None)

    def record(self, batch: Batch, result: BatchResult, news: int) -> None:
        assert isinstance(batch.source, FileCases)
        if (schedule := self._schedules.get(batch.source.token)) is None:
            return
        schedule.record(batch, result, news)
        for item, case in zip(batch.items, result.cases):
            self._remarks.record(batch.source.request.path, batch.route, case)
            if any(note.is_error for note in case.notes):
                self._schedules.pop(batch.source.token, None)
            if case.outcome in (None, "harness_error") or item.extra or item.dispute or item.proof:
                continue
            if case.outcome == "passed":
                schedule.add(batch.route, [item._replace(proof=True)])
            # What fails as it is would only show the same bug again, in another part or under other options.
            # A known bug must not keep the other parts from being tested, though.
            failed = case.outcome == "failed"
            if not (failed and news):
                schedule.add(batch.route, [item._replace(part=item.part + 1, failed=item.failed or failed)])
            if item == Item({}) and case.outcome in ("passed", "inconclusive"):
                schedule.add(batch.route, _extras(self._routes[batch.route]))


def _extras(route: Route) -> list[Item]:
    """One option at a time."""
    items: list[Item] = []
    for name, values in route.options.items() if route.cost <= VARIANT_SECONDS else ():
        for value in values:
            if value != values[0] and (item := Item({name: value}, extra=True)) not in items:
                items.append(item)
    return items


def route_options(texts: Mapping[str, str], routes: Sequence[Route]) -> dict[str, dict[str, Any]]:
    """For each route, those of the `--option` values that it takes. Each must suit some route."""
    options: dict[str, dict[str, Any]] = {}
    for name, text in texts.items():
        having = [route for route in routes if name in route.options]
        if not having:
            menu = "; ".join(
                f"{route.name} has {', '.join(route.options)}" for route in routes if route.options
            )
            raise UsageError(
                f"no route of this run has the option {name!r}: {menu or 'they have no options'}"
            )
        for route in having:
            choices = _choices(route.options[name])
            listed = isinstance(route.options[name][0], list | tuple)
            words = [word.strip().lower() for word in (filter(None, text.split(",")) if listed else [text])]
            if all(word in choices for word in words):
                values = [choices[word] for word in words]
                options.setdefault(route.name, {})[name] = values if listed else values[0]
        if not any(name in chosen for chosen in options.values()):
            known = (_spelled(value) for route in having for value in _choices(route.options[name]).values())
            raise UsageError(
                f"the option {name} cannot be {text!r}; choose from {', '.join(dict.fromkeys(known))}"
            )
    return options


def _choices(values: Sequence[Any]) -> dict[str, Any]:
    """By spelling. A list-valued option takes any list of the items that its values have."""
    items = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
    return {_spelled(item).lower(): item for item in items}


def _spelled(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_spelled, value))
    return value if isinstance(value, str) else json.dumps(value)
