"""Training examples and their augmentation: random crops, colour jitter and copy-paste."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.images import shrink
from orveil.core.labels import PRESENT, UNKNOWN, BoxLabels, TrainingLabels
from orveil.core.protocols import Frame
from orveil.io.media import pictures
from orveil.models.preprocess import PAD_COLOUR, correct_light
from orveil.multiview.pair_sampling import pick_evenly

_REPLAY_SHARE = 0.3  # of the batches, where there is a replay set
_CACHE_BYTES = 600e6
_MIN_VISIBLE_SHARE = 0.4  # of a box that the crop cuts
_MIN_BACKGROUND_FRAMES, _BACKGROUND_FRAMES = 3, 21  # for the median that shows the empty room
_FOREGROUND_LEVELS = 22  # of difference from the background
_MAX_ISOLATED_IOA = 0.08
_MIN_MASK_SHARE = 0.35  # of a box, which must differ from the background
_HIDDEN_HEAD_SHARE, _HIDDEN_BODY_SHARE = 0.5, 0.9


@dataclass(frozen=True)
class Example:
    """A labelled image. Those of one `setting` share a background; `hard` boxes get more crops."""

    path: Path
    labels: TrainingLabels = field(default_factory=TrainingLabels)
    setting: tuple[int, int] | None = None
    hard: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))

    def frame(self) -> Frame:
        return Frame(0, 0.0, pictures.read(self.path))

    def rgb(self) -> np.ndarray:
        return correct_light(pictures.read(self.path))


@dataclass(frozen=True, kw_only=True)
class _CachedExample(Example):
    read: Callable[[Path], np.ndarray]

    def rgb(self) -> np.ndarray:
        return self.read(self.path).copy()


def cache_in_memory(examples: Sequence[Example], area: float) -> list[Example]:
    """Caches a site's images, shrunk to `area`. Decoding takes as long as a student's step."""

    @lru_cache(int(_CACHE_BYTES / (3 * area)))
    def read(path: Path) -> np.ndarray:
        return shrink(Example(path).rgb(), area)

    factors = {
        setting: min((area / one.rgb()[..., 0].size) ** 0.5, 1)
        for setting, one in {one.setting: one for one in examples}.items()
    }
    return [
        _CachedExample(one.path, one.labels.scaled(factors[one.setting]), one.setting, read=read)
        for one in examples
    ]


@dataclass(frozen=True)
class ReplaySampler:
    """Draws each batch from the site's `own` examples or, now and then, from the replay set."""

    own: Sequence[Example]
    replay: Sequence[Example]

    def sample(self, count: int, rng: np.random.Generator) -> list[Example]:
        source = self.replay if self.replay and rng.random() < _REPLAY_SHARE else self.own
        return [source[n] for n in rng.integers(len(source), size=count)]


def random_crop(
    rgb: np.ndarray,
    labels: TrainingLabels,
    centre: np.ndarray,
    size: tuple[int, int],
    scale: float,
    rng: np.random.Generator,
    rotation_std: float = 6.0,
) -> tuple[np.ndarray, TrainingLabels]:
    """Crops `size` pixels around `centre`, with a random flip, jitter and rotation (degrees)."""
    linear = cv2.getRotationMatrix2D((0, 0), rng.normal(0, rotation_std), scale)[:, :2]
    mirrored = rng.random() < 0.5
    linear[0] *= -1 if mirrored else 1
    shift = np.divide(size, 2) - linear @ centre
    source = cv2.GaussianBlur(rgb, (0, 0), 0.4 / scale) if scale < 0.6 else rgb
    matrix = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5])
    crop = cv2.warpAffine(source, matrix, size, borderValue=PAD_COLOUR)

    def transform(box: np.ndarray) -> np.ndarray:
        # Bodies and heads are roughly elliptical, so a rotation must not inflate their boxes.
        sides = np.sqrt(boxes.sizes(box) ** 2 @ linear.T**2)
        return boxes.from_centres(boxes.centres(box) @ linear.T + shift, sides)

    points = labels.points[:, skeleton.MIRRORED] if mirrored else labels.points.copy()
    points[..., :2] = points[..., :2] @ linear.T + shift
    inside = boxes.contains(np.array([0, 0, *size]), points[..., :2])
    points[..., 2] = np.where(~inside & (points[..., 2] == PRESENT), UNKNOWN, points[..., 2])
    parts, cut_off = [], []
    for part in (labels.bodies, labels.heads):
        whole = transform(part.sure)
        parts.append(BoxLabels(boxes.clip(whole, *size), transform(part.unknown)))
        cut_off.append(boxes.areas(parts[-1].sure) <= _MIN_VISIBLE_SHARE * boxes.areas(whole))
    cropped = TrainingLabels(parts[0], parts[1], points).with_unknown(*cut_off)
    return jitter_colour(crop, rng), cropped


def clamp_centre(
    centre: np.ndarray, size: tuple[int, int], scale: float, rgb: np.ndarray
) -> np.ndarray:
    """Returns the nearest centre whose crop lies inside the image, as far as it can."""
    whole = np.array(rgb.shape[1::-1])
    reach = np.minimum(np.divide(size, 2 * scale), whole / 2)
    return centre.clip(reach, whole - reach)


