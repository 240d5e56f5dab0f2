"""Operators that divide by a spread or a norm."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrift.ir.types import FLOATS, Array, TensorType, require, size_of
from graphrift.ops.phrases import FUNCTIONAL as F
from graphrift.ops.phrases import along, invoke, number, onnx_node, operands, require_wide, step
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal
from graphrift.ops.record import define
from graphrift.ops.reductions import onnx_reduce
from graphrift.ops.rules import axis_in, require_surely_stretches, same_dtype
from graphrift.ops.site import Site
from graphrift.ops.windows import channels_first, channels_last

EPSILON = 1e-5


def _normalization(name: str, **record: Any) -> None:
    define(name, FLOATS, family="normalization", typed=True, **record)


def _epsilon(g: Proposer) -> float | None:
    return g.draw.choice((None, None, EPSILON, 1e-3, 1e-6, 0.1))


def _standardized(x: Array, axes: Sequence[int], epsilon: float, dtype: str) -> tuple[Array, Array, Array]:
    """With the mean and the inverse deviation."""
    require(x.size, "frameworks disagree on normalizing nothing")
    mean = x.mean(tuple(axes), keepdims=True)
    variance = x.var(tuple(axes), keepdims=True) + epsilon
    return (x - mean) / np.sqrt(variance), mean, 1 / np.sqrt(variance)


def _spread_out(x: Array, axes: Sequence[int], epsilon: float, dtype: str) -> bool:
    """A kernel may take the variance as E[x²] - E[x]², and in float32 even for float64."""
    _, mean, inverse = _standardized(x, axes, epsilon, dtype)
    return bool(((mean * inverse) ** 2 <= (25 if dtype == "float64" else 400)).all())


def _affine(x: Array, scale: Array | None, bias: Array | None) -> Array:
    x = x if scale is None else x * scale
    return x if bias is None else x + bias


def _python_affine(n: Site, text: str) -> str:
    return text + (f" * {n.y}" if n.has(1) else "") + (f" + {n.z}" if n.has(2) else "")


def _onnx_affine(n: Site, text: str) -> str:
    for index, op in ((1, "Mul"), (2, "Add")):
        if n.has(index):
            text = n.call(op, n.let(text), n.arg(index))
    return text


# Over the trailing axes


def _check_trailing(
    x: TensorType, parameters: Sequence[TensorType | None], axis: int, epsilon: float
) -> None:
    same_dtype(x, *parameters)
    sizes = tuple(map(size_of, x.shape[axis_in(axis, x.rank) :]))
    for parameter in filter(None, parameters):
        require_surely_stretches(parameter.shape, x.shape[: x.rank - len(sizes)] + sizes)
    require(epsilon > 0, "epsilon is positive")


@operands(1, 3)
def _infer_layer_norm(
    x: TensorType, *parameters: TensorType | None, axis: int, epsilon: float, outputs: int
) -> list[TensorType]:
    """The further outputs are the mean and the inverse deviation."""
    _check_trailing(x, parameters, axis, epsilon)
    require(outputs == 1 or (outputs in (2, 3) and x.dtype == "float32"), "the statistics are float32")
    statistic = x.shaped([*x.shape[:axis], *[1] * len(x.shape[axis:])])
    return [x, statistic, statistic][:outputs]


def _layer_norm(
    x: Array, scale: Array | None = None, bias: Array | None = None, *, axis: int, outputs: int, **attrs: Any
) -> Any:
    result, *statistics = _standardized(x, range(x.ndim)[axis:], **attrs)
    return (_affine(result, scale, bias), *statistics)[:outputs]


def _rms_norm(x: Array, scale: Array | None = None, *, axis: int, epsilon: float, dtype: str) -> Array:
    require(x.size, "frameworks disagree on normalizing nothing")
    squares = (x * x).mean(tuple(range(x.ndim)[axis:]), keepdims=True)
    return _affine(x / np.sqrt(squares + epsilon), scale, None)


@operands(1, 2)
def _infer_rms_norm(
    x: TensorType, scale: TensorType | None = None, *, axis: int, epsilon: float
) -> TensorType:
    _check_trailing(x, [scale], axis, epsilon)
    return x


def _parameter(g: Proposer, x: Value, axis: int) -> Value:
    """Of the normalized shape, or now and then of any that broadcasts to the whole."""
    if g.draw.chance(0.85):
        return g.weight(x.dtype, x.shape[axis:])
    dims = [dim if isinstance(dim, int) and g.draw.chance(0.7) else 1 for dim in x.shape]
    return g.weight(x.dtype, dims[g.draw.integer(0, x.rank) :])


def _propose_rms_norm(g: Proposer, x: Value) -> Proposal:
    axis = g.axis(x.rank) if g.draw.chance(0.5) else None
    scale = _parameter(g, x, -1 if axis is None else axis) if g.draw.chance(0.85) else None
    return proposal(x, scale, axis=axis, epsilon=_epsilon(g))


def _propose_layer_norm(g: Proposer, x: Value) -> Proposal:
    (_, scale), attrs = _propose_rms_norm(g, x)
    bias = _parameter(g, x, attrs.get("axis", -1)) if g.draw.chance(0.6) else None
    outputs = g.draw.choice((2, 3)) if x.dtype == "float32" and g.draw.chance(0.15) else None
    return proposal(x, scale, bias, outputs=outputs, **attrs)


def _trailing_shape(n: Site) -> list[int]:
    return [size_of(dim) for dim in n.types[0].shape[n.axis :]]


def _torch_shape(n: Site) -> list[int]:
    shape = _trailing_shape(n)
    require(all(p is None or list(p.shape) == shape for p in n.types[1:]), "torch does not broadcast them")
    return shape


def _trailing_axes(n: Site) -> list[int]:
    """For spellings in several steps."""
    require(len(n.out) == 1, "there is one result")
    require_wide(n)
    return list(range(-len(_trailing_shape(n)), 0))


def _onnx_attributes(n: Site) -> dict[str, Any]:
    """Unless `stash_type` says otherwise, ONNX normalizes in float32."""
    wide = n.types[0].dtype == "float64"
    return {"epsilon": _given_epsilon(n), "stash_type": int(n.dtype("float64")) if wide else None}


def _onnx_layer_norm(n: Site) -> str:
    require(n.types[0].dtype != "float64", "LayerNormalization works in float32 at best")
    return _onnx_trailing(n, "LayerNormalization")


def _onnx_trailing(n: Site, op: str) -> str:
    scale = n.y if n.has(1) else n.literal(np.ones(_trailing_shape(n)), n.types[0].dtype)
    return n.call(op, n.x, scale, n.z, axis=n.given.get("axis"), **_onnx_attributes(n))


def _given_epsilon(n: Site) -> float | None:
    return float(n.epsilon) if "epsilon" in n.given else None


def _onnx_divided_by_rms(n: Site, x: str) -> str:
    mean = n.let(onnx_reduce(n, "ReduceMean", step(n, "Pow", x, number(n, 2)), _trailing_axes(n)))
    return _onnx_affine(n, n.call("Div", x, step(n, "Sqrt", step(n, "Add", mean, number(n, n.epsilon)))))


def _onnx_layer_norm_steps(n: Site) -> str:
    return _onnx_divided_by_rms(
        n, step(n, "Sub", n.x, n.let(onnx_reduce(n, "ReduceMean", n.x, _trailing_axes(n))))
    )


def _torch_layer_norm(n: Site) -> str:
    if n.outputs == 1:
        return invoke(f"{F}.layer_norm", n.x, _torch_shape(n), *n.args[1:], eps=_given_epsilon(n))
    return invoke("torch.native_layer_norm", n.x, _torch_shape(n), n.y, n.z, n.epsilon) + f"[:{n.outputs}]"


def _torch_layer_norm_alone(n: Site) -> str:
    require(len(n.out) == 1 and (n.has(1) or n.has(2)), "the parameters are applied to the one result")
    require_wide(n)
    return _python_affine(n, invoke(f"{F}.layer_norm", n.x, _trailing_shape(n), eps=_given_epsilon(n)))


def _tf_moments(n: Site, x: str, axes: Sequence[int]) -> str:
    require_wide(n)
    return n.let(f"tf.nn.moments({x}, {list(axes)}, keepdims=True)")


def _tf_layer_norm(n: Site) -> str:
    return f"tf.nn.batch_normalization({n.x}, *{_tf_moments(n, n.x, _trailing_axes(n))}, {n.z}, {n.y}, {n.epsilon})"


_normalization(
    "layer_norm",
    infer=_infer_layer_norm,
    reference=_layer_norm,
    ordinary=lambda x, *_, axis, outputs, **attrs: _spread_out(x, range(x.ndim)[axis:], **attrs),
    propose=_propose_layer_norm,
    defaults={"axis": -1, "epsilon": EPSILON, "outputs": 1},
    ranks=(1, 2, 3, 4),
    onnx=[_onnx_layer_norm, _onnx_layer_norm_steps],
    torch=[_torch_layer_norm, _torch_layer_norm_alone],
    tf=_tf_layer_norm,
)
_normalization(
    "rms_norm",
    infer=_infer_rms_norm,
    reference=_rms_norm,
    propose=_propose_rms_norm,
    defaults={"axis": -1, "epsilon": EPSILON},
    ranks=(1, 2, 3, 4),
    onnx=[lambda n: _onnx_trailing(n, "RMSNormalization"), lambda n: _onnx_divided_by_rms(n, n.x)],
    torch=[
        lambda n: invoke(f"{F}.rms_norm", n.x, _torch_shape(n), n.y, n.epsilon),
        lambda n: _python_affine(
            n, f"{n.x} * torch.rsqrt({n.x}.pow(2).mean({_trailing_axes(n)}, keepdim=True) + {n.epsilon})"
        ),
    ],
    tf=lambda n: _python_affine(
        n,
        f"{n.x} * tf.math.rsqrt(tf.reduce_mean(tf.square({n.x}), {_trailing_axes(n)}, keepdims=True) + {n.epsilon})",
    ),
)


# With parameters for each channel


def _infer_channels(
    x: TensorType, *parameters: TensorType, epsilon: float, num_groups: int = 1
) -> TensorType:
    same_dtype(x, *parameters)
    channels = size_of(x.shape[1])
    require(all(p.shape == (channels,) for p in parameters), "a parameter has one element a channel")
    require(epsilon > 0 and num_groups > 0 and channels % num_groups == 0, "an attribute is wrong")
    return x


def _by_channel(x: Array, *parameters: Array) -> list[Array]:
    return [p.reshape(-1, *[1] * (x.ndim - 2)) for p in parameters]


def _batch_norm(x: Array, *parameters: Array, epsilon: float, dtype: str) -> Array:
    scale, bias, mean, variance = _by_channel(x, *parameters)
    # In half precision a tiny epsilon is lost, and a folded scale can overflow.
    least = 0.01 if dtype == "float16" else 0
    require(x.size and (variance >= least).all(), "the input is empty, or a variance too small")
    return _affine((x - mean) / np.sqrt(variance + epsilon), scale, bias)


def _group_norm(x: Array, scale: Array, bias: Array, num_groups: int | None = None, **attrs: Any) -> Array:
    groups = x.reshape(len(x), num_groups or x.shape[1], -1)
    require(groups.shape[2] > 1, "torch refuses to normalize a single element")
    return _affine(_standardized(groups, [2], **attrs)[0].reshape(x.shape), *_by_channel(x, scale, bias))


def _groups_spread_out(x: Array, *parameters: Array, num_groups: int | None = None, **attrs: Any) -> bool:
    return _spread_out(x.reshape(len(x), num_groups or x.shape[1], -1), [2], **attrs)


def _propose_channels(g: Proposer, x: Value, *, running: bool = False, **attrs: Any) -> Proposal:
    parameters = [g.weight(x.dtype, x.shape[1:2]) for _ in range(2 + running)]
    if running:
        parameters.append(g.weight(x.dtype, x.shape[1:2], "positive"))
    return proposal(x, *parameters, epsilon=_epsilon(g), **attrs)


def _propose_group_norm(g: Proposer, x: Value) -> Proposal:
    channels = size_of(x.shape[1])
    return _propose_channels(
        g, x, num_groups=g.draw.choice([k for k in range(1, channels + 1) if channels % k == 0])
    )


def _tf_batch_norm(n: Site) -> str:
    return invoke(
        "tf.nn.batch_normalization", n.x, *(along(n, index, 1) for index in (3, 4, 2, 1)), n.epsilon
    )


def _tf_fused_batch_norm(n: Site) -> str:
    require(n.types[0].rank == 4 and n.types[0].dtype == "float32", "it takes float32 images")
    require(n.epsilon > 1.001e-5, "it may raise a smaller epsilon")
    text = invoke(
        "tf.compat.v1.nn.fused_batch_norm",
        channels_last(n.x, 4),
        *n.args[1:],
        epsilon=n.epsilon,
        is_training=False,
    )
    return channels_first(n.let(f"{text}[0]"), 4)


def _tf_instance_norm(n: Site) -> str:
    moments = _tf_moments(n, n.x, range(2, n.types[0].rank))
    return invoke("tf.nn.batch_normalization", n.x, f"*{moments}", along(n, 2, 1), along(n, 1, 1), n.epsilon)


def _tf_group_norm(n: Site) -> str:
    groups = n.let(f"tf.reshape({n.x}, [tf.shape({n.x})[0], {n.num_groups}, -1])")
    text = n.let(
        f"tf.nn.batch_normalization({groups}, *{_tf_moments(n, groups, [2])}, None, None, {n.epsilon})"
    )
    return f"tf.reshape({text}, tf.shape({n.x})) * {along(n, 1, 1)} + {along(n, 2, 1)}"


_normalization(
    "batch_norm",
    infer=operands(5)(_infer_channels),
    reference=_batch_norm,
    propose=lambda g, x: _propose_channels(g, x, running=True),
    defaults={"epsilon": EPSILON},
    ranks=(4, 3, 2, 5),
    onnx=onnx_node("BatchNormalization", "epsilon"),
    torch=lambda n: invoke(f"{F}.batch_norm", *map(n.arg, (0, 3, 4, 1, 2)), eps=_given_epsilon(n)),
    tf=[_tf_batch_norm, _tf_fused_batch_norm],
)
_normalization(
    "instance_norm",
    infer=operands(3)(_infer_channels),
    reference=_group_norm,
    ordinary=_groups_spread_out,
    propose=_propose_channels,
    defaults={"epsilon": EPSILON},
    ranks=(4, 3, 5),
    onnx=onnx_node("InstanceNormalization", "epsilon"),
    torch=lambda n: invoke(f"{F}.instance_norm", n.x, f"weight={n.y}", f"bias={n.z}", eps=_given_epsilon(n)),
    tf=_tf_instance_norm,
)
_normalization(
    "group_norm",
    infer=operands(3)(_infer_channels),
    reference=_group_norm,
    ordinary=_groups_spread_out,
    propose=_propose_group_norm,
    defaults={"epsilon": EPSILON, "num_groups": 1},
    ranks=(4, 3, 5),
    onnx=lambda n: n.call("GroupNormalization", *n.args, num_groups=n.num_groups, **_onnx_attributes(n)),
    torch=lambda n: invoke(f"{F}.group_norm", n.x, n.num_groups, n.y, n.z, eps=_given_epsilon(n)),
    tf=_tf_group_norm,
)
