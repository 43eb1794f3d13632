"""The covers of an older work folder: wide margins, and a large guess on every headless body."""

from collections.abc import Iterator

import numpy as np

from orveil.core import boxes
from orveil.core.settings import Region
from orveil.core.tables import Covers, Detections, Frames, Poses, Shape, Tracks
from orveil.cover import regions
from orveil.cover.carrying import Growth, carried
from orveil.cover.plan import HEADS_LONG, Marks, bodies, leaping, with_boxes
from orveil.cover.scene import SAME_HEAD, TRUSTED_HEAD, Scene, overlaps
from orveil.legacy import faces, witnesses
from orveil.tracking import bytetrack, judging, merging
from orveil.work.results import Results

_HEAD_MARGIN, _CUT_MARGIN, _AT_EDGE = 0.4, 0.12, 0.15
_GROWTH = Growth(linger=0.3, unseen=0.7, lone=1.2, swerve=0.2)
_HEAD_EVIDENCE = 0.4
_TRACKING = bytetrack.Rules(
    patience=2.2, buffer=2.0, wide_patience=1.1, wide_buffer=3.2,
    high_overlap=0.2, low_overlap=0.25, high_score=0.35,
)  # fmt: skip


def sightings(view: Results, chunks: int | range, poses: Poses) -> tuple[Detections, Detections]:
    """Those of the whole frame, and those of the crops as far as they were believed."""
    side = (view.camera.width * view.camera.height) ** 0.5
    in_crops = view.close_looks.read(chunks, "heads", Detections)
    in_frames = view["heads"].read(chunks, "heads", Detections)
    return in_frames, witnesses.discounted(in_crops, poses, side)


def head_tracks(view: Results, chunks: range, poses: Poses, keyframes: Frames) -> Tracks:
    vouched = witnesses.vouched_for(poses, _TRACKING.high_score + 0.01)
    heads = merging.two_way(witnesses.joined(*sightings(view, chunks, poses), vouched), _TRACKING)
    return judging.supported(merging.filled(heads[heads.accepted], keyframes), _HEAD_EVIDENCE)


def plan(scene: Scene, region: Region, frames: Frames) -> Covers:
    marks = [*_unsure_heads(scene), _whole(scene, leaping(scene))]
    if region in (Region.FACE, Region.EYES):
        place, shape = {
            Region.FACE: (regions.face, Shape.OVAL),
            Region.EYES: (regions.eyes, Shape.RECTANGLE),
        }[region]
        narrow, whole = faces.narrowed(scene, place)
        marks += [Marks(narrow, shape), _whole(scene, whole, doubtful=True)]
    else:
        marks.append(_whole(scene, scene.heads))
    marks += bodies(scene, region) if region in HEADS_LONG else []
    return Covers.join(
        carried(m.rows, scene.keyframes, frames, m.shape, m.doubtful, _GROWTH) for m in marks
    )


def _whole(scene: Scene, heads: Tracks, doubtful: bool = False) -> Marks:
    box = _head(heads.box, scene.width, scene.height)
    return Marks(with_boxes(heads, box), Shape.OVAL, doubtful)


def _head(box: np.ndarray, width: int, height: int) -> np.ndarray:
    size = boxes.sizes(box)
    whole = size.max(axis=-1, keepdims=True)
    outward, inward = np.maximum(whole - size, 0.4 * size), _CUT_MARGIN * whole
    low, high = box[:, :2], box[:, 2:]
    cut_low, cut_high = low < _AT_EDGE * size, high > (width, height) - _AT_EDGE * size
    low = low - cut_low * outward - cut_high * inward
    high = high + cut_high * outward + cut_low * inward
    return boxes.around((low + high) / 2, high - low + whole * _HEAD_MARGIN + regions.SLACK)


def _unsure_heads(scene: Scene) -> Iterator[Marks]:
    """Bodies whose head no witness has covered: the accepted, and any that point at a head."""
    poses = scene.poses[scene.poses.accepted | regions.head_is_placed(scene.poses.points)]
    placed = regions.head_is_placed(poses.points)
    covered = np.zeros(len(poses), bool)
    for _, theirs, overlap in overlaps(scene.heads, poses):
        covered[theirs] = overlap.max(axis=0) >= SAME_HEAD
    unsure = ~(covered & (placed | (poses.head_score >= TRUSTED_HEAD)))

    rows = poses[unsure]
    guesses = list(map(_guess, rows.box, rows.head))
    yield Marks(with_boxes(rows, guesses), Shape.OVAL, doubtful=True)
    rows = poses[unsure & ~placed]
    yield Marks(with_boxes(rows, list(map(regions.top_of_body, rows.box))), Shape.OVAL, True)


def _guess(body: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """A larger cover, for a body whose head was not found: around the best guess."""
    shorter, longer = np.sort(boxes.sizes(body))
    side = np.clip(1.8 * boxes.sizes(guess).max(), min(0.27 * longer, 0.9 * shorter), 0.9 * longer)
    return boxes.around(boxes.centres(guess), side + regions.SLACK)
