"""A script, and the program in which routes run it."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

from graphrift.emit.literals import long_string
from graphrift.emit.program import Program
from graphrift.ir.types import Dialect

FOLDER = "beside"
"""Where a script finds the files that stood beside it."""

_WATCHERS = {"torch": "TorchWatcher", "tf": "TfWatcher"}
_EDGES = {"torch": "def arguments(feed):\n    return ()\n\nDYNAMIC = []", "tf": "SIGNATURE = []"}


@dataclass(frozen=True)
class Source:
    dialect: Dialect
    text: str
    name: str
    seed: int = 0
    neighbours: Mapping[str, bytes] = field(default_factory=dict)
    """The modules and data that it reads, by their relative paths."""
    place: Sequence[str] = ()
    """Its own folder and the current one, if it cannot run anywhere else."""


def _script(source: Source, watcher: str, **facts: object) -> str:
    folders = ", ".join(map(ascii, source.place)) or f'*[HERE / "{FOLDER}"] * 2'
    if not source.place and not source.neighbours:
        folders = "*[tempfile.mkdtemp()] * 2"
    more = "".join(f", {key}={value!a}" for key, value in facts.items())
    return f"Script({watcher}, SCRIPT, {source.name!a}, {folders}, seed={int(source.seed)}{more})"


def _program(source: Source, imports: Sequence[str], definitions: Sequence[str], model: str) -> Program:
    text = "\n\n".join([f"SCRIPT = {long_string(source.text)}", *definitions])
    stored = {f"{FOLDER}/{name}": content for name, content in source.neighbours.items()}
    return Program(("import tempfile", *imports), text, model, stored, foreign=True)


def probe(source: Source, imports: Sequence[str]) -> Program:
    """`model` is the script, for a worker to hand to a watcher of its choice."""
    imports = ("from graphrift.cases.script.harness import Script", *imports)
    return _program(source, imports, (), _script(source, "None"))


def whole(source: Source, names: Sequence[str], raising: Sequence[int]) -> Program:
    """For the routes that compile Python. `model` is the script, with all its calls."""
    imports, definitions = _embedded("harness", f"{source.dialect}_harness")
    model = _script(source, _WATCHERS[source.dialect], names=list(names), raising=list(raising))
    ending = ["take_scripts()", _EDGES[source.dialect], f"def make_model():\n    return {model}"]
    return _program(source, imports, [definitions, *ending], "make_model()")


def last_call(source: Source, names: Sequence[str]) -> Program:
    """For torch's other routes. `model` is the last function that the script compiles."""
    imports, definitions = _embedded("harness", "torch_harness", "torch_exporting")
    edge = "def arguments(feed):\n    return tuple(x.clone() for x in Called.arguments)\n\nDYNAMIC = []"
    return _program(
        source, imports, [definitions, edge], f"Called({_script(source, 'None', names=list(names))})"
    )


@cache
def _embedded(*modules: str) -> tuple[tuple[str, ...], str]:
    """Their imports of other packages, and all that follows those. Only workers could import them."""
    imports: list[str] = []
    texts = []
    for module in modules:
        text = (files(__package__) / f"{module}.py").read_text(encoding="utf-8")
        found = [node for node in ast.parse(text).body if isinstance(node, ast.Import | ast.ImportFrom)]
        imports += [line for line in map(ast.unparse, found) if "graphrift" not in line]
        texts.append("\n".join(text.split("\n")[found[-1].end_lineno :]).strip())
    return tuple(imports), "\n\n".join(texts)
