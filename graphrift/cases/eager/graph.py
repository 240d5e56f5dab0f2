"""A list of calls to a framework's operators, as plain data."""

from __future__ import annotations

import io
import json
import keyword
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from graphrift.fxtext.graph import Argument, Ref, Symbol, references
from graphrift.ir.types import NUMPY, Array, Dialect, Invalid

DTYPES = ("float16", "float32", "float64", "bool", "int8", "int16", "int32", "int64", "uint8")
"""Of inputs, weights and outputs, which cross into NumPy. Inner values may have any."""

ITEM = "item"
"""The operator that takes one of a node's several results. It does not count as a node."""

LEAF = "Tensor.requires_grad_"
GRADIENT = "_gradients"
"""With `LEAF`, the two calls that make a graph a training step."""

GRAPH_FILE = "case.json"
WEIGHTS_FILE = "case.weights.npz"

# What generated source and the stages of routes refer to.
RESERVED = frozenset((
    "self", "torch", "tf", "np", "math", "operator", "cond", "float", "complex", "slice", "imported", "file",
    "forward", "allow_pickle", "arguments", "feed", "feeds", "model", "results", "expected", "actual",
))  # fmt: skip


@dataclass(frozen=True)
class Node:
    """It has one result, which may be a tuple. Names are Python identifiers, and `op` is a dotted path."""

    name: str
    op: str
    args: tuple[Argument, ...] = ()
    kwargs: Mapping[str, Argument] = field(default_factory=dict)
    outside: bool = False
    """The caller makes this view of an input, so that the model is handed a strided tensor."""
    error: float = 0.0
    """How far the operator's own tests let it be off, relatively or near zero. It may be infinite."""

    @cached_property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(references((*self.args, *self.kwargs.values()))))

    def mapped(self, change: Callable[[Argument], Argument]) -> Node:
        kwargs = {key: map_leaves(value, change) for key, value in self.kwargs.items()}
        return replace(self, args=map_leaves(tuple(self.args), change), kwargs=kwargs)

    def substituted(self, values: Mapping[str, Argument]) -> Node:
        if not any(name in values for name in self.reads):
            return self
        return self.mapped(lambda leaf: values.get(leaf.name, leaf) if isinstance(leaf, Ref) else leaf)


class Region(NamedTuple):
    """TensorFlow nodes that only run as a graph, such as control flow. A node calls it by its name."""

    text: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    ops: Sequence[str]


@dataclass(frozen=True, eq=False)
class Graph:
    dialect: Dialect
    inputs: Mapping[str, Sequence[int]]
    """The dynamic axes of each."""
    nodes: Sequence[Node]
    outputs: Sequence[str]
    constants: Mapping[str, Array] = field(default_factory=dict)
    bodies: Mapping[str, Graph] = field(default_factory=dict)
    """The subgraphs of higher-order operators, at any depth. An argument names one as a `Symbol`."""
    regions: Mapping[str, Region] = field(default_factory=dict)
    bare: bool = False
    """A body that returns its one output as it is, and not in a tuple."""
    sharp: bool = False
    """Its bfloat16 gets no more noise than one rounding a node. With the usual margin, a few layers would
    excuse an error of a quarter."""

    def bodies_of(self, node: Node) -> Iterator[str]:
        """Innermost first."""
        for arg in node.args:
            if isinstance(arg, Symbol) and arg.path in self.bodies:
                for inner in self.bodies[arg.path].nodes:
                    yield from self.bodies_of(inner)
                yield arg.path

    def with_node(self, new: Node) -> Graph:
        """In the place of the one of that name."""
        return replace(self, nodes=[new if node.name == new.name else node for node in self.nodes])

    def inner_ops(self, node: Node) -> Sequence[str]:
        if node.op in self.regions:
            return self.regions[node.op].ops
        return [inner.op for name in self.bodies_of(node) for inner in self.bodies[name].nodes]

    def files(self) -> dict[str, bytes]:
        return {GRAPH_FILE: json.dumps(_to_json(self)).encode(), WEIGHTS_FILE: pack(self.constants)}

    @classmethod
    def load(cls, files: Mapping[str, bytes]) -> Graph:
        return replace(_from_json(json.loads(files[GRAPH_FILE])), constants=unpack(files[WEIGHTS_FILE]))


