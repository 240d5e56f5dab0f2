"""The failure of a program that a stage ran, in the program's own words."""

import re
from dataclasses import replace

from graphrift.runner.messages import Failure

_CALLED = re.compile(
    r"CalledProcessError: (?:(?P<said>.*?)\n\n)??(?P<call>Command '[^\n]*' "
    r"(?:died with (?:<Signals\.)?(?P<signal>[^:.]+)[^\n]*|returned non-zero exit status (?P<status>\d+)\.))",
    re.DOTALL,
)
_TROUBLE = re.compile(
    r"error|fatal|assert|fail|abort|panic|exception|unsupported|invalid|cannot|unreachable", re.IGNORECASE
)
_ASIDE = re.compile(r"\b(?:warn|warning|info|note|debug)\b|\b(?:0|no) errors\b", re.IGNORECASE)


def in_its_words(failure: Failure, output: bytes) -> Failure:
    """`output` is what the task wrote to the worker's own, as a program does unless it is captured.

    The line that tells most comes first, since that is where a signature is taken from.
    """
    said = output.decode(errors="replace")
    if failure.error.startswith("ChildProcessError: "):
        return replace(failure, error=f"{failure.error}\n{said}".strip())
    if not (match := _CALLED.fullmatch(failure.error)):
        return failure
    lines = list(dict.fromkeys(filter(None, map(str.rstrip, (match["said"] or said).splitlines()))))
    telling = _telling(lines)
    if match["signal"]:
        head = f"killed by {match['signal']}{f': {telling}' * bool(telling)}"
    else:
        telling = telling or next(reversed(lines), "").strip()
        head = f"CalledProcessError: exited with status {match['status']}{f': {telling}' * bool(telling)}"
    rest = lines if [line.strip() for line in lines] != [telling] else []
    error = "\n".join([head, *rest, match["call"]])
    return replace(failure, kind="signal" if match["signal"] else failure.kind, error=error, origin="")


def _telling(lines: list[str]) -> str:
    if "Traceback (most recent call last):" in lines:
        frames = [number for number, line in enumerate(lines) if line.startswith('  File "')]
        lines = [line for line in lines[max(frames, default=0) :] if not line.startswith(" ")]
        return next(iter(lines), "")
    return next((line.strip() for line in lines if _TROUBLE.search(line) and not _ASIDE.search(line)), "")
