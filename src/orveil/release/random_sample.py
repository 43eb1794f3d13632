"""The random sample of frames, for one recording or a study, and the bound that it gives.

Each recording has a fixed random order of its frames, and each frame in it a random arrival time.
Merging the recordings by those times gives a uniformly random order of all of a study's frames. So
one sample serves the study and each recording, and a change to one recording voids only its part.
"""

import math
import random
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orveil.core.records import Record
from orveil.release.history import SampleResult

CONFIDENCE = 0.95


class SampleProgress(Record):
    """A recording's part of a sample.

    `clean`: the arrival times of the frames that showed no face, up to `next`, that of the first
    unchecked frame. `missed` counts every face that was seen, whenever it arrived.
    """

    frames: int
    stills: bool
    basis: str
    missed: int
    clean: list[float]
    next: float | None


@dataclass(frozen=True)
class RandomSample:
    """The random frames that reviewers check. `checked`: by camera and frame, if a face showed.

    `earlier_misses`: faces seen in samples that were voided since. `cut`: each camera's frames that
    are not released. `name` sets recordings of the same footage apart.
    """

    frames: Sequence[int]  # each camera's count
    checked: Mapping[tuple[int, int], bool]
    seed: int
    basis: str
    earlier_misses: int = 0
    cut: Sequence[tuple[int, range]] = ()
    stills: bool = False
    name: str = ""

    def _draws(self) -> Iterator[tuple[float, tuple[int, int]]]:
        """Yields each released (camera, frame) with its arrival time, in that order."""
        rng, ends = random.Random(f"{self.seed} {self.basis}"), np.cumsum(self.frames)
        clock = random.Random(f"arrivals {self.name!a} {self.basis}")
        arrival, drawn = 0.0, set[int]()
        while len(drawn) < ends[-1]:
            if (index := int(rng.random() * ends[-1])) not in drawn:
                arrival += -math.log1p(-clock.random()) / int(ends[-1] - len(drawn))
                drawn.add(index)
                camera = int(np.searchsorted(ends, index, side="right"))
                frame = int(index - ends[camera] + self.frames[camera])
                if not any(own == camera and frame in span for own, span in self.cut):
                    yield arrival, (camera, frame)

    def to_check(self) -> Iterator[tuple[int, int]]:
        """Yields unchecked (camera, frame) pairs in a fixed order, so none can be skipped."""
        return (pair for _, pair in self._draws() if pair not in self.checked)

    @cached_property
    def progress(self) -> SampleProgress:
        clean, following = [], None
        for arrival, pair in self._draws():
            if pair not in self.checked:
                following = arrival
                break
            clean += [arrival] * (not self.checked[pair])
        return SampleProgress(
            frames=sum(self.frames) - sum(len(span) for _, span in self.cut),
            stills=self.stills,
            basis=self.basis,
            missed=sum(self.checked.values()) + self.earlier_misses,
            clean=clean,
            next=following,
        )

    @property
    def result(self) -> SampleResult:
        return combine([self.progress])


def combine(parts: Sequence[SampleProgress]) -> SampleResult:
    """Returns the sample of all these recordings: what arrived before the first unchecked frame."""
    until = min((part.next for part in parts if part.next is not None), default=math.inf)
    clean = sum(bisect_left(part.clean, until) for part in parts)
    missed, frames = sum(part.missed for part in parts), sum(part.frames for part in parts)
    return SampleResult(
        checked=clean + missed,
        missed=missed,
        bound=upper_bound(clean, missed, frames) if clean + missed else None,
        frames=frames,
        unit="photograph" if parts and all(part.stills for part in parts) else "frame",
        recordings=len(parts),
        complete=bool(parts) and until == math.inf,
    )


def upper_bound(clean: int, missed: int, frames: int) -> float:
    """Returns the one-sided Clopper-Pearson bound on the share of frames with a face.

    It is never more than the share of frames that were not seen to be clean.
    """
    if not clean:
        return 1.0
    if missed:
        from scipy.special import betaincinv

        bound = float(betaincinv(missed + 1, clean, CONFIDENCE))
    else:
        bound = 1 - (1 - CONFIDENCE) ** (1 / clean)
    return min(bound, max(frames - clean, missed) / frames)


def frames_needed(sample: SampleResult, wanted: float) -> int | None:
    """Returns how many more clean frames give the `wanted` bound, or None if no number does."""
    clean = sample.checked - sample.missed
    more = range(1 if sample.complete else max(sample.frames - sample.checked, 0) + 1)

    def is_enough(count: int) -> bool:
        return upper_bound(clean + count, sample.missed, sample.frames) <= wanted

    least = bisect_left(more, True, key=is_enough)
    return least if least in more else None


def describe(sample: SampleResult | None) -> str:
    if not sample or sample.bound is None:
        return "There was no random sample, so nothing can be said of the miss rate."
    units = f"{sample.unit}s"
    where = f" from {sample.recordings} recordings" * (sample.recordings > 1)
    if sample.complete:
        seen = f"A face was seen in {sample.missed}" if sample.missed else "None shows a face"
        return f"A reviewer checked every {sample.unit}{where}: {sample.frames} in all. {seen}."
    return (
        f"A reviewer checked {sample.checked} {sample.unit if sample.checked == 1 else units} "
        f"drawn at random{where}, and saw a face in {sample.missed or 'none'}. With "
        f"{CONFIDENCE:.0%} confidence, at most {_percent(sample.bound)}% of all {units} show a "
        "face."
    )


def _percent(bound: float) -> str:
    """Rounds up, to a tenth of a percent or, below that, to a hundredth."""
    steps = 1000 if bound > 0.001 else 10_000
    return f"{math.ceil(round(bound * steps, 9)) * 100 / steps:g}"
