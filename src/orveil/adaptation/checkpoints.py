"""The directory that `adapt` resumes from. It holds frames, and is deleted at the end."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from orveil.adaptation.frame_dataset import Clip
from orveil.core.errors import InputError
from orveil.core.files import atomic_write, check_outside_output
from orveil.models.site_store import ValidationResult
from orveil.store import work_folder

_STATE_FILE, _DATA_FOLDER = "adapt.json", "adapt"


class NothingToLearnError(InputError):
    """Raised when the footage is of no use, so that no checkpoint of it is kept."""


class ResumeState(BaseModel):
    """The progress of a run. `key` identifies its footage and settings.

    `spent` is the seconds used so far, and `begun` is when each phase began on that clock.
    """

    key: str
    spent: float = 0.0
    begun: dict[str, float] = {}
    clips: list[Clip] = []
    finished: set[str] = set()
    checks: dict[str, ValidationResult] = {}


class CheckpointDir:
    """Loads the resume state, and starts afresh if it has another `key`."""

    def __init__(self, path: Path, key: str) -> None:
        self._file, self.path = path / _STATE_FILE, path / _DATA_FOLDER
        try:
            self.state = ResumeState.model_validate_json(self._file.read_bytes())
        except (FileNotFoundError, ValidationError):
            self.state = ResumeState(key="")
        if self.state.key != key:
            self.clear()
            self.state = ResumeState(key=key)
        self.path.mkdir(exist_ok=True)

    def clear(self) -> None:
        """Deletes everything, the state first, so that a rerun never trusts half-deleted data."""
        self.state = ResumeState(key="")
        self.save(0.0)
        if self.path.exists():
            shutil.rmtree(self.path)

    def save(self, spent: float) -> None:
        self.state.spent = spent
        with atomic_write(self._file) as file:
            file.write(self.state.model_dump_json().encode())


@contextmanager
def open_checkpoint_dir(path: Path, key: str) -> Iterator[CheckpointDir]:
    """Locks the directory and deletes it at the end. After an interruption or error it stays."""
    check_outside_output(path)
    names = {entry.name for entry in path.iterdir()} if path.is_dir() else set()
    foreign = names - {work_folder.LOCK_FILE, f"{_STATE_FILE}.partial"}
    if path.is_file() or (_STATE_FILE not in names and foreign):
        raise InputError(f"{path}: exists, and `adapt` did not make it. Give another --work.")
    failure = None
    with work_folder.lock_folder(path):
        directory = CheckpointDir(path, key)
        try:
            yield directory
        except NothingToLearnError as error:
            failure = error
        directory.clear()
    for name in (_STATE_FILE, work_folder.LOCK_FILE):
        (path / name).unlink(missing_ok=True)
    if not any(path.iterdir()):
        path.rmdir()
    if failure:
        raise failure
