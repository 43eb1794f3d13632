"""Self-MVA (Chen et al.): the paper's self-supervised network and its associator."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn import functional

from orveil.core import boxes
from orveil.core.progress import Progress
from orveil.core.settings import Association
from orveil.core.tables import Detections, Embeddings, Origin, rows_by
from orveil.multiview import box_grouping, pair_sampling
from orveil.multiview.box_grouping import BoxGroups, PairScores, PredictedBoxes, TimeWindow
from orveil.multiview.pair_sampling import TrackedCamera
from orveil.multiview.relation_fit import MIN_INSTANTS


@dataclass(frozen=True)
class MvaPreset:
    """Hyperparameters. `alpha` weights appearance; `negative_gap` is a range of instants."""

    frequencies: int
    frequency_scale: float
    learned_frequencies: bool
    camera_size: int
    alpha: float
    epochs: int
    batch: int
    rate: float
    blocks: int = 3
    margin: float = 1.0
    negative_gap: tuple[int, int] = (5, 20)
    decay_from: float = 0.75  # of the epochs, when the rate falls to a tenth


PRESETS = {
    # The paper's text gives neither the batch nor the frequencies' first scale.
    Association.PAPER: MvaPreset(128, 1.0, True, 256, alpha=0.5, epochs=160, batch=8, rate=1e-4),
    Association.SMALL: MvaPreset(16, 0.3, False, 32, alpha=0.0, epochs=60, batch=16, rate=4e-3),
}


@dataclass(frozen=True)
class InstantBoxes:
    """The boxes of all cameras at one time, with `corners` (n, 4) from 0 to 1.

    The `tracked` boxes are the queries, and all boxes are the gallery. `appearance` holds unit
    vectors, and has no columns where there is no video.
    """

    corners: np.ndarray
    camera: np.ndarray
    tracked: np.ndarray
    appearance: np.ndarray


class MvaEncoder(nn.Module):
    def __init__(self, preset: MvaPreset, cameras: int) -> None:
        super().__init__()
        self.preset = preset
        width = 4 * preset.frequencies + preset.camera_size
        frequencies = torch.randn(2, preset.frequencies) * preset.frequency_scale
        self.frequencies = nn.Parameter(frequencies, requires_grad=preset.learned_frequencies)
        self.cameras = nn.Embedding(cameras, preset.camera_size)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width), nn.GELU())
            for _ in range(preset.blocks)
        )
        self.out = nn.Linear(width, width)
        self.back = nn.Linear(width, 4)

    def forward(self, corners: Tensor, camera: Tensor) -> Tensor:
        angles = (2 * torch.pi * corners.view(-1, 2, 2) @ self.frequencies).flatten(1)
        features = torch.cat([angles.sin(), angles.cos(), self.cameras(camera)], dim=1)
        for block in self.blocks:
            features = features + block(features)
        return self.out(features)

    def encode(self, instants: list[InstantBoxes]) -> tuple[Tensor, Tensor]:
        """Returns the boxes' unit geometric features, and their reprojection loss."""
        corners = torch.tensor(np.concatenate([i.corners for i in instants]), dtype=torch.float32)
        features = self(corners, torch.tensor(np.concatenate([i.camera for i in instants])))
        return functional.normalize(features), functional.l1_loss(self.back(features), corners)

    def distances(self, a: InstantBoxes, b: InstantBoxes, cosine: np.ndarray) -> np.ndarray:
        """Returns distances from 0 to 2 between the boxes, given their features' `cosine`."""
        appearance = np.sqrt((2 - 2 * a.appearance @ b.appearance.T).clip(0))
        alpha = self.alpha(a)
        return alpha * appearance + (1 - alpha) * np.sqrt((2 - 2 * cosine).clip(0))

    def alpha(self, instant: InstantBoxes) -> float:
        return self.preset.alpha if instant.appearance.shape[1] else 0.0


def match_cameras(
    a: InstantBoxes, b: InstantBoxes, distances: np.ndarray
) -> dict[tuple[int, int], np.ndarray]:
    """Returns Hungarian matches (2, m) of queries to gallery, for each ordered camera pair."""
    cameras = np.union1d(a.camera, b.camera).tolist()
    queries = {c: np.flatnonzero((a.camera == c) & a.tracked) for c in cameras}
    gallery = {c: np.flatnonzero(b.camera == c) for c in cameras}
    matches = {}
    for p, q in permutations(cameras, 2):
        if len(queries[p]) and len(gallery[q]):
            i, j = linear_sum_assignment(distances[queries[p]][:, gallery[q]])
            matches[p, q] = np.array([queries[p][i], gallery[q][j]])
    return matches


def sync_loss(
    encoder: MvaEncoder, anchors: list[InstantBoxes], others: list[InstantBoxes]
) -> Tensor:
    """Returns a triplet loss: two cameras must be closer at one time than at different times."""
    instants = [*anchors, *others]
    units, reprojection = encoder.encode(instants)
    starts = np.cumsum([0, *(len(instant.camera) for instant in instants)])
    fixed = np.split(units.detach().numpy(), starts[1:-1])
    rows, values = [], []  # the matches of each camera pair: same time, other time, same time...
    for n, now in enumerate(anchors):
        times = n, len(anchors) + n
        tables = [encoder.distances(now, instants[t], fixed[n] @ fixed[t].T) for t in times]
        matches = [match_cameras(now, instants[t], d) for t, d in zip(times, tables, strict=True)]
        for cameras in sorted(matches[0].keys() & matches[1].keys()):
            for t, table, (i, j) in zip(times, tables, (f[cameras] for f in matches), strict=True):
                rows.append([starts[n] + i, starts[t] + j])
                values.append(table[i, j])
    if not rows:
        return reprojection

    # Only the geometric part of a match's distance has a gradient, so only that is recomputed.
    query, gallery = (units.index_select(0, index) for index in torch.tensor(np.hstack(rows)))
    geometry = (1 - encoder.alpha(anchors[0])) * (query - gallery).norm(dim=1)
    distances = torch.tensor(np.hstack(values)).float() + geometry - geometry.detach()
    counts = torch.tensor(list(map(len, values)))
    sums = torch.zeros(len(counts)).index_add(0, torch.repeat_interleave(counts), distances)
    near, far = (sums / counts).view(-1, 2).T
    return functional.relu(near - far + encoder.preset.margin).mean() + reprojection


