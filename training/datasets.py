"""Reads each public data set as pictures with `Annotations`. A set labels only some classes."""

import csv
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
import scipy.io
from defusedxml import ElementTree

from orveil.core import boxes, skeleton
from orveil.core.labels import ABSENT, PRESENT, unknown_points
from orveil.models.builtin.annotations import HEADS, KEYPOINTS, PEOPLE, Annotations, ObjectLabels
from training import head_fit

_EVERYWHERE = np.array([0, 0, 1e4, 1e4])
_CROWD = 11  # COCO stops labelling people one by one at about this number
_MOST_FACES = 120


@dataclass(frozen=True)
class Folders:
    """`shared`: holds coco, lspet and hardhat. `repositories`: holds a clone of each other set."""

    shared: Path
    repositories: Path


@dataclass(frozen=True)
class Source:
    """A labelled file, of which `crop` is used, at no more than `longest` pixels.

    `complete`: bits of the classes that are labelled wherever they occur. `traits`: for each head,
    what the set says of it.
    """

    path: Path
    labels: Annotations
    complete: int = 0
    longest: float = 640
    crop: Callable[[np.ndarray], np.ndarray] | None = None
    traits: list[str] = field(default_factory=list)


def _voc(path: Path) -> tuple[np.ndarray, list[str]]:
    things = list(ElementTree.parse(path).iter("object"))
    sides = [f"bndbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
    found = np.reshape([[float(one.findtext(side)) for side in sides] for one in things], (-1, 4))
    valid = (boxes.sizes(found) > 0).all(axis=1)
    names = [one.findtext("name") for one, keep in zip(things, valid, strict=True) if keep]
    return found[valid], names


def _coco_format(labels: Path) -> Iterator[tuple[Path, np.ndarray, np.ndarray, list[str]]]:
    content, by_image = json.loads(labels.read_text()), defaultdict(list)
    for annotation in content["annotations"]:
        by_image[annotation["image_id"]].append(annotation)
    names = content["categories"][0].get("keypoints", [])
    for image in content["images"]:
        own = by_image[image["id"]]
        found = np.reshape([one["bbox"] for one in own], (-1, 4)).astype(float)
        found[:, 2:] += found[:, :2]
        points = np.reshape([one.get("keypoints", []) for one in own], (len(own), len(names), 3))
        yield labels.parent / "images" / image["file_name"], found, points, names


def _yolo(path: Path, size: np.ndarray, points: int) -> tuple[np.ndarray, np.ndarray]:
    lines = path.read_text().splitlines() if path.exists() else []
    rows = np.reshape([row.split() for row in lines if row.startswith("0 ")], (-1, 5 + 3 * points))
    rows = rows.astype(float)
    found = boxes.from_centres(rows[:, 1:3] * size, rows[:, 3:5] * size)
    return found, rows[:, 5:].reshape(len(rows), points, 3) * (*size, 1)


def _from_faces(faces: np.ndarray) -> ObjectLabels:
    """A head derived from a face teaches where a head is, but hardly its size."""
    (x, _), (width, height) = boxes.centres(faces).T, boxes.sizes(faces).T
    radius = np.maximum(0.62 * width, 0.47 * height)
    top, bottom = faces[:, 1] - 0.28 * height, faces[:, 3] + 0.02 * height
    return ObjectLabels.from_boxes(
        np.column_stack([x - radius, top, x + radius, bottom]), 0.3, face=faces
    )


def _from_poses(found: np.ndarray, poses: np.ndarray) -> Annotations:
    heads, points = ObjectLabels.from_boxes(), unknown_points(len(found))
    points[:, : skeleton.COCO] = poses.clip(max=(np.inf, np.inf, PRESENT))
    for own, pose in zip(points, poses, strict=True):
        if head := head_fit.fit(pose):
            has_face = own[: skeleton.EYES[1] + 1, 2].max()
            own[skeleton.HEAD_CENTRE] = (*head.centre, PRESENT)
            own[skeleton.HEAD_TOP] = (*head.top, PRESENT)
            own[skeleton.CHIN] = (*head.chin, has_face)
            one = ObjectLabels.from_boxes(boxes.bounds(head.outline), 0.6, own)
            heads += replace(one, has_face=np.array([has_face]))
        elif not pose[: skeleton.SHOULDERS[1] + 1, 2].any():
            own[skeleton.HEAD_CENTRE, 2] = ABSENT
    return Annotations(heads, ObjectLabels.from_boxes(found, points=points))


def coco(folders: Folders) -> Iterator[Source]:
    root, seen = folders.repositories / "coco_yolo/coco", set()
    poses = folders.repositories / "yolov7_for_baseball/labels/val2017"
    for path in sorted(root.glob("images/*/*.jpg")):
        size = np.array(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE).shape[::-1])
        found, points = _yolo(poses / f"{path.stem}.txt", size, skeleton.COCO)
        posed = points[..., 2].any(axis=1)
        labels = _from_poses(found[posed], points[posed])
        everyone, _ = _yolo(root / "labels" / path.parent.name / f"{path.stem}.txt", size, 0)
        others = everyone[boxes.iou(everyone, found[posed]).max(axis=1, initial=0) < 0.9]
        labels = replace(labels, people=labels.people + ObjectLabels.from_boxes(others))
        seen.add(path.stem)
        yield Source(path, labels, PEOPLE if len(everyone) < _CROWD else 0)
    for path, found, points, _ in _coco_format(folders.shared / "coco/keypoints.json"):
        if path.stem not in seen:
            yield Source(path, _from_poses(found, points))


