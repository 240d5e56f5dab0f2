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
from graphrift.generators.torch_databases import arguments, layouts, neighbours, operands, samples
from graphrift.generators.torch_databases.editor import VARIATIONS, Context, Editor, Variation
from graphrift.ir.types import Invalid, require
from graphrift.numerics.traits import traits_of
from graphrift.ops.choices import Choices

__all__ = ["arguments", "layouts", "near_miss", "neighbours", "operands", "varied"]

TRIES = 5
"""For each variation that is wanted. Most that do not apply are seen not to without a worker."""
MOST_ELEMENTS = 40_000
# Several of their elements may be one in memory, and what a write to those does is not defined.
_OVERLAPPING = (
    "expand",
    "expand_as",
    "broadcast_to",
    "broadcast_tensors",
    "as_strided",
    "unfold",
    "meshgrid",
    "cartesian_prod",
)
# They hide that their results are views, and leave it to the caller not to write to either side.
_UNSAFE = ("unsafe_split", "unsafe_chunk")
# Their in-place forms change a tensor's shape and strides, and not its memory.
_RESHAPING = (
    "squeeze",
    "unsqueeze",
    "t",
    "transpose",
    "swapaxes",
    "swapdims",
    "as_strided",
    "resize",
    "resize_as",
)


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
    for _ in range(variations * TRIES):
        if not variations:
            break
        editor = Editor(context, draft, values)
        with suppress(Invalid), np.errstate(all="ignore"):
            draw.weighted(list(weights), list(weights.values()))(editor)
            candidate = pruned(*editor.draft())
            require(_size(candidate.graph) <= most_nodes, "it has too many nodes")
            require(not _writes_overlap(candidate.graph), "it may write one element twice")
            require(not _reshapes_an_input(candidate.graph), "the caller's array would not show it")
            rows = _values(ask, candidate)
            require(not _unchecked(values, rows), "eager may skip its check of an empty tensor's dtype")
            require(not _indexes_nothing(candidate.graph, rows), "eager may skip its check of the indices")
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


def _unchecked(before: Rows, after: Rows) -> bool:
    """Whether a variation has brought a new dtype to a graph with an empty tensor, or a new node to one with
    an empty tensor of integers or booleans."""
    old, new = ([x for x in rows[0].values() if isinstance(x, np.ndarray)] for rows in (before, after))
    if len(new) > len(old) and any(not x.size and x.dtype.kind in "iub" for x in old):
        return True
    return not all(x.size for x in old) and not {x.dtype for x in new} <= {x.dtype for x in old}


def _indexes_nothing(graph: Graph, rows: Rows) -> bool:
    """Whether a node has indices, and an empty operand for them to point into."""
    values = {**graph.constants, **rows[0]}
    for node in graph.nodes:
        arrays = [x for name in node.reads if isinstance(x := values.get(name), np.ndarray)]
        has_indices = "indexes" in kinds.traits(node) and any(x.size and x.dtype.kind in "iu" for x in arrays)
        if has_indices and not all(x.size for x in arrays):
            return True
    return False


def _reshapes_an_input(graph: Graph) -> bool:
    inputs = set(graph.inputs)
    for node in graph.nodes:
        if kinds.target(node) in inputs:
            if kinds.base(node.op) in _RESHAPING:
                return True
            inputs.add(node.name)
    return False


def _writes_overlap(graph: Graph) -> bool:
    """Whether it writes to anything that follows from such a view without a copy in between."""
    if any(kinds.base(node.op) in _UNSAFE for node in graph.nodes):
        return any(map(kinds.writes, graph.nodes))
    suspects: set[str] = set()
    for node in graph.nodes:
        name = kinds.base(node.op)
        if (kinds.writes(node) or kinds.writes_unasked(node)) and suspects.intersection(node.reads):
            return True
        if name in _OVERLAPPING or (
            name != "clone"
            and traits_of(kinds.name_of(node.op)) & {"moves", "casts"}
            and suspects.intersection(node.reads)
        ):
            suspects.add(node.name)
    return False
