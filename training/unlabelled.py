"""Finds the people that COCO leaves unlabelled, so their heads are not taught as background."""

import json
from pathlib import Path

import cv2

from orveil.models.general import GeneralModels

LEAST_SCORE = 0.5


def find(data: Path, result: Path) -> None:
    detector = GeneralModels("detr-r50", full_precision=True).networks.detector
    people = {}
    for path in sorted((data / "coco/images").iterdir()):
        boxes, scores = detector(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB))
        people[path.name] = boxes[scores > LEAST_SCORE].round(1).tolist()
    result.write_text(json.dumps(people))
