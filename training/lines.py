"""Fine-tunes the network that tells a line of text from what only looks like one."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from orveil.models.classifier import Classifier
from orveil.models.content.text_lines import PATCH_SIZE
from training import classifier, lines_data, lines_samples
from training.datasets import Folders
from training.lines_data import Tile

STEPS = 6000
_BATCH, _TEXT_SHARE, _FROZEN_STAGES = 32, 0.45, 2
_REAL_SHARE, _PATTERN_SHARE = 0.22, 0.06  # of the text; of the rest


class _Sampler:
    def __init__(self, tiles: list[Tile], fonts: Path) -> None:
        self._text = [tile.rgb for tile in tiles if tile.is_text]
        self._others, self._fonts = [tile.rgb for tile in tiles if not tile.is_text], fonts

    def tile(self, is_text: bool, rng: Generator) -> np.ndarray:
        kind, other = rng.random(), self._others[rng.integers(len(self._others))]
        if is_text and kind < _REAL_SHARE:
            return self._text[rng.integers(len(self._text))]
        if is_text:
            return lines_samples.draw(other, lines_samples.writing(self._fonts, rng), rng)
        if kind < _PATTERN_SHARE:
            return lines_samples.draw(other, lines_samples.pattern(rng), rng)
        return other


def train(
    folders: Folders, reserved: Path, cache: Path, steps: int, device: str, start: Path | None,
    fonts: Path,
) -> None:  # fmt: skip
    sets = {s.__name__: lines_data.load(folders, reserved, cache, s) for s in lines_data.SETS}
    sampler = _Sampler([tile for own in sets.values() for tile in own if not tile.held_out], fonts)
    step, checkpoint = partial(_step, sampler, device), cache / "lines.checkpoint"
    network = classifier.fit(step, checkpoint, steps, device, start, _FROZEN_STAGES)
    network.save(cache / "lines.safetensors")
    _validate(network, sets, fonts, device)
    # As ONNX, since text is found on the CPU, and so without PyTorch.
    example = torch.zeros((1, *PATCH_SIZE[::-1], 3), dtype=torch.uint8)
    torch.onnx.export(network.cpu(), (example,), cache / "lines.onnx", dynamo=False)


def _step(sampler: _Sampler, device: str, network: Classifier, rng: Generator) -> Tensor:
    labels = np.arange(_BATCH) < _BATCH * _TEXT_SHARE
    tiles = [sampler.tile(is_text, rng) for is_text in labels]
    views = [lines_samples.film(*pair, rng) for pair in zip(tiles, labels, strict=True)]
    return classifier.losses(network, views, labels, device).mean()


def _validate(network: Classifier, sets: dict[str, list[Tile]], fonts: Path, device: str) -> None:
    """Prints the share of held-out tiles that is taken for text, at even odds."""
    rng, centre = np.random.default_rng(0), np.subtract(lines_data.TILE_SIZE, 1) / 2
    groups: dict[str, list[np.ndarray]] = {}
    for name, own in sets.items():
        for tile in (one for one in own if one.held_out):
            groups.setdefault("text" if tile.is_text else name, []).append(tile.rgb)
    groups["drawn text"] = [
        lines_samples.draw(rgb, lines_samples.writing(fonts, rng), rng) for rgb in groups["houses"]
    ]
    for name, tiles in groups.items():
        views = [cv2.getRectSubPix(rgb, PATCH_SIZE, centre) for rgb in tiles]
        taken = classifier.chances(network, views, device) >= 0.5
        print(f"| {name} | {len(tiles)} | {taken.mean():.1%} |")
