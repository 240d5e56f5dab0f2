"""Normalizations, softmax and attention, spelled out."""

import numpy as np

from graphrift.generators.builder import Builder
from graphrift.generators.patterns.parts import (
    activated,
    biased,
    by_channel,
    computed,
    either,
    epsilon,
    image,
    over_root,
    projected,
    ranked,
    scaled,
    squared,
    swapped,
    twin,
    window,
)
from graphrift.generators.planting import pattern
from graphrift.ir.types import FLOATS, size_of
from graphrift.ops.proposer import Value
from graphrift.ops.slicing import LAST


def _axes(g: Builder, x: Value) -> list[int]:
    """Usually the last axis."""
    return g.draw.weighted(
        ([-1], [x.rank - 1], list(range(-min(2, x.rank), 0)), [g.axis(x.rank)]), (6, 1, 1, 1)
    )


def _standardized(g: Builder, x: Value, axes: list[int]) -> Value:
    mean = g.reduce_mean(x, axes=axes)
    centred = g.sub(x, mean)
    variance = g.reduce_mean(squared(g, g.sub(x, mean) if g.draw.chance(0.2) else centred), axes=axes)
    return over_root(g, centred, either(g, "add", variance, epsilon(g)))


def _gained(g: Builder, x: Value) -> Value:
    return either(g, "mul", x, g.weight(x.dtype, x.shape[-1:]))


def _layer_norm(g: Builder, x: Value) -> Value:
    scale, bias = (g.weight(x.dtype, x.shape[-1:]) for _ in range(2))
    return g.layer_norm(x, scale, bias, axis=g.draw.choice((-1, None)), epsilon=g.draw.choice((None, 1e-3)))


def _softmax(g: Builder, x: Value, axis: int) -> Value:
    shifted = g.sub(x, g.reduce_max(x, axes=[axis])) if g.draw.chance(0.7) else x
    powers = g.exp(shifted)
    return g.div(powers, g.reduce_sum(powers, axes=[axis]))


@pattern
def layer_norm(g: Builder) -> Value:
    """(x - mean) / sqrt(mean((x - mean) ** 2) + eps) * scale + bias"""
    x = ranked(g)
    y = _gained(g, _standardized(g, x, _axes(g, x)))
    return biased(g, y) if g.draw.chance(0.8) else y


@pattern
def layer_norm_from_moments(g: Builder) -> Value:
    """x * k + (bias - mean * k) with k = rsqrt(variance + eps) * scale, as Keras writes it."""
    x = computed(g, ranked(g))
    axes = _axes(g, x)
    mean = g.reduce_mean(x, axes=axes)
    variance = g.reduce_mean(g.squared_difference(x, mean), axes=axes)
    scale, bias = (g.weight(x.dtype, x.shape[-1:]) for _ in range(2))
    k = g.mul(g.rsqrt(g.add(variance, epsilon(g))), scale)
    return g.add(g.mul(x, k), g.sub(bias, g.mul(mean, k)))


@pattern
def rms_norm(g: Builder) -> Value:
    """x / sqrt(mean(x ** 2) + eps) * scale"""
    x = ranked(g)
    return _gained(
        g, over_root(g, x, either(g, "add", g.reduce_mean(squared(g, x), axes=_axes(g, x)), epsilon(g)))
    )


@pattern
def norm_in_single_precision(g: Builder) -> Value:
    """cast(normalize(cast(x, float32))) * scale"""
    x = ranked(g, g.draw.choice(("float16", "float16", "float64", "bfloat16")))
    wide = g.cast(x, to="float32")
    if g.draw.chance(0.5):
        return biased(g, _gained(g, g.cast(_standardized(g, wide, [-1]), to=x.dtype)))
    mean = g.reduce_mean(squared(g, wide), axes=[-1])
    return _gained(g, g.cast(over_root(g, wide, g.add(mean, epsilon(g))), to=x.dtype))


@pattern
def l2_norm(g: Builder) -> Value:
    """x / sqrt(sum(x ** 2)), with or without a guard."""
    x = ranked(g)
    axes, guard = _axes(g, x), g.draw.choice(("maximum", "add", None))
    if g.draw.chance(0.25):
        length = g.reduce_l2(x, axes=axes)
        return g.div(x, either(g, guard, length, epsilon(g)) if guard else length)
    total = g.reduce_sum(squared(g, x), axes=axes)
    return over_root(g, x, either(g, guard, total, epsilon(g)) if guard else total)


@pattern
def skip_layer_norm(g: Builder) -> Value:
    """layer_norm(x + bias + skip)"""
    x = g.tensor(rank=g.draw.choice((3, 3, 2)))
    y = biased(g, projected(g, x, size_of(x.shape[-1]))) if g.draw.chance(0.5) else twin(g, x)
    return _layer_norm(g, either(g, "add", y, x))


