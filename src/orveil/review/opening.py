"""Opens the page in the user's browser."""

import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path

from orveil.core import private


@contextmanager
def browser(wanted: bool) -> Iterator[Callable[[str], None]]:
    """By way of a private file, since every user of a machine can read a command line."""
    with private.temporary(Path(tempfile.gettempdir())) as folder:

        def show(address: str) -> None:
            if wanted:
                page = folder / "review.html"
                page.write_text(f'<meta http-equiv="refresh" content="0;url={escape(address)}">')
                threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()

        yield show
