"""How long work tells whoever is waiting."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")


class Progress:
    """Says nothing. The command line has a subclass that draws."""

    def begin(self, task: str, total: float) -> None:
        """A new task, of `total` units that are still to do."""

    def advance(self, units: float = 1) -> None:
        """So many more units of the current task are done."""

    def through(self, task: str, items: Sequence[_Item]) -> Iterator[_Item]:
        self.begin(task, len(items))
        for item in items:
            yield item
            self.advance()
