"""The bugs that graphrift's own campaigns have found. It annotates a finding, and never makes one known."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import graphrift
from graphrift.triage.finding import Finding
from graphrift.triage.known import Known, entry_for, load_known

# In a checkout this is a link to the project's own known findings. A wheel holds a copy, without examples.
FILE = Path(graphrift.__file__).parent / "catalogue.toml"
DUPLICATE = "Duplicate of "
"""How the reason of an entry starts that is another way to one bug."""


@cache
def _entries() -> tuple[Known, ...]:
    return load_known(FILE) if FILE.exists() else ()


def original_of(entry: Known) -> str:
    return entry.reason.removeprefix(DUPLICATE).split()[0].rstrip(":.,") * entry.reason.startswith(DUPLICATE)


def catalogued(finding: Finding) -> Known | None:
    """For a duplicate, the entry of its bug."""
    entry = None if finding.disputed else entry_for(finding, _entries())
    return entry and next((other for other in _entries() if other.id == original_of(entry)), entry)


def annotated(finding: Finding) -> Finding:
    """With what today's catalogue says of it. A word from another version's stays, if this one has none."""
    if (entry := catalogued(finding)) is None:
        return finding
    finding = replace(finding, catalogue={"id": entry.id, "reason": entry.reason, "upstream": entry.upstream})
    return finding.ranked()
