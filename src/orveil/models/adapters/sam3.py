"""Bodies, heads or faces from SAM 3, which is asked for them in words."""

from pathlib import Path

import numpy as np
import torch

from orveil.core import boxes
from orveil.core.scaling import resized
from orveil.models.adapters import pretrained
from orveil.models.naming import PROMPTS
from orveil.models.tensors import finite, normalized

_TOKENS = 32
_HALF = (0.5, 0.5, 0.5)  # its mean and its spread
_HEAD_PER_FACE = 1.5  # on every side, since a face may lie any way round


class Sam3:
    def __init__(self, folder: Path, device: str) -> None:
        from transformers import CLIPTokenizer, Sam3Model

        with pretrained.reading(folder, "SAM 3"), torch.no_grad():
            self._model, self._device = pretrained.load(Sam3Model, folder, device), device
            tokenizer = CLIPTokenizer.from_pretrained(folder)
            self._prompts = {}
            for prompt in PROMPTS:
                words = tokenizer(
                    prompt, return_tensors="pt", padding="max_length", max_length=_TOKENS
                ).to(device)
                meaning = self._model.get_text_features(words.input_ids, words.attention_mask)
                self._prompts[prompt] = {
                    "text_embeds": meaning,
                    "attention_mask": words.attention_mask,
                }

    def bodies(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._find(rgb, "person")

    def heads(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._find(rgb, "head")

    def heads_around_faces(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        faces, scores = self._find(rgb, "face")
        side = boxes.sizes(faces).max(axis=-1, keepdims=True) * _HEAD_PER_FACE
        return boxes.clipped(boxes.around(boxes.centres(faces), side), *rgb.shape[1::-1]), scores

    @torch.inference_mode()
    def _find(self, rgb: np.ndarray, prompt: str) -> tuple[np.ndarray, np.ndarray]:
        """Every query's box and raw score."""
        side = self._model.config.vision_config.backbone_config.image_size
        pixels = normalized(resized(rgb, side, side)[None], self._device, _HALF, _HALF)
        output = self._model(pixel_values=pixels, **self._prompts[prompt])
        # A query says how well it fits, if any such thing is in the frame. That is said apart.
        scores = finite(output.pred_logits.sigmoid() * output.presence_logits.sigmoid())[0]
        height, width = rgb.shape[:2]
        found = boxes.clipped(
            finite(output.pred_boxes[0]) * (width, height, width, height), width, height
        )
        in_view = boxes.sizes(found).min(axis=-1) >= 1
        return found[in_view], scores[in_view]
