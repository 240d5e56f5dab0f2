"""The known-findings file, as people edit it and as `graphrift accept` adds to it."""

import os
import re
from pathlib import Path

import pytest

from graphrift.errors import UsageError
from graphrift.triage.known import entry_for, load_known
from graphrift.triage.store import read_case, read_finding

GOOD = '''\
# Ours.
format = 1

[[finding]]
id = "first"
reason = """
[[finding]]
ops = not a key
"""
route = "onnxscript"
system = "onnxscript"
symptom = "wrong-value"
blame = ["ScatterAllStatic"]
ops = ["scatter_nd"]

[[finding]]
id = "second"
reason = "Naïve"
route = "ort"
system = "onnxruntime"
symptom = "crash"
error = "boom"
[finding.versions]
onnx = "1.24.0"
'''


def load(content):
    Path("k.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_known(Path("k.toml"))


def test_an_entry_matches_its_bug_whatever_the_example(bug):
    known = load(GOOD)
    again = bug(id="other", route="torch-onnx", nodes=2, origin={"seed": 9})
    assert entry_for(again, known).id == "first"
    assert entry_for(bug(blame=["Another"]), known) is None
    assert entry_for(bug(ops=["conv"]), known) is None
    assert entry_for(bug(ops=["scatter_nd", "relu"]), known) is None
    assert entry_for(bug(reduced=False), known) is None
    assert known[1].versions == {"onnx": "1.24.0"}


@pytest.mark.parametrize("text", ["\ufeff" + GOOD, GOOD.replace("\n", "\r\n"), GOOD.rstrip()])
def test_other_editors_give_the_same_entries(text):
    assert load(text) == load(GOOD)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ('error = "boom"', "error = boom", 22, "not valid TOML"),
        ('onnx = "1.24.0"', 'onnx = """1', 24, "not valid TOML"),
        ("format = 1", "format = 2", 2, "needs a newer graphrift"),
        ("format = 1", "format = true", 2, "format = 1"),
        ("format = 1", "format = 1\nextra = 1", 3, "unknown key 'extra'"),
        ('ops = ["scatter_nd"]', 'ops = "scatter_nd"', 14, "`ops` must be a list"),
        ('ops = ["scatter_nd"]', "ops = [\n1,\n]", 14, "`ops` must be a list"),
        ('reason = "Naïve"', 'reasons = "x"', 18, "did you mean `reason`"),
        ('reason = "Naïve"\n', "", 16, "needs a `reason`"),
        ('id = "second"', 'id = "first"', 17, "an earlier entry has the id 'first'"),
        ('symptom = "crash"', 'symptom = "Crash"', 21, "must be one of"),
        ('error = "boom"', "", 16, "would hide other bugs"),
        ('onnx = "1.24.0"', "onnx = 1.24", 23, "`versions` must be a table of text"),
        ('[[finding]]\nid = "second"', '[[findings]]\nid = "second"', 16, "did you mean `finding`"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_mistake_gets_its_line_and_cause(old, new, line, cause, newline):
    with pytest.raises(UsageError, match=rf"^k.toml, line {line}: .*{re.escape(cause)}"):
        load(GOOD.replace(old, new).replace("\n", newline))


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("cp1252", 18)])
def test_another_encoding_is_named(encoding, line):
    with pytest.raises(UsageError, match=f"line {line}: .*save the file as UTF-8"):
        load(GOOD.encode(encoding))


def test_the_default_file_is_optional_but_a_named_one_is_not(cli):
    assert load_known(None) == ()
    assert cli("fuzz", "--route", "ort", "--known", "absent.toml").status == 2
    Path("graphrift-known.toml").write_text("format = 1\nfinding = 3\n")
    done = cli("fuzz", "--route", "ort")
    assert (done.status, "graphrift-known.toml, line 2" in done.err) == (2, True)


def test_accepting_keeps_every_byte_and_adds_each_bug_once(cli, add_run, bug):
    before = ("\ufeff" + GOOD.replace("\n", "\r\n") + "# No line end").encode()
    load(before)
    add_run("run", bug(), bug(blame=["Another"]), bug(ops=["conv"], disputed=True))
    reason = 'Said "no"\\\n[[finding]]\x1b\x7f 🙂'
    done = cli(
        "accept", "run", "--reason", reason, "--upstream", "https://example.com/1", "--known", "k.toml"
    )
    assert (done.status, "is known already, as first" in done.out) == (0, True)

    after = Path("k.toml").read_bytes()
    assert after.startswith(before)
    assert after.count(b"\n") == after.count(b"\r\n")
    _, _, entry = load_known(Path("k.toml"))
    assert (entry.reason, entry.upstream) == (reason, "https://example.com/1")
    assert entry.signature == bug(blame=["Another"]).signature
    assert cli("accept", "run", "--reason", "again", "--known", "k.toml").status == 0
    assert Path("k.toml").read_bytes() == after


def test_the_file_and_its_repros_move_together(cli, add_run, bug):
    add_run("run", bug())
    assert cli("accept", "run", "--reason", "r", "--known", "a/known.toml").status == 0
    os.rename("a", "b")
    (entry,) = load_known(Path("b/known.toml"))
    assert read_finding(entry.repro).known
    assert [operation.op for operation in read_case(entry.repro).operations()] == ["scatter_nd"]


def test_what_cannot_be_accepted_leaves_no_file(cli, add_run, bug):
    store = add_run("run", bug(disputed=True))
    add_run("good", bug())
    for folder, reason in [
        ("run", "r"),
        (store.folder(bug(disputed=True)), "r"),
        ("none", "r"),
        ("good", " "),
    ]:
        assert cli("accept", folder, "--reason", reason).status == 2
    assert not list(Path().glob("graphrift-known*"))
