"""Runs a graph node by node with its framework's eager kernels. Only workers call this."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from graphrift.cases import limits
from graphrift.cases.case import Feed
from graphrift.cases.eager import kinds, source
from graphrift.cases.eager.engine import Engine, leaves
from graphrift.cases.eager.graph import Graph, Node
from graphrift.ir.types import Invalid
from graphrift.numerics.values import FORMATS, Array

VALUE_BYTES = 2 * limits.GIB
"""Of all that a graph computes for one feed, since reduction needs every value and noise doubles them."""

NODE_WORK = 10_000
"""What a call costs, in elements."""


@dataclass
class Run:
    final: dict[str, Any]
    """Every value as the last node left it."""
    dtypes: dict[str, list[str]] = field(default_factory=dict)
    """Of each value's leaves. Empty for a leaf that is no tensor."""
    recorded: dict[str, Any] = field(default_factory=dict)
    random: set[str] = field(default_factory=set)
    nans: dict[tuple[str, int], Array] = field(default_factory=dict)
    """Of each leaf that had some when it was computed, by its name and place."""
    work: int = 0
    weights: dict[str, Any] = field(default_factory=dict)
    """The large constants in the form that samples of noise take them in, so that all share one copy."""


class Machine:
    def __init__(self, engine: Engine, graph: Graph, folder: Path) -> None:
        """`folder` has the files of the graph's regions."""
        self.engine, self.graph = engine, graph
        shared = source.definitions(self.graph)
        self._scope: dict[str, Any] = {"HERE": folder}
        exec("\n".join([*shared.imports, shared.source]), self._scope)
        self._scope.update(engine.OVERRIDES)
        self.calls = {n.name: self._function(n, source.expression(self.graph, n)) for n in self.graph.nodes}

    @cached_property
    def wide_calls(self) -> dict[str, Callable[..., Any]]:
        """With float64 wherever a node asks for a 16-bit float. A compiler need not narrow in between."""
        nodes = [(node, kinds.widened(node)) for node in self.graph.nodes]
        return self.calls | {
            wide.name: self._function(wide, source.expression(self.graph, wide))
            for node, wide in nodes
            if wide is not node
        }

    def _function(self, node: Node, text: str) -> Callable[..., Any]:
        function: Callable[..., Any] = eval(f"lambda {', '.join(node.reads)}: {text}", self._scope)
        return function

    def arguments(self, node: Node, operands: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        text = source.literal(self.graph, [list(node.args), list(node.kwargs.values())], {})
        args, values = self._function(node, text)(*operands)
        return args, dict(zip(node.kwargs, values))

    def run(self, feed: Feed, *, record: bool = False, guard: bool = False, nans: bool = False) -> Run:
        """With `guard`, each result's size is checked before it is computed. `nans` are noted on request."""
        engine = self.engine
        run = Run({name: engine.tensor(array) for name, array in {**self.graph.constants, **feed}.items()})
        for name in run.final:
            self._note(run, name, record and name in feed)
        total, state = 0, engine.random_state()
        for node in self.graph.nodes:
            call, operands = self.calls[node.name], [run.final[name] for name in node.reads]
            if guard:
                total += (size := engine.result_bytes(call, operands))
                limits.require_within(size, limits.TENSOR_BYTES, f"the result of {node.name}")
                limits.require_within(total, VALUE_BYTES, "the values that it computes")
            try:
                run.final[node.name] = call(*operands)
            except Exception as error:
                raise Invalid(f"{node.name} ({kinds.own_name(node.op)}): {error}") from None
            before, state = state, engine.random_state()
            if before != state or any(map(kinds.is_random, (node.op, *self.graph.inner_ops(node)))):
                run.random.add(node.name)
            self._note(run, node.name, record)
            if nans:
                self._note_nans(run, node.name)
        return run

    def _note(self, run: Run, name: str, record: bool) -> None:
        engine, value = self.engine, run.final[name]
        run.dtypes[name] = [engine.dtype(x) if engine.is_tensor(x) else "" for x in leaves(value)]
        run.work += NODE_WORK + sum(prod(x.shape) for x in leaves(value) if engine.is_tensor(x))
        if record:
            run.recorded[name] = self.portable(value)

    def _note_nans(self, run: Run, name: str) -> None:
        for place, (leaf, dtype) in enumerate(zip(leaves(run.final[name]), run.dtypes[name])):
            with suppress(TypeError, RuntimeError):  # NumPy has no such layout.
                if dtype in FORMATS and (nans := np.isnan(self.engine.array(leaf))).any():
                    run.nans[name, place] = nans

    def portable(self, value: Any) -> Any:
        """An array, a number or a list of sizes. None for anything else."""
        if self.engine.is_tensor(value):
            return self.engine.array(value).copy() if self.engine.dtype(value) in self.engine.DTYPES else None
        plain = all(isinstance(leaf, int | float) for leaf in leaves(value))
        return json.loads(json.dumps(value)) if plain else None
