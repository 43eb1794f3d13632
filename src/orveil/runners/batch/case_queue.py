"""Hands cases to workers, and decides which case is to blame when a worker dies."""

import logging
from collections import Counter, deque
from collections.abc import Collection, Iterator

from orveil.runners.batch.case import CaseTask

log = logging.getLogger("orveil")


class CaseQueue:
    """Gives a case up once `max_deaths` workers have died on it, the last with it alone."""

    def __init__(self, tasks: Iterator[CaseTask], max_deaths: int) -> None:
        self._tasks, self._max_deaths = tasks, max_deaths
        self._retries: deque[CaseTask] = deque()
        self._deaths: Counter[str] = Counter()

    def take(self, running: Collection[CaseTask]) -> CaseTask | None:
        """Returns a task for a worker that has room beside these. A retry runs alone."""
        if any(map(self.is_retry, running)):
            return None
        if self._retries and not running:
            return self._retries.popleft()
        return next(self._tasks, None)

    def is_retry(self, task: CaseTask) -> bool:
        return task.case.name in self._deaths

    def on_death(self, running: Collection[CaseTask]) -> CaseTask | None:
        """Queues a dead worker's tasks again, or returns the one that is given up."""
        for task in running:
            self._deaths[task.case.name] += 1
            if len(running) == 1 and self._deaths[task.case.name] >= self._max_deaths:
                return task
            log.warning("%s: its worker died. Another goes on where it stopped.", task.case.name)
            self._retries.append(task)
        return None
