"""A line about long work that is under way, for whoever shows it. An empty one says that the work is over."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG = logging.getLogger(__name__)
_LOG.setLevel(logging.INFO)
_LOG.propagate = False


class _Listener(logging.Handler):
    def __init__(self, hear: Callable[[str], object]) -> None:
        super().__init__()
        self._hear = hear

    def emit(self, record: logging.LogRecord) -> None:
        self._hear(record.getMessage())


def announce(line: str) -> None:
    _LOG.info("%s", line)


@contextmanager
def listening(hear: Callable[[str], object]) -> Iterator[None]:
    _LOG.addHandler(listener := _Listener(hear))
    try:
        yield
    finally:
        _LOG.removeHandler(listener)
