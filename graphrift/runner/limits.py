"""What bounds a worker, and what ends the wait for one."""

from dataclasses import dataclass

POLL_SECONDS = 0.2


class Interrupted(BaseException):
    """The run was told to stop. It is no `Exception`, so that nothing takes it for a case's own failure."""


@dataclass(frozen=True)
class Limits:
    memory: int = 6 << 30
    """Resident bytes of a worker with its compilers."""
    cases: int = 5000
    """Tasks before a worker is replaced."""
    growth: int = 300 << 20
    """Resident bytes that a worker may gain, once warm, before it is replaced."""
    scratch: int = 1 << 30
    """Bytes of caches and temporary files before they are cleared."""
    sweep_every: float = 60.0
    """Seconds between looks at their size."""
    timeout: float | None = None
    """Seconds a case, in place of each route's own limit."""
