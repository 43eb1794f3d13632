"""The general models with their raw answers kept on disk, so that a variant of a run is cheap."""

import hashlib
import pickle
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.coarse import coarse_heads
from orveil.core import boxes
from orveil.core.files import written_whole
from orveil.core.parallel import WORKERS
from orveil.models.general import GeneralModels
from orveil.models.keypoints import Sighting
from orveil.models.networks import Networks


class RememberingModels(GeneralModels):
    """`coarse`: with the search of `coarse_heads`."""

    def __init__(self, folder: Path, coarse: bool) -> None:
        super().__init__(detector="detr-r50", callers=WORKERS)
        self._coarse = coarse
        self._folder = folder / _name(*(model.sha256.encode() for model in self.models.values()))
        self._folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def networks(self) -> Any:
        return Remembered(Networks(self.located, self.engine), self._folder, self._coarse)


class Remembered:
    """Answers by the picture's bytes. A coarse search of a part is served from the whole's."""

    pose = appearance = None

    def __init__(self, networks: Networks, folder: Path, coarse: bool) -> None:
        self._networks, self._folder, self._coarse = networks, folder, coarse

    def detector(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._once(f"{_name(rgb.tobytes())}.bodies", lambda: self._networks.detector(rgb))

    def heads(
        self, rgb: np.ndarray, smallest: float, where: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if not self._coarse:
            return self._networks.heads(rgb, smallest, where)
        name = f"{_name(rgb.tobytes())}.heads"
        found, scores = self._once(name, lambda: coarse_heads(self._networks, rgb))
        wanted = np.s_[:] if where is None else boxes.iou(found, where).any(axis=1)
        return found[wanted], scores[wanted]

    def reader(self, rgb: np.ndarray, bodies: np.ndarray) -> list[Sighting]:
        name = f"{_name(rgb.tobytes())}.looks"
        known = self._once(name, dict)
        if len(new := bodies[[tuple(body) not in known for body in bodies.tolist()]]):
            known |= zip(map(tuple, new.tolist()), self._networks.reader(rgb, new), strict=True)
            self._keep(name, known)
        return [known[tuple(body)] for body in bodies.tolist()]

    def _once(self, name: str, compute: Callable[[], Any]) -> Any:
        if (path := self._folder / name).exists():
            return pickle.loads(path.read_bytes())
        self._keep(name, answer := compute())
        return answer

    def _keep(self, name: str, answer: object) -> None:
        with written_whole(self._folder / name) as file:
            pickle.dump(answer, file)


def _name(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:20]
