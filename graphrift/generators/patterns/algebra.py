"""Identities of arithmetic, as algebraic simplifiers apply them."""

import numpy as np

from graphrift.generators.builder import Builder
from graphrift.generators.patterns.parts import (
    ARITHMETIC,
    anchor,
    coefficient,
    combined,
    computed,
    either,
    epsilon,
    over_root,
    squared,
    twin,
)
from graphrift.generators.planting import pattern
from graphrift.ir.types import FLOATS, INTS, NUMBERS, SIGNED, SIGNED_INTS
from graphrift.ops.proposer import Value


def _uniform(g: Builder, x: Value, number: int) -> Value:
    """One number in every element, as a constant or made from a shape."""
    if g.draw.chance(0.25):
        return g.ones_like(x) if number else g.zeros_like(x)
    shape = g.draw.choice(((), (), (1,), x.shape[-1:], x.shape))
    return g.constant(np.full([dim if isinstance(dim, int) else 1 for dim in shape], number), x.dtype)


@pattern
def neutral_element(g: Builder) -> Value:
    """x + 0, x - 0, x * 1, x / 1, x ** 1"""
    op, unit = g.draw.choice((("add", 0), ("sub", 0), ("mul", 1), ("div", 1), ("pow", 1)))
    x = computed(g, anchor(g, op))
    y = g.pow(x, _uniform(g, x, 1)) if op == "pow" else combined(g, op, x, _uniform(g, x, unit))
    return computed(g, y)


@pattern
def constant_on_the_left(g: Builder) -> Value:
    """0 - x, 0 * x, 0 / x, 1 / x, 1 ** x"""
    op, number = g.draw.choice((("sub", 0), ("mul", 0), ("div", 0), ("div", 1), ("pow", 1)))
    x = g.tensor(FLOATS if op == "pow" else SIGNED, domain="nonzero")
    return g.extend("add", g.apply(op, _uniform(g, x, number), x))


@pattern
def same_operand_twice(g: Builder) -> Value:
    """x - x, x / x, x + x, max(x, x), x % x"""
    op = g.draw.choice((*ARITHMETIC, "maximum", "minimum", "mod", "bitwise_xor", "bitwise_and"))
    x = g.fit(anchor(g, op), "nonzero")
    return g.extend("add", g.apply(op, x, x))


@pattern
def constants_in_a_row(g: Builder) -> Value:
    """(x op a) op b, where the constants may be combined first."""
    x = g.tensor(NUMBERS)
    family = g.draw.choice((("add", "sub"), ("mul", "div"), ARITHMETIC))
    for _ in range(g.draw.integer(2, 3)):
        op = g.draw.choice(family)
        x = either(g, op, x, coefficient(g, x, "nonzero"))
    return x


@pattern
def constants_in_two_branches(g: Builder) -> Value:
    """(x op a) op (y op b)"""
    x, op = g.tensor(NUMBERS), g.draw.choice(("add", "mul", "sub", "maximum"))
    return g.apply(op, *(either(g, op, side, coefficient(g, x)) for side in (x, twin(g, x))))


@pattern
def operation_undone(g: Builder) -> Value:
    """(x + y) - y, (x * y) / y, (x / y) * y"""
    x = g.tensor(NUMBERS)
    y = g.partner(x, domain="nonzero")
    do, undo = g.draw.shuffled(g.draw.choice((("add", "sub"), ("mul", "div"))))
    return combined(g, undo, combined(g, do, x, y), y)


@pattern
def common_factor(g: Builder) -> Value:
    """x * c + y * c, x / c + y / c"""
    x, op = g.tensor(NUMBERS), g.draw.choice(("mul", "mul", "div"))
    factor = g.partner(x, domain="nonzero")
    terms = [combined(g, op, term, factor) for term in (x, g.partner(x))]
    return g.apply(g.draw.choice(("add", "add", "sub")), *terms)


