"""Where the next cases should go, from what the earlier ones did."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping

from graphrift.campaign.batch import BatchResult, CaseResult
from graphrift.cases.case import Case
from graphrift.cases.eager.case import EagerCase
from graphrift.cases.generated import GraphCase
from graphrift.ir.types import NUMPY, dtype_of
from graphrift.reduction.hard_values import VALUE
from graphrift.triage.signature import Signature

HALF_LIFE = 120.0
"""Seconds on a route after which a new finding counts half."""
REMEMBERED_CASES = 2000
STALE_REPEATS = 10
"""Hits without a new finding after which a route has half its share. It never has less than a quarter."""
EXPLORING_TRACES = 8
ENOUGH_HITS = 4
ENOUGH_REFUSALS = 6


def traits(case: Case) -> frozenset[str]:
    """Its operators, and the dtypes of a generated graph's values or an eager graph's inputs."""
    dtypes = [type_.dtype for type_ in case.graph.types.values()] if isinstance(case, GraphCase) else []
    dtypes += map(dtype_of, case.feeds[0].values()) if isinstance(case, EagerCase) else ()
    return frozenset((*(operation.op for operation in case.operations()), *dtypes))


def _hits(case: CaseResult) -> list[Signature]:
    return [case.signature, *case.also] if case.signature else []


class Feedback:
    """One route's experience."""

    def __init__(self, enough_hits: int = ENOUGH_HITS) -> None:
        self._enough_hits = enough_hits
        self._yield = 0.0
        self._repeats = 0
        """Hits of known and earlier bugs since the last new one."""
        self._cases: Counter[str] = Counter()
        self._wasted: Counter[str] = Counter()
        self._traced: Counter[str] = Counter()
        self._fired: Counter[str] = Counter()
        self._fired_by: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._recent: deque[CaseResult] = deque(maxlen=REMEMBERED_CASES)

    def record(self, result: BatchResult, news: int) -> None:
        self._yield = self._yield * 0.5 ** (result.seconds / HALF_LIFE) + news
        for case in result.cases:
            if case.outcome is None:  # It was dropped.
                continue
            self._recent.append(case)
            self._repeats += len(_hits(case))
            self._cases[case.generator] += 1
            self._wasted[case.generator] += case.outcome != "passed"
            if case.fired is not None:
                self._traced[case.generator] += 1
                self._fired.update(set(case.fired))
                self._fired_by[case.generator].update(set(case.fired))
        if news:
            self._repeats = 0
        if news and result.cases:
            self._wasted[result.cases[-1].generator] -= 1

    def share(self) -> float:
        """The route's claim on time: more while it yields new findings, less while it only repeats some."""
        return (1 + min(3.0, self._yield / 2)) / (1 + min(3.0, self._repeats / STALE_REPEATS))

    def explored(self) -> frozenset[str]:
        """The generators that were traced often enough to show which passes they reach."""
        return frozenset(name for name, count in self._traced.items() if count >= EXPLORING_TRACES)

    def avoided(self) -> list[frozenset[str]]:
        """Sets of traits that often lead to a bug that has had enough hits, or nearly always to a refusal.

        A bug that needs hard values has their classes in its set too. It takes only calls to avoid, and not
        whole cases, so half the hits are enough.
        """
        sets = []
        for signature, hits in Counter(hit for case in self._recent for hit in _hits(case)).items():
            values = {need for need in signature.needs if need.startswith(VALUE)}
            enough = self._enough_hits / (2 if values else 1)
            if hits >= enough and signature.ops:
                skeleton = frozenset((*signature.ops, *NUMPY.keys() & signature.needs))
                outcomes = [signature in _hits(case) for case in self._recent if skeleton <= case.traits]
                if sum(outcomes) >= max(enough, len(outcomes) / 4):
                    sets.append(skeleton | values)
        refused = Counter(
            trait for case in self._recent if case.outcome == "unsupported" for trait in case.traits
        )
        for trait, count in refused.items():
            if count >= ENOUGH_REFUSALS and count >= 0.85 * sum(
                trait in case.traits for case in self._recent
            ):
                sets.append(frozenset({trait}))
        return sets

    def weights(self, base: Mapping[str, float]) -> dict[str, float]:
        """Up for generators that fire rare passes. Down for those that repeat bugs or are refused."""
        traced = self._traced.total()
        rarity = {name: min(4.0, 0.05 * traced / count) for name, count in self._fired.items()}
        weights = {}
        for name, weight in base.items():
            useful = 1 - 0.9 * self._wasted[name] / (self._cases[name] + 3)
            rare = sum(rarity[fired] * count for fired, count in self._fired_by[name].items())
            weights[name] = weight * useful * (1 + min(3.0, rare / (self._traced[name] + 2)))
        return weights
