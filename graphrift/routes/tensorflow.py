"""Eager TensorFlow, which is the baseline of every TensorFlow route, and Grappler."""

from graphrift.routes.route import OFF, Baseline, Options, Route, Stage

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

CALL = "results = [[y.numpy() for y in {}(*map(tf.constant, feed.values()))] for feed in feeds]"

BASELINE = Baseline(
    "eager TensorFlow",
    (Stage("run", "tensorflow", CALL.format("model"), IMPORTS, refusals=REFUSALS, headlines=HEADLINES),),
)


def traced(more: str = "") -> Stage:
    """Leaves a concrete function in `function`. A failure to trace is one bug, whichever route meets it."""
    code = f"function = tf.function(model, SIGNATURE, autograph=False{more}).get_concrete_function()"
    return Stage("frontend", "tensorflow", code, IMPORTS, refusals=MISSING_KERNEL, headlines=HEADLINES)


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

# The options are global and cumulative, and None takes one back.
_RUN_WITH_SETTINGS = f"""\
tf.config.optimizer.set_experimental_options(settings)
try:
    {CALL.format("function")}
finally:
    tf.config.optimizer.set_experimental_options(dict.fromkeys(settings))"""

_SETTINGS = 'settings = {"min_graph_nodes": -1}'
_SWITCH = """\
for name in OFF:
    negative = name in ("meta_optimizer", "model_pruning")
    settings[f"disable_{name}" if negative else name] = negative"""

# Grappler does not say what it did, so an optimizer has fired if the graph differs without it.
_LEAVE_ONE_OUT = """\
def optimized(OFF):
    scope = dict(tf=tf, function=function, feeds=feeds[:1], OFF=OFF)
    context.enable_run_metadata()
    try:
        exec({run!r}, scope)
        graph = context.export_run_metadata().function_graphs[-1].post_optimization_graph
    finally:
        context.disable_run_metadata()
    return sorted((node.name, node.op, *node.input) for node in graph.node)

whole = optimized([])
fired = [name for name in {names!r} if optimized([name]) != whole]"""


def _stages(options: Options) -> tuple[Stage, ...]:
    code = "\n".join([_SETTINGS, *[_SWITCH] * (OFF in options), _RUN_WITH_SETTINGS])
    return traced(), Stage("optimize", "tensorflow", code, headlines=HEADLINES)


def _passes(options: Options) -> tuple[Stage, ...]:
    code = _LEAVE_ONE_OUT.format(run=_stages({OFF: []})[-1].code, names=OPTIMIZERS)
    imports = ("from tensorflow.python.eager import context",)
    return traced(), Stage("optimize", "tensorflow", code, imports, bookkeeping=True)


def named(system: str, names: tuple[str, ...]) -> tuple[Stage, ...]:
    """For `switches` and `catalogue`, where the names do not depend on the model."""
    return (Stage("optimize", system, f"fired = {list(names)}", bookkeeping=True),)


ROUTES = (
    Route(
        "grappler",
        "tf",
        "tensorflow",
        "tf.function with Grappler",
        _stages,
        BASELINE,
        PACKAGES,
        extra="tensorflow",
        passes=_passes,
        # Blame prefers later names, so all of Grappler is named only for an optimizer that has no option.
        switches=lambda options: named("tensorflow", ("meta_optimizer", *OPTIMIZERS)),
        catalogue=lambda options: named("tensorflow", OPTIMIZERS),
        cost=0.03,
    ),
)
