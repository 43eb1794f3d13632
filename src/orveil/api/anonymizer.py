"""`Anonymizer`, which covers pictures and video that are given as arrays."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from inspect import signature
from numbers import Real
from os import PathLike
from typing import Any, Never
from uuid import uuid4

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orveil.api import arrays
from orveil.api.recording import anonymize, as_path, model_name
from orveil.core.errors import InputError
from orveil.core.settings import Hide, RenderSettings, RunSettings, TimingSettings, validate

_Path = str | PathLike[str]
_DEFAULT = RenderSettings()


@dataclass(frozen=True, eq=False, kw_only=True)
class Detections:
    """What one picture holds, as arrays with a row for each thing, the highest score first.

    `boxes`: (x1, y1, x2, y2) in pixels. `classes`: "head", "face", "person", "text" or "screen".
    `scores`: from 0 to 1.
    """

    boxes: NDArray[np.float32]
    classes: NDArray[np.str_]
    scores: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.scores)


class Anonymizer:
    """Loads the models once, and covers RGB arrays of shape (height, width, 3) and type uint8.

    The options are those of `anonymize`. Threads may share one, and so may a `DataLoader`'s
    workers: each process loads the models for itself. Bad options and arrays raise `InputError`.
    """

    def __init__(
        self,
        *,
        region: str = _DEFAULT.region.value,
        style: str = _DEFAULT.style.value,
        color: str = _DEFAULT.color,
        margin: float = _DEFAULT.margin,
        hide: str | Collection[str] = (),
        device: str | None = None,
        detector: _Path | None = None,
        pose: _Path | None = None,
        site: _Path | None = None,
        smallest_head: float | None = None,
        every_frame: bool = False,
        full_precision: bool = False,
        **unknown: Never,
    ) -> None:
        for name in unknown:
            raise InputError(_why_refused(name))
        # fmt: off
        self._set_up(RunSettings.from_flags(
            region=region, style=style, color=color, margin=margin, hide=hide,
            device=None if device is None else str(device),
            detector=model_name(detector, "detector"), pose=model_name(pose, "pose"),
            site=as_path(site, "site").absolute() if site else None, smallest_head=smallest_head,
            every_frame=every_frame, full_precision=full_precision, cross_view=False,
        ), uuid4().hex)
        # fmt: on
        if Hide.SPEECH in self._settings.render.hide:
            raise InputError("Arrays have no sound, so hide takes only text and screens here.")
        self._models.load_all()

    def _set_up(self, settings: RunSettings, identity: str) -> None:
        from orveil.runners.process_models import ProcessModels

        self._settings, self._identity, self._models = settings, identity, ProcessModels(settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._settings, self._identity)

    def image(self, rgb: ArrayLike) -> NDArray[np.uint8]:
        """Returns a covered copy of one picture, with the covers of `orveil images`."""
        from orveil.runners import in_memory

        pixels = arrays.copy_rgb(rgb, "The picture")
        return in_memory.cover_picture(pixels, self._models.for_pictures(), self._settings)

    def video(self, frames: Iterable[ArrayLike], fps: float) -> Iterator[NDArray[np.uint8]]:
        """Yields a covered copy of each frame of one camera, in order.

        It reads up to five seconds of `frames` ahead, to track both ways, and holds no more.
        """
        from orveil.runners import in_memory

        if isinstance(fps, bool) or not isinstance(fps, Real):
            raise InputError(f"Bad fps {fps!r}: give the number of frames in a second.")
        validate(TimingSettings, fps=float(fps))
        if arrays.is_one_picture(frames):
            raise InputError(
                "frames is one array with under four axes. Give an iterable of RGB arrays, or one "
                "of shape (frames, height, width, 3). For one picture, use image()."
            )
        copies = arrays.copy_each(frames)
        return in_memory.cover_video(copies, float(fps), self._models, self._settings)

    def detect(self, frames: Iterable[ArrayLike]) -> list[Detections]:
        """Returns what is found in each of some unrelated pictures. One array is one picture."""
        from orveil.runners import in_memory

        results = []
        for pixels in arrays.copy_each([frames] if arrays.is_one_picture(frames) else frames):
            found = in_memory.detect_in_picture(pixels, self._models.for_pictures(), self._settings)
            boxes = np.concatenate([rows.box for rows in found.values()])
            scores = np.concatenate([rows.score for rows in found.values()])
            classes = np.repeat(list(found), list(map(len, found.values())))
            order = np.argsort(-scores, kind="stable")
            results.append(
                Detections(boxes=boxes[order], classes=classes[order], scores=scores[order])
            )
        return results


def _why_refused(name: str) -> str:
    options = [one for one in signature(Anonymizer).parameters if one != "unknown"]
    if name == "fps":
        return "fps belongs to each video. Give it to video(frames, fps=...)."
    if name in signature(anonymize).parameters:
        return f"{name} is only for orveil.anonymize. Anonymizer takes {', '.join(options)}."
    if close := get_close_matches(name, options, 1):
        return f"Anonymizer has no option {name!r}. Did you mean {close[0]}?"
    return f"Anonymizer has no option {name!r}. It takes {', '.join(options)}."


def _restore(settings: RunSettings, identity: str) -> Anonymizer:
    anonymizer = _copy_of(identity)
    if not vars(anonymizer):
        anonymizer._set_up(settings, identity)
    return anonymizer


@lru_cache(4)
def _copy_of(identity: str) -> Anonymizer:
    """A pool unpickles its function for every task, which must not load the models every time."""
    return object.__new__(Anonymizer)
