"""`--device`, as far as it can be tested without a GPU.

Two devices stand in. On `cpu`, a placed program works on copies of its inputs, as it does on a GPU. On
`meta`, a tensor that was left behind shows.
"""

from dataclasses import replace

import numpy as np
import pytest

from graphrift.campaign.selection import choose_routes
from graphrift.emit.program import Program
from graphrift.errors import UsageError
from graphrift.extensions import devices
from graphrift.extensions.devices import placed, read_device
from graphrift.extensions.loading import Extensions, all_routes
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import judge, run_stages
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes import BUILT_IN
from graphrift.routes.environment import Environment
from graphrift.routes.route import Stage
from graphrift.runner.environment import worker_environment
from graphrift.runner.messages import Task
from graphrift.runner.workers import Workers
from graphrift.triage.blame import Blame
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.finding import Finding
from graphrift.triage.replay import _result
from graphrift.triage.signature import Signature

CUDA = Extensions(device="cuda")


@pytest.fixture
def anywhere(workers, monkeypatch):
    """The shared workers, for every environment. They see no GPU."""
    monkeypatch.setattr(Workers, "within", lambda self, environment: self)
    return workers


def writing(dialect="torch"):
    g = Builder(SeededChoices(0), Target(dialect), symbolic=False, style={})
    x = g.fed(np.float32([1, 2]))
    return g.finish(g.add(g.apply("mul_" if g.spells("mul_") else "mul", x, [2, 3]), [5, 6]))


def test_names():
    assert [read_device(name) for name in ("cpu", "CUDA", "cuda:1")] == ["", "cuda", "cuda:1"]
    for name in ("", "gpu0", "cuda:", "cuda:-1", "mps", 'cuda"; import os'):
        with pytest.raises(UsageError, match="takes cpu, cuda or cuda:N"):
            read_device(name)
    assert all_routes(Extensions(device=read_device("cpu")))["inductor"] is BUILT_IN["inductor"]


@pytest.mark.parametrize(
    ("outside", "device", "inside"),
    [(None, "", ""), (None, "cuda", "0"), (None, "cuda:2", "2"), ("3,5", "cuda:1", "5"), ("3", "cuda:1", "")],
)
def test_a_worker_sees_only_its_device(monkeypatch, tmp_path, outside, device, inside):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if outside:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", outside)
    assert worker_environment(Environment(device=device), tmp_path)["CUDA_VISIBLE_DEVICES"] == inside


def test_an_absent_device_gets_one_line(workers, monkeypatch):
    def load_error(stages, environment):
        return workers.run("load", Task(Program((), "", "None"), stages, ()), 120, fresh=True).failure.error

    monkeypatch.setattr(devices, "load_error", load_error)
    monkeypatch.setattr(devices, "_absence", devices._absence.__wrapped__)
    for name, reason in {
        "inductor": "finds no device cuda: torch",
        "jax": "finds no device cuda: JAX",
    }.items():
        with pytest.raises(UsageError, match=rf"^the route {name} {reason}[^\n]+$"):
            choose_routes([name], CUDA)


def test_other_routes_say_that_they_stay_on_the_cpu(monkeypatch):
    monkeypatch.setattr(devices, "_absence", lambda probe, environment: None)
    with pytest.raises(UsageError, match="the route ort runs only on the CPU"):
        choose_routes(["ort"], CUDA)
    chosen, skipped = choose_routes([], CUDA)
    assert {"aot-eager", "export", "fx", "jax"} <= {route.name for route in chosen}
    assert all(route.environment.device == "cuda" for route in chosen)
    assert skipped["torch-onnx"] == skipped["xla"] == "runs only on the CPU"


@pytest.mark.parametrize("name", ["fx", "aot-eager"])
def test_writes_to_inputs_come_back_from_the_device(anywhere, name):
    route = placed(BUILT_IN[name], "cpu")
    trial = Trial(route, writing())
    assert judge(anywhere, trial).outcome == "passed"
    assert run_stages(anywhere, trial, route.baseline.stages).results[0][-1].tolist() == [2, 6]
    assert run_stages(anywhere, trial, route.baseline.stages[:-1]).results[0][-1].tolist() == [1, 2]


