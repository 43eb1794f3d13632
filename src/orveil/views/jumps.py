"""Finds the moment at which the delay between two cameras jumped."""

from dataclasses import dataclass

import numpy as np

from orveil.views.following import delays_beside
from orveil.views.readings import ENOUGH_MOTION, Reader, Reading
from orveil.views.sampling import Span

_RELUCTANCE = 1e-4  # IoU an instant: where nobody moves, the old delay holds
_AT_A_JOIN = 3.0  # IoU of moving boxes, by which another moment must beat the change of a file
_EXPLAINED = 0.6  # of the agreement on either side


@dataclass(frozen=True)
class Jump:
    """On the first camera's clock. The delay's `change` is over 0 if the second one lost time.

    `unsure`: a span around it in which neither the old delay nor the new one holds.
    """

    time: float
    change: float
    unsure: Span | None


def placed(reader: Reader, early: list[Reading], late: list[Reading], change: float) -> Jump:
    """At the last moment at which the earlier delay holds."""
    span, delays = (early[-1].start, late[0].end), delays_beside(early, late)
    times, old, old_motion = _agreement(reader, early[-1], span, delays[0])
    _, new, new_motion = _agreement(reader, late[0], span, delays[1])
    # While the second camera records nothing, neither delay holds.
    missed = int(np.clip(round(change / reader.step), 0, len(old) - 1))
    merit = np.cumsum(old + _RELUCTANCE)[: len(old) - missed] - np.cumsum(new)[missed:]
    loser = reader.b.delayed(delays[0]) if change > 0 else reader.a
    joins = np.searchsorted(times, loser.clock.shared(np.array(loser.joins))) - 1
    merit[joins[(joins >= 0) & (joins < len(merit) - 1)]] += _AT_A_JOIN
    last = int(merit.argmax())

    before, after = np.arange(len(times)) <= last, np.arange(len(times)) > last + missed
    agreement, motion = old * before + new * after, old_motion * before + new_motion * after
    unread = early[-1].end, late[0].start
    within = (times >= unread[0]) & (times < unread[1])
    usual = agreement[~within].sum() / max(motion[~within].sum(), 1)
    moved = motion[within].sum()
    unsure = moved >= ENOUGH_MOTION / 2 and agreement[within].sum() < _EXPLAINED * usual * moved
    return Jump(float(times[last]) + reader.step / 2, change, unread if unsure else None)


def _agreement(reader: Reader, by: Reading, span: Span, delay: float) -> np.ndarray:
    """Three rows: the times, and at each the agreement and the motion."""
    pieces = reader.comparisons(by.relation, *span, delay, 0)
    return np.hstack([(piece.times, piece.agreement[:, 0], piece.motion) for piece in pieces])
