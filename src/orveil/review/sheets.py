"""Contact sheets: which doubts or tracks come next, and their magnified crops."""

from collections.abc import Iterator, Sequence
from itertools import islice

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.records import DoubtKind
from orveil.release.doubt_queue import DoubtGroup
from orveil.review import open_study, pictures
from orveil.review.open_study import DoubtKey, Entry
from orveil.review.recording import Recording
from orveil.review.reviewers import Reviewers, Tab
from orveil.store.frame_lookup import frame_at

CROP_SIDE = 256
_CONTEXT, _MIN_WINDOW_PX = 2.4, 48  # of the box's longer side; at least so many pixels
_BOX_COLOUR, _COVER_COLOUR, _OUTSIDE_COLOUR = (255, 190, 60), (95, 208, 192), (24, 28, 32)

Tile = tuple[int, DoubtGroup]  # with its recording's index


def doubt_tiles(entries: Sequence[Entry], hidden: set[DoubtKey]) -> Iterator[Tile]:
    """Yields the doubts that a crop can show, worst first."""
    pairs = open_study.worst_first(entries, hidden)
    # Its box is the whole frame, and where it begins and ends takes watching.
    pairs = (pair for pair in pairs if pair[1].lead.kind != DoubtKind.OUTSIDE_IN_OUTPUT)
    return (pair for pair in pairs if all(span.box for _, span in pair[1].parts))


def deal(tiles: Iterator[Tile], count: int, reviewers: Reviewers, tab: Tab) -> list[list[Tile]]:
    """Holds a sheet for a tab, and the next one too if that leaves others enough to do."""
    with reviewers.lock:
        held = reviewers.held_by_others(tab)
        free = list(islice((t for t in tiles if (t[0], t[1].id) not in held), 4 * count))
        dealt = free[: count * (2 if len(free) == 4 * count else 1)]
        reviewers.claim(tab, ((index, group.id) for index, group in dealt))
    return [dealt[:count], dealt[count:]]


def crop(recording: Recording, camera: int, time: float, box: np.ndarray, fill: bool) -> bytes:
    """Returns a JPEG around `box`, with the covers as released, or else only outlined."""
    results = recording.results(camera)
    frame = frame_at(results, time)
    if fill:
        rgb = pictures.read_released(recording, camera, frame)
    else:
        rgb = pictures.read(results, frame)
    box = boxes.clip(box, *rgb.shape[1::-1])
    side = max(_CONTEXT * boxes.sizes(box).max(), _MIN_WINDOW_PX)
    side = min(side, max(rgb.shape[:2]))
    corner, scale = boxes.centres(box) - side / 2, CROP_SIDE / side
    corner = corner.clip(0, np.subtract(rgb.shape[1::-1], side).clip(0)).clip(
        box[2:] - side, box[:2]
    )
    if scale < 1:  # warping alone would alias
        rgb = cv2.blur(rgb, (int(1 / scale),) * 2)
    matrix = np.column_stack([np.eye(2) * scale, -corner * scale + (scale - 1) / 2])
    size = CROP_SIDE, CROP_SIDE
    small = cv2.warpAffine(rgb, matrix, size, flags=cv2.INTER_CUBIC, borderValue=_OUTSIDE_COLOUR)
    _outline(small, (box - np.tile(corner, 2)) * scale, _BOX_COLOUR)
    for other in [] if fill else pictures.covers_of(recording, camera, frame).box:
        _outline(small, (other - np.tile(corner, 2)) * scale, _COVER_COLOUR)
    return pictures.to_jpeg(small)


def _outline(rgb: np.ndarray, box: np.ndarray, colour: tuple[int, int, int]) -> None:
    x1, y1, x2, y2 = box.clip(-CROP_SIDE, 2 * CROP_SIDE).round().astype(int).tolist()
    cv2.rectangle(rgb, (x1, y1), (x2, y2), colour, 2)
