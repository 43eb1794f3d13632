"""How many of the faces that weakened models miss lie at the front of the queue of doubts."""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import av
import numpy as np

from benchmarks import scoring
from benchmarks.remembering import RememberingModels
from benchmarks.weakening import WAYS, Weakened
from orveil.core.progress import Progress
from orveil.core.protocols import Models
from orveil.core.records import Doubt
from orveil.core.settings import RunSettings, TimingSettings
from orveil.io.media import inputs
from orveil.redaction.camera_doubts import find_doubts
from orveil.redaction.doubt_grouping import group_doubts
from orveil.runners import offline
from orveil.store import work_folder

SHARES = (0.05, 0.1, 0.2, 0.5)  # of camera time
# Each way is made stronger, step by step, until it misses enough. The queue has no say in that.
STEPS = {
    "unsure": (2, 3, 4, 5, 6, 8, 10, 14, 20, 30),
    "patchy": [twentieths / 20 for twentieths in range(4, 20)],
    "blurred": (24, 32, 48, 64, 96),
}
_FIRST_TRIED = {"unsure": 8, "patchy": 0.2, "blurred": 24}  # only saves time
_ENOUGH_MISSED = 100
_SHORTEST_SPAN = 0.5  # seconds, for the oracle
_SLACK = 1e-6


@dataclass(frozen=True)
class Reviewed:
    """`times` and `missed`: for each camera's frames. `queue`: each doubt's (camera, span)s."""

    times: list[np.ndarray]
    missed: list[np.ndarray]
    queue: list[list[tuple[int, Doubt]]]

    @property
    def spans(self) -> list[tuple[int, Doubt]]:
        """In the order in which they are played: all of one doubt's, and then the next one's."""
        return [pair for group in self.queue for pair in group]


def _played(run: Reviewed) -> tuple[np.ndarray, np.ndarray]:
    """The misses in each frame that a span with a place holds, in order, and in the other ones."""
    unseen, shown = [np.ones(len(times), bool) for times in run.times], [np.empty(0)]
    for n, span in run.spans:
        if span.box:
            during = (run.times[n] >= span.start - _SLACK) & (run.times[n] <= span.end + _SLACK)
            shown.append(run.missed[n][unseen[n] & during])
            unseen[n] &= ~during
    rest = [own[left] for own, left in zip(run.missed, unseen, strict=True)]
    return np.concatenate(shown), np.concatenate(rest)


def in_queue_order(run: Reviewed) -> np.ndarray:
    """The misses in each frame, in the order that the queue first shows the frames.

    Frames that no doubt with a place holds come last, and share the misses that are left evenly.
    """
    shown, rest = _played(run)
    return np.concatenate([shown, np.full(len(rest), rest.sum() / max(len(rest), 1))])


def found_within(order: np.ndarray, share: float) -> float:
    return float(order[: int(share * len(order))].sum() / max(order.sum(), 1))


def best_within(run: Reviewed, share: float) -> float:
    """The most that any choice of spans can hold, if it knows the misses."""
    shortest = round(_SHORTEST_SPAN / np.median(np.diff(run.times[0])))
    budget = int(share * sum(map(len, run.times)))
    # By the length of the span in hand (0: none, the last: long enough) and the frames spent.
    best = np.full((shortest + 1, budget + 1), -np.inf)
    best[0] = 0
    for camera in run.missed:
        for missed in camera:
            before, best = best, np.full_like(best, -np.inf)
            best[0] = np.maximum(before[0], before[-1])
            best[1:, 1:] = before[:-1, :-1] + missed
            best[-1, 1:] = np.maximum(best[-1, 1:], before[-1, :-1] + missed)
        best[0], best[1:] = np.maximum(best[0], best[-1]), -np.inf
    return float(best[0, -1] / max(sum(map(np.sum, run.missed)), 1))


def reviewed(footage: Path, models: Models, runs_folder: Path) -> Reviewed:
    output, work = runs_folder / "covered", runs_folder / "work"
    job = offline.OfflineJob.create(
        output, RunSettings.from_flags(work=work, color=scoring.MAGENTA)
    )
    cameras = inputs.load_cameras(sorted(footage.glob("*.mp4")), TimingSettings())
    offline.run_recording(cameras, replace(job, models=lambda: models), Progress())
    labels = json.loads((footage / "faces.json").read_text())
    times, missed = zip(*(_misses(camera.name, labels, output) for camera in cameras), strict=True)
    with work_folder.open_work(work) as opened:
        spans = [find_doubts(results, Progress()) for results in opened.finished_cameras()]
    return Reviewed(list(times), list(missed), group_doubts(spans))


def weakest_that_misses(
    steps: Sequence[float], first: float, run_at: Callable[[float], Reviewed]
) -> tuple[float, Reviewed]:
    """The step that misses enough while the one before does not, sought from `first` outward."""
    run_at = cache(run_at)

    def is_enough(step: int) -> bool:
        return sum(map(np.sum, run_at(steps[step]).missed)) >= _ENOUGH_MISSED

    step = steps.index(first)
    while step < len(steps) - 1 and not is_enough(step):
        step += 1
    while step > 0 and is_enough(step - 1):
        step -= 1
    return steps[step], run_at(steps[step])


def _misses(name: str, labels: scoring.Labels, output: Path) -> tuple[np.ndarray, np.ndarray]:
    with av.open(output / f"{name}.mp4") as container:
        times = np.array([frame.time for frame in container.decode(video=0)])
    faces = labels[name]
    frame_of = np.sort([int(number) for number, own in faces.items() for _ in own])
    clear = scoring.score({name: faces}, output).shares < scoring.HIDDEN_FROM
    return times - times[0], np.bincount(frame_of[clear], minlength=len(times))


def _row(name: str, run: Reviewed) -> str:
    order, minutes = in_queue_order(run), sum(times[-1] for times in run.times) / 60
    cells = [name, f"{order.sum():.0f}", f"{len(run.queue) / minutes:.0f}"]
    cells.append(f"{len(run.spans) / minutes:.0f}")
    if order.any():
        cells.append(f"{_played(run)[0].sum() / order.sum():.0%}")
        cells += [f"{found_within(order, s):.0%} ({best_within(run, s):.0%})" for s in SHARES]
        cells.append(f"{found_within(order, 0.1) / max(best_within(run, 0.1), _SLACK):.0%}")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--footage", type=Path, default=Path("../shared/data/terrace/crowded"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs/queue"))
    parser.add_argument("--ways", nargs="+", choices=["none", *WAYS], default=["none", *WAYS])
    args = parser.parse_args()

    columns = ["Weakening", "Missed", "Doubts a camera-minute", "Spans", "Missed in any span"]
    columns += [f"First {share:.0%} (best possible)" for share in SHARES]
    columns.append("First 10%, of the best possible")
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    real = RememberingModels(args.runs / "answers")

    def run_at(way: str, strength: float) -> Reviewed:
        models = Weakened(real, WAYS[way](strength))
        return reviewed(args.footage, models, args.runs / f"{way}-{strength}")

    for way in args.ways:
        if way == "none":
            print(_row(way, reviewed(args.footage, real, args.runs / way)), flush=True)
        else:
            strength, run = weakest_that_misses(STEPS[way], _FIRST_TRIED[way], partial(run_at, way))
            print(_row(f"{way} {strength:g}", run), flush=True)


if __name__ == "__main__":
    main()
