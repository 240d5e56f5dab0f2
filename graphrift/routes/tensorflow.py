"""Eager TensorFlow, which is the baseline of every TensorFlow route, and Grappler."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from graphrift.emit.specialize import Variable
from graphrift.routes.route import Baseline, Route
from graphrift.routes.stages import Feeds, named, stage, switched

if TYPE_CHECKING:
    import tensorflow as tf
    from tensorflow.python.eager import context

IMPORTS = ("import tensorflow as tf",)
PACKAGES = ("tensorflow-cpu|tensorflow|tf-nightly",)

MISSING_KERNEL = (
    r"Could not find device for node",
    r"No OpKernel was registered to support Op",
    r"No registered '\w+' OpKernel",
    r"not in (?:the )?list of allowed values",
)
REFUSALS = (
    *MISSING_KERNEL,
    # Kernels that leave out a layout, a rank or an attribute's value on a CPU.
    r"^UnimplementedError",
    r"only supports? (?:the )?NHWC",
    r"^(?:InvalidArgument|Value)Error: [^\n]*(?:not|n't) (?:yet |currently )?(?:support|implement)",
)

# The node and the device vary between two hits of one bug, and a graph's error opens with a Python stack.
HEADLINES = (
    r"Graph execution error:.*\n([^\n]+)\n\s*+\[\[(?:[^\n]*\]\]\n\s*+\[\[)*[^\n]*\]\]\n? \[Op:",
    r"^\w+: (?:\{\{function_node [^}]+\}\} )+([^\n]+?)(?: \[Op:|\n|$)",
    r"^(\w+: [^\n]+?) for '\{\{node ",
)


@stage("run", "tensorflow", refusals=REFUSALS, headlines=HEADLINES)
def _eager(model: Callable[..., Any], feeds: Feeds) -> None:
    results = [[y.numpy() for y in model(*map(tf.constant, feed.values()))] for feed in feeds]


BASELINE = Baseline("eager TensorFlow", (_eager(),))


@stage("frontend", "tensorflow", refusals=MISSING_KERNEL, headlines=HEADLINES)
def traced(
    model: Callable[..., Any], SIGNATURE: list[tf.TensorSpec], *, jit: bool = False, minimal: bool
) -> None:
    """A failure to trace is one bug, whichever route meets it."""
    function = tf.function(
        model, SIGNATURE, autograph=None if minimal else False, jit_compile=jit or None
    ).get_concrete_function()


# The optimizers that run on a CPU by default and have an option, in Grappler's order.
OPTIMIZERS = (
    "model_pruning",
    "function_optimization",
    "constant_folding",
    "shape_optimization",
    "arithmetic_optimization",
    "remapping",
    "loop_optimization",
    "dependency_optimization",
)


@stage("optimize", "tensorflow", headlines=HEADLINES)
def _run(function: Callable[..., Any], feeds: Feeds, *, off: list[str], minimal: bool) -> None:
    """The options are global and cumulative, and None takes one back."""
    settings = {"min_graph_nodes": -1}
    for name in off:
        negative = name in ("meta_optimizer", "model_pruning")
        settings[f"disable_{name}" if negative else name] = negative
    if not minimal:
        tf.config.optimizer.set_experimental_options(settings)
    try:
        results = [[y.numpy() for y in function(*map(tf.constant, feed.values()))] for feed in feeds]
    finally:
        tf.config.optimizer.set_experimental_options(dict.fromkeys(settings))


@stage("optimize", "tensorflow", bookkeeping=True)
def _leave_one_out(function: Callable[..., Any], feeds: Feeds, *, run: str) -> None:
    """Grappler does not say what it did, so an optimizer has fired if the graph differs without it."""

    def optimized(off: list[str]) -> list[Any]:
        context.enable_run_metadata()
        try:
            exec(run, {"tf": tf, "function": function, "feeds": feeds[:1], "OFF": off})
            graph = context.export_run_metadata().function_graphs[-1].post_optimization_graph
        finally:
            context.disable_run_metadata()
        return sorted((node.name, node.op, *node.input) for node in graph.node)

    whole = optimized([])
    fired = [name for name in OPTIMIZERS if optimized([name]) != whole]


ROUTES = (
    Route(
        "grappler",
        "tf",
        "tensorflow",
        "tf.function with Grappler",
        lambda options: (traced(), _run(off=switched(options))),
        BASELINE,
        PACKAGES,
        extra="tensorflow",
        passes=lambda options: (traced(), _leave_one_out(run=_run(off=Variable("OFF")).code)),
        # Blame prefers later names, so all of Grappler is named only for an optimizer that has no option.
        switches=lambda options: named(("meta_optimizer", *OPTIMIZERS)),
        catalogue=lambda options: named(OPTIMIZERS),
        cost=0.03,
    ),
)
