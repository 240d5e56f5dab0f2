"""XLA's own primitives, through `jax.lax`."""

import numpy as np

from graphrift.ir.types import FLOATS, NUMPY
from graphrift.ops.phrases import invoke
from graphrift.ops.record import spell
from graphrift.ops.site import Site, Spelling
from graphrift.ops.subscripts import subscript


def lowest(n: Site) -> str:
    """The identity of a maximum. JAX differentiates a window only if it can see that this is one."""
    dtype = n.out[0].dtype
    return f"np.array({'-np.inf' if dtype in FLOATS else np.iinfo(NUMPY[dtype]).min}, {n.dtype(dtype)})"


def zero(n: Site) -> str:
    return f"np.array(0, {n.dtype(n.out[0].dtype)})"


def _ends(n: Site) -> list[tuple[int, int]]:
    return list(zip(n.pads, n.pads[n.out[0].rank :]))


def _windows(n: Site, identity: str, combine: str) -> str:
    return invoke(
        "lax.reduce_window",
        n.x,
        identity,
        combine,
        n.kernel,
        n.strides or [1] * n.out[0].rank,
        _ends(n) if n.pads else repr("VALID"),
        base_dilation=n.gaps and [gap + 1 for gap in n.gaps],
        window_dilation=n.dilations,
    )


def _along(n: Site) -> str:
    return f"{n.x}.at{subscript(n.types[0].rank, {n.axis: n.y})}"


def _running(name: str) -> Spelling:
    return lambda n: invoke(f"lax.cum{name}", n.x, n.axis % n.out[0].rank, reverse=bool(n.reverse) or None)


spell(
    "jax",
    cube_root="lax.cbrt({x})",
    population_count="lax.population_count({x})",
    leading_zeros="lax.clz({x})",
    dynamic_slice="lax.dynamic_slice({x}, {y}, {sizes})",
    dynamic_update_slice="lax.dynamic_update_slice({x}, {z}, {y})",
    gather_or_fill=lambda n: (
        _along(n) + (".get(mode='clip')" if n.clip else ".get(mode='fill', fill_value=0)")
    ),
    index_add_or_drop=lambda n: f"{_along(n)}.add({n.z}, mode='drop')",
    pad_between=lambda n: invoke("lax.pad", n.x, n.y, [(*pair, gap) for pair, gap in zip(_ends(n), n.gaps)]),
    window_sum=[
        lambda n: _windows(n, zero(n), "lax.add"),
        lambda n: _windows(n, zero(n), "lambda a, b: b + a"),
    ],
    window_max=lambda n: _windows(n, lowest(n), "lax.max"),
    running_max=_running("max"),
    running_min=_running("min"),
)
