"""The pictures that are taught: the site's own, and a replay set's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from orveil.core.examples import Labels
from orveil.core.frame import Frame
from orveil.core.scaling import shrunk
from orveil.media import pictures
from orveil.models.lighting import relit

_REPLAYED = 0.3  # of the batches, where there is a replay set
_IN_MEMORY = 600e6  # bytes


@dataclass(frozen=True)
class Example:
    """`setting`: equal for pictures with one background. `hard`: places that deserve more turns."""

    path: Path
    labels: Labels = field(default_factory=Labels)
    setting: tuple[int, int] | None = None
    hard: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))

    def frame(self) -> Frame:
        return Frame(0, 0.0, pictures.read(self.path))

    def rgb(self) -> np.ndarray:
        return relit(pictures.read(self.path))


@dataclass(frozen=True, kw_only=True)
class _Small(Example):
    read: Callable[[Path], np.ndarray]

    def rgb(self) -> np.ndarray:
        return self.read(self.path).copy()


def in_memory(examples: Sequence[Example], area: float) -> list[Example]:
    """A site's own, shrunk to `area`. Decoding them anew would take as long as a student's step."""

    @lru_cache(int(_IN_MEMORY / (3 * area)))
    def read(path: Path) -> np.ndarray:
        return shrunk(Example(path).rgb(), area)

    factors = {
        setting: min((area / one.rgb()[..., 0].size) ** 0.5, 1)
        for setting, one in {one.setting: one for one in examples}.items()
    }
    return [
        _Small(one.path, one.labels.scaled(factors[one.setting]), one.setting, read=read)
        for one in examples
    ]


@dataclass(frozen=True)
class Mix:
    own: Sequence[Example]
    replay: Sequence[Example]

    def draw(self, count: int, rng: np.random.Generator) -> list[Example]:
        source = self.replay if self.replay and rng.random() < _REPLAYED else self.own
        return [source[n] for n in rng.integers(len(source), size=count)]
