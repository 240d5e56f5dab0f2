"""Resizing the spatial axes of an image, in the modes that the frameworks define exactly."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from graphrift.ir.types import FLOATS, Array, Shape, TensorType, require, size_of
from graphrift.ops.phrases import FUNCTIONAL, invoke, operands
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal
from graphrift.ops.record import Alias, define
from graphrift.ops.site import Site
from graphrift.ops.windows import RANKS, channels_first, channels_last

COORDINATES = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
MODES = {
    "mode": "nearest",
    "coordinate_transformation_mode": "half_pixel",
    "nearest_mode": "round_prefer_floor",
}


def _spatial(shape: Shape, sizes: Sequence[int] | None, scales: Sequence[float] | None) -> Shape:
    require((sizes is None) != (scales is None), "either sizes or scales are given")
    require(len(sizes or scales or ()) == len(shape) - 2 and 0 not in shape, "each spatial axis is resized")
    require(all(scale > 0 and scale * 8 % 1 == 0 for scale in scales or ()), "a scale is exact in float32")
    dims: Sequence[Any] = sizes or [
        dim * s if isinstance(dim, int) else None for dim, s in zip(shape[2:], scales or ())
    ]
    require(all(dim is None or dim >= 1 for dim in dims), "nothing is left")
    return tuple(None if dim is None else int(dim) for dim in dims)


@operands(1)
def _infer(
    x: TensorType,
    *,
    sizes: Any,
    scales: Any,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str,
) -> TensorType:
    known = mode in ("nearest", "linear", "cubic") and coordinate_transformation_mode in COORDINATES
    require(known and nearest_mode in ROUNDINGS, "a mode is unknown")
    require(mode == "nearest" or x.dtype in FLOATS, "only floats are interpolated")
    require(mode != "cubic" or x.rank == 4, "cubic is for images")
    return x.shaped((*x.shape[:2], *_spatial(x.shape, sizes, scales)))


def _cubic_weights(source: Array, size: int) -> Array:
    """Keys' kernel with a = -0.75. A tap outside the image reads the pixel at its edge."""
    taps = np.floor(source) + np.arange(-1, 3)[:, None]
    d, a = np.abs(source - taps), -0.75
    kernel = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    weights = np.zeros((size, len(source)))
    np.add.at(weights, (taps.clip(0, size - 1).astype(int), np.arange(len(source))), kernel)
    return weights


def _resize(
    x: Array, sizes: Any, scales: Any, mode: str, coordinate_transformation_mode: str, nearest_mode: str
) -> Array:
    for axis, new in enumerate(map(size_of, _spatial(x.shape, sizes, scales)), 2):
        old = x.shape[axis]
        corners = coordinate_transformation_mode == "align_corners"
        scale = Fraction(scales[axis - 2]) if scales else Fraction(new, old)
        require(not corners or new == old * scale > 1, "the corners are not defined")
        ratio = Fraction(old - 1, new - 1) if corners else 1 / scale
        half = 0.5 * coordinate_transformation_mode.endswith("half_pixel")
        source = (np.arange(new) + half) * float(ratio) - half
        source *= new > 1 or coordinate_transformation_mode != "pytorch_half_pixel"
        if mode == "cubic":
            x = np.moveaxis(np.moveaxis(x, axis, -1) @ _cubic_weights(source, old), -1, axis)
            continue
        source = np.clip(source, 0, old - 1)
        if mode == "nearest":
            rounded = ROUNDINGS[nearest_mode]
            below, above = (rounded(source + nudge)[source > 0] for nudge in (-1e-4, 1e-4))
            exact = (ratio.numerator * ratio.denominator).bit_count() == 1
            require(exact or (below == above).all(), "rounding decides which pixel is nearest")
            x = x.take(rounded(source).astype(np.int64), axis)
        else:
            weights = np.maximum(0, 1 - np.abs(source - np.arange(old)[:, None]))
            x = np.moveaxis(np.moveaxis(x, axis, -1) @ weights, -1, axis)
    return x


