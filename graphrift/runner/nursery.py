"""The process that imports the frameworks and forks workers.

It never runs a model, which is what makes forking safe: a fork hangs once TensorFlow or a thread pool has
run. In return a new worker costs milliseconds instead of the seconds that the imports take.
"""

import faulthandler
import gc
import mmap
import os
import pickle
import resource
import shutil
import signal
import socket
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from graphrift.runner import kernel, telemetry, wire
from graphrift.runner.execute import execute


def serve(control_fd: int, scratch: str) -> None:
    """Answer requests until the other end closes, for whatever reason, and then leave nothing behind."""
    os.set_inheritable(control_fd, False)
    control = Connection(control_fd)
    workers: set[int] = set()
    helpers: set[int] = set()  # What the imports started.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    kernel.adopt_orphans()
    telemetry.switch_off()
    for name, _ in kernel.NO_THREAD_CACHE.items() & os.environ.items():
        del os.environ[name]  # It would only slow the C++ compilers that workers start.
    try:
        while True:
            request, argument = control.recv()
            if request == "import":
                control.send(_import(argument))
                helpers = kernel.children() - workers
            elif request == "fork":
                workers.add(pid := _fork(control))
                control.send(pid)
            else:
                workers.discard(argument)
                code = _end(argument)
                _end_all_but(workers | helpers)
                control.send(code)
    except (EOFError, OSError):
        pass
    finally:
        for pid in workers:
            _end(pid)
        _end_all_but(set())
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def _import(lines: list[str]) -> str | None:
    for line in lines:
        try:
            exec(line, {})
        except Exception as error:
            return f"`{line}` raised {type(error).__name__}: {error}"
    return None


def _end(pid: int) -> int:
    """Kill a child and its process group. Returns its exit code."""
    for kill in (os.killpg, os.kill):
        with suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _end_all_but(spared: set[int]) -> None:
    """What a worker started comes here when the worker dies, one generation at a time."""
    while orphans := kernel.children() - spared:
        for pid in orphans:
            _end(pid)


def _fork(control: Connection) -> int:
    with socket.socket(fileno=os.dup(control.fileno())) as channel:
        tasks, output, progress = socket.recv_fds(channel, 1, 3)[1]
    # A worker's collector would otherwise walk, and so copy, the millions of objects that the imports made.
    gc.freeze()
    pid = os.fork()
    if pid == 0:
        try:
            control.close()
            os.setpgid(0, 0)
            kernel.die_with_parent()
            kernel.adopt_orphans()
            os.dup2(output, 1)
            os.dup2(output, 2)
            for descriptor in (tasks, output, progress):
                os.set_inheritable(descriptor, False)
            _work(socket.socket(fileno=tasks), output, mmap.mmap(progress, 1))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    for descriptor in (tasks, output, progress):
        os.close(descriptor)
    return pid


def _work(channel: socket.socket, output: int, progress: mmap.mmap) -> None:
    """Each task is answered before the next one starts, so a crash loses no result but its own."""

    def enter(stage: int | None) -> None:
        progress[0] = wire.NO_STAGE if stage is None else stage

    faulthandler.enable(all_threads=False)
    own, incoming = os.getpid(), channel.makefile("rb")
    while header := incoming.read(wire.LENGTH.size):
        memory, tasks = pickle.loads(incoming.read(*wire.LENGTH.unpack(header)))
        for number, task in enumerate(tasks):
            if number:
                os.write(output, wire.NEXT_TASK)
            reply = execute(task, memory, enter)
            if os.getpid() != own:  # The task forked, and this is its child.
                return
            channel.sendall(wire.framed(reply))
            if reply[-1] > memory:
                break
