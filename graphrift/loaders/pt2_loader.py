"""Loads an exported program. A worker opens it and prints its graph, which is then read as FX text."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphrift.cases import limits
from graphrift.cases.eager import source
from graphrift.fxtext import FxGraph, FxTextError, parse_fx_text
from graphrift.ir.types import Invalid
from graphrift.loaders.eager_loading import Model, loaded
from graphrift.loaders.eager_workers import read
from graphrift.loaders.fx_conversion import convert, fed_type, tensor_type
from graphrift.loaders.fx_loader import graph_listings
from graphrift.loaders.loading import FileError, Loaded, Request
from graphrift.loaders.made_inputs import as_pairs
from graphrift.reports.listing import Listing
from graphrift.runner.workers import Workers

_PROGRAM = re.compile(r"(^|/)(models/[^/]+|serialized_exported_program)\.json$")


def survey(request: Request) -> None:
    path = request.path
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
        for member in members:
            limits.require_within(member.file_size, limits.TENSOR_BYTES, f"its entry {member.filename!r}")
        limits.require_within(sum(m.file_size for m in members), limits.WEIGHT_BYTES, "its weights")
    except (zipfile.BadZipFile, OSError) as error:
        raise FileError(path, "is truncated, or not a .pt2 file: it is no complete zip archive") from error
    except limits.TooLarge as error:
        raise FileError(path, f"is too large: {error}") from error
    if not any(_PROGRAM.search(member.filename) for member in members):
        raise FileError(path, "holds no exported program; save one with torch.export.save")


def load(request: Request, workers: Workers) -> Loaded:
    path = request.path
    answer = read(workers, "torch", "pt2_reading.contents", path)
    fx = _parsed(path, answer["text"])
    given, example = _part(answer, "given/"), _part(answer, "example/")
    types = {n.target: tensor_type(n.annotation) for n in fx.placeholders if n.target not in given}
    fed = {name: type_ for name, type_ in types.items() if type_}
    try:
        graph = convert(fx, fed, given, request.outputs, source.is_allowed)
    except Invalid as error:
        raise FileError(path, re.sub(r"^line \d+: ", "", str(error))) from error
    fed = {name: fed_type(type_) for name, type_ in fed.items()}
    example = {name: as_pairs(array) for name, array in example.items()}
    model = Model(graph, fed, example if example.keys() == fed.keys() else None, answer["ranges"])
    return loaded(request, model, workers)


def _part(answer: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {key.removeprefix(prefix): value for key, value in answer.items() if key.startswith(prefix)}


def _parsed(path: Path, text: str) -> FxGraph:
    try:
        return parse_fx_text(text)
    except FxTextError as error:
        raise FileError(path, f"its graph cannot be read: {error.cause}") from error


def listings(path: Path) -> Sequence[tuple[str, Listing]]:
    survey(Request(path))
    with Workers() as workers:
        fx = _parsed(path, read(workers, "torch", "pt2_reading.printed", path)["text"])
    return [(re.sub(r" \(line \d+\)$", "", title), listing) for title, listing in graph_listings(fx, "main")]
