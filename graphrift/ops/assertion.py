"""A run-time check in a graph. It always holds, and the value that waits for it is passed on."""

from graphrift.ir.types import ALL, TensorType, require
from graphrift.ops.proposer import proposal
from graphrift.ops.record import define
from graphrift.ops.site import Site


def _infer(x: TensorType, condition: TensorType) -> TensorType:
    require(condition == TensorType("bool", ()), "the condition is a boolean scalar")
    return x


def _tf(n: Site) -> str:
    return f"tf.tuple([{n.x}], control_inputs=[tf.debugging.Assert({n.y}, [{n.y}])])[0]"


define(
    "assert",
    ALL,
    family="shape",
    infer=_infer,
    reference=lambda x, condition: x,
    defined=lambda x, condition: condition,
    propose=lambda g, x: proposal(x, g.holding(True, "bool")),
    tf=_tf,
)
