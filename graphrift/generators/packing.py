"""Several independent graphs as one case, for a compiler whose cost is mostly a fixed one.

A pack's outputs are its members' in order, and so are its inputs. A member with fewer feeds repeats them.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from graphrift.cases.case import Case, Operation
from graphrift.cases.eager import graph as eager
from graphrift.cases.eager.case import EagerCase
from graphrift.cases.generated import GraphCase
from graphrift.fxtext.graph import Ref
from graphrift.ir.graph import Graph
from graphrift.ir.types import Invalid
from graphrift.numerics.traits import TRAITS


def packs_well(case: Case) -> bool:
    """Symbolic sizes, sizes that depend on data, bodies and gradients each cost compiles of their own."""
    if isinstance(case, GraphCase):
        static = all(type_.static for type_ in case.graph.types.values())
        return static and not any(node.bodies() for node in case.graph.nodes)
    return (
        isinstance(case, EagerCase)
        and not (case.graph.bodies or case.graph.regions or any(case.graph.inputs.values()))
        and all(node.op not in (eager.LEAF, eager.GRADIENT) for node in case.graph.nodes)
        and not any(map(_is_sized_by_data, case.operations()))
    )


def _is_sized_by_data(operation: Operation) -> bool:
    return bool(operation.inputs) and "sized" in TRAITS.get(operation.op, ())


def companions(first: Case, others: Iterable[Case], graphs: int, nodes: int) -> list[Case]:
    """`first`, and those of the others that can be packed with it, until there are enough graphs or nodes."""
    members = [first]
    for case in others:
        if type(case) is type(first) and packs_well(case):
            with suppress(Invalid):
                members.append(_styled_like(first, case))
        if len(members) == graphs or sum(len(member.operations()) for member in members) >= nodes:
            break
    return members


def _styled_like(first: Case, case: Case) -> Case:
    """A pack has one style, and a member that is tried alone must be written as it was in the pack."""
    if isinstance(first, GraphCase) and isinstance(case, GraphCase) and first.graph.style != case.graph.style:
        return GraphCase.checked(replace(case.graph, style=first.graph.style), case.feeds, case.dialect)
    return case


def packed(cases: Sequence[Any]) -> Case:
    """The members are of one kind and style."""
    if len(cases) == 1:
        only: Case = cases[0]
        return only
    return _packed_graphs(cases) if isinstance(cases[0], GraphCase) else _packed_eager(cases)


def _merged(
    members: Sequence[Sequence[Mapping[str, Any]]], names: Sequence[Mapping[str, str]]
) -> list[dict[str, Any]]:
    """The members' feeds, or their other rows of values, under the new names."""
    return [
        {
            new[name]: value
            for rows, new in zip(members, names)
            for name, value in rows[index % len(rows)].items()
            if name in new
        }
        for index in range(max(map(len, members)))
    ]


def _packed_graphs(cases: Sequence[GraphCase]) -> GraphCase:
    numbers = count()
    names = [{name: f"{name[0]}{next(numbers)}" for name in case.graph.types} for case in cases]
    pairs = [(case.graph, new) for case, new in zip(cases, names)]
    graph = Graph(
        tuple(new[name] for graph, new in pairs for name in graph.inputs),
        {new[name]: array for graph, new in pairs for name, array in graph.constants.items()},
        tuple(
            replace(
                node,
                inputs=tuple(name and new[name] for name in node.inputs),
                outputs=tuple(new[name] for name in node.outputs),
            )
            for graph, new in pairs
            for node in graph.nodes
        ),
        tuple(new[name] for graph, new in pairs for name in graph.outputs),
        {new[name]: type_ for graph, new in pairs for name, type_ in graph.types.items()},
        cases[0].graph.style,
    )
    return GraphCase.checked(graph, _merged([case.feeds for case in cases], names), cases[0].dialect)


def _packed_eager(cases: Sequence[EagerCase]) -> EagerCase:
    graphs = [case.graph for case in cases]
    names = [
        {
            name: f"{name}_{number}"
            for name in (*graph.inputs, *graph.constants, *(n.name for n in graph.nodes))
        }
        for number, graph in enumerate(graphs)
    ]
    pairs = list(zip(graphs, names))
    graph = eager.Graph(
        graphs[0].dialect,
        {new[name]: axes for graph, new in pairs for name, axes in graph.inputs.items()},
        [
            replace(node.substituted({name: Ref(new[name]) for name in node.reads}), name=new[node.name])
            for graph, new in pairs
            for node in graph.nodes
        ],
        [new[name] for graph, new in pairs for name in graph.outputs],
        {new[name]: array for graph, new in pairs for name, array in graph.constants.items()},
    )
    feeds, outputs = (
        _merged([getattr(case, rows) for case in cases], names) for rows in ("feeds", "outputs")
    )
    return EagerCase(graph, feeds, outputs, cases[0].ask)
