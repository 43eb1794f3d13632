"""A bounded thread pool. Threads suffice, as the networks, OpenCV and FFmpeg release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from orveil.core.machine import usable_cores

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def workers_for(cores: int) -> int:
    return min(max(cores, 2), 8)


CORES = usable_cores()
WORKERS = workers_for(CORES)
MAX_IN_FLIGHT = WORKERS + 2


def parallel_map(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Maps `work` over `items` in order. This thread produces items while workers process them."""
    pool = ThreadPoolExecutor(WORKERS)
    pending: deque[Future[_Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= MAX_IN_FLIGHT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
