"""The command line. It only parses and prints."""

import sys

from orveil.cli import terminal
from orveil.cli.commands import app
from orveil.core.errors import InputError, OrveilError


def main() -> None:
    terminal.show_notices()
    try:
        with terminal.announce_interrupts():
            app(prog_name="orveil")
    except OrveilError as error:
        terminal.error(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        # FFmpeg names a file as it was given it, with its protocol.
        place = f"{error.filename}: ".removeprefix("file:") if error.filename else ""
        terminal.error(f"{place}{error.strerror or error}. Mend that and run the command again.")
        sys.exit(1)
