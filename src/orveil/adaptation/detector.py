"""Fine-tunes a detector of `transformers`.

Frozen, its backbone and encoder see each picture once. What they made of it is kept on disk, and
only the decoder runs from then on.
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
from orveil.core.examples import Marks
from orveil.core.files import written_whole
from orveil.models import precision, selection
from orveil.models.detector import TransformersDetector
from orveil.models.geometry import generalized_iou
from orveil.models.tensors import finite
from orveil.work.folder import result_key

TUNABLE = ("detr", "deformable_detr", "d_fine", "deimv2")

_TRAINED_LAYERS = 3  # the last of a frozen detector's decoder
_CONSTANTS = (".reg_scale", ".up")  # they space D-FINE's bins, and its authors never train them
_IN_DOUBT = 0.4  # IoU with an unknown box
_IN_A_CROWD = 0.7  # of a box, inside one
_DROPPED = 0.1  # of the cached numbers, which would else come round unchanged

Source = tuple[str, Callable[[], np.ndarray]]  # a picture's name, and how to get it


class _Recorded(nn.Module):
    """Stands in for a frozen part, with what that part once gave."""

    def __init__(self, output: Any) -> None:
        super().__init__()
        self._output = output

    def forward(self, *_: Any, **__: Any) -> Any:
        return self._output


class Tunable:
    def __init__(self, folder: Path, device: torch.device, cache: Path | None) -> None:
        """With a `cache`, it is frozen."""
        self._folder, self._device, self._cache = folder, device, cache
        self._detector = TransformersDetector(folder, device, for_training=not cache)
        self.model = self._detector.model
        if cache:
            cache.mkdir(exist_ok=True)
            self.model.set_attn_implementation("eager")  # whose gradient a CPU finds sooner
            for name, weights in self.model.named_parameters():
                weights.requires_grad_("decoder." in name or not name.startswith("model."))
            layers = self.model.model.decoder.layers
            layers[:-_TRAINED_LAYERS].requires_grad_(False)
        for name, weights in self.model.named_parameters():
            if name.endswith(_CONSTANTS):
                weights.requires_grad_(False)

    @torch.no_grad()
    def __call__(self, source: Source) -> tuple[np.ndarray, np.ndarray]:
        """Every query's box and raw score."""
        [(size, box, logits)] = self._run([source], training=False)
        return finite(box) * size, finite(logits.sigmoid())

    def loss(self, sources: list[Source], marks: list[Marks]) -> Tensor:
        outputs = self._run(sources, training=True)
        losses = [
            _loss(box, logits, Marks(one.sure / size, one.unknown / size))
            for (size, box, logits), one in zip(outputs, marks, strict=True)
        ]
        return torch.stack(losses).sum() / max(sum(len(one.sure) for one in marks), len(marks))

    def save(self, folder: Path) -> None:
        whole = TransformersDetector(self._folder, torch.device("cpu"), for_training=True).model
        trained = {
            n: p for n, p in self.model.named_parameters(remove_duplicate=False) if p.requires_grad
        }
        whole.load_state_dict(trained, strict=False)
        setattr(whole.config, selection.TUNED_MARK, True)
        whole.save_pretrained(folder)
        shutil.copyfile(
            self._folder / "preprocessor_config.json", folder / "preprocessor_config.json"
        )

    def _run(
        self, sources: list[Source], training: bool
    ) -> list[tuple[np.ndarray, Tensor, Tensor]]:
        """For each picture: its size for a box, the boxes as shares of that, and their logits."""
        inputs = [
            self._encoded(*source) if self._cache else self._plain(source[1]())
            for source in sources
        ]
        results: dict[int, Any] = {}
        by_size = sorted((one["size"].tolist(), n) for n, one in enumerate(inputs))
        for size, group in groupby(by_size, lambda pair: pair[0]):
            rows = [n for _, n in group]
            with precision.quick(self._device) if training else torch.no_grad():
                output = self._forward([inputs[n] for n in rows], training)
            found = output.pred_boxes.float()
            box = torch.cat(
                [found[..., :2] - found[..., 2:] / 2, found[..., :2] + found[..., 2:] / 2], -1
            )
            logits = self._detector.person_logits(output.logits.float())
            results |= {n: (np.tile(size, 2), box[at], logits[at]) for at, n in enumerate(rows)}
        return [results[n] for n in range(len(sources))]

    def _plain(self, rgb: np.ndarray) -> dict[str, Tensor]:
        return {"size": torch.tensor(rgb.shape[1::-1]), "pixels": self._detector.pixels(rgb)}

    def _encoded(self, name: str, rgb: Callable[[], np.ndarray]) -> dict[str, Tensor]:
        assert self._cache
        if not (path := self._cache / f"{result_key(name)}.safetensors").exists():
            with written_whole(path) as file:
                file.write(save(self._encode(rgb())))
        return load_file(path)

    @property
    def _frozen_parts(self) -> tuple[str, str]:
        return "backbone" if hasattr(self.model.model, "backbone") else "conv_encoder", "encoder"

    @torch.no_grad()
    def _encode(self, rgb: np.ndarray) -> dict[str, Tensor]:
        """The encoder's output. Of the backbone's, only the shapes are needed after that."""
        plain, inner, caught = self._plain(rgb), self.model.model, []
        parts = [getattr(inner, name) for name in self._frozen_parts]
        hooks = [part.register_forward_hook(lambda *call: caught.append(call[2])) for part in parts]
        with precision.quick(self._device):
            inner(pixel_values=plain["pixels"])
        for hook in hooks:
            hook.remove()
        levels, states = caught[0], caught[1][0]
        named = (
            {"state": states}
            if torch.is_tensor(states)
            else {f"level{n}": s for n, s in enumerate(states)}
        )
        return {name: state.half().contiguous() for name, state in named.items()} | {
            "size": plain["size"],
            "input": torch.tensor(plain["pixels"].shape[1:]),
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
        states = [functional.dropout(joined(name), _DROPPED, training) for name in names]
        encoded = BaseModelOutput(last_hidden_state=states[0] if "state" in first else states)
        encoded.feature_maps = states  # DEIM's name for them
        levels = [(blank(grid), blank(grid[1:]) == 0) for grid in first["grids"].tolist()]
        with self._standing_in(levels, encoded):
            return self.model(pixel_values=blank(first["input"].tolist()))

    @contextmanager
    def _standing_in(self, *outputs: Any) -> Iterator[None]:
        inner = self.model.model
        real = {name: getattr(inner, name) for name in self._frozen_parts}
        try:
            for name, output in zip(real, outputs, strict=True):
                setattr(inner, name, _Recorded(output))
            yield
        finally:
            for name, part in real.items():
                setattr(inner, name, part)


def _loss(box: Tensor, logits: Tensor, marks: Marks) -> Tensor:
    """Each sure box has one query. Of the rest, those on unknown boxes go unjudged."""
    found, chance = finite(box.detach()), finite(logits.detach().sigmoid())
    apart = np.abs(found[:, None] - marks.sure).sum(axis=-1)
    mine, theirs = linear_sum_assignment(
        2.5 * apart - 2 * boxes.iou(found, marks.sure) - chance[:, None]
    )
    doubtful = (boxes.iou(found, marks.unknown) >= _IN_DOUBT).any(axis=1)
    on_someone = (boxes.iou(found, marks.sure) >= _IN_DOUBT).any(axis=1)
    doubtful |= (boxes.share_inside(found, marks.unknown) >= _IN_A_CROWD).any(axis=1) & ~on_someone
    wanted = np.isin(np.arange(len(found)), mine)
    target, weight = (torch.tensor(values).to(logits) for values in (wanted, wanted | ~doubtful))
    finding = functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    true = torch.tensor(marks.sure[theirs]).to(box)
    return (
        finding
        + 2.5 * (box[mine] - true).abs().sum()
        + 2 * (1 - generalized_iou(box[mine], true)).sum()
    )
