"""How a batch tells whoever is waiting."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from orveil.batch.case import Case, Outcome
from orveil.core.progress import Progress


class Watcher:
    """Says nothing. The command line has a subclass that prints."""

    def progress(self) -> AbstractContextManager[Progress]:
        return nullcontext(Progress())

    def began(self, case: Case, number: int, total: int) -> None:
        """It is the `number`th of those that are to be run."""

    def ended(self, case: Case, outcome: Outcome) -> None:
        pass


class _Relay(logging.Handler):
    def __init__(self, hear: Callable[[str], None]) -> None:
        super().__init__()
        self._hear, self._heard = hear, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._heard:
            self._heard.add(message)
            self._hear(message)


@contextmanager
def notices_to(hear: Callable[[str], None]) -> Iterator[None]:
    """Each of them once, in place of the log."""
    log = logging.getLogger("orveil")
    before, log.handlers = log.handlers, [_Relay(hear)]
    try:
        yield
    finally:
        log.handlers = before
