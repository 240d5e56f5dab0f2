"""A run may have been downloaded, or damaged. Nothing in it is executed, and no link in it is followed."""

import errno
import json
import shutil
from pathlib import Path

import pytest

from graphrift.triage.store import Store

PLANTED = "__import__('pathlib').Path({!r}).touch()"


def test_an_option_is_never_executed(cli, add_run, bug, tmp_path):
    code = PLANTED.format(str(tmp_path / "executed"))
    for number, (route, options) in enumerate(
        [
            ("onnx-version", {"opset": f"{code} or 18"}),
            ("onnx-tvm", {"passes": [f"FoldConstant(); {code}; x"]}),
            ("ort", {"off": ["A --xla_dump_to=here"]}),
        ]
    ):
        for reduced in (True, False):
            add_run(folder := f"r{number}{reduced}", bug(repro_route=route, options=options, reduced=reduced))
            done = cli("replay", folder)
            assert (done.status, "cannot be run" in done.out, "does not offer" in done.out) == (3, True, True)
    assert not Path("executed").exists()


def test_a_name_is_never_executed(cli, add_run, bug, tmp_path):
    case = add_run("run", bug()).folder(bug()) / "case.json"
    name = json.loads(case.read_bytes())["graph"]["inputs"][0]
    hostile = f'x""" + str({PLANTED.format(str(tmp_path / "executed"))}) + """'
    case.write_text(case.read_text().replace(json.dumps(name), json.dumps(hostile)))
    done = cli("replay", "run")
    assert (done.status, "only a plain name may stand" in done.out) == (3, True)
    assert not Path("executed").exists()


@pytest.fixture
def outside():
    Path("outside").mkdir()
    Path("outside/secret").write_text("hunter2")
    yield Path("outside").absolute()
    assert [(path.name, path.read_text()) for path in Path("outside").iterdir()] == [("secret", "hunter2")]


def test_a_staging_folder_that_is_a_link_is_replaced(cli, add_run, outside):
    add_run("run")
    Path("run/.staging").rmdir()
    Path("run/.staging").symlink_to(outside)
    assert cli("report", "run", "--out", "run").status == 0
    assert not Path("run/.staging").is_symlink()


def test_leftovers_are_never_followed_or_moved_out(add_run, outside):
    add_run("run")
    Path("run/.staging/findings=linked").symlink_to(outside)
    Path("run/.staging/..=escaped").mkdir()
    Store.create(Path("run"))
    assert not [*Path("run/.staging").iterdir(), *Path("run/findings").iterdir(), *Path().glob("escaped")]


@pytest.mark.parametrize(
    "place", ["FINDING/notes.txt", "FINDING/finding.json", "FINDING", "findings", "runs", "replays", ".lock"]
)
def test_no_link_is_followed(cli, add_run, bug, outside, place):
    link = Path("run", place.replace("FINDING", f"findings/{bug().id}"))
    add_run("run", bug())
    target = outside / "secret" if "." in link.name else outside
    if link.exists():
        shutil.move(link, "aside")
        target = Path("aside").absolute()
    link.symlink_to(target)
    for command in (["report", "run", "--out", "m"], ["accept", "run", "--reason", "r"], ["replay", "run"]):
        done = cli(*command)
        assert (done.status, f"{link} is a link" in done.err) == (2, True), done
    assert not [*Path().glob("m/findings/*"), *Path().glob("graphrift-known*")]


def places(form, path=()):
    """The first item of a list stands for all."""
    yield path
    if isinstance(form, dict | list):
        for key in form if isinstance(form, dict) else range(len(form[:1])):
            yield from places(form[key], (*path, key))


@pytest.mark.parametrize("pattern", ["findings/*fece/finding.json", "runs/*7bba1d.json", "replays/4*.json"])
def test_a_value_of_the_wrong_type_is_named_or_harmless(cli, sample, pattern):
    for other in [*sample.glob("run/findings/*[!e]"), *sample.glob("run/runs/*[!d].json")]:
        shutil.rmtree(other) if other.is_dir() else other.unlink()
    (path,) = (sample / "run").glob(pattern)
    whole, refused = path.read_text(), 0
    for place in list(places(json.loads(whole)))[1:]:
        for wrong in (None, "text", [[]]):
            form = inner = json.loads(whole)
            for key in place[:-1]:
                inner = inner[key]
            if type(inner[place[-1]]) is str is type(wrong) and place[-1] not in (
                "at",
                "started",
                "found_at",
            ):
                continue
            inner[place[-1]] = wrong
            path.write_text(json.dumps(form))
            done = cli("report", sample / "run", "--out", sample / "run")
            assert "bug in graphrift" not in done.err, (place, wrong, done.err)
            refused += done.status == 2 and path.name in done.err
    assert refused >= 10


@pytest.mark.parametrize("depth", [400, 100_000])
def test_deep_nesting_is_refused(cli, add_run, bug, depth):
    nested = "[" * depth + "]" * depth
    record = add_run("run", bug()).folder(bug()) / "finding.json"
    Path("k.toml").write_text(f"format = 1\nfinding = {nested}\n")
    done = cli("report", "run", "--out", "m", "--known", "k.toml")
    assert (done.status, "k.toml" in done.err) == (2, True)
    record.write_text(record.read_text().replace('"options": {', f'"options": {{"deep": {nested}}}, "x": {{'))
    done = cli("report", "run", "--out", "m")
    assert (done.status, "finding.json" in done.err) == (2, True)


@pytest.mark.parametrize("room", range(9))
def test_accept_on_a_full_disk_leaves_nothing(cli, add_run, bug, monkeypatch, room):
    add_run("run", bug(), bug(blame=["Another"]))
    write, writes = Path.write_bytes, iter(range(room))

    def write_bytes(path, content):
        if next(writes, None) is None:
            write(path, content[:5])
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    done = cli("accept", "run", "--reason", "r")
    assert (done.status, "No space left" in done.err) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["run"]
