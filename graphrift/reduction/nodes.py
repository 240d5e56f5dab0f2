"""The passes that leave fewer outputs and nodes, and plainer ones."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from graphrift.ir.types import is_float
from graphrift.ops import REGISTRY
from graphrift.reduction.cut import Cut, Dataflow, Node, attempt
from graphrift.reduction.hard_values import hard_values
from graphrift.reduction.removal import bypassed, removed, stand_ins
from graphrift.reduction.search import Search, all_then_each, fewest
from graphrift.reduction.segments import OVERLAP

FEW_NODES = 8
"""So many are cut one by one, without trying runs first."""
NEIGHBOURS = 3
"""More nodes than these are a pattern, in which each operator counts."""
_PLAINEST = ("relu", "neg")
USUAL_WRITES = ("fill_", "add_")
COMMUTING = ("add", "mul")
_PARTS = {"log_softmax": "softmax", "silu": "sigmoid"}
DEEP = 100
"""Nodes from which a candidate costs by its size, and not by its compile."""


def _attempt(search: Search, cut: Cut | None, case: Dataflow | None = None) -> bool:
    if cut is None or not attempt(search, [cut], cut.skeleton, case):
        return False
    search.tried.remove(cut.skeleton)  # A kind may have added nodes, such as casts, that can go later.
    return True


def _operations(cut: Cut) -> list[Node]:
    return [node for node in cut.nodes if not node.minor]


def halves(search: Search) -> None:
    """Of a deep case, either half on the recorded values. All that follows then takes half the time."""
    case, order = search.case, search.case.whole.computing()
    middle = len(order) // 2
    for gone in (order[: middle - OVERLAP], order[middle:]) if len(order) > DEEP else ():
        if _attempt(search, removed(case, gone)):
            return


def fewer_outputs(search: Search) -> None:
    """The wrong one alone, or else without some."""

    def keep(outputs: Sequence[str]) -> bool:
        whole = search.case.whole
        cut = replace(whole, outputs=outputs).pruned()
        smaller = 0 < len(outputs) < len(whole.outputs) or len(cut.nodes) < len(whole.nodes)
        if not smaller or _attempt(search, cut):
            return smaller
        # Only a model of ONNX is compiled without any input.
        return bool(cut.constants) and not cut.feeds[0] and _attempt(search, cut.with_constants(()))

    outputs, wrong = search.case.whole.outputs, search.suspect().output
    if wrong is not None and keep(outputs[wrong : wrong + 1]):
        return
    if len(outputs) == 1:
        keep(outputs)
    search.sweep(
        lambda: search.case.whole.outputs,
        lambda gone: keep([name for name in search.case.whole.outputs if name not in gone]),
    )


def fewer_effects(search: Search) -> None:
    """Each write or check that nothing reads holds on to all that leads to it."""
    whole = search.case.whole
    read = {*whole.outputs, *(name for node in whole.nodes for name in node.reads)}
    if unread := [node for node in whole.nodes if node.effect and read.isdisjoint(node.results)]:
        _attempt(search, removed(search.case, unread, expose=False))


def bisect(search: Search) -> None:
    """The first nodes that suffice, and of those the nearest to the failure."""
    case, order = search.case, search.case.whole.computing()
    if (marks := {("bisected", node.results) for node in order}) <= search.tried:
        return
    search.tried |= marks

    def first_suffice(count: int) -> bool:
        return _attempt(search, removed(case, order[count:]), case)

    fewest(len(order), first_suffice)
    fewer_outputs(search)
    case = search.case
    distance = _distances(case.whole)
    order = sorted(case.whole.computing(), key=lambda node: (distance[node], -node.place))
    fewest(
        len(order),
        lambda count: _attempt(search, removed(case, order[count:], expose=False), case),
        likely_few=True,
    )


def _distances(cut: Cut) -> dict[Node, int]:
    """From the nearest output or effect."""
    steps, distances = dict.fromkeys(cut.outputs, 0), {}
    for node in reversed(cut.nodes):
        distances[node] = distance = min((steps[name] for name in node.results if name in steps), default=0)
        for name in node.reads:
            steps[name] = min(steps.get(name, len(cut.nodes)), distance + (not node.minor))
    return distances


def sweep(search: Search) -> None:
    """Runs of nodes, down to single ones, are cut to their values or bypassed."""

    def drop(window: Sequence[Node]) -> None:
        case = search.case
        if len(window) == 1:
            _drop_one(search, window[0])
        elif len(case.whole.nodes) <= FEW_NODES or not _attempt(search, removed(case, window)):
            alike = {node: names[0] for node in window if (names := stand_ins(case, node))}
            if len(alike) > 1:
                _attempt(search, bypassed(case, alike))
        if search.case is not case:
            fewer_outputs(search)

    search.sweep(lambda: _operations(search.case.whole), drop)


def last_nodes(search: Search) -> None:
    """The sweep, where it is cheap. A node may have been needed only for values that have changed since."""
    if 1 < len(_operations(search.case.whole)) <= NEIGHBOURS:
        sweep(search)


def _drop_one(search: Search, node: Node) -> None:
    case, whole = search.case, search.case.whole
    varying, leaves = whole.varying(), whole.leaves
    # Whether a node is needed depends on what feeds it and on what follows, and hardly on what went before.
    after = tuple(other.results for other in whole.nodes[node.place :])
    around = after, tuple(whole.outputs), tuple((name, name in leaves) for name in node.reads)

    def cuts() -> Iterator[tuple[str, Cut | None]]:
        yield "cut", removed(case, [node])
        for source in dict.fromkeys([*stand_ins(case, node), *node.reads]):
            if source in varying or varying.isdisjoint(node.reads):
                yield f"by {source}", bypassed(case, {node: source})
        # A compiler may need a size to be a constant, or a constant to be opaque.
        computed, value = node.results[0] in varying, case.recorded(node.results[0])[0]
        if not computed or (isinstance(value, np.ndarray) and not is_float(value.dtype)):
            yield "folded", removed(case, [node], expose=False, fold=computed)

    for how, cut in cuts():
        if cut and (how, around) not in search.tried:
            if _attempt(search, cut):
                return
            if cut.skeleton in search.tried:
                search.tried.add((how, around))


def plainer(op: str, usual: Sequence[str]) -> Sequence[str]:
    """Those that come before it, so that no two take turns."""
    return usual[: usual.index(op) if op in usual else None]


def usual_operators(search: Search) -> None:
    """A bug that a whole family of operators shows gets one skeleton. One that needs a hard value is the
    kernel's own, and another kernel that fails on that value has another bug, unless it is a part of this."""
    whole, is_hard = search.case.whole, bool(hard_values(search.case))
    for node in _operations(whole):
        if node.effect or (record := REGISTRY.get(node.op)) is None or (is_hard and node.op not in _PARTS):
            continue
        if node.op in _PARTS:
            usual, operands = [_PARTS[node.op]], slice(None)
        elif record.family in ("unary", "activation"):
            # The last two magnify a small error, which a node in the middle need not do.
            usual, operands = [*_PLAINEST, *["exp", "log"] * (node.results[0] in whole.outputs)], slice(1)
        elif record.broadcasts:
            compares = getattr(search.case.recorded(node.results[0])[0], "dtype", None) == np.bool_
            usual, operands = ["add", "mul", *["equal", "less"] * compares], slice(-2, None)
        elif node.op.startswith("reduce_"):
            usual, operands = [f"reduce_{how}" for how in ("sum", "max", "mean", "l2", "prod")], slice(None)
        else:
            continue
        for op in plainer(node.op, usual):
            one = whole.changed(node, usual=op, operands=operands)
            if attempt(search, [one], (node.results, op)):
                return
            # A pass that joins two of a kind needs both changed.
            alike = [each for each in whole.nodes if each.op == node.op]
            every = [replace(n, usual=op, operands=operands) if n in alike else n for n in whole.nodes]
            if len(alike) > 1 and attempt(search, [replace(whole, nodes=every)], (node.op, "all", op)):
                return


