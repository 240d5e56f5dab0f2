"""Python that calls torch, as the graph of the public calls that it made. Only workers call this.

Whatever is not a tensor, such as a size or the outcome of a test, is written in as it turned out.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode, resolve_name
from torch.utils._python_dispatch import TorchDispatchMode

from graphrift.cases.case import Feed
from graphrift.cases.eager import source, torch_engine
from graphrift.cases.eager.engine import leaves
from graphrift.cases.eager.evaluate import Machine
from graphrift.cases.eager.graph import ITEM, Graph, Names, Node, map_leaves
from graphrift.fxtext.graph import Argument, Ref, Symbol
from graphrift.ir.types import Array, Invalid, require

_SPECIAL_METHODS = {
    "getitem": "getitem", "setitem": "setitem", "pow": "pow", "sub": "sub", "truediv": "truediv",
    "div": "truediv", "floordiv": "floordiv", "mod": "mod", "matmul": "matmul", "and": "and_", "or": "or_",
    "xor": "xor", "invert": "invert", "lshift": "lshift", "rshift": "rshift", "eq": "eq", "ne": "ne",
}  # fmt: skip
_PLACEMENT = ("device", "layout", "requires_grad", "pin_memory")


def record(function: Callable[[], Any], weights: Collection[Any] = ()) -> tuple[Graph, Feed]:
    """A tensor from elsewhere becomes an input, unless it is among `weights` and is left unchanged."""
    tape = _Tape(Names(), {})
    with torch.no_grad(), _PublicCalls(tape):
        try:
            result = function()
        except Invalid:
            raise
        except Exception as error:
            raise Invalid(f"it does not run eagerly: {error}") from None
    returned = (tape.names.get(id(x)) for x in leaves(result) if torch_engine.is_tensor(x))
    outputs = [name for name in dict.fromkeys(returned) if name and name not in tape.given]
    require(outputs, "it returns no tensor")
    fixed = set(map(id, weights))
    constants = {
        name: array
        for name, (tensor, array) in tape.given.items()
        if id(tensor) in fixed and torch_engine.array(tensor).tobytes() == array.tobytes()
    }
    feed = {name: array for name, (_, array) in tape.given.items() if name not in constants}
    return Graph("torch", dict.fromkeys(feed, ()), tape.nodes, outputs, constants), feed


def lowered(machine: Machine, feed: Feed) -> Graph:
    """The same inputs and outputs, joined by the ATen calls of one run. Autograd's own are among them."""
    graph = machine.graph
    values = {name: torch_engine.tensor(array) for name, array in {**graph.constants, **feed}.items()}
    tape = _Tape(Names([*values, *graph.outputs]), {id(tensor): name for name, tensor in values.items()})
    with _AtenCalls(tape):
        for node in graph.nodes:
            values[node.name] = machine.calls[node.name](*(values[name] for name in node.reads))
    # What an operator's tests allow it, they allow its derivative.
    error = max(node.error for node in graph.nodes)
    nodes = [node if node.op == ITEM else replace(node, error=error) for node in tape.nodes]
    nodes += [
        Node(name, "torch.ops.aten.alias.default", (Ref(tape.meet(values[name])),)) for name in graph.outputs
    ]
    made = {name: array for name, (_, array) in tape.given.items()}
    return replace(graph, nodes=nodes, constants={**graph.constants, **made})


def decomposed(machine: Machine, feed: Feed) -> tuple[Graph, Feed]:
    """The public calls that the core ATen decomposition makes of a graph of one node."""
    from torch._decomp import core_aten_decompositions

    table = core_aten_decompositions()
    [node], given = machine.graph.nodes, {**machine.graph.constants, **feed}
    operands = [torch_engine.tensor(given[name]) for name in node.reads]
    with _Seen() as seen:
        machine.calls[node.name](*operands)
    for function, args, kwargs in seen.calls:
        if function in table:
            return record(partial(table[function], *args, **kwargs))
    raise Invalid("it has no decomposition")


class _Seen(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Sequence[Any], Mapping[str, Any]]] = []

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        self.calls.append((function, args, kwargs or {}))
        return function(*args, **(kwargs or {}))


class _PublicCalls(TorchFunctionMode):
    def __init__(self, tape: "_Tape") -> None:
        super().__init__()
        self._tape = tape

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return self._tape.call(function, args, kwargs or {}, source.is_listed)


class _AtenCalls(TorchDispatchMode):
    def __init__(self, tape: "_Tape") -> None:
        super().__init__()
        self._tape = tape

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return self._tape.call(function, args, kwargs or {}, source.is_allowed)


