"""Packs each data set into one file, less the reserved pictures, with its labels completed.

DETR supplies the people that a set leaves out. Where a head or a person may be unlabelled, the
place is marked as unknown, so that it is not taught as background.
"""

import pickle
import runpy
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes, skeleton
from orveil.core.images import crop_box, resize, shrink
from orveil.core.labels import ABSENT, PRESENT
from orveil.models import catalogue, hub
from orveil.models.arrays import Network, Weights
from orveil.models.builtin.annotations import HEADS, KEYPOINTS, PEOPLE, Annotations, ObjectLabels
from orveil.models.runtime.engine import Engine
from orveil.models.selection import LocalModel
from training import datasets
from training.datasets import Folders, Source

_LIMBS = ((5, 7), (7, 9), (6, 8), (8, 10), (11, 13), (13, 15), (12, 14), (14, 16), (5, 12), (6, 11))
_HAND_LENGTH = 0.4  # in forearms
_DETR_AREA = 384 * 288
_SURE_PERSON, _POSSIBLE_PERSON = 0.92, 0.3  # DETR's raw scores


@dataclass(frozen=True)
class Picture:
    name: str
    jpeg: bytes
    labels: Annotations
    traits: list[str]

    @property
    def held_out(self) -> bool:
        return zlib.crc32(self.name.encode()) % 12 == 0

    def read(self) -> np.ndarray:
        return cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)


def load(cache: Path, held_out: bool) -> dict[str, list[Picture]]:
    packs = {read.__name__: cache / f"{read.__name__}.pickle" for read in datasets.SHARES}
    return {
        name: [one for one in pickle.loads(path.read_bytes()) if one.held_out == held_out]
        for name, path in packs.items()
    }


def pack(folders: Folders, reserved: Path, cache: Path, names: list[str], most: float) -> None:
    """`reserved`: a script whose `is_reserved(grey)` knows the pictures kept for measuring.

    `most`: the pictures to pack in all, of which each set gives at most its share.
    """
    is_reserved = runpy.run_path(str(reserved))["is_reserved"]
    located = LocalModel(catalogue.DETR, hub.locate(catalogue.DETR))
    detr = Engine("cpu", callers=64).load(Weights("bodies", located.path, located.sha256, True))
    for read, share in datasets.SHARES.items():
        target = cache / f"{read.__name__}.pickle"
        if target.exists() or (names and read.__name__ not in names):
            continue
        sources = list(read(folders))
        count = int(min(len(sources), most * share / sum(datasets.SHARES.values())))
        spread = np.linspace(0, len(sources) - 1, count).astype(int)
        packed = [_packed(sources[n], is_reserved, detr) for n in spread]
        kept = [picture for picture in packed if picture]
        target.write_bytes(pickle.dumps(kept))
        heads = sum(len(picture.labels.heads) for picture in kept)
        print(f"{target.stem}: {len(kept)} of {len(packed)} pictures, {heads} heads", flush=True)


