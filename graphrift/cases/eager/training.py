"""From a torch case to the case of its training step."""

from collections.abc import Sequence
from contextlib import suppress

from graphrift.cases.eager import gradients
from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.rebuild import FedGraph
from graphrift.ir.types import Invalid, require

MOST_TRIED_ALONE = 32


def differentiated(case: EagerCase) -> EagerCase:
    """With the gradient of every float input that has one. Raises `Invalid` if none has."""

    def step(names: Sequence[str]) -> EagerCase:
        made = case.edited(FedGraph(gradients.with_gradients(case.graph, names), case.feeds))
        slopes = (row[name] for row in made.outputs for name in made.graph.outputs[-len(names) :])
        require(any(slope.any() for slope in slopes), "every gradient is zero")
        return made

    def has_gradient(name: str) -> bool:
        with suppress(Invalid):
            return step([name]) is not None
        return False

    floats = gradients.float_arguments(case.graph, case.feeds[0])
    try:
        return step(floats)
    except Invalid:  # Autograd refuses some, such as running statistics and inputs that are written to.
        if not 1 < len(floats) <= MOST_TRIED_ALONE:
            raise
        return step(list(filter(has_gradient, floats)))
