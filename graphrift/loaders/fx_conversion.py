"""A parsed FX graph as a list of torch calls. What it may call is checked when it is spelled."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from graphrift.cases.eager import higher_order, kinds, source
from graphrift.cases.eager.graph import ITEM, Graph, Names, Node, map_leaves
from graphrift.fxtext import Annotation, Argument, Call, FxGraph, FxNode, Ref, Symbol
from graphrift.fxtext.graph import references
from graphrift.ir.types import Array, Invalid, TensorType, require
from graphrift.loaders.made_inputs import as_pairs
from graphrift.loaders.output_names import no_such_value
from graphrift.numerics.traits import traits_of

_DTYPES = {"bf": "bfloat", "f": "float", "i": "int", "u": "uint", "c": "complex"}
_PREFIXES = {"aten.": "torch.ops.aten.", "prims.": "torch.ops.prims.", "F.": "torch.nn.functional."}
_SPELLINGS = {
    "builtins.getattr": "getattr",
    "torch.ops.higher_order.cond": "cond",
    "operator.iadd": "Tensor.add_",
    "operator.isub": "Tensor.sub_",
    "operator.imul": "Tensor.mul_",
    "operator.itruediv": "Tensor.div_",
}
# Nothing here needs gradients, so these change no result.
_GRAD_MODE = ("torch._C._set_grad_enabled", "torch._C._log_api_usage_once")
# The casts that these bring about are read from the annotations.
_AUTOCAST = ("torch.amp.autocast_mode._enter_autocast", "torch.amp.autocast_mode._exit_autocast")
_PARTS = {"complex64": "float32", "complex128": "float64"}
_HALVES = ("bfloat16", "float16")
# Operators that only call their subgraph: its place among their arguments, and that of its first operand.
_WRAPPERS = {
    "wrap_with_set_grad_enabled": (1, 2),
    "wrap_with_autocast": (4, 5),
    "tag_activation_checkpoint": (0, 1),
    "wrap": (0, 1),
    "invoke_subgraph": (0, 2),
}
_LOST = Symbol("lost")


def tensor_type(annotation: Annotation | None) -> TensorType | None:
    if annotation is None or annotation.dtype is None or annotation.shape is None:
        return None
    dtype = re.sub(r"^(bf|[fiuc])(?=\d+$)", lambda match: _DTYPES[match[1]], annotation.dtype)
    return TensorType("bool" if dtype == "b8" else dtype, annotation.shape)


def fed_type(type_: TensorType) -> TensorType:
    """What `as_pairs` makes of it."""
    return TensorType(_PARTS[type_.dtype], (*type_.shape, 2)) if type_.dtype in _PARTS else type_


def convert(
    fx: FxGraph,
    types: Mapping[str, TensorType],
    given: Mapping[str, Array | Argument],
    outputs: Sequence[str],
    allowed: Callable[[str], bool],
    recorded: Mapping[str, Any] | None = None,
) -> Graph:
    """`types` are those of the inputs to feed, and `given` has the weights and numbers that are fixed.

    Any other placeholder is the size of an input. Raises `Invalid` with the cause.

    With `recorded`, the results of nodes in one call, a node that cannot be converted is cut out: its results
    become constants, and its operands outputs.
    """
    converter = _Converter(Names(), {}, allowed)
    scope: dict[str, Argument] = {name: Ref(converter.names.fresh(name)) for name in types}
    inputs = {
        name: [axis for axis, dim in enumerate(type_.shape) if not isinstance(dim, int)]
        for name, type_ in zip(references(list(scope.values())), types.values())
    }
    scope |= {name: converter.complex(scope[name]) for name, type_ in types.items() if type_.dtype in _PARTS}
    scope |= {name: converter.fixed(name, value) for name, value in given.items()}
    for placeholder in fx.placeholders:
        # FX renames a parameter such as `input`, and keeps the user's name as the target.
        if placeholder.name not in scope and placeholder.target in scope:
            scope[placeholder.name] = scope[placeholder.target]
        elif placeholder.name not in scope:
            scope[placeholder.name] = converter.size(placeholder, types, scope)
    returned = converter.run(fx, scope, recorded)
    for name in outputs:
        require(name in scope, no_such_value(name, list(scope), fx.outputs))
    computed = {node.name for node in converter.nodes}
    wanted = references([scope[name] for name in outputs] if outputs else (returned, converter.cut))
    chosen = [converter.real(name) for name in dict.fromkeys(wanted) if name in computed]
    require(chosen, "returns nothing that it computes")
    return Graph("torch", inputs, converter.nodes, chosen, converter.constants, converter.bodies)


class _Converter:
    def __init__(self, names: Names, bodies: dict[str, Graph], allowed: Callable[[str], bool]) -> None:
        self.names, self.bodies, self.allowed = names, bodies, allowed
        self.nodes: list[Node] = []
        self.constants: dict[str, Array] = {}
        self.cut: list[Argument] = []
        """The operands of the nodes that were cut out."""
        self._several: set[Argument] = set()
        self._numbers: set[Argument] = set()
        self._complex: set[Argument] = set()
        self._dtypes: dict[Argument, str] = {}

    def fixed(self, name: str, value: Any) -> Argument:
        def constant(leaf: Any) -> Argument:
            if not hasattr(leaf, "dtype"):
                return cast(Argument, leaf)
            self.constants[own := self.names.fresh(name)] = as_pairs(leaf)
            return self.complex(Ref(own)) if leaf.dtype.kind == "c" else Ref(own)

        return cast(Argument, map_leaves(value, constant))

    def complex(self, pairs: Argument) -> Ref:
        return self._add(f"{next(references(pairs))}_complex", "torch.view_as_complex", (pairs,), {})

    def real(self, name: str) -> str:
        if (value := Ref(name)) not in self._complex:
            return name
        if any("conj" in node.op or node.args[1:] in (("H",), ("mH",)) for node in self.nodes):
            value = self._add(f"{name}_plain", "Tensor.resolve_conj", (value,), {})
        return self._add(f"{name}_pairs", "torch.view_as_real", (value,), {}).name

    def size(self, node: FxNode, types: Mapping[str, TensorType], scope: Mapping[str, Argument]) -> Argument:
        symbol = node.annotation.symbol if node.annotation else None
        if symbol and re.fullmatch(r"-?\d{1,18}", symbol):
            return int(symbol)
        for name, type_ in types.items():
            if symbol and symbol in type_.shape:
                return self._add(node.name, "Tensor.size", (scope[name], type_.shape.index(symbol)), {})
        raise Invalid(f"line {node.line}: the input {node.name} is neither a tensor nor the size of one")

    def run(
        self, fx: FxGraph, scope: dict[str, Argument], recorded: Mapping[str, Any] | None = None
    ) -> Argument:
        """Adds the graph's nodes, and returns what it returns."""
        for node in fx.placeholders:
            self._note_dtype(node, scope[node.name])
        for node in (*fx.nodes, *filter(None, [fx.output])):
            count = len(self.nodes)
            try:
                call = Call(node.kind, node.target, node.args, node.kwargs)
                lost = node.kind != "output" and any(scope[name] is _LOST for name in node.inputs)
                require(not lost, "it reads what was cut out")
                if not (node.kind == "get_attr" and node.name in scope):
                    scope[node.name] = self._call(fx, call, scope, node.name, tensor_type(node.annotation))
            except Invalid as error:
                if recorded is None or node.kind == "output":
                    raise Invalid(re.sub(r"^(?!line \d)", f"line {node.line}: ", str(error))) from None
                del self.nodes[count:]
                self.cut += [scope[name] for name in node.inputs]
                scope[node.name] = self.fixed(node.name, recorded.get(node.name, _LOST))
            self._note_dtype(node, scope[node.name])
            if node.annotation is None and node.target.startswith("torch.ops."):
                self._several.update(map(Ref, references(scope[node.name])))
        return scope[fx.output.name] if fx.output else ()

    def _note_dtype(self, node: FxNode, value: Argument) -> None:
        if isinstance(value, Ref) and node.annotation and node.annotation.symbol:
            self._numbers.add(value)
        if isinstance(value, Ref) and (type_ := tensor_type(node.annotation)):
            if "float" in type_.dtype:
                self._dtypes[value] = type_.dtype
            elif type_.dtype in _PARTS:
                self._complex.add(value)

    def _autocast(self, node: Node, dtype: str) -> Node:
        """With the casts that autocast made unseen, where the operands do not explain the result's dtype."""
        floats = {name: self._dtypes[Ref(name)] for name in node.reads if Ref(name) in self._dtypes}
        traits = traits_of(kinds.name_of(node.op))
        products = {"accumulates", "product"} <= traits and "overwrites" not in traits
        lowered = dtype in _HALVES and (products or kinds.name_of(node.op) in ("attention", "prelu"))
        named = any(isinstance(leaf, Symbol) for leaf in (*node.args, *node.kwargs.values()))
        raised = dtype == "float32" and set(floats.values()) <= set(_HALVES)
        if not (lowered or raised) or named or "casts" in traits or kinds.writes(node) or node.op == ITEM:
            return node
        casts: dict[str, Argument] = {
            name: self._add(f"{name}_cast", "Tensor.to", (Ref(name), Symbol(f"torch.{dtype}")), {})
            for name, own in floats.items()
            if own != dtype
        }
        return node.substituted(casts)

    def _argument(self, fx: FxGraph, argument: Argument, scope: Mapping[str, Argument]) -> Argument:
        def resolved(leaf: Argument) -> Argument:
            match leaf:
                case Ref(name):
                    return scope[name]
                case Call():
                    return self._call(fx, leaf, scope, kinds.own_name(leaf.target))
                case dict():
                    return {key: self._argument(fx, value, scope) for key, value in leaf.items()}
            return leaf

        result: Argument = map_leaves(argument, resolved)
        return result

    def _call(
        self,
        fx: FxGraph,
        call: Call,
        scope: Mapping[str, Argument],
        name: str,
        type_: TensorType | None = None,
    ) -> Argument:
        target = call.target
        if call.kind == "get_attr" and target in fx.subgraphs:
            return Symbol(f"self.{target}")
        if call.kind in ("get_attr", "call_module"):
            raise Invalid(
                f"the text does not say what self.{target} is; print the graph from torch.export or"
                " torch.compile, which pass weights as inputs"
            )
        args = tuple(self._argument(fx, arg, scope) for arg in call.args)
        kwargs = {key: self._argument(fx, value, scope) for key, value in call.kwargs.items()}
        if call.kind in ("value", "output"):
            return args[0]
        if target in ("device", "torch.device"):
            return "cpu"
        if target in (*_GRAD_MODE, *_AUTOCAST):
            return None
        if target == "torch.Size" and args:
            return args[0]
        body, first = _WRAPPERS.get(target.removeprefix(higher_order.PREFIX), (0, 0))
        if target.startswith(higher_order.PREFIX) and 0 < first <= len(args):
            inner = _subgraph(fx, args[body])
            require(len(inner.inputs) == len(args) - first, "a subgraph gets the wrong number of operands")
            return self.run(inner, dict(zip(inner.inputs, args[first:])))
        if isinstance(kwargs.get("device"), str):
            kwargs["device"] = "cpu"
        op = f"{source.METHOD}{target}" if call.kind == "call_method" else _SPELLINGS.get(target, target)
        op = re.sub(r"^\w+\.", lambda match: _PREFIXES.get(match[0], match[0]), op)
        match op, args:
            case "operator.getitem", (tuple() | list() as items, int(index)) if abs(index) < len(items):
                return items[index]
            case "operator.getitem", (Ref() as whole, int()) if whole in self._several:
                op = ITEM
            case "getattr", (whole, "values" | "indices" as part):
                op, args = ITEM, (whole, int(part == "indices"))
            case "cond", (_, _, _, tuple() | list() as operands) if any(
                isinstance(x, int) or x in self._numbers for x in operands
            ):
                op = f"{higher_order.PREFIX}cond"  # torch.cond takes no sizes.
        require(self.allowed(op), f"the operator {target!a} is not among those that graphrift allows")
        if op == "cond" or op.startswith(higher_order.PREFIX):
            args = map_leaves(args, lambda leaf: self._body(fx, leaf) if _is_subgraph(leaf) else leaf)
        node = self._autocast(Node(name, op, args, kwargs), type_.dtype if type_ else "")
        return self._add(name, op, node.args, node.kwargs)

    def _add(self, name: str, op: str, args: tuple[Argument, ...], kwargs: Mapping[str, Argument]) -> Ref:
        node = Node(self.names.fresh(name), op, args, kwargs)
        source.expression(Graph("torch", {}, (), (), bodies=self.bodies), node)
        self.nodes.append(node)
        return Ref(node.name)

    def _body(self, fx: FxGraph, reference: Argument) -> Symbol:
        inner, converter = _subgraph(fx, reference), _Converter(self.names, self.bodies, self.allowed)
        inputs = [self.names.fresh(name) for name in inner.inputs]
        returned = converter.run(inner, dict(zip(inner.inputs, map(Ref, inputs))))
        body = Graph("torch", dict.fromkeys(inputs, ()), converter.nodes, (), bare=isinstance(returned, Ref))
        # Dynamo fails on a global that has the name which it is about to give a subgraph itself.
        name = self.names.fresh(inner.name if "graph" in inner.name else f"{inner.name}_graph")
        self.bodies[name] = replace(body, outputs=list(references(returned)))
        return Symbol(name)


def _is_subgraph(leaf: Argument) -> bool:
    return isinstance(leaf, Symbol) and leaf.path.startswith("self.")


def _subgraph(fx: FxGraph, reference: Argument) -> FxGraph:
    name = reference.path.removeprefix("self.") if isinstance(reference, Symbol) else ""
    require(name in fx.subgraphs, "a subgraph that it calls is not in the text")
    return fx.subgraphs[name]
