"""ONNX Runtime: a route of its own, and the baseline of every ONNX route."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from graphrift.routes.route import OFF, Baseline, Options, Route, Stage, Stages, option
from graphrift.routes.stages import Feeds, stage, switched

if TYPE_CHECKING:
    import onnx
    import onnx.reference
    import onnxruntime as ort

PACKAGES = ("onnx", "onnxruntime")
OPSETS = (18, 18, 17, 17, 13, 14, 15, 16, 18, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28)
# Old files are still about. A user's pass may have been written without them in mind, so it gets none.
WITH_OLD_OPSETS = (*OPSETS, 9, 10, 11, 11, 12)
OPTIONS = {"level": ("ALL", "ALL", "ALL", "EXTENDED", "BASIC"), "prepacking": (True, True, True, False)}

MISSING_KERNEL = (
    r"NOT_IMPLEMENTED",
    r"is not a registered function/op",
    # An operator without a kernel is expanded into its function body, which may not take the dtype either.
    r"Type Error: Type 'tensor\(\w+\)' of input parameter .* is invalid",
)

# Kernels that exist, and say in so many words that they leave out a dtype, a rank or an attribute's value.
REFUSALS = (
    *MISSING_KERNEL,
    r"(?i)\bnot (?:yet |currently )?(?:supported|implemented)\b",
    r"(?i)\bdo(?:es)? ?n[o']t (?:yet |currently )?support\b",
    r"(?i)\bonly supports?\b|\bsupports only\b|\bonly [^\n]{1,80} supported\b",
    r"(?i)\bunsupported (?:\w+ ){0,3}(?:types?|mode|size)\b",
    r"is not defined for empty set",
    r"only \*guarantees\* support for models stamped|Unsupported model IR version",
)

HEADLINES = (
    # The innermost node's, without the C++ signature of the function that raised.
    r"^.*Status Message: [^\n]*? was false\. (\S[^\n]*)",
    r"^.*Status Message: (\S.*)",
    r"\[(?:Shape|Type)InferenceError\] (?!.*InferenceError\])(.*)",
    r"This is an invalid model\. (?:In Node, [^\n]*? , Error )?(.*)",
    r"Exception during initialization: (.*)",
    r"\[ONNXRuntimeError\] : \d+ : \w+ : (.*)",
)


@stage("optimize", "onnxruntime", headlines=HEADLINES)
def session_options(*, level: str, prepacking: bool = True, minimal: bool) -> None:
    options = ort.SessionOptions()
    if not minimal:
        options.intra_op_num_threads = 1
    if not minimal or level != "ENABLE_ALL":
        options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, f"ORT_{level}")
    if not prepacking:
        options.add_session_config_entry("session.disable_prepacking", "1")


@stage("optimize", "onnx", bookkeeping=True)
def _printed(model: onnx.ModelProto) -> None:
    fired = [onnx.printer.to_text(model.graph)]


@stage("optimize", "onnxruntime", bookkeeping=True)
def _saved(model: onnx.ModelProto, options: ort.SessionOptions) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = os.path.join(folder, "optimized.onnx")
        transformers(model, options)
        fired = [onnx.printer.to_text(onnx.load(options.optimized_model_filepath).graph)]


# Three default rewrites of quantized models give up as much as a quantization step, on purpose. One has no
# switch but the list of disabled optimizers, and a session's own list replaces one given in its options.
@stage("optimize", "onnxruntime", headlines=HEADLINES, only_with="DequantizeLinear")
def _session(
    model: onnx.ModelProto, options: ort.SessionOptions, *, found: bool, off: list[str], minimal: bool
) -> None:
    if found and not minimal:
        "Without the rewrites that are lossy by design."
        options.add_session_config_entry("session.disable_double_qdq_remover", "1")
        options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    session = ort.InferenceSession(
        model.SerializeToString(),
        options,
        *([] if minimal else [["CPUExecutionProvider"]]),
        disabled_optimizers=["WeightBiasQuantization", *off] if found and not minimal else off,
    )


@stage("compile", "onnxruntime", headlines=HEADLINES)
def _unoptimized(model: onnx.ModelProto, *, minimal: bool) -> None:
    options = ort.SessionOptions()
    if not minimal:
        options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(
        model.SerializeToString(), options, *([] if minimal else [["CPUExecutionProvider"]])
    )


@stage("run", "onnxruntime", headlines=HEADLINES, cause=r"are missing from input feed")
def run(session: ort.InferenceSession, feeds: Feeds) -> None:
    results = [session.run(None, feed) for feed in feeds]


@stage("run", "onnxruntime")
def feed_remaining(model: onnx.ModelProto, feeds: Feeds, *, minimal: bool) -> None:
    """Goes before the session, for a tool that may drop the inputs that nothing reads."""
    if not minimal:
        feeds = [{x.name: feed[x.name] for x in model.graph.input if x.name in feed} for feed in feeds]


@stage("run", "onnx")
def _reference(model: onnx.ModelProto, feeds: Feeds) -> None:
    results = [onnx.reference.ReferenceEvaluator(model).run(None, feed) for feed in feeds]


@stage("optimize", "onnx", symptom="invalid-output", only_with="FLAWS")
def _check(model: onnx.ModelProto, check_beyond: Any, FLAWS: list[str], *, found: bool) -> None:
    if found and "FLAWS" in globals():
        check_beyond(model, FLAWS)
    else:
        onnx.checker.check_model(model, full_check=True)


@stage("frontend", "onnx")
def infer_shapes(model: onnx.ModelProto) -> None:
    model = onnx.shape_inference.infer_shapes(model)


# A tool that breaks one of these rules of the file's form does so whatever the operators are.
_OF_THE_FORM = (
    r"in initializer but not in graph input",
    r"(?<=\w) for operator Constant\b",
)


def checked(system: str, stage: str = "optimize", causes: Sequence[str] = (), **fields: Any) -> Stage:
    """Holds a tool to having produced a model that is invalid only in ways that its input was."""
    cause = "|".join((*_OF_THE_FORM, *causes))
    lenient = _check()
    fields = {"name": stage, "system": system, "shows": _printed(), "cause": cause, **fields}
    return replace(lenient, otherwise=lenient.otherwise and replace(lenient.otherwise, **fields), **fields)


# How the output of an optimizer or a converter is run. Where the baseline has the kernels, one that is
# missing here was lost by the route. But a float16 node's neighbours decide whether it runs in float32.
UNOPTIMIZED = (
    replace(_unoptimized(), rival=_reference()),
    replace(run(), refusals=("MLFloat16 data type is not supported",)),
)
BASELINE = Baseline(
    "ONNX Runtime without optimization",
    tuple(replace(step, refusals=REFUSALS, rival=None) for step in UNOPTIMIZED),
)
REFERENCE = Baseline("onnx.reference", (_reference(),))


def onnx_route(
    name: str, system: str, summary: str, stages: Stages, packages: tuple[str, ...] = (), **fields: Any
) -> Route:
    """A route that starts from an ONNX model, and is held against ONNX Runtime without optimization."""
    fields = {"extra": "onnx", "opsets": WITH_OLD_OPSETS, "timeout": 10, **fields}
    return Route(
        name,
        "onnx",
        system,
        summary,
        stages,
        BASELINE,
        (*PACKAGES, *packages),
        second_opinion=REFERENCE,
        **fields,
    )


def _options(options: Options) -> Stage:
    level, prepacking = (option(options, OPTIONS, name) for name in ("level", "prepacking"))
    return session_options(level=f"ENABLE_{level}", prepacking=prepacking)


@cache
def _saving() -> Stage:
    return replace(_session(off=()), shows=_saved())


def _stages(options: Options) -> tuple[Stage, ...]:
    return _options(options), _saving() if OFF not in options else _session(off=switched(options)), run()


# The rules inside the rule-based transformers. ONNX Runtime neither lists nor logs them, and ignores a name
# that it does not know, so a test looks for each of these in its library.
RULES = (
    "EliminateIdentity", "EliminateSlice", "UnsqueezeElimination", "EliminateDropout", "ExpandElimination",
    "CastElimination", "PreShapeNodeElimination", "NoopElimination", "DivMulFusion", "FuseReluClip",
    "GemmSumFusion", "GemmTransposeFusion", "NotWhereFusion", "ConvAddFusion", "ConvMulFusion",
    "ConvBNFusion", "Pad_Fusion", "MatMul_BatchNormalization_Fusion", "LabelEncoderFusion",
    "ClipQuantRewrite", "ReluQuantRewrite",
)  # fmt: skip


def transformers(model: onnx.ModelProto, options: ort.SessionOptions, off: Sequence[str] = ()) -> list[Any]:
    """Each one that a session runs, and "1" if it changed the model."""
    options.log_severity_level = 1
    options.add_session_config_entry("session.disable_double_qdq_remover", "1")
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    with tempfile.TemporaryFile() as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            providers, off = ["CPUExecutionProvider"], ["WeightBiasQuantization", *off]
            ort.InferenceSession(model.SerializeToString(), options, providers, disabled_optimizers=off)
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        return re.findall(r"GraphTransformer (\w+) modified: (\d)", log.read().decode(errors="replace"))


def is_rule_based(name: str) -> bool:
    return name.endswith("RuleBasedTransformer")


@stage("optimize", "onnxruntime", bookkeeping=True)
def _passes(model: onnx.ModelProto, options: ort.SessionOptions) -> None:
    def modifiers(off: Sequence[str] = ()) -> list[str]:
        return [name for name, modified in transformers(model, options, off) if modified == "1"]

    def active(rules: Sequence[str]) -> Sequence[str]:
        if not any(map(is_rule_based, modifiers([rule for rule in RULES if rule not in rules]))):
            return []
        half = len(rules) // 2
        return [*active(rules[:half]), *active(rules[half:])] if half else rules

    fired = modifiers()
    if any(map(is_rule_based, fired)):
        fired += active(RULES)


@stage("optimize", "onnxruntime", bookkeeping=True)
def _switches(options: ort.SessionOptions) -> None:
    """Asked of a trivial model, since the case may crash the session.

    Blame prefers later names, so a rule comes after the transformer that holds it.
    """
    trivial = '<ir_version: 8, opset_import: ["" : 18]> g (float[1] x) => (float[1] y) { y = Neg(x) }'
    names = [name for name, _ in transformers(onnx.parser.parse_model(trivial), options)]
    fired = list(dict.fromkeys([*filter(is_rule_based, names), *RULES, *names]))


LOSSY = "DoubleQDQPairsRemover, WeightBiasQuantization and MatMulNBits' int8 activations"

ROUTES = (
    onnx_route(
        "ort",
        "onnxruntime",
        "ONNX Runtime's graph optimizers and CPU kernels",
        _stages,
        options=OPTIONS,
        passes=lambda options: (_options(options), _passes()),
        switches=lambda options: (_options(options), _switches()),
        catalogue=lambda options: (_options(options), _switches()),
        spared=[("dequantize", f"three default rewrites that are lossy by design: {LOSSY}")],
    ),
)
