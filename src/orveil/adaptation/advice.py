"""Brings corrections into training: as pictures of their own, and into the sampled ones' labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np

from orveil.adaptation import gathering
from orveil.adaptation.album import Album, Picture
from orveil.adaptation.examples import Example
from orveil.adaptation.reviewed import Reviewed, Said
from orveil.core.progress import Progress
from orveil.core.records import Camera
from orveil.core.scaling import shrunk
from orveil.core.tables import Frames, rows_by
from orveil.corrections.marks import Blackout, Cut, Mark, Span
from orveil.corrections.sources import Source, carried_over
from orveil.media import pictures
from orveil.media.footage import fingerprint, footage_of
from orveil.media.seeking import Seeker
from orveil.views.sampling import spread

_EACH_CORRECTION = 8  # pictures, at most
_EACH_MINUTE = 10  # pictures, for a minute of the budget. No correction goes without one
_SHARE, _MOST_REPEATS = 0.2, 25  # of what is taught, and the turns of one picture to reach that


@dataclass(frozen=True)
class Advice:
    """`examples`: the corrected pictures. `marks`: by the album's camera, on its own clock."""

    examples: list[Example] = field(default_factory=list)
    summary: str = "none"
    album: Album | None = None
    marks: dict[int, list[Mark]] = field(default_factory=dict)

    @staticmethod
    def of(
        corrections: Sequence[Reviewed], album: Album, minutes: float | None, progress: Progress
    ) -> "Advice":
        if not corrections:
            return Advice()
        spans = [(n, _frames_of(one, m)) for n, one in enumerate(corrections) for m in one.telling]
        chosen = _chosen(spans, _EACH_MINUTE * minutes if minutes else np.inf)
        progress.begin("Reading corrections", sum(map(len, chosen.values())))
        examples, counts = [], Counter[str]()
        taught: set[tuple[int, int]] = set()
        for place, frames in chosen.items():
            for frame, example, drawn in _examples(corrections[place], place, frames, album):
                counts.update(drawn=drawn, false=len(example.hard) - drawn)
                examples.append(example)
                taught.add((place, frame))
                progress.advance()
        used = sum(any((n, frame) in taught for frame in own.frame.tolist()) for n, own in spans)
        summary = (
            f"{used} of {len(spans)} used, in {len(examples)} pictures, with {counts['drawn']} "
            f"drawn heads and {counts['false']} false ones"
        )
        marks = {n: _marks_on(camera, corrections) for n, camera in enumerate(album.cameras)}
        return Advice(examples, summary, album, marks)

    def heeded(self, picture: Picture, example: Example) -> Example:
        """Or the same head would be taught as background in the pictures beside a corrected one."""
        if not self.album or not (marks := self.marks[picture.camera]):
            return example
        camera = self.album.cameras[picture.camera]
        scale = min((gathering.MOST_AREA / (camera.width * camera.height)) ** 0.5, 1)
        labels, _ = Said.at(marks, self.album.own_time(picture), scale).amended(example.labels)
        return replace(example, labels=labels)

    def mixed_into(self, taught: list[Example]) -> list[Example]:
        wanted = _SHARE / (1 - _SHARE) * len(taught) / max(len(self.examples), 1)
        return taught + self.examples * int(np.clip(wanted, 1, _MOST_REPEATS))


def _frames_of(reviewed: Reviewed, mark: Span) -> Frames:
    """Some frames that it holds, the middle one first: keyframes, if it holds any."""
    view = reviewed.view
    first, last = view.chunk_at(np.array([mark.start, mark.end])).clip(0, view.timeline.chunks - 1)
    frames = view["frames"].read(range(first, last + 1), "frames", Frames)
    frames = frames[mark.holds(frames.time)]
    for other in reviewed.marks:
        if isinstance(other, Blackout | Cut):
            frames = frames[~other.holds(frames.time)]
    frames = frames[frames.key] if frames.key.any() else frames
    rows = np.asarray(spread(np.arange(len(frames)), _EACH_CORRECTION), int)
    return frames[np.roll(rows, -(len(rows) // 2))]


def _chosen(spans: list[tuple[int, Frames]], most: float) -> dict[int, Frames]:
    """By camera, in order of time. The corrections take turns."""
    queues = [[(place, own[n : n + 1]) for n in range(len(own))] for place, own in spans]
    turns = [one for turn in zip_longest(*queues) for one in turn if one]
    by_camera: dict[int, dict[int, Frames]] = defaultdict(dict)
    for place, row in turns[: int(min(max(most, len(spans)), len(turns)))]:
        by_camera[place][int(row.frame[0])] = row
    return {place: Frames.join(own[n] for n in sorted(own)) for place, own in by_camera.items()}


def _examples(
    reviewed: Reviewed, place: int, frames: Frames, album: Album
) -> Iterator[tuple[int, Example, int]]:
    """Each with its frame, and how many of its hard places are drawn heads. The rest are false."""
    camera = reviewed.view.camera
    seeker = Seeker(camera, reviewed.view.timeline.seconds)
    (folder := album.folder / "corrected").mkdir(exist_ok=True)
    for chunk, rows in rows_by(reviewed.view.chunk_at(frames.time)):
        own = frames[rows]
        for row, (labels, drawn, false) in enumerate(reviewed.labels(chunk, own)):
            if len(hard := np.vstack([drawn, false])):
                rgb = shrunk(next(seeker.at([own.time[row]])).rgb(), gathering.MOST_AREA)
                pictures.write(path := folder / f"{place}-{own.frame[row]}.jpg", rgb)
                scale, setting = rgb.shape[1] / camera.width, (-1 - place, 0)
                example = Example(path, labels.scaled(scale), setting, hard * scale)
                yield int(own.frame[row]), example, len(drawn)


def _marks_on(camera: Camera, corrections: Sequence[Reviewed]) -> list[Mark]:
    """Of the corrections that were made on this same footage."""
    alike = [one for one in corrections if _outline(one.view.camera) == _outline(camera)]
    if not alike:
        return []
    now = {camera.name: Source.behind(camera, fingerprint(camera))}
    return [
        moved
        for one in alike
        if (then := Source.of(one.view)).shows_the_same(now[camera.name])
        for mark in one.marks
        for moved in carried_over(mark, then, now)
    ]


def _outline(camera: Camera) -> list[int]:
    """Far quicker than a fingerprint."""
    return [file.stat().st_size for file in footage_of(camera).files()]
