"""`graphrift replay`"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from graphrift.cli import options
from graphrift.errors import HarnessError, UsageError

STYLES = {"still fails": "red", "fails differently": "red", "fixed": "green", "cannot be run": "yellow"}


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.target_options
@options.pass_options
@options.against_option
@options.known_options
@click.option("--timeout", type=options.parse_duration, metavar="TIME", help="For one case.")
@click.option("--memory", type=click.IntRange(64), metavar="MIB", help="For one worker. Default: 6144.")
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="Record the results in this run instead."
)
@click.option("--exit-zero", is_flag=True, help="Exit with 0 even if a finding still fails.")
@click.option(
    "--run-scripts",
    is_flag=True,
    help="Also run findings that are Python scripts. They can do anything: a worker is no sandbox.",
)
def replay(folders: Sequence[Path], run_scripts: bool, **shared: Any) -> int:
    """Do stored findings still fail?

    Each DIR is the folder of a run, of a finding, or of several findings. A result is recorded in the run
    that holds the finding. Exit status: 1 if any still fails, 3 if none could be run, otherwise 0. With
    --against, only a finding that is right there and fails here gives 1.
    """
    from graphrift.campaign.selection import require_device
    from graphrift.campaign.unfinished import finish
    from graphrift.cli.session import Session
    from graphrift.extensions.loading import all_routes
    from graphrift.reports.issue import gist
    from graphrift.reports.publish import publish
    from graphrift.reports.terminal import Terminal
    from graphrift.runner.workers import Workers
    from graphrift.triage.folders import finding_folders, run_of
    from graphrift.triage.regressions import BREAKS, FIXES, UNCOMPARED, change
    from graphrift.triage.replay import record
    from graphrift.triage.replay import replay as run_again
    from graphrift.triage.store import Store, read_finding

    session, terminal = Session(**shared), Terminal()
    here = replace(session.extensions, against=None)
    known, routes = session.known_findings(), all_routes(here)
    others = all_routes(replace(here, environment=there)) if (there := session.extensions.against) else None
    findings = {folder: read_finding(folder) for folder in finding_folders(folders)}
    if not findings:
        raise HarnessError(f"nothing was replayed: there is no finding in {', '.join(map(str, folders))}")
    names = {finding.repro_route or finding.route for finding in findings.values()}
    require_device([route for name, route in routes.items() if name in names], here)
    stores: dict[Path | None, Store] = {session.out: Store.create(session.out)} if session.out else {}
    for root in () if session.out else set(filter(None, map(run_of, findings))):
        try:
            stores[root] = Store.create(root)
        except UsageError as error:
            terminal.say(f"warning: the results are not recorded: {error}", "yellow")

    results, changes = [], Counter[str]()
    try:
        with Workers(session.limits) as workers:
            for folder, finding in findings.items():
                results.append(result := run_again(workers, routes, folder, code=run_scripts))
                terminal.say(f"{result.result}: {finding.id}: {finding.title}", STYLES[result.result])
                if (
                    detail := gist(result.detail, 300)
                    if result.result == "still fails"
                    else result.detail[:600]
                ):
                    terminal.say(f"    {detail}", "dim")
                if others:
                    other = run_again(workers, others, folder, code=run_scripts)
                    changes[word := change(result, other)] += 1
                    why = f": {other.detail[:600]}" * (other.result == "cannot be run")
                    style = {BREAKS: "red", FIXES: "green"}.get(word, "dim")
                    terminal.say(f"    {word} (with {session.against}: {other.result}{why})", style)
                if store := stores.get(session.out or run_of(folder)):
                    record(store, result)
            for folder, finding in findings.items():
                # Only a finding that is in the run's own folder can be replaced there.
                if not finding.reduced and (store := stores.get(run_of(folder))):
                    finish(workers, store, finding, here, known, terminal.found)
    finally:
        for store in stores.values():
            publish(store, known)

    counts = Counter[str](result.result for result in results)
    terminal.say(", ".join(f"{name}: {counts[name]}" for name in STYLES if counts[name]), "bold")
    if counts["cannot be run"] == len(results):
        raise HarnessError("nothing was replayed: no finding could be run")
    if others:
        terminal.say(", ".join(f"{word}: {count}" for word, count in sorted(changes.items())), "bold")
        if changes[UNCOMPARED] == len(results):
            raise HarnessError(f"nothing was compared: no finding could be run with {session.against}")
        return int(bool(changes[BREAKS]) and not session.exit_zero)
    return int(any(result.fails for result in results) and not session.exit_zero)