def lspet(folders: Folders) -> Iterator[Source]:
    for path, (box,), (pose,), names in _coco_format(folders.shared / "lspet/keypoints.json"):
        labelled, [points] = dict(zip(names, pose, strict=True)), unknown_points(1)
        if not (labelled["neck"][2] and labelled["head_top"][2]):
            continue
        for name, (x, y, seen) in labelled.items():
            if seen and name in skeleton.NAMES:
                points[skeleton.NAMES.index(name)] = (x, y, PRESENT)
        neck, top = labelled["neck"][:2], labelled["head_top"][:2]
        centre = neck + 0.56 * (top - neck)
        # Seen along its axis a head looks short, but it is no smaller.
        length = max(np.hypot(*(top - neck)), 0.124 * np.hypot(*boxes.sizes(box)))
        points[skeleton.HEAD_CENTRE] = (*centre, PRESENT)
        head = ObjectLabels.from_boxes(boxes.from_centres(centre, 0.88 * length), 0.3, points)
        person = ObjectLabels.from_boxes(boxes.scale(box, 0.93), 0.2, points)  # its boxes are loose
        yield Source(path, Annotations(head, person), longest=352)


def hardhat(folders: Folders) -> Iterator[Source]:
    for path, heads, _, _ in _coco_format(folders.shared / "hardhat/heads.json"):
        yield Source(
            path, Annotations(ObjectLabels.from_boxes(heads, 0.8)), HEADS, crop=_unmirrored
        )


