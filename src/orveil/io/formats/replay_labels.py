"""Reads labelled pictures to mix into training: COCO, COCO-WholeBody or CrowdHuman."""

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
from orveil.core.labels import PRESENT, UNKNOWN, BoxLabels, TrainingLabels, unknown_points
from orveil.core.records import Record
from orveil.io.formats import coco_json, plain_text
from orveil.io.formats.coco_json import CocoAnnotation, CocoFile, JsonBox


class _OdgtFlags(Record):
    ignore: bool = False


class _OdgtBox(Record):
    tag: Literal["person", "mask"]
    fbox: JsonBox
    hbox: JsonBox
    extra: _OdgtFlags = _OdgtFlags()
    head_attr: _OdgtFlags = _OdgtFlags()


class _OdgtImage(Record):
    ID: str
    gtboxes: list[_OdgtBox] = Field(max_length=limits.MAX_BOXES)


def read(path: Path) -> list[tuple[Path, TrainingLabels]]:
    """Returns pictures and labels. Looks for pictures in and below the file's folder or parent."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give COCO's .json or CrowdHuman's .odgt.")
    named = list(_read_crowdhuman(path) if path.suffix.lower() == ".odgt" else _read_coco(path))
    if not any(len(labels.bodies.sure) + len(labels.heads.sure) for _, labels in named):
        raise InputError(f'{path}: holds no box of a "person" or a "head".')
    names = [PureWindowsPath(name).as_posix() for name, _ in named]  # either kind of slash
    here = path.resolve().parent
    folders = [here, *sorted(here.glob("*/")), *sorted(here.parent.glob("*/")), here.parent]
    folder = next((folder for folder in folders if _find_picture(folder, names[0])), here)
    found = []
    for name, (_, labels) in zip(names, named, strict=True):
        if not (picture := _find_picture(folder, name)):
            raise InputError(f"{path}: no picture {name}. Put them in a folder beside this file.")
        found.append((picture, labels))
    return found


def _find_picture(folder: Path, name: str) -> Path | None:
    paths = (folder / spelling for spelling in plain_text.unicode_forms(name))
    return next(filter(Path.is_file, paths), None)


def _box_labels(rows: list[tuple[JsonBox, bool]]) -> BoxLabels:
    """Builds labels from pairs of an (x, y, width, height) box and its ignore flag."""
    box = np.reshape([box for box, _ in rows], (-1, 4)).astype(float)
    box[:, 2:] += box[:, :2]
    ignored = np.array([ignored for _, ignored in rows], bool)
    return BoxLabels(box, box[:0]).with_unknown(ignored | (boxes.sizes(box).min(axis=1) < 1))


def _read_crowdhuman(path: Path) -> Iterator[tuple[str, TrainingLabels]]:
    text, _ = webencodings.decode(path.read_bytes(), "utf-8")
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            crowd = _OdgtImage.model_validate_json(line)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            reason = f"{place} {fault['msg']}".strip()
            raise InputError(f"{path}, line {number}: not CrowdHuman's: {reason}.") from None
        left_out = [(f, f.tag == "mask" or f.extra.ignore) for f in crowd.gtboxes]
        bodies = _box_labels([(f.fbox, out) for f, out in left_out])
        heads = _box_labels([(f.hbox, out or f.head_attr.ignore) for f, out in left_out])
        yield f"{crowd.ID}.jpg", TrainingLabels(bodies, heads, unknown_points(len(bodies.sure)))


def _read_coco(path: Path) -> Iterator[tuple[str, TrainingLabels]]:
    with coco_json.open_json(path, "COCO's labels") as content:
        coco = CocoFile.model_validate(content)
        kinds = {category.id: category.name.strip().lower() for category in coco.categories}
        kinds = {number: kind.replace("pedestrian", "person") for number, kind in kinds.items()}
        stated = set(kinds.values()) or {"person"}
        rows: dict[tuple[str, str], list[CocoAnnotation]] = defaultdict(list)
        for name, row in coco.by_picture():
            rows[name, kinds.get(row.category_id or 0, "" if kinds else "person")].append(row)
        default_order = skeleton.NAMES[: skeleton.COCO]
        order = next((c.keypoints for c in coco.categories if c.keypoints), default_order)
        for name in (image.file_name for image in coco.images):
            bodies, heads = (
                _box_labels([(row.bbox, _is_ignored(row)) for row in rows[name, kind]])
                if kind in stated
                else BoxLabels.unlabelled()
                for kind in ("person", "head")
            )
            people = [row for row in rows[name, "person"] if not _is_ignored(row)]
            points = [_parse_keypoints(row, list(order)) for row in people]
            yield name, TrainingLabels(bodies, heads, np.concatenate([unknown_points(0), *points]))


def _is_ignored(row: CocoAnnotation) -> bool:
    return row.iscrowd or row.ignore or min(row.bbox[2:]) < 1


def _parse_keypoints(row: CocoAnnotation, order: list[str]) -> np.ndarray:
    if len(row.keypoints or []) % 3 or len(row.face_kpts or []) % 3:
        raise ValueError(f"in image {row.image_id!r}, keypoints do not come in threes")
    stated = dict(zip(order, np.reshape(row.keypoints or [], (-1, 3)), strict=False))
    if len(face := np.reshape(row.face_kpts or [], (-1, 3))) > coco_json.WHOLE_BODY_CHIN:
        stated["chin"] = face[coco_json.WHOLE_BODY_CHIN]
    points = np.array([[stated.get(name, (0, 0, 0)) for name in skeleton.NAMES]], float)
    points[..., 2] = np.where(points[..., 2] > 0, PRESENT, UNKNOWN)
    return points
