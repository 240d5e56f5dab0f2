"""Functions as source text that runs without the file that they came from.

A module may import a framework under `if TYPE_CHECKING:` alone. The text then imports it for real.
"""

import ast
import inspect
import linecache
import symtable
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

from graphrift.emit.specialize import Variable, specialized

# What stages and repro scripts call their own variables and functions.
RESERVED = frozenset(
    ("model", "feed", "feeds", "results", "compiled", "fired", "arguments", "forward", "Model", "copy", "np")
) | {"baseline", "under_test", "expected", "actual", "options", "session", "MODEL", "OFF"}


class Source(NamedTuple):
    code: str
    imports: tuple[str, ...]
    definitions: str
    """The functions, classes and constants that the code uses."""


def standalone(*functions: Callable[..., Any]) -> Source:
    """The definitions of the functions, and of what they use from their own module."""
    gathered = _Gathered()
    for function in functions:
        if not inspect.isfunction(function):
            raise TypeError(f"{function!r} is not a Python function: wrap it in one")
        gathered.define(function.__name__, function.__globals__, function)
    return gathered.source("")


@cache
def definition(function: Callable[..., Any]) -> str:
    """For one of our own functions, whose imports the script has anyway."""
    return standalone(function).definitions


def body(function: Callable[..., Any], /, **settings: Any) -> Source:
    """A function's statements, written out for these values of its keyword-only parameters.

    Its other parameters are variables that earlier statements have left.
    """
    scope, settings = function.__globals__, {**(function.__kwdefaults__ or {}), **settings}
    tree = specialized(_definition(function.__name__, function), settings)
    assert isinstance(tree, ast.FunctionDef)
    if {argument.arg for argument in tree.args.kwonlyargs} != set(settings):
        raise TypeError(f"{function.__name__} does not take exactly the settings {', '.join(settings)}")
    tree.decorator_list, tree.args.kwonlyargs = [], []
    variables = {"OFF", *(value.name for value in settings.values() if isinstance(value, Variable))}
    tree.args.args = list(
        map(ast.arg, {*filter(str.isidentifier, variables), *(a.arg for a in tree.args.args)})
    )
    gathered = _Gathered()
    gathered.use(f"{ast.unparse(tree)}\n    pass", scope)
    return gathered.source("\n".join(map(ast.unparse, tree.body[bool(function.__doc__) :])))


class _Gathered:
    def __init__(self) -> None:
        self.imports: dict[str, None] = {}
        self.definitions: dict[str, str] = {}

    def source(self, code: str) -> Source:
        return Source(code, tuple(self.imports), "\n\n\n".join(self.definitions.values()))

    def use(self, text: str, scope: Mapping[str, Any]) -> None:
        """Gathers the globals that the text reads."""
        for name in _global_names(symtable.symtable(text, "<source>", "exec")):
            value = scope.get(name)
            lines = _import_lines(scope.get("__file__", "")).get(name, {})
            # Some of Python's own classes, such as `types.ModuleType`, are not where they say they are.
            is_built_in = getattr(value, "__module__", None) == "builtins"
            if lines and (name not in scope or isinstance(value, ModuleType) or is_built_in):
                # `import a.b.c` provides `a.b` and `a` too.
                paths = [path for path in lines if path in text]
                used = [lines[path] for path in paths if not any(p.startswith(f"{path}.") for p in paths)]
                self.imports |= dict.fromkeys(used or [f"import {name}"])
            elif name in scope and not name.startswith("__"):
                self.define(name, scope, value)

    def define(self, name: str, scope: Mapping[str, Any], value: Any) -> None:
        if isinstance(value, ModuleType):
            self.imports[f"import {value.__name__}{_alias(value, name)}"] = None
            return
        if name in self.definitions:
            return
        if name in RESERVED:
            raise ValueError(f"the name {name} is one that graphrift's scripts use: rename it")
        is_code = inspect.isroutine(value) or inspect.isclass(value) or hasattr(value, "__wrapped__")
        home = getattr(value, "__module__", None) if is_code else None
        if home is None:
            self.definitions[name] = f"{name} = {_literal(name, value)}"
            return
        if home.startswith("graphrift.") and scope["__name__"].startswith("graphrift."):
            # A repro does not need graphrift, nor its annotations.
            text, scope = ast.unparse(specialized(_definition(name, value), {})), vars(sys.modules[home])
        elif home == scope["__name__"]:
            text = _definition(name, value)
        else:
            self.imports[f"from {home} import {value.__name__}{_alias(value, name)}"] = None
            return
        self.definitions[name] = text
        self.use(text, scope)
        self.definitions[name] = self.definitions.pop(name)  # After what its defaults and decorators need.


def _alias(value: Any, name: str) -> str:
    return "" if value.__name__ == name else f" as {name}"


@cache
def _import_lines(file: str) -> dict[str, dict[str, str]]:
    """For each name that a module imports, the lines that bind it, by the dotted path that each provides."""
    lines: dict[str, dict[str, str]] = {}
    for top in ast.parse("".join(linecache.getlines(file))).body:
        deferred = isinstance(top, ast.If) and ast.unparse(top.test).endswith("TYPE_CHECKING")
        for node in ast.walk(top) if deferred else [top]:
            if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
                start = f"from {node.module} import" if isinstance(node, ast.ImportFrom) else "import"
                for alias in node.names:
                    path = alias.asname or alias.name
                    lines.setdefault(path.partition(".")[0], {})[path] = f"{start} {ast.unparse(alias)}"
    return lines


@cache
def _definition(name: str, value: Any) -> str:
    value = inspect.unwrap(value)
    if value.__name__ != name or not name.isidentifier() or getattr(value, "__closure__", None):
        raise ValueError(
            f"{name} must be defined with def or class, and use no variable of an enclosing function"
        )
    try:
        return textwrap.dedent(inspect.getsource(value)).strip()
    except OSError as error:
        raise ValueError(f"the source of {name} is not available: define it in a file") from error


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (
        symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced()
    )
    for inner in table.get_children():
        yield from _global_names(inner)


def _literal(name: str, value: Any) -> str:
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError) as error:
        raise ValueError(
            f"the global {name} cannot be written as a literal: make it inside the function"
        ) from error
    return repr(value)
