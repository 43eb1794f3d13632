"""Makes ordinary photographs look like an operating room: caps, masks, gowns, gloves, light."""

import cv2
import numpy as np
from numpy.random import Generator

from orveil.core import boxes, skeleton
from orveil.core.labels import PRESENT
from orveil.models.builtin.annotations import Annotations
from orveil.models.preprocess import correct_light

_CLOTH = np.array(
    [(135, 175, 220), (90, 140, 205), (70, 160, 160), (40, 115, 105), (228, 230, 235),
     (170, 205, 215), (150, 160, 180), (35, 55, 110), (30, 30, 34), (190, 160, 190)]
)  # fmt: skip


def dressed(rgb: np.ndarray, labels: Annotations, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The picture, and for each head whether its face is now out of sight."""
    rgb, heads, faceless = rgb.copy(), labels.heads, np.zeros(len(labels.heads), bool)
    for points, box in zip(labels.people.points, labels.people.box, strict=True):
        radius = np.hypot(*boxes.sizes(box)) / 16
        if rng.random() < 0.5:
            _gown(rgb, points, radius, rng)
        if rng.random() < 0.5:
            _gloves(rgb, points, rng)
    for row in range(len(heads)):
        centre, radius = boxes.centres(heads.box[row]), boxes.sizes(heads.box[row]).mean() / 2
        top = heads.points[row, skeleton.HEAD_TOP]
        up = top[:2] - centre if top[2] == PRESENT else np.array([0, -radius])
        if rng.random() < 0.6:
            _mask(rgb, heads.points[row], radius, rng)
        if rng.random() < 0.1:
            _pixelate(rgb, centre - 0.3 * up, radius, rng)
        if rng.random() < 0.75:
            # From the ceiling a cap hides most of the head, or all of it.
            faceless[row] = rng.random() < 0.3
            depth = rng.uniform(0, 0.1) if faceless[row] else rng.uniform(0.25, 0.65)
            axes = radius * np.array([1.15 - 0.7 * depth, rng.uniform(0.9, 1.1)])
            _cap(rgb, _blob(centre + up * depth, axes, up, rng), radius, faceless[row], rng)
        elif rng.random() < 0.6:  # a drape, or someone in front
            side = rng.normal(size=2)
            side *= radius * rng.uniform(1.7, 2.3) / np.linalg.norm(side)
            _drape(rgb, _blob(centre + side, radius * np.array([1.8, 2.5]), side, rng), radius, rng)
        if rng.random() < 0.15:
            # The same cloth on no head, so that cloth alone is not the sign of one.
            spot = rng.uniform(0, rgb.shape[1::-1])
            if np.linalg.norm(boxes.centres(heads.box) - spot, axis=1).min() > 4 * radius:
                _drape(rgb, _blob(spot, radius * rng.uniform(0.6, 1.8, 2), up, rng), radius, rng)
    return rgb, faceless


def _pixelate(rgb: np.ndarray, centre: np.ndarray, radius: float, rng: Generator) -> None:
    """Footage may have been through another tool, and the head is still there."""
    patch, _ = _patch(rgb, centre[None], radius * rng.uniform(0.6, 1.1))
    if min(patch.shape[:2]) >= 3:
        means = cv2.resize(patch, rng.integers(3, 7, 2).tolist(), interpolation=cv2.INTER_AREA)
        patch[:] = cv2.resize(means, patch.shape[1::-1], interpolation=int(rng.integers(2)))


def _cap(rgb: np.ndarray, outline: np.ndarray, radius: float, whole: bool, rng: Generator) -> None:
    """Of cloth, or a bouffant: thin, crinkled fleece through which the hair shows."""
    patch, origin = _patch(rgb, outline, 3)
    if rng.random() < 0.4 or min(patch.shape[:2]) < 3:
        return _drape(rgb, outline, radius, rng, opacity=whole)
    area, folds = np.zeros(patch.shape[:2], np.uint8), np.zeros(patch.shape[:2], np.uint8)
    cv2.fillPoly(area, [((outline - origin) * 8).astype(np.int32)], 255, cv2.LINE_AA, 3)
    for _ in range(rng.integers(25, 70)):
        way = rng.normal(0, 0.25 * radius, 2) + rng.normal(0, 0.1 * radius, (3, 2))
        line = (rng.uniform(0, patch.shape[1::-1]) + way.cumsum(axis=0) - way[0]) * 8
        cv2.polylines(folds, [line.astype(np.int32)], False, int(rng.integers(60, 255)), 1, 16, 3)
    folds = cv2.GaussianBlur(folds, (0, 0), 0.4 + radius * rng.uniform(0, 0.03)) / 255
    rim = 1 - cv2.GaussianBlur(area, (0, 0), radius / 4, borderType=cv2.BORDER_CONSTANT) / 255
    hair = rng.uniform(10, 110) * np.array([1, 0.8, 0.65]) if whole else patch
    thickness = (rng.uniform(0.3, 0.7) + 0.7 * folds + 0.7 * rim).clip(0, 1)[..., None]
    fleece = _CLOTH[rng.choice([0, 2, 4, 5, 6])] * rng.uniform(0.75, 1.1)
    fleece = fleece + (fleece.mean() - fleece) * rng.uniform(0, 0.7)
    alpha = area[..., None] / 255
    capped = hair * (1 - thickness) + fleece * thickness
    patch[:] = (patch * (1 - alpha) + capped * alpha).clip(0, 255)
    return None


def _gloves(rgb: np.ndarray, points: np.ndarray, rng: Generator) -> None:
    colour = _CLOTH[rng.integers(6)]
    for elbow, wrist in zip(points[skeleton.ELBOWS], points[skeleton.WRISTS], strict=True):
        arm = wrist[:2] - elbow[:2]
        if elbow[2] == wrist[2] == PRESENT and (length := np.linalg.norm(arm)) > 6:
            hand = _blob(wrist[:2] + 0.25 * arm, length * np.array([0.4, 0.27]), arm, rng)
            patch, origin = _patch(rgb, hand, 2)
            if patch.size:
                area = np.zeros(patch.shape[:2], np.uint8)
                _dye(patch, cv2.fillPoly(area, [(hand - origin).astype(np.int32)], 255), colour, 2)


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
    cv2.circle(area, head.tolist(), int(1.3 * radius), 0, -1)
    _dye(patch, area, _CLOTH[rng.integers(4)], 2 + int(radius / 5))


def _dye(patch: np.ndarray, area: np.ndarray, colour: np.ndarray, blur: int) -> None:
    """Gives the area a colour, and keeps its shading."""
    alpha = cv2.blur(area, (blur, blur))[..., None] / np.float32(255)
    shade = 0.55 + cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY)[..., None] / np.float32(300)
    patch[:] = (patch * (1 - alpha) + alpha * shade * colour.astype(np.float32)).clip(0, 255)


def _patch(rgb: np.ndarray, points: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    box = boxes.bounds(points) + np.array([-margin, -margin, margin, margin])
    x1, y1, x2, y2 = boxes.clip(box, *rgb.shape[1::-1]).astype(int)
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
        rgb = cv2.resize(rgb, None, None, *[rng.uniform(0.45, 0.95)] * 2, cv2.INTER_AREA)
    values = (rgb / np.float32(255)) ** rng.lognormal(0, 0.25) * 255
    if rng.random() < 0.15:
        streak = np.ones((1, rng.integers(2, 8)), np.float32)
        values = cv2.filter2D(
            values, -1, (streak if rng.random() < 0.7 else streak.T) / streak.size
        )
    if rng.random() < 0.25:
        grey = values.mean(axis=2, keepdims=True)
        values = grey + (values - grey) * rng.uniform(-0.2, 0.6)
    if rng.random() < 0.16 if dim is None else dim:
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
    return cv2.resize(correct_light(rgb), size, interpolation=cv2.INTER_CUBIC)
