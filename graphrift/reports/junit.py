"""`junit.xml`: a test for each finding, and one for each route."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from graphrift.oracles.verdict import OUTCOMES
from graphrift.reports.markdown import one_line, visible
from graphrift.reports.overview import FAILING, Overview


def junit_xml(overview: Overview) -> bytes:
    root = Element("testsuites", name="graphrift")
    findings = SubElement(root, "testsuite", name="findings")
    for item in overview.items:
        finding = item.finding
        test = _test(findings, f"graphrift.findings.{finding.system}", f"{finding.id}: {finding.title}")
        if item.status in FAILING:
            lines = [
                finding.words,
                finding.blame_note,
                " ".join(item.catalogue.get(key, "") for key in ("reason", "upstream")).strip(),
                f"{item.place}/repro.py",
                finding.origin.get("command"),
            ]
            failure = SubElement(
                test, "failure", message=one_line(finding.title), type=one_line(finding.symptom)
            )
            failure.text = visible("\n".join(filter(None, lines)))
        elif item.status != "fixed":
            reason = f": {item.entry.reason}" if item.entry else ""
            SubElement(test, "skipped", message=one_line(item.status + reason))

    routes = SubElement(root, "testsuite", name="routes")
    for name, tally in overview.versioned.items():
        test = _test(routes, "graphrift.routes", name, tally.seconds)
        if tally.broken:
            SubElement(test, "error", message=one_line(tally.broken))
        elif not tally.judged:
            # One route may refuse all that it is given. If every route does, the run is worthless.
            SubElement(test, "skipped" if overview.judged else "error", message="no case passed or failed")
        SubElement(test, "system-out").text = ", ".join(f"{getattr(tally, o)} {o}" for o in OUTCOMES)
    for name, reason in overview.skipped.items():
        SubElement(_test(routes, "graphrift.routes", name), "skipped", message=one_line(reason))

    for number, gap in enumerate(overview.gaps, 1):
        SubElement(_test(routes, "graphrift.runs", f"gap {number}"), "error", message=one_line(gap))

    for element in (root, findings, routes):
        for key, tag in {
            "tests": "testcase",
            "failures": "failure",
            "errors": "error",
            "skipped": "skipped",
        }.items():
            element.set(key, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _test(suite: Element, group: str, name: str, seconds: float = 0.0) -> Element:
    return SubElement(
        suite, "testcase", classname=one_line(group), name=one_line(name), time=f"{seconds:.3f}"
    )
