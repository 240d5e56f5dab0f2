"""The schedule of a fuzzing campaign: routes share the time, so a cheap one runs many more cases."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from graphrift.campaign.aim import check_names, misses
from graphrift.campaign.batch import Batch, BatchResult
from graphrift.campaign.budget import Budget
from graphrift.campaign.coordinator import Campaign
from graphrift.campaign.feedback import Feedback
from graphrift.campaign.fixed import BATCH_SECONDS, batch_size
from graphrift.campaign.fuzz_cases import FuzzCases
from graphrift.campaign.sharing import Stream, stream_of
from graphrift.campaign.variants import Variants
from graphrift.errors import UsageError
from graphrift.generators import GENERATORS, Generator
from graphrift.routes.profile import BadClaim
from graphrift.routes.route import CHEAP, Route

WARM_BONUS = 15.0
"""Seconds by which a job prefers a route whose framework it has loaded already."""
RESERVED_SECONDS = 5.0
RESERVED_COMPILES = 80
SHARES = 25
"""About how many ordinary shares a run on all routes has. It converts a least share for any other run."""
FIRST_GRAPHS = 100
"""Until the routes with a least share have judged that many, the fastest gets twice all their shares."""
LEFT_FOR_POSTPONED = 0.4
"""Until then its failures wait, since one report takes as long as those graphs; but never into this last
part of a run."""
SLOW_REPEATS = 2
"""The hits after which a bug is avoided on a route that packs, where a repeat costs dozens of graphs."""
SLOW_TRAITS = 9
"""Of the largest case that gets variants there."""


@dataclass(frozen=True)
class FuzzPlan:
    seed: int
    generators: Sequence[str] = ()
    cases: int | None = None
    """For each route, over all shards."""
    start: int = 0
    nodes: int = 10
    shard: tuple[int, int] = (0, 1)
    feedback: bool = True
    arguments: str = ""
    seconds: float = float("inf")
    wanted: Sequence[str] = ()


@dataclass
class _Lane:
    route: Route
    weights: dict[str, float]
    indices: Iterator[int]
    returned: list[int] = field(default_factory=list)
    postponed: dict[int, str] = field(default_factory=dict)
    """The items that failed and are yet to be investigated, each with its generator."""
    feedback: Feedback = field(default_factory=Feedback)
    variants: Variants = field(default_factory=Variants)
    spent: float = 0.0
    """Seconds, each divided by the route's share at the time."""
    seconds: float = 0.0
    """Aside from starting up."""
    graphs: int = 0
    running: int = 0
    done: bool = False


def choose_generators(names: Sequence[str]) -> list[Generator]:
    every = [generator for _, generator in sorted(GENERATORS.items())]
    for name in names:
        if not any(generator.answers_to(name) for generator in every):
            groups = dict.fromkeys(generator.name.partition("/")[0] for generator in every)
            raise UsageError(f"there is no generator {name!r}; choose from {', '.join(groups)}")
    return [generator for generator in every if not names or any(map(generator.answers_to, names))]


def generator_weights(generators: Sequence[Generator], route: Route) -> dict[str, float]:
    emphasis = route.packing.emphasis if route.packing else {}
    return {
        generator.name: generator.weight
        * emphasis.get(generator.name.partition("/")[0], 1)
        * route.themes.get(generator.theme, 1)
        for generator in generators
        if route.dialect in generator.dialects and (route.backward or not generator.backward)
    }


def aimed(
    campaign: Campaign, generators: Sequence[Generator], wanted: Sequence[str], *, named: bool
) -> Campaign:
    """Without the routes for which no case can be made. If the user has `named` one, that is an error."""
    try:
        check_names(wanted, campaign.routes)
    except BadClaim as error:
        raise UsageError(f"--operator: {error}") from error
    routes: list[Route] = []
    skipped: dict[str, str] = {}
    for route in campaign.routes:
        if reason := misses(route, generator_weights(generators, route), wanted):
            if named or route.external or len(skipped) + 1 == len(campaign.routes):
                raise UsageError(f"the route {route.name} {reason}")
            skipped[route.name] = reason
        else:
            routes.append(route)
    return replace(campaign, routes=routes, skipped=campaign.skipped | skipped)


