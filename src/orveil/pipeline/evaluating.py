"""Lays labels beside predictions, picture by picture, and measures."""

import logging
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np

from orveil.core.errors import InputError
from orveil.core.labels import Labelled
from orveil.evaluation.failures import Failures, explain
from orveil.evaluation.metrics import Measured, Part, Picture, Rules, measure
from orveil.formats import four_d_or, json_labels, mot, picture_names
from orveil.pipeline.predictions import ByFrame, Predicted, cameras_in, figures_in
from orveil.work import folder

log = logging.getLogger("orveil")

_LEAST_SPARSE = 5  # labelled frames, before an even step between them is taken to be meant


@dataclass(frozen=True)
class Evaluation:
    pictures: list[Picture]
    parts: dict[Part, Measured | None]
    rules: Rules

    def failures(self) -> Failures:
        for part in (Part.FACE, Part.EYES):
            if measured := self.parts[part]:
                return explain(self.pictures, measured, part, self.rules)
        raise InputError("--failures needs a work folder, and labels that have eye points.")


def evaluate(predicted: Path, truth: Path, rules: Rules, first: int | None = None) -> Evaluation:
    """`first`: the number of a video's first frame, in the names of labelled pictures."""
    for path in (predicted, truth):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
    if predicted.suffix.lower() == ".json" and predicted.is_file():
        raise InputError(f"{predicted}: predictions are a work folder or MOT files. JSON is TRUTH.")
    pictures, told = [], set(Part)
    for case, own in _recordings(predicted, truth).items():
        found, can_tell = _laid_together(predicted / case, own, first)
        pictures += [replace(picture, instant=(case, picture.instant)) for picture in found]
        told &= can_tell
    parts = {part: measure(pictures, part, rules) if part in told else None for part in Part}
    if not parts[Part.BODY]:
        raise InputError(f"{truth}: holds no labelled person.")
    return Evaluation(pictures, parts, rules)


def _recordings(predicted: Path, truth: Path) -> dict[Path, Path]:
    """The labels of each, by its way from `predicted`. Only a batch has several."""
    if folder.is_work(predicted) or not any(predicted.glob(f"*/**/{folder.MANIFEST}")):
        return {Path(): truth}
    cases = [work.relative_to(predicted) for work in folder.among(predicted)]
    if len(cases) == 1 and truth.is_file():
        return {cases[0]: truth}
    found = {c: path for c in cases for path in (truth / c, truth / f"{c}.json") if path.exists()}
    if not found:
        raise InputError(
            f"{truth}: for a batch, it must hold each case's labels, such as {cases[0]}.json or "
            f"a folder {cases[0]}."
        )
    if unlabelled := [case.as_posix() for case in cases if case not in found]:
        log.warning("Left out, for want of labels: %s.", ", ".join(unlabelled))
    return found


def _laid_together(
    predicted: Path, truth: Path, first: int | None
) -> tuple[list[Picture], set[Part]]:
    """One recording's pictures, and the parts that can be measured on them."""
    if not (cameras := cameras_in(predicted)):
        raise InputError(f"{predicted}: neither a work folder nor a folder of <camera>.txt files.")
    told = {Part.BODY}
    if truth.suffix.lower() != ".json" or not truth.is_file():
        return list(_numbered(cameras, truth)), told
    labels = json_labels.read(truth)
    if all(camera.source for camera in cameras.values()):
        told |= {Part.EYES, Part.FACE} if labels.has_chins else {Part.EYES}
    return list(_named(cameras, labels, truth, first)), told


def _numbered(cameras: dict[str, Predicted], truth: Path) -> Iterator[Picture]:
    """MOT labels, which cannot say that a frame was labelled and empty."""
    files = mot.files_in(truth, cameras)
    if len(cameras) == 1 and truth.is_file():
        files = dict.fromkeys(cameras, truth)
    if not files.keys() & cameras.keys():
        raise InputError(
            f"{truth}: holds no labels for these cameras, such as {next(iter(cameras))}.txt."
        )
    for names, lack in (
        (files - cameras.keys(), "predictions"),
        (cameras - files.keys(), "labels"),
    ):
        if names:
            log.warning("Left out, for want of %s: %s.", lack, ", ".join(sorted(names)))
    labels = {name: figures_in(files[name], labels=True) for name in cameras if name in files}
    frames = np.unique([frame for by_frame in labels.values() for frame in by_frame]).astype(int)
    step = int(np.gcd.reduce(np.diff(frames))) if len(frames) >= _LEAST_SPARSE else 1
    if step > 1:
        log.warning("Only one frame in %d is labelled, so only those frames count.", step)
    labelled, unlabelled = set(frames.tolist()), 0
    for name, true in labels.items():
        _check_length(cameras[name], true, files[name])
        found = cameras[name].read(
            range(frames[0] % step, mot.MOST_FRAMES, step) if step > 1 else None
        )
        for frame in sorted(true.keys() | found.keys()):
            if step == 1 or (frame - frames[0]) % step == 0:
                instant = _instant(name, cameras[name], frame)
                yield Picture(instant, found.get(frame, []), true.get(frame, []))
                unlabelled += 0 if frame in labelled else len(found[frame])
    if labelled and unlabelled:
        log.warning("%d boxes are in frames that have no label, and count as false.", unlabelled)


def _check_length(camera: Predicted, true: ByFrame, path: Path) -> None:
    if camera.frames is not None and (last := max(true, default=0)) >= camera.frames:
        raise InputError(
            f"{path}: labels frame {last + 1}, but the camera has {camera.frames} frames. "
            "Is it for this recording?"
        )


def _named(
    cameras: dict[str, Predicted], labels: Labelled, truth: Path, first: int | None
) -> Iterator[Picture]:
    try:
        places = picture_names.places(labels.pictures, _known(cameras), first)
    except ValueError as error:
        raise InputError(f"{truth}: {error}.") from None
    if labels.pictures and not places:
        raise InputError(
            f"{truth}: no picture is of these cameras. A picture's name is its file's, or else "
            f"like {next(iter(cameras))}/000001.jpg."
        )
    if strangers := [name for name in labels.pictures if name not in places]:
        log.warning(
            "Left out: %d pictures of no known frame, such as %s.", len(strangers), strangers[0]
        )
    for name, camera in cameras.items():
        named = {frame: picture for picture, (of, frame) in places.items() if of == name}
        found = camera.read(named.keys()) if named else {}
        for frame, picture in named.items():
            instant = _instant(name, camera, frame, picture)
            yield Picture(instant, found.get(frame, []), labels.pictures[picture])


def _known(cameras: dict[str, Predicted]) -> dict[str, picture_names.Known]:
    return {name: picture_names.Known(c.pictures, c.frames) for name, c in cameras.items()}


def _instant(name: str, camera: Predicted, frame: int, picture: str = "") -> Hashable:
    """In 4D-OR a camera may start late or skip a picture, so its frames do not tell the time."""
    if camera.source and len(camera.source.instants) == camera.frames:
        return round(camera.source.instants[frame])
    if numbered := four_d_or.camera_and_number(PureWindowsPath(picture).name):
        return numbered[1]
    return name if camera.stands_alone else frame
