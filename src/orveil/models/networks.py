"""Loads the general models' networks."""

from dataclasses import dataclass

import torch
from transformers.utils import logging

from orveil.models.backbone import Backbone
from orveil.models.decoders import HeadDecoder, KeypointDecoder
from orveil.models.detector import TransformersDetector
from orveil.models.heads import HeadFinder
from orveil.models.keypoints import BodyReader
from orveil.models.selection import Located


@dataclass(frozen=True)
class Networks:
    detector: TransformersDetector
    heads: HeadFinder
    reader: BodyReader

    @staticmethod
    def load(located: dict[str, Located], device: torch.device) -> "Networks":
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        keypoints = KeypointDecoder.load(located["keypoints"].path, device)
        backbone = Backbone(located["features"].path, device)
        head_decoder = HeadDecoder.load(located["heads"].path, device)
        heads = HeadFinder(backbone, head_decoder, located["heads"].model.low)
        detector = TransformersDetector(located["bodies"].path, device)
        return Networks(detector, heads, BodyReader(backbone, keypoints, heads))
