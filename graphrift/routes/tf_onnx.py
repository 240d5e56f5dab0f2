"""A frozen TensorFlow GraphDef, converted by tf2onnx."""

from __future__ import annotations

import contextlib
import logging
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from graphrift.routes import ort, tensorflow
from graphrift.routes.route import OFF, Options, Route, Stage, option
from graphrift.routes.stages import Feeds, stage, switched

if TYPE_CHECKING:
    import onnx.reference
    import tensorflow as tf
    import tf2onnx
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

PACKAGES = (*tensorflow.PACKAGES, "tf2onnx", "onnx")
OPTIONS = {
    "opset": (18, 18, 18, 17, 16, 15, 15, 14, 13),
    "control_flow": ("v2", "v1"),
    "asserts": ("kept", "stripped"),
    "layout": ("NHWC", "NHWC", "NCHW"),
    # tf2onnx skips an optimizer that fails, with a warning, except for a large model.
    "catch_errors": (True, False),
}

# tf2onnx checks its limits and its invariants in the same way, so only the wording tells them apart.
REFUSALS = (
    r"^(?:ValueError|RuntimeError|NotImplementedError): [^\n]*(?i:"
    r"unsupported|not (?:yet )?(?:support|implement)|no support|only (?:\w+ )?(?:support|implement)"
    r"|only [^\n]* is supported|can only convert|(?:must|needs to|should) be (?:a )?const|requires const"
    r"|can't be dynamic|requires? opset|opset \S+ (?:\d+ )?(?:is )?(?:required|needed)|needs? to be known"
    r"|must be known|unknown rank|known rank|don't know how to cast type|dtype for [^\n]* must be)",
)
HEADLINES = (r"^(RuntimeError: don't know how to cast type \d+)", r"^(ValueError: get tensor value):")


@stage("frontend", "tensorflow")
def _freeze(function: Any, feeds: Feeds, *, v1: bool, stripped: bool, channels_first: bool) -> None:
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=v1, aggressive_inlining=True)
    graph_def = frozen.graph.as_graph_def(add_shapes=True)
    inputs, outputs = [x.name for x in frozen.inputs], [y.name for y in frozen.outputs]
    feeds = [dict(zip(inputs, feed.values())) for feed in feeds]
    if stripped:
        for node in [*graph_def.node, *(node for f in graph_def.library.function for node in f.node_def)]:
            if node.op == "Assert":
                node.op = "NoOp"
                node.ClearField("attr")
                node.input[:] = ["^" + name.lstrip("^").split(":")[0] for name in node.input]
    if channels_first:
        images = [x.name for x in frozen.inputs if x.shape.rank == 4]
        for feed in feeds:
            feed.update({name: feed[name].transpose(0, 3, 1, 2).copy() for name in images})


@stage("frontend", "tf2onnx", refusals=(r"^NotImplementedError: tf2onnx has no bfloat16",), bookkeeping=True)
def _listen(graph_def: Any) -> None:
    """tf2onnx refuses an operator in its log alone, and leaves TensorFlow's node in the model."""
    nodes = [*graph_def.node, *(node for f in graph_def.library.function for node in f.node_def)]
    if any(attr.type == tf.bfloat16.as_datatype_enum for node in nodes for attr in node.attr.values()):
        raise NotImplementedError("tf2onnx has no bfloat16: its table of dtypes maps it to float16")
    log: list[Any] = []
    logging.getLogger("tf2onnx.tfonnx").filters = [log.append]  # type: ignore[list-item]


@stage("frontend", "tf2onnx", refusals=REFUSALS, headlines=HEADLINES)
def _convert(
    graph_def: Any,
    inputs: list[str],
    outputs: list[str],
    images: list[str],
    *,
    opset: int,
    channels_first: bool,
) -> None:
    """The steps of `python -m tf2onnx.convert --graphdef`. The functions in `tf2onnx.convert` take the same
    ones, but swallow every error and return a broken model."""
    with tf.Graph().as_default():
        graph_def = tf2onnx.tf_loader.tf_optimize(inputs, outputs, graph_def)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
        converted = tf2onnx.tfonnx.process_tf_graph(
            graph,
            input_names=inputs,
            output_names=outputs,
            opset=opset,
            inputs_as_nchw=images if channels_first else None,
        )


@stage("frontend", "tf2onnx", refusals=(r"^NotImplementedError: tf2onnx does not support",), bookkeeping=True)
def _all_converted(log: list[Any]) -> None:
    if unmapped := [op for line in log if line.msg == "Unsupported ops: %s" for op in line.args]:
        raise NotImplementedError(f"tf2onnx does not support {min(unmapped)}")


