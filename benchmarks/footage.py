"""Harder or larger copies of a video."""

import subprocess
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

_SWAY, _NOISE = 0.004, 4  # of the width; levels


def dimmed(source: Path, target: Path) -> None:
    """As in laparoscopy: green at a quarter, red and blue at 0.6 of that, and sensor noise."""
    rng = np.random.default_rng(0)

    def dim(rgb: np.ndarray) -> np.ndarray:
        values = rgb * (0.15, 0.25, 0.15) + rng.normal(0, 4, rgb.shape)
        return values.clip(0, 255).round().astype(np.uint8)

    _copy(source, target, dim)


HD, HD_RATE = (1920, 1080), 15


def as_1080p(source: Path, target: Path, seconds: float = np.inf) -> None:
    """Enlarged, padded on both sides, and with frames left out until 15 a second remain."""

    def enlarge(rgb: np.ndarray) -> np.ndarray:
        scale, bar = _enlargement(rgb.shape[1::-1])
        large = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        return np.pad(large, ((0, 0), (bar, HD[0] - bar - large.shape[1]), (0, 0)))

    _copy(source, target, enlarge, HD_RATE, seconds)


def repeated(source: Path, target: Path, times: int) -> None:
    if not target.exists():
        looped = ["-stream_loop", str(times - 1), "-i", source, "-c", "copy"]
        subprocess.run(["ffmpeg", "-v", "error", *looped, target], check=True)


def faces_in_1080p(source: Path, faces: dict[str, list]) -> dict[str, list]:
    """The labels of `source`, for its copy."""
    with av.open(source) as reading:
        stream = reading.streams.video[0]
        scale, bar = _enlargement((stream.width, stream.height))
        kept = [n for n in range(stream.frames) if _is_kept(n, stream.average_rate, HD_RATE)]
    return {
        str(new): [(np.multiply(face[:4], scale) + np.tile((bar, 0), 2)).tolist() for face in own]
        for new, old in enumerate(kept)
        if (own := faces.get(str(old))) is not None
    }


def _enlargement(size: tuple[int, ...]) -> tuple[float, int]:
    scale = HD[1] / size[1]
    return scale, (HD[0] - round(size[0] * scale)) // 4 * 2


def _is_kept(number: int, rate: Fraction, wanted: Fraction | int) -> bool:
    return number * wanted // rate > (number - 1) * wanted // rate


def _copy(
    source: Path,
    target: Path,
    change: Callable[[np.ndarray], np.ndarray],
    rate: int | None = None,
    seconds: float = np.inf,
) -> None:
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")
    with av.open(source) as reading, av.open(partial, "w", format="mp4") as writing:
        own = reading.streams.video[0].average_rate
        stream = writing.add_stream("libx264", rate or own, {"crf": "18", "preset": "veryfast"})
        stream.thread_type = "FRAME"
        for number, frame in enumerate(reading.decode(video=0)):
            if number / own < seconds and _is_kept(number, own, rate or own):
                rgb = change(frame.to_ndarray(format="rgb24"))
                if number == 0:
                    stream.height, stream.width = rgb.shape[:2]
                writing.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        writing.mux(stream.encode(None))
    partial.rename(target)


def looped(picture: Path, target: Path, seconds: float = 4.0, rate: int = 25) -> np.ndarray:
    """A picture as a fixed camera films it, with noise and slight sway. Returns the shifts."""
    rgb = cv2.imread(str(picture), cv2.IMREAD_COLOR_RGB)
    rgb = rgb[: len(rgb) // 2 * 2, : rgb.shape[1] // 2 * 2]
    times, rng = np.arange(round(seconds * rate)) / rate, np.random.default_rng(0)
    shifts = _SWAY * rgb.shape[1] * np.column_stack([np.sin(2.1 * times), np.sin(1.3 * times + 1)])
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with av.open(partial := target.with_suffix(".partial"), "w", format="mp4") as writing:
            stream = writing.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
            stream.height, stream.width = rgb.shape[:2]
            for shift in shifts:
                matrix, size = np.column_stack([np.eye(2), shift]), rgb.shape[1::-1]
                moved = cv2.warpAffine(rgb, matrix, size, borderMode=cv2.BORDER_REPLICATE)
                noisy = moved + _NOISE * rng.standard_normal((*rgb.shape[:2], 1), np.float32)
                frame = av.VideoFrame.from_ndarray(noisy.clip(0, 255).astype(np.uint8), "rgb24")
                writing.mux(stream.encode(frame))
            writing.mux(stream.encode(None))
        partial.rename(target)
    return shifts


# The scale across and down, and the gain of the light.
ALTERATIONS = {
    "mirrored": (-1, 1, 1), "dark": (1, 1, 0.5), "smaller": (0.8, 0.8, 1), "wider": (1.25, 1, 1),
}  # fmt: skip


def altered(
    picture: Path, target: Path, alteration: tuple[float, float, float], faces: np.ndarray
) -> np.ndarray:
    """A picture in one of the `ALTERATIONS`. Returns where its `faces` then are."""
    across, down, gain = alteration
    bgr = cv2.resize(cv2.imread(str(picture)), None, None, abs(across), down, cv2.INTER_AREA)
    faces = faces * np.tile((abs(across), down), 2)
    if across < 0:
        bgr, faces = bgr[:, ::-1], faces[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (bgr.shape[1], 0) * 2
    target.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(target), cv2.convertScaleAbs(bgr, alpha=gain))
    return faces


def rotated(picture: Path, target: Path, turns: int, faces: np.ndarray) -> np.ndarray:
    """A picture after some quarter turns. Returns where its `faces` then are."""
    bgr = cv2.imread(str(picture))
    for _ in range(turns):
        faces = faces[:, [1, 2, 3, 0]] * (1, -1, 1, -1) + np.tile((0, bgr.shape[1]), 2)
        bgr = np.rot90(bgr)
    target.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(target), bgr)
    return faces
