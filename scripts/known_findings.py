"""Add judged findings to the project's known findings, and rewrite their list. No compiler runs.

    python scripts/known_findings.py [VERDICTS.tsv ...]

A line of verdicts has, between tabs: a finding's folder; `bug`, `missing feature`, `duplicate of ID` or
`false alarm`; one sentence on what is wrong; and the address of an upstream report, if there is one. What an
entry covers already is passed over, so a file can be given again.
"""

import json
import re
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from graphrift.errors import UsageError
from graphrift.reports.derived import DRAFT, whole_files
from graphrift.reports.issue import claim
from graphrift.reports.markdown import link, table, written
from graphrift.reports.minimal import MINIMAL
from graphrift.routes import BUILT_IN
from graphrift.triage.accept import HEADER, entry_text
from graphrift.triage.calls import calls_of
from graphrift.triage.catalogue import DUPLICATE, original_of
from graphrift.triage.finding import DRAWN_NODES, Finding
from graphrift.triage.known import DEFAULT_FILE, Known, entry_for, load_known, parse_known
from graphrift.triage.priority import MISSING, PRIORITIES
from graphrift.triage.store import RECORD, json_bytes, read_case, read_files, read_finding

ROOT = Path(__file__).resolve().parent.parent
HOME = Path("suites/known")
PAGE = HOME / "README.md"
MARK = "<!-- scripts/known_findings.py writes the rest of this page. -->\n"

_VERDICT = re.compile(r"(bug|missing feature|false alarm)\b.*|duplicate of ([\w-]+).*", re.IGNORECASE)
# The folders of the machine that found it, of which only a file's own name says anything.
_FOLDERS = re.compile(r"(?:<tmp>|~|(?<![\w/.>])/(?!github\b))(?:/?[\w.@+-]+/){2,}")


class Verdict(NamedTuple):
    folder: Path
    kind: str
    """`bug`, `missing feature`, `false alarm`, or empty for a duplicate."""
    original: str
    reason: str
    upstream: str


def read_verdicts(path: Path) -> Iterator[Verdict]:
    for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        folder, verdict, reason, upstream = [*map(str.strip, line.split("\t")), "", "", ""][:4]
        found = _VERDICT.fullmatch(verdict)
        if not found or not (reason or found[2] or verdict.startswith("false")):
            raise UsageError(f"{path}, line {number}: expected a folder, a verdict and a reason between tabs")
        address = upstream if re.fullmatch(r"https://\S+", upstream) else ""
        yield Verdict(path.parent / folder, (found[1] or "").lower(), found[2] or "", reason, address)


def ship(verdicts: Sequence[Verdict], root: Path) -> Iterator[str]:
    """Yields a line for each verdict. Bugs go first, so that their duplicates can name them."""
    file = root / DEFAULT_FILE
    known = list(load_known(file))
    entries = {entry.id: entry for entry in known}
    for verdict in sorted(verdicts, key=lambda each: not each.kind):
        name = verdict.folder.name
        if verdict.kind == "false alarm":
            yield from [f"left out: {name} is a false alarm, but has an entry: remove it"] * (name in entries)
            continue
        try:
            finding = _shippable(verdict.folder)
            if entry := entry_for(finding, known):
                entries.setdefault(name, entry)
                yield f"covered: {name} by {entry.id}"
                continue
            finding = replace(
                finding, id=next(x for x in _names(finding.id) if not (root / HOME / x).exists())
            )
            reason = _reason(verdict, entries)
            _store(finding, verdict.folder, root / HOME / finding.id)
        except UsageError as error:
            yield f"left out: {name}: {error}"
            continue
        text = entry_text(finding, reason, verdict.upstream, HOME / finding.id)
        text += f'depends_on = "{needs}"\n' if (needs := depends_on(finding)) else ""
        with file.open("a", encoding="utf-8") as out:
            out.write(text)
        known += parse_known(HEADER + text, file)
        entries[finding.id] = entries[name] = known[-1]
        yield f"added: {finding.id}"


def depends_on(finding: Finding) -> str:
    """What may keep it from showing on another machine with the same versions."""
    if "config.cpp.simdlen" in finding.blame:
        return "the CPU: the width of its vectors"
    if finding.fill is not None or re.match("killed by SIG(?:SEGV|BUS)", finding.message):
        return "the heap: it reads or writes memory that is not its own"
    return "chance: it does not fail every time" if finding.rate < 1 else ""


def _names(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in range(2, 100))


