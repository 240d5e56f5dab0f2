"""`graphrift conformance`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphrift.cli import options

if TYPE_CHECKING:
    from graphrift.campaign.ledger import Ledger
    from graphrift.cli.session import Session
    from graphrift.reports.conformance_matrix import Comparison, Matrix
    from graphrift.routes.route import Route

LISTED_CHANGES = 20


@click.command()
@options.route_options
@click.option(
    "--tier",
    type=click.Choice(["quick", "full"]),
    default="quick",
    help="Default: quick, which runs a sample on slow routes.",
)
@click.option("--operator", "operators", multiple=True, metavar="OP", help="An operator. Default: all.")
@click.option("--cell", "patterns", multiple=True, metavar="PATTERN", help="Such as '*/float16/empty'.")
@click.option("--no-node-tests", is_flag=True, help="Leave out ONNX's own node tests.")
@click.option(
    "--compare", type=click.Path(path_type=Path), metavar="RUN", help="List what changed since that run."
)
@click.option(
    "--baseline",
    type=click.Path(path_type=Path),
    metavar="RUN",
    help="Compare, and fail only on regressions.",
)
@click.option(
    "--time",
    "seconds",
    type=options.parse_duration,
    metavar="TIME",
    help="Stop early. The same --out resumes.",
)
@options.pass_options
@options.known_options
@options.run_options
def conformance(
    tier: str,
    operators: Sequence[str],
    patterns: Sequence[str],
    no_node_tests: bool,
    compare: Path | None,
    baseline: Path | None,
    seconds: float | None,
    **shared: Any,
) -> int:
    """Find out which operators, dtypes and features each route gets right.

    RUN is the folder of an earlier run, or a copy of its conformance.json.
    """
    from graphrift.cli.session import Session
    from graphrift.conformance.plan import Plan
    from graphrift.conformance.schedule import ConformanceSchedule, share_refusals
    from graphrift.errors import UsageError
    from graphrift.reports import conformance_matrix as matrices
    from graphrift.reports.conformance_page import PAGE, publish_matrix
    from graphrift.reports.publish import close_resumed

    if compare and baseline:
        raise UsageError("--compare and --baseline exclude each other")
    earlier = matrices.read(path) if (path := compare or baseline) else None
    if earlier is not None and not any(column.cells for column in earlier.values()):
        raise UsageError(f"{path} holds no results")
    session = Session(**shared)
    plan = Plan(tier, operators, patterns, not no_node_tests)
    campaign = session.campaign("conformance", seconds=seconds or float("inf"))
    items = {route: plan.items(route) for route in campaign.routes}
    if not any(items.values()):
        raise UsageError("no cell matches; an id reads operator/dtype/feature, as in add/float32/empty")

    schedules: list[ConformanceSchedule] = []

    def start(ledger: "Ledger") -> ConformanceSchedule:
        schedule = ConformanceSchedule(ledger, items, tier, session.extensions, session.extension_arguments)
        if schedule.resumed:
            _say(f"resuming: {schedule.resumed:,} of {sum(map(len, items.values())):,} cells are done")
        schedules.append(schedule)
        return schedule

    ledger = session.run(campaign, start)
    (schedule,) = schedules
    schedule.save(final=True)
    matrix = schedule.matrix
    if schedule.resumed and all(column.finished for column in matrix.values()):
        close_resumed(ledger.store, ledger.run)
    comparison = None if earlier is None else matrices.compare(earlier, matrix)
    publish_matrix(ledger.store, matrix, campaign.known, comparison)
    for route in campaign.routes:
        share_refusals(route, matrix[route.name])

    _show(matrix, comparison)
    _say(f"Matrix: {campaign.out / PAGE}")
    _write_profiles(session, campaign.routes, ledger, matrix)
    _require_trustworthy(ledger, matrix)
    if baseline and comparison and not comparison.compared:
        raise UsageError(f"{baseline} has none of these cells, so it cannot be their baseline")
    failed = comparison.worse if baseline and comparison else _has_new_findings(ledger, matrix)
    return int(bool(failed) and not session.exit_zero)


def _write_profiles(
    session: "Session", routes: Sequence["Route"], ledger: "Ledger", matrix: "Matrix"
) -> None:
    from graphrift.conformance.claims import apparent_precision, profile_text
    from graphrift.runner.workers import Workers

    for route in routes:
        name = "profile.toml" if len(routes) == 1 else f"profile-{route.name}.toml"
        path, column = ledger.store.root / name, matrix[route.name]
        if not column.finished or (session.profile and session.profile.resolve() == path.resolve()):
            continue
        with Workers(session.limits) as workers:
            precision = apparent_precision(workers, route, column)
        if text := profile_text(route, column, precision):
            with ledger.store.locked():
                ledger.store.write(name, text.encode())
            _say(f"Profile of what {route.name} took, for --profile: {path}")
        if precision != route.profile.precision:
            _say(f"{route.name} seems to round to {precision}. With this profile, that is no finding.")


def _say(text: str) -> None:
    from graphrift.reports.printable import plain

    click.echo(plain(text))


def _show(matrix: "Matrix", comparison: "Comparison | None") -> None:
    from graphrift.reports.conformance_matrix import tally

    for route, column in matrix.items():
        counts = tally(column.cells.values())
        listed = ", ".join(f"{count:,} {state.replace('_', ' ')}" for state, count in counts.items() if count)
        _say(f"{route}: {listed or 'no cells'}")
    if comparison is None:
        return
    for note in comparison.notes:
        _say(f"note: {note}")
    for word, changes in (("worse", comparison.worse), ("better", comparison.better)):
        for route, cell, before, after in changes[:LISTED_CHANGES]:
            _say(f"{word}: {cell} on {route}: {before} -> {after.state} {after.finding}".rstrip())
    _say(
        f"{len(comparison.worse):,} worse and {len(comparison.better):,} better, "
        f"with {comparison.compared:,} cells in both runs"
    )


def _require_trustworthy(ledger: "Ledger", matrix: "Matrix") -> None:
    from graphrift.errors import HarnessError
    from graphrift.reports.shortfalls import why_untested

    if faults := ledger.faults():
        raise HarnessError("; ".join(faults))
    if not all(column.finished for column in matrix.values()):
        raise HarnessError(f"the run is unfinished: repeat the command with --out {ledger.store.root}")
    states = {result.state for column in matrix.values() for result in column.cells.values()}
    if states.isdisjoint(("passed", "wrong", "crashed")):
        raise HarnessError(f"nothing was tested: {why_untested(ledger.run.routes.values())}")


def _has_new_findings(ledger: "Ledger", matrix: "Matrix") -> bool:
    """Read from the cells, so that what was found before an interruption counts too."""
    from graphrift.reports.conformance_page import findings_by_place
    from graphrift.triage.known import entry_for

    places = {result.finding for column in matrix.values() for result in column.cells.values()}
    return bool(ledger.new()) or any(
        not finding.disputed and not entry_for(finding, ledger.known)
        for place, finding in findings_by_place(ledger.store).items()
        if place in places
    )
