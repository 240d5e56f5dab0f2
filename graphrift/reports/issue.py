"""`issue.md`: a draft for a person to file. It claims only what the finding records."""

import re
import textwrap
from collections.abc import Sequence

from graphrift.cases.script.case import ENDING
from graphrift.reports.markdown import block, code, one_line, prose, table, visible
from graphrift.reports.minimal import MINIMAL
from graphrift.routes import BUILT_IN
from graphrift.routes.tracker import Tracker
from graphrift.triage.calls import AND, THEN, chain
from graphrift.triage.catalogue import catalogued
from graphrift.triage.conditions import option_words
from graphrift.triage.finding import NAMED, Finding
from graphrift.triage.privacy import scrub
from graphrift.triage.pytorch_bar import WORDS as BAR

LONGEST_REPRO = 50_000
"""GitHub takes 65,536 characters in all."""
LONGEST_LOG = 4000

_PREAMBLE = re.compile(
    r"^(?:.*Status Message: |.*\[ONNXRuntimeError\] : \d+ : \w+ : )?"
    r"(?:.*\.(?:cc|h):\d+ [^()]*::\w+\([^()]*\)(?: const)? (?:\[with [^]]*\] )?)?"
)

# The frames through which the worker ran the script's lines, and the marks under each line of a traceback.
_NOISE = re.compile(r'^  File "[^"\n]*graphrift/(?:runner|routes)/\w+\.py".*\n    .*\n', re.MULTILINE)
_CARETS = re.compile(r"^ +[ ^~]+\n", re.MULTILINE)
_STAGE = re.compile(r'"<stage \d+>", line \d+')

# What could act as markup in a field that is pasted somewhere else than it was meant for.
_MARKUP = re.compile(
    r"<(?!(?:module|lambda|listcomp|genexpr|python|tmp)>)[A-Za-z/!?]|\]\(|```|~~~|(?<!^)(?<! )@\w|://|www\.",
    re.MULTILINE,
)

_ARCHITECTURES = {"x86_64": "X64", "AMD64": "X64", "aarch64": "ARM64", "arm64": "ARM64"}


def issue_draft(finding: Finding, repro: str, minimal: str = "") -> str:
    """`minimal` is the text of a `minimal.py` that was seen to fail."""
    tracker, script = finding.tracker, minimal or repro
    name = MINIMAL if minimal else "repro.py"
    log = _log(finding, name)
    parts = {
        "summary": _summary(finding),
        "repro": _script(script, name),
        "expected": _expected(finding),
        "actual": "\n\n".join(filter(None, [_actual(finding), BAR.get(finding.bar)])),
        "evidence": "\n\n".join(filter(None, [_evidence(finding), _optimized(finding)])),
        "log": _folded("Log", log),
        "environment": _environment(finding),
        **_answers(finding, repro),
    }
    bare = {
        "repro": _bare(script) if len(script) <= LONGEST_REPRO else f"See the attached {name}.",
        "log": _bare(log),
    }
    pieces = [f"# {_title(finding, tracker)}", _chores(finding, tracker, script, name)]
    for heading, names in tracker.sections:
        given = parts | bare if heading in tracker.code_fields else parts
        texts = [names[1:]] if names.startswith("=") else [given[name] for name in names.split()]
        if any(texts):
            pieces += [f"### {heading}", *filter(None, texts)]
    return "\n\n".join(pieces) + "\n"


def _bare(text: str) -> str:
    """For a field that the form sets as code. What could act as markup is indented, and so stays text."""
    text = visible(text).strip("\n")
    return textwrap.indent(text, "    ") if _MARKUP.search(text) else text


