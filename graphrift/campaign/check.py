"""The cases and the schedule of `check`: each file on each route that takes it."""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from shlex import join
from typing import Any, NamedTuple

from graphrift.campaign.batch import Batch, BatchResult, Made
from graphrift.campaign.fixed import FixedSchedule
from graphrift.errors import UsageError
from graphrift.loaders.formats import identify
from graphrift.loaders.loading import Loaded, Request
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


# A job keeps one model at a time, with all that was computed from it.
_loaded: dict[tuple[str, Workers], Loaded] = {}


@dataclass(frozen=True)
class FileCases:
    request: Request
    arguments: str = ""
    """What the command line needs besides, to know the route."""
    token: str = field(default_factory=lambda: secrets.token_hex(8))

    def make(self, item: Item, route: Route, workers: Workers) -> Made:
        if (self.token, workers) not in _loaded:
            _loaded.clear()
            path = self.request.path
            _loaded[self.token, workers] = identify(path).loader(path).load(self.request, workers)
        loaded = _loaded[self.token, workers]
        case = loaded.dispute if item.dispute else loaded.case
        if case is None:
            return Made(None, {})
        if route.second_opinion == REFERENCE:
            route = replace(route, second_opinion=None)  # It made the case's answers, so it is no second one.
        if not item.dispute:
            route = _scaled(route, len(case.operations()), loaded.seconds)
        if item.extra and route.cost > VARIANT_SECONDS:
            return Made(None, {})
        origin = {"file": self.request.path.name, "command": self._command(route, item.options)}
        return Made(Trial(route, case, item.options), origin, trace=route.external)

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
    """File after file, so that a job loads each once."""

    def __init__(
        self, files: Sequence[FileCases], routes: Sequence[Route], options: Mapping[str, Options]
    ) -> None:
        """`options` are the user's, by route."""
        self._routes = {route.name: route for route in routes}
        self._schedules: dict[str, FixedSchedule] = {}
        self._extras: dict[tuple[str, str], FixedSchedule] = {}
        for file in files:
            dialect = identify(file.request.path).dialect
            given = {route: options.get(route.name, {}) for route in routes if route.dialect == dialect}
            items = {route: [Item(chosen), Item(chosen, dispute=True)] for route, chosen in given.items()}
            self._schedules[file.token] = FixedSchedule(file, items, REDUCTION_SECONDS)

    def next(self, slot: int) -> Batch | None:
        schedules = (*self._extras.values(), *self._schedules.values())
        return next(filter(None, (schedule.next(slot) for schedule in schedules)), None)

    def record(self, batch: Batch, result: BatchResult, news: int) -> None:
        assert isinstance(batch.source, FileCases)
        key, route = (batch.source.token, batch.route), self._routes[batch.route]
        (self._extras[key] if batch.items[0].extra else self._schedules[key[0]]).record(batch, result, news)
        # A model that fails as it is would only show the same bug again under other options.
        if (
            batch.items[0] == Item({})
            and result.cases
            and result.cases[0].outcome in ("passed", "inconclusive")
        ):
            self._extras[key] = FixedSchedule(batch.source, {route: _extras(route)}, REDUCTION_SECONDS)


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
