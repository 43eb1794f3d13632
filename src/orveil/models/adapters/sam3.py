"""Detects bodies, heads or faces with text prompts to SAM 3."""

from pathlib import Path

import numpy as np
import torch

from orveil.core import boxes
from orveil.core.images import resize
from orveil.models.adapters import pretrained
from orveil.models.catalogue import PROMPTS
from orveil.models.torch_ops import to_input, to_numpy

_PROMPT_TOKENS = 32
_MEAN_STD = (0.5, 0.5, 0.5)  # both the mean and the standard deviation
_HEAD_PER_FACE = 1.5  # on every side, since a face may lie any way round


class Sam3:
    """Runs SAM 3 with text embeddings that are computed once for each of `PROMPTS`."""

    def __init__(self, folder: Path, device: str) -> None:
        from transformers import CLIPTokenizer, Sam3Model

        with pretrained.explain_errors(folder, "SAM 3"), torch.no_grad():
            self._model, self._device = pretrained.load(Sam3Model, folder, device), device
            tokenizer = CLIPTokenizer.from_pretrained(folder)
            self._prompts = {}
            for prompt in PROMPTS:
                tokens = tokenizer(
                    prompt, return_tensors="pt", padding="max_length", max_length=_PROMPT_TOKENS
                ).to(device)
                mask = tokens.attention_mask
                embeds = self._model.get_text_features(tokens.input_ids, mask)
                self._prompts[prompt] = {"text_embeds": embeds, "attention_mask": mask}

    def bodies(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._find(rgb, "person")

    def heads(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._find(rgb, "head")

    def heads_around_faces(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        faces, scores = self._find(rgb, "face")
        side = boxes.sizes(faces).max(axis=-1, keepdims=True) * _HEAD_PER_FACE
        return boxes.clip(boxes.from_centres(boxes.centres(faces), side), *rgb.shape[1::-1]), scores

    @torch.inference_mode()
    def _find(self, rgb: np.ndarray, prompt: str) -> tuple[np.ndarray, np.ndarray]:
        """Returns each query's box and raw score."""
        side = self._model.config.vision_config.backbone_config.image_size
        pixels = to_input(resize(rgb, side, side)[None], self._device, _MEAN_STD, _MEAN_STD)
        output = self._model(pixel_values=pixels, **self._prompts[prompt])
        # A query's score is conditional on the prompt's presence, which is predicted separately.
        scores = to_numpy(output.pred_logits.sigmoid() * output.presence_logits.sigmoid())[0]
        size = rgb.shape[1::-1]
        found = boxes.clip(to_numpy(output.pred_boxes[0]) * np.tile(size, 2), *size)
        in_frame = boxes.sizes(found).min(axis=-1) >= 1
        return found[in_frame], scores[in_frame]
