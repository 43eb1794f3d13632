"""Where the networks run."""

import torch

from orveil.core.errors import InputError


def present() -> list[str]:
    """The best first."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [*gpus, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def chosen(name: str | None) -> torch.device:
    names = present()
    wanted = (name or names[0]).lower()
    if wanted not in names and f"{wanted}:0" not in names:
        raise InputError(f"No device {name!r} here. Choose from: {', '.join(names)}.")
    return torch.device(wanted)
