"""The evidence for doubts: uncovered detections, broken tracks and unexplained motion."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.interpolation import equal_pairs
from orveil.core.tables import Covers, Detections, Frames, Objects, Origin, Poses, Table, Tracks

_Rows = TypeVar("_Rows", bound=Table)
# Points on the middle of a head, where its face may be.
_FACE_GRID = 0.5 + 0.25 * np.stack(np.meshgrid((-1, 0, 1), (-1, 0, 1)), axis=-1).reshape(-1, 2)
_EXTRAPOLATE_SECONDS = 1.5  # an extrapolated box's score fades to 0 over this time
_VELOCITY_SECONDS = 0.8  # how much of a track gives its velocity
_CONFIDENT_LENGTH = 5, 1.0  # detections, or seconds: a shorter track is often false
_EDGE_DISTANCE = 1.0  # in head sizes: a head this near the edge may have left the picture
_BODY_SCALE, _SHADOW_SCALE = 1.1, 1.3  # of a body's box; the larger one takes in shadows
_MOTION_SCALE = 1.5  # boxes are grown, since only a moving head's edges change
_BODY_UNDER_HEAD = (-1.5, -1.0, 1.5, 7.5)  # in head sizes, from its centre
_MIN_TILES, _FULL_SCORE_TILES = 3, 24
_MAX_CHANGED_AREA = 0.4  # share of the picture: more than this is a lamp or a cut
_STATIC_IOU, _STATIC_SECONDS = 0.5, 1.0


@dataclass(frozen=True)
class DoubtEvidence:
    """What is known of one camera at the keyframes `now`. Every table is in order of frame.

    `keyframes`, `poses` and the tracked `heads` reach some seconds further each way. `detections`:
    all head detections, however weak. `motion`: the tiles that changed since the previous keyframe,
    or None if that is not known. `covers`: those of the region `head`.
    """

    width: int
    height: int
    now: Frames
    keyframes: Frames
    poses: Poses
    heads: Tracks
    detections: Detections
    motion: Detections | None
    covers: Covers
    objects: Objects = field(default_factory=Objects.empty)

    def current(self, rows: _Rows) -> _Rows:
        return rows[(rows.frame >= self.now.frame[0]) & (rows.frame <= self.now.frame[-1])]

    def uncovered_fraction(self, heads: Detections) -> np.ndarray:
        """Returns the share of each head's face that is in the picture and under no cover."""
        points = heads.box[:, None, :2] + _FACE_GRID * boxes.sizes(heads.box)[:, None]
        i, j = equal_pairs(heads.frame, self.covers.frame)
        cover = self.covers.box[j, None]
        off_centre = (points[i] - boxes.centres(cover)) / (boxes.sizes(cover) / 2).clip(1e-6)
        hidden = ~boxes.contains(np.array([0, 0, self.width, self.height]), points)
        np.logical_or.at(hidden, i, (off_centre**2).sum(axis=-1) <= 1)
        return np.asarray(1 - hidden.mean(axis=1))

    @cached_property
    def bodies(self) -> Poses:
        return self.poses[self.poses.accepted]


def as_detections(rows: Table, box: np.ndarray, score: np.ndarray | float) -> Detections:
    return Detections(rows.frame, rows.time, box, np.broadcast_to(score, len(rows)))


def centre_inside(rows: Detections, others: Detections) -> np.ndarray:
    """Returns whether each box's centre lies in one of the `others` in its frame."""
    i, j = equal_pairs(rows.frame, others.frame)
    inside = boxes.contains(others.box[j], boxes.centres(rows.box[i]))
    return np.bincount(i, inside, len(rows)) > 0


def extrapolate_tracks(evidence: DoubtEvidence, heads: Tracks) -> tuple[Detections, np.ndarray]:
    """Returns boxes past the tracks' ends, with fading scores, and their tracks' confidence."""
    parts, confidences = [], [np.empty(0)]
    for track in heads[heads.track > 0].runs(evidence.keyframes):
        confidence = _track_confidence(track[track.origin != Origin.FILLED])
        for direction in (1, -1):
            run = track[::direction]
            since = direction * (evidence.now.time - run.time[-1])
            near = (since > 0) & (since < _EXTRAPOLATE_SECONDS)
            if near.any() and _is_away_from_edge(run.box[-1], evidence):
                box = run.box[-1] + np.tile(_end_velocity(run), 2) * since[near, None]
                score = 1 - since[near] / _EXTRAPOLATE_SECONDS
                parts.append(as_detections(evidence.now[near], box, score))
                confidences.append(np.full(near.sum(), confidence))
    return Detections.join(parts), np.concatenate(confidences)


