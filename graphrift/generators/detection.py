"""Small single-shot detectors, whose post-processing is full of sizes that depend on the data."""

from collections.abc import Callable

import numpy as np

from graphrift.cases.generated import GraphCase
from graphrift.generators.builder import Builder, Target
from graphrift.generators.dynamic_where import positions
from graphrift.generators.generator import first_valid, generator, spelling
from graphrift.generators.near_misses import near_miss
from graphrift.ir.types import Dialect
from graphrift.ops.choices import Choices, SeededChoices
from graphrift.ops.proposer import Value

DTYPE = "float32"


def _conv(g: Builder, x: Value, channels: int, kernel: int, stride: int = 1) -> Value:
    shape = (channels, x.type.sizes[1], kernel, kernel)
    weights = (g.rng.uniform(-1, 1, shape) / np.sqrt(np.prod(shape[1:]))).round(3)
    bias = g.constant(g.rng.uniform(-0.5, 0.5, channels).round(3), DTYPE)
    return g.conv(x, g.constant(weights, DTYPE), bias, strides=[stride] * 2, pads=[kernel // 2] * 4)


def _heads(g: Builder) -> tuple[Value, Value]:
    """Box offsets [n, 4] and scores [n], from an NHWC image."""
    side, anchors = g.draw.choice((4, 6)), g.draw.integer(1, 2)
    image = g.transpose(g.input(DTYPE, (1, side, side, 3)), perm=[0, 3, 1, 2])
    features = g.apply(g.draw.choice(("relu6", "tanh")), _conv(g, image, 4, 3, stride=2))

    def head(width: int, shape: list[int]) -> Value:
        maps = _conv(g, features, anchors * width, g.draw.choice((1, 3)))
        return g.reshape(g.transpose(maps, perm=[0, 2, 3, 1]), shape=shape)

    return head(4, [-1, 4]), g.sigmoid(head(1, [-1]))


def _decode(g: Builder, offsets: Value) -> Value:
    count = offsets.type.sizes[0]
    centres, sides = (g.constant(g.rng.uniform(low, 0.8, (count, 2)).round(3), DTYPE) for low in (0.2, 0.4))
    shift, growth = g.apply_all("split", offsets, split=[2, 2], axis=1)
    centre = g.add(g.mul(g.mul(shift, 0.1), sides), centres)
    half = g.mul(g.mul(g.exp(g.mul(growth, 0.2)), sides), 0.5)
    return g.concat(g.sub(centre, half), g.add(centre, half), axis=1)


def _padded(g: Builder, x: Value, count: int) -> Value:
    """Exactly `count` rows."""
    longer = g.pad(x, pads=[0] * x.rank + [count] + [0] * (x.rank - 1))
    return g.slice(longer, starts=[0], ends=[count], axes=[0])


def detector(g: Builder, step: Callable[[str], bool]) -> list[Value]:
    """`step` says which optional parts are there."""
    offsets, scores = _heads(g)
    boxes = _decode(g, offsets)
    guarded = g.spells("assert")  # Detectors that check their values also branch on them.
    if guarded and step("assert"):
        scores = g.apply("assert", scores, g.reduce_all(g.greater_equal(scores, 0), keepdims=0))
    if step("top_k"):
        scores, best = g.apply_all("top_k", scores, k=scores.type.sizes[0] - 1)
        boxes = g.gather(boxes, best, axis=0)
    ranked = np.sort(scores.data[0])
    cut = len(ranked) // 3
    threshold = 1.5 if step("nothing_passes") else round(float(ranked[cut] + ranked[cut + 1]) / 2, 3)
    index = positions(g, g.greater(scores, threshold))
    boxes, scores = g.gather(boxes, index, axis=0), g.gather(scores, index, axis=0)
    scores = g.where(g.greater(scores, 0.6), scores, g.mul(scores, 0.5))
    if not guarded or not step("cond"):
        boxes = g.clip(boxes, -1, 2)
    else:  # Frozen with v1 control flow, this becomes Switch and Merge.
        scale = g.operand(DTYPE, (), "positive")
        branches = [g.body([scale], lambda inner, x, op=op: [inner.apply(op, x, 2)]) for op in ("mul", "add")]
        boxes = g.mul(
            boxes, g.cond(g.input("bool", ()), scale, then_branch=branches[0], else_branch=branches[1])
        )
    count = g.draw.integer(2, 6)
    if g.spells("nms") and step("nms"):
        kept = g.nms(boxes, scores, max_output=count, iou_threshold=g.draw.choice((0.5, 0.25, 0.75)))
        boxes, scores = g.gather(boxes, kept, axis=0), g.gather(scores, kept, axis=0)
    return [_padded(g, boxes, count), _padded(g, scores, count)] if step("pad") else [boxes, scores]


@generator("detection", weight=0.1, dialects=spelling("argwhere"))
def detection(draw: Choices, target: Target) -> GraphCase:
    g = Builder(draw, target, symbolic=False)
    results = detector(g, lambda step: draw.chance(0.15 if step == "nothing_passes" else 0.55))
    return near_miss(g.finish(*results), (), draw, target, draw.choice((0, 0, 1)))


def founding_case(dialect: Dialect) -> GraphCase:
    """The whole detector. In TensorFlow it has an Assert and a cond, which the routes' options act on."""

    def make(draw: Choices, target: Target) -> GraphCase:
        g = Builder(draw, target, symbolic=False, style={})
        return g.finish(*detector(g, lambda step: step != "nothing_passes"))

    return first_valid(make, SeededChoices("detection"), Target(dialect))
