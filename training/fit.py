"""Trains the built-in network for a given time, with checkpoints, on a CPU or a GPU.

On a CPU, one process for each core updates shared weights without locks (Hogwild). That keeps
every core busy, which PyTorch's own threads do not at this size of batch.
"""

import copy
import time
from dataclasses import dataclass
from pathlib import Path

import cv2
import torch
from torch import Tensor, multiprocessing, nn
from torch.utils.data import DataLoader

from orveil.models.builtin.network import BuiltInNetwork
from orveil.models.builtin.targets import LOSS_NAMES, compute_losses
from orveil.models.torch_ops import autocast
from training import shortcuts
from training.samples import Samples

_BACKBONE_RATE, _DECODER_RATE, _LAYER_DECAY = 7e-5, 2e-3, 0.85
_WARM_UP, _BACKBONE_WAIT = 40, 100  # steps; an untrained decoder would spoil the backbone
_SAVE_EVERY = 120  # seconds


@dataclass(frozen=True)
class Job:
    """`batch`: samples in a step. `processes`: train at once. `loaders`: draw samples for each."""

    checkpoint: Path
    seconds: float
    device: str
    batch: int
    processes: int
    loaders: int


def fit(network: BuiltInNetwork, samples: Samples, job: Job) -> BuiltInNetwork:
    """Returns the moving average of the weights. Goes on from the checkpoint, if there is one."""
    average, progress = copy.deepcopy(network), torch.zeros(3, dtype=torch.float64)
    if job.checkpoint.exists():
        saved = torch.load(job.checkpoint)
        network.load_state_dict(saved["network"], strict=False)
        average.load_state_dict(saved["average"], strict=False)
        progress = saved["progress"]  # seconds, steps and samples so far
    shared = network.share_memory(), average.share_memory(), progress.share_memory_()
    context = multiprocessing.get_context("fork")
    others = [
        context.Process(target=_train, args=(rank, *shared, samples, job), daemon=True)
        for rank in range(1, job.processes)
    ]
    for process in others:
        process.start()
    _train(0, *shared, samples, job)
    for process in others:
        process.join()
    _save(network, average, progress, job.checkpoint)
    return average


def _train(
    rank: int,
    network: BuiltInNetwork,
    average: BuiltInNetwork,
    progress: Tensor,
    samples: Samples,
    job: Job,
) -> None:
    torch.manual_seed(1000 * int(progress[1]) + rank)
    cv2.setNumThreads(0)
    device = torch.device(job.device)
    network.to(device).train()
    if job.device == "cpu":
        shortcuts.apply(network)
    optimizer = _Optimizer(network)
    own, mean = (
        [values for values in one.trainable_state().values() if values.is_floating_point()]
        for one in (network, average.to(device))
    )
    start, saved, recent = time.monotonic() - float(progress[0]), time.monotonic(), []
    for step, batch in enumerate(DataLoader(samples, job.batch, num_workers=job.loaders), 1):
        if (done := float(progress[0]) / job.seconds) >= 1:
            return
        pictures, *wanted, places = (part.to(device) for part in batch)
        with autocast(device):
            outputs = network(pictures)
        parts = compute_losses(outputs, wanted)
        parts.sum().backward()
        samples.mistakes.record(outputs[0], wanted[0], places)
        rate = min(1, step / _WARM_UP) * min(1, 0.02 + (1 - done) / 0.75)
        optimizer.step(rate, rate * min(1, float(progress[1]) / _BACKBONE_WAIT) ** 2)
        progress[1:] += torch.tensor([1, job.batch])
        recent.append(parts.detach())
        if rank == 0:
            torch._foreach_lerp_(mean, own, max(0.008, 10 / (float(progress[1]) + 10)))
            progress[0] = time.monotonic() - start
            if time.monotonic() - saved > _SAVE_EVERY:
                _save(network, average, progress, job.checkpoint)
                means = zip(LOSS_NAMES, torch.stack(recent).mean(dim=0).tolist(), strict=True)
                said = ", ".join(f"{name} {value:.3f}" for name, value in means)
                print(f"{done:.0%}, {progress[2]:.0f} samples: {said}", flush=True)
                saved, recent = time.monotonic(), []


class _Optimizer:
    """Muon for the decoder's hidden layers, which start from nothing, and AdamW for the rest."""

    def __init__(self, network: BuiltInNetwork) -> None:
        self._trained = [one for one in network.parameters() if one.requires_grad]
        self._kernels, groups = [], []
        for name, parameter in network.decoder.named_parameters():
            hidden = parameter.ndim > 1 and not name.startswith(("fine", "coarse"))
            (self._kernels if hidden else groups).append(parameter)
        groups = [{"params": groups, "peak": _DECODER_RATE, "decoder": True}]
        for depth, layer in enumerate(network.backbone.layers[::-1]):
            if trained := [one for one in layer.parameters() if one.requires_grad]:
                groups.append({"params": trained, "peak": _BACKBONE_RATE * _LAYER_DECAY**depth})
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0, fused=True)
        self._momenta = [torch.zeros_like(_as_matrix(kernel.data)) for kernel in self._kernels]

    def step(self, decoder_share: float, backbone_share: float) -> None:
        """The arguments are shares of the peak learning rates."""
        if nn.utils.clip_grad_norm_(self._trained, 10).isfinite():
            for group in self._adam.param_groups:
                share = decoder_share if "decoder" in group else backbone_share
                group["lr"] = group["peak"] * share
            self._adam.step()
            for kernel, momentum in zip(self._kernels, self._momenta, strict=True):
                _muon(kernel, momentum, _DECODER_RATE * decoder_share)
        for parameter in self._trained:
            parameter.grad = None


def _muon(kernel: Tensor, momentum: Tensor, rate: float) -> None:
    """PyTorch's own Muon always works in bfloat16, which many CPUs only emulate."""
    matrix, gradient = _as_matrix(kernel.data), _as_matrix(kernel.grad)
    step = gradient.lerp(momentum.lerp_(gradient, 0.1), 0.9)
    step /= step.norm().clamp(min=1e-7)
    with autocast(step.device):
        for _ in range(5):  # Newton-Schulz: brings the singular values near to one
            gram = step @ step.T
            step = 3.4445 * step + (2.0315 * gram @ gram - 4.775 * gram) @ step
    matrix.mul_(1 - 0.1 * rate).sub_(step, alpha=0.2 * rate * max(matrix.shape) ** 0.5)


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


def _save(network: BuiltInNetwork, average: BuiltInNetwork, progress: Tensor, path: Path) -> None:
    state = {
        "network": network.trainable_state(),
        "average": average.trainable_state(),
        "progress": progress,
    }
    torch.save(state, partial := path.with_suffix(".partial"))
    partial.replace(path)
    average.save(path.with_suffix(".safetensors"))
