"""Working out the expressions whose lists, tuples and dictionaries are written in place."""

import ast
from collections.abc import Sequence

from graphrift.reports.minimal.trees import reads_of, substituted

_LAZY = {"zip", "map", "filter", "enumerate", "reversed", "values", "items", "keys"}


def items(node: ast.AST) -> list[ast.expr] | None:
    if isinstance(node, ast.List | ast.Tuple) and not any(isinstance(x, ast.Starred) for x in node.elts):
        return node.elts
    return None


def is_pure(node: ast.AST) -> bool:
    return not any(isinstance(each, ast.Call) for each in ast.walk(node))


def is_cheap(node: ast.AST) -> bool:
    """It can be written any number of times."""
    if isinstance(node, ast.Dict):
        return all(map(is_cheap, node.values))
    if (parts := items(node)) is not None:
        return all(map(is_cheap, parts))
    return isinstance(node, ast.Name | ast.Constant)


def simpler(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.Subscript(whole, ast.Constant(key), ast.Load()):
            return _picked(whole, key)
        case ast.Call(ast.Attribute(ast.Dict() as whole, "get"), [ast.Constant(key)], []):
            return _picked(whole, key)
        case ast.Call(ast.Attribute(ast.Dict(keys, values), "values" | "items" as view), [], []) if all(keys):
            return _list([_tuple([k, v]) if k and view == "items" else v for k, v in zip(keys, values)])
        case ast.Call(ast.Name(function), [_, *_] as operands, [] | [ast.keyword("strict")]) if (
            result := _called(function, operands)
        ):
            return result
        case ast.ListComp(element, [loop]) | ast.GeneratorExp(element, [loop]):
            elements = _unrolled(element, loop)
            return None if elements is None else _list(elements)
        case ast.DictComp(key, value, [loop]) if (pairs := _unrolled(_tuple([key, value]), loop)) is not None:
            return _called("dict", [_list(pairs)])
        case ast.Call(args=parts) | ast.List(parts) | ast.Tuple(parts):
            for place, part in enumerate(parts):
                if isinstance(part, ast.Starred) and (inner := items(part.value)) is not None:
                    parts[place : place + 1] = inner
                    return node
    return None


def _list(parts: Sequence[ast.expr]) -> ast.expr:
    return ast.List(list(parts), ast.Load())


def _tuple(parts: Sequence[ast.expr]) -> ast.expr:
    return ast.Tuple(list(parts), ast.Load())


def _at(whole: ast.expr, index: int) -> ast.expr:
    return ast.Subscript(whole, ast.Constant(index), ast.Load())


def _is_lazy(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name in _LAZY
    return isinstance(node, ast.GeneratorExp)


def _picked(whole: ast.expr, key: object) -> ast.expr | None:
    entries: dict[object, ast.expr] = dict(enumerate(items(whole) or ()))
    match whole:
        case ast.Dict(keys, values) if all(isinstance(each, ast.Constant) for each in keys):
            entries = {getattr(each, "value", None): value for each, value in zip(keys, values)}
        case ast.ListComp(element, [ast.comprehension(ast.Name(name), source, [])]) if isinstance(key, int):
            if not _is_lazy(source) and len(reads_of(name, [ast.Expr(element)])) == 1:
                return substituted(element, {name: _at(source, key)})
    others_are_idle = all(is_pure(value) for other, value in entries.items() if other != key)
    return entries.get(key) if others_are_idle else None


def _called(function: str, operands: Sequence[ast.expr]) -> ast.expr | None:
    written = list(map(items, operands))
    match function, operands, written:
        case "list" | "tuple", [_], [list(parts)]:
            return _list(parts) if function == "list" else _tuple(parts)
        case "list", [ast.Dict(keys)], _ if all(keys):
            return _list(list(filter(None, keys)))
        case "map", [change, _], [_, list(parts)]:
            return _list([ast.Call(change, [part], []) for part in parts])
        case "dict", [_], [list(parts)] if all(len(items(part) or ()) == 2 for part in parts):
            pairs = [items(part) or [] for part in parts]
            return ast.Dict([pair[0] for pair in pairs], [pair[1] for pair in pairs])
        case "zip", _, _ if any(written) and not any(map(_is_lazy, operands)):
            length = min(len(parts) for parts in written if parts is not None)
            columns = [parts or [_at(x, i) for i in range(length)] for x, parts in zip(operands, written)]
            return _list([_tuple(row) for row in list(zip(*columns))[:length]])
    return None


def unpacked(target: ast.expr, value: ast.expr) -> dict[str, ast.expr] | None:
    """What each name of a target gets."""
    if isinstance(target, ast.Name):
        return {target.id: value}
    names, values = items(target), items(value)
    if names is None or values is None or len(names) != len(values):
        return None
    parts = list(map(unpacked, names, values))
    return None if None in parts else {name: x for part in parts for name, x in (part or {}).items()}


def _unrolled(element: ast.expr, loop: ast.comprehension) -> list[ast.expr] | None:
    if loop.ifs or (parts := items(loop.iter)) is None:
        return None
    results = []
    for part in parts:
        if (values := unpacked(loop.target, part)) is None:
            return None
        if any(not is_pure(x) and len(reads_of(name, [ast.Expr(element)])) > 1 for name, x in values.items()):
            return None
        results.append(substituted(element, values))
    return results
