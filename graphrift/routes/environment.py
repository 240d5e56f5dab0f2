"""The interpreter in which a route's workers run, what is installed there, and the device that they see."""

import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cache

from graphrift.errors import UsageError

OLDEST_PYTHON = (3, 10)
SURVEY_SECONDS = 60.0

# A workers' path does not have the current folder. Of two copies of a package, the first is imported.
_SURVEY = """\
import sys
sys.path[:] = filter(None, sys.path)
import json, platform
found = [["python", platform.python_version()]]
if sys.version_info >= (3, 8):
    import importlib.metadata
    found += [[one.metadata.get("Name"), one.version] for one in importlib.metadata.distributions()]
print("\\n" + json.dumps(found))"""


@dataclass(frozen=True)
class Environment:
    """By default, the one that graphrift itself runs in."""

    path: str = ""
    installed: tuple[tuple[str, str], ...] = field(default=(), hash=False, repr=False)
    """Another environment's distributions, and `python`, with their versions."""
    device: str = ""
    """`cuda` or `cuda:N`, the only GPU that workers see. Without one they see none."""

    @classmethod
    def at(cls, given: str) -> "Environment":
        """Of an interpreter's path or name, or of the folder of a virtual environment."""
        wanted = os.path.expanduser(given)
        found = shutil.which(os.path.join(wanted, "bin", "python") if os.path.isdir(wanted) else wanted)
        if found is None:
            raise UsageError(f"there is no Python at {given}: name an interpreter, such as venv/bin/python")
        # Links are not followed, since an interpreter finds its environment by the path that started it.
        path = os.path.abspath(found)
        environment = cls(path, _survey(path))
        release = environment.version("python") or ""
        if tuple(map(int, release.split(".")[:2])) < OLDEST_PYTHON:
            oldest = ".".join(map(str, OLDEST_PYTHON))
            raise UsageError(f"{given} is Python {release}, and workers need {oldest} or later")
        if environment.version("numpy") is None:
            raise UsageError(f"{given} needs numpy: {environment.pip} install numpy")
        return environment

    @property
    def python(self) -> str:
        return self.path or sys.executable

    @property
    def device_kind(self) -> str:
        """What programs and findings call the device."""
        return self.device.partition(":")[0]

    @property
    def pip(self) -> str:
        return f"{self.path} -m pip" if self.path else "pip"

    def version(self, package: str) -> str | None:
        if not self.path:
            return _own_version(package)
        wanted = _canonical(package)
        return next((version for name, version in self.installed if name == wanted), None)

    def imports(self, module: str) -> bool:
        """For a module that its distributions are named after, as in `tensorflow-cpu`."""
        if not self.path:
            return importlib.util.find_spec(module) is not None
        return any(name.partition("-")[0] == module for name, _ in self.installed)

    def versions(self, *packages: str) -> dict[str, str]:
        """Of those that are installed. `a|b` means either."""
        found = ([(name, v) for name in one.split("|") if (v := self.version(name))] for one in packages)
        return dict(choices[0] for choices in found if choices)


OWN = Environment()


@cache
def _own_version(package: str) -> str | None:
    try:
        return platform.python_version() if package == "python" else importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _survey(path: str) -> tuple[tuple[str, str], ...]:
    said = ""
    try:
        done = subprocess.run(
            [path, "-B", "-c", _SURVEY],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=SURVEY_SECONDS,
        )
        said = done.stderr.strip()[-300:]
        found = json.loads(done.stdout.splitlines()[-1])
        return tuple((_canonical(name), version) for name, version in found if name and version)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"{path} does not start: {error}") from error
    except (ValueError, IndexError, TypeError) as error:
        raise UsageError(f"{path} does not answer as Python does. {said}") from error
