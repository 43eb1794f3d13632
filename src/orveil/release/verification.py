"""`orveil verify`: compares the output with the plan, and has it searched afresh."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

import numpy as np

from orveil.core.errors import InputError
from orveil.core.progress import Progress
from orveil.core.protocols import ContentDetectors, Frame, Models
from orveil.core.records import DoubtKind, Role
from orveil.core.settings import RenderSettings
from orveil.io.media import decoding, inspection, pictures
from orveil.io.media.footage import open_footage
from orveil.io.media.frame_types import DecodedFrame
from orveil.models.hub import ModelUnavailableError
from orveil.redaction.cover_plan import CoverPlan
from orveil.redaction.painting import coarsest_step, find_missing_covers
from orveil.release import findings, history, lapses, output_folder
from orveil.release.history import Finding, RenderRecord, VerifyRecord
from orveil.release.output_search import OutputFrame, search_output
from orveil.release.rendering import check_sources
from orveil.release.review_status import ReviewStatus
from orveil.release.sound_check import check_sound
from orveil.store.camera_results import CONTENT_STAGES
from orveil.store.work_folder import WorkFolder

log = logging.getLogger("orveil")

_MAX_TIME_ERROR = 0.0015  # seconds
_MAX_CHECKED_CRF = 28
_QUALITY_HINT = f". Compression may have smeared it: use --quality {_MAX_CHECKED_CRF} or less"
SEARCH_GAP = 1.0  # seconds
STALE_MESSAGE = (
    "The last render does not show the present analysis, look and corrections. Render again."
)


class _MismatchError(Exception):
    """The first mismatch in a file. What follows it cannot be compared."""


@dataclass
class _Counts:
    """`shifts`: from each of these times in a camera's output, the seconds cut before it."""

    frames: int = 0
    covers: int = 0
    shifts: list[tuple[float, float]] = field(default_factory=list)


def verify(
    work: WorkFolder,
    models: Callable[[], Models],
    detectors: ContentDetectors,
    gap: float,
    progress: Progress,
) -> VerifyRecord:
    """Verifies the last render and stores the verdict. `gap`: seconds between searched frames."""
    status = ReviewStatus(work)
    rendered, earlier, output = status.history.rendered, status.history.verified, status.output
    if not rendered or not output:
        raise InputError(f"{work.path}: no render of it is on record. Run `orveil render` first.")
    stale = status.render == "stale"
    faults = [STALE_MESSAGE] if stale else output_folder.find_output_faults(output, status.history)
    verdict = VerifyRecord(at=history.now(), report=rendered.report, faults=faults)
    if stale or not output.is_dir():  # neither says anything of the files themselves
        return verdict
    if not faults:
        check_sources(status.cameras, progress)
        fields = _verify_cameras(status, output, rendered, models(), detectors, gap, progress)
        verdict = verdict.model_copy(update=fields)
    if earlier:  # another search, or a failed check, does not undo what an earlier one found
        found = dict(earlier.found)
        for plan in status.plans:
            if (name := plan.results.camera.name) in verdict.found:
                found[name] = findings.merge(found.get(name, []), verdict.found[name], plan)
        verdict = verdict.model_copy(update={"found": found})
    history.update(work.path, verified=verdict)
    return verdict


def verify_hashes(work: Path) -> list[str]:
    """Returns the output's faults by its hashes, which is all that a cleared folder allows."""
    record = history.read(work)
    if not record.rendered:
        raise InputError(f"{work}: no render of it is on record.")
    output = record.rendered.output_from(work)
    if (faults := output_folder.find_output_faults(output, record)) and output.is_dir():
        failed = VerifyRecord(at=history.now(), report=record.rendered.report, faults=faults)
        found = record.verified.found if record.verified else {}
        history.update(work, verified=failed.model_copy(update={"found": found}))
        history.lapse(work, lapses.failed_check(record))
    return faults


def _verify_cameras(
    status: ReviewStatus, output: Path, rendered: RenderRecord, models: Models,
    detectors: ContentDetectors, gap: float, progress: Progress,
) -> dict[str, object]:  # fmt: skip
    """Checks every camera's output, and returns the fields for its `VerifyRecord`."""
    manifest, counts, faults, searched = status.work.manifest, _Counts(), [], 0
    used = {role: models.models[role] for role in ("features", "heads")}
    used |= {role: detectors.record(role) for role in CONTENT_STAGES if role in manifest.models}
    try:
        used["text"] = detectors.record("text")
    except ModelUnavailableError as error:  # no camera hides text, so only a warning is lost
        log.warning("The output is not searched for text. %s", error)
    found: dict[str, list[Finding]] = {}
    text: dict[str, list[Finding]] = {}
    progress.begin("Verifying", sum(results.timeline.frames for results in status.cameras))
    for plan in status.plans:
        camera, path = plan.results.camera, output / plan.results.camera.output
        counts.shifts = []
        frames = _compare_frames(plan, output, manifest.look, rendered.keep_audio, counts, progress)
        try:
            shown, count = search_output(
                frames, plan, manifest.analysis, models, detectors, gap, "text" in used
            )
            if rendered.keep_audio and rendered.silences and camera.kind == "video":
                shown += _listen(path, plan, counts.shifts, detectors)
        except _MismatchError as error:
            faults.append(f"{path}: {error}.")
            continue
        searched += 0 if camera.role is Role.ENDOSCOPE else count
        warned = None if "text" in plan.results else DoubtKind.TEXT_IN_OUTPUT
        found[camera.name] = [one for one in shown if one.kind != warned]
        if warnings := [one for one in shown if one.kind == warned]:
            text[camera.name] = warnings
    search = {"found": found, "text": text, "searched": searched, "search_gap": gap, "models": used}
    return {"faults": faults, "frames": counts.frames, "covers": counts.covers, **search}


