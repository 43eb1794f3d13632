"""Puts files into the output folder whole, and takes out only those that orveil wrote."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from orveil.core.errors import InputError
from orveil.core.files import replace, sha256, written_whole
from orveil.core.records import Camera, Record
from orveil.media.footage import footage_of
from orveil.release import report
from orveil.release.report import Report

CHECKSUMS = "SHA256SUMS"
_JOURNAL = "publishing.json"  # in the work folder, while files are in the output with no report
_STAGING = ".orveil-staging"
_NAMES_AND_HASHES = TypeAdapter(list[tuple[str, str]])


class _Listing(Record):
    """All that is read of an earlier report, whatever its version."""

    orveil: str
    files: dict[str, str]


def _listing(folder: Path) -> _Listing | None:
    try:
        return _Listing.model_validate_json((folder / report.NAME).read_bytes())
    except (OSError, ValidationError):
        return None


def checksums(files: Mapping[str, str], report_sha256: str) -> bytes:
    """As `sha256sum --check` reads them."""
    lines = []
    for name, digest in [*files.items(), (report.NAME, report_sha256)]:
        escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
        lines.append("\\" * (escaped != name) + f"{digest}  {escaped}\n")
    return "".join(lines).encode()


def refuse_if_released(sensitive: Path) -> None:
    """For a folder that will say where people are."""
    path = sensitive.resolve()
    if released := next((folder for folder in (path, *path.parents) if _listing(folder)), None):
        raise InputError(
            f"{sensitive}: sensitive, so it cannot be in the output folder {released}. "
            "Choose another place."
        )


class OutputFolder:
    def __init__(self, path: Path, work: Path) -> None:
        self._path, self._work = path.resolve(), work.resolve()

    def check(self, cameras: Sequence[Camera]) -> None:
        """Refuses a run that would release what is sensitive, or overwrite what is not ours."""
        if self._path.is_relative_to(self._work) or self._work.is_relative_to(self._path):
            raise InputError(
                f"{self._work}: the work folder is sensitive and must be apart from the output, "
                f"{self._path}. Choose another with --work or -o."
            )
        refuse_if_released(self._work)
        nearest = next(path for path in (self._path, *self._path.parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"{nearest}: not a folder that can be written to. Choose another -o.")
        for source in (part.path for camera in cameras for part in camera.parts):
            if any(p.is_relative_to(self._path) for p in (source, source.resolve())):
                raise InputError(
                    f"{source}: this source is inside the output folder, which is for "
                    "covered files only. Choose another -o."
                )
        ours = set(self._ours())
        for name in [report.NAME, *(n for c in cameras for n in footage_of(c).output_names())]:
            target = self._path / name
            taken = target.exists() and target not in ours
            if taken or target.parent.is_file() or target.parent.is_symlink():
                raise InputError(
                    f"{target}: in the way, and not as orveil wrote it. Move it, or change -o."
                )

    def _written(self) -> list[tuple[str, str]]:
        written = []
        if last := _listing(self._path):
            own = sha256(self._path / report.NAME)
            sums = hashlib.sha256(checksums(last.files, own)).hexdigest()
            written += [(CHECKSUMS, sums), (report.NAME, own), *last.files.items()]
        with suppress(FileNotFoundError, NotADirectoryError, ValidationError):
            written += _NAMES_AND_HASHES.validate_json((self._work / _JOURNAL).read_bytes())
        return written

    def _ours(self) -> list[Path]:
        """The files that an earlier render wrote and nobody has changed, its listings first."""
        paths = ((self._path / name, digest) for name, digest in self._written())
        return [
            path
            for path, digest in paths
            if path.resolve().is_relative_to(self._path)
            and path.is_file()
            and sha256(path) == digest
        ]

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder on the output's disk, from which a file can be moved in one step."""
        self._path.mkdir(parents=True, exist_ok=True)
        inside = self._path / _STAGING
        for staging in (
            self._work / _STAGING,
            self._path.with_name(f".{self._path.name}{_STAGING}"),
            inside,
        ):
            for stale in (staging, inside):
                shutil.rmtree(stale, ignore_errors=True)
            try:
                # Only a trial tells: two mounts of one disk look alike, yet refuse a move.
                inside.mkdir()
                inside.rename(staging)
                break
            except OSError:
                if staging == inside:
                    raise
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def publish(self, staging: Path, result: Report) -> None:
        """The old report goes first and the new one comes last, so a report is always true."""
        (staging / report.NAME).write_bytes(result.model_dump_json(indent=1).encode())
        old = self._ours()
        with written_whole(self._work / _JOURNAL) as journal:
            journal.write(json.dumps([*self._written(), *result.files.items()]).encode())
        for path in old:
            path.unlink(missing_ok=True)
        for folder in {path.parent for path in old} - {self._path}:
            with suppress(OSError):  # it holds someone else's files
                folder.rmdir()
        for name in [*result.files, report.NAME]:
            self._move_in(staging, name)
        (self._work / _JOURNAL).unlink()

    def seal(self, signed_report: bytes) -> None:
        """Puts in the report with its sign-off, and then the checksums."""
        files = _Listing.model_validate_json(signed_report).files
        with self.staging() as staging:
            (staging / report.NAME).write_bytes(signed_report)
            (staging / CHECKSUMS).write_bytes(checksums(files, sha256(staging / report.NAME)))
            (self._path / CHECKSUMS).unlink(missing_ok=True)
            for name in (report.NAME, CHECKSUMS):
                self._move_in(staging, name)

    def _move_in(self, staging: Path, name: str) -> None:
        with (staging / name).open("rb+") as file:
            os.fsync(file.fileno())
        (self._path / name).parent.mkdir(exist_ok=True)
        replace(staging / name, self._path / name)
