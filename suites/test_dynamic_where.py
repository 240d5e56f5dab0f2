"""`where` over sizes that depend on the data, alone and inside a detector."""

from itertools import product

import pytest

from graphrift.generators import detection, dynamic_where

# In JAX no size can depend on the data.
pytestmark = pytest.mark.dialects("onnx", "torch", "tf")

# What a route that freezes a GraphDef can do to it.
FREEZING = ("asserts", "control_flow", "layout")


def test_where_after_argwhere(graphrift_suite, graphrift_route):
    graphrift_suite.check(graphrift_route, [dynamic_where.founding_case(graphrift_route.dialect)])


def test_detector(graphrift_suite, graphrift_route):
    choices = {name: sorted(set(graphrift_route.options.get(name, ()))) for name in FREEZING}
    choices = {name: values for name, values in choices.items() if values}
    ways = [dict(zip(choices, values)) for values in product(*choices.values())]
    for options in graphrift_suite.sample(ways, graphrift_route):
        graphrift_suite.check(graphrift_route, [detection.founding_case(graphrift_route.dialect)], options)
