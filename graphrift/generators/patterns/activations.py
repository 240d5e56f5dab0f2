"""Activations as exporters spell them out, which runtimes fuse again."""

import math

from graphrift.generators.builder import Builder
from graphrift.generators.patterns.parts import (
    activated,
    biased,
    coefficient,
    either,
    projected,
    ranked,
    scaled,
    twin,
)
from graphrift.generators.planting import pattern
from graphrift.ops.proposer import Value


def _half_of_product(g: Builder, x: Value, gate: Value) -> Value:
    """0.5 * x * gate, in any grouping."""
    way = g.draw.choice((1, 1, 0, 2))
    if way == 0:
        return either(g, "mul", either(g, "mul", x, gate), 0.5)
    if way == 1:
        return either(g, "mul", either(g, "mul", x, 0.5), gate)
    return either(g, "mul", x, either(g, "mul", gate, 0.5))


def erf_gelu(g: Builder, x: Value) -> Value:
    root = g.sqrt(g.constant(2, x.dtype)) if g.draw.chance(0.1) else math.sqrt(2)
    inner = g.div(x, root) if g.draw.chance(0.7) else g.mul(x, math.sqrt(0.5))
    return _half_of_product(g, x, either(g, "add", g.erf(inner), 1))


def tanh_gelu(g: Builder, x: Value) -> Value:
    root = math.sqrt(2 / math.pi)
    if g.draw.chance(0.6):
        cube = g.pow(x, 3) if g.draw.chance(0.7) else g.mul(x, g.mul(x, x))
        inner = either(g, "mul", either(g, "add", x, either(g, "mul", cube, 0.044715)), root)
    else:
        inner = g.mul(g.mul(x, root), g.add(g.mul(x, g.mul(x, 0.044715)), 1))
    return _half_of_product(g, x, either(g, "add", g.tanh(inner), 1))


@pattern
def gelu_with_erf(g: Builder) -> Value:
    """0.5 * x * (1 + erf(x / sqrt(2)))"""
    return erf_gelu(g, g.tensor())


@pattern
def gelu_with_tanh(g: Builder) -> Value:
    """0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3)))"""
    return tanh_gelu(g, g.tensor())


@pattern
def gelu_after_bias(g: Builder) -> Value:
    """gelu(x @ w + b)"""
    x = ranked(g, least=2)
    x = biased(g, projected(g, x) if g.draw.chance(0.5) else x)
    way = g.draw.integer(0, 2)
    return erf_gelu(g, x) if way == 0 else tanh_gelu(g, x) if way == 1 else g.extend("gelu", x)


@pattern
def swish(g: Builder) -> Value:
    """x * sigmoid(x), x * sigmoid(1.702 * x)"""
    x = g.tensor()
    inner = either(g, "mul", x, g.draw.choice((1.702, 1.702, 1, -1, 0.5))) if g.draw.chance(0.5) else x
    return either(g, "mul", x, g.sigmoid(inner))


@pattern
def hard_swish(g: Builder) -> Value:
    """x * clip(x + 3, 0, 6) / 6, x * hard_sigmoid(x), and the gate alone."""
    x = g.tensor()
    if g.draw.chance(0.25):
        return either(g, "mul", x, g.hard_sigmoid(x, alpha=1 / 6, beta=0.5))
    shifted = either(g, "add", x, 3)
    gate = g.clip(shifted, 0, 6) if g.draw.chance(0.7) else g.relu6(shifted)
    way = g.draw.integer(0, 2)
    if way == 0:
        return scaled(g, either(g, "mul", gate, x), 1 / 6)
    return scaled(g, gate, 1 / 6) if way == 1 else either(g, "mul", x, scaled(g, gate, 1 / 6))


@pattern
def leaky_relu(g: Builder) -> Value:
    """max(x, a * x), where(x > 0, x, a * x)"""
    x = g.tensor()
    slope = g.draw.choice((0.1, 0.2, 0.01, 1.5, -0.5)) if g.draw.chance(0.7) else coefficient(g, x)
    low = either(g, "mul", x, slope)
    return either(g, "maximum", x, low) if g.draw.chance(0.6) else g.where(g.greater(x, 0), x, low)


@pattern
def prelu(g: Builder) -> Value:
    """relu(x) - a * relu(-x), as Keras writes it."""
    x = g.tensor()
    low = either(g, "mul", g.relu(g.neg(x)), coefficient(g, x))
    return g.sub(g.relu(x), low) if g.draw.chance(0.5) else either(g, "add", g.relu(x), low)


@pattern
def elu(g: Builder) -> Value:
    """where(x > 0, x, a * (exp(x) - 1))"""
    x = g.tensor(domain="small")
    low = g.expm1(x) if g.draw.chance(0.4) else g.sub(g.exp(x), 1)
    return g.where(g.greater(x, 0), x, scaled(g, low) if g.draw.chance(0.5) else low)


@pattern
def mish(g: Builder) -> Value:
    """x * tanh(softplus(x))"""
    x = g.tensor(domain="small")
    return either(g, "mul", x, g.tanh(g.softplus(x) if g.draw.chance(0.7) else g.log1p(g.exp(x))))


@pattern
def sigmoid(g: Builder) -> Value:
    """1 / (1 + exp(-x)), and its logarithm."""
    below = either(g, "add", g.exp(g.neg(g.tensor(domain="small"))), 1)
    result = g.div(1, below) if g.draw.chance(0.6) else g.reciprocal(below)
    return g.log(result) if g.draw.chance(0.3) else result


@pattern
def gated_unit(g: Builder) -> Value:
    """a * activation(b), where a and b are the halves of one tensor."""
    x = ranked(g)
    size = g.size()
    a, b = g.apply_all("split", projected(g, x, 2 * size), split=[size, size], axis=-1)
    return either(g, "mul", a, activated(g, b))


@pattern
def activation_of_arithmetic(g: Builder) -> Value:
    """relu(x + y), relu6(x * y), which kernels take as a fused activation."""
    x = g.tensor()
    return activated(g, g.apply(g.draw.choice(("add", "mul", "sub")), x, twin(g, x)))


@pattern
def run_of_unary_functions(g: Builder) -> Value:
    """f(g(h(x))), which becomes one composed kernel."""
    x = g.tensor()
    for _ in range(g.draw.integer(3, 5)):
        x = g.extend(
            g.draw.choice([op for op in g.operators if op.family in ("unary", "activation")]).name, x
        )
    return x
