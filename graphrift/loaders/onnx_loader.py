"""Loads an ONNX file as a case whose inputs and answers unoptimized ONNX Runtime has seen."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, ModelProto

from graphrift.cases.case import Feed
from graphrift.cases.limits import TooLarge
from graphrift.cases.onnx_model import OnnxCase, StandIn, protos
from graphrift.cases.onnx_model.program import binary_program
from graphrift.emit.program import Program
from graphrift.ir.types import Array, Invalid, TensorType, is_float
from graphrift.loaders import made_inputs, onnx_inputs
from graphrift.loaders.further_inputs import with_hard_values
from graphrift.loaders.inputs import made_note, read_arrays, read_feeds, require_shape
from graphrift.loaders.loading import FileError, Loaded, Part, Request
from graphrift.loaders.onnx_loops import require_short_loops
from graphrift.loaders.onnx_reading import Read, parse_model, read_model
from graphrift.oracles.compare import Reference
from graphrift.reports.listing import ListedNode, Listing
from graphrift.routes.ort import BASELINE
from graphrift.runner.messages import Reply, Task
from graphrift.runner.workers import Workers

FEEDS = 3
LIGHT_WORK = 2_000_000
"""A model of fixed shapes gets more than one feed only if it is lighter than this."""
BASELINE_SECONDS = 300.0
WORK_A_SECOND = 20_000_000
BYTES_A_SECOND = 100_000_000


def survey(request: Request) -> None:
    model = _model(request).model
    types = _input_types(request, model)
    for feed in _given_feeds(request, model) or [{}]:
        try:
            onnx_inputs.require_small(types, next(_plans(request, types, feed)))
        except TooLarge as error:
            raise FileError(request.path, f"is too large: {error}") from error


def load(request: Request, workers: Workers) -> Loaded:
    model, weights, own_text, changes, flaws = _model(request)
    stand_in = StandIn(partial(_run_node, workers))
    blank = OnnxCase(model, [{}], None, stand_in, not own_text, flaws=tuple(flaws), weights=weights)
    complaints = [" ".join(text.partition("\n")[0].split())[:200] for text in flaws.values()]
    feeds, types = _given_feeds(request, model), _input_types(request, model)
    try:
        if flaws and (failure := _baseline(workers, blank.program(), []).failure):
            cause = f"{complaints[0]}; {BASELINE.label} cannot load it either: {failure.error[:300]}"
            raise FileError(request.path, f"is not a valid ONNX model: {cause}")
        case, results = _given(request, blank, feeds, workers) if feeds else _made(request, blank, workers)
        dispute = None
        if results is not None and Reference(case).compare(results).mismatch:
            case, dispute = _settled(case, workers)
    except TooLarge as error:
        raise FileError(request.path, f"is too large: {error}") from error
    notes = [f"onnx.checker refuses it, though ONNX Runtime loads it: {text}" for text in complaints]
    notes += [*changes, *made_note(types, feeds)]
    seconds = case.trace.work / WORK_A_SECOND + case.trace.weights / BYTES_A_SECOND
    parts = [Part(case)]
    with suppress(Invalid):
        # Built anew it may lose its flaws, and with them every tool's excuse for turning it down.
        if flaws and len((clean := case.edited(case.parts)).flaws) < len(flaws):
            parts.append(Part(clean, repeats=True))
    parts += [] if feeds else with_hard_values(parts[-1].case, request.seed, seconds)
    return Loaded(case, seconds, dispute, parts, bool(feeds), notes)


def _model(request: Request) -> Read:
    """The model with the outputs that are to be compared."""
    read = read_model(request.path)
    model, graph = read.model, read.model.graph
    _fill_in_ranks(request, graph)
    outputs = list(graph.output)
    if request.outputs:
        inferred = onnx.shape_inference.infer_shapes(model).graph
        typed = (*inferred.value_info, *inferred.output)
        known = {value.name: value for value in typed if value.type.tensor_type.HasField("shape")}
        for name in request.outputs:
            if name not in known:
                near = get_close_matches(name, known, 5) or [output.name for output in outputs]
                raise FileError(request.path, f"has no tensor {name!r} of known rank; try {', '.join(near)}")
        outputs = [known[name] for name in dict.fromkeys(request.outputs)]
    # People add outputs without a type to look inside a model.
    outputs = [protos.copy(y) for y in outputs if protos.is_numeric(y) or not y.type.WhichOneof("value")]
    if not outputs:
        raise FileError(
            request.path, "has no output that is a numeric tensor; name an inner one with --output"
        )
    if outputs != list(graph.output):
        nodes = [
            protos.copy(node) for node in protos.needed(graph.node, (value.name for value in outputs))[0]
        ]
        del graph.output[:], graph.node[:]
        graph.output.extend(outputs)
        graph.node.extend(nodes)
    return read


def _fill_in_ranks(request: Request, graph: GraphProto) -> None:
    unranked = [x for x in graph.input if protos.is_numeric(x) and not x.type.tensor_type.HasField("shape")]
    given = read_arrays(request.inputs)[0] if unranked and request.inputs else {}
    shapes = {t.name: t.dims for t in graph.initializer} | {name: x.shape for name, x in given.items()}
    for value in unranked:
        if (shape := request.shapes.get(value.name, shapes.get(value.name))) is None:
            raise FileError(request.path, f"the input {value.name!r} has no rank; give --shape or --inputs")
        value.type.tensor_type.shape.SetInParent()
        for _ in shape:
            value.type.tensor_type.shape.dim.add()


def _plans(request: Request, types: Mapping[str, TensorType], given: Feed) -> Iterator[made_inputs.Shapes]:
    shapes = {name: array.shape for name, array in given.items()}
    return made_inputs.shape_plans(types, {**request.shapes, **shapes})


def _input_types(
    request: Request, model: ModelProto, *, with_defaults: bool = False
) -> dict[str, TensorType]:
    defaults = {tensor.name for tensor in model.graph.initializer}
    types = {}
    for value in model.graph.input:
        if protos.is_numeric(value) and (with_defaults or value.name not in defaults):
            types[value.name] = protos.declared_type(value)
        elif value.name not in defaults:
            raise FileError(
                request.path, f"the input {value.name!r} is not a numeric tensor, and cannot be fed"
            )
    for name, shape in request.shapes.items():
        if name not in types:
            raise FileError(request.path, f"has no input {name!r} for --shape; it takes {', '.join(types)}")
        require_shape(request.path, name, shape, types[name])
    return types


def _given_feeds(request: Request, model: ModelProto) -> Sequence[Feed]:
    if request.inputs is None:
        return []
    defaults = {tensor.name for tensor in model.graph.initializer}
    feeds = read_feeds(request.inputs, _input_types(request, model, with_defaults=True))
    if len({frozenset(defaults.intersection(feed)) for feed in feeds}) > 1:
        raise FileError(request.inputs, "every set of inputs must replace the same initializers")
    return feeds


def _baseline(workers: Workers, program: Program, feeds: Sequence[Feed]) -> Reply:
    return workers.run(BASELINE.stages[-1].system, Task(program, BASELINE.stages, feeds), BASELINE_SECONDS)


def _run_node(workers: Workers, model: ModelProto, feed: Feed) -> Sequence[Array]:
    reply = _baseline(workers, binary_program(model), [feed])
    if reply.failure:
        raise Invalid(
            f"neither onnx.reference nor ONNX Runtime runs {model.graph.node[0].op_type}: {_cause(reply)}"
        )
    return reply.results[0][: len(model.graph.output)]


def _cause(reply: Reply) -> str:
    return reply.failure.error[:500] if reply.failure else ""


def _accepted(path: Path, reply: Reply) -> Sequence[Sequence[Array]] | None:
    """Raises `Invalid` if the baseline rejects the inputs. None if it has no answer for another reason."""
    failure = reply.failure
    if failure is None:
        return reply.results
    stage = BASELINE.stages[failure.stage or 0]
    if failure.kind != "exception" or stage.refuses(failure.error):
        return None  # A kernel that is missing or dies is for the judge to weigh, route by route.
    if stage.name != "run":
        raise FileError(path, f"{BASELINE.label} cannot load it: {_cause(reply)}")
    raise Invalid(_cause(reply))


def _require_short_loops(blank: OnnxCase, feed: Feed, workers: Workers) -> None:
    def run(model: ModelProto) -> Sequence[Array] | None:
        reply = _baseline(workers, binary_program(model, blank.weights), [feed])
        return None if reply.failure else reply.results[0][: len(model.graph.output)]

    require_short_loops(blank.model, run)


def _given(
    request: Request, blank: OnnxCase, feeds: Sequence[Feed], workers: Workers
) -> tuple[OnnxCase, Sequence[Sequence[Array]] | None]:
    """What a feed lacks is made."""
    types, rng = _input_types(request, blank.model), np.random.default_rng(request.seed)
    case: OnnxCase | None = None
    results: list[Sequence[Array]] | None = []
    for feed in feeds:
        problems = []
        for shapes in _plans(request, types, feed):
            try:
                # Our evaluation goes first, since it refuses what is too large before allocating it.
                grown = _with_another_feed(case, blank, types, shapes, rng, workers, feed)
                answers = _accepted(request.path, _baseline(workers, blank.program(), grown.feeds[-1:]))
                break
            except TooLarge:
                raise
            except Invalid as error:
                problems.append(error)
        else:
            raise FileError(request.path, f"does not run on the inputs in {request.inputs}: {problems[0]}")
        case, results = grown, None if answers is None or results is None else [*results, *answers]
    assert case is not None
    return case, results


def _made(
    request: Request, blank: OnnxCase, workers: Workers
) -> tuple[OnnxCase, Sequence[Sequence[Array]] | None]:
    types = _input_types(request, blank.model)
    rng = np.random.default_rng(request.seed)
    plans = list(_plans(request, types, {}))
    case: OnnxCase | None = None
    results: list[Sequence[Array]] | None = []
    problems: list[Invalid] = []
    for shapes in plans if len(plans) > 1 else repeat(plans[0], FEEDS if types else 1):
        try:
            grown = _with_another_feed(case, blank, types, shapes, rng, workers, {})
            answers = _accepted(request.path, _baseline(workers, blank.program(), grown.feeds[-1:]))
        except Invalid as error:
            problems.append(error)
            if isinstance(error, TooLarge):
                break
            continue
        case, results = grown, None if answers is None or results is None else [*results, *answers]
        if len(case.feeds) == FEEDS or (len(plans) == 1 and case.trace.work > LIGHT_WORK):
            break
    if case is not None:
        return case, results
    if isinstance(problems[0], TooLarge):
        raise problems[0]
    raise FileError(
        request.path,
        f"does not run on any inputs made for it, so give some with --inputs or --shape: {problems[0]}",
    )


def _with_another_feed(
    case: OnnxCase | None,
    blank: OnnxCase,
    types: Mapping[str, TensorType],
    shapes: made_inputs.Shapes,
    rng: np.random.Generator,
    workers: Workers,
    given: Feed,
) -> OnnxCase:
    """In the first style that makes every output defined and finite, or else the first that runs."""
    fallback, problems = None, []
    is_whole = types.keys() <= given.keys()
    for style in made_inputs.STYLES[: 1 if is_whole else None]:
        made = {} if is_whole else onnx_inputs.make_feed(blank.parts, types, shapes, style, rng)
        feed = {**made, **given}
        try:
            _require_short_loops(blank, feed, workers)
            grown = blank.with_feeds([*(case.feeds if case else ()), feed], case.trace if case else None)
        except TooLarge:
            raise
        except Invalid as error:
            problems.append(error)
            continue
        if all(map(_informative, grown.expected()[-1])):
            return grown
        fallback = fallback or grown
    if fallback is None:
        raise problems[0]
    return fallback


def _informative(array: Array | None) -> bool:
    if array is None or isinstance(array, np.ma.MaskedArray):
        return False
    return not is_float(array.dtype) or bool(np.isfinite(array).all())


def _settled(case: OnnxCase, workers: Workers) -> tuple[OnnxCase, OnnxCase | None]:
    """The case with ONNX Runtime's answer for the operators that the two disagree on, and one such node."""
    disputes = []
    for node in case.single_nodes():
        reply = _baseline(workers, node.program(), node.feeds)
        if not reply.failure and Reference(node).compare(reply.results).mismatch:
            disputes.append(node)
    ops = frozenset(
        protos.qualified(node) for dispute in disputes for node in protos.every_node(dispute.model)
    )
    if not disputes:
        return case, None
    stand_in = StandIn(partial(_run_node, workers), ops - {"Constant"})
    try:
        return replace(case, stand_in=stand_in).with_feeds(case.feeds), disputes[0]
    except Invalid:
        return case, None


