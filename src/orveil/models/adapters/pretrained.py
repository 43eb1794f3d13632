"""Loads a `transformers` model from a folder, without pickle and with no weights missing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers.utils import logging

from orveil.core.errors import InputError


def silence_transformers() -> None:
    logging.set_verbosity_error()
    logging.disable_progress_bar()


@contextmanager
def explain_errors(folder: Path, kind: str) -> Iterator[None]:
    silence_transformers()
    try:
        yield
    except Exception as error:  # tokenizer and configuration errors share no other base
        reason = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise InputError(
            f"{folder}: not a usable {kind} ({reason}). Give a folder saved by `transformers`."
        ) from error


def load(architecture: Any, folder: Path, device: str) -> Any:
    found = json.loads((folder / "config.json").read_bytes()).get("model_type")
    if not str(found).startswith(architecture.config_class.model_type):
        raise ValueError(f"its model type is {found}")
    model, loading = architecture.from_pretrained(
        folder, use_safetensors=True, output_loading_info=True, dtype=torch.float32
    )
    check_complete(loading)
    return model.to(device).eval()


def check_complete(loading: dict[str, Any]) -> None:
    """Rejects missing weights: `transformers` would randomize them, and nobody would be found."""
    if missing := loading["missing_keys"]:
        raise ValueError(f"the checkpoint lacks {len(missing)} weights")
