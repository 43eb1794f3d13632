"""Gives each person one id, in every camera and through time."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core.tables import rows_by
from orveil.views.window import Verdict, Window

_FADING = 4.0  # seconds in which a track's claim to an id falls to a third
_LEAST_CLAIM = 0.02
_MEMORY = 10.0  # seconds for which a track that is not seen is remembered


@dataclass
class _Claims:
    """The ids that a track has borne. After a wrong match or two it goes back to its own."""

    time: float
    weights: dict[int, float] = field(default_factory=dict)

    def add(self, person: int, time: float) -> None:
        kept, self.time = np.exp(-np.clip(time - self.time, 0.01, 0.3) / _FADING), time
        self.weights = {p: w * kept for p, w in self.weights.items() if w >= _LEAST_CLAIM}
        self.weights[person] = self.weights.get(person, 0.0) + 1 - kept


class Persons:
    """A group takes the id that its tracks bore. So one camera keeps it while another loses it."""

    def __init__(self) -> None:
        self._highest = 0
        self._claims: dict[tuple[int, int], _Claims] = {}

    def of_groups(self, window: Window, verdicts: list[Verdict]) -> np.ndarray:
        """An id for each group, and 0 in the last place, for the group -1."""
        members = np.concatenate(
            [
                np.column_stack([seen.frame, v.group, np.full(len(seen), camera), seen.track])
                for camera, (seen, v) in enumerate(zip(window.seen, verdicts, strict=True))
            ]
        )
        members = members[members[:, 1] >= 0]
        ids = np.zeros(members[:, 1].max(initial=-1) + 2, np.int64)
        for instant, rows in rows_by(members[:, 0]):
            self._name(members[rows, 1:].tolist(), float(window.times[instant]), ids)
        start = window.times[0] - _MEMORY
        self._claims = {key: claims for key, claims in self._claims.items() if claims.time >= start}
        return ids

    def _name(self, members: list[list[int]], time: float, ids: np.ndarray) -> None:
        """`members`: the group, camera and track of each box of one instant."""
        groups = sorted({group for group, _, _ in members})
        tracked = [(g, self._claims.setdefault((c, t), _Claims(time))) for g, c, t in members if t]
        known = sorted({person for _, claims in tracked for person in claims.weights})
        votes = np.zeros((len(groups), len(known)))
        for group, claims in tracked:
            for person, weight in claims.weights.items():
                votes[groups.index(group), known.index(person)] += weight
        for row, column in zip(*linear_sum_assignment(votes, maximize=True), strict=True):
            ids[groups[row]] = known[column] if votes[row, column] else 0
        for group in groups:
            if not ids[group]:
                ids[group] = self._highest = self._highest + 1
        for group, claims in tracked:
            claims.add(int(ids[group]), time)
