"""Shapes as values, as exporters compute them and constant folders resolve them."""

from graphrift.generators.builder import Builder
from graphrift.generators.generator import spelling
from graphrift.generators.patterns.parts import computed, either, ranked, twin
from graphrift.generators.planting import pattern
from graphrift.ir.types import ALL, NUMBERS, Dialect
from graphrift.ops.proposer import Value

# In torch a size is a Python number, and never reaches an operator as a tensor.
GRAPH_SHAPES: tuple[Dialect, ...] = ("onnx", "tf")


def _size(g: Builder, x: Value, axis: int) -> Value:
    """One size as a vector of one element."""
    shape, way = g.apply("shape", x), g.draw.integer(0, 3)
    if way == 0:
        return g.gather(shape, g.constant([axis], "int64"))
    if way == 1:
        return g.slice(shape, starts=[axis % x.rank], ends=[axis % x.rank + 1])
    return g.unsqueeze(g.select(shape, index=axis, axis=0), axes=[0])


@pattern
def part_of_a_shape(g: Builder) -> Value:
    """shape(x)[i], shape(x)[a:b]"""
    x = ranked(g, NUMBERS)
    part = g.extend(g.draw.choice(("select", "gather", "slice", "slice")), g.extend("shape", x))
    return g.add(g.reduce_sum(x, keepdims=0), g.cast(part, to=x.dtype))


@pattern
def shape_of_a_result(g: Builder) -> Value:
    """shape(f(x)), size(f(x)), which rest on the compiler's shape inference for f."""
    x = ranked(g, NUMBERS)
    op = "cast" if g.draw.chance(0.2) else g.draw.choice([op for op in g.operators if g.takes(op, x)]).name
    return g.extend(g.draw.choice(("shape", "shape", "size")), g.extend(op, x))


@pattern
def arithmetic_on_sizes(g: Builder) -> Value:
    """x * cast(abs(size - c) // d)"""
    x = ranked(g, NUMBERS)
    size = _size(g, x, g.axis(x.rank))
    for _ in range(g.draw.integer(1, 3)):
        op = g.draw.choice(("add", "sub", "mul", "div", "mod", "floor_divide", "maximum", "abs", "neg"))
        other = _size(g, x, g.axis(x.rank)) if g.draw.chance(0.3) else g.draw.choice((1, 2, 3, -2, -7))
        size = g.apply(op, size) if op in ("abs", "neg") else either(g, op, size, other)
    return g.mul(x, g.cast(size, to=x.dtype))


@pattern
def comparison_of_sizes(g: Builder) -> Value:
    """where(one size == another, x, y)"""
    x = ranked(g, NUMBERS)
    y = g.partner(x)
    other = _size(g, y, g.axis(y.rank)) if y.rank and g.draw.chance(0.6) else x.least(0)
    return g.where(
        g.apply(g.draw.choice(("equal", "less", "greater")), _size(g, x, g.axis(x.rank)), other), x, y
    )


@pattern
def product_of_a_shape(g: Builder) -> Value:
    """sum(x) / prod(shape(x))"""
    x = ranked(g)
    count = g.apply("size", x) if g.draw.chance(0.4) else g.reduce_prod(g.extend("shape", x), keepdims=0)
    return g.div(g.reduce_sum(x, keepdims=0), g.cast(count, to=x.dtype))


@pattern(only=GRAPH_SHAPES)
def reshape_to_gathered_sizes(g: Builder) -> Value:
    """reshape(x, concat(size 0, size 1, -1)), with the sizes of x or of another tensor."""
    x = ranked(g, NUMBERS, 2)
    source = g.draw.choice((lambda: x, lambda: x, lambda: twin(g, x)))()
    axes = g.draw.shuffled(range(x.rank)) if g.draw.chance(0.25) else list(range(x.rank))
    sizes = [
        g.constant([x.least(axis)], "int64")
        if isinstance(x.shape[axis], int) and g.draw.chance(0.4)
        else _size(g, source, axis)
        for axis in axes[: g.draw.integer(1, x.rank)]
    ]
    if len(sizes) < x.rank or g.draw.chance(0.3):
        sizes.insert(g.draw.choice((len(sizes), len(sizes), 0)), g.constant([-1], "int64"))
    return computed(g, g.reshape_to(x, g.concat(*sizes, axis=0)))


