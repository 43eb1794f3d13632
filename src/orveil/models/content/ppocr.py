"""Finds text with PP-OCR's detector, a DB network (Liao et al., 2020). Nothing is ever read."""

from collections.abc import Iterator

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.images import resize
from orveil.models.content import text_regions
from orveil.models.runtime.engine import Engine
from orveil.models.selection import LocalModel
from orveil.models.content.text_regions import CELL

_MIN_SIDE, _MAX_ZOOM = 480, 2.0  # a small frame is enlarged towards this shorter side
_LEVEL_STEP = 3  # between the levels of the pyramid
_COARSEST_SIDE = 400  # on a level this small, the network finds even text that fills it
_TEXT_LEVEL = 0.3  # of the probability map
_UNCLIP_RATIO = 1.6  # the network marks a shrunken core of each line
_MIN_CORE = 2  # pixels thick
_MAX_SLANT_WASTE = 2.5  # a slanted line's box may have this many times the line's area
_DUPLICATE_IOA = 0.8


class TextDetector:
    """Runs the network over an image pyramid, but only where a level has edges like text's."""

    def __init__(self, local: LocalModel, engine: Engine) -> None:
        self._model, self._network = local.model, engine.open_onnx(local.path)

    def __call__(
        self, rgb: np.ndarray, where: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the boxes and scores of text: anywhere, or that touches the boxes `where`."""
        height, width = rgb.shape[:2]
        found = [np.empty((0, 5))]
        for level in _pyramid(rgb):
            scale = np.tile(np.divide(level.shape[1::-1], (width, height)), 2)
            lines = self._search(level, None if where is None else where * scale)
            found.append(np.reshape(lines, (-1, 5)) / (*scale, 1))
        rows = np.concatenate(found)
        scores = self._model.calibrate_scores(rows[:, 4])
        return _merge_duplicates(boxes.clip(rows[:, :4], width, height), scores)

    def _search(self, rgb: np.ndarray, where: np.ndarray | None) -> list[np.ndarray]:
        """Returns (x1, y1, x2, y2, raw score) for the text on one level."""
        rgb = text_regions.pad(rgb)
        wanted = text_regions.candidate_cells(rgb, where)
        chances = np.zeros(rgb.shape[:2], np.float32)
        for crop in text_regions.crops(wanted):
            bgr = rgb[crop].transpose(2, 0, 1)[None, ::-1].astype(np.float32, order="C")
            np.maximum(chances[crop], self._network(bgr / 127.5 - 1)[0][0, 0], out=chances[crop])
        return list(_lines(chances, wanted)) if wanted.any() else []


def _pyramid(rgb: np.ndarray) -> Iterator[np.ndarray]:
    if (zoom := min(_MIN_SIDE / min(rgb.shape[:2]), _MAX_ZOOM)) > 1:
        rgb = resize(rgb, round(rgb.shape[1] * zoom), round(rgb.shape[0] * zoom))
    yield rgb
    while min(rgb.shape[:2]) > _COARSEST_SIDE:
        rgb = resize(rgb, rgb.shape[1] // _LEVEL_STEP, rgb.shape[0] // _LEVEL_STEP)
        yield rgb


def _lines(chances: np.ndarray, wanted: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the box and mean probability of each core that touches a `wanted` cell."""
    cores = (chances > _TEXT_LEVEL).view(np.uint8)
    for outline in cv2.findContours(cores, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(outline)
        centre, sides, angle = cv2.minAreaRect(outline)
        cells = wanted[y // CELL : (y + height) // CELL + 1, x // CELL : (x + width) // CELL + 1]
        if min(sides) < _MIN_CORE or not cells.any():
            continue
        inside = np.zeros((height, width), np.uint8)
        cv2.drawContours(inside, [outline], 0, (1,), -1, offset=(-x, -y))
        score = cv2.mean(chances[y : y + height, x : x + width], inside)[0]
        size = np.add(sides, 1)
        size += _UNCLIP_RATIO * size.prod() / size.sum()
        corners = cv2.boxPoints((centre, size.tolist(), angle)) + 0.5
        for box in _upright_boxes(corners, size.prod()):
            yield np.append(box, score)


def _upright_boxes(corners: np.ndarray, area: float) -> np.ndarray:
    """Covers a rotated rectangle with one upright box, or a row of them if it slants."""
    if np.linalg.norm(corners[1] - corners[0]) > np.linalg.norm(corners[2] - corners[1]):
        corners = np.roll(corners, 1, axis=0)
    pieces = int(np.ceil(boxes.areas(boxes.bounds(corners)) / area / _MAX_SLANT_WASTE))
    step = (corners[2] - corners[1]) / pieces
    first = boxes.bounds(np.vstack([corners[:2], corners[:2] + step]))
    return first + np.arange(pieces)[:, None] * np.tile(step, 2)


def _merge_duplicates(found: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Grows each box over those of no higher score that lie mostly inside it, and drops them."""
    kept, inside = scores > 0, boxes.ioa(found, found) >= _DUPLICATE_IOA
    for row in np.argsort(-scores, kind="stable"):
        if kept[row] and (same := kept & inside[:, row] & (scores <= scores[row])).any():
            found[row] = boxes.bounds(found[same].reshape(-1, 2))
            kept[same], kept[row] = False, True
    kept &= boxes.areas(found) > 0
    return found[kept], scores[kept]