@pattern
def tree_of_sums(g: Builder) -> Value:
    """(a + b) + (c + a), in shapes that broadcast, which a rewrite regroups."""
    x, op = g.tensor(NUMBERS), g.draw.choice(("add", "add", "mul"))
    terms = [x, *(x if g.draw.chance(0.25) else g.partner(x) for _ in range(g.draw.integer(2, 3)))]
    while len(terms) > 1:
        terms = g.draw.shuffled(terms)
        terms.append(g.apply(op, terms.pop(), terms.pop()))
    return terms[0]


@pattern
def repeated_summand(g: Builder) -> Value:
    """sum_n(x, x, x), and sums with constants or zeros among the terms."""
    x = g.tensor()
    terms = [g.operand(x.dtype, x.shape) if g.draw.chance(0.4) else x for _ in range(g.draw.integer(0, 3))]
    return g.apply(g.draw.choice(("sum_n", "sum_n", "mean_n")), x, *terms)


@pattern
def negated_operand(g: Builder) -> Value:
    """x + (-y), x - (-y), (-x) * (-y), max(-x, -y)"""
    x = g.tensor(SIGNED)
    y = g.neg(g.partner(x, domain="nonzero"))
    op = g.draw.choice((*ARITHMETIC, "maximum", "minimum", "less"))
    return either(g, op, g.neg(x) if g.draw.chance(0.4) else x, y)


@pattern
def product_with_reciprocal(g: Builder) -> Value:
    """(1 / x) * y"""
    x = g.tensor(NUMBERS, domain="nonzero")
    inverse = g.reciprocal(x) if x.dtype in FLOATS and g.draw.chance(0.3) else g.div(_uniform(g, x, 1), x)
    return either(g, "mul", inverse, g.partner(x))


@pattern
def quotient_of_quotients(g: Builder) -> Value:
    """(a / b) / c, a / (b / c), (a / b) / (c / d)"""
    a = g.tensor(NUMBERS)
    b, c = (g.partner(a, domain="nonzero") for _ in range(2))
    way = g.draw.integer(0, 2)
    if way == 0:
        return g.div(g.div(a, b), c)
    return g.div(a if way == 1 else g.div(a, g.partner(a, domain="nonzero")), g.div(b, c))


@pattern
def division_by_a_function(g: Builder) -> Value:
    """x / exp(y), x / sqrt(y), x / rsqrt(y), x / y ** c"""
    x = g.tensor()
    y = g.partner(x, domain="positive")
    return g.div(x, g.extend(g.draw.choice(("exp", "sqrt", "rsqrt", "pow", "reciprocal")), y))


@pattern
def special_exponent(g: Builder) -> Value:
    """x ** c for an exponent that has a cheaper form."""
    exponent = g.draw.choice((2, 3, 0.5, -0.5, -1, 0, 1, -2, 4, 1.5))
    x = g.tensor(domain="nonzero" if exponent % 1 == 0 else "positive")
    shape = g.draw.choice(((), (), (1,), x.shape[-1:]))
    return g.pow(x, np.full([dim if isinstance(dim, int) else 1 for dim in shape], exponent))


@pattern
def power_of_a_power(g: Builder) -> Value:
    """(x ** a) ** b, sqrt(x * x), abs(x) ** 2"""
    x = g.tensor(domain="nonzero")
    inner = squared(g, x) if g.draw.chance(0.6) else g.abs(x) if g.draw.chance(0.5) else g.exp(x)
    return g.extend(g.draw.choice(("pow", "pow", "sqrt", "rsqrt", "log", "abs")), inner)


@pattern
def exponentials_combined(g: Builder) -> Value:
    """exp(x) * exp(y), exp(x) / exp(y), log(x) + log(y)"""
    inner, outer = g.draw.choice((
        ("exp", "mul"), ("exp", "div"), ("log", "add"), ("log", "sub"), ("sqrt", "mul"), ("rsqrt", "mul"),
    ))  # fmt: skip
    x = anchor(g, inner)
    return g.apply(outer, g.apply(inner, x), g.extend(inner, g.partner(x)))


