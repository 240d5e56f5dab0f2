"""Transposes, reshapes and broadcasts that cancel, merge or move across other operators."""

from graphrift.generators.builder import Builder
from graphrift.generators.patterns.parts import (
    computed,
    either,
    inverse,
    ranked,
    target_shape,
    twin,
)
from graphrift.generators.planting import pattern
from graphrift.ir.types import ALL, NUMBERS, size_of
from graphrift.ops.proposer import Value

VIEWS = ("reshape", "flatten", "squeeze", "unsqueeze")


def _with_ones(g: Builder, ones: int) -> Value:
    dims = [g.size() for _ in range(g.draw.integer(1, 2))]
    return g.tensor(NUMBERS, g.draw.shuffled([*dims, *[1] * ones]))


@pattern
def transposes_in_a_row(g: Builder) -> Value:
    """transpose(transpose(x)), which often cancel."""
    x = computed(g, ranked(g, ALL, 2))
    perm = g.draw.shuffled(range(x.rank))
    if g.draw.chance(0.4):
        return computed(g, g.transpose(g.transpose(x, perm=perm), perm=inverse(perm)))
    return g.extend("transpose", g.extend("transpose", x))


@pattern
def operator_between_transposes(g: Builder) -> Value:
    """transpose(f(transpose(x))), where pushing the transpose through f rewrites its axes."""
    x = ranked(g, NUMBERS if g.draw.chance(0.3) else "float32", 2)
    perm = g.draw.shuffled(range(x.rank))
    families = g.draw.choice((
        ("shape", "indexing"), ("reduce", "sort"), ("normalization", "linear"),
        ("binary", "activation", "logic"),
    ))  # fmt: skip
    y = g.transpose(x, perm=perm)
    y = g.extend(
        g.draw.choice([op for op in g.operators if op.family in families and g.takes(op, y)]).name, y
    )
    return g.transpose(y, perm=inverse(perm)) if y.rank == x.rank else y


@pattern
def transposed_operands(g: Builder) -> Value:
    """transpose(x) + transpose(y), concat(transpose(x), transpose(y))"""
    x = ranked(g, NUMBERS, 2)
    perm = g.draw.shuffled(range(x.rank))
    a, b = (g.transpose(side, perm=perm) for side in (x, twin(g, x)))
    y = (
        g.concat(a, b, axis=g.axis(x.rank))
        if g.draw.chance(0.4)
        else g.apply(g.draw.choice(("add", "mul", "sub")), a, b)
    )
    return g.transpose(y, perm=inverse(perm)) if g.draw.chance(0.6) else y


@pattern
def transpose_of_unit_axes(g: Builder) -> Value:
    """A transpose that may move only axes of size 1, and so be a reshape."""
    return computed(g, g.extend("transpose", _with_ones(g, g.draw.integer(1, 3))))


@pattern
def reshape_between_transposes(g: Builder) -> Value:
    """transpose(reshape(transpose(x)))"""
    x = g.extend("transpose", ranked(g, NUMBERS, 2) if g.draw.chance(0.6) else _with_ones(g, 2))
    return g.extend("transpose", g.extend(g.draw.choice(VIEWS), x))


@pattern
def axis_split_between_transposes(g: Builder) -> Value:
    """transpose(reshape(transpose(x))), where the reshape splits one axis in two or adds one of size 1."""
    sizes, factor = [g.size() for _ in range(g.draw.integer(2, 3))], g.draw.choice((2, 2, 1))
    axis, perm = g.draw.integer(0, len(sizes) - 1), g.draw.shuffled(range(len(sizes)))
    whole = [size * factor if index == axis else size for index, size in enumerate(sizes)]
    x = g.transpose(g.tensor(NUMBERS, [whole[index] for index in inverse(perm)]), perm=perm)
    y = g.reshape(x, shape=[*sizes[:axis], factor, *sizes[axis:]])
    return g.transpose(y, perm=g.draw.shuffled(range(y.rank)))


@pattern
def views_in_a_row(g: Builder) -> Value:
    """reshape(reshape(x)), flatten(unsqueeze(x))"""
    x = g.tensor(ALL)
    for _ in range(g.draw.integer(2, 3)):
        x = g.extend(g.draw.choice(("reshape", "reshape", *VIEWS)), x)
    return x


@pattern
def unsqueezes_in_a_row(g: Builder) -> Value:
    """unsqueeze(unsqueeze(x)), squeeze(unsqueeze(x))"""
    return g.extend(
        g.draw.choice(("unsqueeze", "unsqueeze", "squeeze")), g.extend("unsqueeze", ranked(g, ALL, 0, 2))
    )


@pattern
def squeezes_in_a_row(g: Builder) -> Value:
    """squeeze(squeeze(x)), unsqueeze(squeeze(x)), reshape(squeeze(x), -1)"""
    x = _with_ones(g, g.draw.integer(2, 3))
    x = g.squeeze(x, axes=[g.draw.choice([axis for axis in range(-x.rank, x.rank) if x.shape[axis] == 1])])
    if g.draw.chance(0.2):
        return g.reshape(g.squeeze(g.reshape(x, shape=[-1])), shape=[-1])
    return g.extend(g.draw.choice(("squeeze", "squeeze", "unsqueeze")), x)


