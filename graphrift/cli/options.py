"""Options that several commands share. Importing this loads nothing but click."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `90s`, `10m`, `2h` or `1h30m`."""
    part = r"(\d+(?:\.\d+)?)([smh]|$)"
    if re.fullmatch(f"(?:{part})+", text):
        units = {"": 1, "s": 1, "m": 60, "h": 3600}
        if seconds := sum(float(number) * units[unit] for number, unit in re.findall(part, text)):
            return float(seconds)
    raise ValueError(f"{text!r} is not a duration such as 90s, 10m or 2h")


def parse_shard(text: str) -> tuple[int, int]:
    """`0/N` is the same shard as `N/N`, so counting may start at either 0 or 1."""
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not int(match[1]) <= int(match[2]) > 0:
        raise ValueError(f"{text!r} is not a shard such as 2/4")
    return int(match[1]) % int(match[2]), int(match[2])


def _together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


plugin_option = click.option(
    "--plugin", "plugins", multiple=True, metavar="FILE.py", help="Load routes from a file."
)

python_option = click.option(
    "--python", metavar="PATH", help="The interpreter in which the compilers run. It need not have graphrift."
)

backend_option = click.option(
    "--torch-backend",
    "torch_backends",
    multiple=True,
    metavar="NAME|FILE.py:FUNC",
    help="Test a torch.compile backend.",
)

target_options = _together(
    plugin_option,
    click.option(
        "--command",
        "commands",
        multiple=True,
        metavar="'CMD {model} {inputs} {outputs}'",
        help="Test an ONNX compiler that is a program. Inputs and outputs are .npz files, by name.",
    ),
    backend_option,
    click.option(
        "--profile",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="What the compiler under test claims.",
    ),
    click.option(
        "--strict-values",
        is_flag=True,
        help="Also compare the special values that a project does not promise.",
    ),
    python_option,
    click.option(
        "--device",
        default="cpu",
        metavar="DEVICE",
        help="For torch and JAX: cpu (the default), cuda or cuda:N. This has not yet run on a GPU.",
    ),
)

route_options = _together(
    click.option(
        "--route",
        "routes",
        multiple=True,
        metavar="R",
        help="A route to test. Default: all that are installed.",
    ),
    target_options,
)

pass_options = _together(
    click.option(
        "--onnx-pass", "onnx_passes", multiple=True, metavar="FILE.py:FUNC", help="Test a ModelProto pass."
    ),
    click.option(
        "--fx-pass", "fx_passes", multiple=True, metavar="FILE.py:FUNC", help="Test a GraphModule pass."
    ),
)

against_option = click.option(
    "--against", metavar="PATH", help="A second interpreter. Only what is right there and wrong here is new."
)

known_options = _together(
    click.option("--known", type=click.Path(path_type=Path), metavar="FILE", help="The known-findings file."),
    click.option("--no-known", is_flag=True, help="Treat every finding as new."),
)

run_options = _together(
    click.option(
        "--jobs", type=click.IntRange(1), metavar="N", help="Default: one a core, as memory allows."
    ),
    click.option(
        "--timeout", type=parse_duration, metavar="TIME", help="For one case. Default: each route's own."
    ),
    click.option("--memory", type=click.IntRange(64), metavar="MIB", help="For one worker. Default: 6144."),
    click.option(
        "--out", type=click.Path(path_type=Path), metavar="DIR", help="Default: a new folder in reports/."
    ),
    click.option("--exit-zero", is_flag=True, help="Exit with 0 even if there are new findings."),
)
