"""Adding a compiler of your own as a route."""
# ruff: noqa: F841  # a stage leaves its variables to the next one

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphrift.emit.sources import standalone
from graphrift.emit.specialize import Variable
from graphrift.ir.types import Dialect
from graphrift.routes import ort, pytorch, tensorflow
from graphrift.routes.profile import claimed
from graphrift.routes.route import LAST_WORDS, Options, Route, Stage
from graphrift.routes.stages import Feeds, named, stage, switched

__all__ = ["Route", "route"]

# For each source: its baseline and second opinion, their packages, and a feed as the functions get it.
_SOURCES = {
    "onnx": (ort.BASELINE, ort.REFERENCE, ort.PACKAGES, "feed"),
    "torch": (pytorch.BASELINE, None, ("torch",), "arguments(feed)"),
    "tf": (tensorflow.BASELINE, None, tensorflow.PACKAGES, "list(feed.values())"),
}


@stage("compile", "", cause=LAST_WORDS)
def _compile(model: Any, *, function: Callable[..., Any], example: Any, off: list[str] | None) -> None:
    compiled = function(model, copy.deepcopy(example), off=off)


@stage("run", "", cause=LAST_WORDS)
def _run(compiled: Any, feeds: Feeds, *, function: Callable[..., Any], inputs: Any) -> None:
    results = [[np.array(y) for y in function(compiled, inputs)] for feed in feeds]


def route(
    name: str,
    dialect: Dialect,
    *,
    compile: Callable[..., Any],
    run: Callable[[Any, Any], Sequence[Any]],
    operators: Sequence[str] | None = None,
    dtypes: Sequence[str] | None = None,
    precision: str | None = None,
    unsupported: Sequence[str] = (),
    passes: Sequence[str] = (),
    packages: Sequence[str] = (),
    opsets: Sequence[int] = (18,),
    timeout: float = 30.0,
) -> Route:
    """A route through two functions. They run in worker processes, and their source goes into each repro.

    `compile(model, inputs)` gets a ModelProto and a dict of arrays for `onnx`, a Module and a tuple of
    tensors for `torch`, and a Python function and a list of arrays for `tf`. `run(compiled, inputs)` gets
    what `compile` returned, and gives the outputs in order. It may be called with other sizes than `compile`
    saw, along the axes that the model leaves open.

    `operators`, `dtypes`, `precision` and `unsupported` are the keys of a profile (docs/your-compiler.md).
    `unsupported` has regular expressions for your deliberate refusals, searched in `ErrorType: message`.
    With `passes`, `compile` also gets `off`, a list of those to leave out, and findings name the guilty one.
    `packages` are distributions whose versions a finding records. `timeout` is in seconds a case.
    """
    if dialect not in _SOURCES:
        raise ValueError(f"dialect must be one of {', '.join(_SOURCES)}, not {dialect!r}")
    if not name or not all(character.isalnum() or character in "-_." for character in name):
        raise ValueError(
            f"a route's name has only letters, digits, dots, dashes and underscores, unlike {name!r}"
        )
    if any(isinstance(items, str) for items in (unsupported, passes, packages)):
        raise TypeError("unsupported, passes and packages are lists of strings")
    baseline, second_opinion, needed, inputs = _SOURCES[dialect]
    _, imports, definitions = standalone(compile, run)
    profile = claimed(
        {"operators": operators, "dtypes": dtypes, "precision": precision, "unsupported": list(unsupported)}
    )
    refusals = profile.unsupported

    def stages(options: Options) -> tuple[Stage, ...]:
        example = Variable(inputs.replace("feed", "feeds[0]"))
        off: Any = (switched(options) or []) if passes else None
        build = _compile(function=Variable(compile.__name__), example=example, off=off)
        call = _run(function=Variable(run.__name__), inputs=Variable(inputs))
        return (
            replace(
                build,
                system=name,
                imports=(*imports, *build.imports),
                definitions=definitions,
                refusals=refusals,
            ),
            replace(call, system=name, refusals=refusals),
        )

    return Route(
        name,
        dialect,
        name,
        (compile.__doc__ or "a plugin").strip().splitlines()[0],
        stages,
        baseline,
        (*needed, *packages),
        switches=(lambda options: named(passes)) if passes else None,
        second_opinion=second_opinion,
        opsets=tuple(opsets),
        profile=profile,
        timeout=timeout,
        external=True,
    )