@pattern(only=GRAPH_SHAPES)
def shape_taken_apart_and_rebuilt(g: Builder) -> Value:
    """reshape(y, concat(shape(x)[0], shape(x)[1], ...)), from one shape node."""
    x = ranked(g, NUMBERS, 2)
    shape = g.apply("shape", x)
    sizes = [g.unsqueeze(g.select(shape, index=axis), axes=[0]) for axis in range(x.rank)]
    sizes = g.draw.shuffled(sizes) if g.draw.chance(0.25) else sizes
    return g.reshape_to(g.reshape(computed(g, x), shape=[-1]), g.concat(*sizes, axis=0))


@pattern(only=GRAPH_SHAPES)
def reshape_to_a_product_of_sizes(g: Builder) -> Value:
    """reshape(x, concat(size 0 * size 1, the rest))"""
    x = ranked(g, NUMBERS, 2)
    rest = [_size(g, x, axis) for axis in range(2, x.rank)]
    return g.reshape_to(x, g.concat(g.mul(_size(g, x, 0), _size(g, x, 1)), *rest, axis=0))


@pattern
def reshape_to_its_own_shape(g: Builder) -> Value:
    """reshape(f(flatten(x)), shape(x))"""
    x = ranked(g, NUMBERS)
    y = computed(g, g.reshape(x, shape=[-1]) if x.type.static and g.draw.chance(0.6) else x)
    return computed(g, g.reshape_like(y, x))


@pattern(only=GRAPH_SHAPES)
def expand_to_a_shape(g: Builder) -> Value:
    """expand(y, shape(x)) + x, with the where(shape == -1, 1, shape) that torch exports."""
    x = ranked(g, NUMBERS)
    shape = g.apply("shape", x)
    if g.draw.chance(0.4):
        shape = g.where(g.equal(shape, -1), g.ones_like(shape), shape)
    y = g.expand_to(g.partner(x), shape)
    return either(g, g.draw.choice(("add", "mul")), y, x) if g.draw.chance(0.6) else y


@pattern
def cast_of_a_filled_tensor(g: Builder) -> Value:
    """cast(full_like(x, c))"""
    x = ranked(g, NUMBERS)
    filled = g.extend("full_like", x)
    if g.spells("fill") and g.draw.chance(0.5):
        filled = g.fill(g.fed(g.rng.integers(1, 4, g.draw.integer(1, 2))), g.random_constant(x.dtype, ()))
    return g.cast(filled, to=g.draw.choice(ALL))


@pattern
def mask_from_positions(g: Builder) -> Value:
    """where(rows[:, None] >= columns, x, c), a triangle or a band."""
    x = ranked(g, NUMBERS, 2)
    rows, columns = g.unsqueeze(g.positions(x, axis=-2), axes=[1]), g.positions(x, axis=-1)
    columns = g.add(columns, g.draw.integer(-2, 2)) if g.draw.chance(0.5) else columns
    return g.where(g.apply(g.draw.choice(("greater_equal", "less", "equal")), rows, columns), x, 0)


@pattern(only=spelling("unique"))
def size_that_depends_on_data(g: Builder) -> Value:
    """f(x[x > 0]), shape(nonzero(x))"""
    x = ranked(g, NUMBERS, most=2)
    picked = g.extend(g.draw.choice(("compress", "nonzero", "argwhere", "unique")), x)
    return g.extend(
        g.draw.choice(("shape", "reduce_sum", "transpose", "cumsum", "tile", "cast", "flatten")), picked
    )
