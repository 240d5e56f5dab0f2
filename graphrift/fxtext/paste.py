"""Undoes what terminals, loggers, chat and Markdown add to printed text. Line numbers are kept."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_INVISIBLE = str.maketrans(
    dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f\u3000", " ") | dict.fromkeys("\ufeff\u200b\x1a", "")
)
_CURLY_QUOTES = {'"': re.compile("[\u201c\u201d\u201e]"), "'": re.compile("[\u2018\u2019]")}

_LEVEL = r"(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_TIME = rf"(?:(?:\d{{4}}-)?\d\d-\d\d[ T])?{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?"
# None of these can start a line of a graph, so any run of them can go.
_PREFIX_PARTS = [
    rf"[VDIWEF]\d{{4}}\ {_CLOCK}\ +\d+\ \S+:\d+\]",  # TORCH_LOGS
    r"\[!?[\d-]+/[\d/_-]+\]",  # Dynamo's compile id
    r"\[\d+,\d+\]<std(?:out|err)>:",  # mpirun
    rf"\[(?:rank\d+|default\d+|__\w+|{_LEVEL}|{_TIME}|[\w/.]+\.py:\d+)\]:?",
    rf"{_TIME}(?:\ -\ [\w.]+(?=\ -\ ))?(?:\ -(?=\ ))?",
    rf"{_LEVEL}(?::[\w.]+:|:|\ -|(?=\ +[^\ =:]))",
    r"torch\.[\w.]+:(?=\ \[)",  # a logger's name
    r"\([\w\ ]+\ pid=\d+\)",  # Ray and vLLM workers
    r">(?=[\ >]|$)",  # a quoted mail or Markdown block
    r"E(?=\ {3}|$)",  # pytest's report of an exception
]
_PREFIX = re.compile(rf"\s*+(?:\ {{0,2}}(?:{'|'.join(_PREFIX_PARTS)}))++")
# What tells the processes of one log apart, in a prefix.
_WRITER = re.compile(r"\[(?:rank|default|\d++,)\d++\]|pid=\d++|(?<= )\d++(?= \S+:\d+\])")
_HEADER_START = re.compile(r"(?<![\w.])(?:def \w++\(|graph\(\):)")
_HEADER_INSIDE = re.compile(r"(?:def \w++\((?:self\b.*:)?|graph\(\):)$")
_MAX_PREFIX = 300

_FENCE = re.compile(r"(?:`{3,}|~{3,})[ \w+-]*$")
_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")


@dataclass(frozen=True)
class Line:
    number: int
    indent: int
    text: str
    fence: bool = False


def clean_lines(text: str) -> list[list[Line]]:
    """The lines of `text` that hold anything but a comment, apart for each process that wrote some."""
    # `str.splitlines` also breaks at form feeds and the like, where an editor's line count does not.
    prefixes, rows = zip(*map(_clean, re.split(r"\r{0,2}\n|\r", _unquote(text))))
    writers = [found[0] if (found := _WRITER.search(prefix[:_MAX_PREFIX])) else "" for prefix in prefixes]
    streams: dict[str, list[Line]] = {}
    lines = streams.setdefault(next(filter(None, writers), ""), [])
    for number, (writer, row) in enumerate(zip(writers, _strip_header_prefix(rows)), start=1):
        # A logger marks only the first line of a message.
        lines = streams.setdefault(writer, []) if writer else lines
        content = row.lstrip()
        indent = len(row) - len(content)
        if _FENCE.match(content):
            lines.append(Line(number, indent, content, fence=True))
            continue
        # Chat users put the fence, or single backticks, on the same line as the code.
        code = content.strip("`")
        if code and not code.startswith("#"):
            lines.append(Line(number, indent, code.strip()))
        if content.endswith("```"):
            lines.append(Line(number, indent, "```", fence=True))
    return list(streams.values())


def _unquote(text: str) -> str:
    """A notebook shows `gm.code` as one string literal, with `\\n` for its line breaks."""
    literal = text.strip("\ufeff \t\r\n")
    if _STRING.fullmatch(literal):
        try:
            return str(ast.literal_eval(literal))
        except (SyntaxError, ValueError):
            return text
    return text


def _clean(row: str) -> tuple[str, str]:
    """A logger's prefix, and the rest."""
    row = _COLOUR.sub("", row).translate(_INVISIBLE).rstrip()
    if not row.isascii():
        for straight, curly in _CURLY_QUOTES.items():
            # Beside straight quotes, curly ones are the content of a string.
            if straight not in row:
                row = curly.sub(straight, row)
    prefix = _PREFIX.match(row)
    return (prefix[0], row[prefix.end() :]) if prefix else ("", row)


def _strip_header_prefix(rows: Sequence[str]) -> Sequence[str]:
    """Learns an unknown logger's prefix from what stands before a graph's first line."""
    for row in rows:
        start = header.start() if (header := _HEADER_START.search(row, 0, _MAX_PREFIX)) else 0
        prefix = row[:start].strip().strip("`") if start > 0 else ""
        if prefix not in ("", "async") and not prefix.startswith("#") and _HEADER_INSIDE.match(row, start):
            # Times, process ids and line numbers change from row to row, and so may their padding.
            words = re.findall(r"\d+|[^\d\s]+", prefix)
            learned = re.compile(
                "".join(r"\s*+" + (r"\d++" if word.isdecimal() else re.escape(word)) for word in words)
            )
            return [row[found.end() :] if (found := learned.match(row)) else row for row in rows]
    return rows
