"""Operators of ONNX's domain `ai.onnx.ml`, to which scikit-learn pipelines are converted.

Most compilers take none of them, so only their own patterns use them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrift.ir.types import Array, TensorType, require, size_of
from graphrift.ops.phrases import operands
from graphrift.ops.proposer import Proposal, Proposer, Value, number, proposal, sometimes
from graphrift.ops.record import define
from graphrift.ops.site import Site

Numbers = Sequence[float]


def _classical(
    name: str, dtypes: Sequence[str] = ("float32",), ranks: Sequence[int] | None = (2,), **record: Any
) -> None:
    define(name, dtypes, family="classical", ranks=ranks, general=False, **record)


def _call(n: Site, op: str, *inputs: str, **attrs: Any) -> str:
    return n.call(f"ai.onnx.ml.{op}", *inputs, **attrs)


def _numbers(g: Proposer, count: int) -> list[float]:
    return [float(number(g, "float32")) for _ in range(count)]


def _features(x: TensorType) -> int:
    require(0 not in x.shape, "there are no samples, or no features")
    return size_of(x.shape[1])


@operands(1)
def _infer_label_encoder(
    x: TensorType, *, keys: Sequence[int], labels: Sequence[int], default: int | None, to: str
) -> TensorType:
    require(
        0 < len(set(keys)) == len(keys) == len(labels) and to in ("int64", "float32"), "the table is wrong"
    )
    return x.typed(to)


def _label_encoder(
    x: Array, *, keys: Sequence[int], labels: Sequence[int], default: int | None, to: str
) -> Array:
    unset = -1 if to == "int64" else -0.0
    return np.select([x == key for key in keys], labels, unset if default is None else default)


def _propose_label_encoder(g: Proposer, x: Value) -> Proposal:
    present = x.data[0].ravel()[:4].tolist()
    keys = list(dict.fromkeys(g.draw.choice([*present, -1, 0, 3]) for _ in range(4)))
    labels = [g.draw.integer(-1, 4) for _ in keys]
    return proposal(
        x,
        keys=keys,
        labels=labels,
        default=sometimes(g, g.draw.integer(-1, 4)),
        to=sometimes(g, "float32", 0.2),
    )


def _onnx_label_encoder(n: Site, x: str, **keys: Any) -> str:
    kind, word = (int, "int64") if n.to == "int64" else (float, "float")
    table = {
        f"values_{word}s": list(map(kind, n.labels)),
        f"default_{word}": None if n.default is None else kind(n.default),
    }
    return _call(n, "LabelEncoder", x, **keys, **table)


def _onnx_label_encoder_by_name(n: Site) -> str:
    """Through strings, which the IR has no dtype for."""
    names = [f"label {key}" for key in n.keys]
    named = n.let(_call(n, "LabelEncoder", n.x, keys_int64s=n.keys, values_strings=names))
    return _onnx_label_encoder(n, named, keys_strings=names)


_classical(
    "label_encoder",
    ("int64",),
    ranks=None,
    infer=_infer_label_encoder,
    reference=_label_encoder,
    propose=_propose_label_encoder,
    defaults={"default": None, "to": "int64"},
    onnx=[lambda n: _onnx_label_encoder(n, n.x, keys_int64s=n.keys), _onnx_label_encoder_by_name],
)


@operands(2)
def _infer_extractor(x: TensorType, columns: TensorType) -> TensorType:
    require(
        _features(x) and columns.dtype == "int64" and columns.rank == 1 and columns.size,
        "it takes a list of columns",
    )
    return x.shaped((x.shape[0], columns.size))


_classical(
    "array_feature_extractor",
    ("float32", "float64", "int64", "int32"),
    infer=_infer_extractor,
    reference=lambda x, columns: x[:, columns],
    defined=lambda x, columns: (columns >= 0).all(),
    propose=lambda g, x: proposal(x, g.indices((g.size(),), _features(x.type))),
    onnx=lambda n: _call(n, "ArrayFeatureExtractor", n.x, n.y),
)


@operands(1)
def _infer_scaler(x: TensorType, *, offset: Numbers, scale: Numbers) -> TensorType:
    require(
        len(offset) == len(scale) and len(scale) in (1, _features(x)), "there is one scale, or one a feature"
    )
    return x


def _propose_scaler(g: Proposer, x: Value) -> Proposal:
    count = g.draw.choice((_features(x.type), 1))
    return proposal(x, offset=_numbers(g, count), scale=_numbers(g, count))


_classical(
    "scaler",
    infer=_infer_scaler,
    reference=lambda x, offset, scale: (x - offset) * scale,
    propose=_propose_scaler,
    onnx=lambda n: _call(n, "Scaler", n.x, **n.given),
)


@operands(1)
def _infer_linear_regressor(x: TensorType, *, coefficients: Numbers, intercepts: Numbers) -> TensorType:
    require(intercepts and len(coefficients) == len(intercepts) * _features(x), "each target has a row")
    return x.shaped((x.shape[0], len(intercepts)))


def _propose_linear_regressor(g: Proposer, x: Value) -> Proposal:
    targets = g.draw.choice((1, g.size()))
    return proposal(x, coefficients=_numbers(g, targets * _features(x.type)), intercepts=_numbers(g, targets))


_classical(
    "linear_regressor",
    infer=_infer_linear_regressor,
    reference=lambda x, coefficients, intercepts: (
        x @ np.reshape(coefficients, (len(intercepts), -1)).T + intercepts
    ),
    propose=_propose_linear_regressor,
    onnx=lambda n: _call(
        n, "LinearRegressor", n.x, **n.given, targets=len(n.intercepts) if len(n.intercepts) > 1 else None
    ),
)

_BRANCHES = {"LEQ": np.less_equal, "LT": np.less, "GTE": np.greater_equal, "GT": np.greater}
_AGGREGATES: dict[str, Any] = {"SUM": np.sum, "AVERAGE": np.mean, "MIN": np.min, "MAX": np.max}


@operands(1)
def _infer_trees(
    x: TensorType,
    *,
    features: Sequence[int],
    thresholds: Numbers,
    leaves: Numbers,
    branch: str,
    aggregate: str,
) -> TensorType:
    """Each tree has three tests and four leaves, listed level by level."""
    require(
        features and len(features) == len(thresholds) and 4 * len(features) == 3 * len(leaves),
        "a tree is cut",
    )
    require(max(features) < _features(x), "a feature is missing")
    return x.shaped((x.shape[0], 1))


def _trees(
    x: Array, *, features: Sequence[int], thresholds: Numbers, leaves: Numbers, branch: str, aggregate: str
) -> Any:
    holds = _BRANCHES[branch](x[:, features], thresholds).reshape(len(x), -1, 3)
    leaf = np.where(holds[..., 0], ~holds[..., 1], 2 + ~holds[..., 2])
    return _AGGREGATES[aggregate](np.take(leaves, leaf + 4 * np.arange(leaf.shape[1])), axis=1, keepdims=True)


def _propose_trees(g: Proposer, x: Value) -> Proposal:
    trees = g.draw.integer(1, 3)
    return proposal(
        x,
        features=[g.draw.integer(0, _features(x.type) - 1) for _ in range(3 * trees)],
        thresholds=[g.draw.integer(-4, 4) / 4 for _ in range(3 * trees)],
        leaves=_numbers(g, 4 * trees),
        branch=sometimes(g, g.draw.choice(list(_BRANCHES))),
        aggregate=sometimes(g, g.draw.choice(list(_AGGREGATES))),
    )


def _onnx_trees(n: Site) -> str:
    trees = len(n.leaves) // 4

    def of_nodes(of_tests: Sequence[Any], of_leaf: Any) -> list[Any]:
        return [x for tree in range(trees) for x in (*of_tests[3 * tree : 3 * tree + 3], *[of_leaf] * 4)]

    return _call(
        n,
        "TreeEnsembleRegressor",
        n.x,
        n_targets=1,
        aggregate_function=n.given.get("aggregate"),
        nodes_treeids=np.repeat(range(trees), 7).tolist(),
        nodes_nodeids=list(range(7)) * trees,
        nodes_modes=of_nodes([f"BRANCH_{n.branch}"] * 3 * trees, "LEAF"),
        nodes_featureids=of_nodes(n.features, 0),
        nodes_values=of_nodes(n.thresholds, 0.0),
        nodes_truenodeids=of_nodes([1, 3, 5] * trees, 0),
        nodes_falsenodeids=of_nodes([2, 4, 6] * trees, 0),
        target_treeids=np.repeat(range(trees), 4).tolist(),
        target_nodeids=[3, 4, 5, 6] * trees,
        target_ids=[0] * 4 * trees,
        target_weights=n.leaves,
    )


_classical(
    "tree_ensemble_regressor",
    infer=_infer_trees,
    reference=_trees,
    propose=_propose_trees,
    defaults={"branch": "LEQ", "aggregate": "SUM"},
    onnx=_onnx_trees,
)