def _unmirrored(rgb: np.ndarray) -> np.ndarray:
    """The box inside the mirrored borders that made the hard-hat pictures square."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    borders, pads = [], range(6, 150)
    for view in (grey.T, grey):
        ends = (view[:, ::4], view[::-1, ::4])
        errors = [sum(_mirror_error(end, pad) for end in ends) for pad in pads]
        borders.append(pads[int(np.argmin(errors))] * (min(errors) < 0.45 * np.median(errors)))
    return np.array([*borders, *np.subtract(grey.shape[::-1], borders)])


def _mirror_error(rows: np.ndarray, pad: int) -> float:
    depth = min(pad - 1, 20)
    before = rows[pad - depth : pad][::-1]
    return min(np.abs(before - rows[pad + s : pad + s + depth]).mean() for s in (-1, 0, 1))


def scut(folders: Folders) -> Iterator[Source]:
    root = folders.repositories / "test-for-image"
    for path in sorted(root.glob("JPEGImages/*.jpg")):
        heads, _ = _voc(root / "Annotations" / f"{path.stem}.xml")
        heads = ObjectLabels.from_boxes(boxes.scale(heads, 0.92), 0.7)  # its boxes are loose
        # No detector can label the people in these packed rooms.
        labels = Annotations(heads).with_unknown(_EVERYWHERE, PEOPLE | KEYPOINTS)
        yield Source(path, labels, HEADS | PEOPLE, 1076)


def wider(folders: Folders) -> Iterator[Source]:
    return _wider_split(folders, "val", "YOLOv8-Face")


def wider_train(folders: Folders) -> Iterator[Source]:
    return _wider_split(folders, "train", "Face_Detection/data")


def _wider_split(folders: Folders, split: str, root: str) -> Iterator[Source]:
    table = scipy.io.loadmat(
        folders.repositories / f"Face_Detection/data/wider_face_split/wider_face_{split}.mat"
    )
    columns = ("file", "face_bbx", "invalid_label", "occlusion_label")
    events = zip(*(table[f"{name}_list"][:, 0] for name in columns), strict=True)
    rows = {
        str(name[0]): rest
        for event in events
        for name, *rest in zip(*(column[:, 0] for column in event), strict=True)
    }
    for path in sorted(folders.repositories.glob(f"{root}/WIDER_{split}/images/*/*.jpg")):
        faces, invalid, occlusion = rows[path.stem]
        faces = np.hstack([faces[:, :2], faces[:, :2] + faces[:, 2:]]).astype(float)
        valid = (invalid[:, 0] == 0) & (boxes.sizes(faces) > 0).all(axis=1)
        if len(faces) <= _MOST_FACES and valid.any():
            labels = Annotations(_from_faces(faces[valid]))
            labels = labels.with_unknown(_from_faces(faces[~valid]).box, HEADS)
            traits = [("clear", "occluded", "heavily occluded")[n] for n in occlusion[valid, 0]]
            longest = np.clip(1024 * 60 / np.median(boxes.sizes(faces[valid])), 640, 1024)
            yield Source(path, labels, longest=longest, traits=traits)


def _masked_faces(path: Path, labels: Path) -> Source:
    faces, names = _voc(labels)
    traits = ["unmasked" if name == "without_mask" else "masked" for name in names]
    return Source(path, Annotations(_from_faces(faces)), traits=traits)


def masks(folders: Folders) -> Iterator[Source]:
    root = folders.repositories / "mask-detection-dataset/data"
    for path in sorted(root.glob("images/*.png")):
        if not path.stem.endswith(("0", "5")):  # those are kept for measuring
            yield _masked_faces(path, root / "xml" / f"{path.stem}.xml")


def ilc(folders: Folders) -> Iterator[Source]:
    root = folders.repositories / "face-mask-dataset-ilc-2021"
    for path in sorted(root.glob("JPEGImages/*")):
        labels, grey = root / "annotations" / f"{path.stem}.xml", cv2.imread(str(path), 0)
        if grey is None or not labels.exists():
            continue
        if ElementTree.parse(labels).findtext("size/width") == str(grey.shape[1]):
            yield _masked_faces(path, labels)


def lying(folders: Folders) -> Iterator[Source]:
    root = folders.repositories / "Human_activity_recognition"
    for name, action in csv.reader((root / "Training_set.csv").read_text().splitlines()):
        if action == "sleeping":
            yield Source(root / "train" / Path(name).name, Annotations(), longest=320)


def rooms(folders: Folders) -> Iterator[Source]:
    for path in sorted(folders.repositories.glob("Houses-dataset/*/*.jpg")):
        if "frontal" not in path.name:
            yield Source(path, Annotations(), HEADS | PEOPLE)


def laparoscopy(folders: Folders) -> Iterator[Source]:
    root = folders.repositories / "cholect50-val/cholect50-challenge-val/videos"
    for video in ("VID68", "VID70", "VID75"):  # the others are kept for measuring
        for path in sorted((root / video).glob("*.png"))[::3]:
            yield Source(path, Annotations(), HEADS | PEOPLE)


# Each set's share of the tiles that training draws.
SHARES = {
    coco: 26, wider: 22, wider_train: 14, scut: 9, lspet: 9, ilc: 6, hardhat: 5, masks: 3, rooms: 4,
    lying: 1, laparoscopy: 1,
}  # fmt: skip
