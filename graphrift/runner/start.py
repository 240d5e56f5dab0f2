"""The script that starts a nursery, in an interpreter that need not have graphrift.

The package is imported from where it lies. Its parent folder stays off the path, since that may hold
frameworks which were built for another environment.
"""

import importlib.util
import os
import sys
from typing import Any

HOLLOW = ("routes", "fxtext")
"""The packages whose `__init__` is not run in another environment, since it imports all of their modules."""


def _package(name: str, folder: str) -> Any:
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
    assert spec
    sys.modules[name] = importlib.util.module_from_spec(spec)
    return sys.modules[name]


def _main() -> None:
    runner = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != os.path.realpath(runner)]
    package = os.path.dirname(runner)
    root = _package("graphrift", package)
    root.__spec__.loader.exec_module(root)
    for name in HOLLOW if sys.argv[3:] == ["hollow"] else ():
        setattr(root, name, _package(f"graphrift.{name}", os.path.join(package, name)))
    importlib.import_module("graphrift.runner.nursery").serve(int(sys.argv[1]), sys.argv[2])


if __name__ == "__main__":
    _main()
