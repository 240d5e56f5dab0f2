"""Backward passes, for the routes that compile them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from graphrift.cases.generated import GraphCase
from graphrift.generators.builder import Builder, Target, operators
from graphrift.generators.generator import generator, spelling
from graphrift.ir.types import Invalid, require
from graphrift.ops.choices import Choices
from graphrift.ops.gradient import MOST_ELEMENTS
from graphrift.ops.proposer import Value

# Those with a finite derivative wherever they are defined. With sqrt or a norm, a zero further up turns into
# NaN by the chain rule, though the whole function is smooth.
DIFFERENTIABLE = frozenset(
    """
    neg abs exp log erf sin cos atan sinh cosh asinh square rsqrt reciprocal expm1 tanh sigmoid relu clip
    relu6 leaky_relu elu selu gelu silu mish softplus log_sigmoid softsign hard_swish prelu add sub mul div
    maximum minimum squared_difference bias_add where masked_fill reduce_sum reduce_mean reduce_max
    reduce_min reduce_prod reduce_sum_square reduce_log_sum_exp reduce_var cumsum softmax log_softmax
    layer_norm rms_norm group_norm attention matmul gemm linear einsum conv conv_transpose avg_pool
    global_avg_pool global_max_pool reshape flatten transpose squeeze unsqueeze expand tile pad trilu slice
    select concat stack split flip roll gather gather_elements index_add slice_scatter select_scatter
    dynamic_slice dynamic_update_slice gather_or_fill index_add_or_drop pad_between window_sum running_max
    """.split()  # noqa: SIM905
)


def smooth_steps(g: Builder, y: Value, count: int) -> Value:
    for _ in range(count):
        fitting = [op for op in operators(g.target.dialect) if op.name in DIFFERENTIABLE and g.takes(op, y)]
        with suppress(Invalid):
            y = g.extend(g.draw.choice(fitting).name, y)
    return y


def differentiated(
    g: Builder, x: Value, forward: Callable[[Builder, Value], Value], seed: Callable[..., Value] | None = None
) -> Value:
    """`seed(dtype, shape)` makes what the result is weighted with. By default that is a new input."""
    require(0 < x.type.size <= MOST_ELEMENTS, "finite differences move every element")
    body = g.body([x], lambda inner, y: [forward(inner, y)])
    result = body.types[body.outputs[0]]
    require(body.nodes and result.dtype == "float64", "there is nothing to differentiate")
    # JAX differentiates a window's sum only if it is spelled with `lax.add`.
    nodes = tuple(replace(node, spelling=0) if node.op == "window_sum" else node for node in body.nodes)
    return g.apply("gradient", x, (seed or g.input)(*result), body=replace(body, nodes=nodes))


@generator("gradient", weight=0.8, dialects=spelling("gradient"), backward=True)
def gradient(draw: Choices, target: Target) -> GraphCase:
    g = Builder(draw, target, symbolic=False)
    x = g.input("float64", g.shape(draw.integer(1, 4)), "nonzero")
    most = max(1, target.nodes // 2)
    return g.finish(differentiated(g, x, lambda inner, y: smooth_steps(inner, y, draw.integer(1, most))))
