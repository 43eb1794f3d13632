"""Publishes files to the output folder atomically, and checks that it holds only those."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from orveil.core.errors import InputError
from orveil.core.files import (
    REPORT_FILE,
    FileListing,
    atomic_write,
    check_outside_output,
    read_listing,
    replace_file,
    sha256,
)
from orveil.core.records import Camera
from orveil.io.media.footage import open_footage
from orveil.release import history, json_report
from orveil.release.history import ReleaseHistory, SignOff
from orveil.release.json_report import DoubtSummary, ReleaseReport

CHECKSUMS_FILE = "SHA256SUMS"
_JOURNAL_FILE = "publishing.json"  # in the work folder, while the output has files but no report
_STAGING_DIR = ".orveil-staging"
_REVIEW_STAGING_DIR = ".orveil-review-staging"  # a render may be under way in the other
_NAMES_AND_HASHES = TypeAdapter(list[tuple[str, str]])
_MAX_FAULTS_LISTED = 5


def format_checksums(files: Mapping[str, str], report_sha256: str) -> bytes:
    """Formats the hashes of the files and the report as `sha256sum --check` reads them."""
    lines = []
    for name, digest in [*files.items(), (REPORT_FILE, report_sha256)]:
        escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
        lines.append("\\" * (escaped != name) + f"{digest}  {escaped}\n")
    return "".join(lines).encode()


class OutputFolder:
    """Writes to an output folder, replacing only what an earlier render wrote."""

    def __init__(self, path: Path, work: Path) -> None:
        self._path, self._work = path.resolve(), work.resolve()

    def check(self, cameras: Sequence[Camera]) -> None:
        """Refuses a run that would release what is sensitive, or overwrite what is not ours."""
        if self._path.is_relative_to(self._work) or self._work.is_relative_to(self._path):
            raise InputError(
                f"{self._work}: the work folder is sensitive and must be apart from the output, "
                f"{self._path}. Choose another with --work or -o."
            )
        check_outside_output(self._work)
        nearest = next(path for path in (self._path, *self._path.parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"{nearest}: not a folder that can be written to. Choose another -o.")
        for source in (part.path for camera in cameras for part in camera.parts):
            if any(p.is_relative_to(self._path) for p in (source, source.resolve())):
                raise InputError(
                    f"{source}: this source is inside the output folder, which is for "
                    "covered files only. Choose another -o."
                )
        self._check_not_released()
        ours = set(self._unchanged_files())
        for name in [REPORT_FILE, *(n for c in cameras for n in open_footage(c).output_names())]:
            target = self._path / name
            taken = target.exists() and target not in ours
            if taken or target.parent.is_file() or target.parent.is_symlink():
                raise InputError(
                    f"{target}: in the way, and not as orveil wrote it. Move it, or change -o."
                )

    def _check_not_released(self) -> None:
        claims = json_report.read_claims(self._path)
        if claims and claims.is_signed and not any(map(claims.repeats, self._history.signed)):
            raise InputError(
                f"{self._path}: holds a signed-off release that this work folder did not make. "
                "Choose another -o, or move it away."
            )

    @property
    def _history(self) -> ReleaseHistory:
        return history.read(self._work) if self._work.is_dir() else ReleaseHistory()

    @property
    def holds_other_render(self) -> bool:
        """Whether the folder holds a render that is not this work folder's last one there."""
        claims, rendered = json_report.read_claims(self._path), self._history.rendered
        return bool(claims and not (rendered and rendered.report == claims.digest))

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Refuses other renders to this folder. The lock is elsewhere, as it is not for release."""
        name = hashlib.sha256(os.fsencode(f"{Path.home()} {self._path}")).hexdigest()[:32]
        try:
            lock = FileLock(Path(tempfile.gettempdir(), f"orveil-{name}.lock")).acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"{self._path}: another run is rendering into it. Choose another -o, or wait."
            ) from None
        with lock:
            yield

    def _recorded_files(self) -> list[tuple[str, str]]:
        written = []
        if last := read_listing(self._path):
            digest = sha256(self._path / REPORT_FILE)
            sums = hashlib.sha256(format_checksums(last.files, digest)).hexdigest()
            written += [(CHECKSUMS_FILE, sums), (REPORT_FILE, digest), *last.files.items()]
        with suppress(FileNotFoundError, NotADirectoryError, ValidationError):
            written += _NAMES_AND_HASHES.validate_json((self._work / _JOURNAL_FILE).read_bytes())
        return written

    def _unchanged_files(self) -> list[Path]:
        """Returns the unchanged files of an earlier render, its checksums and report first."""
        paths = ((self._path / name, digest) for name, digest in self._recorded_files())
        inside = (pair for pair in paths if pair[0].resolve().is_relative_to(self._path))
        return [path for path, digest in inside if path.is_file() and sha256(path) == digest]

    @contextmanager
    def staging(self, name: str = _STAGING_DIR) -> Iterator[Path]:
        """Yields an empty folder on the output's disk, from which files move atomically."""
        self._path.mkdir(parents=True, exist_ok=True)
        inside, beside = self._path / name, self._path.with_name(f".{self._path.name}{name}")
        for staging in (self._work / name, beside, inside):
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

    def publish(self, staging: Path, report: ReleaseReport) -> None:
        """Removes the old report first and adds the new one last, so no report is ever false."""
        self._check_not_released()  # a run on another machine may have finished meanwhile
        (staging / REPORT_FILE).write_bytes(report.model_dump_json(indent=1).encode())
        old = self._unchanged_files()
        with atomic_write(self._work / _JOURNAL_FILE) as journal:
            journal.write(json.dumps([*self._recorded_files(), *report.files.items()]).encode())
        for path in old:
            path.unlink(missing_ok=True)
        for folder in {path.parent for path in old} - {self._path}:
            with suppress(OSError):  # it holds someone else's files
                folder.rmdir()
        for name in [*report.files, REPORT_FILE]:
            self._move_in(staging, name)
        (self._work / _JOURNAL_FILE).unlink()

    def publish_review(self, sign_off: SignOff | None, doubts: DoubtSummary | None = None) -> None:
        """Puts a sign-off into the report and adds the checksums, or takes both away."""
        report = json_report.with_review((self._path / REPORT_FILE).read_bytes(), sign_off, doubts)
        (self._path / CHECKSUMS_FILE).unlink(missing_ok=True)
        with self.staging(_REVIEW_STAGING_DIR) as staging:
            (staging / REPORT_FILE).write_bytes(report)
            files = FileListing.model_validate_json(report).files
            checksums = format_checksums(files, sha256(staging / REPORT_FILE))
            self._move_in(staging, REPORT_FILE)
            if sign_off:
                (staging / CHECKSUMS_FILE).write_bytes(checksums)
                self._move_in(staging, CHECKSUMS_FILE)

    def _move_in(self, staging: Path, name: str) -> None:
        with (staging / name).open("rb+") as file:
            os.fsync(file.fileno())
        (self._path / name).parent.mkdir(exist_ok=True)
        replace_file(staging / name, self._path / name)


