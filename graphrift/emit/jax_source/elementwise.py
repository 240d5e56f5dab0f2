"""Arithmetic, logic and activations in JAX."""

from math import isclose

from graphrift.ir.types import BOOL, FLOATS, INTS
from graphrift.ops.activations import SELU_ALPHA, SELU_GAMMA
from graphrift.ops.elementwise import infix
from graphrift.ops.phrases import along, invoke
from graphrift.ops.record import spell, widen
from graphrift.ops.site import Site, Spelling
from graphrift.ops.subscripts import listed, only


def _lax(name: str) -> Spelling:
    """lax broadcasts scalars and axes of size 1, but adds no axis."""
    return only(lambda n: len({type_.rank for type_ in n.types} - {0}) < 2, f"lax.{name}({{args}})")


def _fills(n: Site, *operands: int) -> bool:
    return all(n.has(index) and n.types[index].shape == n.out[0].shape for index in operands)


def _scalar_or_fills(n: Site, *operands: int) -> bool:
    return all(_fills(n, index) or (n.has(index) and not n.types[index].rank) for index in operands)


def _floats(n: Site) -> bool:
    return n.types[0].dtype in FLOATS


def _whole_exponent(n: Site) -> bool:
    exponent = n.value(1)
    return exponent is not None and not exponent.ndim and float(exponent) in range(-4 * _floats(n), 5)


def _operator(symbol: str, function: str, primitive: str) -> list[Spelling]:
    return [*infix(symbol, f"jnp.{function}"), _lax(primitive)]


def _sum(n: Site) -> str:
    return " + ".join(n.args)


def _stacked(method: str) -> Spelling:
    return only(lambda n: len(set(n.types)) == 1, lambda n: f"jnp.stack({listed(n.args)}).{method}(0)")


def _selu(n: Site) -> str:
    if isclose(n.alpha, SELU_ALPHA) and isclose(n.gamma, SELU_GAMMA):
        return f"jax.nn.selu({n.x})"
    return f"{n.gamma} * jax.nn.elu({n.x}, {n.alpha})"


_AS_IN_NUMPY = """abs floor ceil trunc sign sqrt square reciprocal exp expm1 log log1p sin cos tan
    asin acos atan sinh cosh tanh asinh acosh atanh"""
spell("jax", **{name: f"jnp.{name}({{x}})" for name in _AS_IN_NUMPY.split()})
spell("jax", **{name: f"jax.nn.{name}({{x}})" for name in ("relu6", "silu", "mish", "softplus")})

spell(
    "jax",
    neg=["-{x}", "lax.neg({x})"],
    rsqrt=["lax.rsqrt({x})", "1 / jnp.sqrt({x})"],
    round=["jnp.round({x})", "lax.round({x}, lax.RoundingMethod.TO_NEAREST_EVEN)"],
    erf="lax.erf({x})",
    add=_operator("+", "add", "add"),
    sub=_operator("-", "subtract", "sub"),
    mul=_operator("*", "multiply", "mul"),
    div=[
        only(_floats, "{x} / {y}"),
        only(_floats, "{x} / {ys}"),
        _lax("div"),
        "lax.div(*jnp.broadcast_arrays({args}))",
    ],
    pow=[
        "jnp.power({args})",
        only(_floats, "{x} ** {ys}"),
        only(_whole_exponent, lambda n: f"{n.x} ** {int(n.values(1)[0])}"),
    ],
    maximum="jnp.maximum({args})",
    minimum="jnp.minimum({args})",
    floor_divide=["{x} // {y}", "{x} // {ys}"],
    mod=["{x} % {y}", "{x} % {ys}"],
    fmod=["jnp.fmod({args})", _lax("rem")],
    squared_difference="({x} - {y}) ** 2",
    sum_n=[_sum, _stacked("sum")],
    mean_n=[lambda n: f"({_sum(n)}) / {len(n.types)}", _stacked("mean")],
    bias_add=lambda n: f"{n.x} + {along(n, 1, n.axis)}",
    equal=["{x} == {y}", "{x} == {ys}"],
    not_equal=["{x} != {y}", "{x} != {ys}"],
    less=["{x} < {y}", "{x} < {ys}"],
    less_equal=["{x} <= {y}", "{x} <= {ys}"],
    greater=["{x} > {y}", "{x} > {ys}"],
    greater_equal=["{x} >= {y}", "{x} >= {ys}"],
    is_nan=["jnp.isnan({x})", "{x} != {x}"],
    is_inf="jnp.isinf({x})",
    xor=["{x} ^ {y}", "jnp.logical_xor({args})"],
    bitwise_and=["{x} & {y}", "{x} & {ys}"],
    bitwise_or=["{x} | {y}", "{x} | {ys}"],
    bitwise_xor=["{x} ^ {y}", "{x} ^ {ys}"],
    bitwise_not="~{x}",
    shift_left=["{x} << {y}", "{x} << {ys}"],
    shift_right=["{x} >> {y}", "{x} >> {ys}"],
    where=[
        "jnp.where({args})",
        only(lambda n: _fills(n, 1, 2) and _scalar_or_fills(n, 0), "lax.select({args})"),
    ],
    masked_fill=["jnp.where({y}, {z}, {x})", "jnp.where({y}, {zs}, {x})"],
    clip=["jnp.clip({args})", only(lambda n: _scalar_or_fills(n, 1, 2), "lax.clamp({y}, {x}, {z})")],
    cast="{x}.astype({dtype})",
    cast_like="{x}.astype({y}.dtype)",
    identity=["lax.optimization_barrier({x})", "lax.stop_gradient({x})"],
    clone="jnp.copy({x})",
    relu=["jax.nn.relu({x})", "jnp.maximum({x}, 0)"],
    sigmoid="jax.nn.sigmoid({x})",
    log_sigmoid="jax.nn.log_sigmoid({x})",
    softsign="jax.nn.soft_sign({x})",
    leaky_relu="jax.nn.leaky_relu({x}, {alpha})",
    elu="jax.nn.elu({x}, {alpha})",
    celu="jax.nn.celu({x}, {alpha})",
    selu=_selu,
    gelu=lambda n: invoke("jax.nn.gelu", n.x, approximate=n.approximate == "tanh"),
    hard_sigmoid=[
        only(lambda n: isclose(n.alpha, 1 / 6) and n.beta == 0.5, "jax.nn.hard_sigmoid({x})"),
        "jnp.clip({x} * {alpha} + {beta}, 0, 1)",
    ],
    hard_swish="jax.nn.hard_swish({x})",
    thresholded_relu="jnp.where({x} > {alpha}, {x}, 0)",
    shrink="jnp.where(jnp.abs({x}) > {lambd}, {x} - {bias} * jnp.sign({x}), 0)",
    prelu="jnp.where({x} > 0, {x}, {y} * {x})",
    **{"not": ["~{x}", "jnp.logical_not({x})"], "and": "{x} & {y}", "or": "{x} | {y}"},
)

widen("jax", ("uint8",), "abs sign square relu")
widen("jax", INTS, "pow is_nan is_inf")
widen(
    "jax",
    BOOL,
    "maximum minimum less less_equal greater greater_equal bitwise_and bitwise_or bitwise_xor bitwise_not",
)
