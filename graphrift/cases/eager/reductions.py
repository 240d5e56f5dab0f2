"""The passes that make a failing graph smaller, boldest first."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from graphrift.cases import search
from graphrift.cases.case import Fails
from graphrift.cases.eager import edits, kinds
from graphrift.cases.eager.edits import Draft
from graphrift.ir.types import Invalid

if TYPE_CHECKING:
    from graphrift.cases.eager.case import EagerCase

Edit: TypeAlias = Callable[[], Draft]
Pass: TypeAlias = Callable[[Fails], "EagerCase | None"]


def passes(case: EagerCase, suspect: int | None) -> list[Pass]:
    """Always equally many, since the reducer keeps its place in the list."""

    def first(candidates: Callable[[EagerCase], Iterable[Edit]]) -> Pass:
        return lambda fails: _first_failing(case, candidates(case), fails)

    fewer_outputs = first(partial(_fewer_outputs, suspect=suspect))
    return [
        first(_without_effects),
        fewer_outputs,
        partial(_bisect, case, True),
        fewer_outputs,
        partial(_bisect, case, False),
        first(_simpler_feeds),
        partial(_sweep, case),
        first(_smaller_tensors),
    ]


def _first_failing(case: EagerCase, candidates: Iterable[Edit], fails: Fails) -> EagerCase | None:
    for edit in candidates:
        try:
            if fails(candidate := case.edited(edit())):
                return candidate
        except Invalid:
            continue
    return None


def _with(case: EagerCase, **changes: Any) -> Edit:
    return lambda: Draft(replace(case.graph, **changes), case.feeds)


def _without_effects(case: EagerCase) -> Iterator[Edit]:
    """Checks, and then writes, whose results nothing reads. Each holds on to all that leads to it."""
    nodes = case.graph.nodes
    read = {*case.graph.outputs, *(name for node in nodes for name in node.reads)}
    unread = [node for node in nodes if node.name not in read]
    for gone in ({node.name for node in unread}, {node.name for node in unread if not kinds.writes(node)}):
        if gone:
            yield _with(case, nodes=[node for node in nodes if node.name not in gone])


def _fewer_outputs(case: EagerCase, suspect: int | None) -> Iterator[Edit]:
    for outputs in search.subsets(list(case.graph.outputs), suspect):
        yield _with(case, outputs=outputs)


def _operators(case: EagerCase) -> list[str]:
    return [node.name for node in case.graph.nodes if kinds.counts(node)]


def _removal(case: EagerCase, names: Iterable[str], **how: bool) -> Edit:
    return lambda: edits.removed(case.draft, case.values, set(names), **how)


def _bisect(case: EagerCase, from_the_end: bool, fails: Fails) -> EagerCase | None:
    varying = edits.varying(case.graph)
    order = [name for name in _operators(case) if name in varying][:: -1 if from_the_end else 1]
    return search.bisect(
        order, lambda gone: _first_failing(case, [_removal(case, gone, expose=from_the_end)], fails)
    )


def _sweep(case: EagerCase, fails: Fails) -> EagerCase | None:
    return search.sweep(
        case, _operators, lambda now, window: _first_failing(now, _removals(now, window), fails)
    )


def _removals(case: EagerCase, window: list[str]) -> Iterator[Edit]:
    yield _removal(case, window)
    yield lambda: edits.bypassed(case.draft, case.values, set(window))
    yield _removal(case, window, expose=True)
    if len(window) == 1:
        yield _removal(case, window, fold=True)
        yield lambda: edits.bypassed(case.draft, case.values, window, choice=1)


def _simpler_feeds(case: EagerCase) -> Iterator[Edit]:
    if len(case.feeds) > 1:
        for feed in sorted(case.feeds, key=lambda feed: sum(array.size for array in feed.values())):
            yield partial(Draft, case.graph, [feed])
    elif any(case.graph.inputs.values()):
        yield _with(case, inputs=dict.fromkeys(case.graph.inputs, ()))


def _smaller_tensors(case: EagerCase) -> Iterator[Edit]:
    arrays = [*case.graph.constants.values(), *(array for feed in case.feeds for array in feed.values())]
    for old in sorted({size for array in arrays for size in array.shape if size > 4}, reverse=True):
        for new in dict.fromkeys(size for size in (2, 4, old // 2) if size >= 2):
            yield partial(edits.shrunk, case.draft, old, new)
