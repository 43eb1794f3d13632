"""How many of the faces that weakened models miss lie at the front of the queue of doubts."""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from benchmarks import scoring
from benchmarks.remembering import RememberingModels
from benchmarks.weakening import WAYS, Weakened
from orveil.core.doubts import Doubt
from orveil.core.frame import Perception
from orveil.core.progress import Progress
from orveil.core.settings import Timing
from orveil.media import inputs
from orveil.pipeline import runs
from orveil.pipeline.doubting import doubts_of
from orveil.work import folder

SHARES = (0.05, 0.1, 0.2, 0.5)  # of camera time
STRENGTHS = {"unsure": 1.0}
_SHORTEST_SPAN = 0.5  # seconds, for the oracle
_SLACK = 1e-6


@dataclass(frozen=True)
class Reviewed:
    """One camera. `times` and `missed`: for each frame."""

    times: np.ndarray
    missed: np.ndarray
    doubts: list[Doubt]


def in_queue_order(cameras: list[Reviewed]) -> np.ndarray:
    """The misses in each frame, in the order that the queue first shows the frames.

    Frames that no doubt holds come last, and share the misses that are left evenly.
    """
    unseen = [np.ones(len(camera.times), bool) for camera in cameras]
    queue = [(doubt, n) for n, camera in enumerate(cameras) for doubt in camera.doubts]
    shown = []
    for doubt, n in sorted(queue, key=lambda entry: -entry[0].weight):
        times = cameras[n].times
        new = unseen[n] & (times >= doubt.start - _SLACK) & (times <= doubt.end + _SLACK)
        shown.append(cameras[n].missed[new])
        unseen[n] &= ~new
    rest = np.concatenate([c.missed[left] for c, left in zip(cameras, unseen, strict=True)])
    return np.concatenate([*shown, np.full(len(rest), rest.sum() / max(len(rest), 1))])


def found_within(order: np.ndarray, share: float) -> float:
    return float(order[: int(share * len(order))].sum() / max(order.sum(), 1))


def best_within(cameras: list[Reviewed], share: float) -> float:
    """The most that any choice of spans can hold, if it knows the misses."""
    shortest = round(_SHORTEST_SPAN / np.median(np.diff(cameras[0].times)))
    budget = int(share * sum(len(camera.times) for camera in cameras))
    # By the length of the span in hand (0: none, the last: long enough) and the frames spent.
    best = np.full((shortest + 1, budget + 1), -np.inf)
    best[0] = 0
    for camera in cameras:
        for missed in camera.missed:
            before, best = best, np.full_like(best, -np.inf)
            best[0] = np.maximum(before[0], before[-1])
            best[1:, 1:] = before[:-1, :-1] + missed
            best[-1, 1:] = np.maximum(best[-1, 1:], before[-1, :-1] + missed)
        best[0], best[1:] = np.maximum(best[0], best[-1]), -np.inf
    return float(best[0, -1] / max(sum(camera.missed.sum() for camera in cameras), 1))


def reviewed(footage: Path, models: Perception, runs_folder: Path) -> list[Reviewed]:
    output, work = runs_folder / "covered", runs_folder / "work"
    job = runs.Job.of({"output": output, "work": work, "color": scoring.MAGENTA})
    cameras = inputs.cameras(sorted(footage.glob("*.mp4")), Timing())
    runs.run(cameras, runs.Job(**vars(job) | {"models": lambda: models}), Progress())
    labels = json.loads((footage / "faces.json").read_text())
    with folder.opened(work) as opened:
        return [
            Reviewed(*_misses(view.camera.name, labels, output), doubts_of(view, Progress()))
            for view in opened.finished_cameras()
        ]


def _misses(name: str, labels: scoring.Labels, output: Path) -> tuple[np.ndarray, np.ndarray]:
    with av.open(output / f"{name}.mp4") as container:
        times = np.array([frame.time for frame in container.decode(video=0)])
    faces = labels[name]
    frame_of = np.sort([int(number) for number, own in faces.items() for _ in own])
    clear = scoring.score({name: faces}, output).shares < scoring.HIDDEN_FROM
    return times - times[0], np.bincount(frame_of[clear], minlength=len(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--footage", type=Path, default=Path("../shared/data/terrace/crowded"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs/queue"))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(STRENGTHS))
    parser.add_argument("--strength", type=float, help="in place of each way's own")
    parser.add_argument("--count", action="store_true", help="only the misses, to set a strength")
    args = parser.parse_args()

    real = RememberingModels(args.runs / "answers")
    firsts = " | ".join(f"First {share:.0%} (best possible)" for share in SHARES)
    print(f"| Weakening | Missed | Doubts | {firsts} |\n{'|---' * (3 + len(SHARES))}|")
    for way in args.ways:
        strength = args.strength or STRENGTHS[way]
        cameras = reviewed(args.footage, Weakened(real, way, strength), args.runs / way)
        cells = [f"{way} {strength:g}", sum(camera.missed.sum() for camera in cameras)]
        if not args.count:
            order = in_queue_order(cameras)
            cells.append(sum(len(camera.doubts) for camera in cameras))
            cells += [
                f"{found_within(order, s):.0%} ({best_within(cameras, s):.0%})" for s in SHARES
            ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