def find_output_faults(output: Path, record: ReleaseHistory) -> list[str]:
    """Lists how the output folder differs from the last render and its sign-offs."""
    path, claims = output / REPORT_FILE, json_report.read_claims(output)
    if not (record.rendered and claims and claims.digest == record.rendered.report):
        return [f"{path}: missing, or not the report that the last render wrote."]
    faults = list(_file_faults(output, claims.files))
    made = [one.public for one in record.signed if one.report == claims.digest]
    if claims.is_signed and claims.sign_off not in made:
        faults.append(f"{path}: claims a sign-off that was not made.")
    more = len(faults) - _MAX_FAULTS_LISTED
    return [*faults[:_MAX_FAULTS_LISTED], f"And {more} more."] if more > 0 else faults


def _file_faults(output: Path, files: dict[str, str]) -> Iterator[str]:
    for name, digest in files.items():
        if not (output / name).is_file():
            yield f"{output / name}: missing."
        elif sha256(output / name) != digest:
            yield f"{output / name}: changed since it was rendered."
    known = {output / name for name in (*files, REPORT_FILE, CHECKSUMS_FILE)}
    for path in sorted(output.rglob("*")):
        if path not in known and (path.is_symlink() or not path.is_dir()):
            yield f"{path}: orveil did not write it. Move it out of the output folder."
    sums = output / CHECKSUMS_FILE
    if sums.exists() and sums.read_bytes() != format_checksums(files, sha256(output / REPORT_FILE)):
        yield f"{sums}: does not list these files."
