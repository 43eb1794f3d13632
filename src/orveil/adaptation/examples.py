"""The pictures that are taught: the site's own, and a replay set's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from orveil.core.examples import Labels
from orveil.core.frame import Frame
from orveil.media import pictures
from orveil.models.lighting import relit

_REPLAYED = 0.3  # of the batches, where there is a replay set


@dataclass(frozen=True)
class Example:
    """`setting`: equal for pictures with one background. `hard`: heads that deserve more turns."""

    path: Path
    labels: Labels = field(default_factory=Labels)
    setting: tuple[int, int] | None = None
    hard: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))

    def frame(self) -> Frame:
        return Frame(0, 0.0, pictures.read(self.path))

    def rgb(self) -> np.ndarray:
        return relit(pictures.read(self.path))


@dataclass(frozen=True)
class Mix:
    own: Sequence[Example]
    replay: Sequence[Example]

    def draw(self, count: int, rng: np.random.Generator) -> list[Example]:
        source = self.replay if self.replay and rng.random() < _REPLAYED else self.own
        return [source[n] for n in rng.integers(len(source), size=count)]
