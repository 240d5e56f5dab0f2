"""Shapes, slices, gathers and scatters in JAX."""

from itertools import accumulate

from graphrift.ir.types import require, size_of
from graphrift.ops.layout import expanded_sizes, flattened_sizes, reshaped_sizes, with_new_axes
from graphrift.ops.padding import borders
from graphrift.ops.phrases import invoke, number
from graphrift.ops.record import spell
from graphrift.ops.rules import without_dim
from graphrift.ops.site import Site
from graphrift.ops.slicing import python_select, python_slice, slices_of
from graphrift.ops.subscripts import listed, only, subscript, unpacked

_METHODS = {"none": "set", "add": "add", "mul": "multiply", "max": "max", "min": "min"}


def _windows(n: Site) -> list[range]:
    parts = slices_of(n)
    windows = [range(size)[parts.get(axis, slice(None))] for axis, size in enumerate(n.types[0].sizes)]
    require(all(window and window.step > 0 for window in windows), "lax takes elements, going forward")
    return windows


def _lax_slice(n: Site) -> str:
    starts, limits, steps = zip(*((window.start, window.stop, window.step) for window in _windows(n)))
    return invoke("lax.slice", n.x, starts, limits, steps)


def _dynamic_slice(n: Site) -> str:
    windows = _windows(n)
    require(all(window.step == 1 for window in windows), "it takes no step")
    return invoke("lax.dynamic_slice", n.x, [window.start for window in windows], n.out[0].sizes)


def _pad(n: Site) -> str:
    require(min(n.pads) >= 0, "jnp.pad does not crop")
    rest = [f"constant_values={n.y}"] if n.has(1) else [] if n.mode == "constant" else [repr(n.mode)]
    return invoke("jnp.pad", n.x, borders(n.out[0].rank, n.pads, n.axes), *rest)


def _lax_pad(n: Site) -> str:
    require(n.mode == "constant", "lax.pad has one value")
    amounts = [(*pair, 0) for pair in borders(n.out[0].rank, n.pads, n.axes)]
    return invoke("lax.pad", n.x, n.y if n.has(1) else number(n, 0), amounts)


def _depth_to_space(n: Site) -> str:
    batch, _, height, width = n.types[0].sizes
    block, depth = n.blocksize, n.out[0].sizes[1]
    middle, perm = (block, block, depth), (0, 3, 4, 1, 5, 2)
    if n.mode == "CRD":
        middle, perm = (depth, block, block), (0, 1, 4, 2, 5, 3)
    return f"{n.x}.reshape{(batch, *middle, height, width)}.transpose{perm}.reshape{n.out[0].sizes}"


def _space_to_depth(n: Site) -> str:
    batch, depth, _, _ = n.types[0].sizes
    height, width = n.out[0].sizes[2:]
    perm = (0, 3, 5, 1, 2, 4) if n.mode == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = (batch, depth, height, n.blocksize, width, n.blocksize)
    return f"{n.x}.reshape{blocks}.transpose{perm}.reshape{n.out[0].sizes}"


def _one_hot(n: Site) -> str:
    places = n.x
    if (constant := n.value(0)) is None or (constant < 0).any():
        places = n.let(f"jnp.where({n.x} < 0, {n.x} + {n.depth}, {n.x})")
    return f"jax.nn.one_hot({places}, {n.depth}, dtype={n.dtype(n.to)}, axis={n.axis})"


def _covers(n: Site) -> bool:
    return without_dim(n.types[0].sizes, n.axis) == without_dim(n.types[1].sizes, n.axis)


def _places(n: Site) -> str:
    """The subscript of the elements that the indices name along their axis."""
    rank = n.types[0].rank
    grid = n.let(f"jnp.indices({n.y}.shape, sparse=True)") if rank > 1 else ""
    return listed(n.y if axis == n.axis % rank else f"{grid}[{axis}]" for axis in range(rank))


def _columns(n: Site, index: int, rows: str = "") -> str:
    depth = size_of(n.types[index].shape[-1])
    return listed(f"{rows or n.arg(index)}[..., {column}]" for column in range(depth))


def _gather_nd(n: Site) -> str:
    if not n.batch_dims:
        return n.x + _columns(n, 1)
    function = f"lambda data, rows: data{_columns(n, 1, 'rows')}"
    return f"{'jax.vmap(' * n.batch_dims}{function}{')' * n.batch_dims}({n.x}, {n.y})"


def _scatter_elements(n: Site) -> str:
    require(n.reduction in _METHODS and n.include_self, "JAX has no such reduction")
    return f"{n.x}.at{_places(n)}.{_METHODS[n.reduction]}({n.z})"


def _part(n: Site) -> range:
    return range(size_of(n.types[0].shape[n.axis]))[n.start : n.end : n.step]


