"""Bounded thread pools. Threads suffice, as the networks, OpenCV and FFmpeg release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from contextvars import copy_context
from threading import Lock
from typing import TypeVar

from orveil.core.machine import usable_cores
from orveil.core.progress import Progress

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def workers_for(cores: int) -> int:
    return min(max(cores, 2), 8)


CORES = usable_cores()
WORKERS = workers_for(CORES)
MAX_IN_FLIGHT = WORKERS + 2


def parallel_map(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Maps `work` over `items` in order. This thread produces items while workers process them."""
    with ThreadPoolExecutor(WORKERS) as pool:
        yield from map_in_pool(pool, work, items, MAX_IN_FLIGHT)


def map_in_pool(
    pool: Executor, work: Callable[[_Item], _Result], items: Iterable[_Item], in_flight: int
) -> Iterator[_Result]:
    """As `parallel_map`, in a pool that others may share."""
    pending: deque[Future[_Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            while pending and (len(pending) >= in_flight or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


class _SharedProgress(Progress):
    """Lets several threads report progress, and ends each at its next report once `stopped`."""

    def __init__(self, inner: Progress) -> None:
        self._inner, self._lock, self.stopped = inner, Lock(), False

    def check(self) -> None:
        if self.stopped:
            raise CancelledError

    def advance(self, units: float = 1) -> None:
        self.check()
        with self._lock:
            self._inner.advance(units)


def side_by_side(
    work: Callable[[_Item, Progress], _Result], items: Sequence[_Item], progress: Progress
) -> list[_Result]:
    """Does long work on `WORKERS` items at once. The first error, or Ctrl-C, stops all of it."""
    if len(items) == 1:
        return [work(items[0], progress)]
    shared, pool = _SharedProgress(progress), ThreadPoolExecutor(WORKERS)
    try:
        futures = [pool.submit(copy_context().run, work, item, shared) for item in items]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:
        shared.stopped = True
        pool.shutdown(cancel_futures=True)
