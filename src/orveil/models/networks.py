"""Loads the general models' networks. Only ViTPose, SAM 3 and a GPU need PyTorch."""

from collections.abc import Callable
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import numpy as np

from orveil.models import catalogue, legacy_readers, selection
from orveil.models.adapters.hf_bodies import BodyDetector
from orveil.models.arrays import Network, NetworkKind, Weights
from orveil.models.builtin.multiscale import BuiltInDetector
from orveil.models.runtime.engine import Engine
from orveil.models.selection import LocalModel

BoxDetector = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # RGB to boxes and raw scores
PerBodyModel = Callable[[np.ndarray, np.ndarray], np.ndarray]  # RGB and boxes to a row for each

# The class in `adapters` for each (role, whether the model is an ONNX file). Its constructor takes
# the model's path and the device. A catalogue entry can name another class.
ADAPTERS = {
    ("bodies", True): "onnx_detector:OnnxDetector",
    ("pose", True): "rtmpose:RtmPose",
    ("pose", False): "vitpose:VitPose",
    ("appearance", True): "osnet:OsNet",
}


class Networks:
    """Holds the loaded network or adapter for each role."""

    def __init__(self, located: dict[str, LocalModel], engine: Engine) -> None:
        self._located, self._engine = located, engine
        self._adapters: dict[str, Any] = {}
        self.network = self._load("network", "heads", int8=True)
        self.built_in = BuiltInDetector(self.network)
        # These load now, not at their own stages, so that a bad file fails before hours of work.
        self.pose: PerBodyModel | None = None
        self.appearance: PerBodyModel | None = None
        self.site_heads: BuiltInDetector | None = None
        if "site heads" in located:
            features, decoder = self.features, self._load("heads", "site heads")
            self.site_heads = legacy_readers.build_head_detector(features, decoder)
        if (pose := located.get("pose")) and pose.model == legacy_readers.POSE_MODEL:
            decoder = self._load("keypoints", "pose")
            self.pose = legacy_readers.KeypointEstimator(self.features, decoder)
        elif pose:
            self.pose = self.adapter("pose")
        if "appearance" in located:
            self.appearance = self.adapter("appearance")

    def adapter(self, role: str) -> Any:
        """Returns the adapter for a role. The first call imports its module and loads it."""
        if role not in self._adapters:
            local = self._located[role]
            name = local.model.adapter or ADAPTERS[role, local.is_onnx]
            adapter = resolve_name(f"orveil.models.adapters.{name}")
            self._adapters[role] = adapter(local.path, self._engine.device)
        return self._adapters[role]

    def _load(self, kind: NetworkKind, role: str, int8: bool = False) -> Network:
        located, base = self._located[role], self._located["features"].path
        return self._engine.load(Weights(kind, located.path, located.sha256, int8, base))

    @cached_property
    def features(self) -> Network:
        """Loads the backbone with its published weights."""
        return self._load("features", "features", int8=True)

    @cached_property
    def detector(self) -> BoxDetector:
        """Loads the separate body detector, which is needed only if the user named one."""
        bodies = self._located["bodies"]
        if bodies.model.prompt:
            return self._sam3.bodies
        if bodies.is_onnx or bodies.model.adapter:
            return self.adapter("bodies")
        measured = bodies.model in (catalogue.DETR, catalogue.TUNED_DETECTOR)
        measured &= selection.model_type(bodies.path) == "detr"
        return BodyDetector(self._load("bodies", "bodies", int8=measured), bodies.path)

    @property
    def prompted(self) -> BoxDetector:
        """Returns SAM 3 as a head detector, for a user who prompted it for heads or faces."""
        asks_for_faces = self._located["prompted"].model.prompt == "face"
        return self._sam3.heads_around_faces if asks_for_faces else self._sam3.heads

    @cached_property
    def _sam3(self) -> Any:
        from orveil.models.adapters.sam3 import Sam3

        local = self._located.get("prompted", self._located["bodies"])
        return Sam3(local.path, self._engine.device)
