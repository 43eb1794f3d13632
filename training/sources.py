"""Reads the three training sets into one form."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.examples import PRESENT, UNKNOWN
from orveil.models.losses import DOUBTFUL, IGNORED, SURE
from training import head_fit

_LIMBS = ((5, 7), (7, 9), (6, 8), (8, 10), (11, 13), (13, 15), (12, 14), (14, 16), (5, 12), (6, 11))


@dataclass
class Person:
    """`outline`: (n, 2) around the head. `points`: (keypoints, 3). Any of them may be missing."""

    outline: np.ndarray | None
    box: np.ndarray | None = None
    points: np.ndarray | None = None


@dataclass
class Picture:
    path: Path
    people: list[Person]
    unlabelled: list[np.ndarray] = field(default_factory=list)  # boxes that may hold other heads

    @property
    def source(self) -> str:
        return self.path.parents[1].name

    @property
    def held_out(self) -> bool:
        return zlib.crc32(f"{self.source}/{self.path.name}".encode()) % 10 == 0

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The pixels, and how far their background can be trusted."""
        rgb = cv2.imread(str(self.path), cv2.IMREAD_COLOR_RGB)
        trust = np.full(rgb.shape[:2], DOUBTFUL if self.source == "lspet" else SURE, np.uint8)
        for x1, y1, x2, y2 in np.reshape(self.unlabelled, (-1, 4)).clip(0).astype(int):
            trust[y1:y2, x1:x2] = IGNORED
        if self.source == "hardhat":
            trust[:] = np.where(_unmirrored(rgb), SURE, IGNORED)
        for person in self.people:
            _trust_limbs(trust, person)
        return rgb, trust


def read_all(data: Path, coco_people: Path) -> list[Picture]:
    detected = json.loads(coco_people.read_text())
    return [*_coco(data, detected), *_lspet(data), *_hardhat(data)]


def _annotated(labels: Path) -> Iterator[tuple[Path, list[dict], list[str]]]:
    content = json.loads(labels.read_text())
    by_image = defaultdict(list)
    for annotation in content["annotations"]:
        x, y, width, height = annotation["bbox"]
        by_image[annotation["image_id"]].append(
            {
                "box": np.array([x, y, x + width, y + height], float),
                "points": np.reshape(annotation.get("keypoints", []), (-1, 3)),
            }
        )
    names = content["categories"][0].get("keypoints", [])
    for image in content["images"]:
        yield labels.parent / "images" / image["file_name"], by_image[image["id"]], names


def _xy(position: complex | np.ndarray) -> np.ndarray:
    return np.stack([np.real(position), np.imag(position)], axis=-1)


def _coco(data: Path, detected: dict[str, list]) -> Iterator[Picture]:
    for path, annotations, _ in _annotated(data / "coco/keypoints.json"):
        picture = Picture(path, [])
        for annotation in annotations:
            labelled, box = annotation["points"], annotation["box"]
            points = np.full((len(skeleton.NAMES), 3), UNKNOWN, float)
            points[:17] = labelled.clip(max=(np.inf, np.inf, PRESENT))
            head = head_fit.fit(labelled)
            if head:
                points[skeleton.HEAD_CENTRE] = (*_xy(head.centre), PRESENT)
                points[skeleton.HEAD_TOP] = (*_xy(head.top), PRESENT)
                points[skeleton.CHIN] = (*_xy(head.chin), points[:3, 2].max())
            else:
                picture.unlabelled.append(box)
            picture.people.append(Person(_xy(head.outline) if head else None, box, points))
        found = np.reshape(detected[path.name], (-1, 4))
        known = np.reshape([person.box for person in picture.people], (-1, 4))
        picture.unlabelled += list(found[boxes.iou(found, known).max(axis=1, initial=0) < 0.6])
        yield picture


def _lspet(data: Path) -> Iterator[Picture]:
    for path, (annotation,), names in _annotated(data / "lspet/keypoints.json"):
        labelled = dict(zip(names, annotation["points"], strict=True))
        if not (labelled["neck"][2] and labelled["head_top"][2]):
            continue
        points = np.full((len(skeleton.NAMES), 3), UNKNOWN, float)
        for name, (x, y, seen) in labelled.items():
            if seen and name in skeleton.NAMES:
                points[skeleton.NAMES.index(name)] = (x, y, PRESENT)
        neck, top = (complex(*labelled[name][:2]) for name in ("neck", "head_top"))
        up = (top - neck) / 2
        centre = neck + 1.08 * up
        # Seen along its axis a head looks short, but it is no smaller.
        radius = max(abs(up), 0.062 * np.hypot(*boxes.sizes(annotation["box"])))
        ring = head_fit.CIRCLE.real + 0.84j * head_fit.CIRCLE.imag
        outline = _xy(centre + ring * radius * np.exp(1j * np.angle(up)))
        points[skeleton.HEAD_CENTRE] = (*_xy(centre), PRESENT)
        box = boxes.grown(annotation["box"], 0.93)  # the set's boxes are looser than a detector's
        yield Picture(path, [Person(outline, box, points)])


def _hardhat(data: Path) -> Iterator[Picture]:
    for path, annotations, _ in _annotated(data / "hardhat/heads.json"):
        heads = [annotation["box"] for annotation in annotations]
        outlines = [boxes.centres(h) + _xy(head_fit.CIRCLE) * boxes.sizes(h) / 2 for h in heads]
        yield Picture(path, [Person(outline) for outline in outlines])


def _unmirrored(rgb: np.ndarray) -> np.ndarray:
    """True inside the mirrored borders that made the hard-hat pictures square."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    inside = np.ones(grey.shape, bool)
    for view, mask in ((grey, inside), (grey.T, inside.T)):
        ends = (view[:, ::4], view[::-1, ::4])
        pads = range(6, 150)
        errors = [sum(_mirror_error(end, pad) for end in ends) for pad in pads]
        if min(errors) < 0.45 * np.median(errors):
            pad = pads[int(np.argmin(errors))]
            mask[:pad] = mask[-pad:] = False
    return inside


def _mirror_error(rows: np.ndarray, pad: int) -> float:
    depth = min(pad - 1, 20)
    before = rows[pad - depth : pad][::-1]
    return min(np.abs(before - rows[pad + s : pad + s + depth]).mean() for s in (-1, 0, 1))


def _trust_limbs(trust: np.ndarray, person: Person) -> None:
    """Hands, knees and chests are the look-alikes that matter most, and are surely no heads."""
    if person.points is None or person.outline is None:
        return
    thickness = max(1, int(boxes.sizes(boxes.bounds(person.outline)).mean() * 0.7))
    for limb in _LIMBS:
        ends = person.points[list(limb)]
        if (ends[:, 2] == PRESENT).all():
            start, end = ends[:, :2].round().astype(int).tolist()
            cv2.line(trust, start, end, SURE, thickness)
