"""A graph while its lines are being read."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from graphrift.fxtext.annotation import Annotation
from graphrift.fxtext.graph import Argument, Call, FxGraph, FxNode


@dataclass
class OpenGraph:
    name: str
    line: int
    indent: int = 0
    placeholders: list[FxNode] = field(default_factory=list)
    nodes: list[FxNode] = field(default_factory=list)
    output: FxNode | None = None
    elided: bool = False
    subgraphs: dict[str, OpenGraph] = field(default_factory=dict)
    scope: dict[str, str] = field(default_factory=dict)  # a name in the text -> the name of its node
    members: set[str] = field(default_factory=set)  # the attributes of `self` that nodes use
    _undefined: dict[str, None] = field(default_factory=dict)
    _unread: dict[str, int] = field(default_factory=dict)  # parameters that may still be renamed

    def add(self, name: str, call: Call, annotation: Annotation | None, line: int) -> None:
        node = FxNode(name, call.kind, call.target, call.args, call.kwargs, annotation, line)
        for used in node.inputs:
            self._unread.pop(used, None)
            if used not in self.scope:
                self._undefined[used] = None
        if node.kind == "output":
            self.output = node
            return
        self.scope[name] = name
        if node.kind == "placeholder":
            self._unread[name] = len(self.placeholders)
            self.placeholders.append(node)
            return
        self._unread.pop(name, None)
        self.nodes.append(node)
        if node.kind in ("get_attr", "call_module"):
            self.members.add(node.target.partition(".")[0])

    def add_output(self, value: Argument, line: int) -> None:
        self.add("output", Call("output", "output", (value,)), None, line)

    def rename_parameter(self, parameter: str, name: str) -> bool:
        """Applies `l_x_ = L_x_`, FX's way to print a placeholder whose name is not its target."""
        index = self._unread.pop(parameter, None)
        if index is None:
            return False
        self.placeholders[index] = replace(self.placeholders[index], name=name)
        self.scope[parameter] = self.scope[name] = name
        return True

    def drop_parameters(self) -> None:
        """Forgets the parameters of a `forward` that only unpacks them into the real placeholders."""
        self.placeholders.clear()
        self.scope.clear()
        self._unread.clear()

    def finish(self) -> FxGraph:
        return FxGraph(
            self.name,
            self.line,
            tuple(self.placeholders),
            tuple(self.nodes),
            self.output,
            tuple(self._undefined),
            self.elided,
            {name: draft.finish() for name, draft in self.subgraphs.items()},
        )
