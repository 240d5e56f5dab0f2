"""Products, convolutions, pooling, normalization and quantization in JAX."""

from collections.abc import Sequence
from math import prod

import numpy as np

from graphrift.emit.jax_source.primitives import lowest, zero
from graphrift.ir.types import INDICES, require, size_of
from graphrift.ops.convolution import crops_of
from graphrift.ops.phrases import along, invoke, require_wide
from graphrift.ops.quantization import RANGES
from graphrift.ops.record import spell, widen
from graphrift.ops.site import Site
from graphrift.ops.subscripts import only
from graphrift.ops.windows import Window, site_window


def _dot_general(n: Site) -> str:
    left, right = n.types[0].shape, n.types[1].shape
    batch = tuple(range(len(right) - 2))
    require(not batch or left[:-2] == right[:-2], "it does not broadcast")
    contracted = ((len(left) - 1,), (len(batch),))
    return invoke("lax.dot_general", n.x, n.y, (contracted, (batch, batch)))


def _gemm(n: Site) -> str:
    text = f"{n.x}{'.T' * n.transA} @ {n.y}{'.T' * n.transB}"
    text = text if n.alpha == 1 else f"{n.alpha} * ({text})"
    return text if not n.has(2) else f"{text} + {f'{n.beta} * ' * (n.beta != 1)}{n.z}"


def _biased(n: Site, text: str) -> str:
    return f"{text} + {along(n, 2, 1)}" if n.has(2) else text


def _convolved(n: Site, x: str, weight: str, layouts: Sequence[str] | None = None) -> str:
    window = site_window(n, n.types[1].sizes[2:])
    named = {"SAME_UPPER": "SAME", "SAME_LOWER": "SAME_LOWER", "VALID": "VALID"}.get(window.auto_pad)
    padding = window.paddings(n.types[0].shape)
    return invoke(
        "lax.conv_general_dilated",
        x,
        weight,
        window.strides,
        repr(named or padding),
        rhs_dilation=n.dilations,
        dimension_numbers=layouts,
        feature_group_count=n.given.get("group"),
    )


def _conv_channels_last(n: Site) -> str:
    """As Flax lays its images and kernels out."""
    rank = n.types[0].rank
    space = "DHW"[2 - rank :]
    x = n.let(f"jnp.moveaxis({n.x}, 1, -1)")
    weight = n.let(f"{n.y}.transpose{(*range(2, rank), 1, 0)}")
    result = n.let(_convolved(n, x, weight, (f"N{space}C", f"{space}IO", f"N{space}C")))
    return f"jnp.moveaxis({result}{f' + {n.z}' if n.has(2) else ''}, -1, 1)"


def _transposed_padding(n: Site, window: Window) -> list[tuple[int, int]]:
    extras = n.output_padding or [0] * window.rank
    return [
        (window.span(axis) - 1 - before, window.span(axis) - 1 - after + extras[axis])
        for axis, (before, after) in enumerate(crops_of(window))
    ]


def _conv_transpose(n: Site) -> str:
    require(n.group == 1, "it takes no groups")
    window = site_window(n, n.types[1].sizes[2:])
    space = "DHW"[-window.rank :]
    text = invoke(
        "lax.conv_transpose",
        n.x,
        n.y,
        window.strides,
        _transposed_padding(n, window),
        rhs_dilation=n.dilations,
        dimension_numbers=(f"NC{space}", f"OI{space}", f"NC{space}"),
        transpose_kernel=True,
    )
    return _biased(n, text)


def _conv_of_spread_input(n: Site) -> str:
    window = site_window(n, n.types[1].sizes[2:])
    space = "DHW"[-window.rank :]
    weight = n.let(f"jnp.concatenate(jnp.split({n.y}, {n.group}), 1)") if n.group > 1 else n.y
    text = invoke(
        "lax.conv_general_dilated",
        n.x,
        n.let(f"jnp.flip({weight}, {tuple(range(2, window.rank + 2))})"),
        (1,) * window.rank,
        _transposed_padding(n, window),
        lhs_dilation=window.strides,
        rhs_dilation=n.dilations,
        dimension_numbers=(f"NC{space}", f"IO{space}", f"NC{space}"),
        feature_group_count=n.given.get("group"),
    )
    return _biased(n, text)


