"""From a torch or TensorFlow graph to a case whose inputs the eager framework accepts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat

import numpy as np

from graphrift.cases import limits
from graphrift.cases.case import Feed
from graphrift.cases.eager import rebuild
from graphrift.cases.eager.case import EagerCase, Rows
from graphrift.cases.eager.graph import DTYPES, Graph
from graphrift.ir.types import Invalid, TensorType, require
from graphrift.loaders import eager_inputs
from graphrift.loaders.fixed_draws import with_fixed_draws
from graphrift.loaders.further_inputs import with_hard_values
from graphrift.loaders.inputs import made_note, read_feeds, require_shape
from graphrift.loaders.loading import FileError, Loaded, Part, Request
from graphrift.loaders.made_inputs import STYLES, Shapes
from graphrift.oracles.eager import ask
from graphrift.runner.workers import Workers

FEEDS = 3
LIGHT_WORK = 4_000_000
"""A model of fixed shapes gets more than one feed only if it is lighter than this."""
WORK_A_SECOND = 20_000_000
BYTES_A_SECOND = 100_000_000
_DTYPES = {"torch": (*DTYPES, "bfloat16"), "tf": DTYPES}


@dataclass(frozen=True)
class Model:
    graph: Graph
    types: Mapping[str, TensorType]
    """Of the inputs, by the user's names and in the graph's order."""
    example: Feed | None = None
    """By the user's names."""
    ranges: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The least and the greatest size of a symbol."""

    def renamed(self, feed: Feed) -> Feed:
        return {own: feed[name] for own, name in zip(self.graph.inputs, self.types, strict=True)}


def given_feeds(request: Request, model: Model) -> Sequence[Feed] | None:
    """Also checks the inputs' types, and `--shape` against them."""
    types, dtypes = model.types, _DTYPES[model.graph.dialect]
    for name, type_ in types.items():
        if type_.dtype not in dtypes:
            takes = ", ".join(dtypes)
            raise FileError(request.path, f"the input {name!r} is {type_.dtype}; graphrift feeds {takes}")
    for name, shape in request.shapes.items():
        if name not in types:
            raise FileError(request.path, f"has no input {name!r} for --shape; it takes {', '.join(types)}")
        require_shape(request.path, name, shape, types[name])
    return read_feeds(request.inputs, types) if request.inputs else None


def loaded(request: Request, model: Model, workers: Workers) -> Loaded:
    given = given_feeds(request, model)
    try:
        if given is None:
            feeds, rows = _made(request, model, workers)
        else:
            rng = np.random.default_rng(request.seed)
            found = [_completed(request, model, feed, rng, workers) for feed in given]
            feeds, rows = [feed for feed, _ in found], [rows[0] for _, rows in found]
        if not _outputs(model.graph, rows):
            advice = "name an inner value with --output"
            raise FileError(
                request.path, f"computes no output of {', '.join(_DTYPES[model.graph.dialect])}; {advice}"
            )
        case = _case(model.graph, feeds, rows, workers)
    except limits.TooLarge as error:
        raise FileError(request.path, f"is too large: {error}") from error
    except Invalid as error:
        where = f"the inputs in {request.inputs}"
        if request.inputs is None:
            where = "any inputs made for it, so give some with --inputs or --shape"
        raise FileError(request.path, f"does not run on {where}: {error}") from error
    weights = sum(array.nbytes for array in case.graph.constants.values())
    seconds = sum(row["/work"] for row in rows) / WORK_A_SECOND + weights / BYTES_A_SECOND
    fixed = with_fixed_draws(case)
    hard = [] if given else with_hard_values(fixed or case, request.seed, seconds)
    parts = [Part(fixed or case), *hard, *[Part(case, repeats=True)] * bool(fixed)]
    return Loaded(case, seconds, None, parts, bool(given), made_note(model.types, given or ()))


def on_feeds(graph: Graph, feeds: Sequence[Feed], workers: Workers) -> EagerCase:
    """Raises `Invalid` unless it runs on them."""
    rows = ask(workers, graph, feeds, "outputs")
    require(_outputs(graph, rows), "returns nothing that it computes")
    return _case(graph, feeds, rows, workers)


