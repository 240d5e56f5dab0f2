"""Operators that order elements, and those whose results have sizes that depend on the data."""

from functools import partial

import numpy as np

from graphrift.ir.types import ALL, BOOL, NUMBERS, Array, TensorType, require, size_of
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal, sometimes, unless_default
from graphrift.ops.record import Alias, define
from graphrift.ops.rules import axis_in, clearly_apart, ranks_from, same_dtype, same_shape, with_dim
from graphrift.ops.site import Site
from graphrift.ops.subscripts import only, subscript

orders = partial(define, dtypes=NUMBERS, family="sorting", ranks=ranks_from(1))
finds = partial(orders, dtypes=ALL, family="dynamic")


def _order(x: Array, axis: int, descending: int) -> Array:
    return np.flip(np.argsort(x, axis), axis) if descending else np.argsort(x, axis)


def _sort(x: Array, axis: int, descending: int) -> Array:
    return np.take_along_axis(x, _order(x, axis, descending), axis)


def _no_ties(x: Array, axis: int, descending: int, among: int | None = None) -> bool:
    ordered = np.moveaxis(_sort(x, axis, descending), axis, 0)[:among]
    return bool((ordered[1:] != ordered[:-1]).all())


def _infer_sort(x: TensorType, axis: int, descending: int) -> TensorType:
    axis_in(axis, x.rank)
    require(descending in (0, 1), "descending is a flag")
    return x


def _infer_argsort(x: TensorType, axis: int, descending: int) -> TensorType:
    return _infer_sort(x, axis, descending).typed("int64")


def _propose_sort(g: Proposer, x: Value) -> Proposal:
    return proposal(
        x, axis=sometimes(g, g.axis(x.rank)), descending=unless_default(g, g.draw.integer(0, 1), 0)
    )


def _onnx_sort(result: int, n: Site) -> str:
    size = size_of(n.types[0].shape[n.axis])
    require(size > 0, "TopK takes at least one element")
    top = n.call("TopK", n.x, n.literal([size]), axis=n.given.get("axis"), largest=n.descending)
    return n.call("Identity", n.let_each(top, 2)[result])


def _tf_sort(function: str, n: Site) -> str:
    return f"tf.{function}({n.x}, {n.axis}, {'DESCENDING' if n.descending else 'ASCENDING'!r})"


orders(
    "sort",
    infer=_infer_sort,
    reference=_sort,
    propose=_propose_sort,
    defaults={"axis": -1, "descending": 0},
    onnx=partial(_onnx_sort, 0),
    torch=lambda n: f"torch.sort({n.x}, {n.axis}, {bool(n.descending)})[0]",
    tf=partial(_tf_sort, "sort"),
)
orders(
    "argsort",
    infer=_infer_argsort,
    reference=_order,
    defined=_no_ties,
    propose=_propose_sort,
    defaults={"axis": -1, "descending": 0},
    onnx=partial(_onnx_sort, 1),
    torch=lambda n: f"torch.argsort({n.x}, {n.axis}, {bool(n.descending)})",
    tf=lambda n: f"tf.cast({_tf_sort('argsort', n)}, tf.int64)",
)


def _infer_top_k(x: TensorType, k: int, axis: int, largest: int) -> list[TensorType]:
    dim = _infer_sort(x, axis, largest).shape[axis]
    require(k >= 0 and (not isinstance(dim, int) or k <= dim), "the axis has fewer than k elements")
    values = x.shaped(with_dim(x.shape, axis, k))
    return [values, values.typed("int64")]


