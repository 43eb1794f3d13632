"""Resolves the user's choice of models to files on this machine, one model for each role."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.files import sha256_of_all
from orveil.core.records import ModelRecord
from orveil.models import catalogue, hub, legacy_readers
from orveil.models.adapters import onnx_file
from orveil.models.catalogue import ModelSpec

TUNED_CONFIG_KEY = "orveil_fine_tuned"  # in the `config.json` of a site's detector
_WEIGHTS_FOLDER = Path(__file__).parent / "weights"
_ROLE_HINTS = {
    "bodies": ("detector", "a hub id, a model's folder or an ONNX file"),
    "pose": ("pose model", f"{catalogue.NETWORK.name}, a hub id, a folder or a weights file"),
    "appearance": ("appearance model", "or an ONNX file"),
}


@dataclass(frozen=True)
class LocalModel:
    """A model on this machine. `path` is its folder, or its one ONNX or safetensors file."""

    model: ModelSpec
    path: Path

    @property
    def is_onnx(self) -> bool:
        return self.path.suffix.lower() in catalogue.ONNX_SUFFIXES and self.path.is_file()

    @property
    def is_trainable(self) -> bool:
        """Returns whether this is a `transformers` box detector or the built-in network."""
        foreign_pose = self.model.role == "pose"
        return not (self.is_onnx or self.model.prompt or self.model.adapter or foreign_pose)

    @cached_property
    def sha256(self) -> str:
        path = self.path
        files = [path / name for name in self.model.files] if path.is_dir() else [path]
        return sha256_of_all(files + (onnx_file.sidecar_files(path) if self.is_onnx else []))

    def record(self) -> ModelRecord:
        model, path = self.model, self.path
        root = path.parents[model.files[0].count("/")] if self.is_onnx else path
        name = catalogue.split_prompt(model.name)[0]
        return ModelRecord(
            name=f"{name}:{model.prompt}" if model.prompt else name,
            source=model.source,
            revision=root.name if root.parent.name == "snapshots" else model.revision,
            licence=model.licence,
            sha256=self.sha256,
            low=model.low,
            high=model.high,
        )


def select_models(
    detector: str | None,
    pose: str | None,
    finds_bodies: bool = True,
    appearance: str | None = None,
    network: ModelSpec = catalogue.NETWORK,
) -> dict[str, LocalModel]:
    """Returns a model for each role. The built-in `network` fills those the user leaves open."""
    located = network_roles(LocalModel(network, _WEIGHTS_FOLDER / f"{network.name}.safetensors"))
    if pose and pose.lower() not in (catalogue.NETWORK.name, legacy_readers.POSE_MODEL.name):
        located["pose"] = _resolve_pose(pose)
    if appearance:
        located["appearance"] = _resolve_appearance(appearance)
    if not finds_bodies:
        del located["bodies"]
    elif detector and detector.lower() != catalogue.NETWORK.name:
        located |= _resolve_detector(detector)
    return located | {"features": LocalModel(catalogue.DINOV2, hub.locate(catalogue.DINOV2))}


def locate(model: ModelSpec) -> LocalModel:
    """Finds a model that is built in, comes in a Python package, or is on the hub."""
    if model.built_in:
        return LocalModel(model, _WEIGHTS_FOLDER / model.files[0])
    if not model.in_package:
        return LocalModel(model, hub.locate(model))
    with suppress(metadata.PackageNotFoundError):
        package = metadata.distribution(model.source)  # never imported: only its file is used
        path = Path(str(package.locate_file(model.files[0])))
        if package.version == model.revision and path.is_file():
            return LocalModel(model, path)
    raise hub.ModelUnavailableError(
        f"The detector of {model.role} is missing. "
        f"Install it with `pip install {model.source}=={model.revision}`."
    )


def network_roles(network: LocalModel) -> dict[str, LocalModel]:
    """Returns the built-in network under each role that it fills."""
    people = catalogue.NETWORK_BODIES
    bodies = replace(network.model, role=people.role, low=people.low, high=people.high)
    return {"bodies": LocalModel(bodies, network.path), "heads": network, "keypoints": network}


def unpinned_notices(located: dict[str, LocalModel]) -> list[str]:
    unpinned = {one.model.name for one in located.values() if one.model.revision == "main"}
    return [f"The model {name} is not pinned, and was not measured." for name in sorted(unpinned)]


def select_student(name: str | None) -> LocalModel:
    """Returns the pretrained model that a student starts from."""
    if name is None or name.lower() in (catalogue.RESNET.name, catalogue.RESNET.source):
        return LocalModel(catalogue.RESNET, hub.locate(catalogue.RESNET))
    return _resolve_name(name, "bodies")


def _resolve_detector(name: str) -> dict[str, LocalModel]:
    """Returns a detector's roles. SAM 3 finds bodies whatever its prompt: the stages need them."""
    path = Path(name).expanduser()
    if path.name == "detector" and not path.exists():  # a site's detector is its whole network
        path = path.with_name("network.safetensors")
    if path.is_file() and path.suffix.lower() == ".safetensors":
        return network_roles(LocalModel(catalogue.TUNED_NETWORK, path))
    bodies, prompt = _resolve_name(name, "bodies"), catalogue.split_prompt(name)[1]
    if prompt and not bodies.model.prompt:
        raise InputError(f"{name}: only SAM 3 takes a prompt. Leave out ':{prompt}'.")
    if prompt in (None, bodies.model.prompt):
        return {"bodies": bodies}
    prompted = replace(bodies.model, role="prompted", prompt=prompt)
    return {"bodies": bodies, "prompted": LocalModel(prompted, bodies.path)}