def _shippable(folder: Path) -> Finding:
    finding = read_finding(folder)
    if finding.disputed or not finding.reduced:
        raise UsageError("it is a dispute, or is not reduced")
    if finding.case_kind == "script" or (finding.repro_route or finding.route) not in BUILT_IN:
        raise UsageError("replaying it needs a user's code")
    origin = {key: value for key, value in finding.origin.items() if key in ("seed", "generator", "index")}
    texts = {key: _FOLDERS.sub("", getattr(finding, key)) for key in ("detail", "log")}
    once = {"hits": 1, "routes": {finding.route: 1}, "shares": {}, "former_ids": [], "found_after": 0.0}
    needs = list(finding.needed)  # They may have been read from the traceback.
    return replace(finding, known=True, catalogue={}, origin=origin, needs=needs, **texts, **once)


def _reason(verdict: Verdict, entries: dict[str, Known]) -> str:
    if verdict.kind:
        return MISSING * (verdict.kind == "missing feature") + verdict.reason
    if (original := entries.get(verdict.original)) is None:
        raise UsageError(f"it is a duplicate of {verdict.original}, which has no entry")
    return f"{DUPLICATE}{original_of(original) or original.id}."


def _store(finding: Finding, source: Path, folder: Path) -> None:
    """Without the files that can be derived again."""
    files = {name: content for name, content in read_files(source).items() if name != DRAFT}
    needed = {*read_case(source).files(), MINIMAL}
    for kept in (needed & files.keys(), files.keys()):
        for name, content in {
            **{name: files[name] for name in kept},
            RECORD: json_bytes(finding.to_json()),
        }.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        try:
            whole_files(folder)
            return
        except UsageError:
            shutil.rmtree(folder)
    raise UsageError("its files cannot be read back")


def example(entry: Known) -> Finding:
    """With the priority that its entry gives it."""
    assert entry.repro
    return replace(read_finding(entry.repro), catalogue={"reason": entry.reason}).ranked()


def refresh(known: Sequence[Known]) -> None:
    """Gives each record what can be derived without a compiler, and leaves its other keys as they are."""
    for entry in known:
        assert entry.repro
        form = json.loads((entry.repro / RECORD).read_bytes())
        calls = form.get("calls") or calls_of(read_case(entry.repro))[:DRAWN_NODES]
        if (new := form | {"calls": calls, "priority": example(entry).priority}) != form:
            (entry.repro / RECORD).write_bytes(json_bytes(new))


def page(text: str, known: Sequence[Known]) -> str:
    """Only real bugs count. Missing features are listed apart, and a duplicate stands beside its bug."""
    examples = {entry.id: example(entry) for entry in known}
    duplicates = defaultdict(list)
    projects: defaultdict[str, list[Known]] = defaultdict(list)
    for entry in sorted(known, key=lambda entry: examples[entry.id].urgency):
        if original := original_of(entry):
            duplicates[original].append(entry)
        else:
            projects[examples[entry.id].tracker.name or entry.signature.system].append(entry)

    def is_bug(entry: Known) -> bool:
        return not entry.reason.startswith(MISSING)

    def totals(label: str, entries: Sequence[Known]) -> list[str]:
        bugs = list(filter(is_bug, entries))
        ranks = Counter(examples[bug.id].priority for bug in bugs)
        reported, twins = sum(bool(bug.upstream) for bug in bugs), sum(len(duplicates[x.id]) for x in entries)
        counts = len(bugs), *(ranks[name] for name in PRIORITIES), reported, len(entries) - len(bugs), twins
        return [label, *map(str, counts)]

    def listing(entries: Sequence[Known]) -> str:
        rows = [
            [
                examples[entry.id].priority,
                claim(examples[entry.id]),
                written(entry.reason.removeprefix(MISSING)),
                ", ".join(f"[{x.id.rpartition('-')[2]}]({x.id})" for x in (entry, *duplicates[entry.id])),
                link(entry.upstream),
            ]
            for entry in entries
        ]
        return table(["Priority", "Trigger", "What goes wrong", "Cases", "Upstream"], rows)

    names = sorted(projects, key=str.lower)
    every = [entry for name in names for entry in projects[name]]
    headings = [
        "Project",
        "Real bugs",
        *map(str.title, PRIORITIES),
        "Reported",
        "Missing features",
        "Duplicates",
    ]
    parts = [table(headings, [*(totals(name, projects[name]) for name in names), totals("**All**", every)])]
    for name in names:
        if bugs := list(filter(is_bug, projects[name])):
            parts += [f"## {name}", listing(bugs)]
    parts += ["## Missing features", listing([entry for entry in every if not is_bug(entry)])]
    return f"{text[: text.index(MARK)]}{MARK}\n" + "\n\n".join(parts) + "\n"


def main(paths: Sequence[str], root: Path = ROOT) -> None:
    for line in ship([verdict for path in paths for verdict in read_verdicts(Path(path))], root):
        print(line)
    refresh(known := load_known(root / DEFAULT_FILE))
    (root / PAGE).write_text(page((root / PAGE).read_text("utf-8"), known), "utf-8")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (UsageError, OSError) as error:
        sys.exit(f"error: {error}")
