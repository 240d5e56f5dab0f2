import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from graphrift.emit.program import Program
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import judge, run_stages
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN, pytorch
from graphrift.routes.route import OFF, Stage
from graphrift.runner.messages import Task
from graphrift.triage.blame import blame
from graphrift.triage.normalize import normalize

NAMES = ("fx", "export", "aot-eager", "inductor-passes", "inductor", "torch-onnx")
RECOMPILING = """\
def step(x, name): return x + len(name)
for name in "abcdefghij":
    torch._dynamo.graph_break()
    x = step(x, name)
return (x,)"""
MESSAGES = tomllib.loads((Path(__file__).parent / "messages" / "torch.toml").read_text())


def route(name):
    if reason := BUILT_IN[name].missing():
        pytest.skip(reason)
    return BUILT_IN[name]


def trial(name, build, *, symbolic=False, **options):
    g = Builder(SeededChoices(), Target("torch"), symbolic=symbolic, style={})
    return Trial(route(name), g.finish(build(g)), options)


def around(trial, before, after="pass"):
    """The same trial, with statements before and after the route's own."""

    def wrap(stages):
        first, last = (Stage("compile", "pytorch", code, bookkeeping=True) for code in (before, after))
        return lambda options: (first, *stages(options), last)

    changed = replace(trial.route, stages=wrap(trial.route.stages), switches=wrap(trial.route.switches))
    return replace(trial, route=changed)


@pytest.fixture
def run(workers):
    """Runs a route on a model that is given as source. Returns the reply, and whether it is a refusal."""

    def run(name, body, *xs, dynamic=(), arguments="x,", model="Model()", **options):
        lines = "".join(f"        {line}\n" for line in body.splitlines())
        source = (
            f"class Model(torch.nn.Module):\n    def forward(self, x, y=None):\n{lines}"
            f"def arguments(feed):\n    x = torch.from_numpy(feed['x'])\n    return {arguments}\n"
            f"DYNAMIC = [{list(dynamic)}, []]"
        )
        stages = route(name).stages(options)
        task = Task(Program(("import torch",), source, model), stages, [{"x": np.float32(x)} for x in xs])
        reply = workers.run("pytorch", task, 180)
        return reply, bool(reply.failure) and stages[reply.failure.stage].refuses(reply.failure.error)

    return run


@pytest.fixture
def planting(workers):
    yield
    workers.retire("pytorch")


def layer(g):
    x = g.input("float32", (g.symbol() if g.symbolic else 2, 3))
    return g.tanh(g.add(x, [1, -1, 2]))


def write_through_a_view(g):
    x = g.input("float32", (2, 3), "positive")
    g.neg_(g.transpose(x, perm=[1, 0], spelling=0))
    return g.tanh(x)


def copy_then_write_to_the_source(g):
    target, source = g.input("float32", (2, 5)), g.input("float32", (2, 5), "positive")
    g.copy_(target, g.slice(source, starts=[0], ends=[2**63 - 1], axes=[0], spelling=0), spelling=0)
    return g.mul_(source, 3, spelling=1)


def sine(g):
    return g.sin(g.tanh(g.input("float32", (2, 3), "positive")))


def hard_swish(g):
    return g.hard_swish(g.input("float32", (2, 3), "positive"), spelling=0)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_a_small_graph_passes(workers, name, symbolic):
    verdict = judge(workers, trial(name, layer, symbolic=symbolic))
    assert verdict.outcome == "passed", verdict.message


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("export", {"strict": True}),
        ("aot-eager", {"backend": "aot_eager_decomp_partition", "dynamic": True, "fullgraph": True}),
        ("inductor-passes", {"freezing": True}),
        ("inductor", {"freezing": True, "loops": True, "threads": True, "memory_planning": True}),
        ("torch-onnx", {"opset": 23}),
    ],
)
def test_options_are_taken(workers, name, options):
    verdict = judge(workers, trial(name, layer, **options))
    assert verdict.outcome == "passed", verdict.message


@pytest.mark.parametrize("name", NAMES)
def test_a_write_whose_result_nobody_reads_is_kept(workers, name):
    verdict = judge(workers, trial(name, write_through_a_view))
    assert verdict.outcome == "passed", verdict.message


@pytest.mark.parametrize("name", NAMES)
def test_a_graph_module_is_accepted(run, name):
    reply, _ = run(name, "return (x + 1,)", [1, 2], model="torch.fx.symbolic_trace(Model())")
    assert reply.results[0][0].tolist() == [2, 3], reply.failure


@pytest.mark.parametrize("name", NAMES)
def test_a_repro_does_not_need_graphrift(name):
    route = BUILT_IN[name]
    shown = [stage for stage in route.stages({OFF: []}) if not stage.bookkeeping]
    assert "graphrift" not in repr(
        [(s.imports, s.definitions, s.code) for s in (*shown, *route.baseline.stages)]
    )


BRANCH = "return (x + 1 if x.sum() > 0 else x,)"


