"""The folder that `adapt` works in and resumes from. It holds pictures, and goes at the end."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from orveil.adaptation.clips import Clip
from orveil.core.errors import InputError
from orveil.core.files import written_whole
from orveil.release.output import refuse_if_released
from orveil.site.stored import Check
from orveil.work import folder

_LEDGER, _CONTENT = "adapt.json", "adapt"


class NothingToLearnError(InputError):
    """The footage is of no use, so nothing of it is kept."""


class Ledger(BaseModel):
    """`key`: of the footage and settings. `begun`: by phase, on the clock of `spent` seconds."""

    key: str
    spent: float = 0.0
    begun: dict[str, float] = {}
    clips: list[Clip] = []
    finished: set[str] = set()
    checks: dict[str, Check] = {}


class Workshop:
    def __init__(self, path: Path, key: str) -> None:
        self._file, self.path = path / _LEDGER, path / _CONTENT
        try:
            self.ledger = Ledger.model_validate_json(self._file.read_bytes())
        except (FileNotFoundError, ValidationError):
            self.ledger = Ledger(key="")
        if self.ledger.key != key:
            self.clear()
            self.ledger = Ledger(key=key)
        self.path.mkdir(exist_ok=True)

    def clear(self) -> None:
        """The ledger first: a rerun must not trust what is half gone."""
        self.ledger = Ledger(key="")
        self.save(0.0)
        if self.path.exists():
            shutil.rmtree(self.path)

    def save(self, spent: float) -> None:
        self.ledger.spent = spent
        with written_whole(self._file) as file:
            file.write(self.ledger.model_dump_json().encode())


@contextmanager
def opened(path: Path, key: str) -> Iterator[Workshop]:
    """It stays after an interruption or a fault, from which a rerun can go on."""
    refuse_if_released(path)
    names = {entry.name for entry in path.iterdir()} if path.is_dir() else set()
    if path.is_file() or (_LEDGER not in names and names - {folder.LOCK, f"{_LEDGER}.partial"}):
        raise InputError(f"{path}: exists, and `adapt` did not make it. Give another --work.")
    ended = None
    with folder.held(path):
        workshop = Workshop(path, key)
        try:
            yield workshop
        except NothingToLearnError as error:
            ended = error
        workshop.clear()
    for name in (_LEDGER, folder.LOCK):
        (path / name).unlink(missing_ok=True)
    if not any(path.iterdir()):
        path.rmdir()
    if ended:
        raise ended
