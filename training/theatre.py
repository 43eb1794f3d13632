"""Makes ordinary photographs look like an operating room: caps, masks, gowns and its light."""

import cv2
import numpy as np
from numpy.random import Generator

from orveil.core import boxes, skeleton
from orveil.models.lighting import relit
from training.sources import PRESENT, Person

_CLOTH = np.array(
    [(135, 175, 220), (90, 140, 205), (70, 160, 160), (40, 115, 105), (228, 230, 235),
     (170, 205, 215), (150, 160, 180), (35, 55, 110), (30, 30, 34), (190, 160, 190)]
)  # fmt: skip


def dressed(rgb: np.ndarray, people: list[Person], rng: Generator) -> np.ndarray:
    rgb = rgb.copy()
    for person in people:
        if person.outline is None:
            continue
        centre = person.outline.mean(axis=0)
        radius = boxes.sizes(boxes.bounds(person.outline)).mean() / 2
        up = np.array([0, -radius])
        if person.points is not None:
            up = person.points[skeleton.HEAD_TOP, :2] - centre
            if rng.random() < 0.5:
                _gown(rgb, person.points, radius, rng)
            if rng.random() < 0.7:
                _mask(rgb, person.points, radius, rng)
        if rng.random() < 0.6:
            # From the ceiling a cap hides most of the head.
            depth = rng.uniform(0.1, 0.55)
            axes = radius * np.array([1.12 - 0.7 * depth, rng.uniform(0.9, 1.1)])
            _drape(rgb, _blob(centre + up * depth, axes, up, rng), radius, rng)
        if rng.random() < 0.3:
            # The same cloth on no head, so that cloth alone is not the sign of one.
            spot = rng.uniform(0, rgb.shape[1::-1])
            outlines = [other.outline for other in people if other.outline is not None]
            if np.linalg.norm(np.concatenate(outlines) - spot, axis=1).min() > 3 * radius:
                _drape(rgb, _blob(spot, radius * rng.uniform(0.6, 1.8, 2), up, rng), radius, rng)
    return rgb


def _blob(centre: np.ndarray, axes: np.ndarray, up: np.ndarray, rng: Generator) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    ring = (axes[0] * np.cos(angles) + 1j * axes[1] * np.sin(angles)) * rng.normal(1, 0.03, 24)
    ring = ring * np.exp(1j * np.arctan2(up[1], up[0]))
    return centre + np.stack([ring.real, ring.imag], axis=1)


def _mask(rgb: np.ndarray, points: np.ndarray, radius: float, rng: Generator) -> None:
    if (points[[skeleton.NOSE, skeleton.CHIN], 2] != PRESENT).any():
        return
    nose, chin = points[skeleton.NOSE, :2], points[skeleton.CHIN, :2]
    down = chin - nose
    corners = [nose - 0.25 * down, chin + 0.08 * down]
    for side in (0, 1):
        ear, eye = points[skeleton.EARS[side]], points[skeleton.EYES[side]]
        if ear[2] == PRESENT:
            cheek = 0.8 * ear[:2] + 0.2 * nose
            corners += [cheek + 0.05 * down, 0.7 * (cheek + 0.8 * down) + 0.3 * chin]
        elif eye[2] == PRESENT:
            corners += [eye[:2] + 0.35 * down, eye[:2] + 1.1 * down]
    _drape(rgb, cv2.convexHull(np.float32(corners))[:, 0], radius, rng, opacity=1)


