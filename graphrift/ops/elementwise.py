"""Operators that work on each element alone."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphrift.ir.types import ALL, BOOL, FLOATS, INDICES, INTS, NUMBERS, SIGNED, Array, TensorType, require
from graphrift.ops.phrases import operands
from graphrift.ops.proposer import Domain, Proposal, Proposer, Value, proposal
from graphrift.ops.record import Alias, Op, define
from graphrift.ops.rules import broadcast, clearly_apart, require_surely_stretches, same_dtype
from graphrift.ops.site import Site
from graphrift.ops.subscripts import only


def unary(
    name: str,
    reference: Callable[..., Any],
    dtypes: Sequence[str],
    *,
    result: str | None = None,
    family: str = "unary",
    **record: Any,
) -> Op:
    @operands(1)
    def infer(x: TensorType, **attrs: Any) -> TensorType:
        return x.typed(result) if result else x

    return define(name, dtypes, family=family, infer=infer, reference=reference, **record)


def real(name: str, reference: Callable[[Array], Any], **record: Any) -> Op:
    """A function of floats, to which torch converts integers."""

    def promoting(x: Array) -> Any:
        return reference(x if x.dtype.kind == "f" else x.astype(np.float32).astype(np.float64))

    infer = operands(1)(lambda x: x if x.dtype in FLOATS else x.typed("float32"))
    record = {"family": "unary", "also": {"torch": INTS}, **record}
    return define(name, FLOATS, infer=infer, reference=promoting, **record)


def rounding(name: str, reference: Callable[[Array], Any], **record: Any) -> Op:
    """torch takes integers too, and leaves them as they are."""
    record = {"also": {"torch": INTS}, "special_values": True, **record}
    return unary(name, lambda x: reference(x) if x.dtype.kind == "f" else x, FLOATS, **record)


def binary(
    name: str,
    reference: Callable[..., Any],
    dtypes: Sequence[str],
    *,
    result: str | None = None,
    right: Domain = "any",
    family: str = "binary",
    **record: Any,
) -> Op:
    @operands(2)
    def infer(x: TensorType, y: TensorType, **attrs: Any) -> TensorType:
        dtype = same_dtype(x, y)
        return TensorType(result or dtype, broadcast(x.shape, y.shape))

    def propose(g: Proposer, x: Value) -> Proposal:
        if g.draw.chance(0.3):
            return proposal(g.partner(x, domain=record.get("domain", "any")), x)
        return proposal(x, g.partner(x, domain=right))

    record.setdefault("propose", propose)
    return define(name, dtypes, family=family, infer=infer, reference=reference, broadcasts=True, **record)


def torch_call(name: str) -> list[str]:
    return [f"torch.{name}({{args}})", f"{{x}}.{name}()"]


def infix(symbol: str, function: str) -> list[str]:
    """An operator as a symbol, as a function, and with a Python number on either side."""
    return [
        f"{{x}} {symbol} {{y}}",
        f"{function}({{args}})",
        f"{{x}} {symbol} {{ys}}",
        f"{{xs}} {symbol} {{y}}",
    ]


def logical(symbol: str, name: str) -> dict[str, Any]:
    """The rest of a logical operator's record. torch's function takes any integer but 0 for true."""
    torch = [only(lambda n: n.types[0].dtype == "bool", symbol), f"torch.logical_{name}({{args}})"]
    return {"family": "logic", "result": "bool", "also": {"torch": INTS}, "torch": torch}


TORCH_BOOL = {"torch": BOOL}
UNSIGNED = {"onnx": ("uint8",), "torch": ("uint8",)}


def _truncating_divide(x: Array, y: Array) -> Array:
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


def _torch_divide(n: Site) -> str:
    return f"{n.x} / {n.y}" if n.out[0].dtype in FLOATS else f"torch.div({n.x}, {n.y}, rounding_mode='trunc')"


def _torch_divide_by_number(n: Site) -> str:
    require(n.out[0].dtype in FLOATS, "true division")
    return f"{n.x} / {n.scalar(1)}"


def _tf_divide(n: Site) -> str:
    return f"{n.x} / {n.y}" if n.out[0].dtype in FLOATS else f"tf.truncatediv({n.x}, {n.y})"


def _propose_power(g: Proposer, x: Value) -> Proposal:
    if x.dtype in INTS:
        return proposal(x, g.holding(g.draw.choice((2, 3, 1, 0)), x.dtype))
    if g.draw.chance(0.8):
        return proposal(x, g.holding(g.draw.choice((2, 3, 1, 0.5, -1, -0.5, 0, -2)), x.dtype))
    return proposal(x, g.partner(x, domain="small"))


# fmt: off
unary("neg", np.negative, SIGNED, onnx="Neg", torch=["-{x}", "torch.neg({x})"], tf=["-{x}", "tf.negative({x})"], special_values=True)
unary("abs", np.abs, SIGNED, also=UNSIGNED, onnx="Abs", torch=torch_call("abs"), tf="tf.abs({x})", special_values=True)
rounding("floor", np.floor, onnx="Floor", torch=torch_call("floor"), tf="tf.floor({x})")
real("sqrt", np.sqrt, domain="natural", onnx="Sqrt", torch=torch_call("sqrt"), tf="tf.sqrt({x})")
real("exp", np.exp, domain="small", onnx="Exp", torch=torch_call("exp"), tf="tf.exp({x})")
real("log", np.log, domain="positive", onnx="Log", torch=torch_call("log"), tf="tf.math.log({x})")
real("tanh", np.tanh, family="activation", onnx="Tanh", torch=torch_call("tanh"), tf="tf.tanh({x})")
real("sigmoid", lambda x: 1 / (1 + np.exp(-x)), family="activation", onnx="Sigmoid", torch=torch_call("sigmoid"), tf="tf.sigmoid({x})")
unary("relu", lambda x: np.maximum(x, 0), SIGNED, also={"torch": ("uint8",), "tf": ("uint8",)}, family="activation", onnx="Relu", torch=torch_call("relu"), tf="tf.nn.relu({x})")
unary("not", np.logical_not, BOOL, onnx="Not", tf="tf.logical_not({x})", **logical("~{x}", "not"))

binary("add", np.add, NUMBERS, also=TORCH_BOOL, onnx="Add", torch=infix("+", "torch.add"), tf=infix("+", "tf.add"), special_values=True)
binary("sub", np.subtract, NUMBERS, onnx="Sub", torch=infix("-", "torch.sub"), tf=infix("-", "tf.subtract"), special_values=True)
binary("mul", np.multiply, NUMBERS, also=TORCH_BOOL, onnx="Mul", torch=infix("*", "torch.mul"), tf=infix("*", "tf.multiply"), special_values=True)
binary("div", _truncating_divide, NUMBERS, right="nonzero", defined=lambda x, y: y.all(), onnx="Div", torch=[_torch_divide, _torch_divide_by_number], tf=_tf_divide)
binary("pow", np.power, FLOATS, also={"onnx": INDICES, "torch": INTS, "tf": INDICES}, propose=_propose_power, onnx="Pow", torch=["torch.pow({x}, {y})", "{x} ** {ys}"], tf="tf.pow({x}, {y})")
binary("maximum", np.maximum, NUMBERS, also=TORCH_BOOL, onnx="Max", torch="torch.maximum({x}, {y})", tf="tf.maximum({x}, {y})")
binary("minimum", np.minimum, NUMBERS, also=TORCH_BOOL, onnx="Min", torch="torch.minimum({x}, {y})", tf="tf.minimum({x}, {y})")

binary("equal", np.equal, ALL, defined=clearly_apart, result="bool", family="logic", onnx="Equal", torch=infix("==", "torch.eq"), tf="tf.equal({x}, {y})", special_values=True)
binary("less", np.less, NUMBERS, also=TORCH_BOOL, result="bool", family="logic", onnx="Less", torch=infix("<", "torch.lt"), tf=infix("<", "tf.less"), special_values=True)
binary("greater", np.greater, NUMBERS, also=TORCH_BOOL, result="bool", family="logic", onnx="Greater", torch=infix(">", "torch.gt"), tf=infix(">", "tf.greater"), special_values=True)
binary("and", np.logical_and, BOOL, onnx="And", tf="tf.logical_and({x}, {y})", **logical("{x} & {y}", "and"))
binary("or", np.logical_or, BOOL, onnx="Or", tf="tf.logical_or({x}, {y})", **logical("{x} | {y}", "or"))
# fmt: on


@operands(3)
def _infer_where(condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
    require(condition.dtype == "bool", "the condition must be boolean")
    return TensorType(same_dtype(x, y), broadcast(condition.shape, x.shape, y.shape))


define(
    "where",
    ALL,
    family="logic",
    infer=_infer_where,
    reference=np.where,
    propose=lambda g, x: proposal(g.partner(x, "bool"), *g.draw.shuffled([x, g.partner(x)])),
    onnx="Where",
    torch=["torch.where({args})", "{y}.where({x}, {z})"],
    tf="tf.where({args})",
    broadcasts=True,
    alias=Alias.NEVER,
    anchor=1,
    special_values=True,
)


def _cast(x: Array, to: str) -> Array:
    if to == "bool":
        return x != 0
    return np.trunc(x).astype(np.int64) if to in INTS and x.dtype.kind == "f" else x


def _cast_is_defined(x: Array, to: str) -> bool:
    """Beyond this, a result that does not fit its dtype is refused for every operator."""
    if to == "bool":
        return clearly_apart(x, 0)
    if to not in INTS or x.dtype.kind != "f":
        return True
    return bool((np.abs(x) < 2**62).all() and (to != "uint8" or (x >= 0).all()))


@operands(1)
def _infer_cast(x: TensorType, to: str) -> TensorType:
    require(to in ALL, "unknown dtype")
    return x.typed(to)


define(
    "cast",
    ALL,
    family="cast",
    infer=_infer_cast,
    reference=_cast,
    defined=_cast_is_defined,
    propose=lambda g, x: proposal(x, to=g.draw.choice(("float32", "float32", "int64", "int32", *ALL))),
    onnx=lambda n: n.call("Cast", n.x, to=int(n.dtype(n.to))),
    torch="{x}.to({dtype})",
    tf="tf.cast({x}, {dtype})",
    alias=Alias.MAYBE,
)


def _propose_cast_like(g: Proposer, x: Value) -> Proposal:
    other = g.operand(g.draw.choice(("float32", "float32", "int64", *ALL)), [g.size()] * g.draw.integer(0, 1))
    return proposal(other, x) if g.draw.chance(0.2) else proposal(x, other)


# The anchor is the operand that lends its dtype, because that is the dtype which the reference is told.
define(
    "cast_like",
    ALL,
    family="cast",
    infer=operands(2)(lambda x, like: x.typed(like.dtype)),
    reference=lambda x, like, dtype: _cast(x, dtype),
    defined=lambda x, like, dtype: _cast_is_defined(x, dtype),
    propose=_propose_cast_like,
    onnx="CastLike",
    torch=["{x}.type_as({y})", "{x}.to({y}.dtype)"],
    tf="tf.cast({x}, {y}.dtype)",
    alias=Alias.MAYBE,
    anchor=1,
    typed=True,
)


@operands(1, 3)
def _infer_clip(x: TensorType, low: TensorType | None = None, high: TensorType | None = None) -> TensorType:
    same_dtype(x, low, high)
    for bound in filter(None, (low, high)):
        require_surely_stretches(bound.shape, x.shape)
    return x


def _clip(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _propose_clip(g: Proposer, x: Value) -> Proposal:
    bounds = [(0, 6), (0, 1), (1, 2), (2, 2)] + ([] if x.dtype == "uint8" else [(-1, 1), (-2, -1), (-3, 0)])
    low: ArrayLike
    high: ArrayLike
    low, high = g.draw.choice(bounds)
    if x.rank and g.draw.chance(0.15):
        shape = [dim if isinstance(dim, int) and g.draw.chance(0.6) else 1 for dim in x.shape]
        shape = shape[g.draw.integer(0, x.rank - 1) :]
        high = high + np.arange(prod(shape)).reshape(shape) % 3
        low = np.full(shape, low) if g.draw.chance(0.5) else low
    return proposal(x, *(g.holding(bound, x.dtype) if g.draw.chance(0.85) else None for bound in (low, high)))


def _torch_clip(n: Site) -> str:
    require(n.has(1) or n.has(2), "clamp needs a bound")
    return f"torch.clamp({n.x}, {n.arg(1)}, {n.arg(2)})"


def _tf_clip(n: Site) -> str:
    require(n.has(1) and n.has(2), "clip_by_value needs both bounds")
    return f"tf.clip_by_value({n.x}, {n.y}, {n.z})"


define(
    "clip",
    NUMBERS,
    family="activation",
    infer=_infer_clip,
    reference=_clip,
    defined=lambda x, low=None, high=None: low is None or high is None or np.all(low <= high),
    propose=_propose_clip,
    onnx=only(lambda n: not any(bound and bound.rank for bound in n.types[1:]), "Clip"),
    torch=[_torch_clip, "{x}.clamp({ys}, {zs})"],
    tf=_tf_clip,
)
