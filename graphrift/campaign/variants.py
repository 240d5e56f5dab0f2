"""Near misses of the very cases that made a rare pass fire, or that reached new lines of a user's pass.

A pattern is only a guess at what a rewrite matches. A case on which the rewrite fired is proof, so the
graphs one mutation away from it are the likeliest to fool that rewrite.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from graphrift.campaign.batch import CaseResult

STRIDE = 10**12
"""Variant V of case I has the index V * STRIDE + I, so that `--start` repeats it like any other case."""
BRANCHES = 64
"""The variants of variant V have the numbers from V * BRANCHES + 1 on."""
DEEPEST = 4
SHARE = 0.35
VARIANTS_A_PARENT = 48
FAILURES_A_PARENT = 3
PARENTS_A_PASS = 4
RARE = 0.08
"""The largest share of the traced cases on which a rare pass fires."""
LEAST_TRACED = 12
ONE_OPERATOR = "decomposition/"
"""Any use of the operator fires such a pass, so there is no match to miss narrowly."""


def lineage(item: int) -> list[int]:
    """The items from which this one was made, the original first."""
    variant, index = divmod(item, STRIDE)
    return [*lineage(parent := variant // BRANCHES * STRIDE + index), parent] if variant else []


@dataclass
class _Parent:
    index: int
    generator: str
    size: int
    variants: int = 0
    failures: int = 0

    @property
    def spent(self) -> bool:
        return self.variants >= VARIANTS_A_PARENT or self.failures >= FAILURES_A_PARENT


class Variants:
    """One route's cases that are worth varying. The rare passes take turns."""

    def __init__(self, largest: float = inf) -> None:
        """A case with more than `largest` traits is too dear to vary."""
        self._largest = largest
        self._parents: dict[int, _Parent] = {}
        self._by_pass: defaultdict[str, list[_Parent]] = defaultdict(list)
        self._turns: Counter[str] = Counter()
        self._fired: Counter[str] = Counter()
        self._lines: set[int] = set()
        self._traced = 0
        self._owed = 0.0

    def record(self, item: int, case: CaseResult) -> None:
        parent = _Parent(item, case.generator, len(case.traits))
        if (
            (new := set(case.lines) - self._lines)
            and case.outcome == "passed"
            and len(lineage(item)) < DEEPEST
        ):
            self._by_pass[f"line {min(new)}"] = [parent]
        self._lines |= new
        if self._owns(item):
            self._parents[lineage(item)[-1]].failures += case.outcome == "failed"
        elif item < STRIDE and case.outcome == "passed" and case.fired is not None and case.graphs is None:
            self._traced += 1
            self._fired.update(set(case.fired))
            names = {name for name in case.fired if self._rare(name) and not name.startswith(ONE_OPERATOR)}
            for name in sorted(names) if parent.size <= self._largest else ():
                # In a small graph, a mutation is likelier to strike the nodes that the pass matched.
                # Two generators reach a pass by different graphs, so each has only one place.
                smallest: dict[str, _Parent] = {}
                for other in sorted((*self._by_pass[name], parent), key=lambda other: other.size):
                    if not other.spent:
                        smallest.setdefault(other.generator, other)
                self._by_pass[name] = list(smallest.values())[:PARENTS_A_PASS]

    def take(self, batch_size: int) -> list[int]:
        """The indices of the variants that a batch of this size should hold."""
        self._owed += SHARE * batch_size
        count, self._owed = int(self._owed), self._owed % 1
        waiting = [name for name in self._by_pass if self._rare(name)] if count else []
        items: list[int] = []
        while waiting and len(items) < count and self._traced >= LEAST_TRACED:
            name = min(waiting, key=self._turns.__getitem__)
            live = (other for other in self._by_pass[name] if not other.spent)
            parent = min(live, key=lambda other: other.variants, default=None)
            if parent is None:
                waiting.remove(name)
                continue
            self._turns[name] += 1
            parent.variants += 1
            variant, index = divmod(parent.index, STRIDE)
            self._parents[parent.index] = parent
            items.append((variant * BRANCHES + parent.variants) * STRIDE + index)
        return items

    def generators(self, items: Sequence[int]) -> dict[int, str]:
        """For each variant among the items, the generator that made its parent."""
        return {item: self._parents[lineage(item)[-1]].generator for item in items if self._owns(item)}

    def _owns(self, item: int) -> bool:
        """False for a variant that the user asked for by its index."""
        return item >= STRIDE and lineage(item)[-1] in self._parents

    def _rare(self, name: str) -> bool:
        return self._fired[name] <= max(1, RARE * self._traced)
