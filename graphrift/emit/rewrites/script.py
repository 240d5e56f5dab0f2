"""A torch program, taken apart so that its Python can be edited."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple, TypeVar

from graphrift.ir.types import Array, Invalid

Item = TypeVar("Item")


class Site(NamedTuple):
    """Where a rewrite applies."""

    value: str
    """The name that a statement of `forward` assigns. It is only ever looked up, and never written."""
    number: int
    """Settles whatever else there is to choose."""

    def pick(self, items: Sequence[Item], salt: int = 1) -> Item:
        if not items:
            raise Invalid("there is no place for it")
        return items[self.number // salt % len(items)]


class Script:
    def __init__(self, source: str, feeds: Sequence[Mapping[str, Array]]) -> None:
        """Raises `Invalid` for a program that was not written by graphrift's emitters."""
        self.feeds = feeds
        self.body = ast.parse(source).body
        self.model = _defined(self.body, "Model", ast.ClassDef)
        self.forward = _defined(self.model.body, "forward", ast.FunctionDef)
        self.arguments = _defined(self.body, "arguments", ast.FunctionDef)
        self.nodes = [step for step in self.forward.body if isinstance(step, ast.Assign) and assigned(step)]
        """The statements that are the graph's nodes."""
        self.callees: list[ast.FunctionDef] = []
        """Functions that rewrites have made `forward` call, and in which Python may do as it likes."""
        self.imports: list[str] = []
        self._names = {node.id for node in walk(self.body) if isinstance(node, ast.Name)}
        self._names |= {node.arg for node in walk(self.body) if isinstance(node, ast.arg)}

    def text(self) -> str:
        return ast.unparse(ast.fix_missing_locations(ast.Module(self.body, [])))

    def fresh(self, stem: str) -> str:
        name = next(name for n in count(1) if (name := stem + str(n) * (n > 1)) not in self._names)
        self._names.add(name)
        return name

    def node(self, site: Site, among: Sequence[ast.Assign]) -> ast.Assign:
        """Once reduction has removed the site's own node, another serves, so that any node can go."""
        if not among:
            raise Invalid("there is no node for it")
        return next((node for node in among if site.value in assigned(node)), among[0])

    def define(self, code: str) -> list[ast.stmt]:
        """Ahead of the model."""
        at, statements = self.body.index(self.model), parsed(code)
        self.body[at:at] = statements
        return statements

    def function(self, header: str) -> ast.FunctionDef:
        """A function after the model, which starts empty the first time that it is asked for."""
        (new,) = parsed(f"def {header}: pass")
        assert isinstance(new, ast.FunctionDef)
        if not any(getattr(statement, "name", "") == new.name for statement in self.body):
            new.body = []
            self.body.append(new)
        return _defined(self.body, new.name, ast.FunctionDef)

    def initialize(self, code: str) -> None:
        if not any(getattr(statement, "name", "") == "__init__" for statement in self.model.body):
            self.model.body[:0] = parsed("def __init__(self): super().__init__()")
        _defined(self.model.body, "__init__", ast.FunctionDef).body += parsed(code)

    def variables(self) -> set[str]:
        """Those of `forward`."""
        names = {argument.arg for argument in self.forward.args.args}
        for statement in self.forward.body:
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                names.add(statement.name)
            else:
                stores = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
                names |= {node.id for node in stores if isinstance(node.ctx, ast.Store)}
        return names


def _defined(body: Sequence[ast.stmt], name: str, kind: type[Item]) -> Item:
    for statement in body:
        if isinstance(statement, kind) and getattr(statement, "name", "") == name:
            return statement
    raise Invalid(f"the program does not define {name}")


def parsed(code: str) -> list[ast.stmt]:
    return ast.parse(code).body


def walk(trees: Sequence[ast.AST]) -> Iterator[ast.AST]:
    for tree in trees:
        yield from ast.walk(tree)


def assigned(node: ast.Assign) -> list[str]:
    target = node.targets[0]
    parts = target.elts if isinstance(target, ast.Tuple) else [target]
    return [part.id for part in parts if isinstance(part, ast.Name)]


def called(tree: ast.AST) -> set[str]:
    """The last part of every dotted name, and so the names of the operators."""
    return {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


def writes(tree: ast.AST) -> bool:
    """Whether the code may change a tensor in place."""
    for node in ast.walk(tree):
        match node:
            case ast.AugAssign() | ast.Subscript(ctx=ast.Store()) | ast.keyword("out" | "inplace"):
                return True
    return any(name.endswith("_") or name == "setitem" for name in called(tree))


def substitute(tree: ast.AST, old: ast.AST, code: str) -> None:
    """Puts an expression in the place of a part of the tree."""

    class Substitution(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return ast.parse(code, mode="eval").body if node is old else self.generic_visit(node)

    Substitution().visit(tree)
