"""Everything that the first release offered to programs. Add to the product freely; never edit the list."""

import importlib
import inspect
import json
from pathlib import Path

import click
import pytest

from graphrift.cli import graphrift
from graphrift.generators import GENERATORS
from graphrift.ops import REGISTRY
from graphrift.routes import BUILT_IN

RELEASED = json.loads((Path(__file__).parent / "fixtures/format-1/interface.json").read_bytes())


@pytest.mark.parametrize(("command", "flags"), RELEASED["commands"].items())
def test_a_command_keeps_its_flags(command, flags):
    options = [option for option in graphrift.commands[command].params if isinstance(option, click.Option)]
    assert set(flags) <= {flag for option in options for flag in (*option.opts, *option.secondary_opts)}


def test_pytest_keeps_its_options_and_fixtures(pytestconfig):
    plugin = importlib.import_module("graphrift.pytest_plugin")
    for option in RELEASED["pytest_options"]:
        pytestconfig.getoption(option)  # It raises for one that nothing has added.
    assert set(RELEASED["pytest_fixtures"]) <= set(vars(plugin))


@pytest.mark.parametrize(("name", "released"), RELEASED["routes"].items())
def test_a_route_keeps_its_dialect_and_options(name, released):
    route = BUILT_IN[name]
    assert route.dialect == released["dialect"]
    for option, values in released["options"].items():
        offered = json.loads(json.dumps(list(route.options[option])))
        assert [value for value in values if value not in offered] == [], option


def test_generators_and_operators_keep_their_names():
    assert set(RELEASED["generators"]) <= set(GENERATORS)
    assert set(RELEASED["operators"]) <= set(REGISTRY)


@pytest.mark.parametrize(("path", "parameters"), RELEASED["names"].items())
def test_a_public_name_takes_what_it_took(path, parameters):
    module, _, name = path.rpartition(".")
    public = getattr(importlib.import_module(module), name)
    if parameters is not None:
        now = inspect.signature(public).parameters
        assert [name for name in now if name in parameters] == parameters
        assert all(now[name].default is not inspect.Parameter.empty for name in now.keys() - parameters)
