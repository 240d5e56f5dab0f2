"""The program of an edited graph: the module as it should end up, and the steps that get there through FX."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from graphrift.cases.fx_edit.calls import tuple_of
from graphrift.cases.fx_edit.edits import Edit, naming
from graphrift.cases.fx_edit.sketch import Sketch
from graphrift.emit.program import Program, Step, dynamic_axes
from graphrift.emit.sources import definition
from graphrift.emit.writer import indented

if TYPE_CHECKING:
    import torch

SYSTEM = "pytorch"
NO_OWNER = r"^AssertionError: .*owning_module not set for purity check"

# A check's message is a fixed sentence, which is the finding's cause, then a colon and the particulars.
_CAUSE = r"(?<=^AssertionError: )[^:]+"


def loaded(layer: torch.nn.Module, **weights: torch.Tensor) -> torch.nn.Module:
    layer.load_state_dict(weights)
    return layer.requires_grad_(False)


def impure(module: torch.nn.Module) -> torch.nn.Module:
    module._is_impure = True
    return module


def check_graph(graph: torch.fx.Graph, expected: list[torch.fx.Node]) -> None:
    nodes = list(graph.nodes)
    lost = [node for node in expected if node not in nodes]
    assert not lost, f"the graph lost a node that it must keep: {lost}"
    extra = [node for node in nodes if node not in expected]
    assert not extra, f"the graph kept a node that is dead or erased: {extra}"
    assert nodes == expected, f"the nodes are out of order: {nodes}"
    reads: dict[torch.fx.Node, set[torch.fx.Node]] = {node: set() for node in nodes}
    for node in nodes:
        torch.fx.map_arg((node.args, node.kwargs), reads[node].add)
        assert set(node.all_input_nodes) == reads[node], f"a node's inputs are not its arguments: {node}"
    for node in nodes:
        readers = {other for other in nodes if node in reads[other]}
        assert set(node.users) == readers, f"a node's users are not its readers: {node}, {node.users}"


def check_submodules(gm: torch.fx.GraphModule, expected: list[str]) -> None:
    layers = sorted(name for name, part in gm.named_modules() if name and type(part) is not torch.nn.Module)
    assert layers == expected, f"the owner has the wrong submodules: {layers}"


def program(start: Sketch, edits: Sequence[Edit]) -> Program:
    preparation, end = _preparation(start, edits)
    history = "; ".join(" ".join([edit.kind, *edit.nodes, *(c.op for c in edit.calls)]) for edit in edits)
    tensors = tuple_of([f"torch.from_numpy(feed[{name!r}])" for name in start.inputs])
    dynamic = [
        [axis for axis, dim in enumerate(type_.shape) if not isinstance(dim, int)]
        for type_ in start.inputs.values()
    ]
    source = "\n\n".join(
        [
            _module("Original", start),
            f"# What Original should be after dead-code elimination and these edits: {history or 'none'}.\n"
            + _module("Model", end),
            f"def arguments(feed):\n    return {tensors}",
            *dynamic_axes(dynamic),
        ]
    )
    text = source + "".join(step.code for step in preparation)
    builders = [definition(builder) for builder in (loaded, impure) if f"{builder.__name__}(" in text]
    imports = [f"import {module}" for module in ("copy", "operator") if f"{module}." in text]
    return Program(
        (*imports, "import torch"), "\n\n".join([*builders, source]), "Model()", preparation=preparation
    )


def _preparation(start: Sketch, edits: Sequence[Edit]) -> tuple[tuple[Step, ...], Sketch]:
    if start.owned:
        lines = ["gm = torch.fx.symbolic_trace(Original())", "graph = gm.graph"]
    else:
        lines = ["root = Original()", "graph = torch.fx.Tracer().trace(root)"]
    lines.append(naming(start))
    sketch = start
    refusals: tuple[str, ...] = ()
    for edit in edits:
        refusals += _refusals(sketch, edit.kind)
        sketch, calls = edit.apply(sketch)
        lines += calls
    editing = Step(SYSTEM, "\n".join([*lines, "graph.lint()"]), refusals=refusals)

    live, lines = Edit("eliminate").apply(sketch)
    eliminating = Step(SYSTEM, "\n".join(lines), refusals=_refusals(sketch, "eliminate"))
    end, lines = (live, []) if live.owned else Edit("adopt").apply(live)
    steps = (
        editing,
        _check(check_graph, f"graph, [{', '.join(sketch.names)}]"),
        eliminating,
        _check(check_graph, f"graph, [{', '.join(live.names)}]"),
        Step(SYSTEM, "\n".join([*lines, "gm.recompile()", "model = gm"])),
        _check(check_submodules, f"gm, {sorted(end.called | end.spare)}"),
    )
    return steps, end


def _refusals(sketch: Sketch, kind: str) -> tuple[str, ...]:
    """Only an owner can say whether a submodule is pure. Anywhere else, the same assertion is a failure."""
    return (NO_OWNER,) if kind == "eliminate" and sketch.called and not sketch.owned else ()


def _check(check: Callable[..., None], arguments: str) -> Step:
    return Step(
        SYSTEM, f"{check.__name__}({arguments})", definition(check), cause=_CAUSE, symptom="invalid-output"
    )


def _module(name: str, sketch: Sketch) -> str:
    members = {call.path: call.member(sketch.tensors) for call in sketch.calls if call.path}
    containers = dict.fromkeys(path.partition(".")[0] for path in members if "." in path)
    state = [
        *(f"self.{container} = torch.nn.Module()" for container in containers),
        *(f"self.{path} = {member}" for path, member in members.items()),
    ]
    body = [
        *(f"{call.name} = {call.expression()}" for call in sketch.calls),
        f"return {tuple_of(sketch.outputs)}",
    ]
    methods = [
        *(["def __init__(self):", *indented(["super().__init__()", *state]), ""] if state else []),
        f"def forward(self, {', '.join(sketch.inputs)}):",
        *indented(body),
    ]
    return "\n".join([f"class {name}(torch.nn.Module):", *indented(methods)])
