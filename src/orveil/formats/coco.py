"""Writes COCO's keypoint annotations, a piece at a time."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from orveil.core import boxes, skeleton
from orveil.formats.json_labels import VISIBLE, WHOLE_BODY_CHIN
from orveil.formats.posed import Posed

NAME = "coco.json"
BEGINNING = '{"info":{"description":"Model-labelled by orveil"}'

_LIMBS = [
    (16, 14), (14, 12), (17, 15), (15, 13), (12, 13), (6, 12), (7, 13), (6, 7), (6, 8), (7, 9),
    (8, 10), (9, 11), (2, 3), (1, 2), (1, 3), (2, 4), (3, 5), (4, 6), (5, 7),
]  # fmt: skip
# Only the 17, since pycocotools scores no others.
_PERSON = {
    "id": 1,
    "name": "person",
    "supercategory": "person",
    "keypoints": skeleton.NAMES[: skeleton.COCO],
    "skeleton": _LIMBS,
}

_TIGHT = ",", ":"

Json = dict[str, Any]


def text(images: Iterable[Json], annotations: Iterable[Json]) -> Iterator[str]:
    """Each gets its place, from 1, as its id."""
    yield BEGINNING
    lists = {"licenses": [], "categories": [_PERSON], "images": images, "annotations": annotations}
    for name, rows in lists.items():
        yield f',\n"{name}":['
        for number, row in enumerate(rows, 1):
            yield "," * (number > 1) + "\n" + json.dumps({"id": number} | row, separators=_TIGHT)
        yield "]"
    yield "}\n"


def annotations(bodies: Posed, first_image: int) -> Iterator[Json]:
    box = bodies.box.astype(float)
    box = np.hstack([box[:, :2], boxes.sizes(box)]).round(2).tolist()
    places, placed = bodies.points[..., :2].astype(float).round(2).tolist(), bodies.placed.tolist()
    for row in np.lexsort((bodies.track, bodies.frame)).tolist():
        points = [
            [*place, VISIBLE] if seen else [0, 0, 0]
            for place, seen in zip(places[row], placed[row], strict=True)
        ]
        annotation = {
            "image_id": first_image + int(bodies.frame[row]),
            "category_id": _PERSON["id"],
            "bbox": box[row],
            "area": round(box[row][2] * box[row][3], 2),
            "iscrowd": 0,
            "score": round(float(bodies.score[row]), 3),
            "track_id": int(bodies.track[row]) or -1,
            "keypoints": [value for point in points[: skeleton.COCO] for value in point],
            "num_keypoints": sum(placed[row][: skeleton.COCO]),
        }
        if placed[row][skeleton.CHIN]:
            face = [0] * (3 * len(skeleton.WHOLE_FACE))
            face[3 * WHOLE_BODY_CHIN : 3 * WHOLE_BODY_CHIN + 3] = *places[row][skeleton.CHIN], 1
            annotation["face_kpts"] = face
        yield annotation
