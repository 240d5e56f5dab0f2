"""Reads the node lines of `str(graph)`.

This form is not Python: nodes are written `%name`, and strings have no quotes.
"""

import re
from collections.abc import Mapping
from typing import cast

from graphrift.fxtext.annotation import parse_annotation
from graphrift.fxtext.brackets import CLOSER
from graphrift.fxtext.errors import MAX_DEPTH, TOO_DEEP, Unreadable, excerpt
from graphrift.fxtext.expressions import NAMED_CONSTANTS, NAMESPACES, make_dict, parse_expression, to_argument
from graphrift.fxtext.graph import Argument, Call, Kind, Ref, Symbol
from graphrift.fxtext.open_graph import OpenGraph

_NAME = re.compile(r"%(\w+)\s*:")
_OPERATION = re.compile(
    r"\[(?:num_|#)users=\d+\]\s*=\s*(placeholder|get_attr|call_function|call_method|call_module)"
    r"\[target=([^\]]+)\]"
)
_ARGS = re.compile(r"\(args\s*=\s*\(")
_KWARGS = re.compile(r"\),\s*kwargs\s*=\s*\{")
_REAL = r"(?:(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:e[+-]?[0-9]++)?|inf|nan)"
_LITERAL = re.compile(rf"True|False|None|-?{_REAL}j?|\(-?{_REAL}[+-]{_REAL}j\)")
# The space after a comma is what keeps an einsum equation such as `ij,jk->ik` in one piece.
_PUNCTUATION = re.compile(r"[()\[\]{}]|,(?=\s|%|$)")


def is_whole(text: str) -> bool:
    """Whether a node's line has ended, as opposed to wrapped."""
    operation = _OPERATION.search(text)
    return operation is not None and text.endswith("})" if operation[1].startswith("call") else ("]", ")"))


def read_node(draft: OpenGraph, text: str, line: int) -> None:
    name, operation = _NAME.match(text), _OPERATION.search(text)
    if not name or not operation:
        raise Unreadable(f"expected '%name : [num_users=N] = kind[target=...]', found {excerpt(text)}")
    kind, target, rest = cast(Kind, operation[1]), operation[2], text[operation.end() :].strip()
    if kind.startswith("call"):
        call = Call(kind, target, *_arguments(rest, draft.scope))
    elif kind == "placeholder" and rest.startswith("(default=") and rest.endswith(")"):
        call = Call(kind, target, (_value(rest[len("(default=") : -1], {}, 0),))
    elif rest:
        raise Unreadable(f"unexpected {excerpt(rest)} after the {kind}")
    else:
        call = Call(kind, target)
    # With tensor metadata, the type reads `Tensor "f32[4][1]cpu"`.
    annotation = re.sub(r'^Tensor (?=")', "", text[name.end() : operation.start()].strip())
    draft.add(name[1], call, parse_annotation(annotation), line)


def _arguments(text: str, scope: Mapping[str, str]) -> tuple[tuple[Argument, ...], dict[str, Argument]]:
    start, middles = _ARGS.match(text), list(_KWARGS.finditer(text))
    if not start or not middles or not text.endswith("})"):
        raise Unreadable("expected '(args = (...), kwargs = {...})' after the target; is the line cut off?")
    middle = middles[-1]
    args = tuple(_value(item, scope, 1) for item in _items(text[start.end() : middle.start()]))
    return args, {key: _value(value, scope, 1) for key, value in _pairs(text[middle.end() : -2])}


def _value(text: str, scope: Mapping[str, str], depth: int) -> Argument:
    if depth > MAX_DEPTH:
        raise Unreadable(TOO_DEEP)
    if text in NAMED_CONSTANTS:
        return NAMED_CONSTANTS[text]
    if text.startswith("%") and text[1:].isidentifier():
        return Ref(text[1:])
    # A slice prints as Python, with the nodes inside it bare.
    if _LITERAL.fullmatch(text) or (text.startswith("slice(") and text.endswith(")")):
        return to_argument(parse_expression(text), scope)
    if text[:1] in CLOSER and _pairing(text).get(0) == len(text) - 1:
        if text[0] == "{":
            pairs = _pairs(text[1:-1])
            return make_dict([(_value(k, scope, depth + 1), _value(v, scope, depth + 1)) for k, v in pairs])
        items = [_value(item, scope, depth + 1) for item in _items(text[1:-1])]
        return items if text[0] == "[" else tuple(items)
    root, *parts = text.split(".")
    if root in NAMESPACES and parts and all(part.isidentifier() for part in parts):
        return Symbol(text)
    return text


def _pairing(text: str) -> dict[int, int]:
    """Where each opening bracket closes. One without a partner is left out: it is part of a string."""
    opened: list[int] = []
    closes = {}
    for mark in _PUNCTUATION.finditer(text):
        if mark[0] in CLOSER:
            opened.append(mark.start())
        elif opened and mark[0] == CLOSER[text[opened[-1]]]:
            closes[opened.pop()] = mark.start()
    return closes


def _items(text: str) -> list[str]:
    closes = _pairing(text)
    items, start, inside_until = [], 0, -1
    for mark in _PUNCTUATION.finditer(text):
        inside_until = max(inside_until, closes.get(mark.start(), -1))
        if mark[0] == "," and mark.start() > inside_until:
            items.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*items, last] if (last := text[start:].strip()) else items


def _pairs(text: str) -> list[tuple[str, str]]:
    pairs: list[tuple[str, list[str]]] = []
    for item in _items(text):
        key, colon, value = item.partition(":")
        if colon:
            pairs.append((key, [value.strip()]))
        elif pairs:
            pairs[-1][1].append(item)  # with no key of its own, it is the rest of a string that has a comma
        else:
            raise Unreadable(f"expected 'key: value', found {excerpt(item)}")
    return [(key, ", ".join(pieces)) for key, pieces in pairs]
