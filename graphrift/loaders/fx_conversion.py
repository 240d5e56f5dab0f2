"""A parsed FX graph as a list of torch calls. What it may call is checked when it is spelled."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from graphrift.cases.eager import kinds, source
from graphrift.cases.eager.graph import ITEM, Graph, Names, Node, map_leaves
from graphrift.fxtext import Annotation, Argument, Call, FxGraph, FxNode, Ref, Symbol
from graphrift.fxtext.graph import references
from graphrift.ir.types import Array, Invalid, TensorType, require
from graphrift.loaders.output_names import no_such_value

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
_WITH_GRAD_MODE = "torch.ops.higher_order.wrap_with_set_grad_enabled"


def tensor_type(annotation: Annotation | None) -> TensorType | None:
    if annotation is None or annotation.dtype is None or annotation.shape is None:
        return None
    dtype = re.sub(r"^(bf|[fiuc])(?=\d+$)", lambda match: _DTYPES[match[1]], annotation.dtype)
    return TensorType("bool" if dtype == "b8" else dtype, annotation.shape)


def convert(
    fx: FxGraph,
    types: Mapping[str, TensorType],
    given: Mapping[str, Array | Argument],
    outputs: Sequence[str],
    allowed: Callable[[str], bool],
) -> Graph:
    """`types` are those of the inputs to feed, and `given` has the weights and numbers that are fixed.

    Any other placeholder is the size of an input. Raises `Invalid` with the cause.
    """
    converter = _Converter(Names(), {}, allowed)
    scope: dict[str, Argument] = {name: Ref(converter.names.fresh(name)) for name in types}
    inputs = {
        name: [axis for axis, dim in enumerate(type_.shape) if not isinstance(dim, int)]
        for name, type_ in zip(references(list(scope.values())), types.values())
    }
    constants: dict[str, Array] = {}
    for name, value in given.items():
        if hasattr(value, "dtype"):
            constants[own := converter.names.fresh(name)] = value  # type: ignore[assignment]
            value = Ref(own)
        scope[name] = value
    for placeholder in fx.placeholders:
        # FX renames a parameter such as `input`, and keeps the user's name as the target.
        if placeholder.name not in scope and placeholder.target in scope:
            scope[placeholder.name] = scope[placeholder.target]
        elif placeholder.name not in scope:
            scope[placeholder.name] = converter.size(placeholder, types, scope)
    returned = converter.run(fx, scope)
    for name in outputs:
        require(name in scope, no_such_value(name, list(scope), fx.outputs))
    computed = {node.name for node in converter.nodes}
    wanted = references([scope[name] for name in outputs] if outputs else returned)
    chosen = [name for name in dict.fromkeys(wanted) if name in computed]
    require(chosen, "returns nothing that it computes")
    return Graph("torch", inputs, converter.nodes, chosen, constants, converter.bodies)


class _Converter:
    def __init__(self, names: Names, bodies: dict[str, Graph], allowed: Callable[[str], bool]) -> None:
        self.names, self.bodies, self.allowed = names, bodies, allowed
        self.nodes: list[Node] = []
        self._several: set[Argument] = set()

    def size(self, node: FxNode, types: Mapping[str, TensorType], scope: Mapping[str, Argument]) -> Argument:
        symbol = node.annotation.symbol if node.annotation else None
        if symbol and re.fullmatch(r"-?\d{1,18}", symbol):
            return int(symbol)
        for name, type_ in types.items():
            if symbol and symbol in type_.shape:
                return self._add(node.name, "Tensor.size", (scope[name], type_.shape.index(symbol)), {})
        raise Invalid(f"line {node.line}: the input {node.name} is neither a tensor nor the size of one")

    def run(self, fx: FxGraph, scope: dict[str, Argument]) -> Argument:
        """Adds the graph's nodes, and returns what it returns."""
        for node in (*fx.nodes, *filter(None, [fx.output])):
            try:
                call = Call(node.kind, node.target, node.args, node.kwargs)
                if not (node.kind == "get_attr" and node.name in scope):
                    scope[node.name] = self._call(fx, call, scope, node.name)
            except Invalid as error:
                raise Invalid(re.sub(r"^(?!line \d)", f"line {node.line}: ", str(error))) from None
            if node.annotation is None and node.target.startswith("torch.ops."):
                self._several.update(map(Ref, references(scope[node.name])))
        return scope[fx.output.name] if fx.output else ()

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

    def _call(self, fx: FxGraph, call: Call, scope: Mapping[str, Argument], name: str) -> Argument:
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
        if target in _GRAD_MODE:
            return None
        if target == "torch.Size" and args:
            return args[0]
        if target == _WITH_GRAD_MODE and len(args) > 1:
            inner = _subgraph(fx, args[1])
            require(len(inner.inputs) == len(args) - 2, "a subgraph gets the wrong number of operands")
            return self.run(inner, dict(zip(inner.inputs, args[2:])))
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
            case "cond", (test, then, otherwise, operands):
                args = (test, self._body(fx, then), self._body(fx, otherwise), operands)
        require(self.allowed(op), f"the operator {target!a} is not among those that graphrift allows")
        return self._add(name, op, args, kwargs)

    def _add(self, name: str, op: str, args: tuple[Argument, ...], kwargs: Mapping[str, Argument]) -> Ref:
        node = Node(self.names.fresh(name), op, args, kwargs)
        source.expression(Graph("torch", {}, (), (), bodies=self.bodies), node)
        self.nodes.append(node)
        return Ref(node.name)

    def _body(self, fx: FxGraph, reference: Argument) -> Symbol:
        inner, converter = _subgraph(fx, reference), _Converter(self.names, self.bodies, self.allowed)
        inputs = [self.names.fresh(name) for name in inner.inputs]
        returned = converter.run(inner, dict(zip(inner.inputs, map(Ref, inputs))))
        body = Graph("torch", dict.fromkeys(inputs, ()), converter.nodes, ())
        self.bodies[name := self.names.fresh(inner.name)] = replace(body, outputs=list(references(returned)))
        return Symbol(name)


def _subgraph(fx: FxGraph, reference: Argument) -> FxGraph:
    name = reference.path.removeprefix("self.") if isinstance(reference, Symbol) else ""
    require(name in fx.subgraphs, "a subgraph that it calls is not in the text")
    return fx.subgraphs[name]
