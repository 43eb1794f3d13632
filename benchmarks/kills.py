"""Kills `anonymize` at random moments, and fills its disk. Each rerun must end as if unbroken."""

import argparse
import random
import shutil
import subprocess
import sys
from dataclasses import fields
from hashlib import sha256
from pathlib import Path

import av

from benchmarks import tools
from orveil.redaction.cover_plan import CoverPlan
from orveil.store.work_folder import WorkFolder

SECONDS = 6  # of each camera: more than one chunk


def _frames(video: Path) -> list[tuple[float, str]]:
    with av.open(video) as container:
        return [(f.time, sha256(f.to_ndarray()).hexdigest()) for f in container.decode(video=0)]


def _covers(out: Path) -> list[list[bytes]]:
    return [
        [getattr(covers, column.name).tobytes() for column in fields(covers)]
        for plan in CoverPlan.load_all(WorkFolder(out.with_suffix(".work")))
        for _, covers in plan.by_frame()
    ]


class _Trials:
    def __init__(self, sources: list[Path], runs: Path) -> None:
        self._arguments = ["anonymize", *sources, "--end", SECONDS, "-o"]
        tools.said(*self._arguments, runs / "warm")  # the first run converts the models
        self.seconds = tools.said(*self._arguments, runs / "unbroken")[0]
        self.unbroken = runs / "unbroken"
        self._frames = {video.name: _frames(video) for video in self.unbroken.glob("*.mp4")}

    def broken(self, out: Path, kill_after: float | None = None) -> tuple[int | None, str]:
        """The exit code, None if it was killed, and the last thing that it said."""
        command = [sys.executable, "-m", "orveil", *map(str, self._arguments), str(out)]
        try:
            done = subprocess.run(command, capture_output=True, timeout=kill_after, check=False)
            code, said = done.returncode, done.stderr
        except subprocess.TimeoutExpired as killed:
            code, said = None, killed.stderr or b""
        return code, (said.decode().splitlines() or ["Starting..."])[-1]

    def is_sound(self, out: Path) -> bool:
        """It holds nothing but whole videos, and a report only once they are all there."""
        names = {str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()}
        videos = names - {"report.json"}
        return (videos == names or videos == set(self._frames)) and all(
            name in self._frames and _frames(out / name) == self._frames[name] for name in videos
        )

    def rerun_is_as_unbroken(self, out: Path) -> bool:
        tools.said(*self._arguments, out)
        is_whole = (out / "report.json").exists() and self.is_sound(out)
        return is_whole and _covers(out) == _covers(self.unbroken)


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _kill(trials: _Trials, out: Path, after: float) -> bool:
    code, said = trials.broken(out, after)
    while code == 0:  # this run was quicker than the unbroken one
        shutil.rmtree(out), shutil.rmtree(out.with_suffix(".work"))
        code, said = trials.broken(out, after := after - 0.5)
    return _row(f"Kill at {after:.1f} s", said, trials.is_sound(out), trials, out)


def _fill(trials: _Trials, disk: Path, room: int) -> bool:
    out, ballast = disk / f"room-{room}" / "out", disk / "ballast"
    ballast.write_bytes(bytes(shutil.disk_usage(disk).free - room))
    code, said = trials.broken(out)
    ballast.unlink()
    sound = code == 1 and trials.is_sound(out)
    passed = _row(f"Disk with {room // 1000} kB free", said, sound, trials, out)
    shutil.rmtree(out.parent)
    return passed


def _row(fault: str, said: str, sound: bool, trials: _Trials, out: Path) -> bool:
    same = trials.rerun_is_as_unbroken(out)
    print(f"| {fault} | {said} | {sound} | {same} |", flush=True)
    return sound and same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs"))
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--small-disk", type=Path, help="an empty disk of some MB, to be filled")
    args = parser.parse_args()
    if args.small_disk and shutil.disk_usage(args.small_disk).total > 1e9:
        parser.error("--small-disk must be a disk of its own, of at most 1 GB")

    runs = args.runs / "kills"
    shutil.rmtree(runs, ignore_errors=True)
    trials = _Trials(sorted((args.data / "terrace/crowded").glob("*.mp4")), runs)
    print(f"Unbroken: {trials.seconds:.1f} s\n")
    print("| Fault | Last words | OUT is sound | The rerun is as unbroken |\n|---|---|---|---|")
    chance, share = random.Random(0), trials.seconds / args.kills
    # One in each equal share of the run, so that the short stages are met too.
    passed = [
        _kill(trials, runs / str(n), (n + chance.random()) * share) for n in range(args.kills)
    ]
    if args.small_disk:
        work, out = _size(trials.unbroken.with_suffix(".work")), _size(trials.unbroken)
        passed += [
            _fill(trials, args.small_disk, room) for room in (work // 2, work + out * 3 // 4)
        ]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
