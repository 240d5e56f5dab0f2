"""Division by a norm along an axis, or by that of neighbouring channels."""

from typing import Any

import numpy as np

from graphrift.ir.types import FLOATS, Array, TensorType, require
from graphrift.ops.phrases import FUNCTIONAL, invoke, onnx_node, operands, require_wide
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal
from graphrift.ops.record import define
from graphrift.ops.rules import axis_in
from graphrift.ops.site import Site
from graphrift.ops.subscripts import only
from graphrift.ops.windows import channels_first, channels_last


@operands(1)
def _infer_lp(x: TensorType, *, axis: int, p: int) -> TensorType:
    axis_in(axis, x.rank)
    require(p in (1, 2), "p is 1 or 2")
    return x


def _norm(x: Array, axis: int, p: int) -> Any:
    return np.linalg.norm(x, p, axis, keepdims=True)


def _norm_is_usable(x: Array, axis: int, p: int, dtype: str) -> bool:
    """Each framework guards a norm near zero in its own way, and squares leave float16's range early."""
    low, high = (0.05, 250) if dtype == "float16" else (1e-5, np.inf)
    norm = _norm(x, axis, p)
    return bool(x.size and ((low < norm) & (norm < high)).all())


define(
    "lp_normalize",
    FLOATS,
    family="normalization",
    infer=_infer_lp,
    reference=lambda x, axis, p, dtype: x / _norm(x, axis, p),
    defined=_norm_is_usable,
    propose=lambda g, x: proposal(
        x, axis=g.axis(x.rank) if g.draw.chance(0.7) else None, p=g.draw.choice((None, 2, 1))
    ),
    defaults={"axis": -1, "p": 2},
    ranks=(1, 2, 3, 4),
    typed=True,
    onnx="LpNormalization",
    torch=FUNCTIONAL + ".normalize({x}, {p}, {axis})",
    tf=[
        only(lambda n: n.p == 2, "tf.math.l2_normalize({x}, {axis})"),
        "tf.linalg.normalize({x}, {p}, {axis})[0]",
    ],
)


@operands(1)
def _infer_lrn(x: TensorType, *, size: int, alpha: float, beta: float, bias: float) -> TensorType:
    require(size > 0 and size % 2, "frameworks centre an even window differently")
    require(min(alpha, beta, bias) > 0, "the coefficients are positive")
    return x


def _lrn(x: Array, size: int, alpha: float, beta: float, bias: float) -> Any:
    squares = np.pad(x * x, [(0, 0), (size // 2, size // 2), (0, 0), (0, 0)])
    total = sum(squares[:, start : start + x.shape[1]] for start in range(size))
    return x / (bias + alpha / size * total) ** beta


def _propose_lrn(g: Proposer, x: Value) -> Proposal:
    alpha, beta, bias = map(g.draw.choice, ((None, 0.5, 1.0), (None, 0.5, 1.0), (None, 2.0)))
    return proposal(x, size=g.draw.choice((3, 1, 5)), alpha=alpha, beta=beta, bias=bias)


def _torch_lrn(n: Site) -> str:
    require_wide(n)
    return invoke(f"{FUNCTIONAL}.local_response_norm", n.x, n.size, n.alpha, n.beta, n.bias)


def _tf_lrn(n: Site) -> str:
    require_wide(n)
    text = invoke(
        "tf.nn.local_response_normalization",
        channels_last(n.x, 4),
        n.size // 2,
        n.bias,
        n.alpha / n.size,
        n.beta,
    )
    return channels_first(n.let(text), 4)


define(
    "lrn",
    FLOATS,
    family="normalization",
    infer=_infer_lrn,
    reference=_lrn,
    # Kernels slide a running sum over the channels, so a large square spoils the small ones after it.
    defined=lambda x, **attrs: x.size and np.abs(x).max() <= 8,
    propose=_propose_lrn,
    defaults={"alpha": 1e-4, "beta": 0.75, "bias": 1.0},
    ranks=(4,),
    onnx=onnx_node("LRN", "alpha", "beta", "bias"),
    torch=_torch_lrn,
    tf=_tf_lrn,
)