def _packed(source: Source, is_reserved: Callable[..., bool], detr: Network) -> Picture | None:
    rgb = cv2.imread(str(source.path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    if rgb is None or is_reserved(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)):
        return None
    crop = source.crop(rgb) if source.crop else np.array([0, 0, *rgb.shape[1::-1]])
    scale = min(1, source.longest / boxes.sizes(crop).max())
    size = (boxes.sizes(crop) * scale).round().astype(int).tolist()
    rgb, matrix = (
        resize(crop_box(rgb, crop), *size),
        scale * np.column_stack([np.eye(2), -crop[:2]]),
    )
    heads, people = (
        objects.transform(matrix, True).crop(*size)
        for objects in (source.labels.heads, source.labels.people)
    )
    inside = boxes.areas(heads.box) > 0
    unknown = source.labels.unknown * (scale, scale, scale, scale, 1)
    labels = Annotations(heads[inside], people, unknown)
    found = (np.empty((0, 4)), np.empty(0)) if source.complete & PEOPLE else _people(detr, rgb)
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
    traits = [trait for trait, keep in zip(source.traits, inside, strict=False) if keep]
    return Picture(source.path.name, jpeg, completed(labels, source.complete, *found), traits)


def _people(detr: Network, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    [shares], [scores] = detr(shrink(rgb, _DETR_AREA)[None])
    found = boxes.from_centres(shares[:, :2], shares[:, 2:]).clip(0, 1) * np.tile(
        rgb.shape[1::-1], 2
    )
    kept = boxes.nms(found, scores, 0.75)
    kept = kept[scores[kept] >= _POSSIBLE_PERSON]
    return found[kept], scores[kept]


def completed(
    labels: Annotations, complete: int, found: np.ndarray, scores: np.ndarray
) -> Annotations:
    """`found`, `scores`: a detector's people."""
    new = boxes.iou(found, labels.people.box).max(axis=1, initial=0) < 0.45
    sure = scores >= _SURE_PERSON
    people, possible = (
        labels.people + ObjectLabels.from_boxes(found[new & sure], 0.7),
        found[new & ~sure],
    )
    people, lone = _joined(people, labels.heads)
    labels = replace(labels, people=people, limbs=_limbs(people))
    labels = labels.with_unknown(possible, PEOPLE | KEYPOINTS | (HEADS & ~complete))
    unposed = (people.points[:, skeleton.BODY, 2] != PRESENT).all(axis=1)
    labels = labels.with_unknown(people.box[unposed], KEYPOINTS)
    if not complete & PEOPLE:
        under = lone + np.tile(boxes.sizes(lone), 2) * (-1, 0, 1, 5)
        labels = labels.with_unknown(under, PEOPLE | KEYPOINTS)
    if not complete & HEADS:
        state = people.points[:, skeleton.HEAD_CENTRE, 2]
        labels = labels.with_unknown(people.box[(state != PRESENT) & (state != ABSENT)], HEADS)
    return labels


def _joined(people: ObjectLabels, heads: ObjectLabels) -> tuple[ObjectLabels, np.ndarray]:
    """Gives each person without keypoints the head at the top of their box. And the heads left."""
    points, centres = people.points.copy(), boxes.centres(heads.box)
    free = heads.points[:, skeleton.HEAD_CENTRE, 2] != PRESENT
    open_ = (points[..., 2] != PRESENT).all(axis=1)
    size, width = boxes.sizes(heads.box).mean(axis=1), boxes.sizes(people.box)[:, :1]
    drop = np.abs(heads.box[:, 1] - people.box[:, 1, None]) / size
    fits = boxes.contains(people.box[:, None], centres) & (drop < 0.7) & (8 * size > width)
    fits &= open_[:, None] & free
    aside = np.abs(centres[:, 0] - boxes.centres(people.box)[:, :1]) / width.clip(1)
    for person, head in zip(*linear_sum_assignment(np.where(fits, drop + aside, 9)), strict=True):
        if fits[person, head]:
            points[person, skeleton.HEAD_CENTRE], free[head] = (*centres[head], PRESENT), False
    return replace(people, points=points), heads.box[free]


def _limbs(people: ObjectLabels) -> np.ndarray:
    """The lines between labelled joints, and each hand, which lies beyond its wrist."""
    elbows, wrists = people.points[:, skeleton.ELBOWS], people.points[:, skeleton.WRISTS]
    tips = np.dstack([(wrists + _HAND_LENGTH * (wrists - elbows))[..., :2], elbows[..., 2]])
    ends = np.hstack([people.points[:, _LIMBS], np.stack([wrists, tips], axis=2)])
    shares = [1 / 20] * len(_LIMBS) + [1 / 12] * 2
    thickness = np.hypot(*boxes.sizes(people.box).T)[:, None] * shares
    rows = np.dstack([ends[..., 0, :2], ends[..., 1, :2], thickness])
    return rows[(ends[..., 2] == PRESENT).all(axis=-1)]
