"""What XLA's algebraic simplifier looks for among the primitives that only JAX writes directly."""

from graphrift.generators.builder import Builder
from graphrift.generators.generator import spelling
from graphrift.generators.patterns.parts import either, ranked
from graphrift.generators.planting import pattern
from graphrift.ir.types import NUMBERS
from graphrift.ops import REGISTRY
from graphrift.ops.proposer import Value

hlo_pattern = pattern(only=spelling("dynamic_slice"), weight=0.35)

MOVERS = ("expand", "reshape", "transpose", "concat", "slice", "flip", "pad", "pad_between", "dynamic_slice")
WINDOWS = ("window_sum", "window_max")


def _start(g: Builder, least: int = 1, most: int = 3) -> Value:
    return ranked(g, NUMBERS, least, most, static=True)


def _then(g: Builder, x: Value, *among: str) -> Value:
    return g.extend(g.draw.choice(among), x)


def _zero_padded(g: Builder, x: Value) -> Value:
    return g.pad_between(x, 0, **REGISTRY["pad_between"].propose(g, x).attrs)


@hlo_pattern
def window_over_padding(g: Builder) -> Value:
    """reduce_window(pad(x)), whose padding can join the window's if it is the identity."""
    x = _start(g)
    padded = _zero_padded(g, x) if g.draw.chance(0.7) else _then(g, x, "pad", "pad_between")
    return _then(g, g.cast(padded, to="float32") if g.draw.chance(0.2) else padded, *WINDOWS)


@hlo_pattern
def convolution_over_padding(g: Builder) -> Value:
    """conv(pad(x)), where gaps become a dilation of the input."""
    x = ranked(g, ("float32", "float64"), 3, 4, static=True)
    space = range(2, x.rank)
    befores, afters, gaps = (
        [0, 0, *(g.draw.choice(among) for _ in space)] for among in ((0, 1, 2, -1), (0, 1, -1), (0, 0, 1, 2))
    )
    return _then(g, g.pad_between(x, 0, pads=befores + afters, gaps=gaps), "conv", "conv", "conv_transpose")


@hlo_pattern
def moves_around_spread_padding(g: Builder) -> Value:
    """slice(pad(broadcast(x))) and the like, with gaps and negative padding."""
    x = _start(g)
    x = g.extend("pad_between", _then(g, x, *MOVERS) if g.draw.chance(0.6) else x)
    return _then(g, x, *MOVERS, "slice", "reduce_sum", "reduce_max", "gather")


@hlo_pattern
def dynamic_slice_of_a_move(g: Builder) -> Value:
    """dynamic_slice(f(x)), which changes places with f, though its start is clamped."""
    x = _start(g)
    x = _then(g, x, *MOVERS, "dynamic_slice", "dynamic_update_slice", "positions", "unsqueeze")
    return g.extend("dynamic_slice", x)


@hlo_pattern
def update_of_a_move(g: Builder) -> Value:
    """dynamic_update_slice(broadcast(c), x), which is a pad, and updates of updates."""
    x = _then(g, _start(g), "full_like", "zeros_like", "dynamic_update_slice", *MOVERS)
    updated = g.extend("dynamic_update_slice", x)
    return either(g, "add", updated, g.partner(updated)) if g.draw.chance(0.3) else updated


@hlo_pattern
def stray_gather_of_a_move(g: Builder) -> Value:
    """gather(f(x)) with indices out of bounds."""
    return g.extend("gather_or_fill", _then(g, _start(g), *MOVERS, "full_like", "positions"))


@hlo_pattern
def sum_of_scatters(g: Builder) -> Value:
    """scatter(0, i, a) + scatter(0, j, b), which is one scatter, as in the gradient of two gathers."""
    x = _start(g)
    first, second = (
        _then(g, g.zeros_like(x), "index_add_or_drop", "index_add", "scatter_nd") for _ in range(2)
    )
    return g.add(first, second if g.draw.chance(0.7) else x)


@hlo_pattern
def window_of_a_move(g: Builder) -> Value:
    """reduce_window(f(x)), and running sums and maxima, which are windows too."""
    x = _then(g, _start(g), *MOVERS, *WINDOWS, "full_like")
    return _then(g, x, *WINDOWS, *WINDOWS, "cumsum", "running_max", "running_min")


@hlo_pattern
def product_of_a_block(g: Builder) -> Value:
    """dot(dynamic_slice(c), d), dot(concat(x, y), c), and the reduction of a product."""
    x = ranked(g, ("float32", "int32"), 2, 3, static=True)
    x = g.random_constant(*x.type) if g.draw.chance(0.4) else x
    product = _then(g, _then(g, x, *MOVERS, "dynamic_slice"), "matmul", "einsum")
    return g.mul(_then(g, product, "reduce_sum", "transpose", "slice", "neg"), g.input(x.dtype, ()))
