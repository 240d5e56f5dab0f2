"""The manual's links lead somewhere, and its commands have the options that it gives them."""

import re
import shlex
from pathlib import Path

import pytest

from graphrift.cli import graphrift
from graphrift.emit.rewrites import REWRITES
from graphrift.generators import GENERATORS
from graphrift.routes import BUILT_IN

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@each_page
def test_commands_have_their_options(page):
    for line in re.findall(
        r"(?:^|`|\$ )graphrift ((?:\w+ --|\w+ \S+ --)[^`\n]*)", page.read_text(), re.MULTILINE
    ):
        command, *words = shlex.split(line, comments=True)
        offered = {name for option in graphrift.commands[command].params for name in option.opts}
        assert {word for word in words if word.startswith("--")} <= {*offered, "--help"}, line


@pytest.mark.parametrize(
    ("page", "names"),
    [
        (
            "routes.md",
            [*BUILT_IN, *REWRITES, *(name for route in BUILT_IN.values() for name in route.options)],
        ),
        ("generators.md", [name.partition("/")[0] for name in GENERATORS]),
    ],
)
def test_registered_names_are_described(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert not {name for name in names if f"`{name}`" not in text}