def _outputs(graph: Graph, rows: Rows) -> list[str]:
    return [name for name in graph.outputs if isinstance(rows[0][name], np.ndarray)]


def _case(graph: Graph, feeds: Sequence[Feed], rows: Rows, workers: Workers) -> EagerCase:
    # A buffer that the model updates becomes an input, so that its new value is compared too.
    written = {name: graph.constants[name] for row in rows for name in row["/written"]}
    inputs = {
        name: [axis for axis in range(feeds[0][name].ndim) if axis in axes or _varies(feeds, name, axis)]
        for name, axes in graph.inputs.items()
    }
    graph = replace(
        graph,
        inputs={**inputs, **dict.fromkeys(written, ())},
        outputs=_outputs(graph, rows),
        constants={name: array for name, array in graph.constants.items() if name not in written},
        sharp=True,
    )
    graph, feeds = rebuild.pruned(graph, [{**feed, **written} for feed in feeds])
    if written:
        rows = ask(workers, graph, feeds, "outputs")
    return EagerCase(graph, feeds, rows, partial(ask, workers))


def _varies(feeds: Sequence[Feed], name: str, axis: int) -> bool:
    return len({feed[name].shape[axis] for feed in feeds}) > 1


def _made(request: Request, model: Model, workers: Workers) -> tuple[Sequence[Feed], Rows]:
    rng = np.random.default_rng(request.seed)
    plans = eager_inputs.plans(model.types, request.shapes, model.ranges, model.graph.dialect)
    found: list[tuple[Feed, Rows]] = []
    problems: list[Invalid] = []
    if model.example is not None and not request.shapes:
        example = model.renamed(model.example)
        try:
            found.append((example, ask(workers, model.graph, [example], "guarded")))
        except limits.TooLarge:
            raise
        except Invalid as error:
            problems.append(error)
        # Three sizes are more telling than one of them twice.
        plans = [plan for plan in plans if any(plan[k] != v.shape for k, v in model.example.items())] or plans
    for shapes in plans if len(plans) > 1 else repeat(plans[0], FEEDS if model.types else 1):
        if len(found) == FEEDS or (found and len(plans) == 1 and found[0][1][0]["/work"] > LIGHT_WORK):
            break
        try:
            found.append(_suitable(model, shapes, rng, workers, {}))
        except Invalid as error:
            problems.append(error)
            if isinstance(error, limits.TooLarge):
                break
    if not found:
        raise problems[0]
    return [feed for feed, _ in found], [rows[0] for _, rows in found]


def _completed(
    request: Request, model: Model, given: Feed, rng: np.random.Generator, workers: Workers
) -> tuple[Feed, Rows]:
    """What the user's feed lacks is made."""
    if len(given) == len(model.types):
        return model.renamed(given), ask(workers, model.graph, [model.renamed(given)], "guarded")
    shapes, problems = {name: array.shape for name, array in given.items()}, []
    for plan in eager_inputs.plans(model.types, shapes, model.ranges, model.graph.dialect):
        try:
            return _suitable(model, plan, rng, workers, given)
        except limits.TooLarge:
            raise
        except Invalid as error:
            problems.append(error)
    raise problems[0]


def _suitable(
    model: Model, shapes: Shapes, rng: np.random.Generator, workers: Workers, given: Feed
) -> tuple[Feed, Rows]:
    """In the first style that makes every output finite, or else the first that runs."""
    runs, problems = [], []
    for style in STYLES:
        feed = eager_inputs.make_feed(model.graph, model.types, shapes, style, rng)
        feed |= {own: given[name] for own, name in zip(model.graph.inputs, model.types) if name in given}
        try:
            rows = ask(workers, model.graph, [feed], "guarded")
        except limits.TooLarge:
            raise
        except Invalid as error:
            problems.append(error)
            continue
        outputs = (rows[0][name] for name in model.graph.outputs)
        if all(np.isfinite(array).all() for array in outputs if isinstance(array, np.ndarray)):
            return feed, rows
        runs.append((feed, rows))
    if not runs:
        raise problems[0]
    return runs[0]
