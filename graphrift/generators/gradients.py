"""Backward passes, for the routes that compile them."""

from contextlib import suppress

from graphrift.cases.generated import GraphCase
from graphrift.generators.builder import Builder, Target, operators
from graphrift.generators.generator import generator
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
    """.split()  # noqa: SIM905
)


@generator("gradient", weight=0.8, dialects=("torch", "tf"), backward=True)
def gradient(draw: Choices, target: Target) -> GraphCase:
    g = Builder(draw, target, symbolic=False)
    x = g.input("float64", g.shape(draw.integer(1, 4)), "nonzero")
    require(0 < x.type.size <= MOST_ELEMENTS, "finite differences move every element")
    results = []

    def forward(inner: Builder, y: Value) -> list[Value]:
        for _ in range(draw.integer(1, max(1, target.nodes // 2))):
            fitting = [
                op for op in operators(target.dialect) if op.name in DIFFERENTIABLE and inner.takes(op, y)
            ]
            with suppress(Invalid):
                y = inner.extend(draw.choice(fitting).name, y)
        results.append(y)
        return [y]

    body = g.body([x], forward)
    require(body.nodes and results[0].dtype == "float64", "there is nothing to differentiate")
    return g.finish(g.apply("gradient", x, g.input("float64", results[0].shape), body=body))
