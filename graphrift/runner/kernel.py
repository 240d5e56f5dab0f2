"""What the worker's side asks of Linux and its C library. Elsewhere these do nothing."""

import ctypes
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _M_PERTURB = 1, 36, -6

NO_THREAD_CACHE = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
"""glibc fills no block that comes from this cache, which can be switched off only as a process starts."""

_LIBC = ctypes.CDLL(None)
_prctl = getattr(_LIBC, "prctl", lambda *arguments: 0)
_mallopt = getattr(_LIBC, "mallopt", lambda *arguments: 0)


def adopt_orphans() -> None:
    """A descendant whose parent dies becomes a child of this process, whatever session it has left for."""
    _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def children() -> set[int]:
    """Of the main thread, which is the one that adopts."""
    with suppress(OSError):
        return set(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_bytes().split()))
    return set()


def heap_variables(byte: int) -> dict[str, str]:
    """With these, a process starts with fresh memory that holds this byte."""
    return {"MALLOC_PERTURB_": str(byte ^ 0xFF), **NO_THREAD_CACHE}


@contextmanager
def fresh_memory(byte: int, *, inherited: bool) -> Iterator[None]:
    """Meanwhile `malloc` hands out memory full of this byte, with `inherited` in new programs too."""
    variables = heap_variables(byte) if inherited else {}
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    _mallopt(_M_PERTURB, byte ^ 0xFF)
    try:
        yield
    finally:
        _mallopt(_M_PERTURB, 0)
        for name in added:
            os.environ.pop(name, None)
