"""Reductions, scans and sorting in JAX."""

from collections.abc import Callable

from graphrift.ir.types import BOOL, INTS, require
from graphrift.ops.phrases import invoke, number, require_wide
from graphrift.ops.record import spell, widen
from graphrift.ops.rules import axes_in
from graphrift.ops.site import Site
from graphrift.ops.subscripts import only, subscript

Speller = Callable[[Site], str]


def _kept_dtype(n: Site) -> list[str]:
    """jnp widens the sums and products of integers."""
    return [f"dtype={n.dtype(n.out[0].dtype)}"] if n.out[0].dtype in INTS else []


def _fold(function: str, operand: str = "{x}", *, widens: bool = False, **keywords: object) -> Speller:
    def write(n: Site) -> str:
        axis = n.axes if n.axes is None else n.axes[0] if len(n.axes) == 1 else tuple(n.axes)
        dtype = _kept_dtype(n) if widens else []
        return invoke(
            function, n.expand(operand), *dtype, axis=axis, keepdims=bool(n.keepdims) or None, **keywords
        )

    return write


def _of_a_sum(function: str, terms: str) -> Speller:
    """In float16 the sum may overflow where the result does not."""
    return only(lambda n: n.out[0].dtype != "float16", lambda n: f"{function}({_fold('jnp.sum', terms)(n)})")


def _reduce(combine: str, identity: int) -> Speller:
    """With a function of its own, which JAX does not know for a sum or a product."""

    def write(n: Site) -> str:
        require(
            not n.keepdims and n.types[0].dtype == n.out[0].dtype, "it drops the axes, and keeps the dtype"
        )
        rank = n.types[0].rank
        axes = list(range(rank)) if n.axes is None else axes_in(n.axes, rank)
        return invoke("lax.reduce", n.x, number(n, identity), f"lambda a, b: a {combine} b", axes)

    return write


def _variance(n: Site) -> str:
    return _fold("jnp.var", ddof=n.correction or None)(n)


def _arg_extreme(name: str) -> Speller:
    def write(n: Site) -> str:
        x = f"jnp.flip({n.x}, {n.axis})" if n.select_last_index else n.x
        text = invoke(f"jnp.{name}", x, n.axis, keepdims=bool(n.keepdims) or None)
        return f"{n.x}.shape[{n.axis}] - 1 - {text}" if n.select_last_index else text

    return write


def _scans(name: str, combine: str) -> list[Speller]:
    def plain(n: Site) -> str:
        x = f"jnp.flip({n.x}, {n.axis})" if n.reverse else n.x
        initial = bool(n.exclusive) or None
        text = invoke(f"jnp.cumulative_{name}", x, *_kept_dtype(n), axis=n.axis, include_initial=initial)
        text += subscript(n.out[0].rank, {n.axis: ":-1"}) if n.exclusive else ""
        return f"jnp.flip({text}, {n.axis})" if n.reverse else text

    def in_lax(function: str, *first: str) -> Speller:
        return only(
            lambda n: not n.exclusive and n.types[0].dtype != "bool",
            lambda n: invoke(
                function, *first, n.x, axis=n.axis % n.out[0].rank, reverse=bool(n.reverse) or None
            ),
        )

    return [plain, in_lax(f"lax.cum{name}"), in_lax("lax.associative_scan", f"jnp.{combine}")]


def _top_k(n: Site) -> str:
    require(n.largest, "it takes the largest")
    values, indices = n.let_each(invoke("lax.top_k", n.x, n.k, axis=n.given.get("axis")), 2)
    return f"{values}, {indices}.astype(jnp.int64)"


def _argsort(n: Site, descending: int) -> str:
    return invoke("jnp.argsort", n.x, n.axis, descending=bool(descending) or None) + ".astype(jnp.int64)"


def _first_of_sorted(n: Site) -> str:
    indices = n.let(_argsort(n, n.largest) + subscript(n.out[0].rank, {n.axis: f":{n.k}"}))
    return f"jnp.take_along_axis({n.x}, {indices}, {n.axis}), {indices}"


def _softmax(function: str) -> Speller:
    def write(n: Site) -> str:
        axes = tuple(range(n.out[0].rank)[n.axis :])
        return f"jax.nn.{function}({n.x}, {axes if n.flat else n.axis})"

    return write


def _normalized(n: Site) -> str:
    require_wide(n)
    norm = n.let(f"jnp.linalg.vector_norm({n.x}, axis={n.axis}, keepdims=True, ord={n.p})")
    return f"{n.x} / {f'jnp.maximum({norm}, 1e-12)' if n.guarded else norm}"


spell(
    "jax",
    reduce_sum=[_fold("jnp.sum", widens=True), _reduce("+", 0)],
    reduce_prod=[_fold("jnp.prod", widens=True), _reduce("*", 1)],
    reduce_any=[_fold("jnp.any"), _reduce("|", 0)],
    reduce_all=[_fold("jnp.all"), _reduce("&", 1)],
    reduce_mean=_fold("jnp.mean"),
    reduce_max=_fold("jnp.max"),
    reduce_min=_fold("jnp.min"),
    reduce_var=_variance,
    reduce_l1=_fold("jnp.sum", "jnp.abs({x})", widens=True),
    reduce_l2=_of_a_sum("jnp.sqrt", "{x} ** 2"),
    reduce_sum_square=_fold("jnp.sum", "{x} * {x}", widens=True),
    reduce_log_sum=_of_a_sum("jnp.log", "{x}"),
    reduce_log_sum_exp=_fold("jax.nn.logsumexp"),
    global_avg_pool=lambda n: f"{n.x}.mean({tuple(range(2, n.out[0].rank))}, keepdims=True)",
    global_max_pool=lambda n: f"{n.x}.max({tuple(range(2, n.out[0].rank))}, keepdims=True)",
    argmax=_arg_extreme("argmax"),
    argmin=_arg_extreme("argmin"),
    cumsum=_scans("sum", "add"),
    cumprod=_scans("prod", "multiply"),
    sort=lambda n: invoke("jnp.sort", n.x, n.axis, descending=bool(n.descending) or None),
    argsort=lambda n: _argsort(n, n.descending),
    top_k=[_top_k, _first_of_sorted],
    softmax=_softmax("softmax"),
    log_softmax=_softmax("log_softmax"),
    hardmax=only(
        lambda n: not n.flat,
        "jax.nn.one_hot(jnp.argmax({x}, {axis}), {x}.shape[{axis}], dtype={dtype}, axis={axis})",
    ),
    lp_normalize=_normalized,
)

widen("jax", BOOL, "reduce_sum reduce_max reduce_min cumsum")