INVERSES = (
    ("exp", "log"), ("neg", "neg"), ("reciprocal", "reciprocal"), ("square", "sqrt"), ("sin", "asin"),
    ("cos", "acos"), ("tan", "atan"), ("sinh", "asinh"), ("cosh", "acosh"), ("tanh", "atanh"),
    ("expm1", "log1p"), ("sqrt", "reciprocal"), ("rsqrt", "square"), ("bitwise_not", "bitwise_not"),
)  # fmt: skip


@pattern
def function_and_inverse(g: Builder) -> Value:
    """log(exp(x)), -(-x), asin(sin(x))"""
    first, second = g.draw.shuffled(g.draw.choice(INVERSES))
    return g.apply(second, g.apply(first, anchor(g, first, second)))


@pattern
def idempotent_twice(g: Builder) -> Value:
    """relu(relu(x)), floor(ceil(x)), abs(relu(x))"""
    family = g.draw.choice((("relu", "abs", "sign"), ("floor", "ceil", "round", "trunc")))
    first = g.draw.choice(family)
    second = first if g.draw.chance(0.6) else g.draw.choice(family)
    return g.apply(second, g.apply(first, anchor(g, first)))


@pattern
def absolute_of_a_natural(g: Builder) -> Value:
    """abs(f(x)) or relu(f(x)), where a rewrite may believe that it knows the sign of f."""
    op = g.draw.choice((
        "square", "exp", "sqrt", "mul", "pow", "maximum", "minimum", "sigmoid", "neg", "where", "mod",
    ))  # fmt: skip
    y = g.extend(op, anchor(g, op, "abs"))
    return g.greater_equal(y, 0) if g.draw.chance(0.3) else g.apply(g.draw.choice(("abs", "relu", "sign")), y)


@pattern
def log_of_one_plus(g: Builder) -> Value:
    """log(1 + x), and softplus as log(1 + exp(x))"""
    x = g.tensor(domain="small")
    x = g.exp(x) if g.draw.chance(0.4) else g.fit(x, "natural")
    return g.log(either(g, "add", x, _uniform(g, x, 1)))


@pattern
def exp_minus_one(g: Builder) -> Value:
    """exp(x) - 1"""
    x = g.exp(g.tensor(domain="small"))
    return g.sub(x, _uniform(g, x, 1)) if g.draw.chance(0.7) else either(g, "add", x, -1)


@pattern
def square_of_a_difference(g: Builder) -> Value:
    """(x - y) ** 2, and its mean."""
    x = g.tensor()
    error = squared(g, g.sub(x, g.partner(x)))
    return g.extend("reduce_mean", error) if g.draw.chance(0.4) else error


@pattern
def epsilon_guard(g: Builder) -> Value:
    """log(x + eps), y / max(x, eps), y / sqrt(x + eps), where x holds zeros."""
    x = g.relu(g.tensor())
    way, eps = g.draw.choice(("add", "add", "maximum", "clip")), epsilon(g)
    guarded = g.clip(x, eps, g.draw.choice((None, 1))) if way == "clip" else either(g, way, x, eps)
    use = g.draw.choice(("log", "rsqrt", "reciprocal", "div", "root"))
    if use == "root":
        return over_root(g, g.partner(x), guarded)
    return g.div(g.partner(x), guarded) if use == "div" else g.apply(use, guarded)


@pattern
def linear_interpolation(g: Builder) -> Value:
    """x * t + y * (1 - t), x + (y - x) * t"""
    x = g.tensor()
    y, t = twin(g, x), g.partner(x, domain="unit")
    if g.draw.chance(0.5):
        return g.add(g.mul(x, t), g.mul(y, g.sub(1, t)))
    return either(g, "add", x, either(g, "mul", g.sub(y, x), t))


@pattern
def division_by_a_power_of_two(g: Builder) -> Value:
    """x / 4, x // 4, x % 4, x * 4 on integers, which become shifts and masks."""
    op = g.draw.choice(("div", "floor_divide", "mod", "fmod", "mul"))
    x = g.tensor(INTS)
    return g.apply(op, x, g.draw.choice((2, 4, 8, 1, 3, *(() if x.dtype == "uint8" else (-1, -2, -4)))))


