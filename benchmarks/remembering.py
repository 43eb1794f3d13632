"""The general models with their raw answers kept on disk, so that a variant of a run is cheap."""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np

from orveil.core.files import atomic_write
from orveil.core.parallel import WORKERS
from orveil.core.protocols import Findings, Frame
from orveil.models.builtin.multiscale import BuiltInDetector
from orveil.models.general import GeneralModels
from orveil.models.networks import Networks


def fingerprint(picture: np.ndarray) -> str:
    return hashlib.sha256(picture.tobytes()).hexdigest()[:20]


class RememberingModels(GeneralModels):
    def __init__(self, folder: Path, **choices: object) -> None:
        super().__init__(callers=WORKERS, **choices)
        self._folder = folder / f"{self.models['heads'].sha256[:20]}-{self.engine.uses_int8}"
        self._folder.mkdir(parents=True, exist_ok=True)
        self.findings: dict[tuple[int, float, str], Findings] = {}

    def detect(self, frames: Iterable[Frame]) -> Findings:
        """Keeps each frame's findings in memory too, since decoding the answers takes a while."""
        parts = []
        for frame in frames:
            key = frame.number, frame.time, fingerprint(frame.rgb)
            if key not in self.findings:
                self.findings[key] = super().detect([frame])
            parts.append(self.findings[key])
        return Findings.join(parts)

    @cached_property
    def networks(self) -> Networks:
        networks = Networks(self.located, self.engine)

        def maps(picture: np.ndarray) -> list[np.ndarray]:
            path = self._folder / f"{fingerprint(picture)}.npz"
            if not path.exists():
                with atomic_write(path) as file:
                    np.savez(file, *networks.network(picture[None]))
            with np.load(path) as stored:
                return list(stored.values())

        networks.built_in = BuiltInDetector(
            lambda pictures: list(map(np.concatenate, zip(*map(maps, pictures), strict=True)))
        )
        return networks
