"""`gradient(x, seed, body)`: reverse-mode differentiation of a body, from `seed` back to `x`.

The reference is finite differences in float64, so it owes nothing to any framework's derivative rules.
"""

from collections.abc import Callable

import numpy as np

from graphrift.ir.graph import Graph
from graphrift.ir.types import Array, TensorType, require
from graphrift.ops.record import Alias, define
from graphrift.ops.site import Site

STEP = 1e-6
MOST_ELEMENTS = 48
LARGEST_SUM = 300.0
"""Beyond this, rounding divided by the step would exceed the oracle's noise."""


def _infer(x: TensorType, seed: TensorType, body: Graph) -> TensorType:
    require(
        [body.types[name] for name in (*body.inputs, *body.outputs)] == [x, seed],
        "the body takes other types",
    )
    require(0 < x.size <= MOST_ELEMENTS, "there are too many elements to move one by one")
    return x


def _reference(x: Array, seed: Array, body: Callable[[Array], list[Array]]) -> Array:
    middle = body(x)[0] * seed
    require(np.abs(middle).sum() <= LARGEST_SUM, "the result is too large for finite differences")
    steps = np.eye(x.size).reshape(x.size, *x.shape) * STEP
    above = np.array([(body(x + step)[0] * seed - middle).sum() for step in steps]) / STEP
    below = np.array([(middle - body(x - step)[0] * seed).sum() for step in steps]) / STEP
    require(np.allclose(above, below, 1e-5, 2e-5), "the derivative jumps, or bends too fast")
    slopes = (above + below) / 2
    return np.where(np.abs(slopes) < 1e-12, 0, slopes).reshape(x.shape)


def _torch(n: Site) -> str:
    """Dynamo breaks its graph at autograd.grad, so the forward and backward graphs compile as in training."""
    leaf = n.let(f"{n.x}.detach().requires_grad_()")
    result = n.let(f"torch.enable_grad()({n.body(n.given['body'])})({leaf})")
    return f"torch.autograd.grad({result}, {leaf}, {n.y})[0]"


def _tf(n: Site) -> str:
    body, tape = n.body(n.given["body"]), n.let("tf.GradientTape()")
    n.statement(f"with {tape}: {tape}.watch({n.x}); {tape}_out = {body}({n.x})[0]")
    return f"tf.convert_to_tensor({tape}.gradient({tape}_out, {n.x}, {n.y}, 'zero'))"


define(
    "gradient",
    ("float64",),
    family="gradient",
    infer=_infer,
    reference=_reference,
    torch=_torch,
    tf=_tf,
    alias=Alias.MAYBE,
    general=False,
)
