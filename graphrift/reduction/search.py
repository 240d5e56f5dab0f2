"""The search for the smallest failing case. It knows no format and no compiler."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

from graphrift.ir.types import Invalid

Part = TypeVar("Part")

# Tries candidates on the search. It is run again for as long as it makes the case smaller.
Pass: TypeAlias = Callable[["Search"], object]


class Passes(NamedTuple):
    """Each group starts once those before it can do no more."""

    shrinking: Sequence[Pass] = ()
    """Fewer calls and nodes."""
    deciding: Sequence[Pass] = ()
    """The usual in place of the unusual, so that whatever remains matters to the bug."""
    cosmetic: Sequence[Pass] = ()
    """Only easier to read."""


class Suspect(NamedTuple):
    """Where a result is wrong, as far as that is known."""

    feed: int = 0
    output: int | None = None
    element: Sequence[tuple[int, int]] = ()
    """The size of each axis, and the index on it."""


@dataclass
class Search:
    case: Any
    """The smallest so far. Its `reductions()` gives the passes."""
    judge: Callable[[Any], bool]
    """Whether a candidate still fails in the same way."""
    suspect: Callable[[], Suspect] = Suspect
    tried: set[Hashable] = field(default_factory=set)
    """Ideas that have had their compile. What other passes change later seldom changes the answer."""
    settled: int = 0
    """The groups of passes that can do no more."""

    def run(self, *, cosmetic: bool = True) -> None:
        """Until no pass helps. A case that changes its kind starts over."""
        while (done := self.settled) < len(Passes._fields) - (not cosmetic):
            kind, groups = type(self.case), self.case.reductions()
            passes = [one for group in groups[: done + 1] for one in group]
            step = idle = len(passes) - len(groups[done])
            while idle < len(passes) and type(self.case) is kind:
                before = self.case
                passes[step % len(passes)](self)
                step, idle = (step + 1, idle + 1) if self.case is before else (step, 0)
            self.settled = done + 1 if type(self.case) is kind else 0

    def review(self, passes: Sequence[Pass]) -> None:
        """Their ideas once more, on the settled case. If one helps now, the whole search starts over."""
        before = self.case
        self.tried.clear()
        for one in passes:
            one(self)
        if self.case is not before:
            self.settled = 0
            self.run()

    def fails(self, candidate: Any) -> bool:
        """If it does, it is the new smallest."""
        if failed := self.judge(candidate):
            self.case = candidate
        return failed

    def attempt(self, build: Callable[[Part], Any], ways: Iterable[Part], idea: Hashable = None) -> bool:
        """Judges the first of the ways to carry out one idea that builds a valid case."""
        for way in () if idea is not None and idea in self.tried else ways:
            try:
                failed = self.fails(build(way))
            except Invalid:
                continue
            self.tried.add(idea)
            return failed
        return False

    def sweep(self, parts: Callable[[], Sequence[Part]], drop: Callable[[Sequence[Part]], object]) -> None:
        """Windows of halving width, from the last part to the first. A success does not start it over."""
        width = max(1, len(parts()) // 2)
        while width:
            end = len(parts())
            while end > 0:
                drop(parts()[max(0, end - width) : end])
                end = min(end - width, len(parts()))
            width = min(width // 2, max(1, len(parts()) // 2))


def fewest(count: int, suffice: Callable[[int], bool], *, likely_few: bool = False) -> None:
    """Bisects for the fewest of `count` parts that suffice. Each number that does is below the last."""
    too_few, enough = 0, count
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        probe = min(middle, max(1, 2 * too_few)) if likely_few else middle
        too_few, enough = (too_few, probe) if suffice(probe) else (probe, enough)


def all_then_each(parts: Sequence[Part]) -> list[tuple[Part, ...]]:
    """For changes that seldom matter, so that one compile settles them all."""
    return [tuple(parts)] * (len(parts) > 1) + [(part,) for part in parts]


def first_failing(ideas: Callable[[Any], Iterable[tuple[Hashable, Any]]]) -> Pass:
    """A pass in a kind's own format. `ideas` gives named edits of a case, which its `edited` takes."""
    return lambda search: any(
        search.attempt(search.case.edited, [edit], idea) for idea, edit in ideas(search.case)
    )
