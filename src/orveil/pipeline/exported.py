"""The covers as they were handed to CVAT, which a file that comes back is compared with."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from orveil.core import boxes
from orveil.core.errors import InputError
from orveil.core.records import Camera
from orveil.core.tables import Covers, Shape
from orveil.media.footage import footage_of
from orveil.pipeline.covering import Plan
from orveil.work.chunks import Chunks
from orveil.work.folder import result_key
from orveil.work.results import Results

_FOLDER = "results/exported"
_DIGITS = 10


@dataclass(frozen=True)
class Stamp:
    """Travels with an export, and names its footage and its covers."""

    footage: str
    export: str

    def __str__(self) -> str:
        return f"{self.footage}-{self.export}"

    @staticmethod
    def parse(text: str) -> "Stamp | None":
        found = re.fullmatch("-".join([f"([0-9a-f]{{{_DIGITS}}})"] * 2), text)
        return Stamp(*found.groups()) if found else None


def footage_key(view: Results) -> str:
    camera = view.camera
    return result_key(view.sha256, camera.stream, camera.shares_folder, camera.start)[:_DIGITS]


def export_key(plans: Sequence[Plan]) -> str:
    causes = [
        (p.view.camera.name, p.view.keys, p.region, [m.model_dump_json() for _, m in p.marks])
        for p in plans
    ]
    return result_key(causes, version("orveil"))[:_DIGITS]


def kept(work: Path, export: str, view: Results) -> Chunks:
    return Chunks(work / _FOLDER / export / result_key(footage_key(view), view.camera.name))


def has(work: Path, export: str, view: Results) -> bool:
    return not kept(work, export, view).missing(view.timeline.chunks)


def exports_of(work: Path, view: Results) -> list[str]:
    return [path.name for path in sorted(work.glob(f"{_FOLDER}/*")) if has(work, path.name, view)]


def handed_out(work: Path, export: str, plan: Plan) -> Iterator[Covers]:
    """Each chunk's covers as CVAT shows them, once they are kept."""
    for chunk in range(plan.view.timeline.chunks):
        covers = correctable(plan, chunk)
        kept(work, export, plan.view).write(chunk, covers=covers)
        yield as_shown(covers, plan.view.camera)


def correctable(plan: Plan, chunk: int) -> Covers:
    """Those in view, without the blocks of zones, blackouts and cuts."""
    covers = plan.chunk(chunk)[1]
    in_view = boxes.areas(as_shown(covers, plan.view.camera).box) > 0
    return covers[in_view & (covers.shape != Shape.BLOCK)]


def as_shown(covers: Covers, camera: Camera) -> Covers:
    return replace(covers, box=boxes.clipped(covers.box, camera.width, camera.height))


def picture_names(view: Results) -> list[str]:
    """Each frame's file name in the output, for a picture or a folder of them."""
    camera = view.camera
    if camera.kind == "picture":
        return [camera.output]
    names = footage_of(camera).output_names() if camera.path.is_dir() else []
    if len(names) != view.timeline.frames:
        raise InputError(
            f"{camera.path}: no longer holds the {view.timeline.frames} pictures of {camera.name}, "
            "whose names are needed. Put them back."
        )
    return [name.rpartition("/")[2] for name in names]