def _pooled(n: Site, x: str, combine: str = "lax.add", *, padded: bool = False) -> str:
    """With `padded`, `x` has its padding already, and lacks only what `ceil_mode` lets a window overhang."""
    window, shape = site_window(n, n.kernel_shape), n.types[0].shape
    pairs = []
    for axis, (before, after) in enumerate(window.paddings(shape)):
        overhang = 0
        if window.ceil_mode:
            reach = (size_of(n.out[0].shape[axis + 2]) - 1) * window.strides[axis] + window.span(axis)
            overhang = max(0, reach - before - size_of(shape[axis + 2]) - after)
        pairs.append((0, overhang) if padded else (before, after + overhang))
    return invoke(
        "lax.reduce_window",
        x,
        zero(n) if combine == "lax.add" else lowest(n),
        combine,
        (1, 1, *window.kernel),
        (1, 1, *window.strides),
        [(0, 0), (0, 0), *pairs],
        window_dilation=(1, 1, *window.dilations) if window.dilated else None,
    )


def _avg_pool(n: Site) -> str:
    window = site_window(n, n.kernel_shape)
    pairs, total = window.paddings(n.types[0].shape), n.let(_pooled(n, n.x))
    if not window.ceil_mode and (n.count_include_pad or not np.any(pairs)):
        return f"{total} / {prod(window.kernel)}"
    ones = f"jnp.ones_like({n.x})"
    if n.count_include_pad:
        ones = f"jnp.pad({ones}, {[(0, 0), (0, 0), *pairs]}, constant_values=1)"
    return f"{total} / {n.let(_pooled(n, ones, padded=n.count_include_pad))}"


def _lp_pool(n: Site) -> str:
    require_wide(n)
    return f"{n.let(_pooled(n, f'jnp.abs({n.x}) ** {n.p}'))} ** (1 / {n.p})"


def _lrn(n: Site) -> str:
    require_wide(n)
    squares = n.let(f"lax.reduce_window({n.x} ** 2, 0.0, lax.add, (1, {n.size}, 1, 1), (1, 1, 1, 1), 'SAME')")
    return f"{n.x} / ({n.bias} + {n.alpha / n.size} * {squares}) ** {n.beta}"


def _resize(n: Site) -> str:
    methods = {"round_prefer_ceil": "nearest", "linear": "linear"}
    method = methods.get(n.nearest_mode if n.mode == "nearest" else n.mode)
    require(method and n.coordinate_transformation_mode == "half_pixel", "JAX has no such mode")
    whole = not n.scales or not np.any(np.multiply(n.types[0].sizes[2:], n.scales) % 1)
    require(whole, "JAX takes the scale from the sizes")
    return f"jax.image.resize({n.x}, {n.out[0].sizes}, {method!r}, antialias=False)"


def _standardized(n: Site, x: str, axes: Sequence[int]) -> str:
    require_wide(n)
    return f"jax.nn.standardize({x}, {tuple(axes)}, epsilon={n.epsilon})"


def _affine(n: Site, text: str) -> str:
    return text + (f" * {n.y}" if n.has(1) else "") + (f" + {n.z}" if n.has(2) else "")


def _by_channel(n: Site, text: str) -> str:
    return f"{text} * {along(n, 1, 1)} + {along(n, 2, 1)}"


def _trailing(n: Site) -> tuple[int, ...]:
    return tuple(range(n.types[0].rank)[n.axis :])


def _layer_norm_steps(n: Site) -> str:
    require_wide(n)
    mean = n.let(f"{n.x}.mean({_trailing(n)}, keepdims=True)")
    inverse = n.let(f"lax.rsqrt({n.x}.var({_trailing(n)}, keepdims=True) + {n.epsilon})")
    return ", ".join([_affine(n, f"({n.x} - {mean}) * {inverse}"), mean, inverse][: n.outputs])


def _rms_norm(n: Site) -> str:
    require_wide(n)
    return _affine(n, f"{n.x} * lax.rsqrt(jnp.mean({n.x} ** 2, {_trailing(n)}, keepdims=True) + {n.epsilon})")


def _group_norm(n: Site) -> str:
    groups = n.let(f"{n.x}.reshape({n.size_of(0, 0)}, {n.num_groups}, -1)")
    return _by_channel(n, f"{_standardized(n, groups, [2])}.reshape({n.x}.shape)")


