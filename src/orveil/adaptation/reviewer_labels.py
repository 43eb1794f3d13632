"""Turns a reviewer's corrections into training examples, and applies them to pseudo labels."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from orveil.adaptation import pseudo_labels
from orveil.adaptation.frame_dataset import FrameDataset, SampledFrame
from orveil.adaptation.training_data import Example
from orveil.core import boxes
from orveil.core.corrections import (
    Blackout,
    ClearHead,
    Correction,
    CoverRemoval,
    Cut,
    DrawnCover,
    NotAHead,
)
from orveil.core.images import shrink
from orveil.core.labels import BoxLabels, TrainingLabels
from orveil.core.progress import Progress
from orveil.core.records import Camera, Role
from orveil.core.tables import Frames, Poses, Tracks, rows_by
from orveil.io.media import pictures
from orveil.io.media.footage import FrameSeeker, fingerprint, open_footage
from orveil.multiview.pair_sampling import pick_evenly
from orveil.redaction import regions
from orveil.redaction.apply_edits import time_span
from orveil.redaction.cover_plan import CoverPlan, build_head_tracks
from orveil.redaction.head_tracking import HEAD_POSE_IOU
from orveil.release import rendering
from orveil.store import work_folder
from orveil.store.camera_results import CameraResults
from orveil.store.edit_log import SourceIdentity, remap_correction
from orveil.tracking import tracker

log = logging.getLogger("orveil")

_DRAWN_BOX_MARGIN = 1.15  # of a drawn box, around its head
_MIN_HEAD_AREA_SHARE = 0.25  # of a drawn box: a detected head this large is the one meant
_INSIDE_OVERLAP = 0.7  # of a head, within a cover
_MAX_FALSE_HEAD_SCORE = 0.8  # above it, an uncovered head is more likely consent than a mistake
_BODY_LENGTH_IN_HEADS = 8.0
_MOTION_MARGIN = 1.3  # how far a box may be from its place at the nearest keyframe
_MAX_FRAMES_PER_CORRECTION = 8
_FRAMES_PER_MINUTE = 10  # of the budget, but every correction gets at least one
_CORRECTED_SHARE = 0.2  # of the training set
_MAX_REPEATS = 25  # of one frame, to reach that share
_THING_SCALE = 1.5  # of a false head's usual box, to hold it in every frame

_HeadCorrection = DrawnCover | CoverRemoval | NotAHead


@dataclass(frozen=True)
class ReviewedCamera:
    """One camera of a work folder, with its corrections."""

    plan: CoverPlan

    @property
    def results(self) -> CameraResults:
        return self.plan.results

    @property
    def corrections(self) -> list[Correction]:
        return [c for _, c in self.plan.corrections]

    @property
    def head_corrections(self) -> list[_HeadCorrection]:
        """The drawn heads, removed covers and false heads. Others say nothing about heads."""
        candidates = (c for c in self.corrections if isinstance(c, _HeadCorrection))
        return [c for c in candidates if not isinstance(c, DrawnCover) or c.what == "head"]

    @property
    def key(self) -> str:
        dumps = [correction.model_dump_json() for correction in self.corrections]
        return work_folder.result_key(self.results.keys, dumps)

    def labels(
        self, chunk: int, frames: Frames
    ) -> list[tuple[TrainingLabels, np.ndarray, np.ndarray]]:
        """Returns the labels, drawn heads and false heads of each of a chunk's `frames`."""
        results, window = self.results, self.results.window(chunk)
        keys, poses = results.keyframes(window), results.crop_pass.read(window, "poses", Poses)
        heads = pseudo_labels.accept_sure_heads(build_head_tracks(results, window, poses, keys))
        sure = tracker.smooth_scores(heads) >= _MAX_FALSE_HEAD_SCORE
        covers = self.plan.chunk(chunk)[1]
        found = []
        for frame, time in zip(frames.frame.tolist(), frames.time.tolist(), strict=True):
            key = keys.frame[np.abs(keys.time - time).argmin()]
            here, posed = heads.frame == key, poses[poses.frame == key]
            corrected = CorrectedBoxes.at(self.corrections, time)
            false = np.zeros(here.sum(), bool)
            if key == frame:
                cover_boxes = covers.box[covers.frame == key]
                false = _is_false_head(heads[here], posed, corrected, cover_boxes) & ~sure[here]
            labels = pseudo_labels.label_frame(posed, posed, heads[here][~false])
            labels = labels if key == frame else _mark_all_unknown(labels)
            labels, drawn = corrected.apply(labels)
            found.append((labels, drawn, heads.box[here][false]))
        return found


