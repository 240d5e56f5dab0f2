"""Stages that tell which lines of a user's pass have run, as coverage.py measures them."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from graphrift.emit.specialize import Variable
from graphrift.extensions.user_file import UserFile
from graphrift.routes.route import Measured, Stage
from graphrift.routes.stages import stage

if TYPE_CHECKING:
    import coverage


@stage("optimize", "graphrift", bookkeeping=True)
def _start(*, pattern: str) -> None:
    """It goes on for the worker's life, since starting costs more than many cases."""
    if coverage.Coverage.current() is None:
        coverage.Coverage(data_file=None, config_file=False, include=[pattern]).start()


@stage("optimize", "graphrift", bookkeeping=True)
def _apply(user_pass: Callable[..., Any], *, subject: Any, path: str) -> None:
    with contextlib.suppress(Exception, SystemExit):
        user_pass(subject)
    meter: Any = coverage.Coverage.current()
    fired = meter.get_data().lines(os.path.realpath(path)) or []


def measured(file: UserFile, subject: str, *before: Stage) -> Measured:
    """`subject` is the variable that the pass is given, once the stages `before` have run."""
    name = re.sub(r"[^\w.-]", "?", os.path.basename(os.path.realpath(file.path)))
    start, apply = _start(pattern=f"*/{name}"), _apply(subject=Variable(subject), path=file.path)
    return Measured(file.path, file.text, (*before, start, file.stages()[0], apply))
