"""Quantize and dequantize nodes around the operators that have integer kernels."""

from collections.abc import Sequence
from typing import NamedTuple

from graphrift.generators.builder import Builder
from graphrift.generators.patterns.parts import biased, either, image, ranked, twin
from graphrift.generators.planting import pattern
from graphrift.ops.proposer import Value
from graphrift.ops.quantization import BYTES, RANGES, SCALES
from graphrift.ops.weight_quantization import stored_in_blocks

MOVES = (
    "transpose", "reshape", "unsqueeze", "squeeze", "slice", "gather", "flatten", "expand", "tile", "split",
    "pad",
)  # fmt: skip


class Grid(NamedTuple):
    scale: Value
    zero: Value


def _grid(g: Builder, dtype: str | None = None) -> Grid:
    dtype = dtype or g.draw.choice(BYTES)
    zero = g.draw.choice((128, 0, 120, 3) if dtype == "uint8" else (0, 0, -5, 10, -128))
    return Grid(g.constant(g.draw.choice(SCALES), "float32"), g.constant(zero, dtype))


def _quantized(g: Builder, x: Value, grid: Grid) -> Value:
    return g.quantize(x, *grid, to=grid.zero.dtype)


def _snapped(g: Builder, x: Value, grid: Grid) -> Value:
    return g.dequantize(_quantized(g, x, grid), *grid)


def _stored(g: Builder, shape: list[int], axis: int) -> Value:
    """A weight that is kept as bytes, with one scale or one for each output channel."""
    dtype = g.draw.choice(("int8", "int8", "uint8"))
    # Small values, because x86 kernels without VNNI saturate pairs of large products, as is documented.
    weight = g.random_constant(dtype, shape)
    if g.draw.chance(0.6):
        return g.dequantize(weight, g.constant(g.draw.choice(SCALES), "float32"), g.constant(0, dtype))
    scales = g.constant([g.draw.choice(SCALES) for _ in range(shape[axis])], "float32")
    return g.dequantize(weight, scales, g.constant([0] * shape[axis], dtype), axis=axis)


@pattern
def quantized_twice(g: Builder) -> Value:
    """dequantize(quantize(dequantize(quantize(x)))), on one grid or on two."""
    first = _grid(g)
    second = first if g.draw.chance(0.3) else _grid(g, first.zero.dtype)
    return _snapped(g, _snapped(g, g.tensor("float32"), first), second)


@pattern
def requantized(g: Builder) -> Value:
    """quantize(dequantize(bytes))"""
    x = g.tensor(BYTES)
    grid = _grid(g, x.dtype)
    return _quantized(g, g.dequantize(x, *grid), grid if g.draw.chance(0.5) else _grid(g))


@pattern
def clamp_before_quantize(g: Builder) -> Value:
    """quantize(relu(x)), quantize(clip(x)), where saturation may do the clamp's work."""
    x, grid = g.extend(g.draw.choice(("relu", "clip", "clip", "relu6")), g.tensor("float32")), _grid(g)
    return _snapped(g, x, grid) if g.draw.chance(0.6) else _quantized(g, x, grid)


@pattern
def clamp_to_the_grid(g: Builder) -> Value:
    """quantize(clip(x, low, high)) on a grid that spans just those bounds, as calibration makes it."""
    dtype, scale = g.draw.choice(BYTES), g.draw.choice((2**-7, 2**-6, 2**-8))
    least, most = RANGES[dtype]
    zero = g.draw.choice((least, least, least + 128, least + 3))
    low, high = ((end - zero + g.draw.choice((0, 0, 0, 1, -1))) * scale for end in (least, most))
    x = g.tensor("float32")
    x = g.relu(x) if g.draw.chance(0.25) else g.clip(x, low, high)
    return _snapped(g, x, Grid(g.constant(scale, "float32"), g.constant(zero, dtype)))


@pattern
def quantized_move(g: Builder) -> Value:
    """quantize(transpose(dequantize(x))), with either end missing, for any operator that only moves data."""
    pooling = g.draw.chance(0.25)
    x, grid, ends = image(g, "float32") if pooling else ranked(g, "float32"), _grid(g), g.draw.integer(0, 3)
    y = g.extend(
        g.draw.choice(("max_pool", "resize") if pooling else MOVES), _snapped(g, x, grid) if ends else x
    )
    return g.neg(y) if ends == 1 else _snapped(g, y, grid if g.draw.chance(0.8) else _grid(g))


@pattern
def quantized_function(g: Builder) -> Value:
    """quantize(f(dequantize(x))) for an activation, a softmax or a pool."""
    op = g.draw.choice((
        "sigmoid", "leaky_relu", "softmax", "avg_pool", "global_avg_pool", "relu", "tanh", "reduce_max",
    ))  # fmt: skip
    x, grid = image(g, "float32") if "pool" in op else ranked(g, "float32"), _grid(g)
    return _snapped(g, g.extend(op, _snapped(g, x, grid)), _grid(g, grid.zero.dtype))


