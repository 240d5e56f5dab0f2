"""Text from users, models and compilers stays text in everything that is written."""

import ast
import base64
import hashlib
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from graphrift.oracles.verdict import Trial, Verdict
from graphrift.reports.issue import issue_draft
from graphrift.reports.publish import publish
from graphrift.reports.repro import repro_files
from graphrift.reports.summary import Tally
from graphrift.routes import BUILT_IN
from graphrift.triage.blame import Blame
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.known import Known
from graphrift.triage.store import read_case

TEXTS = [
    "</pre></title></script><evil a='\"'>--> ]]> &lt;",
    '" evil="1" \' evil=\'1',
    "\n````\n<evil>\n# evil\n`` ![evil](//example.com/a.png) \\| <evil> | *evil* @evil #1",
    '"""\nevil()\n\\',
    "\x1b[31m\x00\x07\ud800\ufffe\u202eevil{{ 7 * 7 }}",
    "javascript:evil()",
]
pytestmark = pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def hostile(bug):
    def make(text):
        names = ("route", "stage", "system", "message", "detail", "blame_note", "witness", "platform")
        operation = {"op": text, "inputs": [text], "outputs": [f"{text}!"], "detail": text}
        element = {"index": [0], "expected": text, "actual": text}
        return bug(
            **dict.fromkeys(names, text),
            id="hostile",
            symptom="crash",
            ops=[text],
            blame=[text],
            versions={text: text},
            options={text: text},
            origin={"command": text},
            graph={"operations": [operation], "types": {text: text}, "outputs": [f"{text}!"]},
            difference={"tensor": text, "expected": text, "actual": "", "elements": [element]},
        )

    return make


@pytest.fixture
def published(hostile, add_run):
    def make(name, text):
        finding = hostile(text)
        known = replace(finding, id="known", symptom="hang")
        reasons = {"unsupported": {text: 1}}
        tally = Tally(2, 1, traced=1, fired={text: 1}, never_fired=[text], reasons=reasons, broken=text)
        files = dict.fromkeys(("repro.py", "issue.md"), text.encode(errors="replace"))
        run = {"routes": {text: tally}, "warnings": [text], "skipped": {"other": text}, "command": text}
        store = add_run(name, finding, known, files=files, **run)
        publish(store, [Known("known", known.signature, text, text, text)])
        return store.root

    return make


def structure(markdown):
    """The elements that Markdown makes, but for the code spans that keep words inert."""
    page = Page(MarkdownIt().enable(["table", "strikethrough"]).render(markdown))
    return [tag for tag in page.tags if tag != "code"]


def test_reports(published, text):
    folder, harmless = published("hostile", text), published("harmless", "evil")
    html = (folder / "index.html").read_text()
    page, plain = Page(html), Page((harmless / "index.html").read_text())
    assert page.tags == plain.tags
    assert [name for name, _ in page.attributes] == [name for name, _ in plain.attributes]
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
    assert text in page.text if text.isprintable() else "evil" in page.text
    script = html.partition("<script>")[2].partition("</script>")[0]
    assert f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'" in html

    def elements(root):
        return [element.tag for element in ElementTree.parse(root / "junit.xml").iter()]

    assert elements(folder) == elements(harmless)
    assert structure((folder / "summary.md").read_text()) == structure((harmless / "summary.md").read_text())


def test_issue_draft(hostile, text):
    draft = issue_draft(hostile(text), text)
    assert structure(draft) == structure(issue_draft(hostile("evil"), "evil"))
    assert draft.replace("\n", "").isprintable()
    inlines = [child for token in MarkdownIt().parse(draft) for child in token.children or ()]
    assert not any("@" in child.content or "#" in child.content for child in inlines if child.type == "text")


def test_repro_script(hostile, sample, text):
    case = read_case(Path(sample, "run/findings/onnxscript-fca0fece"))
    route = BUILT_IN["ort"]
    verdict = Verdict("failed", text, "crash", "run", text, witness=route.baseline._replace(label=text))
    diagnosis = Diagnosis(Trial(route, case), verdict, Blame((text,), text), True, 1.0, 1, 1)
    tree = ast.parse(repro_files(diagnosis, hostile(text))["repro.py"])
    assert "evil" in ast.get_docstring(tree)
    assert "evil" not in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
