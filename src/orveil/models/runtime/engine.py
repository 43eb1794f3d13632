"""Loads a network for a device. On a CPU it is converted once, and then needs no PyTorch."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Literal

from platformdirs import user_cache_path

from orveil.core import files, private
from orveil.core.errors import OrveilError
from orveil.core.parallel import CORES
from orveil.models.arrays import Network
from orveil.models.runtime import sessions

log = logging.getLogger("orveil")

CACHE_VARIABLE = "ORVEIL_CACHE"
_REVISION = 1  # raise it when a conversion would give another file
_LOADING = Lock()  # PyTorch's exporter has global state

Kind = Literal["network", "features", "heads", "keypoints", "bodies", "student"]


@dataclass(frozen=True)
class Weights:
    """`int8`: its accuracy has been measured that way. `base`: the backbone's folder."""

    kind: Kind
    path: Path
    sha256: str
    int8: bool = False
    base: Path = Path()


class UnconvertibleError(Exception):
    """The network works in PyTorch, but not in ONNX Runtime."""


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("orveil")) / "converted"


class Engine:
    """`callers`: how many threads will run networks at once."""

    def __init__(self, device: str, full_precision: bool = False, callers: int = 1) -> None:
        self.device, self._full_precision = device, full_precision
        self._threads = max(1, CORES // callers)
        self._loaded: dict[Weights, Network] = {}

    @property
    def takes_int8(self) -> bool:
        return self.device == "cpu" and not self._full_precision

    def opened(self, path: Path) -> Network:
        return sessions.network(sessions.opened(str(path), self._threads))

    def load(self, weights: Weights) -> Network:
        with _LOADING:
            if weights not in self._loaded:
                on_a_cpu = self._converted(weights) if self.device == "cpu" else None
                self._loaded[weights] = on_a_cpu or self._in_pytorch(weights)
            return self._loaded[weights]

    def _in_pytorch(self, weights: Weights) -> Network:
        from orveil.models.runtime import graphs, on_torch

        half = self.device.startswith("cuda") and not self._full_precision
        return on_torch.network(graphs.of(weights, self.device).module, self.device, half)

    def _converted(self, weights: Weights) -> Network | None:
        int8 = weights.int8 and self.takes_int8
        name = f"{weights.kind}-{weights.sha256[:20]}-{'int8' if int8 else 'float'}-{_REVISION}"
        path = cache_folder() / f"{name}.onnx"
        # The runtime's errors share no base. A file that is absent or damaged is made anew.
        with suppress(Exception):
            return self.opened(path)
        from orveil.models.runtime import calibration, converting

        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # a site's are sensitive
            with private.temporary(path.parent) as scratch:
                pictures = calibration.pictures() if int8 else []
                files.replace(converting.converted(weights, scratch, pictures), path)
        except UnconvertibleError as error:
            log.warning("The %s model runs in PyTorch, more slowly: %s.", weights.kind, error)
            return None
        except OSError as error:
            raise OrveilError(
                f"{path.parent}: cannot hold the converted models ({error.strerror}). "
                f"Set {CACHE_VARIABLE} to a folder that can."
            ) from error
        return self.opened(path)
