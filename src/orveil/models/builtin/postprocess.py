"""Decodes the built-in network's maps into detections, and fuses them across scales."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, logit

from orveil.core import boxes, skeleton
from orveil.core.tables import Category
from orveil.models.builtin import channels
from orveil.models.builtin.channels import BOX, COARSE_STRIDE, FINE_STRIDE, SCORE

HEAD, FACE, PERSON = Category.HEAD, Category.FACE, Category.BODY

_MIN_PEAK_SCORE, _MAX_PEAKS = 0.1, 1000  # a peak's raw score, and how many peaks are read
_CELL_VOTE_IOU = 0.55  # from this overlap, a cell votes with the peak beside it
_MIN_OUTLIER_SCORE = 0.26  # of a cell whose box fits no peak; a peak with this score is covered
_MAX_OUTLIER_PX = 50  # larger heads are far enough apart to have peaks of their own
_OUTLIER_SCALE = 0.7  # the cover's margin makes up the rest
_NEIGHBOURS = np.stack(np.meshgrid((-1, 0, 1), (-1, 0, 1)), axis=-1).reshape(-1, 2)
_REFINE_RADIUS = 0.16  # of a person's size: how far a heatmap's peak may be from the rough point
_HEAD_GUESS_RATIOS = 0.15, 0.4  # a guessed head's least side, over a person's long and short side
_HEAD_NMS_IOU, _PERSON_NMS_IOU = 0.4, 0.55
_BOX_VOTE_IOU = 0.5  # from this overlap, a box is averaged into a better one
_MIN_FACE_SCORE = 0.5
_FACE_SCALE = 1.2  # a head holds its face with this much to spare, since a miss there costs most
_MAX_HEAD_DISTANCE = 1.1  # in head sizes, between a head and a person's predicted head centre
_DUPLICATE_IOA, _DUPLICATE_FACTOR = 0.75, 0.55  # a duplicate person's raw score is scaled down
_HEAD_RATIO_RANGE = 0.07, 1.3  # a head's side over its person's longer side


@dataclass(frozen=True)
class RawDetections:
    """Detections as parallel arrays, with raw scores.

    A head's `box` also holds the places beside it where another may be; `head` is the head alone.
    A face's `score` is the probability that its head shows a face. A person with no detected head
    has a guessed `head` with a score of 0; their `head_centre` point scores whether it is visible.
    """

    kind: np.ndarray  # HEAD, FACE or PERSON
    box: np.ndarray
    score: np.ndarray
    points: np.ndarray  # (x, y, score) for each of `skeleton.NAMES`
    head: np.ndarray  # the box of the head that the row belongs to
    head_score: np.ndarray

    @classmethod
    def from_boxes(cls, kind: int, box: np.ndarray, score: np.ndarray, points: Any = None) -> Self:
        """Builds detections whose `head` and `head_score` are copies of `box` and `score`."""
        points = np.zeros((len(box), len(skeleton.NAMES), 3)) if points is None else points
        return cls(np.full(len(box), kind), box, score, points, box.copy(), score.copy())

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        every = [cls.from_boxes(HEAD, np.empty((0, 4)), np.empty(0)), *parts]
        return cls(*(np.concatenate([vars(one)[f.name] for one in every]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})

    def of_kind(self, kind: int) -> Self:
        return self[self.kind == kind]

    def transform(self, scale: np.ndarray, shift: np.ndarray) -> Self:
        """Maps every position to `position * scale + shift`, with both given as (x, y)."""
        box, head = (b * np.tile(scale, 2) + np.tile(shift, 2) for b in (self.box, self.head))
        points = self.points * (*scale, 1) + (*shift, 0)
        return replace(self, box=box, head=head, points=points)


class MapReader:
    """All that reads a whole map, so that a subclass can leave the maps on a device."""

    def local_maxima(self, maps: Any, least: float, side: int = 3) -> np.ndarray:
        """Returns the (row, column) of each score's logit, from `least` up, that tops a square."""
        logits = np.ascontiguousarray(maps[..., SCORE])
        highest = cv2.dilate(logits, np.ones((side, side)))
        return np.argwhere((logits == highest) & (logits >= least))

    def take(self, maps: Any, *indices: np.ndarray) -> np.ndarray:
        return maps[indices]

    def argmax(self, logits: Any, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """Returns each person's best cell in each heatmap, given log priors by row and column."""
        heat = -np.log1p(np.exp(-np.ascontiguousarray(logits.transpose(2, 0, 1)).clip(-80)))
        priors = zip(down.swapaxes(1, 2).copy(), across.swapaxes(1, 2).copy(), strict=True)
        totals = (heat + rows[:, :, None] + columns[:, None] for rows, columns in priors)
        return np.array([total.reshape(len(heat), -1).argmax(axis=1) for total in totals])


def decode_maps(fine: Any, coarse: Any, reader: MapReader | None = None) -> RawDetections:
    reader = reader or MapReader()
    return RawDetections.join([*_decode_heads(fine, reader), _decode_people(coarse, fine, reader)])


def _decode_boxes(values: np.ndarray, centres: np.ndarray, stride: int) -> np.ndarray:
    size = np.exp(values[..., 2:].clip(-2, 6)) * stride
    return boxes.from_centres(centres + values[..., :2] * size, size)


def _find_peaks(maps: Any, stride: int, reader: MapReader) -> tuple[np.ndarray, ...]:
    """Returns each peak's score, and its box, channels and centre averaged over agreeing cells."""
    cells, peak = reader.local_maxima(maps, logit(_MIN_PEAK_SCORE)), len(_NEIGHBOURS) // 2
    near = (cells[:, None] + _NEIGHBOURS).clip(0, np.subtract(maps.shape[:2], 1)).T
    values = reader.take(maps, *near)
    best = np.argsort(-values[peak, :, SCORE], kind="stable")[:_MAX_PEAKS]
    values, centres = values[:, best], (np.dstack(near[::-1])[:, best] + 0.5) * stride
    prob = expit(values[..., SCORE])
    votes = _decode_boxes(values[..., BOX], centres, stride)
    agree = np.array([boxes.paired_iou(vote, votes[peak]) >= _CELL_VOTE_IOU for vote in votes])
    weights = (agree * prob**3)[..., None]
    means = ((v * weights).sum(axis=0) / weights.sum(axis=0) for v in (votes, values, centres))
    return prob[peak], *means


def _decode_points(
    values: np.ndarray, centres: np.ndarray, box: np.ndarray, scores: slice, offsets: slice
) -> np.ndarray:
    delta = values[:, offsets].reshape(len(box), scores.stop - scores.start, 2)
    coords = centres[:, None] + delta * boxes.sizes(box).mean(axis=1)[:, None, None]
    return np.dstack([coords, expit(values[:, scores])])


def _decode_heads(fine: Any, reader: MapReader) -> tuple[RawDetections, RawDetections]:
    score, box, values, centres = _find_peaks(fine, FINE_STRIDE, reader)
    heads = RawDetections.from_boxes(HEAD, box, score)
    parts = channels.HEAD_POINT_SCORES, channels.HEAD_OFFSETS
    heads.points[:, channels.HEAD_POINTS] = _decode_points(values, centres, box, *parts)
    heads.points[:, skeleton.HEAD_CENTRE] = np.column_stack([boxes.centres(box), score])
    encoded = values[:, channels.FACE_BOX]
    size = np.exp(encoded[:, 2:].clip(-2, 6)) * FINE_STRIDE
    face = boxes.from_centres(centres + encoded[:, :2] * boxes.sizes(box), size)
    prob = expit(values[:, channels.FACE_SCORE])
    faces = replace(heads, kind=np.full(len(box), FACE), box=face, score=prob)
    return replace(heads, box=_add_outliers(box, score, fine, reader)), faces


def _add_outliers(box: np.ndarray, score: np.ndarray, fine: Any, reader: MapReader) -> np.ndarray:
    """Widens each peak's box to hold the boxes of likely cells beside it that fit no peak.

    A head that is close behind another has no peak of its own, and shows only in such cells.
    """
    cells = reader.local_maxima(fine, logit(_MIN_OUTLIER_SCORE), side=1)
    if not len(cells):
        return box
    values = reader.take(fine[..., : BOX.stop], *cells.T)
    votes = _decode_boxes(values[:, BOX], (cells[:, ::-1] + 0.5) * FINE_STRIDE, FINE_STRIDE)
    overlap = boxes.iou(votes, box)
    outlier = overlap.max(axis=1) < _HEAD_NMS_IOU
    outlier &= boxes.sizes(votes).max(axis=1) < _MAX_OUTLIER_PX
    overlap *= score >= expit(values[:, SCORE, None])  # a faint peak would take it out of the cover
    outlier &= overlap.any(axis=1)
    owners, votes = overlap[outlier].argmax(axis=1), boxes.scale(votes[outlier], _OUTLIER_SCALE)
    wide = box.copy()
    np.minimum.at(wide[:, :2], owners, votes[:, :2])
    np.maximum.at(wide[:, 2:], owners, votes[:, 2:])
    return wide


def _decode_people(coarse: Any, fine: Any, reader: MapReader) -> RawDetections:
    score, box, values, centres = _find_peaks(coarse, COARSE_STRIDE, reader)
    people = RawDetections.from_boxes(PERSON, box, score)
    parts = channels.PERSON_POINT_SCORES, channels.PERSON_OFFSETS
    people.points[:, channels.PERSON_POINTS] = _decode_points(values, centres, box, *parts)
    if len(box):
        rough, heatmaps = people.points[:, skeleton.BODY], fine[..., channels.HEATMAPS]
        radius = _REFINE_RADIUS * boxes.sizes(box).mean(axis=1)
        people.points[:, skeleton.BODY] = _refine_points(rough, heatmaps, radius, reader)
    shorter, longer = np.sort(boxes.sizes(box), axis=1).T
    side = np.maximum(_HEAD_GUESS_RATIOS[0] * longer, _HEAD_GUESS_RATIOS[1] * shorter)[:, None]
    guess = boxes.from_centres(people.points[:, skeleton.HEAD_CENTRE, :2], side)
    return replace(people, head=guess, head_score=np.zeros(len(box)))


def _refine_points(
    rough: np.ndarray, heatmaps: Any, radius: np.ndarray, reader: MapReader
) -> np.ndarray:
    """Snaps people's regressed (person, point, 3) points to the more exact heatmap peaks nearby."""
    height, width, count = heatmaps.shape
    sigma = np.maximum(radius, FINE_STRIDE)[:, None, None]

    def log_prior(cells: np.ndarray, axis: int) -> np.ndarray:
        distance = (cells + 0.5) * FINE_STRIDE - rough[:, None, :, axis]
        return (-((distance / sigma) ** 2) / 2).astype(np.float32)

    priors = log_prior(np.arange(height)[:, None], 1), log_prior(np.arange(width)[:, None], 0)
    rows, columns = np.divmod(reader.argmax(heatmaps, *priors)[:, None], width)
    rows = (rows + _NEIGHBOURS[:, :1]).clip(0, height - 1)
    columns = (columns + _NEIGHBOURS[:, 1:]).clip(0, width - 1)
    heat = expit(reader.take(heatmaps, rows, columns, np.arange(count)))
    weights = (heat * np.exp(log_prior(rows, 1) + log_prior(columns, 0))) ** 4 + 1e-30
    x, y = ((c * weights).sum(axis=1) / weights.sum(axis=1) for c in (columns + 0.5, rows + 0.5))
    score = np.sqrt(rough[..., 2] * heat[:, len(_NEIGHBOURS) // 2])
    return np.dstack([x * FINE_STRIDE, y * FINE_STRIDE, score])


def fuse_detections(found: RawDetections) -> RawDetections:
    """Merges overlapping boxes and gives people their heads. The nth face is the nth head's."""
    heads, faces, people = map(found.of_kind, (HEAD, FACE, PERSON))
    kept, weights = _cluster_boxes(replace(heads, box=heads.head), _HEAD_NMS_IOU)
    head, face, prob = weights @ heads.head, weights @ faces.box, weights @ faces.score
    wide = weights @ heads.box
    points = np.tensordot(weights, heads.points, 1)
    # The face is the part that was labelled most exactly, so the head must hold it.
    both = boxes.union(head, boxes.scale(face, _FACE_SCALE))
    head = np.where(prob[:, None] >= _MIN_FACE_SCORE, both, head)
    heads = replace(heads[kept], box=head, head=head, points=points)
    faces = replace(heads, kind=np.full(len(heads), FACE), box=face, score=prob)
    kept, weights = _cluster_boxes(people, _PERSON_NMS_IOU)
    people = replace(people[kept], box=weights @ people.box)
    people = _assign_heads(people, heads)
    return RawDetections.join([replace(heads, box=boxes.union(head, wide)), faces, people])


def _cluster_boxes(found: RawDetections, max_iou: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows that NMS keeps, and for each the weights of a mean over all rows."""
    kept = boxes.nms(found.box, found.score, max_iou)
    weights = (boxes.iou(found.box[kept], found.box) >= _BOX_VOTE_IOU) * found.score**3
    weights[np.arange(len(kept)), kept] = found.score[kept] ** 3
    return kept, weights / weights.sum(axis=1, keepdims=True)


def _assign_heads(people: RawDetections, heads: RawDetections) -> RawDetections:
    """Matches heads to people one to one, so that a hidden person cannot take another's head."""
    predicted, side = people.points[:, skeleton.HEAD_CENTRE], boxes.sizes(heads.box).max(axis=1)
    distance = np.linalg.norm(predicted[:, None, :2] - boxes.centres(heads.box), axis=-1)
    limit = _MAX_HEAD_DISTANCE * np.maximum(side, boxes.sizes(people.head)[:, :1])
    share = side / boxes.sizes(people.box).max(axis=1)[:, None]
    fits = (share >= _HEAD_RATIO_RANGE[0]) & (share <= _HEAD_RATIO_RANGE[1])
    affinity = (1 - distance / limit).clip(0) * fits * people.score[:, None] * heads.score
    i, j = linear_sum_assignment(affinity, maximize=True)
    i, j = i[affinity[i, j] > 0], j[affinity[i, j] > 0]
    people = people[np.arange(len(people))]
    people.points[:, skeleton.ON_HEAD, :2] = predicted[:, None, :2]
    people.head[i], people.head_score[i] = heads.box[j], heads.score[j]
    people.points[i[:, None], skeleton.ON_HEAD] = heads.points[j[:, None], skeleton.ON_HEAD]
    people.points[i, skeleton.HEAD_CENTRE, :2] = boxes.centres(heads.box[j])
    # A person who points at another's head from much the same box is most likely a duplicate.
    inside = boxes.ioa(people.box, people.box)
    duplicate = (np.maximum(inside, inside.T)[:, i] >= _DUPLICATE_IOA) & (affinity[:, j] > 0)
    people.score[duplicate.any(axis=1) & (people.head_score == 0)] *= _DUPLICATE_FACTOR
    return people
