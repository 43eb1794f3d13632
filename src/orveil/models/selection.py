"""From what the user named, or did not, to model files on this machine."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.files import sha256_of_all
from orveil.core.records import ModelRecord
from orveil.legacy import readers
from orveil.models import catalogue, hub, naming
from orveil.models.adapters import onnx_settings
from orveil.models.catalogue import Model

TUNED_MARK = "orveil_fine_tuned"  # in the `config.json` of a site's detector

_WEIGHTS = Path(__file__).parent / "weights"
_CHOICES = {
    "bodies": ("detector", "a hub id, a model's folder or an ONNX file"),
    "pose": ("pose model", f"{catalogue.NETWORK.name}, a hub id, a folder or a weights file"),
    "appearance": ("appearance model", "or an ONNX file"),
}


@dataclass(frozen=True)
class Located:
    """`path`: a model's folder, or the one file of an ONNX model or of orveil's own."""

    model: Model
    path: Path

    @property
    def is_onnx(self) -> bool:
        return self.path.suffix.lower() in naming.ONNX_SUFFIXES and self.path.is_file()

    @property
    def is_trainable(self) -> bool:
        """A box detector of `transformers`, or the built-in network."""
        foreign_pose = self.model.role == "pose"
        return not (self.is_onnx or self.model.prompt or foreign_pose)

    @cached_property
    def sha256(self) -> str:
        path = self.path
        files = [path / name for name in self.model.files] if path.is_dir() else [path]
        return sha256_of_all(files + (onnx_settings.companions(path) if self.is_onnx else []))

    def record(self) -> ModelRecord:
        model, path = self.model, self.path
        root = path.parents[model.files[0].count("/")] if self.is_onnx else path
        name = naming.split_prompt(model.name)[0]
        return ModelRecord(
            name=f"{name}:{model.prompt}" if model.prompt else name,
            source=model.source,
            revision=root.name if root.parent.name == "snapshots" else model.revision,
            licence=model.licence,
            sha256=self.sha256,
            low=model.low,
            high=model.high,
        )


def select(
    detector: str | None,
    pose: str | None,
    finds_bodies: bool = True,
    appearance: str | None = None,
    network: Model = catalogue.NETWORK,
) -> dict[str, Located]:
    """A model for every role. The built-in `network` takes each one that the user leaves open."""
    located = of_network(Located(network, _WEIGHTS / f"{network.name}.safetensors"))
    if pose and pose.lower() not in (catalogue.NETWORK.name, readers.KEYPOINTS.name):
        located["pose"] = _pose_model(pose)
    if appearance:
        located["appearance"] = _appearance_model(appearance)
    if not finds_bodies:
        del located["bodies"]
    elif detector and detector.lower() != catalogue.NETWORK.name:
        located |= _named_detector(detector)
    return located | {"features": Located(catalogue.DINOV2, hub.locate(catalogue.DINOV2))}


def of_network(network: Located) -> dict[str, Located]:
    """In each of its roles."""
    people = catalogue.NETWORK_BODIES
    bodies = replace(network.model, role=people.role, low=people.low, high=people.high)
    return {"bodies": Located(bodies, network.path), "heads": network, "keypoints": network}


def notices(located: dict[str, Located]) -> list[str]:
    unpinned = {one.model.name for one in located.values() if one.model.revision == "main"}
    return [f"The model {name} is not pinned, and was not measured." for name in sorted(unpinned)]


def student(name: str | None) -> Located:
    """The model that a student starts from."""
    if name is None or name.lower() in (catalogue.RESNET.name, catalogue.RESNET.source):
        return Located(catalogue.RESNET, hub.locate(catalogue.RESNET))
    return _named(name, "bodies")


def _named_detector(name: str) -> dict[str, Located]:
    """Asked for heads or faces, SAM 3 still finds the bodies, which the other stages need."""
    path = Path(name).expanduser()
    if path.name == "detector" and not path.exists():  # a site's, which is now the whole network
        path = path.with_name("network.safetensors")
    if path.is_file() and path.suffix.lower() == ".safetensors":
        return of_network(Located(catalogue.TUNED_NETWORK, path))
    bodies, prompt = _named(name, "bodies"), naming.split_prompt(name)[1]
    if prompt and not bodies.model.prompt:
        raise InputError(f"{name}: only SAM 3 takes a prompt. Leave out ':{prompt}'.")
    if prompt in (None, bodies.model.prompt):
        return {"bodies": bodies}
    prompted = replace(bodies.model, role="prompted", prompt=prompt)
    return {"bodies": bodies, "prompted": Located(prompted, bodies.path)}


def _pose_model(name: str) -> Located:
    """The built-in network runs beside it, and tells which head is a body's own."""
    path = Path(name).expanduser()
    if path.is_file() and path.suffix.lower() not in naming.ONNX_SUFFIXES:
        return Located(readers.KEYPOINTS, path)
    return _named(name, "pose")


