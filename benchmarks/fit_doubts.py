"""Fits the chance of a miss to the heads that weakened models lose and the whole model finds.

It prints `COEFFICIENTS` for `redaction/doubt_chances.py`. The labels are the model's own.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import expit

from benchmarks.remembering import RememberingModels
from benchmarks.weakening import Patchy, Unsure, Weakened
from orveil.core import boxes
from orveil.core.interpolation import equal_pairs
from orveil.core.progress import Progress
from orveil.core.protocols import Models
from orveil.core.settings import AnalysisSettings, TimingSettings
from orveil.core.tables import Detections, Origin
from orveil.io.media import inputs
from orveil.models.content.loading import ContentModels
from orveil.pipeline.scheduler import Analysis
from orveil.pipeline.stages import analyse
from orveil.redaction.camera_doubts import gather_evidence
from orveil.redaction.cover_plan import load_scene
from orveil.redaction.doubt_chances import describe_signs
from orveil.redaction.doubt_evidence import DoubtEvidence
from orveil.redaction.doubt_signs import Signs, gather_signs
from orveil.redaction.head_tracking import HEAD_POSE_IOU
from orveil.store import work_folder

# The busiest 30 s of each. Never add `terrace/crowded`, on which the queue is measured.
FOOTAGE = {
    "terrace/early": (TimingSettings(start=30), (Unsure(6.0), Patchy(0.4))),
    "campus": (TimingSettings(start=20, end=50), (Unsure(4.0), Patchy(0.4))),
}
_UNWEAKENED_WEIGHT = 4  # in use, the models are seldom as bad as the weakened ones
_MISSED_FROM = 0.2  # the share of a face that is uncovered
_REACH, _PATCH_REACH = 0.6, 3.0  # in head sizes: around a sign, and above a patch of motion
_RIDGE, _NEWTON_STEPS = 1.0, 15


def analysed(
    footage: Path, timing: TimingSettings, models: Models, work_path: Path
) -> Iterator[DoubtEvidence]:
    cameras = inputs.load_cameras(sorted(footage.glob("*.mp4")), timing)
    with work_folder.open_work(work_path, create=True) as work:
        analysis = Analysis(cameras, models, None, None, AnalysisSettings(), Progress())
        analyse(work, analysis, [], ContentModels())
        for results in work.finished_cameras():
            for chunk in range(results.timeline.chunks):
                if evidence := gather_evidence(results, chunk, load_scene(results, chunk)):
                    yield evidence


def missed_heads(weakened: DoubtEvidence, judge: DoubtEvidence) -> Detections:
    """The judge's confident heads that are left uncovered. One with no body is often a chair."""
    heads = judge.current(judge.heads[judge.heads.origin == Origin.DETECTED])
    bodies = judge.poses[judge.poses.accepted]
    i, j = equal_pairs(heads.frame, bodies.frame)
    heads = heads[np.unique(i[boxes.paired_iou(heads.box[i], bodies.head[j]) > HEAD_POSE_IOU])]
    return heads[weakened.uncovered_fraction(heads) > _MISSED_FROM]


def points_at(signs: Signs, is_patch: np.ndarray, missed: Detections) -> np.ndarray:
    i, j = equal_pairs(signs.frame, missed.frame)
    size = boxes.sizes(missed.box[j])
    reach = signs.box[i] + _REACH * np.hstack([-size, size])
    reach[:, 1] -= _PATCH_REACH * is_patch[i] * size[:, 1]
    return np.bincount(i, boxes.contains(reach, boxes.centres(missed.box[j])), len(signs)) > 0


def fit_logistic(features: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    coefficients = np.zeros(features.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = expit(features @ coefficients)
        gradient = features.T @ (weights * (labels - chance)) - _RIDGE * coefficients
        hessian = (features.T * weights * chance * (1 - chance)) @ features
        coefficients += np.linalg.solve(hessian + _RIDGE * np.eye(len(hessian)), gradient)
    return coefficients


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs/queue"))
    args = parser.parse_args()

    real, parts = RememberingModels(args.runs / "answers"), []
    for name, (timing, ways) in FOOTAGE.items():
        footage, folder = args.data / name, args.runs / "fit" / Path(name).name
        judges = list(analysed(footage, timing, real, folder / "none"))
        runs = [(judges, _UNWEAKENED_WEIGHT)]
        for way in ways:
            work = folder / f"{type(way).__name__.lower()}-{way.strength:g}"
            runs.append((list(analysed(footage, timing, Weakened(real, way), work)), 1))
        for chunks, weight in runs:
            for evidence, judge in zip(chunks, judges, strict=True):
                signs = gather_signs(evidence)
                features, missed = describe_signs(evidence, signs), missed_heads(evidence, judge)
                labels = points_at(Signs.join(signs.values()), features["patch"], missed)
                matrix = np.column_stack(list(features.values()))
                parts.append((matrix, labels, np.full(len(labels), weight)))
    matrix, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    print(f"# From {len(labels)} signs, of which {labels.sum()} point at a missed head.")
    print("COEFFICIENTS = {")
    for name, value in zip(features, fit_logistic(matrix, labels, weights), strict=True):
        print(f'    "{name}": {value:.1f},')
    print("}")


if __name__ == "__main__":
    main()
