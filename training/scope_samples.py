"""Films a tile as an endoscope might. Both classes get the same optics, so those tell nothing."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from orveil.models.preprocess import SCOPE_SIDE as SIDE

_SIZE = (SIDE, SIDE)
_X, _Y = np.meshgrid(*[np.linspace(-1, 1, SIDE, dtype=np.float32)] * 2)
_FIELD_LEVEL = 14  # a real scope's border is darker than this


def film(tile: np.ndarray, inside: bool, tissue: np.ndarray, rng: Generator) -> np.ndarray:
    """`tissue`: any tile from inside a body, whose colours and border this one may be given."""
    whole = rng.random() < 0.4
    view = _fit(tile) if whole and inside else _crop(tile, inside, rng)
    view = np.ascontiguousarray(view[:: rng.choice([1, -1], p=[0.7, 0.3]), :: rng.choice([1, -1])])
    field = _field(view if inside else _fit(tissue)) if whole else _aperture(rng)
    view = _soil(_colour(view.astype(np.float32), inside, tissue, rng), rng)
    view = _blur(_light(view, rng), rng)
    if not inside and rng.random() < 0.2:
        view = _spoil(view, rng)
    border = rng.uniform(0, 22) * (rng.random() < 0.4)
    view = cv2.multiply(view - border, cv2.merge([field] * 3)) + border
    return _record(view, rng)


def mix(view: np.ndarray, other: np.ndarray, rng: Generator) -> np.ndarray:
    """Shows `other` in an inset, in a part of the view or through a cross-fade."""
    kind, mixed = rng.integers(3), view.copy()
    if kind == 0:
        width, height = rng.integers(SIDE * 0.35, SIDE * 0.6, 2)
        x, y = rng.integers(SIDE - width), rng.integers(SIDE - height)
        mixed[y : y + height, x : x + width] = cv2.resize(other, (width, height))
    elif kind == 1:
        part = _ramp(rng) > rng.uniform(-0.2, 0.3)
        mixed[part] = other[part]
    else:
        share = rng.uniform(0.45, 0.8)
        mixed = cv2.addWeighted(view, 1 - share, other, share, 0)
    return mixed


def draw(rng: Generator) -> np.ndarray:
    """Returns a tile that is no photograph: a plain surface, bars, a menu, grain or a glove."""
    colours, kind = rng.integers(0, 256, (8, 3)), rng.integers(6)
    if rng.random() < 0.3:
        colours[0] = colours[0, 0]
    tile = np.full((*_SIZE, 3), colours[0], np.uint8)
    if kind == 1:
        bars = colours // 128 * rng.integers(180, 256) if rng.random() < 0.6 else colours
        tile[: rng.integers(SIDE // 2, 2 * SIDE)] = bars[np.arange(SIDE) * 8 // SIDE]
    elif kind == 2:
        for colour in colours[: rng.integers(8)].tolist():
            cv2.rectangle(tile, *rng.integers(0, SIDE, (2, 2)).tolist(), colour, -1)
        _write(tile, rng.integers(1, 12), rng)
    elif kind >= 3:
        shade = 1 + rng.uniform(0.03, 0.3) * _noise(rng, *2 ** rng.integers(1, 8, 2))
        if kind == 5:
            base, width = rng.uniform(0, SIDE, 2), rng.integers(14, 36)
            for angle in np.arange(5) * 0.35 + np.arctan2(*(SIDE / 2 - base)[::-1]) - 0.7:
                tip = base + rng.uniform(60, 110) * np.array([np.cos(angle), np.sin(angle)])
                for share in (1, 0.8, 0.55):
                    ends, colour = np.int32([base, tip]).tolist(), colours[1] * (1.5 - share)
                    cv2.line(tile, *ends, colour.tolist(), int(width * share), cv2.LINE_AA)
        tile = _bytes(tile * shade[..., None])
    return tile


def _fit(tile: np.ndarray) -> np.ndarray:
    return cv2.resize(tile, _SIZE, interpolation=cv2.INTER_AREA)


def _bytes(view: np.ndarray) -> np.ndarray:
    return view.clip(0, 255).astype(np.uint8)


def _noise(rng: Generator, rows: int, columns: int) -> np.ndarray:
    coarse = rng.standard_normal((rows, columns), np.float32)
    return cv2.resize(coarse, _SIZE, interpolation=cv2.INTER_CUBIC)


def _ramp(rng: Generator) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi)
    return _X * float(np.cos(angle)) + _Y * float(np.sin(angle))


def _crop(tile: np.ndarray, inside: bool, rng: Generator) -> np.ndarray:
    """A tile from inside has a border of its own, which the crop mostly avoids."""
    share = rng.uniform(0.42, 0.8) if inside else rng.uniform(0.45, 1)
    angle = rng.uniform(0, 360) if rng.random() < 0.5 else rng.normal(0, 6)
    centre = len(tile) * (0.5 + rng.uniform(-1, 1, 2) * (1 - share) * (0.25 if inside else 0.5))
    matrix = cv2.getRotationMatrix2D((0, 0), angle, share * len(tile) / SIDE)
    matrix[:, 0] *= np.exp(rng.normal(0, 0.15))
    matrix[:, 2] = centre - matrix[:, :2] @ (SIDE / 2, SIDE / 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(tile, matrix, _SIZE, flags=flags, borderMode=cv2.BORDER_REFLECT)


def _field(view: np.ndarray) -> np.ndarray:
    """Returns the part of a real scope's picture that is not its border."""
    field, lit = np.zeros(_SIZE, np.float32), cv2.findNonZero(np.uint8(view[..., 0] > _FIELD_LEVEL))
    if lit is not None:
        cv2.fillConvexPoly(field, cv2.convexHull(lit), 1)
    return cv2.blur(field, (2, 2))


