"""Named ways to make a case."""

from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from graphrift.cases.case import Case
from graphrift.emit import DIALECTS
from graphrift.errors import HarnessError
from graphrift.generators.builder import Target
from graphrift.ir.types import Dialect, Invalid, require
from graphrift.ops import REGISTRY
from graphrift.ops.choices import Choices

ATTEMPTS = 200

Make = Callable[[Choices, Target], Case]
Made = TypeVar("Made", bound=Case)
Maker = TypeVar("Maker", bound=Make)


@dataclass(frozen=True)
class Generator:
    name: str
    make: Make
    """Raises `Invalid` to be tried again with the draws that follow."""
    weight: float
    """Its share of the default mix, relative to the others."""
    dialects: tuple[Dialect, ...]
    backward: bool = False
    """Its cases have a backward pass, which only some routes compile."""
    asks_workers: bool = False
    """It needs `Target.workers`."""
    opsets: Container[int] = ()
    """The only ONNX opsets in which rewrites take its graphs, if there are such."""
    theme: str = ""
    """Of a pattern: the name of its file."""

    def suited(self, target: Target) -> Target:
        """With only its own opsets, if the target has any of them."""
        own = tuple(opset for opset in target.opsets if opset in self.opsets)
        return replace(target, opsets=own) if own else target

    def answers_to(self, name: str) -> bool:
        """Its own name, or that of its group, such as `pattern` for all of `pattern/...`."""
        return name in (self.name, self.name.partition("/")[0])

    def attempt(self, draw: Choices, target: Target) -> Case:
        """Raises `Invalid` also for a case that misses the target's scope."""
        case = self.make(draw, target)
        if target.scope:
            require(target.scope.hits(case), "it lacks the operator that was asked for")
            target.scope.require_inside(case)
        return case

    def generate(self, draw: Choices, target: Target) -> Case:
        try:
            return first_valid(self.attempt, draw, self.suited(target))
        except Invalid as refusal:
            raise HarnessError(f"the generator {self.name} made no valid case: {refusal}") from refusal


def first_valid(make: Callable[[Choices, Target], Made], draw: Choices, target: Target) -> Made:
    """Raises the last `Invalid` if no attempt succeeds."""
    for _ in range(ATTEMPTS - 1):
        with suppress(Invalid):
            return make(draw, target)
    return make(draw, target)


GENERATORS: dict[str, Generator] = {}


def spelling(*operators: str) -> tuple[Dialect, ...]:
    """The dialects that have all of these operators."""
    return tuple(name for name in DIALECTS if all(REGISTRY[op].spellings[name] for op in operators))


def generator(
    name: str,
    weight: float,
    dialects: tuple[Dialect, ...] = tuple(DIALECTS),
    *,
    backward: bool = False,
    asks_workers: bool = False,
    opsets: Container[int] = (),
    theme: str = "",
) -> Callable[[Maker], Maker]:
    def register(make: Maker) -> Maker:
        if name in GENERATORS:
            raise ValueError(f"the generator {name} is defined twice")
        GENERATORS[name] = Generator(name, make, weight, dialects, backward, asks_workers, opsets, theme)
        return make

    return register
