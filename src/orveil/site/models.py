"""A site's models, behind the `Site` protocol."""

from functools import cached_property
from pathlib import Path

from orveil.core.files import sha256
from orveil.core.frame import Frame, Perception
from orveil.core.records import ModelRecord
from orveil.core.tables import HIGH_SCORE, LOW_SCORE, Detections, Poses
from orveil.legacy import readers
from orveil.models import catalogue, selection
from orveil.models.general import GeneralModels
from orveil.models.runtime.engine import Weights
from orveil.models.selection import Located
from orveil.models.students import peaks, running
from orveil.models.students.glance import RESNET, Glancer
from orveil.site import landmarks, stored


def _tuned(folder: Path, manifest: stored.Manifest, general: GeneralModels) -> dict[str, Located]:
    """The site's own weights, by role."""
    names, located = {name.partition("/")[0] for name in manifest.files}, {}
    if stored.NETWORK in names:
        located = selection.of_network(Located(catalogue.TUNED_NETWORK, folder / stored.NETWORK))
        if "bodies" not in general.located or not general.located["bodies"].model.built_in:
            del located["bodies"]
    if stored.DETECTOR in names:
        located["bodies"] = Located(selection.tuned_from(path := folder / stored.DETECTOR), path)
    if stored.HEADS in names:
        located["site heads"] = Located(readers.HEADS, folder / stored.HEADS)
    if stored.KEYPOINTS in names and "pose" not in general.located:
        located["pose"] = Located(readers.KEYPOINTS, folder / stored.KEYPOINTS)
    return located


class SiteModels:
    def __init__(self, folder: Path, manifest: stored.Manifest, general: GeneralModels) -> None:
        self._folder, self._engine, self._files = folder, general.engine, manifest.files
        self._settings, self.has_student = manifest.student, manifest.student is not None
        self._views = landmarks.load(folder / stored.LANDMARKS)
        self.large: Perception = general.tuned(_tuned(folder, manifest, general))
        self.record = ModelRecord(
            name="site", source="orveil adapt", revision=str(manifest.version),
            licence="the user's", sha256=sha256(folder / stored.MANIFEST),
            low=LOW_SCORE, high=HIGH_SCORE,
        )  # fmt: skip

    def knows(self, frame: Frame) -> bool:
        return landmarks.shows(frame.rgb, self._views)

    def glance(self, frame: Frame) -> tuple[Poses, Detections]:
        assert self._settings
        seen = running.glance(self._student, frame.rgb, self._settings.area)
        return running.as_tables(seen, frame, self._settings.highs)

    @cached_property
    def _student(self) -> Glancer:
        assert self._settings
        folder = self._folder / stored.STUDENT
        if stored.STUDENT_INT8 in self._files and self._engine.takes_int8:
            return peaks.glancer(self._engine.opened(self._folder / stored.STUDENT_INT8))
        if self._settings.kind == RESNET:
            sha256 = self._files[f"{stored.STUDENT}/model.safetensors"]
            return peaks.glancer(self._engine.load(Weights("student", folder, sha256)))
        from orveil.models.students import kinds  # importing PyTorch takes seconds

        return kinds.load(self._settings.kind, folder, self._engine.device).glance
