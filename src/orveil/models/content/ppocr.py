"""Finds text with PP-OCR's detector, a DB network (Liao et al., 2020). Nothing is ever read."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, logit

from orveil.core import boxes
from orveil.core.images import resize
from orveil.models import catalogue, selection
from orveil.models.arrays import Network
from orveil.models.content import text_regions
from orveil.models.content.text_lines import Line
from orveil.models.content.text_regions import CELL
from orveil.models.runtime.engine import Engine
from orveil.models.selection import LocalModel

_MIN_SIDE, _MAX_ZOOM = 480, 2.0  # a small frame is enlarged towards this shorter side
_LEVEL_STEP = 3  # between the levels of the pyramid
_COARSEST_SIDE = 400  # on a level this small, the network finds even text that fills it
_TEXT_LEVEL, _LIKELY = 0.3, 0.5  # of the probability map
_NEUTRAL = 0.87  # a score of the detector's that speaks neither for a line nor against it
_ODDS_SCALE = 2.5  # of the two networks' summed log odds, so that from -2 a line is faint
_MIN_CORE = 2  # pixels thick
_DUPLICATE_IOA = 0.8
_ROW_OVERLAP, _MAX_WORD_GAP = 0.6, 1.5  # of the taller box's height
_MAX_ROW_GAP = 0.1  # of its length: a long row goes on where the background has its colour
_TICKER_SHARE, _TICKER_LENGTH = 0.35, 14  # of the frame's width; times its height


class LineDetector:
    """Runs the network over an image pyramid, but only where a level has edges like text's."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def __call__(self, rgb: np.ndarray, where: np.ndarray | None = None) -> Iterator[Line]:
        """Yields all that may be a line of text: the finest level's first, and the longest."""
        for depth, level in enumerate(_pyramid(rgb)):
            scale = np.divide(rgb.shape[1::-1], level.shape[1::-1])
            lines = self._search(level, None if where is None else where / np.tile(scale, 2), depth)
            for line in sorted(lines, key=lambda one: -one.size[0]):
                yield replace(line, centre=line.centre * scale, size=line.size * scale.mean())

    def _search(self, rgb: np.ndarray, where: np.ndarray | None, depth: int) -> list[Line]:
        rgb = text_regions.pad(rgb)
        wanted = text_regions.candidate_cells(rgb, where, shrunk=depth > 0)
        chances = np.zeros(rgb.shape[:2], np.float32)
        for crop in text_regions.crops(wanted):
            bgr = rgb[crop].transpose(2, 0, 1)[None, ::-1].astype(np.float32, order="C")
            np.maximum(chances[crop], self._network(bgr / 127.5 - 1)[0][0, 0], out=chances[crop])
        return list(_lines(chances, wanted)) if wanted.any() else []


class TextDetector:
    """Keeps those of the detector's lines that `orveil-lines` takes for text.

    The detector was trained on pictures that all have text. In one without, it takes handles,
    windows and glints for letters.
    """

    def __init__(self, local: LocalModel, engine: Engine) -> None:
        self._model, self._propose = local.model, LineDetector(engine.open_onnx(local.path))
        self._check = engine.open_onnx(selection.locate(catalogue.TEXT_LINES).path)

    def __call__(
        self, rgb: np.ndarray, where: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the boxes and scores of text: anywhere, or that touches the boxes `where`."""
        height, width = rgb.shape[:2]
        found, scores = np.empty((0, 4)), np.empty(0)
        for line in self._propose(rgb, where):
            if (score := self._judge(rgb, line, found[scores >= _LIKELY])) >= _TEXT_LEVEL:
                found = np.vstack([found, own := line.boxes()])
                scores = np.append(scores, [score] * len(own))
        found, scores = _merge(boxes.clip(found, width, height), scores)
        return _reach_edges(found, width), self._model.calibrate_scores(scores)

    def _judge(self, rgb: np.ndarray, line: Line, known: np.ndarray) -> float:
        """Returns a line's raw score, or 0 if it adds nothing to the `known` boxes."""
        if line.lies_in(known):
            return 0.0
        if line.continues(known):
            return line.score
        odds = self._check(line.patches(rgb))[0].max() + logit(line.score) - logit(_NEUTRAL)
        return float(expit(odds / _ODDS_SCALE))


def _pyramid(rgb: np.ndarray) -> Iterator[np.ndarray]:
    if (zoom := min(_MIN_SIDE / min(rgb.shape[:2]), _MAX_ZOOM)) > 1:
        rgb = resize(rgb, round(rgb.shape[1] * zoom), round(rgb.shape[0] * zoom))
    yield rgb
    while min(rgb.shape[:2]) > _COARSEST_SIDE:
        rgb = resize(rgb, rgb.shape[1] // _LEVEL_STEP, rgb.shape[0] // _LEVEL_STEP)
        yield rgb


def _lines(chances: np.ndarray, wanted: np.ndarray) -> Iterator[Line]:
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
        yield Line(np.add(centre, 0.5), size, angle + turn, score)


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
