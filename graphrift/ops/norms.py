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
def _infer_lp(x: TensorType, *, axis: int, p: int, guarded: int) -> TensorType:
    """With `guarded`, a row of zeros stays one."""
    axis_in(axis, x.rank)
    require(p >= 1 and guarded in (0, 1), "an attribute is wrong")
    require(x.dtype != "float16" or (p <= 2 and not guarded), "cubes overflow, and the guarding epsilon is 0")
    return x


def _norm(x: Array, axis: int, p: int) -> Any:
    return np.linalg.norm(x, p, axis, keepdims=True)


def _norm_is_usable(x: Array, axis: int, p: int, guarded: int, dtype: str) -> bool:
    """Each framework guards a norm near zero in its own way, and squares leave float16's range early."""
    low, high = (0.05, 250) if dtype == "float16" else (1e-5, np.inf)
    norm = _norm(x, axis, p)
    return bool(x.size and ((low < norm) & (norm < high) | (norm == 0) & bool(guarded)).all())


def _normalized(x: Array, axis: int, p: int, guarded: int, dtype: str) -> Any:
    norm = _norm(x, axis, p)
    return x / (np.where(norm == 0, 1, norm) if guarded else norm)


def _propose_lp(g: Proposer, x: Value) -> Proposal:
    guarded = g.draw.chance(0.3)
    if guarded and x.type.static and g.draw.chance(0.5):
        kept = np.arange(x.type.size).reshape(x.type.sizes) >= x.type.size / 2
        x = g.apply("mul", x, g.holding(kept, x.dtype))
    axis = g.axis(x.rank) if g.draw.chance(0.7) else None
    return proposal(x, axis=axis, p=g.draw.choice((None, None, 2, 2, 1, 1, 3)), guarded=int(guarded) or None)


define(
    "lp_normalize",
    FLOATS,
    family="normalization",
    infer=_infer_lp,
    reference=_normalized,
    defined=_norm_is_usable,
    propose=_propose_lp,
    defaults={"axis": -1, "p": 2, "guarded": 0},
    ranks=(1, 2, 3, 4),
    typed=True,
    onnx=only(
        lambda n: n.p <= 2,
        lambda n: n.call("LpNormalization", n.x, axis=n.given.get("axis"), p=n.given.get("p")),
    ),
    torch=FUNCTIONAL + ".normalize({x}, {p}, {axis})",
    tf=[
        only(lambda n: n.p == 2, "tf.math.l2_normalize({x}, {axis})"),
        only(lambda n: not n.guarded, "tf.linalg.normalize({x}, {p}, {axis})[0]"),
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
