"""How a project wants to hear of its bugs: where, in what form and in which words.

A module of `routes` states trackers in `TRACKERS`. A key is a system, or `SYSTEM on ROUTE` for one route.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from graphrift.routes.route import Options


class Backend(NamedTuple):
    """A way to run the same case, of which the tracker asks whether it fails too."""

    name: str
    tag: str
    """Of the title, if this is the first that fails."""
    route: str
    options: Options
    label: str = ""
    """For a draft, if it is not an argument `backend`."""
    elsewhere: str = ""
    """The key of the tracker that answers for the failure, if this is right."""


@dataclass(frozen=True)
class Tracker:
    repository: str = ""
    """On GitHub."""
    prefix: str = ""
    """Of a draft's title."""
    sections: tuple[tuple[str, str], ...] = (
        ("Description", "summary evidence"),
        ("To reproduce", "repro"),
        ("Expected behavior", "expected"),
        ("Actual behavior", "actual log"),
        ("Environment", "environment"),
    )
    """Each heading, and the parts of `reports/issue.py` that go under it. After `=` stands a fixed answer."""
    chores: tuple[str, ...] = ()
    """What the tracker wants that a finding does not record."""
    name: str = ""
    """What the project calls itself, if not as the system is called."""
    tag: str = ""
    """Of titles, if the system's name says too little."""
    code_fields: tuple[str, ...] = ()
    """The headings whose fields the form itself sets as code."""
    raised_in: str = ""
    """A regular expression for a file. An error that is raised there is this project's, whoever called it."""
    wording: Mapping[str, str] = field(default_factory=dict)
    """For a blamed pass or an `OPTION=VALUE` that matches a regular expression, the words for a title."""
    opt_in: tuple[str, ...] = ("opt_in",)
    """The options that switch on passes which the project does not run by default."""
    defaults: Options = field(default_factory=dict)
    """The project's own defaults, where they are not the route's."""
    ordinary: tuple[str, ...] = ("opset", "infer_shapes")
    """The options that say what the model is like, and are no setting of the compiler."""
    lacking: str = ""
    """A regular expression for errors that stand for a missing feature, though they do not say so."""
    marks: str = ""
    """A regular expression for what the route adds to errors, in order to tell bugs apart."""
    backends: tuple[Backend, ...] = ()

    @property
    def url(self) -> str:
        return f"https://github.com/{self.repository}/issues" if self.repository else ""

    def unmarked(self, text: str) -> str:
        return re.sub(self.marks, "", text) if self.marks else text
