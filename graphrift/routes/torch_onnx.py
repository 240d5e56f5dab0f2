"""torch's ONNX exporter, whose model is checked and then run by ONNX Runtime without optimization."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from graphrift.routes import ort
from graphrift.routes.pytorch import (
    ADMITTED,
    BASELINE,
    EXPORT,
    HEADLINES,
    MISSING_KERNEL,
    NOT_CAPTURED,
    RESET,
    call,
    numpy_dtypes,
    warm,
)
from graphrift.routes.route import OFF, Handover, Options, Route, Stage, option
from graphrift.routes.stages import Feeds, named, stage, switched

if TYPE_CHECKING:
    import onnx.reference
    import torch

OPTIONS = {"opset": (None, None, None, 18, 21, 23)}

# Two values are declared with one shape, and have different ones.
WRONG_SHAPES = r"Shape mismatch attempting to re-use buffer"

NO_TRANSLATION = (
    r"No ONNX function found for",
    r"## Exception summary\s+<class 'NotImplementedError'>",
    # Translations say what they leave out with `assert` as often as with `raise`.
    r"(?i)step 3/3.*## Exception summary\s+[^\n]*(?:\bonly [^\n]* supported|\bnot (?:yet )?supported)",
)


@stage("frontend", "pytorch", refusals=(*NO_TRANSLATION, *NOT_CAPTURED), headlines=HEADLINES)
def _convert(exported: torch.export.ExportedProgram, *, opset: int | None, minimal: bool) -> None:
    if minimal:
        program = torch.onnx.export(exported, dynamo=True, opset_version=opset)
    else:
        program = torch.onnx.export(exported, dynamo=True, optimize=False, verbose=False, opset_version=opset)


@stage(
    "frontend", "pytorch", (warm("load_onnx_exporter"),), refusals=(r"ONNX cannot express",), bookkeeping=True
)
def _expressible(model: torch.nn.Module, feeds: Feeds, example: Any, program: torch.onnx.ONNXProgram) -> None:
    """ONNX keeps no state and its inputs share no memory, so a write is seen only where it is made."""
    eager, signature = model, program.exported_program.graph_signature
    given = dict(zip(signature.user_inputs, example))
    memory = {name: x.untyped_storage().data_ptr() for name, x in given.items() if torch.is_tensor(x)}
    written = signature.user_inputs_to_mutate.values()
    if any(list(memory.values()).count(memory[name]) > 1 for name in written):
        raise NotImplementedError("ONNX cannot express a write to an input that shares memory with another")
    if signature.buffers_to_mutate and len(feeds) > 1:
        raise NotImplementedError("ONNX cannot express a buffer that changes from call to call")


@stage("optimize", "onnxscript", headlines=HEADLINES)
def _optimize(program: torch.onnx.ONNXProgram, *, off: list[str], minimal: bool) -> None:
    if not minimal and "optimize" not in off:
        program.optimize()


@stage("frontend", "pytorch")
def _model(
    program: torch.onnx.ONNXProgram, arguments: Callable[..., Any], feeds: Feeds, *, minimal: bool
) -> None:
    model = program.model_proto
    if minimal:
        onnx_feeds = [
            {value.name: x.numpy() for value, x in zip(model.graph.input, arguments(feed))} for feed in feeds
        ]
    else:
        names = [value.name for value in model.graph.input]
        tensors = [filter(torch.is_tensor, arguments(feed)) for feed in feeds]
        onnx_feeds = [{name: x.detach().numpy().copy() for name, x in zip(names, row)} for row in tensors]


@stage("run", "onnxruntime", refusals=ort.REFUSALS, headlines=ort.HEADLINES, objections=(WRONG_SHAPES,))
def _run(model: onnx.ModelProto, session: Any, onnx_feeds: Feeds, *, off: list[str]) -> None:
    if "onnxruntime" in off:
        session = onnx.reference.ReferenceEvaluator(model)
    results = [session.run(None, feed) for feed in onnx_feeds]


@stage("run", "pytorch", refusals=MISSING_KERNEL, bookkeeping=True)
def _write_inputs(eager: torch.nn.Module, arguments: Callable[..., Any], feeds: Feeds, written: Any) -> None:
    """The exporter drops writes to inputs. Eager makes them, so that the outputs alone are on trial."""
    for feed in feeds if written else ():
        eager(*arguments(feed))


@stage("run", "pytorch")
def _untranslated(program: torch.onnx.ONNXProgram) -> None:
    module = program.exported_program.module()


@stage("frontend", "pytorch", bookkeeping=True)
def _handed(model: onnx.ModelProto, onnx_feeds: Feeds) -> None:
    fired = [model.SerializeToString().hex()]
    results = [list(feed.values()) for feed in onnx_feeds]


def _converted(options: Options) -> tuple[Stage, ...]:
    convert = _convert(opset=option(options, OPTIONS, "opset"))
    return RESET, numpy_dtypes(), EXPORT, ADMITTED, convert, _expressible()


def _stages(options: Options) -> tuple[Stage, ...]:
    converted = _converted(options)
    if "translation" in options.get(OFF, ()):  # Blame is not offered this, since it names no pass.
        return *converted, _untranslated(), call("module")
    # The exporter never asks whether an ONNX operator takes a dtype: one omission, whatever the operator.
    check = ort.checked("pytorch", "frontend", causes=["has unsupported type"])
    session, off = ort.BASELINE.stages[0], switched(options)
    return *converted, _optimize(off=off), _model(), check, session, _run(off=off), _write_inputs()


ROUTES = (
    Route(
        "torch-onnx",
        "torch",
        "pytorch",
        "torch.onnx.export, run by ONNX Runtime",
        _stages,
        BASELINE,
        ("torch", "onnxscript", *ort.PACKAGES),
        extra="torch,onnx",
        options=OPTIONS,
        switches=lambda options: named(["onnxruntime", "optimize"]),
        builds_on="export",
        handover=Handover(
            "optimize", "onnxscript", lambda options: (*_converted(options), _model(), _handed())
        ),
        cost=0.8,
        timeout=60,
    ),
)
