"""Producers and consumers for an operator to be fused with, folded into or moved past."""

from collections.abc import Callable, Sequence

from graphrift.cases.eager import source
from graphrift.fxtext.graph import Argument, Ref
from graphrift.generators.torch_databases.editor import Caller, Editor, symbol, variation
from graphrift.generators.torch_databases.samples import call_name
from graphrift.generators.torch_databases.scalars import scalar
from graphrift.ir.types import Array, is_float, require

_UNARY = (
    "neg",
    "abs",
    "relu",
    "sigmoid",
    "tanh",
    "exp",
    "sin",
    "square",
    "reciprocal",
    "floor",
    "trunc",
    "sign",
)
_BINARY = ("add", "add", "sub", "mul", "mul", "div", "maximum", "minimum")
_COMPARISONS = ("gt", "lt", "ge", "le", "eq", "ne")
_REDUCTIONS = ("sum", "sum", "mean", "amax", "amin", "prod", "any", "argmax", "var", "logsumexp")
_SCANS = ("cumsum", "cumsum", "softmax", "log_softmax", "cumprod")

# What a compiler takes for its operand, or for a constant.
_IDENTITIES: Sequence[Callable[[Caller, Ref], Ref]] = (
    lambda call, x: call("operator.mul", x, 1),
    lambda call, x: call("operator.mul", 1.0, x),
    lambda call, x: call("operator.add", x, 0),
    lambda call, x: call("operator.sub", x, 0.0),
    lambda call, x: call("operator.truediv", x, 1),
    lambda call, x: call("operator.pow", x, 1),
    lambda call, x: call("operator.mul", x, call("torch.ones_like", x)),
    lambda call, x: call("operator.truediv", x, call("torch.ones_like", x)),
    lambda call, x: call("operator.add", x, call("torch.zeros_like", x)),
    lambda call, x: call("operator.sub", x, call("torch.zeros_like", x)),
    lambda call, x: call("operator.neg", call("operator.neg", x)),
    lambda call, x: call("Tensor.clone", x),
    lambda call, x: call("Tensor.contiguous", x),
    lambda call, x: call("Tensor.detach", x),
    lambda call, x: call("torch.cat", [x]),
    lambda call, x: call("torch.nn.functional.pad", x, [0, 0]),
    lambda call, x: call("Tensor.view_as", call("Tensor.flatten", x), x),
    lambda call, x: call("Tensor.type_as", call("Tensor.double", x), x),
    lambda call, x: call("operator.mul", x, 0),
    lambda call, x: call("operator.mul", x, call("torch.zeros_like", x)),
    lambda call, x: call("operator.sub", x, x),
    lambda call, x: call("operator.truediv", x, x),
)


def _listed(e: Editor, family: str, common: Sequence[str]) -> str:
    """One of the common operators, or any of that family in the database."""
    if e.draw.chance(0.6):
        return f"torch.{e.draw.choice(common)}"
    entry = e.draw.choice([entry for entry in e.catalogue.entries if entry.family == family])
    parts = entry.name.split(".")
    op = ".".join(["torch", *parts[: parts.index(call_name(entry)) + 1]])
    require(source.is_listed(op) and "polynomial" not in op, "it is no plain call")
    return op


def elementwise(e: Editor, before: str | None, x: Ref, like: Array) -> Ref:
    call = e.calls(before)
    if e.draw.chance(0.55):
        return call(_listed(e, "unary", _UNARY), x)
    other: Argument = scalar(e, like)
    if e.is_array(x.name) and e.draw.chance(0.5):
        other = e.given(x.name, lambda array: e.like(array, array.shape[e.draw.choice((0, 0, -1)) :]))
    return call(_listed(e, "binary", _BINARY), *((other, x) if e.draw.chance(0.25) else (x, other)))


def keeping_type(e: Editor, before: str, x: Ref) -> Ref:
    """A computed tensor of the same dtype and shape, and nearly the same range."""
    call, array = e.calls(before), e.array(x.name)
    steps: list[Callable[[], Ref]] = [lambda: call("Tensor.clone", x), lambda: call("torch.maximum", x, x)]
    if array.ndim:
        steps += [lambda: call("Tensor.flip", x, [-1]), lambda: call("Tensor.repeat", x, [1] * array.ndim)]
    if is_float(array.dtype):
        steps += [
            lambda: call("operator.mul", x, 0.5),
            lambda: call("operator.add", x, 1),
            lambda: call("Tensor.abs", x),
        ] * 2
    return e.draw.choice(steps)()