@pattern
def quantized_pair(g: Builder) -> Value:
    """quantize(dequantize(x) + dequantize(y)), and the same for mul, concat and where."""
    x, dtype = ranked(g, "float32"), g.draw.choice(BYTES)
    a, b = (
        _snapped(g, side, _grid(g, dtype)) for side in (x, g.partner(x) if g.draw.chance(0.4) else twin(g, x))
    )
    op = g.draw.choice(("add", "mul", "concat", "where"))
    if op == "where":
        y = g.where(g.partner(x, "bool"), a, b if g.draw.chance(0.6) else 0)
    else:
        y = g.concat(a, b, axis=g.axis(x.rank)) if op == "concat" else g.apply(op, a, b)
    return _snapped(g, y, _grid(g, dtype))


@pattern
def quantized_matmul(g: Builder) -> Value:
    """quantize(dequantize(x) @ dequantize(w) + b), with the activations sometimes left in float."""
    x, grid = g.tensor("float32", rank=g.draw.choice((2, 2, 3)), static=True), _grid(g)
    weight = _stored(g, [x.least(-1), g.size()], 1)
    x = _snapped(g, x, grid) if g.draw.chance(0.8) else x
    y = g.gemm(x, weight) if x.rank == 2 and g.draw.chance(0.4) else g.matmul(x, weight)
    y = biased(g, y) if g.draw.chance(0.3) else y
    return _snapped(g, y, _grid(g, grid.zero.dtype)) if g.draw.chance(0.6) else y


@pattern
def quantized_conv(g: Builder) -> Value:
    """quantize(conv(dequantize(x), dequantize(w), b))"""
    x, grid = image(g, "float32"), _grid(g)
    shape = [g.size(), x.least(1), *[g.draw.integer(1, 2)] * (x.rank - 2)]
    bias = g.weight("float32", shape[:1]) if g.draw.chance(0.4) else None
    pads = g.draw.choice((None, [1] * (2 * x.rank - 4)))
    y = g.conv(_snapped(g, x, grid), _stored(g, shape, 0), bias, pads=pads)
    return _snapped(g, g.relu(y) if g.draw.chance(0.3) else y, _grid(g, grid.zero.dtype))


@pattern
def dequantized_for_two_users(g: Builder) -> list[Value]:
    """One dequantize that feeds a quantized operator and a float one."""
    grid = _grid(g)
    x = _snapped(g, ranked(g, "float32"), grid)
    return [_snapped(g, g.extend(g.draw.choice(MOVES), x), grid), g.extend("add", x)]


@pattern
def integer_matmul_to_float(g: Builder) -> Value:
    """cast(matmul_integer(x, w)) * (a * b) + bias"""
    product = g.cast(g.extend("matmul_integer", ranked(g, BYTES, 2, 3)), to="float32")
    scales = (
        g.input("float32", (), "positive"),
        g.weight("float32", g.draw.choice(((), product.shape[-1:])), "positive"),
    )
    y = either(g, "mul", product, g.mul(*scales))
    return biased(g, y) if g.draw.chance(0.5) else y


@pattern(only=("onnx",))
def dynamically_quantized_matmul(g: Builder) -> Value:
    """cast(matmul_integer(dynamic_quantize(x), w)) * (a * b) + bias, as dynamic quantization writes it."""
    x, scale, zero = g.apply_all("dynamic_quantize_linear", ranked(g, "float32", 2, 3))
    weight = g.random_constant(g.draw.choice(BYTES), (x.shape[-1], g.size()))
    product = g.cast(
        g.matmul_integer(x, weight, zero, g.constant(g.draw.choice((0, 0, 3)), weight.dtype)), to="float32"
    )
    steps = g.random_constant("float32", g.draw.choice(((), weight.shape[1:])), "positive")
    y = either(g, "mul", product, g.mul(scale, steps))
    return biased(g, y) if g.draw.chance(0.5) else y


def _in_blocks(g: Builder, shape: Sequence[int], axis: int, block_size: int) -> Value:
    weight = g.random_constant(g.draw.choice(BYTES), shape)
    operands, attrs = stored_in_blocks(g, weight, axis, block_size, g.draw.choice((4, 4, 8)))
    return g.apply("block_dequantize", *operands, **attrs)


@pattern(only=("onnx",), opsets=range(21, 99), symbolic=0.6)
def matmul_of_block_quantized_weight(g: Builder) -> Value:
    """x @ dequantize(w) + bias, with a scale for every 16 or 32 rows of a 4-bit or 8-bit weight."""
    block_size = g.draw.choice((16, 16, 32))
    size = g.draw.choice((block_size, 2 * block_size, block_size + g.size()))
    x = g.tensor("float32", (g.symbol() if g.symbolic else g.size(), *[g.size()] * g.draw.chance(0.75), size))
    weight = _in_blocks(g, (size, g.draw.integer(2, 4)), 0, block_size)
    if x.rank == 2 and g.draw.chance(0.3):
        return g.gemm(x, weight, g.weight("float32", weight.shape[1:]))
    y = g.matmul(x, weight)
    return biased(g, y) if g.draw.chance(0.8) else y


@pattern(only=("onnx",), opsets=range(21, 99))
def block_quantized_weight_that_is_moved(g: Builder) -> Value:
    """x @ transpose(dequantize(w)), dequantize(table)[ids]"""
    weight = _in_blocks(g, (g.size(), g.draw.choice((16, 32, 5))), 1, g.draw.choice((16, 2)))
    if g.draw.chance(0.3):
        return g.gather(weight, g.fed(g.rng.integers(0, weight.least(0), g.size())))
    return g.matmul(g.tensor("float32", (g.dim(), weight.shape[1])), g.transpose(weight, perm=[1, 0]))
