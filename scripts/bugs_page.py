"""Rewrite the tables of docs/bugs.md from graphrift-known.toml.

    python scripts/bugs_page.py

An entry whose reason starts with "Duplicate of ID" is listed with that bug, and one whose reason starts with
"Limitation:" is listed apart. Neither is counted.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from graphrift.reports.markdown import code, one_line, table
from graphrift.triage.known import DEFAULT_FILE, Known, load_known

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "bugs.md"
MARK = "<!-- scripts/bugs_page.py writes the rest of this page. -->\n"
LIMITATION = "Limitation: "
SILENT = ("wrong-value", "wrong-shape", "wrong-dtype")


def original_of(entry: Known) -> str | None:
    match = re.match(r"Duplicate of ([\w-]+)", entry.reason)
    return match[1] if match else None


def page(text: str, known: Sequence[Known]) -> str:
    limits = [entry for entry in known if entry.reason.startswith(LIMITATION)]
    bugs = [entry for entry in known if not original_of(entry) and entry not in limits]
    systems = sorted({bug.signature.system for bug in bugs})
    groups = {system: [bug for bug in bugs if bug.signature.system == system] for system in systems}
    counts = [_counts(f"[{system}](#{system})", group) for system, group in groups.items()]
    parts = [table(["System", "Bugs", "Silent", "With a report"], [*counts, _counts("All", bugs)])]
    for system, group in (groups | {"Limitations": limits} if limits else groups).items():
        ordered = sorted(group, key=lambda bug: (bug.signature.symptom not in SILENT, bug.reason))
        headings = ["Pass", "Symptom", "What goes wrong", "Case", "Upstream"]
        parts += [f"## {system}", table(headings, [_row(bug, known) for bug in ordered])]
    return f"{text[: text.index(MARK)]}{MARK}\n" + "\n\n".join(parts) + "\n"


def _counts(label: str, bugs: Sequence[Known]) -> list[str]:
    silent = sum(bug.signature.symptom in SILENT for bug in bugs)
    return [label, *map(str, (len(bugs), silent, sum(bool(bug.upstream) for bug in bugs)))]


def _row(bug: Known, known: Sequence[Known]) -> list[str]:
    examples = [bug, *(entry for entry in known if original_of(entry) == bug.id)]
    return [
        ", ".join(map(code, bug.signature.blame)) or f"({bug.signature.stage})",
        bug.signature.symptom.replace("-", " "),
        one_line(bug.reason.removeprefix(LIMITATION)),
        ", ".join(f"[{one.id.split('-')[-1]}](../{one.repro.relative_to(ROOT)})" for one in examples),
        f"[#{bug.upstream.rstrip('/').split('/')[-1]}]({bug.upstream})"
        if bug.upstream
        else "no report found",
    ]


if __name__ == "__main__":
    PAGE.write_text(page(PAGE.read_text("utf-8"), load_known(ROOT / DEFAULT_FILE)), "utf-8")