@pytest.mark.parametrize(
    ("name", "body", "more", "says"),
    [
        ("fx", BRANCH, {}, "control flow"),
        ("fx", "x[0] = 1\nreturn (x,)", {}, "item assignment"),
        ("fx", "return (torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)),)", {}, "Proxy"),
        ("fx", "t = torch.zeros(4)\nt.add_(x)\nreturn (t * 2,)", {}, "made a constant"),
        ("export", BRANCH, {}, "data-dependent"),
        ("export", "return (torch.corrcoef(x),)", {}, "aten.equal"),
        ("aot-eager", BRANCH, {"fullgraph": True}, "Data-dependent"),
        ("aot-eager", "return (x // 2,)", {"arguments": "x.requires_grad_(),"}, "derivative for"),
        ("aot-eager", "return (x,)", {}, "compiled no graph"),
        ("aot-eager", RECOMPILING, {}, "recompile"),
        ("torch-onnx", "return (torch.histogram(x, 2)[0],)", {}, "histogram"),
        ("torch-onnx", "x.add_(1)\nreturn (y * 2,)", {"arguments": "x[:2], x[2:]"}, "shares memory"),
    ],
)
def test_deliberate_refusals(run, name, body, more, says):
    reply, refused = run(name, body, [1, 2, 3, 4], **more)
    assert refused, reply
    assert says in reply.failure.error


def test_what_dynamo_cannot_trace_is_refused_only_under_fullgraph(run):
    reply, refused = run("aot-eager", BRANCH, [1, 2], fullgraph=True)
    assert refused
    assert "Unsupported: " in reply.failure.error
    error = "Unsupported: Call to `torch._dynamo.graph_break()`"
    for name in ("aot-eager", "inductor-passes", "inductor"):
        assert any(stage.refuses(error) for stage in BUILT_IN[name].stages({"fullgraph": True}))
        assert not any(stage.refuses(error) for stage in BUILT_IN[name].stages({}))


@pytest.mark.parametrize(("name", "place"), [("inductor-passes", "pass"), ("inductor", "lowering")])
def test_a_guard_on_data_inside_inductor_is_a_failure(workers, planting, name, place):
    plant = """\
from torch._inductor import lowering
from torch._inductor.fx_passes import post_grad
def guard(*arguments):
    bool(torch.fx.experimental.symbolic_shapes.ShapeEnv().create_unbacked_symint() > 3)
"""
    plant += {
        "pass": "post_grad.remove_noop_ops = guard",
        "lowering": "lowering.lowerings[lowering.aten.sin.default] = guard",
    }[place]
    verdict = judge(workers, around(trial(name, sine, fullgraph=True), plant))
    assert (verdict.outcome, verdict.symptom) == ("failed", "crash")
    assert "GuardOnDataDependentSymNode" in verdict.failure.error


def test_a_guard_on_data_in_the_users_code_is_refused(run):
    reply, refused = run(
        "inductor-passes", "return (x + 1 if len(x.nonzero()) > 1 else x,)", [1, 2], fullgraph=True
    )
    assert refused, reply


def test_a_count_of_results_that_a_tensor_holds_is_refused_only_under_fullgraph(run):
    body = "return (x.tensor_split(y)[0],)"
    reply, refused = run("aot-eager", body, [1, 2], arguments="x, torch.tensor(1)", fullgraph=True)
    assert refused and "BackendCompilerFailed" in reply.failure.error
    assert not any(stage.refuses(reply.failure.error) for stage in BUILT_IN["aot-eager"].stages({}))


def test_the_cheap_route_runs_inductors_passes_and_builds_no_kernel(workers):
    check = "assert torch._inductor.metrics.generated_kernel_count == 0"
    cheap = around(trial("inductor-passes", copy_then_write_to_the_source), "pass", check)
    verdict = judge(workers, cheap)
    assert verdict.outcome in ("passed", "failed"), verdict.message
    assert "remove_noop_ops" in verdict.fired
    assert cheap.route.options.keys() <= BUILT_IN[cheap.route.stands_for].options.keys()


@pytest.mark.parametrize("name", ["export", "torch-onnx"])
def test_sizes_that_an_exported_program_excludes_are_refused(run, name):
    body = "return (x + 1 if x.shape[0] % 2 else x - 1,)"
    assert not run(name, body, [1, 2, 3], [1, 2, 3, 4, 5], dynamic=[0])[0].failure
    assert run(name, body, [1, 2, 3], [1, 2, 3, 4], dynamic=[0])[1]


def test_symbolic_sizes_are_compiled_once_however_many_cases_went_before(workers):
    check = "assert torch._dynamo.utils.counters['stats']['unique_graphs'] == 1"
    once = around(trial("aot-eager", layer, symbolic=True), "pass", check)
    assert len({feed["x0"].shape for feed in once.case.feeds}) > 1
    assert [judge(workers, once).outcome for _ in range(10)] == ["passed"] * 10


