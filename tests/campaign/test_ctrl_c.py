"""Ctrl-C while a job computes, and so looks at no flag."""

import signal
import subprocess

import psutil
import pytest

from tests.campaign.waiting import wait_until

# A route's `stages` is called in the job.
BUSY = """\
import pathlib, signal
from dataclasses import replace
from graphrift.routes import BUILT_IN

def stages(options):
    if {stuck}:
        signal.signal(signal.SIGPROF, signal.SIG_IGN)
    pathlib.Path("busy").touch()
    while True:
        pass

ROUTES = [replace(BUILT_IN["ort"], name="busy", stages=stages)]
"""


@pytest.mark.parametrize("stuck", [False, True], ids=["computing", "stuck-in-a-library"])
def test_a_busy_job_is_ended(command, tmp_path, stuck):
    (tmp_path / "busy.py").write_text(BUSY.format(stuck=stuck))
    process = command("fuzz", "--plugin", "busy.py", "--no-known", "--jobs", 1, "--out", "run", wait=False)
    try:
        wait_until((tmp_path / "busy").exists)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        if stuck:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
            process.send_signal(signal.SIGINT)
        output, _ = process.communicate()
    finally:
        process.kill()
    assert process.returncode == 3
    assert "Traceback" not in output
    assert ("error: interrupted" in output) == stuck
    assert (tmp_path / "run/index.html").exists() != stuck
    wait_until(lambda: all(not one.is_running() or one.status() == psutil.STATUS_ZOMBIE for one in family))
