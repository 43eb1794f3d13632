"""The paper's association: every Hungarian match of Self-MVA is accepted, instant by instant."""

from dataclasses import replace

import numpy as np
import torch

from orveil.core import boxes
from orveil.core.progress import Progress
from orveil.core.tables import Described, Detections, Origin, rows_by
from orveil.views import grouping, sampling, self_mva
from orveil.views.fitting import LEAST_INSTANTS
from orveil.views.grouping import Scores
from orveil.views.sampling import View
from orveil.views.self_mva import Encoder, Instant, Preset
from orveil.views.window import SAME_BODY, Expected, Verdict, Window, doubles


class ByNetwork:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder

    @staticmethod
    def learned(views: list[View], preset: Preset, progress: Progress) -> "ByNetwork | None":
        """None if there is too little footage."""
        span = min(v.offset for v in views), max(v.end for v in views) + 1e-3
        runs = sampling.runs_within(views, *span)
        times = max((sampling.instants_within(view, *runs) for view in views), key=len)
        window = Window(views, [view.during(*runs) for view in views], times, len(times))
        instants = [now for now, _ in _instants(window) if len(set(now.camera)) > 1]
        if len(instants) < LEAST_INSTANTS:
            return None
        return ByNetwork(self_mva.trained(instants, len(views), preset, progress))

    @torch.inference_mode()
    def judge(self, window: Window) -> list[Verdict]:
        found = [np.zeros(len(seen), bool) for seen in window.seen]
        scores = []
        for now, rows in _instants(window):
            units = self._encoder.encoded([now])[0].numpy()
            distances = self._encoder.distances(now, now, units @ units.T)
            for (p, q), (i, j) in self_mva.matches(now, now, distances).items():
                found[q][rows[j]] = True
                scores.append(Scores(p, q, rows[i], rows[j], 2 - distances[i, j]))
        merged = [
            replace(seen, accepted=_merged(seen, seen.accepted, associated))
            for seen, associated in zip(window.seen, found, strict=True)
        ]
        costs = [np.where(seen.accepted, 0.0, grouping.NEVER) for seen in merged]
        return grouping.verdicts(merged, window.core, scores, costs)

    def expect(self, window: Window, verdicts: list[Verdict], camera: int) -> Expected:
        """Nowhere: the paper only picks among the boxes that there are."""
        return Expected(Detections.empty(), np.empty(0, int))


def _instants(window: Window) -> list[tuple[Instant, np.ndarray]]:
    """Each instant that has boxes, and their rows in their cameras' `seen`."""
    parts = []
    for camera, (view, seen) in enumerate(zip(window.views, window.seen, strict=True)):
        rows = np.flatnonzero(
            (seen.frame < window.core) & (seen.accepted | (seen.origin != Origin.FILLED))
        )
        source = window.watched[camera].rows
        looks = source.appearance if isinstance(source, Described) else np.empty((len(source), 0))
        corners = seen.box[rows] / np.tile(view.size, 2)
        cameras = np.full(len(rows), camera)
        parts.append(
            (seen.frame[rows], rows, corners, cameras, seen.accepted[rows], looks[seen.row[rows]])
        )
    frame, rows, corners, cameras, tracked, looks = map(np.concatenate, zip(*parts, strict=True))
    return [
        (Instant(corners[n], cameras[n], tracked[n], looks[n].astype(np.float32)), rows[n])
        for _, n in rows_by(frame)
    ]


def _merged(seen: Detections, tracked: np.ndarray, associated: np.ndarray) -> np.ndarray:
    """The tracked boxes, and the associated ones that survive non-maximum suppression."""
    kept = tracked.copy()
    new = np.flatnonzero(associated & ~tracked & ~doubles(seen, seen[tracked]))
    for _, now in rows_by(seen.frame[new]):
        rows = new[now]
        kept[rows[boxes.suppress(seen.box[rows], seen.score[rows], SAME_BODY)]] = True
    return kept
