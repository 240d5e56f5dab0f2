"""Asking the workers, which alone may import torch and TensorFlow, about a file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphrift.cases.limits import TooLarge
from graphrift.emit.program import Program
from graphrift.ir.types import Dialect, Invalid
from graphrift.loaders.loading import FileError
from graphrift.oracles.eager import ANSWERERS, rows
from graphrift.routes.environment import Environment
from graphrift.runner.workers import Workers


def require_framework(path: Path, dialect: Dialect, environment: Environment) -> None:
    package = ANSWERERS[dialect].package
    if not environment.imports(package):
        wanted = package if environment.path else f'"graphrift[{package}]"'
        raise FileError(path, f"reading it needs {package}: {environment.pip} install {wanted}")


def read(workers: Workers, dialect: Dialect, function: str, path: Path, **options: Any) -> Mapping[str, Any]:
    """Calls `module.function(path, **options)` of this package, which returns arrays and JSON values."""
    require_framework(path, dialect, workers.environment)
    imports = (
        "import json",
        "from graphrift.cases.eager import answers",
        f"from graphrift.loaders import {function.partition('.')[0]}",
    )
    call = f"{function}({str(path.absolute())!a}, **json.loads({json.dumps(options)!a}))"
    code = f"results = [answers.to_row({call})]"
    try:
        return rows(workers, ANSWERERS[dialect], Program(imports, "", "None"), code, [{}])[0]
    except TooLarge as error:
        raise FileError(path, f"is too large: {error}") from error
    except Invalid as error:
        raise FileError(path, str(error)) from error
