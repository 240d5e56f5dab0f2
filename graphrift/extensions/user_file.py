"""A user's Python file, and the stages that load a function from it."""

import hashlib
import keyword
import linecache
import os
import sys
import types
from dataclasses import dataclass, replace
from importlib.util import decode_source
from pathlib import Path

from graphrift.emit.literals import long_string
from graphrift.errors import UsageError
from graphrift.routes.route import Stage
from graphrift.routes.stages import stage


def load_module(name: str, path: str, source: str) -> types.ModuleType:
    """A module of its own, so that its `__future__` imports, `__main__` guard and names stay its own."""
    if name not in sys.modules:
        sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
        linecache.cache[path] = (0, None, source.splitlines(True), path)
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = os.path.abspath(path)
        exec(compile(source, path, "exec"), vars(module))
    return sys.modules[name]


@stage("optimize", "")
def _load(PASS_SOURCE: str, *, name: str, path: str, function: str) -> None:
    user_pass = getattr(load_module(name, path, PASS_SOURCE), function)


@dataclass(frozen=True)
class UserFile:
    """A Python file by value, so that it can travel to a machine that does not have it."""

    path: str
    text: str
    function: str = ""

    @classmethod
    def read(cls, path: str, function: str = "") -> "UserFile":
        try:
            return cls(path, decode_source(Path(path).read_bytes()), function)
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from error
        except (SyntaxError, UnicodeError) as error:
            raise UsageError(f"{path} is not Python source in UTF-8: {error}") from error

    @classmethod
    def read_function(cls, spec: str) -> "UserFile":
        path, _, function = spec.rpartition(":")
        if not path or not function.isidentifier() or keyword.iskeyword(function):
            raise UsageError(f"{spec!r} does not name a function: write FILE.py:FUNCTION")
        file = cls.read(path, function)
        try:
            compile(file.text, path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            raise UsageError(f"{path} is not valid Python: {error}") from error
        return file

    @property
    def system(self) -> str:
        """Who answers for the function's mistakes."""
        return f"{Path(self.path).name}:{self.function}"

    def stages(self) -> tuple[Stage, Stage]:
        """Stages that leave the function as `user_pass`. A repro gets the file's whole text with them.

        The first is bookkeeping, so that a file that does not load is never a finding.
        """
        digest = hashlib.sha256(f"{self.path}\0{self.text}".encode(errors="replace")).hexdigest()
        load = _load(name=f"user_pass_{digest[:8]}", path=self.path, function=self.function)
        definitions = f"PASS_SOURCE = {long_string(self.text)}\n\n\n{load.definitions}"
        load = replace(load, system=self.system, definitions=definitions)
        return replace(load, bookkeeping=True), load
