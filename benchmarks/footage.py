"""Harder or larger copies of a video."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np


def dimmed(source: Path, target: Path) -> None:
    """As in laparoscopy: green at a quarter, red and blue at 0.6 of that, and sensor noise."""
    rng = np.random.default_rng(0)

    def dim(rgb: np.ndarray) -> np.ndarray:
        values = rgb * (0.15, 0.25, 0.15) + rng.normal(0, 4, rgb.shape)
        return values.clip(0, 255).round().astype(np.uint8)

    _copy(source, target, dim)


def as_1080p(source: Path, target: Path, first: int, count: int) -> None:
    def enlarge(rgb: np.ndarray) -> np.ndarray:
        width = rgb.shape[1] * 1080 // rgb.shape[0]
        large = cv2.resize(rgb, (width, 1080), interpolation=cv2.INTER_CUBIC)
        return np.pad(large, ((0, 0), (0, 1920 - width), (0, 0)))

    _copy(source, target, enlarge, first, first + count)


def _copy(
    source: Path,
    target: Path,
    change: Callable[[np.ndarray], np.ndarray],
    start: int = 0,
    stop: int | None = None,
) -> None:
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")
    with av.open(source) as reading, av.open(partial, "w", format="mp4") as writing:
        rate = reading.streams.video[0].average_rate
        stream = writing.add_stream("libx264", rate, {"crf": "18", "preset": "veryfast"})
        for number, frame in enumerate(islice(reading.decode(video=0), start, stop)):
            rgb = change(frame.to_ndarray(format="rgb24"))
            if number == 0:
                stream.height, stream.width = rgb.shape[:2]
            writing.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        writing.mux(stream.encode(None))
    partial.rename(target)
