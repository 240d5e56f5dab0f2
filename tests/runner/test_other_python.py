"""`--python`: the compilers run in an environment that has no graphrift."""

import importlib.metadata
import json
import sysconfig
import venv
from dataclasses import replace
from pathlib import Path

import pytest

from graphrift.campaign.canary import usable_opsets
from graphrift.emit.program import Program
from graphrift.errors import UsageError
from graphrift.extensions.loading import Extensions, all_routes
from graphrift.routes.environment import OWN, Environment
from graphrift.routes.route import Stage
from graphrift.runner.messages import Task

LENT = ("numpy", "onnx", "onnxruntime", "protobuf", "typing_extensions", "ml_dtypes")


def made(folder, packages):
    """An environment with links to some of our own packages. Its NumPy goes by another version."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for name in packages:
        package = importlib.metadata.distribution(name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not top.endswith(".dist-info"):
                (site / top).symlink_to(package.locate_file(top))
        version = "0.0.7" if name == "numpy" else package.version
        (info := site / f"{name}-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    return folder


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return made(tmp_path_factory.mktemp("bare env"), LENT)


def ask(workers, code, imports=()):
    reply = workers.run("test", Task(Program(imports, "", "None"), [Stage("run", "test", code)], []), 60)
    assert reply.failure is None, reply.failure
    return reply.fired


def test_a_run_takes_routes_and_versions_from_there_and_writes_nothing(bare, command, tmp_path):
    (tmp_path / "bad.py").write_text(
        "import importlib.util\n"
        "def run(model):\n"
        "    if not importlib.util.find_spec('click') and 'Add' in str(model):\n"
        "        raise ValueError('only here')\n"
    )
    before = sorted(bare.rglob("*"))
    options = ("--python", bare / "bin/python", "--onnx-pass", "bad.py:run", "--no-known", "--out", "run")
    done = command("fuzz", *options, "--cases", 12, "--seed", 1, "--jobs", 1)
    assert done.returncode == 1, done.stdout + done.stderr
    (path,) = tmp_path.glob("run/findings/*/finding.json")
    finding = json.loads(path.read_text())
    assert (finding["message"], finding["versions"]["numpy"]) == ("ValueError: only here", "0.0.7")
    assert "--python" in finding["origin"]["command"]
    assert "still fails" in command("replay", "run", *options).stdout
    assert sorted(bare.rglob("*")) == before


def test_two_environments_are_alive_together(bare, workers):
    there = workers.within(Environment.at(str(bare)))
    code = "import importlib.util, sys; fired = [sys.prefix, bool(importlib.util.find_spec('psutil'))]"
    assert ask(there, code) == [str(bare), "False"]
    assert ask(there.within(OWN), code)[1] == "True"
    assert there.within(OWN) is workers


def test_a_route_that_is_missing_there_says_how_to_get_it(bare):
    routes = all_routes(Extensions(environment=Environment.at(str(bare))))
    assert routes["ort"].missing() is None
    assert routes["export"].missing() == f"needs torch: {bare}/bin/python -m pip install torch"


def test_opsets_that_are_too_new_are_not_drawn(workers):
    route = replace(all_routes(Extensions())["ort"], opsets=(18, 99, 18, 13))
    assert usable_opsets(workers, route) == (18, 18, 13)


def test_what_is_no_usable_python_is_refused(tmp_path):
    for given, message in (
        (tmp_path / "nothing", "there is no Python at"),
        (__file__, "there is no Python at"),
        ("true", "does not answer as Python does"),
        (made(tmp_path / "empty", ()), "needs numpy"),
    ):
        with pytest.raises(UsageError, match=message):
            Environment.at(str(given))
