"""Finds a mark's camera and times again after a new analysis."""

from collections.abc import Mapping
from typing import Any

from orveil.core.records import Camera, Record
from orveil.corrections.marks import Mark, Trail
from orveil.media.pictures import ASSUMED_FPS
from orveil.work.results import Results

_FRAME = 0.1  # seconds: a camera's first frame lies up to one frame after its `start`


class Source(Record):
    """What a camera showed, and how its clock ran. `rate`: of a folder of pictures.

    Each tile of a grid has its own `sha256`.
    """

    sha256: str
    stream: int = 0
    start: float = 0.0
    rate: float = 1.0

    @staticmethod
    def of(view: Results) -> "Source":
        return Source.behind(view.camera, view.sha256)

    @staticmethod
    def behind(camera: Camera, sha256: str) -> "Source":
        rate = (camera.fps or ASSUMED_FPS) if camera.kind == "folder" else 1.0
        return Source(sha256=sha256, stream=camera.stream, start=camera.start, rate=rate)

    def shows_the_same(self, other: "Source") -> bool:
        return (self.sha256, self.stream) == (other.sha256, other.stream)


def carried_over(mark: Mark, then: Source, now: Mapping[str, Source]) -> list[Mark]:
    """A mark follows the footage under any name. One that hides more also stays with the name."""
    if now.get(mark.camera) == then:
        return [mark]
    same = [name for name, source in now.items() if source.shows_the_same(then)]
    if mark.camera in same or (not same and mark.cautious and mark.camera in now):
        same = [mark.camera]
    return [_retimed(mark, name, then, now[name]) for name in same]


def _retimed(mark: Mark, camera: str, then: Source, now: Source) -> Mark:
    def moved(time: float) -> float:
        return (time + then.start) * then.rate / now.rate - now.start

    margin = 0 if then.start == now.start else _FRAME if mark.cautious else -_FRAME
    changes: dict[str, Any] = {"camera": camera}
    for end, sign in (("start", -1), ("end", 1)):
        if (time := getattr(mark, end, None)) is not None:
            changes[end] = moved(time) + sign * margin
    if isinstance(mark, Trail):
        changes["path"] = [(moved(time), *box) for time, *box in mark.path]
    return mark.model_copy(update=changes)
