"""The loss of the maps that `peaks` reads."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orveil.core import boxes, skeleton
from orveil.core.examples import PRESENT, UNKNOWN, Labels, Marks
from orveil.models.geometry import cell_centres, generalized_iou
from orveil.models.students.peaks import (
    BODY_REACH,
    BODY_STRIDE,
    HEAD_REACH,
    HEAD_STRIDE,
    MOST_STRETCH,
    RARITY,
)

_BODY_SPREAD, _HEAD_SPREAD = 0.09, 0.16  # of a box's sides
_POINT_ERROR = 0.15  # of a head: a face point's score is the chance of being this close


def _described(maps: Tensor, stride: int, reach: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each cell's logit, its box, and what else it says."""
    here = cell_centres(maps.shape[1], maps.shape[2], stride, maps.device)
    sides = maps[..., 1:5].clamp(-MOST_STRETCH, MOST_STRETCH).exp() * reach
    box = torch.cat([here - sides[..., :2], here + sides[..., 2:]], dim=-1)
    return maps[..., 0] - RARITY, box, maps[..., 5:]


def _shares(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    return (points - boxes.centres(box)) / boxes.sizes(box).clip(1)


def loss(body_maps: Tensor, head_maps: Tensor, labels: list[Labels]) -> Tensor:
    bodies, heads = [one.bodies for one in labels], [one.heads for one in labels]
    of_bodies, said, whose, say = _finding(body_maps, bodies, BODY_STRIDE, BODY_REACH, _BODY_SPREAD)
    centre = np.concatenate([one.points[:, [skeleton.HEAD_CENTRE]] for one in labels])
    error, state = _errors(said[:, None], centre, bodies, whose)
    of_bodies += 2 * (say @ (error * (state == PRESENT))).sum()

    of_heads, said, whose, say = _finding(head_maps, heads, HEAD_STRIDE, HEAD_REACH, _HEAD_SPREAD)
    said = said.view(-1, 3, 3)
    error, state = _errors(said[..., :2], np.concatenate([x.faces() for x in labels]), heads, whose)
    close = ((state == PRESENT) & (error < _POINT_ERROR)).float()
    doubt = functional.binary_cross_entropy_with_logits(said[..., 2], close, reduction="none")
    of_faces = say @ (error * (state == PRESENT) + 0.3 * doubt * (close + (state != UNKNOWN) + 0.1))
    return of_bodies + 1.5 * of_heads + of_faces.mean()


def _errors(
    said: Tensor, points: np.ndarray, marks: list[Marks], whose: np.ndarray
) -> tuple[Tensor, Tensor]:
    """For each voting cell and point: its distance from the truth in box sizes, and the state."""
    box = np.concatenate([mark.sure for mark in marks])[whose, None]
    true = torch.tensor(_shares(box, points[whose, :, :2])).to(said)
    return (said - true).norm(dim=-1), torch.tensor(points[whose, :, 2]).to(said)


def _finding(
    maps: Tensor, marks: list[Marks], stride: int, reach: int, spread: float
) -> tuple[Tensor, Tensor, np.ndarray, Tensor]:
    """The loss of peaks and boxes; and the voting cells' other maps, owners and weights."""
    logits, box, rest = _described(maps, stride, reach)
    cells = cell_centres(maps.shape[1], maps.shape[2], stride, torch.device("cpu")).numpy()
    heat, owner, known = map(
        np.stack, zip(*(_wanted(m, cells, stride, spread) for m in marks), strict=True)
    )
    sure = np.concatenate([mark.sure for mark in marks])
    owner += np.cumsum([0, *(len(mark.sure) for mark in marks[:-1])])[:, None, None]
    count, voters = max(len(sure), 1), heat > 0.15
    whose = owner[voters]
    say = torch.tensor(heat[voters] / np.bincount(whose, heat[voters])[whose] / count).to(maps)

    chance, is_peak = logits.sigmoid(), torch.tensor(heat == 1).to(maps)
    missed = is_peak * (1 - chance) ** 2 * functional.softplus(-logits)
    false = torch.tensor((1 - heat) ** 4 * known).to(maps) * chance**2 * functional.softplus(logits)
    misfit = 1 - generalized_iou(box[torch.tensor(voters)], torch.tensor(sure[whose]).to(maps))
    return (missed + false).sum() / count + 3 * say @ misfit, rest[torch.tensor(voters)], whose, say


def _wanted(marks: Marks, cells: np.ndarray, stride: int, spread: float) -> tuple[np.ndarray, ...]:
    """For each cell: its heat, whose it is, and whether a peak there would be wrong."""
    known = ~boxes.holds(boxes.grown(marks.unknown, 0.7), cells[:, :, None]).any(axis=-1)
    widths = (spread * boxes.sizes(marks.sure)).clip(0.55 * stride)
    nearness = -(((cells[:, :, None] - boxes.centres(marks.sure)) / widths) ** 2).sum(axis=-1) / 2
    heats = np.dstack([np.exp(nearness - nearness.max(axis=(0, 1))), np.zeros(known.shape)])
    heat = heats.max(axis=-1)
    return heat, heats.argmax(axis=-1), known | (heat > 0.15)
