"""The time that a campaign has for testing."""

import time


class Budget:
    """Its clock stands still while a job probes what a framework can do, which a cold cache makes it do."""

    def __init__(self, seconds: float) -> None:
        self._excused_until = time.monotonic()
        self._ends = self._excused_until + seconds

    def left(self) -> float:
        return self._ends - time.monotonic()

    def excuse(self, seconds: float) -> None:
        """The seconds that have just passed. Those that several jobs waited together count once."""
        if seconds:
            now = time.monotonic()
            self._ends += min(seconds, now - self._excused_until)
            self._excused_until = now