@pattern
def move_that_changes_nothing(g: Builder) -> Value:
    """A reshape, expand, tile, pad, flatten, transpose, concat or split whose result is its operand."""
    x = computed(g, ranked(g, ALL))
    ones, axis = [1] * x.rank, g.axis(x.rank)
    moves = (
        lambda: g.reshape(x, shape=target_shape(x)),
        lambda: g.expand(x, shape=[dim if isinstance(dim, int) else 1 for dim in x.shape]),
        lambda: g.expand(x, shape=ones[g.draw.integer(0, x.rank - 1) :]),
        lambda: g.tile(x, repeats=ones),
        lambda: g.pad(x, pads=[0, 0] * x.rank),
        lambda: g.flatten(g.flatten(x), axis=g.draw.choice((1, -1))),
        lambda: g.transpose(x, perm=list(range(x.rank))),
        lambda: g.concat(x, axis=axis),
        lambda: g.split(x, split=[size_of(x.shape[axis])], axis=axis),
        lambda: g.roll(x, shifts=[g.draw.choice((0, size_of(x.shape[axis])))], axes=[axis]),
    )
    return computed(g, g.draw.choice(moves)())


@pattern
def elementwise_between_reshapes(g: Builder) -> Value:
    """reshape(f(reshape(x)), the shape of x)"""
    x = ranked(g)
    op = g.draw.choice(("relu", "tanh", "add", "mul", "softmax", "cast", "clip", "prelu"))
    return g.reshape(g.extend(op, g.extend("reshape", x)), shape=target_shape(x))


@pattern
def reshaped_operands(g: Builder) -> Value:
    """reshape(x) + reshape(y)"""
    x = ranked(g, NUMBERS)
    a = g.extend("reshape", x)
    return g.apply(g.draw.choice(("add", "mul", "sub")), a, g.reshape(twin(g, x), shape=target_shape(a)))


@pattern
def expand_before_broadcasting(g: Builder) -> Value:
    """expand(x) + y, tile(x) * y, for any operator that may broadcast on its own."""
    op = g.draw.choice([op for op in g.operators if op.broadcasts and op.family != "inplace"])
    x = g.tensor(op.dtypes, g.draw.shuffled([g.size(), *[1] * g.draw.integer(1, 2)]), domain=op.domain)
    if g.draw.chance(0.25):
        return g.extend(op.name, g.tile(x, repeats=[g.size() if dim == 1 else 1 for dim in x.shape]))
    return g.extend(op.name, g.extend("expand", x))


@pattern
def operator_on_a_broadcast(g: Builder) -> Value:
    """f(expand(x)), where f may go first or need no expansion."""
    x = g.extend(
        g.draw.choice(("expand", "expand", "tile")),
        ranked(g, NUMBERS, 0, 2) if g.draw.chance(0.5) else _with_ones(g, 1),
    )
    op = g.draw.choice((
        "expand", "tile", "transpose", "reshape", "slice", "gather", "reduce_sum", "reduce_prod",
        "reduce_max", "flip", "pad", "cumsum", "abs", "argmax",
    ))  # fmt: skip
    return g.extend(op, x)


@pattern
def upsampling_by_broadcast(g: Builder) -> Value:
    """reshape(reshape(x, with axes of 1) * ones), and the same with tile or stack."""
    x = g.tensor(NUMBERS, [g.size() for _ in range(4)])
    n, h, w, c = x.type.sizes
    spread, way = g.reshape(x, shape=[n, h, 1, w, 1, c]), g.draw.integer(0, 2)
    if way == 0:
        y = either(g, "mul", spread, g.constant([[[[[[1], [1]]], [[[1], [1]]]]]], x.dtype))
    elif way == 1:
        y = g.tile(spread, repeats=[1, 1, 2, 1, 2, 1])
    else:
        doubled = g.stack(x, x, axis=3)
        y = g.stack(doubled, doubled, axis=2)
    return g.reshape(y, shape=[n, 2 * h, 2 * w, c])


@pattern
def pixel_shuffle(g: Builder) -> Value:
    """reshape(transpose(reshape(x))) that moves channels into pixels, or shuffles channels."""
    n, c, h, w = (g.draw.integer(1, 3) for _ in range(4))
    x = g.tensor(NUMBERS, (n, 4 * c, h, w))
    blocks, perm, shape = g.draw.choice(
        (
            ([n, 2, 2, c, h, w], [0, 3, 4, 1, 5, 2], [n, c, 2 * h, 2 * w]),
            ([n, c, 2, 2, h, w], [0, 1, 4, 2, 5, 3], [n, c, 2 * h, 2 * w]),
            ([n, 2, 2 * c, h, w], [0, 2, 1, 3, 4], [n, 4 * c, h, w]),
        )
    )
    return g.reshape(g.transpose(g.reshape(x, shape=blocks), perm=perm), shape=shape)


@pattern
def blocks_there_and_back(g: Builder) -> Value:
    """depth_to_space(space_to_depth(x))"""
    x = g.tensor(NUMBERS, (g.dim(), 4 * g.draw.integer(1, 2), 2 * g.draw.integer(1, 2), 2))
    for op in g.draw.shuffled(("space_to_depth", "depth_to_space")):
        x = g.apply(op, x, blocksize=2, mode="CRD" if g.draw.chance(0.15) else g.dialect.block_order)
    return x


@pattern
def same_move_twice(g: Builder) -> Value:
    """pad(pad(x)), flip(flip(x)), tile(tile(x)), roll(roll(x)), tril(triu(x))"""
    op = g.draw.choice(("pad", "pad", "flip", "tile", "roll", "trilu", "expand"))
    return g.extend(op, g.extend(op, ranked(g, NUMBERS, 1, 3)))


@pattern
def view_of_a_constant(g: Builder) -> Value:
    """x + unsqueeze(constant), x * transpose(constant)"""
    constant = g.random_constant(g.dtype(NUMBERS), [g.size() for _ in range(g.draw.integer(1, 3))])
    view = g.extend(g.draw.choice(("unsqueeze", "unsqueeze", "transpose", "reshape", "expand")), constant)
    return either(g, g.draw.choice(("add", "mul")), twin(g, view), view)
