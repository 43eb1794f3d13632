"""The default associator: scores matches by learned relations, pooled along tracks."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from orveil.core import boxes
from orveil.core.interpolation import InterpolatedTracks, equal_pairs
from orveil.core.tables import HIGH_SCORE, Detections, Origin
from orveil.multiview import box_grouping
from orveil.multiview.box_grouping import BoxGroups, PairScores, PredictedBoxes, TimeWindow
from orveil.multiview.camera_moves import PairSegment
from orveil.multiview.candidates import CandidatePairs
from orveil.multiview.relation import Relation

_EVIDENCE_SECONDS = 0.4  # of video that count as one independent observation
_MAX_STEP_NATS = 3.0
_MAX_POOLED_NATS = 3.0  # from either side in time: a track can switch to another person
_SCORE_RANGE = (-2.0, 8.0)  # nats: no one pair of cameras may overrule all the others
_WEAK_COST = 1.0  # nats that a rejected box needs to be accepted
_COST_PER_LOG_SCORE = 2.0  # added the further its score lies under the high one
_MIN_VISIBILITY = 0.5
_OCCUPIED_IOU = 0.3


class EvidencePool:
    """Pools match evidence along each pair of tracks of two cameras, from window to window."""

    def __init__(self) -> None:
        self._carried: dict[tuple[int, ...], float] = {}

    def context(
        self, tracks: np.ndarray, frame: np.ndarray, probs: np.ndarray, times: np.ndarray, core: int
    ) -> np.ndarray:
        """Returns each candidate's evidence from other instants. `tracks`: (n, 2), 0 for none."""
        tracked = (tracks > 0).all(axis=1)
        pairs, pair = np.unique(tracks[tracked], axis=0, return_inverse=True)
        keys = [tuple(key) for key in pairs.tolist()]
        odds = np.log((probs[tracked] + 1e-9) / (1 - probs[tracked] + 1e-9))
        evidence = np.zeros((len(times), len(pairs)))
        evidence[frame[tracked], pair] = odds.clip(-_MAX_STEP_NATS, _MAX_STEP_NATS)
        durations = np.diff(times, append=times[-1] + 0.2)
        evidence *= (durations / _EVIDENCE_SECONDS).clip(max=1)[:, None]

        earlier = _clipped_cumsum(evidence, np.array([self._carried.get(key, 0.0) for key in keys]))
        later = _clipped_cumsum(evidence[::-1], np.zeros(len(pairs)))[-2::-1]
        self._carried = dict(zip(keys, earlier[core].tolist(), strict=True))
        context = np.zeros(len(probs))
        context[tracked] = (earlier[:-1] + later)[frame[tracked], pair]
        return context


def _clipped_cumsum(evidence: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Returns the clipped running sum before each instant, and after the last."""
    sums = [start]
    for step in evidence:
        sums.append((sums[-1] + step).clip(-_MAX_POOLED_NATS, _MAX_POOLED_NATS))
    return np.array(sums)


class RelationAssociator:
    def __init__(self, related: dict[tuple[int, int], list[PairSegment]]) -> None:
        self._related = related
        self._pools: dict[tuple[int, int], EvidencePool] = defaultdict(EvidencePool)

    def associate(self, window: TimeWindow) -> list[BoxGroups]:
        costs = [_acceptance_costs(rows) for rows in window.seen]
        scores = [self._score_pair(window, p, q, costs) for p, q in self._related]
        return box_grouping.group_window(window.seen, window.core, scores, costs)

    def _score_pair(self, window: TimeWindow, p: int, q: int, cost: list[np.ndarray]) -> PairScores:
        pair = CandidatePairs(window.seen[p], window.seen[q])
        (i, j), odds = pair.rows, np.full(len(pair), np.nan)
        for relation, instants in self._valid_relations(window, p, q):
            part = pair.at_instants(instants)
            valid = np.isin(pair.instant, instants)
            odds[valid] = relation.information(part) + relation.prior(part)
        known = ~np.isnan(odds)
        probs = pair.marginals(np.where(known, odds - cost[p][i] - cost[q][j], -np.inf))
        i, j = i[known], j[known]
        tracks = np.column_stack([window.seen[p].track[i], window.seen[q].track[j]])
        pool, instant = self._pools[p, q], pair.instant[known]
        context = pool.context(tracks, instant, probs[known], window.times, window.core)
        return PairScores(p, q, i, j, odds[known].clip(*_SCORE_RANGE) + context)

    def _valid_relations(
        self, window: TimeWindow, p: int, q: int
    ) -> Iterator[tuple[Relation, np.ndarray]]:
        """Yields each relation of two cameras, with the instants at which it holds."""
        segments = self._related.get((min(p, q), max(p, q)), [])
        index = np.searchsorted([segment.start for segment in segments[1:]], window.times, "right")
        a, b = window.cameras[p], window.cameras[q]
        synced = a.is_synced(window.times) & b.is_synced(window.times)
        for number, segment in enumerate(segments):
            if segment.relation and len(instants := np.flatnonzero((index == number) & synced)):
                yield segment.relation, instants

    def predict_missing(
        self, window: TimeWindow, groupings: list[BoxGroups], camera: int
    ) -> PredictedBoxes:
        projected, groups = [], []
        for src in range(len(groupings)):
            for relation, instants in self._valid_relations(window, camera, src):
                dets, group = _project_missing(window, groupings, relation, instants, src, camera)
                projected.append(dets)
                groups.append(group)
        dets = Detections.join(projected)
        all_groups = np.concatenate([np.empty(0, int), *groups])
        group, first, index = np.unique(all_groups, return_index=True, return_inverse=True)
        members = (index == np.arange(len(group))[:, None]) / np.bincount(index)[:, None]
        means = {"box": members @ dets.box, "score": members @ dets.score}
        return PredictedBoxes(Detections.of(dets[first].columns() | means), group)


def _acceptance_costs(rows: InterpolatedTracks) -> np.ndarray:
    shortfall = np.log(HIGH_SCORE / rows.score.clip(1e-3, HIGH_SCORE))
    cost = _WEAK_COST + _COST_PER_LOG_SCORE * shortfall
    cost[box_grouping.find_duplicates(rows, rows[rows.accepted])] = box_grouping.REJECT_COST
    return np.where(rows.accepted, 0.0, cost)


def _project_missing(
    window: TimeWindow,
    groupings: list[BoxGroups],
    relation: Relation,
    instants: np.ndarray,
    source: int,
    target: int,
) -> tuple[Detections, np.ndarray]:
    """Projects into `target` the people clearly detected in `source` who have no box there."""
    side, in_source, group = int(source > target), window.seen[source], groupings[source].group
    clear = (in_source.origin == Origin.DETECTED) & (in_source.score >= HIGH_SCORE) & (group >= 0)
    clear &= np.isin(in_source.frame, instants) & ~np.isin(group, groupings[target].group)
    share = relation.visibility(side, in_source.box)
    clear &= relation.in_support(side, in_source.box) & (share >= _MIN_VISIBILITY)
    rows = in_source[clear]
    box = relation.project(side, rows.box)
    projected = Detections(rows.frame, rows.time, box, rows.score * share[clear])
    # A box there that the source does not account for is this person, though badly matched.
    target_group = groupings[target].group
    unmatched = window.seen[target][(target_group >= 0) & ~np.isin(target_group, group)]
    i, j = equal_pairs(projected.frame, unmatched.frame)
    occupied = boxes.paired_iou(projected.box[i], unmatched.box[j]) >= _OCCUPIED_IOU
    free = np.bincount(i, occupied, len(projected)) == 0
    return projected[free], group[clear][free]
