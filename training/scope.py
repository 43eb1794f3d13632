"""Fine-tunes the network that tells when an endoscope is outside the body."""

from collections import deque
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from orveil.core.images import resize
from orveil.core.tables import COVER_SCORE
from orveil.models import catalogue, hub
from orveil.models.preprocess import SCOPE_SIDE
from orveil.models.scope_network import ScopeNetwork
from training import scope_data, scope_samples
from training.datasets import Folders

STEPS = 2250
_TRUNK = catalogue.ModelSpec(
    "mobilenetv3", "scope", "timm/mobilenetv3_large_100.ra_in1k",
    "96f46a1c52932f27492dff66c72378eb99b443a7", "Apache-2.0", files=("model.safetensors",),
)  # fmt: skip
_BATCH, _RATE, _DECAY, _CHECKPOINT_STEPS = 32, 8e-4, 0.02, 250
_FROZEN_STAGES = 3
_INSIDE_SHARE, _DRAWN_SHARE, _MIXED_SHARE = 0.42, 0.08, 0.05
_HARD_SHARE, _HARD_LOSS, _HARD_COUNT = 0.2, 0.3, 1500  # photographs that misled it come again
_SMOOTHING = 0.002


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


def _pretrained(start: Path | None) -> ScopeNetwork:
    """The first stages and the depthwise filters are frozen, so that a CPU can train it."""
    network = ScopeNetwork()
    network.load_state_dict(load_file(start or hub.locate(_TRUNK) / _TRUNK.files[0]), strict=False)
    depthwise = [m for m in network.modules() if isinstance(m, nn.Conv2d) and m.groups > 1]
    early = [network.conv_stem, network.bn1, network.blocks[:_FROZEN_STAGES]]
    nn.ModuleList([*early, *depthwise]).requires_grad_(False)
    for frozen in early:
        frozen.eval()
    return network


def train(
    folders: Folders, reserved: Path, cache: Path, steps: int, device: str, start: Path | None
) -> None:
    readers = scope_data.INSIDE | scope_data.OUTSIDE
    sets = {read: scope_data.load(folders, reserved, cache, read) for read in readers}
    sampler = _Sampler({r: [t.rgb for t in own if not t.held_out] for r, own in sets.items()})
    torch.manual_seed(0)
    network = _pretrained(start).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, steps, pct_start=0.05)
    parts, checkpoint = (network, optimizer, schedule), cache / "scope.checkpoint"
    if checkpoint.exists():
        for part, state in zip(parts, torch.load(checkpoint), strict=True):
            part.load_state_dict(state)
    recent: deque[float] = deque(maxlen=_CHECKPOINT_STEPS)
    for step in range(schedule.last_epoch + 1, steps + 1):
        rng = np.random.default_rng([steps, step])  # a further run draws other samples
        recent.append(_step(network, sampler, rng, device))
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            torch.save([part.state_dict() for part in parts], checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
            network.save(cache / "scope.safetensors")
            print(f"step {step}: loss {np.mean(recent):.4f}", flush=True)
    _validate(network.eval(), sets, device)


def _step(network: ScopeNetwork, sampler: _Sampler, rng: Generator, device: str) -> float:
    inside = np.arange(_BATCH) < _BATCH * _INSIDE_SHARE
    views, tiles = zip(*(sampler.sample(one, rng) for one in inside), strict=True)
    [logits] = network(torch.from_numpy(np.stack(views)).to(device))
    targets = torch.tensor(np.where(inside, _SMOOTHING, 1 - _SMOOTHING)).to(logits)
    losses = functional.binary_cross_entropy_with_logits(logits[:, 0], targets, reduction="none")
    losses.mean().backward()
    nn.utils.clip_grad_norm_(network.parameters(), 2)
    hard = ~inside & (losses.detach().cpu().numpy() > _HARD_LOSS)
    sampler.hard.extend(tiles[row] for row in np.flatnonzero(hard))
    return losses.mean().item()


@torch.inference_mode()
def _validate(
    network: ScopeNetwork, sets: dict[scope_data.Reader, list[scope_data.Tile]], device: str
) -> None:
    """Prints the share of held-out tiles that count as outside, as they are and degraded."""

    def share(views: list[np.ndarray]) -> str:
        batches = torch.from_numpy(np.stack(views)).to(device).split(_BATCH)
        raw = torch.cat([network(batch)[0] for batch in batches]).sigmoid().cpu().numpy()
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
