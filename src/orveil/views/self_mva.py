"""Self-MVA (Chen et al.): a network learns where a box is in the room by telling, of two cameras'
pictures, whether they were taken at the same time.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn import functional

from orveil.core.progress import Progress
from orveil.core.settings import Association


@dataclass(frozen=True)
class Preset:
    """`alpha`: the weight of appearance. `apart`: the instants between a negative pair."""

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
    apart: tuple[int, int] = (5, 20)
    slower_from: float = 0.75  # of the epochs, when the rate falls to a tenth


PRESETS = {
    # The paper's text gives neither the batch nor the frequencies' first scale.
    Association.PAPER: Preset(128, 1.0, True, 256, alpha=0.5, epochs=160, batch=8, rate=1e-4),
    Association.SMALL: Preset(16, 0.3, False, 32, alpha=0.0, epochs=60, batch=16, rate=4e-3),
}


@dataclass(frozen=True)
class Instant:
    """The boxes of all cameras at one time. `corners`: (n, 4), from 0 to 1.

    `tracked` boxes are the queries, and all are the gallery. `appearance`: unit vectors, of no
    length where there is no video.
    """

    corners: np.ndarray
    camera: np.ndarray
    tracked: np.ndarray
    appearance: np.ndarray


class Encoder(nn.Module):
    def __init__(self, preset: Preset, cameras: int) -> None:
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

    def encoded(self, instants: list[Instant]) -> tuple[Tensor, Tensor]:
        """The boxes' geometric features, and the error of mapping them back to the boxes."""
        corners = torch.tensor(np.concatenate([i.corners for i in instants]), dtype=torch.float32)
        features = self(corners, torch.tensor(np.concatenate([i.camera for i in instants])))
        return functional.normalize(features), functional.l1_loss(self.back(features), corners)

    def distances(self, a: Instant, b: Instant, likeness: np.ndarray) -> np.ndarray:
        """From 0 to 2, between the boxes of `a` and `b`. `likeness`: their features' products."""
        looks = np.sqrt((2 - 2 * a.appearance @ b.appearance.T).clip(0))
        alpha = self.alpha(a)
        return alpha * looks + (1 - alpha) * np.sqrt((2 - 2 * likeness).clip(0))

    def alpha(self, instant: Instant) -> float:
        return self.preset.alpha if instant.appearance.shape[1] else 0.0


def matches(a: Instant, b: Instant, distances: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """For each ordered pair of cameras, the Hungarian matches (2, m) of queries to the gallery."""
    cameras = np.union1d(a.camera, b.camera).tolist()
    queries = {c: np.flatnonzero((a.camera == c) & a.tracked) for c in cameras}
    gallery = {c: np.flatnonzero(b.camera == c) for c in cameras}
    found = {}
    for p, q in permutations(cameras, 2):
        if len(queries[p]) and len(gallery[q]):
            i, j = linear_sum_assignment(distances[queries[p]][:, gallery[q]])
            found[p, q] = np.array([queries[p][i], gallery[q][j]])
    return found


def loss(encoder: Encoder, anchors: list[Instant], others: list[Instant]) -> Tensor:
    """A camera's picture must be nearer to another's at the same time than at the other time."""
    instants = [*anchors, *others]
    units, reprojection = encoder.encoded(instants)
    starts = np.cumsum([0, *(len(instant.camera) for instant in instants)])
    fixed = np.split(units.detach().numpy(), starts[1:-1])
    rows, values = [], []  # the matches of each picture pair: same time, other time, same time...
    for n, now in enumerate(anchors):
        times = n, len(anchors) + n
        tables = [encoder.distances(now, instants[t], fixed[n] @ fixed[t].T) for t in times]
        found = [matches(now, instants[t], table) for t, table in zip(times, tables, strict=True)]
        for cameras in sorted(found[0].keys() & found[1].keys()):
            for t, table, (i, j) in zip(times, tables, (f[cameras] for f in found), strict=True):
                rows.append([starts[n] + i, starts[t] + j])
                values.append(table[i, j])
    if not rows:
        return reprojection

    # Of a match's distance only the geometric part has a gradient, so only that is taken anew.
    query, gallery = (units.index_select(0, index) for index in torch.tensor(np.hstack(rows)))
    geometry = (1 - encoder.alpha(anchors[0])) * (query - gallery).norm(dim=1)
    distances = torch.tensor(np.hstack(values)).float() + geometry - geometry.detach()
    counts = torch.tensor(list(map(len, values)))
    sums = torch.zeros(len(counts)).index_add(0, torch.repeat_interleave(counts), distances)
    near, far = (sums / counts).view(-1, 2).T
    return functional.relu(near - far + encoder.preset.margin).mean() + reprojection


def trained(instants: list[Instant], cameras: int, preset: Preset, progress: Progress) -> Encoder:
    """`instants` are in order of time, and more than twice `preset.apart[0]`."""
    rng = np.random.default_rng(0)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        encoder = Encoder(preset, cameras)
    optimizer = torch.optim.Adam(encoder.parameters(), preset.rate, fused=True)
    slower = torch.optim.lr_scheduler.MultiStepLR(
        optimizer, [round(preset.slower_from * preset.epochs)]
    )
    for _ in progress.through("Training Self-MVA", range(preset.epochs)):
        order = rng.permutation(len(instants))
        for anchors in np.array_split(order, -(-len(order) // preset.batch)):
            others = [_another(anchor, len(instants), preset, rng) for anchor in anchors]
            optimizer.zero_grad()
            loss(encoder, [instants[n] for n in anchors], [instants[n] for n in others]).backward()
            optimizer.step()
        slower.step()
    return encoder.eval()


def _another(anchor: int, count: int, preset: Preset, rng: np.random.Generator) -> int:
    steps = np.arange(preset.apart[0], preset.apart[1] + 1)
    choices = anchor + np.concatenate([steps, -steps])
    return int(rng.choice(choices[(choices >= 0) & (choices < count)]))
