"""Activations, with ONNX's attributes and defaults, and operators that pass their operand on."""

from collections.abc import Callable, Mapping, Sequence
from math import isclose, pi, sqrt
from typing import Any

import numpy as np

from graphrift.ir.types import ALL, FLOATS, INTS, Array, TensorType, require
from graphrift.ops.arithmetic import erf
from graphrift.ops.phrases import FUNCTIONAL as F
from graphrift.ops.phrases import (
    exp_is_safe,
    invoke,
    number,
    onnx_node,
    operands,
    step,
)
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal
from graphrift.ops.record import define
from graphrift.ops.rules import require_surely_stretches, same_dtype
from graphrift.ops.site import Site
from graphrift.ops.subscripts import only

SELU_ALPHA, SELU_GAMMA = 1.6732632423543772, 1.0507009873554805


def _activation(
    name: str,
    function: Callable[..., Any],
    options: Mapping[str, Sequence[Any]] | None = None,
    valid: Callable[..., object] = lambda **attrs: True,
    **record: Any,
) -> None:
    """`options` has each attribute's values, the default first."""
    values = options or {}

    @operands(1)
    def infer(x: TensorType, **attrs: Any) -> TensorType:
        require(valid(**attrs), "an attribute is out of range")
        return x

    def reference(x: Array, dtype: str, **attrs: Any) -> Any:
        return function(x, **attrs)

    def propose(g: Proposer, x: Value) -> Proposal:
        return proposal(
            x, **{key: g.draw.choice(among) for key, among in values.items() if g.draw.chance(0.6)}
        )

    defaults = {key: among[0] for key, among in values.items()}
    define(
        name,
        FLOATS,
        family="activation",
        infer=infer,
        reference=reference,
        propose=propose,
        defaults=defaults,
        typed=True,
        **record,
    )


def _elu(x: Array, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(x))


def _gelu(x: Array, approximate: str) -> Any:
    gate = erf(x / sqrt(2)) if approximate == "none" else np.tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))
    return x * (1 + gate) / 2


def _onnx_gelu_steps(n: Site) -> str:
    if n.approximate == "none":
        gate = step(n, "Erf", step(n, "Div", n.x, number(n, sqrt(2))))
    else:
        cubic = step(n, "Mul", step(n, "Pow", n.x, number(n, 3)), number(n, 0.044715))
        gate = step(n, "Tanh", step(n, "Mul", step(n, "Add", n.x, cubic), number(n, sqrt(2 / pi))))
    return n.call("Mul", step(n, "Mul", n.x, step(n, "Add", gate, number(n, 1))), number(n, 0.5))


def _onnx_gated(n: Site, gate: str, **attrs: Any) -> str:
    return n.call("Mul", n.x, step(n, gate, n.x, **attrs))


def _onnx_mish_steps(n: Site) -> str:
    return n.call("Mul", n.x, step(n, "Tanh", step(n, "Softplus", n.x)))


def _onnx_log_sigmoid(n: Site) -> str:
    require(n.out[0].dtype != "bfloat16" or n.opset >= 22, "Softplus does not take bfloat16 in this opset")
    return n.call("Neg", step(n, "Softplus", step(n, "Neg", n.x)))


def _is_threshold(value: float) -> bool:
    """Every float dtype holds it exactly, so all frameworks jump at the same place."""
    return abs(value) <= 16 and (value * 8) % 1 == 0


def _standard_selu(n: Site) -> bool:
    return isclose(n.alpha, SELU_ALPHA, rel_tol=1e-7) and isclose(n.gamma, SELU_GAMMA, rel_tol=1e-7)


def _sixth(n: Site) -> bool:
    return isclose(n.alpha, 1 / 6, rel_tol=1e-7) and n.beta == 0.5


