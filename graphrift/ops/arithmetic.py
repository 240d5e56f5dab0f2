"""Elementwise mathematics beyond the basics: rounding, trigonometry, remainders and variadic sums."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrift.ir.types import FLOATS, INTS, NUMBERS, SIGNED, Array, TensorType, require
from graphrift.ops.elementwise import UNSIGNED, binary, infix, real, rounding, torch_call, unary
from graphrift.ops.phrases import along, number, operands, step
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal
from graphrift.ops.record import define
from graphrift.ops.rules import axis_in, broadcast, same_dtype
from graphrift.ops.site import Site
from graphrift.ops.subscripts import only

erf = np.vectorize(math.erf, otypes=[np.float64])


def _function(name: str, reference: Callable[..., Any], **record: Any) -> None:
    """One that all three frameworks call by this name."""
    real(
        name,
        reference,
        onnx=name.title(),
        torch=torch_call(name),
        tf=f"tf.math.{name}({{x}})",
        **record,
    )


def _onnx_trunc(n: Site) -> str:
    require(n.out[0].dtype != "bfloat16" or n.opset >= 16, "Where does not take bfloat16 in this opset")
    return n.call("Where", step(n, "Less", n.x, number(n, 0)), step(n, "Ceil", n.x), step(n, "Floor", n.x))


_function("erf", erf)
_function("sin", np.sin)
_function("cos", np.cos)
_function("tan", np.tan)
_function("asin", np.arcsin, domain="unit")
_function("acos", np.arccos, domain="unit")
_function("atan", np.arctan)
_function("sinh", np.sinh, domain="small")
_function("cosh", np.cosh, domain="small")
_function("asinh", np.arcsinh)
_function(
    "acosh",
    np.arccosh,
    domain="natural",
    propose=lambda g, x: proposal(g.apply("add", x, g.constant(1, x.dtype))),
)
_function("atanh", np.arctanh, domain="unit")

# fmt: off
unary("sign", np.sign, SIGNED, also=UNSIGNED, onnx="Sign", torch=torch_call("sign"), tf="tf.sign({x})")
rounding("ceil", np.ceil, onnx="Ceil", torch=torch_call("ceil"), tf="tf.math.ceil({x})")
rounding("round", np.rint, onnx="Round", torch=torch_call("round"), tf=["tf.round({x})", "tf.math.rint({x})"])
rounding("trunc", np.trunc, onnx=_onnx_trunc, torch=torch_call("trunc"), tf="tf.where({x} < 0, tf.math.ceil({x}), tf.floor({x}))")
real("reciprocal", lambda x: 1 / x, domain="nonzero", defined=np.all, onnx="Reciprocal", torch=["torch.reciprocal({x})", "1 / {x}"], tf="tf.math.reciprocal({x})")
real("rsqrt", lambda x: 1 / np.sqrt(x), domain="positive", defined=np.all, onnx=lambda n: n.call("Reciprocal", step(n, "Sqrt", n.x)), torch=torch_call("rsqrt"), tf="tf.math.rsqrt({x})")
unary("square", np.square, SIGNED, also=UNSIGNED, defined=lambda x: x.dtype.kind == "f" or (np.abs(x) < 2**31).all(), onnx=lambda n: n.call("Mul", n.x, n.x), torch=["torch.square({x})", "{x} ** 2"], tf="tf.square({x})", special_values=True)
real("expm1", np.expm1, domain="small", onnx=lambda n: n.call("Sub", step(n, "Exp", n.x), number(n, 1)), torch=torch_call("expm1"), tf="tf.math.expm1({x})")
real("log1p", np.log1p, domain="natural", onnx=lambda n: n.call("Log", step(n, "Add", n.x, number(n, 1))), torch=torch_call("log1p"), tf="tf.math.log1p({x})")
# fmt: on


def _divisible(x: Array, y: Array) -> bool:
    """The quotient must be small enough to round to the right whole number, and must not overflow."""
    if x.dtype.kind == "f":
        return bool(y.all() and (np.abs(x) <= 1e4 * np.abs(y)).all())
    return bool(y.all() and not ((y == -1) & np.isin(x, (-(2**7), -(2**15), -(2**31)))).any())


def _onnx_floor_divide(n: Site) -> str:
    require(n.out[0].dtype in FLOATS, "Div truncates integers")
    return n.call("Floor", step(n, "Div", n.x, n.y))


def _onnx_mod(n: Site) -> str:
    require(n.out[0].dtype in INTS or n.opset >= 28, "Mod follows the divisor's sign only for integers")
    return n.call("Mod", n.x, n.y)


def _onnx_squared_difference(n: Site) -> str:
    difference = step(n, "Sub", n.x, n.y)
    return n.call("Mul", difference, difference)


# fmt: off
binary("floor_divide", np.floor_divide, NUMBERS, right="nonzero", defined=_divisible, onnx=_onnx_floor_divide, torch=["{x} // {y}", "torch.div({x}, {y}, rounding_mode='floor')", "{x} // {ys}"], tf=["{x} // {y}", "tf.math.floordiv({x}, {ys})"])
binary("mod", np.mod, NUMBERS, right="nonzero", defined=_divisible, onnx=_onnx_mod, torch=infix("%", "torch.remainder"), tf=["{x} % {y}", "tf.math.floormod({x}, {ys})"])
binary("fmod", np.fmod, NUMBERS, right="nonzero", defined=_divisible, onnx=lambda n: n.call("Mod", n.x, n.y, fmod=1), torch=["torch.fmod({x}, {y})", "{x}.fmod({ys})"], tf="tf.truncatemod({x}, {y})")
binary("squared_difference", lambda x, y: np.square(x - y), SIGNED, onnx=_onnx_squared_difference, torch="({x} - {y}) ** 2", tf="tf.math.squared_difference({x}, {y})")
# fmt: on


@operands(1, 8)
def _infer_variadic(*types: TensorType) -> TensorType:
    require(None not in types, "an operand is missing")
    return TensorType(same_dtype(*types), broadcast(*(type_.shape for type_ in types)))


def _propose_variadic(g: Proposer, x: Value) -> Proposal:
    alike = g.draw.chance(0.5)
    others = [
        g.operand(x.dtype, x.shape) if alike else g.partner(x) for _ in range(g.draw.choice((2, 1, 3, 0)))
    ]
    return proposal(*g.draw.shuffled([x, *others]))


def _sum(n: Site) -> str:
    return f"sum([{', '.join(n.args)}])"


def _tf_add_n(n: Site) -> str:
    require(len(set(n.types)) == 1, "add_n does not broadcast")
    return f"tf.add_n([{', '.join(n.args)}])"


def _torch_stacked(method: str) -> Callable[[Site], str]:
    def spell(n: Site) -> str:
        require(len(set(n.types)) == 1, "stack does not broadcast")
        return f"torch.stack([{', '.join(n.args)}]).{method}(0)"

    return spell


VARIADIC: dict[str, Any] = {
    "family": "binary",
    "infer": _infer_variadic,
    "propose": _propose_variadic,
    "broadcasts": True,
}

define(
    "sum_n",
    FLOATS,
    reference=lambda *arrays: sum(arrays),
    onnx="Sum",
    torch=[_sum, _torch_stacked("sum")],
    tf=[_tf_add_n, _sum],
    **VARIADIC,
)
define(
    "mean_n",
    FLOATS,
    reference=lambda *arrays: sum(arrays) / len(arrays),
    onnx="Mean",
    torch=[lambda n: f"{_sum(n)} / {len(n.types)}", _torch_stacked("mean")],
    tf=[lambda n: f"{_tf_add_n(n)} / {len(n.types)}", lambda n: f"{_sum(n)} / {len(n.types)}"],
    **VARIADIC,
)


@operands(2)
def _infer_bias_add(x: TensorType, bias: TensorType, *, axis: int) -> TensorType:
    dim = x.shape[axis_in(axis, x.rank)]
    require(bias.shape == (dim,) and dim is not None, "the bias has one element a channel")
    same_dtype(x, bias)
    return x


def _propose_bias_add(g: Proposer, x: Value) -> Proposal:
    axis = g.draw.choice((None, None, 1))
    return proposal(x, g.weight(x.dtype, [x.shape[axis or -1]]), axis=axis)


def _onnx_bias_add(n: Site) -> str:
    after = n.out[0].rank - 1 - n.axis % n.out[0].rank
    return n.call("Add", n.x, step(n, "Unsqueeze", n.y, n.literal(range(1, after + 1))) if after else n.y)


define(
    "bias_add",
    NUMBERS,
    family="binary",
    infer=_infer_bias_add,
    reference=lambda x, bias, axis: np.moveaxis(np.moveaxis(x, axis, -1) + bias, -1, axis),
    propose=_propose_bias_add,
    defaults={"axis": -1},
    ranks=(2, 3, 4),
    onnx=_onnx_bias_add,
    torch=lambda n: f"{n.x} + {along(n, 1, n.axis)}",
    tf=[
        only(lambda n: n.axis in (-1, n.out[0].rank - 1), "tf.nn.bias_add({x}, {y})"),
        only(lambda n: n.axis == 1 and n.out[0].rank == 4, "tf.nn.bias_add({x}, {y}, 'NCHW')"),
        lambda n: f"{n.x} + {along(n, 1, n.axis)}",
    ],
)
