"""`graphrift report`"""

from collections.abc import Sequence
from pathlib import Path

import click

from graphrift.cli import options
from graphrift.errors import HarnessError


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="What it holds already stays.",
)
@options.known_options
@click.option("--exit-zero", is_flag=True, help="Exit with 0 even if there are new findings.")
def report(folders: Sequence[Path], out: Path, known: Path | None, no_known: bool, exit_zero: bool) -> int:
    """Merge runs and shards, and write the HTML, JUnit and Markdown reports."""
    from graphrift.cli.session import Session
    from graphrift.reports.conformance_page import publish_matrix
    from graphrift.reports.merge import merge
    from graphrift.reports.overview import FAILING, Overview
    from graphrift.reports.publish import publish
    from graphrift.reports.shortfalls import why_untested
    from graphrift.reports.terminal import Terminal
    from graphrift.triage.known import DEFAULT_FILE, entry_for

    entries = Session(known=known, no_known=no_known).known_findings()
    store, matrix = merge(folders, out)
    # With no word on what is known, each finding keeps the mark that its run gave it.
    if known or no_known or DEFAULT_FILE.exists():
        for finding in store.findings():
            if finding.known != bool(entry_for(finding, entries)):
                store.count(finding, {}, known=not finding.known)
    if matrix:
        publish_matrix(store, matrix, entries, add=True)
    else:
        publish(store, entries)

    overview, terminal = Overview.read(store, entries), Terminal()
    for item in overview.having(*FAILING):
        finding = item.finding
        terminal.describe(item.status.upper(), finding, item.folder, "red")
        if command := finding.origin.get("command"):
            terminal.say(f"    {command}", "dim")
    for label, tally in overview.versioned.items():
        if label not in overview.routes:
            terminal.say(
                f"{label}: {tally.passed:,} passed and {tally.failed:,} failed of {tally.cases:,} cases"
            )
    for warning in overview.warnings:
        terminal.say(f"warning: {warning}", "yellow")
    runs = f"{len(overview.runs)} run{'s' * (len(overview.runs) != 1)}"
    terminal.say(f"{overview.counts} in {runs}. Report: {out / 'index.html'}", "bold")
    if overview.gaps:
        raise HarnessError(f"the report is incomplete: {'; '.join(overview.gaps)}")
    if not overview.judged and not overview.items:
        raise HarnessError(f"nothing was tested: {why_untested(overview.routes.values())}")
    return int(bool(overview.having(*FAILING)) and not exit_zero)
