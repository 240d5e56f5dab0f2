"""Slices, joins, gathers and scatters that cancel, merge or cover a whole tensor."""

import numpy as np

from graphrift.generators.builder import Builder
from graphrift.generators.patterns.parts import computed, pieces, ranked, resized, twin, window
from graphrift.generators.planting import pattern
from graphrift.ir.types import ALL, INDICES, NUMBERS, require, size_of
from graphrift.ops.proposer import Value
from graphrift.ops.slicing import LAST


def _along(g: Builder, least: int = 1) -> tuple[Value, int, int]:
    """A tensor, one of its axes, and that axis's size, which is static and at least 2."""
    x = ranked(g, NUMBERS, least)
    axis = g.draw.choice([a for a in range(x.rank) if isinstance(x.shape[a], int) and x.least(a) > 1])
    return x, axis - x.rank * g.draw.chance(0.3), x.least(axis)


def _parts(g: Builder, x: Value, axis: int) -> list[Value]:
    """`x`, and others that can be joined to it."""
    return [x, *(g.operand(x.dtype, resized(x, axis, g.size())) for _ in range(g.draw.integer(1, 2)))]


def _reduction(g: Builder) -> str | None:
    return g.draw.weighted((None, "none", "add", "mul", "max", "min"), (4, 3, 3, 1, 1, 1))


@pattern
def slice_of_everything(g: Builder) -> Value:
    """x[0:size], x[0:huge], x[-size:]"""
    x = computed(g, ranked(g, ALL))
    axis = g.axis(x.rank)
    size = x.least(axis)
    start, end = g.draw.choice((0, 0, 0, -size)), g.draw.choice((LAST, LAST, size, size + 1, 2**31 - 1))
    return computed(g, window(g, x, axis, start, end, steps=[g.draw.choice((1, 1, 1, 2))]))


@pattern
def slices_in_a_row(g: Builder) -> Value:
    """x[a:b][c:d], on one axis or on two."""
    x = ranked(g, NUMBERS)
    if g.draw.chance(0.5):
        return g.extend("slice", g.extend("slice", x))
    for _ in range(2):
        x = window(
            g,
            x,
            g.axis(x.rank),
            g.draw.integer(0, 1),
            g.draw.choice((LAST, -1, 2, 3)),
            steps=[g.draw.choice((1, 1, 2))],
        )
    return x


@pattern
def slices_as_split(g: Builder) -> list[Value]:
    """x[:k] and x[k:]"""
    x, axis, size = _along(g)
    if g.draw.chance(0.4):
        axis, size = -1, 2 * g.size()
        x = g.input(x.dtype, resized(x, axis, size))
    cut = size // 2 if g.draw.chance(0.6) else g.draw.integer(1, size - 1)
    bounds = ((0, cut), (cut, g.draw.choice((size, size, LAST))))
    return [computed(g, window(g, x, axis, *pair)) for pair in bounds]


@pattern
def gathers_as_split(g: Builder) -> list[Value]:
    """x[0], x[1], ... for every index of an axis."""
    x, axis, size = _along(g)
    vector = g.draw.chance(0.3)
    indices = g.draw.shuffled(range(min(size, 5)))
    return [g.gather(x, g.constant([i] if vector else i, "int64"), axis=axis) for i in indices]


@pattern
def slices_joined_again(g: Builder) -> Value:
    """concat(x[:k], x[k:]), in order or rotated."""
    x, axis, size = _along(g)
    cut = g.draw.integer(1, size - 1)
    parts = [window(g, x, axis, 0, cut), window(g, x, axis, cut, g.draw.choice((size, LAST)))]
    return g.concat(*(parts[::-1] if g.draw.chance(0.3) else parts), axis=axis)


@pattern
def strided_slices_joined(g: Builder) -> Value:
    """concat(x[::2, ::2], x[1::2, ::2], ...) on channels, which is space_to_depth."""
    x = g.tensor(NUMBERS, (g.dim(), g.size(), 2 * g.draw.integer(1, 2), 2 * g.draw.integer(1, 2)))
    corners = g.draw.choice((([0, 0], [0, 1], [1, 0], [1, 1]), ([0, 0], [1, 0], [0, 1], [1, 1])))
    parts = [g.slice(x, starts=starts, ends=[LAST, LAST], axes=[2, 3], steps=[2, 2]) for starts in corners]
    return g.concat(*parts, axis=1)


@pattern
def split_joined_again(g: Builder) -> Value:
    """concat(split(x)), with the parts sometimes reordered, dropped or joined on another axis."""
    x, axis, _ = _along(g)
    parts = pieces(g, x, axis)
    parts = g.draw.choice((parts, parts, parts[::-1], parts[1:], [*parts, parts[0]]))
    return computed(g, g.concat(*parts, axis=axis if g.draw.chance(0.8) else g.axis(x.rank)))


