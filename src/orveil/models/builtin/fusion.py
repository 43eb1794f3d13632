"""Joins what several views of one frame found, and gives each person their own head."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes, skeleton
from orveil.models.builtin.found import FACE, HEAD, PERSON, Found

_SAME_HEAD, _SAME_PERSON = 0.4, 0.55  # IoU
_VOTES = 0.5  # the IoU from which a box is averaged into a better one
_SHOWN_FACE = 0.5
_POINTED_AT = 1.1  # head sizes between a head and where its person says it is
_NESTED, _DISCOUNT = 0.75, 0.55  # of one person inside another; of a raw score
_HEADS_WIDE = 0.07, 1.3  # a head's side, in its person's longer one


def fused(found: Found) -> Found:
    """A face goes with the head in the same place among the rows of its kind."""
    heads, faces, people = map(found.only, (HEAD, FACE, PERSON))
    kept, weights = _clusters(heads, _SAME_HEAD)
    head, face, chance = weights @ heads.box, weights @ faces.box, weights @ faces.score
    points = np.tensordot(weights, heads.points, 1)
    # The face is the part that was labelled most exactly, so the head must hold it.
    both = boxes.bounds(np.hstack([head, face]).reshape(-1, 4, 2))
    head = np.where(chance[:, None] >= _SHOWN_FACE, both, head)
    heads = replace(heads[kept], box=head, head=head, points=points)
    faces = replace(heads, kind=np.full(len(heads), FACE), box=face, score=chance)
    kept, weights = _clusters(people, _SAME_PERSON)
    people = replace(people[kept], box=weights @ people.box)
    return Found.join([heads, faces, _with_heads(people, heads)])


def _clusters(found: Found, same: float) -> tuple[np.ndarray, np.ndarray]:
    """The best of each set of alike boxes, and each one's weights for a mean over all rows."""
    kept = boxes.suppress(found.box, found.score, same)
    weights = (boxes.iou(found.box[kept], found.box) >= _VOTES) * found.score**3
    weights[np.arange(len(kept)), kept] = found.score[kept] ** 3
    return kept, weights / weights.sum(axis=1, keepdims=True)


def _with_heads(people: Found, heads: Found) -> Found:
    """One head to a person: of two people in a row, the one behind must not pass for seen."""
    said, side = people.points[:, skeleton.HEAD_CENTRE], boxes.sizes(heads.box).max(axis=1)
    apart = np.linalg.norm(said[:, None, :2] - boxes.centres(heads.box), axis=-1)
    reach = _POINTED_AT * np.maximum(side, boxes.sizes(people.head)[:, :1])
    share = side / boxes.sizes(people.box).max(axis=1)[:, None]
    fits = (share >= _HEADS_WIDE[0]) & (share <= _HEADS_WIDE[1])
    merit = (1 - apart / reach).clip(0) * fits * people.score[:, None] * heads.score
    i, j = linear_sum_assignment(merit, maximize=True)
    i, j = i[merit[i, j] > 0], j[merit[i, j] > 0]
    people = people[np.arange(len(people))]
    people.points[:, skeleton.ON_HEAD, :2] = said[:, None, :2]
    people.head[i], people.head_score[i] = heads.box[j], heads.score[j]
    people.points[i[:, None], skeleton.ON_HEAD] = heads.points[j[:, None], skeleton.ON_HEAD]
    people.points[i, skeleton.HEAD_CENTRE, :2] = boxes.centres(heads.box[j])
    # Whoever points at another's head from much the same box is most likely that person again.
    inside = boxes.share_inside(people.box, people.box)
    again = (np.maximum(inside, inside.T)[:, i] >= _NESTED) & (merit[:, j] > 0)
    people.score[again.any(axis=1) & (people.head_score == 0)] *= _DISCOUNT
    return people
