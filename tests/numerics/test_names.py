"""An operator has one name, and traits under it."""

import pytest

from graphrift.numerics.names import canonical, own_to_canonical
from graphrift.numerics.traits import TRAITS
from graphrift.ops import REGISTRY

ERRORS = {
    "moves",
    "exact",
    "casts",
    "rounds",
    "function",
    "approximates",
    "quotient",
    "accumulates",
    "normalizes",
}


@pytest.mark.parametrize(
    ("name", "onnx", "torch", "tf"),
    [
        ("floor_divide", None, "floordiv", "FloorDiv"),
        ("maximum", "Max", "maximum", "Maximum"),
        ("reduce_max", "ReduceMax", "amax", "Max"),
        ("matmul", "MatMul", "bmm", "BatchMatMul"),
        ("where", "Where", "where", "Select"),
        ("gather_elements", "GatherElements", "gather", None),
        ("conv", "Conv", "convolution", "Conv2D"),
    ],
)
def test_frameworks_share_a_name(name, onnx, torch, tf):
    spellings = {"onnx": onnx, "torch": torch, "tf": tf}
    assert {own_to_canonical(own, dialect) for dialect, own in spellings.items() if own} == {name}


def test_stored_names_load():
    stored = [
        ("floor_div", "tf"),
        ("max", "onnx"),
        ("average_pool", "onnx"),
        ("conv2_d", "tf"),
        ("fx.rewire", ""),
    ]
    assert [canonical(*each) for each in stored] == [
        "floor_divide",
        "maximum",
        "avg_pool",
        "conv",
        "fx.rewire",
    ]


def test_our_operators_are_canonical_and_listed():
    assert set(REGISTRY) <= set(TRAITS)
    assert all(canonical(name, dialect) == name for name in REGISTRY for dialect in ("onnx", "torch", "tf"))


def test_each_operator_adds_one_kind_of_error():
    assert [name for name, traits in TRAITS.items() if len(traits & ERRORS) != 1] == []
