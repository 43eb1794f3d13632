"""A site's models, behind the `Site` protocol."""

from functools import cached_property
from pathlib import Path

from orveil.core.files import sha256
from orveil.core.frame import Frame, Perception
from orveil.core.records import ModelRecord
from orveil.core.tables import HIGH_SCORE, LOW_SCORE, Detections, Poses
from orveil.models.general import GeneralModels
from orveil.models.runtime.engine import Weights
from orveil.models.students import peaks, running
from orveil.models.students.glance import RESNET, Glancer
from orveil.site import landmarks, stored


class SiteModels:
    def __init__(self, folder: Path, manifest: stored.Manifest, general: GeneralModels) -> None:
        self._folder, self._engine, self._files = folder, general.engine, manifest.files
        self._settings, self.has_student = manifest.student, manifest.student is not None
        self._views = landmarks.load(folder / stored.LANDMARKS)
        parts = {"bodies": stored.DETECTOR, "heads": stored.HEADS, "keypoints": stored.KEYPOINTS}
        names = {name.partition("/")[0] for name in manifest.files}
        self.large: Perception = general.tuned(
            {r: folder / n for r, n in parts.items() if n in names}
        )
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
