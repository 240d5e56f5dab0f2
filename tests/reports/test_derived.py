"""Known findings that are kept without `repro.py` and `issue.md`."""

import json
import runpy
import shutil
from pathlib import Path

import pytest

from graphrift.reports.derived import whole_files
from graphrift.triage.known import load_known

BUG = "onnxscript-fca0fece"


@pytest.fixture
def bare(cli, sample):
    """A known file whose one example has only its record and its case."""
    cli("accept", sample / "run/findings" / BUG, "--reason", "Filed.")
    for name in ("repro.py", "issue.md"):
        Path("graphrift-known", BUG, name).unlink()
    return Path("graphrift-known", BUG)


def test_the_derived_script_fails_and_passes_with_the_guilty_pass_off(bare, monkeypatch):
    Path("repro.py").write_bytes(whole_files(bare)["repro.py"])
    with pytest.raises(AssertionError, match="Mismatched elements"):
        runpy.run_path("repro.py")
    monkeypatch.setattr("sys.argv", ["repro.py", "--off"])
    runpy.run_path("repro.py")


def test_replays_and_reports_show_the_script(cli, bare):
    assert cli("replay", bare, "--out", "run").status == 1
    assert cli("report", "run", "--out", "merged").status == 0
    for folder in ("run", "merged"):
        assert Path(folder, "known", BUG, "repro.py").read_bytes() == whole_files(bare)["repro.py"]
        assert "Copy issue.md" in Path(folder, "index.html").read_text()
    assert sorted(path.name for path in bare.iterdir()) == ["case.json", "finding.json"]


def test_a_known_hit_has_a_whole_folder(cli, bare, inline):
    model = Path(__file__).parents[1] / "fixtures/onnx/bugs/onnxscript_scatternd_add.onnxtxt"
    assert cli("check", model, "--route", "onnxscript", "--jobs", "1", "--out", "run").status == 0
    (folder,) = Path("run/findings").iterdir()
    assert json.loads((folder / "finding.json").read_bytes())["known"]
    assert (folder / "repro.py").read_text() in (folder / "issue.md").read_text()


def test_accept_follows_examples_that_were_moved(cli, bare, sample):
    shutil.move("graphrift-known", "kept")
    known = Path("graphrift-known.toml")
    known.write_text(known.read_text().replace('"graphrift-known/', '"kept/'))
    assert cli("accept", sample / "run", "--reason", "Filed too.").status == 0
    assert {entry.repro.parent.name for entry in load_known(known)} == {"kept"}
    assert not Path("graphrift-known").exists()
