"""The protocol that the oracle, the reducer and the reports are written against."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from graphrift.cases.noise import Noise
from graphrift.emit.program import Program
from graphrift.ir.types import Array, Dialect
from graphrift.reduction.search import Passes

Feed: TypeAlias = Mapping[str, Array]

# For each feed: the outputs, then the feed's own arrays as they are after the call.
# A tensor that is None, and a masked element, is left open by the specification and is not compared.
Results: TypeAlias = Sequence[Sequence[Array | None]]


class Operation(NamedTuple):
    """A node as signatures and reports see it."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    detail: str = ""


class Case(Protocol):
    @property
    def kind(self) -> str:
        """Names the loader of `files()`."""

    @property
    def dialect(self) -> Dialect: ...

    @property
    def feeds(self) -> Sequence[Feed]:
        """The model is compiled once and called with each of these."""

    def operations(self) -> Sequence[Operation]:
        """Constants aside."""

    def output_names(self) -> Sequence[str]: ...

    def value_types(self) -> Mapping[str, str]:
        """A description of each value whose type is known, for pictures."""

    def program(self) -> Program: ...

    def expected(self) -> Results: ...

    def noisy(self, noise: Noise) -> Results:
        """One more answer that a correct implementation could give, with floats in float64.

        Returning the same object again says that there is nothing more to sample.
        """

    def reductions(self) -> Passes:
        """The passes that make it smaller. A kind that is a `Dataflow` gets most from `reduction.passes`."""

    def without(self, ops: Collection[str]) -> Iterator["Case"]:
        """Variants in which operators with these names no longer run; the rest is as it was."""

    def files(self) -> Mapping[str, bytes]:
        """The stored form. Nothing is pickled."""