def _slice_scatter(n: Site) -> str:
    part = _part(n)
    bounds = f"{part.start}:{part.stop}{f':{part.step}' * (part.step > 1)}"
    return f"{n.x}.at{subscript(n.out[0].rank, {n.axis: bounds})}.set({n.y})"


def _update_slice(n: Site) -> str:
    require(n.step == 1 and _part(n), "it writes neighbouring elements")
    return invoke("lax.dynamic_update_slice_in_dim", n.x, n.y, _part(n).start, n.axis % n.out[0].rank)


spell(
    "jax",
    reshape=lambda n: f"{n.x}.reshape({reshaped_sizes(n)})",
    flatten=lambda n: f"{n.x}.reshape({flattened_sizes(n)})",
    reshape_like="{x}.reshape({y}.shape)",
    transpose="jnp.transpose({x}, {perm})",
    squeeze=lambda n: invoke("jnp.squeeze", n.x, axis=n.axes and tuple(n.axes)),
    unsqueeze=["jnp.expand_dims({x}, {axes})", with_new_axes],
    expand=lambda n: f"jnp.broadcast_to({n.x}, {expanded_sizes(n)})",
    tile="jnp.tile({x}, {repeats})",
    repeat_interleave="jnp.repeat({x}, {repeats}, {axis})",
    depth_to_space=_depth_to_space,
    space_to_depth=_space_to_depth,
    concat="jnp.concatenate([{args}], {axis})",
    stack="jnp.stack([{args}], {axis})",
    split=[
        lambda n: unpacked(n, f"jnp.split({n.x}, {list(accumulate(n.split))[:-1]}, {n.axis})"),
        lambda n: unpacked(n, f"lax.split({n.x}, {n.split}, {n.axis % n.out[0].rank})"),
    ],
    unstack=lambda n: unpacked(n, f"jnp.unstack({n.x}, axis={n.axis})"),
    slice=[python_slice, _lax_slice, _dynamic_slice],
    select=[
        python_select,
        lambda n: invoke("lax.dynamic_index_in_dim", n.x, n.index, n.axis % n.types[0].rank, keepdims=False),
    ],
    flip=lambda n: f"jnp.flip({n.x}, {tuple(n.axes)})",
    roll="jnp.roll({x}, {shifts}, {axes})",
    diagonal="jnp.diagonal({x}, {offset}, {axis1}, {axis2})",
    pad=[_pad, _lax_pad],
    trilu=lambda n: f"jnp.{'triu' if n.upper else 'tril'}({n.x}, {n.k})",
    shape=lambda n: n.expand("jnp.array({x}.shape" + "[{start}:{end}]" * bool(n.given) + ", jnp.int64)"),
    size="jnp.array({x}.size, jnp.int64)",
    zeros_like="jnp.zeros_like({x})",
    ones_like="jnp.ones_like({x})",
    full_like="jnp.full_like({x}, {value})",
    positions="jnp.arange({x}.shape[{axis}], dtype=jnp.int64)",
    eye_like="jnp.eye(*{x}.shape, {k}, {dtype})",
    one_hot=_one_hot,
    gather=[
        lambda n: n.x + subscript(n.types[0].rank, {n.axis: n.y}),
        "jnp.take({x}, {y}, {axis})",
        "jnp.take({x}, {y}, {axis}, mode='wrap')",
    ],
    embedding=["{x}[{y}]", "jnp.take({x}, {y}, 0, mode='clip')"],
    gather_elements=[only(_covers, "jnp.take_along_axis({x}, {y}, {axis})"), lambda n: n.x + _places(n)],
    gather_nd=_gather_nd,
    scatter_nd=[
        lambda n: f"{n.x}.at{_columns(n, 1)}.{_METHODS[n.reduction]}({n.z})",
        only(
            lambda n: n.reduction == "none",
            lambda n: f"{n.x}.at{_columns(n, 1)}.set({n.z}, unique_indices=True)",
        ),
    ],
    scatter_nd_zeros=lambda n: f"jnp.zeros({n.shape}, {n.y}.dtype).at{_columns(n, 0)}.add({n.y})",
    scatter_elements=[
        _scatter_elements,
        only(
            lambda n: n.reduction == "none" and _covers(n),
            "jnp.put_along_axis({args}, {axis}, inplace=False)",
        ),
    ],
    index_add=lambda n: f"{n.x}.at{subscript(n.out[0].rank, {n.axis: n.y})}.add({n.z})",
    segment_sum="jax.ops.segment_sum({args}, {segments})",
    slice_scatter=[_slice_scatter, _update_slice],
    select_scatter=[
        lambda n: f"{n.x}.at{subscript(n.out[0].rank, {n.axis: str(n.index)})}.set({n.y})",
        lambda n: invoke("lax.dynamic_update_index_in_dim", n.x, n.y, n.index, n.axis % n.out[0].rank),
    ],
)
