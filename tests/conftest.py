import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from graphrift.campaign.crew import InlineCrew
from graphrift.cli import main
from graphrift.extensions.loading import Extensions, all_routes
from graphrift.extensions.user_file import UserFile
from graphrift.runner.environment import ONE_THREAD, TELEMETRY_OFF, package_environment

# Some tests import a framework themselves.
os.environ.update(TELEMETRY_OFF | ONE_THREAD)


def pytest_configure(config):
    """No test touches the user's cache, and all processes share one probe of the baseline."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="graphrift-cache-")
        config.add_cleanup(folder.cleanup)
        os.environ["GRAPHRIFT_CACHE"] = folder.name


@pytest.fixture(scope="session")
def workers(graphrift_workers):
    return graphrift_workers


@pytest.fixture
def inline(workers, monkeypatch):
    """A command that runs in this process uses the shared workers, and starts no job."""
    monkeypatch.setattr("graphrift.cli.session.ProcessCrew", lambda *_: InlineCrew(workers))


@pytest.fixture
def unscripted(monkeypatch):
    """For tests of what is found, and not of its report: no new interpreter tries a finding's scripts."""
    monkeypatch.setattr("graphrift.campaign.job.minimal_script", lambda *_: None)
    monkeypatch.setattr("graphrift.campaign.job.fails_alone", lambda *_: True)
    monkeypatch.setattr("graphrift.campaign.job.with_nearby", lambda workers, routes, found, seconds: found)


@pytest.fixture(scope="session")
def planted_plugin():
    return Path(__file__).with_name("planted.py")


@pytest.fixture(scope="session")
def planted(planted_plugin):
    """Every route by name, those with planted faults included."""
    return all_routes(Extensions(plugins=(UserFile.read(str(planted_plugin)),)))


@pytest.fixture
def command(tmp_path):
    """Runs `graphrift` as a user would, from another folder."""

    def run(*arguments, wait=True, **options):
        line = [sys.executable, "-m", "graphrift", *map(str, arguments)]
        options = {"cwd": tmp_path, "env": package_environment(), "text": True} | options
        if wait:
            return subprocess.run(line, capture_output=True, **options)
        return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)

    return run


@pytest.fixture
def warm_command(inline, tmp_path, monkeypatch, capsys):
    """As `command`, but in this process and on the shared workers, which saves seconds."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return subprocess.CompletedProcess(arguments, stop.value.code, *capsys.readouterr())

    return run
