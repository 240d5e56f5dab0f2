"""Warm, crash-isolated workers, as the process that uses them sees them."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Self

from graphrift.routes.environment import OWN, Environment
from graphrift.runner.limits import Interrupted, Limits
from graphrift.runner.messages import Reply, Task
from graphrift.runner.nursery_handle import Nursery, NurseryLost
from graphrift.runner.worker_handle import Worker

__all__ = ["Interrupted", "Limits", "Workers"]

# CUDA is of no use in a child once its parent has asked it anything, and most of torch's modules may ask.
_LEAVE_CUDA_ALONE = ("import numpy as np", "import torch", "import jax")
# After most of these, every later call on the GPU fails in that process.
_SPOILS_CUDA = re.compile(r"CUDA[ _]error|device-side assert|CUBLAS_|CUDNN_|Triton Error", re.IGNORECASE)


class Workers:
    """One task at a time. Whatever a task does to its worker costs that task alone."""

    def __init__(
        self,
        limits: Limits | None = None,
        stopping: Callable[[], bool] = lambda: False,
        environment: Environment = OWN,
    ) -> None:
        self.limits = limits or Limits()
        self.stopping = stopping
        self.environment = environment
        self.tasks_run = 0
        self.framework_seconds = 0.0
        self.outgrown = Counter[str]()
        """How often each worker was replaced for the memory that it had gained."""
        self._nursery: Nursery | None = None
        self._warm: dict[str, Worker] = {}
        self._family = {environment: self}
        self._swept = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def pid(self) -> int | None:
        """Of the process that all the workers descend from, once there is one."""
        return self._nursery.process.pid if self._nursery else None

    def within(self, environment: Environment) -> "Workers":
        """The workers of an environment. They have the same limits as these, and stop and close with them."""
        if environment not in self._family:
            self._family[environment] = Workers(self.limits, lambda: self.stopping(), environment)
            self._family[environment]._family = self._family
        return self._family[environment]

    def run(self, name: str, task: Task, timeout: float, *, fresh: bool = False) -> Reply:
        """Run a task in the warm worker of that name or, with `fresh`, in a new one that then ends."""
        # A warm worker would sit on its copies of a large model while the next one makes its own.
        fresh = fresh or task.program.foreign or bool(task.program.weights)
        return self._run(None if fresh else name, [task], timeout)[0]

    def run_all(self, name: str, tasks: Sequence[Task], timeout: float) -> list[Reply]:
        """The replies that `run` would give, from one exchange. Each task has the whole `timeout`, and those
        behind one that ends its worker go to the next."""
        return self._run(name, tasks, timeout)

    def prepare(self, imports: Iterable[str]) -> Nursery:
        """Import in the nursery, so that every later worker starts with the modules loaded."""
        if self._nursery and self._nursery.busy:
            self._close_own()
        self._nursery = self._nursery or Nursery(self.environment, lambda: self.stopping())
        self._nursery.load(
            line for line in imports if not self.environment.device or line in _LEAVE_CUDA_ALONE
        )
        return self._nursery

    def retire(self, name: str) -> None:
        if worker := self._warm.pop(name, None):
            with suppress(NurseryLost):
                worker.end()

    def close(self) -> None:
        for workers in self._family.values():
            workers._close_own()

    def _close_own(self) -> None:
        while self._warm:
            self._warm.popitem()[1].close()
        if self._nursery:
            self._nursery.close()
            self._nursery = None

    def _run(self, name: str | None, tasks: Sequence[Task], timeout: float) -> list[Reply]:
        replies: list[Reply] = []
        lost_at = None
        while len(replies) < len(tasks):
            try:
                self._exchange(name, tasks[len(replies) :], self.limits.timeout or timeout, replies)
            except NurseryLost:  # The system may have killed it for its memory, so it gets a second chance.
                self._close_own()
                if lost_at == len(replies):
                    raise
                lost_at = len(replies)
        self.tasks_run += len(tasks)
        self.framework_seconds += sum(reply.seconds for reply in replies)
        self._sweep()
        return replies

    def _exchange(
        self, name: str | None, tasks: Sequence[Task], timeout: float, replies: list[Reply]
    ) -> None:
        """Add to `replies` for as long as one worker lasts."""
        nursery = self.prepare(line for task in tasks for line in task.imports())
        worker = (self._warm.pop(name, None) if name else None) or Worker(nursery, self.limits)
        outcome = None
        try:
            worker.send(tasks)
            for _ in tasks:
                if not isinstance(outcome := worker.receive(timeout, self.stopping), Reply):
                    break
                replies.append(outcome)
                if worn := worker.outgrown or worker.served >= self.limits.cases or self._spoils(outcome):
                    break
        except BaseException:
            with suppress(NurseryLost):
                worker.end()
            raise
        if isinstance(outcome, str):
            failure = worker.autopsy(outcome, timeout)
            # What earlier tasks left behind is not this one's fault. It runs again, in a new worker.
            if worker.served == 1 or (outcome != "memory" and failure.stage is not None):
                replies.append(Reply(failure=failure))
        elif name is None or worn:
            worker.end()
        else:
            self._warm[name] = worker
        if name and worker.served > 1 and worker.outgrown:
            self.outgrown[name] += 1

    def _spoils(self, reply: Reply) -> bool:
        return bool(self.environment.device and reply.failure and _SPOILS_CUDA.search(reply.failure.error))

    def _sweep(self) -> None:
        if self._nursery is None or time.monotonic() - self._swept < self.limits.sweep_every:
            return
        self._swept = time.monotonic()
        files = [path for path in self._nursery.scratch.rglob("*") if path.is_file()]
        if sum(path.stat().st_size for path in files) > self.limits.scratch:
            for name in list(self._warm):
                self.retire(name)  # A warm worker remembers what it has cached.
            for path in files:
                path.unlink(missing_ok=True)
