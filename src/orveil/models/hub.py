"""Finds a model's files: in a prepared folder, in the local cache, or on Hugging Face."""

import os
from pathlib import Path

from orveil.core.errors import OrveilError
from orveil.models import catalogue
from orveil.models.catalogue import ModelSpec

FOLDER_VARIABLE = "ORVEIL_MODELS"

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # each retry would print two lines


class ModelUnavailableError(OrveilError):
    """The model is not on this machine and could not be downloaded."""


def find_local(model: ModelSpec) -> Path | None:
    """Returns the model's folder if it is already on this machine, without using the network."""
    from huggingface_hub import try_to_load_from_cache

    first = model.files[0]
    if prepared := os.environ.get(FOLDER_VARIABLE):
        folder = Path(prepared) / _folder_name(model)
    else:
        cached = try_to_load_from_cache(model.source, first, revision=model.revision)
        if not isinstance(cached, str):
            return None
        folder = Path(cached).parents[first.count("/")]
    return folder if all((folder / name).is_file() for name in model.files) else None


def locate(model: ModelSpec) -> Path:
    if folder := find_local(model):
        return folder
    if prepared := os.environ.get(FOLDER_VARIABLE):
        raise ModelUnavailableError(
            f"{prepared} ({FOLDER_VARIABLE}) does not hold {model.source}. "
            f"Fill it with `{_fetch_command(model)}` on a machine with a network."
        )
    return download(model)


def download(model: ModelSpec, prepared: Path | None = None) -> Path:
    from huggingface_hub import snapshot_download

    target = prepared / _folder_name(model) if prepared else None
    try:
        path = snapshot_download(
            model.source, revision=model.revision, allow_patterns=[*model.files], local_dir=target
        )
    except Exception as error:  # the hub client passes on its HTTP library's errors as they are
        raise _download_error(model, type(error).__name__) from error
    if missing := [name for name in model.files if not Path(path, name).is_file()]:
        raise _download_error(model, f"no {missing[0]}")
    return Path(path)


def _download_error(model: ModelSpec, reason: str) -> ModelUnavailableError:
    return ModelUnavailableError(
        f"Could not download {model.source} ({reason}). Run `{_fetch_command(model)}` on a "
        f"machine that can, copy DIR here and set {FOLDER_VARIABLE}=DIR."
    )


def _fetch_command(model: ModelSpec) -> str:
    by_default = model in catalogue.DEFAULT_DOWNLOADS
    return "orveil models --fetch DIR" + ("" if by_default else f" {model.name}")


def _folder_name(model: ModelSpec) -> str:
    return model.source.replace("/", "--")