@pattern
def embeddings_into_layer_norm(g: Builder) -> Value:
    """layer_norm(words[ids] + positions[range] + segments[kinds])"""
    batch, length, width, dtype = g.size(), g.size(), g.size(), g.draw.choice(("int64", "int32"))

    def looked_up(count: int) -> Value:
        ids = g.rng.integers(0, count, (batch, length)).astype(dtype)
        return g.gather(g.random_constant("float32", (count, width)), g.fed(ids))

    words = looked_up(5)
    positions = g.constant(np.tile(np.arange(length), (batch, 1)), "int64")
    total = g.add(words, g.gather(g.random_constant("float32", (length, width)), positions))
    return _layer_norm(g, g.add(total, looked_up(2)) if g.draw.chance(0.7) else total)


@pattern
def affine_after_norm(g: Builder) -> Value:
    """layer_norm(x) * a + b"""
    x = ranked(g)
    y = g.extend(g.draw.choice(("layer_norm", "layer_norm", "rms_norm")), x)
    return biased(g, _gained(g, y) if g.draw.chance(0.5) else y)


@pattern
def instance_norm(g: Builder) -> Value:
    """Each channel standardized over its pixels, then scaled and shifted."""
    x = image(g)
    y = _standardized(g, x, list(range(2, x.rank)))
    return g.add(g.mul(y, by_channel(g, x)), by_channel(g, x))


@pattern
def group_norm(g: Builder) -> Value:
    """reshape(instance_norm(reshape(x, groups))) * scale + bias, as torch exports it."""
    groups = g.draw.integer(1, 3)
    x = g.tensor(FLOATS, (g.dim(), groups * g.draw.integer(1, 2), g.size(), g.size()))
    ones, zeros = (g.constant([number] * groups, x.dtype) for number in (1, 0))
    y = g.reshape_like(g.instance_norm(g.reshape(x, shape=[0, groups, -1]), ones, zeros), x)
    return g.add(g.mul(y, by_channel(g, x)), by_channel(g, x))


@pattern
def batch_norm_and_neighbours(g: Builder) -> Value:
    """activation(batch_norm(x * a) + y)"""
    x = image(g)
    y = g.extend("batch_norm", g.mul(x, by_channel(g, x)) if g.draw.chance(0.4) else x)
    y = either(g, g.draw.choice(("add", "mul")), y, by_channel(g, y) if g.draw.chance(0.5) else twin(g, y))
    return activated(g, y) if g.draw.chance(0.6) else y


@pattern
def softmax(g: Builder) -> Value:
    """exp(x - max(x)) / sum(exp(x - max(x)))"""
    x = ranked(g)
    return _softmax(g, x, _axes(g, x)[0])


@pattern
def log_of_softmax(g: Builder) -> Value:
    """log(softmax(x)), exp(log_softmax(x))"""
    inner, outer = g.draw.weighted((("softmax", "log"), ("log_softmax", "exp")), (3, 1))
    return g.apply(outer, g.extend(inner, ranked(g)))


@pattern
def log_sum_exp(g: Builder) -> Value:
    """x - max(x) - log(sum(exp(x - max(x))))"""
    x = ranked(g)
    axes = _axes(g, x)
    shifted = g.sub(x, g.reduce_max(x, axes=axes))
    total = g.log(g.reduce_sum(g.exp(shifted), axes=axes))
    return g.sub(shifted, total) if g.draw.chance(0.7) else total


@pattern
def softmax_of_scaled(g: Builder) -> Value:
    """softmax(x * c), softmax(x / c + bias)"""
    x = ranked(g)
    y = (
        scaled(g, x)
        if g.draw.chance(0.6)
        else g.apply(g.draw.choice(("mul", "div")), x, g.partner(x, domain="nonzero"))
    )
    return g.extend(
        g.draw.choice(("softmax", "log_softmax")), g.extend("add", y) if g.draw.chance(0.4) else y
    )


@pattern
def cross_entropy(g: Builder) -> Value:
    """-mean(log_softmax(x)[labels]), through a gather or a one-hot product."""
    x = g.tensor(rank=2, static=True)
    count, classes = x.type.sizes
    scores = g.log_softmax(x, axis=1)
    if g.draw.chance(0.5):
        picked = g.gather_elements(scores, g.indices((count, 1), classes), axis=1)
    else:
        picked = g.mul(scores, g.one_hot(g.indices((count,), classes), depth=classes, to=x.dtype))
    return g.neg(g.reduce_mean(picked, keepdims=0))


