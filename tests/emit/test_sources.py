"""Functions as source text."""

import subprocess
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING

import pytest

from graphrift.emit.sources import body
from graphrift.emit.specialize import Variable
from graphrift.routes import BUILT_IN
from graphrift.routes.route import OFF

if TYPE_CHECKING:
    import absent
    import absent.passes
    import absent.tracing

LIMIT = 3


def compiling(model: "absent.Model", *, level: str, quiet: bool, off: list[str], more: dict) -> None:
    """For whoever maintains it."""
    # So is this.
    if not off or "fold" not in off:
        model = absent.fold(model)
    if quiet:
        "For whoever reads the repro."
        model = absent.passes.hush(model, LIMIT)
    with absent.hushed() if quiet else nullcontext():
        model = absent.build(model, getattr(absent.Level, f"O{level}"), skip=off, **more)


def test_a_body_keeps_only_what_its_settings_need():
    plain = body(compiling, level="2", quiet=False, off=(), more={})
    assert plain == (
        "model = absent.fold(model)\nmodel = absent.build(model, absent.Level.O2)",
        ("import absent",),
        "",
    )
    full = body(compiling, level="2", quiet=True, off=Variable("OFF"), more={"fast": False})
    assert full.code.splitlines() == [
        "if not OFF or 'fold' not in OFF:",
        "    model = absent.fold(model)",
        "# For whoever reads the repro.",
        "model = absent.passes.hush(model, LIMIT)",
        "with absent.hushed():",
        "    model = absent.build(model, absent.Level.O2, skip=OFF, fast=False)",
    ]
    assert full[1:] == (("import absent.passes",), "LIMIT = 3")


def test_a_setting_stays_a_value():
    code = body(compiling, level="2; exit()", quiet=False, off=(), more={}).code
    assert "getattr(absent.Level, 'O2; exit()')" in code


def test_a_forgotten_setting_is_an_error():
    with pytest.raises(TypeError, match="compiling"):
        body(compiling, level="2")


@pytest.mark.parametrize("route", BUILT_IN.values(), ids=BUILT_IN)
def test_every_stage_is_valid_python_for_every_option(route):
    choices = [{}, *({name: value} for name, values in route.options.items() for value in values)]
    for options in (*choices, *({**choice, OFF: []} for choice in choices)):
        for stages in filter(None, (route.stages, route.passes, route.switches, route.catalogue)):
            for stage in stages(options):
                compile("\n".join([*stage.imports, stage.definitions, stage.code]), route.name, "exec")
                assert stage.bookkeeping or "graphrift" not in " ".join(stage.imports)


def test_the_routes_import_no_framework():
    frameworks = {"onnx", "onnxruntime", "torch", "tensorflow", "tvm", "jax", "openvino"}
    code = f"import sys, graphrift.routes; sys.exit(' '.join({frameworks} & set(sys.modules)) or None)"
    subprocess.run([sys.executable, "-c", code], check=True)