def _answers(finding: Finding, repro: str) -> dict[str, str]:
    """To the forms' short questions."""
    versions = [f"{name} {version}" for name, version in finding.versions.items()]
    project = re.sub(r"\W", "", finding.tracker.repository.rpartition("/")[2].lower())
    own = next((version for name, version in finding.versions.items() if name.startswith(project)), "")
    is_released = re.fullmatch(r"\d+(?:\.\d+)*(?:\.post\d+)?", own)
    system, _, machine = finding.platform.partition(" ")
    return {
        "nightly": "Yes" if any(re.search(r"nightly|dev\d", each) for each in versions) else "No",
        "api": "Python",
        "provider": "Default CPU" if "CPUExecutionProvider" in repro else "Other / Unknown",
        "installation": "Released Package" if is_released else "Other / Unknown",
        "source": "binary",
        "version": own and code(own),
        "python": code(finding.versions["python"]) if "python" in finding.versions else "",
        "system": prose(system.replace("Darwin", "Mac")),
        "distribution": prose(finding.distribution or system),
        "architecture": _ARCHITECTURES.get(machine, "Other / Unknown"),
    }


def _title(finding: Finding, tracker: Tracker) -> str:
    """A title is plain text on GitHub, but this line is Markdown for as long as it is in the draft."""
    is_told = finding.tag != finding.system
    title = tracker.prefix + f"[{prose(finding.tag)}] " * is_told + claim(finding)
    # A checker's words are about whichever node it tripped over, but better than none.
    is_bare = finding.symptom == "invalid-output" and finding.conditions.keys() <= {"constant"}
    is_raised = finding.error or finding.symptom == "crash" or finding.case_kind == "script"
    if not finding.message or not (is_raised or is_bare):
        return title
    # What a process printed before its signal follows on further lines.
    words = finding.words.partition("\n")[0] if finding.words.startswith("killed by") else finding.words
    return f"{title}: {code(gist(scrub(words), 90))}"


def claim(finding: Finding) -> str:
    """The title without its tag, as Markdown. An expression is set as code as a whole."""
    parts = re.split(f"({THEN}|{AND})", one_line(finding.subject))
    subject = "".join(each if each in (THEN, AND) or prose(each) == each else code(each) for each in parts)
    return f"{subject} {prose(one_line(finding.predicate))}"


def gist(message: str, most: int) -> str:
    """The words that people search for, without the status code and the C++ signature before them."""
    line = one_line(message, 2000)
    return one_line(_PREAMBLE.sub("", line) or line, most)


def _chores(finding: Finding, tracker: Tracker, script: str, name: str) -> str:
    """A comment, which GitHub does not show. Nothing from the finding may go in it."""
    chores = [f"Search {tracker.url or 'the tracker'} for a duplicate, and run the script once yourself."]
    if entry := catalogued(finding):
        advice = (
            f"It is reported at {entry.upstream}: do not file it again."
            if entry.upstream
            else "No report of it is on record."
        )
        chores.insert(
            0,
            f"graphrift's catalogue has this as {entry.id}. {entry.reason} {advice}".replace("--", "- -"),
        )
    if finding.disputed:
        chores.append("This is a dispute: graphrift's reference may be wrong. Check the specification first.")
    if finding.strict_values:
        chores.append("It needs --strict-values. The maintainers may well say that it works as intended.")
    if not finding.reduced:
        chores.append("The case is not fully reduced. A smaller one is likelier to be fixed.")
    if len(script) > LONGEST_REPRO or _has_files(script):
        chores.append(f"Attach {name}, and the files beside it that it reads.")
    return "\n".join(["<!-- Before you file this:", *(f"- {c}" for c in (*chores, *tracker.chores)), "-->"])


def _has_files(script: str) -> bool:
    return "(__file__)" in script


def _summary(finding: Finding) -> str:
    tracker, named = finding.tracker, finding.named
    ops = chain([*map(code, named[:12])], finding.graph) + " → …" * (len(named) > 12)
    subject = (
        ops
        if finding.nodes <= NAMED and ops
        else f"a graph of {finding.nodes} operators{f' ({ops})' * bool(ops)}"
    )
    if finding.case_kind == "script":
        subject = "the script below"
    does = prose(f"{finding.does} {finding.circumstances()}")
    text = f"With {prose(tracker.name or finding.system)}, {subject} {does}."
    if finding.nearby:
        text += f" It is right {_listed(list(map(prose, finding.nearby)), 'or')}."
    if finding.backends:
        labels = {one.name: one.label for one in tracker.backends}
        outcomes = [
            f"{labels.get(name) or code(f'backend={name!r}')} {prose(outcome)}"
            for name, outcome in finding.backends.items()
        ]
        told = _listed(outcomes, "and")
        text += f" {told[0].upper()}{told[1:]}."
    if finding.trigger is None and (own := _own_settings(finding)):
        text += (
            f" The script runs it {_listed(own, 'and')}, which is not the default. The default was not tried."
        )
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
    return f"{text}\n\nFound with the fuzzer graphrift{shrunk}."


