"""What `orveil models` prints and fetches."""

import logging
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from orveil.cli import terminal
from orveil.core.errors import InputError
from orveil.models import catalogue, devices, hub, naming

log = logging.getLogger("orveil")


def show() -> None:
    headings = ("Name", "Finds", "Source", "Revision", "Licence", "Here")
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None)
    for model in (*catalogue.FROM_HUB, *catalogue.BUILT_IN):
        here = "yes" if model in catalogue.BUILT_IN or hub.on_disk(model) else "no"
        finds = "heads, faces, bodies, pose" if model is catalogue.NETWORK else model.role
        table.add_row(model.name, finds, model.source, model.revision[:8], model.licence, here)
    Console(width=130).print(table)
    print(f"\nDevices, the default first: {', '.join(devices.present())}")


def fetch(folder: Path, names: Sequence[str] = ()) -> None:
    """The default models, and those named."""
    for model in (*map(_named, names), *catalogue.BY_DEFAULT):
        hub.download(model, folder)
    # A folder made this way has always served `--detector` with these too.
    for model in (catalogue.DFINE, catalogue.DETR):
        try:
            hub.download(model, folder)
        except hub.UnavailableError:
            log.warning("The detector %s is not available, and is left out.", model.name)
    terminal.say(
        f"Copy {folder} to the other machine, and set {hub.FOLDER_VARIABLE} to its path there."
    )


def _named(name: str) -> catalogue.Model:
    if model := naming.in_catalogue(name) or naming.on_hub(name, "any"):
        return model
    raise InputError(f"No model {name!r} to fetch. Give a name from `orveil models` or a hub id.")
