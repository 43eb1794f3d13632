"""Finds a model's files: in a prepared folder, in the local cache, or on Hugging Face."""

import os
from pathlib import Path

from orveil.core.errors import OrveilError
from orveil.models import catalogue
from orveil.models.catalogue import Model

FOLDER_VARIABLE = "ORVEIL_MODELS"

FILES = catalogue.TRANSFORMERS_FILES

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # each retry would print two lines


class UnavailableError(OrveilError):
    """The model is not on this machine and could not be downloaded."""


def on_disk(model: Model) -> Path | None:
    """The model's folder, if finding it needs no network."""
    from huggingface_hub import try_to_load_from_cache

    first = model.files[0]
    if prepared := os.environ.get(FOLDER_VARIABLE):
        folder = Path(prepared) / _folder_name(model)
    elif isinstance(
        cached := try_to_load_from_cache(model.source, first, revision=model.revision), str
    ):
        folder = Path(cached).parents[first.count("/")]
    else:
        return None
    return folder if all((folder / name).is_file() for name in model.files) else None


def locate(model: Model) -> Path:
    if folder := on_disk(model):
        return folder
    if prepared := os.environ.get(FOLDER_VARIABLE):
        raise UnavailableError(
            f"{prepared} ({FOLDER_VARIABLE}) does not hold {model.source}. "
            f"Fill it with `{_fetch_command(model)}` on a machine with a network."
        )
    return download(model)


def download(model: Model, prepared: Path | None = None) -> Path:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(
            snapshot_download(
                model.source,
                revision=model.revision,
                allow_patterns=list(model.files),
                local_dir=prepared / _folder_name(model) if prepared else None,
            )
        )
    except Exception as error:  # the hub client passes on its HTTP library's errors as they are
        raise _unavailable(model, type(error).__name__) from error
    if missing := [name for name in model.files if not (folder / name).is_file()]:
        raise _unavailable(model, f"no {missing[0]}")
    return folder


def _unavailable(model: Model, reason: str) -> UnavailableError:
    return UnavailableError(
        f"Could not download {model.source} ({reason}). Run `{_fetch_command(model)}` on a "
        f"machine that can, copy DIR here and set {FOLDER_VARIABLE}=DIR."
    )


def _fetch_command(model: Model) -> str:
    by_default = model in catalogue.BY_DEFAULT
    return "orveil models --fetch DIR" + ("" if by_default else f" {model.name}")


def _folder_name(model: Model) -> str:
    return model.source.replace("/", "--")