def _own_settings(finding: Finding) -> list[str]:
    """The route's defaults that are not the project's."""
    route, tracker = BUILT_IN.get(finding.repro_route or finding.route), finding.tracker
    names = [
        name for name in tracker.defaults if route and name in route.options and name not in finding.options
    ]
    return [prose(option_words(name, route.options[name][0], tracker)) for name in names if route]


def _listed(parts: Sequence[str], last: str) -> str:
    return (
        f"{', '.join(parts[:-1])}{',' * (len(parts) > 2)} {last} {parts[-1]}" if len(parts) > 1 else parts[0]
    )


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


def _script(script: str, name: str) -> str:
    if len(script) > LONGEST_REPRO:
        return f"The script is too long to show here: see the attached `{name}`."
    note = "It reads the attached files from its own folder.\n\n" * _has_files(script)
    return note + block(script, "python")


def _expected(finding: Finding) -> str:
    if finding.against and not finding.witness:
        return "The result of the other version is expected. The reference of graphrift agrees with it."
    if finding.disputed or not finding.witness:
        return "The result of graphrift's reference is expected. No other implementation has confirmed it."
    text = f"The same result as from {prose(finding.witness)} is expected."
    # In an eager case, the framework's own eager run is the reference.
    return text if finding.case_kind == "native" else f"{text} The reference of graphrift agrees with it."


def _actual(finding: Finding) -> str:
    parts = [block(scrub(finding.words)[:LONGEST_LOG])] if finding.message else []
    if difference := finding.difference:
        tensor, expected, actual = (code(difference[key]) for key in ("tensor", "expected", "actual"))
        outputs = finding.graph.get("outputs", [])
        if (
            finding.case_kind != "script" and difference["tensor"] in outputs
        ):  # Scripts have other names for it.
            tensor = "the result" if len(outputs) == 1 else f"result {outputs.index(difference['tensor'])}"
        if expected != actual:
            parts.append(f"The type of {tensor} should be {expected}, but is {actual}.")
        if (elements := difference.get("elements")) and difference["tensor"] not in ENDING:
            rows = [[code(str(item[key])) for key in ("index", "expected", "actual")] for item in elements]
            parts += [
                f"The first elements of {tensor} that differ:",
                table(["Index", "Expected", "Actual"], rows),
            ]
    return "\n\n".join(parts)


def _evidence(finding: Finding) -> str:
    if finding.blame:
        return f"It fails with every pass on, and is right with {' and '.join(map(code, finding.blame))} off."
    return prose(finding.blame_note) if finding.blame_note.startswith("Switching") else ""


def _optimized(finding: Finding) -> str:
    return _folded("The graph that was made of the model", finding.optimized)


def _folded(summary: str, text: str) -> str:
    return text and f"<details><summary>{summary}</summary>\n\n{block(text)}\n\n</details>"


def _log(finding: Finding, script: str) -> str:
    detail = finding.log or _STAGE.sub(
        f'"{script}"', _NOISE.sub("", finding.tracker.unmarked(finding.detail))
    )
    log = _CARETS.sub("", scrub(detail)).strip("\n")
    if len(log) > LONGEST_LOG:
        log = "…\n" + log[-LONGEST_LOG:].split("\n", 1)[-1]
    return log if log.strip() else ""


def _environment(finding: Finding) -> str:
    lines = [f"- {code(f'{name} {version}')}" for name, version in finding.versions.items()]
    lines += [f"- Device: {code(finding.device)}"] if finding.device else []
    return "\n".join([*lines, *([f"- Platform: {code(finding.platform)}"] if finding.platform else [])])
