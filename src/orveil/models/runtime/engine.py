"""Selects a device and loads networks for it: ONNX Runtime on a CPU, PyTorch on a GPU."""

import logging
import os
import platform
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from threading import Lock

from filelock import FileLock
from platformdirs import user_cache_path

from orveil.core import files
from orveil.core.errors import InputError, OrveilError
from orveil.core.parallel import CORES
from orveil.models.arrays import ConversionError, Network, Weights
from orveil.models.builtin.incremental import IncrementalNetwork
from orveil.models.sessions import open_session, wrap_session

log = logging.getLogger("orveil")

CACHE_VARIABLE = "ORVEIL_CACHE"
_GPU_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA, AMD, WSL
_CACHE_REVISION = 2  # raise it when a conversion would give another file
_LOAD_LOCK = Lock()  # PyTorch's exporter has global state


def list_devices() -> list[str]:
    """Returns the names of the available devices, best first."""
    if not _may_have_a_gpu():
        return ["cpu"]
    import torch

    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [*gpus, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def _may_have_a_gpu() -> bool:
    """Guesses without PyTorch, which can tell for sure but takes seconds to import."""
    apple = sys.platform == "darwin" and platform.machine() == "arm64"
    return apple or bool(shutil.which("nvidia-smi")) or any(Path(f).exists() for f in _GPU_FILES)


def select_device(name: str | None) -> str:
    if name and name.lower() == "cpu":
        return "cpu"
    names = list_devices()
    wanted = (name or names[0]).lower()
    if wanted not in names and f"{wanted}:0" not in names:
        raise InputError(f"No device {name!r} here. Choose from: {', '.join(names)}.")
    return wanted


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("orveil")) / "converted"


def _convert(weights: Weights, path: Path, int8: bool) -> None:
    from orveil.models.runtime import calibration, onnx_export

    with files.temporary_folder(path.parent) as scratch:
        images = calibration.draw_images() if int8 else []
        files.replace_file(onnx_export.convert_to_onnx(weights, scratch, images), path)


class Engine:
    """Loads and caches networks for one device. `callers` threads will run them at once."""

    def __init__(self, device: str, full_precision: bool = False, callers: int = 1) -> None:
        self.device, self._full_precision = device, full_precision
        self._threads = max(1, CORES // callers)
        self._loaded: dict[Weights, Network] = {}

    @property
    def uses_int8(self) -> bool:
        return self.device == "cpu" and not self._full_precision

    def open_onnx(self, path: Path) -> Network:
        return wrap_session(open_session(str(path), self._threads))

    def load(self, weights: Weights) -> Network:
        with _LOAD_LOCK:
            if weights not in self._loaded:
                converted = self._load_onnx(weights) if self.device == "cpu" else None
                self._loaded[weights] = converted or self._load_torch(weights)
            return self._loaded[weights]

    def _load_torch(self, weights: Weights) -> Network:
        from orveil.models.runtime import batching, device_backend, torch_backend

        half = self.device.startswith("cuda") and not self._full_precision
        module = torch_backend.build_module(weights, self.device).module
        wrap = device_backend.DeviceBackend if weights.kind == "network" else batching.wrap_module
        return wrap(module, self.device, half)

    def _load_onnx(self, weights: Weights) -> Network | None:
        int8 = weights.int8 and self.uses_int8
        precision = "int8" if int8 else "float"
        name = f"{weights.kind}-{weights.sha256[:20]}-{precision}-{_CACHE_REVISION}"
        path = cache_folder() / f"{name}.onnx"
        wrap = IncrementalNetwork if weights.kind == "network" else wrap_session
        # The runtime's errors share no base class. A missing or damaged file is converted again.
        with suppress(Exception):
            return wrap(open_session(str(path), self._threads))
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # a site's are sensitive
            before = files.stamp(path)
            with FileLock(path.parent.with_suffix(".lock")):  # a batch's workers start together
                if files.stamp(path) == before:
                    _convert(weights, path, int8)
        except ConversionError as error:
            log.warning("The %s model runs in PyTorch, more slowly: %s.", weights.kind, error)
            return None
        except OSError as error:
            raise OrveilError(
                f"{path.parent}: cannot hold the converted models ({error.strerror}). "
                f"Set {CACHE_VARIABLE} to a folder that can."
            ) from error
        return wrap(open_session(str(path), self._threads))