class FuzzSchedule:
    def __init__(self, plan: FuzzPlan, routes: Sequence[Route]) -> None:
        self._plan = plan
        self._budget = Budget(plan.seconds)
        generators = choose_generators(plan.generators)
        shard, shards = plan.shard
        indices = range(plan.start, sys.maxsize if plan.cases is None else plan.start + plan.cases)
        indices = indices[(shard - plan.start) % shards :: shards]
        self._lanes = {
            route.name: _Lane(
                route,
                generator_weights(generators, route),
                iter(indices),
                feedback=Feedback(SLOW_REPEATS) if route.packing else Feedback(),
                variants=Variants(SLOW_TRAITS) if route.packing else Variants(),
            )
            for route in routes
        }
        self._streams = {stream_of(route): Stream(iter(indices)) for route in routes}
        self._warm: defaultdict[int, set[str]] = defaultdict(set)

    def next(self, slot: int) -> Batch | None:
        least, total = self._least_shares(), sum(lane.seconds for lane in self._lanes.values())

        def claim(lane: _Lane) -> tuple[float, float, float]:
            """A route that is short of its least share comes first, and then the one that has had least."""
            loaded = lane.route.process in self._warm[slot]
            elsewhere = not loaded and any(lane.route.process in warm for warm in self._warm.values())
            pending = lane.running * max(BATCH_SECONDS, lane.route.cost)
            owed = least.get(lane.route.name, 0) * total - lane.seconds - pending - WARM_BONUS * elsewhere
            waiting = lane.spent + pending
            return -max(owed, 0), waiting + WARM_BONUS * (not loaded and bool(waiting)), lane.route.cost

        left = self._budget.left()
        for lane in self._lanes.values():
            if lane.postponed and not lane.done and not self._postpones_for(lane):
                item, generator = lane.postponed.popitem()
                lane.running += 1
                cases = replace(self._cases(lane, [item]), parents={item: generator}, avoided=())
                return Batch(lane.route.name, cases, [item])
        lanes = [lane for lane in self._lanes.values() if not lane.done and left >= self._reserve(lane.route)]
        for lane in sorted(lanes, key=claim):
            size = batch_size(lane.route)
            items, lane.returned = lane.returned[:size], lane.returned[size:]
            if self._plan.feedback and self._plan.cases is None:
                items += lane.variants.take(size - len(items))
                items += self._streams[stream_of(lane.route)].take(slot, lane.route.name, size - len(items))
            items += islice(lane.indices, size - len(items))
            if items:
                lane.running += 1
                self._warm[slot].add(lane.route.process)
                return Batch(
                    lane.route.name, self._cases(lane, items), items, postpones_for=self._postpones_for(lane)
                )
        return None

    def _favoured(self) -> list[_Lane]:
        return [lane for lane in self._lanes.values() if lane.route.least_share and not lane.done]

    def _hurried(self) -> _Lane | None:
        lanes = self._favoured()
        if sum(lane.graphs for lane in lanes) >= FIRST_GRAPHS:
            return None
        return min(lanes, key=lambda lane: (lane.route.cost, not lane.route.packing), default=None)

    def _least_shares(self) -> dict[str, float]:
        shares = {lane.route.name: lane.route.least_share for lane in self._favoured()}
        return {lane.route.name: 2 * sum(shares.values())} if (lane := self._hurried()) else shares

    def _postpones_for(self, lane: _Lane) -> float:
        plan = self._plan
        if lane is not self._hurried() or plan.cases is not None or plan.seconds == float("inf"):
            return 0.0
        return max(0.0, self._budget.left() - LEFT_FOR_POSTPONED * plan.seconds)

    def _reserve(self, route: Route) -> float:
        """Seconds before the end at which a route gets no more cases, so that its last failure is reduced."""
        return min(self._plan.seconds / 3, RESERVED_SECONDS + RESERVED_COMPILES * route.cost)

    def _cases(self, lane: _Lane, items: Sequence[int]) -> FuzzCases:
        plan = self._plan
        peers = sum(stream_of(other.route) == stream_of(lane.route) for other in self._lanes.values())
        cases = FuzzCases(
            plan.seed, plan.nodes, lane.weights, plan.arguments, shares=peers > 1, wanted=plan.wanted
        )
        if not plan.feedback:
            return cases
        unexplored = lane.weights.keys() - lane.feedback.explored() if lane.route.cost < CHEAP else ()
        return replace(
            cases,
            weights=lane.feedback.weights(lane.weights),
            feedback=True,
            avoided=lane.feedback.avoided(),
            unexplored=frozenset(unexplored),
            parents=lane.variants.generators(items),
        )

    def record(self, batch: Batch, result: BatchResult, news: int) -> None:
        lane = self._lanes[batch.route]
        self._budget.excuse(result.probing)
        lane.running -= 1
        lane.done = lane.done or bool(result.broken)
        lane.returned = sorted([*lane.returned, *batch.items[len(result.cases) :]])
        lane.feedback.record(result, news)
        for item, case in zip(batch.items, result.cases):
            lane.variants.record(item, case)
            lane.postponed |= {item: case.generator} if case.postponed else {}
        # A slow route gets more of the time, or it would hardly finish a case in a short run.
        share = SHARES * lane.route.least_share or min(4.0, 1 + lane.route.cost)
        share *= lane.feedback.share() if self._plan.feedback else 1
        lane.seconds += result.seconds - result.startup
        lane.graphs += sum(case.judged_graphs for case in result.cases)
        lane.spent += (result.seconds - result.startup) / share
