"""The cases of a fuzzing campaign. Each follows from the seed, the route, the generator and its index."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import filterfalse
from typing import Any

import numpy as np

from graphrift.campaign.aim import reaching
from graphrift.campaign.batch import Made, Note
from graphrift.campaign.canary import usable_opsets
from graphrift.campaign.capabilities import Pairs, baseline_refusals, route_refusals, uses
from graphrift.campaign.feedback import traits
from graphrift.campaign.sharing import shared, stream_of
from graphrift.campaign.variants import STRIDE, lineage
from graphrift.cases.case import Case, Feed
from graphrift.cases.eager.case import EagerCase
from graphrift.cases.generated import GraphCase
from graphrift.emit.rewrites import PYTHON
from graphrift.generators import GENERATORS, Generator
from graphrift.generators.aiming import scope_of
from graphrift.generators.builder import Target
from graphrift.generators.hard_calls import hardened
from graphrift.generators.near_misses import near_miss
from graphrift.generators.packing import companions, packed, packs_well
from graphrift.generators.python_around import with_python
from graphrift.generators.torch_databases import varying
from graphrift.ir.graph import DEFAULT_OPSET
from graphrift.ir.types import Array, Invalid
from graphrift.ops.choices import Choices, SeededChoices
from graphrift.oracles.verdict import Trial
from graphrift.reduction.hard_values import VALUE, masks
from graphrift.routes.route import CHEAP, Route
from graphrift.runner.workers import Workers

TRACE_EVERY = 16
"""Learning which passes fire costs one compile on most routes, and about five on `ort`."""
UNSTEERED_SHARE = 0.03
"""Of the cases, those that ignore what is known to be refused, in case that knowledge is wrong."""
STEERED_ATTEMPTS = 60
LEAKY = 2
FORWARD_ONLY = ("fullgraph", "freezing")
"""A backward pass starts outside the compiled graph, and freezing switches gradients off."""
ALONE = ("promotions",)
"""Generators whose cases are chosen for being likely to fail, so that a pack of them would only be split."""
SWEEP_EVERY = 4
AVOIDED_SHARE = 0.15
"""Of the cases likely to be refused or to repeat a bug, those that still run: they may hold another."""


@dataclass(frozen=True)
class FuzzCases:
    seed: int
    nodes: int
    weights: Mapping[str, float]
    """Of the generators, by name."""
    arguments: str = ""
    """What the command line needs besides, to know the route."""
    feedback: bool = False
    """Whether to drop the cases that earlier conformance runs expect the route to refuse."""
    avoided: Sequence[frozenset[str]] = ()
    """Most cases that have all the traits of one of these sets are dropped."""
    unexplored: frozenset[str] = frozenset()
    """Generators whose every case is traced."""
    shares: bool = False
    """Whether another route of the run draws the same graphs."""
    parents: Mapping[int, str] = field(default_factory=dict)
    """By index, the generator of a variant's parent or of a case that is made again."""
    wanted: Sequence[str] = ()
    """Every case holds one of these operators."""

    def make(self, item: int, route: Route, workers: Workers) -> Made:
        variant, index = divmod(item, STRIDE)
        draw = SeededChoices(self.seed, route.name, index)
        stream = (self.seed, stream_of(route), index)
        common = SeededChoices(*stream, "common")
        beyond = bool(route.profile.beyond) and draw.chance(route.profile.beyond)
        scope, opsets = scope_of(route, self.wanted, beyond=beyond), usable_opsets(workers, route)
        target = Target(
            route.dialect, self.nodes, opsets, symbolic=route.symbolic, workers=workers, scope=scope
        )
        name = self._generator(common.integer(0, 2**32 - 1))
        name = self.parents.get(item) or reaching(name, SeededChoices(*stream, "aim"), self.weights, target)
        sweep = route.packing.sweep if route.packing and not scope else ""
        sweeps = sweep in self.weights and index % SWEEP_EVERY == SWEEP_EVERY - 1
        name = sweep if sweeps else name
        options, backward = {} if sweeps else _options(draw, route), GENERATORS[name].backward
        if backward:
            options = {key: value for key, value in options.items() if key not in FORWARD_ONLY}
        trace, steered = draw.integer(1, TRACE_EVERY) == 1, not common.chance(UNSTEERED_SHARE)
        # With every size symbolic, a compile's cost is no longer mostly a fixed one.
        packing = None if options.get("dynamic") or backward or name in ALONE else route.packing
        packs = packing is not None and (sweeps or draw.chance(packing.share))
        if packing and packs:
            target = replace(target, nodes=min(self.nodes, draw.choice(packing.sizes)), symbolic=False)
        elif route.packing:
            sizes = (*route.packing.sizes, *[self.nodes] * 2)
            target = replace(target, nodes=min(self.nodes, draw.choice(sizes)))
        if packing and variant:
            packs = SeededChoices(self.seed, route.name, item, "packs").chance(packing.share)
        probed = baseline_refusals(workers, route)  # By the first case, whose making is not timed.
        refused = probed if steered else {}

        def original(*number: int) -> Case:
            key = (*stream, name, *number)
            own = target
            if packing and sweeps:
                own = replace(target, turn=(self.seed, index // SWEEP_EVERY * packing.graphs + sum(number)))
            make = partial(_generate, GENERATORS[name], SeededChoices(*key), own, refused)
            return shared((key, target, *refused.items()), make, self.nodes) if self.shares else make()

        def varied(*number: int) -> Case:
            case = _vary(parent, SeededChoices(self.seed, route.name, item, *number), target, refused)
            return parent if scope and (scope.outside(case) or not scope.hits(case)) else case

        def hard(case: Case, *number: int) -> Case | None:
            seed = SeededChoices(*stream, name, variant, *number, "hard").integer(0, 2**32 - 1)
            make = partial(hardened, case, np.random.default_rng(seed), calls := hard_calls(route))
            return shared((case, calls), make, self.nodes) if self.shares and not variant else make()

        parent = original()
        for ancestor in lineage(item)[1:]:
            parent = _vary(parent, SeededChoices(self.seed, route.name, ancestor), target, refused)
        case = varied() if variant else parent
        if variant and case is parent:
            return Made(None, {})
        if steered and self.feedback and uses(case, route_refusals(route)):
            return Made(None, {})
        if self._is_avoided(case, item):
            return Made(None, {})
        members: list[Case] = []
        if packing and packs and packs_well(case):
            others = map(varied if variant else original, range(1, 3 * packing.graphs))
            members = companions(case, others, packing.graphs, packing.nodes)
            members = [each for at, one in enumerate(members) if (each := hard(one, at))] or members
            # Dropped and not replaced, so that the command makes them all again without feedback.
            members[1:] = [
                each for at, each in enumerate(members[1:]) if not self._is_avoided(each, item, at)
            ]
            members = [self._spared(each, item, at) for at, each in enumerate(members)]
            case, options = packed(members), options | dict(packing.options)
        else:
            case = self._spared(hard(case) or case, item)
        if not members and PYTHON in route.options:
            options = with_python(
                SeededChoices(self.seed, route.name, item, PYTHON), case, options, bool(variant)
            )
        command = (
            f"graphrift fuzz {self.arguments}--route {route.name} --generator {name} --seed {self.seed} "
            f"--nodes {self.nodes} --start {item} --cases 1"
        )
        origin = {"seed": self.seed, "generator": name, "index": item, "command": command}
        trace = (trace or name in self.unexplored) and not variant
        return Made(Trial(route, case, options), origin, trace, members, notes=_leaks(route, workers))

    @cached_property
    def _all_weights(self) -> Array:
        return np.array([self.weights.get(name, 0.0) for name in sorted(GENERATORS)])

    def _generator(self, seed: int) -> str:
        """By a race, which routes whose weights differ somewhat still mostly see end alike."""
        times = -np.log1p(-np.random.default_rng(seed).random(len(GENERATORS)))
        return sorted(GENERATORS)[int(np.argmax(self._all_weights / times))]

    def _is_avoided(self, case: Case, *item: int) -> bool:
        own = traits(case) if self.avoided else frozenset()
        likely = any(avoided <= own for avoided in self.avoided)
        return likely and not SeededChoices(self.seed, *item, "repeat").chance(AVOIDED_SHARE)

    def _spared(self, case: Case, *item: int) -> Case:
        """Mostly without the further calls whose hard values would only repeat a bug."""
        sets = [each for each in self.avoided if any(name.startswith(VALUE) for name in each)]
        own = traits(case) if sets else frozenset()
        lacking = [each - own for each in sets if all(name.startswith(VALUE) for name in each - own)]
        if not lacking or SeededChoices(self.seed, *item, "repeat").chance(AVOIDED_SHARE):
            return case

        def repeats(feed: Feed) -> bool:
            classes = {VALUE + key for array in feed.values() for key in masks(array)}
            return any(each <= classes for each in lacking)

        with suppress(Invalid):
            return case.with_feeds([case.feeds[0], *filterfalse(repeats, case.feeds[1:])])
        return case


def _leaks(route: Route, workers: Workers) -> list[Note]:
    """No single case is to blame, so it is no finding. Most frameworks grow too, by their caches."""
    if route.external and workers.outgrown[route.process] >= LEAKY:
        return [Note(f"the workers of {route.name} keep growing and are replaced: it may leak memory")]
    return []


def hard_calls(route: Route) -> int:
    """As many as cost little beside the compile."""
    if route.profile.recompiles:
        return 1
    return 2 if route.cost < CHEAP else min(24, 8 + round(8 * route.cost))


def _generate(generator: Generator, draw: Choices, target: Target, refused: Mapping[int, Pairs]) -> Case:
    """Each attempt draws its opset anew, since a pattern may exist in some opsets only."""
    for _ in range(STEERED_ATTEMPTS if refused else 0):
        opset = draw.choice(generator.suited(target).opsets)
        with suppress(Invalid):
            return generator.attempt(draw, replace(target, opsets=(opset,), avoid=refused[opset]))
    return generator.generate(draw, target)


def _vary(case: Case, draw: Choices, target: Target, refused: Mapping[int, Pairs]) -> Case:
    """The case itself if no mutation applies to it."""
    if isinstance(case, EagerCase):
        return varying.near_miss(case, draw, target)
    if not isinstance(case, GraphCase):
        return case
    avoid = refused.get(case.graph.style.get("opset", DEFAULT_OPSET), frozenset())
    return near_miss(case, (), draw, replace(target, avoid=avoid), draw.choice((1, 1, 2)))


def _options(draw: Choices, route: Route) -> dict[str, Any]:
    drawn = {name: draw.choice(values) for name, values in route.options.items()}
    return {name: value for name, value in drawn.items() if value != route.options[name][0]}
