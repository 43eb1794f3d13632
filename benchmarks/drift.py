"""How well the offset is followed: labelled boxes, with the last camera's clock made faulty."""

import argparse
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks import pairs
from orveil.core.interpolation import KeyframeTracks
from orveil.core.progress import Progress
from orveil.core.settings import Association
from orveil.core.tables import Frames, Origin, Tracks
from orveil.multiview import association
from orveil.multiview.pair_sampling import TrackedCamera
from orveil.pipeline import box_stages

SCORE = 0.9


@dataclass(frozen=True)
class Fault:
    """`slow`: by what share the clock is. `lost`: seconds missing, by when they begin in truth."""

    slow: float = 0.0
    lost: dict[float, float] = field(default_factory=dict)

    def recorded(self, true: np.ndarray) -> np.ndarray:
        """The camera's own time for these moments, and NaN for those that it missed."""
        own = true.astype(float)
        for start, seconds in self.lost.items():
            own[true >= start] -= seconds
            own[(true >= start) & (true < start + seconds)] = np.nan
        return own * (1 - self.slow)


def view(name: str, size: tuple[int, int], rows: np.ndarray, own: np.ndarray) -> TrackedCamera:
    """`rows`: (frame, id, x1, y1, x2, y2), in order. `own`: each frame's time, or NaN."""
    rows = rows[~np.isnan(own[rows[:, 0].astype(int)])]
    frame, keys, sure = rows[:, 0].astype(int), np.flatnonzero(~np.isnan(own)), np.ones(len(rows))
    score, origin = sure * SCORE, sure * Origin.DETECTED
    tracks = Tracks(frame, own[frame], rows[:, 2:], score, rows[:, 1], origin, accepted=sure)
    watched = KeyframeTracks(tracks, Frames(keys, own[keys], np.ones(len(keys))))
    return TrackedCamera.in_memory(name, size, watched, float(np.median(np.diff(own[keys]))))


def learned(views: list[TrackedCamera]) -> association.AssociationModel:
    way, wording = Association.MIXTURE, box_stages.SecondsFormat()
    return association.fit_associator(views, way, box_stages.MAX_CLOCK_ERROR, wording, Progress())


def errors(views: list[TrackedCamera], owns: list[np.ndarray]) -> np.ndarray:
    """At each moment, the seconds between the two cameras that are placed furthest apart."""
    placed = np.array([view.clock.to_shared(own) for view, own in zip(views, owns, strict=True)])
    return np.ptp(placed[:, ~np.isnan(placed).any(axis=0)], axis=0)


def _labels(folders: list[Path], stride: int) -> list[np.ndarray]:
    """Each camera's rows from one folder after another, at every `stride`th frame."""
    cameras, start = [], 0
    for folder in folders:
        parts = list(pairs.read(folder / "bodies").values())
        cameras.append([rows[:, :6] + np.array([start - 1, 1, 0, 0, 0, 0]) for rows in parts])
        start += max(rows[:, 0].max() for rows in parts)
    whole = [np.concatenate(parts) for parts in zip(*cameras, strict=True)]
    kept = [rows[rows[:, 0] % stride == 0] for rows in whole]
    return [
        np.column_stack([r[:, 0] // stride, r[:, 1:4], r[:, 2:4] + r[:, 4:]])[r[:, 0].argsort()]
        for r in kept
    ]


def _to_and_fro(rows: np.ndarray, frames: int, turns: int) -> np.ndarray:
    back = np.column_stack([frames - 1 - rows[:, 0], rows[:, 1:]])[::-1]
    ahead = np.eye(6)[0] * frames
    return np.concatenate([(back if turn % 2 else rows) + turn * ahead for turn in range(turns)])


def _roughened(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As from a poor detector: a second missed here and there, loose sides, and half bodies."""
    second, person = (rows[:, 0] // 5).astype(int), rows[:, 1].astype(int)
    rows = rows[(rng.random((second.max() + 1, person.max() + 1)) > 0.2)[second, person]]
    rows[:, 2:] += rng.normal(0, 0.1, (len(rows), 4)) * (rows[:, 4:5] - rows[:, 2:3])
    half = rng.random(len(rows)) < 0.15
    rows[half, 5] = (rows[half, 3] + rows[half, 5]) / 2
    return rows


@dataclass(frozen=True)
class _Set:
    folders: tuple[str, ...]
    size: tuple[int, int]
    stride: int
    step: float
    cameras: int
    turns: int = 1
    rough: bool = False


_TERRACE = ("terrace/early", "terrace/crowded"), (360, 288), 5, 0.2
_SHORT = [Fault(), Fault(0, {40: 3}), Fault(0.01, {40: 3})]
_LONG = [Fault(), Fault(0.001), Fault(0.001, {950: 1, 1850: 4, 2750: 20})]
_SETS = {
    "terrace": (_Set(*_TERRACE, 4), _SHORT),
    "terrace-rough": (_Set(*_TERRACE, 4, rough=True), _SHORT),
    "hour": (_Set(*_TERRACE, 2, turns=40), _LONG),
    "hour-rough": (_Set(*_TERRACE, 2, turns=40, rough=True), _LONG),
    "wildtrack": (
        _Set(("wildtrack",), (1920, 1080), 1, 0.5, 3),
        [Fault(), Fault(0, {100: 3}), Fault(0.005, {100: 3})],
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--sets", nargs="+", choices=_SETS, default=list(_SETS))
    args = parser.parse_args()
    print("| Set | Fault | Median error | 95% under | Over 0.5 s | CPU | Notices |")
    print("|---" * 7 + "|")
    for name in args.sets:
        made, faults = _SETS[name]
        cameras = _labels([args.data / f for f in made.folders], made.stride)[: made.cameras]
        frames = int(max(rows[-1, 0] for rows in cameras)) + 1
        cameras = [_to_and_fro(rows, frames, made.turns) for rows in cameras]
        rng = np.random.default_rng(0)
        cameras = [_roughened(rows, rng) if made.rough else rows for rows in cameras]
        true = np.arange(frames * made.turns) * made.step
        for fault in faults:
            owns = [*[true] * (made.cameras - 1), fault.recorded(true)]
            views = [view(f"cam{n}", made.size, cameras[n], own) for n, own in enumerate(owns)]
            begun = time.process_time()
            found = learned(views)
            seconds, off = time.process_time() - begun, errors(found.cameras, owns)
            cells = [fault, *(f"{n:.2f} s" for n in np.quantile(off, (0.5, 0.95)))]
            cells += [f"{(off > 0.5).mean():.1%}", f"{seconds:.0f} s"]
            print(f"| {name}", *cells, " ".join(found.sync[0].notices) + " |", sep=" | ")


if __name__ == "__main__":
    main()