def _aperture(rng: Generator) -> np.ndarray:
    if rng.random() < 0.3:
        return np.ones(_SIZE, np.float32)
    width = rng.uniform(0.92, 1.05) if rng.random() < 0.7 else rng.uniform(1, 1.3)
    height = width * (1 if rng.random() < 0.5 else rng.uniform(1, 1.8))
    x, y = rng.normal(0, 0.03, 2).tolist()
    radius = np.hypot((_X - x) / width, (_Y - y) / height)
    return ((1 - radius) / rng.choice([0.01, 0.03, 0.12]).item() + 0.5).clip(0, 1)


def _colour(view: np.ndarray, inside: bool, tissue: np.ndarray, rng: Generator) -> np.ndarray:
    """Pictures from outside are often made as red as tissue, so that red is no proof."""
    kind, matrix = rng.random(), np.eye(3, 4)
    mean, spread = (one.ravel() + 1 for one in cv2.meanStdDev(view[24:-24, 24:-24]))
    if kind < (0.15 if inside else 0.3):
        wanted, range_ = (one.ravel() for one in cv2.meanStdDev(tissue[36:-36, 36:-36]))
        gain = np.minimum(range_ / spread, 2) if rng.random() < 0.5 else wanted / mean
        matrix = np.column_stack([np.diag(gain), wanted - gain * mean])
    elif kind < (0.25 if inside else 0.6):
        green = rng.uniform(0.65 if inside else 0.35, 0.95)
        matrix[:, :3] = np.diag([rng.uniform(1, 1.3), green, green * rng.uniform(0.7, 1.15)])
        if rng.random() < (0.2 if inside else 0.55):
            veil = (1, *rng.uniform(0.2, 0.65) + rng.normal(0, 0.06, 2))
            offset = np.outer(veil, (0, 0, 0, rng.uniform(35, 115)))
            matrix = rng.uniform(0.45, 0.8) * matrix + offset
    saturation = np.exp(rng.normal(-0.05, 0.25))
    balance = np.diag(np.exp(rng.normal(0, 0.08, 3)))
    matrix = balance @ (saturation * np.eye(3) + (1 - saturation) / 3) @ matrix
    return cv2.transform(view, matrix).clip(0, 255)


