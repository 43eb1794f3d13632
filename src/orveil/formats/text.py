"""Small text files, as any system saves them."""

import io
from pathlib import Path

import webencodings

from orveil.core.errors import InputError


def lines(path: Path, kind: str, most_kilobytes: int) -> list[str]:
    """Each with a plain line end. `kind`: what the file should have been saved as."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.stat().st_size > 1000 * most_kilobytes:
        raise InputError(f"{path}: over {most_kilobytes:,} kB. Is it the right file?")
    text, _ = webencodings.decode(path.read_bytes(), "utf-8")
    if "\0" in text:
        raise InputError(f"{path}: not plain text. Save it as {kind} in UTF-8.")
    return list(io.StringIO(text.rstrip("\x1a"), newline=None))
