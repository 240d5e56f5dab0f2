"""Other arguments and other spellings of a call than the samples have."""

from collections.abc import Callable
from dataclasses import replace

from graphrift.cases.eager import kinds, source
from graphrift.cases.eager.graph import Node
from graphrift.fxtext.graph import Argument, Ref
from graphrift.generators.torch_databases.editor import Editor, symbol, variation
from graphrift.generators.torch_databases.scalars import scalar
from graphrift.ir.types import Array, require
from graphrift.numerics.traits import ERRORLESS
from graphrift.numerics.values import FORMATS

# Their real numbers decide how much memory they take.
_SIZING = ("arange", "range", "interpolate", "upsample", "fractional_max_pool")
_FILLING = (
    "full",
    "fill",
    "pad",
    "clamp",
    "where",
    "scatter",
    "lerp",
    "threshold",
    "hardtanh",
    "add",
    "norm",
)
_OPERATORS = {
    "add": "add", "sub": "sub", "mul": "mul", "div": "truediv", "true_divide": "truediv", "pow": "pow",
    "floor_divide": "floordiv", "remainder": "mod", "matmul": "matmul", "bitwise_and": "and_", "neg": "neg",
    "bitwise_or": "or_", "bitwise_xor": "xor", "bitwise_not": "invert", "bitwise_left_shift": "lshift",
    "bitwise_right_shift": "rshift", **{name: name for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}  # fmt: skip


def _first_array(e: Editor, node: Node) -> Array | None:
    return next((e.array(name) for name in node.reads if e.is_array(name)), None)


def _change_one(
    e: Editor, fits: Callable[[Node, Argument], bool], new: Callable[[Node, Argument], Argument]
) -> None:
    def places(node: Node) -> list[int | str]:
        every: list[tuple[int | str, Argument]] = [*enumerate(node.args), *node.kwargs.items()]
        return [place for place, argument in every if fits(node, argument)]

    node = e.some_node(places)
    if isinstance(place := e.draw.choice(places(node)), str):
        e.change(node.name, kwargs={**node.kwargs, place: new(node, node.kwargs[place])})
    else:
        e.change(node.name, args=(*node.args[:place], new(node, node.args[place]), *node.args[place + 1 :]))


def _is_number(e: Editor, node: Node, argument: Argument) -> bool:
    """As opposed to an axis or a size."""
    name = kinds.base(node.op)
    if type(argument) is float:
        return not name.startswith(_SIZING)
    last = argument is [*node.args, *(value for key, value in node.kwargs.items() if key != "dtype")][-1]
    filling = last and any(word in name for word in _FILLING) and "norm" not in name
    return type(argument) is int and ((e.is_elementwise(node) and "poly" not in name) or filling)


def _parameter(e: Editor, node: Node) -> bool | int | float:
    """A NaN or an infinity is fair as an operand, a bound or a fill, but not as a margin or a slope. Nor is
    a number that becomes infinite in float32."""
    number, traits = scalar(e, _first_array(e, node)), kinds.traits(node)
    is_data = traits & {*ERRORLESS, "quotient"} or as_operator(node)
    require(is_data or abs(number) <= FORMATS["float32"].largest, "no formula is meant for such a parameter")
    takes_truth = is_data or e.is_elementwise(node)
    require(takes_truth or not isinstance(number, bool), "nobody writes a truth value for such a parameter")
    is_norm = "normalizes" in traits and "norm" in kinds.name_of(node.op)
    require(number > 0 or not is_norm, "without an epsilon, a constant row would be 0 over 0")
    return number


@variation(4)
def another_number(e: Editor) -> None:
    def new(node: Node, old: Argument) -> Argument:
        like = _first_array(e, node)
        if e.draw.chance(0.15) and like is not None and like.ndim:
            return e.call(node.name, "Tensor.size", Ref(next(filter(e.is_array, node.reads))), -1)
        if e.draw.chance(0.15):
            return e.call(node.name, "torch.tensor", _parameter(e, node))
        return _parameter(e, node)

    _change_one(e, lambda node, argument: _is_number(e, node, argument), new)


@variation(2)
def nudged(e: Editor) -> None:
    """An axis, a size or a flag, one step away."""

    def whole(argument: Argument) -> bool:
        items = argument if isinstance(argument, tuple | list) else [argument]
        return bool(items) and all(isinstance(item, int) for item in items)

    def new(node: Node, old: Argument) -> Argument:
        if isinstance(old, tuple | list):
            place = e.draw.integer(0, len(old) - 1)
            return [new(node, item) if index == place else item for index, item in enumerate(old)]
        assert isinstance(old, int)
        return not old if isinstance(old, bool) else e.draw.choice((old + 1, old - 1, -old, 0, 1))

    def is_checked(node: Node) -> bool:
        """Eager lets much pass for an empty tensor, such as a negative count."""
        return all(e.array(name).size for name in node.reads if e.is_array(name))

    _change_one(e, lambda node, argument: whole(argument) and is_checked(node), new)


@variation(3.5)
def keyword(e: Editor) -> None:
    def offered(node: Node) -> list[tuple[str, str]]:
        known = e.catalogue.keywords.get(kinds.own_name(node.op).removesuffix("_"), {})
        return [] if node.op.startswith("operator.") else list(known.items())

    node = e.some_node(offered)
    key, kind = e.draw.weighted(offered(node), [3 if kind == "dtype" else 1 for _, kind in offered(node)])
    require(kind != "number" or not kinds.base(node.op).startswith(_SIZING), "it could take much memory")
    makers: dict[str, Callable[[], Argument]] = {
        "bool": lambda: e.draw.chance(0.6),
        "dtype": lambda: symbol(e.dtype()),
        "number": lambda: _parameter(e, replace(node, kwargs={key: 0})),
        "int": lambda: e.draw.choice((0, 1, -1, 2, -2, 3)),
    }
    e.change(node.name, kwargs={**node.kwargs, key: makers[kind]()})


def _is_plain(node: Node) -> bool:
    on_tensor = bool(node.args) and isinstance(node.args[0], Ref)
    return (
        on_tensor
        and not node.outside
        and not kinds.writes(node)
        and node.op.startswith(("torch.", source.METHOD))
    )


def as_operator(node: Node) -> str | None:
    name = kinds.own_name(node.op)
    return f"operator.{_OPERATORS[name]}" if name in _OPERATORS and not node.kwargs else None


@variation(1)
def respelled(e: Editor) -> None:
    """Dynamo has its own code for operators, methods and functions."""
    node = e.some_node(_is_plain)
    name = kinds.own_name(node.op)
    if op := as_operator(node):
        e.change(node.name, op=op)
    else:
        e.change(node.name, op=f"torch.{name}" if node.op.startswith(source.METHOD) else source.METHOD + name)


@variation(2.5)
def in_place(e: Editor) -> None:
    """On an input, which the caller then sees changed, on a copy, or into `out`."""
    node = e.some_node(lambda node: _is_plain(node) and e.is_array(node.name))
    name, (first, *rest) = kinds.own_name(node.op), node.args
    if node.op.startswith("torch.") and e.draw.chance(0.2):
        e.change(node.name, kwargs={**node.kwargs, "out": e.given(node.name, lambda array: array * 0)})
        return
    if e.draw.chance(0.4):
        first = e.call(node.name, "Tensor.clone", first)
    if "inplace" in e.catalogue.keywords.get(name, ()):
        e.change(node.name, args=(first, *rest), kwargs={**node.kwargs, "inplace": True})
    else:
        e.change(node.name, op=f"{source.METHOD}{name}_", args=(first, *rest))
