"""`graphrift fuzz`"""

import secrets
import shlex
from collections.abc import Sequence
from typing import Any

import click

from graphrift.cli import options
from graphrift.errors import UsageError

DEFAULT_SECONDS = 120.0


@click.command()
@options.route_options
@click.option(
    "--generator", "generators", multiple=True, metavar="G", help="A generator to use. Default: all."
)
@click.option(
    "--operator",
    "operators",
    multiple=True,
    metavar="NAME...",
    help="Only graphs that hold one of these, by graphrift's names or the dialect's.",
)
@click.argument("more", nargs=-1, metavar="")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Default: a random one.")
@click.option(
    "--time", "seconds", type=options.parse_duration, metavar="TIME", help="90s, 10m, 2h. Default: 2m."
)
@click.option(
    "--cases", type=click.IntRange(0), metavar="N", help="Stop after this many cases on each route."
)
@click.option("--start", type=click.IntRange(0), default=0, metavar="N", help="The index of the first case.")
@click.option(
    "--nodes", type=click.IntRange(1, 5000), default=10, metavar="N", help="A graph's size. Default: 10."
)
@click.option("--shard", type=options.parse_shard, default="1/1", metavar="I/N", help="Run every Nth case.")
@click.option(
    "--feedback/--no-feedback",
    default=None,
    help="Steer by what earlier cases did. Default: on, unless --cases asks for a fixed set.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the cases on this Dask cluster.")
@options.pass_options
@options.against_option
@options.known_options
@options.run_options
def fuzz(
    generators: Sequence[str],
    operators: Sequence[str],
    more: Sequence[str],
    seed: int | None,
    seconds: float | None,
    cases: int | None,
    start: int,
    nodes: int,
    shard: tuple[int, int],
    feedback: bool | None,
    scheduler: str | None,
    **shared: Any,
) -> int:
    """Generate graphs, run them through compilers, and reduce what fails."""
    from graphrift.campaign.cluster import ClusterCrew
    from graphrift.campaign.fuzz import FuzzPlan, FuzzSchedule, aimed, choose_generators, generator_weights
    from graphrift.cli.session import Session

    if more and not operators:
        raise UsageError(f"unexpected argument {more[0]!r}; to run a file, use `graphrift check`")
    wanted = sorted({name for words in (*operators, *more) for name in words.replace(",", " ").split()})
    if operators and not wanted:
        raise UsageError("--operator needs a name, such as Conv")
    session = Session(**shared)
    chosen = choose_generators(generators)
    campaign = session.campaign(
        "fuzz",
        seed=secrets.randbelow(10**6) if seed is None else seed,
        seconds=seconds or (DEFAULT_SECONDS if cases is None else float("inf")),
        unfit=lambda route: (
            None if generator_weights(chosen, route) else "takes none of these generators' graphs"
        ),
    )
    campaign = aimed(campaign, chosen, wanted, named=bool(session.routes))
    steer = cases is None if feedback is None else feedback
    plan = FuzzPlan(
        campaign.seed,
        generators,
        cases,
        start,
        nodes,
        shard,
        steer,
        session.extension_arguments + "".join(f"--operator {shlex.quote(name)} " for name in wanted),
        campaign.seconds,
        wanted,
    )
    names = [route.name for route in campaign.routes]
    crew = ClusterCrew(scheduler, names, campaign.extensions, session.limits) if scheduler else None
    return session.status(session.run(campaign, lambda ledger: FuzzSchedule(plan, campaign.routes), crew))
