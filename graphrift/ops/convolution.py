"""Convolutions in up to three dimensions, with ONNX's layouts and attributes."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from graphrift.ir.types import FLOATS, Array, Shape, TensorType, require, size_of
from graphrift.ops.phrases import FUNCTIONAL, invoke, operands
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal
from graphrift.ops.record import define
from graphrift.ops.rules import same_dtype
from graphrift.ops.site import Site
from graphrift.ops.subscripts import only
from graphrift.ops.windows import (
    DEFAULTS,
    RANKS,
    Window,
    channels_first,
    channels_last,
    propose_window,
    site_window,
    tf_padded,
)


def _window(x: TensorType, weight: TensorType, attrs: Mapping[str, Any]) -> Window:
    require(weight.rank == x.rank and weight.size, "the weight has the input's rank, and elements")
    kernel = weight.sizes[2:]
    require(attrs["kernel_shape"] is None or tuple(attrs["kernel_shape"]) == kernel, "kernel_shape is wrong")
    require(attrs["group"] >= 1 and weight.sizes[0] % attrs["group"] == 0, "the groups are uneven")
    return Window.of(kernel, attrs)


def _biased(result: Array, bias: Array | None) -> Array:
    return result if bias is None else result + bias.reshape(-1, *[1] * (result.ndim - 2))


@operands(2, 3)
def _infer_conv(
    x: TensorType, weight: TensorType, bias: TensorType | None = None, **attrs: Any
) -> TensorType:
    window = _window(x, weight, attrs)
    require(x.shape[1] == weight.sizes[1] * attrs["group"], "the channels differ")
    require(bias is None or bias.shape == weight.shape[:1], "the bias has one element a channel")
    return TensorType(same_dtype(x, weight, bias), (x.shape[0], weight.shape[0], *window.result(x.shape)))


def _conv(x: Array, weight: Array, bias: Array | None = None, *, group: int, **attrs: Any) -> Array:
    filters = weight.reshape(group, -1, *weight.shape[1:])
    total: Any = 0
    for place, met in Window.of(weight.shape[2:], attrs).taps(x):
        total = total + filters[(..., *place)] @ met.reshape(len(x), group, weight.shape[1], -1)
    return _biased(total.reshape(len(x), len(weight), *met.shape[2:]), bias)


def _propose_groups(g: Proposer, x: Value) -> tuple[int, int, int | None]:
    """Input channels, output channels, and the attribute."""
    channels = size_of(x.shape[1])
    if g.draw.chance(0.3):
        group = g.draw.choice([count for count in range(1, channels + 1) if channels % count == 0])
        return channels, group * g.draw.choice((1, 1, 2)), group
    return channels, g.draw.choice((8, 16)) if g.draw.chance(0.1) else g.size(), None


def _propose_conv(g: Proposer, x: Value) -> Proposal:
    channels, outputs, group = _propose_groups(g, x)
    kernel, attrs = propose_window(g, x, pooling=False)
    weight = g.weight(x.dtype, (outputs, channels // (group or 1), *kernel))
    bias = g.weight(x.dtype, (outputs,)) if g.draw.chance(0.6) else None
    return proposal(
        x, weight, bias, group=group, kernel_shape=kernel if g.draw.chance(0.5) else None, **attrs
    )


def _site_window(n: Site) -> Window:
    return site_window(n, n.types[1].sizes[2:])


def _torch_keywords(n: Site) -> dict[str, Any]:
    return {"stride": n.strides, "dilation": n.dilations, "groups": n.given.get("group")}


def _torch_conv(n: Site) -> str:
    window, x = _site_window(n), n.x
    pairs = window.paddings(n.types[0].shape)
    padding: Any = None
    if window.auto_pad == "VALID" or (window.auto_pad == "SAME_UPPER" and max(window.strides) == 1):
        padding = "same" if window.same else "valid"
    elif any(before != after for before, after in pairs):
        x = n.let(f"{FUNCTIONAL}.pad({x}, {[pad for pair in reversed(pairs) for pad in pair]})")
    elif np.any(pairs):
        padding = [before for before, _ in pairs]
    return invoke(f"{FUNCTIONAL}.conv{window.rank}d", x, *n.args[1:], padding=padding, **_torch_keywords(n))


def _tf_filters(n: Site) -> str:
    return f"tf.transpose({n.y}, {[*range(2, n.types[1].rank), 1, 0]})"


def _tf_finish(n: Site, result: str) -> str:
    result = n.let(result)
    return channels_first(n.let(f"tf.nn.bias_add({result}, {n.z})") if n.has(2) else result, n.out[0].rank)


def _tf_conv(n: Site) -> str:
    window = _site_window(n)
    require(not window.dilated or max(window.strides) == 1, "TensorFlow does not stride a dilated kernel")
    x, padding = tf_padded(n, window)
    function = f"tf.nn.conv{window.rank}d"
    return _tf_finish(
        n, invoke(function, x, _tf_filters(n), list(window.strides), repr(padding), dilations=n.dilations)
    )


def _tf_depthwise(n: Site) -> str:
    window = _site_window(n)
    require(window.rank == 2 and n.group == n.types[0].shape[1], "it takes one group a channel")
    require(len(set(window.strides)) == 1, "it takes one stride")
    require(not window.dilated or window.strides[0] == 1, "TensorFlow does not stride a dilated kernel")
    x, padding = tf_padded(n, window)
    filters = f"tf.reshape({_tf_filters(n)}, {[*window.kernel, n.group, -1]})"
    strides = [1, *window.strides, 1]
    return _tf_finish(
        n, invoke("tf.nn.depthwise_conv2d", x, filters, strides, repr(padding), dilations=n.dilations)
    )


define(
    "conv",
    FLOATS,
    family="linear",
    infer=_infer_conv,
    reference=_conv,
    propose=_propose_conv,
    defaults={**DEFAULTS, "group": 1, "kernel_shape": None},
    ranks=RANKS,
    onnx="Conv",
    torch=_torch_conv,
    tf=[_tf_conv, _tf_depthwise],
)


def _uncropped(window: Window, shape: Shape, output_padding: Any) -> Shape:
    extras = (0,) * window.rank if output_padding is None else output_padding
    require(len(extras) == window.rank, "output_padding has one entry an axis")
    require(
        all(0 <= extra < stride for extra, stride in zip(extras, window.strides)), "output_padding is wrong"
    )
    require(0 not in shape, "frameworks disagree on empty images")
    return tuple(
        (dim - 1) * window.strides[axis] + window.span(axis) + extras[axis] if isinstance(dim, int) else None
        for axis, dim in enumerate(shape[2:])
    )


def crops_of(window: Window) -> list[tuple[int, int]]:
    """SAME crops what a convolution would pad an image by whose size is a multiple of the stride."""
    return [window.padding(axis, stride) for axis, stride in enumerate(window.strides)]


def _cropped(window: Window, full: Shape) -> Shape:
    dims = [dim - sum(pair) if isinstance(dim, int) else None for dim, pair in zip(full, crops_of(window))]
    require(all(dim is None or dim > 0 for dim in dims), "the padding leaves nothing")
    return tuple(dims)


@operands(2, 3)
def _infer_transposed(
    x: TensorType, weight: TensorType, bias: TensorType | None = None, **attrs: Any
) -> TensorType:
    window = _window(x, weight, attrs)
    outputs = weight.sizes[1] * attrs["group"]
    require(not (window.same and attrs["output_padding"]), "SAME decides the size alone")
    require(x.shape[1] == weight.shape[0], "the channels differ")
    require(bias is None or bias.shape == (outputs,), "the bias has one element a channel")
    spatial = _cropped(window, _uncropped(window, x.shape, attrs["output_padding"]))
    return TensorType(same_dtype(x, weight, bias), (x.shape[0], outputs, *spatial))


def _transposed(x: Array, weight: Array, bias: Array | None = None, *, group: int, **attrs: Any) -> Array:
    window = Window.of(weight.shape[2:], attrs)
    full = _uncropped(window, x.shape, attrs["output_padding"])
    result: Any = np.zeros((len(x), weight.shape[1] * group, *map(size_of, full)))
    filters: Any = weight.reshape(group, -1, *weight.shape[1:])
    grouped = x.reshape(len(x), group, filters.shape[1], -1)
    for place in product(*map(range, window.kernel)):
        spread = filters[(..., *place)].swapaxes(1, 2) @ grouped
        result[window.reach(place, x.shape[2:])] += spread.reshape(len(x), -1, *x.shape[2:])
    kept = (
        slice(start, start + size_of(dim))
        for (start, _), dim in zip(crops_of(window), _cropped(window, full))
    )
    return _biased(result[(..., *kept)], bias)


def _propose_transposed(g: Proposer, x: Value) -> Proposal:
    channels, outputs, group = _propose_groups(g, x)
    kernel, attrs = propose_window(g, x, pooling=True)
    if attrs["strides"] and not attrs.get("auto_pad", "").startswith("SAME") and g.draw.chance(0.5):
        attrs["output_padding"] = [g.draw.integer(0, stride - 1) for stride in attrs["strides"]]
    weight = g.weight(x.dtype, (channels, outputs // (group or 1), *kernel))
    bias = g.weight(x.dtype, (outputs,)) if g.draw.chance(0.6) else None
    return proposal(
        x, weight, bias, group=group, kernel_shape=kernel if g.draw.chance(0.5) else None, **attrs
    )


def _torch_transposed(n: Site) -> str:
    window = _site_window(n)
    require(not window.same, "torch pads by numbers")
    require(window.pads[: window.rank] == window.pads[window.rank :], "torch pads both sides alike")
    keywords = {"padding": n.pads and n.pads[: window.rank], "output_padding": n.output_padding}
    return invoke(f"{FUNCTIONAL}.conv_transpose{window.rank}d", *n.args, **keywords, **_torch_keywords(n))


def _tf_transposed(n: Site) -> str:
    window, shape = _site_window(n), n.types[0].shape
    require(n.group == 1 and not window.dilated, "the CPU kernel takes no groups or dilations")
    require(window.rank < 3, "volumes have other functions")
    full = [size_of(dim) for dim in _uncropped(window, shape, n.output_padding)]
    batch = shape[0] if isinstance(shape[0], int) else f"tf.shape({n.x})[0]"
    sizes = f"[{', '.join(map(str, [batch, *full, n.out[0].shape[1]]))}]"
    x = n.let(channels_last(n.x, len(shape)))
    text = invoke(
        f"tf.nn.conv{window.rank}d_transpose", x, _tf_filters(n), sizes, list(window.strides), "'VALID'"
    )
    if np.any(crops_of(window)):
        crops = (f"{before}:{size - after}" for size, (before, after) in zip(full, crops_of(window)))
        text += f"[:, {', '.join(crops)}]"
    return _tf_finish(n, text)


define(
    "conv_transpose",
    FLOATS,
    family="linear",
    infer=_infer_transposed,
    reference=_transposed,
    propose=_propose_transposed,
    defaults={**DEFAULTS, "group": 1, "kernel_shape": None, "output_padding": None},
    ranks=RANKS,
    # Before opset 11, SAME put the odd element on the other side.
    onnx=only(lambda n: n.opset >= 11 or not _site_window(n).same, "ConvTranspose"),
    torch=_torch_transposed,
    tf=_tf_transposed,
)
