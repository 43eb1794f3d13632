"""Loads a model of `transformers` from a folder, without pickle and with all of its weights."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers.utils import logging

from orveil.core.errors import InputError


def hush() -> None:
    logging.set_verbosity_error()
    logging.disable_progress_bar()


@contextmanager
def reading(folder: Path, kind: str) -> Iterator[None]:
    hush()
    try:
        yield
    except Exception as error:  # the tokenizer's and the configuration's share no other base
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
    # `transformers` would fill them in at random.
    if missing := loading["missing_keys"]:
        raise ValueError(f"the checkpoint lacks {len(missing)} weights")
    return model.to(device).eval()
