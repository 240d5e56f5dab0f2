"""`graphrift accept`"""

from collections.abc import Sequence
from pathlib import Path

import click

from graphrift.errors import UsageError


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--reason", required=True, metavar="TEXT", help="Why these findings should not fail a run.")
@click.option("--upstream", default="", metavar="URL", help="The report in the project's tracker.")
@click.option(
    "--known", type=click.Path(path_type=Path), metavar="FILE", help="Default: graphrift-known.toml."
)
def accept(folders: Sequence[Path], reason: str, upstream: str, known: Path | None) -> None:
    """Add findings to the known ones, which no longer fail a run.

    Each DIR is the folder of a finding, or of a run for all of its findings.
    """
    from graphrift.reports.terminal import Terminal
    from graphrift.triage.accept import accept as add_entries
    from graphrift.triage.folders import finding_folders
    from graphrift.triage.known import DEFAULT_FILE

    path, terminal = known or DEFAULT_FILE, Terminal()
    if not (chosen := finding_folders(folders)):
        raise UsageError(f"there is no finding to accept in {', '.join(map(str, folders))}")
    for finding, entry, added in add_entries(chosen, path, reason, upstream):
        if not added:
            terminal.say(f"{finding.id} is known already, as {entry.id}: to change it, edit {path}", "dim")
            continue
        terminal.say(f"accepted {entry.id} into {path}: {finding.title}")
        if not finding.reduced:
            terminal.say(
                f"warning: {entry.id} is unfinished, and fails a run until `replay` reduces it", "yellow"
            )