def jitter_colour(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Varies colour, gamma, blur and noise, since the room will see people in other clothes."""
    mixing = np.eye(3)[rng.permutation(3)] if rng.random() < 0.2 else np.eye(3)
    grey = rng.uniform(-0.3, 0.5)
    mixing = ((1 - grey) * mixing + grey / 3) * rng.lognormal(0, 0.07, (3, 1))
    curve = (np.arange(256) / 255) ** rng.lognormal(0, 0.25) * rng.uniform(200, 290)
    rgb = cv2.LUT(cv2.transform(rgb, mixing), curve.clip(0, 255).astype(np.uint8))
    if rng.random() < 0.25:
        rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.5, 1.1))
    if rng.random() < 0.25:
        noise = rng.standard_normal(rgb.shape[:2], np.float32)[..., None] * rng.uniform(2, 9)
        rgb = (rgb + noise).clip(0, 255).astype(np.uint8)
    return rgb


class CopyPaste:
    """Makes crowds by pasting in people from other frames with the same background.

    The camera is fixed, so they have the right place and size. People whom they
    occlude keep their whole boxes, which teaches what no detection could.
    """

    def __init__(self, examples: Sequence[Example]) -> None:
        self._donors: dict[object, list[tuple[Example, int]]] = {}
        self._backgrounds = {}
        by_setting = defaultdict(list)
        for example in {example.path: example for example in examples}.values():
            by_setting[example.setting].append(example)
        for setting, group in by_setting.items():
            if len(group) < _MIN_BACKGROUND_FRAMES:
                continue
            self._donors[setting] = [(e, row) for e in group for row in _find_isolated(e.labels)]
            rgbs = [group[n].rgb() for n in pick_evenly(np.arange(len(group)), _BACKGROUND_FRAMES)]
            self._backgrounds[setting] = np.median(rgbs, axis=0).astype(np.uint8)

    def augment(
        self, example: Example, max_pasted: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, TrainingLabels]:
        rgb, labels = example.rgb(), example.labels
        if donors := self._donors.get(example.setting):
            count = rng.integers(max_pasted + 1)
            chosen = [donors[n] for n in rng.integers(len(donors), size=count)]
            for donor, row in sorted(chosen, key=lambda one: one[0].labels.bodies.sure[one[1], 3]):
                box = donor.labels.bodies.sure[row]
                others = labels.bodies.sure
                # A person lower in the image is nearer, and cannot be hidden by this one.
                nearer = others[others[:, 3] > box[3] - 0.02 * (box[3] - box[1])]
                if not (boxes.ioa(box[None], nearer) > _MAX_ISOLATED_IOA).any():
                    labels = self._paste(rgb, labels, donor, row)
        return rgb, labels

    def _paste(
        self, rgb: np.ndarray, labels: TrainingLabels, donor: Example, row: int
    ) -> TrainingLabels:
        box, source = donor.labels.bodies.sure[row], donor.rgb()
        area, mask = _box_slices(boxes.scale(box, 1.08)), np.zeros(rgb.shape[:2], np.float32)
        if not mask[area].size:
            return labels
        change = cv2.absdiff(source[area], self._backgrounds[donor.setting][area]).max(axis=-1)
        outline = cv2.medianBlur(np.uint8(change > _FOREGROUND_LEVELS), 3)  # type: ignore[call-overload]
        mask[area] = cv2.morphologyEx(outline, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
        heads = donor.labels.heads.sure
        heads = heads[boxes.contains(box, boxes.centres(heads))]
        if any((_mask_shares(mask, part) < _MIN_MASK_SHARE).any() for part in (box[None], heads)):
            return labels
        soft = cv2.GaussianBlur(mask[area], (0, 0), 0.7)[..., None]
        rgb[area] = soft * source[area] + (1 - soft) * rgb[area]

        hidden_heads = _mask_shares(mask, labels.heads.sure) > _HIDDEN_HEAD_SHARE
        hidden_bodies = _mask_shares(mask, labels.bodies.sure) > _HIDDEN_BODY_SHARE
        rest = labels.with_unknown(hidden_bodies, hidden_heads)
        points = rest.points.copy()
        x, y = np.clip(points[..., :2], 0, np.subtract(mask.shape[::-1], 1)).astype(int).T
        covered = (mask[y, x].T > 0) & (points[..., 2] == PRESENT)
        covered[:, skeleton.HEAD_CENTRE] = False
        points[covered, 2] = UNKNOWN
        unknown = donor.labels.heads.unknown
        unknown = unknown[boxes.contains(box, boxes.centres(unknown))]
        unknown = np.vstack([rest.heads.unknown, unknown])
        return TrainingLabels(
            BoxLabels(np.vstack([rest.bodies.sure, box]), rest.bodies.unknown),
            BoxLabels(np.vstack([rest.heads.sure, heads]), unknown),
            np.concatenate([points, donor.labels.points[[row]]]),
        )


def _find_isolated(labels: TrainingLabels) -> list[int]:
    box = labels.bodies.sure
    shared = boxes.ioa(box, np.vstack([box, labels.bodies.unknown]))
    return np.flatnonzero((shared > _MAX_ISOLATED_IOA).sum(axis=1) == 1).tolist()


def _box_slices(box: np.ndarray) -> tuple[slice, slice]:
    x1, y1, x2, y2 = box.round().clip(0).astype(int).tolist()
    return slice(y1, y2), slice(x1, x2)


def _mask_shares(mask: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.array([mask[_box_slices(one)].sum() for one in box]) / boxes.areas(box).clip(1)