def _gown(rgb: np.ndarray, points: np.ndarray, radius: float, rng: Generator) -> None:
    trunk = points[skeleton.SHOULDERS + skeleton.ELBOWS + skeleton.HIPS]
    trunk = trunk[trunk[:, 2] == PRESENT, :2]
    if len(trunk) < 3:
        return
    patch, origin = _patch(rgb, trunk, radius)
    if min(patch.shape[:2]) < 3:
        return
    area = np.zeros(patch.shape[:2], np.uint8)
    hull = cv2.convexHull((trunk - origin).astype(np.int32))
    cv2.fillPoly(area, [hull], 255)
    cv2.polylines(area, [hull], True, 255, max(1, int(radius * 0.7)))
    head = (points[skeleton.HEAD_CENTRE, :2] - origin).astype(int)
    cv2.circle(area, head.tolist(), int(radius), 0, -1)
    alpha = cv2.blur(area, [2 + int(radius / 5)] * 2)[..., None] / np.float32(255)
    shade = 0.65 + cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY)[..., None] / np.float32(400)
    cloth = shade * _CLOTH[rng.integers(4)].astype(np.float32)
    patch[:] = (patch * (1 - alpha) + alpha * cloth).clip(0, 255)


def _patch(rgb: np.ndarray, points: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    box = boxes.bounds(points) + np.array([-margin, -margin, margin, margin])
    x1, y1, x2, y2 = boxes.clipped(box, *rgb.shape[1::-1]).astype(int)
    return rgb[y1:y2, x1:x2], np.array([x1, y1])


def _drape(
    rgb: np.ndarray, outline: np.ndarray, radius: float, rng: Generator, opacity: float = 0
) -> None:
    """Paints creased, rounded cloth inside the outline."""
    patch, origin = _patch(rgb, outline, 3)
    if min(patch.shape[:2]) < 3:
        return
    area = np.zeros(patch.shape[:2], np.uint8)
    cv2.fillPoly(area, [((outline - origin) * 8).astype(np.int32)], 255, cv2.LINE_AA, 3)
    dome = cv2.GaussianBlur(area, (0, 0), radius / 3, borderType=cv2.BORDER_CONSTANT) / 255
    creases = sum(
        np.abs(
            cv2.resize(
                rng.normal(size=rng.integers(n, 2 * n, 2)),
                patch.shape[1::-1],
                interpolation=cv2.INTER_CUBIC,
            )
        )
        for n in (3, 7)
    )
    shade = 0.62 + 0.42 * dome + rng.uniform(0.02, 0.14) * (1.6 - creases)
    cloth = (_CLOTH[rng.integers(len(_CLOTH))] + rng.normal(0, 8, 3)) * shade[..., None]
    alpha = area[..., None] / 255 * (opacity or min(1, rng.uniform(0.6, 1.3)))
    patch[:] = (patch * (1 - alpha) + cloth * alpha).clip(0, 255)


def filmed(rgb: np.ndarray, rng: Generator, dim: bool | None = None) -> np.ndarray:
    """As a poor camera would deliver it, and after orveil's own relighting."""
    size = rgb.shape[1::-1]
    if rng.random() < 0.5:  # small frames are enlarged before the networks see them
        rgb = cv2.resize(rgb, None, None, *[rng.uniform(0.45, 0.9)] * 2, cv2.INTER_AREA)
    values = (rgb / np.float32(255)) ** rng.lognormal(0, 0.25) * 255
    if rng.random() < 0.15:
        streak = np.ones((1, rng.integers(2, 6)), np.float32)
        values = cv2.filter2D(
            values, -1, (streak if rng.random() < 0.7 else streak.T) / streak.size
        )
    if rng.random() < 0.25:
        grey = values.mean(axis=2, keepdims=True)
        values = grey + (values - grey) * rng.uniform(-0.2, 0.6)
    if rng.random() < 0.25 if dim is None else dim:
        cast = (rng.uniform(0.3, 1), 1, rng.uniform(0.3, 1))
        values = values * rng.uniform(0.15, 0.5) * cast + rng.normal(
            0, rng.uniform(1, 6), values.shape
        )
    else:
        values = values * rng.uniform(0.75, 1.25) * rng.uniform(0.9, 1.1, 3)
    rgb = values.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.6:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))]
        rgb = cv2.imdecode(cv2.imencode(".jpg", rgb, quality)[1], cv2.IMREAD_COLOR)
    return cv2.resize(relit(rgb), size, interpolation=cv2.INTER_CUBIC)
