"""Variations of a labelled picture, so that a minute of footage is not learned by heart."""

import cv2
import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.examples import PRESENT, UNKNOWN, Labels, Marks
from orveil.models.crops import OUTSIDE

_MOSTLY_IN = 0.4  # of a box that a window cuts


def window(
    rgb: np.ndarray,
    labels: Labels,
    centre: np.ndarray,
    size: tuple[int, int],
    scale: float,
    rng: np.random.Generator,
    turn: float = 6.0,
) -> tuple[np.ndarray, Labels]:
    """`size` pixels around `centre`, perhaps mirrored, and turned by about `turn` degrees."""
    linear = cv2.getRotationMatrix2D((0, 0), rng.normal(0, turn), scale)[:, :2]
    mirrored = rng.random() < 0.5
    linear[0] *= -1 if mirrored else 1
    shift = np.divide(size, 2) - linear @ centre
    source = cv2.GaussianBlur(rgb, (0, 0), 0.4 / scale) if scale < 0.6 else rgb
    matrix = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5])
    cut = cv2.warpAffine(source, matrix, size, borderValue=OUTSIDE)

    def moved(box: np.ndarray) -> np.ndarray:
        # Bodies and heads are round enough that a turn swaps their sides, and does not add them.
        sides = np.sqrt(boxes.sizes(box) ** 2 @ linear.T**2)
        return boxes.around(boxes.centres(box) @ linear.T + shift, sides)

    points = labels.points[:, skeleton.MIRRORED] if mirrored else labels.points.copy()
    points[..., :2] = points[..., :2] @ linear.T + shift
    inside = boxes.holds(np.array([0, 0, *size]), points[..., :2])
    points[..., 2] = np.where(~inside & (points[..., 2] == PRESENT), UNKNOWN, points[..., 2])
    marks, cut_off = [], []
    for mark in (labels.bodies, labels.heads):
        whole = moved(mark.sure)
        marks.append(Marks(boxes.clipped(whole, *size), moved(mark.unknown)))
        cut_off.append(boxes.areas(marks[-1].sure) <= _MOSTLY_IN * boxes.areas(whole))
    return recoloured(cut, rng), Labels(marks[0], marks[1], points).doubting(*cut_off)


def within(centre: np.ndarray, size: tuple[int, int], scale: float, rgb: np.ndarray) -> np.ndarray:
    """The nearest centre whose window lies in the picture, as far as one can."""
    whole = np.array(rgb.shape[1::-1])
    reach = np.minimum(np.divide(size, 2 * scale), whole / 2)
    return centre.clip(reach, whole - reach)


def recoloured(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same room has other people tomorrow, in other clothes."""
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