def listings(path: Path) -> Sequence[tuple[str, Listing]]:
    """The model need not be valid, and its external data is not read."""
    model, _ = parse_model(path)
    entries = list(_graph_listings(model.graph, model.graph.name or "main"))
    for function in model.functions:
        inputs, outputs = (
            [onnx.ValueInfoProto(name=n) for n in names] for names in (function.input, function.output)
        )
        graph = GraphProto(node=function.node, input=inputs, output=outputs, value_info=function.value_info)
        entries += _graph_listings(graph, f"function {function.domain}.{function.name}")
    return entries


def _graph_listings(graph: GraphProto, title: str) -> Iterator[tuple[str, Listing]]:
    """Initializers are inputs, as the parameters of an exported FX graph are."""
    declared = (value for value in (*graph.value_info, *graph.output) if protos.is_numeric(value))
    types = {v.name: str(protos.declared_type(v)) for v in declared if v.type.tensor_type.HasField("shape")}
    given = chain(graph.input, graph.initializer, (sparse.values for sparse in graph.sparse_initializer))
    inputs = tuple(dict.fromkeys(value.name for value in given))
    defined, undefined, nodes = set(inputs), [], []
    for node in graph.node:
        operands, results = protos.reads(node), [name for name in node.output if name]
        undefined += [name for name in operands if name not in defined]
        defined.update(results)
        described = ", ".join(types[name] for name in results if name in types)
        nodes.append(ListedNode(", ".join(results), protos.qualified(node), tuple(operands), described))
    outputs = tuple(output.name for output in graph.output)
    undefined += [name for name in outputs if name not in defined]
    yield title, Listing(inputs, tuple(dict.fromkeys(undefined)), tuple(nodes), outputs)
    for node, listed in zip(graph.node, nodes):
        for attribute, body in protos.bodies(node).items():
            yield from _graph_listings(body, f"{title}.{listed.name}.{attribute}")
