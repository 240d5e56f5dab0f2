"""Other ways to run one node: through Python's own constructs, and through torch's function transforms."""

import ast
import copy
from collections.abc import Mapping
from typing import NamedTuple

from graphrift.emit.rewrites.script import Script, Site, called, parsed, substitute, walk, writes


class Form(NamedTuple):
    """Templates. `{step}` and `{Step}` are new names, and `{expression}` is what `{target}` was given.

    In `outside`, that expression reads `{parameters}`, for which `inside` has `{arguments}`.
    """

    inside: str
    outside: str = ""
    module: str = ""
    """What it must import."""
    member: str = ""
    """What the model's constructor must do."""


_FUNCTION = "def {step}({parameters}): return {expression}"

PYTHON: Mapping[str, Form] = {
    "graph-break": Form("{target} = {expression}\ntorch._dynamo.graph_break()"),
    "disabled": Form("{target} = {step}({arguments})", f"@torch.compiler.disable\n{_FUNCTION}"),
    "function": Form("{target} = {step}({arguments})", _FUNCTION),
    "partial": Form("{target} = functools.partial({step}, {arguments})()", _FUNCTION, "functools"),
    "closure": Form("def {step}(): return {expression}\n{target} = {step}()"),
    "nonlocal": Form(
        "{kept} = None\ndef {step}():\n nonlocal {kept}\n {kept} = {expression}\n{step}()\n{target} = {kept}"
    ),
    "generator": Form("({target},) = {step}({arguments})", "def {step}({parameters}): yield {expression}"),
    "method": Form(
        "{target} = {Step}().run({arguments})",
        "class {Step}:\n def run(self, {parameters}): return {expression}",
    ),
    "local-class": Form("class {Step}:\n def __call__(_): return {expression}\n{target} = {Step}()()"),
    "submodule": Form(
        "{target} = self.{step}({arguments})",
        "class {Step}(torch.nn.Module):\n def forward(self, {parameters}): return {expression}",
        member="self.{step} = {Step}()",
    ),
    "hook": Form(
        "{target} = self.{step}([{arguments}])",
        "def {step}(module, args, output):\n [{parameters}] = output\n return {expression}",
        member="self.{step} = torch.nn.Identity()\nself.{step}.register_forward_hook({step})",
    ),
    "context": Form(
        "with {step}(): {target} = {expression}",
        "@contextlib.contextmanager\ndef {step}(): yield",
        "contextlib",
    ),
    "exception": Form(
        "try: {step}({arguments})\nexcept LookupError as {kept}: {target} = {kept}.args[0]",
        "def {step}({parameters}): raise KeyError({expression})",
    ),
    "list": Form("{kept} = []\n{kept}.append({expression})\n{target} = [item for item in {kept}].pop()"),
    "dict": Form("{kept} = dict(a=None)\n{kept}.update(b={expression})\n_, {target} = {kept}.values()"),
    "namedtuple": Form(
        "{target} = {Step}(None, 0)._replace(value={expression}).value",
        "{Step} = collections.namedtuple('{Step}', 'value count')",
        "collections",
    ),
    "dataclass": Form(
        "{target} = {Step}({expression}).value",
        "@dataclasses.dataclass\nclass {Step}:\n _value: object\n"
        " @property\n def value(self): return self._value",
        "dataclasses",
    ),
}

# PyTorch allows no side effect inside these, and no write to what they are given.
TRANSFORMS: Mapping[str, Form] = {
    "autograd-function": Form(
        "{target} = {Step}.apply({arguments})",
        _FUNCTION + "\nclass {Step}(torch.autograd.Function):\n"
        " @staticmethod\n def forward(ctx, *inputs):\n"
        # Dynamo traces the backward even where eager never runs it, so eager has to reject what it would.
        "  assert all(x.is_floating_point() for x in inputs)\n"
        "  ctx.save_for_backward(*inputs)\n  return {step}(*inputs)\n"
        " @staticmethod\n def backward(ctx, gradient):\n"
        "  return torch.func.vjp({step}, *ctx.saved_tensors)[1](gradient)",
    ),
    "checkpoint": Form(
        "{target} = torch.utils.checkpoint.checkpoint({step}, {arguments}, use_reentrant=False)",
        _FUNCTION,
        "torch.utils.checkpoint",
    ),
    "vmap": Form("{target} = torch.func.vmap({step})(*[x[None] for x in [{arguments}]])[0]", _FUNCTION),
    "vjp": Form("{target} = torch.func.vjp({step}, {arguments})[0]", _FUNCTION),
    "jvp": Form("{target} = torch.func.jvp({step}, ({arguments},), ({arguments},))[0]", _FUNCTION),
}
# They read or set autograd's state, or run bodies of their own.
_UNTRANSFORMABLE = {"grad", "enable_grad", "backward", "cond", "while_loop"}


def through_python(form: Form, script: Script, site: Site) -> None:
    new = _rewrite(form, script, script.node(site, script.nodes))
    script.callees += [node for node in walk(new) if isinstance(node, ast.FunctionDef)]


def through_transform(form: Form, script: Script, site: Site) -> None:
    # A transform may return a copy where the node gave a view, which only a write can tell.
    nodes = [] if writes(script.forward) else script.nodes
    fitting = [
        node
        for node in nodes
        if isinstance(node.targets[0], ast.Name)
        and not called(node) & _UNTRANSFORMABLE
        and _as_function(script, node.value)[1]
    ]
    _rewrite(form, script, script.node(site, fitting))


def _rewrite(form: Form, script: Script, node: ast.Assign) -> list[ast.stmt]:
    """Returns the new statements."""
    expression, operands = _as_function(script, node.value)
    step = script.fresh("step")
    names = {
        "step": step,
        "Step": step.title(),
        "kept": script.fresh("kept"),
        "target": ast.unparse(node.targets[0]),
        "parameters": ", ".join(operands),
        "arguments": ", ".join(operands.values()),
    }
    inside = parsed(form.inside.format(**names, expression=f"({ast.unparse(node.value)})"))
    at = script.forward.body.index(node)
    script.forward.body[at : at + 1] = inside
    # Where the node is still one statement, a further rewrite can wrap it again.
    again = [
        each
        for each in inside
        if isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) == names["target"]
    ]
    at = script.nodes.index(node)
    script.nodes[at : at + 1] = again
    script.imports += [f"import {form.module}"] if form.module else []
    if form.member:
        script.initialize(form.member.format(**names))
    return [*script.define(form.outside.format(**names, expression=f"({expression})")), *inside]


def _as_function(script: Script, value: ast.expr) -> tuple[str, dict[str, str]]:
    """The expression in terms of parameters alone, and what to pass for each."""
    tree, variables, operands = ast.Expression(copy.deepcopy(value)), script.variables() - {"self"}, {}
    for part in list(ast.walk(tree)):
        match part:
            case ast.Attribute(ast.Name("self"), member):
                operands[f"own_{member}"] = f"self.{member}"
                substitute(tree, part, f"own_{member}")
            case ast.Name(name) if name in variables:
                operands[name] = name
    return ast.unparse(tree), operands
