"""Draws training samples: mosaics of scenes for heads, and body crops for keypoints and heads."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from orveil.core import boxes, skeleton
from orveil.core.examples import ABSENT, PRESENT, UNKNOWN
from orveil.models.crops import OUTSIDE, Crop
from orveil.models.losses import IGNORED, SURE
from training import theatre
from training.sources import Person, Picture

SMALLEST_HEAD = 8  # px; smaller ones are ignored, not taught as background

_SCENE_SHARES = {"hardhat": 0.36, "coco": 0.4, "lspet": 0.24}
_BODY_SHARES = {"coco": 0.62, "lspet": 0.38}
_MIRRORED = [
    skeleton.NAMES.index(name.replace("left", "*").replace("right", "left").replace("*", "right"))
    for name in skeleton.NAMES
]


@dataclass
class Sample:
    """`owner`: for each pixel, the row of `heads` (boxes) that it lies on, or -1."""

    rgb: np.ndarray
    trust: np.ndarray
    owner: np.ndarray
    heads: np.ndarray
    body: np.ndarray | None = None
    points: np.ndarray | None = None


class Sampler:
    def __init__(self, pictures: list[Picture]) -> None:
        self._pictures = pictures
        self._read = cache(lambda index: pictures[index].read())
        self._scenes = {
            source: [i for i, picture in enumerate(pictures) if picture.source == source]
            for source in _SCENE_SHARES
        }
        self._bodies = {
            source: [(i, person) for i in self._scenes[source] for person in pictures[i].people]
            for source in _BODY_SHARES
        }

    def scene(self, width: int, height: int, rng: Generator) -> Sample:
        """Several pictures side by side: more heads for each patch, and heads cut by an edge."""
        shape = (height, width)
        whole = Sample(
            np.zeros((*shape, 3), np.uint8),
            np.zeros(shape, np.uint8),
            np.full(shape, -1),
            np.zeros((0, 4)),
        )
        for x1, y1, x2, y2 in _tiles((0, 0, width, height), rng):
            tile = self._tile(x2 - x1, y2 - y1, rng)
            whole.rgb[y1:y2, x1:x2], whole.trust[y1:y2, x1:x2] = tile.rgb, tile.trust
            whole.owner[y1:y2, x1:x2] = np.where(tile.owner < 0, -1, tile.owner + len(whole.heads))
            whole.heads = np.concatenate([whole.heads, tile.heads + np.array([x1, y1, x1, y1])])
        return replace(whole, rgb=theatre.filmed(whole.rgb, rng))

    def _tile(self, width: int, height: int, rng: Generator) -> Sample:
        source = _pick(_SCENE_SHARES, rng)
        index = rng.choice(self._scenes[source])
        rgb, trust = self._read(index)
        outlines = [
            p.outline for p in self._pictures[index].people if _is_inside(p.outline, trust, source)
        ]
        size = np.array([width, height])
        least = max(size / rgb.shape[1::-1]) * 0.85  # so that the picture about fills the tile
        if outlines and (source == "lspet" or rng.random() < 0.8):
            outline = outlines[rng.integers(len(outlines))]
            anchor, across = outline.mean(axis=0), boxes.sizes(boxes.bounds(outline)).max()
            largest = size.min() * (1.15 if size.min() > 200 else 0.6)
            wanted = np.exp(rng.triangular(np.log(9), np.log(18), np.log(largest)))
            if size.min() > 200 and across > 45 and rng.random() < 0.6:
                wanted = rng.uniform(80, largest)
            scale = np.clip(wanted / across, least * 0.8, max(3.5, least))
            place = size * rng.uniform(0.2, 0.8, 2)
            if rng.random() < 0.25:
                axis = rng.integers(2)
                place[axis] = (
                    abs(rng.integers(2) * size[axis] - across * scale * 0.15)
                    + rng.uniform(-0.3, 0.3) * across * scale
                )
        else:
            anchor = rng.uniform(0.3, 0.7, 2) * rgb.shape[1::-1]
            scale, place = least * np.exp(rng.uniform(0.1, 1.5)), size / 2
        matrix = _move(place) @ _view(rng, scale, 1 / size.max()) @ _move(-anchor)
        return self._warp(
            index, matrix, (width, height), rng, tuple(rng.integers(0, 255, 1).tolist() * 3)
        )

    def body(self, rng: Generator) -> Sample:
        """One person as a detector would box them: loosely, or in part. Now and then, nobody."""
        people = self._bodies[_pick(_BODY_SHARES, rng)]
        index, person = people[rng.integers(len(people))]
        if rng.random() < 0.06:
            index, person = self._nobody(rng)
        view = _view(rng, 1, 0.6 / boxes.sizes(person.box).max()) @ _move(
            -boxes.centres(person.box)
        )
        points = person.points.copy()
        points[:, :2] = _apply(view, points[:, :2])
        if np.linalg.det(view[:2, :2]) < 0:
            points = points[_MIRRORED]
        box = _turned_box(person, view)
        box, cut_side = _partial(box, points, rng)
        box = box + rng.normal(0, 0.035, 4) * np.tile(boxes.sizes(box), 2)

        crop = Crop.of(box)
        matrix = np.diag([crop.scale, crop.scale, 1]) @ _move(-crop.origin) @ view
        sample = self._warp(index, matrix, crop.shape, rng, OUTSIDE)
        sample.rgb = theatre.filmed(sample.rgb, rng)
        sample.body, points[:, :2] = crop.inward(box), crop.inward(points[:, :2])
        visible = np.array([0, 0, *crop.shape], float)
        if cut_side is not None and rng.random() < 0.6:  # the frame ends here
            visible[cut_side] = sample.body[cut_side]
            _blank_outside(sample, visible)
        points[(points[:, 2] == PRESENT) & ~boxes.holds(visible, points[:, :2]), 2] = ABSENT
        if points[skeleton.HEAD_CENTRE, 2] == ABSENT:
            # A head that is partly in view must still be pointed at.
            points[:5, 2] = np.where(points[:5, 2] == UNKNOWN, ABSENT, points[:5, 2])
            _point_at_sliver(points, person, matrix, visible)
        sample.points = points
        return sample

    def _nobody(self, rng: Generator) -> tuple[int, Person]:
        while True:
            index = rng.choice(self._scenes["coco"])
            picture, frame = self._pictures[index], np.array(self._read(index)[1].shape[::-1])
            box = boxes.around(frame * rng.uniform(0.15, 0.85, 2), rng.uniform(50, 220, 2))
            taken = np.array([p.box for p in picture.people] + picture.unlabelled).reshape(-1, 4)
            if boxes.iou(box[None], taken).max(initial=0) < 0.01:
                return index, Person(None, box, np.full((len(skeleton.NAMES), 3), ABSENT, float))

    def _warp(
        self, index: int, matrix: np.ndarray, size: tuple[int, int], rng: Generator, border: tuple
    ) -> Sample:
        rgb, trust = self._read(index)
        picture = self._pictures[index]
        if rng.random() < 0.35:
            rgb = theatre.dressed(rgb, picture.people, rng)
        shrink = np.sqrt(abs(np.linalg.det(matrix[:2, :2] / matrix[2, 2])))
        if shrink < 0.7:
            rgb = cv2.GaussianBlur(rgb, (0, 0), min(0.35 / shrink, 4))
        on_indices = _move(np.full(2, -0.5)) @ matrix @ _move(np.full(2, 0.5))
        rgb = cv2.warpPerspective(rgb, on_indices, size, flags=cv2.INTER_CUBIC, borderValue=border)
        extent = np.array([0, 0, *trust.shape[::-1]])
        trust = cv2.warpPerspective(
            trust, on_indices, size, flags=cv2.INTER_NEAREST, borderValue=SURE
        )
        outlines = [
            _apply(matrix, p.outline.clip(extent[:2], extent[2:]))
            for p in picture.people
            if p.outline is not None
        ]
        owner, heads = np.full(size[::-1], -1, np.int32), []
        for outline in sorted(outlines, key=lambda o: -boxes.areas(boxes.bounds(o))):
            full = boxes.bounds(outline)
            box = boxes.clipped(full, *size)
            if not boxes.areas(box) or boxes.sizes(full).max() > 1000:
                continue
            corners = [(outline - 0.5).round().astype(np.int32)]
            if boxes.sizes(box).max() < SMALLEST_HEAD or boxes.areas(box) < 0.2 * boxes.areas(full):
                cv2.fillPoly(trust, corners, IGNORED)
                cv2.polylines(trust, corners, True, IGNORED, 5)
            else:
                cv2.fillPoly(owner, corners, len(heads))
                heads.append(box)
        return Sample(rgb, trust, owner, np.reshape(heads, (-1, 4)))


def _pick(shares: dict[str, float], rng: Generator) -> str:
    return str(rng.choice(list(shares), p=list(shares.values())))


def _is_inside(outline: np.ndarray | None, trust: np.ndarray, source: str) -> bool:
    if outline is None:
        return False
    x, y = outline.mean(axis=0).clip(0, np.array(trust.shape[::-1]) - 1).astype(int)
    return source != "hardhat" or trust[y, x] == SURE


def _tiles(box: tuple[int, int, int, int], rng: Generator) -> list[tuple[int, int, int, int]]:
    x1, y1, x2, y2 = box
    longer = max(x2 - x1, y2 - y1)
    if longer < 200 or (longer < 340 and rng.random() < 0.22):
        return [box]
    cut = int(longer * rng.uniform(0.38, 0.62))
    if longer == x2 - x1:
        return _tiles((x1, y1, x1 + cut, y2), rng) + _tiles((x1 + cut, y1, x2, y2), rng)
    return _tiles((x1, y1, x2, y1 + cut), rng) + _tiles((x1, y1 + cut, x2, y2), rng)


def _move(by: np.ndarray) -> np.ndarray:
    return np.array([[1, 0, by[0]], [0, 1, by[1]], [0, 0, 1]])


def _view(rng: Generator, scale: float, tilt: float) -> np.ndarray:
    """A random camera: mirrored, turned any way, and foreshortened as from a ceiling."""
    angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.35 else rng.normal(0, 0.18)
    cos, sin = np.cos(angle), np.sin(angle)
    stretch = rng.lognormal(0, 0.1)
    camera = np.diag([scale * stretch * rng.choice([-1, 1]), scale / stretch, 1])
    if rng.random() < 0.3:
        camera[2, 1] = rng.uniform(0.2, 0.7) * tilt * scale
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ camera


def _apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    moved = np.column_stack([points, np.ones(len(points))]) @ matrix.T
    return moved[:, :2] / np.maximum(moved[:, 2:], 0.05)


def _turned_box(person: Person, view: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = person.box
    x, y = boxes.centres(person.box)
    extent = [np.array([(x1, y), (x2, y), (x, y1), (x, y2)])]
    extent.append(person.points[person.points[:, 2] == PRESENT, :2])
    if person.outline is not None:
        extent.append(person.outline.clip((x1, y1), (x2, y2)))
    return boxes.bounds(_apply(view, np.concatenate(extent)))


def _partial(box: np.ndarray, points: np.ndarray, rng: Generator) -> tuple[np.ndarray, int | None]:
    """Tables, drapes and the frame's edge hide part of most bodies, and at times the head."""
    if rng.random() > 0.4 or points[skeleton.HEAD_CENTRE, 2] != PRESENT:
        return box, None
    size = boxes.sizes(box)
    axis = int(size.argmax())
    head_side = axis + 2 * int(points[skeleton.HEAD_CENTRE, axis] > boxes.centres(box)[axis])
    side, share = (head_side + 2) % 4, rng.uniform(0.25, 0.72)
    if rng.random() < 0.3:
        side, share = head_side, rng.uniform(0.05, 0.4)
    box = box.copy()
    box[side] += share * size[axis] * (1 if side < 2 else -1)
    return box, side


def _blank_outside(sample: Sample, visible: np.ndarray) -> None:
    x1, y1, x2, y2 = visible.clip(0).round().astype(int)
    outside = np.ones(sample.trust.shape, bool)
    outside[y1:y2, x1:x2] = False
    sample.rgb[outside], sample.trust[outside], sample.owner[outside] = OUTSIDE, SURE, -1
    sample.heads = sample.heads.clip(np.tile(visible[:2], 2), np.tile(visible[2:], 2))


def _point_at_sliver(
    points: np.ndarray, person: Person, matrix: np.ndarray, visible: np.ndarray
) -> None:
    if person.outline is None:
        return
    full = boxes.bounds(_apply(matrix, person.outline))
    seen = full.clip(np.tile(visible[:2], 2), np.tile(visible[2:], 2))
    if boxes.areas(seen) > 0.2 * boxes.areas(full):
        points[skeleton.HEAD_CENTRE] = (*boxes.centres(seen), PRESENT)
