"""The blocks of transformers, node for node as exporters write them. Fusions accept little else."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphrift.generators.builder import Builder
from graphrift.generators.patterns.activations import erf_gelu, tanh_gelu
from graphrift.generators.patterns.parts import either, twin
from graphrift.generators.planting import pattern
from graphrift.ir.types import INDICES, Dim, size_of
from graphrift.ops.proposer import Value
from graphrift.ops.slicing import BY_HALVES, LAST

LONGEST = 9
"""More than any size that a sequence is given."""

exported = pattern(only=("onnx",), symbolic=0.3)


class Heads(NamedTuple):
    number: int
    depth: int

    @property
    def width(self) -> int:
        return self.number * self.depth


def _heads(g: Builder) -> Heads:
    return Heads(g.draw.choice((2, 2, 1, 3)), g.draw.integer(2, 3))


def _sequences(g: Builder) -> tuple[Dim, Dim]:
    """Models are mostly exported with both sizes symbolic, or neither."""
    return (g.symbol(), g.symbol()) if g.symbolic and g.draw.chance(0.8) else (g.dim(), g.dim())


def _hidden(g: Builder, width: int | None = None) -> Value:
    dtype = "float32" if width or g.exact else g.dtype(("float32", "float16", "float64"))
    return g.tensor(dtype, (*_sequences(g), width or g.draw.integer(2, 5)))


def _parameter(g: Builder, x: Value, *shape: Dim) -> Value:
    """Small, so that a softmax further on does not saturate and hide its input."""
    return g.random_constant(x.dtype, shape, "unit")


def _dense(g: Builder, x: Value, width: int | None = None, *, bias_first: bool = False) -> Value:
    width = width or size_of(x.shape[-1])
    y, bias = g.matmul(x, _parameter(g, x, x.shape[-1], width)), _parameter(g, x, width)
    return g.add(bias, y) if bias_first else g.add(y, bias)


def _epsilon(g: Builder) -> float:
    return g.draw.choice((1e-5, 1e-6, 1e-12))


def _norm(g: Builder, x: Value) -> Value:
    """One node from opset 17 on, and its steps before."""
    scale, bias = (_parameter(g, x, x.shape[-1]) for _ in range(2))
    axis, epsilon = g.draw.choice((-1, None)), _epsilon(g) if g.draw.chance(0.7) else None
    return g.layer_norm(x, scale, bias, axis=axis, epsilon=epsilon, spelling=0)


def _rms_norm(g: Builder, x: Value) -> Value:
    squares = g.pow(x, 2) if g.draw.chance(0.85) else g.mul(x, x)
    root = g.sqrt(g.add(g.reduce_mean(squares, axes=[-1], keepdims=1, spelling=0), _epsilon(g)))
    way = g.draw.integer(0, 2)
    y = g.div(x, root) if way == 0 else g.mul(x, g.div(1, root) if way == 1 else g.reciprocal(root))
    return either(g, "mul", _parameter(g, x, x.shape[-1]), y)


class Form(NamedTuple):
    """How an attention block is written."""

    scale: str
    masked: bool
    bias_first: bool = False
    """torch puts the bias first, and other exporters last."""
    leading: tuple[int, int] = (0, 0)
    """Of the shape that splits the heads."""
    traced: bool = False
    """That shape is computed from the tensor's."""


FIRST_BERT = Form("div", masked=True)
CLIP = Form("mul", masked=False, bias_first=True, leading=(0, -1), traced=True)


def _form(g: Builder) -> Form:
    scale, leading = g.draw.choice(("div", "mul", "roots")), g.draw.choice(((0, 0), (0, 0), (0, -1)))
    return Form(scale, g.draw.chance(0.7), g.draw.chance(0.5), leading, g.draw.chance(0.4))


def _split(g: Builder, x: Value, heads: Heads, form: Form, perm: Sequence[int] = (0, 2, 1, 3)) -> Value:
    leading = x.shape[:2] if x.type.static and not form.traced and g.draw.chance(0.3) else form.leading
    return g.transpose(g.reshape(x, shape=[*leading, *heads], spelling=int(form.traced)), perm=list(perm))


def _merged(g: Builder, x: Value, heads: Heads) -> Value:
    return g.reshape(g.transpose(x, perm=[0, 2, 1, 3]), shape=[0, 0, heads.width], spelling=0)


def _padding_mask(g: Builder, x: Value) -> Value:
    """For the sequences of `x`, which are padded on either side."""
    dtype, masks = g.draw.choice(INDICES), []
    for batch, length, *_ in (array.shape for array in x.data):
        kept = np.arange(length) <= g.rng.integers(0, length, (batch, 1))
        masks.append((kept if g.draw.chance(0.7) else kept[:, ::-1]).astype(dtype))
    return g.feeding(masks, dtype, x.shape[:2])


