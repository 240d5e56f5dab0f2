"""Markdown in which text from users, models and compilers stays text."""

import re

from graphrift.reports.printable import escaped

# No markup, mention, issue number or address can be spelled with these alone.
_PLAIN_WORD = re.compile(
    r"""[("']?(?!www\.|GH-)[^\W_](?:[\w.,+=%'-]*[^\W_])?[.,:;%)"'?]*|[→…]""", re.IGNORECASE
)


def visible(text: str) -> str:
    """Lines and tabs stay. Colour codes go, and other control characters are spelled out."""
    text = re.sub(r"\x1b\[[\d;]*m", "", text).replace("\r\n", "\n")
    return escaped(text, keep="\n\t")


def one_line(text: str, most: int = 300) -> str:
    line = " ".join(visible(text).split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def code(text: str) -> str:
    line = one_line(text, 1000) or " "
    ticks, gap = _ticks(line, 1), " " * ("`" in line)
    return f"{ticks}{gap}{line}{gap}{ticks}"


def prose(text: str) -> str:
    """One line, with each word that Markdown or GitHub might act on set as code."""
    words = re.findall(r"\S*[\[(][-\d., ]+[\])]\S*|\S+", one_line(text, 1000))  # A list of numbers is one.
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else code(word) for word in words)


def written(text: str) -> str:
    """What a person wrote, such as a reason. Its own code spans stay, and nothing else in it is markup."""
    pieces = re.split(r"`([^`]+)`", one_line(text, 1000))
    for place, piece in enumerate(pieces):
        if place % 2:
            pieces[place] = code(piece)
        elif found := re.fullmatch(r"((?:'s\b|[-.,:;)?])* ?)(.*?)( ?\(?)", piece):
            inner = prose(found[2])
            # Two spans that touch would be read as one.
            before, after = found[1] or " " * (inner[:1] == "`"), found[3] or " " * (inner[-1:] == "`")
            pieces[place] = before + inner + after or " "
    return "".join(pieces).strip()


def link(address: str) -> str:
    """Only to an issue on GitHub. Any other address stays text."""
    found = re.fullmatch(r"https://github\.com/([A-Za-z0-9-]+/[A-Za-z0-9.-]+)/(?:issues|pull)/(\d+)", address)
    return f"[{found[1]} {found[2]}]({address})" if found else prose(address)


def block(text: str, language: str = "text") -> str:
    fence = _ticks(text := visible(text).rstrip("\n"), 3)
    return f"{fence}{language}\n{text}\n{fence}"


def table(headings: list[str], rows: list[list[str]]) -> str:
    """The cells are Markdown already."""
    lines = [headings, ["---"] * len(headings), *rows]
    # A backslash of the text's own would undo the one that protects the bar after it.
    cells = (
        [re.sub(r"(\\?)\|", lambda m: r"\ \|" if m[1] else r"\|", cell) for cell in row] for row in lines
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
