"""Training steps: what any other torch generator makes, with its gradients, against eager autograd."""

from contextlib import suppress
from dataclasses import replace

from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.rebuild import FedGraph
from graphrift.cases.eager.training import differentiated
from graphrift.generators.builder import Target
from graphrift.generators.generator import GENERATORS, generator
from graphrift.generators.torch_databases import drawn, samples
from graphrift.generators.torch_databases.varying import varied
from graphrift.ir.types import NUMPY, Invalid, is_float
from graphrift.ops.choices import Choices

TRAINING_DTYPES = {"float32": 6, "bfloat16": 3, "float16": 2, "float64": 0.5}


@generator("backward", weight=4, dialects=("torch",), asks_workers=True, backward=True)
def training_step(draw: Choices, target: Target) -> EagerCase:
    assert target.workers
    fed = samples.catalogue(target.workers).dtypes
    dtypes = {name: weight for name, weight in TRAINING_DTYPES.items() if name in fed}
    source = draw.weighted(("operator", "module", "graph"), (5, 1.5, 3.5))
    if source == "graph":
        forward = _generated(draw, target, draw.weighted(list(dtypes), list(dtypes.values())))
    else:
        forward = drawn(draw, target, dtypes, modules=source == "module", training=True)
    # A weight is a parameter that is trained, and reaches the compiler as an input does.
    weights = {name: array for name, array in forward.graph.constants.items() if is_float(array.dtype)}
    graph = replace(
        forward.graph,
        inputs={**forward.graph.inputs, **dict.fromkeys(weights, ())},
        constants={name: array for name, array in forward.graph.constants.items() if name not in weights},
    )
    return differentiated(
        replace(forward, graph=graph, feeds=[{**feed, **weights} for feed in forward.feeds])
    )


def _generated(draw: Choices, target: Target, dtype: str) -> EagerCase:
    assert target.workers
    others = [
        each
        for _, each in sorted(GENERATORS.items())
        if target.dialect in each.dialects and not (each.asks_workers or each.backward)
    ]
    case = draw.weighted(others, [each.weight for each in others]).make(draw, replace(target, symbolic=False))
    graph, (feed,) = samples.recorded(target.workers, case)
    narrowed = {
        name: x.astype(NUMPY[dtype]) if x.dtype == NUMPY["float32"] else x for name, x in feed.items()
    }
    with suppress(Invalid):
        return varied(FedGraph(graph, [narrowed]), draw, target, draw.integer(0, 1))
    return varied(FedGraph(graph, [feed]), draw, target, 0)
