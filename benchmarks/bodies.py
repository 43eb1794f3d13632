"""Scores a folder of MOT files against the terrace's loose labels."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import pairs, tools

IOU = 0.3


def at_best_threshold(found: Path, truth: Path) -> dict[str, float]:
    return json.loads(tools.said("evaluate", found, truth, "--iou", IOU, "--json")[1])["body"]


def of_every_box(found: Path, truth: Path) -> str:
    """As cells of a table. With equal scores, no threshold can leave a box out."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, rows in pairs.read(found).items():
            np.savetxt(Path(scratch, name), rows[:, :6], "%.10g", ",")
        scores = at_best_threshold(Path(scratch), truth)
    return " | ".join(
        f"{scores[key]:.3f}" for key in ("f3", "precision", "recall", "holistic_recall")
    )
