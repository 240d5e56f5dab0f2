"""Stages written as functions. Nobody calls such a function: its statements are the stage's code."""

import linecache
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from graphrift.emit.sources import body
from graphrift.emit.specialize import Variable
from graphrift.ir.types import Array
from graphrift.routes.route import OFF, Options, Stage

Feeds: TypeAlias = list[dict[str, Array]]


def stage(
    name: str, system: str, imports: tuple[str, ...] = (), kind: type[Stage] = Stage, **fields: Any
) -> Callable[[Callable[..., None]], Callable[..., Stage]]:
    """Turns a function into one that takes its keyword-only parameters, and returns the `Stage` for them.

    The other parameters are what earlier stages have left, and its variables are left for later ones.
    `imports` are lines that the code does not show a need for, or that take the place of its plain import.
    With `only_with`, a parameter `found` tells whether the model has that text, and the stage stays if not.
    A parameter `minimal` tells whether the code is for `minimal.py`, and so gives the stage's `plain` form.
    """

    def decorate(function: Callable[..., None]) -> Callable[..., Stage]:
        made: dict[str, Stage] = {}
        # The text is read when first needed, by when an upgrade or a checkout may have changed the file.
        file = function.__code__.co_filename
        linecache.cache[file] = (0, None, linecache.getlines(file), file)

        def write(**settings: Any) -> Stage:
            if "minimal" in function.__annotations__ and "minimal" not in settings:
                return replace(write(**settings, minimal=False), plain=write(**settings, minimal=True))
            code, needed, definitions = body(function, **settings)
            lines = [*(line for line in needed if not any(own.endswith(line) for own in imports)), *imports]
            return kind(name, system, code, tuple(lines), definitions, **fields)

        def make(**settings: Any) -> Stage:
            if (key := repr(settings)) not in made:
                if "only_with" in fields and "found" in function.__annotations__:
                    otherwise = replace(write(**settings, found=False), only_with="")
                    made[key] = replace(write(**settings, found=True), otherwise=otherwise)
                else:
                    made[key] = write(**settings)
            return made[key]

        return make

    return decorate


def changed(step: Stage, **fields: Any) -> Stage:
    """With these fields replaced, also in the stage that it falls back on."""
    return replace(step, otherwise=step.otherwise and changed(step.otherwise, **fields), **fields)


def switched(options: Options) -> Variable | tuple[()]:
    """The setting for a parameter `off`. Where nothing can be off, the code that reads it drops out."""
    return Variable("OFF") if OFF in options else ()


@stage("optimize", "graphrift", bookkeeping=True)
def _named(*, names: list[str]) -> None:
    fired = names


def named(names: Sequence[str]) -> tuple[Stage, ...]:
    """For `switches` and `catalogue`, where the names do not depend on the model."""
    return (_named(names=list(names)),)
