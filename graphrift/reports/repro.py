"""`repro.py`: the text that the worker ran, with inputs and a comparison added."""

import base64
import io
import re
import sys
import textwrap
import zlib
from collections.abc import Sequence

import numpy as np

from graphrift.cases.case import Feed
from graphrift.emit import weights
from graphrift.emit.literals import numpy_array
from graphrift.ir.types import Array, is_float
from graphrift.numerics.spread import gaps
from graphrift.oracles.compare import Mismatch
from graphrift.oracles.judge import prepared
from graphrift.reports.formatting import WIDTH, formatted
from graphrift.reports.printable import plain
from graphrift.routes.route import OFF, Stage
from graphrift.runner import telemetry
from graphrift.runner.kernel import heap_variables
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.finding import Finding

INLINE_ELEMENTS = 400
INLINE_BYTES = 100_000
STANDARD_MODULES = ("base64", "copy", "faulthandler", "os", "sys", "zlib")


_FILLED = """\
# The bug depends on what fresh memory holds. With these variables, glibc fills it with one byte.
HEAP = {!r}
if HEAP.items() - os.environ.items():
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | HEAP)
"""


def repro_files(diagnosis: Diagnosis, finding: Finding) -> dict[str, bytes]:
    """The script, and the files beside it if the case is too big to write inline."""
    trial, witness = diagnosis.trial, diagnosis.verdict.witness
    program, blamed = trial.program, list(diagnosis.blame.passes)
    stages = _shown(
        prepared(program, trial.route.stages({**trial.options, OFF: []} if blamed else trial.options))
    )
    baseline = _shown(witness.stages) if witness else []
    source, code = program.source, _code(stages)
    if baseline and code.endswith(f"\n{_code(baseline)}"):
        code = code.removesuffix(_code(baseline)) + "results = baseline(model, feeds)"
    feeds, files = _feeds(trial.case.feeds)
    files |= program.files
    files |= {name: bytes(weights.content(array)) for name, array in program.weights.items()}

    settings = [] if diagnosis.fill is None else [filled_heap(diagnosis)]
    settings += ["HERE = Path(__file__).parent"] if files else []
    if blamed:
        settings.append(f'OFF = {blamed!r} if "--off" in sys.argv else []  # With --off, it passes.')
    parts = [
        "\n".join([*settings, source]),
        *dict.fromkeys(stage.definitions for stage in (*baseline, *stages)),
        _function("baseline", "\nreturn ".join(_split(_code(baseline)))) if baseline else "",
        f"feeds = {feeds}\n{_expected(diagnosis)}",
        _actual(diagnosis, code),
    ]
    body = "\n\n".join(filter(None, parts))
    imports = [*program.imports, *(line for stage in (*baseline, *stages) for line in stage.imports)]
    imports.append("import numpy as np")
    script = f"{_docstring(finding)}\n\n{import_lines(imports, body)}\n\n{body}\n"
    return {"repro.py": formatted(script).encode(errors="replace"), **files}


def filled_heap(diagnosis: Diagnosis) -> str:
    return "" if diagnosis.fill is None else _FILLED.format(heap_variables(diagnosis.fill))


def _shown(stages: Sequence[Stage]) -> list[Stage]:
    return [stage for stage in stages if not stage.bookkeeping]


def _code(stages: Sequence[Stage]) -> str:
    return "\n".join(textwrap.dedent(stage.code).strip("\n") for stage in stages if stage.code.strip())


def _split(code: str) -> tuple[str, str]:
    """Statements, and then an expression for the `results` that the code leaves."""
    head, _, last = code.rpartition("\n")
    return (head, last.removeprefix("results = ")) if last.startswith("results = ") else (code, "results")


def _function(name: str, body: str) -> str:
    return f"def {name}(model, feeds):\n{textwrap.indent(body.strip(), '    ')}"


