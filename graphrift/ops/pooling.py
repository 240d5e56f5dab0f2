"""Pooling in up to three dimensions, with ONNX's attributes: a stride is 1 unless it is given."""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any

import numpy as np

from graphrift.ir.types import FLOATS, Array, TensorType, require, size_of
from graphrift.ops.phrases import FUNCTIONAL, invoke, operands, require_wide
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal
from graphrift.ops.record import define
from graphrift.ops.site import Site
from graphrift.ops.windows import (
    DEFAULTS,
    RANKS,
    Window,
    channels_first,
    propose_window,
    site_window,
    tf_padded,
)


@operands(1)
def _infer(x: TensorType, *, kernel_shape: Sequence[int], **attrs: Any) -> TensorType:
    window = Window.of(kernel_shape, attrs)
    require(
        all(pad < size for pad, size in zip(window.pads, window.kernel * 2)), "a window holds only padding"
    )
    require(not (window.same and window.dilated), "only convolutions pad a dilated kernel to the SAME size")
    require(attrs.get("count_include_pad", 0) in (0, 1) and attrs.get("p", 1) >= 1, "an attribute is wrong")
    return x.shaped((*x.shape[:2], *window.result(x.shape)))


def _met(x: Array, attrs: Mapping[str, Any], padding: float = 0, overhang: float = 0) -> Array:
    return np.array([met for _, met in Window.of(attrs["kernel_shape"], attrs).taps(x, padding, overhang)])


def _meets_elements(x: Array, **attrs: Any) -> bool:
    """A dilated window can step over a small image."""
    return attrs["dilations"] is None or bool(_met(np.ones_like(x[:1, :1]), attrs).any(0).all())


def _average(x: Array, **attrs: Any) -> Any:
    return _met(x, attrs).sum(0) / _met(np.ones_like(x[:1, :1]), attrs, attrs["count_include_pad"]).sum(0)


def _proposer(**options: Sequence[int | None]) -> Callable[[Proposer, Value], Proposal]:
    def propose(g: Proposer, x: Value) -> Proposal:
        kernel, attrs = propose_window(g, x, pooling=True)
        attrs |= {name: g.draw.choice(values) for name, values in options.items()}
        if "auto_pad" in attrs:
            attrs.pop("ceil_mode", None)
        return proposal(x, kernel_shape=kernel, **attrs)

    return propose


def _onnx(op: str, since: float = 22) -> Callable[[Site], str]:
    def spell(n: Site) -> str:
        window = site_window(n, n.kernel_shape)
        if window.ceil_mode and n.opset < since:
            require(
                not any(window.drops_one(x.shape) for x in n.values(0)), "this opset keeps the last window"
            )
        return n.expand(op)

    return spell


