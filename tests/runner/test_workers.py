"""Whatever a task does to its worker costs that task alone."""

import os
import pickletools
import signal
import time
from contextlib import suppress

import ml_dtypes
import numpy as np
import psutil
import pytest

from graphrift.emit.program import Program
from graphrift.errors import HarnessError
from graphrift.routes.route import Stage
from graphrift.runner import wire
from graphrift.runner.messages import Task
from graphrift.runner.workers import Interrupted, Limits, Workers
from tests.campaign.waiting import wait_until

PID = "import os\nresults = [[os.getpid()]]"
POOL = "import os, time, multiprocessing as m\n"
POOL += "m.get_context('fork').Process(target=time.sleep, args=[600]).start()"
# A child in a session of its own, and a grandchild whose parent has gone.
DAEMONS = """\
import subprocess
own = subprocess.Popen(['sleep', '600'], start_new_session=True).pid
orphan = subprocess.check_output(['sh', '-c', 'sleep 600 >&- & echo $!'], start_new_session=True)
results = [[own, int(orphan)]]"""


def task(*codes, imports=()):
    return Task(Program(imports, "", "None"), [Stage("run", "test", code) for code in codes], [{}])


def pid(workers, **how):
    return int(workers.run("test", task(PID), 60, **how).results[0][0])


@pytest.fixture(scope="module")
def small():
    with Workers(Limits(memory=300 << 20, cases=3, scratch=1 << 20)) as workers:
        yield workers


@pytest.mark.parametrize(
    ("code", "timeout", "kind", "error"),
    [
        ("import ctypes; ctypes.string_at(0)", 60, "signal", "killed by SIGSEGV"),
        (f"{POOL}; os.kill(os.getpid(), 11)", 60, "signal", "killed by SIGSEGV"),
        ("import os; os._exit(7)", 60, "signal", "exited with status 7"),
        ("import sys; sys.exit(7)", 60, "exception", "SystemExit: 7"),
        ("import time; time.sleep(600)", 0.3, "hang", "no result after 0.3 s"),
        ("while True: pass", 0.3, "hang", "no result after 0.3 s"),
        ("import os\nwhile True: os.write(2, b'noise ' * 10000)", 0.3, "hang", "no result after 0.3 s"),
        (
            "import time; hoard = np.ones(400 << 20, 'uint8'); time.sleep(600)",
            60,
            "memory",
            "more than 300 MiB",
        ),
        ("np.ones(310 << 20, 'uint8')", 60, "memory", "more than 300 MiB"),
    ],
    ids=[
        "segfault",
        "segfault-beside-a-pool",
        "exit",
        "system-exit",
        "deadlock",
        "spin",
        "flood",
        "memory",
        "spike",
    ],
)
def test_a_fault_is_pinned_to_its_stage_and_the_next_task_runs(small, code, timeout, kind, error):
    failure = small.run("test", task("pass", code, "pass"), timeout).failure
    assert (failure.kind, failure.stage) == (kind, 1)
    assert failure.error.startswith(error)
    assert len(failure.detail) < 30_000
    assert pid(small)


def test_much_output_alone_is_no_fault(small):
    assert small.run("test", task("print('x' * 20_000_000)", PID), 60).failure is None


def test_a_compiler_that_a_hung_worker_started_is_killed_with_it(small, tmp_path):
    start = "import subprocess\ncompiler = subprocess.Popen(['sleep', '600'])"
    note = f"open({str(tmp_path / 'pid')!r}, 'w').write(str(compiler.pid))"
    small.run("test", task(start, note, "compiler.wait()"), 1)
    with suppress(psutil.NoSuchProcess):
        compiler = psutil.Process(int((tmp_path / "pid").read_text()))
        for _ in range(600):
            if compiler.status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.05)
        pytest.fail("the compiler is still running")


def test_a_worker_stays_warm_until_its_case_limit(small):
    small.retire("test")
    first, second, fresh, third, fourth = (
        pid(small),
        pid(small),
        pid(small, fresh=True),
        pid(small),
        pid(small),
    )
    assert first == second == third
    assert len({first, fresh, fourth}) == 3


def test_temporary_files_are_bounded_and_removed(tmp_path):
    hoard = "import tempfile\nfired = [tempfile.mkstemp()[1]]\nopen(fired[0], 'wb').write(bytes(2 << 20))"
    with Workers(Limits(scratch=3 << 20, sweep_every=0)) as workers:
        first = tmp_path / workers.run("test", task(hoard), 60).fired[0]
        assert first.exists()
        workers.run("test", task(hoard), 60)
        assert not first.exists()
    assert not first.parent.exists()


def test_an_import_that_fails_is_named(small):
    with pytest.raises(HarnessError, match="`import no_such_compiler` raised ModuleNotFoundError"):
        small.run("test", task(PID, imports=("import no_such_compiler",)), 60)


