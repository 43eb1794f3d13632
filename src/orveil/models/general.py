"""The general models, which need to know nothing of a site, behind the `Perception` protocol."""

from functools import cached_property
from pathlib import Path

import numpy as np

from orveil.core import boxes
from orveil.core.frame import Frame
from orveil.core.records import ModelRecord
from orveil.core.tables import LOW_SCORE, Detections, Poses, Tracks
from orveil.models import catalogue, devices, selection
from orveil.models.adapters.second_opinion import with_points
from orveil.models.appearance import described
from orveil.models.catalogue import Model
from orveil.models.lighting import relit
from orveil.models.networks import Networks
from orveil.models.runtime.engine import Engine

_SAME_BODY = 0.75  # IoU; people do stand this close, but then one look sees both heads
_SAME_HEAD = 0.6
_LEAST_BODY = 4  # px


class GeneralModels:
    def __init__(
        self,
        detector: str | None = None,
        pose: str | None = None,
        device: str | None = None,
        finds_bodies: bool = True,
        appearance: str | None = None,
        full_precision: bool = False,
        callers: int = 1,
    ) -> None:
        """`callers`: how many threads will use the models at once."""
        self.engine = Engine(devices.chosen(device), full_precision, callers)
        self.located, self.notices = selection.select(detector, pose, finds_bodies, appearance)

    @cached_property
    def models(self) -> dict[str, ModelRecord]:
        return {role: located.record() for role, located in self.located.items()}

    def tuned(self, paths: dict[str, Path]) -> "GeneralModels":
        """The same, but with a site's fine-tuned weights in these roles."""
        if not paths:
            return self
        other = object.__new__(GeneralModels)
        other.engine, other.notices, other.located = self.engine, self.notices, dict(self.located)
        for role, path in paths.items():
            model = {"bodies": catalogue.TUNED, "heads": catalogue.HEADS}.get(
                role, catalogue.KEYPOINTS
            )
            other.located[role] = selection.Located(model, path)
        return other

    @cached_property
    def networks(self) -> Networks:
        """Loaded on first use: a run that finds its results in the work folder needs none."""
        return Networks(self.located, self.engine)

    def bodies(self, frame: Frame) -> Detections:
        found, raw = self.networks.detector(relit(frame.rgb))
        return bodies_among(frame, found, raw, self.located["bodies"].model)

    def heads(self, frame: Frame, smallest: float, where: np.ndarray | None = None) -> Detections:
        rgb = relit(frame.rgb)
        seen = {"heads": self.networks.heads(rgb, smallest, where)}
        if "prompted" in self.located:
            seen["prompted"] = self.networks.prompted(rgb)
        return Detections.join(
            _detections(frame, *seen[r], self.located[r].model, _SAME_HEAD) for r in seen
        )

    def look(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        if not len(bodies):
            return Poses.empty(), Detections.empty()
        rgb = relit(frame.rgb)
        seen = self.networks.reader(rgb, bodies.box)
        own_scores = np.array([sighting.head_score for sighting in seen])
        poses = Poses(
            **bodies.columns(),
            points=np.stack([sighting.points for sighting in seen]),
            head=np.stack([sighting.head for sighting in seen]),
            head_score=self.located["heads"].model.on_common_scale(own_scores),
        )
        if self.networks.pose:
            points = self.networks.pose(rgb, bodies.box)
            poses = with_points(poses, points, self.located["pose"].model)
        heads = np.concatenate([sighting.heads for sighting in seen])
        raw = np.concatenate([sighting.head_scores for sighting in seen])
        return poses, _detections(frame, heads, raw, self.located["heads"].model, _SAME_HEAD)

    def appearance(self, frame: Frame, bodies: Tracks) -> np.ndarray:
        if self.networks.appearance:
            return self.networks.appearance(relit(frame.rgb), bodies.box)
        return described(self.networks.features, relit(frame.rgb), bodies.box)


def bodies_among(frame: Frame, found: np.ndarray, raw: np.ndarray, model: Model) -> Detections:
    """From a detector's boxes and raw scores."""
    found = boxes.clipped(found, *frame.rgb.shape[1::-1])
    large = boxes.sizes(found).min(axis=-1) >= _LEAST_BODY
    return _detections(frame, found[large], raw[large], model, _SAME_BODY)


def _detections(
    frame: Frame, found: np.ndarray, raw: np.ndarray, model: Model, overlap: float
) -> Detections:
    scores = model.on_common_scale(raw)
    rows = Detections.at(frame.number, frame.time, found, scores)[scores >= LOW_SCORE]
    return rows[boxes.suppress(rows.box, rows.score, overlap)]
