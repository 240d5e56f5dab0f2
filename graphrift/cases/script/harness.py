"""Runs a script and records its compiled calls. This text goes into repros, so it needs only NumPy."""

import contextlib
import inspect
import io
import linecache
import os
import pickle
import random
import sys
import traceback
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


class Watcher:
    """One run of a script. With `route`, the keywords of a compiler, it compiles; with None it does not."""

    COMPILER_FILES: tuple[str, ...] = ()
    MOST_CALLS, MOST_BYTES, STATE_ELEMENTS, DEPTH = 1000, 1 << 29, 1 << 16, 8

    def __init__(self, script: Any, route: Mapping[str, Any] | None = None) -> None:
        self.script, self.route = script, route
        self.values: dict[str, Any] = {}
        self.errors: dict[int, Exception] = {}
        self.calls = self.depth = self.size = 0
        self.ending: BaseException | None = None
        self.line = 0

    def intercept(self) -> None:
        """Sends each call of a compiled function through `call`."""
        raise NotImplementedError

    def array(self, value: Any) -> Any:
        """A copy of a tensor's elements. None for anything else."""
        raise NotImplementedError

    def parts(self, value: Any) -> Mapping[Any, Any]:
        if isinstance(value, Mapping):
            return {f"[{key!r}]": item for key, item in value.items() if isinstance(key, str | int)}
        if isinstance(value, tuple | list):
            return {f"[{index}]": item for index, item in enumerate(value)}
        if isinstance(value, type | types.ModuleType):
            return {}
        if inspect.ismethod(value):
            return {".__self__": value.__self__, "": value.__func__}
        if inspect.isfunction(value):
            found = dict(zip(value.__code__.co_freevars, value.__closure__ or ()))
            used = {name: value.__globals__.get(name) for name in value.__code__.co_names}
            used = used if value.__code__.co_filename == self.script.file else {}
            for name, cell in found.items():
                with contextlib.suppress(ValueError):
                    used[name] = cell.cell_contents
            return {f".{name}": item for name, item in used.items() if item is not self}
        slots = {
            name: getattr(value, name, None) for name in getattr(type(value), "__dataclass_fields__", ())
        }
        return {f".{name}": item for name, item in (slots or getattr(value, "__dict__", {})).items()}

    def leaves(self, name: str, value: Any, path: tuple[int, ...] = ()) -> Any:
        """Whatever holds no parts, with the expression that reaches it."""
        if id(value) not in path and len(path) < self.DEPTH:
            parts = {} if self.is_tensor(value) else self.parts(value)
            for step, part in parts.items():
                yield from self.leaves(name + step, part, (*path, id(value)))
            if not parts:
                yield name, value

    def is_tensor(self, value: Any) -> bool:
        raise NotImplementedError

    def keep(self, name: str, value: Any, most: int = 0) -> None:
        """With `most`, a tensor is cut down to about that many elements, evenly spaced."""
        if isinstance(value, int | float | np.generic | np.ndarray):
            array = np.array(value)
            # Python's floats often come out of float32 tensors, with no more digits than those have.
            array = array.astype(np.float32) if type(value) is float else array
        else:
            array = self.array(value)
        if array is not None and array.dtype.kind not in "OUSMm":
            array = array.ravel()[:: array.size // most | 1].copy() if most and array.size > most else array
            self.values[f"call {self.calls}: {name}"] = array
            self.size += array.nbytes

    def invoke(self, compiled: Callable[..., Any], original: Any, args: Any, kwargs: Any) -> Any:
        return compiled(*args, **kwargs)

    def before(self, tensors: Mapping[str, Any]) -> None:
        """Given the tensors that a call can reach."""

    def after(self, tensors: Mapping[str, Any]) -> None:
        """Given the same ones."""

    def call(self, compiled: Callable[..., Any], original: Any, args: Any, kwargs: Any) -> Any:
        if self.depth:
            return compiled(*args, **kwargs)
        self.calls += 1
        recorded = self.calls <= self.MOST_CALLS and self.size <= self.MOST_BYTES
        given = dict([*self.leaves("args", args), *self.leaves("kwargs", kwargs)])
        state = {id(x): (name, x) for name, x in self.leaves("function", original)} if recorded else {}
        tensors = {name: x for name, x in (*given.items(), *state.values()) if self.is_tensor(x) and recorded}
        self.before(tensors)
        self.depth += 1
        try:
            result = self.invoke(compiled, original, args, kwargs)
        except Exception as error:
            self.errors[self.calls] = error
            raise
        finally:
            self.depth -= 1
        if recorded:
            self.after(tensors)
            for name, value in self.leaves("result", result):
                self.keep(name, value)
            for name, value in tensors.items():
                self.keep(name, value, 0 if name in given else self.STATE_ELEMENTS)
        return result

    def run(self, code: Any = None, **names: Any) -> Any:
        """As `python FILE` would, but with every source of random numbers seeded."""
        script = self.script
        os.chdir(script.cwd)
        sys.path.insert(0, str(script.folder))
        sys.argv, sys.stdin = [script.file], io.StringIO()
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        vars(main).update(names, __file__=script.file)
        linecache.cache[script.file] = (0, None, script.text.splitlines(keepends=True), script.file)
        random.seed(script.seed)
        np.random.seed(script.seed)
        generator = np.random.default_rng
        np.random.default_rng = lambda seed=None: generator(random.getrandbits(63) if seed is None else seed)
        self.intercept()
        try:
            exec(compile(code or script.text, script.file, "exec", dont_inherit=True), vars(main))
        except (Exception, SystemExit) as error:
            if not isinstance(error, SystemExit) or error.code:
                self.ending, self.line = error, self.line_of(error)
        return self

    def line_of(self, error: BaseException) -> int:
        frames = traceback.walk_tb(error.__traceback__)
        return [1, *(line for frame, line in frames if frame.f_code.co_filename == self.script.file)][-1]

    def results(self) -> list[Any]:
        """Raises what only the compiler raised, even if the script caught it."""
        for index, error in self.errors.items():
            refused = type(error).__name__ in ("Unsupported", "UserError") and error is not self.ending
            if index not in self.script.raising and not refused:
                raise error
        if self.ending:
            files = [frame.filename for frame in traceback.extract_tb(self.ending.__traceback__)]
            if any(part in file for file in files for part in self.COMPILER_FILES):
                raise self.ending
            traceback.print_exception(self.ending)
        missing = np.zeros((0,) * 9, bool)
        values = [self.values.get(name, missing) for name in self.script.names]
        return [*values, np.array(self.calls), np.array(self.line)]


class Script:
    """What routes take for a model. It gives the values in `names`, then the number of compiled calls, and
    the line at which the script failed, or 0. `raising` are the calls that raise without compilation too."""

    def __init__(self, watcher: Any, text: str, name: str, folder: Any, cwd: Any, **facts: Any) -> None:
        self.watcher, self.text, self.folder, self.cwd = watcher, text, folder, cwd
        self.file = os.path.join(folder, name)
        self.seed, self.names, self.raising = (facts.get(key, 0) for key in ("seed", "names", "raising"))

    def __call__(self) -> list[Any]:
        """Without compilation, and in a process of its own: a script may not survive running twice."""
        read, write = os.pipe()
        if not os.fork():
            try:
                with open(write, "wb") as pipe:
                    pickle.dump(self.watcher(self).run().results(), pipe)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        os.close(write)
        with open(read, "rb") as pipe:
            return list(map(Recorded, pickle.load(pipe)))

    def compiled(self, route: Mapping[str, Any]) -> Callable[[], list[Any]]:
        return lambda: list(map(Recorded, self.watcher(self, route).run().results()))


class Recorded:
    """An array that routes can read as they read a tensor."""

    dtype = None

    def __init__(self, array: Any) -> None:
        self.numpy = lambda: array
        self.detach = self.clone = self.cpu = lambda: self
