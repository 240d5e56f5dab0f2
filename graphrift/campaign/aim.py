"""Aiming a campaign: checking the names of operators, and leaving out the generators that miss."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from graphrift.emit import DIALECTS
from graphrift.emit.program import Program
from graphrift.errors import HarnessError, UsageError
from graphrift.generators import GENERATORS
from graphrift.generators.aiming import bare, scope_of
from graphrift.generators.builder import Target
from graphrift.ir.types import Dialect, Invalid
from graphrift.numerics.names import canonical
from graphrift.numerics.traits import TRAITS
from graphrift.ops import REGISTRY
from graphrift.ops.choices import Choices, SeededChoices
from graphrift.routes.environment import Environment
from graphrift.routes.profile import BadClaim, suggestion
from graphrift.routes.route import Route, Stage
from graphrift.runner.messages import Task
from graphrift.runner.workers import Workers

HITS = 2
"""A generator takes part if it hits the scope this often, each time within so many trials."""
TRIALS = 30
PATTERN_TRIALS = 5
LISTING_SECONDS = 120.0

# For a dialect whose writer does not know its operators: an import, and the places that hold their names.
_PLACES = {
    "torch": (
        "import torch",
        "dir(torch), dir(torch.Tensor), dir(torch.nn), dir(torch.nn.functional), dir(torch.special), "
        "dir(torch.linalg), dir(torch.fft), dir(torch.ops.aten), dir(torch.ops.prims)",
    ),
    "tf": ("import tensorflow as tf", "dir(tf), dir(tf.raw_ops), dir(tf.math), dir(tf.nn), dir(tf.linalg)"),
}


def check_names(names: Iterable[str], routes: Sequence[Route]) -> None:
    """Raises `BadClaim` for a name that is neither ours nor one of any of these routes' dialects."""
    dialects = {(route.dialect, route.environment) for route in routes}
    for name in sorted(names):
        if any(canonical(bare(name), dialect) in TRAITS for dialect, _ in dialects):
            continue
        known = set(REGISTRY)
        for dialect, environment in sorted(dialects, key=lambda pair: pair[0] in _PLACES):
            if bare(name) not in known:
                known |= _own_names(dialect, environment)
        if bare(name) not in known:
            advice = suggestion(bare(name), known, "write its name in the route's dialect, or graphrift's")
            raise BadClaim(f"there is no operator {name!r}; {advice}", "operators", name)


@cache
def _own_names(dialect: Dialect, environment: Environment) -> frozenset[str]:
    if dialect not in _PLACES:
        return DIALECTS[dialect].writer.own_names()
    line, places = _PLACES[dialect]
    listing = Stage("frontend", dialect, f"fired = sum([{places}], [])", (line,))
    with Workers(environment=environment) as workers:
        reply = workers.run("names", Task(Program((), "", "None"), (listing,), ()), LISTING_SECONDS)
    if reply.failure:
        raise HarnessError(f"the operators of {dialect} cannot be listed: {reply.failure.error}")
    return frozenset(reply.fired or ())


def misses(route: Route, generators: Collection[str], wanted: Collection[str]) -> str | None:
    """Why no case can be made for the route, if that shows without a worker."""
    if (route.profile.beyond and not wanted) or (scope := scope_of(route, wanted)) is None:
        return None
    target = Target(route.dialect, opsets=route.opsets, symbolic=route.symbolic, scope=scope)
    names = sorted(generators, key=lambda name: -GENERATORS[name].weight)
    if any(GENERATORS[name].asks_workers or _reaches(name, target) for name in names):
        return None
    return _no_graph(target)


def _no_graph(target: Target) -> str:
    scope, wishes = target.scope, []
    if scope and scope.wanted:
        wishes.append(f"holds {' or '.join(sorted(scope.wanted.own | scope.wanted.ours))}")
    if scope and (scope.operators or scope.dtypes):
        wishes.append("lies inside its profile")
    return f"gets no graph from these generators that {' and '.join(wishes)}"


def reaching(name: str, draw: Choices, weights: Mapping[str, float], target: Target) -> str:
    """That generator or, if it misses the scope, another. The few patterns that fit get the share of all."""
    left = weights
    while target.scope and not _reaches(name, target):
        left = {other: weight for other, weight in left.items() if other != name}
        group = name.partition("/")[0]
        among = [other for other in left if GENERATORS[other].answers_to(group)] or list(left)
        if not among:
            raise UsageError(f"a route for {target.dialect} {_no_graph(target)}")
        name = draw.weighted(among, [left[other] for other in among])
    return name


def _reaches(name: str, target: Target) -> bool:
    # Among few nodes an operator is seldom there by chance.
    return _passes_trials(name, replace(target, nodes=2, opsets=tuple(target.opsets)))


@cache
def _passes_trials(name: str, target: Target) -> bool:
    draw = SeededChoices("trials", name)

    def hits() -> bool:
        with suppress(Invalid):
            GENERATORS[name].attempt(draw, target)
            return True
        return False

    trials = PATTERN_TRIALS if "/" in name else TRIALS
    return all(any(hits() for _ in range(trials)) for _ in range(HITS))