def _torch_pool(n: Site, name: str, **keywords: Any) -> str:
    window = site_window(n, n.kernel_shape)
    pairs = window.paddings(n.types[0].shape)
    require(n.out[0].dtype in FLOATS, "torch pools floats")
    require(all(a == b <= k // 2 for (a, b), k in zip(pairs, window.kernel)), "torch pads evenly, and little")
    padding = [before for before, _ in pairs] if np.any(pairs) else None
    function = f"{FUNCTIONAL}.{name}{window.rank}d"
    geometry = list(window.kernel), list(window.strides)
    return invoke(function, n.x, *geometry, padding=padding, ceil_mode=window.ceil_mode or None, **keywords)


def _torch_average(n: Site) -> str:
    window = site_window(n, n.kernel_shape)
    require(not window.dilated, "torch does not dilate an average")
    fits = window.rank < 3 or all(size_of(dim) >= k for dim, k in zip(n.types[0].shape[2:], window.kernel))
    require(fits, "a volume must hold the kernel without its padding")
    return _torch_pool(n, "avg_pool", count_include_pad=None if n.count_include_pad else False)


def _torch_lp(n: Site) -> str:
    window = site_window(n, n.kernel_shape)
    plain = not (window.dilated or window.same or any(window.pads) or window.ceil_mode)
    require(plain, "it takes only a stride")
    require_wide(n)
    geometry = (window.kernel, window.strides) if window.rank > 1 else (window.kernel[0], window.strides[0])
    return invoke(f"{FUNCTIONAL}.lp_pool{window.rank}d", f"{n.x}.abs()" if n.p % 2 else n.x, n.p, *geometry)


def _tf_pool(n: Site, name: str, *, counts_zeros: bool = False) -> str:
    window = site_window(n, n.kernel_shape)
    require(not (window.dilated or window.ceil_mode), "TensorFlow has no such pooling")
    if window.auto_pad == "SAME_UPPER":
        require(not counts_zeros, "SAME padding is not counted")
    else:
        require(counts_zeros or not np.any(window.paddings(n.types[0].shape)), "explicit zeros would count")
    x, padding = tf_padded(n, window)
    text = invoke(f"tf.nn.{name}{window.rank}d", x, list(window.kernel), list(window.strides), repr(padding))
    return channels_first(n.let(text), window.rank + 2)


FLAG = (None, None, 0, 1, 1)
POOL: dict[str, Any] = {"family": "linear", "infer": _infer, "defined": _meets_elements, "ranks": RANKS}

define(
    "max_pool",
    (*FLOATS, "int8", "uint8"),
    reference=lambda x, **attrs: _met(x, attrs, -np.inf, -np.inf).max(0),
    propose=_proposer(ceil_mode=FLAG),
    defaults={**DEFAULTS, "ceil_mode": 0},
    onnx=_onnx("MaxPool"),
    torch=lambda n: _torch_pool(n, "max_pool", dilation=n.dilations),
    tf=lambda n: _tf_pool(n, "max_pool"),
    **POOL,
)
define(
    "avg_pool",
    FLOATS,
    reference=_average,
    propose=_proposer(ceil_mode=FLAG, count_include_pad=FLAG),
    defaults={**DEFAULTS, "ceil_mode": 0, "count_include_pad": 0},
    onnx=_onnx("AveragePool"),
    torch=_torch_average,
    tf=lambda n: _tf_pool(n, "avg_pool", counts_zeros=bool(n.count_include_pad)),
    **POOL,
)
define(
    "lp_pool",
    FLOATS,
    reference=lambda x, p, **attrs: _met(np.abs(x) ** p, attrs).sum(0) ** (1 / p),
    propose=_proposer(p=(None, 2, 1, 3), ceil_mode=(None, None, None, 1)),
    defaults={**DEFAULTS, "p": 2, "ceil_mode": 0},
    onnx=_onnx("LpPool", since=inf),
    torch=_torch_lp,
    **POOL,
)


def _global_pool(name: str, fold: Callable[..., Any], onnx: str, method: str) -> None:
    @operands(1)
    def infer(x: TensorType) -> TensorType:
        return x.shaped((*x.shape[:2], *[1] * (x.rank - 2)))

    def axes(n: Site) -> list[int]:
        return list(range(2, n.out[0].rank))

    define(
        f"global_{name}_pool",
        FLOATS,
        family="linear",
        infer=infer,
        reference=lambda x: fold(x, tuple(range(2, x.ndim)), keepdims=True),
        defined=lambda x: x.size,
        ranks=RANKS,
        onnx=onnx,
        torch=[
            lambda n: f"{FUNCTIONAL}.adaptive_{name}_pool{len(axes(n))}d({n.x}, 1)",
            lambda n: f"{n.x}.{method}({axes(n)}, keepdim=True)",
        ],
        tf=lambda n: f"tf.reduce_{fold.__name__}({n.x}, {axes(n)}, keepdims=True)",
    )


_global_pool("avg", np.mean, "GlobalAveragePool", "mean")
_global_pool("max", np.max, "GlobalMaxPool", "amax")
