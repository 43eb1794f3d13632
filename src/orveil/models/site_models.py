"""Loads a site's student and fine-tuned teacher behind the `Site` protocol."""

from functools import cached_property
from pathlib import Path

from orveil.core.files import sha256
from orveil.core.protocols import Frame, Models
from orveil.core.records import ModelRecord
from orveil.core.tables import HIGH_SCORE, LOW_SCORE, Detections, Poses
from orveil.models import catalogue, landmarks, legacy_readers, selection, site_store
from orveil.models.arrays import Weights
from orveil.models.general import GeneralModels
from orveil.models.selection import LocalModel
from orveil.models.site_store import SiteManifest
from orveil.models.students import predict
from orveil.models.students.predict import RESNET, Predictor


def _tuned_models(
    folder: Path, manifest: SiteManifest, general: GeneralModels
) -> dict[str, LocalModel]:
    """Returns the site's fine-tuned models, by role."""
    names, located = {name.partition("/")[0] for name in manifest.files}, {}
    if site_store.NETWORK in names:
        network = LocalModel(catalogue.TUNED_NETWORK, folder / site_store.NETWORK)
        located = selection.network_roles(network)
        if "bodies" not in general.located or not general.located["bodies"].model.built_in:
            del located["bodies"]
    if site_store.DETECTOR in names:
        path = folder / site_store.DETECTOR
        located["bodies"] = LocalModel(selection.tuned_detector_spec(path), path)
    if site_store.HEADS in names:
        located["site heads"] = LocalModel(legacy_readers.HEAD_MODEL, folder / site_store.HEADS)
    if site_store.KEYPOINTS in names and "pose" not in general.located:
        located["pose"] = LocalModel(legacy_readers.POSE_MODEL, folder / site_store.KEYPOINTS)
    return located


class SiteModels:
    """Implements `protocols.Site` for one site folder. The student loads on first use."""

    def __init__(self, folder: Path, manifest: SiteManifest, general: GeneralModels) -> None:
        self._folder, self._engine, self._files = folder, general.engine, manifest.files
        self._settings, self.has_student = manifest.student, manifest.student is not None
        self._scenes = landmarks.load(folder / site_store.LANDMARKS)
        self.teacher: Models = general.with_weights(_tuned_models(folder, manifest, general))
        self.record = ModelRecord(
            name="site", source="orveil adapt", revision=str(manifest.version),
            licence="the user's", sha256=sha256(folder / site_store.MANIFEST),
            low=LOW_SCORE, high=HIGH_SCORE,
        )  # fmt: skip

    def knows_camera(self, frame: Frame) -> bool:
        return landmarks.matches_scene(frame.rgb, self._scenes)

    def run_student(self, frame: Frame) -> tuple[Poses, Detections]:
        assert self._settings
        output = predict.run_student(self._student, frame.rgb, self._settings.area)
        return predict.to_tables(output, frame, self._settings.highs)

    @cached_property
    def _student(self) -> Predictor:
        assert self._settings
        folder = self._folder / site_store.STUDENT
        if site_store.STUDENT_INT8 in self._files and self._engine.uses_int8:
            network = self._engine.open_onnx(self._folder / site_store.STUDENT_INT8)
            return predict.make_predictor(network)
        if self._settings.kind == RESNET:
            sha256 = self._files[f"{site_store.STUDENT}/model.safetensors"]
            return predict.make_predictor(self._engine.load(Weights("student", folder, sha256)))
        from orveil.models.students import registry  # importing PyTorch takes seconds

        return registry.load_student(self._settings.kind, folder, self._engine.device).predict
