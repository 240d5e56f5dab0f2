"""Loads a Python file by running it, in workers: as the graphs that it compiles, and as the script itself."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from graphrift.cases.eager import gradients
from graphrift.cases.script import source as programs
from graphrift.cases.script.case import ScriptCase
from graphrift.cases.script.source import Source
from graphrift.ir.types import Invalid
from graphrift.loaders import script_text
from graphrift.loaders.captured import MOST_GRAPHS, from_answer
from graphrift.loaders.eager_loading import on_feeds
from graphrift.loaders.eager_workers import require_framework
from graphrift.loaders.fixed_draws import with_fixed_draws
from graphrift.loaders.loading import FileError, Loaded, Part, Request
from graphrift.numerics.standard import Standard
from graphrift.oracles.eager import ANSWERERS, rows
from graphrift.reports.listing import Listing
from graphrift.routes.route import Route
from graphrift.runner.workers import Workers

NEIGHBOUR_BYTES = 64 << 20
_COMPILERS = {"torch": "torch.compile", "tf": "tf.function"}
# Importing these takes seconds, which the nursery spends once.
_HEAVY = {"torch": ("import torch._dynamo",), "tf": ("import tensorflow",)}


def survey(request: Request) -> None:
    script_text.read_script(request.path)
    if request.inputs or request.shapes or request.outputs:
        raise FileError(
            request.path, "a script makes its own inputs: --inputs, --shape and --output do not apply"
        )


def listings(path: Path) -> Sequence[tuple[str, Listing]]:
    raise FileError(path, "is a Python script, which `inspect` does not run; `graphrift check` does")


def compiles_python(route: Route) -> bool:
    """Whether the route's own way to compile a model can compile a script's functions instead."""
    calls_it = any(re.search(r"\btorch\.compile\(\s*model\b", stage.code) for stage in route.stages({}))
    return calls_it or route.name in ("grappler", "xla")


def load(request: Request, workers: Workers) -> Loaded:
    path = request.path
    text = script_text.read_script(path)
    framework = script_text.framework(path, text)
    require_framework(path, framework, workers.environment)
    source = Source(framework, text, path.name, request.seed)
    notes: list[str] = []
    started = time.monotonic()
    if not script_text.has_model(text):
        cases = [_observed(path, source, workers, notes)]
        if not cases[0].facts.calls:
            advice = f"call what {_COMPILERS[framework]} returns, or define `model` and `inputs()`"
            raise FileError(path, f"compiles nothing: {advice}")
    else:
        calling = replace(source, text=script_text.calling_its_model(text, framework))
        cases = [_observed(path, calling, workers, notes, lines=len(text.rstrip().split("\n")))]
        if script_text.has_main_block(text):
            try:
                cases.append(_observed(path, source, workers, notes))
            except FileError as error:
                notes.append(f"its main block is left out, since it {error.args[1]}")
    seconds = time.monotonic() - started

    parts: list[Part] = []
    for case in cases:
        if case.facts.calls:
            graphs = list(_graphs(request, case, workers, notes, [part.case for part in parts]))
            nodes = sum(len(part.case.operations()) for part in (*parts, *graphs) if not part.repeats)
            parts += [*graphs, Part(case, fits=compiles_python, repeats=True, nodes=nodes)]
    if script_text.has_model(text) and (direct := replace(cases[0], whole=False)).names:
        parts.append(Part(direct, fits=lambda route: not compiles_python(route), repeats=True, nodes=nodes))
    return Loaded(cases[0], seconds, parts=parts, given=True, notes=list(dict.fromkeys(notes)))


def _answer(
    workers: Workers, seconds: float, source: Source, imports: Sequence[str], call: str
) -> Mapping[str, Any]:
    imports = (*_HEAVY[source.dialect], "from graphrift.cases.eager import answers", *imports)
    who = ANSWERERS[source.dialect]._replace(seconds=seconds)
    return rows(workers, who, programs.probe(source, imports), f"results = [answers.to_row({call})]", [{}])[0]


def _ask(
    workers: Workers, seconds: float, source: Source, noise: tuple[int, Standard] | None
) -> Mapping[str, Any]:
    probe = f"{source.dialect}_probe"
    call = f"observed({probe}.Plain(model))"
    if noise:
        call = f"sampled({probe}.Noisy(model, {noise[0]}, {str(noise[1])!r}))"
    imports = [f"from graphrift.cases.script import questions, {probe}"]
    return _answer(workers, seconds, source, imports, f"questions.{call}")


def _observed(path: Path, source: Source, workers: Workers, notes: list[str], lines: int = 0) -> ScriptCase:
    """It runs where it stands, and then with copies of the files that it read, as its repro will.

    Only the first `lines` are the user's, if that is given.
    """
    ask = partial(_ask, workers, ANSWERERS[source.dialect].seconds)
    source = replace(source, place=(str(path.absolute().parent), str(Path.cwd())))
    started = time.monotonic()
    try:
        case = ScriptCase.observed(source, ask)
        if script_text.wants_gpu(case.facts.ending) and not case.facts.missing:
            moved = ScriptCase.observed(replace(source, text=script_text.on_cpu(source.text)), ask)
            if not moved.facts.line:
                notes.append("it asks for an accelerator that is not there, and is run on the CPU instead")
                case = moved
    except Invalid as error:
        raise FileError(path, f"fails without compilation: {error}") from error
    facts = case.facts
    if facts.missing:
        raise FileError(path, f"needs the module {facts.missing}, which is not installed or beside it")
    if facts.line:
        where = f"line {facts.line}" if not lines or facts.line <= lines else "the call of model(*inputs())"
        raise FileError(
            path, f"fails without compilation, at {where}: {' '.join(facts.ending.split())[:400]}"
        )
    if facts.calls and len(facts.raising) == facts.calls:
        raise FileError(
            path, "fails without compilation: it catches an error from each of its compiled calls"
        )
    if facts.random_from:
        notes.append(
            f"from call {facts.random_from} on it draws random numbers, so only types are compared there"
        )
    if not facts.calls:
        return case
    # A candidate that has lost the end of a loop must not cost the whole time-out.
    ask = partial(_ask, workers, 120 + 30 * (time.monotonic() - started))
    files = {name: Path(file) for name, file in facts.neighbours.items()}
    if sum(file.stat().st_size for file in files.values()) <= NEIGHBOUR_BYTES:
        copies = {name: file.read_bytes() for name, file in files.items()}
        try:
            alone = ScriptCase.observed(replace(case.source, neighbours=copies, place=()), ask)
            if not alone.facts.line and alone.facts.calls:
                return alone
        except Invalid:
            pass
    notes.append("it runs only in its own folder, so a repro that is a script needs that folder")
    return replace(case, ask=ask)


def _graphs(
    request: Request, case: ScriptCase, workers: Workers, notes: list[str], earlier: Sequence[Any]
) -> Iterator[Part]:
    module = f"{case.dialect}_capture"
    try:
        imports = [f"from graphrift.loaders import {module}"]
        seconds = ANSWERERS[case.dialect].seconds
        found = list(from_answer(_answer(workers, seconds, case.source, imports, f"{module}.graphs(model)")))
    except Invalid as error:
        found = [str(error)]
    if len(found) >= MOST_GRAPHS:
        notes.append(f"only its first {MOST_GRAPHS} graphs are also tested on their own")
    seen = {_identity(other) for other in earlier}
    for captured in found:
        try:
            if isinstance(captured, str):
                raise Invalid(captured)
            forward = on_feeds(captured.graph, captured.feeds, workers)
            if (identity := _identity(forward)) in seen:
                continue
            seen.add(identity)
            forward = with_fixed_draws(forward) or forward
            yield Part(forward, captured.options)
            floats = gradients.float_arguments(forward.graph, forward.feeds[0])
            if trained := [name for name in captured.trained if name in floats]:
                step = on_feeds(gradients.with_gradients(forward.graph, trained), forward.feeds, workers)
                yield Part(step, captured.options, fits=lambda route: route.backward)
        except Invalid as error:
            if "nothing that it computes" not in str(error):
                cause = " ".join(str(error).split())[:200]
                notes.append(f"one of its graphs is tested only as part of the script: {cause}")


def _identity(case: Any) -> int:
    """A main block mostly calls the model with its own inputs again."""
    arrays = [array.tobytes() for feed in case.feeds for array in feed.values()]
    return hash((case.program().source, *arrays))