def _self_attention(g: Builder, x: Value, heads: Heads, form: Form) -> Value:
    query, key, value = (
        _split(g, _dense(g, x, bias_first=form.bias_first), heads, form, perm)
        for perm in ((0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3))
    )
    if form.scale == "roots":
        scale = g.constant([heads.depth**-0.5], x.dtype)
        scores = g.matmul(g.mul(query, g.sqrt(scale)), g.mul(key, g.sqrt(scale)))
    else:
        power = 0.5 if form.scale == "div" else -0.5
        scores = g.apply(form.scale, g.matmul(query, key), heads.depth**power)
    if form.masked:
        mask = _padding_mask(g, x)
        scores = g.add(scores, g.padding_bias(mask) if form is FIRST_BERT else g.extend("padding_bias", mask))
    weights = g.softmax(scores, axis=3 if form is FIRST_BERT else g.draw.choice((-1, 3)), spelling=0)
    return _dense(g, _merged(g, g.matmul(weights, value), heads), bias_first=form.bias_first)


def _encoded(g: Builder, x: Value, heads: Heads) -> Value:
    return _norm(g, either(g, "add", _self_attention(g, x, heads, _form(g)), x))


@exported
def encoder_layer(g: Builder) -> Value:
    """layer_norm(self_attention(x) + x), as in BERT."""
    x = _hidden(g, (heads := _heads(g)).width)
    return _encoded(g, _norm(g, x) if g.draw.chance(0.8) else x, heads)


@exported
def encoder_layer_that_normalizes_first(g: Builder) -> Value:
    """layer_norm(x + self_attention(layer_norm(x))), as in ViT and CLIP."""
    x = _hidden(g, (heads := _heads(g)).width)
    x = g.add(x, twin(g, x))
    return _norm(
        g,
        either(g, "add", x, _self_attention(g, _norm(g, x), heads, CLIP if g.draw.chance(0.5) else _form(g))),
    )


def _ids(g: Builder, shape: Sequence[Dim], below: int, dtype: str) -> Value:
    return g.feeding(
        [g.rng.integers(0, below, sizes).astype(dtype) for sizes in g.bound(shape)], dtype, shape
    )


def _positions(g: Builder, ids: Value, way: str) -> Value:
    """A number for each token, in one row or in one a sequence."""
    if way == "buffer":
        return g.slice_like(g.constant([range(LONGEST)], "int64"), ids, axis=1, like_axis=1)
    if way in ("range", "expanded"):
        row = g.unsqueeze(g.positions(ids, axis=1), axes=[0])
        return row if way == "range" else g.expand_as(row, ids)
    if way == "input":
        return _ids(g, ids.shape[:2], LONGEST, "int64")
    return g.constant(np.tile(np.arange(ids.least(1)), (ids.least(0), 1)), "int64")


def _embeddings(g: Builder, heads: Heads, ways: Sequence[str]) -> Value:
    shape, dtype = _sequences(g), g.draw.choice(INDICES)

    def looked_up(ids: Value, count: int) -> Value:
        return g.gather(g.random_constant("float32", (count, heads.width), "unit"), ids, spelling=0)

    ids = _ids(g, shape, 5, dtype)
    way = g.draw.choice([way for way in ways if way != "folded" or ids.type.static])
    total, others = looked_up(ids, 5), [looked_up(_positions(g, ids, way), LONGEST)]
    if g.draw.chance(0.7):
        others.insert(g.draw.choice((0, 1, 1)), looked_up(_ids(g, shape, 2, dtype), 2))
    for other in others:
        total = g.add(total, other)
    return _norm(g, total)


@exported
def embeddings_into_encoder_layer(g: Builder) -> Value:
    """An encoder layer on layer_norm(words[ids] + positions[range] + segments[kinds])."""
    heads = _heads(g)
    return _encoded(g, _embeddings(g, heads, ("buffer", "range", "expanded", "input", "folded")), heads)


@pattern(only=("onnx",), opsets=(11, 12), symbolic=0.85)
def first_bert(g: Builder) -> Value:
    """The same as it was exported in 2020, which is all that ONNX Runtime's own attention fusion takes."""
    heads = _heads(g)
    x = _embeddings(g, heads, ("expanded", "folded"))
    return _norm(g, g.add(_self_attention(g, x, heads, FIRST_BERT), x))


@exported
def attention_with_merged_heads(g: Builder) -> Value:
    """merge(softmax(q @ k.T * c) @ v) without biases, as in diffusion transformers."""
    x = _hidden(g, (heads := _heads(g)).width)
    form = _form(g)
    source = x if g.draw.chance(0.6) else g.input(x.dtype, (x.shape[0], g.dim(), heads.width))
    query, key, value = (
        _split(g, g.matmul(y, _parameter(g, x, heads.width, heads.width)), heads, form)
        for y in (x, source, source)
    )
    scores = either(g, "mul", g.matmul(query, g.transpose(key, perm=[0, 1, 3, 2])), g.draw.choice((0.5, 2)))
    return _merged(g, g.matmul(g.softmax(scores, axis=-1, spelling=0), value), heads)


