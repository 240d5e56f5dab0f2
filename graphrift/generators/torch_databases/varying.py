"""From an eager torch graph to a case some variations away."""

from collections.abc import Mapping
from contextlib import suppress
from math import prod

import numpy as np

from graphrift.cases.eager import gradients, kinds
from graphrift.cases.eager.case import Ask, EagerCase, Rows
from graphrift.cases.eager.graph import Graph
from graphrift.cases.eager.rebuild import FedGraph, pruned
from graphrift.cases.eager.training import differentiated
from graphrift.fxtext.graph import Ref
from graphrift.generators.builder import Target
from graphrift.generators.torch_databases import arguments, layouts, neighbours, operands, samples, validity
from graphrift.generators.torch_databases.editor import VARIATIONS, Context, Editor, Variation
from graphrift.ir.types import Invalid, require
from graphrift.ops.choices import Choices

__all__ = ["arguments", "layouts", "near_miss", "neighbours", "operands", "varied"]

TRIES = 5
"""For each variation that is wanted. Most that do not apply are seen not to without a worker."""
MOST_ELEMENTS = 40_000


def varied(
    draft: FedGraph,
    draw: Choices,
    target: Target,
    variations: int,
    favoured: Mapping[Variation, float] | None = None,
) -> EagerCase:
    """Raises `Invalid` if the draft does not run. It may come back with fewer variations, or none.

    `favoured` has weights in place of the usual ones.
    """
    assert target.workers
    ask = samples.asker(target.workers)
    focus = frozenset(node.name for node in draft.graph.nodes)
    rng = np.random.default_rng(draw.integer(0, 2**31))
    context = Context(draw, rng, samples.catalogue(target.workers), focus, target.symbolic)
    most_nodes = max(target.nodes, _size(draft.graph) + 2)
    values, weights = _values(ask, draft), {**VARIATIONS, **(favoured or {})}
    validity.require_checked(draft.graph, values, values)
    for _ in range(variations * TRIES):
        if not variations:
            break
        editor = Editor(context, draft, values)
        with suppress(Invalid), np.errstate(all="ignore"):
            draw.weighted(list(weights), list(weights.values()))(editor)
            candidate = pruned(*editor.draft())
            require(_size(candidate.graph) <= most_nodes, "it has too many nodes")
            validity.require_defined(candidate.graph)
            validity.require_known_modes(candidate.graph, editor.catalogue.modes)
            rows = _values(ask, candidate)
            validity.require_checked(candidate.graph, values, rows)
            if target.scope:
                target.scope.require_inside(EagerCase(*candidate, rows))
            draft, values, variations = candidate, rows, variations - 1
    editor = Editor(context, draft, values)
    editor.outputs = [name if editor.is_array(name) else _as_real(editor, name) for name in editor.outputs]
    return EagerCase(draft.graph, draft.feeds, (), ask).edited(editor.draft())


def near_miss(case: EagerCase, draw: Choices, target: Target) -> EagerCase:
    """The case itself if no variation applies to it."""
    forward = gradients.forward(case.graph)
    with suppress(Invalid):
        other = varied(FedGraph(forward, case.feeds), draw, target, draw.choice((1, 1, 2)))
        if (other.graph.nodes, str(other.feeds)) != (forward.nodes, str(case.feeds)):
            return differentiated(other) if gradients.trains(case.graph) else other
    return case


def _size(graph: Graph) -> int:
    return sum(kinds.counts(node) and not node.outside for node in graph.nodes)


def _values(ask: Ask, draft: FedGraph) -> Rows:
    rows = ask(draft.graph, draft.feeds, "values")
    sizes = (prod(value.shape) for row in rows for value in row.values() if isinstance(value, np.ndarray))
    require(max(sizes, default=0) <= MOST_ELEMENTS, "it computes too much")
    return rows


def _as_real(e: Editor, name: str) -> str:
    """A complex output, as pairs of real numbers."""
    return e.call(None, "torch.view_as_real", e.call(None, "Tensor.resolve_conj", Ref(name))).name