def plain_neighbours(search: Search) -> None:
    """A node that only has to be there, to make or to read a value, becomes the same one for every hit."""
    whole = search.case.whole
    nodes = _operations(whole)
    for node in _neighbours(whole) if len(nodes) > 1 and not hard_values(search.case) else ():
        if node.effect or node.inner or len(node.results) > 1 or not node.reads or node.op in _PLAINEST:
            continue
        for op in _PLAINEST:
            if attempt(search, [whole.changed(node, usual=op, operands=slice(1))], (node.results, op)):
                return
        # Among writes it may only have to read its operand first, which fixes the order of the inputs.
        if any(other.effect for other in nodes) and attempt(
            search, [_aside(whole, node)], (node.results, "aside")
        ):
            return


def _neighbours(whole: Cut) -> list[Node]:
    """Of a pattern, only the last nodes of several outputs. One may be the use that a fusion overlooks."""
    if len(nodes := _operations(whole)) <= NEIGHBOURS:
        return nodes
    read = {name for node in whole.nodes for name in node.reads}
    return [node for node in nodes if len(whole.outputs) > 1 and read.isdisjoint(node.results)]


def _aside(whole: Cut, node: Node) -> Cut:
    """The node gives the only output, and its readers take its operand."""
    aliases = {node.results[0]: node.reads[0]}
    plain = whole.changed(node, usual=_PLAINEST[0], operands=slice(1))
    nodes = [replace(one, reads=[aliases.get(name, name) for name in one.reads]) for one in plain.nodes]
    return replace(plain, nodes=nodes, outputs=node.results, aliases=aliases)


def constants_last(search: Search) -> None:
    """A pass or an option may be needed only to swap the operands of a sum or a product."""
    whole = search.case.whole
    if first := constant_first(whole):
        nodes = [
            replace(node, operands=slice(None, None, -1)) if node in first else node for node in whole.nodes
        ]
        attempt(search, [replace(whole, nodes=nodes)], ("order", *(node.results for node in first)))


def late_readers(whole: Cut) -> Iterator[tuple[list[str], set[str]]]:
    """For each last node that reads a result which has another reader: the outputs with what it reads in the
    place of what it gives, and the results that it shares."""
    computed = {name for node in whole.computing() for name in node.results}
    for last in whole.nodes:
        others = {name for node in whole.nodes if node is not last for name in node.reads}
        if others.isdisjoint(last.results) and (shared := computed & others & set(last.reads)):
            kept = [name for name in whole.outputs if name not in last.results]
            yield list(dict.fromkeys([*kept, *(name for name in last.reads if name in computed)])), shared


def constant_first(whole: Cut, ops: Collection[str] = COMMUTING) -> list[Node]:
    binary = (node for node in whole.nodes if node.op in ops)
    return [node for node in binary if [name in whole.constants for name in node.reads] == [True, False]]


def default_options(search: Search) -> None:
    """Attributes, and then each node's last operand."""
    whole = search.case.whole
    for some in all_then_each([(node.results, option) for node in whole.nodes for option in node.options]):
        bare = [
            replace(n, omitted=[key for key in n.options if (n.results, key) in some]) for n in whole.nodes
        ]
        if attempt(search, [replace(whole, nodes=bare)], ("options", *some)):
            return
    for node in _operations(whole):
        if node.arity > 1 and not node.inner:
            idea = (node.results, "operands", node.arity)
            if attempt(search, [whole.changed(node, operands=slice(-1))], idea):
                return
