"""The protocol that the oracle, the reducer and the reports are written against."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from graphrift.emit.program import Program
from graphrift.ir.types import Array, Dialect
from graphrift.numerics.spread import Spread
from graphrift.numerics.standard import Standard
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

    def with_feeds(self, feeds: Sequence[Feed]) -> "Case":
        """The same program with other calls, which may have any values. What those leave open is masked.

        Raises `Invalid` if an index or a size becomes invalid, or if compiled code could trap on a feed.
        """

    def spreads(self, feed: int, standard: Standard) -> Iterator[Spread]:
        """How far from one feed's expected results a correct implementation may land, sample by sample.

        It may end at any time, and it is asked only once a result differs.
        """

    def reductions(self) -> Passes:
        """The passes that make it smaller. A kind that is a `Dataflow` gets most from `reduction.passes`."""

    def without(self, ops: Collection[str]) -> Iterator["Case"]:
        """Variants in which operators with these names no longer run; the rest is as it was."""

    def files(self) -> Mapping[str, bytes]:
        """The stored form. Nothing is pickled."""
