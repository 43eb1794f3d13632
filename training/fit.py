"""Trains a decoder on cached features, with a checkpoint after every epoch."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

from orveil.models.losses import Record

BATCH_PATCHES = 2000
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.3
DROPPED_CHANNELS = 0.3  # cached samples come round unchanged, and would be learned by heart


def fit(
    decoder: nn.Module,
    loss_of: Callable[[nn.Module, Record], torch.Tensor],
    records: tuple[list[Record], list[Record]],
    epochs: int,
    checkpoint: Path,
    weights: Path,
) -> None:
    training, validation = records
    patches = torch.cat([record["features"].flatten(0, 1) for record in training[:300]]).float()
    decoder.mean, decoder.spread = patches.mean(dim=0), patches.std(dim=0)
    matrices = [p for p in decoder.parameters() if p.ndim > 1]
    others = [p for p in decoder.parameters() if p.ndim <= 1]
    optimizer = torch.optim.AdamW(
        [{"params": matrices}, {"params": others, "weight_decay": 0}],
        weight_decay=WEIGHT_DECAY,
        fused=True,
    )
    steps = epochs * len(_groups(training, 0))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, total_steps=steps, pct_start=0.05, anneal_strategy="linear"
    )
    parts = {"decoder": decoder, "optimizer": optimizer, "schedule": schedule}
    first = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        first = saved["epoch"] + 1
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    for epoch in range(first, epochs):
        torch.manual_seed(epoch)
        decoder.train()
        losses = []
        for batch in batches(training, epoch):
            _drop_channels(batch["features"], decoder.mean)
            loss = loss_of(decoder, batch)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(decoder.parameters(), 2.0)
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        decoder.eval()
        with torch.no_grad():
            held_out = [loss_of(decoder, batch).item() for batch in batches(validation, 0)]
        means = [sum(values) / len(values) for values in (losses, held_out)]
        print("epoch {}: loss {:.3f}, held out {:.3f}".format(epoch, *means), flush=True)
        state = {name: part.state_dict() for name, part in parts.items()}
        torch.save(state | {"epoch": epoch}, checkpoint.with_suffix(".part"))
        checkpoint.with_suffix(".part").replace(checkpoint)
        save_file({k: v.half().contiguous() for k, v in decoder.state_dict().items()}, weights)


def _drop_channels(features: torch.Tensor, mean: torch.Tensor) -> None:
    kept = (torch.rand(len(features), 1, 1, len(mean)) > DROPPED_CHANNELS) / (1 - DROPPED_CHANNELS)
    features.mul_(kept).add_(mean * (1 - kept))


def batches(records: list[Record], seed: int) -> Iterator[Record]:
    for group in _groups(records, seed):
        batch = {key: torch.stack([record[key] for record in group]) for key in group[0]}
        yield batch | {"features": batch["features"].float()}


def _groups(records: list[Record], seed: int) -> list[list[Record]]:
    shuffler, by_shape, groups = random.Random(seed), defaultdict(list), []
    for record in shuffler.sample(records, len(records)):
        by_shape[record["features"].shape[:2]].append(record)
    for (rows, columns), alike in by_shape.items():
        size = max(1, round(BATCH_PATCHES / (rows * columns)))
        groups += [alike[i : i + size] for i in range(0, len(alike), size)]
    shuffler.shuffle(groups)
    return groups