def _resolve_pose(name: str) -> LocalModel:
    """Resolves a pose model. The built-in network still runs, to match heads to bodies."""
    path = Path(name).expanduser()
    if path.is_file() and path.suffix.lower() not in catalogue.ONNX_SUFFIXES:
        return LocalModel(legacy_readers.POSE_MODEL, path)
    return _resolve_name(name, "pose")


def _resolve_appearance(name: str) -> LocalModel:
    if not (located := _resolve_name(name, "appearance")).is_onnx:
        raise _unknown_model_error(name, "appearance")
    return located


def _resolve_name(name: str, role: str) -> LocalModel:
    model = catalogue.find_by_name(name)
    if not model or model.role != role:
        path = Path(catalogue.split_prompt(name)[0]).expanduser()
        if path.is_dir():
            return _resolve_folder(path.resolve(), role)
        if path.is_file() and path.suffix.lower() in catalogue.ONNX_SUFFIXES:
            return _resolve_onnx(_local_spec(role), path.absolute())
        if model or not (model := catalogue.parse_hub_id(name, role)):
            raise _unknown_model_error(name, role)
    folder = hub.locate(model)
    if len(model.files) == 1 and not model.adapter:
        return _resolve_onnx(model, folder / model.files[0])
    return LocalModel(model, folder)


def _resolve_folder(path: Path, role: str) -> LocalModel:
    model = _local_spec(role)
    if model_type(path) in ("sam3", "sam3_video"):
        model = replace(model, files=catalogue.SAM3_FILES, prompt="person")
    if _read_config(path, TUNED_CONFIG_KEY):
        model = tuned_detector_spec(path)
    if missing := [file for file in model.files if not (path / file).is_file()]:
        raise InputError(f"{path}: no {missing[0]}. Give a folder saved by `transformers`.")
    return LocalModel(model, path)


def tuned_detector_spec(folder: Path) -> ModelSpec:
    """Returns the spec of the detector in `folder`, as fine-tuned by `adapt`."""
    if model_type(folder) in ("d_fine", "deimv2"):
        return replace(catalogue.TUNED_DETECTOR, low=catalogue.DFINE.low, high=catalogue.DFINE.high)
    return catalogue.TUNED_DETECTOR


def model_type(folder: Path) -> str | None:
    return _read_config(folder, "model_type")


def _read_config(folder: Path, key: str) -> str | None:
    try:
        return json.loads((folder / "config.json").read_bytes())[key]
    except (OSError, ValueError, KeyError, TypeError):
        return None  # the model's loader reports the fault


def _resolve_onnx(model: ModelSpec, path: Path) -> LocalModel:
    # Nothing in the file tells RTMW from RTMPose, whose scores are on another scale.
    default = catalogue.RTMW if model.role == "pose" and "rtmw" in path.name.lower() else model
    settings = onnx_file.read_settings(path)
    low, high = settings.thresholds or (default.low, default.high)
    return LocalModel(replace(model, low=low, high=high), path)


def _unknown_model_error(name: str, role: str) -> InputError:
    kind, others = _ROLE_HINTS[role]
    known = [catalogue.NETWORK.name] * (role == "bodies")
    known += [model.name for model in catalogue.FROM_HUB if model.role == role]
    known += [f"{catalogue.SAM3.name}:{p}" for p in catalogue.PROMPTS[1:] if role == "bodies"]
    return InputError(f"No {kind} {name!r}. Give {', '.join(known)}, {others}.")


def _local_spec(role: str) -> ModelSpec:
    return ModelSpec("local", role, "local files", revision="")
