"""How soon a finding deserves a look. It follows from what the experiments left in its trigger."""

import re
from collections.abc import Mapping

from graphrift.emit.rewrites import PYTHON
from graphrift.routes.route import Options
from graphrift.routes.tracker import Tracker
from graphrift.triage.conditions import OPTION

HIGH, NORMAL, LOW = PRIORITIES = ("high", "normal", "low")

MISSING = "Missing feature: "
"""How the catalogue's reason for one starts."""

_SAYS_MISSING = (
    r"(?i)NotImplemented|not (?:yet |currently )?(?:implemented|supported)|only supports"
    r"|\bunsupported\b(?! operand)"
)


def is_missing_feature(symptom: str, message: str, tracker: Tracker) -> bool:
    patterns = filter(None, (_SAYS_MISSING, tracker.lacking))
    return symptom == "crash" and any(re.search(pattern, message) for pattern in patterns)


def of_conditions(symptom: str, conditions: Mapping[str, str], options: Options, tracker: Tracker) -> str:
    """For a reduced case that is no regression, no missing feature and within what the project promises."""
    names = {key.removeprefix(OPTION) for key in conditions if key.startswith(OPTION)}
    if "empty" in conditions or names.intersection(tracker.opt_in):
        return LOW
    usual = {
        PYTHON,
        *tracker.ordinary,
        *(name for name, value in tracker.defaults.items() if options.get(name) == value),
    }
    is_hard = any(key.startswith("values") for key in conditions)
    return HIGH if symptom.startswith("wrong") and names <= usual and not is_hard else NORMAL
