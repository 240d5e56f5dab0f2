"""What the routes from torch share: eager execution as the baseline, and torch.export."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphrift.cases.eager.source import BFLOAT16
from graphrift.emit.specialize import Variable
from graphrift.routes import torch_internals
from graphrift.routes.route import Baseline, Options, Route, Stage, option
from graphrift.routes.stages import Feeds, changed, stage, switched
from graphrift.routes.torch_devices import ON_EAGER_KERNELS

if TYPE_CHECKING:
    import torch

IMPORTS = ("import torch",)

MISSING_KERNEL = (r"not implemented for '", r"^NotImplementedError")
DATA_DEPENDENT = (
    r"GuardOnDataDependentSymNode|Could not (?:guard on|extract specialized integer from) data-dep"
)
BROKEN_GUARD = r"^AssertionError: Guard failed|^RuntimeError: Expected input at "
# Dynamo names what it does not trace. A fake tensor that fails on a valid call is no such thing.
_DYNAMO_SAYS = r"^(?!.*failed to run FX node)(?:.*\nraised again as )?"
MISUSED = rf"{_DYNAMO_SAYS}(?:UserError|UncapturedHigherOrderOpError): "
UNTRACEABLE = rf"{_DYNAMO_SAYS}Unsupported: "
# Without a rule for its shapes, an operator can be traced only at fixed sizes.
NO_SHAPE_RULE = r"^UnsupportedOperatorException: |<class '[\w.]+\.UnsupportedOperatorException'>"
ALIASED_WRITES = r"aliased inputs that are mutated in the graph"
_NEEDS_DATA = r"^(?:DynamicOutputShape|DataDependentOutput)Exception: "
NOT_CAPTURED = (DATA_DEPENDENT, NO_SHAPE_RULE, ALIASED_WRITES, _NEEDS_DATA)

# The error under the wrappers, so that one bug reads the same on every route. Each wrapper writes the type in
# its own way, so the type stays only where the message says too little.
_WORDS = r"(?=\S+ \S+ \S)"
HEADLINES = (
    r"C\+\+ compile error.*?\b(error: [^\n]*)",
    rf"failed to run FX node with fake tensors: .*?\): got \w+\(['\"]{_WORDS}(.*?)(?:\\n|['\"]\)(?:\n|$))",
    r"failed to run FX node with fake tensors: .*?\): got ([^\n]*)",
    rf"## Exception summary\s+<class '[\w.]+'>: {_WORDS}([^\n]*)",
    r"## Exception summary\s+([^\n]*)",
    r"\b(\w+Error): While executing %",  # It had no words of its own.
    r"^(?:(?:InductorError|LoweringException|InternalTorchDynamoError): |BackendCompilerFailed: [^\n]*\n)*"
    rf"(?:\w+: {_WORDS})?([^\n]*)",
)


def warm(function: str) -> str:
    """As an import of a bookkeeping stage, this runs once in the nursery and not in each new worker."""
    return f"from graphrift.routes import torch_warmup; torch_warmup.{function}()"


@stage("frontend", "pytorch", (*IMPORTS, warm("load_tracers")), bookkeeping=True)
def _reset() -> None:
    torch_internals.reset()


def as_array(tensor: torch.Tensor) -> Any:
    """NumPy has no bfloat16 of its own."""
    if tensor.dtype != torch.bfloat16:
        return tensor.numpy()
    return tensor.view(torch.int16).numpy().view("bfloat16")


# An output is copied, since it may be a view of something that the next call overwrites.
@stage("run", "pytorch", IMPORTS, headlines=HEADLINES, only_with=BFLOAT16)
def _call(arguments: Any, feeds: Feeds, *, found: bool, module: Any) -> None:
    if found:
        results = [[as_array(y.detach().clone()) for y in module(*arguments(feed))] for feed in feeds]
    else:
        results = [[y.detach().clone().numpy() for y in module(*arguments(feed))] for feed in feeds]


def call(module: str, **fields: Any) -> Stage:
    return changed(_call(module=Variable(module)), **fields)


@stage("run", "pytorch", IMPORTS, only_with=BFLOAT16)
def as_arrays(results: Any, *, found: bool) -> None:
    if found:
        results = [[as_array(y) for y in outputs] for outputs in results]
    else:
        results = [[y.numpy() for y in outputs] for outputs in results]


@stage("frontend", "pytorch", refusals=("^NotImplementedError",), only_with=BFLOAT16, bookkeeping=True)
def numpy_dtypes() -> None:
    if "ml_dtypes" in globals():
        raise NotImplementedError("this runtime is called with NumPy arrays, which cannot be bfloat16")


# Eager torch.cond goes through Dynamo too, which gives up on a function after a few variants.
@stage("run", "pytorch", ("import torch._dynamo",))
def _forget(*, minimal: bool) -> None:
    if not minimal:
        torch.compiler.reset()


# Dim.AUTO lets export fix a size that the model needs fixed.
@stage(
    "frontend",
    "pytorch",
    refusals=(*NOT_CAPTURED, MISUSED, UNTRACEABLE),
    headlines=HEADLINES,
    only_with="\nDYNAMIC = ",
)
def export(
    model: Any, arguments: Any, feeds: Feeds, DYNAMIC: Any, *, found: bool, strict: bool = False
) -> None:
    example = arguments(feeds[0])
    if found:
        shapes = torch.export.ShapesCollection()
        for tensor, axes in zip(example, DYNAMIC):
            if axes:
                shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.AUTO)
    exported = torch.export.export(
        model, example, strict=strict or None, **({"dynamic_shapes": shapes} if found else {})
    )


# An exported program holds only for sizes that meet its guards, and converters drop those.
@stage("frontend", "pytorch", refusals=(BROKEN_GUARD,), bookkeeping=True)
def _admitted(exported: Any, arguments: Any, feeds: Feeds) -> None:
    torch_internals.check_guards(exported, map(arguments, feeds[1:]))


@stage("optimize", "pytorch", refusals=NOT_CAPTURED, headlines=HEADLINES)
def _decompose(exported: Any, *, some: bool, off: list[str]) -> None:
    if not some:
        exported = exported.run_decompositions()
    elif "run_decompositions" not in off:
        table = {op: rule for op, rule in torch.export.default_decompositions().items() if str(op) not in off}
        exported = exported.run_decompositions(table)


@stage("optimize", "pytorch", bookkeeping=True)
def _decomposable(exported: Any, *, first: tuple[str, ...] = ()) -> None:
    table = torch.export.default_decompositions()
    nodes = [node for module in exported.graph_module.modules() for node in module.graph.nodes]
    fired = [*first, *(str(node.target) for node in nodes if node.target in table)]


@stage("run", "pytorch", bookkeeping=True)
def _printed(exported: Any) -> None:
    fired = [exported.graph_module.code]


@stage("run", "pytorch", headlines=HEADLINES, shows=_printed())
def _module(exported: Any) -> None:
    module = exported.module()


RESET, EXPORT, ADMITTED = _reset(), export(), _admitted()
BASELINE = Baseline("eager PyTorch", (_forget(), call("model", refusals=MISSING_KERNEL)))
OPTIONS = {"strict": (False, False, False, True)}


def _exported(options: Options) -> tuple[Stage, ...]:
    return RESET, export(strict=option(options, OPTIONS, "strict"))


def _stages(options: Options) -> tuple[Stage, ...]:
    decompose = _decompose(off=switched(options), some=bool(switched(options)))
    return *_exported(options), decompose, _module(), call("module", refusals=(BROKEN_GUARD,))


ROUTES = (
    Route(
        "export",
        "torch",
        "pytorch",
        "torch.export and its decompositions",
        _stages,
        BASELINE,
        ("torch",),
        extra="torch",
        options=OPTIONS,
        passes=lambda options: (*_exported(options), _decomposable()),
        switches=lambda options: (*_exported(options), _decomposable(first=("run_decompositions",))),
        placement=ON_EAGER_KERNELS,
        cost=0.4,
        timeout=60,
    ),
)
