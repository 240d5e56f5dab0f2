"""A quick look at what torch.compile would make of a graph's dtypes, without tracing it. Only workers call
this. It costs a hundredth of a compile, and only decides which feed gets one: it never judges.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from graphrift.cases.case import Feed
from graphrift.cases.eager import torch_engine
from graphrift.cases.eager.answers import to_row
from graphrift.cases.eager.engine import leaves
from graphrift.cases.eager.evaluate import Machine
from graphrift.cases.eager.graph import GRAPH_FILE, WEIGHTS_FILE, Graph
from graphrift.ir.types import Array

ROUGHLY = 0.1


@cache
def _decompositions() -> Mapping[Any, Callable[..., Any]]:
    with suppress(ImportError):
        from torch._inductor.decomposition import select_decomp_table

        return dict(select_decomp_table())
    return {}


class _Decomposing(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if rule := _decompositions().get(op):
            with self:
                if (result := rule(*args, **kwargs or {})) is not NotImplemented:
                    return result
        return op(*args, **kwargs or {})


def screened(folder: Path, feeds: Sequence[Feed]) -> list[list[Array]]:
    """For each feed: whether eager `accepts` it, and whether it is `suspect` unlike the first."""
    graph = Graph.load({name: (folder / name).read_bytes() for name in (GRAPH_FILE, WEIGHTS_FILE)})
    machine = Machine(torch_engine, graph, folder)
    found = [_differences(machine, feed) for feed in feeds]
    usual = found[0] or set()
    return [to_row({"accepts": own is not None, "suspect": bool(own and own - usual)}) for own in found]


def _differences(machine: Machine, feed: Feed) -> set[str] | None:
    if (eager := _results(machine, feed, "cpu")) is None:
        return None
    with _Decomposing():
        decomposed = _results(machine, feed, "cpu")
    found = {"shape rule"} if _types(_results(machine, feed, "meta")) != _types(eager) else set()
    if decomposed is None or _types(decomposed) != _types(eager):
        return found | {"decomposed type"}
    wide = [[x.to(torch.complex128) for x in pair] for pair in zip(decomposed, eager)]
    close = all(torch.allclose(a, b, ROUGHLY, ROUGHLY, equal_nan=True) for a, b in wide)
    return found if close else found | {"decomposed value"}


def _results(machine: Machine, feed: Feed, device: str) -> list[Any] | None:
    graph = machine.graph
    try:
        scope = {name: torch_engine.tensor(x).to(device) for name, x in {**graph.constants, **feed}.items()}
        for node in graph.nodes:
            scope[node.name] = machine.calls[node.name](*(scope[name] for name in node.reads))
    except Exception:
        return None
    return list(filter(torch_engine.is_tensor, leaves([scope[name] for name in graph.outputs])))


def _types(results: Sequence[Any] | None) -> object:
    return results and [(x.dtype, x.shape) for x in results]
