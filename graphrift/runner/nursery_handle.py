"""A nursery, as the process that starts it sees it."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

import psutil

from graphrift.errors import HarnessError
from graphrift.routes.environment import Environment
from graphrift.runner.environment import worker_environment
from graphrift.runner.limits import POLL_SECONDS, Interrupted

IMPORT_SECONDS = 900.0
EXIT_SECONDS = 5.0


class NurseryLost(HarnessError):
    """It died or got stuck, and its workers went with it."""


class Nursery:
    def __init__(self, environment: Environment, stopping: Callable[[], bool]) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="graphrift-"))
        self.busy = False
        """It owes an answer, and so cannot be asked anything else."""
        self._stopping = stopping
        self._imported: set[str] = set()
        self._control, theirs = Pipe()
        script = Path(__file__).with_name("start.py")
        hollow = ["hollow"] if environment.path else []
        with theirs, (self.scratch / "nursery.log").open("wb") as log:
            # A session of its own keeps Ctrl-C, which is ours to handle, from looking like a crash.
            self.process = subprocess.Popen(
                [environment.python, script, str(theirs.fileno()), self.scratch, *hollow],
                pass_fds=[theirs.fileno()],
                env=worker_environment(environment, self.scratch),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def load(self, imports: Iterable[str]) -> None:
        if new := [line for line in dict.fromkeys(imports) if line not in self._imported]:
            if problem := self._ask("import", new):
                raise HarnessError(problem)
            self._imported.update(new)

    def fork(self, descriptors: list[int]) -> int:
        return int(self._ask("fork", None, descriptors))

    def end(self, pid: int) -> int:
        """Kill a worker and all that it started. Returns its exit code."""
        return int(self._ask("end", pid))

    def close(self) -> None:
        self._control.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(0 if self.busy else EXIT_SECONDS)
        if self.process.returncode != 0:
            self.process.kill()
            self.process.wait()
            self._end_strays()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _end_strays(self) -> None:
        """A nursery that was killed could not end its descendants. Only they have its scratch folder."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TMPDIR") == str(self.scratch):
                    process.kill()

    def _ask(self, request: str, argument: object, descriptors: list[int] | None = None) -> Any:
        if self.busy:
            raise NurseryLost("the process that starts workers has not answered")
        self.busy, started = True, time.monotonic()
        try:
            self._control.send((request, argument))
            if descriptors:
                with socket.socket(fileno=os.dup(self._control.fileno())) as channel:
                    socket.send_fds(channel, [b"."], descriptors)
            while not self._control.poll(POLL_SECONDS):
                if request == "import" and self._stopping():
                    raise Interrupted
                if time.monotonic() - started > IMPORT_SECONDS:
                    raise HarnessError(f"`{request} {argument}` did not finish in {IMPORT_SECONDS:g} s")
            answer = self._control.recv()
        except (EOFError, OSError) as error:
            log = self.scratch / "nursery.log"
            last_words = log.read_text(errors="replace")[-500:].strip() if log.exists() else ""
            raise NurseryLost(f"the process that starts workers died on `{request}`. {last_words}") from error
        self.busy = False
        return answer