STRAYS = """\
class Watch(torch.utils._python_dispatch.TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        tensors = filter(torch.is_tensor, torch.utils._pytree.tree_leaves((args, kwargs)))
        fired.extend(x.device.type for x in tensors)
        return op(*args, **kwargs or {})
fired, inputs = [], arguments(feeds[0])
with Watch(), contextlib.suppress(RuntimeError):  # Some operators need elements.
    model(*inputs)
"""


@pytest.mark.parametrize("name", ["random", "fx-edit", "pattern/arithmetic-on-sizes"])
def test_every_tensor_of_a_program_is_on_the_device(anywhere, name):
    route, seen = placed(BUILT_IN["fx"], "meta"), set()
    for seed in range(8):
        trial = Trial(route, GENERATORS[name].generate(SeededChoices(name, seed), Target("torch")))
        if "torch.cond(" not in trial.program.source and "while_loop(" not in trial.program.source:
            reply = run_stages(anywhere, trial, [Stage("run", "", STRAYS, ("import contextlib",))])
            assert not reply.failure
            seen.update(reply.fired)
    assert seen == {"meta"}


def test_the_text_for_cuda():
    routes = all_routes(CUDA)
    source = (
        "x = torch.ones((2,),)  # é\ny = torch.ops.aten.full.default([1], 0, device='cpu') + torch.eye(2)"
    )
    moved = routes["inductor"].placement.program(Program((), source, "None"), "cuda").source
    assert "torch.backends.cudnn.allow_tf32 = False" in moved
    assert moved.endswith(
        "x = torch.ones((2,), device='cuda')  # é\n"
        "y = torch.ops.aten.full.default([1], 0, device='cuda') + torch.eye(2, device='cuda')"
    )
    script = Program((), source, "None", foreign=True)
    assert routes["inductor"].placement.program(script, "cuda").source.endswith(source)

    stages = routes["inductor"].stages({})
    assert not {"build", "threads"} & routes["inductor"].options.keys()
    assert not any("torch_warmup" in line for step in stages for line in step.imports)
    code = "\n".join(f"{step.definitions}\n{step.code}" for step in (*stages, *routes["fx"].baseline.stages))
    assert code.count(".numpy()") == code.count(".cpu().numpy()") > 0

    source = Trial(routes["jax"], writing("jax")).program.source
    assert '"jax_platforms", "cuda"' in source and '"highest"' in source and '"cpu"' not in source


def test_nothing_that_may_start_cuda_is_imported_before_a_fork_and_an_error_of_it_ends_the_worker():
    def run(code):
        stage = Stage("run", "", code, ("import os", "import sys"))
        return workers.run("one", Task(Program((), "", "None"), (stage,), ()), 60)

    with Workers(environment=Environment(device="cuda")) as workers:
        workers.prepare(["import sys; sys.early = True"])
        who = "fired = [os.getpid(), hasattr(sys, 'early')]"
        first = run(who).fired
        assert first[1] == "False"
        assert run("raise RuntimeError('wrong shape')").failure and run(who).fired == first
        assert run("raise RuntimeError('CUDA error: an illegal memory access was encountered')").failure
        assert run(who).fired[0] != first[0]


def test_only_a_route_with_kernels_of_its_own_has_other_bugs_there():
    verdict = Verdict("failed", symptom="wrong-value", system="pytorch")
    for name, same in {"inductor": False, "aot-eager": True}.items():
        trial = Trial(BUILT_IN[name], writing())
        there = replace(trial, route=all_routes(CUDA)[name])
        assert Signature.of(verdict, trial).same_bug(Signature.of(verdict, there)) == same


def test_a_finding_records_its_device_and_is_not_fixed_on_another(workers):
    verdict = Verdict("failed", symptom="wrong-value", system="pytorch")
    there = Trial(all_routes(Extensions(device="cuda:1"))["fx"], writing())
    finding = Finding.of(Diagnosis(there, verdict, Blame((), ""), True, 1.0, 2, 0), "fx", {})
    assert finding.device == "cuda"
    here = replace(there, route=BUILT_IN["fx"])
    assert _result(workers, here, finding) == ("cannot be run", "it is right on cpu, but needs --device cuda")
    assert _result(workers, here, replace(finding, device=""))[0] == "fixed"
