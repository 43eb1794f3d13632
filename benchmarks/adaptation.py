"""Adapts on the terrace's early minute, and measures on its crowded half minute."""

import argparse
import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import baselines, bodies, scoring, tools
from orveil.adaptation import self_training, trainer
from orveil.adaptation.detector_rounds import DetectorRounds, round_names
from orveil.adaptation.request import AdaptRequest
from orveil.adaptation.training_data import Example
from orveil.adaptation.tune_detector import TunableDetector
from orveil.core.labels import Instance
from orveil.core.progress import Progress
from orveil.core.protocols import Frame
from orveil.core.settings import AdaptSettings, RunSettings, TimingSettings
from orveil.core.tables import Detections
from orveil.evaluation import metrics
from orveil.evaluation.evaluator import read_mot
from orveil.io.media import decoding, inputs
from orveil.models import catalogue, site_store
from orveil.models.general import GeneralModels, filter_bodies
from orveil.models.preprocess import correct_light
from orveil.models.site_models import SiteModels


def videos(data: Path, part: str) -> list[Path]:
    return sorted((data / "terrace" / part).glob("*.mp4"))


def alone(detect: Callable[[str, Frame], Detections], data: Path) -> str:
    """A detector with no tracking, on five frames a second, at its best threshold."""
    pictures = []
    for video in videos(data, "crowded"):
        true = read_mot(video.parent / f"bodies/{video.stem}.txt", labels=True)
        for number, frame in enumerate(decoding.read_frames(video, 0)):
            if number % 5 == 0:
                found = detect(f"{video}, {number}", Frame(number, frame.time, frame.rgb()))
                figures = list(map(Instance, found.box, found.score.tolist()))
                pictures.append(metrics.EvalFrame(number, figures, true.get(number, [])))
    scores = metrics.measure(
        pictures, metrics.EvalPart.BODY, metrics.EvalSettings(iou=bodies.IOU)
    ).scores
    return f"{scores.f3:.3f} | {scores.precision:.3f} | {scores.recall:.3f}"


def site(args: argparse.Namespace) -> None:
    options = "-o", args.runs / "site", "--minutes", args.minutes
    seconds, said, _ = tools.said("adapt", *videos(args.data, "early"), *options)
    print(f"{said}\nAdapting took {seconds / 60:.1f} of {args.minutes:g} minutes.")


def detector(args: argparse.Namespace) -> None:
    folder = args.runs / "site"
    models = SiteModels(folder, site_store.read_manifest(folder), GeneralModels()).teacher

    def detect(_: str, frame: Frame) -> Detections:
        found = models.detect_bodies(frame)
        return models.detect([frame]).poses if found is None else found

    print("| Detector | F3 | Precision | Recall |\n|---|---|---|---|")
    print(f"| the site's | {alone(detect, args.data)} |")


def faces(args: argparse.Namespace) -> None:
    print("| Set | Models | Hidden | Masked | Time | Against default |\n|---|---|---|---|---|---|")
    for name in args.sets:
        folder, costs = args.data / name, {}
        sources = sorted(folder.glob("*.mp4")) or sorted((folder / "images").iterdir())
        for models, options in (("default", []), ("site", ["--site", args.runs / "site"])):
            shutil.rmtree(runs := args.runs / name / models, ignore_errors=True)
            costs[models] = tools.orveil(sources, runs / "out", *options).seconds
            score = scoring.score(json.loads((folder / "faces.json").read_text()), runs / "out")
            time = f"{costs[models]:.0f} s | {costs[models] / costs['default']:.2f}"
            print(f"| {name} | {models} | {score} | {time} |", flush=True)


def rounds(args: argparse.Namespace) -> None:
    """As `adapt` does them. Then each baseline gets the same pictures and as many steps."""
    cameras = inputs.load_cameras(videos(args.data, "early"), TimingSettings())
    training = AdaptSettings(minutes=args.minutes)
    request = AdaptRequest.create(cameras, args.runs / "rounds", RunSettings(), training)
    models, tuned = GeneralModels("detr-r50"), catalogue.TUNED_DETECTOR  # as the baselines need

    def report(
        name: str, number: object, detector: TunableDetector, scale: catalogue.ModelSpec
    ) -> None:
        def detect(key: str, frame: Frame) -> Detections:
            return filter_bodies(frame, *detector((key, lambda: correct_light(frame.rgb))), scale)

        print(f"| {name} | {number} | {alone(detect, args.data)} |", flush=True)

    print("| Labels | Round | F3 | Precision | Recall |\n|---|---|---|---|---|")
    with self_training.open_session(request, models, Progress()) as sitting:
        ours, first_scale = DetectorRounds(sitting, models), models.located["bodies"].model
        detector, start = ours.detector, trainer.copy_trainable_state(ours.detector.model)
        ours.label_initial()
        checks, names = sitting.checkpoint_dir.state.checks, round_names(request.training.rounds)
        for name in names:
            if not ours.run_round(name):
                break
        detector.model.load_state_dict(start, strict=False)
        report("none", 0, detector, first_scale)
        for number, check in enumerate(checks.values(), 1):
            trainer.load_checkpoint(
                detector.model, sitting.checkpoint_dir.path / f"{check.name}.pt"
            )
            report("orveil", f"{number}{'' if check.kept else ', not kept'}", detector, tuned)

        examples, plan = (
            [Example(p.path) for p in sitting.train_split(sitting.dataset.samples)],
            sitting.recipe.detector,
        )
        forever = sitting.budget.begin_phase("clips").shorten(-np.inf)
        for method in args.baselines:
            detector.model.load_state_dict(start, strict=False)
            for number, check in enumerate(checks.values(), 1):
                scale = first_scale if number == 1 else tuned
                loss, result = baselines.METHODS[method](detector, examples, scale, plan.batch)
                size, name = check.steps * plan.batch / plan.epochs, f"{method}, {number}"
                checkpoint = sitting.checkpoint_dir.path / f"{name}.pt"
                trainer.fit(
                    trainer.TrainingJob(
                        name, detector.model, loss, plan, size, forever, checkpoint
                    ),
                    Progress(),
                )
                report(method, number, result, tuned)
                detector.model.load_state_dict(
                    trainer.copy_trainable_state(result.model), strict=False
                )


PARTS = {"site": site, "detector": detector, "faces": faces, "rounds": rounds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs/adaptation"))
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--sets", nargs="+", default=["terrace/crowded", "or-stills", "masked-faces"]
    )
    parser.add_argument(
        "--baselines", nargs="*", choices=baselines.METHODS, default=list(baselines.METHODS)
    )
    args = parser.parse_args()
    for part in args.parts:
        PARTS[part](args)
        print()


if __name__ == "__main__":
    main()