def train_encoder(
    instants: list[InstantBoxes], cameras: int, preset: MvaPreset, progress: Progress
) -> MvaEncoder:
    """Trains on `instants` in time order, more than twice `preset.negative_gap[0]` of them."""
    rng = np.random.default_rng(0)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        encoder = MvaEncoder(preset, cameras)
    optimizer = torch.optim.Adam(encoder.parameters(), preset.rate, fused=True)
    milestones = [round(preset.decay_from * preset.epochs)]
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, milestones)
    for _ in progress.through("Training Self-MVA", range(preset.epochs)):
        order = rng.permutation(len(instants))
        for anchors in np.array_split(order, -(-len(order) // preset.batch)):
            others = [_sample_negative(anchor, len(instants), preset, rng) for anchor in anchors]
            optimizer.zero_grad()
            loss = sync_loss(encoder, [instants[n] for n in anchors], [instants[n] for n in others])
            loss.backward()
            optimizer.step()
        scheduler.step()
    return encoder.eval()


def _sample_negative(anchor: int, count: int, preset: MvaPreset, rng: np.random.Generator) -> int:
    steps = np.arange(preset.negative_gap[0], preset.negative_gap[1] + 1)
    choices = anchor + np.concatenate([steps, -steps])
    return int(rng.choice(choices[(choices >= 0) & (choices < count)]))


class MvaAssociator:
    def __init__(self, encoder: MvaEncoder) -> None:
        self._encoder = encoder

    @staticmethod
    def train(
        cameras: list[TrackedCamera], preset: MvaPreset, progress: Progress
    ) -> "MvaAssociator | None":
        """Trains an associator, or returns None if there is too little footage."""
        span = min(c.offset for c in cameras), max(c.end for c in cameras) + 1e-3
        runs = pair_sampling.sample_runs(cameras, *span)
        times = max((pair_sampling.sample_instants(cam, *runs) for cam in cameras), key=len)
        window = TimeWindow(cameras, [cam.during(*runs) for cam in cameras], times, len(times))
        instants = [now for now, _ in _split_instants(window) if len(set(now.camera)) > 1]
        if len(instants) < MIN_INSTANTS:
            return None
        return MvaAssociator(train_encoder(instants, len(cameras), preset, progress))

    @torch.inference_mode()
    def associate(self, window: TimeWindow) -> list[BoxGroups]:
        matched = [np.zeros(len(dets), bool) for dets in window.seen]
        scores = []
        for now, rows in _split_instants(window):
            units = self._encoder.encode([now])[0].numpy()
            distances = self._encoder.distances(now, now, units @ units.T)
            for (p, q), (i, j) in match_cameras(now, now, distances).items():
                matched[q][rows[j]] = True
                scores.append(PairScores(p, q, rows[i], rows[j], 2 - distances[i, j]))
        merged = [
            replace(dets, accepted=_merge_boxes(dets, dets.accepted, associated))
            for dets, associated in zip(window.seen, matched, strict=True)
        ]
        costs = [np.where(dets.accepted, 0.0, box_grouping.REJECT_COST) for dets in merged]
        return box_grouping.group_window(merged, window.core, scores, costs)

    def predict_missing(
        self, window: TimeWindow, groupings: list[BoxGroups], camera: int
    ) -> PredictedBoxes:
        """Predicts nothing, since the paper only picks among existing boxes."""
        return PredictedBoxes(Detections.empty(), np.empty(0, int))


def _split_instants(window: TimeWindow) -> list[tuple[InstantBoxes, np.ndarray]]:
    """Returns each instant that has boxes, with their rows in `TimeWindow.seen`."""
    parts = []
    for index, (camera, dets) in enumerate(zip(window.cameras, window.seen, strict=True)):
        usable = dets.accepted | (dets.origin != Origin.FILLED)
        rows = np.flatnonzero((dets.frame < window.core) & usable)
        source = window.watched[index].rows
        embeds = source.appearance if isinstance(source, Embeddings) else np.empty((len(source), 0))
        corners = dets.box[rows] / np.tile(camera.size, 2)
        cameras, tracked = np.full(len(rows), index), dets.accepted[rows]
        parts.append((dets.frame[rows], rows, corners, cameras, tracked, embeds[dets.row[rows]]))
    frame, rows, corners, cameras, tracked, embeds = map(np.concatenate, zip(*parts, strict=True))
    return [
        (InstantBoxes(corners[n], cameras[n], tracked[n], embeds[n].astype(np.float32)), rows[n])
        for _, n in rows_by(frame)
    ]


def _merge_boxes(dets: Detections, tracked: np.ndarray, associated: np.ndarray) -> np.ndarray:
    """Returns a mask of the tracked boxes, and of the associated ones that survive NMS."""
    kept = tracked.copy()
    new = np.flatnonzero(associated & ~tracked & ~box_grouping.find_duplicates(dets, dets[tracked]))
    for _, now in rows_by(dets.frame[new]):
        rows = new[now]
        kept[rows[boxes.nms(dets.box[rows], dets.score[rows], box_grouping.BODY_NMS_IOU)]] = True
    return kept
