"""What a run of `check` tells about each file, beside the table that adds them all up."""

from collections.abc import Iterable
from pathlib import Path

from graphrift.campaign.batch import CaseResult, Note
from graphrift.campaign.ledger import Ledger
from graphrift.triage.privacy import scrub


class Remarks:
    def __init__(self, ledger: Ledger, paths: Iterable[Path], errors: list[str]) -> None:
        """`errors` are those of the files that were turned down already, and later ones are added."""
        self._ledger, self._errors = ledger, errors
        for text in errors:
            ledger.tell(Note(text, is_error=True))
        # Until a file has its verdict the report says so, since another file's pass would hide that.
        self._pending = {path: scrub(f"{path}: no value was compared") for path in paths}
        self._several = len(self._pending) + len(errors) > 1
        ledger.run.warnings += self._pending.values() if self._several else ()

    def record(self, path: Path, route: str, case: CaseResult) -> None:
        errors = [note.text for note in case.notes if note.is_error]
        self._errors += [text for text in errors if text not in self._errors]
        if not self._several:
            return
        if case.judged_graphs or errors:
            settled, warnings = self._pending.pop(path, None), self._ledger.run.warnings
            warnings[:] = [text for text in warnings if text != settled]
        if case.outcome == "failed" and case.signature:
            text = f"{path}: fails on {route} with {self._ledger.id_of(case.signature)}"
            self._ledger.tell(Note(text, is_warning=False))
