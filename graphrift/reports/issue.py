"""`issue.md`: a draft for a person to file. It claims only what the finding records."""

import re

from graphrift.reports.markdown import block, code, one_line, prose, table
from graphrift.routes import tracker_of
from graphrift.routes.tracker import Tracker
from graphrift.triage.finding import Finding
from graphrift.triage.privacy import scrub
from graphrift.triage.pytorch_bar import WORDS as BAR

LONGEST_REPRO = 50_000
"""GitHub takes 65,536 characters in all."""
LONGEST_LOG = 4000

_PREAMBLE = re.compile(
    r"^(?:.*Status Message: |.*\[ONNXRuntimeError\] : \d+ : \w+ : )?"
    r"(?:.*\.(?:cc|h):\d+ [^()]*::\w+\([^()]*\)(?: const)? )?"
)

# The frames through which the worker ran the script's lines, and the marks under each line of a traceback.
_NOISE = re.compile(r'^(?:  File "graphrift/runner/execute\.py".*\n    .*|[ ^~]+)\n', re.MULTILINE)
_STAGE = re.compile(r'"<stage \d+>", line \d+')

_DOES = {
    "crash": "fails",
    "hang": "does not finish",
    "invalid-output": "produces invalid output",
    "wrong-shape": "gives a result of the wrong shape",
    "wrong-dtype": "gives a result of the wrong dtype",
    "wrong-value": "gives wrong values",
}


def issue_draft(finding: Finding, repro: str) -> str:
    tracker = tracker_of(finding.system)
    nightly = any(
        re.search(r"nightly|dev\d", f"{name} {version}") for name, version in finding.versions.items()
    )
    parts = {
        "summary": _summary(finding),
        "repro": _repro(repro),
        "expected": _expected(finding),
        "actual": "\n\n".join(filter(None, [_actual(finding), BAR.get(finding.bar)])),
        "evidence": _evidence(finding),
        "log": _log(finding),
        "environment": _environment(finding),
        "nightly": "See the versions below." if nightly else "Not tried.",
        "api": "Python",
        "provider": "Default CPU" if "CPUExecutionProvider" in repro else "See the script.",
    }
    pieces = [f"# {_title(finding, tracker)}", _chores(finding, tracker, repro)]
    for heading, names in tracker.sections:
        if texts := [parts[name] for name in names.split() if parts.get(name)]:
            pieces += [f"### {heading}", *texts]
    return "\n\n".join(pieces) + "\n"


def _title(finding: Finding, tracker: Tracker) -> str:
    title = tracker.prefix + prose(finding.title)
    if finding.symptom != "crash" or not finding.message:
        return title
    return f"{title}: {code(gist(scrub(finding.message), 110))}"


def gist(message: str, most: int) -> str:
    """The words that people search for, without the status code and the C++ signature before them."""
    line = one_line(message, 2000)
    return one_line(_PREAMBLE.sub("", line) or line, most)


def _chores(finding: Finding, tracker: Tracker, repro: str) -> str:
    """A comment, which GitHub does not show. Nothing from the finding may go in it."""
    chores = [f"Search {tracker.url or 'the tracker'} for a duplicate, and run the script once yourself."]
    if finding.disputed:
        chores.append("This is a dispute: graphrift's reference may be wrong. Check the specification first.")
    if finding.strict_values:
        chores.append("It needs --strict-values. The maintainers may well say that it works as intended.")
    if not finding.reduced:
        chores.append("The case is not fully reduced. A smaller one is likelier to be fixed.")
    if len(repro) > LONGEST_REPRO or _has_files(repro):
        chores.append("Attach repro.py, and the files beside it that it reads.")
    return "\n".join(["<!-- Before you file this:", *(f"- {c}" for c in (*chores, *tracker.chores)), "-->"])


def _has_files(repro: str) -> bool:
    return "Path(__file__)" in repro


