"""Runs `associate` on labelled boxes with their ids stripped, and scores the pairs it joins.

A pair is two boxes of one frame, in two cameras, with the same id.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks import tools


@dataclass(frozen=True)
class Joined:
    f1: float
    seconds: float
    notices: list[str]


def read(folder: Path) -> dict[str, np.ndarray]:
    return {p.name: np.loadtxt(p, delimiter=",", ndmin=2) for p in sorted(folder.glob("*.txt"))}


def associate(
    cameras: dict[str, np.ndarray], size: str, scratch: Path, way: str = "mixture"
) -> tuple[Path, float, list[str]]:
    """The folder of results, the seconds taken, and the notices."""
    for name, rows in cameras.items():
        stripped = np.column_stack([rows[:, 0], np.full(len(rows), -1), rows[:, 2:7]])
        np.savetxt(scratch / name, stripped, "%.10g", ",")
    files, output = [scratch / name for name in cameras], scratch / "joined"
    seconds, _, said = tools.said(
        "associate", *files, "--size", size, "-o", output, "--association", way
    )
    return output, seconds, [line for line in said.splitlines() if line.startswith("Notice")]


def measure(truth: Path, size: str, scratch: Path, way: str = "mixture", late: int = 0) -> Joined:
    """`late`: the frames by which the last camera is shifted. It is shifted back to be scored."""
    true = read(truth)
    last, shift = list(true)[-1], np.eye(10)[0] * late
    shifted = true | {last: true[last] + shift[: true[last].shape[1]]}
    folder, seconds, notices = associate(shifted, size, scratch, way)
    found = read(folder)
    found[last] -= shift
    wanted, given = _pairs(true), _pairs(found)
    return Joined(2 * len(wanted & given) / (len(wanted) + len(given)), seconds, notices)


def _pairs(cameras: dict[str, np.ndarray]) -> set[tuple]:
    """A box is known by its numbers, which `associate` keeps."""
    groups = defaultdict(list)
    for name, rows in cameras.items():
        for frame, person, *box in rows[rows[:, 1] >= 0, :6].tolist():
            groups[frame, person].append((name, frame, *(f"{side:.2f}" for side in box)))
    return {(a, b) for boxes in groups.values() for a, b in combinations(boxes, 2) if a[0] != b[0]}