def _track_confidence(detected: Tracks) -> float:
    if not len(detected):
        return 0.0
    length = np.divide((len(detected), np.ptp(detected.time)), _CONFIDENT_LENGTH).max()
    return float(detected.score.mean() * min(length, 1))


def _is_away_from_edge(head: np.ndarray, evidence: DoubtEvidence) -> bool:
    margin = _EDGE_DISTANCE * boxes.sizes(head)
    interior = np.concatenate([margin * (1, 0), (evidence.width, evidence.height) - margin])
    return bool(boxes.contains(interior, boxes.centres(head)))


def _end_velocity(run: Tracks) -> np.ndarray:
    """Returns the velocity toward the run's last row, in pixels a second."""
    apart = np.abs(run.time - run.time[-1])
    first = int(np.argmax(apart <= _VELOCITY_SECONDS))
    start, end = boxes.centres(run.box[[first, -1]])
    return np.asarray((end - start) / max(apart[first], _VELOCITY_SECONDS / 2))


class ResidualMotion:
    """The changed tiles that no tracked body accounts for."""

    def __init__(self, evidence: DoubtEvidence) -> None:
        self._evidence, self._residual = evidence, None
        if (tiles := evidence.motion) is not None:
            index = np.searchsorted(evidence.keyframes.frame, tiles.frame)
            share = np.bincount(index, boxes.areas(tiles.box)) / (evidence.width * evidence.height)
            local, bodies = tiles[share[index] <= _MAX_CHANGED_AREA], evidence.bodies
            grown = as_detections(bodies, boxes.scale(bodies.box, _BODY_SCALE), 1.0)
            self._residual = _tiles_outside(local, grown, evidence.keyframes)

    def is_moving(self, rows: Detections) -> np.ndarray:
        """Returns whether each box touches motion or, with none on record, is not static."""
        if self._residual is None:
            return ~is_static(rows, rows)
        i, j = equal_pairs(rows.frame, self._residual.frame)
        touches = boxes.paired_iou(boxes.scale(rows.box[i], _MOTION_SCALE), self._residual.box[j])
        return np.bincount(i, touches, len(rows)) > 0

    def unexplained(self) -> Detections:
        """Returns the patches that no head accounts for either, scored up to 1 by their size."""
        if self._residual is None:
            return Detections.empty()
        bodies, heads = self._evidence.bodies, self._evidence.heads
        size = boxes.sizes(heads.box).max(axis=1, keepdims=True)
        under = np.tile(boxes.centres(heads.box), 2) + size * _BODY_UNDER_HEAD
        left = self._residual
        for rows, box in ((bodies, boxes.scale(bodies.box, _SHADOW_SCALE)), (heads, under)):
            left = _tiles_outside(left, as_detections(rows, box, 1.0), self._evidence.keyframes)
        return Detections.join(
            Detections.at(frame, tiles.time[0], *_connected_patches(tiles.box))
            for frame, tiles in left.groups("frame")
        )


def is_static(rows: Detections, others: Detections) -> np.ndarray:
    """Returns whether one of the `others` is in each box's place at a clearly different time."""
    apart = np.abs(rows.time[:, None] - others.time) >= _STATIC_SECONDS
    return np.asarray((apart & (boxes.iou(rows.box, others.box) >= _STATIC_IOU)).any(axis=1))


def _tiles_outside(tiles: Detections, people: Detections, keyframes: Frames) -> Detections:
    """Drops the tiles where someone is, or was at the previous keyframe: both places change."""
    tile_keys = np.searchsorted(keyframes.frame, tiles.frame)
    people_keys = np.searchsorted(keyframes.frame, people.frame)
    inside = np.zeros(len(tiles), bool)
    for back in (0, 1):
        i, j = equal_pairs(tile_keys - back, people_keys)
        inside[i[boxes.contains(people.box[j], boxes.centres(tiles.box[i]))]] = True
    return tiles[~inside]


def _connected_patches(tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    side = boxes.sizes(tiles[0])
    columns, rows = (boxes.centres(tiles) // side).astype(int).T
    moved = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
    moved[rows, columns] = 1
    stats = cv2.connectedComponentsWithStats(moved)[2][1:]
    corner, extent, count = np.split(stats[stats[:, 4] >= _MIN_TILES], [2, 4], axis=1)
    box = np.hstack([corner, corner + extent]) * np.tile(side, 2)
    return box, (count[:, 0] / _FULL_SCORE_TILES).clip(max=1)
