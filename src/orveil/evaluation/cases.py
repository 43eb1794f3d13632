"""Finds what `evaluate` is to measure: one recording, or each case of a batch with its labels."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.files import REPORT_FILE
from orveil.core.settings import RunSettings
from orveil.io.formats import mot, plain_text
from orveil.release import history
from orveil.store import case_table, work_folder

log = logging.getLogger("orveil")


class LeftOut(StrEnum):
    """Why a case is not measured."""

    NO_LABELS = "no labels"
    NO_FACES = "no face labels"
    UNFINISHED = "unfinished"
    CLEARED = "cleared"


@dataclass(frozen=True)
class Case:
    """`name` is its path in a batch's work tree, and empty outside a batch."""

    name: str
    predicted: Path
    truth: Path


@dataclass(frozen=True)
class Cases:
    labelled: list[Case]
    left_out: dict[str, LeftOut] = field(default_factory=dict)


def find_cases(predicted: Path, truth: Path) -> Cases:
    for path in (predicted, truth):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
    if predicted.suffix.lower() == ".json" and predicted.is_file():
        raise InputError(f"{predicted}: predictions are a work folder or MOT files. JSON is TRUTH.")
    if work_folder.is_work_folder(predicted):
        return Cases([Case("", predicted, truth)])
    if works := work_folder.find_under(predicted, required=False):
        return _of_batch(predicted, works, truth)
    if any(predicted.rglob(REPORT_FILE)) and not mot.files_by_camera(predicted):
        return _of_output(predicted, truth)
    return Cases([Case("", predicted, truth)])


def _of_output(output: Path, truth: Path) -> Cases:
    """Finds the cases in the work folder beside an output folder, if they were rendered there."""
    work = RunSettings().work_for(output)
    if not work_folder.find_under(work, required=False):
        raise InputError(f"{output}: its work folder is not beside it. Give that folder instead.")
    cases = find_cases(work, truth)
    for case in cases.labelled:
        rendered = history.read(case.predicted).rendered
        if not rendered or rendered.output_from(case.predicted) != (output / case.name).resolve():
            raise InputError(
                f"{output / case.name}: not the last render of {case.predicted}. Give the work "
                "folder that you mean."
            )
    return cases


def _of_batch(tree: Path, works: list[Path], truth: Path) -> Cases:
    table = case_table.read(tree)  # it also lists those that never got a work folder
    names = {work.relative_to(tree).as_posix() for work in works}.union(
        table.cases if table else ()
    )
    labelled, left_out = [], {}
    for name in sorted(names):
        labels = truth if len(works) == 1 and truth.is_file() else _labels_of(name, truth)
        if reason := _why_unusable(tree / name):
            left_out[name] = reason
        elif labels:
            labelled.append(Case(name, tree / name, labels))
        else:
            left_out[name] = LeftOut.NO_LABELS
    if not labelled:
        if finished := [name for name, why in left_out.items() if why is LeftOut.NO_LABELS]:
            raise InputError(
                f"{truth}: for a batch, it must hold the labels of each finished case, such as "
                f"{finished[0]}.json or a folder {finished[0]}."
            )
        raise InputError(f"{tree}: each case is unfinished or cleared. Run the batch again.")
    warn_left_out(left_out)
    return Cases(labelled, left_out)


def _labels_of(name: str, truth: Path) -> Path | None:
    """Returns a case's file, or its folder of box files, or the one JSON file in its folder."""
    for spelling in plain_text.unicode_forms(name):
        if (folder := truth / spelling).is_dir():
            files = [path for path in folder.glob("*.json") if not path.name.startswith(".")]
            if mot.files_by_camera(folder):
                return folder
            if len(files) > 1:
                raise InputError(f"{folder}: holds several JSON files. Keep one for each case.")
            if files:
                return files[0]
        if (file := truth / f"{spelling}.json").is_file():
            return file
    return None


def _why_unusable(work: Path) -> LeftOut | None:
    try:
        # With no lock, which the run that has yet to finish it may hold.
        if (opened := work_folder.WorkFolder(work)).manifest.cleared:
            return LeftOut.CLEARED
        opened.finished_cameras()
    except InputError:
        return LeftOut.UNFINISHED
    return None


def warn_left_out(left_out: Mapping[str, LeftOut]) -> None:
    by_reason = defaultdict(list)
    for name, reason in left_out.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        log.warning("Left out (%s): %s.", reason, ", ".join(names))