# fmt: off
_activation("relu6", lambda x: np.clip(x, 0, 6), also={"onnx": INTS, "tf": INTS}, onnx=lambda n: n.call("Clip", n.x, number(n, 0), number(n, 6)), torch=[F + ".relu6({x})", F + ".hardtanh({x}, 0.0, 6.0)"], tf="tf.nn.relu6({x})")
_activation("leaky_relu", lambda x, alpha: np.where(x > 0, x, alpha * x), options={"alpha": (0.01, 0.1, 0.2, 0.0, 1.0, 2.0, -0.5)}, onnx=onnx_node("LeakyRelu", "alpha"), torch=F + ".leaky_relu({x}, {alpha})", tf="tf.nn.leaky_relu({x}, {alpha})")
_activation("elu", _elu, options={"alpha": (1.0, 0.5, 2.0, 0.0, -0.5)}, onnx=onnx_node("Elu", "alpha"), torch=F + ".elu({x}, {alpha})", tf=only(lambda n: n.alpha == 1, "tf.nn.elu({x})"))
_activation("selu", lambda x, alpha, gamma: gamma * _elu(x, alpha), options={"alpha": (SELU_ALPHA, 2.0), "gamma": (SELU_GAMMA, 3.0)}, valid=lambda alpha, gamma: min(alpha, gamma) > 0, onnx=onnx_node("Selu", "alpha", "gamma"), torch=only(_standard_selu, "torch.selu({x})"), tf=only(_standard_selu, "tf.nn.selu({x})"))
_activation("celu", lambda x, alpha: alpha * _elu(x / alpha, 1), options={"alpha": (1.0, 0.5, 2.0)}, valid=lambda alpha: alpha > 0, onnx=onnx_node("Celu", "alpha"), torch=F + ".celu({x}, {alpha})")
_activation("gelu", _gelu, options={"approximate": ("none", "tanh", "tanh")}, valid=lambda approximate: approximate in ("none", "tanh"), defined=exp_is_safe, onnx=["Gelu", _onnx_gelu_steps], torch=lambda n: invoke(F + ".gelu", n.x, **n.given), tf=lambda n: invoke("tf.nn.gelu", n.x, approximate=n.approximate == "tanh" or None))
_activation("silu", lambda x: x / (1 + np.exp(-x)), defined=exp_is_safe, onnx=[lambda n: _onnx_gated(n, "Sigmoid"), "Swish"], torch=[F + ".silu({x})", "{x} * torch.sigmoid({x})"], tf=["tf.nn.silu({x})", "{x} * tf.sigmoid({x})"])
_activation("mish", lambda x: x * np.tanh(np.logaddexp(x, 0)), defined=exp_is_safe, onnx=["Mish", _onnx_mish_steps], torch=F + ".mish({x})", tf="{x} * tf.tanh(tf.nn.softplus({x}))")
_activation("softplus", lambda x: np.logaddexp(x, 0), defined=exp_is_safe, onnx="Softplus", torch=F + ".softplus({x})", tf="tf.nn.softplus({x})")
_activation("log_sigmoid", lambda x: -np.logaddexp(-x, 0), defined=exp_is_safe, onnx=_onnx_log_sigmoid, torch=F + ".logsigmoid({x})", tf="tf.math.log_sigmoid({x})")
_activation("softsign", lambda x: x / (1 + np.abs(x)), onnx="Softsign", torch=F + ".softsign({x})", tf="tf.nn.softsign({x})")
_activation("hard_sigmoid", lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), options={"alpha": (0.2, 1 / 6, 1 / 6, 0.5, -0.25), "beta": (0.5, 0.5, 0.25)}, onnx=onnx_node("HardSigmoid", "alpha", "beta"), torch=[only(_sixth, F + ".hardsigmoid({x})"), "({x} * {alpha} + {beta}).clamp(0, 1)"], tf=[only(_sixth, "tf.nn.relu6({x} + 3) / 6"), "tf.clip_by_value({x} * {alpha} + {beta}, 0, 1)"])
_activation("hard_swish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1), onnx=["HardSwish", lambda n: _onnx_gated(n, "HardSigmoid", alpha=1 / 6)], torch=F + ".hardswish({x})", tf="{x} * tf.nn.relu6({x} + 3) * (1 / 6)")
_activation("thresholded_relu", lambda x, alpha: np.where(x > alpha, x, 0), {"alpha": (1.0, 0.0, 0.5, -1.0)}, lambda alpha: _is_threshold(alpha), onnx=onnx_node("ThresholdedRelu", "alpha"), torch=F + ".threshold({x}, {alpha}, 0.0)", tf="tf.where({x} > {alpha}, {x}, tf.zeros_like({x}))")
_activation("shrink", lambda x, lambd, bias: np.where(np.abs(x) > lambd, x - bias * np.sign(x), 0), {"lambd": (0.5, 1.5, 0.0), "bias": (0.0, 0.5, 1.5)}, lambda lambd, bias: lambd >= 0 and _is_threshold(lambd) and _is_threshold(bias), onnx=onnx_node("Shrink", "lambd", "bias"), torch=[only(lambda n: n.bias == 0, F + ".hardshrink({x}, {lambd})"), only(lambda n: n.bias == n.lambd, F + ".softshrink({x}, {lambd})")])
# fmt: on


@operands(2)
def _infer_prelu(x: TensorType, slope: TensorType) -> TensorType:
    same_dtype(x, slope)
    require_surely_stretches(slope.shape, x.shape)
    return x


def _propose_prelu(g: Proposer, x: Value) -> Proposal:
    channels = (*x.shape[1:2], *[1] * (x.rank - 2))
    return proposal(x, g.weight(x.dtype, g.draw.choice((channels, channels, (), x.shape[-1:], x.shape))))


def _torch_prelu(n: Site) -> str:
    shape = (1,) * (n.types[0].rank - n.types[1].rank) + n.types[1].shape
    require(all(dim == 1 for dim in (*shape[:1], *shape[2:])), "torch has one slope a channel")
    return f"{F}.prelu({n.x}, {n.y}{'.flatten()' if n.types[1].rank > 1 else ''})"


define(
    "prelu",
    FLOATS,
    family="activation",
    infer=_infer_prelu,
    reference=lambda x, slope: np.where(x > 0, x, slope * x),
    propose=_propose_prelu,
    onnx="PRelu",
    torch=[_torch_prelu, "torch.where({x} > 0, {x}, {y} * {x})"],
    tf="tf.nn.relu({x}) - {y} * tf.nn.relu(-{x})",
)

define(
    "identity",
    ALL,
    family="unary",
    infer=operands(1)(lambda x: x),
    reference=lambda x: x,
    onnx="Identity",
    torch=["{x}.clone()", "{x}.contiguous()", "torch.ops.aten.alias({x})"],
    tf=["tf.identity({x})", "tf.identity_n([{x}])[0]"],
    special_values=True,
)


@operands(1, 3)
def _infer_dropout(
    x: TensorType, ratio: TensorType | None = None, training: TensorType | None = None, *, mask: bool
) -> list[TensorType]:
    """Inference only. With `mask` there is a second result, which keeps every element."""
    require(ratio is None or (ratio.rank == 0 and ratio.dtype in FLOATS), "the ratio is a float scalar")
    require(training in (None, TensorType("bool", ())), "the training mode is a boolean scalar")
    return [x, x.typed("bool")] if mask else [x]


def _propose_dropout(g: Proposer, x: Value) -> Proposal:
    ratio = g.holding(g.draw.choice((0.5, 0.0, 0.25)), "float32") if g.draw.chance(0.6) else None
    training = g.holding(False, "bool") if g.draw.chance(0.25) else None
    return proposal(x, ratio, training, mask=g.draw.chance(0.2) or None)


def _torch_dropout(n: Site) -> str:
    require(not n.mask, "torch returns no mask")
    return invoke(f"{F}.dropout", n.x, *([n.scalar(1)] if n.has(1) else []), training=False)


define(
    "dropout",
    FLOATS,
    family="activation",
    infer=_infer_dropout,
    reference=lambda x, *rest, mask: (x, np.ones(x.shape, bool)) if mask else x,
    defined=lambda x, ratio=None, training=None, *, mask: (ratio is None or 0 <= ratio < 1) and not training,
    propose=_propose_dropout,
    defaults={"mask": False},
    # Earlier opsets do not say what the mask is in inference.
    onnx=only(lambda n: n.opset >= 12 or not n.mask, lambda n: n.call("Dropout", *n.args)),
    torch=_torch_dropout,
    tf=only(lambda n: not n.mask, "tf.nn.dropout({x}, rate=0.0)"),
)
