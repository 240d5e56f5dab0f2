"""Control flow and JAX's transformations."""

from graphrift.ir.types import require
from graphrift.ops.control_flow import counting_body, initial_values, trips_of
from graphrift.ops.phrases import invoke
from graphrift.ops.record import spell, widen
from graphrift.ops.site import Site
from graphrift.ops.subscripts import listed, unpacked


def _cond(n: Site) -> str:
    return unpacked(n, invoke("lax.cond", n.x, n.body(n.then_branch), n.body(n.else_branch), *n.args[1:]))


def _switch(n: Site) -> str:
    branches = listed(map(n.body, (n.else_branch, n.then_branch)))
    return unpacked(n, invoke("lax.switch", f"{n.x}.astype(jnp.int32)", branches, *n.args[1:]))


def _while_loop(n: Site) -> str:
    going = f"lambda state: state[-1] {'<' if n.step > 0 else '>'} {n.stop}"
    step = f"lambda state: {n.body(counting_body(n))}(*state)"
    return invoke("lax.while_loop", going, step, listed(initial_values(n)))


def _fori_loop(n: Site, unroll: int | None = None) -> str:
    step = f"lambda _, state: {n.body(counting_body(n))}(*state)"
    return invoke("lax.fori_loop", 0, trips_of(n), step, listed(initial_values(n)), unroll=unroll)


def _scan_of_counts(n: Site) -> str:
    require(trips_of(n), "without jit, a scan needs a trip")
    dtype = n.out[-1].dtype
    step = f"lambda state, i: ({n.body(n.given['body'])}(i, *state), None)"
    counts = invoke("jnp.arange", n.start, n.stop, n.step, n.dtype(dtype))
    carried = n.let(f"lax.scan({step}, {listed(n.args)}, {counts})[0]")
    return f"*{carried}, {n.literal(n.start + trips_of(n) * n.step, dtype)}"


def _body(n: Site) -> str:
    return n.body(n.given["body"])


def _grad(n: Site, wrapper: str = "{}") -> str:
    return f"jax.grad(lambda x: jnp.sum({wrapper.format(_body(n))}(x)[0] * {n.y}))({n.x})"


def _vmap(n: Site, wrapper: str = "{}") -> str:
    axes = None if set(n.in_axes) == {0} else tuple(n.in_axes)
    function = invoke("jax.vmap", wrapper.format(_body(n)), in_axes=axes, out_axes=n.given.get("out_axis"))
    return unpacked(n, invoke(function, *n.args))


def _scan(n: Site, unroll: int | None = None) -> str:
    return invoke("lax.scan", _body(n), n.x, n.y, reverse=bool(n.reverse) or None, unroll=unroll)


spell(
    "jax",
    cond=[_cond, _switch],
    loop=[_while_loop, _fori_loop, lambda n: _fori_loop(n, unroll=2), _scan_of_counts],
    scan=[_scan, lambda n: _scan(n, unroll=2)],
    vmap=[_vmap, lambda n: _vmap(n, "jax.jit({})")],
    gradient=[
        _grad,
        lambda n: f"jax.vjp({_body(n)}, {n.x})[1]([{n.y}])[0]",
        lambda n: _grad(n, "jax.checkpoint({})"),
        lambda n: f"jnp.tensordot({n.y}, jax.jacfwd({_body(n)})({n.x})[0], {n.types[1].rank})",
    ],
)
widen("jax", ("float64",), "cond loop")
