"""Fine-tunes a `transformers` detector, caching the features of its frozen encoder.

When frozen, the backbone and encoder run once per image, and their output is kept on disk. From
then on only the decoder runs.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn import functional
from transformers.modeling_outputs import BaseModelOutput

from orveil.core import boxes
from orveil.core.files import atomic_write
from orveil.core.labels import BoxLabels
from orveil.models import selection, torch_ops
from orveil.models.adapters.hf_detector import TransformersDetector
from orveil.models.torch_ops import generalized_iou, to_numpy
from orveil.store.work_folder import result_key

TUNABLE_TYPES = ("detr", "deformable_detr", "d_fine", "deimv2")
_TRAINED_LAYERS = 3  # the last of a frozen detector's decoder
_FIXED_PARAMETERS = (".reg_scale", ".up")  # they space D-FINE's bins; its authors never train them
_IGNORE_IOU = 0.4  # with an unknown box
_CROWD_IOA = 0.7  # of a prediction, inside an unknown box
_FEATURE_DROPOUT = 0.1  # or cached features would repeat unchanged

ImageSource = tuple[str, Callable[[], np.ndarray]]  # an image's name, and a function that reads it


class _CachedOutput(nn.Module):
    """Replaces a frozen module, and returns that module's cached output."""

    def __init__(self, output: Any) -> None:
        super().__init__()
        self._output = output

    def forward(self, *_: Any, **__: Any) -> Any:
        return self._output


