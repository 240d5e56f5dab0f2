"""A script's statements: listing them, taking some out, and letting its own checks fail without ending it."""

import ast
from collections.abc import Collection, Iterator
from typing import Any

NOTE_FAILURE = "__failed__"
"""The function that `softened` code hands a failed check's error to."""

Place = tuple[int, int]


def _blocks(tree: ast.AST) -> Iterator[list[Any]]:
    for node in ast.walk(tree):
        for name in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, name, None), list) and block:
                yield block


def _place(statement: ast.stmt) -> Place:
    return statement.lineno, statement.col_offset


def statements(text: str) -> list[ast.stmt]:
    """In the order of the text, so that each comes before those that it holds."""
    found = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.stmt))
    return sorted((node for node in found if not isinstance(node, ast.Pass)), key=_place)


def without(text: str, gone: Collection[ast.stmt], *, keep_bodies: bool = False) -> str:
    """With `keep_bodies`, the body of each takes its place."""
    tree, places = ast.parse(text), set(map(_place, gone))
    for block in list(_blocks(tree))[::-1]:
        kept = [[s] if _place(s) not in places else s.body if keep_bodies else [] for s in block]
        block[:] = [s for some in kept for s in some if not isinstance(s, ast.Pass)] or [
            ast.Pass(lineno=0, col_offset=0)
        ]
    return f"{ast.unparse(tree)}\n"


def called_name(node: ast.AST) -> str:
    """The last part of the name that a call calls, or nothing."""
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", getattr(function, "id", "")))


def is_check(statement: ast.stmt) -> bool:
    is_call = isinstance(statement, ast.Expr) and "assert" in called_name(statement.value).lower()
    return is_call or isinstance(statement, ast.Assert)


def softened(text: str) -> ast.Module:
    """Line numbers are kept."""
    tree = ast.parse(text)
    for block in list(_blocks(tree)):
        for index, statement in enumerate(block):
            if is_check(statement):
                [attempt] = ast.parse(f"try: pass\nexcept Exception as __error: {NOTE_FAILURE}(__error)").body
                assert isinstance(attempt, ast.Try)
                for node in ast.walk(attempt):
                    ast.copy_location(node, statement)
                attempt.body = [statement]
                block[index] = attempt
    return tree
