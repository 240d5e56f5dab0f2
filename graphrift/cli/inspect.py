"""`graphrift inspect`: each node's operator and inputs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphrift.errors import UsageError

if TYPE_CHECKING:
    from graphrift.reports.listing import Listing

# A pipe has no width to fit, and a row that stays on one line can be searched.
_PIPE_WIDTH = 100_000


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@click.option(
    "--graph",
    "number",
    type=int,
    metavar="N",
    help="Which graph to list, counting from 1, if FILE has several or nested ones.  [default: the first]",
)
def inspect(file: Path, as_json: bool, number: int | None) -> None:
    """List each node's operator and inputs.

    FILE is a model that `check` reads, or a printed FX graph: print_readable(), gm.code, str(graph) or an
    ExportedProgram, clean or as pasted from a log. Text is never executed, but loading a .pt2 file or a
    TensorFlow model can run code.
    """
    from graphrift.reports.printable import escaped

    listings = _read_listings(file)
    menu = escaped("; ".join(f"{n} {title}" for n, (title, _) in enumerate(listings, start=1)))
    if number is None:
        number = 1
        if len(listings) > 1:
            click.echo(f"Listing the first of {len(listings)} graphs. Choose with --graph: {menu}", err=True)
    if not 1 <= number <= len(listings):
        raise UsageError(f"{file} has no graph {number}. Choose from: {menu}")
    _, listing = listings[number - 1]
    if as_json:
        click.echo(listing.to_json())
    else:
        _print_table(listing)


def _print_table(listing: Listing) -> None:
    from rich.console import Console

    console = Console()
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    with console.capture() as capture:
        console.print(listing)
    # Rich pads every row to the table's width, and fails on a name that the output's encoding lacks.
    text = "\n".join(row.rstrip() for row in capture.get().splitlines())
    click.echo(text.encode(console.encoding, "backslashreplace").decode(console.encoding))


def _read_listings(file: Path) -> Sequence[tuple[str, Listing]]:
    from graphrift.loaders import fx_loader
    from graphrift.loaders.formats import recognize

    # A pipe can be read only once, so it is not probed.
    if (file.is_file() or file.is_dir()) and (format_ := recognize(file)):
        return format_.loader(file).listings(file)
    # A fragment of FX text has no mark to know it by, and its parser says best what is wrong with it.
    return fx_loader.listings(file)
