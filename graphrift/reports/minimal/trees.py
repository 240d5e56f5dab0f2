"""Reading and editing syntax trees, with regard to scopes."""

import ast
import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

Block: TypeAlias = list[ast.stmt]
Tree = TypeVar("Tree", bound=ast.AST)

DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Read(NamedTuple):
    node: ast.Name
    parent: ast.AST
    once: bool
    """It is evaluated exactly once, when its statement runs."""


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def assignment(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value, lineno=0)


def variable(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def assigned(statement: ast.stmt) -> tuple[str, ast.expr] | None:
    match statement:
        case ast.Assign([ast.Name(name)], value):
            return name, value
    return None


def bound(node: ast.AST) -> set[str]:
    """The names that it binds in its own scope."""
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.FunctionDef(name) | ast.ClassDef(name):
            return {name}
        case ast.alias(name, alias):
            return {alias or name.partition(".")[0]}
    if isinstance(node, (ast.Lambda, *COMPREHENSIONS)):
        return set()
    return {name for child in ast.iter_child_nodes(node) for name in bound(child)}


def reads(node: ast.AST, hidden: frozenset[str] = frozenset(), once: bool = True) -> Iterator[Read]:
    """Of names from the scope around it."""
    first: ast.AST | None = None
    inner, always = hidden, once
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        for statement in node.body if isinstance(node.body, list) else ():
            own |= bound(statement)
        inner, always = hidden | (own - declared_global(node)), False
    elif isinstance(node, COMPREHENSIONS):
        first = node.generators[0]
        inner, always = hidden.union(*(bound(each.target) for each in node.generators)), False
    elif isinstance(node, ast.For | ast.While | ast.If | ast.IfExp | ast.Try | ast.ClassDef):
        first, always = node, False
    for child in ast.iter_child_nodes(node):
        parts = ast.iter_child_nodes(child) if isinstance(child, ast.comprehension) else (child,)
        for part in parts:
            outer = part is getattr(first, "iter", None) or isinstance(part, ast.arguments)
            names, certain = (hidden, once) if outer else (inner, always)
            if not isinstance(part, ast.Name):
                yield from reads(part, names, certain)
            elif isinstance(part.ctx, ast.Load) and part.id not in names:
                yield Read(part, node if part is child else child, certain)


def declared_global(node: ast.AST) -> set[str]:
    return {name for each in ast.walk(node) if isinstance(each, ast.Global) for name in each.names}


def reads_of(name: str, nodes: Iterable[ast.AST]) -> list[Read]:
    return [read for node in nodes for read in reads(node) if read.node.id == name]


def names_in(node: ast.expr) -> set[str]:
    return {read.node.id for read in reads(ast.Expr(node))}


def rewritten(node: Tree, rule: Callable[[Any], ast.AST | None]) -> Tree:
    """In place, and from the leaves up. The rule gives None for a node that stays."""

    class Rewriter(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return rule(self.generic_visit(node)) or node

    return Rewriter().visit(node)  # type: ignore[return-value]


def replaced(node: Tree, old: Iterable[ast.AST], new: ast.AST) -> Tree:
    """In place, with a copy of `new` for each of these very nodes."""
    places = set(map(id, old))
    return rewritten(node, lambda each: copy.deepcopy(new) if id(each) in places else None)


def substituted(node: ast.expr, values: Mapping[str, ast.expr]) -> ast.expr:
    holder = ast.Expr(copy.deepcopy(node))
    new = {id(read.node): values[read.node.id] for read in reads(holder) if read.node.id in values}
    return rewritten(holder, lambda each: copy.deepcopy(new.get(id(each)))).value


_pattern = cache(expression)


def matched(pattern: str, node: ast.AST) -> dict[str, ast.expr] | None:
    """In a pattern, a capital letter stands for any expression."""
    found: dict[str, ast.expr] = {}

    def fits(wanted: Any, given: Any) -> bool:
        if isinstance(wanted, ast.Name) and len(wanted.id) == 1 and wanted.id.isupper():
            found[wanted.id] = given
            return isinstance(given, ast.expr) and not isinstance(given, ast.Starred)
        if isinstance(wanted, list):
            return len(wanted) == len(given) and all(map(fits, wanted, given))
        if isinstance(wanted, ast.AST):
            fields = (name for name in wanted._fields if name != "kind")
            return type(wanted) is type(given) and all(
                fits(getattr(wanted, name), getattr(given, name, None)) for name in fields
            )
        return bool(wanted == given)

    return found if fits(_pattern(pattern), node) else None


def by_patterns(rules: Mapping[str, str], node: ast.AST) -> ast.expr | None:
    """What the first rule that fits makes of it."""
    for pattern, replacement in rules.items():
        if (found := matched(pattern, node)) is not None:
            return substituted(_pattern(replacement), found)
    return None
