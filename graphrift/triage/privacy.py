"""Keeping the user's name and folders out of what may be posted in public."""

import getpass
import re
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import graphrift


@cache
def _rewrites() -> list[tuple[re.Pattern[str], str]]:
    folders = {
        str(Path(graphrift.__file__).parent): "graphrift",
        sys.prefix: "<python>",
        sys.base_prefix: "<python>",
        tempfile.gettempdir(): "<tmp>",
        str(Path.cwd()): ".",
        str(Path.home()): "~",
    }
    rewrites = [(r"(?:/[^\s/\"':]++){0,64}/(?:site|dist)-packages/", "")]
    rewrites += [
        (rf"(?<![\w.]){re.escape(folder)}(?![\w.-])", folders[folder])
        for folder in sorted(folders, key=len, reverse=True)
        if folder != "/"
    ]
    rewrites.append((r"/(?:home|Users)/[^\s/\"']+", "~"))
    with suppress(KeyError, OSError):
        # Only inside a path: a name such as `test` or `root` is an ordinary word anywhere else.
        rewrites.append((rf"(?<=[/_-]){re.escape(getpass.getuser())}(?=/)", "user"))
    return [(re.compile(pattern), replacement) for pattern, replacement in rewrites]


def scrub(text: str) -> str:
    for pattern, replacement in _rewrites():
        text = pattern.sub(replacement, text)
    return text.encode(errors="replace").decode()
