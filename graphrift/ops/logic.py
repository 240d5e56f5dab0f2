"""Comparisons, tests of floats, and operations on bits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphrift.ir.types import ALL, BOOL, FLOATS, INTS, NUMBERS, NUMPY, Array
from graphrift.ops.elementwise import TORCH_BOOL, binary, infix, logical, unary
from graphrift.ops.phrases import step
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal
from graphrift.ops.rules import clearly_apart

TEST: dict[str, Any] = {"result": "bool", "family": "logic", "special_values": True}

# fmt: off
binary("not_equal", np.not_equal, ALL, defined=clearly_apart, onnx=lambda n: n.call("Not", step(n, "Equal", n.x, n.y)), torch=infix("!=", "torch.ne"), tf="tf.not_equal({x}, {y})", **TEST)
binary("less_equal", np.less_equal, NUMBERS, also=TORCH_BOOL, onnx="LessOrEqual", torch=infix("<=", "torch.le"), tf=infix("<=", "tf.less_equal"), **TEST)
binary("greater_equal", np.greater_equal, NUMBERS, also=TORCH_BOOL, onnx="GreaterOrEqual", torch=infix(">=", "torch.ge"), tf=infix(">=", "tf.greater_equal"), **TEST)
unary("is_nan", np.isnan, FLOATS, also={"torch": INTS}, onnx="IsNaN", torch=["torch.isnan({x})", "{x} != {x}"], tf="tf.math.is_nan({x})", **TEST)
unary("is_inf", np.isinf, FLOATS, also={"torch": INTS}, onnx="IsInf", torch="torch.isinf({x})", tf="tf.math.is_inf({x})", **TEST)
binary("xor", np.logical_xor, BOOL, onnx="Xor", tf="tf.math.logical_xor({x}, {y})", **logical("{x} ^ {y}", "xor"))

binary("bitwise_and", np.bitwise_and, INTS, also=TORCH_BOOL, family="bitwise", onnx="BitwiseAnd", torch=infix("&", "torch.bitwise_and"), tf="tf.bitwise.bitwise_and({x}, {y})")
binary("bitwise_or", np.bitwise_or, INTS, also=TORCH_BOOL, family="bitwise", onnx="BitwiseOr", torch=infix("|", "torch.bitwise_or"), tf="tf.bitwise.bitwise_or({x}, {y})")
binary("bitwise_xor", np.bitwise_xor, INTS, also=TORCH_BOOL, family="bitwise", onnx="BitwiseXor", torch=infix("^", "torch.bitwise_xor"), tf="tf.bitwise.bitwise_xor({x}, {y})")
unary("bitwise_not", lambda x, dtype: 255 - x if dtype == "uint8" else ~x, INTS, also=TORCH_BOOL, family="bitwise", typed=True, onnx="BitwiseNot", torch=["~{x}", "torch.bitwise_not({x})"], tf="tf.bitwise.invert({x})")
# fmt: on


def _within_width(x: Array, y: Array, dtype: str) -> bool:
    return bool(((y >= 0) & (y < 8 * NUMPY[dtype].itemsize)).all())


def _keeps_bits(x: Array, y: Array, dtype: str) -> bool:
    """C leaves a negative number shifted left, and one shifted into the sign, undefined."""
    return _within_width(x, y, dtype) and bool(((x >= 0) & (x * 2.0**y < 2.0**62)).all())


def _propose_shift(g: Proposer, x: Value) -> Proposal:
    if g.draw.chance(0.5):
        return proposal(x, g.holding(g.draw.choice((1, 2, 0, 3, 7)), x.dtype))
    shape = [dim if isinstance(dim, int) else 1 for dim in x.shape[g.draw.integer(0, x.rank) :]]
    return proposal(x, g.indices(shape, 4, x.dtype))


def _shift(side: str, symbol: str, ufunc: Callable[..., Any], **record: Any) -> None:
    binary(
        f"shift_{side}",
        lambda x, y, dtype: ufunc(x, y),
        INTS,
        family="bitwise",
        typed=True,
        propose=_propose_shift,
        onnx=lambda n: n.call("BitShift", n.x, n.y, direction=side.upper()),
        torch=[f"{{x}} {symbol} {{y}}", f"torch.bitwise_{side}_shift({{args}})", f"{{x}} {symbol} {{ys}}"],
        tf=f"tf.bitwise.{side}_shift({{args}})",
        **record,
    )


_shift("left", "<<", np.left_shift, domain="natural", defined=_keeps_bits)
_shift("right", ">>", np.right_shift, defined=_within_width)
