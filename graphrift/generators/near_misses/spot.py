"""Where a mutation strikes, and the registry of mutations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphrift.cases.graph_edits import GraphEditor
from graphrift.generators.builder import Target
from graphrift.ir.graph import Graph, Node
from graphrift.ir.types import require
from graphrift.ops.choices import Choices


@dataclass(frozen=True)
class Spot:
    """Where a mutation strikes."""

    draft: GraphEditor
    node: Node
    draw: Choices
    target: Target

    def operand(self, where: Callable[[str], object] = bool) -> str:
        return self.draw.choice([name for name in self.node.inputs if name and where(name)])

    def constant(self) -> str:
        return self.operand(self.draft.constants.__contains__)

    def intermediate(self) -> str:
        return self.operand(lambda name: name not in self.draft.leaves)

    def size(self) -> int:
        shape = self.draft.types[self.operand()].shape
        return self.draw.choice([dim for dim in shape if isinstance(dim, int) and dim > 1])

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.draw.integer(0, 2**32 - 1))

    def set_attribute(self, name: str, value: Any) -> None:
        """On the node, and half the time on its twins too. None omits it."""
        require(self.node.attrs.get(name) != value and not isinstance(value, Graph), "nothing changes")
        twins = [node for node in self.draft.nodes if node.op == self.node.op]
        for node in twins if self.draw.chance(0.5) else [self.node]:
            attrs = {key: given for key, given in {**node.attrs, name: value}.items() if given is not None}
            self.draft.change(node, attrs=attrs)

    def insert(self, op: str, *inputs: str | None, before: bool = False, **attrs: Any) -> str:
        """Add a node next to this one, and return its result's name."""
        name = self.draft.fresh_name("v")
        index = next(i for i, node in enumerate(self.draft.nodes) if node.outputs == self.node.outputs)
        self.draft.nodes.insert(index + (not before), Node(op, inputs, (name,), attrs))
        return name

    def read_instead(self, old: str, new: str) -> None:
        self.draft.change(self.node, inputs=tuple(new if name == old else name for name in self.node.inputs))


Mutation = Callable[[Spot], None]
MUTATIONS: dict[Mutation, float] = {}


def mutation(weight: float) -> Callable[[Mutation], Mutation]:
    def register(function: Mutation) -> Mutation:
        MUTATIONS[function] = weight
        return function

    return register
