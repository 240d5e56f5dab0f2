"""The script that starts a nursery, in an interpreter that need not have graphrift.

The package is imported from where it lies. Its parent folder stays off the path, since that may hold
frameworks which were built for another environment.
"""

import importlib.util
import os
import sys


def _main() -> None:
    runner = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != os.path.realpath(runner)]
    package = os.path.dirname(runner)
    # Their `__init__` is not run: that of `routes` would import every route, and much that a worker lacks.
    for name, folder in (("graphrift", package), ("graphrift.routes", os.path.join(package, "routes"))):
        spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
        assert spec
        sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(sys.modules["graphrift"])["routes"] = sys.modules["graphrift.routes"]
    importlib.import_module("graphrift.runner.nursery").serve(int(sys.argv[1]), sys.argv[2])


if __name__ == "__main__":
    _main()
