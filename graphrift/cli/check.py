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
@options.against_option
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
    """Run your own models through compilers, and reduce what fails.

    A FILE is an ONNX model, an exported or printed torch graph, a SavedModel, a GraphDef, or a Python file
    for torch or TensorFlow. A Python file is EXECUTED, several times, in a worker that is no sandbox.
    """
    from graphrift.campaign.check import CheckSchedule, FileCases, route_options
    from graphrift.campaign.ledger import Ledger
    from graphrift.campaign.remarks import Remarks
    from graphrift.cli.session import Session
    from graphrift.extensions.loading import pass_routes
    from graphrift.loaders.formats import SCRIPT, identify
    from graphrift.loaders.inputs import beside
    from graphrift.loaders.loading import FileError, Request
    from graphrift.loaders.script_text import own_route

    if inputs and shapes:
        raise UsageError("--inputs and --shape exclude each other")
    session = Session(**shared)
    named = session.routes or pass_routes(session.extensions) or session.plugins
    sources, formats, errors = [], {}, []
    for path in dict.fromkeys(files):
        try:
            format_ = formats[path] = identify(path)
            is_script = format_ is SCRIPT
            given = inputs or (None if shapes or is_script else beside(path))
            format_.loader(path).survey(request := Request(path, given, seed, outputs, dict(shapes)))
            own = own_route(path) if is_script and not named else None
            arguments, dialect = session.extension_arguments, format_.dialect_of(path)
            sources.append(FileCases(request, arguments, dialect, own, alone=len(files) == 1))
        except UsageError as error:
            errors.append(str(error))
    if not sources:
        raise UsageError("; ".join(errors))

    what = " or ".join(dict.fromkeys(formats[source.request.path].name for source in sources))
    unfit = f"does not take {what}, as in {sources[0].request.path}"
    campaign = session.campaign(
        "check", seed=seed, unfit=lambda route: None if any(file.takes(route) for file in sources) else unfit
    )
    chosen = route_options(dict(settings), campaign.routes)
    for source in sources:
        if not any(map(source.takes, campaign.routes)):
            path = source.request.path
            errors.append(str(FileError(path, f"no route of this run takes {formats[path].name}")))

    def schedule(ledger: Ledger) -> CheckSchedule:
        taken = [source for source in sources if any(map(source.takes, campaign.routes))]
        remarks = Remarks(ledger, [source.request.path for source in taken], errors)
        return CheckSchedule(taken, campaign.routes, chosen, remarks)

    ledger = session.run(campaign, schedule)
    if errors:
        raise UsageError("; ".join(errors))
    return session.status(ledger)
