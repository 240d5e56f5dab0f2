"""An eager torch graph while it is being varied. Eager execution says whether a variation is valid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphrift.cases.eager import kinds
from graphrift.cases.eager.case import Rows
from graphrift.cases.eager.graph import Node
from graphrift.cases.eager.rebuild import FedGraph
from graphrift.fxtext.graph import Argument, Ref, Symbol
from graphrift.generators.torch_databases.samples import Catalogue
from graphrift.ir.types import Array, dtype_of, is_float, require
from graphrift.numerics.traits import traits_of
from graphrift.ops.choices import Choices

DTYPE_WEIGHTS = {
    "float32": 34, "bfloat16": 11, "float16": 9, "float64": 5, "int64": 8, "int32": 7, "int16": 2, "int8": 4,
    "uint8": 5, "bool": 7, "complex64": 2,
}  # fmt: skip


class Use(NamedTuple):
    """A tensor as one node reads it."""

    node: str
    name: str


@dataclass(frozen=True)
class Context:
    draw: Choices
    rng: np.random.Generator
    """For elements, which then never add to the structure that is drawn."""
    catalogue: Catalogue
    focus: frozenset[str]
    """The nodes that most variations strike."""
    may_be_symbolic: bool


class Editor:
    def __init__(self, context: Context, draft: FedGraph, values: Rows) -> None:
        self.draw, self.rng, self.catalogue = context.draw, context.rng, context.catalogue
        self.may_be_symbolic = context.may_be_symbolic
        self._focus, self._graph = context.focus, draft.graph
        self.nodes, self.outputs = list(draft.graph.nodes), list(draft.graph.outputs)
        self.constants = dict(draft.graph.constants)
        self.feeds = [dict(feed) for feed in draft.feeds]
        self._values = [dict(row) for row in values]
        self._taken = {*self.feeds[0], *self.constants, *(node.name for node in self.nodes)}

    def draft(self) -> FedGraph:
        inputs = {name: _varying_axes([feed[name] for feed in self.feeds]) for name in self.feeds[0]}
        changes: dict[str, Any] = {"nodes": self.nodes, "outputs": self.outputs, "constants": self.constants}
        return FedGraph(replace(self._graph, inputs=inputs, **changes), self.feeds)

    # Looking

    def array(self, name: str) -> Array:
        """As it was computed for the first feed."""
        require(self.is_array(name), "its value is not known")
        array: Array = self._values[0][name]
        return array

    def is_array(self, name: str) -> bool:
        return isinstance(self._values[0].get(name), np.ndarray)

    def is_given(self, name: str) -> bool:
        return name in self.feeds[0] or name in self.constants

    def node(self, name: str) -> Node:
        return next(node for node in self.nodes if node.name == name)

    def some_node(self, fits: Callable[[Node], object] = lambda node: True) -> Node:
        nodes = [node for node in self.nodes if kinds.counts(node) and fits(node)]
        return self.draw.weighted(nodes, [4 if node.name in self._focus else 1 for node in nodes])

    def use(self, fits: Callable[[Use], object] = lambda use: True) -> Use:
        def uses(node: Node) -> list[Use]:
            return [use for name in node.reads if self.is_array(name) and fits(use := Use(node.name, name))]

        return self.draw.choice(uses(self.some_node(uses)))

    def holds_numbers(self, use: Use) -> bool:
        """As opposed to indices, sizes or counts, which kernels do not all check."""
        node = self.node(use.node)
        if self.array(use.name).dtype not in (np.int64, np.int32) or self.is_elementwise(node):
            return True
        return node.args[:1] == (Ref(use.name),) and kinds.base(node.op) not in _COUNTING

    def is_elementwise(self, node: Node) -> bool:
        listed = kinds.base(node.op) in self.catalogue.elementwise
        return listed or "elementwise" in traits_of(kinds.name_of(node.op))

    def result(self) -> str:
        return self.draw.choice([name for name in self.outputs if self.is_array(name)])

    # Drawing

    def dtype(self, *, floats: bool = False) -> str:
        names = [name for name in DTYPE_WEIGHTS if ("int" not in name and name != "bool") or not floats]
        return self.draw.weighted(names, [DTYPE_WEIGHTS[name] ** 0.5 for name in names])

    def fed_dtype(self, *, floats: bool = False) -> str:
        require((dtype := self.dtype(floats=floats)) in self.catalogue.dtypes, "it cannot be fed")
        return dtype

    def like(self, array: Array, shape: Sequence[int]) -> Array:
        """Other elements from the same range, so that they stay within an operator's domain."""
        pool = array.ravel() if array.size else np.zeros(1, array.dtype)
        picked = np.asarray(self.rng.choice(pool, tuple(shape)))
        if not is_float(array.dtype):
            return picked
        wide = pool.astype(np.float64)
        ordinary = wide[np.abs(wide) < 1e4]
        low, high = (
            (ordinary.min(), ordinary.max()) if len(set(ordinary)) > 1 else sorted((0, ordinary.sum()))
        )
        fresh = np.asarray(self.rng.uniform(low, high, tuple(shape))).round(3).clip(low, high)
        return np.where(np.abs(picked.astype(np.float64)) < 1e4, fresh.astype(array.dtype), picked)

    # Changing

    def given(self, like: str, make: Callable[[Array], Array]) -> Ref:
        """A new input, made from the value of `like` under each feed. A constant begets a constant."""
        name = self._fresh("x")
        for feed, row in zip(self.feeds, self._values):
            if like in self.constants:
                row[name] = self.constants[name] = self.constants.get(
                    name, np.array(make(row[like]), order="C")
                )
            else:
                row[name] = feed[name] = np.array(make(row[like]), order="C")
        return Ref(name)

    def call(self, before: str | None, op: str, *args: Argument, **kwargs: Argument) -> Ref:
        """A new node ahead of the one named, or at the end."""
        node = Node(self._fresh("v"), op, args, kwargs)
        self.nodes.insert(self.nodes.index(self.node(before)) if before else len(self.nodes), node)
        return Ref(node.name)

    def calls(self, before: str | None) -> "Caller":
        return lambda op, *args, **kwargs: self.call(before, op, *args, **kwargs)

    def change(self, name: str, **changes: Any) -> None:
        self.nodes = [replace(node, **changes) if node.name == name else node for node in self.nodes]

    def rewire(self, use: Use, argument: Argument) -> None:
        changes = {use.name: argument}
        self.nodes = [node.substituted(changes) if node.name == use.node else node for node in self.nodes]

    def sizes(self, before: str | None, name: str) -> list[Argument]:
        """Numbers, and calls for the axes whose size varies."""
        varying = _varying_axes([row[name] for row in self._values])
        return [
            self.call(before, "Tensor.size", Ref(name), axis) if axis in varying else size
            for axis, size in enumerate(self.array(name).shape)
        ]

    def _fresh(self, stem: str) -> str:
        name = next(name for number in count() if (name := f"{stem}{number}") not in self._taken)
        self._taken.add(name)
        return name


Caller: TypeAlias = Callable[..., Ref]
Variation: TypeAlias = Callable[[Editor], None]

_COUNTING = ("bincount", "repeat_interleave", "one_hot", "embedding", "embedding_bag", "unravel_index")

VARIATIONS: dict[Variation, float] = {}
"""Each with its weight. One that does not apply raises `Invalid`."""


def variation(weight: float) -> Callable[[Variation], Variation]:
    def register(function: Variation) -> Variation:
        VARIATIONS[function] = weight
        return function

    return register


def symbol(dtype: str | Array) -> Symbol:
    return Symbol(f"torch.{dtype if isinstance(dtype, str) else dtype_of(dtype)}")


def _varying_axes(arrays: Sequence[Array]) -> list[int]:
    return [axis for axis, sizes in enumerate(zip(*(array.shape for array in arrays))) if len({*sizes}) > 1]
