"""The default association: by the learned relations, with evidence pooled along tracks."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from orveil.core import boxes
from orveil.core.instants import Sightings, equal_pairs
from orveil.core.tables import HIGH_SCORE, Detections, Origin
from orveil.views import grouping
from orveil.views.candidates import Candidates
from orveil.views.grouping import Scores
from orveil.views.pooling import Pool
from orveil.views.relation import Relation
from orveil.views.stretches import Stretch
from orveil.views.window import Expected, Verdict, Window, doubles

_SCORE_RANGE = (-2.0, 8.0)  # nats: no one pair of cameras may overrule all the others
_WEAK_COST = 1.0  # nats that a rejected box must earn
_COST_PER_LOG_SCORE = 2.0  # and more, the further its score lies under the high one
_USUALLY_SEEN = 0.5
_TAKEN = 0.3  # IoU


class ByRelations:
    def __init__(self, related: dict[tuple[int, int], list[Stretch]]) -> None:
        self._related = related
        self._pools: dict[tuple[int, int], Pool] = defaultdict(Pool)

    def judge(self, window: Window) -> list[Verdict]:
        costs = [_costs(seen) for seen in window.seen]
        scores = [self._scores(window, p, q, costs) for p, q in self._related]
        return grouping.verdicts(window.seen, window.core, scores, costs)

    def _scores(self, window: Window, p: int, q: int, costs: list[np.ndarray]) -> Scores:
        pair = Candidates(window.seen[p], window.seen[q])
        (i, j), odds = pair.rows, np.full(len(pair), np.nan)
        for relation, instants in self._holding(window, p, q):
            part = pair.only(instants)
            odds[np.isin(pair.instant, instants)] = relation.information(part) + relation.prior(
                part
            )
        known = ~np.isnan(odds)
        chances = pair.chances(np.where(known, odds - costs[p][i] - costs[q][j], -np.inf))
        i, j = i[known], j[known]
        tracks = np.column_stack([window.seen[p].track[i], window.seen[q].track[j]])
        context = self._pools[p, q].context(
            tracks, pair.instant[known], chances[known], window.times, window.core
        )
        return Scores(p, q, i, j, odds[known].clip(*_SCORE_RANGE) + context)

    def _holding(self, window: Window, p: int, q: int) -> Iterator[tuple[Relation, np.ndarray]]:
        """Each relation of two cameras, with the instants at which it holds."""
        parts = self._related.get((min(p, q), max(p, q)), [])
        place = np.searchsorted([part.start for part in parts[1:]], window.times, "right")
        in_step = window.views[p].in_step(window.times) & window.views[q].in_step(window.times)
        for number, part in enumerate(parts):
            if part.relation and len(instants := np.flatnonzero((place == number) & in_step)):
                yield part.relation, instants

    def expect(self, window: Window, verdicts: list[Verdict], camera: int) -> Expected:
        guesses, groups = [], []
        for other in range(len(verdicts)):
            for relation, instants in self._holding(window, camera, other):
                guess, group = _guesses(window, verdicts, relation, instants, other, camera)
                guesses.append(guess)
                groups.append(group)
        guess = Detections.join(guesses)
        group, first, place = np.unique(
            np.concatenate([np.empty(0, int), *groups]), return_index=True, return_inverse=True
        )
        members = (place == np.arange(len(group))[:, None]) / np.bincount(place)[:, None]
        means = {"box": members @ guess.box, "score": members @ guess.score}
        return Expected(Detections.of(guess[first].columns() | means), group)


def _costs(seen: Sightings) -> np.ndarray:
    shortfall = np.log(HIGH_SCORE / seen.score.clip(1e-3, HIGH_SCORE))
    cost = _WEAK_COST + _COST_PER_LOG_SCORE * shortfall
    cost[doubles(seen, seen[seen.accepted])] = grouping.NEVER
    return np.where(seen.accepted, 0.0, cost)


def _guesses(
    window: Window,
    verdicts: list[Verdict],
    relation: Relation,
    instants: np.ndarray,
    source: int,
    target: int,
) -> tuple[Detections, np.ndarray]:
    """The boxes in `target` of the people who are plain in `source` and have none there."""
    side, seen, group = int(source > target), window.seen[source], verdicts[source].group
    plain = (seen.origin == Origin.DETECTED) & (seen.score >= HIGH_SCORE) & (group >= 0)
    plain &= np.isin(seen.frame, instants) & ~np.isin(group, verdicts[target].group)
    share = relation.seen_too(side, seen.box)
    plain &= relation.knows(side, seen.box) & (share >= _USUALLY_SEEN)
    rows = seen[plain]
    guess = Detections(
        rows.frame, rows.time, relation.across(side, rows.box), rows.score * share[plain]
    )
    # A box there that the source does not account for is this person, though badly matched.
    theirs = verdicts[target].group
    spare = window.seen[target][(theirs >= 0) & ~np.isin(theirs, group)]
    i, j = equal_pairs(guess.frame, spare.frame)
    free = np.bincount(i, boxes.paired_iou(guess.box[i], spare.box[j]) >= _TAKEN, len(guess)) == 0
    return guess[free], group[plain][free]