def load_reviewed_cameras(paths: Sequence[Path]) -> list[ReviewedCamera]:
    """Returns the room's cameras that have head corrections. Their sources must be unchanged."""
    found = []
    for path in work_folder.find_all(paths):
        if (work := work_folder.WorkFolder(path)).manifest.cleared:
            log.warning("%s: was cleared, so it teaches nothing until it is analysed again.", path)
            continue
        corrected = [c for c in map(ReviewedCamera, CoverPlan.load_all(work)) if c.head_corrections]
        if not corrected:
            log.warning("%s: no head was drawn and no cover deleted, so it teaches nothing.", path)
        for one in corrected:
            if (camera := one.results.camera).role is Role.ROOM:
                found.append(one)
            else:
                notice = "%s: the role of %s is %s, so its corrections are left out of training."
                log.warning(notice, path, camera.name, camera.role)
    rendering.check_sources([one.results for one in found], Progress())
    return found


def with_stored_roles(cameras: Sequence[Camera], paths: Sequence[Path]) -> list[Camera]:
    """Gives each camera the role of a monitor or endoscope that it has in these work folders."""
    stored = [
        (SourceIdentity.from_results(results), results.camera.role)
        for path in work_folder.find_all(paths)
        for results in work_folder.WorkFolder(path).cameras()
        if results.camera.role is not Role.ROOM
    ]
    found = []
    for camera in cameras:
        own = SourceIdentity.from_camera(camera, fingerprint(camera)) if stored else None
        roles = (role for source, role in stored if own and source.same_footage(own))
        found.append(camera.model_copy(update={"role": next(roles, camera.role)}))
    return found


@dataclass(frozen=True)
class CorrectedBoxes:
    """The boxes, (n, 4), of the corrections that apply at one time."""

    heads: np.ndarray
    others: np.ndarray
    removed: np.ndarray
    clear: np.ndarray

    @staticmethod
    def at(corrections: Sequence[Correction], time: float, scale: float = 1.0) -> "CorrectedBoxes":
        heads = others = removed = clear = np.empty((0, 4))
        boxed = (c for c in corrections if isinstance(c, DrawnCover | CoverRemoval | ClearHead))
        for correction in boxed:
            if correction.overlaps(time, time):
                box = correction.at(np.array([time])) * scale
                if isinstance(correction, DrawnCover) and correction.what == "head":
                    heads = np.vstack([heads, box])
                elif isinstance(correction, DrawnCover):
                    others = np.vstack([others, box])
                elif isinstance(correction, ClearHead):
                    clear = np.vstack([clear, box])
                else:  # a removal may take back what was drawn before it
                    heads = heads[boxes.iou(heads, box)[:, 0] < _INSIDE_OVERLAP]
                    others = others[boxes.iou(others, box)[:, 0] < _INSIDE_OVERLAP]
                    removed = np.vstack([removed, box])
        things = [
            c.box
            for c in corrections
            if isinstance(c, NotAHead) and time_span(c).overlaps(time, time)
        ]
        false = boxes.scale(np.reshape(things, (-1, 4)), _THING_SCALE) * scale
        return CorrectedBoxes(heads, others, np.vstack([removed, false]), clear)

    def apply(self, labels: TrainingLabels) -> tuple[TrainingLabels, np.ndarray]:
        """Returns the corrected labels and the drawn heads. Removed heads become unknown."""
        sure, unknown = labels.heads.sure, labels.heads.unknown
        drawn = np.reshape([_tighten_box(box, sure) for box in self.heads], (-1, 4))
        kept = (b[(boxes.iou(b, drawn) < HEAD_POSE_IOU).all(axis=1)] for b in (sure, unknown))
        rest = BoxLabels(*kept)
        removed = _is_inside(rest.sure, self.removed) & ~_is_inside(rest.sure, self.clear)
        rest = rest.with_unknown(removed)
        heads = BoxLabels(np.vstack([rest.sure, drawn]), np.vstack([rest.unknown, self.others]))
        # The body of a missed head was likely missed too, and must not count as background.
        below = regions.body_below_head(drawn, _BODY_LENGTH_IN_HEADS)
        around = boxes.scale(drawn, _BODY_LENGTH_IN_HEADS)
        bodies = BoxLabels(labels.bodies.sure, np.vstack([labels.bodies.unknown, below, around]))
        return TrainingLabels(bodies, heads, labels.points), drawn


