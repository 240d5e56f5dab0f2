"""`graphrift routes`"""

from typing import Any

import click

from graphrift.cli import options


@click.command()
@options.plugin_option
@options.python_option
def routes(**shared: Any) -> None:
    """List the routes: what is installed, with versions, and how to get the rest."""
    from graphrift.cli.session import Session
    from graphrift.extensions.loading import all_routes

    every = all_routes(Session(**shared).extensions)
    width = max(map(len, every))
    for route in sorted(every.values(), key=lambda route: route.dialect):
        versions = ", ".join(f"{name} {version}" for name, version in route.versions().items())
        missing = route.missing()
        click.echo(f"{route.name:{width}}  {route.dialect:5}  {route.summary}")
        click.secho(f"{'':{width + 9}}{missing or f'ready: {versions}'}", fg="yellow" if missing else "green")
