"""The evidence for doubts: what one camera's stages found, and the motion that is left over."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import cv2
import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.interpolation import equal_pairs
from orveil.core.tables import (
    HIGH_SCORE,
    Covers,
    Detections,
    Frames,
    People,
    Poses,
    Table,
    Tracks,
    rows_by,
)
from orveil.redaction import regions

_Rows = TypeVar("_Rows", bound=Table)
# Points on the middle of a head, where its face may be.
_FACE_GRID = 0.5 + 0.25 * np.stack(np.meshgrid((-1, 0, 1), (-1, 0, 1)), axis=-1).reshape(-1, 2)
MIN_UNCOVERED = 0.5  # share of a face
_MIN_HEAD_VISIBILITY = 0.4
_NEARBY_SECONDS = 3.0  # a head that is gone for longer is taken to be out of sight
_UPRIGHT_HEAD_SCALE = 0.5  # a head's size, relative to the cover for the top of a body
# In head sizes, from a head's centre: the body under it, and that with its arms and shadow.
BODY_UNDER_HEAD, _SHADOW_UNDER_HEAD = (-1.0, -0.6, 1.0, 6.0), (-1.5, -1.0, 1.5, 7.5)
BODY_SCALE, _SHADOW_SCALE = 1.15, 1.3  # of a body's box: with its hands, and with its shadow
_MIN_TILES, _FULL_SCORE_TILES = 3, 24
_MAX_CHANGED_AREA = 0.4  # share of the picture: more than this is a lamp or a cut


@dataclass(frozen=True)
class DoubtEvidence:
    """What is known of one camera at the keyframes `now`. Every table is in order of frame.

    `keyframes`, `poses`, `people` and the tracked `heads` reach some seconds further each way.
    `detections`: all head detections, however weak. `motion`: the tiles that changed since the
    previous keyframe, or None if that is not known. `covers`: those of the region `head`.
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
    people: People = field(default_factory=People.empty)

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
    def body_heads(self) -> Tracks:
        """`poses`, each with its head's box, or else the box where an upright person's would be."""
        upright = np.reshape(list(map(regions.upright_head, self.poses.box)), (-1, 4))
        has_point = regions.has_head_point(self.poses.points)[:, None]
        box = np.where(has_point, self.poses.head, boxes.scale(upright, _UPRIGHT_HEAD_SCALE))
        return Tracks.of(self.poses.columns() | {"box": box})

    @cached_property
    def head_visibility(self) -> np.ndarray:
        """For each of `poses`, the chance that its head shows, or 0 where it is out of sight."""
        chance = self.poses.points[:, skeleton.HEAD_CENTRE, 2]
        return chance * (chance >= _MIN_HEAD_VISIBILITY)

    @cached_property
    def has_head_nearby(self) -> np.ndarray:
        """For each of `poses`, whether its track has a confident head at a nearby time."""
        poses, nearby = self.poses, np.zeros(len(self.poses), bool)
        for track, rows in rows_by(poses.track):
            seen = poses.time[rows][(poses.head_score[rows] >= HIGH_SCORE) & (track > 0)]
            nearby[rows] = (np.abs(poses.time[rows, None] - seen) < _NEARBY_SECONDS).any(axis=1)
        return nearby

    @cached_property
    def covered_bodies(self) -> Poses:
        """The accepted bodies whose head is covered or out of sight. Outside `now`, all count."""
        shows = self.uncovered_fraction(self.body_heads) >= MIN_UNCOVERED
        shows &= (self.head_visibility > 0) | self.has_head_nearby
        return self.poses[
            self.poses.accepted & ~(shows & np.isin(self.poses.frame, self.now.frame))
        ]

    @cached_property
    def local_motion(self) -> Detections:
        """`motion`, except at the keyframes where much of the picture changed at once."""
        tiles = self.motion or Detections.empty()
        index = np.searchsorted(self.keyframes.frame, tiles.frame)
        share = np.bincount(index, boxes.areas(tiles.box)) / (self.width * self.height)
        return tiles[share[index] <= _MAX_CHANGED_AREA]

    @cached_property
    def residual_motion(self) -> Detections:
        """The changed tiles that no person with a covered head accounts for."""
        return self._motion_beside(self.covered_bodies, BODY_SCALE, BODY_UNDER_HEAD)

    def motion_patches(self) -> Detections:
        """Returns the patches of motion away from everyone known, scored up to 1 by their size."""
        bodies = self.poses[self.poses.accepted]
        left = self._motion_beside(bodies, _SHADOW_SCALE, _SHADOW_UNDER_HEAD)
        return Detections.join(
            Detections.at(frame, tiles.time[0], *_connected_patches(tiles.box))
            for frame, tiles in left.groups("frame")
        )

    def _motion_beside(self, bodies: Poses, scale: float, under: tuple[float, ...]) -> Detections:
        left = self.local_motion
        places = boxes.scale(bodies.box, scale), around_heads(self.heads.box, under)
        for rows, box in zip((bodies, self.heads), places, strict=True):
            left = _tiles_outside(left, as_detections(rows, box, 1.0), self.keyframes)
        return left


def as_detections(rows: Table, box: np.ndarray, score: np.ndarray | float) -> Detections:
    return Detections(rows.frame, rows.time, box, np.broadcast_to(score, len(rows)))


def around_heads(heads: np.ndarray, offsets: tuple[float, ...]) -> np.ndarray:
    """Returns boxes whose corners lie at `offsets` from the heads' centres, in head sizes."""
    size = boxes.sizes(heads).max(axis=1, keepdims=True)
    return np.asarray(np.tile(boxes.centres(heads), 2) + size * offsets)


def centre_inside(rows: Detections, others: Detections) -> np.ndarray:
    """Returns whether each box's centre lies in one of the `others` in its frame."""
    i, j = equal_pairs(rows.frame, others.frame)
    inside = boxes.contains(others.box[j], boxes.centres(rows.box[i]))
    return np.bincount(i, inside, len(rows)) > 0


def intersection_areas(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the area that each box in `a` shares with the box in the same row of `b`."""
    return boxes.areas(np.hstack([np.maximum(a, b)[:, :2], np.minimum(a, b)[:, 2:]]))


def moving_share(rows: Table, box: np.ndarray, tiles: Detections) -> np.ndarray:
    """Returns the share of each row's `box` that the `tiles` of its frame fill."""
    i, j = equal_pairs(rows.frame, tiles.frame)
    filled = np.bincount(i, intersection_areas(box[i], tiles.box[j]), len(rows))
    return np.asarray(filled / boxes.areas(box).clip(1)).clip(max=1)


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