@pattern
def function_of_each_part(g: Builder) -> Value:
    """concat(f(a), f(b)) for the parts of a split or for unrelated tensors."""
    x, axis, _ = _along(g)
    op = g.draw.choice(("relu", "tanh", "sigmoid", "neg", "abs", "clip", "leaky_relu", "add", "mul"))
    parts = pieces(g, x, axis) if g.draw.chance(0.5) else _parts(g, x, axis)
    return g.concat(*(g.extend(op, part) for part in parts), axis=axis)


@pattern
def splits_in_a_row(g: Builder) -> list[Value]:
    """split(split(x)[0])"""
    x, axis, size = _along(g)
    first, rest = g.apply_all(
        "split", g.concat(x, twin(g, x), axis=axis), split=[size + 1, size - 1], axis=axis
    )
    return [*pieces(g, first, axis if g.draw.chance(0.7) else g.axis(x.rank)), rest]


@pattern
def join_split_again(g: Builder) -> list[Value]:
    """split(concat(a, b)) at the seams, or next to them."""
    x, axis, _ = _along(g)
    parts = _parts(g, x, axis)
    sizes = [size_of(part.shape[axis]) for part in parts]
    joined = g.concat(*parts, axis=axis)
    results = g.apply_all("split", joined, split=sizes if g.draw.chance(0.7) else sizes[::-1], axis=axis)
    return [computed(g, result) for result in results]


@pattern
def slice_of_a_join(g: Builder) -> Value:
    """concat(a, b)[:len(a)], and that slice joined to the whole again."""
    x, axis, size = _along(g)
    joined = g.concat(*_parts(g, x, axis), axis=axis)
    part = window(
        g, joined, axis, *g.draw.choice(((0, size), (size, LAST), (0, size - 1), (1, size + 1), (0, -1)))
    )
    return g.concat(joined, part, axis=axis) if g.draw.chance(0.4) else part


@pattern
def joins_in_a_row(g: Builder) -> Value:
    """concat(concat(a, b), c)"""
    x = ranked(g, ALL)
    axis = g.axis(x.rank)
    inner = g.concat(*_parts(g, x, axis), axis=axis)
    axis = axis if g.draw.chance(0.7) else g.axis(x.rank)
    return g.concat(*g.draw.shuffled(_parts(g, inner, axis)), axis=axis)


@pattern
def join_with_filler(g: Builder) -> Value:
    """concat(x, zeros), concat(x, empty), concat(x, x)"""
    x = ranked(g, NUMBERS, static=True)
    axis = g.axis(x.rank)
    shape = [size_of(dim) for dim in resized(x, axis, g.draw.choice((0, 1, 2)))]
    fillers = [
        g.holding(np.full(shape, g.draw.choice((0, 0, 1))), x.dtype) for _ in range(g.draw.integer(1, 2))
    ]
    return computed(g, g.concat(*g.draw.shuffled([x, *(fillers if g.draw.chance(0.75) else [x])]), axis=axis))


@pattern
def element_of_a_stack(g: Builder) -> Value:
    """stack(a, b)[i]"""
    x = ranked(g, NUMBERS, 0, 3)
    axis, index = g.axis(x.rank + 1), g.draw.integer(-2, 1)
    stacked = g.stack(x, twin(g, x), axis=axis)
    if g.draw.chance(0.5):
        return g.select(stacked, axis=axis, index=index)
    return window(g, stacked, axis, index % 2, index % 2 + 1)


@pattern
def elements_stacked_again(g: Builder) -> Value:
    """stack(x[0], x[1], ...), stack(unstack(x))"""
    x, axis, size = _along(g)
    if g.spells("unstack") and g.draw.chance(0.6):
        parts = g.apply_all("unstack", x, axis=axis)
    elif g.draw.chance(0.5):
        parts = [g.select(x, axis=axis, index=index) for index in range(min(size, 5))]
    else:
        parts = [
            g.squeeze(part, axes=[axis]) for part in g.apply_all("split", x, split=[1] * size, axis=axis)
        ]
    return g.stack(*parts, axis=axis if g.draw.chance(0.6) else g.axis(x.rank))


@pattern
def slice_of_a_pad(g: Builder) -> Value:
    """pad(x)[a:b], which may take exactly x, and pad(x[a:b])"""
    x, axis, size = _along(g)
    if g.draw.chance(0.3):
        return g.extend("pad", g.extend("slice", x))
    before, after = g.draw.integer(0, 2), g.draw.integer(0, 2)
    padded = g.pad(x, g.draw.choice((None, 1)), pads=[before, after], axes=[axis])
    return window(
        g, padded, axis, before + g.draw.choice((0, 0, -1, 1)), before + size + g.draw.choice((0, 0, 1))
    )


@pattern
def gather_of_a_range(g: Builder) -> Value:
    """x[[0, 1, ...]] for the whole axis, a run of it, or the reverse."""
    x, axis, size = _along(g)
    bounds = g.draw.choice(
        ((0, size, 1), (0, size, 1), (1, size, 1), (0, size, 2), (size - 1, -1, -1), (-size, 0, 1))
    )
    if g.spells("range") and g.draw.chance(0.4):
        indices = g.range(*(g.constant(bound, "int64") for bound in bounds))
    else:
        indices = g.constant(range(*bounds), g.draw.choice(INDICES))
    return computed(g, g.gather(x, indices, axis=axis))


