"""Running a script as its reader would, in a new interpreter. This text runs in workers, and in that one."""

import os
import runpy
import subprocess
import sys
import traceback
from pathlib import Path
from typing import Any

import numpy as np

from graphrift.runner.execute import describe


def arrays(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [array for part in value for array in arrays(part)]
    try:
        if hasattr(value, "detach"):
            value = value.detach().cpu().resolve_conj()
            value = value.float() if "bfloat16" in str(value.dtype) else value
        array = np.asarray(value)
        return [array.astype("float32") if array.dtype.kind == "V" else array] * (not array.dtype.hasobject)
    except Exception:
        return []


def watch(script: str) -> None:
    """Leaves in `seen.npz` how the script failed, and what it was comparing."""
    sys.argv, sys.path[0] = [script], os.getcwd()
    try:
        runpy.run_path(script, run_name="__main__")
    except Exception as error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        start = next(at for at, frame in enumerate(frames) if frame.f_code.co_filename == script)
        variables = [frame for frame in frames if frame.f_code.co_filename == script][-1].f_locals
        seen = {
            f"{side} {at}": array
            for side in ("expected", "actual")
            for at, array in enumerate(arrays(variables.get(side)))
        }
        for _ in range(start):
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        _, _, message, _, detail = describe(error, None)
        np.savez("seen.npz", message=message, detail=detail, **seen)
        sys.stderr.flush()
        os._exit(1)
    os._exit(0)


def run_alone(folder: Path, arguments: list[str], seconds: float) -> tuple[list[str], list[Any]]:
    """The exit status, standard error, the exception, its traceback and the arrays' names; and the arrays."""
    try:
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return ["0", "", "", ""], []
    ending = [str(done.returncode), done.stderr.decode(errors="replace")[-8000:]]
    if not (folder / "seen.npz").exists():
        return [*ending, "", ""], []
    seen = dict(np.load(folder / "seen.npz"))
    words = [*ending, str(seen.pop("message")), str(seen.pop("detail"))]
    return [*words, *seen], list(seen.values())
