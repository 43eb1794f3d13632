"""Derives a head's outline, top and chin from COCO's five face points, by fitting a 3-D head."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

# Centimetres from the head's centre: x to the person's left, y down, z away from the face.
# Nose, eyes and ears in COCO's order, then the point between the shoulders.
_MARKS = np.array(
    [(0, 3.3, -11), (3.2, 0, -8.5), (-3.2, 0, -8.5), (7.8, 2, 0.5), (-7.8, 2, 0.5), (0, 19, 3)]
)
_NORMALS = np.array([(0, 0, -1), (0.4, 0, -0.9), (-0.4, 0, -0.9), (1, 0, 0), (-1, 0, 0)])
_CHIN, _TOP = np.array((0, 11.5, -7)), np.array((0, -12, 0))
_RADII = np.array((8.8, 12.3, 10.8))
_SHOULDER_WEIGHT = 0.08  # the neck bends, so it only steadies scale and roll

_ANGLES = np.array(list(product(range(-180, 180, 10), range(-40, 61, 10))))
_TURNS = Rotation.from_euler("yx", _ANGLES, degrees=True).as_matrix()
_CIRCLE = np.exp(2j * np.pi * np.arange(20) / 20)


@dataclass
class Head:
    """Positions as (x, y)."""

    centre: np.ndarray
    top: np.ndarray
    chin: np.ndarray
    outline: np.ndarray


def fit(points: np.ndarray) -> Head | None:
    """From (17, 3) COCO keypoints; None where too few are labelled."""
    seen = points[:5, 2] > 0
    shoulders = bool((points[5:7, 2] > 0).all())
    if seen.sum() + shoulders < 3 and not (seen[3:].any() and shoulders) and not seen[3:].all():
        return None
    target = np.append(points[:5, :2], points[5:7, :2].mean(axis=0)[None], axis=0) @ (1, 1j)
    weight = np.append(seen, shoulders * _SHOULDER_WEIGHT)
    weight = weight / weight.sum()

    # For every turn of the model, the similarity that lays it over the labels.
    model = _flat(_TURNS @ _MARKS.T)
    model_mean, target_mean = model @ weight, target @ weight
    a, b = model - model_mean[:, None], target - target_mean
    similarity = (a.conj() * b) @ weight / np.maximum(np.abs(a) ** 2 @ weight, 1e-6)
    error = np.abs(a * similarity[:, None] - b) ** 2 @ weight / (np.abs(similarity) ** 2 + 1e-9)

    facing = -(_TURNS @ _NORMALS.T)[:, 2]
    unlikely = np.where(seen, (-0.1 - facing).clip(0) * 6, (facing - 0.2).clip(0) * 1.2).sum(axis=1)
    cost = error + unlikely + (_ANGLES[:, 1] / 50) ** 2 + 0.5 * np.angle(similarity) ** 2
    if torso := _torso_length(points):
        # A torso is about 50 cm. Foreshortening can only make it look shorter.
        cost += 4 * np.log(np.abs(similarity) * 50 / torso + 1e-9).clip(max=0) ** 2
    best = int(cost.argmin())

    turn, scale = _TURNS[best], similarity[best]
    centre = target_mean - scale * model_mean[best]
    axes, lengths, _ = np.linalg.svd((turn * _RADII)[:2])
    ring = axes * lengths @ np.stack([_CIRCLE.real, _CIRCLE.imag])
    top, chin = (centre + scale * _flat(turn @ mark[:, None])[0] for mark in (_TOP, _CHIN))
    return Head(*map(_xy, (centre, top, chin, centre + scale * _flat(ring))))


def _xy(position: np.ndarray) -> np.ndarray:
    return np.stack([position.real, position.imag], axis=-1)


def _flat(columns: np.ndarray) -> np.ndarray:
    return columns[..., 0, :] + 1j * columns[..., 1, :]


def _torso_length(points: np.ndarray) -> float:
    if not (points[[5, 6, 11, 12], 2] > 0).all():
        return 0.0
    return float(np.linalg.norm(points[5:7, :2].mean(axis=0) - points[11:13, :2].mean(axis=0)))
