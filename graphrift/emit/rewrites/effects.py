"""Side effects of Python's own, which Dynamo must replay, and the scope that they act on."""

import ast
from collections.abc import Mapping
from typing import NamedTuple

from graphrift.emit.rewrites.calls import CHECKED_OUTPUTS, EARLIER_CALLS
from graphrift.emit.rewrites.script import Script, Site, parsed, walk
from graphrift.ir.types import require

SIDE_EFFECTS = "side_effects"
_READ_BY_ROUTES = ("Model", "arguments", "DYNAMIC", EARLIER_CALLS, CHECKED_OUTPUTS, SIDE_EFFECTS)


class Effect(NamedTuple):
    """Templates, in which `{state}` is a new name and `{number}` tells the functions apart."""

    start: str
    act: str
    reset: str


EFFECTS: Mapping[str, Effect] = {
    "append": Effect("{state} = []", "{state}.append({number})", "{state}.clear()"),
    "store": Effect("{state} = {{}}", "{state}[{number}] = len({state})", "{state}.clear()"),
    "set": Effect("{state} = set()", "{state}.add({number})", "{state}.clear()"),
    "count": Effect("{state} = 0", "global {state}\n{state} += 1", "global {state}\n{state} = 0"),
    "setattr": Effect(
        "class {state}: calls = 0\n{state} = {state}()", "{state}.calls += 1", "{state}.calls = 0"
    ),
}


def side_effect(effect: Effect, script: Script, site: Site) -> None:
    """In every function that a rewrite has added, or else in `forward`. Each call starts from one state."""
    state = script.fresh("state")
    script.define(effect.start.format(state=state))
    for number, function in enumerate(script.callees or [script.forward]):
        function.body[:0] = parsed(effect.act.format(state=state, number=number))
    script.arguments.body[:0] = parsed(effect.reset.format(state=state))
    script.function(f"{SIDE_EFFECTS}()").body += parsed(f"yield repr(getattr({state}, 'calls', {state}))")


def nested_break(script: Script, site: Site) -> None:
    function = site.pick(script.callees)
    function.body.insert(len(function.body) - 1, *parsed("torch._dynamo.graph_break()"))


def enclosed(script: Script, site: Site) -> None:
    """The whole program inside a factory, so that its classes are local and its globals are cells."""
    require(script.model in script.body, "it is enclosed already")

    class Cells(ast.NodeTransformer):
        def visit_Global(self, node: ast.Global) -> ast.Nonlocal:
            return ast.Nonlocal(node.names)

    targets = walk([target for each in script.body for target in getattr(each, "targets", ())])
    names = {getattr(node, "name", getattr(node, "id", "")) for node in (*script.body, *targets)}
    public = ", ".join(name for name in _READ_BY_ROUTES if name in names)
    factory, call = parsed(f"def make(): return {public}\n{public} = make()")
    assert isinstance(factory, ast.FunctionDef)
    imports = [each for each in script.body if isinstance(each, ast.Import)]
    factory.body[:0] = [Cells().visit(each) for each in script.body if each not in imports]
    script.body = [*imports, factory, call]
