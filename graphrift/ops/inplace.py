"""torch's operators that write into their first operand."""

from collections.abc import Callable
from functools import partial

import numpy as np

from graphrift.ir.types import ALL, NUMBERS, SIGNED, Array, TensorType, require
from graphrift.ops import scatters
from graphrift.ops.gathers import torch_columns
from graphrift.ops.proposer import Proposal, Proposer, Value, number, proposal, sometimes, unless_default
from graphrift.ops.record import Alias, define
from graphrift.ops.rules import ranks_from, require_may_stretch, same_dtype
from graphrift.ops.site import Site
from graphrift.ops.subscripts import only

writes = partial(define, family="inplace", alias=Alias.WRITES)


def _infer_alone(x: TensorType) -> TensorType:
    return x


def _infer_from(x: TensorType, y: TensorType) -> TensorType:
    same_dtype(x, y)
    require_may_stretch(y.shape, x.shape)
    return x


def _infer_scalars(
    x: TensorType, first: TensorType | None = None, second: TensorType | None = None
) -> TensorType:
    same_dtype(x, first, second)
    require({bound.rank for bound in (first, second) if bound} == {0}, "a scalar is needed")
    return x


def _infer_fill(x: TensorType, value: TensorType) -> TensorType:
    return _infer_scalars(x, value)


def _propose_from(g: Proposer, x: Value) -> Proposal:
    other = g.partner(x)
    return proposal(other, x) if other.type == x.type and g.draw.chance(0.3) else proposal(x, other)


def _combine(function: np.ufunc, x: Array, y: Array) -> Array:
    return np.asarray(function(x, np.broadcast_to(y, x.shape)))


def _assignment(source: Callable[[Site], str], everything: str = "...") -> Callable[[Site], str]:
    def spell(n: Site) -> str:
        require(n.out[0].rank or everything == "...", "a scalar has no axis to slice")
        n.statement(f"{n.x}[{everything}] = {source(n)}")
        return n.x

    return spell


def _apart(n: Site) -> bool:
    """torch refuses to index or mask a tensor with itself while it writes."""
    return n.x not in n.args[1:]


for _name, _function in (("add_", np.add), ("sub_", np.subtract), ("mul_", np.multiply)):
    writes(
        _name,
        NUMBERS,
        infer=_infer_from,
        reference=partial(_combine, _function),
        propose=_propose_from,
        broadcasts=True,
        torch=[f"{{x}}.{_name}({{y}})", f"{{x}}.{_name}({{ys}})"],
    )

writes("neg_", SIGNED, infer=_infer_alone, reference=np.negative, torch="{x}.neg_()")
writes(
    "relu_",
    SIGNED,
    infer=_infer_alone,
    reference=lambda x: np.maximum(x, 0),
    torch=["{x}.relu_()", "torch.nn.functional.relu({x}, inplace=True)"],
)
writes("zero_", ALL, infer=_infer_alone, reference=np.zeros_like, torch="{x}.zero_()")


def _propose_clamp(g: Proposer, x: Value) -> Proposal:
    bounds = sorted(number(g, x.dtype) for _ in range(2))
    return proposal(x, *(sometimes(g, g.constant(bound, x.dtype), 0.8) for bound in bounds))


def _clamp_to_numbers(n: Site) -> str:
    return f"{n.x}.clamp_({', '.join(n.scalar(index) if n.has(index) else 'None' for index in (1, 2))})"


writes(
    "clamp_",
    NUMBERS,
    infer=_infer_scalars,
    reference=lambda x, low=None, high=None: np.clip(x, low, high),
    defined=lambda x, low=None, high=None: low is None or high is None or low <= high,
    propose=_propose_clamp,
    torch=[_clamp_to_numbers, lambda n: f"{n.x}.clamp_({n.y}, {n.z})"],
)
writes(
    "copy_",
    ALL,
    infer=_infer_from,
    reference=lambda x, y: np.array(np.broadcast_to(y, x.shape)),
    propose=_propose_from,
    broadcasts=True,
    torch=["{x}.copy_({y})", _assignment(lambda n: n.y), _assignment(lambda n: n.y, ":")],
)
writes(
    "fill_",
    ALL,
    infer=_infer_fill,
    reference=np.full_like,
    propose=lambda g, x: proposal(x, g.holding(number(g, x.dtype), x.dtype)),
    torch=["{x}.fill_({ys})", "{x}.fill_({y})", _assignment(lambda n: n.scalar(1))],
)
writes(
    "masked_fill_",
    ALL,
    infer=scatters.infer_masked_fill,
    reference=scatters.masked_fill,
    propose=scatters.propose_masked_fill,
    broadcasts=True,
    torch=[only(_apart, "{x}.masked_fill_({y}, {zs})"), only(_apart, "{x}.masked_fill_({y}, {z})")],
)


def _propose_index_put(g: Proposer, x: Value) -> Proposal:
    reduction = "add" if x.dtype != "bool" and g.draw.chance(0.4) else "none"
    return proposal(
        x, *scatters.rows_and_updates(g, x, reduction), reduction=unless_default(g, reduction, "none")
    )


def _indexed_assignment(n: Site) -> str:
    require(n.reduction == "none" and _apart(n), "an assignment replaces")
    n.statement(f"{n.x}{torch_columns(n, 1)} = {n.z}")
    return n.x


# scatter_nd in place.
writes(
    "index_put_",
    ALL,
    infer=scatters.infer_scatter_nd,
    reference=scatters.scatter_nd,
    defined=scatters.scatter_nd_is_defined,
    propose=_propose_index_put,
    defaults={"reduction": "none"},
    ranks=ranks_from(1),
    torch=[only(_apart, partial(scatters.torch_index_put, method="index_put_")), _indexed_assignment],
)