def _docstring(finding: Finding) -> str:
    versions = [f"{name}=={version}" for name, version in finding.versions.items() if name != "graphrift"]
    lines = [f"{finding.title}. Fails while the bug is alive.", f"Seen with {', '.join(versions)}."]
    text = "\n".join(textwrap.fill(plain(line), WIDTH - 3, break_on_hyphens=False) for line in lines)
    return '"""' + text.replace("\\", "\\\\").replace('"', '\\"') + '"""'


def import_lines(lines: Sequence[str], body: str) -> str:
    setup = telemetry.statements("\n".join([*lines, body]))
    used = [
        f"import {name}" for name in STANDARD_MODULES if re.search(rf"\b{name}\.", " ".join([*setup, body]))
    ]
    used = sorted(
        {*used, *(line for line in lines if line.removeprefix("import ") in sys.stdlib_module_names)}
    )
    used += ["from pathlib import Path"] if "HERE = Path(" in body else []
    names: dict[str, list[str]] = {}
    for line in sorted({*lines} - {*used}, key=lambda line: (line[0] == "f", line)):
        start, _, name = (
            line.partition(" import ") if line.startswith("from") and ";" not in line else (line, "", "")
        )
        names.setdefault(start, []).append(name)
    others = [f"{start} import {', '.join(own)}" if own[0] else start for start, own in names.items()]
    return "\n".join([*used, "", *setup, *others]).strip()


def _feeds(feeds: Sequence[Feed]) -> tuple[str, dict[str, bytes]]:
    literals, files = feed_literals(feeds)
    entries = [", ".join(f"{name!r}: {text}" for name, text in feed.items()) for feed in literals]
    return f"[{', '.join('{' + entry + '}' for entry in entries)}]", files


def feed_literals(feeds: Sequence[Feed]) -> tuple[list[dict[str, str]], dict[str, bytes]]:
    """An expression for each array, and the file that the largest are read from."""
    stored: dict[str, Array] = {}

    def literal(array: Array) -> str:
        text = numpy_array(array[...]) if array.size <= INLINE_BYTES else ""
        if text and (array.size <= INLINE_ELEMENTS or text.startswith("np.full")):
            return text
        if array.nbytes > INLINE_BYTES:
            stored[key := f"input{len(stored)}"] = array
            unnamed = f".view({array.dtype.name!r})" * (
                array.dtype.kind == "V"
            )  # The format has no bfloat16.
            return f'np.load(HERE / "inputs.npz")[{key!r}]{unnamed}'
        packed = base64.b64encode(zlib.compress(array.tobytes())).decode()
        data = f"zlib.decompress(base64.b64decode({packed!r}))"
        return f"np.frombuffer({data}, {array.dtype.name!r}).reshape({array.shape}).copy()"

    texts = [{name: literal(array) for name, array in feed.items()} for feed in feeds]
    if not stored:
        return texts, {}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **stored)  # type: ignore[arg-type]
    return texts, {"inputs.npz": buffer.getvalue()}


def wrong_input(diagnosis: Diagnosis) -> str:
    """The subscripts into `feeds` of the wrong tensor, if it is an input as the run leaves it."""
    case, mismatch = diagnosis.trial.case, diagnosis.verdict.mismatch
    outputs = len(case.output_names())
    if mismatch is None or mismatch.expected is None or mismatch.tensor < outputs:
        return ""
    return f"[{mismatch.feed}][{list(case.feeds[mismatch.feed])[mismatch.tensor - outputs]!r}]"


def _compared(results: str, mismatch: Mismatch | None) -> str:
    """The wrong output, or all results if no single one is to blame."""
    if mismatch is None or mismatch.expected is None:
        return results
    return f"np.asarray({results}[{mismatch.feed}][{mismatch.tensor}])"


