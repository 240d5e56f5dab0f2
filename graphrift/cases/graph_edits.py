"""Edits of a graph and its feeds. They check nothing: the result is replayed into a `Trace`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from graphrift.cases.trace import MAX_ELEMENTS
from graphrift.ir.graph import Graph, Node
from graphrift.ir.types import NUMPY, Array, Dim, TensorType, dtype_of, require, type_of
from graphrift.ops import REGISTRY, Alias


class GraphEditor:
    """A mutable copy of a case. Each edit returns the editor, so that edits chain."""

    def __init__(
        self, graph: Graph, feeds: Sequence[Mapping[str, Array]], values: Mapping[str, tuple[Array, ...]]
    ) -> None:
        self.nodes = list(graph.nodes)
        self.outputs = list(graph.outputs)
        self.constants = dict(graph.constants)
        self.feeds = [dict(feed) for feed in feeds]
        self.types = dict(graph.types)
        """As they were before any edit, except for inputs and constants."""
        self.style = dict(graph.style)
        self.values = values
        """As they were before any edit."""

    @property
    def inputs(self) -> list[str]:
        return list(self.feeds[0])

    @property
    def leaves(self) -> list[str]:
        return [*self.feeds[0], *self.constants]

    def leaf(self, name: str) -> list[Array]:
        """A constant's value, or an input's under each feed."""
        return [self.constants[name]] if name in self.constants else [feed[name] for feed in self.feeds]

    def graph(self) -> Graph:
        graph = Graph(
            tuple(self.inputs), self.constants, tuple(self.nodes), tuple(self.outputs), self.types, self.style
        )
        return graph.pruned(node for node in self.nodes if REGISTRY[node.op].alias is Alias.WRITES)

    def fresh_name(self, prefix: str) -> str:
        """A name that nothing has, bodies included."""
        taken = {*self.types, *self.constants}
        pending = list(self.nodes)
        while pending:
            node = pending.pop()
            taken.update(node.outputs)
            for body in node.bodies().values():
                taken.update(body.types)
                pending.extend(body.nodes)
        return next(name for number in count() if (name := f"{prefix}{number}") not in taken)

    def with_style(self, **style: Any) -> "GraphEditor":
        """None removes a key."""
        self.style = {key: value for key, value in (self.style | style).items() if value is not None}
        return self

    def change(self, node: Node, **fields: Any) -> "GraphEditor":
        self.nodes = [replace(node, **fields) if other is node else other for other in self.nodes]
        return self

    def reroute(self, old: str, new: str) -> "GraphEditor":
        """Every reader of `old` reads `new`."""
        self.nodes = [
            replace(node, inputs=tuple(new if name == old else name for name in node.inputs))
            if old in node.inputs
            else node
            for node in self.nodes
        ]
        self.outputs = list(dict.fromkeys(new if name == old else name for name in self.outputs))
        return self

    def set_input(
        self, name: str, arrays: Sequence[Array], shape: Sequence[Dim], dtype: str
    ) -> "GraphEditor":
        self.constants.pop(name, None)
        for feed, array in zip(self.feeds, arrays, strict=True):
            feed[name] = np.array(array, NUMPY[dtype], order="C")
        self.types[name] = TensorType(dtype, tuple(shape))
        return self

    def set_constant(self, name: str, array: Array) -> "GraphEditor":
        for feed in self.feeds:
            feed.pop(name, None)
        self.constants[name] = np.array(array, order="C")
        self.types[name] = type_of(self.constants[name])
        return self

    def as_input(self, name: str) -> "GraphEditor":
        """Feed in what was a constant."""
        dtype, shape = self.types[name]
        arrays = [self.constants[name]] * len(self.feeds)
        if dtype != "bfloat16":
            return self.set_input(name, arrays, shape, dtype)
        return self.feed_through_cast(name, arrays, shape)

    def feed_through_cast(self, name: str, arrays: Sequence[Array], shape: Sequence[Dim]) -> "GraphEditor":
        """bfloat16 cannot enter a graph."""
        wide = self.fresh_name("x")
        self.constants.pop(name, None)
        self.nodes.insert(0, Node("cast", (wide,), (name,), {"to": "bfloat16"}))
        return self.set_input(wide, arrays, shape, "float32")

    def as_constant(self, name: str) -> "GraphEditor":
        first, *rest = self.leaf(name)
        require(all(np.array_equal(first, other) for other in rest), "the value differs between feeds")
        return self.set_constant(name, first)

    def expose(self, names: Iterable[str]) -> "GraphEditor":
        """Make exactly these values the outputs, through a cast where the dtype cannot leave a graph."""
        outputs = []
        for name in dict.fromkeys(names):
            if name in self.types and self.types[name].dtype == "bfloat16":
                self.nodes.append(Node("cast", (name,), (name := self.fresh_name("v"),), {"to": "float32"}))
            outputs.append(name)
        self.outputs = outputs
        return self

    def map_leaf(self, name: str, change: Callable[[Array], Array]) -> "GraphEditor":
        """Change an input or a constant. Its symbolic axes must keep their places, counted from the end."""
        arrays = [np.asarray(change(array)) for array in self.leaf(name)]
        if name in self.constants:
            return self.set_constant(name, arrays[0])
        old = self.types[name].shape[::-1]
        dims = [
            old[back] if back < len(old) and isinstance(old[back], str) else size
            for back, size in enumerate(arrays[0].shape[::-1])
        ]
        return self.set_input(name, arrays, dims[::-1], dtype_of(arrays[0]))

    def retype(self, old: str, new: str) -> "GraphEditor":
        """Every input and constant of one dtype in another."""
        require(new != "uint8" or all((a >= 0).all() for a in self._arrays(old)), "uint8 is never negative")
        for name in self.leaves:
            if self.types[name].dtype == old:
                with np.errstate(all="ignore"):
                    self.map_leaf(name, lambda array: array.astype(NUMPY[new]))
        require(
            self.style.get("non_finite") or all(np.isfinite(a).all() for a in self._arrays(new)), "overflow"
        )
        return self

    def _arrays(self, dtype: str) -> list[Array]:
        return [array for name in self.leaves if self.types[name].dtype == dtype for array in self.leaf(name)]

    def drop_leading_axis(self, rank: int) -> "GraphEditor":
        """Of every input and constant of that rank."""
        for name in self.leaves:
            shape = self.types[name].shape
            if len(shape) == rank and isinstance(shape[0], int) and shape[0]:
                self.map_leaf(name, lambda array: array[0, ...])
        return self

    def resize(self, old: int, new: int) -> "GraphEditor":
        """Every axis of one size gets another, cut short or with its elements repeated."""
        require(old, "an empty axis has nothing to repeat")
        self.respell(old, new)
        for name in self.leaves:
            for axis, dim in enumerate(self.types[name].shape):
                if dim == old:
                    require(self.leaf(name)[0].size * new <= MAX_ELEMENTS * old, "the tensor is too big")
                    self.map_leaf(name, partial(np.take, indices=np.arange(new) % old, axis=axis))
        return self

    def respell(self, old: int, new: int) -> None:
        """Another size wherever a node spells one out."""
        for node in self.nodes:
            if isinstance(shape := node.attrs.get("shape"), list):
                self.change(
                    node, attrs={**node.attrs, "shape": [new if dim == old else dim for dim in shape]}
                )
            elif bodies := {key: _resized(body, old, new) for key, body in node.bodies().items()}:
                self.change(node, attrs={**node.attrs, **bodies})


def _resized(body: Graph, old: int, new: int) -> Graph:
    """A body's types are not inferred again, so only an elementwise one can change its sizes."""
    records = [REGISTRY[node.op] for node in body.nodes]
    if not all(op.broadcasts or op.family in ("unary", "activation", "cast") for op in records):
        return body
    types = {
        name: type_.shaped([new if dim == old else dim for dim in type_.shape])
        for name, type_ in body.types.items()
    }
    constants = {name: np.resize(array, types[name].sizes) for name, array in body.constants.items()}
    return replace(body, constants=constants, types=types)
