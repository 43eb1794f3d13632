"""The stage in which cameras vouch for each other."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from orveil.core.instants import Watched
from orveil.core.progress import Progress
from orveil.core.settings import Association
from orveil.core.tables import Described, Frames, People, Tracks
from orveil.views import association
from orveil.views.linking import linked
from orveil.views.sampling import BESIDE, View
from orveil.work.results import Results

REACH = 5.0  # seconds by which a camera's clock may be out
_CACHED_CHUNKS = 600  # as many as a sample touches


class InSeconds:
    def moment(self, seconds: float) -> str:
        return f"{max(seconds, 0):.1f} s"

    def length(self, seconds: float) -> str:
        return f"{seconds:.3g} s"


def link(cameras: list[Results], way: Association, progress: Progress) -> None:
    """After an interruption this starts over, and comes to the same result. No network runs."""
    if all(camera.complete("linked") and camera.ties for camera in cameras):
        return
    learned = association.learn(list(map(_view, cameras)), way, REACH, InSeconds(), progress)
    for camera, ties in zip(cameras, learned.ties, strict=True):
        camera.save_ties(ties)
    waiting, written = [People.empty() for _ in cameras], [0] * len(cameras)
    for until, people in linked(learned.views, learned.associator, progress):
        for n, (camera, view) in enumerate(zip(cameras, learned.views, strict=True)):
            rows = People.join([waiting[n], people[n]])
            chunks, settled = camera.chunk_at(rows.time), view.clock.own(until) - 0.001
            while written[n] < camera.timeline.chunks and camera.span(written[n])[1] <= settled:
                camera["linked"].write(written[n], people=rows[chunks == written[n]])
                written[n] += 1
            waiting[n] = rows[chunks >= written[n]]


def _view(results: Results) -> View:
    camera, timeline = results.camera, results.timeline
    step = timeline.seconds / max(timeline.frames - 1, 1) or 1.0
    size, read = (camera.width, camera.height), _reader(results)
    joins = tuple(part.start - camera.start for part in camera.continued_in)
    return View(camera.name, size, camera.offset, timeline.seconds, step, read, joins)


def _reader(results: Results) -> Callable[[np.ndarray, np.ndarray], Watched]:
    stage = "appearance" if "appearance" in results else "tracks"
    kind: type[Tracks] = Described if "appearance" in results else Tracks

    @lru_cache(_CACHED_CHUNKS)
    def chunk(number: int) -> tuple[Tracks, Frames]:
        return results[stage].read(number, "tracks", kind), results.keyframes(number)

    def read(starts: np.ndarray, ends: np.ndarray) -> Watched:
        first = results.chunk_at(starts - BESIDE).clip(0)
        last = results.chunk_at(ends + BESIDE).clip(max=results.timeline.chunks - 1)
        numbers = sorted({n for span in map(range, first, last + 1) for n in span})
        parts = list(map(chunk, numbers))
        return Watched(kind.join(rows for rows, _ in parts), Frames.join(keys for _, keys in parts))

    return read
