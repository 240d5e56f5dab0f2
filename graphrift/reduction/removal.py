"""The cuts that take nodes out, guided by the values that were recorded."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from graphrift.ir.types import Array, Invalid
from graphrift.reduction.cut import Cut, Dataflow, Node, built

FOLDED_BYTES = 64 << 20
"""A larger constant is smaller computed than stored."""


def removed(
    case: Dataflow, nodes: Iterable[Node], *, expose: bool = True, fold: bool | None = None
) -> Cut | None:
    """What others read from these nodes becomes an input, or with `fold` a constant. By default it is a
    constant if it depends on no input. With `expose`, what the nodes read becomes an output.

    A node stays if its value is needed and was not recorded. None if all stay.
    """
    whole, gone = case.whole, {name for node in nodes for name in node.results}
    for node in whole.nodes:
        if node.minor and node.reads and node.reads[0] in gone:
            gone.update(node.results)
    varying = whole.varying()
    outputs = [name for name in whole.outputs if name not in gone]
    if expose:
        read = {name for node in whole.nodes if not gone.isdisjoint(node.results) for name in node.reads}
        kept = (name for node in whole.nodes if node.reads or not node.minor for name in node.results)
        exposed = [name for name in kept if name in read and name not in gone and _type(case, name)]
        outputs += [name for name in exposed if name in varying] or exposed

    needed, left, values = set(outputs), [], {}
    for node in reversed(whole.nodes):
        wanted = [name for name in node.results if name in needed]
        if not gone.isdisjoint(node.results) and all(_can_be_given(case.recorded(name)) for name in wanted):
            values.update({name: case.recorded(name) for name in wanted})
        elif wanted or node.effect:
            needed.update(node.reads)
            left.append(node)
    if len(left) == len(whole.nodes):
        return None

    feeds, constants, literals = [dict(feed) for feed in whole.feeds], dict(whole.constants), {}
    symbols = dict(whole.symbols)
    for name, seen in reversed(values.items()):
        if not isinstance(seen[0], np.ndarray):
            literals[name] = seen[0]
        elif (name not in varying if fold is None else fold) and _same(seen):
            if seen[0].nbytes > FOLDED_BYTES:
                return None
            constants[name] = np.asarray(seen[0], order="C")
        else:
            symbols[name] = {**_symbols(whole, seen), **symbols.get(name, {})}
            for feed, array in zip(feeds, seen):
                feed[name] = np.asarray(array, order="C")
    cut = Cut(left[::-1], list(dict.fromkeys(outputs)), feeds, constants, symbols, literals=literals)
    return cut.pruned()


def _can_be_given(seen: Sequence[Any]) -> bool:
    if all(isinstance(value, np.ndarray) for value in seen):
        return len({array.ndim for array in seen}) == 1
    return seen[0] is not None and all(value == seen[0] for value in seen)


def _same(arrays: Sequence[Array]) -> bool:
    first = arrays[0]
    return all(a is first or (a.shape == first.shape and a.tobytes() == first.tobytes()) for a in arrays)


def _symbols(whole: Cut, arrays: Sequence[Array]) -> dict[int, str]:
    """An axis is symbolic if its size varies, or is always that of an input's symbolic axis."""
    known = {
        tuple(feed[name].shape[axis] for feed in whole.feeds): symbol
        for name in whole.feeds[0]
        for axis, symbol in whole.symbols.get(name, {}).items()
    }
    return {
        axis: known.get(sizes) or "_".join(map(str, ("n", *dict.fromkeys(sizes))))
        for axis, sizes in enumerate(zip(*(array.shape for array in arrays)), -arrays[0].ndim)
        if sizes in known or len(set(sizes)) > 1
    }


def _type(case: Dataflow, name: str) -> object:
    seen = case.recorded(name)
    return all(isinstance(value, np.ndarray) for value in seen) and [(a.dtype, a.shape) for a in seen]


def stand_ins(case: Dataflow, node: Node) -> list[str]:
    """The operands that have the type of the node's result."""
    wanted = _type(case, node.results[0])
    return [name for name in dict.fromkeys(node.reads) if wanted and _type(case, name) == wanted]


def bypassed(case: Dataflow, sources: dict[Node, str]) -> Cut:
    """Each of these nodes passes on that operand."""
    whole, aliases, nodes = case.whole, dict[str, str](), []
    for node in whole.nodes:
        if node in sources:
            aliases[node.results[0]] = aliases.get(sources[node], sources[node])
        else:
            nodes.append(replace(node, reads=[aliases.get(name, name) for name in node.reads]))
    leaves = whole.leaves
    outputs = (aliases.get(name, name) for name in whole.outputs if aliases.get(name) not in leaves)
    return replace(whole, nodes=nodes, outputs=list(dict.fromkeys(outputs)), aliases=aliases).pruned()


def without(case: Dataflow, ops: Collection[str]) -> Iterator[Any]:
    """For each of the operators, the rarest first: the case with its nodes cut to their values."""
    groups = [[node for node in case.whole.nodes if _runs(node, [op])] for op in sorted(ops)]
    return filter(None, (_lacking(case, group) for group in sorted(filter(None, groups), key=len)))


def without_all(case: object, ops: Collection[str]) -> Any:
    """The case with the nodes of all these operators cut to their values, or None if that leaves none."""
    if not isinstance(case, Dataflow):
        return None
    return _lacking(case, [node for node in case.whole.nodes if _runs(node, ops)])


def with_only(case: object, ops: Collection[str]) -> Any:
    """The case with the nodes of all other operators cut to their values, or None if that leaves none."""
    if not isinstance(case, Dataflow):
        return None
    return _lacking(case, [node for node in case.whole.nodes if not (node.minor or _runs(node, ops))])


def _runs(node: Node, ops: Collection[str]) -> bool:
    return not node.minor and any(op in ops for op in (node.op, *node.inner))


def _lacking(case: Dataflow, nodes: Sequence[Node]) -> Any:
    if not nodes:
        return case
    for fold in (None, False):  # A function without arguments is not compiled.
        with suppress(Invalid):
            if cut := removed(case, nodes, fold=fold):
                return built(case, cut)
    return None
