"""Pipelines of classical machine learning, in ONNX's domain for them."""

from graphrift.generators.builder import Builder
from graphrift.generators.patterns.parts import computed
from graphrift.generators.planting import pattern
from graphrift.ops.proposer import Value


@pattern(only=("onnx",), opsets=range(20, 99))
def labels_encoded_twice(g: Builder) -> Value:
    """label_encoder(label_encoder(x)), which is one table."""
    return g.extend("label_encoder", g.extend("label_encoder", g.tensor("int64")))


@pattern(only=("onnx",))
def regression_pipeline(g: Builder) -> Value:
    """regressor(scaler(some columns of x)), as scikit-learn's converter writes it."""
    x = g.tensor("float32", rank=2)
    # Constant folders must run these too, or leave them alone.
    x = g.random_constant("float32", (g.size(), g.size())) if g.draw.chance(0.15) else x
    for op in ("array_feature_extractor", "scaler"):
        x = g.extend(op, x) if g.draw.chance(0.6) else x
    y = g.extend(g.draw.choice(("linear_regressor", "tree_ensemble_regressor")), x)
    return g.add(computed(g, y), g.input("float32", ())) if g.draw.chance(0.4) else y
