"""The general models, which need to know nothing of a site, behind the `Perception` protocol."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from orveil.core import boxes
from orveil.core.frame import Frame
from orveil.core.tables import LOW_SCORE, Detections, Poses, Tracks
from orveil.models import devices, selection
from orveil.models.adapters.second_opinion import with_points
from orveil.models.lighting import relit

if TYPE_CHECKING:
    from orveil.models.networks import Networks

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
    ) -> None:
        self._device = devices.chosen(device)
        self._located, self.notices = selection.select(detector, pose, finds_bodies, appearance)
        self.models = {role: located.record() for role, located in self._located.items()}

    @cached_property
    def _networks(self) -> "Networks":
        """Loaded on first use: a run that finds its results in the work folder needs none."""
        from orveil.models.networks import Networks

        return Networks(self._located, self._device)

    def bodies(self, frame: Frame) -> Detections:
        found, raw = self._networks.detector(relit(frame.rgb))
        found = boxes.clipped(found, *frame.rgb.shape[1::-1])
        large = boxes.sizes(found).min(axis=-1) >= _LEAST_BODY
        return self._detections("bodies", frame, found[large], raw[large], _SAME_BODY)

    def heads(self, frame: Frame, smallest: float) -> Detections:
        rgb = relit(frame.rgb)
        seen = {"heads": self._networks.heads(rgb, smallest)}
        if "prompted" in self._located:
            seen["prompted"] = self._networks.prompted(rgb)
        return Detections.join(self._detections(r, frame, *seen[r], _SAME_HEAD) for r in seen)

    def look(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        if not len(bodies):
            return Poses.empty(), Detections.empty()
        rgb = relit(frame.rgb)
        seen = self._networks.reader(rgb, bodies.box)
        own_scores = np.array([sighting.head_score for sighting in seen])
        poses = Poses(
            **bodies.columns(),
            points=np.stack([sighting.points for sighting in seen]),
            head=np.stack([sighting.head for sighting in seen]),
            head_score=self._located["heads"].model.on_common_scale(own_scores),
        )
        if self._networks.pose:
            points = self._networks.pose(rgb, bodies.box)
            poses = with_points(poses, points, self._located["pose"].model)
        heads = np.concatenate([sighting.heads for sighting in seen])
        raw = np.concatenate([sighting.head_scores for sighting in seen])
        return poses, self._detections("heads", frame, heads, raw, _SAME_HEAD)

    def appearance(self, frame: Frame, bodies: Tracks) -> np.ndarray:
        from orveil.models.appearance import described

        if self._networks.appearance:
            return self._networks.appearance(relit(frame.rgb), bodies.box)
        return described(self._networks.backbone, relit(frame.rgb), bodies.box)

    def _detections(
        self, role: str, frame: Frame, found: np.ndarray, raw: np.ndarray, overlap: float
    ) -> Detections:
        scores = self._located[role].model.on_common_scale(raw)
        rows = Detections.at(frame.number, frame.time, found, scores)[scores >= LOW_SCORE]
        return rows[boxes.suppress(rows.box, rows.score, overlap)]
