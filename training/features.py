"""Runs the frozen backbone over training samples once, and keeps the results in shards."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch

from orveil.models import catalogue, hub
from orveil.models.backbone import Backbone
from orveil.models.grids import PATCH
from orveil.models.losses import Record
from training.samples import Sample, Sampler
from training.sources import Picture

SHARD_SCENES = [(252, 252)] * 28 + [(336, 196)] * 4 + [(448, 364)] * 2
SHARD_BODIES = 64
VALIDATION_SHARDS = 6

_CELL = PATCH // 2


def extract(pictures: list[Picture], folder: Path, shards: list[int]) -> None:
    """A shard's number seeds its samples. The first few come from the held-out pictures."""
    backbone = Backbone(hub.locate(catalogue.DINOV2), torch.device("cpu"))
    samplers = {
        held_out: Sampler([p for p in pictures if p.held_out == held_out])
        for held_out in (False, True)
    }
    for shard in shards:
        path = folder / f"{shard:04}.pt"
        if path.exists():
            continue
        sampler, rng = samplers[shard < VALIDATION_SHARDS], np.random.default_rng(shard)
        samples = [sampler.scene(*size, rng) for size in SHARD_SCENES]
        samples += [sampler.body(rng) for _ in range(SHARD_BODIES)]
        by_shape = defaultdict(list)
        for sample in samples:
            by_shape[sample.rgb.shape].append(sample)
        records = []
        for (height, width, _), alike in by_shape.items():
            step = max(1, 130_000 // (height * width))  # small batches stay in the CPU's cache
            for batch in (alike[i : i + step] for i in range(0, len(alike), step)):
                features = backbone(np.stack([sample.rgb for sample in batch])).half()
                records += [_record(*pair) for pair in zip(batch, features, strict=True)]
        torch.save(records, path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
        print(f"shard {shard}", flush=True)


def load(folder: Path) -> tuple[list[Record], list[Record]]:
    """The training records, and the validation records."""
    shards = {int(p.stem): torch.load(p, mmap=True) for p in sorted(folder.glob("[0-9]*.pt"))}
    return (
        [r for shard, records in shards.items() if shard >= VALIDATION_SHARDS for r in records],
        [r for shard, records in shards.items() if shard < VALIDATION_SHARDS for r in records],
    )


def _record(sample: Sample, features: torch.Tensor) -> Record:
    """For each cell of the head decoder: how much of it is head, whose, and the trust in it."""
    height, width = sample.owner.shape
    grid = (width // _CELL, height // _CELL)
    share, target = np.zeros(grid[::-1], np.float32), np.zeros((*grid[::-1], 4), np.float32)
    weight = np.zeros_like(share)
    for index, box in enumerate(sample.heads):
        part = cv2.resize(np.float32(sample.owner == index), grid, interpolation=cv2.INTER_AREA)
        if part.any():
            part = part / part.max()  # the smallest head still has one full cell
            mine = part > share
            share[mine], target[mine], weight[mine] = part[mine], box, 1 / part.sum()
    trust = sample.trust.reshape(grid[1], _CELL, grid[0], _CELL).min(axis=(1, 3))
    arrays = {"share": share, "target": target, "weight": weight, "trust": trust}
    if sample.body is not None:
        arrays |= {"body": np.float32(sample.body), "points": np.float32(sample.points)}
    return {"features": features.clone()} | {k: torch.from_numpy(v) for k, v in arrays.items()}
