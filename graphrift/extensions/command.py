"""The route of `--command`: an ONNX compiler that is a program."""
# a stage leaves its variables to the next one

from __future__ import annotations

import io
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrift.errors import UsageError
from graphrift.ir.graph import DEFAULT_OPSET
from graphrift.routes import ort
from graphrift.routes.environment import Environment
from graphrift.routes.profile import Profile
from graphrift.routes.route import LAST_WORDS, Route
from graphrift.routes.stages import Feeds, stage

if TYPE_CHECKING:
    import onnx

NAME = "command"
PLACES = ("{model}", "{inputs}", "{outputs}")

# These only start the program that is under test.
_LAUNCHERS = re.compile(r"(?:python|sh|bash|env|node|perl|ruby|java)[\d.]*")


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    folder: str
    """Where it was given, and so where its relative paths lead from."""

    @classmethod
    def read(cls, text: str) -> Command:
        try:
            words = tuple(shlex.split(text))
        except ValueError as error:
            raise UsageError(f"--command cannot be split into arguments: {error}") from error
        if absent := [place for place in PLACES if not any(place in word for word in words[1:])]:
            raise UsageError(f"--command lacks {' and '.join(absent)}: write 'PROGRAM {' '.join(PLACES)}'")
        if signs := {"|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"}.intersection(words):
            raise UsageError(f"--command runs without a shell, so {min(signs)} does nothing: call a script")
        return cls(words, os.getcwd())

    @property
    def system(self) -> str:
        """Who answers for its failures."""
        names = (Path(word).name for word in self.words if re.fullmatch(r"[^-{=][^{=]*", word))
        return next((name for name in names if name and not _LAUNCHERS.fullmatch(name)), NAME)

    def program(self, environment: Environment) -> str | None:
        """A bare name is looked for beside the environment's interpreter first."""
        name = os.path.expanduser(self.words[0])
        folders = filter(None, [os.path.dirname(environment.path), os.environ.get("PATH", os.defpath)])
        found = shutil.which(
            Path(self.folder, name) if os.sep in name else name, path=os.pathsep.join(folders)
        )
        return found and os.path.abspath(found)


def call(words: list[str], folder: str, model: onnx.ModelProto, feed: dict[str, Any]) -> bytes | None:
    with tempfile.TemporaryDirectory() as scratch:
        names = {"{model}": "model.onnx", "{inputs}": "inputs.npz", "{outputs}": "outputs.npz"}
        paths = {place: Path(scratch, name) for place, name in names.items()}
        paths["{model}"].write_bytes(model.SerializeToString())
        with zipfile.ZipFile(paths["{inputs}"], "w") as inputs:
            for name, array in feed.items():
                with inputs.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array.astype(str) if array.dtype == object else array)
        line = [re.sub("|".join(paths), lambda place: str(paths[place[0]]), word) for word in words]
        subprocess.run(line, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
        return paths["{outputs}"].read_bytes() if paths["{outputs}"].is_file() else None


def outputs_in(written: bytes | None, model: onnx.ModelProto) -> list[Any]:
    if written is None:
        raise ChildProcessError("it exited with status 0 but wrote no output file")
    try:
        arrays = dict(np.lib.npyio.NpzFile(io.BytesIO(written)))
    except Exception as error:
        raise ChildProcessError("its output file is malformed: it is no .npz file of arrays") from error
    if absent := [y.name for y in model.graph.output if not isinstance(arrays.get(y.name), np.ndarray)]:
        raise ChildProcessError(
            f"an array is missing from its output file\nIt has {list(arrays)}, not {absent}."
        )
    return [arrays[y.name] for y in model.graph.output]


@stage("compile", "", cause=LAST_WORDS)
def _compile(model: onnx.ModelProto, feeds: Feeds, *, words: list[str], folder: str) -> None:
    written = [call(words, folder, model, feed) for feed in feeds]


# Whichever graph shows it, a file that is missing or malformed in one way is one bug.
@stage("run", "", symptom="invalid-output", cause=r"(?<=^ChildProcessError: )[^\n]*")
def _read(model: onnx.ModelProto, written: list[bytes | None]) -> None:
    results = [outputs_in(file, model) for file in written]


def command_route(command: Command, environment: Environment) -> Route:
    program, system = command.program(environment), command.system
    start = _compile(words=[program or command.words[0], *command.words[1:]], folder=command.folder)
    stages = (replace(start, system=system), replace(_read(), system=system))
    obstacle = (
        None if program else f"needs the program {command.words[0]}, which is missing or not executable"
    )
    return ort.onnx_route(
        NAME,
        system,
        f"your command {shlex.join(command.words)}",
        lambda options: stages,
        opsets=(DEFAULT_OPSET,),
        profile=Profile(recompiles=True),
        cost=0.1,
        timeout=30.0,
        obstacle=lambda environment: obstacle,
        external=True,
    )
