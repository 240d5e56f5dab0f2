"""HTML pages. Each is one file that needs no network, and extends `templates/base.html.jinja`."""

import base64
import hashlib
import re
import shlex
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from graphrift import __version__
from graphrift.oracles.verdict import OUTCOMES
from graphrift.reports.issue import gist
from graphrift.reports.markdown import one_line, visible
from graphrift.reports.overview import Item, Overview
from graphrift.reports.picture import HEIGHT, draw
from graphrift.reports.timeline import timeline
from graphrift.triage.priority import PRIORITIES

LONGEST_SHOWN = 100_000
"""Bytes of a script or a draft. A longer one is only linked to."""


def render(template: str, **values: Any) -> bytes:
    """Every value is escaped. The page may run no script but graphrift's own, and may load nothing."""
    return _environment().get_template(template).render(values).encode(errors="replace")


def index_html(overview: Overview, root: Path) -> bytes:
    def seen_with(item: Item) -> dict[str, list[str]]:
        """Merged runs may differ in their versions, and a bug may be in only some of those."""
        versions = {name: {version} for name, version in item.finding.versions.items()}
        for run in overview.runs:
            if item.finding.id in run.findings and (tally := run.routes.get(item.finding.repro_route)):
                for name, version in tally.versions.items():
                    versions.setdefault(name, set()).add(version)
        return {name: sorted(seen) for name, seen in versions.items()}

    return render(
        "index.html.jinja",
        overview=overview,
        timeline=timeline(overview),
        conformance=(root / "conformance.html").exists(),
        outcomes=OUTCOMES,
        box_height=HEIGHT,
        draw=draw,
        text_of=_text_of,
        seen_with=seen_with,
        priorities=PRIORITIES,
    )


def _text_of(path: Path) -> str:
    if not path.is_file() or path.is_symlink() or path.stat().st_size > LONGEST_SHOWN:
        return ""
    return path.read_text("utf-8", errors="replace")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    folder = files(__package__) / "templates"
    script = (folder / "page.js").read_text("utf-8")
    environment.globals |= {
        "version": __version__,
        "style": Markup((folder / "page.css").read_text("utf-8")),
        "script": Markup(script),
        "script_hash": Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    }
    environment.filters |= {
        "number": "{:,}".format,
        "duration": _duration,
        "one_line": one_line,
        "gist": gist,
        "shell": shlex.quote,
    }
    environment.tests["web_address"] = lambda text: bool(re.fullmatch(r"https?://\S+", text))
    return environment