def _attention(n: Site) -> str:
    """JAX has the heads behind the length, and takes the softmax in float32."""
    query, _, value = (type_.shape for type_ in n.types[:3])
    require(len(query) == 4 and query[-1] == value[-1] and not n.blank_rows, "JAX defines no such attention")
    require(n.out[0].dtype in ("float32", "bfloat16"), "it would lose digits, or has no kernel")
    mask = [f"{'mask' if n.types[3].dtype == 'bool' else 'bias'}={n.arg(3)}"] if n.has(3) else []
    operands = (f"{x}.swapaxes(1, 2)" for x in n.args[:3])
    causal = bool(n.is_causal) or None
    text = invoke("jax.nn.dot_product_attention", *operands, *mask, scale=n.scale, is_causal=causal)
    return f"{text}.swapaxes(1, 2)"


def _attention_steps(n: Site) -> str:
    require(n.types[0].shape[:-2] == n.types[1].shape[:-2] and not n.blank_rows, "the steps do not do this")
    require_wide(n)
    scores = n.let(f"{n.x} @ {n.y}.mT * {n.scale or size_of(n.types[0].shape[-1]) ** -0.5}")
    if n.is_causal:
        scores = n.let(f"jnp.where(jnp.tri(*{scores}.shape[-2:], dtype=bool), {scores}, -1e9)")
    elif n.has(3):
        kept = n.types[3].dtype == "bool"
        scores = n.let(f"jnp.where({n.arg(3)}, {scores}, -1e9)" if kept else f"{scores} + {n.arg(3)}")
    return f"jax.nn.softmax({scores}) @ {n.z}"


def _zero_point(n: Site, sign: str) -> str:
    return f" {sign} {along(n, 2, n.axis)}.astype(jnp.float32)" if n.has(2) else ""


def _quantized(n: Site) -> str:
    """The integers, still as floats."""
    limits = RANGES[n.types[2].dtype if n.has(2) else "uint8"]
    return n.let(
        invoke("jnp.clip", f"jnp.round({n.x} / {along(n, 1, n.axis)}){_zero_point(n, '+')}", *limits)
    )


def _dequantized(n: Site, steps: str) -> str:
    return f"({steps}{_zero_point(n, '-')}) * {along(n, 1, n.axis)}"


def _widened_product(n: Site) -> str:
    factors = (
        " - ".join(f"{n.arg(index)}.astype(jnp.int32)" for index in (side, side + 2) if n.has(index))
        for side in (0, 1)
    )
    return invoke("jnp.matmul", *factors)


spell(
    "jax",
    matmul=["{x} @ {y}", _dot_general],
    gemm=_gemm,
    linear=lambda n: f"{n.x} @ {n.y}.T" + (f" + {n.z}" if n.has(2) else ""),
    einsum="jnp.einsum({equation}, {args})",
    conv=[lambda n: _biased(n, _convolved(n, n.x, n.y)), _conv_channels_last],
    conv_transpose=[_conv_transpose, _conv_of_spread_input],
    max_pool=lambda n: _pooled(n, n.x, "lax.max"),
    avg_pool=_avg_pool,
    lp_pool=_lp_pool,
    lrn=_lrn,
    resize=_resize,
    layer_norm=[
        only(lambda n: n.outputs == 1, lambda n: _affine(n, _standardized(n, n.x, _trailing(n)))),
        _layer_norm_steps,
    ],
    rms_norm=_rms_norm,
    batch_norm=lambda n: _by_channel(
        n, f"({n.x} - {along(n, 3, 1)}) * lax.rsqrt({along(n, 4, 1)} + {n.epsilon})"
    ),
    instance_norm=lambda n: _by_channel(n, _standardized(n, n.x, range(2, n.out[0].rank))),
    group_norm=_group_norm,
    attention=[_attention, _attention_steps],
    quantize=lambda n: f"{_quantized(n)}.astype({n.dtype(n.out[0].dtype)})",
    fake_quantize=lambda n: _dequantized(n, _quantized(n)),
    dequantize=lambda n: _dequantized(n, f"{n.x}.astype(jnp.float32)"),
    matmul_integer=[
        _widened_product,
        only(
            lambda n: len(n.types) == 2 and n.types[0].dtype == n.types[1].dtype,
            "jnp.matmul({args}, preferred_element_type=jnp.int32)",
        ),
    ],
)

widen("jax", ("int16", "int8", "uint8"), "matmul")
widen("jax", INDICES, "einsum")
