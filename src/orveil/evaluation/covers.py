"""Scores the covers, as a render would paint them, against labelled faces."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np
from pydantic import Field, computed_field

from orveil.core import boxes
from orveil.core.labels import FaceLabel
from orveil.core.progress import Progress
from orveil.core.records import Record
from orveil.core.settings import Style
from orveil.core.tables import Covers, Frames
from orveil.evaluation.cases import LeftOut
from orveil.redaction.cover_plan import CoverPlan
from orveil.redaction.painting import painted_mask
from orveil.release import history
from orveil.release.edited_recording import EditedRecording
from orveil.store import work_folder

log = logging.getLogger("orveil")

HIDDEN_FROM = 0.9  # of the ellipse in a face's box. A face that is only points needs all
_MANY_FRAMES = 200  # from which the progress is shown


class LabelledFrame(NamedTuple):
    """`picture`: the frame's name in the labels, if it has one."""

    faces: list[FaceLabel]
    picture: str | None = None


FacesByCamera = Mapping[str, Mapping[int, LabelledFrame]]


class ExposedFace(Record):
    """`frame` counts from 0, and `time` is the camera's own. `covered` is a share of the face."""

    case: str | None
    camera: str
    frame: int
    time: float
    picture: str | None
    box: list[float]
    covered: float


class CoverCounts(Record):
    """Totals over labelled frames. They are added up, and shares are taken last.

    `by_points`: the faces that have points and no box. Those in frames that are `cut`, and those
    `outside` the picture, are not shared and count nowhere else.
    """

    faces: int = 0
    hidden: int = 0
    frames: int = 0
    by_points: int = 0
    cut: int = 0
    outside: int = 0
    summed_share: float = Field(default=0.0, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def hidden_share(self) -> float | None:
        return self.hidden / self.faces if self.faces else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def masked_share(self) -> float | None:
        return self.summed_share / self.frames if self.frames else None

    @classmethod
    def pooled(cls, parts: Iterable["CoverCounts"], **more: object) -> Self:
        totals = dict.fromkeys(CoverCounts.model_fields, 0)
        for part in parts:
            totals = {name: total + getattr(part, name) for name, total in totals.items()}
        return cls.model_validate(totals | more)


class RecordingScores(CoverCounts):
    """`stills`: each camera is one unrelated picture."""

    cameras: dict[str, CoverCounts]
    exposed: list[ExposedFace]
    stills: bool = Field(exclude=True)


class BatchScores(CoverCounts):
    cases: dict[str, RecordingScores]
    left_out: dict[str, LeftOut]
    exposed: list[ExposedFace]


CoverScores = RecordingScores | BatchScores


def pool_cases(cases: dict[str, RecordingScores], left_out: dict[str, LeftOut]) -> BatchScores:
    exposed = [face for case in cases.values() for face in case.exposed]
    left_out = dict(sorted(left_out.items()))
    return BatchScores.pooled(cases.values(), cases=cases, left_out=left_out, exposed=exposed)


def score_recording(
    path: Path, labels: FacesByCamera, case: str | None, progress: Progress
) -> RecordingScores:
    """Scores the cameras that have labels. It needs neither the sources nor the output."""
    with work_folder.open_work(path) as work:
        recording = EditedRecording(work)
    rendered = history.read(path).rendered
    if not rendered or rendered.plan != recording.plan_key:
        log.warning("%s: these covers are not in the output yet. Run `orveil render`.", path)
    if work.manifest.look.style is not Style.FILL:
        log.warning("%s: blur and pixelation count as hiding, though they can be undone.", path)
    frames = sum(map(len, labels.values()))
    progress.begin(f"Scoring the covers of {case or path}", frames * (frames >= _MANY_FRAMES))
    exposed: list[ExposedFace] = []
    cameras = {
        name: CoverCounts.pooled(_score_frames(plan, labels[name], case, exposed, progress))
        for plan in recording.plans
        if labels.get(name := plan.results.camera.name)
    }
    scores = RecordingScores.pooled(
        cameras.values(), cameras=cameras, exposed=exposed, stills=recording.stills
    )
    if scores.outside:
        log.warning(
            "%s: left out %d faces that lie outside the picture. Were they labelled at another "
            "size?", path, scores.outside,
        )  # fmt: skip
    return scores


def _score_frames(
    plan: CoverPlan, labels: Mapping[int, LabelledFrame], case: str | None,
    exposed: list[ExposedFace], progress: Progress,
) -> Iterator[CoverCounts]:  # fmt: skip
    """Yields the counts of each labelled frame, and adds to `exposed`."""
    camera = plan.results.camera
    for frame, time, covers in _covers_in(plan, list(labels)):
        progress.advance()
        faces, picture = labels[frame]
        if plan.cuts.contains(time):
            yield CoverCounts(cut=len(faces))
            continue
        painted = painted_mask(covers, camera)
        judged = [(f, share) for f in faces if (share := covered_share(painted, f)) is not None]
        showing = [
            ExposedFace(
                case=case, camera=camera.name, frame=frame, time=round(time, 3), picture=picture,
                box=face.box.tolist(), covered=share,
            )
            for face, share in judged
            if share < (HIDDEN_FROM if face.points is None else 1)
        ]  # fmt: skip
        exposed += showing
        yield CoverCounts(
            faces=len(judged),
            hidden=len(judged) - len(showing),
            frames=1,
            by_points=sum(face.points is not None for face, _ in judged),
            outside=len(faces) - len(judged),
            summed_share=np.count_nonzero(painted) / painted.size,
        )


def _covers_in(plan: CoverPlan, wanted: list[int]) -> Iterator[tuple[int, float, Covers]]:
    """Yields the number, time and covers of these frames. It plans only their chunks."""
    results = plan.results
    for chunk in range(results.timeline.chunks):
        frames = results["frames"].read(chunk, "frames", Frames)
        if len(frames := frames[np.isin(frames.frame, wanted)]):
            covers = plan.chunk(chunk)[1]
            for number, time in zip(frames.frame.tolist(), frames.time.tolist(), strict=True):
                yield number, time, covers[covers.frame == number]


def covered_share(painted: np.ndarray, face: FaceLabel) -> float | None:
    """Returns the painted share of a face's pixels in the frame, or None if it has none there."""
    size = painted.shape[::-1]
    low, high = np.floor(face.box[:2]), np.floor(face.box[2:]) + 1
    if (low > size).any() or (high <= 0).any():
        return None
    # At least one pixel, so that a label on the frame's very edge is judged too.
    low = low.clip(0, np.subtract(size, 1)).astype(int)
    (x1, y1), (x2, y2) = low, high.clip(low + 1, size).astype(int)
    if face.points is None:
        offsets = np.stack(np.meshgrid(range(x1, x2), range(y1, y2)), -1) + 0.5
        offsets -= boxes.centres(face.box)
        distance = np.linalg.norm(offsets / np.maximum(boxes.sizes(face.box) / 2, 1), axis=-1)
        inside = distance <= max(1, distance.min())
    else:
        corners = (np.floor(face.points) - low).clip(0, (x2 - x1 - 1, y2 - y1 - 1))
        blank = np.zeros((y2 - y1, x2 - x1), np.uint8)
        inside = cv2.fillConvexPoly(blank, corners.astype(np.int32), (1,)) > 0
    return float(painted[y1:y2, x1:x2][inside].mean())
