"""Applies a command to one work folder, or to each case of a batch's."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from orveil.cli import terminal
from orveil.core.errors import OrveilError
from orveil.work import folder

Works = Annotated[Path, Argument(metavar="WORK", help="A work folder, or a batch's.")]


def for_each(path: Path, action: Callable[[Path], None]) -> None:
    """`action` gets each one's way from `path`. It goes on past a case that fails."""
    failed = False
    for work in folder.among(path):
        try:
            action(work.relative_to(path))
        except OrveilError as error:
            if work == path:
                raise
            terminal.fail(str(error))
            failed = True
    if failed:
        raise typer.Exit(1)
