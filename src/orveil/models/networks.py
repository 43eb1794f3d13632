"""Loads the general models' networks. Only ViTPose, SAM 3 and a GPU need PyTorch for that."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from orveil.legacy import readers
from orveil.models import catalogue, selection
from orveil.models.adapters.onnx_detector import OnnxDetector
from orveil.models.adapters.osnet import OsNet
from orveil.models.adapters.rtmpose import RtmPose
from orveil.models.arrays import Network
from orveil.models.bodies import BodyFinder
from orveil.models.builtin.detector import BuiltInDetector
from orveil.models.runtime.engine import Engine, Kind, Weights
from orveil.models.selection import Located

if TYPE_CHECKING:
    from orveil.models.adapters.sam3 import Sam3

Detector = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # a frame's boxes and raw scores
OfBodies = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from a frame and boxes, a row for each


class Networks:
    def __init__(self, located: dict[str, Located], engine: Engine) -> None:
        self._located, self._engine, device = located, engine, engine.device
        self.network = self._load("network", "heads", int8=True)
        self.built_in = BuiltInDetector(self.network)
        # Now, and not at their own stages, so that a bad file shows before hours of work.
        self.pose: OfBodies | None = None
        self.appearance: OfBodies | None = None
        self.site_heads: BuiltInDetector | None = None
        if "site heads" in located:
            self.site_heads = readers.head_finder(self.features, self._load("heads", "site heads"))
        if (pose := located.get("pose")) and pose.is_onnx:
            self.pose = RtmPose(pose.path, device)
        elif pose and pose.model == readers.KEYPOINTS:
            self.pose = readers.KeypointReader(self.features, self._load("keypoints", "pose"))
        elif pose:
            from orveil.models.adapters.vitpose import VitPose

            self.pose = VitPose(pose.path, device)
        if appearance := located.get("appearance"):
            self.appearance = OsNet(appearance.path, device)

    def _load(self, kind: Kind, role: str, int8: bool = False) -> Network:
        located, base = self._located[role], self._located["features"].path
        return self._engine.load(Weights(kind, located.path, located.sha256, int8, base))

    @cached_property
    def features(self) -> Network:
        """Of the backbone as it was published."""
        return self._load("features", "features", int8=True)

    @cached_property
    def detector(self) -> Detector:
        """Needed only if the user named one."""
        bodies = self._located["bodies"]
        if bodies.model.prompt:
            return self._sam3.bodies
        if bodies.is_onnx:
            return OnnxDetector(bodies.path, self._engine.device)
        measured = bodies.model in (catalogue.DETR, catalogue.TUNED)
        measured &= selection.model_type(bodies.path) == "detr"
        return BodyFinder(self._load("bodies", "bodies", int8=measured), bodies.path)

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
