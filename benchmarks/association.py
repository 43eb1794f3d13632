"""Association on box files: pair F1, cameras shifted in time, fitting time, and recovery."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import pairs
from orveil.core.progress import Progress
from orveil.core.settings import Association
from orveil.evaluation.evaluator import evaluate
from orveil.evaluation.metrics import EvalPart, EvalSettings
from orveil.runners.associate import associate_files

SIZES = {"mvor": "640x480", "terrace/crowded": "360x288", "wildtrack": "1920x1080"}
SHIFTS = (("terrace/crowded", 25), ("terrace/crowded", 120), ("terrace/crowded", 300), ("mvor", 50))


def pair_f1(data: Path, scratch: Path, args: argparse.Namespace) -> None:
    print("| Set | Association | Pair F1 | Whole command |\n|---|---|---|---|")
    for way in args.ways:
        for name in args.sets:
            joined = pairs.measure(data / name / "bodies", SIZES[name], scratch, way)
            print(f"| {name} | {way} | {joined.f1:.3f} | {joined.seconds:.0f} s |", flush=True)


def shifted(data: Path, scratch: Path, _: argparse.Namespace) -> None:
    print("| Set | Last camera late by | Pair F1 | Notices |\n|---|---|---|---|")
    for name, frames in SHIFTS:
        joined = pairs.measure(data / name / "bodies", SIZES[name], scratch, late=frames)
        print(f"| {name} | {frames} frames | {joined.f1:.3f} | {' '.join(joined.notices)} |")


class _Stopwatch(Progress):
    def __init__(self) -> None:
        self.begun: dict[str, float] = {}

    def begin(self, task: str, total: float) -> None:
        self.begun[task] = time.perf_counter()


def fitting(data: Path, scratch: Path, _: argparse.Namespace) -> None:
    """Longer recordings are the labelled 30 s at five frames a second, played to and fro."""
    print("| Four cameras | Fitting |\n|---|---|")
    for turns in (1, 10, 120):
        for name, rows in pairs.read(data / "terrace/crowded/bodies").items():
            rows = rows[rows[:, 0] % 5 == 1, :7]
            parts = [rows.copy() for _ in range(turns)]
            for turn, part in enumerate(parts):
                part[:, 0] = 750 * turn + (747 - part[:, 0] if turn % 2 else part[:, 0])
            np.savetxt(scratch / name, np.concatenate(parts), "%.10g", ",")
        files = sorted(scratch.glob("*.txt"))
        associate_files(
            files, (360, 288), scratch / "joined", Association.MIXTURE, watch := _Stopwatch()
        )
        seconds = watch.begun["Joining the cameras"] - watch.begun["Relating the cameras"]
        print(f"| {turns / 2:g} min | {seconds:.0f} s |", flush=True)


def recovery(data: Path, scratch: Path, args: argparse.Namespace) -> None:
    """Every box that is kept, beside the best threshold that is at least as precise."""
    found, truth = data / "mvor/detections", data / "mvor/bodies"
    plain = evaluate(found, truth, EvalSettings()).parts[EvalPart.BODY].curve
    print("| Association | Precision | Recall | A threshold's recall |\n|---|---|---|---|")
    for way in args.ways:
        folder, _, _ = pairs.associate(pairs.read(found), SIZES["mvor"], scratch, way)
        ours = evaluate(folder, truth, EvalSettings()).parts[EvalPart.BODY].curve
        precision, recall = ours.precision[-1], ours.recall[-1]
        rival = plain.recall[plain.precision >= precision].max()
        print(f"| {way} | {precision:.3f} | {recall:.3f} | {rival:.3f} |", flush=True)


PARTS = {"pairs": pair_f1, "shifted": shifted, "fitting": fitting, "recovery": recovery}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sets", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--ways", nargs="+", choices=list(Association), default=["mixture"])
    args = parser.parse_args()
    for part in args.parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](args.data, Path(scratch), args)
        print()


if __name__ == "__main__":
    main()
