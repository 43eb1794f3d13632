"""Keeps apart the notices of cases that run at once."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

log = logging.getLogger("orveil")

_Receiver = Callable[[str], None]
_receiver: ContextVar[_Receiver | None] = ContextVar("receiver", default=None)


def _keep_in_log(record: logging.LogRecord) -> bool:
    if receiver := _receiver.get():
        receiver(record.getMessage())
    return not receiver


@contextmanager
def redirect(receiver: _Receiver) -> Iterator[None]:
    """Sends each distinct notice of this thread to `receiver` instead of the log."""
    log.addFilter(_keep_in_log)
    token = _receiver.set(cache(lambda notice: receiver(notice)))
    try:
        yield
    finally:
        _receiver.reset(token)


class _Handler(logging.Handler):
    def __init__(self, receiver: _Receiver) -> None:
        super().__init__()
        self._receiver = receiver

    def emit(self, record: logging.LogRecord) -> None:
        self._receiver(record.getMessage())


def catch_the_rest(receiver: _Receiver) -> None:
    """Sends a worker process's other notices, such as those of a pool's threads, to `receiver`."""
    log.handlers = [_Handler(receiver)]


def log_for(case: str | None, notice: str) -> None:
    log.warning("%s", f"{case}: {notice}" if case else notice)