def _attend(g: Builder, query: Value, key: Value, value: Value) -> Value:
    """`key` is already transposed."""
    factor, early = size_of(query.shape[-1]) ** -0.5, g.draw.chance(0.25)
    scores = g.matmul(scaled(g, query, factor), key) if early else scaled(g, g.matmul(query, key), factor)
    mask = g.draw.choice((None, None, "added", "filled", "causal"))
    if mask == "added":
        scores = either(g, "add", scores, g.operand(scores.dtype, scores.shape[-g.draw.integer(2, 4) :]))
    elif mask == "filled":
        scores = g.masked_fill(scores, g.operand("bool", scores.shape[-2:]), -10000)
    elif mask == "causal":
        scores = g.where(g.constant(np.tri(scores.least(-2), scores.least(-1)), "bool"), scores, -10000)
    weights = g.softmax(scores, axis=g.draw.choice((-1, -1, scores.rank - 1)))
    return g.matmul(g.dropout(weights) if g.draw.chance(0.2) else weights, value)


@pattern
def attention(g: Builder) -> Value:
    """softmax(q @ k.T / sqrt(d) + mask) @ v"""
    query = g.tensor(FLOATS, (g.dim(), *(g.size() for _ in range(g.draw.choice((3, 3, 2))))))
    key, value = twin(g, query), twin(g, query)
    if query.rank == 4 and g.draw.chance(0.4):
        query, value = (g.transpose(x, perm=[0, 2, 1, 3]) for x in (query, value))
        if g.draw.chance(0.5):
            return _attend(g, query, g.transpose(key, perm=[0, 2, 3, 1]), value)
        key = g.transpose(key, perm=[0, 2, 1, 3])
    return _attend(g, query, swapped(g, key), value)


@pattern
def multi_head_attention(g: Builder) -> Value:
    """BERT's block: three projections of a layer norm, split into heads, attended, merged and added back."""
    heads, depth = g.draw.integer(1, 2), g.draw.integer(2, 3)
    width = heads * depth
    x = _layer_norm(g, g.tensor("float32", (g.dim(), g.dim(), width)))

    def dense(y: Value) -> Value:
        weight = g.random_constant("float32", (width, width), "unit")
        return g.add(g.matmul(y, weight), g.random_constant("float32", (width,), "unit"))

    query, key, value = (
        g.transpose(g.reshape(dense(x), shape=[0, 0, heads, depth]), perm=perm)
        for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    # In ONNX that mask is part of `encoder_layer`, where it stays one of zeros and ones.
    if g.spells("padding_bias") or g.draw.chance(0.5):
        attended = _attend(g, query, key, value)
    else:
        flags = [np.arange(a.shape[1]) <= g.rng.integers(0, a.shape[1], (len(a), 1)) for a in x.data]
        kept = g.feeding([flag.astype(np.int64) for flag in flags], "int64", x.shape[:2])
        mask = g.cast(g.unsqueeze(g.unsqueeze(kept, axes=[1]), axes=[2]), to="float32")
        scores = g.add(g.div(g.matmul(query, key), depth**0.5), g.mul(g.sub(1, mask), -10000))
        attended = g.matmul(g.softmax(scores, axis=3), value)
    return g.add(dense(g.reshape(g.transpose(attended, perm=[0, 2, 1, 3]), shape=[0, 0, width])), x)


@pattern
def grouped_query_attention(g: Builder) -> Value:
    """Attention whose keys and values are repeated across heads by unsqueeze, expand and reshape."""
    batch, heads, group, length, depth = g.size(), g.draw.integer(1, 2), 2, g.size(), g.size()
    query = g.tensor(FLOATS, (batch, heads * group, length, depth))

    def repeated() -> Value:
        x = g.unsqueeze(g.input(query.dtype, (batch, heads, length, depth)), axes=[2])
        return g.reshape(g.expand(x, shape=[batch, heads, group, length, depth]), shape=list(query.shape))

    if g.draw.chance(0.5):
        return g.attention(query, repeated(), repeated())
    return _attend(g, query, swapped(g, repeated()), repeated())


@pattern
def rotary_embedding(g: Builder) -> Value:
    """x * cos(angles) + concat(-x[half:], x[:half]) * sin(angles)"""
    half = g.draw.integer(1, 3)
    x = g.tensor(FLOATS, (g.dim(), g.size(), g.size(), 2 * half))
    angles = g.operand(x.dtype, (x.shape[0], x.shape[2], half))
    angles = g.concat(angles, angles, axis=-1)
    cos, sin = (g.unsqueeze(g.apply(op, angles), axes=[1]) for op in ("cos", "sin"))
    rotated = g.concat(g.neg(window(g, x, 3, half, LAST)), window(g, x, 3, 0, half), axis=-1)
    return g.add(g.mul(x, cos), g.mul(rotated, sin))
