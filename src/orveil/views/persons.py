"""Gives each person one id, in every camera and through time."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core.tables import rows_by
from orveil.views.window import Verdict, Window

_FULL_VOTE = 10  # instants for which a track must have borne an id
_MEMORY = 10.0  # seconds


class Persons:
    """A group takes the id that its tracks bore. So one camera keeps it while another loses it."""

    def __init__(self) -> None:
        self._highest = 0
        self._borne: dict[tuple[int, int], tuple[int, int, float]] = {}  # id, for how long, when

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
        self._borne = {key: borne for key, borne in self._borne.items() if borne[2] >= start}
        return ids

    def _name(self, members: list[list[int]], time: float, ids: np.ndarray) -> None:
        """`members`: the group, camera and track of each box of one instant."""
        groups = sorted({group for group, _, _ in members})
        past = [(g, self._borne[c, t]) for g, c, t in members if (c, t) in self._borne]
        known = sorted({person for _, (person, _, _) in past})
        votes = np.zeros((len(groups), len(known)))
        for group, (person, streak, _) in past:
            # Of two with equal claims, the older id lives on.
            votes[groups.index(group), known.index(person)] += (
                min(streak, _FULL_VOTE) + 0.5 / person
            )
        for row, column in zip(*linear_sum_assignment(votes, maximize=True), strict=True):
            ids[groups[row]] = known[column] if votes[row, column] else 0
        for group in groups:
            if not ids[group]:
                ids[group] = self._highest = self._highest + 1
        for group, camera, track in members:
            if track:
                person, streak, _ = self._borne.get((camera, track), (0, 0, time))
                streak = streak + 1 if person == ids[group] else 1
                self._borne[camera, track] = int(ids[group]), streak, time
