"""Where the networks run."""

import platform
import shutil
import sys
from pathlib import Path

from orveil.core.errors import InputError

_GPU_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA, AMD, Windows under Linux


def present() -> list[str]:
    """The best first."""
    if not _may_have_a_gpu():
        return ["cpu"]
    import torch

    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [*gpus, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def _may_have_a_gpu() -> bool:
    """Only PyTorch can tell for sure, and importing it takes seconds."""
    apple = sys.platform == "darwin" and platform.machine() == "arm64"
    return apple or bool(shutil.which("nvidia-smi")) or any(Path(f).exists() for f in _GPU_FILES)


def chosen(name: str | None) -> str:
    if name and name.lower() == "cpu":
        return "cpu"
    names = present()
    wanted = (name or names[0]).lower()
    if wanted not in names and f"{wanted}:0" not in names:
        raise InputError(f"No device {name!r} here. Choose from: {', '.join(names)}.")
    return wanted