def test_a_silent_fall_back_to_eager_is_no_pass(workers, planting):
    verdict = judge(workers, around(trial("aot-eager", layer), "torch.compiler.set_stance('force_eager')"))
    assert "compiled no graph" in verdict.message


def guilty(workers, trial):
    verdict = judge(workers, trial)
    assert verdict.outcome == "failed", verdict.message
    return blame(workers, trial, verdict, float("inf")).passes


@pytest.mark.parametrize("name", ["inductor-passes", "inductor"])
def test_blame_names_an_inductor_pass(workers, name):
    live = trial(name, copy_then_write_to_the_source)
    if judge(workers, live).outcome == "passed":
        pytest.skip("this version of torch has fixed the bug")
    assert guilty(workers, live) == ("remove_noop_ops",)


def test_blame_names_a_lowering(workers, planting):
    plant = """\
from torch._inductor.lowering import aten, lowerings
lowerings[aten.sin.default] = lowerings[aten.tanh.default]"""
    assert guilty(workers, around(trial("inductor", sine), plant)) == ("lowerings/aten.sin",)


@pytest.mark.parametrize(
    ("name", "options"),
    [("aot-eager", {"backend": "aot_eager_decomp_partition"}), ("inductor-passes", {}), ("inductor", {})],
)
def test_blame_names_a_decomposition(workers, planting, name, options):
    plant = """\
from torch._inductor.decomposition import aten, select_decomp_table
select_decomp_table()[aten.hardswish.default] = lambda x: x * -1"""
    planted = around(trial(name, hard_swish, **options), plant)
    assert guilty(workers, planted) == ("decomposition/aten.hardswish",)


def test_blame_names_a_decomposition_of_export(workers, planting):
    plant = "torch._decomp.decomposition_table[torch.ops.aten.hardswish.default] = lambda x: x * -1"
    assert guilty(workers, around(trial("export", hard_swish), plant)) == ("aten.hardswish.default",)


def test_blame_tells_the_onnx_optimizer_from_the_exporter(workers, planting):
    plant = """\
def optimize(program):
    next(node for node in program.model.graph if node.op_type == "Sin").op_type = "Neg"
torch.onnx.ONNXProgram.optimize = optimize"""
    assert guilty(workers, around(trial("torch-onnx", sine), plant)) == ("optimize",)


def test_feedback_names_what_changed_the_graph(workers):
    fired = judge(workers, trial("inductor", copy_then_write_to_the_source)).fired
    plain = judge(workers, trial("inductor", layer)).fired
    assert "remove_noop_ops" in set(fired) - set(plain)
    exported = trial("export", hard_swish)
    assert run_stages(workers, exported, exported.route.passes({})).fired == ["aten.hardswish.default"]


def test_loops_on_both_sides_of_an_eager_kernel_take_one_call_of_the_compiler(workers):
    def build(g):
        x = g.tanh(g.mul(g.input("float32", (g.symbol(), 5)), 0.37))
        return g.sin(g.matmul(x, g.input("float32", (5, 6))))

    count = "len(list(Path(os.environ['TORCHINDUCTOR_CACHE_DIR']).rglob('*.main.so')))"
    before = f"import os\nfrom pathlib import Path\nbefore = {count}"
    counted = around(trial("inductor", build, symbolic=True), before, f"assert {count} == before + 1")
    assert judge(workers, counted).outcome == "passed"


def test_the_private_parts_of_torch_are_where_they_were(workers):
    code = """\
from graphrift.routes import torch_compile
assert not torch_warmup.moved, torch_warmup.moved
settings = [key for group in torch_compile.SETTINGS.values() for key in group]
unknown = {*settings, *torch_internals.SETTINGS, *torch_internals.VECTOR_SETTINGS}
unknown -= set(torch._inductor.config.get_config_copy())
assert not unknown, unknown"""
    loaders = ("load_tracers", "load_inductor", "load_passes", "load_cpp_backend", "load_onnx_exporter")
    imports = ("from graphrift.routes import torch_internals", *map(pytorch.warm, loaders))
    route("torch-onnx")
    stage = Stage("compile", "pytorch", code, imports)
    assert run_stages(workers, trial("inductor", layer), [stage]).failure is None


def read(bug, hit):
    stages = BUILT_IN[hit["route"]].stages({})
    stage = next(s for s in stages if s.name == hit["stage"] and not s.bookkeeping and s.headlines)
    assert not any(s.refuses(hit["error"]) for s in stages if not s.bookkeeping and s.system == "pytorch"), (
        bug
    )
    return normalize(stage.headline(hit["error"]))


def test_hits_of_one_bug_read_the_same_on_every_route_and_other_bugs_differ():
    errors = {bug: {read(bug, hit) for hit in entry["hits"]} for bug, entry in MESSAGES.items()}
    for bug, found in errors.items():
        assert len(found) == 1, found
        assert MESSAGES[bug]["says"] in min(found)
    assert len(set().union(*errors.values())) == len(errors)
