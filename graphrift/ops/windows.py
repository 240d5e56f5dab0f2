"""The geometry of sliding windows, for convolution and pooling. Channels come first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from graphrift.ir.types import Array, Dim, Shape, require, size_of
from graphrift.ops.proposer import Proposer, Value
from graphrift.ops.site import Site

RANKS = (4, 3, 4, 3, 5)
DEFAULTS = {"strides": None, "pads": None, "dilations": None, "auto_pad": "NOTSET"}


@dataclass(frozen=True, slots=True)
class Window:
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]
    """All beginnings, then all ends."""
    auto_pad: str
    ceil_mode: bool

    @classmethod
    def of(cls, kernel: Sequence[int], attrs: Mapping[str, Any]) -> "Window":
        rank = len(kernel)

        def listed(name: str, length: int, least: int) -> tuple[int, ...]:
            values = (least,) * length if attrs.get(name) is None else tuple(attrs[name])
            require(len(values) == length and all(value >= least for value in values), f"{name} is wrong")
            return values

        window = cls(
            tuple(kernel),
            listed("strides", rank, 1),
            listed("dilations", rank, 1),
            listed("pads", 2 * rank, 0),
            attrs.get("auto_pad", "NOTSET"),
            bool(attrs.get("ceil_mode")),
        )
        require(rank and min(kernel) >= 1, "the kernel is empty")
        require(attrs.get("ceil_mode", 0) in (0, 1), "a flag is 0 or 1")
        require(window.auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), "auto_pad is unknown")
        explicit = attrs.get("pads") is not None or window.ceil_mode
        require(window.auto_pad == "NOTSET" or not explicit, "auto_pad decides the padding alone")
        return window

    @property
    def rank(self) -> int:
        return len(self.kernel)

    @property
    def same(self) -> bool:
        return self.auto_pad.startswith("SAME")

    @property
    def dilated(self) -> bool:
        return max(self.dilations) > 1

    def span(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilations[axis] + 1

    def padding(self, axis: int, dim: Dim) -> tuple[int, int]:
        if not self.same:
            return self.pads[axis], self.pads[axis + self.rank]
        stride = self.strides[axis]
        total = self.span(axis) - 1 - (0 if stride == 1 else (size_of(dim) - 1) % stride)
        require(total >= 0, "frameworks disagree on negative SAME padding")
        less, more = total // 2, total - total // 2
        return (less, more) if self.auto_pad == "SAME_UPPER" else (more, less)

    def paddings(self, shape: Shape) -> list[tuple[int, int]]:
        return [self.padding(axis, dim) for axis, dim in enumerate(shape[2:])]

    def positions(self, axis: int, size: int) -> int:
        before, after = self.padding(axis, size)
        room, stride = size + before + after - self.span(axis), self.strides[axis]
        require(room >= 0, "the kernel is larger than the input")
        steps = -(-room // stride) if self.ceil_mode else room // stride
        return steps + 1 - (self.ceil_mode and steps * stride >= size + before)

    def drops_one(self, shape: Sequence[int]) -> bool:
        """Whether `ceil_mode` would add a window that starts past the image, which is left out."""
        rooms = [size + sum(self.padding(i, size)) - self.span(i) for i, size in enumerate(shape[2:])]
        counts = [-(-room // stride) + 1 for room, stride in zip(rooms, self.strides)]
        return self.ceil_mode and tuple(counts) != self.result(tuple(shape))

    def result(self, shape: Shape) -> Shape:
        """The spatial dimensions of the result."""
        require(len(shape) == self.rank + 2, "the kernel's rank is wrong")
        require(0 not in shape, "frameworks disagree on empty images")
        return tuple(
            self.positions(i, dim) if isinstance(dim, int) else None for i, dim in enumerate(shape[2:])
        )

    def taps(self, x: Array, padding: float = 0, overhang: float = 0) -> Iterator[tuple[Any, Array]]:
        """For each place in the kernel, what it meets at every position. `ceil_mode` may pass the padding."""
        counts = [size_of(dim) for dim in self.result(x.shape)]
        pairs = self.paddings(x.shape)
        sizes = [size + sum(pair) for size, pair in zip(x.shape[2:], pairs)]
        padded: Any = np.full((*x.shape[:2], *np.add(sizes, self.strides)), overhang, np.float64)
        padded[(..., *map(slice, sizes))] = padding
        padded[(..., *(slice(before, size - after) for size, (before, after) in zip(sizes, pairs)))] = x
        for place in product(*map(range, self.kernel)):
            yield place, padded[self.reach(place, counts)]

    def reach(self, place: Sequence[int], counts: Sequence[int]) -> tuple[Any, ...]:
        """The subscript of what one place in the kernel meets in a padded image."""
        steps = zip(place, self.dilations, self.strides, counts)
        return (..., *(slice(k * d, k * d + (count - 1) * s + 1, s) for k, d, s, count in steps))


def site_window(n: Site, kernel: Sequence[int]) -> Window:
    return Window.of(kernel, n.given)


def propose_window(g: Proposer, x: Value, *, pooling: bool) -> tuple[list[int], dict[str, Any]]:
    """A kernel that usually fits, and the attributes of `DEFAULTS`."""
    axes = range(2, x.rank)

    def each(options: Sequence[int]) -> list[int]:
        if g.draw.chance(0.6):
            return [g.draw.choice(options)] * len(axes)
        return [g.draw.choice(options) for _ in axes]

    kernel = [min(k, max(1, x.least(axis))) for k, axis in zip(each((2, 3, 1, 3)), axes)]
    attrs: dict[str, Any] = {"strides": each((1, 2, 2, 3)) if g.draw.chance(0.5) else None}
    way = g.draw.weighted(("none", "even", "uneven", "auto"), (35, 30, 15, 20))
    if way == "auto":
        attrs["auto_pad"] = g.draw.choice(("SAME_UPPER", "SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET"))
    elif way == "even":
        attrs["pads"] = [
            min(pad, k // 2) if pooling else pad for pad, k in zip(each((1, 1, 0, 2)), kernel)
        ] * 2
    elif way == "uneven":
        attrs["pads"] = [g.draw.integer(0, k - 1 if pooling else 2) for k in kernel * 2]
    if g.draw.chance(0.25) and not (way == "auto" and pooling):
        dilations = zip(each((2, 2, 1)), kernel, axes)
        attrs["dilations"] = [d if (k - 1) * d < x.least(axis) else 1 for d, k, axis in dilations]
    return kernel, attrs


def channels_last(x: str, rank: int) -> str:
    return f"tf.transpose({x}, {[0, *range(2, rank), 1]})"


def channels_first(x: str, rank: int) -> str:
    return f"tf.transpose({x}, {[0, rank - 1, *range(1, rank - 1)]})"


def tf_padded(n: Site, window: Window) -> tuple[str, str]:
    """The first operand with its channels last and any explicit zeros around it, and the padding to ask for."""
    require(window.rank < 3, "volumes have other functions")
    x = n.let(channels_last(n.x, window.rank + 2))
    if window.auto_pad == "SAME_UPPER":
        return x, "SAME"
    pairs = [list(pair) for pair in window.paddings(n.types[0].shape)]
    return (n.let(f"tf.pad({x}, {[[0, 0], *pairs, [0, 0]]})") if np.any(pairs) else x), "VALID"
