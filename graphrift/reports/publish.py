"""Writing everything that is derived from a folder's findings and runs."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from graphrift.errors import UsageError
from graphrift.reports.derived import SCRIPT, whole_files
from graphrift.reports.junit import junit_xml
from graphrift.reports.overview import Item, Overview
from graphrift.reports.pages import index_html
from graphrift.reports.step_summary import send_to_github, step_summary
from graphrift.reports.summary import FORMAT, Run, read_runs, summary_json
from graphrift.triage.known import Known
from graphrift.triage.store import RECORD, Store, json_bytes


def save_run(store: Store, run: Run) -> None:
    with store.locked():
        store.write(f"runs/{run.id}.json", json_bytes({"format": FORMAT} | asdict(run)))
        store.write("summary.json", json_bytes(summary_json(read_runs(store.root))))


def close_resumed(store: Store, run: Run) -> None:
    """The killed runs whose work this one has taken up and completed leave no gap."""
    for other in read_runs(store.root):
        if not other.finished and other.command == run.command and other.routes.keys() <= run.routes.keys():
            save_run(store, replace(other, finished=True, interrupted=True))


def publish(store: Store, known: Sequence[Known]) -> None:
    """Write the reports. All happens under the lock, so the last of several writers leaves the whole."""
    with store.locked():
        overview = Overview.read(store, known)
        overview = replace(overview, items=[_with_script(store, item) for item in overview.items])
        markdown = step_summary(overview)
        store.write("summary.json", json_bytes(summary_json(overview.runs)))
        store.write("index.html", index_html(overview, store.root))
        store.write("junit.xml", junit_xml(overview))
        store.write("summary.md", markdown.encode())
        send_to_github(markdown, store.root)


def _with_script(store: Store, item: Item) -> Item:
    """A known finding that was replayed, and is kept without its script, gets a whole copy in `known/`."""
    if item.place or (item.folder / SCRIPT).exists():
        return item
    place, record = f"known/{item.folder.resolve().name}", (item.folder / RECORD).read_bytes()
    copy = store.root / place
    if not (copy / RECORD).is_file() or (copy / RECORD).read_bytes() != record:
        try:
            files = whole_files(item.folder)
        except UsageError:  # A report is often made where the frameworks are not installed.
            return item
        for name, content in {**files, RECORD: record}.items():
            store.write(f"{place}/{name}", content)
    return replace(item, folder=copy)
