"""Fine-tunes the network that tells when an endoscope is outside the body."""

from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from torch import Tensor

from orveil.core.images import resize
from orveil.core.tables import COVER_SCORE
from orveil.models import catalogue
from orveil.models.classifier import Classifier
from orveil.models.preprocess import SCOPE_SIDE
from training import classifier, scope_data, scope_samples
from training.datasets import Folders

STEPS = 2250
_BATCH = 32
_INSIDE_SHARE, _DRAWN_SHARE, _MIXED_SHARE = 0.42, 0.08, 0.05
_HARD_SHARE, _HARD_LOSS, _HARD_COUNT = 0.2, 0.3, 1500  # photographs that misled it come again


class _Sampler:
    def __init__(self, sets: dict[scope_data.Reader, list[np.ndarray]]) -> None:
        self._sets = sets
        self.hard: deque[np.ndarray] = deque(maxlen=_HARD_COUNT)

    def _pick(self, shares: dict[scope_data.Reader, int], rng: Generator) -> np.ndarray:
        chances = np.array([*shares.values()]) / sum(shares.values())
        tiles = self._sets[[*shares][rng.choice(len(shares), p=chances)]]
        return tiles[rng.integers(len(tiles))]

    def sample(self, inside: bool, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        """Returns a network's input, and the tile that decides its class."""
        kind, tissue = rng.random(), self._pick(scope_data.INSIDE, rng)
        tile = self._pick(scope_data.INSIDE if inside else scope_data.OUTSIDE, rng)
        if not inside and kind < _DRAWN_SHARE:
            tile = scope_samples.draw(rng)
        elif not inside and kind > 1 - _HARD_SHARE and len(self.hard) > _BATCH:
            tile = self.hard[rng.integers(len(self.hard))]
        view = scope_samples.film(tile, inside, tissue, rng)
        if rng.random() < _MIXED_SHARE:  # any part of the room makes the frame one from outside
            view = scope_samples.mix(scope_samples.film(tissue, True, tissue, rng), view, rng)
        return view, tile


def train(
    folders: Folders, reserved: Path, cache: Path, steps: int, device: str, start: Path | None
) -> None:
    readers = scope_data.INSIDE | scope_data.OUTSIDE
    sets = {read: scope_data.load(folders, reserved, cache, read) for read in readers}
    sampler = _Sampler({r: [t.rgb for t in own if not t.held_out] for r, own in sets.items()})
    step = partial(_step, sampler, device)
    network = classifier.fit(step, cache / "scope.checkpoint", steps, device, start)
    network.save(cache / "scope.safetensors")
    _validate(network, sets, device)


def _step(sampler: _Sampler, device: str, network: Classifier, rng: Generator) -> Tensor:
    inside = np.arange(_BATCH) < _BATCH * _INSIDE_SHARE
    views, tiles = zip(*(sampler.sample(one, rng) for one in inside), strict=True)
    losses = classifier.losses(network, views, ~inside, device)
    hard = ~inside & (losses.detach().cpu().numpy() > _HARD_LOSS)
    sampler.hard.extend(tiles[row] for row in np.flatnonzero(hard))
    return losses.mean()


def _validate(
    network: Classifier, sets: dict[scope_data.Reader, list[scope_data.Tile]], device: str
) -> None:
    """Prints the share of held-out tiles that count as outside, as they are and degraded."""

    def share(views: list[np.ndarray]) -> str:
        raw = classifier.chances(network, views, device)
        return f"{(catalogue.SCOPE.calibrate_scores(raw) >= COVER_SCORE).mean():.1%}"

    rng, tissues = np.random.default_rng(0), sets[scope_data.cholecystectomy]
    for read, own in sets.items():
        tiles, inside = [t.rgb for t in own if t.held_out], read in scope_data.INSIDE
        plain = [resize(tile, SCOPE_SIDE, SCOPE_SIDE) for tile in tiles]
        filmed = [
            scope_samples.film(tile, inside, tissues[rng.integers(len(tissues))].rgb, rng)
            for tile in tiles
        ]
        print(f"| {read.__name__} | {len(tiles)} | {share(plain)} | {share(filmed)} |")