def _tighten_box(drawn: np.ndarray, detected: np.ndarray) -> np.ndarray:
    large = boxes.areas(detected) >= _MIN_HEAD_AREA_SHARE * boxes.areas(drawn)
    detected = detected[_is_inside(detected, drawn[None]) & large]
    return detected[0] if len(detected) == 1 else boxes.scale(drawn, 1 / _DRAWN_BOX_MARGIN)


def _is_inside(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.asarray((boxes.ioa(box, others) >= _INSIDE_OVERLAP).any(axis=1))


def _is_false_head(
    heads: Tracks, poses: Poses, corrected: CorrectedBoxes, covers: np.ndarray
) -> np.ndarray:
    """Returns a mask of the heads whose cover was removed, with no other sign of a person there."""
    on_a_body = (boxes.iou(heads.box, poses.head[poses.accepted]) >= HEAD_POSE_IOU).any(axis=1)
    touched = (boxes.ioa(heads.box, np.vstack([covers, corrected.clear])) > 0.1).any(axis=1)
    return _is_inside(heads.box, corrected.removed) & ~on_a_body & ~touched


def _mark_all_unknown(labels: TrainingLabels) -> TrainingLabels:
    bodies, heads = (
        BoxLabels(part.sure[:0], boxes.scale(np.vstack([part.sure, part.unknown]), _MOTION_MARGIN))
        for part in (labels.bodies, labels.heads)
    )
    return TrainingLabels(bodies, heads)


@dataclass(frozen=True)
class ReviewerLabels:
    """The corrected frames as `examples`, and each dataset camera's corrections on its clock."""

    examples: list[Example] = field(default_factory=list)
    summary: str = "none"
    dataset: FrameDataset | None = None
    corrections: dict[int, list[Correction]] = field(default_factory=dict)

    @staticmethod
    def load(
        corrections: Sequence[ReviewedCamera],
        dataset: FrameDataset,
        minutes: float | None,
        progress: Progress,
    ) -> "ReviewerLabels":
        if not corrections:
            return ReviewerLabels()
        spans = [
            (n, _sample_frames(one, c))
            for n, one in enumerate(corrections)
            for c in one.head_corrections
        ]
        chosen = _select_frames(spans, _FRAMES_PER_MINUTE * minutes if minutes else np.inf)
        progress.begin("Reading corrections", sum(map(len, chosen.values())))
        examples, counts = [], Counter[str]()
        included: set[tuple[int, int]] = set()
        for index, frames in chosen.items():
            for frame, example, drawn in _make_examples(corrections[index], index, frames, dataset):
                counts.update(drawn=drawn, false=len(example.hard) - drawn)
                examples.append(example)
                included.add((index, frame))
                progress.advance()
        used = sum(any((n, f) in included for f in rows.frame.tolist()) for n, rows in spans)
        summary = (
            f"{used} of {len(spans)} used, in {len(examples)} pictures, with {counts['drawn']} "
            f"drawn heads and {counts['false']} false ones"
        )
        by_camera = {n: _find_corrections(c, corrections) for n, c in enumerate(dataset.cameras)}
        return ReviewerLabels(examples, summary, dataset, by_camera)

    def apply(self, sample: SampledFrame, example: Example) -> Example:
        """Corrects a sampled frame too, or it would train a drawn head as background."""
        if not self.dataset or not (corrections := self.corrections[sample.camera]):
            return example
        camera = self.dataset.cameras[sample.camera]
        scale = min((pseudo_labels.MAX_FRAME_AREA / (camera.width * camera.height)) ** 0.5, 1)
        corrected = CorrectedBoxes.at(corrections, self.dataset.camera_time(sample), scale)
        return replace(example, labels=corrected.apply(example.labels)[0])

    def mix_into(self, train_set: list[Example]) -> list[Example]:
        wanted_frames = _CORRECTED_SHARE / (1 - _CORRECTED_SHARE) * len(train_set)
        repeats = wanted_frames / max(len(self.examples), 1)
        return train_set + self.examples * int(np.clip(repeats, 1, _MAX_REPEATS))


def _sample_frames(reviewed: ReviewedCamera, correction: _HeadCorrection) -> Frames:
    """Returns some frames of a correction's span, keyframes if it has any, the middle one first."""
    results, span = reviewed.results, time_span(correction)
    first, last = results.chunk_at(np.array([span.start, span.end])).clip(
        0, results.timeline.chunks - 1
    )
    chunks = np.arange(first, last + 1)
    if isinstance(correction, NotAHead):  # which may last for hours
        chunks = np.asarray(pick_evenly(chunks, _MAX_FRAMES_PER_CORRECTION))
    frames = results["frames"].read(chunks.tolist(), "frames", Frames)
    frames = frames[span.contains(frames.time)]
    for other in reviewed.corrections:
        if isinstance(other, Blackout | Cut):
            frames = frames[~other.contains(frames.time)]
    frames = frames[frames.key] if frames.key.any() else frames
    rows = np.asarray(pick_evenly(np.arange(len(frames)), _MAX_FRAMES_PER_CORRECTION), int)
    return frames[np.roll(rows, -(len(rows) // 2))]


def _select_frames(spans: list[tuple[int, Frames]], max_frames: float) -> dict[int, Frames]:
    """Picks frames from the corrections in turn, and returns them by camera in order of time."""
    queues = [[(camera, rows[n : n + 1]) for n in range(len(rows))] for camera, rows in spans]
    turns = [one for turn in zip_longest(*queues) for one in turn if one]
    by_camera: dict[int, dict[int, Frames]] = defaultdict(dict)
    for camera, row in turns[: int(min(max(max_frames, len(spans)), len(turns)))]:
        by_camera[camera][int(row.frame[0])] = row
    return {c: Frames.join(rows[n] for n in sorted(rows)) for c, rows in by_camera.items()}


def _make_examples(
    reviewed: ReviewedCamera, index: int, frames: Frames, dataset: FrameDataset
) -> Iterator[tuple[int, Example, int]]:
    """Yields (frame, example, how many hard boxes are drawn heads). The rest are false heads."""
    camera = reviewed.results.camera
    seeker = FrameSeeker(camera, reviewed.results.timeline.seconds)
    (folder := dataset.folder / "corrected").mkdir(exist_ok=True)
    for chunk, rows in rows_by(reviewed.results.chunk_at(frames.time)):
        part = frames[rows]
        for row, (labels, drawn, false) in enumerate(reviewed.labels(chunk, part)):
            if len(hard := np.vstack([drawn, false])):
                decoded = next(seeker.frames_at([part.time[row]]))
                rgb = shrink(decoded.rgb(), pseudo_labels.MAX_FRAME_AREA)
                pictures.write(path := folder / f"{index}-{part.frame[row]}.jpg", rgb)
                scale, setting = rgb.shape[1] / camera.width, (-1 - index, 0)
                example = Example(path, labels.scaled(scale), setting, hard * scale)
                yield int(part.frame[row]), example, len(drawn)


def _find_corrections(camera: Camera, corrections: Sequence[ReviewedCamera]) -> list[Correction]:
    """Returns the corrections that were made on this camera's footage."""
    alike = [one for one in corrections if _file_sizes(one.results.camera) == _file_sizes(camera)]
    if not alike:
        return []
    now = {camera.name: SourceIdentity.from_camera(camera, fingerprint(camera))}
    return [
        remapped
        for one in alike
        if (source := SourceIdentity.from_results(one.results)).same_footage(now[camera.name])
        for correction in one.corrections
        for remapped in remap_correction(correction, source, now)
    ]


def _file_sizes(camera: Camera) -> list[int]:
    """Returns the footage's file sizes, which are far quicker to compare than fingerprints."""
    return [file.stat().st_size for file in open_footage(camera).files()]
