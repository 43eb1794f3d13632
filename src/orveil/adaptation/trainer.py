"""The resumable training loop, and the session that keeps a model only if it validates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from orveil.adaptation.checkpoints import CheckpointDir
from orveil.adaptation.frame_dataset import FrameDataset, SampledFrame
from orveil.adaptation.reviewer_labels import ReviewerLabels
from orveil.adaptation.schedules import Hyperparameters, TimeBudget, TimeLimit, TrainingRecipe
from orveil.adaptation.training_data import Example
from orveil.adaptation.validation import Coverage
from orveil.core.errors import OrveilError
from orveil.core.files import atomic_write
from orveil.core.progress import Progress
from orveil.models.site_store import ValidationResult
from orveil.multiview.pair_sampling import pick_evenly

_CHECKPOINT_SECONDS = 30.0
_WARMUP_STEPS = 15
_BACKBONE_LR_FACTOR = 0.1
_MIN_TRAINING_SECONDS = 1.0
_LOSS_CURVE_POINTS = 40

LossFn = Callable[[np.random.Generator], Tensor]


@dataclass(frozen=True)
class TrainingJob:
    """One model's training. `loss` draws a new batch and returns its loss."""

    name: str
    model: nn.Module
    loss: LossFn
    params: Hyperparameters
    examples: int
    limit: TimeLimit
    checkpoint: Path
    on_checkpoint: Callable[[], None] = lambda: None


def copy_trainable_state(model: nn.Module) -> dict[str, Tensor]:
    """Returns a copy of every tensor that training can change."""
    fixed = {n for n, p in model.named_parameters(remove_duplicate=False) if not p.requires_grad}
    return {name: v.clone() for name, v in model.state_dict().items() if name not in fixed}


def load_checkpoint(model: nn.Module, checkpoint: Path) -> dict:
    saved = torch.load(checkpoint, "cpu", weights_only=True)
    model.load_state_dict(saved["model"], strict=False)
    return saved


def fit(job: TrainingJob, progress: Progress) -> list[float]:
    """Trains until the epochs or the time run out, resuming any checkpoint. Returns the losses."""
    params, limit = job.params, job.limit
    named = [(name, p) for name, p in job.model.named_parameters() if p.requires_grad]
    weights, anchors = [p for _, p in named], [p.detach().clone() for _, p in named]
    groups = [
        {"params": [p for n, p in named if ("backbone" in n) == is_backbone], "share": share}
        for is_backbone, share in ((False, 1.0), (True, _BACKBONE_LR_FACTOR))
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=0 if params.anchor else 0.05, fused=True)
    losses: list[float] = []
    if job.checkpoint.exists():
        saved = load_checkpoint(job.model, job.checkpoint)
        optimizer.load_state_dict(saved["optimizer"])
        losses = saved["losses"]

    def save() -> None:
        state = {"model": copy_trainable_state(job.model), "optimizer": optimizer.state_dict()}
        with atomic_write(job.checkpoint) as file:
            torch.save(state | {"losses": losses}, file)
        job.on_checkpoint()

    progress.begin(f"Training: {job.name}", 1)
    steps = max(params.epochs * job.examples / params.batch, 1)
    reported, saved_at = 0.0, limit.clock()
    while (done := max(len(losses) / steps, limit.share_used)) < 1:
        decay = 1 - done if params.lr_drop_at is None else 0.1 ** (done >= params.lr_drop_at)
        rate = params.lr * decay * min((len(losses) + 1) / _WARMUP_STEPS, 1)
        for group in optimizer.param_groups:
            group["lr"] = rate * group["share"]
        loss = job.loss(np.random.default_rng([len(losses), *job.name.encode()]))
        if not loss.isfinite():
            raise OrveilError(f"Training the {job.name} gave invalid numbers. Try --device cpu.")
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        with torch.no_grad():
            for weight, anchor in zip(weights, anchors, strict=True) if params.anchor else ():
                weight.lerp_(anchor, rate * params.anchor)
        losses.append(loss.item())
        progress.advance(done - reported)
        reported = done
        if limit.clock() - saved_at >= _CHECKPOINT_SECONDS:
            save()
            saved_at = limit.clock()
    save()
    return losses


@dataclass(frozen=True)
class TrainingSession:
    """The data, time budget and checkpoints that all phases of `adapt` share."""

    checkpoint_dir: CheckpointDir
    dataset: FrameDataset
    budget: TimeBudget
    recipe: TrainingRecipe
    replay: list[Example]
    progress: Progress
    reviewer_labels: ReviewerLabels = field(default_factory=ReviewerLabels)

    def save(self) -> None:
        self.checkpoint_dir.save(self.budget.spent())

    def train_split(self, samples: Sequence[SampledFrame]) -> list[SampledFrame]:
        split = [sample for sample in samples if not sample.clip.held_back]
        if not self.recipe.min_gap_seconds:
            return split
        return list({(p.camera, p.time // self.recipe.min_gap_seconds): p for p in split}.values())

    @staticmethod
    def val_split(samples: Sequence[SampledFrame], max_frames: int) -> list[SampledFrame]:
        split = [sample for sample in samples if sample.clip.held_back]
        return [split[n] for n in pick_evenly(np.arange(len(split)), max_frames)]

    def train_and_validate(
        self,
        name: str,
        model: nn.Module,
        loss: Callable[[TimeLimit], LossFn],
        params: Hyperparameters,
        examples: int,
        limit: TimeLimit,
        before: Callable[[], Coverage],
        after: Callable[[], Coverage],
        min_recall: float = 0.0,
        enough_recall: float = 1.0,
    ) -> bool:
        """Trains `model`, and restores it if it covers less. Returns whether it was kept.

        It is never kept below `min_recall`. From `enough_recall`, it need not match the old recall.
        """
        checks = self.checkpoint_dir.state.checks
        checkpoint = self.checkpoint_dir.path / f"{name}.pt"
        if name in checks:
            if checks[name].kept:
                load_checkpoint(model, checkpoint)
            return checks[name].kept
        if not examples or (limit.remaining < _MIN_TRAINING_SECONDS and not checkpoint.exists()):
            return False
        start, initial = self.budget.spent(), copy_trainable_state(model)
        old = before()
        limit = limit.shorten(self.budget.spent() - start)  # the second validation takes as long
        job = TrainingJob(name, model, loss(limit), params, examples, limit, checkpoint, self.save)
        if not (losses := fit(job, self.progress)):
            return False
        new = after()
        if not (kept := new.is_no_worse_than(old, enough_recall) and new.recall >= min_recall):
            model.load_state_dict(initial, strict=False)
        segments = np.array_split(losses, min(len(losses), _LOSS_CURVE_POINTS))
        checks[name] = ValidationResult(
            name=name,
            covered=(old.recall, new.recall),
            extra=(old.extra, new.extra),
            kept=kept,
            steps=len(losses),
            losses=[segment.mean() for segment in segments],
        )
        self.save()
        return kept