class TunableDetector:
    """A trainable detector. Given a `cache` folder, its backbone and encoder are frozen."""

    def __init__(self, folder: Path, device: torch.device, cache: Path | None) -> None:
        self._folder, self._device, self._cache = folder, device, cache
        self._detector = TransformersDetector(folder, device, for_training=not cache)
        self.model = self._detector.model
        if cache:
            cache.mkdir(exist_ok=True)
            self.model.set_attn_implementation("eager")  # its backward pass is faster on a CPU
            for name, weights in self.model.named_parameters():
                weights.requires_grad_("decoder." in name or not name.startswith("model."))
            layers = self.model.model.decoder.layers
            layers[:-_TRAINED_LAYERS].requires_grad_(False)
        for name, weights in self.model.named_parameters():
            if name.endswith(_FIXED_PARAMETERS):
                weights.requires_grad_(False)

    @torch.no_grad()
    def __call__(self, source: ImageSource) -> tuple[np.ndarray, np.ndarray]:
        """Returns every query's box and raw score."""
        [(size, box, logits)] = self._run([source], training=False)
        return to_numpy(box) * size, to_numpy(logits.sigmoid())

    def loss(self, sources: list[ImageSource], labels: list[BoxLabels]) -> Tensor:
        outputs = self._run(sources, training=True)
        losses = [
            _hungarian_loss(box, logits, BoxLabels(one.sure / size, one.unknown / size))
            for (size, box, logits), one in zip(outputs, labels, strict=True)
        ]
        return torch.stack(losses).sum() / max(sum(len(one.sure) for one in labels), len(labels))

    def save(self, folder: Path) -> None:
        whole = TransformersDetector(self._folder, torch.device("cpu"), for_training=True).model
        named = self.model.named_parameters(remove_duplicate=False)
        whole.load_state_dict({name: p for name, p in named if p.requires_grad}, strict=False)
        setattr(whole.config, selection.TUNED_CONFIG_KEY, True)
        whole.save_pretrained(folder)
        config = "preprocessor_config.json"
        shutil.copyfile(self._folder / config, folder / config)

    def _run(
        self, sources: list[ImageSource], training: bool
    ) -> list[tuple[np.ndarray, Tensor, Tensor]]:
        """Returns each image's (w, h, w, h), its boxes as shares of that, and their logits."""
        inputs = [
            self._cached_features(*source) if self._cache else self._preprocess(source[1]())
            for source in sources
        ]
        results: dict[int, Any] = {}
        by_size = sorted((one["size"].tolist(), n) for n, one in enumerate(inputs))
        for size, group in groupby(by_size, lambda pair: pair[0]):
            rows = [n for _, n in group]
            with torch_ops.autocast(self._device) if training else torch.no_grad():
                output = self._forward([inputs[n] for n in rows], training)
            found = output.pred_boxes.float()
            centre, half = found[..., :2], found[..., 2:] / 2
            box = torch.cat([centre - half, centre + half], -1)
            logits = self._detector.person_logits(output.logits.float())
            results |= {n: (np.tile(size, 2), box[at], logits[at]) for at, n in enumerate(rows)}
        return [results[n] for n in range(len(sources))]

    def _preprocess(self, rgb: np.ndarray) -> dict[str, Tensor]:
        return {"size": torch.tensor(rgb.shape[1::-1]), "pixels": self._detector.preprocess(rgb)}

    def _cached_features(self, name: str, rgb: Callable[[], np.ndarray]) -> dict[str, Tensor]:
        assert self._cache
        if not (path := self._cache / f"{result_key(name)}.safetensors").exists():
            with atomic_write(path) as file:
                file.write(save(self._encode(rgb())))
        return load_file(path)

    @property
    def _frozen_parts(self) -> tuple[str, str]:
        return "backbone" if hasattr(self.model.model, "backbone") else "conv_encoder", "encoder"

    @torch.no_grad()
    def _encode(self, rgb: np.ndarray) -> dict[str, Tensor]:
        """Returns the encoder's output. Of the backbone's, only the shapes are needed later."""
        inputs, inner, captured = self._preprocess(rgb), self.model.model, []
        parts = [getattr(inner, name) for name in self._frozen_parts]
        hooks = [p.register_forward_hook(lambda *call: captured.append(call[2])) for p in parts]
        with torch_ops.autocast(self._device):
            inner(pixel_values=inputs["pixels"])
        for hook in hooks:
            hook.remove()
        levels, states = captured[0], captured[1][0]
        if torch.is_tensor(states):
            named = {"state": states}
        else:
            named = {f"level{n}": state for n, state in enumerate(states)}
        return {name: state.half().contiguous() for name, state in named.items()} | {
            "size": inputs["size"],
            "input": torch.tensor(inputs["pixels"].shape[1:]),
            "grids": torch.tensor([level[0].shape[-3:] for level in levels]),
        }

    def _forward(self, inputs: list[dict[str, Tensor]], training: bool) -> Any:
        def joined(name: str) -> Tensor:
            return torch.cat([one[name].float() for one in inputs]).to(self._device)

        def blank(shape: list[int]) -> Tensor:
            return torch.zeros((), device=self._device).expand(len(inputs), *shape)

        if "pixels" in (first := inputs[0]):
            return self.model(pixel_values=joined("pixels"))
        names = sorted(name for name in first if name.startswith(("state", "level")))
        states = [functional.dropout(joined(name), _FEATURE_DROPOUT, training) for name in names]
        encoded = BaseModelOutput(last_hidden_state=states[0] if "state" in first else states)
        encoded.feature_maps = states  # DEIM's name for them
        levels = [(blank(grid), blank(grid[1:]) == 0) for grid in first["grids"].tolist()]
        with self._replace_frozen_parts(levels, encoded):
            return self.model(pixel_values=blank(first["input"].tolist()))

    @contextmanager
    def _replace_frozen_parts(self, *outputs: Any) -> Iterator[None]:
        inner = self.model.model
        real = {name: getattr(inner, name) for name in self._frozen_parts}
        try:
            for name, output in zip(real, outputs, strict=True):
                setattr(inner, name, _CachedOutput(output))
            yield
        finally:
            for name, part in real.items():
                setattr(inner, name, part)


def _hungarian_loss(box: Tensor, logits: Tensor, labels: BoxLabels) -> Tensor:
    """Matches one query to each sure box. Unmatched queries on unknown boxes are ignored."""
    found, probability = to_numpy(box.detach()), to_numpy(logits.detach().sigmoid())
    distance = np.abs(found[:, None] - labels.sure).sum(axis=-1)
    cost = 2.5 * distance - 2 * boxes.iou(found, labels.sure) - probability[:, None]
    queries, targets = linear_sum_assignment(cost)
    ignored = (boxes.iou(found, labels.unknown) >= _IGNORE_IOU).any(axis=1)
    on_someone = (boxes.iou(found, labels.sure) >= _IGNORE_IOU).any(axis=1)
    ignored |= (boxes.ioa(found, labels.unknown) >= _CROWD_IOA).any(axis=1) & ~on_someone
    wanted = np.isin(np.arange(len(found)), queries)
    target, weight = (torch.tensor(values).to(logits) for values in (wanted, wanted | ~ignored))
    loss = functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    matched, true = box[queries], torch.tensor(labels.sure[targets]).to(box)
    l1_loss, giou_loss = (matched - true).abs().sum(), (1 - generalized_iou(matched, true)).sum()
    return loss + 2.5 * l1_loss + 2 * giou_loss
