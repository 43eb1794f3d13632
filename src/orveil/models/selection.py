"""From what the user named, or did not, to model files on this machine."""

import re
from dataclasses import dataclass
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.files import sha256_of_all
from orveil.core.records import ModelRecord
from orveil.models import catalogue, hub
from orveil.models.catalogue import Model

_WEIGHTS = Path(__file__).parent / "weights"


@dataclass(frozen=True)
class Located:
    """`path`: a model's folder, or a decoder's one file."""

    model: Model
    path: Path

    def record(self) -> ModelRecord:
        files = [self.path / name for name in hub.FILES] if self.path.is_dir() else [self.path]
        model = self.model
        return ModelRecord(
            name=model.name,
            source=model.source,
            revision=self.path.name if self.path.parent.name == "snapshots" else model.revision,
            licence=model.licence,
            sha256=sha256_of_all(files),
            low=model.low,
            high=model.high,
        )


def select(
    detector: str | None, pose: str | None, finds_bodies: bool = True
) -> tuple[dict[str, Located], list[str]]:
    """A model for every role, and what the user should know about the choice."""
    keypoints = _keypoints(pose)
    located: dict[str, Located] = {}
    notices: list[str] = []
    if finds_bodies:
        located["bodies"], notices = (
            (_named_detector(detector), []) if detector else _default_detector()
        )
    located |= {
        "features": Located(catalogue.DINOV2, hub.locate(catalogue.DINOV2)),
        "heads": _built_in(catalogue.HEADS),
        "keypoints": keypoints,
    }
    return located, notices


def _built_in(model: Model) -> Located:
    return Located(model, _WEIGHTS / f"{model.role}.safetensors")


def _default_detector() -> tuple[Located, list[str]]:
    first, second = catalogue.DETECTORS
    try:
        return Located(first, hub.locate(first)), []
    except hub.UnavailableError:
        notice = f"The detector {first.name} is not available, so {second.name} finds the bodies."
        return Located(second, hub.locate(second)), [notice]


def _named_detector(name: str) -> Located:
    for model in catalogue.DETECTORS:
        if name.lower() in (model.name, model.source):
            return Located(model, hub.locate(model))
    if (path := Path(name).expanduser()).is_dir():
        if missing := [file for file in hub.FILES if not (path / file).is_file()]:
            raise InputError(f"{path}: no {missing[0]}. Give a folder saved by `transformers`.")
        return Located(_local("bodies"), path.resolve())
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        model = Model(name, "bodies", name)
        return Located(model, hub.locate(model))
    known = ", ".join(model.name for model in catalogue.DETECTORS)
    raise InputError(f"No detector {name!r}. Give one of {known}, a hub id or a model's folder.")


def _keypoints(name: str | None) -> Located:
    if name is None or name.lower() == catalogue.KEYPOINTS.name:
        return _built_in(catalogue.KEYPOINTS)
    if (path := Path(name).expanduser()).is_file():
        return Located(_local("keypoints"), path)
    raise InputError(
        f"No pose model {name!r}. Give {catalogue.KEYPOINTS.name}, or a .safetensors file of the "
        "same network."
    )


def _local(role: str) -> Model:
    return Model("local", role, "local files", revision="")
