"""One training loop for every model. It ends with its epochs or its time, and can resume."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from orveil.adaptation.budget import Allowance
from orveil.adaptation.schedules import Plan
from orveil.core.errors import OrveilError
from orveil.core.files import written_whole
from orveil.core.progress import Progress

_CHECKPOINT_SECONDS = 30.0
_WARM_UP = 15  # steps
_BACKBONE_RATE = 0.1

Loss = Callable[[np.random.Generator], Tensor]


@dataclass(frozen=True)
class Lesson:
    """`loss` is of a fresh batch. `saved` is called after each checkpoint."""

    name: str
    model: nn.Module
    loss: Loss
    plan: Plan
    examples: int
    allowance: Allowance
    checkpoint: Path
    saved: Callable[[], None] = lambda: None


def learnable(model: nn.Module) -> dict[str, Tensor]:
    """A copy of all that training can change."""
    fixed = {
        name for name, p in model.named_parameters(remove_duplicate=False) if not p.requires_grad
    }
    return {name: v.clone() for name, v in model.state_dict().items() if name not in fixed}


def restore(model: nn.Module, checkpoint: Path) -> dict:
    saved = torch.load(checkpoint, "cpu", weights_only=True)
    model.load_state_dict(saved["model"], strict=False)
    return saved


def fit(lesson: Lesson, progress: Progress) -> list[float]:
    """Returns each step's loss."""
    plan, allowance = lesson.plan, lesson.allowance
    named = [(name, p) for name, p in lesson.model.named_parameters() if p.requires_grad]
    weights, anchors = [p for _, p in named], [p.detach().clone() for _, p in named]
    groups = [
        {"params": [p for name, p in named if ("backbone" in name) == deep], "share": share}
        for deep, share in ((False, 1.0), (True, _BACKBONE_RATE))
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=0 if plan.anchor else 0.05, fused=True)
    losses: list[float] = []
    if lesson.checkpoint.exists():
        saved = restore(lesson.model, lesson.checkpoint)
        optimizer.load_state_dict(saved["optimizer"])
        losses = saved["losses"]

    def save() -> None:
        state = {"model": learnable(lesson.model), "optimizer": optimizer.state_dict()}
        with written_whole(lesson.checkpoint) as file:
            torch.save(state | {"losses": losses}, file)
        lesson.saved()

    progress.begin(f"Training: {lesson.name}", 1)
    steps = max(plan.epochs * lesson.examples / plan.batch, 1)
    shown, saved_at = 0.0, allowance.clock()
    while (done := max(len(losses) / steps, allowance.used)) < 1:
        slowing = 1 - done if plan.slower_from is None else 0.1 ** (done >= plan.slower_from)
        rate = plan.rate * slowing * min((len(losses) + 1) / _WARM_UP, 1)
        for group in optimizer.param_groups:
            group["lr"] = rate * group["share"]
        loss = lesson.loss(np.random.default_rng([len(losses), *lesson.name.encode()]))
        if not loss.isfinite():
            raise OrveilError(f"Training the {lesson.name} gave invalid numbers. Try --device cpu.")
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        with torch.no_grad():
            for weight, anchor in zip(weights, anchors, strict=True) if plan.anchor else ():
                weight.lerp_(anchor, rate * plan.anchor)
        losses.append(loss.item())
        progress.advance(done - shown)
        shown = done
        if allowance.clock() - saved_at >= _CHECKPOINT_SECONDS:
            save()
            saved_at = allowance.clock()
    save()
    return losses
