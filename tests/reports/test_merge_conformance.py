"""`graphrift report` on conformance runs."""

from pathlib import Path

from graphrift.reports.conformance_matrix import Column, Result, read, save
from graphrift.triage.store import Store

PASSED = Result("passed")


def add_cells(store, cells, route="onnxscript", version="1"):
    with store.locked():
        save(store, {route: Column({"onnx": version}, "full", "suite", finished=True, cells=cells)})


def test_cells_are_pooled_and_link_to_the_merged_finding(cli, add_run, bug):
    add_cells(add_run("a", bug(id="first")), {"add/float32/plain": Result("wrong", "", "findings/first")})
    add_cells(add_run("b", bug(id="second")), {"mul/float32/plain": Result("wrong", "", "findings/second")})
    add_cells(add_run("c"), {"add/float32/plain": PASSED}, route="ort")
    assert cli("report", "a", "--out", "m").status == 1
    assert cli("report", "b", "c", "--out", "m").status == 1

    assert [finding.id for finding in Store(Path("m")).findings()] == ["first"]
    wrong = Result("wrong", "", "findings/first")
    assert {route: column.cells for route, column in read(Path("m")).items()} == {
        "onnxscript": {"add/float32/plain": wrong, "mul/float32/plain": wrong},
        "ort": {"add/float32/plain": PASSED},
    }
    assert "findings/first/repro.py" in Path("m/conformance.html").read_text()
    assert 'href="conformance.html"' in Path("m/index.html").read_text()

    before = Path("m/conformance.json").read_bytes()
    cli("report", "a", "b", "c", "m", "--out", "m")
    assert Path("m/conformance.json").read_bytes() == before


def test_cells_of_different_versions_are_not_mixed(cli, add_run):
    add_cells(add_run("a"), {"add/float32/plain": PASSED})
    add_cells(add_run("b"), {"mul/float32/plain": PASSED}, version="2")
    assert cli("report", "a", "b", "--out", "m").status == 0
    (old,), (new,) = (read(Path(folder)).values() for folder in "ab")
    assert read(Path("m")) == {"onnxscript (onnx 1)": old, "onnxscript": new}
    assert cli("report", "m", "a", "--out", "again").status == 0
    assert read(Path("again")) == {"onnxscript": old, "onnxscript (onnx 2)": new}


def test_runs_without_cells_get_no_matrix(cli, add_run):
    add_run("a")
    assert cli("report", "a", "--out", "m").status == 0
    assert not list(Path("m").glob("conformance.*"))