class _Tape:
    def __init__(self, names: Names, known: Mapping[int, str]) -> None:
        self.nodes: list[Node] = []
        self.names = dict(known)
        """By the id of each tensor."""
        self.given: dict[str, tuple[Any, Array]] = {}
        """The tensors that came from elsewhere, with their elements at that time."""
        self._fresh = names.fresh
        self._alive: list[Any] = []  # Or another tensor could get the same id.

    def call(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], allowed: Callable[[str], bool]
    ) -> Any:
        for tensor in filter(torch_engine.is_tensor, leaves([*args, *kwargs.values()])):
            self.meet(tensor)
        result = function(*args, **kwargs)
        if any(map(torch_engine.is_tensor, leaves(result))) or function is torch.Tensor.__setitem__:
            op, spelled = _spelling(function, [map_leaves(arg, self._argument) for arg in args])
            require(allowed(op), f"{op} is not among the public calls that graphrift allows")
            keywords = {
                key: map_leaves(value, self._argument) for key, value in _told(function, kwargs).items()
            }
            self._add(op, spelled, keywords, result)
        return result

    def meet(self, tensor: Any) -> str:
        if id(tensor) in self.names:
            return self.names[id(tensor)]
        require(tensor.layout == torch.strided, "it takes a sparse tensor")
        real = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
        require(torch_engine.dtype(real) in torch_engine.DTYPES, f"it takes a tensor of {tensor.dtype}")
        self.names[id(tensor)] = name = self._fresh(f"x{len(self.given)}")
        self.given[name] = tensor, torch_engine.array(real).copy()
        if real is not tensor:
            self._add("torch.view_as_complex", (Ref(name),), {}, tensor)
        return self.names[id(tensor)]

    def _add(self, op: str, args: Sequence[Argument], kwargs: Mapping[str, Argument], result: Any) -> None:
        node = Node(self._fresh(f"v{len(self.nodes)}"), op, tuple(args), kwargs)
        self.nodes.append(node)
        if torch_engine.is_tensor(result):
            require(result.layout == torch.strided, "it makes a sparse tensor")
            self.names[id(result)] = node.name
            self._alive.append(result)
        elif isinstance(result, tuple | list):
            for index, part in enumerate(result):
                if any(map(torch_engine.is_tensor, leaves(part))):
                    self._add(ITEM, (Ref(node.name), index), {}, part)

    def _argument(self, leaf: Any) -> Argument:
        match leaf:
            case torch.Tensor():
                return Ref(self.names[id(leaf)])
            case torch.dtype() | torch.memory_format() | torch.layout():
                return Symbol(str(leaf))
            case torch.device():
                return "cpu"
            case np.generic():
                return self._argument(leaf.item())
        plain = leaf is None or leaf is ... or type(leaf) in (bool, int, float, complex, str)
        require(plain, f"it takes an argument of type {type(leaf).__name__}")
        argument: Argument = leaf
        return argument


def _spelling(function: Any, args: list[Argument]) -> tuple[str, list[Argument]]:
    path = resolve_name(function) or f"torch.{function.__name__}"
    namespace, _, name = path.removesuffix(".__get__").rpartition(".")
    if path.endswith(".__get__"):
        require(name in source.ATTRIBUTES, f"it reads the attribute {name}")
        return "getattr", [args[0], name]
    if name.startswith("__"):
        if (own := name.strip("_")) in _SPECIAL_METHODS:
            return f"operator.{_SPECIAL_METHODS[own]}", args
        if own.startswith("i"):
            return f"{source.METHOD}{'bitwise_' * (own[1:] in ('and', 'or', 'xor'))}{own[1:]}_", args
        return f"operator.{_SPECIAL_METHODS.get(own[1:], own[1:])}", args[::-1]
    if namespace.startswith(("aten", "prims")):
        return f"torch.ops.{path}", args
    # resolve_name may answer with an alias, such as spmm for mm.
    if namespace in ("torch", "torch.functional", "torch.Tensor") and function.__name__.isidentifier():
        name = function.__name__
    return {"torch.functional": "torch.", "torch.Tensor": source.METHOD}.get(
        namespace, f"{namespace}."
    ) + name, args


def _told(function: Any, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A function written in Python hands on all its parameters, whether or not its caller gave them."""
    defaults = _defaults(function)

    def idle(key: str, value: Any) -> bool:
        return key in defaults and type(value) is type(defaults[key]) and value == defaults[key]

    return {key: value for key, value in kwargs.items() if key not in _PLACEMENT and not idle(key, value)}


@cache
def _defaults(function: Any) -> Mapping[str, Any]:
    parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}
    return {name: parameter.default for name, parameter in parameters.items()}
