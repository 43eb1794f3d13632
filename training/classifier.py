"""Fine-tunes the small classifier, which `scope.py` and `lines.py` each teach one question."""

from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from orveil.models import catalogue, hub
from orveil.models.classifier import Classifier

_TRUNK = catalogue.ModelSpec(
    "mobilenetv3", "scope", "timm/mobilenetv3_large_100.ra_in1k",
    "96f46a1c52932f27492dff66c72378eb99b443a7", "Apache-2.0", files=("model.safetensors",),
)  # fmt: skip
_RATE, _DECAY, _CHECKPOINT_STEPS = 8e-4, 0.02, 250
_SMOOTHING = 0.002


def _pretrained(start: Path | None, frozen_stages: int) -> Classifier:
    """The first stages and the depthwise filters are frozen, so that a CPU can train it."""
    network = Classifier()
    network.load_state_dict(load_file(start or hub.locate(_TRUNK) / _TRUNK.files[0]), strict=False)
    depthwise = [m for m in network.modules() if isinstance(m, nn.Conv2d) and m.groups > 1]
    early = [network.conv_stem, network.bn1, network.blocks[:frozen_stages]]
    nn.ModuleList([*early, *depthwise]).requires_grad_(False)
    for frozen in early:
        frozen.eval()
    return network


def fit(
    loss: Callable[[Classifier, Generator], Tensor], checkpoint: Path, steps: int, device: str,
    start: Path | None, frozen_stages: int = 3,
) -> Classifier:  # fmt: skip
    """`loss` draws a batch. Training goes on from the checkpoint, if there is one."""
    torch.manual_seed(0)
    network = _pretrained(start, frozen_stages).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, steps, pct_start=0.05)
    parts = network, optimizer, schedule
    if checkpoint.exists():
        for part, state in zip(parts, torch.load(checkpoint), strict=True):
            part.load_state_dict(state)
    recent: deque[float] = deque(maxlen=_CHECKPOINT_STEPS)
    for step in range(schedule.last_epoch + 1, steps + 1):
        value = loss(network, np.random.default_rng([steps, step]))  # a further run draws others
        value.backward()
        recent.append(value.item())
        nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            torch.save([part.state_dict() for part in parts], checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
            print(f"step {step}: loss {np.mean(recent):.4f}", flush=True)
    return network.eval()


def losses(
    network: Classifier, views: Sequence[np.ndarray], labels: np.ndarray, device: str
) -> Tensor:
    [logits] = network(torch.from_numpy(np.stack(views)).to(device))
    targets = torch.tensor(np.where(labels, 1 - _SMOOTHING, _SMOOTHING)).to(logits)
    return functional.binary_cross_entropy_with_logits(logits[:, 0], targets, reduction="none")


@torch.inference_mode()
def chances(network: Classifier, views: Sequence[np.ndarray], device: str) -> np.ndarray:
    batches = torch.from_numpy(np.stack(views)).to(device).split(32)
    return torch.cat([network(batch)[0][:, 0] for batch in batches]).sigmoid().cpu().numpy()
