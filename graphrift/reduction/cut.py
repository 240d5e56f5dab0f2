"""A case, and any smaller variant of it, as data that no format owns."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

from graphrift.ir.types import Array, Shape, require, type_of
from graphrift.reduction.search import Search

SHAPE_ELEMENTS = 8
"""A vector of integers that is no longer may be a shape."""


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    place: int
    """Its index in the kind's own list."""
    op: str
    reads: Sequence[str]
    results: tuple[str, ...]
    options: Sequence[str] = ()
    """The attributes that might be left out."""
    inner: Collection[str] = ()
    """The operators in its bodies."""
    effect: bool = False
    """It writes or checks, and so runs even if nothing reads it."""
    minor: bool = False
    """It spells a constant or takes one of several results, and is no operation."""
    arity: int = 0
    """The operands that it takes by position, numbers and repeats included."""

    # What a cut may change about a node.
    usual: str = ""
    """Another operator in its place."""
    operands: slice = field(default_factory=lambda: slice(None))
    omitted: Collection[str] = ()
    given: Mapping[str, Any] = field(default_factory=dict)
    """Attributes with a new value."""


@dataclass(frozen=True, eq=False)
class Cut:
    nodes: Sequence[Node]
    outputs: Sequence[str]
    feeds: Sequence[Mapping[str, Array]]
    constants: Mapping[str, Array]
    symbols: Mapping[str, Mapping[int, str]]
    """Of each value, the symbolic axes, counted from the end. A size without a name has an empty one."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """What nodes read in place of a value that is gone."""
    literals: Mapping[str, Any] = field(default_factory=dict)
    """The same, for a value that is a plain number or a list of them."""
    sizes: Mapping[int, int] = field(default_factory=dict)
    """What becomes of the sizes that nodes spell out."""

    @property
    def leaves(self) -> dict[str, Sequence[Array]]:
        """Each input under each feed, and each constant."""
        inputs = {name: [feed[name] for feed in self.feeds] for name in self.feeds[0]}
        return {**inputs, **{name: [array] for name, array in self.constants.items()}}

    @property
    def has_bodies(self) -> bool:
        return any(node.inner for node in self.nodes)

    @property
    def skeleton(self) -> Hashable:
        nodes = tuple((node.results, *node.reads) for node in self.nodes)
        return nodes, frozenset(self.outputs), frozenset(self.feeds[0])

    def shape(self, name: str) -> Shape:
        """Of an input."""
        sizes, symbols = self.feeds[0][name].shape, self.symbols.get(name, {})
        return tuple(
            symbols[axis] or None if axis in symbols else size for axis, size in enumerate(sizes, -len(sizes))
        )

    def types(self, values: Mapping[str, Array]) -> dict[str, str]:
        """A description of the inputs, the constants and these values."""
        types = {name: type_of(array) for name, array in {**self.constants, **values}.items()}
        types |= {name: type_of(array).shaped(self.shape(name)) for name, array in self.feeds[0].items()}
        fixed = {*self.constants, *(node.results[0] for node in self.nodes if node.minor and not node.reads)}
        return {name: f"{'const ' * (name in fixed)}{type_}" for name, type_ in types.items()}

    def varying(self) -> set[str]:
        """The values that depend on an input."""
        names = set(self.feeds[0])
        for node in self.nodes:
            if not names.isdisjoint(node.reads):
                names.update(node.results)
        return names

    def computing(self) -> list[Node]:
        """The operations that depend on an input. The others go when nothing reads them."""
        varying = self.varying()
        return [node for node in self.nodes if not (node.minor or varying.isdisjoint(node.results))]

    def pruned(self) -> "Cut":
        """Without what no output and no effect needs."""
        needed, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if node.effect or not needed.isdisjoint(node.results):
                needed.update(node.reads)
                nodes.append(node)
        return replace(
            self,
            nodes=nodes[::-1],
            feeds=[{name: array for name, array in feed.items() if name in needed} for feed in self.feeds],
            constants={name: array for name, array in self.constants.items() if name in needed},
        )

    def changed(self, node: Node, **changes: Any) -> "Cut":
        return replace(self, nodes=[replace(one, **changes) if one is node else one for one in self.nodes])

    def with_constants(self, names: Collection[str]) -> "Cut":
        """These leaves are the constants, and all others are inputs."""
        constants = {k: x for k, x in {**self.constants, **self.feeds[0]}.items() if k in names}
        feeds = [
            {k: x for k, x in {**feed, **self.constants}.items() if k not in names} for feed in self.feeds
        ]
        return replace(self, constants=constants, feeds=feeds)

    def mapped(self, change: Callable[[str, Array], Array], names: Collection[str] | None = None) -> "Cut":
        """With these inputs and constants changed, or all of them."""

        def each(arrays: Mapping[str, Array]) -> dict[str, Array]:
            return {k: change(k, v) if names is None or k in names else v for k, v in arrays.items()}

        return replace(self, feeds=list(map(each, self.feeds)), constants=each(self.constants))


@runtime_checkable
class Dataflow(Protocol):
    """What a kind of case offers in order to be reduced."""

    @property
    def whole(self) -> Cut:
        """The cut that changes nothing. It costs no evaluation."""

    def recorded(self, name: str) -> Sequence[Any]:
        """The value under each feed: an array, plain numbers, or None if it is neither."""

    def rebuilt(self, cut: Cut) -> Any:
        """The case that the cut stands for. Raises `Invalid` if there is none."""


def built(case: Dataflow, cut: Cut) -> Any:
    cut = cut.pruned()
    if not cut.outputs:  # Only effects are left, and a model has to return something.
        results = [name for node in cut.nodes if node.effect for name in node.results]
        cut = replace(cut, outputs=[name for name in results if case.recorded(name)[0] is not None][-1:])
    require(cut.outputs and not all(node.minor for node in cut.nodes), "it computes nothing")
    return case.rebuilt(cut)


def attempt(search: Search, ways: Iterable[Cut | None], idea: Hashable, case: Dataflow | None = None) -> bool:
    """The cuts are of `case`, or else of the smallest so far."""
    whole = case or search.case
    return search.attempt(lambda cut: built(whole, cut), filter(None, ways), idea)
