"""Adding a compiler of your own as a route."""

from collections.abc import Callable, Sequence
from typing import Any

from graphrift.emit.sources import standalone
from graphrift.ir.types import Dialect
from graphrift.routes import ort, pytorch, tensorflow
from graphrift.routes.route import OFF, Options, Route, Stage

__all__ = ["Route", "route"]

# For each source: its baseline and second opinion, their packages, and a feed as the functions get it.
_SOURCES = {
    "onnx": (ort.BASELINE, ort.REFERENCE, ort.PACKAGES, "feed"),
    "torch": (pytorch.BASELINE, None, ("torch",), "arguments(feed)"),
    "tf": (tensorflow.BASELINE, None, tensorflow.PACKAGES, "list(feed.values())"),
}


def route(
    name: str,
    dialect: Dialect,
    *,
    compile: Callable[..., Any],
    run: Callable[[Any, Any], Sequence[Any]],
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
    refusals = tuple(unsupported)

    def stages(options: Options) -> tuple[Stage, ...]:
        off = f", off={'OFF' if OFF in options else '[]'}" if passes else ""
        example = f"copy.deepcopy({inputs.replace('feed', 'feeds[0]')})"
        build = f"compiled = {compile.__name__}(model, {example}{off})"
        call = f"results = [[np.array(y) for y in {run.__name__}(compiled, {inputs})] for feed in feeds]"
        return (
            Stage("compile", name, build, (*imports, "import copy"), definitions, refusals),
            Stage("run", name, call, refusals=refusals),
        )

    listing = Stage("compile", name, f"fired = {list(passes)!r}", bookkeeping=True)
    return Route(
        name,
        dialect,
        name,
        (compile.__doc__ or "a plugin").strip().splitlines()[0],
        stages,
        baseline,
        (*needed, *packages),
        switches=(lambda options: (listing,)) if passes else None,
        second_opinion=second_opinion,
        opsets=tuple(opsets),
        timeout=timeout,
        external=True,
    )