def _appearance_model(name: str) -> Located:
    if not (located := _named(name, "appearance")).is_onnx:
        raise _unknown(name, "appearance")
    return located


def _named(name: str, role: str) -> Located:
    model = naming.in_catalogue(name)
    if not model or model.role != role:
        path = Path(naming.split_prompt(name)[0]).expanduser()
        if path.is_dir():
            return _folder(path.resolve(), role)
        if path.is_file() and path.suffix.lower() in naming.ONNX_SUFFIXES:
            return _onnx_file(_local(role), path.absolute())
        if model or not (model := naming.on_hub(name, role)):
            raise _unknown(name, role)
    folder = hub.locate(model)
    if len(model.files) == 1:
        return _onnx_file(model, folder / model.files[0])
    return Located(model, folder)


def _folder(path: Path, role: str) -> Located:
    model = _local(role)
    if model_type(path) in ("sam3", "sam3_video"):
        model = replace(model, files=catalogue.SAM3_FILES, prompt="person")
    if _configured(path, TUNED_MARK):
        model = tuned_from(path)
    if missing := [file for file in model.files if not (path / file).is_file()]:
        raise InputError(f"{path}: no {missing[0]}. Give a folder saved by `transformers`.")
    return Located(model, path)


def tuned_from(folder: Path) -> Model:
    """What `adapt` makes, or made, of the detector in `folder`."""
    if model_type(folder) in ("d_fine", "deimv2"):
        return replace(catalogue.TUNED, low=catalogue.DFINE.low, high=catalogue.DFINE.high)
    return catalogue.TUNED


def model_type(folder: Path) -> str | None:
    return _configured(folder, "model_type")


def _configured(folder: Path, key: str) -> str | None:
    try:
        return json.loads((folder / "config.json").read_bytes())[key]
    except (OSError, ValueError, KeyError, TypeError):
        return None  # whatever loads the model says what is wrong


def _onnx_file(model: Model, path: Path) -> Located:
    # Nothing in the file tells RTMW from RTMPose, whose scores are on another scale.
    usual = catalogue.RTMW if model.role == "pose" and "rtmw" in path.name.lower() else model
    stated = onnx_settings.read(path)
    low, high = stated.thresholds or (usual.low, usual.high)
    return Located(replace(model, low=low, high=high), path)


def _unknown(name: str, role: str) -> InputError:
    kind, others = _CHOICES[role]
    known = [catalogue.NETWORK.name] * (role == "bodies")
    known += [model.name for model in catalogue.FROM_HUB if model.role == role]
    known += [f"{catalogue.SAM3.name}:{p}" for p in naming.PROMPTS[1:] if role == "bodies"]
    return InputError(f"No {kind} {name!r}. Give {', '.join(known)}, {others}.")


def _local(role: str) -> Model:
    return Model("local", role, "local files", revision="")
