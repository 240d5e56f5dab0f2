"""One worker, as the process that uses it sees it: tasks go out, and replies or a bad end come back."""

import mmap
import os
import select
import signal
import socket
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any, Literal, TypeAlias

import psutil

from graphrift.runner import wire
from graphrift.runner.limits import POLL_SECONDS, Interrupted, Limits
from graphrift.runner.messages import Failure, Reply, Task
from graphrift.runner.nursery_handle import Nursery
from graphrift.runner.programs import in_its_words

KEPT_OUTPUT = 8192
CHUNK = 1 << 16
WARM_AFTER = 10
"""Tasks in which a worker may grow as it loads what they need."""

Ending: TypeAlias = Literal["signal", "hang", "memory"]


class Worker:
    def __init__(self, nursery: Nursery, limits: Limits) -> None:
        self.served = 0
        self._nursery, self._limits = nursery, limits
        self._channel, theirs = socket.socketpair()
        self._output, their_output = map(FileIO, os.pipe(), "rw")
        with theirs, their_output, tempfile.TemporaryFile(dir=nursery.scratch) as file:
            file.truncate(1)
            self._progress = mmap.mmap(file.fileno(), 1)
            self.pid = nursery.fork([theirs.fileno(), their_output.fileno(), file.fileno()])
        self._channel.setblocking(False)
        self._poller = select.poll()
        self._poller.register(self._channel, select.POLLIN)
        self._poller.register(self._output, select.POLLIN)
        self._unsent, self._received = memoryview(b""), bytearray()
        self._tails = deque([b""])  # The end of the output of each task that has begun and is not taken yet.
        self._looked = time.monotonic()
        self._size = self._last_size = self._warm_size = self._children_size = 0

    def send(self, tasks: Sequence[Task]) -> None:
        self._progress[0] = wire.NO_STAGE
        self._tails = deque([b""])
        packed = [task.packed(self._nursery.scratch) for task in tasks]
        self._unsent = memoryview(wire.framed((self._limits.memory, packed)))
        self._write()

    def receive(self, timeout: float, stopping: Callable[[], bool]) -> Reply | Ending:
        """What became of the next task that was sent."""
        self.served += 1
        if isinstance(message := self._wait(timeout, stopping), str):
            return message
        *packed, peak = message
        self._last_size, self._size = self._size, peak + self._children_size
        if self.served == WARM_AFTER:
            self._warm_size = self._size
        if peak > self._limits.memory:
            return "memory"
        reply, said = Reply.unpacked(*packed), self._tails.popleft() if self._tails else b""
        reply.failure = reply.failure and in_its_words(reply.failure, said)
        return reply

    @property
    def outgrown(self) -> bool:
        """It has gained much, or one more task like the last would take it past the limit."""
        if self.served > 1 and 2 * self._size - self._last_size > self._limits.memory:
            return True
        return self.served > WARM_AFTER and self._size - self._warm_size > self._limits.growth

    def autopsy(self, kind: Ending, timeout: float) -> Failure:
        stage = self._progress[0]
        code = self.end()
        if kind == "hang":
            error = f"no result after {timeout:g} s"
        elif kind == "memory":
            error = f"more than {self._limits.memory >> 20} MiB of memory in use"
        else:
            error = f"killed by {_signal_name(-code)}" if code < 0 else f"exited with status {code}"
        said = self._tails[-1].decode(errors="replace") if self._tails else ""
        return Failure(kind, None if stage == wire.NO_STAGE else stage, error, detail=said)

    def end(self) -> int:
        try:
            code = self._nursery.end(self.pid)
            if select.select([self._output], [], [], 0)[0]:
                self._read_output()
            return code
        finally:
            self.close()

    def close(self) -> None:
        self._channel.close()
        self._output.close()

    def _wait(self, timeout: float, stopping: Callable[[], bool]) -> tuple[Any, ...] | Ending:
        started = progressed = time.monotonic()
        first_cpu = last_cpu = None
        ending: Ending | None = None
        while (message := wire.take(self._received)) is None:
            try:
                # What a worker has sent already counts, or its end would be charged to an earlier task.
                if self._transfer(0 if ending else POLL_SECONDS) and ending:
                    continue
            except (EOFError, ConnectionError):
                return "signal"
            if ending:
                return ending
            if (now := time.monotonic()) - self._looked < POLL_SECONDS:
                continue
            if stopping():
                raise Interrupted
            self._looked = now
            cpu, sizes = self._usage()
            self._children_size = sum(sizes[1:])
            if first_cpu is None or last_cpu is None:
                first_cpu = last_cpu = cpu
            if abs(cpu - last_cpu) > 0.05:
                last_cpu, progressed = cpu, now
            # A busy machine is not a hang: the limit is on CPU time for as long as the worker gets some.
            stalled = now - progressed > min(timeout, 5.0)
            late = cpu - first_cpu > timeout or stalled or now - started > 20 * timeout
            if not sizes:  # It is dead, though a child that it forked holds its channel open.
                ending = "signal"
            elif sum(sizes) > self._limits.memory:
                ending = "memory"
            elif late and now - started > timeout:
                ending = "hang"
        return tuple(message)

    def _transfer(self, seconds: float) -> bool:
        """Move what can be moved. True if part of a reply came."""
        ready = dict(self._poller.poll(seconds * 1000))
        if self._output.fileno() in ready:
            self._read_output()
        events = ready.get(self._channel.fileno(), 0)
        if events & select.POLLOUT:
            self._write()
        if not events & ~select.POLLOUT:
            return False
        if not (chunk := self._channel.recv(CHUNK)):
            raise EOFError
        self._received += chunk
        return True

    def _write(self) -> None:
        """Never blocks, since a worker that has died or hangs takes nothing."""
        with suppress(BlockingIOError, ConnectionError):
            self._unsent = self._unsent[self._channel.send(self._unsent) :]
        self._poller.modify(self._channel, select.POLLIN | (select.POLLOUT if self._unsent else 0))

    def _read_output(self) -> None:
        if not (chunk := os.read(self._output.fileno(), 1 << 20)):
            with suppress(KeyError):
                self._poller.unregister(self._output)
        first, *later = chunk.split(wire.NEXT_TASK)
        if self._tails:
            self._tails[-1] = (self._tails[-1] + first)[-KEPT_OUTPUT:]
        self._tails.extend(tail[-KEPT_OUTPUT:] for tail in later)

    def _usage(self) -> tuple[float, list[int]]:
        """CPU seconds with the compilers that it runs, and the resident bytes of each, the worker first."""
        seconds, sizes = 0.0, []
        with suppress(psutil.Error):
            worker = psutil.Process(self.pid)
            for process in () if worker.status() == psutil.STATUS_ZOMBIE else _family(worker):
                with suppress(psutil.Error):
                    seconds += sum(process.cpu_times()[:4])
                    sizes.append(process.memory_info().rss)
        return seconds, sizes


def _family(process: psutil.Process) -> list[psutil.Process]:
    # psutil reads every process of the machine to find children, so Linux is first asked if there are any.
    with suppress(OSError):
        threads = f"/proc/{process.pid}/task"
        if not any(Path(threads, thread, "children").read_bytes() for thread in os.listdir(threads)):
            return [process]
    return [process, *process.children(recursive=True)]


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")
