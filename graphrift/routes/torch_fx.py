"""torch.fx: symbolic tracing, dead-code elimination and code generation."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphrift.routes.pytorch import BASELINE, RESET, call
from graphrift.routes.route import Route
from graphrift.routes.stages import named, stage, switched
from graphrift.routes.torch_devices import ON_EAGER_KERNELS

if TYPE_CHECKING:
    import torch

    from graphrift.routes import torch_internals

# What FX lists under "Limitations of Symbolic Tracing": a proxy cannot stand in for a Python value.
NEEDS_A_VALUE = (
    r"^TraceError: ",
    r"'len' is not supported in symbolic tracing",
    r"^TypeError: .*\b(?:Proxy|Attribute)\b",
    r"^TypeError: only integer tensors of a single element can be converted to an index",  # proxy[tensor] = y
    # torch.cond and torch.while_loop turn proxies away, and otherwise call a module that they have just made.
    r"^(?:RuntimeError: Expect|AssertionError: .* can only be of ).*\bbut got .*\bProxy\b",
    r"^NameError: module is not installed as a submodule",
)


@stage("frontend", "pytorch", refusals=NEEDS_A_VALUE)
def trace(model: torch.nn.Module) -> None:
    """A graph that is given is kept as it is, since tracing it again would hide its faults."""
    traced = model if isinstance(model, torch.fx.GraphModule) else torch.fx.symbolic_trace(model)
    traced.graph.lint()


@stage("run", "pytorch", refusals=(r"tracing has made a constant",), bookkeeping=True)
def constants_kept(traced: torch.fx.GraphModule) -> None:
    """Tracing turns a tensor that is made from no input into a constant, which all calls then share."""
    if torch_internals.writes_to_traced_constant(traced):
        raise NotImplementedError("the model writes into a tensor that tracing has made a constant")


def has_effect(node: torch.fx.Node) -> bool:
    """eliminate_dead_code leaves it to its caller to recognize writes."""
    module = node.graph.owning_module.get_submodule(node.target) if node.op == "call_module" else None
    name = getattr(node.target, "__name__", str(node.target))
    in_place = name.endswith("_") or node.kwargs.get("inplace") or getattr(module, "inplace", False)
    return node.is_impure() or in_place or name == "setitem" or "out" in node.kwargs


@stage("optimize", "pytorch")
def _eliminate(traced: torch.fx.GraphModule, *, off: list[str]) -> None:
    if "eliminate_dead_code" not in off:
        traced.graph.eliminate_dead_code(has_effect)
    traced.recompile()


ROUTES = (
    Route(
        "fx",
        "torch",
        "pytorch",
        "torch.fx's tracer, dead-code elimination and code generation",
        lambda options: (RESET, trace(), _eliminate(off=switched(options)), call("traced"), constants_kept()),
        BASELINE,
        ("torch",),
        extra="torch",
        switches=lambda options: named(["eliminate_dead_code"]),
        cost=0.01,
        placement=ON_EAGER_KERNELS,
    ),
)
