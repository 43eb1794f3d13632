"""The interface through which long work reports its progress."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")


class Progress:
    """A silent progress reporter. The command line has a subclass that draws a bar."""

    def begin(self, task: str, total: float) -> None:
        """Starts a task that has `total` units left to do."""

    def advance(self, units: float = 1) -> None:
        """Records that this many more units of the current task are done."""

    def check(self) -> None:
        """Raises if the work should stop. Loops call it where they have nothing to report."""

    def through(self, task: str, items: Sequence[_Item]) -> Iterator[_Item]:
        self.begin(task, len(items))
        yield from self.counting(items)

    def counting(self, items: Iterable[_Item]) -> Iterator[_Item]:
        for item in items:
            yield item
            self.advance()
