"""`orveil verify`: decodes what was released, and holds it against what was planned."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from orveil.core.errors import InputError
from orveil.core.frame import Frame, Perception
from orveil.core.progress import Progress
from orveil.core.settings import Look
from orveil.core.tables import Covers
from orveil.cover import checking
from orveil.media import decoding, pictures, stowaways
from orveil.media.footage import footage_of
from orveil.media.protocols import Decoded
from orveil.pipeline.covering import Plan
from orveil.pipeline.rendering import check_sources
from orveil.pipeline.second_search import Shown, searched
from orveil.pipeline.standing import Standing
from orveil.release import checks, history
from orveil.release.history import Verified
from orveil.work.folder import WorkFolder

SEARCH_GAP = 1.0  # seconds
STALE = "The last render does not show the present analysis, look and corrections. Render again."

_TIME_SLACK = 0.0015  # seconds


class _MismatchError(Exception):
    """The first in a file. What follows it cannot be compared."""


@dataclass
class _Counts:
    frames: int = 0
    covers: int = 0


def verify(
    work: WorkFolder, models: Callable[[], Perception], gap: float, progress: Progress
) -> Verified:
    """The verdict is stored too. `gap`: seconds between the frames that are searched afresh."""
    standing = Standing(work)
    rendered, output, earlier = (
        standing.history.rendered,
        standing.output,
        standing.history.verified,
    )
    if not rendered or not output:
        raise InputError(f"{work.path}: no render of it is on record. Run `orveil render` first.")
    faults = [STALE] * (standing.render == "stale") or checks.faults_in(output, standing.history)
    verdict = Verified(at=history.now(), report=rendered.report, faults=faults)
    if not faults:
        check_sources(standing.views, progress)
        verdict = _decoded(standing, output, rendered.keep_audio, models(), gap, verdict, progress)
    if earlier and verdict.faults:  # what an earlier search found is no less true for this
        verdict = verdict.model_copy(update={"found": earlier.found})
    history.update(work.path, verified=verdict)
    return verdict


def faults_in_hashes(work: Path) -> list[str]:
    """All that can be checked once a work folder is cleared."""
    known = history.read(work)
    if not known.rendered:
        raise InputError(f"{work}: no render of it is on record.")
    return checks.faults_in(known.rendered.output_from(work), known)


def _decoded(
    standing: Standing,
    output: Path,
    sound: bool,
    models: Perception,
    gap: float,
    verdict: Verified,
    progress: Progress,
) -> Verified:
    manifest, counts, faults, found, looked_at = standing.work.manifest, _Counts(), [], {}, 0
    progress.begin("Verifying", sum(view.timeline.frames for view in standing.views))
    for plan in standing.plans:
        camera = plan.view.camera
        frames = _compared(plan, output, manifest.look, sound, counts, progress)
        try:
            found[camera.name], count = searched(frames, plan, manifest.analysis, models, gap)
            looked_at += count
        except _MismatchError as error:
            faults.append(f"{output / camera.output}: {error}.")
    searchers = {role: models.models[role] for role in ("features", "heads")}
    results = {"found": found, "searched": looked_at, "search_gap": gap, "models": searchers}
    return verdict.model_copy(update={"faults": faults, **vars(counts), **results})


def _compared(
    plan: Plan, output: Path, look: Look, sound: bool, counts: _Counts, progress: Progress
) -> Iterator[Shown]:
    camera = plan.view.camera
    is_video = camera.kind == "video"
    step = 2 if is_video and camera.width % 2 == camera.height % 2 == 0 else 1
    released = _video(output / camera.output, sound) if is_video else _pictures(plan, output)
    with closing(released):  # type: ignore[type-var]
        for planned, kept, actual in zip_longest(plan.by_frame(), _kept(plan), released):
            if planned is None or actual is None:
                raise _MismatchError(f"has too {'many' if planned is None else 'few'} frames")
            (row, covers), (source, due), (time, rgb) = planned, kept, actual
            where = f"frame {row.frame[0] + 1} ({row.time[0]:.2f} s)"
            if rgb.shape[:2] != (camera.height, camera.width):
                raise _MismatchError(f"{where} has another size")
            if time is not None and abs(time - due) > _TIME_SLACK:
                raise _MismatchError(f"{where} plays at {time:.3f} s, and not at {due:.3f} s")
            _check_covers(rgb, source, covers, look, step, where)
            counts.frames += 1
            counts.covers += len(covers)
            progress.advance()
            yield Shown(Frame(int(row.frame[0]), float(row.time[0]), rgb), bool(row.key[0]), covers)


def _check_covers(
    rgb: np.ndarray, source: Decoded, covers: Covers, look: Look, step: int, where: str
) -> None:
    if len(covers) and len(lacking := checking.missing(rgb, source.rgb(), covers, look, step)):
        x, y = lacking.box[0].reshape(2, 2).mean(axis=0)
        raise _MismatchError(f"{where} lacks the cover at x {x:.0f}, y {y:.0f}")


def _kept(plan: Plan) -> Iterator[tuple[Decoded, float]]:
    """The source's frames that are not cut, and when each is due after the first of them."""
    shift, cut_at = 0.0, None
    for frame in footage_of(plan.view.camera).frames():
        if plan.cuts.holds(frame.time):
            cut_at = frame.time if cut_at is None else cut_at
            continue
        if cut_at is not None:
            shift, cut_at = shift + frame.time - cut_at, None
        yield frame, frame.time - shift


def _refuse(extras: set[str]) -> None:
    if extras:
        raise _MismatchError(f"also holds {', '.join(sorted(extras))}")


def _video(path: Path, sound: bool) -> Iterator[tuple[float | None, np.ndarray]]:
    try:
        _refuse(set(stowaways.in_video(path, sound)))
        for frame in decoding.frames(path, decoding.tracks(path)[0]):
            _refuse(stowaways.in_frame(frame) | ({"damage"} if frame.damaged else set()))
            yield frame.time, frame.rgb()
    except InputError as error:
        raise _MismatchError("cannot be decoded to its end") from error


def _pictures(plan: Plan, output: Path) -> Iterator[tuple[float | None, np.ndarray]]:
    footage = footage_of(plan.view.camera)
    for picture, name in zip(footage.frames(), footage.output_names(), strict=True):
        if not plan.cuts.holds(picture.time):
            try:
                rgb = pictures.read(output / name)
            except InputError as error:
                raise _MismatchError(f"{name} cannot be read") from error
            _refuse(set(stowaways.in_picture(output / name)))
            yield None, rgb
