"""A definition as one would write it for known settings: no annotations, and no code for other settings.

- An expression that reads only settings becomes a literal, and `if`, `and` and `or` on one are decided.
- A loop over an empty setting is left out.
- `getattr(x, setting)` becomes `x.name`, and `*` or `**` of a display or a setting is written out.
- A keyword argument that comes out as `None` or `()` is left out, and so is `nullcontext()` in a `with`.
- A string that stands as a statement becomes a comment. Real comments stay behind.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Variable:
    """A setting that is known only when the code runs. Its name, or any expression, is written as it is."""

    name: str

    def __repr__(self) -> str:
        return self.name


def specialized(definition: str, settings: Mapping[str, Any]) -> ast.stmt:
    return ast.fix_missing_locations(_Specializer(settings).visit(ast.parse(definition))).body[0]


class _Specializer(ast.NodeTransformer):
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = settings
        self.known = {name for name, value in settings.items() if not isinstance(value, Variable)}
        self.values: dict[ast.AST, Any] = {}
        """Of the literals that settings have become."""

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Name) and isinstance(self.settings.get(node.id), Variable):
            return ast.Name(self.settings[node.id].name, node.ctx)
        is_part = isinstance(node, ast.Attribute | ast.Starred | ast.Slice | ast.FormattedValue)
        if self.known and isinstance(node, ast.expr) and not is_part:
            names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
            if names and names <= self.known:
                value = eval(compile(ast.Expression(node), "<setting>", "eval"), dict(self.settings))
                self.values[literal := ast.parse(repr(value), mode="eval").body] = value
                return literal
        return super().visit(node)

    def visit_If(self, node: ast.If | ast.IfExp) -> Any:
        self.generic_visit(node)
        if node.test not in self.values:
            return node
        chosen = node.body if self.values[node.test] else node.orelse
        if isinstance(chosen, ast.Constant):
            self.values[chosen] = chosen.value
        return chosen

    visit_IfExp = visit_If

    def visit_For(self, node: ast.For) -> Any:
        self.generic_visit(node)
        return node if self.values.get(node.iter, True) else None

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        while len(node.values) > 1 and (first := node.values[0]) in self.values:
            if bool(self.values[first]) == isinstance(node.op, ast.Or):
                return first
            del node.values[0]
        return node if len(node.values) > 1 else node.values[0]

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name))]) if name.isidentifier():
                return ast.Attribute(owner, name, ast.Load())
        return node

    def visit_Starred(self, node: ast.Starred) -> Any:
        self.generic_visit(node)
        return node.value.elts if isinstance(node.value, ast.List | ast.Tuple) else node

    def visit_comprehension(self, node: ast.comprehension) -> Any:
        match self.generic_visit(node):
            case ast.comprehension(iter=ast.List([ast.Starred(only)])):
                node.iter = only
        return node

    def visit_keyword(self, node: ast.keyword) -> Any:
        self.generic_visit(node)
        if node.arg is None and isinstance(node.value, ast.Dict):
            pairs = zip(node.value.keys, node.value.values)
            return [ast.keyword(ast.literal_eval(key) if key else None, value) for key, value in pairs]
        return None if self.values.get(node.value, True) in (None, ()) else node

    def visit_With(self, node: ast.With) -> Any:
        self.generic_visit(node)
        node.items = [item for item in node.items if not ast.unparse(item).endswith("nullcontext()")]
        return node if node.items else node.body

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.ClassDef) -> Any:
        start = int(ast.get_docstring(node) is not None)
        docstring, node.body = node.body[:start], node.body[start:]
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        self.generic_visit(node)
        node.body[:0] = docstring
        return node

    visit_ClassDef = visit_FunctionDef

    def visit_arg(self, node: ast.arg) -> Any:
        return ast.arg(node.arg)

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        if isinstance(node.value, ast.Tuple) and len(node.value.elts) > 1:
            node.value = ast.Name(ast.unparse(node.value)[1:-1])  # Without parentheses.
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return node.value and self.generic_visit(ast.Assign([node.target], node.value, lineno=node.lineno))

    def visit_Expr(self, node: ast.Expr) -> Any:
        match node.value:
            case ast.Constant(str(comment)):
                return [ast.Expr(ast.Name(f"# {line.strip()}")) for line in comment.splitlines()]
        return self.generic_visit(node)
