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
    # A fraction of a pixel, or a single one, is where the frameworks' formulas part.
    require(all(dim is None or (dim > 1 and dim % 1 == 0) for dim in dims), "a size is whole and above 1")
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
    known = mode in ("nearest", "linear") and coordinate_transformation_mode in COORDINATES
    require(known and nearest_mode in ROUNDINGS, "a mode is unknown")
    return x.shaped((*x.shape[:2], *_spatial(x.shape, sizes, scales)))


def _resize(
    x: Array, sizes: Any, scales: Any, mode: str, coordinate_transformation_mode: str, nearest_mode: str
) -> Array:
    for axis, new in enumerate(map(size_of, _spatial(x.shape, sizes, scales)), 2):
        old = x.shape[axis]
        corners = coordinate_transformation_mode == "align_corners"
        ratio = Fraction(old - 1, new - 1) if corners else Fraction(old, new)
        half = 0.5 * coordinate_transformation_mode.endswith("half_pixel")
        source = np.clip((np.arange(new) + half) * float(ratio) - half, 0, old - 1)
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
    mode = g.draw.choice((None, "nearest", "linear", "linear"))
    coordinates, rounding = g.draw.choice((None, *COORDINATES)), None
    if mode != "linear":
        usual = [("asymmetric", "floor"), (None, "round_prefer_ceil")]
        coordinates, rounding = g.draw.choice([*usual, (coordinates, g.draw.choice((None, *ROUNDINGS)))])
    attrs: dict[str, Any] = {"sizes": [g.draw.integer(2, 8) for _ in x.shape[2:]]}
    if g.draw.chance(0.6):
        attrs = {"scales": [g.draw.choice((2.0, 2.0, 2.0, 1.0, 0.5, 1.5, 4.0)) for _ in x.shape[2:]]}
    return proposal(x, mode=mode, coordinate_transformation_mode=coordinates, nearest_mode=rounding, **attrs)


def _onnx(n: Site) -> str:
    attrs = {name: n.given.get(name) for name in MODES}
    if n.scales:
        return n.call("Resize", n.x, "", n.literal([1, 1, *n.scales], "float32"), **attrs)
    return n.call("Resize", n.x, "", "", n.literal(n.out[0].sizes), **attrs)


def _convention(n: Site) -> tuple[str, str]:
    """The two pixel-centred modes differ only for a single pixel."""
    coordinates = n.coordinate_transformation_mode.removeprefix("pytorch_")
    return "linear" if n.mode == "linear" else n.nearest_mode, coordinates


def _torch(n: Site) -> str:
    linear = "bilinear" if n.out[0].rank == 4 else "linear"
    forms: dict[tuple[str, str], dict[str, Any]] = {
        ("floor", "asymmetric"): {},
        ("round_prefer_ceil", "half_pixel"): {"mode": "nearest-exact"},
        ("linear", "half_pixel"): {"mode": linear},
        ("linear", "align_corners"): {"mode": linear, "align_corners": True},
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
    onnx=_onnx,
    torch=_torch,
    tf=_tf,
)