@pattern
def index_arithmetic(g: Builder) -> Value:
    """(i * a + b) // c % d, on positions, whose range a compiler knows."""
    x = g.tensor(NUMBERS, rank=g.draw.integer(1, 2))
    i = g.positions(x, axis=-1)
    for _ in range(g.draw.integer(2, 4)):
        op = g.draw.choice(("add", "sub", "mul", "floor_divide", "mod", "fmod", "div", "minimum", "maximum"))
        i = g.apply(op, i, g.draw.choice((2, 3, 1, 4, 7, -1, -2, -3)))
    if g.draw.chance(0.3):
        return g.gather(x, g.mod(i, x.least(-1)), axis=-1)
    return g.add(x, g.cast(i, to=x.dtype))


@pattern
def nested_remainders(g: Builder) -> Value:
    """(x % a) % b, (x + a) % a, x - x // a * a"""
    x, a = g.tensor(SIGNED_INTS), g.draw.choice((2, 3, 4, 6, -3))
    op, way = g.draw.choice(("mod", "fmod")), g.draw.integer(0, 2)
    if way == 0:
        return g.apply(op, g.apply(op, x, a), g.draw.choice((a, 2, 2 * a, -a)))
    if way == 1:
        return g.apply(op, g.apply(g.draw.choice(("add", "mul")), x, a), a)
    return g.sub(x, g.mul(g.apply(g.draw.choice(("floor_divide", "div")), x, a), a))


@pattern
def shifts_and_masks(g: Builder) -> Value:
    """(x << a) >> b, (x & a) | b"""
    x = g.tensor(g.dialect.shifts, domain="natural")
    for _ in range(2):
        op = g.draw.choice(("shift_left", "shift_right", "bitwise_and", "bitwise_or", "bitwise_xor"))
        x = g.apply(op, x, g.draw.choice((0, 1, 2, 3)))
    return x


@pattern
def rounded_quotient(g: Builder) -> Value:
    """floor(x / y), floor(x + 0.5), x - floor(x)"""
    x, rounding = g.tensor(), g.draw.choice(("floor", "floor", "ceil", "round", "trunc"))
    y = g.apply(rounding, g.div(x, g.partner(x, domain="nonzero")) if g.draw.chance(0.6) else g.add(x, 0.5))
    return g.sub(x, y) if g.draw.chance(0.3) else y


@pattern
def common_subexpression(g: Builder) -> Value:
    """f(x) combined with another f(x), whose attributes and constants are drawn anew."""
    op = g.draw.choice((
        "add", "mul", "leaky_relu", "softmax", "cumsum", "clip", "elu", "trilu", "flip", "exp", "sub",
        "hard_sigmoid",
    ))  # fmt: skip
    x = anchor(g, op)
    return g.apply(g.draw.choice(("add", "sub", "mul")), g.extend(op, x), g.extend(op, x))


@pattern
def equal_constants(g: Builder) -> Value:
    """Two constants with the same elements, in shapes or dtypes that may differ."""
    x, size = g.tensor(NUMBERS, rank=0) if g.draw.chance(0.2) else g.tensor(NUMBERS), g.size()
    elements = g.random_constant(x.dtype, (size,)).data[0]
    flat = g.reshape(x, shape=[-1, 1, 1])
    first = g.add(flat, g.constant(elements, x.dtype))
    if g.draw.chance(0.3):
        first = g.cast(first, to=g.dtype(NUMBERS))
    return g.mul(first, g.constant(elements.reshape(g.draw.choice(((-1,), (-1,), (-1, 1)))), first.dtype))


@pattern
def folded_constant(g: Builder) -> Value:
    """x + f(constant), where the compiler's own evaluator computes f."""
    op = g.draw.choice(g.operators).name
    like = anchor(g, op)
    folded = g.extend(op, g.random_constant(like.dtype, [like.least(axis) for axis in range(like.rank)]))
    other = g.input(folded.dtype, [dim if isinstance(dim, int) else 1 for dim in folded.shape])
    return g.apply("xor" if folded.dtype == "bool" else "add", folded, other)
