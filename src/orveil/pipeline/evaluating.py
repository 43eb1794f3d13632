"""Lays labels beside predictions, picture by picture, and measures."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from orveil.core.errors import InputError
from orveil.core.labels import Labelled
from orveil.evaluation.failures import Failures, explain
from orveil.evaluation.metrics import Measured, Part, Picture, Rules, measure
from orveil.formats import four_d_or, json_labels, mot
from orveil.pipeline.predictions import ByFrame, Predicted, cameras_in, figures_in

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
    if not (cameras := cameras_in(predicted)):
        raise InputError(f"{predicted}: neither a work folder nor a folder of <camera>.txt files.")
    told = {Part.BODY}
    if truth.suffix.lower() == ".json" and truth.is_file():
        labels = json_labels.read(truth)
        pictures = list(_named(cameras, labels, truth, first))
        if all(camera.has_faces for camera in cameras.values()):
            told |= {Part.EYES, Part.FACE} if labels.has_chins else {Part.EYES}
    else:
        pictures = list(_numbered(cameras, truth, predicted.is_file()))
    parts = {part: measure(pictures, part, rules) if part in told else None for part in Part}
    if not parts[Part.BODY]:
        raise InputError(f"{truth}: holds no labelled person.")
    return Evaluation(pictures, parts, rules)


def _numbered(cameras: dict[str, Predicted], truth: Path, one_file: bool) -> Iterator[Picture]:
    """MOT labels, which cannot say that a frame was labelled and empty."""
    files = mot.files_in(truth)
    if one_file and truth.is_file():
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
    beyond = 0
    for name, true in labels.items():
        _check_length(cameras[name], true, files[name])
        found = cameras[name].read(
            range(frames[0] % step, mot.MOST_FRAMES, step) if step > 1 else None
        )
        for frame in sorted(true.keys() | found.keys()):
            if step == 1 or (frame - frames[0]) % step == 0:
                yield Picture(frame, found.get(frame, []), true.get(frame, []))
                beyond += len(found.get(frame, [])) * (len(frames) and frame > frames[-1])
    if beyond:
        log.warning("%d boxes come after the last labelled frame, and count as false.", beyond)


def _check_length(camera: Predicted, true: ByFrame, path: Path) -> None:
    if camera.frames is not None and (last := max(true, default=0)) >= camera.frames:
        raise InputError(
            f"{path}: labels frame {last + 1}, but the camera has {camera.frames} frames. "
            "Is it for this recording?"
        )


def _named(
    cameras: dict[str, Predicted], labels: Labelled, truth: Path, first: int | None
) -> Iterator[Picture]:
    finder = _Finder(cameras, first)
    places: dict[tuple[str, int], str] = {}
    strangers = []
    for name in labels.pictures:
        if (place := finder.place_of(name)) is None:
            strangers.append(name)
        elif places.setdefault(place, name) != name:
            raise InputError(
                f"{truth}: {name} and {places[place]} would be the same picture. Give the labels "
                "of one recording at a time."
            )
    if not places:
        raise InputError(
            f"{truth}: no picture is of these cameras. A picture's name is its file's, or else "
            f"like {next(iter(cameras))}/000001.jpg."
        )
    if strangers:
        log.warning(
            "Left out: %d pictures of no known frame, such as %s.", len(strangers), strangers[0]
        )
    for camera in sorted({camera for camera, _ in places}):
        true = {
            frame: labels.pictures[name] for (of, frame), name in places.items() if of == camera
        }
        found = cameras[camera].read(true.keys())
        for frame, figures in true.items():
            yield Picture(finder.instant(camera, frame), found.get(frame, []), figures)


class _Finder:
    """From a picture's name to its camera and frame."""

    def __init__(self, cameras: dict[str, Predicted], first: int | None) -> None:
        self._cameras, self._first = cameras, first
        self._by_stem: dict[str, list[tuple[str, int]]] = {}
        for name, camera in cameras.items():
            for frame, path in enumerate(camera.pictures):
                self._by_stem.setdefault(path.stem, []).append((name, frame))

    def place_of(self, name: str) -> tuple[str, int] | None:
        path = PureWindowsPath(name)  # which takes both kinds of slash
        files = self._by_stem.get(path.stem) or self._by_stem.get(path.name, [])
        if len(files) > 1 or set(path.parts[:-1]) & self._cameras.keys():
            files = [(camera, frame) for camera, frame in files if camera in path.parts]
        if len(files) == 1:
            return files[0]
        if named := four_d_or.camera_and_number(path.name):
            return self._in_video(*named, first=0)
        if not (numbered := re.fullmatch(r"(.*?)[-_ ]?(?:frame[-_ ]?)?(\d+)", path.stem)):
            return None
        known = [part for part in (numbered[1], *path.parts[-2::-1]) if part in self._cameras]
        only = list(self._cameras) if len(self._cameras) == 1 and not numbered[1] else []
        return self._in_video(next(iter(known + only), ""), int(numbered[2]), first=1)

    def _in_video(self, name: str, number: int, first: int) -> tuple[str, int] | None:
        if (camera := self._cameras.get(name)) is None or camera.pictures:
            return None
        frame = number - (first if self._first is None else self._first)
        if frame < 0:
            raise InputError(
                f"A labelled picture of {name} has the number {number}. Give --first-frame 0."
            )
        return (name, frame) if camera.frames is None or frame < camera.frames else None

    def instant(self, name: str, frame: int) -> tuple[str, int]:
        """Pictures that stand alone share none, unless their names say so."""
        camera = self._cameras[name]
        if camera.pictures and (named := four_d_or.camera_and_number(camera.pictures[frame].name)):
            return "", named[1]
        return name * (camera.frames == 1), frame