def _view(e: Editor, call: Caller, x: Ref, array: Array) -> Ref:
    require(array.ndim, "it has no axis")
    axis = e.draw.integer(0, array.ndim - 1)
    ahead = (slice(None),) * axis
    views: list[Callable[[], Ref]] = [
        lambda: call("Tensor.transpose", x, axis, -1),
        lambda: call("Tensor.flatten", x),
        lambda: call("Tensor.reshape", x, [-1, array.shape[0]]),
        lambda: call("operator.getitem", x, (*ahead, slice(None, None, 2))),
        lambda: call("operator.getitem", x, (*ahead, slice(1, None))),
        lambda: call("Tensor.select", x, axis, -1),
        lambda: call("Tensor.expand", x, [2, *[-1] * array.ndim]),
        lambda: call("Tensor.flip", x, [axis]),
        lambda: call("Tensor.repeat", x, [2 if other == axis else 1 for other in range(array.ndim)]),
        lambda: call("torch.cat", [x, x], axis),
        lambda: call("torch.nn.functional.pad", x, [1, 2]),
        lambda: call("Tensor.diagonal", x),
    ]
    return e.draw.choice(views)()


@variation(4)
def producer(e: Editor) -> None:
    use = e.use()
    x, array, call = Ref(use.name), e.array(use.name), e.calls(use.node)
    steps: list[Callable[[], Ref]] = [lambda: keeping_type(e, use.node, x)]
    if e.holds_numbers(use):
        steps += [
            *[lambda: elementwise(e, use.node, x, array)] * 3,
            lambda: e.draw.choice(_IDENTITIES)(call, x),
            lambda: call("Tensor.to", call("Tensor.to", x, symbol(e.dtype())), symbol(array)),
            lambda: call("Tensor.to", x, symbol(e.dtype())),
            lambda: _view(e, call, keeping_type(e, use.node, x), array),
        ]
    e.rewire(use, e.draw.choice(steps)())


@variation(6)
def consumer(e: Editor) -> None:
    name = e.result()
    y, array, call = Ref(name), e.array(name), e.calls(None)

    def peer() -> Argument:
        """An earlier tensor of the same shape, such as the operand, or a number."""
        earlier = [*e.feeds[0], *(node.name for node in e.nodes)]
        alike = [Ref(x) for x in earlier if x != name and e.is_array(x) and e.array(x).shape == array.shape]
        return e.draw.choice(alike) if alike and e.draw.chance(0.75) else scalar(e, array)

    def along(names: Sequence[str]) -> Ref:
        return call(f"torch.{e.draw.choice(names)}", y, e.draw.integer(-array.ndim, max(array.ndim - 1, 0)))

    steps: list[Callable[[], Ref]] = [
        *[lambda: elementwise(e, None, y, array)] * 3,
        *[lambda: e.draw.choice(_IDENTITIES)(call, y)] * 2,
        *[lambda: call(f"operator.{e.draw.choice(_COMPARISONS)}", y, peer())] * 2,
        lambda: call(_listed(e, "binary", _BINARY), y, peer()),
        lambda: call("torch.where", call("operator.gt", y, scalar(e, array)), y, peer()),
        lambda: call("Tensor.to", y, symbol(e.dtype())),
        lambda: _view(e, call, y, array),
        lambda: elementwise(e, None, _view(e, call, y, array), array),
        lambda: along(_REDUCTIONS),
        lambda: along(_SCANS),
        lambda: call(_listed(e, "reduction", ("sum", "mean", "max", "min")), y),
    ]
    result = e.draw.choice(steps)()
    place = e.outputs.index(name)
    e.outputs[place : place + e.draw.chance(0.75)] = [result.name]


@variation(2)
def later_write(e: Editor) -> None:
    """To a result, which must not be its operand, or to an operand, which the result must not follow."""
    name = e.result() if e.draw.chance(0.4) else e.use(lambda use: use.name not in e.constants).name
    x, array = Ref(name), e.array(name)
    if array.ndim and e.draw.chance(0.3):
        x = e.call(None, "operator.getitem", x, slice(1))
    method, *arguments = e.draw.choice(
        (("fill_", 7), ("fill_", 1), ("zero_",), ("add_", 1), ("mul_", 2), ("neg_",))
    )
    e.call(None, f"{source.METHOD}{method}", x, *arguments)
