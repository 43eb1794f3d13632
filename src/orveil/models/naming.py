"""The ways to name a model that is not a local file."""

import re

from orveil.models import catalogue
from orveil.models.catalogue import Model

PROMPTS = ("person", "head", "face")
ONNX_SUFFIXES = (".onnx", ".zip")  # OpenMMLab packs each of its ONNX files in a zip

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::((?:\w[\w.-]*/)*\w[\w.-]*))?")


def split_prompt(name: str) -> tuple[str, str | None]:
    stem, _, prompt = name.rpartition(":")
    return (stem, prompt.lower()) if stem and prompt.lower() in PROMPTS else (name, None)


def in_catalogue(name: str) -> Model | None:
    wanted = split_prompt(name)[0].lower()
    return next((m for m in catalogue.FROM_HUB if wanted in (m.name, m.source.lower())), None)


def on_hub(name: str, role: str) -> Model | None:
    """OWNER/REPOSITORY, perhaps followed by a colon and an ONNX file in it or a prompt."""
    parts = _HUB_ID.fullmatch(name)
    if not parts or parts[1].lower().endswith((*ONNX_SUFFIXES, ".safetensors")):  # a mistyped path
        return None
    if not parts[2]:
        return Model(name, role, parts[1])
    if parts[2].lower().endswith(ONNX_SUFFIXES):
        return Model(name, role, parts[1], files=(parts[2],))
    if split_prompt(name)[1]:
        return Model(name, role, parts[1], files=catalogue.SAM3_FILES, prompt="person")
    return None