def test_telemetry_is_off_in_a_worker(small):
    assert small.run("test", task("import os; fired = [os.environ['ORT_DISABLE_TELEMETRY']]"), 60).fired == [
        "1"
    ]


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def daemons(workers, name="test"):
    return [psutil.Process(int(pid)) for pid in workers.run(name, task(DAEMONS), 60).results[0]]


def test_daemons_live_as_long_as_their_own_worker():
    with Workers() as workers:
        first, second = daemons(workers, "first"), daemons(workers, "second")
        workers.retire("first")
        assert all(map(gone, first))
        assert not any(map(gone, second))
    assert all(map(gone, second))


def test_a_killed_nursery_leaves_nothing_and_its_task_runs_again(small, tmp_path):
    small.retire("test")
    processes = [*daemons(small), psutil.Process(pid(small))]
    mark = tmp_path / "killed"
    nap = f"""\
import os, time
if not os.path.exists({str(mark)!r}):
    open({str(mark)!r}, 'w').close()
    os.kill(os.getppid(), 9)
    time.sleep(600)"""
    assert small.run("test", task(nap, PID), 60).failure is None
    wait_until(lambda: all(map(gone, processes)))


def test_an_idle_worker_that_was_killed_costs_no_task(small):
    small.retire("test")
    os.kill(pid(small), signal.SIGKILL)
    assert pid(small)


def test_a_leak_in_fast_tasks_stays_under_the_limit_and_fails_none():
    leak = "import sys, psutil\nvars(sys).setdefault('hoard', []).append(b'x' * (30 << 20))"
    with Workers(Limits(memory=200 << 20)) as workers:
        size = task(leak, "results = [[psutil.Process().memory_info().rss]]")
        replies = [workers.run("test", size, 60) for _ in range(8)] + workers.run_all("test", [size] * 8, 60)
        assert 150 << 20 < max(reply.results[0][0] for reply in replies) <= 200 << 20
        assert workers.outgrown["test"] >= 2


def test_in_one_exchange_each_task_answers_for_itself(workers):
    def saying(word, code="pass"):
        return task(f"import os, time; os.write(2, {word!r}.encode())", code, f"fired = [{word!r}]")

    tasks = [
        saying("a"),
        saying("b", "os.abort()"),
        saying("c", "1 / 0"),
        saying("d"),
        saying("e", "time.sleep(600)"),
        saying("f", "os._exit(3)"),
        saying("g"),
    ]
    a, b, c, d, e, f, g = workers.run_all("test", tasks, 1)
    assert [a.fired, d.fired, g.fired] == [["a"], ["d"], ["g"]]
    ends = [(one.failure.kind, one.failure.stage, one.failure.detail[:1]) for one in (b, e, f)]
    assert ends == [("signal", 1, "b"), ("hang", 1, "e"), ("signal", 1, "f")]
    assert c.failure.error.startswith("ZeroDivisionError")


def test_arrays_travel_whole_and_as_plain_data(workers):
    feed = {
        "large": np.arange(1 << 20),
        "strided": np.arange(6, dtype="float16").reshape(2, 3).T,
        "scalar": np.array(True),
        "empty": np.zeros((2, 0), "uint8"),
        "text": np.array([["é", "bc"]], object),
        "brain": np.ones(2, ml_dtypes.bfloat16),
        "narrow": np.ones(2, ml_dtypes.float8_e5m2),
    }
    sent = Task(Program((), "", "None"), [Stage("run", "test", "results = [[]]")], [feed])
    for got, wanted in zip(workers.run("test", sent, 60).results[0], feed.values(), strict=True):
        assert (got.dtype, got.shape, got.tolist()) == (wanted.dtype, wanted.shape, wanted.tolist())
    opcodes = pickletools.genops(wire.framed(sent.packed())[wire.LENGTH.size :])
    assert not any("GLOBAL" in opcode.name for opcode, _, _ in opcodes)


@pytest.mark.parametrize("how", ["capture_output=True", "stderr=subprocess.PIPE, text=True", "stderr=None"])
def test_a_program_that_failed_is_quoted(workers, how):
    line = ["sh", "-c", "echo no $0 >&2; exit 3", "way"]
    code = f"import subprocess; subprocess.run({line}, check=True, {how})"
    error = workers.run("test", task(code), 60).failure.error
    assert error.startswith("CalledProcessError: exited with status 3: no way\n")
    assert error.endswith("returned non-zero exit status 3.")


def test_a_slow_import_does_not_hold_up_a_stop():
    with Workers(stopping=lambda: True) as workers:
        with pytest.raises(Interrupted):
            workers.run("test", task(PID, imports=("import time; time.sleep(600)",)), 60)
        workers.stopping = lambda: False
        assert pid(workers)
