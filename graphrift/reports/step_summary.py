"""The Markdown that GitHub shows on the page of a job."""

import fcntl
import hashlib
import os
import re
import sys
from pathlib import Path

from graphrift.oracles.verdict import OUTCOMES
from graphrift.reports.issue import claim
from graphrift.reports.markdown import code, link, prose, table, written
from graphrift.reports.overview import STATUSES, Item, Overview

MOST_ROWS = 50
"""For each status. GitHub drops a summary of more than 1 MiB."""


def step_summary(overview: Overview) -> str:
    cases = sum(tally.cases for tally in overview.routes.values())
    parts = [
        f"## graphrift: {overview.headline}",
        f"{overview.counts}. {cases:,} cases in {overview.cpu_seconds:,.0f} CPU seconds.",
        *(f"**Warning:** {prose(warning)}" for warning in overview.warnings[:MOST_ROWS]),
    ]
    for status in STATUSES:
        if items := overview.having(status):
            last = "Reason" if status in ("known", "fixed") else "Repeat it"
            rows = list(map(_row, items[:MOST_ROWS]))
            parts += [f"### {status.capitalize()}", table(["Priority", "Finding", "Id", "Hits", last], rows)]
            if len(items) > MOST_ROWS:
                parts.append(f"index.html has {len(items) - MOST_ROWS} more.")
    if overview.routes:
        rows = [
            [code(name), *(f"{getattr(tally, column):,}" for column in ("cases", *OUTCOMES))]
            for name, tally in overview.versioned.items()
        ]
        parts += ["### Routes", table(["Route", "cases", *(o.replace("_", " ") for o in OUTCOMES)], rows)]
    if overview.skipped:
        parts.append(f"Not installed: {', '.join(map(code, overview.skipped))}.")
    return "\n\n".join(parts) + "\n"


def _row(item: Item) -> list[str]:
    finding = item.finding
    if item.status in ("known", "fixed"):
        last = f"{written(item.entry.reason)} {link(item.entry.upstream)}".strip() if item.entry else ""
    else:
        last = code(finding.origin.get("command") or f"graphrift replay {item.place}")
    title = f"[{prose(finding.tag)}] {claim(finding)}"
    if seen := item.catalogue:
        title += f". **In the catalogue:** {written(seen.get('reason', ''))} {link(seen.get('upstream', ''))}"
    return [finding.priority, title.strip(), code(finding.id), f"{finding.hits:,}", last]


def send_to_github(summary: str, folder: Path) -> None:
    """A folder has one section in the step's file, however many tests and processes publish it."""
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    key = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:12]
    start, end = f"\n<!-- graphrift {key} -->\n".encode(), f"\n<!-- end of graphrift {key} -->\n".encode()
    try:
        with Path(path).open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            others = re.sub(b"(?s)%s.*?%s" % (re.escape(start), re.escape(end)), b"", file.read())
            file.truncate(0)
            file.write(others + start + b"\n" + summary.encode() + end)
    except OSError as error:
        # The run's own files are written by now, and its exit status must still be about its findings.
        print(f"graphrift: warning: cannot write the step summary to {path}: {error}", file=sys.stderr)
