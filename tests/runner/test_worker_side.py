"""What a worker imports of graphrift must load where there is only NumPy and a framework."""

import ast
import re
import sys
from pathlib import Path

import graphrift
from graphrift.routes.environment import OLDEST_PYTHON
from graphrift.runner.start import HOLLOW

HOME = Path(graphrift.__file__).parent.parent
FRAMEWORKS = {"numpy", "torch", "tensorflow", "google", "tvm", "tvm_ffi", "onnx", "jax"}
TOO_NEW = {
    "tomllib",
    "typing.Self",
    "typing.assert_never",
    "datetime.UTC",
    "enum.StrEnum",
    "contextlib.chdir",
}
POSSESSIVE = re.compile(r"(?<![\\cCg])(?:[*+?]|\d\})\+|\(\?>")


def path_of(module):
    stem = HOME.joinpath(*module.split("."))
    return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.exists()), None)


def imported_by(statements):
    """As the module loads, and without a way around."""
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def asked_for():
    """The modules that stages name in text, with those whose name is filled in at run time."""
    text = "\n".join(path.read_text() for path in HOME.glob("graphrift/**/*.py"))
    for package, names in re.findall(r'"from (graphrift[\w.]*) import ([\w, ]*)', text):
        yield from (f"{package}.{name}" for name in re.findall(r"\w+", names))
    for pattern in (
        "cases/*/*_engine.py",
        "cases/script/t*_*.py",
        "loaders/*[f2]_reading.py",
        "loaders/*_capture.py",
    ):
        for path in HOME.glob(f"graphrift/{pattern}"):
            yield ".".join(path.relative_to(HOME).with_suffix("").parts)
    yield "graphrift.runner.nursery"


def test_the_workers_side_needs_only_numpy_and_the_frameworks():
    waiting, seen, lacking = (
        [(name, "") for name in asked_for()],
        {f"graphrift.{name}" for name in HOLLOW},
        set(),
    )
    while waiting:
        name, chain = waiting.pop()
        top = name.partition(".")[0]
        if top != "graphrift":
            if top not in FRAMEWORKS | sys.stdlib_module_names or {top, name} & TOO_NEW:
                lacking.add(f"{name}{chain}")
        elif name not in seen:
            seen.add(name)
            waiting.append((name.rpartition(".")[0] or top, chain))
            if path := path_of(name):
                tree = ast.parse(path.read_text(), feature_version=OLDEST_PYTHON)
                if POSSESSIVE.search(ast.unparse(tree)):
                    lacking.add(f"Python 3.11's regular expressions < {name}")
                waiting += [(other, f" < {name}{chain}") for other in imported_by(tree.body)]
    assert {"graphrift.runner.execute", "graphrift.cases.eager.answers"} <= seen
    assert not lacking, "\n".join(sorted(lacking))
