"""Prints real torch graphs in every form, parses the text and compares the result with the live nodes."""

import builtins
import math
import operator

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

from graphrift.fxtext import Call, Ref, Symbol, parse_fx_text
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Target
from graphrift.ops.choices import SeededChoices
from graphrift.routes.torch_fx import trace

torch = pytest.importorskip("torch")

# Each step maps two (n, 4) tensors to a third, so that any sequence of steps is a valid module.
STEPS = {
    "operators": lambda m, a, b: -a * 2 + b / 3 - (a > b).float(),
    "negative base": lambda m, a, b: (-2) ** a.floor(),
    "absolute value": lambda m, a, b: abs(a),
    "same operand twice": lambda m, a, b: a * a,
    "module": lambda m, a, b: m.layers(a),
    "parameter": lambda m, a, b: a @ m.layers[0].weight.T,
    "nested list": lambda m, a, b: torch.stack([a, b, a], dim=-1).sum(-1),
    "keyword operand": lambda m, a, b: torch.add(a, other=b, alpha=1e-05),
    "infinity": lambda m, a, b: a.masked_fill(b > 0, -math.inf),
    "strings": lambda m, a, b: torch.einsum("ij,ij->ij", a, torch.div(a, b, rounding_mode="floor")),
    "tuple result": lambda m, a, b: a.sort(dim=1)[0],
    "shape": lambda m, a, b: a.reshape(b.shape[0] * 2, 2).reshape(-1, 4),
    "slices": lambda m, a, b: torch.cat([a[..., :1], b[: a.size(0), None, 1:][:, 0]], 1),
    "device and dtype": lambda m, a, b: a.to(device=torch.device("cpu"), dtype=torch.float64).float(),
}