def _listen(
    path: Path, plan: CoverPlan, shifts: list[tuple[float, float]], detectors: ContentDetectors
) -> list[Finding]:
    """Checks that the silences are silent, and returns any speech that should have been."""

    def to_source(time: float) -> float:
        return time + shifts[max(bisect_right(shifts, time, key=lambda at: at[0]) - 1, 0)][1]

    detector = detectors["speech"] if "speech" in plan.results else None
    if not (detector or plan.silences.spans):
        return []
    faults, heard = check_sound(path, plan.silences, to_source, detector)
    if faults:
        raise _MismatchError(faults[0])
    return heard


def _compare_frames(
    plan: CoverPlan,
    output: Path,
    settings: RenderSettings,
    sound: bool,
    counts: _Counts,
    progress: Progress,
) -> Iterator[OutputFrame]:
    """Yields the output's frames, checking each one's size, time and covers against the plan."""
    camera = plan.results.camera
    is_video, path = camera.kind == "video", output / camera.output
    step = coarsest_step(camera)
    released = _read_video(path, sound) if is_video else _read_pictures(plan, output)
    with closing(released):  # type: ignore[type-var]
        for planned, kept, actual in zip_longest(plan.by_frame(), _uncut_frames(plan), released):
            if planned is None or actual is None:
                raise _MismatchError(f"has too {'many' if planned is None else 'few'} frames")
            (row, covers), (source, due), (time, rgb) = planned, kept, actual
            where = f"frame {row.frame[0] + 1} ({row.time[0]:.2f} s)"
            if rgb.shape[:2] != (camera.height, camera.width):
                raise _MismatchError(f"{where} has another size")
            if time is not None and abs(time - due) > _MAX_TIME_ERROR:
                raise _MismatchError(f"{where} plays at {time:.3f} s, and not at {due:.3f} s")
            if len(covers):
                missing = find_missing_covers(rgb, source.rgb(), covers, settings, step)
                if len(missing):
                    x, y = missing.box[0].reshape(2, 2).mean(axis=0)
                    hint = _QUALITY_HINT * (is_video and settings.quality > _MAX_CHECKED_CRF)
                    raise _MismatchError(f"{where} lacks the cover at x {x:.0f}, y {y:.0f}{hint}")
            if not counts.shifts or source.time - due > counts.shifts[-1][1] + _MAX_TIME_ERROR:
                counts.shifts.append((due, source.time - due))
            counts.frames += 1
            counts.covers += len(covers)
            progress.advance()
            frame = Frame(int(row.frame[0]), float(row.time[0]), rgb)
            yield OutputFrame(frame, bool(row.key[0]), covers)


def _uncut_frames(plan: CoverPlan) -> Iterator[tuple[DecodedFrame, float]]:
    """Yields each uncut source frame with the time at which it is due in the output."""
    shift, cut_at = 0.0, None
    for frame in open_footage(plan.results.camera).frames():
        if plan.cuts.contains(frame.time):
            cut_at = frame.time if cut_at is None else cut_at
            continue
        if cut_at is not None:
            shift, cut_at = shift + frame.time - cut_at, None
        yield frame, frame.time - shift


def _refuse_extras(extras: set[str]) -> None:
    if extras:
        raise _MismatchError(f"also holds {', '.join(sorted(extras))}")


def _read_video(path: Path, sound: bool) -> Iterator[tuple[float | None, np.ndarray]]:
    try:
        _refuse_extras(set(inspection.find_video_metadata(path, sound)))
        for frame in decoding.read_frames(path, decoding.list_video_streams(path)[0]):
            damage = {"damage"} if frame.damaged else set()
            _refuse_extras(inspection.find_frame_metadata(frame) | damage)
            yield frame.time, frame.rgb()
    except InputError as error:
        raise _MismatchError("cannot be decoded to its end") from error


def _read_pictures(plan: CoverPlan, output: Path) -> Iterator[tuple[float | None, np.ndarray]]:
    footage = open_footage(plan.results.camera)
    for picture, name in zip(footage.frames(), footage.output_names(), strict=True):
        if not plan.cuts.contains(picture.time):
            try:
                rgb = pictures.read(output / name)
            except InputError as error:
                raise _MismatchError(f"{name} cannot be read") from error
            _refuse_extras(set(inspection.find_picture_metadata(output / name)))
            yield None, rgb
