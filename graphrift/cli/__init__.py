"""The `graphrift` command. A command's module imports the rest of the package only when it runs."""

import importlib
import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from graphrift import __version__
from graphrift.errors import HarnessError, UsageError
from graphrift.reports.printable import plain
from graphrift.runner import telemetry

COMMANDS = ("accept", "check", "conformance", "fuzz", "inspect", "replay", "report", "routes")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="graphrift")
def graphrift() -> None:
    """Find bugs in graph compilers, and hand each one over as a small script.

    Exit status: 0 no new finding, 1 new findings, 2 bad usage or unreadable input, 3 graphrift failed or
    tested nothing.
    """


for _name in COMMANDS:
    graphrift.add_command(getattr(importlib.import_module(f"{__name__}.{_name}"), _name))


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    # Before NumPy starts a thread pool that would only compete with the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    telemetry.switch_off()
    try:
        sys.exit(graphrift.main(arguments, "graphrift", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(error.format_message(), 2)
    except UsageError as error:
        _fail(str(error), 2)
    except HarnessError as error:
        _fail(str(error), 3)
    except click.Abort:
        _fail("interrupted", 3)
    except OSError as error:
        _fail(str(error), 3)
    except Exception:
        traceback.print_exc()
        _fail("this is a bug in graphrift", 3)


def _fail(message: str, status: int) -> NoReturn:
    line = " ".join(plain(message).split())
    click.echo(f"graphrift: error: {line}", err=True)
    sys.exit(status)
