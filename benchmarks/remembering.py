"""The general models with their raw answers kept on disk, so that a variant of a run is cheap."""

import hashlib
from functools import cached_property
from pathlib import Path

import numpy as np

from orveil.core.files import written_whole
from orveil.core.parallel import WORKERS
from orveil.models.builtin.detector import BuiltInDetector
from orveil.models.general import GeneralModels
from orveil.models.networks import Networks


class RememberingModels(GeneralModels):
    def __init__(self, folder: Path, **choices: object) -> None:
        super().__init__(callers=WORKERS, **choices)
        self._folder = folder / f"{self.models['heads'].sha256[:20]}-{self.engine.takes_int8}"
        self._folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def networks(self) -> Networks:
        networks = Networks(self.located, self.engine)

        def maps(picture: np.ndarray) -> list[np.ndarray]:
            path = self._folder / f"{hashlib.sha256(picture.tobytes()).hexdigest()[:20]}.npz"
            if not path.exists():
                with written_whole(path) as file:
                    np.savez(file, *networks.network(picture[None]))
            with np.load(path) as stored:
                return list(stored.values())

        networks.built_in = BuiltInDetector(
            lambda pictures: list(map(np.concatenate, zip(*map(maps, pictures), strict=True)))
        )
        return networks