def _expected(diagnosis: Diagnosis) -> str:
    witness, mismatch = diagnosis.verdict.witness, diagnosis.verdict.mismatch
    model = diagnosis.trial.program.model
    if witness and (place := wrong_input(diagnosis)):
        code = f"expected = copy.deepcopy(feeds)\nbaseline({model}, expected)\nexpected = expected{place}"
    elif witness:
        code = f"expected = {_compared(f'baseline({model}, copy.deepcopy(feeds))', mismatch)}"
    elif mismatch and mismatch.expected is not None:
        code = f"expected = {numpy_array(mismatch.expected)}"
    else:
        return ""
    label = f"expected, from {witness.label}:" if witness else "expected:"
    return f'{code}\nprint({label!r}, expected, sep="\\n", flush=True)'


def _actual(diagnosis: Diagnosis, code: str) -> str:
    trial, verdict, mismatch = diagnosis.trial, diagnosis.verdict, diagnosis.verdict.mismatch
    if place := wrong_input(diagnosis):
        lines = [f"actual = feeds{place}  # This input is compared as the run leaves it.", code]
    else:
        statements, results = _split(code)
        if mismatch and results.startswith("["):
            statements, results = code, "results"
        lines = [statements, f"actual = {_compared(results, mismatch)}"]
    lines.append('print("actual:", actual, sep="\\n")')
    if mismatch and mismatch.expected is not None:
        lines += assertions(mismatch, mismatch.expected)
    elif mismatch and verdict.witness:
        lines.append("assert [len(outputs) for outputs in actual] == [len(outputs) for outputs in expected]")

    check, model, rate = "\n".join(filter(None, lines)), trial.program.model, diagnosis.rate
    alarm = ""
    if verdict.symptom == "hang":
        alarm = f"faulthandler.dump_traceback_later({trial.route.timeout:g}, exit=True)\n"
    if rate >= 1:
        return f"{alarm}model = {model}\n{check}"
    return (
        f"{_function('under_test', check)}\n{alarm}"
        f"for attempt in range({round(10 / rate)}):  # It fails in {rate:.0%} of runs.\n"
        f"    under_test({model}, copy.deepcopy(feeds))"
    )


def assertions(mismatch: Mismatch, expected: Array) -> list[str]:
    if mismatch.actual is None or mismatch.wrong is None or mismatch.allowed is None:
        return ["assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)"]
    if not (expected[mismatch.wrong].any() or mismatch.actual[mismatch.wrong].any()):
        zeros = np.flatnonzero(mismatch.wrong)[:INLINE_ELEMENTS].tolist()
        pair = "np.signbit(actual.ravel()[zeros]), np.signbit(expected.ravel()[zeros])"
        return [f"zeros = {zeros}  # Their signs differ.", f"np.testing.assert_array_equal({pair})"]
    # The tolerance must leave the wrong elements wrong, and pass a fixed compiler's own rounding.
    error = gaps(expected, mismatch.actual)
    with np.errstate(invalid="ignore"):
        worst = np.argmax(np.where(mismatch.wrong, np.nan_to_num(error - mismatch.allowed, posinf=1e300), -1))
    limit = max(mismatch.allowed.flat[worst], min(error.flat[worst] / 4, 1e300))
    steady = mismatch.allowed <= limit
    lines, pair = [], "actual, expected"
    if not steady.all():
        indices = np.flatnonzero(steady).tolist() if steady.sum() <= INLINE_ELEMENTS else [int(worst)]
        lines = ["# Rounding, or the specification, leaves the other elements open.", f"steady = {indices}"]
        pair = "actual.ravel()[steady], expected.ravel()[steady]"
    if not is_float(expected.dtype):
        return [*lines, f"np.testing.assert_array_equal({pair}, strict=True)"]
    relative, absolute = mismatch.tolerances
    absolute += float(mismatch.allowed[steady].max())
    return [
        *lines,
        f"np.testing.assert_allclose({pair}, rtol={relative:g}, atol={absolute:.2g}, strict=True)",
    ]