def _top_k(x: Array, k: int, axis: int, largest: int) -> tuple[Array, Array]:
    indices = _order(x, axis, largest).take(range(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def _propose_top_k(g: Proposer, x: Value) -> Proposal:
    axis = g.axis(x.rank) if g.draw.chance(0.5) else -1
    k = 0 if g.draw.chance(0.03) else g.draw.integer(1, x.least(axis))
    return proposal(
        x, k=k, axis=unless_default(g, axis, -1), largest=unless_default(g, int(g.draw.chance(0.7)), 1)
    )


def _onnx_top_k(n: Site) -> str:
    require(n.k, "TopK takes at least one element")
    largest = None if n.largest and n.opset < 11 else n.given.get("largest")
    return n.call("TopK", n.x, n.literal([n.k]), axis=n.given.get("axis"), largest=largest)


def _tf_top_k(n: Site) -> str:
    require(
        n.largest and n.axis in (-1, n.types[0].rank - 1), "TensorFlow takes the largest of the last axis"
    )
    values, indices = n.let_each(f"tf.math.top_k({n.x}, {n.k})", 2)
    return f"{values}, tf.cast({indices}, tf.int64)"


orders(
    "top_k",
    infer=_infer_top_k,
    reference=_top_k,
    defined=lambda x, k, axis, largest: k <= x.shape[axis] and _no_ties(x, axis, largest, k + 1),
    propose=_propose_top_k,
    defaults={"axis": -1, "largest": 1},
    onnx=_onnx_top_k,
    torch=lambda n: f"torch.topk({n.x}, {n.k}, {n.axis}, {bool(n.largest)})",
    tf=_tf_top_k,
)


def _infer_nonzero(x: TensorType) -> TensorType:
    return TensorType("int64", (x.rank, None))


def _infer_argwhere(x: TensorType) -> TensorType:
    return TensorType("int64", (None, x.rank))


def _tf_finds(n: Site) -> bool:
    """TensorFlow deliberately has no kernel for half precision."""
    return n.types[0].dtype != "float16"


finds(
    "nonzero",
    infer=_infer_nonzero,
    reference=lambda x: np.argwhere(x).T,
    defined=lambda x: clearly_apart(x, 0),
    onnx="NonZero",
    torch=["torch.nonzero({x}).t()", "torch.stack(torch.nonzero({x}, as_tuple=True))"],
    tf=only(_tf_finds, "tf.transpose(tf.where({x}))"),
)
finds(
    "argwhere",
    infer=_infer_argwhere,
    reference=np.argwhere,
    defined=lambda x: clearly_apart(x, 0),
    onnx=lambda n: n.call("Transpose", n.let(n.call("NonZero", n.x)), perm=[1, 0]),
    torch=["torch.nonzero({x})", "torch.argwhere({x})"],
    tf=only(_tf_finds, "tf.where({x})"),
)


def _infer_compress(x: TensorType, mask: TensorType, axis: int | None) -> TensorType:
    """The mask runs along the axis. Without an axis it has the data's shape, and the result is flat."""
    require(mask.dtype == "bool", "the mask must be boolean")
    same_shape(mask.shape, x.shape if axis is None else (x.shape[axis_in(axis, x.rank)],))
    return x.shaped((None,) if axis is None else with_dim(x.shape, axis, None))


def _propose_compress(g: Proposer, x: Value) -> Proposal:
    axis = sometimes(g, g.axis(x.rank), 0.6)
    if axis is None and x.dtype != "bool" and g.draw.chance(0.6):
        return proposal(x, g.apply("greater", x, g.constant(g.draw.choice((0, 1, 2, 100)), x.dtype)))
    return proposal(x, g.operand("bool", x.shape if axis is None else [x.shape[axis]]), axis=axis)


def _onnx_compress(n: Site) -> str:
    mask = n.y if n.types[1].rank == 1 else n.let(n.call("Reshape", n.y, n.literal([-1])))
    return n.call("Compress", n.x, mask, axis=n.axis)


finds(
    "compress",
    infer=_infer_compress,
    reference=lambda x, mask, axis: np.compress(mask.ravel(), x, axis),
    defined=lambda x, mask, axis: mask.shape == (x.shape if axis is None else (x.shape[axis],)),
    propose=_propose_compress,
    defaults={"axis": None},
    alias=Alias.NEVER,
    onnx=_onnx_compress,
    torch=[
        lambda n: n.x + subscript(n.types[0].rank, {n.axis or 0: n.y}),
        only(lambda n: n.axis is None, "torch.masked_select({x}, {y})"),
    ],
    tf=lambda n: f"tf.boolean_mask({n.x}, {n.y}, axis={(n.axis or 0) % n.types[0].rank})",
)


def _infer_unique(x: TensorType) -> TensorType:
    return x.shaped((None,))


# The distinct elements, flat and in rising order.
finds(
    "unique",
    dtypes=NUMBERS,
    infer=_infer_unique,
    reference=np.unique,
    also={"onnx": BOOL, "torch": BOOL},
    defined=lambda x: clearly_apart(np.unique(x)[1:], np.unique(x)[:-1]),
    onnx="Unique",
    torch="torch.unique({x})",
    tf="tf.sort(tf.unique(tf.reshape({x}, [-1]))[0])",
)


def _infer_nms(
    boxes: TensorType,
    scores: TensorType,
    max_output: int,
    iou_threshold: float,
    score_threshold: float | None,
) -> TensorType:
    same_dtype(boxes, scores)
    require(scores.rank == 1, "the scores are a vector")
    same_shape(boxes.shape, (*scores.shape, 4))
    require(0 <= max_output < 2**31 and 0 <= iou_threshold <= 1, "a limit is out of range")
    return TensorType("int64", (None,))


def _overlaps(boxes: Array) -> Array:
    """Intersection over union of every pair. A box is any two opposite corners."""
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas = (high - low).prod(-1)
    shared = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(0).prod(-1)
    return np.asarray(shared / (areas[:, None] + areas - shared))


def _nms(
    boxes: Array, scores: Array, max_output: int, iou_threshold: float, score_threshold: float | None
) -> Array:
    overlaps = _overlaps(boxes)
    kept: list[int] = []
    for index in np.argsort(-scores):
        if (score_threshold is None or scores[index] > score_threshold) and (
            overlaps[index, kept] <= iou_threshold
        ).all():
            kept.append(index)
    return np.array(kept[:max_output], np.int64)


def _nms_is_defined(
    boxes: Array, scores: Array, max_output: int, iou_threshold: float, score_threshold: float | None
) -> bool:
    """Nothing ties, no box is flat, and nothing lies so near a threshold that rounding decides."""
    if not len(boxes) == len(scores) <= 256 or (np.abs(boxes[:, :2] - boxes[:, 2:]) < 1e-6).any():
        return False
    pairs = _overlaps(boxes)[np.triu_indices(len(boxes), 1)]
    near = np.isclose(pairs, iou_threshold, 0, 1e-4).any()
    return (
        not near
        and _no_ties(scores, 0, 0)
        and (score_threshold is None or not np.isclose(scores, score_threshold).any())
    )


def _propose_nms(g: Proposer, x: Value) -> Proposal:
    if x.rank == 2 and x.shape[1] == 4:
        boxes, scores = x, g.operand(x.dtype, x.shape[:1])
    else:
        scores = x if x.rank == 1 else g.apply("reshape", x, shape=[-1])
        boxes = g.operand(x.dtype, (*scores.shape, 4))
    return proposal(
        boxes,
        scores,
        max_output=g.draw.choice((100, 3, 2, 5, 1, 0)),
        iou_threshold=g.draw.choice((0.5, 0.25, 0.125, 0.0625)),
        score_threshold=sometimes(g, g.draw.choice((0.0, 0.25, -1.0, 9.0))),
    )


def _onnx_nms(n: Site) -> str:
    boxes = n.let(n.call("Unsqueeze", n.x, n.literal([0])))
    scores = n.let(n.call("Unsqueeze", n.y, n.literal([0, 1])))
    thresholds = (
        "" if limit is None else n.literal([limit], "float32")
        for limit in (n.iou_threshold, n.score_threshold)
    )
    selected = n.let(n.call("NonMaxSuppression", boxes, scores, n.literal([n.max_output]), *thresholds))
    return n.call("Gather", selected, n.literal(2), axis=1)


def _tf_nms(n: Site) -> str:
    floor = "" if n.score_threshold is None else f", {float(n.score_threshold)}"
    return f"tf.cast(tf.image.non_max_suppression({n.x}, {n.y}, {n.max_output}, {float(n.iou_threshold)}{floor}), tf.int64)"


def _tf_padded_nms(n: Site) -> str:
    floor = "-np.inf" if n.score_threshold is None else float(n.score_threshold)
    limits = (
        f"max_output_size={n.max_output}, iou_threshold={float(n.iou_threshold)}, score_threshold={floor}"
    )
    call = f"tf.raw_ops.NonMaxSuppressionV4(boxes={n.x}, scores={n.y}, {limits}, pad_to_max_output_size=True)"
    indices, count = n.let_each(call, 2)
    return f"tf.cast({indices}[:{count}], tf.int64)"


finds(
    "nms",
    dtypes=("float32",),
    infer=_infer_nms,
    reference=_nms,
    defined=_nms_is_defined,
    propose=_propose_nms,
    defaults={"score_threshold": None},
    ranks=(1, 2),
    onnx=_onnx_nms,
    tf=[_tf_nms, _tf_padded_nms],
)
