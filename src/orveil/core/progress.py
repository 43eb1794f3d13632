"""How long work tells whoever is waiting."""


class Progress:
    """Says nothing. The command line has a subclass that draws."""

    def begin(self, task: str, total: float) -> None:
        """A new task, of `total` units that are still to do."""

    def advance(self, units: float = 1) -> None:
        """So many more units of the current task are done."""
