"""Running one task, inside a worker. `messages.py` makes what comes in here and reads what goes out."""

import linecache
import resource
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from subprocess import CalledProcessError
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from graphrift.runner import kernel, wire

MODULE = "graphrift_case"
LONGEST_TEXT = 20_000
LONGEST_WORDS = 8192

_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


def execute(task: tuple[Any, ...], memory: int, enter: Callable[[int | None], None]) -> tuple[Any, ...]:
    """The results, what fired, the failure, CPU seconds, and the most memory that the worker has held.

    `enter` is told each stage's index, so that it is known even if the process dies there.
    """
    imports, source, files, stages, packed, off, fill, inherited = task
    # A real module with source in linecache: tracers look up the globals and the text of what they trace.
    module = sys.modules[MODULE] = ModuleType(MODULE)
    scope = vars(module)
    index, seconds, results, failure = None, 0.0, [], None
    enter(index)
    try:
        feeds = [{name: wire.unpack(array) for name, array in feed.items()} for feed in packed]
        scope.update(feeds=feeds, OFF=off)
        with ExitStack() as stack:
            if files:
                stack.enter_context(_folder(files, scope))
            exec(_compiled(imports), scope)
            exec(_compile(source, "<model>"), scope)
            if fill is not None:
                stack.enter_context(kernel.fresh_memory(fill, inherited=inherited))
            cpu, peak = _usage()
            for index, (code, bookkeeping) in enumerate(stages):
                enter(index)
                started = cpu
                try:
                    exec(_compiled(code), scope)
                finally:
                    cpu, peak = _usage()
                    seconds += 0 if bookkeeping else cpu - started
                if peak > memory:
                    break
            if "results" in scope and peak <= memory:
                results = [
                    [*(wire.pack(_array(output)) for output in outputs), *map(wire.pack, feed.values())]
                    for outputs, feed in zip(scope["results"], feeds, strict=True)
                ]
    except (Exception, SystemExit) as error:
        failure, peak = describe(error, index), _usage()[1]
    return results, _fired(scope), failure, seconds, peak


def _usage() -> tuple[float, int]:
    own, children = resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
    return own.ru_utime + own.ru_stime + children.ru_utime + children.ru_stime, own.ru_maxrss * _MAXRSS_BYTES


def _array(output: Any) -> Any:
    array = np.asarray(output)
    if array.dtype.hasobject:
        # It could not be sent without making the other side import the framework.
        raise TypeError(f"an output is not a numeric tensor but {type(output).__name__}")
    return array


def _fired(scope: dict[str, Any]) -> list[str] | None:
    return [str(name) for name in scope["fired"]] if "fired" in scope else None


@contextmanager
def _folder(files: dict[str, bytes | str], scope: dict[str, Any]) -> Iterator[None]:
    """A string is the path of a file that many tasks share."""
    with tempfile.TemporaryDirectory() as folder:
        scope["HERE"] = Path(folder)
        for name, content in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.symlink_to(content)
            else:
                path.write_bytes(content)
        yield


def _compile(source: str, name: str) -> CodeType:
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return compile(source, name, "exec", dont_inherit=True)


@lru_cache(maxsize=512)
def _compiled(source: str) -> CodeType:
    return _compile(source, f"<stage {abs(hash(source))}>")


def describe(error: BaseException, stage: int | None) -> tuple[str, int | None, str, str, str]:
    # A wrapper says only that a compiler failed; the error that it was raised from says where.
    root = error
    for _ in range(10):
        inner = getattr(root, "inner_exception", None) or root.__cause__
        if not isinstance(inner, BaseException) or inner.__traceback__ is None:
            break
        root = inner
    frames = [frame for frame, _ in traceback.walk_tb(root.__traceback__)]
    code = [frame for frame in frames if not frame.f_globals.get("__tracebackhide__")][-1].f_code
    origin = "" if code.co_filename.startswith("<") else f"{Path(code.co_filename).name}:{code.co_name}"
    message = f"{type(error).__name__}: {error}"
    if root is not error and str(root) not in message:
        message = f"{type(root).__name__}: {root}\n\nraised again as {message}"
    if isinstance(root, CalledProcessError):
        message = with_last_words(message, root.stderr or root.stdout or "")
    detail = "".join(traceback.format_exception(error))
    kind = "absent" if _names_what_is_absent(error) else "exception"
    return kind, stage, message[:LONGEST_TEXT], origin, detail[-LONGEST_TEXT:]


def _names_what_is_absent(error: BaseException) -> bool:
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    # Modules that load their parts lazily, and `mock.patch`, look a name up on the stage's behalf.
    asking = [
        c for c in codes if c.co_name != "__getattr__" and not c.co_filename.endswith("unittest/mock.py")
    ]
    if not asking[-1].co_filename.startswith("<stage"):
        return False
    if isinstance(error, AttributeError):
        # A plain value without a tensor's methods is a wrong result, and no older version of a class.
        owner = getattr(error, "obj", None)
        plain = type(owner).__module__ in ("builtins", "numpy") and not isinstance(owner, (ModuleType, type))
        return not plain or asking[-1] is not codes[-1]
    return isinstance(error, ImportError) or "got an unexpected keyword argument" in str(error)


def with_last_words(message: str, said: str | bytes) -> str:
    """The error of a program that failed says only how it was called. What it printed says why."""
    text = (said.decode(errors="replace") if isinstance(said, bytes) else said).strip()[-LONGEST_WORDS:]
    kind, _, rest = message.partition(": ")
    return message if text in message else f"{kind}: {text}\n\n{rest}"
