"""macOS stores an accent apart from its letter, and a keyboard types the two as one."""

import unicodedata
from collections.abc import Container


def composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def either_way(name: str) -> list[str]:
    return [name, composed(name), unicodedata.normalize("NFD", name)]


def as_in(known: Container[str], name: str) -> str:
    """`name`, spelt as it is among the known ones."""
    return next((one for one in either_way(name) if one in known), name)