def _summary(finding: Finding) -> str:
    ops = ", ".join(map(code, list(dict.fromkeys(finding.ops))[:12])) + ", …" * (len(set(finding.ops)) > 12)
    size = f"{finding.nodes} operator{'s' * (finding.nodes != 1)}"
    does = _DOES.get(finding.symptom, "fails")
    text = f"{code(finding.system)} {does} on a graph of {size}{f' ({ops})' * bool(ops)}."
    if finding.options:
        text += f" Options: {', '.join(code(f'{name}={value}') for name, value in finding.options.items())}."
    if finding.fill is not None:
        text += " It depends on what fresh memory holds, so the script has glibc fill that with one byte."
    if finding.strict_values:
        text += f" This is outside what the project promises of special values. {prose(finding.promise)}"
    if finding.against:
        text += f" {_regression(finding)}"
    if finding.rate < 1:
        text += f" It does not happen every time: {finding.rate:.0%} of runs in fresh processes failed."
    shrunk = f", and reduced from {finding.original_nodes} operators" * (
        finding.original_nodes > finding.nodes
    )
    return f"{text} Found with the fuzzer graphrift{shrunk}."


def _regression(finding: Finding) -> str:
    """Two builds of one version differ in nothing that has a name."""
    shared = [name for name in finding.against if name in finding.versions]
    names = [name for name in shared if finding.against[name] != finding.versions[name]]
    right, wrong = (
        ", ".join(code(f"{name} {versions[name]}") for name in names or shared)
        for versions in (finding.against, finding.versions)
    )
    build = "" if names else "another build of "
    return f"It is a regression: the same case is right with {build}{right}, and wrong with {wrong}."


def _repro(repro: str) -> str:
    text = "The script fails while the bug is alive, and exits with 0 once it is fixed."
    if _has_files(repro):
        text += " It reads the attached files from its own folder."
    if len(repro) > LONGEST_REPRO:
        return f"{text} It is too long to show here: see the attached `repro.py`."
    return f"{text}\n\n{block(repro, 'python')}"


def _expected(finding: Finding) -> str:
    if finding.against and not finding.witness:
        return "The result of the other version is expected. The reference of graphrift agrees with it."
    if finding.disputed or not finding.witness:
        return "The result of graphrift's reference is expected. No other implementation has confirmed it."
    text = f"The same result as from {prose(finding.witness)} is expected."
    # In an eager case, the framework's own eager run is the reference.
    return text if finding.case_kind == "native" else f"{text} The reference of graphrift agrees with it."


def _actual(finding: Finding) -> str:
    parts = [block(scrub(finding.message)[:LONGEST_LOG])] if finding.message else []
    if difference := finding.difference:
        tensor, expected, actual = (code(difference[key]) for key in ("tensor", "expected", "actual"))
        if expected != actual:
            parts.append(f"{tensor} should be {expected}, but is {actual}.")
        if elements := difference.get("elements"):
            rows = [[code(str(item[key])) for key in ("index", "expected", "actual")] for item in elements]
            parts += [
                f"The first elements of {tensor} that differ:",
                table(["Index", "Expected", "Actual"], rows),
            ]
    return "\n\n".join(parts)


def _evidence(finding: Finding) -> str:
    if not finding.blame:
        return f"No pass is named. {prose(finding.blame_note)}".strip()
    off = f"with {' and '.join(map(code, finding.blame))} off"
    rows = [
        ["`python repro.py`", _DOES.get(finding.symptom, "fails")],
        [f"`python repro.py --off`, {off}", "is right"],
    ]
    return table(["Run", "Result"], rows)


def _log(finding: Finding) -> str:
    log = _STAGE.sub('"repro.py"', _NOISE.sub("", scrub(finding.detail)))
    if not log.strip():
        return ""
    if len(log) > LONGEST_LOG:
        log = "…\n" + log[-LONGEST_LOG:].rstrip("\n").split("\n", 1)[-1]
    return f"<details><summary>Log</summary>\n\n{block(log)}\n\n</details>"


def _environment(finding: Finding) -> str:
    lines = [f"- {code(f'{name} {version}')}" for name, version in finding.versions.items()]
    return "\n".join([*lines, *([f"- Platform: {code(finding.platform)}"] if finding.platform else [])])
