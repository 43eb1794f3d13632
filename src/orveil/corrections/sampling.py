"""Frames drawn at random for a reviewer to check, and what the answers allow one to say."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Sample:
    """`frames`: of each camera. `checked`: by camera and frame, whether a face showed."""

    frames: Sequence[int]
    checked: Mapping[tuple[int, int], bool]
    seed: int
    basis: str

    @property
    def missed(self) -> int:
        return sum(self.checked.values())

    @property
    def bound(self) -> float | None:
        """Clopper and Pearson's one-sided upper bound on the share of frames that show a face."""
        if not self.checked:
            return None
        from scipy.special import betaincinv

        clean = len(self.checked) - self.missed
        return float(betaincinv(self.missed + 1, clean, CONFIDENCE)) if clean else 1.0

    def to_check(self) -> Iterator[tuple[int, int]]:
        """Always in the same order, so that no frame can be passed over."""
        draws, ends = random.Random(f"{self.seed} {self.basis}"), np.cumsum(self.frames)
        drawn: set[int] = set()
        while len(drawn) < ends[-1]:
            if (place := int(draws.random() * ends[-1])) not in drawn:
                drawn.add(place)
                camera = int(np.searchsorted(ends, place, side="right"))
                frame = int(place - ends[camera] + self.frames[camera])
                if (camera, frame) not in self.checked:
                    yield camera, frame