def _paint(view: np.ndarray, colour: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    return view + (colour.astype(np.float32) - view) * opacity.clip(0, 1)[..., None]


def _soil(view: np.ndarray, rng: Generator) -> np.ndarray:
    """Adds blood, an instrument, glints and smoke, none of which shows where the scope is."""
    if rng.random() < 0.15:
        blots = _noise(rng, *rng.integers(3, 12, 2)) + 0.3 * _noise(rng, 24, 24)
        opacity = ((blots - rng.uniform(0.3, 1.3)) * 4).clip(0, rng.uniform(0.6, 0.95))
        view = _paint(view, rng.normal((125, 15, 18), (30, 8, 8)), opacity)
    if rng.random() < 0.12:
        across = np.abs(_ramp(rng) - rng.uniform(-0.5, 0.5)) / rng.uniform(0.08, 0.3)
        shaft = (1 - across).clip(0, 0.2) * 5 * (_ramp(rng) > -0.3)
        view = _paint(view, rng.normal(rng.uniform(20, 210), 6, 3), shaft)
    if rng.random() < 0.15:
        glints = _noise(rng, *rng.integers(25, 70, 2)) + 0.7 * _noise(rng, 5, 5)
        view = _paint(view, np.full(3, 255), (glints - rng.uniform(2, 2.8)) * 3)
    if rng.random() < 0.2:
        density = rng.uniform(0.1, 0.55) * (1 + 0.3 * _noise(rng, 4, 4))
        view = _paint(view, rng.normal(rng.uniform(110, 230), 8, 3), density)
    return view


def _light(view: np.ndarray, rng: Generator) -> np.ndarray:
    gain = np.exp(rng.normal(0, 0.25) if rng.random() < 0.85 else rng.uniform(-1, 0.6))
    x, y = rng.normal(0, 0.2, 2).tolist()
    falloff = rng.uniform(0, 1.3) * (rng.random() < 0.55)
    view = cv2.pow(view.clip(0, 255) / 255, float(np.exp(rng.normal(0, 0.17))))
    light = np.exp(-falloff * ((_X - x) ** 2 + (_Y - y) ** 2)) * float(
        255 * gain * (1 + falloff / 4)
    )
    return cv2.multiply(view, cv2.merge([light] * 3)).clip(0, 255)


def _blur(view: np.ndarray, rng: Generator) -> np.ndarray:
    if rng.random() < 0.15:
        kernel, reach = np.zeros((11, 11), np.float32), rng.integers(-5, 6, 2)
        cv2.line(kernel, (5 - reach).tolist(), (5 + reach).tolist(), 1)
        view = cv2.filter2D(view, -1, kernel / kernel.sum())
    if rng.random() < 0.6:
        view = cv2.GaussianBlur(view, (0, 0), np.exp(rng.uniform(np.log(0.4), np.log(3.2))))
    return view


def _spoil(view: np.ndarray, rng: Generator) -> np.ndarray:
    """A view too dark, bright or blurred to judge is taught only as outside, so it is hidden."""
    if rng.random() < 0.6:
        return cv2.GaussianBlur(view, (0, 0), rng.uniform(3, 8))
    return (view * float(rng.choice([0.12, 2.2]) * rng.uniform(0.6, 1.8))).clip(0, 255)


def _write(view: np.ndarray, lines: int, rng: Generator) -> None:
    colour = (255,) * 3 if rng.random() < 0.7 else rng.integers(0, 256, 3).tolist()
    for _ in range(lines):
        text = "".join(rng.choice(list(string.ascii_letters + string.digits), rng.integers(3, 14)))
        place, size = rng.integers(-8, SIDE, 2).tolist(), rng.uniform(0.12, 0.35)
        cv2.putText(view, text, place, cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)


def _record(view: np.ndarray, rng: Generator) -> np.ndarray:
    """Adds noise, overlays and compression. An overlay can keep black borders from being cut."""
    if rng.random() < 0.3:
        view = view + rng.uniform(1, 6) * rng.standard_normal((*_SIZE, 1), np.float32)
    view = _bytes(view)
    if rng.random() < 0.15:
        x, y = rng.integers(0, SIDE * 0.27), rng.integers(0, SIDE * 0.1)
        small = cv2.resize(view, (SIDE - 2 * x, SIDE - 2 * y), interpolation=cv2.INTER_AREA)
        view = cv2.copyMakeBorder(small, y, y, x, x, cv2.BORDER_CONSTANT, value=(0, 0, 0))
    if rng.random() < 0.2:
        _write(view, rng.integers(1, 5), rng)
    if rng.random() < 0.3:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))]
        view = cv2.imdecode(cv2.imencode(".jpg", view, quality)[1], cv2.IMREAD_COLOR)
    return view