class Program(torch.nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 4))
        self.steps = steps

    def forward(self, x, input):  # FX renames a placeholder that shadows a builtin
        values = [x, input]
        for name, first, second in self.steps:
            values.append(STEPS[name](self, values[first % len(values)], values[second % len(values)]))
        return values[-1], x.sin(), values[len(values) // 2]


def example_inputs():
    return torch.ones(3, 4, requires_grad=True), torch.ones(3, 4, requires_grad=True)


def instantiated(case):
    program, scope = case.program(), {"np": np}
    exec("\n".join([*program.imports, program.source]), scope)
    feed = {name: array.copy() for name, array in case.feeds[0].items()}
    return eval(program.model, scope), scope["arguments"](feed)


def modules(keep=lambda case: True):
    """The one source of drawn graphs: a strategy of (module, example inputs)."""
    # Hypothesis's own draws start with the simplest graphs, and a few examples would get no further.
    cases = st.integers(0, 10**6).map(
        lambda seed: GENERATORS["random"].generate(SeededChoices(seed), Target("torch", nodes=6))
    )
    return cases.filter(keep).map(instantiated)


def compiles_whole(case):
    """Sizes that depend on the data, and branches, have tests of their own below."""
    graph = case.graph
    return all(None not in type_.shape for type_ in graph.types.values()) and not any(
        node.bodies() for node in graph.nodes
    )


def drawn(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=HealthCheck,
        phases=[Phase.generate],  # the modules are small already, and each attempt to shrink one compiles it
    )


def compiled_graphs(module, inputs, *, dynamic=False, autograd=True, backward=True):
    """Dynamo's graph, then the forward and backward graphs of AOT Autograd."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.aot_autograd import make_boxed_func

    graphs = []

    def keep(gm, _):
        graphs.append(gm)
        return make_boxed_func(gm.forward)

    def backend(gm, example):
        graphs.append(gm)
        return aot_autograd(fw_compiler=keep, bw_compiler=keep)(gm, example) if autograd else gm.forward

    torch._dynamo.reset()
    outputs = torch.compile(module, backend=backend, dynamic=dynamic, fullgraph=True)(*inputs)
    if autograd and backward:
        sum(output.sum() for output in outputs if output.requires_grad).backward()
    assert len(graphs) == (2 + backward if autograd else 1)
    return graphs


def comparable(value):
    """A live or a parsed argument, in one notation. `str(graph)` prints a device as a bare string."""
    match value:
        case Ref(name):
            return f"%{name}"
        case Symbol(path):
            return path
        case Call(target="device", kwargs={"type": device}):
            return device
        case slice():
            return {"slice": comparable((value.start, value.stop, value.step))}
        case dict():
            return {key: comparable(item) for key, item in value.items()}
        case list():
            return [comparable(item) for item in value]
        case tuple():
            return tuple(comparable(item) for item in value)
        case bool() | int() | float() | complex() | None:
            return type(value), repr(value)
    return str(value)


def paired(parsed, graph):
    """Each live node but the output, with the parsed node in its place. Placeholders print first."""
    live = sorted(list(graph.nodes)[:-1], key=lambda node: node.op != "placeholder")
    return dict(zip(live, parsed.placeholders + parsed.nodes, strict=True))


def assert_same_nodes(parsed, graph):
    pairs = paired(parsed, graph)
    for live, ours in pairs.items():
        # Export can name a node after a builtin, and its code then calls that node something else.
        assert ours.name == live.name or live.name in vars(builtins)
        assert (ours.kind, ours.target) == (live.op, live._pretty_print_target(live.target))
        assert ours.inputs == tuple(pairs[node].name for node in live.all_input_nodes)
        arguments = torch.fx.node.map_arg((live.args, live.kwargs), lambda node: Ref(pairs[node].name))
        assert comparable((ours.args, ours.kwargs)) == comparable(arguments)
    returned = []
    torch.fx.node.map_arg(graph.output_node().args, lambda node: returned.append(pairs[node].name))
    assert parsed.outputs == tuple(returned)
    assert parsed.complete


def assert_same_types(parsed, graph):
    from torch.utils._dtype_abbrs import dtype_abbrs

    for live, ours in paired(parsed, graph).items():
        value, annotation = live.meta.get("val", live.meta.get("example_value")), ours.annotation
        if isinstance(value, torch.Tensor):
            assert (annotation.dtype, annotation.device) == (dtype_abbrs[value.dtype], "cpu")
            assert list(map(str, annotation.shape)) == list(map(str, value.shape))
            assert list(map(str, annotation.strides)) == list(map(str, value.stride()))
        elif isinstance(value, torch.SymInt):
            assert annotation.symbol == str(value)


def dedented(text):
    return "\n".join(line.strip() for line in text.splitlines())


def assert_every_form_reads_back(gm):
    detailed = gm.print_readable(print_output=False, include_stride=True, include_device=True)
    unquoted = "\n".join(
        line if "getattr(" in line or "_assert" in line else line.replace('"', "")
        for line in detailed.splitlines()
    )
    for text in (detailed, dedented(unquoted)):
        assert_same_types(parse_fx_text(text), gm.graph)
    for text in (
        detailed,
        dedented(unquoted),
        gm.print_readable(print_output=False),
        gm.print_readable(print_output=False, colored=True, expanded_def=True),
        gm.code,
        repr(gm.code),
        str(gm),
        str(gm.graph),
    ):
        assert_same_nodes(parse_fx_text(text), gm.graph)


def assert_exported_reads_back(program):
    assert_same_nodes(parse_fx_text(str(program)), program.graph)
    assert_every_form_reads_back(program.graph_module)


@drawn(25)
@given(modules())
def test_drawn_module_traced_symbolically(case):
    try:
        gm = torch.fx.symbolic_trace(case[0])
    except Exception as error:
        assume(not trace().refuses(f"{type(error).__name__}: {error}"))
        raise
    assert_every_form_reads_back(gm)


@drawn(8)
@given(modules(compiles_whole))
def test_drawn_module_exported(case):
    assert_exported_reads_back(torch.export.export(*case))


@drawn(4)
@given(modules(compiles_whole))
def test_drawn_module_compiled(case):
    for gm in compiled_graphs(*case, backward=False):
        assert_every_form_reads_back(gm)


def test_every_step_compiled_forward_and_backward():
    for gm in compiled_graphs(Program([(name, -1, 0) for name in STEPS]), example_inputs()):
        assert_every_form_reads_back(gm)


def test_every_step_traced_symbolically():
    assert_every_form_reads_back(torch.fx.symbolic_trace(Program([(name, -1, 0) for name in STEPS])))


def test_symbolic_shapes_forward_and_backward():
    def function(x, y):
        return ((x * y)[1:].reshape(-1).relu(),)

    for gm in compiled_graphs(function, example_inputs(), dynamic=True):
        assert "Sym(" in gm.print_readable(print_output=False)
        assert_every_form_reads_back(gm)


def test_in_place_operators():
    def function(x, y):
        z = x + y
        z += y
        z[0] = 2
        z[:, 1:] *= y[:, :1]
        mask = z > 0
        mask |= x > 0
        return z, mask

    (gm,) = compiled_graphs(function, example_inputs(), autograd=False)
    assert {operator.iadd, operator.setitem, operator.ior} <= {node.target for node in gm.graph.nodes}
    assert_every_form_reads_back(gm)


def test_defaults_star_arguments_and_dictionary_output():
    class Flexible(torch.nn.Module):
        def forward(self, x: torch.Tensor, scale: int = 3, *rest, **options):
            return {"a": x * scale + rest[0], "b": [math.sqrt(x.size(0)), x * (1 - 2j) + math.nan]}

    assert_every_form_reads_back(torch.fx.symbolic_trace(Flexible()))


def test_boxed_calling_convention_and_printed_metadata(monkeypatch):
    gm = torch.fx.symbolic_trace(lambda x, y: x.relu() + y)
    gm.graph.set_codegen(torch.fx.graph._BoxedCodeGen())
    gm.recompile()
    for node in gm.graph.nodes:
        node.meta["note"] = "a = b("
    monkeypatch.setenv("FX_GRAPH_SHOW_META", "1")
    text = gm.print_readable(print_output=False)
    assert "args_list" in text and "a = b(" in text
    assert_same_nodes(parse_fx_text(text), gm.graph)


@pytest.fixture(scope="module")
def branching():
    class Branching(torch.nn.Module):
        def forward(self, x):
            def nested(x):
                return torch.cond(x.max() > 1, torch.sin, torch.cos, (x,))

            return torch.cond(x.sum() > 0, nested, torch.tanh, (x,)).nonzero()

    return torch.export.export(Branching(), (torch.ones(3),))


def test_data_dependent_sizes_and_runtime_assertions(branching):
    assert "_assert_scalar" in str(branching) and "u0" in str(branching)
    assert_exported_reads_back(branching)


def test_flattened_arguments_of_an_unlifted_program(branching):
    gm = branching.module()
    assert "tree_flatten_spec" in gm.code
    assert_every_form_reads_back(gm)


@pytest.mark.parametrize("paste", [str, dedented])
def test_nested_branches_belong_to_the_graph_that_calls_them(branching, paste):
    def check(parsed, gm):
        assert_same_nodes(parsed, gm.graph)
        assert list(parsed.subgraphs) == [name for name, _ in gm.named_children()]
        return 1 + sum(check(parsed.subgraphs[name], child) for name, child in gm.named_children())

    assert check(parse_fx_text(paste(str(branching))), branching.graph_module) == 5
