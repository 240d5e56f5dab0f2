"""Advice on `--output`. Workers give it too, so this imports nothing of the loaders."""

from collections.abc import Sequence
from difflib import get_close_matches


def no_such_value(name: str, known: Sequence[str], otherwise: Sequence[str]) -> str:
    near = get_close_matches(name, known, 5) or otherwise[:10]
    return f"has no value {name!r} for --output; try {', '.join(near)}"
