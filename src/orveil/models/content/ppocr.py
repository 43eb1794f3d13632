"""Finds text with PP-OCR's detector, a DB network (Liao et al., 2020). Nothing is ever read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components

from orveil.core import boxes
from orveil.core.images import resize
from orveil.models.content import text_regions
from orveil.models.content.text_regions import CELL
from orveil.models.runtime.engine import Engine
from orveil.models.selection import LocalModel

_MIN_SIDE, _MAX_ZOOM = 480, 2.0  # a small frame is enlarged towards this shorter side
_LEVEL_STEP = 3  # between the levels of the pyramid
_COARSEST_SIDE = 400  # on a level this small, the network finds even text that fills it
_TEXT_LEVEL, _LIKELY = 0.3, 0.5  # of the probability map
_UNCLIP_RATIO = 1.4  # the network marks a shrunken core of each line
_MIN_CORE = 2  # pixels thick
_END_MARGIN = 0.5  # of the core's thickness, for a first or last letter that was missed
_CERTAIN = 0.94  # handles, wheels and hands pass for short lines, but score less
_WORD_CORE, _LONG_CORE = 2.5, 5.0  # times its thickness
_LARGE_CORE = 0.025  # of the frame's shorter side. A false cover this large costs much
_LARGE_LEAST = 0.87  # the score that a large, short line needs
_RECHECK_SIZE, _RECHECK_LINE = (128, 96), 36  # pixels: of the patch, and of the line in it
_RECHECK_PENALTY = 0.2
_DOUBTFUL, _FAINT = 0.85, 0.4  # a word with the first score that fails its recheck gets the second
_MAX_SLANT_WASTE = 2.5  # a slanted line's box may have this many times the line's area
_DUPLICATE_IOA = 0.8
_ROW_OVERLAP, _MAX_WORD_GAP = 0.6, 1.5  # of the taller box's height
_MAX_ROW_GAP = 0.1  # of its length: a long row goes on where the background has its colour
_TICKER_SHARE, _TICKER_LENGTH = 0.35, 14  # of the frame's width; times its height


@dataclass(frozen=True)
class _Line:
    """A line's core, a rotated rectangle, in the frame's pixels. `size`: length, then thickness."""

    centre: np.ndarray
    size: np.ndarray
    angle: float
    score: float

    @property
    def full_size(self) -> np.ndarray:
        return self.size + _UNCLIP_RATIO * self.size.prod() / self.size.sum()

    def along(self, distances: np.ndarray, aside: float = 0) -> np.ndarray:
        """Returns the points at these distances from the centre, on its axis or `aside` of it."""
        cos, sin = np.cos(np.radians(self.angle)), np.sin(np.radians(self.angle))
        return self.centre + distances[:, None] * (cos, sin) + aside * np.array([-sin, cos])

    def boxes(self) -> np.ndarray:
        """Covers the whole line with one upright box, or a row of them if it slants."""
        length, thickness = self.full_size
        length += 2 * _END_MARGIN * self.size[1]
        waste = boxes.areas(self._bounds(length)) / (length * thickness)
        pieces = int(np.ceil(waste / _MAX_SLANT_WASTE))
        centres = self.along(((np.arange(pieces) + 0.5) / pieces - 0.5) * length)
        return self._bounds(length / pieces) + np.tile(centres, 2)

    def _bounds(self, length: float) -> np.ndarray:
        return boxes.bounds(cv2.boxPoints(((0, 0), (length, self.full_size[1]), self.angle)))

    def lies_in(self, found: np.ndarray) -> bool:
        steps = np.linspace(-0.5, 0.5, 20) * self.size[0]
        points = np.vstack([self.along(steps, side * self.size[1]) for side in (-0.5, 0.5)])
        return bool(boxes.contains(found[:, None], points).any(axis=0).all())

    def continues(self, found: np.ndarray) -> bool:
        """Whether it is one more word at the end of a line that was `found`."""
        length, thickness = self.full_size
        ends = self.along(np.array([-1, 1]) * (length + thickness) / 2)
        alike = np.abs(np.log2(boxes.sizes(found).min(axis=1) / thickness)) <= 1
        return bool(boxes.contains(found[alike, None], ends).any())


class TextDetector:
    """Runs the network over an image pyramid, but only where a level has edges like text's."""

    def __init__(self, local: LocalModel, engine: Engine) -> None:
        self._model, self._network = local.model, engine.open_onnx(local.path)
        self._sample = np.full((32, _RECHECK_SIZE[0], 3), 230, np.uint8)
        font, dark = cv2.FONT_HERSHEY_SIMPLEX, (20, 20, 20)
        cv2.putText(self._sample, "Sample text 0123", (8, 23), font, 0.7, dark, 1, cv2.LINE_AA)

    def __call__(
        self, rgb: np.ndarray, where: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the boxes and scores of text: anywhere, or that touches the boxes `where`."""
        height, width = rgb.shape[:2]
        found, scores = np.empty((0, 4)), np.empty(0)
        for depth, level in enumerate(_pyramid(rgb)):
            scale = np.divide((width, height), level.shape[1::-1])
            lines = self._search(level, None if where is None else where / np.tile(scale, 2), depth)
            for line in sorted(lines, key=lambda one: -one.size[0]):
                line = replace(line, centre=line.centre * scale, size=line.size * scale.mean())
                if (score := self._judge(rgb, line, found[scores >= _LIKELY])) >= _TEXT_LEVEL:
                    found = np.vstack([found, own := line.boxes()])
                    scores = np.append(scores, [score] * len(own))
        found, scores = _merge(boxes.clip(found, width, height), scores)
        return _reach_edges(found, width), self._model.calibrate_scores(scores)

    def _judge(self, rgb: np.ndarray, line: _Line, known: np.ndarray) -> float:
        """Returns a line's raw score, or 0 if it adds nothing to the `known` boxes."""
        if line.lies_in(known):
            return 0.0
        elongation = line.size[0] / line.size[1]
        is_large = line.size[1] > _LARGE_CORE * min(rgb.shape[:2])
        is_certain = line.score >= _CERTAIN and (elongation >= _WORD_CORE or not is_large)
        if is_certain or (elongation >= _LONG_CORE and not is_large) or line.continues(known):
            return line.score
        least = _LARGE_LEAST if is_large and elongation < _LONG_CORE else _LIKELY
        score = self._recheck(rgb, line) if line.score >= least else 0.0
        is_doubtful = line.score >= _DOUBTFUL and elongation >= _WORD_CORE
        return max(score, _FAINT * is_doubtful)

    def _chances(self, rgb: np.ndarray) -> np.ndarray:
        bgr = rgb.transpose(2, 0, 1)[None, ::-1].astype(np.float32, order="C")
        return self._network(bgr / 127.5 - 1)[0][0, 0]

    def _search(self, rgb: np.ndarray, where: np.ndarray | None, depth: int) -> list[_Line]:
        rgb = text_regions.pad(rgb)
        wanted = text_regions.candidate_cells(rgb, where, shrunk=depth > 0)
        chances = np.zeros(rgb.shape[:2], np.float32)
        for crop in text_regions.crops(wanted):
            np.maximum(chances[crop], self._chances(rgb[crop]), out=chances[crop])
        return list(_lines(chances, wanted)) if wanted.any() else []

    def _recheck(self, rgb: np.ndarray, line: _Line) -> float:
        """Scores a short line again: at a standard size, and beside real text.

        The network was trained on pictures that all have text. In one without, it takes whatever
        stands out for a letter.
        """
        zoom = min(_RECHECK_LINE / line.full_size[1], _MAX_ZOOM)
        reach = np.divide(_RECHECK_SIZE, 2 * zoom)
        patch = cv2.getRectSubPix(
            rgb, (2 * reach).round().astype(int).tolist(), line.centre.tolist()
        )
        chances = self._chances(np.vstack([resize(patch, *_RECHECK_SIZE), self._sample]))
        middle = ((reach * zoom).tolist(), (0.6 * zoom * line.size).tolist(), line.angle)
        inside = np.zeros(chances.shape, np.uint8)
        cv2.fillConvexPoly(inside[: _RECHECK_SIZE[1]], cv2.boxPoints(middle).astype(np.int32), (1,))
        return min(line.score, cv2.mean(chances, inside)[0] - _RECHECK_PENALTY)


def _pyramid(rgb: np.ndarray) -> Iterator[np.ndarray]:
    if (zoom := min(_MIN_SIDE / min(rgb.shape[:2]), _MAX_ZOOM)) > 1:
        rgb = resize(rgb, round(rgb.shape[1] * zoom), round(rgb.shape[0] * zoom))
    yield rgb
    while min(rgb.shape[:2]) > _COARSEST_SIDE:
        rgb = resize(rgb, rgb.shape[1] // _LEVEL_STEP, rgb.shape[0] // _LEVEL_STEP)
        yield rgb


def _lines(chances: np.ndarray, wanted: np.ndarray) -> Iterator[_Line]:
    """Yields each core that touches a `wanted` cell, with its mean probability."""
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
        size, turn = np.sort(sides)[::-1] + 1, 90 * (sides[1] > sides[0])
        yield _Line(np.add(centre, 0.5), size, angle + turn, score)


def _reach_edges(found: np.ndarray, width: int) -> np.ndarray:
    """Extends rows that end near the frame's side, where a letter may be half in view.

    A very long row is taken for a ticker, which runs from side to side.
    """
    lengths, heights = boxes.sizes(found).T
    near = np.maximum(np.minimum(lengths / 4, heights), _MAX_ROW_GAP * lengths)
    near[(lengths >= _TICKER_SHARE * width) & (lengths >= _TICKER_LENGTH * heights)] = width
    found[found[:, 0] < near, 0], found[found[:, 2] > width - near, 2] = 0, width
    return found


def _merge(found: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Joins likely boxes that repeat each other or are words of one row, so a clock is one box."""
    real = boxes.areas(found) > 0
    found, scores = found[real], scores[real]
    low, high, sizes = found[:, :2], found[:, 2:], boxes.sizes(found)
    shared = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    taller, level = np.maximum(sizes[:, None, 1], sizes[:, 1]), sizes[:, 0] >= sizes[:, 1]
    gap = np.maximum(_MAX_WORD_GAP * taller, _MAX_ROW_GAP * np.maximum(sizes[:, :1], sizes[:, 0]))
    in_row = (shared[..., 0] >= -gap) & (shared[..., 1] >= _ROW_OVERLAP * taller)
    joined = (in_row & np.outer(level, level)) | (boxes.ioa(found, found) >= _DUPLICATE_IOA)
    count, groups = connected_components(joined & np.outer(*[scores >= _LIKELY] * 2), False)
    hulls = [boxes.bounds(found[groups == n].reshape(-1, 2)) for n in range(count)]
    return np.reshape(hulls, (-1, 4)), np.array([scores[groups == n].max() for n in range(count)])
