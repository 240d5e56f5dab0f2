"""Reads the statements of `gm.code` and `print_readable()`."""

import ast
import re
from dataclasses import replace

from graphrift.fxtext import brackets
from graphrift.fxtext.annotation import Annotation, parse_annotation
from graphrift.fxtext.errors import Unreadable, excerpt
from graphrift.fxtext.expressions import (
    OPERATORS,
    operator_call,
    parse_expression,
    parse_statement,
    to_argument,
)
from graphrift.fxtext.graph import Argument, Call, Ref
from graphrift.fxtext.open_graph import OpenGraph

_ANNOTATED = re.compile(r"(\w+)\s*:(.*)")
_PARAMETER = re.compile(r"(\*{0,2}(\w+))\s*(?::(.*))?")
_RELEASE = re.compile(r"(?:\w+\s*=\s*)++None")
# Calls that flatten the arguments of `forward`: the names that they assign are the graph's placeholders.
_FLATTENERS = ("fx_pytree.tree_flatten_spec(", "pytree.tree_leaves(", "self._in_shuffle_graph(")


class CodeReader:
    """Adds statements to a draft. One node can take several statements, so a reader lasts for one graph."""

    def __init__(self, draft: OpenGraph) -> None:
        self._draft = draft
        self._declared: dict[str, Annotation | None] = {}
        self._leaves = 0  # how many flattened arguments `_out_shuffle_graph` takes before the outputs
        self._just_mutated: str | None = None

    def read_header(self, text: str, line: int) -> None:
        """Reads `def forward(...):`, and a body that lost its line break."""
        inside, rest = brackets.take_group(text[text.index("(") :])
        for position, parameter in enumerate(brackets.split(inside, ",")):
            if parameter in ("", "*", "/") or (position == 0 and parameter == "self"):
                continue
            declaration, *default = brackets.split(parameter, "=")
            if not (found := _PARAMETER.fullmatch(declaration)) or len(default) > 1:
                raise Unreadable(f"{excerpt(parameter)} is not a parameter")
            args = tuple(to_argument(parse_expression(value), {}) for value in default)
            annotation = parse_annotation(found[3] or "")
            self._draft.add(found[2], Call("placeholder", found[1], args), annotation, line)
        self.read(rest.partition(":")[2], line)

    def read(self, text: str, line: int) -> None:
        for statement in brackets.split(text, ";"):
            if not statement or _RELEASE.fullmatch(statement):
                continue
            if self._draft.output:
                raise Unreadable(f"{excerpt(statement)} comes after the graph's return")
            annotation = None
            if found := _ANNOTATED.fullmatch(statement):
                declared, *values = brackets.split(found[2], "=")
                annotation = parse_annotation(declared)
                if not values:
                    self._declare(found[1], annotation, statement)
                    continue
                statement = " = ".join([found[1], *values])
            if not self._read_calling_convention(statement, line):
                self._read_statement(statement, annotation, line)

    def _declare(self, name: str, annotation: Annotation | None, statement: str) -> None:
        # Only flattened placeholders are declared apart from their values, before any node.
        if self._draft.nodes or annotation is None:
            raise Unreadable(f"{excerpt(statement)} has no '=' and no value; is the line cut off?")
        self._declared[name] = annotation

    def _read_calling_convention(self, statement: str, line: int) -> bool:
        """Reads the statements with which `forward` unpacks its arguments. They are not nodes."""
        targets, _, value = (part.strip() for part in statement.partition("="))
        if value.startswith(_FLATTENERS) or value == "iter(args_list)":
            if value.startswith("self."):
                self._leaves = len(self._draft.placeholders)
            self._draft.drop_parameters()
            if targets == "args_iter":
                return True
        elif value != "next(args_iter)":
            return statement == "args_list.clear()"
        for name in filter(None, brackets.split(targets, ",")):
            if not name.isidentifier():
                raise Unreadable(f"{excerpt(name)} is not the name of an input")
            if name != "self":
                self._draft.add(name, Call("placeholder", name), self._declared.get(name), line)
        return True

    def _read_statement(self, text: str, annotation: Annotation | None, line: int) -> None:
        draft = self._draft
        mutated, self._just_mutated = self._just_mutated, None
        match parse_statement(text):
            # FX prints an in-place operator as `x += 1;  iadd = x`: the second statement names the node.
            case ast.Assign([ast.Name(name)], ast.Name(source)) if source == mutated:
                draft.nodes[-1] = replace(draft.nodes[-1], name=name, annotation=annotation)
                draft.scope[name] = name
            case ast.Assign([ast.Name(name)], ast.Name(source)) if draft.rename_parameter(source, name):
                pass
            case ast.Assign([ast.Name(name)], value):
                draft.add(name, _as_call(self._value(value)), annotation, line)
            case ast.Assign([ast.Subscript(ast.Name() as owner, index)], value):
                self._mutate("setitem", owner, [index, value], line)
            case ast.AugAssign(ast.Name() as owner, op, value):
                self._mutate("i" + OPERATORS[type(op)].rstrip("_"), owner, [value], line)
            case ast.Expr(ast.Call() as call):
                draft.add("_", _as_call(self._value(call)), None, line)
            case ast.Return(value):
                self._return(self._value(value) if value else None, line)
            case ast.Pass() | ast.Delete():
                pass
            case _:
                raise Unreadable(f"expected 'name = operation' or 'return', found {excerpt(text)}")

    def _value(self, tree: ast.expr) -> Argument:
        return to_argument(tree, self._draft.scope)

    def _mutate(self, operator: str, owner: ast.Name, operands: list[ast.expr], line: int) -> None:
        call = operator_call(operator, *map(self._value, [owner, *operands]))
        self._draft.add(self._draft.scope.get(owner.id, owner.id), call, None, line)
        self._just_mutated = owner.id

    def _return(self, value: Argument, line: int) -> None:
        if isinstance(value, Call) and value.target == "pytree.tree_unflatten" and value.args:
            value = value.args[0]
        if isinstance(value, Call) and value.target == "_out_shuffle_graph":
            value = value.args[self._leaves :]
        if isinstance(value, tuple | list):
            value = type(value)(self._named(item, line) for item in value)
        self._draft.add_output(self._named(value, line), line)

    def _named(self, value: Argument, line: int) -> Argument:
        """Gives the operation in an edited `return x.relu()` a node, so that `x` is not taken as returned."""
        if not isinstance(value, Call) or (value.kind == "call_function" and "." not in value.target):
            return value  # a function with a bare name is a constructor here: a named tuple, a device
        name = f"returned_{len(self._draft.nodes)}"
        self._draft.add(name, value, None, line)
        return Ref(name)


def _as_call(value: Argument) -> Call:
    return value if isinstance(value, Call) else Call("value", "value", (value,))