def _propose(g: Proposer, x: Value) -> Proposal:
    mode = g.draw.choice((None, "nearest", *(("linear", "linear", "cubic") if x.dtype in FLOATS else ())))
    coordinates, rounding = g.draw.choice((None, *COORDINATES)), None
    if mode in (None, "nearest"):
        usual = [("asymmetric", "floor"), (None, "round_prefer_ceil")]
        coordinates, rounding = g.draw.choice([*usual, (coordinates, g.draw.choice((None, *ROUNDINGS)))])
    attrs: dict[str, Any] = {"sizes": [g.draw.integer(1, 8) for _ in x.shape[2:]]}
    if g.draw.chance(0.6):
        attrs = {"scales": [g.draw.choice((2.0, 2.0, 2.0, 1.0, 0.5, 1.5, 4.0)) for _ in x.shape[2:]]}
    return proposal(x, mode=mode, coordinate_transformation_mode=coordinates, nearest_mode=rounding, **attrs)


def _onnx(n: Site) -> str:
    attrs = {name: n.given.get(name) for name in MODES}
    if n.opset < 11:
        repeats = n.scales and not any(scale % 1 for scale in n.scales)
        require(repeats and _convention(n) == ("floor", "asymmetric"), "this opset defines only repetition")
        scales = n.literal([1, 1, *n.scales], "float32")
        return n.call("Resize" if n.opset == 10 else "Upsample", n.x, scales, mode=attrs["mode"])
    unused = n.literal([], "float32") if n.opset < 13 else ""
    if n.scales:
        return n.call("Resize", n.x, unused, n.literal([1, 1, *n.scales], "float32"), **attrs)
    return n.call("Resize", n.x, unused, unused, n.literal(n.out[0].sizes), **attrs)


def _convention(n: Site) -> tuple[str, str]:
    """Only ONNX defines a fraction of a pixel, and a single one where the two centred modes differ."""
    coordinates = n.coordinate_transformation_mode.removeprefix("pytorch_")
    for x in n.values(0):
        sizes = n.sizes or np.multiply(x.shape[2:], n.scales)
        single = coordinates != n.coordinate_transformation_mode and 1 in sizes
        require(not (single or np.any(np.mod(sizes, 1))), "only ONNX defines this")
    return n.nearest_mode if n.mode == "nearest" else n.mode, coordinates


def _torch(n: Site) -> str:
    linear = {3: "linear", 4: "bilinear", 5: "trilinear"}[n.out[0].rank]
    forms: dict[tuple[str, str], dict[str, Any]] = {
        ("floor", "asymmetric"): {},
        ("round_prefer_ceil", "half_pixel"): {"mode": "nearest-exact"},
        ("linear", "half_pixel"): {"mode": linear},
        ("linear", "align_corners"): {"mode": linear, "align_corners": True},
        ("cubic", "half_pixel"): {"mode": "bicubic"},
        ("cubic", "align_corners"): {"mode": "bicubic", "align_corners": True},
    }
    require(_convention(n) in forms, "torch has no such mode")
    return invoke(
        f"{FUNCTIONAL}.interpolate", n.x, size=n.sizes, scale_factor=n.scales, **forms[_convention(n)]
    )


def _tf(n: Site) -> str:
    forms = {
        ("floor", "asymmetric"): "tf.compat.v1.image.resize_nearest_neighbor({}, {})",
        ("round_prefer_ceil", "half_pixel"): "tf.image.resize({}, {}, 'nearest')",
        ("linear", "half_pixel"): "tf.image.resize({}, {})",
        ("linear", "asymmetric"): "tf.compat.v1.image.resize_bilinear({}, {})",
        ("linear", "align_corners"): "tf.compat.v1.image.resize_bilinear({}, {}, align_corners=True)",
    }
    require(_convention(n) in forms and n.out[0].rank == 4, "TensorFlow has no such mode")
    require(n.mode == "nearest" or n.out[0].dtype == "float32", "interpolation returns float32")
    sizes = [size_of(dim) for dim in n.out[0].shape[2:]]
    return channels_first(n.let(forms[_convention(n)].format(channels_last(n.x, 4), sizes)), 4)


define(
    "resize",
    FLOATS,
    family="linear",
    infer=_infer,
    reference=_resize,
    propose=_propose,
    defaults={"sizes": None, "scales": None, **MODES},
    ranks=RANKS,
    alias=Alias.MAYBE,
    also={"onnx": ("uint8", "int8", "int32"), "torch": ("uint8",), "tf": ("uint8", "int32")},
    onnx=_onnx,
    torch=_torch,
    tf=_tf,
)
