"""Ways to make the real models miss faces. None knows where a labelled face is."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.protocols import Findings, Frame, Models
from orveil.core.tables import LOW_SCORE, Detections, Poses, Tracks

_SPELL = 3.0  # seconds: longer than a track lives unseen
_SPELLS = 10  # of which one is bad
_PATCHES = 3  # across and down


@dataclass(frozen=True)
class Way:
    """What the networks are shown, and what is made of their scores."""

    strength: float

    def shown(self, frame: Frame) -> Frame:
        return frame

    def scores(self, frame: Frame, centres: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return scores


class Unsure(Way):
    """Every score is raised to this power: what was plain stays so, and what was hard is lost."""

    def scores(self, frame: Frame, centres: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return scores**self.strength


class Patchy(Way):
    """In each spell, all in each ninth of the picture scores 0, with this chance."""

    def scores(self, frame: Frame, centres: np.ndarray, scores: np.ndarray) -> np.ndarray:
        draws = np.random.default_rng(int(frame.time // _SPELL)).random((_PATCHES,) * 2)
        patch = (centres / frame.rgb.shape[1::-1] * _PATCHES).astype(int).clip(0, _PATCHES - 1)
        return scores * (draws >= self.strength)[patch[..., 1], patch[..., 0]]


class Blurred(Way):
    """In one spell of each ten, drawn by lot, the networks see a blur of this many pixels."""

    def shown(self, frame: Frame) -> Frame:
        ten, spell = divmod(int(frame.time // _SPELL), _SPELLS)
        if spell != np.random.default_rng(ten).integers(_SPELLS):
            return frame
        return Frame(frame.number, frame.time, cv2.GaussianBlur(frame.rgb, (0, 0), self.strength))


WAYS = {way.__name__.lower(): way for way in (Unsure, Patchy, Blurred)}


class Weakened:
    """Treats bodies, heads and keypoints alike, and drops what falls too low."""

    def __init__(self, real: Models, way: Way) -> None:
        self._real, self._way = real, way
        self.notices, self.embed, self.refine_poses = (
            real.notices,
            real.embed,
            real.refine_poses,
        )
        self.models = {
            role: model.model_copy(update={"sha256": f"{model.sha256} {way}"})
            for role, model in real.models.items()
        }

    def detect(self, frames: Iterable[Frame]) -> Findings:
        parts = []
        for frame in frames:
            found = self._real.detect([self._way.shown(frame)])
            poses = self._left(frame, self._posed(frame, found.poses))
            parts.append(Findings(poses, self._left(frame, found.heads), found.faces))
        return Findings.join(parts)

    def detect_bodies(self, frame: Frame) -> Detections | None:
        found = self._real.detect_bodies(self._way.shown(frame))
        return None if found is None else self._left(frame, found)

    def search_heads(self, frame: Frame, *search: object) -> Detections:
        return self._left(frame, self._real.search_heads(self._way.shown(frame), *search))

    def search_rotated(self, frame: Frame, *search: object) -> list[Detections]:
        found = self._real.search_rotated(self._way.shown(frame), *search)
        return [self._left(frame, heads) for heads in found]

    def estimate_poses(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        poses, heads = self._real.estimate_poses(self._way.shown(frame), bodies)
        return self._posed(frame, poses), self._left(frame, heads)

    def _posed(self, frame: Frame, poses: Poses) -> Poses:
        points = poses.points.copy()
        points[..., 2] = self._way.scores(frame, points[..., :2], points[..., 2])
        own = self._way.scores(frame, boxes.centres(poses.head), poses.head_score)
        return replace(poses, points=points, head_score=own)

    def _left(self, frame: Frame, found: Detections) -> Detections:
        scores = self._way.scores(frame, boxes.centres(found.box), found.score)
        return replace(found, score=scores)[scores >= LOW_SCORE]
