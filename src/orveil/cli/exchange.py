"""The commands that hand results to other tools, and take corrections back."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orveil.cli import options, terminal
from orveil.cli.works import Works, for_each
from orveil.core.errors import InputError
from orveil.formats import coco
from orveil.pipeline import exporting, importing
from orveil.work import folder


class _Format(StrEnum):
    MOT = "mot"
    COCO = "coco"
    CVAT = "cvat"


def export(
    work: Works,
    output: options.Folder,
    kind: Annotated[_Format, Option("--format", case_sensitive=False)] = _Format.MOT,
    covers_only: Annotated[
        bool, Option("--covers-only", help="For cvat: no bodies or poses. Far smaller.")
    ] = False,
) -> None:
    """Write the bodies found, with their ids. coco adds keypoints, and cvat also the covers."""
    if covers_only and kind is not _Format.CVAT:
        raise InputError(f"{kind} holds no covers. --covers-only needs --format cvat.")
    for_each(work, lambda case: _export(work / case, output / case, kind, covers_only))


def _export(work: Path, output: Path, kind: _Format, covers_only: bool) -> None:
    with folder.opened(work) as opened, terminal.progress() as progress:
        if kind is _Format.CVAT:
            exporting.export_cvat(opened, output, not covers_only, progress)
            said = f"Wrote {output}. Give CVAT the labels in {exporting.CVAT_LABELS} first."
        elif kind is _Format.COCO:
            exporting.export_coco(opened, output, progress)
            said = f"Wrote the bodies to {output / coco.NAME}"
        else:
            exporting.export_mot(opened, output)
            said = f"Wrote the bodies to {output}"
    terminal.say(said)


def import_(
    work: Works,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="What CVAT saved: XML or zip.")],
    only_add: Annotated[
        bool, Option("--only-add", help="Keep the covers that were deleted or moved away.")
    ] = False,
) -> None:
    """Take in the covers that were added, moved or deleted in CVAT."""
    outcomes = []
    for case, own in importing.by_recording(work, files).items():
        with folder.opened(case) as opened, terminal.progress() as progress:
            outcomes += importing.import_cvat(opened, own, not only_add, progress)
        for file, one in zip(own, outcomes[-len(own) :], strict=True):
            changes = f"covers added: {one.added}; removed: {one.removed}"
            terminal.say(f"{file}: {changes if one.changed else 'nothing new'}.")
    if any(outcome.changed for outcome in outcomes):
        terminal.say(f"Paint them with `orveil render {work} -o OUT`.")
