"""What the two decoders are trained to minimize."""

import torch
from torch.nn import functional

from orveil.core import skeleton
from orveil.core.examples import ABSENT, PRESENT
from orveil.models.decoders import HeadDecoder, KeypointDecoder, cell_centres
from orveil.models.grids import PATCH

# How far a pixel outside every labelled head can be trusted to be no head.
IGNORED, DOUBTFUL, SURE = 0, 1, 2

Record = dict[str, torch.Tensor]

_ON_HEAD = [skeleton.NOSE, *skeleton.EYES, *skeleton.EARS, skeleton.CHIN, skeleton.HEAD_TOP]
_SPREAD = torch.full((len(skeleton.NAMES),), 3.5)  # px, of the target around each keypoint
_SPREAD[_ON_HEAD] = 2.4
_WORTH = torch.ones(len(skeleton.NAMES))
_WORTH[_ON_HEAD], _WORTH[skeleton.HEAD_CENTRE] = 2, 4


def heads(decoder: HeadDecoder, batch: Record) -> torch.Tensor:
    logits, votes = decoder(batch["features"])
    share, trust = batch["share"], batch["trust"]
    # Where heads may be unlabelled, background that looks like one is left unjudged.
    background = (trust == SURE) | ((trust == DOUBTFUL) & (logits.detach() < -0.5))
    # Without this, one large head would outweigh a hundred small ones.
    on_head = (1.5 * (16 * batch["weight"]).sqrt()).clamp(0.7, 4)
    weight = torch.where(share > 0, 1 + (on_head - 1) * share, background.float())
    finding = functional.binary_cross_entropy_with_logits(logits, share, weight)

    voters = share > 0.25
    say = (share * batch["weight"] ** 0.8)[voters]
    misfit = 1 - generalized_iou(votes[voters], batch["target"][voters])
    return 10 * finding + (misfit * say).sum() / say.sum().clamp(min=1)


def generalized_iou(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    def area(low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
        return (high - low).clamp(min=0).prod(dim=-1)

    shared = area(torch.maximum(a[:, :2], b[:, :2]), torch.minimum(a[:, 2:], b[:, 2:]))
    hull = area(torch.minimum(a[:, :2], b[:, :2]), torch.maximum(a[:, 2:], b[:, 2:]))
    union = area(a[:, :2], a[:, 2:]) + area(b[:, :2], b[:, 2:]) - shared
    return shared / union - (hull - union) / hull


def keypoints(decoder: KeypointDecoder, batch: Record) -> torch.Tensor:
    log_chance = decoder(batch["features"], batch["body"]).log_softmax(dim=-1)
    rows, columns = (round(n * PATCH / decoder.STRIDE) for n in batch["features"].shape[1:3])
    cells = cell_centres(rows, columns, decoder.STRIDE, log_chance.device)
    points, state = batch["points"][..., :2], batch["points"][..., 2]
    across, down = (
        (-(((line - points[..., axis, None]) / _SPREAD.to(points)[:, None]) ** 2) / 2).softmax(
            dim=-1
        )
        for axis, line in enumerate((cells[0, :, 0], cells[:, 0, 1]))
    )
    target = (down[..., None] * across[..., None, :]).flatten(2)
    placed = -(target * log_chance[..., :-1]).sum(dim=-1)
    loss = placed * (state == PRESENT) - log_chance[..., -1] * (state == ABSENT)
    return (loss * _WORTH.to(loss)).mean()