@pattern(only=("onnx", "tf"))
def gather_up_to_a_size(g: Builder) -> Value:
    """table[range(size of x)], as position embeddings are looked up."""
    x = ranked(g, NUMBERS)
    table = g.weight(x.dtype, (9, g.size()))
    limit = g.select(g.apply("shape", x), index=g.axis(x.rank))
    return g.gather(table, g.range(g.draw.choice((0, 0, 1)), limit, g.draw.choice((1, 1, 2))))


@pattern
def gathers_in_a_row(g: Builder) -> Value:
    """x[i][j], x[i[j]]"""
    x, axis, size = _along(g)
    if g.draw.chance(0.6):
        return g.extend("gather", g.extend(g.draw.choice(("gather", "transpose", "slice", "concat")), x))
    return g.gather(x, g.extend("gather", g.indices((g.size(),), size)), axis=axis)


@pattern
def lookup_through_one_hot(g: Builder) -> Value:
    """one_hot(i) @ table, cast(i[:, None] == range)"""
    table = g.tensor(rank=2, static=True)
    depth = table.least(0)
    indices = g.indices((g.size(),), depth)
    if g.draw.chance(0.5):
        return g.matmul(g.one_hot(indices, depth=depth, to=table.dtype), table)
    hits = g.equal(g.unsqueeze(indices, axes=[-1]), g.positions(table, axis=0))
    return g.matmul(g.cast(hits, to=table.dtype), table)


@pattern
def scatter_over_everything(g: Builder) -> Value:
    """scatter_nd(x, [[0], [1], ...], updates), which may leave nothing of x."""
    x = ranked(g, NUMBERS, most=3)
    if g.draw.chance(0.4):
        indices = g.unsqueeze(g.positions(x, axis=0), axes=[-1])
    else:
        order = range(size_of(x.shape[0]))
        indices = g.constant(
            np.reshape(g.draw.shuffled(order) if g.draw.chance(0.2) else order, (-1, 1)), "int64"
        )
    return g.scatter_nd(x, indices, twin(g, x), reduction=_reduction(g))


@pattern
def scatter_into_a_constant(g: Builder) -> Value:
    """x + scatter(zeros, i, updates), scatter(full, i, a number)"""
    x = ranked(g, NUMBERS, most=3, static=True)
    base = g.full_like(x, value=g.draw.choice((0, 0, 1, 2)))
    if g.spells("scatter_elements") and g.draw.chance(0.5):
        axis = g.axis(x.rank)
        shape = [size_of(dim) for dim in resized(x, axis, 1)]
        ones = g.constant(np.ones(shape), x.dtype)
        return g.add(x, g.scatter_elements(base, g.indices(shape, x.least(axis)), ones, axis=axis))
    return g.add(x, g.extend("scatter_nd", base))


@pattern
def gather_and_scatter(g: Builder) -> Value:
    """scatter(x, i, f(x[i])), scatter(x, i, updates)[i], and two scatters at the same places."""
    x = ranked(g, NUMBERS, most=3, static=True)
    places = g.draw.sample(range(x.least(0)), g.draw.integer(1, x.least(0)))
    indices = g.holding(np.reshape(places, (-1, 1)), "int64")
    updates = computed(g, g.gather_nd(x, indices))
    y = g.scatter_nd(x, indices, updates, reduction=_reduction(g))
    way = g.draw.integer(0, 2)
    if way == 2:
        return g.scatter_nd(y, indices, twin(g, updates), reduction=_reduction(g))
    return g.gather_nd(y, indices) if way else y


@pattern
def computed_indices(g: Builder) -> Value:
    """gather_nd or scatter_nd at concat(columns), which a fuser may inline."""
    x = ranked(g, NUMBERS, most=3, static=True)
    require(x.type.size, "an empty tensor has no indices")
    count = g.draw.integer(1, 3)
    columns = [
        g.fed(g.rng.integers(0, size, (count, 1))) for size in x.type.sizes[: g.draw.integer(1, x.rank)]
    ]
    indices = g.concat(*columns, axis=-1)
    if g.draw.chance(0.4):
        return g.gather_nd(x, indices)
    return g.scatter_nd(
        x, indices, g.operand(x.dtype, (count, *x.shape[len(columns) :])), reduction=_reduction(g)
    )


@pattern
def indices_brought_into_range(g: Builder) -> Value:
    """x[clip(i)], x[i % size], x[where(i < 0, i + size, i)]"""
    x, axis, size = _along(g)
    i = g.fed(g.rng.integers(-size, size, g.size()))
    ways = (
        lambda: g.clip(i, 0, size - 1),
        lambda: g.mod(i, size),
        lambda: g.where(g.less(i, 0), g.add(i, size), i),
    )
    return g.gather(x, g.draw.choice(ways)(), axis=axis)
