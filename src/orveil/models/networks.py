"""Loads the general models' networks."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from transformers.utils import logging

from orveil.models.adapters.onnx_detector import OnnxDetector
from orveil.models.adapters.osnet import OsNet
from orveil.models.adapters.rtmpose import RtmPose
from orveil.models.adapters.sam3 import Sam3
from orveil.models.adapters.vitpose import VitPose
from orveil.models.backbone import Backbone
from orveil.models.decoders import HeadDecoder, KeypointDecoder
from orveil.models.detector import TransformersDetector
from orveil.models.heads import HeadFinder
from orveil.models.keypoints import BodyReader
from orveil.models.selection import Located

Detector = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # a frame's boxes and raw scores
OfBodies = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from a frame and boxes, a row for each


class Networks:
    def __init__(self, located: dict[str, Located], device: torch.device) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self._located, self._device = located, device
        self.keypoint_decoder = KeypointDecoder.load(located["keypoints"].path, device)
        self.backbone = Backbone(located["features"].path, device)
        self.head_decoder = HeadDecoder.load(located["heads"].path, device)
        self.heads = HeadFinder(self.backbone, self.head_decoder, located["heads"].model.low)
        self.reader = BodyReader(self.backbone, self.keypoint_decoder, self.heads)
        # Now, and not at their own stages, so that a bad file shows before hours of work.
        self.pose: OfBodies | None = None
        self.appearance: OfBodies | None = None
        if pose := located.get("pose"):
            self.pose = (RtmPose if pose.is_onnx else VitPose)(pose.path, device)
        if appearance := located.get("appearance"):
            self.appearance = OsNet(appearance.path, device)

    @cached_property
    def detector(self) -> Detector:
        """Not needed when the bodies come from box files."""
        bodies = self._located["bodies"]
        if bodies.model.prompt:
            return self._sam3.bodies
        return (OnnxDetector if bodies.is_onnx else TransformersDetector)(bodies.path, self._device)

    @property
    def prompted(self) -> Detector:
        """Heads, where the user asked SAM 3 for them or for faces."""
        asks_for_faces = self._located["prompted"].model.prompt == "face"
        return self._sam3.heads_around_faces if asks_for_faces else self._sam3.heads

    @cached_property
    def _sam3(self) -> Sam3:
        return Sam3(self._located.get("prompted", self._located["bodies"]).path, self._device)