@exported
def residual_into_norm(g: Builder) -> Value:
    """norm(dense(y) + x), where the sum may go on to the next layer."""
    x = _hidden(g)
    y = _dense(g, twin(g, x), bias_first=g.draw.chance(0.6)) if g.draw.chance(0.7) else twin(g, x)
    total = either(g, "add", y, g.input(x.dtype, x.shape[1:]) if g.draw.chance(0.15) else x)
    normal = g.draw.choice((_norm, _rms_norm))(g, total)
    return g.add(_dense(g, normal), total) if g.draw.chance(0.4) else normal


@exported
def feed_forward(g: Builder) -> Value:
    """dense(gelu(dense(x))), with the GELU spelled out."""
    y = _dense(g, _hidden(g), g.size(), bias_first=g.draw.chance(0.5))
    return _dense(g, g.draw.choice((tanh_gelu, tanh_gelu, erf_gelu))(g, y), g.size())


@exported
def rms_norm_of_a_decoder(g: Builder) -> Value:
    """w * (x * (1 / sqrt(mean(x ** 2) + eps))), as in Llama and T5."""
    return _rms_norm(g, _hidden(g))


@pattern(only=("onnx",), opsets=range(18))
def layer_norm_over_channels(g: Builder) -> Value:
    """Each pixel standardized over its channels, as in ConvNeXt and SAM."""
    x = g.tensor("float32", (g.dim(), g.draw.integer(2, 4), g.size(), g.size()))
    centred = g.sub(x, g.reduce_mean(x, axes=[1], keepdims=1, spelling=0))
    variance = g.reduce_mean(g.pow(centred, 2), axes=[1], keepdims=1, spelling=0)
    scale, bias = (_parameter(g, x, x.shape[1], 1, 1) for _ in range(2))
    return g.add(g.mul(scale, g.div(centred, g.sqrt(g.add(variance, _epsilon(g))))), bias)


@exported
def gemm_on_flattened_tokens(g: Builder) -> Value:
    """reshape(gemm(reshape(layer_norm(x)), w, b)), as GPT-2 writes a linear layer."""
    x, width = _hidden(g, g.draw.integer(2, 4)), g.size()
    rows = g.reshape(_norm(g, x), shape=[-1, x.shape[-1]])
    y = g.gemm(rows, _parameter(g, x, x.shape[-1], width), _parameter(g, x, width), spelling=0)
    return g.tanh(g.reshape_to(y, g.concat(_size(g, x, 0), _size(g, x, 1), _sizes(g, width), axis=0)))


def _size(g: Builder, x: Value, axis: int, divisor: int | None = None) -> Value:
    size = g.select(g.apply("shape", x), index=axis, axis=0)
    return g.unsqueeze(g.div(size, divisor) if divisor else size, axes=[0])


def _sizes(g: Builder, *sizes: int) -> Value:
    return g.constant(sizes, "int64")


@exported
def heads_split_by_sizes(g: Builder) -> Value:
    """x.view(x.size(0), x.size(1), heads, x.size(2) // heads), as tracing records it."""
    x = _hidden(g, (heads := _heads(g)).width)
    depth = _size(g, x, 2, heads.number) if g.draw.chance(0.5) else _sizes(g, heads.depth)
    shape = g.concat(_size(g, x, 0), _size(g, x, 1), _sizes(g, heads.number), depth, axis=0)
    return g.transpose(g.reshape_to(x, shape), perm=[0, 2, 1, 3])


@exported
def rotary_embedding_of_a_decoder(g: Builder) -> Value:
    """q * cos + rotate_half(q) * sin, with the angles from tables or from the positions, as in Llama."""
    half = g.draw.integer(1, 2)
    x = _hidden(g, (heads := Heads(g.draw.integer(1, 2), 2 * half)).width)
    query, frequencies = _split(g, x, heads, _form(g)), 0.3 ** np.arange(half)
    positions = g.unsqueeze(g.positions(x, axis=1), axes=[0])
    if x.shape[0] != 1 and g.draw.chance(0.7):
        positions = g.add(positions, g.constant(np.zeros((size_of(x.shape[0]), 1)), "int64"))
    if g.draw.chance(0.5):
        angles = np.tile(np.outer(range(LONGEST), frequencies), 2)
        tables = (g.constant(function(angles).round(3), "float32") for function in (np.cos, np.sin))
        cos, sin = (g.gather(g.slice_like(table, x, axis=0, like_axis=1), positions) for table in tables)
    else:
        steps = g.cast(g.unsqueeze(positions, axes=[1]), to="float32")
        turns = g.transpose(
            g.matmul(g.constant(frequencies[None, :, None], "float32"), steps), perm=[0, 2, 1]
        )
        turns, gain = g.concat(turns, turns, axis=-1), g.draw.choice((1, 1, 1.2))
        cos, sin = (g.mul(g.apply(op, turns), gain) for op in ("cos", "sin"))
    first, second = (
        g.slice(query, starts=[start], ends=[end], axes=[3], steps=[1], spelling=BY_HALVES)
        for start, end in ((0, half), (half, LAST))
    )
    rotated = g.concat(g.neg(second), first, axis=-1)
    return g.add(g.mul(query, g.unsqueeze(cos, axes=[1])), g.mul(rotated, g.unsqueeze(sin, axes=[1])))
