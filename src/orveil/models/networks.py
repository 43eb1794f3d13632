"""Loads the general models' networks."""

from functools import cached_property

import torch
from transformers.utils import logging

from orveil.models.backbone import Backbone
from orveil.models.decoders import HeadDecoder, KeypointDecoder
from orveil.models.detector import TransformersDetector
from orveil.models.heads import HeadFinder
from orveil.models.keypoints import BodyReader
from orveil.models.selection import Located


class Networks:
    def __init__(self, located: dict[str, Located], device: torch.device) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self._located, self._device = located, device
        keypoints = KeypointDecoder.load(located["keypoints"].path, device)
        self.backbone = Backbone(located["features"].path, device)
        head_decoder = HeadDecoder.load(located["heads"].path, device)
        self.heads = HeadFinder(self.backbone, head_decoder, located["heads"].model.low)
        self.reader = BodyReader(self.backbone, keypoints, self.heads)

    @cached_property
    def detector(self) -> TransformersDetector:
        """Not needed when the bodies come from box files."""
        return TransformersDetector(self._located["bodies"].path, self._device)
