"""`graphrift check`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from graphrift.cli import options
from graphrift.errors import UsageError

_PATH = click.Path(path_type=Path, readable=False)


def parse_assignment(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise ValueError(f"{text!r} is not of the form NAME=VALUE")
    return name, value


def parse_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, value = text.rpartition("=")
    sizes = [size.strip() for size in value.strip("[]()").replace("x", ",").split(",") if size.strip()]
    if not name or not all(size.isdecimal() for size in sizes):
        raise ValueError(f"{text!r} is not a shape such as image=1,3,224,224")
    return name, tuple(map(int, sizes))


@click.command()
@click.argument("files", nargs=-1, required=True, type=_PATH, metavar="FILE...")
@options.route_options
@click.option(
    "--inputs",
    type=_PATH,
    metavar="FILE",
    help=".npz or JSON. Default: NAME.inputs.json beside the file, or inputs made to suit it.",
)
@click.option(
    "--shape",
    "shapes",
    type=parse_shape,
    multiple=True,
    metavar="NAME=1,2,3",
    help="The shape of a made input.",
)
@click.option(
    "--output", "outputs", multiple=True, metavar="NAME", help="A value to compare. Default: the outputs."
)
@click.option(
    "--option",
    "settings",
    type=parse_assignment,
    multiple=True,
    metavar="NAME=VALUE",
    help="A compiler option.",
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="For made inputs. Default: 0.")
@options.pass_options
@options.known_options
@options.run_options
def check(
    files: Sequence[Path],
    inputs: Path | None,
    shapes: Sequence[tuple[str, tuple[int, ...]]],
    outputs: Sequence[str],
    settings: Sequence[tuple[str, str]],
    seed: int,
    **shared: Any,
) -> int:
    """Run your own models through compilers, and reduce what fails."""
    from graphrift.campaign.check import CheckSchedule, FileCases, route_options
    from graphrift.cli.session import Session
    from graphrift.loaders.formats import identify
    from graphrift.loaders.inputs import beside
    from graphrift.loaders.loading import FileError, Request

    if inputs and shapes:
        raise UsageError("--inputs and --shape exclude each other")
    session = Session(**shared)
    formats = {path: identify(path) for path in files}
    dialects = {format_.dialect for format_ in formats.values()}
    what = " or ".join(dict.fromkeys(format_.name for format_ in formats.values()))
    campaign = session.campaign(
        "check",
        seed=seed,
        unfit=lambda route: None if route.dialect in dialects else f"does not take {what}, as in {files[0]}",
    )
    chosen = route_options(dict(settings), campaign.routes)
    sources = []
    for path, format_ in formats.items():
        if all(route.dialect != format_.dialect for route in campaign.routes):
            raise FileError(path, f"no route of this run takes {format_.name}")
        request = Request(path, inputs or (None if shapes else beside(path)), seed, outputs, dict(shapes))
        format_.loader(path).survey(request)
        sources.append(FileCases(request, session.extension_arguments))
    return session.status(
        session.run(campaign, lambda ledger: CheckSchedule(sources, campaign.routes, chosen))
    )