@stage("optimize", "tf2onnx", refusals=(r"^NotImplementedError",))
def _optimize(converted: Any, *, catch_errors: bool, off: list[str], switchable: bool) -> None:
    if switchable:
        kept = {name: step for name, step in tf2onnx.optimizer._get_optimizers().items() if name not in off}
    model = tf2onnx.optimizer.optimize_graph(
        converted, catch_errors=None if catch_errors else False, optimizers=kept if switchable else None
    ).make_model("model")


@stage("optimize", "tf2onnx", bookkeeping=True)
def _watch(converted: Any) -> None:
    fired = []

    def structure(graph: Any) -> list[Any]:
        graph.delete_unused_nodes(graph.outputs)
        return sorted(
            (node.name, node.type, node.input[:], [*map(structure, (node.get_body_graphs() or {}).values())])
            for node in graph.get_nodes()
        )

    def watched(name: str, optimizer: Any) -> type:
        class Watched(optimizer):
            def optimize(self, graph: Any, iteration: int) -> Any:
                before = structure(graph)
                graph = super().optimize(graph, iteration) or graph
                if structure(graph) != before and name not in fired:
                    fired.append(name)
                return graph

        return Watched

    optimizers = {name: watched(name, step) for name, step in tf2onnx.optimizer._get_optimizers().items()}
    tf2onnx.optimizer.optimize_graph(converted, catch_errors=False, optimizers=optimizers)


@stage("optimize", "tf2onnx", bookkeeping=True)
def _names(*, more: list[str]) -> None:
    fired = [*tf2onnx.optimizer._get_optimizers(), *more]


@stage("run", "onnxruntime")
def _second_runtime(model: onnx.ModelProto, feeds: Feeds, *, off: list[str]) -> None:
    """A wrong result is ONNX Runtime's if `onnx.reference` gets the right one from the same model. An error
    stays tf2onnx's, because `onnx.reference` also runs models that are not valid."""
    if "onnxruntime" in off:
        with contextlib.suppress(Exception):  # It cannot run every model.
            results = [onnx.reference.ReferenceEvaluator(model).run(None, feed) for feed in feeds]


@stage("frontend", "tf2onnx")
def _in_one_call(model: Any, SIGNATURE: Any, *, opset: int) -> None:
    model = tf2onnx.convert.from_function(tf.function(model), SIGNATURE, opset=opset)[0]


def _converted(options: Options) -> tuple[Stage, ...]:
    chosen = {name: option(options, OPTIONS, name) for name in OPTIONS}
    channels_first = chosen["layout"] == "NCHW"
    freeze = _freeze(
        v1=chosen["control_flow"] == "v1",
        stripped=chosen["asserts"] == "stripped",
        channels_first=channels_first,
    )
    convert = _convert(opset=chosen["opset"], channels_first=channels_first)
    return tensorflow.traced(), freeze, _listen(), convert, _all_converted()


def conversion(options: Options) -> tuple[Stage, ...]:
    """Leaves a checked ModelProto in `model`, with its inputs in the feeds' order, and `feeds` to match."""
    catch_errors = option(options, OPTIONS, "catch_errors")
    optimize = _optimize(catch_errors=catch_errors, off=switched(options), switchable=OFF in options)
    # tf2onnx does not ask whether ONNX defines an operator for a dtype, whichever the operator.
    stages = *_converted(options), optimize, ort.checked("tf2onnx", causes=["has unsupported type"])
    is_usual = all(option(options, OPTIONS, name) == OPTIONS[name][0] for name in OPTIONS if name != "opset")
    return _with_plain_forms(stages, option(options, OPTIONS, "opset")) if is_usual else stages


@cache
def _with_plain_forms(stages: tuple[Stage, ...], opset: int) -> tuple[Stage, ...]:
    """One public call stands for all up to the check, though it swallows the errors that they raise."""
    first, *others, check = stages
    nothing = Stage("frontend", "tf2onnx", "")
    return (
        replace(first, plain=_in_one_call(opset=opset)),
        *(replace(x, plain=nothing) for x in others),
        check,
    )


def _stages(options: Options) -> tuple[Stage, ...]:
    second = [_second_runtime(off=switched(options))] if OFF in options else []
    # Eager TensorFlow says nothing about ONNX Runtime's kernels, so one that is missing is a refusal here.
    return *conversion(options), *ort.BASELINE.stages, *second


ROUTES = (
    Route(
        "tf-onnx",
        "tf",
        "tf2onnx",
        "a frozen GraphDef through tf2onnx",
        _stages,
        tensorflow.BASELINE,
        (*PACKAGES, "onnxruntime"),
        extra="tensorflow",
        options=OPTIONS,
        passes=lambda options: (*_converted(options), _watch()),
        # Blame prefers later names: an optimizer that only leads to a faulty kernel is not at fault.
        switches=lambda options: (_names(more=["onnxruntime"]),),
        catalogue=lambda options: (_names(more=[]),),
        builds_on="grappler",
        cost=0.07,
        worker="tensorflow",
    ),
)