class Names:
    """Hands out distinct identifiers that resemble the user's names."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {*RESERVED, *taken}
        self._counts: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        stem = re.sub(r"[^a-z0-9]+", "_", wanted.lower())[-48:].strip("_")
        name = stem = stem if stem[:1].isalpha() else f"v{stem}"
        while name in self._taken or keyword.iskeyword(name):
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name


def map_leaves(argument: Any, change: Callable[[Any], Any]) -> Any:
    match argument:
        case list():
            return [map_leaves(item, change) for item in argument]
        case tuple():
            return tuple(map_leaves(item, change) for item in argument)
        case slice():
            return slice(*map_leaves((argument.start, argument.stop, argument.step), change))
    return change(argument)


def pack(arrays: Mapping[str, Array]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def unpack(data: bytes) -> dict[str, Array]:
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        # The format has no name for bfloat16.
        return {name: x.view(NUMPY["bfloat16"]) if x.dtype == "V2" else x for name, x in arrays.items()}


def _to_json(graph: Graph) -> dict[str, Any]:
    nodes = [
        [node.name, node.op, _encode(list(node.args)), {k: _encode(v) for k, v in node.kwargs.items()}]
        for node in graph.nodes
    ]
    return {
        "dialect": graph.dialect,
        "inputs": graph.inputs,
        "nodes": nodes,
        "outside": [node.name for node in graph.nodes if node.outside],
        "errors": {node.name: node.error for node in graph.nodes if node.error},
        "outputs": graph.outputs,
        "bodies": {name: _to_json(body) for name, body in graph.bodies.items()},
        "regions": graph.regions,
        **({"bare": True} if graph.bare else {}),
        **({"sharp": True} if graph.sharp else {}),
    }


def _from_json(form: Mapping[str, Any]) -> Graph:
    outside, errors = set(form.get("outside", ())), form.get("errors", {})
    nodes = [
        Node(
            name,
            op,
            tuple(_decode(args)),
            {key: _decode(value) for key, value in kwargs.items()},
            name in outside,
            float(errors.get(name, 0)),
        )
        for name, op, args, kwargs in form["nodes"]
    ]
    bodies = {name: _from_json(body) for name, body in form["bodies"].items()}
    regions = {name: Region(*region) for name, region in form["regions"].items()}
    flags = (bool(form.get(name)) for name in ("bare", "sharp"))
    return Graph(form["dialect"], form["inputs"], nodes, form["outputs"], {}, bodies, regions, *flags)


def _encode(argument: Argument) -> Any:
    match argument:
        case None | int() | float() | str():
            return argument
        case list():
            return list(map(_encode, argument))
        case tuple():
            return {"tuple": _encode(list(argument))}
        case slice():
            return {"slice": _encode([argument.start, argument.stop, argument.step])}
        case Ref(name):
            return {"ref": name}
        case Symbol(path):
            return {"symbol": path}
        case complex():
            return {"complex": [argument.real, argument.imag]}
        case bytes():
            return {"bytes": argument.hex()}
    if argument is ...:
        return {"ellipsis": None}
    raise Invalid(f"an argument of type {type(argument).__name__} is not supported")


_DECODERS: Mapping[str, Callable[[Any], Argument]] = {
    "tuple": tuple,
    "slice": lambda parts: slice(*parts),
    "ref": Ref,
    "symbol": Symbol,
    "complex": lambda parts: complex(*parts),
    "bytes": bytes.fromhex,
    "ellipsis": lambda _: ...,
}


def _decode(form: Any) -> Any:
    if isinstance(form, dict):
        ((tag, content),) = form.items()
        return _DECODERS[tag](_decode(content))
    return list(map(_decode, form)) if isinstance(form, list) else form
