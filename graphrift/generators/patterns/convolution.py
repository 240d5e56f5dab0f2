"""Convolutions, pooling, and what is folded into them."""

from typing import Any

from graphrift.generators.builder import Builder
from graphrift.generators.patterns.parts import (
    ARITHMETIC,
    activated,
    by_channel,
    combined,
    either,
    image,
    inverse,
    projected,
    twin,
)
from graphrift.generators.planting import pattern
from graphrift.ir.types import FLOATS, size_of
from graphrift.ops.proposer import Value

POOLS = ("max_pool", "avg_pool")


def _conv(g: Builder, x: Value) -> Value:
    return g.extend("conv_transpose" if g.draw.chance(0.2) else "conv", x)


def _same_size(g: Builder, x: Value, channels: int | None = None, *, bias: bool | None = None) -> Value:
    """A convolution that keeps the pixels, and by default the channels."""
    channels, k = channels or size_of(x.shape[1]), g.draw.choice((1, 3))
    weight = g.weight(x.dtype, (channels, x.shape[1], *[k] * (x.rank - 2)), "unit")
    offsets = g.weight(x.dtype, (channels,)) if (g.draw.chance(0.6) if bias is None else bias) else None
    return g.conv(x, weight, offsets, pads=[k // 2] * (2 * x.rank - 4))


def _bordered(g: Builder, x: Value) -> Value:
    amounts = [g.draw.choice((1, 1, 0, 2)) for _ in x.shape[2:]]
    after = amounts if g.draw.chance(0.6) else [g.draw.integer(0, 2) for _ in amounts]
    mode = g.draw.weighted((None, "constant", "reflect", "edge"), (5, 4, 1, 1))
    value = g.draw.choice((None, 0, 0, 1)) if mode in (None, "constant") else None
    return g.pad(x, value, pads=[0, 0, *amounts, 0, 0, *after], mode=mode)


@pattern
def conv_and_batch_norm(g: Builder) -> Value:
    """activation(batch_norm(conv(x)))"""
    y = g.extend("batch_norm", _conv(g, image(g)))
    return activated(g, y) if g.draw.chance(0.3) else y


@pattern
def batch_norm_and_conv(g: Builder) -> Value:
    """conv(batch_norm(x))"""
    return _conv(g, g.extend("batch_norm", image(g)))


@pattern
def arithmetic_after_conv(g: Builder) -> Value:
    """conv(x) * a + b, channel by channel."""
    y = _conv(g, image(g))
    for op in g.draw.choice((("add",), ("mul",), ("mul", "add"), g.draw.sample(ARITHMETIC, 2))):
        y = combined(g, op, y, by_channel(g, y, "nonzero"))
    return y


@pattern
def arithmetic_before_conv(g: Builder) -> Value:
    """conv(x * a + b), channel by channel."""
    x = image(g)
    for op in g.draw.choice((("mul",), ("add",), ("mul", "add"), ("sub", "div"))):
        x = combined(g, op, x, by_channel(g, x, "nonzero"))
    return _conv(g, x)


@pattern
def scalar_affine_and_conv(g: Builder) -> Value:
    """conv(x * a + b) and conv(x) * a + b, for scalars and a kernel of one pixel or three."""
    x, before = image(g), g.draw.chance(0.5)
    x = x if before else _same_size(g, x, g.size(), bias=True)
    x = g.add(g.mul(x, g.random_constant(x.dtype, ())), g.random_constant(x.dtype, ()))
    return _same_size(g, x, g.size(), bias=True) if before else x


@pattern
def conv_and_activation(g: Builder) -> Value:
    """activation(conv(x))"""
    return activated(g, _conv(g, image(g)))


@pattern
def residual_block(g: Builder) -> Value:
    """activation(conv(x) + x), activation(conv(x) + conv(x))"""
    x = image(g)
    skip = g.draw.choice((lambda: x, lambda: twin(g, x), lambda: _same_size(g, x)))()
    y = either(g, "add", _same_size(g, x), skip)
    return activated(g, y) if g.draw.chance(0.7) else y


@pattern
def depthwise_residual(g: Builder) -> Value:
    """activation(conv(x, w, b, a group for each channel) + x), which blocked layouts mostly leave alone."""
    channels = g.draw.integer(2, 5)
    x = g.tensor("float32", (g.dim(), channels, g.size(), g.size()))
    weight, bias = g.weight(x.dtype, (channels, 1, 3, 3)), g.weight(x.dtype, (channels,))
    y = either(g, "add", g.conv(x, weight, bias, group=channels, pads=[1] * 4), x)
    return activated(g, y) if g.draw.chance(0.7) else y


@pattern
def padding_before_conv(g: Builder) -> Value:
    """conv(pad(x))"""
    return g.extend("conv", _bordered(g, image(g)))


@pattern
def padding_before_pool(g: Builder) -> Value:
    """pool(pad(x)), with or without a cast between them."""
    x = _bordered(g, image(g))
    x = g.cast(x, to=g.dtype(FLOATS)) if g.draw.chance(0.15) else x
    if g.draw.chance(0.5):
        return g.extend(g.draw.choice(POOLS), x)
    return g.apply(g.draw.choice(POOLS), x, kernel_shape=[3] * (x.rank - 2))


@pattern
def conv_with_zero_bias(g: Builder) -> Value:
    """conv(x, w, zeros)"""
    x = image(g)
    channels = size_of(x.shape[1])
    weight = g.weight(x.dtype, (channels, channels, *[g.draw.integer(1, 2)] * (x.rank - 2)))
    return g.apply(g.draw.choice(("conv", "conv_transpose")), x, weight, [0] * channels)


@pattern
def parallel_convs(g: Builder) -> list[Value]:
    """conv(x, a), conv(x, b), joined or apart."""
    x = image(g)
    results = [_same_size(g, x, g.size()) for _ in range(g.draw.integer(2, 3))]
    return [g.concat(*results, axis=1)] if g.draw.chance(0.5) else results


@pattern
def convs_sharing_a_weight(g: Builder) -> list[Value]:
    """Two convolutions with one weight, of which only one is followed by something to fold."""
    x = image(g)
    weight = g.weight(x.dtype, (g.size(), x.shape[1], *[g.draw.integer(1, 2)] * (x.rank - 2)))
    bias = g.weight(x.dtype, weight.shape[:1]) if g.draw.chance(0.6) else None
    a, b = (g.conv(source, weight, bias) for source in (x, twin(g, x)))
    return [g.extend("batch_norm", a) if g.draw.chance(0.5) else g.mul(a, by_channel(g, a)), b]


@pattern
def separable_conv(g: Builder) -> Value:
    """conv(activation(depthwise_conv(x)))"""
    x = image(g)
    channels = size_of(x.shape[1])
    weight = g.weight(x.dtype, (channels * g.draw.choice((1, 1, 2)), 1, *[2] * (x.rank - 2)))
    y = g.conv(x, weight, group=channels)
    return _same_size(g, activated(g, y) if g.draw.chance(0.6) else y, g.size())


@pattern
def conv_as_matmul(g: Builder) -> Value:
    """A convolution whose kernel is one pixel, or the whole image."""
    x = image(g)
    kernel = x.shape[2:] if g.draw.chance(0.5) else [1] * (x.rank - 2)
    strides = g.draw.choice((None, None, [2] * (x.rank - 2)))
    return g.conv(x, g.weight(x.dtype, (g.size(), x.shape[1], *kernel)), strides=strides)


@pattern
def conv_then_spatial(g: Builder) -> Value:
    """pool(conv(x)), resize(conv(x)), conv(x)[a:b], which stay in the convolution's blocked layout."""
    x = g.tensor("float32", (g.dim(), g.size(), g.draw.integer(3, 5), g.draw.integer(3, 5)))
    y = _same_size(g, x, g.draw.choice((16, 8, 32, 4)))
    op = g.draw.choice((
        *POOLS, "global_avg_pool", "global_max_pool", "resize", "slice", "transpose", "batch_norm", "conv",
        "concat", "depth_to_space",
    ))  # fmt: skip
    return g.extend(op, y)


@pattern
def channels_last_island(g: Builder) -> Value:
    """transpose(conv(transpose(x))), as converters from channels-last frameworks leave it."""
    x = image(g)
    perm = [0, x.rank - 1, *range(1, x.rank - 1)]
    y = g.extend(
        g.draw.choice(("conv", *POOLS, "resize", "batch_norm", "instance_norm")), g.transpose(x, perm=perm)
    )
    return g.transpose(activated(g, y) if g.draw.chance(0.4) else y, perm=inverse(perm))


@pattern
def activation_and_pool(g: Builder) -> Value:
    """max_pool(relu(x)), max_pool(-x), relu(max_pool(x))"""
    x = image(g)
    steps = (
        g.draw.choice(("relu", "neg", "sigmoid", "mul", "abs", "clip")),
        g.draw.choice((*POOLS, "max_pool")),
    )
    for op in g.draw.shuffled(steps):
        x = g.extend(op, x)
    return x


@pattern
def degenerate_pool(g: Builder) -> Value:
    """A pool whose window is one pixel, or the whole image."""
    x = image(g)
    attrs: dict[str, Any] = {"kernel_shape": list(x.shape[2:]) if g.draw.chance(0.5) else [1] * (x.rank - 2)}
    attrs["strides"] = g.draw.choice((None, attrs["kernel_shape"], [2] * (x.rank - 2)))
    return g.neg(g.apply(g.draw.choice(POOLS), x, **attrs))


@pattern
def squeeze_and_excite(g: Builder) -> Value:
    """x * sigmoid(conv(mean(x)))"""
    x = image(g)
    mean = g.global_avg_pool(x) if g.draw.chance(0.5) else g.reduce_mean(x, axes=list(range(2, x.rank)))
    return either(g, "mul", x, g.apply(g.draw.choice(("sigmoid", "hard_sigmoid")), _same_size(g, mean)))


@pattern
def classifier_head(g: Builder) -> Value:
    """flatten(global_pool(x)) @ w"""
    return projected(g, g.flatten(g.apply(g.draw.choice(("global_avg_pool", "global_max_pool")), image(g))))


@pattern
def resize_to_the_same(g: Builder) -> Value:
    """resize(x) by a factor of 1, or up and down again."""
    x, mode = g.neg(image(g)), g.draw.choice(("nearest", "linear"))
    for factor in g.draw.choice(((1.0,), (2.0, 0.5), (2.0, 2.0))):
        x = g.resize(
            x,
            scales=[factor] * (x.rank - 2),
            mode=mode,
            coordinate_transformation_mode="asymmetric" if mode == "nearest" else None,
            nearest_mode="floor" if mode == "nearest" else None,
        )
    return g.neg(x)
