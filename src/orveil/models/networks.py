"""Loads the general models' networks. Only ViTPose, SAM 3 and a GPU need PyTorch for that."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from orveil.models import catalogue, selection
from orveil.models.adapters.onnx_detector import OnnxDetector
from orveil.models.adapters.osnet import OsNet
from orveil.models.adapters.rtmpose import RtmPose
from orveil.models.arrays import Network
from orveil.models.bodies import BodyFinder
from orveil.models.heads import HeadFinder
from orveil.models.keypoints import BodyReader
from orveil.models.runtime.engine import Engine, Kind, Weights
from orveil.models.selection import Located

if TYPE_CHECKING:
    from orveil.models.adapters.sam3 import Sam3

Detector = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # a frame's boxes and raw scores
OfBodies = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from a frame and boxes, a row for each


class Networks:
    def __init__(self, located: dict[str, Located], engine: Engine) -> None:
        self._located, self._engine, device = located, engine, engine.device
        keypoints = self._load("keypoints")
        self.features = self._load("features", int8=True)
        self.heads = HeadFinder(self.features, self._load("heads"), located["heads"].model.low)
        self.reader = BodyReader(self.features, keypoints, self.heads)
        # Now, and not at their own stages, so that a bad file shows before hours of work.
        self.pose: OfBodies | None = None
        self.appearance: OfBodies | None = None
        if (pose := located.get("pose")) and pose.is_onnx:
            self.pose = RtmPose(pose.path, device)
        elif pose:
            from orveil.models.adapters.vitpose import VitPose

            self.pose = VitPose(pose.path, device)
        if appearance := located.get("appearance"):
            self.appearance = OsNet(appearance.path, device)

    def _load(self, role: Kind, int8: bool = False) -> Network:
        located = self._located[role]
        return self._engine.load(Weights(role, located.path, located.sha256, int8))

    @cached_property
    def detector(self) -> Detector:
        """Not needed when the bodies come from box files."""
        bodies = self._located["bodies"]
        if bodies.model.prompt:
            return self._sam3.bodies
        if bodies.is_onnx:
            return OnnxDetector(bodies.path, self._engine.device)
        measured = bodies.model in (catalogue.DETR, catalogue.TUNED)
        measured &= selection.model_type(bodies.path) == "detr"
        return BodyFinder(self._load("bodies", int8=measured), bodies.path)

    @property
    def prompted(self) -> Detector:
        """Heads, where the user asked SAM 3 for them or for faces."""
        asks_for_faces = self._located["prompted"].model.prompt == "face"
        return self._sam3.heads_around_faces if asks_for_faces else self._sam3.heads

    @cached_property
    def _sam3(self) -> "Sam3":
        from orveil.models.adapters.sam3 import Sam3

        return Sam3(
            self._located.get("prompted", self._located["bodies"]).path, self._engine.device
        )
