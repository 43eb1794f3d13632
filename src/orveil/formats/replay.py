"""Labelled pictures to mix into training: COCO, COCO-WholeBody or CrowdHuman."""

import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Literal

import numpy as np
import webencodings
from pydantic import Field, ValidationError

from orveil.core import boxes, limits, skeleton
from orveil.core.errors import InputError
from orveil.core.examples import PRESENT, UNKNOWN, Labels, Marks, unknown_points
from orveil.core.records import Record
from orveil.formats import json_labels, spelling
from orveil.formats.json_labels import Annotation, Box, Coco


class _Flags(Record):
    ignore: bool = False


class _Figure(Record):
    tag: Literal["person", "mask"]
    fbox: Box
    hbox: Box
    extra: _Flags = _Flags()
    head_attr: _Flags = _Flags()


class _Crowd(Record):
    ID: str
    gtboxes: list[_Figure] = Field(max_length=limits.MOST_BOXES)


def read(path: Path) -> list[tuple[Path, Labels]]:
    """The pictures lie beside the file, or in a folder beside it or beside its folder."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give COCO's .json or CrowdHuman's .odgt.")
    named = list(_crowd_human(path) if path.suffix.lower() == ".odgt" else _coco(path))
    if not any(len(labels.bodies.sure) + len(labels.heads.sure) for _, labels in named):
        raise InputError(f'{path}: holds no box of a "person" or a "head".')
    names = [PureWindowsPath(name).as_posix() for name, _ in named]  # either kind of slash
    here = path.resolve().parent
    folders = [here, *sorted(here.glob("*/")), *sorted(here.parent.glob("*/")), here.parent]
    folder = next((folder for folder in folders if _picture(folder, names[0])), here)
    found = []
    for name, (_, labels) in zip(names, named, strict=True):
        if not (picture := _picture(folder, name)):
            raise InputError(f"{path}: no picture {name}. Put them in a folder beside this file.")
        found.append((picture, labels))
    return found


def _picture(folder: Path, name: str) -> Path | None:
    return next(filter(Path.is_file, (folder / one for one in spelling.either_way(name))), None)


def _marks(rows: list[tuple[Box, bool]]) -> Marks:
    """From (x, y, width, height), and whether it is to be ignored."""
    box = np.reshape([box for box, _ in rows], (-1, 4)).astype(float)
    box[:, 2:] += box[:, :2]
    ignored = np.array([ignored for _, ignored in rows], bool)
    return Marks(box, box[:0]).doubting(ignored | (boxes.sizes(box).min(axis=1) < 1))


def _crowd_human(path: Path) -> Iterator[tuple[str, Labels]]:
    text, _ = webencodings.decode(path.read_bytes(), "utf-8")
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            crowd = _Crowd.model_validate_json(line)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            reason = f"{place} {fault['msg']}".strip()
            raise InputError(f"{path}, line {number}: not CrowdHuman's: {reason}.") from None
        left_out = [(f, f.tag == "mask" or f.extra.ignore) for f in crowd.gtboxes]
        bodies = _marks([(f.fbox, out) for f, out in left_out])
        heads = _marks([(f.hbox, out or f.head_attr.ignore) for f, out in left_out])
        yield f"{crowd.ID}.jpg", Labels(bodies, heads, unknown_points(len(bodies.sure)))


def _coco(path: Path) -> Iterator[tuple[str, Labels]]:
    with json_labels.loaded(path, "COCO's labels") as content:
        coco = Coco.model_validate(content)
        kinds = {category.id: category.name.strip().lower() for category in coco.categories}
        kinds = {number: kind.replace("pedestrian", "person") for number, kind in kinds.items()}
        stated = set(kinds.values()) or {"person"}
        rows: dict[tuple[str, str], list[Annotation]] = defaultdict(list)
        for name, row in coco.by_picture():
            rows[name, kinds.get(row.category_id or 0, "" if kinds else "person")].append(row)
        order = next(
            (c.keypoints for c in coco.categories if c.keypoints), skeleton.NAMES[: skeleton.COCO]
        )
        for name in (image.file_name for image in coco.images):
            bodies, heads = (
                _marks([(row.bbox, _ignored(row)) for row in rows[name, kind]])
                if kind in stated
                else Marks.unlabelled()
                for kind in ("person", "head")
            )
            points = [
                _points(row, list(order)) for row in rows[name, "person"] if not _ignored(row)
            ]
            yield name, Labels(bodies, heads, np.concatenate([unknown_points(0), *points]))


def _ignored(row: Annotation) -> bool:
    return row.iscrowd or row.ignore or min(row.bbox[2:]) < 1


def _points(row: Annotation, order: list[str]) -> np.ndarray:
    if len(row.keypoints or []) % 3 or len(row.face_kpts or []) % 3:
        raise ValueError(f"in image {row.image_id!r}, keypoints do not come in threes")
    stated = dict(zip(order, np.reshape(row.keypoints or [], (-1, 3)), strict=False))
    if len(face := np.reshape(row.face_kpts or [], (-1, 3))) > json_labels.WHOLE_BODY_CHIN:
        stated["chin"] = face[json_labels.WHOLE_BODY_CHIN]
    points = np.array([[stated.get(name, (0, 0, 0)) for name in skeleton.NAMES]], float)
    points[..., 2] = np.where(points[..., 2] > 0, PRESENT, UNKNOWN)
    return points
