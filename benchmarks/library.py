"""Compares `Anonymizer.video` with `orveil anonymize`, on Terrace's cameras one at a time."""

import argparse
import json
import os
import time
from itertools import islice
from pathlib import Path

import av
import numpy as np

import orveil
from benchmarks import scoring, tools

FPS = 25


def cover(anonymizer: orveil.Anonymizer, source: Path, count: int, target: Path) -> None:
    """Encodes as the command does, since the scorer judges pixels."""
    with av.open(source) as video, av.open(target, "w") as output:
        stream = output.add_stream("libx264", FPS, {"crf": "18", "preset": "superfast"})
        stream.width, stream.height = video.streams.video[0].width, video.streams.video[0].height
        frames = (one.to_ndarray(format="rgb24") for one in islice(video.decode(video=0), count))
        for rgb in anonymizer.video(frames, fps=FPS):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        output.mux(stream.encode(None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs"))
    parser.add_argument("--seconds", type=int, default=12)
    args = parser.parse_args()

    folder, runs, count = args.data / "terrace/crowded", args.runs / "library", args.seconds * FPS
    sources, labels = sorted(folder.glob("*.mp4")), json.loads((folder / "faces.json").read_text())
    labels = {
        stem: {n: f for n, f in own.items() if int(n) < count} for stem, own in labels.items()
    }
    orveil.Anonymizer()  # converts the models, which neither way should be charged for

    tools.orveil(sources, runs / "command", "--no-cross-view", "--end", args.seconds)
    seconds, start = {"command": sum(os.times()[2:4])}, time.process_time()
    (runs / "video").mkdir(exist_ok=True)
    anonymizer = orveil.Anonymizer(color=scoring.MAGENTA)
    for source in sources:
        cover(anonymizer, source, count, runs / "video" / source.name)
    seconds["video"] = time.process_time() - start

    print("| Way | Faces hidden | Masked | Flicker | CPU time |\n|---|---|---|---|---|")
    for way, spent in seconds.items():
        flicker = np.mean([scoring.flicker(runs / way / source.name) for source in sources])
        score, ratio = scoring.score(labels, runs / way), spent / seconds["command"]
        print(f"| {way} | {score} | {flicker:.2f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
