"""Makes a picture more crowded, with people whom the same camera saw at other times.

The camera is fixed, so they stand in the right place at the right size. Those whom they hide keep
their whole boxes, which teaches what no detection could.
"""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from orveil.adaptation.examples import Example
from orveil.core import boxes, skeleton
from orveil.core.examples import PRESENT, UNKNOWN, Labels, Marks
from orveil.views.sampling import spread

_LEAST_PICTURES, _BACKGROUND_PICTURES = 3, 21  # for the median that shows the empty room
_DIFFERENT = 22  # levels, from the background
_ALONE = 0.08  # of a box, within any other
_SOLID = 0.35  # of a box, that differs from the background
_HIDDEN_HEAD, _HIDDEN_BODY = 0.5, 0.9


class Crowds:
    def __init__(self, examples: Sequence[Example]) -> None:
        self._donors: dict[object, list[tuple[Example, int]]] = {}
        self._backgrounds = {}
        by_setting = defaultdict(list)
        for example in {example.path: example for example in examples}.values():
            by_setting[example.setting].append(example)
        for setting, own in by_setting.items():
            if len(own) < _LEAST_PICTURES:
                continue
            self._donors[setting] = [(one, row) for one in own for row in _apart(one.labels)]
            some = [own[n].rgb() for n in spread(np.arange(len(own)), _BACKGROUND_PICTURES)]
            self._backgrounds[setting] = np.median(some, axis=0).astype(np.uint8)

    def around(
        self, example: Example, most: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Labels]:
        rgb, labels = example.rgb(), example.labels
        if donors := self._donors.get(example.setting):
            chosen = [donors[n] for n in rng.integers(len(donors), size=rng.integers(most + 1))]
            for donor, row in sorted(chosen, key=lambda one: one[0].labels.bodies.sure[one[1], 3]):
                box = donor.labels.bodies.sure[row]
                others = labels.bodies.sure
                # Who stands lower in the picture is nearer, and cannot be hidden by this one.
                nearer = others[others[:, 3] > box[3] - 0.02 * (box[3] - box[1])]
                if not (boxes.share_inside(box[None], nearer) > _ALONE).any():
                    labels = self._pasted(rgb, labels, donor, row)
        return rgb, labels

    def _pasted(self, rgb: np.ndarray, labels: Labels, donor: Example, row: int) -> Labels:
        box, source = donor.labels.bodies.sure[row], donor.rgb()
        area, mask = _slices(boxes.grown(box, 1.08)), np.zeros(rgb.shape[:2], np.float32)
        if not mask[area].size:
            return labels
        change = cv2.absdiff(source[area], self._backgrounds[donor.setting][area]).max(axis=-1)
        outline = cv2.medianBlur(np.uint8(change > _DIFFERENT), 3)  # type: ignore[call-overload]
        mask[area] = cv2.morphologyEx(outline, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
        heads = donor.labels.heads.sure
        heads = heads[boxes.holds(box, boxes.centres(heads))]
        if _shares(mask, box[None]) < _SOLID or (_shares(mask, heads) < _SOLID).any():
            return labels
        soft = cv2.GaussianBlur(mask[area], (0, 0), 0.7)[..., None]
        rgb[area] = soft * source[area] + (1 - soft) * rgb[area]

        hidden_heads = _shares(mask, labels.heads.sure) > _HIDDEN_HEAD
        left = labels.doubting(_shares(mask, labels.bodies.sure) > _HIDDEN_BODY, hidden_heads)
        points = left.points.copy()
        x, y = np.clip(points[..., :2], 0, np.subtract(mask.shape[::-1], 1)).astype(int).T
        covered = (mask[y, x].T > 0) & (points[..., 2] == PRESENT)
        covered[:, skeleton.HEAD_CENTRE] = False
        points[covered, 2] = UNKNOWN
        doubtful = donor.labels.heads.unknown
        doubtful = doubtful[boxes.holds(box, boxes.centres(doubtful))]
        return Labels(
            Marks(np.vstack([left.bodies.sure, box]), left.bodies.unknown),
            Marks(np.vstack([left.heads.sure, heads]), np.vstack([left.heads.unknown, doubtful])),
            np.concatenate([points, donor.labels.points[[row]]]),
        )


def _apart(labels: Labels) -> list[int]:
    box = labels.bodies.sure
    shared = boxes.share_inside(box, np.vstack([box, labels.bodies.unknown]))
    return np.flatnonzero((shared > _ALONE).sum(axis=1) == 1).tolist()


def _slices(box: np.ndarray) -> tuple[slice, slice]:
    x1, y1, x2, y2 = box.round().clip(0).astype(int).tolist()
    return slice(y1, y2), slice(x1, x2)


def _shares(mask: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.array([mask[_slices(one)].sum() for one in box]) / boxes.areas(box).clip(1)
