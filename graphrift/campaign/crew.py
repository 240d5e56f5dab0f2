"""Where batches run on this machine."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Protocol

import psutil

from graphrift.campaign.batch import Batch, BatchResult
from graphrift.campaign.job import Job
from graphrift.errors import HarnessError, UsageError
from graphrift.progress import announce, listening
from graphrift.runner.environment import package_environment
from graphrift.runner.workers import Interrupted, Limits, Workers

BYTES_A_JOB = 3 << 30
GRACE_SECONDS = 2.0
"""Of CPU time, that a stopped job may go on computing before it is interrupted."""
KILL_SECONDS = 20.0
"""After this a stopped job is killed. Only a call into a library can hold it that long."""


class JobLost(Exception):
    """A job died with its batch, which can be run again."""


class Crew(Protocol):
    """Jobs in numbered slots, each of which takes one batch at a time."""

    def slots(self) -> int: ...

    def submit(self, slot: int, batch: Batch) -> "Future[BatchResult]": ...

    def stop(self) -> None:
        """Make the running batches return at once, with what they have."""

    def close(self) -> None: ...

    def cpu_seconds(self) -> float:
        """Spent outside this process and its children."""


def default_jobs() -> int:
    """One a core, as far as memory allows."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = psutil.virtual_memory().available
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as limit:
        memory = min(memory, int(limit.read()))
    return max(1, min(cores, memory // BYTES_A_JOB))


def cpu_seconds(pid: int | None) -> float:
    """Of a process and all that it started, dead or alive."""
    seconds = 0.0
    with suppress(psutil.Error):
        for process in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True)) if pid else ():
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])
    return seconds


class InlineCrew:
    """One job, in a thread of this process, on workers that the caller owns."""

    def __init__(self, workers: Workers) -> None:
        self._stopping = threading.Event()
        self._job = Job(workers)
        self._thread = ThreadPoolExecutor(1)
        workers.stopping = self._stopping.is_set

    def slots(self) -> int:
        return 1

    def submit(self, slot: int, batch: Batch) -> "Future[BatchResult]":
        return self._thread.submit(self._job.run, batch)

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        self.stop()
        self._thread.shutdown()
        self._stopping.clear()

    def cpu_seconds(self) -> float:
        return 0.0


class ProcessCrew:
    """A process a job, each with workers of its own."""

    def __init__(self, jobs: int, limits: Limits) -> None:
        self._limits = limits
        self._jobs: list[tuple[subprocess.Popen[bytes], Connection] | None] = [None] * jobs
        self._threads = ThreadPoolExecutor(jobs)
        self._running: dict[subprocess.Popen[bytes], Future[BatchResult]] = {}
        self._stopped: float | None = None

    def slots(self) -> int:
        return len(self._jobs)

    def submit(self, slot: int, batch: Batch) -> "Future[BatchResult]":
        job = self._jobs[slot] = self._jobs[slot] or self._start()
        self._running[job[0]] = future = self._threads.submit(self._exchange, slot, *job, batch)
        return future

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = Pipe()
        # The job watches its standard input: when that closes, it has been stopped or we have died.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.PIPE,
            env=package_environment(),
            start_new_session=True,
        )
        theirs.close()
        ours.send(self._limits)
        return process, ours

    def _exchange(
        self, slot: int, process: subprocess.Popen[bytes], channel: Connection, batch: Batch
    ) -> BatchResult:
        try:
            channel.send(batch)
            result: BatchResult | Exception | str
            while isinstance(result := channel.recv(), str):
                announce(result)
        except (EOFError, OSError) as error:
            self._jobs[slot] = None
            channel.close()
            raise JobLost(f"a job ended with status {process.wait()}") from error
        if isinstance(result, Exception):
            raise result
        return result

    def stop(self) -> None:
        for process, _ in filter(None, self._jobs):
            if process.stdin:
                process.stdin.close()
        self._stopped = self._stopped or time.monotonic()
        if time.monotonic() - self._stopped > KILL_SECONDS:
            self._kill_busy()

    def _kill_busy(self) -> None:
        """Their nurseries then end the workers."""
        for process, future in self._running.items():
            if not future.done():
                process.kill()

    def close(self) -> None:
        self.stop()
        self._kill_busy()  # Nobody waits for these batches any more.
        self._threads.shutdown()
        jobs = list(filter(None, self._jobs))
        for _, channel in jobs:
            channel.close()
        for process, _ in jobs:
            process.wait()

    def cpu_seconds(self) -> float:
        return 0.0


def _serve(channel: Connection) -> None:
    stopping = threading.Event()

    def stop(*_: object) -> None:
        stopping.set()
        signal.setitimer(signal.ITIMER_PROF, GRACE_SECONDS, GRACE_SECONDS)

    def interrupt(*_: object) -> None:
        raise Interrupted

    def watch() -> None:
        os.read(0, 1)
        stop()

    # Waiting for a worker ends by itself. What the job computes, such as a long reference, does not.
    signal.signal(signal.SIGPROF, interrupt)
    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGTERM, stop)
    with suppress(EOFError, OSError, Interrupted), Workers(channel.recv(), stopping.is_set) as workers:
        job = Job(workers)
        while True:
            batch = channel.recv()
            try:
                with listening(channel.send):
                    channel.send(job.run(batch))
            except (UsageError, HarnessError) as error:
                channel.send(error)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
