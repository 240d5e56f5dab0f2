"""Faults planted in a route are found, classified and reduced, and the campaign goes on."""

import json
import shutil
import subprocess
import sys

import pytest

SYMPTOMS = {
    "value": "wrong-value",
    "dtype": "wrong-dtype",
    "shape": "wrong-shape",
    "count": "invalid-output",
    "exception": "crash",
    "segfault": "crash",
    "hang": "hang",
}


def findings(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("findings/*/finding.json"))]


@pytest.mark.parametrize("fault", SYMPTOMS)
def test_fault_is_found_classified_and_reduced(warm_command, planted_plugin, tmp_path, fault):
    route = f"planted-{fault}"
    cases = 12 if fault == "hang" else 30
    done = warm_command(
        *("fuzz", "--plugin", planted_plugin, "--route", route, "--generator", "random", "--seed", 1),
        *("--cases", cases, "--nodes", 6, "--jobs", 1, "--out", "run"),
    )
    assert done.returncode == 1, done.stdout + done.stderr

    tally = json.loads((tmp_path / "run/summary.json").read_text())["routes"][route]
    assert tally["cases"] == cases
    assert tally["passed"] > 3
    assert tally["harness_error"] == 0
    found = findings(tmp_path / "run")
    assert 1 <= len(found) <= 2  # The fault strikes on two operators.
    assert sum(finding["hits"] for finding in found) == tally["failed"]
    for finding in found:
        assert (finding["symptom"], finding["stage"], finding["route"]) == (SYMPTOMS[fault], "compile", route)
        assert finding["nodes"] <= 3 < finding["original_nodes"]
        assert finding["reduced"]

    script = shutil.copy(tmp_path / "run/findings" / found[0]["id"] / "repro.py", tmp_path)
    repro = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert repro.returncode != 0
    assert "expected" in repro.stdout


def test_a_repro_passes_once_the_fault_is_gone(warm_command, planted_plugin, tmp_path):
    warm_command(
        *("fuzz", "--plugin", planted_plugin, "--route", "planted-two-passes", "--generator", "random"),
        *("--seed", 1, "--cases", 20, "--jobs", 1, "--out", "run"),
    )
    script = next(tmp_path.glob("run/findings/*/repro.py"))
    assert len(script.read_text().splitlines()) < 70
    failing = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert "AssertionError" in failing.stderr
    assert subprocess.run([sys.executable, script, "--off"], capture_output=True).returncode == 0


def test_jobs_and_shards_do_not_change_what_is_found(command, planted_plugin, tmp_path):
    def run(out, *arguments):
        command(
            *(
                "fuzz",
                "--plugin",
                planted_plugin,
                "--route",
                "planted-exception",
                "--seed",
                7,
                "--cases",
                60,
            ),
            *("--out", out, *arguments),
        )
        tally = json.loads((tmp_path / out / "summary.json").read_text())["routes"]["planted-exception"]
        counts = {key: value for key, value in tally.items() if isinstance(value, int)}
        return counts, {finding["id"]: finding["hits"] for finding in findings(tmp_path / out)}

    alone = run("one", "--jobs", 1)
    assert alone[0]["cases"] == 60
    assert alone[1]
    assert run("two", "--jobs", 2) == alone
    run("shards", "--jobs", 1, "--shard", "1/2")
    assert run("shards", "--jobs", 1, "--shard", "2/2") == alone


def test_the_printed_command_repeats_the_case(warm_command, planted_plugin, tmp_path):
    warm_command(
        *("fuzz", "--plugin", planted_plugin, "--route", "planted-exception", "--seed", 3, "--cases", 40),
        *("--feedback", "--jobs", 1, "--out", "night"),
    )
    (finding,) = findings(tmp_path / "night")
    # A draft names the plugin without the user's folders.
    arguments = [
        planted_plugin if a.endswith("planted.py") else a for a in finding["origin"]["command"].split()
    ]
    assert warm_command(*arguments[1:], "--jobs", 1, "--out", "again").returncode == 1
    (again,) = findings(tmp_path / "again")
    assert (again["id"], again["original_nodes"], again["graph"]) == (
        finding["id"],
        finding["original_nodes"],
        finding["graph"],
    )


@pytest.mark.parametrize(
    ("route", "cause"), [("planted-idle", "leave no results"), ("planted-refusing", "nothing was tested")]
)
def test_a_run_that_tests_nothing_exits_with_3(warm_command, planted_plugin, route, cause):
    done = warm_command(
        "fuzz", "--plugin", planted_plugin, "--route", route, "--cases", 5, "--jobs", 1, "--exit-zero"
    )
    assert done.returncode == 3
    assert cause in done.stderr


def test_a_sound_route_exits_with_0(command, planted_plugin):
    done = command(
        "fuzz", "--plugin", planted_plugin, "--route", "planted-none", "--cases", 20, "--seed", 1, "--jobs", 1
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_known_bug_is_counted_without_being_reduced_again(warm_command, planted_plugin, tmp_path):
    fuzz = ("fuzz", "--plugin", planted_plugin, "--route", "planted-exception", "--cases", 25, "--jobs", 1)
    warm_command(*fuzz, "--seed", 1, "--out", "first")
    (accepted,) = findings(tmp_path / "first")
    assert warm_command("accept", f"first/findings/{accepted['id']}", "--reason", "planted").returncode == 0

    assert warm_command(*fuzz, "--seed", 2, "--out", "second").returncode == 0
    (hit,) = findings(tmp_path / "second")
    tally = json.loads((tmp_path / "second/summary.json").read_text())["routes"]["planted-exception"]
    assert (hit["id"], hit["known"], hit["hits"]) == (accepted["id"], True, tally["failed"])
    assert hit["origin"] == accepted["origin"]
    assert (tmp_path / "second/findings" / hit["id"] / "repro.py").exists()
    assert warm_command(*fuzz, "--seed", 2, "--out", "third", "--no-known").returncode == 1


def test_a_failure_that_its_repro_does_not_show_is_no_finding(warm_command, planted_plugin, tmp_path):
    arguments = ("--route", "planted-in-workers", "--generator", "pattern/gelu-with-tanh", "--cases", 2)
    warm_command("fuzz", "--plugin", planted_plugin, *arguments, "--seed", 1, "--jobs", 1, "--out", "run")
    tally = json.loads((tmp_path / "run/summary.json").read_text())["routes"]["planted-in-workers"]
    assert "a failure that its own repro does not show" in tally["reasons"]["inconclusive"]
    assert not findings(tmp_path / "run")
