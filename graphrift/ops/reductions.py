"""Operators that fold or scan axes. As in ONNX, no `axes` means all, and `keepdims` is on unless given.

An empty list of axes folds none.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from graphrift.ir.types import BOOL, FLOATS, INTS, NUMBERS, SIGNED, SIGNED_INTS, Array, TensorType, require
from graphrift.ops.elementwise import TORCH_BOOL
from graphrift.ops.phrases import exp_is_safe, invoke, operands, require_wide, step
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal
from graphrift.ops.record import Alias, define
from graphrift.ops.rules import axes_in, axis_in
from graphrift.ops.site import Site
from graphrift.ops.subscripts import only

Axes = Sequence[int] | None
Speller = Callable[[Site], str]
RANKS = (1, 2, 3, 4, 5)


def _tuple(axes: Axes) -> tuple[int, ...] | None:
    return None if axes is None else tuple(axes)


def _count(x: Array, axes: Axes) -> int:
    return x.size if axes is None else prod(x.shape[axis] for axis in axes)


@operands(1)
def _infer(x: TensorType, *, axes: Axes, keepdims: int, correction: int = 0) -> TensorType:
    require(keepdims in (0, 1) and correction >= 0, "an attribute is wrong")
    folded = range(x.rank) if axes is None else axes_in(axes, x.rank)
    return x.shaped(
        [1 if i in folded else dim for i, dim in enumerate(x.shape) if keepdims or i not in folded]
    )


def _propose(g: Proposer, x: Value) -> Proposal:
    axes: list[int] | None = None
    if g.draw.chance(0.04):
        axes = []
    elif x.rank and g.draw.chance(0.85):
        count = g.draw.integer(1, x.rank) if g.draw.chance(0.35) else 1
        axes = [axis - x.rank * g.draw.chance(0.3) for axis in g.draw.sample(range(x.rank), count)]
    return proposal(x, axes=axes, keepdims=g.draw.choice((None, 0, 0, 1)))


def onnx_reduce(n: Site, op: str, x: str, axes: Axes, keepdims: int | None = None) -> str:
    if axes is not None and not axes:
        return n.call(op, x, n.literal([]) if keepdims else "", keepdims=keepdims, noop_with_empty_axes=1)
    if axes is None or n.opset < (13 if op == "ReduceSum" else 18):
        return n.call(op, x, axes=axes, keepdims=keepdims)
    return n.call(op, x, n.literal(axes), keepdims=keepdims)


def _onnx(op: str) -> Speller:
    return lambda n: onnx_reduce(n, op, n.x, n.axes, n.given.get("keepdims"))


def _onnx_empty_axes(op: str) -> Speller:
    """Without `noop_with_empty_axes`, an empty tensor of axes means all."""
    return only(
        lambda n: n.axes is None, lambda n: n.call(op, n.x, n.literal([]), keepdims=n.given.get("keepdims"))
    )


def _onnx_any(n: Site, x: str) -> str:
    ones = step(n, "Cast", x, to=int(n.dtype("int32")))
    total = n.let(onnx_reduce(n, "ReduceSum", ones, n.axes, n.given.get("keepdims")))
    return n.call("Cast", total, to=int(n.dtype("bool")))


def _onnx_variance(n: Site) -> str:
    require(not n.correction, "a mean has no correction")
    require_wide(n)
    centred = step(n, "Sub", n.x, n.let(onnx_reduce(n, "ReduceMean", n.x, n.axes)))
    return onnx_reduce(n, "ReduceMean", step(n, "Mul", centred, centred), n.axes, n.given.get("keepdims"))


def _torch_axes(n: Site) -> Axes:
    require(n.axes is None or n.axes, "torch reads an empty list of axes as all")
    axes: Axes = n.axes
    return axes


def _torch(template: str, *, promotes: bool = False, needs_dim: bool = False) -> Speller:
    """`template` has `{x}`, and `{rest}` for the keywords, each after a comma."""

    def spell(n: Site) -> str:
        axes, rank = _torch_axes(n), n.types[0].rank
        if axes is None and (needs_dim or (n.keepdims and rank)):
            require(rank, "it needs an axis")
            axes = range(rank)
        rest = "" if axes is None else f", dim={axes[0] if len(axes) == 1 else tuple(axes)}"
        rest += ", keepdim=True" if n.keepdims and rank else ""
        if promotes and n.out[0].dtype in INTS and n.out[0].dtype != "int64":
            rest += f", dtype={n.dtype(n.out[0].dtype)}"
        return template.format(x=n.x, rest=rest).replace("(, ", "(")

    return spell


def _torch_both(name: str, *, promotes: bool = False) -> list[Speller]:
    forms = (f"torch.{name}({{x}}{{rest}})", f"{{x}}.{name}({{rest}})")
    return [_torch(form, promotes=promotes) for form in forms]


def _torch_extreme(name: str) -> Speller:
    def spell(n: Site) -> str:
        if n.axes is None:
            require(not n.keepdims, "it drops every axis")
            return f"{n.x}.{name}()"
        require(len(n.axes) == 1, "it takes one axis")
        return invoke(f"torch.{name}", n.x, n.axes[0], keepdim=bool(n.keepdims) or None) + ".values"

    return spell


def _torch_product(n: Site) -> str:
    dtype, rank = n.out[0].dtype, n.types[0].rank
    keywords = [f"dtype={n.dtype(dtype)}"] if dtype in INTS else []
    if n.axes is None and not (n.keepdims and rank):
        return invoke("torch.prod", n.x, *keywords)
    axes = _torch_axes(n) or range(rank)
    text = n.x
    for axis in axes if len(axes) == 1 else sorted(axes_in(axes, rank), reverse=True):
        text = invoke(f"{text}.prod", axis, *keywords, keepdim=bool(n.keepdims) or None)
    return text


def _torch_norm(order: int) -> Speller:
    def spell(n: Site) -> str:
        require(n.out[0].dtype in FLOATS, "norms are for floats")
        return _torch(f"torch.linalg.vector_norm({{x}}, {order}{{rest}})")(n)

    return spell


def _tf(template: str) -> Speller:
    def spell(n: Site) -> str:
        rest = "" if n.axes is None else f", axis={n.axes[0] if len(n.axes) == 1 else list(n.axes)}"
        return template.format(x=n.x, rest=rest + (", keepdims=True" if n.keepdims else ""))

    return spell


def _tf_variance(n: Site) -> str:
    require(not n.correction, "reduce_variance has no correction")
    require_wide(n)
    return _tf("tf.math.reduce_variance({x}{rest})")(n)


def _has_elements(x: Array, axes: Axes, correction: int = 0, **attrs: Any) -> bool:
    return _count(x, axes) > correction


def _product_is_safe(x: Array, dtype: str, axes: Axes) -> bool:
    """No order of the factors overflows or underflows."""
    magnitude = np.where(x == 0, 1.0, np.abs(x))
    limit = 1e4 if dtype == "float16" else 2.0**31 if dtype in INTS else 1e18
    largest, smallest = (np.prod(side(magnitude, 1), _tuple(axes)) for side in (np.maximum, np.minimum))
    return bool((largest < limit).all() and (smallest > 1 / limit).all())


def _reduction(
    name: str, fold: Callable[..., Any], dtypes: Sequence[str], result: str | None = None, **record: Any
) -> None:
    """`result` is the dtype that those in `also` give."""

    @operands(1)
    def infer(x: TensorType, **attrs: Any) -> TensorType:
        folded: TensorType = _infer(x, **attrs)
        return folded.typed(result) if result and x.dtype not in dtypes else folded

    def reference(x: Array, axes: Axes, keepdims: int, dtype: str, **attrs: Any) -> Any:
        return fold(x, axis=_tuple(axes), keepdims=bool(keepdims), **attrs)

    record.setdefault("propose", _propose)
    defaults = {"axes": None, "keepdims": 1} | record.pop("defaults", {})
    define(
        name,
        dtypes,
        family="reduce",
        infer=infer,
        reference=reference,
        defaults=defaults,
        typed=True,
        **record,
    )


def _propose_variance(g: Proposer, x: Value) -> Proposal:
    return proposal(x, **_propose(g, x).attrs, correction=g.draw.choice((None, 0, 1, 1, 2)))


# fmt: off
_reduction("reduce_sum", np.sum, NUMBERS, "int64", also=TORCH_BOOL, onnx=[_onnx("ReduceSum"), _onnx_empty_axes("ReduceSum")], torch=_torch_both("sum", promotes=True), tf=_tf("tf.reduce_sum({x}{rest})"))
_reduction("reduce_mean", np.mean, FLOATS, defined=_has_elements, onnx=[_onnx("ReduceMean"), _onnx_empty_axes("ReduceMean")], torch=_torch_both("mean"), tf=_tf("tf.reduce_mean({x}{rest})"))
_reduction("reduce_max", np.max, NUMBERS, also=TORCH_BOOL, defined=_has_elements, onnx=[_onnx("ReduceMax"), _onnx_empty_axes("ReduceMax")], torch=[_torch("torch.amax({x}{rest})"), _torch_extreme("max")], tf=_tf("tf.reduce_max({x}{rest})"))
_reduction("reduce_min", np.min, NUMBERS, also=TORCH_BOOL, defined=_has_elements, onnx=_onnx("ReduceMin"), torch=[_torch("torch.amin({x}{rest})"), _torch_extreme("min")], tf=_tf("tf.reduce_min({x}{rest})"))
_reduction("reduce_prod", np.prod, NUMBERS, defined=lambda x, dtype, axes, keepdims: _product_is_safe(x, dtype, axes), onnx=_onnx("ReduceProd"), torch=_torch_product, tf=_tf("tf.reduce_prod({x}{rest})"))
_reduction("reduce_l1", lambda x, **k: np.abs(x).sum(**k), SIGNED, onnx=_onnx("ReduceL1"), torch=[_torch("{x}.abs().sum({rest})", promotes=True), _torch_norm(1)], tf=_tf("tf.reduce_sum(tf.abs({x}){rest})"))
_reduction("reduce_l2", lambda x, **k: np.sqrt((x * x).sum(**k)), FLOATS, onnx=_onnx("ReduceL2"), torch=_torch_norm(2), tf=_tf("tf.math.reduce_euclidean_norm({x}{rest})"))
_reduction("reduce_sum_square", lambda x, **k: (x * x).sum(**k), NUMBERS, onnx=_onnx("ReduceSumSquare"), torch=_torch("({x} * {x}).sum({rest})", promotes=True), tf=_tf("tf.reduce_sum(tf.square({x}){rest})"))
_reduction("reduce_log_sum", lambda x, **k: np.log(x.sum(**k)), FLOATS, domain="positive", defined=_has_elements, onnx=_onnx("ReduceLogSum"), torch=_torch("{x}.sum({rest}).log()"), tf=_tf("tf.math.log(tf.reduce_sum({x}{rest}))"))
_reduction("reduce_log_sum_exp", np.logaddexp.reduce, FLOATS, defined=lambda x, **k: _has_elements(x, **k) and exp_is_safe(x, **k), onnx=_onnx("ReduceLogSumExp"), torch=_torch("torch.logsumexp({x}{rest})", needs_dim=True), tf=_tf("tf.reduce_logsumexp({x}{rest})"))
_reduction("reduce_any", np.any, BOOL, "bool", also={"torch": SIGNED_INTS}, onnx=[_onnx("ReduceMax"), lambda n: _onnx_any(n, n.x)], torch=_torch_both("any"), tf=_tf("tf.reduce_any({x}{rest})"))
_reduction("reduce_all", np.all, BOOL, "bool", also={"torch": SIGNED_INTS}, onnx=[_onnx("ReduceMin"), lambda n: n.call("Not", n.let(_onnx_any(n, step(n, "Not", n.x))))], torch=_torch_both("all"), tf=_tf("tf.reduce_all({x}{rest})"))
_reduction("reduce_var", np.var, FLOATS, defaults={"correction": 0}, defined=_has_elements, propose=_propose_variance, onnx=_onnx_variance, torch=lambda n: _torch(f"torch.var({{x}}{{rest}}, correction={int(n.correction)})")(n), tf=_tf_variance)
# fmt: on


def _arg_extreme(name: str, onnx: str, sign: int) -> None:
    """Of equal elements the first wins, as all three document. Only ONNX can ask for the last."""

    @operands(1)
    def infer(x: TensorType, *, axis: int, keepdims: int, select_last_index: int | None) -> TensorType:
        require(select_last_index in (None, 0, 1), "a flag is 0 or 1")
        result: TensorType = _infer(x, axes=[axis], keepdims=keepdims)
        return result.typed("int64")

    def reference(x: Array, axis: int, keepdims: int, select_last_index: int | None) -> Any:
        if select_last_index:
            return x.shape[axis] - 1 - reference(np.flip(x, axis), axis, keepdims, 0)
        return (np.argmax if sign > 0 else np.argmin)(x, axis, keepdims=bool(keepdims))

    def propose(g: Proposer, x: Value) -> Proposal:
        axis = g.axis(x.rank) if g.draw.chance(0.85) else None
        last = g.draw.choice((None, None, None, 0, 1))
        return proposal(x, axis=axis, keepdims=g.draw.choice((None, 0, 0, 1)), select_last_index=last)

    def torch(n: Site) -> str:
        require(not n.select_last_index, "the first one wins")
        return invoke(f"torch.{name}", n.x, n.axis, keepdim=bool(n.keepdims) or None)

    def torch_indices(n: Site) -> str:
        return torch(n).replace("torch.arg", "torch.", 1) + ".indices"

    def tf(n: Site) -> str:
        require(not n.select_last_index, "the first one wins")
        text = f"tf.{name}({n.x}, {n.axis})"
        return f"tf.expand_dims({text}, {n.axis})" if n.keepdims else text

    define(
        name,
        NUMBERS,
        family="reduce",
        infer=infer,
        reference=reference,
        defined=lambda x, axis, **attrs: x.shape[axis],
        propose=propose,
        defaults={"axis": 0, "keepdims": 1, "select_last_index": None},
        ranks=RANKS,
        onnx=onnx,
        torch=[torch, torch_indices],
        tf=tf,
    )


_arg_extreme("argmax", "ArgMax", 1)
_arg_extreme("argmin", "ArgMin", -1)


def _scan(name: str, ufunc: np.ufunc, **record: Any) -> None:
    @operands(1)
    def infer(x: TensorType, *, axis: int, exclusive: int, reverse: int) -> TensorType:
        axis_in(axis, x.rank)
        require(exclusive in (0, 1) and reverse in (0, 1), "a flag is 0 or 1")
        return x.typed("int64") if x.dtype == "bool" else x

    def reference(x: Array, axis: int, exclusive: int, reverse: int, dtype: str) -> Array:
        direction = -1 if reverse else 1
        x = np.moveaxis(x, axis, 0)[::direction]
        if exclusive:
            x = np.concatenate([np.full_like(x[:1], ufunc.identity), x[:-1]])
        return np.moveaxis(ufunc.accumulate(x, 0)[::direction], 0, axis)

    def propose(g: Proposer, x: Value) -> Proposal:
        exclusive, reverse = (g.draw.choice((None, None, 0, 1)) for _ in range(2))
        return proposal(x, axis=g.axis(x.rank), exclusive=exclusive, reverse=reverse)

    def torch(n: Site) -> str:
        require(not n.exclusive, "torch has no exclusive scan")
        keywords = [f"dtype={n.dtype(n.out[0].dtype)}"] if n.out[0].dtype in INTS else []
        flip = f".flip({n.axis})" if n.reverse else ""
        return invoke(f"torch.{name}", n.x + flip, n.axis, *keywords) + flip

    def onnx(n: Site) -> str:
        flags = {flag: n.given.get(flag) for flag in ("exclusive", "reverse")}
        return n.call(f"Cum{name[3:].title()}", n.x, n.literal(n.axis), **flags)

    def tf(n: Site) -> str:
        flags = {flag: bool(n.given[flag]) for flag in ("exclusive", "reverse") if flag in n.given}
        return invoke(f"tf.math.{name}", n.x, n.axis, **flags)

    define(
        name,
        NUMBERS,
        family="reduce",
        infer=infer,
        reference=reference,
        propose=propose,
        defaults={"axis": 0, "exclusive": 0, "reverse": 0},
        ranks=RANKS,
        typed=True,
        alias=Alias.NEVER,
        onnx=onnx,
        torch=torch,
        tf=tf,
        **record,
    )


_scan("cumsum", np.add, also=TORCH_BOOL)
_scan("cumprod", np.multiply, defined=lambda x, dtype, axis, **flags: _product_is_safe(x, dtype, [axis]))
