"""Two frameworks report to their makers when they are imported. graphrift and its scripts never let them."""

import os
import sys

TELEMETRY_OFF = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}
"""For the programs that we start."""

# Only the newest OpenVINO heeds its variable, but every version does without a module that will not import.
_STATEMENTS = {
    "onnx": 'os.environ["ORT_DISABLE_TELEMETRY"] = "1"',
    "openvino": 'sys.modules["openvino_telemetry"] = None',
}


def switch_off() -> None:
    """Before this process imports a framework, or a user's file that may."""
    os.environ.update(TELEMETRY_OFF)
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def statements(script: str) -> list[str]:
    """What goes before the imports of a script with this text."""
    return [statement for word, statement in _STATEMENTS.items() if word in script]
